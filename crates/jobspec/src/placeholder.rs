//! Finds the `[[ ... ]]` of Levant and Nomad Pack, which Nomad itself would take for plain text.
//!
//! The same brackets occur in shell tests, TOML and regular expressions, so only what reads like an
//! action of a Go template counts.

use std::sync::Arc;

use super::{
    finding::Finding,
    source::{Source, Span},
    tree::{Block, Data, Value},
};

const KEYWORDS: [&str; 18] = [
    "consulKey",
    "consulKeyOrDefault",
    "default",
    "define",
    "env",
    "fileContents",
    "if",
    "include",
    "index",
    "meta",
    "or",
    "printf",
    "range",
    "template",
    "toJson",
    "tpl",
    "var",
    "with",
];

/// No action is longer, and the bound keeps the search linear.
const LONGEST: usize = 300;

fn is_action(inner: &str) -> bool {
    let inner = inner.trim_matches('-').trim();
    let words: Vec<_> = inner.split_whitespace().collect();
    let is_test =
        |word: &&str| matches!(*word, "=" | "==" | "!=" | "=~" | "-nt" | "-ot" | "-ef" | "&&" | "||");
    let is_field = |word: &str| {
        word.trim_start_matches(['$', '(']).strip_prefix('.').is_some_and(|name| {
            name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && !name.ends_with('.')
                && !name.contains('/')
        })
    };
    match words.as_slice() {
        _ if words.iter().any(is_test) => false,
        ["timeNow" | "timeNowUTC" | "timeNowTimezone", ..] | [_, ":=", ..] => true,
        [first, ..] if is_field(first) => true,
        [first, rest @ ..] if !rest.is_empty() => {
            // Any function that is given a field, and any variable that is piped.
            let is_name = first.trim_start_matches('$').starts_with(|c: char| c.is_ascii_alphabetic());
            let takes_field = !first.starts_with('$') && rest.iter().any(|word| is_field(word));
            KEYWORDS.contains(first)
                || is_name && (takes_field || first.starts_with('$') && rest.first() == Some(&"|"))
        }
        _ => false,
    }
}

fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("[[").filter_map(|(start, _)| {
        let window = &text[start..text.floor_char_boundary(start + LONGEST)];
        let end = window.find("]]")?;
        is_action(&window[2..end]).then(|| &window[..end + 2])
    })
}

fn refusal(span: &Span) -> Finding {
    Finding::refusal(
        span,
        "this [[ ... ]] is a placeholder that was never filled in",
        "render the file first, with `levant render` or `nomad-pack render`, and import the result",
    )
}

/// The placeholder on the line of a syntax error, which is then its likely cause.
pub fn on_line(error: &Span) -> Option<Finding> {
    let line = error.whole_line();
    let text = line.text();
    // Out here, nothing else starts a line with these brackets.
    let bare = text.trim().starts_with("[[").then(|| text.trim()).filter(|text| text.contains("]]"));
    placeholders(text).next().or(bare).map(|found| refusal(&line.narrow(found)))
}

/// The first placeholder in the job's strings. Those tools fill in only the job file, so what `file()`
/// read, or an expression put together, is not one.
pub fn in_job(job: &Block, source: &Arc<Source>) -> Option<Finding> {
    let written: std::collections::BTreeSet<_> = placeholders(source.text()).collect();
    if written.is_empty() {
        return None;
    }
    let search = |text: &str, near: &Span| {
        // In a quoted string, the file has the action's own quotes escaped.
        let found = placeholders(text).flat_map(|found| [found.to_owned(), found.replace('"', "\\\"")]);
        let found = found.into_iter().find(|found| written.contains(found.as_str()))?;
        let within = if near.text().contains(&found) { near.clone() } else { source.span(0..usize::MAX) };
        Some(within.narrow(&found))
    };
    in_block(job, &search).as_ref().map(refusal)
}

type Search<'a> = dyn Fn(&str, &Span) -> Option<Span> + 'a;

fn in_block(block: &Block, search: &Search) -> Option<Span> {
    let attributes = &block.body.attributes;
    let owns_brackets = attributes.iter().any(|attribute| {
        attribute.name == "left_delimiter"
            && matches!(&attribute.value.data, Data::Text(text) if text.as_str().contains("[["))
    });
    let mut values = attributes.iter().filter(|attribute| !(owns_brackets && attribute.name == "data"));
    (block.labels.iter().find_map(|label| search(label, &block.span)))
        .or_else(|| values.find_map(|attribute| in_value(&attribute.value, search)))
        .or_else(|| block.body.blocks.iter().find_map(|block| in_block(block, search)))
}

fn in_value(value: &Value, search: &Search) -> Option<Span> {
    match &value.data {
        Data::Text(text) => search(text.as_str(), &value.span),
        Data::List(items) => items.iter().find_map(|item| in_value(item, search)),
        Data::Object(entries) => entries
            .iter()
            .find_map(|entry| search(&entry.name, &entry.span).or_else(|| in_value(&entry.value, search))),
        Data::Null | Data::Bool(_) | Data::Number(_) => None,
    }
}
