//! Searching, filtering and paging, which are all in a view's address.

use maud::{Markup, html};

use super::form::Form;

const PAGE_LENGTH: usize = 100;
/// Each costs a look at every row.
const MOST_WORDS: usize = 8;

/// A filter: its field, the label of its empty choice, and its other choices.
pub type Choice<'a> = (&'a str, &'a str, Vec<String>);

pub fn words<T>(states: &[(&str, T)]) -> Vec<String> {
    states.iter().map(|(word, _)| (*word).to_owned()).collect()
}

pub fn filters(query: &Form, hint: &str, choices: &[Choice]) -> Markup {
    html! {
        form #filters.filters role="search" {
            input #search type="search" name="search" value=(query.get("search")) placeholder=(hint) aria-label=(hint)
                aria-keyshortcuts="/" autocomplete="off";
            @for (name, all, options) in choices {
                @let chosen = query.given(name);
                @let unlisted = chosen.filter(|chosen| options.iter().all(|option| option != chosen));
                select name=(name) aria-label=(name) {
                    option value="" { (all) }
                    @for option in options.iter().map(String::as_str).chain(unlisted) {
                        option id={ (name) ":" (option) } selected[chosen == Some(option)] { (option) }
                    }
                }
            }
            noscript { button { "Filter" } }
        }
    }
}

pub fn admits(query: &Form, field: &str, value: &str) -> bool {
    query.given(field).is_none_or(|wanted| wanted == value)
}

/// The words that were searched for.
pub struct Search(Vec<String>);

impl Search {
    pub fn of(query: &Form) -> Self {
        Self(query.get("search").split_whitespace().take(MOST_WORDS).map(str::to_lowercase).collect())
    }

    /// Whether each word is in one of the texts, in any case.
    pub fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str, IntoIter: Clone>) -> bool {
        let texts = texts.into_iter();
        self.0.iter().all(|word| texts.clone().any(|text| text.to_lowercase().contains(word)))
    }
}

pub fn nothing_matches(path: &str) -> Markup {
    super::parts::empty(
        "Nothing matches",
        html! { "Try fewer words, or " a href=(path) { "clear the filters" } "." },
    )
}

/// Shows the page of the items that the query asks for, with links to the others.
pub fn paged<T>(query: &Form, items: &[T], show: impl FnOnce(&[T]) -> Markup) -> Markup {
    let pages = items.len().div_ceil(PAGE_LENGTH).max(1);
    let page = query.get("page").parse().unwrap_or(1).clamp(1, pages);
    let (start, end) = ((page - 1) * PAGE_LENGTH, items.len().min(page * PAGE_LENGTH));
    html! {
        (show(&items[start..end]))
        @if pages > 1 {
            nav.pages aria-label="Pages" {
                span.muted { (start + 1) " to " (end) " of " (items.len()) }
                @if page > 1 { a.button rel="prev" href=(query.with("page", &(page - 1).to_string())) { "Previous" } }
                @if page < pages { a.button rel="next" href=(query.with("page", &(page + 1).to_string())) { "Next" } }
            }
        }
    }
}
