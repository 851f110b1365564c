//! Writes YAML with Nomad's layout, quotes and order of keys, which no library for Rust has.

use std::{cmp::Ordering, sync::LazyLock};

use regex::Regex;

use super::resolve;
use crate::{
    fault::Fault,
    functions::{Call, CallResult, printf},
    limits::Buffer,
    value::Value,
};

/// A line is broken at its first space after this column.
const WIDTH: usize = 80;
const INDENT: usize = 2;

/// Dates, numbers in base 60 and the special floats: strings to us, but not to every reader.
static MISREAD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let date = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][0-9]+:[0-9]+:[-+:.Z0-9]+)?";
    let base_60 = r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?";
    Regex::new(&format!(r"^({date}|{base_60}|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$")).ok()
});

pub fn print(call: &mut Call) -> CallResult {
    let mut writer = Writer { out: Buffer::default(), column: 0 };
    writer.value(call.value(0), 0)?;
    Ok(Value::text(writer.out.as_str().trim()))
}

struct Writer {
    out: Buffer,
    column: usize,
}

impl Writer {
    /// The text holds no line break.
    fn push(&mut self, text: &str) -> Result<(), Fault> {
        self.column += text.chars().count();
        self.out.push(text)
    }

    /// Goes to the column, on this line if nothing has been written past it.
    fn indent(&mut self, column: usize) -> Result<(), Fault> {
        if self.column > column {
            self.line_break()?;
        }
        self.out.repeat(" ", column - self.column)?;
        self.column = column;
        Ok(())
    }

    fn line_break(&mut self) -> Result<(), Fault> {
        self.column = 0;
        self.out.push("\n")
    }

    /// `indent` is the column of its members, or of its further lines.
    fn value(&mut self, value: &Value, indent: usize) -> Result<(), Fault> {
        match value {
            Value::Nil => self.push("null"),
            Value::Float(number) => self.push(&printf::shortest(*number, None)),
            Value::Text(text) => self.string(text, Some(indent.max(INDENT))),
            Value::Item(item) => self.string(&item.value, Some(indent.max(INDENT))),
            Value::List(list) if list.items.is_empty() => self.push("[]"),
            Value::Map(map, _) if map.items.is_empty() => self.push("{}"),
            Value::List(list) => list.items.iter().try_for_each(|item| {
                self.indent(indent)?;
                self.push("- ")?;
                self.value(item, indent + INDENT)
            }),
            Value::Map(map, _) => {
                let mut pairs: Vec<_> = map.items.iter().collect();
                pairs.sort_by(|a, b| key_order(a.0, b.0));
                pairs.into_iter().try_for_each(|(key, value)| self.pair(key, value, indent))
            }
            _ => self.push(value.printed()?.as_str()),
        }
    }

    fn pair(&mut self, key: &str, value: &Value, indent: usize) -> Result<(), Fault> {
        self.indent(indent)?;
        self.string(key, None)?;
        self.push(":")?;
        let is_block = matches!(value, Value::List(_) | Value::Map(..)) && value.is_true();
        if is_block { self.line_break() } else { self.push(" ") }?;
        self.value(value, if matches!(value, Value::List(_)) { indent } else { indent + INDENT })
    }

    /// Without `indent` it stays on one line, as a key must.
    fn string(&mut self, text: &str, indent: Option<usize>) -> Result<(), Fault> {
        let has_escapes = text.chars().any(|letter| letter != '\n' && needs_escape(letter));
        if text.contains('\n') {
            return match indent {
                Some(indent) if !has_escapes && !text.contains(" \n") && !text.ends_with(' ') => {
                    self.block(text, indent)
                }
                _ => self.double_quoted(text),
            };
        }
        if has_escapes || resolve(text).is_some() || MISREAD.as_ref().is_none_or(|shape| shape.is_match(text))
        {
            self.double_quoted(text)
        } else if can_be_plain(text) {
            self.folded(text, indent)
        } else {
            self.push("'")?;
            self.folded(&text.replace('\'', "''"), indent)?;
            self.push("'")
        }
    }

    /// Only a single space between two words can become a line break.
    fn folded(&mut self, text: &str, indent: Option<usize>) -> Result<(), Fault> {
        let mut before: Option<&str> = None;
        for word in text.split(' ') {
            match (before, indent) {
                (None, _) => {}
                (Some(before), Some(indent))
                    if !before.is_empty() && !word.is_empty() && self.column > WIDTH =>
                {
                    self.line_break()?;
                    self.indent(indent)?;
                }
                _ => self.push(" ")?,
            }
            self.push(word)?;
            before = Some(word);
        }
        Ok(())
    }

    fn block(&mut self, text: &str, indent: usize) -> Result<(), Fault> {
        self.push(if text.starts_with([' ', '\n']) { "|2" } else { "|" })?;
        if !text.ends_with('\n') {
            self.push("-")?;
        } else if text == "\n" || text.ends_with("\n\n") {
            self.push("+")?;
        }
        for line in text.split('\n') {
            self.line_break()?;
            if !line.is_empty() {
                self.indent(indent)?;
                self.push(line)?;
            }
        }
        Ok(())
    }

    fn double_quoted(&mut self, text: &str) -> Result<(), Fault> {
        self.push("\"")?;
        for letter in text.chars() {
            match (letter, u32::from(letter)) {
                ('"', _) => self.push("\\\""),
                ('\\', _) => self.push("\\\\"),
                ('\n', _) => self.push("\\n"),
                ('\r', _) => self.push("\\r"),
                ('\t', _) => self.push("\\t"),
                _ if !needs_escape(letter) => self.push(letter.encode_utf8(&mut [0; 4])),
                (_, code @ ..=0xff) => self.push(&format!("\\x{code:02X}")),
                (_, code @ ..=0xffff) => self.push(&format!("\\u{code:04X}")),
                (_, code) => self.push(&format!("\\U{code:08X}")),
            }?;
        }
        self.push("\"")
    }
}

fn needs_escape(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}'..)
}

fn can_be_plain(text: &str) -> bool {
    let starts_badly = text.starts_with(|letter| " #,[]{}&*!|>'\"%@`".contains(letter))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text == "-"
        || text == "?";
    !(starts_badly || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #"))
}

/// Punctuation comes first, then numbers by their value, then letters.
fn key_order(a: &str, b: &str) -> Ordering {
    parts(a).cmp(parts(b))
}

fn parts(mut key: &str) -> impl Iterator<Item = (bool, usize, &str, &str)> {
    std::iter::from_fn(move || {
        let first = key.chars().next()?;
        let digits = key.bytes().take_while(u8::is_ascii_digit).count();
        let (part, rest) = key.split_at(digits.max(first.len_utf8()));
        key = rest;
        let number = if digits > 0 { part.trim_start_matches('0') } else { "" };
        Some((first.is_alphabetic(), number.len(), number, part))
    })
}
