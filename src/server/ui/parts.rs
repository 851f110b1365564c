//! The small pieces that many views are made of.

use drover_api::quantity::Amount;
use drover_ops::{event::Event, job::Difference};
use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};
use serde_json::Value;

use super::states::{Tone, badge};
use crate::units;

/// A message of the operations, which are written to follow "error: ".
pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain((!text.ends_with('.')).then_some('.')).collect()
}

pub fn ago(now: Timestamp, then: Option<Timestamp>) -> Markup {
    html! {
        @if let Some(then) = then { time datetime=(then) title=(then) { (units::ago(now, then)) } } @else { "–" }
    }
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("–".to_owned(), |value| value.to_string())
}

pub fn cores(amount: Amount) -> String {
    format!("{}", amount.thousandths() as f64 / 1000.0)
}

pub fn bytes(amount: Amount) -> String {
    match amount.whole_units() as f64 / f64::from(1 << 20) {
        mebibytes @ ..1024.0 => format!("{mebibytes:.0} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

/// A length in a drawing. Styles in the markup are forbidden, so drawings are SVG.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 100.0).clamp(0.0, 100.0))
}

/// It repeats figures that stand beside it.
pub fn bar(share: f64, tone: Tone) -> Markup {
    html! { svg.bar.(tone.class()) aria-hidden="true" { rect width=(percent(share)) height="100%" {} } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card id=(title.to_lowercase().replace(' ', "-")) { h2 { (title) } (body) } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { h2 { (title) } p { (advice) } } }
}

pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
}

/// On a narrow screen, a table shows only the first `essential` of its columns.
pub fn table(headings: &[&str], essential: usize, rows: Markup) -> Markup {
    html! {
        div.scroll {
            table data-essential=(essential) {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn tags<'a>(tags: impl IntoIterator<Item = &'a String>) -> Markup {
    html! { @for tag in tags { span.tag { (tag) } " " } }
}

/// A link to an action, or a button that cannot be pressed if the visitor lacks a right.
pub fn action(label: &str, address: &str, lacking: Option<&str>) -> Markup {
    html! {
        @if let Some(why) = lacking { button disabled title=(why) { (label) } }
        @else { a.button href=(address) { (label) } }
    }
}

pub fn note(text: Option<&str>) -> Markup {
    html! { @if let Some(text) = text { p.note { (text) } } }
}

pub fn refusal(reason: Option<&str>) -> Markup {
    html! { @if let Some(reason) = reason { p #refusal.callout.bad role="alert" { (reason) } } }
}

pub fn events(events: &[Event], now: Timestamp) -> Markup {
    if events.is_empty() {
        return note(Some("There are none. Kubernetes keeps Events for an hour."));
    }
    let rows = html! {
        @for event in events.iter().rev() {
            tr {
                td.wide.event { (badge(if event.warning { Tone::Warn } else { Tone::Idle }, &event.reason)) " " (event.message) }
                td.figure { (ago(now, event.time)) }
            }
        }
    };
    table(&["Event", "When"], 2, rows)
}

pub fn differences(all: &[Difference]) -> Markup {
    let text = |value: &Value| value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
    html! {
        ul.diff {
            @for Difference { field, old, new } in all {
                li {
                    code { (field) }
                    @if let Some(old) = old { del { (text(old)) } }
                    @if let Some(new) = new { ins { (text(new)) } }
                }
            }
        }
    }
}
