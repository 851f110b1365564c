//! YAML, in the style that Nomad writes: keys and strings quoted, lists not indented. Long strings are not
//! folded, which changes no value. The writer is our own because serde-saphyr cannot be made to quote every key.

use super::{Call, EvalResult, Val, budget};

pub(super) fn decode(call: &Call) -> EvalResult<Val> {
    let text = call.text(0)?;
    // An alias repeats what it names, as often as the reader's own limits allow.
    let aliases = if text.contains('&') && text.contains('*') { budget::LARGEST_VALUE / 4 } else { 0 };
    call.budget.spend(text.len() * 8 + aliases)?;
    // The reader's own message quotes the text.
    let json = serde_saphyr::from_str(&text).map_err(|error| match error.location() {
        Some(location) => format!("the YAML cannot be read, at its line {}", location.line()),
        None => "the YAML cannot be read".to_owned(),
    })?;
    Val::from_json(&json)
}

pub(super) fn encode(value: &Val) -> String {
    let mut output = String::new();
    write(value, 0, &mut output);
    if matches!(value, Val::Null | Val::Bool(_) | Val::Number(_)) {
        output.push_str("...\n");
    }
    output
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Whether a `|` block can hold the text without any further indicator.
fn is_plain_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.ends_with(' ')
        && !text.contains(" \n")
        && !text.contains(|c: char| c != '\n' && (c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')))
}

/// Writes a value whose first line is already indented.
fn write(value: &Val, indent: usize, output: &mut String) {
    let margin = " ".repeat(indent);
    match value {
        Val::List(items) | Val::Set(items) if !items.is_empty() => {
            for (at, item) in items.iter().enumerate() {
                output.extend([if at == 0 { "" } else { &margin }, "- "]);
                write(item, indent + 2, output);
            }
        }
        Val::Map(entries) if !entries.is_empty() => {
            for (at, (key, value)) in entries.iter().enumerate() {
                output.extend([if at == 0 { "" } else { &margin }, &quoted(key), ":"]);
                let (gap, deeper) = match value {
                    Val::List(items) | Val::Set(items) if !items.is_empty() => (format!("\n{margin}"), 0),
                    Val::Map(entries) if !entries.is_empty() => (format!("\n{margin}  "), 2),
                    _ => (" ".to_owned(), 2),
                };
                output.push_str(&gap);
                write(value, indent + deeper, output);
            }
        }
        Val::Text(text) if is_plain_block(text) => {
            output.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            let margin = " ".repeat(indent.max(2));
            for line in text.lines() {
                output.extend([if line.is_empty() { "" } else { &margin }, line, "\n"]);
            }
        }
        Val::Text(text) => output.extend([&quoted(text), "\n"]),
        other => output.extend([&other.to_json(), "\n"]),
    }
}
