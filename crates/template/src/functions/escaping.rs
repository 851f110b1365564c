//! Go's functions that make text safe in a URL, in HTML and in JavaScript.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ANY, Call, CallResult, Function, makes, printf};
use crate::{limits::Buffer, value::Value};

pub const FUNCTIONS: &[Function] = &[
    makes("urlquery", 0..=ANY, |call| Ok(Value::text(url_encode(printf::joined(call)?.as_str())))),
    makes("html", 0..=ANY, html),
    makes("js", 0..=ANY, javascript),
];

/// Escapes text for a URL's query as Go does: a space is `+`, and `~` stays as it is.
pub fn url_encode(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b' ').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
}

fn html(call: &mut Call) -> CallResult {
    let mut out = Buffer::default();
    for letter in printf::joined(call)?.as_str().chars() {
        match letter {
            '<' => out.push("&lt;"),
            '>' => out.push("&gt;"),
            '&' => out.push("&amp;"),
            '"' => out.push("&#34;"),
            '\'' => out.push("&#39;"),
            '\0' => out.push_char(char::REPLACEMENT_CHARACTER),
            _ => out.push_char(letter),
        }?;
    }
    Ok(out.into())
}

fn javascript(call: &mut Call) -> CallResult {
    let mut out = Buffer::default();
    for letter in printf::joined(call)?.as_str().chars() {
        let is_unseen = letter.is_control() || (letter.is_whitespace() && letter != ' ');
        if is_unseen || matches!(letter, '<' | '>' | '&' | '=') {
            out.push(&format!("\\u{:04X}", u32::from(letter)))?;
        } else {
            out.push(if matches!(letter, '\\' | '\'' | '"') { "\\" } else { "" })?;
            out.push_char(letter)?;
        }
    }
    Ok(out.into())
}
