//! JSON to values with spans. The reader lends out the text of each element, and where that text lies in
//! the file is its span.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    finding::Finding,
    hcl::DEEPEST,
    placeholder,
    source::{Source, Span},
    tree::{Attribute, Data, Number, Text, Value},
};

/// No HCL file starts with a brace.
pub fn is_json(source: &Source) -> bool {
    let text = source.text().trim_start();
    text.starts_with('{') && !text.starts_with("{{") && !text.starts_with("{%")
}

pub fn parse(source: &Arc<Source>) -> Result<Value, Finding> {
    let document = serde_json::from_str(source.text()).map_err(|error| {
        let lines = source.text().split_inclusive('\n').take(error.line().saturating_sub(1));
        let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
        let span = source.span(at..at + 1);
        placeholder::on_line(&span).unwrap_or_else(|| malformed(&span, &error))
    })?;
    value(source, document, 0)
}

fn malformed(span: &Span, error: &serde_json::Error) -> Finding {
    let message = error.to_string();
    let message = message.split(" at line ").next().unwrap_or_default();
    Finding::refusal(span, format!("syntax error: {message}"), "correct the JSON")
}

fn offset(source: &Source, raw: &RawValue) -> usize {
    raw.get().as_ptr().addr() - source.text().as_ptr().addr()
}

fn span_of(source: &Arc<Source>, first: &RawValue, last: &RawValue) -> Span {
    source.span(offset(source, first)..offset(source, last) + last.get().len())
}

fn read<'a, T: Deserialize<'a>>(raw: &'a RawValue, span: &Span) -> Result<T, Finding> {
    serde_json::from_str(raw.get()).map_err(|error| malformed(span, &error))
}

fn value(source: &Arc<Source>, raw: &RawValue, depth: usize) -> Result<Value, Finding> {
    let span = span_of(source, raw, raw);
    if depth > DEEPEST {
        return Err(Finding::refusal(
            &span,
            format!("this is nested more than {DEEPEST} deep"),
            "flatten it",
        ));
    }
    let data = match raw.get().as_bytes().first() {
        Some(b'{') => {
            let mut names = BTreeSet::new();
            let entries = read::<Entries>(raw, &span)?.0.into_iter().map(|(key, raw)| {
                let span = span_of(source, key, raw);
                let name: String = read(key, &span)?;
                if !names.insert(name.clone()) {
                    return Err(Finding::refusal(
                        &span,
                        format!("{name:?} is set twice"),
                        "remove one of the two",
                    ));
                }
                Ok(Attribute { name, value: value(source, raw, depth + 1)?, span })
            });
            Data::Object(entries.collect::<Result<_, _>>()?)
        }
        Some(b'[') => {
            let items = read::<Vec<&RawValue>>(raw, &span)?.into_iter();
            Data::List(items.map(|raw| value(source, raw, depth + 1)).collect::<Result<_, _>>()?)
        }
        Some(b'"') => Data::Text(Text(read(raw, &span)?)),
        Some(b't' | b'f') => Data::Bool(read(raw, &span)?),
        Some(b'n') => Data::Null,
        _ => Data::Number(Number::parse(raw.get()).and_then(Result::ok).ok_or_else(|| {
            Finding::refusal(&span, "the number does not fit in 64 bits", "write it as a string")
        })?),
    };
    Ok(Value { data, span })
}

/// An object's keys and values as they are written, in order.
struct Entries<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Entries<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
