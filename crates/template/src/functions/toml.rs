//! Writes TOML in the layout that Nomad does, which no library for Rust has.

use serde_json::Value as Json;

use super::{Call, CallResult, Function, makes};
use crate::{
    fault::Fault,
    limits::Buffer,
    value::{Fields, Value},
};

pub const FUNCTIONS: &[Function] = &[makes("toTOML", 1..=1, to_toml)];

fn to_toml(call: &mut Call) -> CallResult {
    let mut out = Buffer::default();
    table(call.map(0)?, &[], &mut out)?;
    Ok(Value::text(out.as_str().trim()))
}

/// The tables that a value stands for, if it is a map or a list of maps.
fn tables(value: &Value) -> Option<Vec<&Fields>> {
    match value {
        Value::Map(map, _) => Some(vec![&map.items]),
        Value::List(list) if !list.items.is_empty() => list
            .items
            .iter()
            .map(|item| if let Value::Map(map, _) = item { Some(&map.items) } else { None })
            .collect(),
        _ => None,
    }
}

fn table(fields: &Fields, path: &[&str], out: &mut Buffer) -> Result<(), Fault> {
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_nil() && tables(value).is_none()) {
        out.repeat("  ", path.len())?;
        assignment(name, value, out)?;
        out.push("\n")?;
    }
    for (name, value) in fields {
        let is_list = matches!(value, Value::List(_));
        let inner = [path, &[name]].concat();
        for fields in tables(value).unwrap_or_default() {
            out.push(if is_list || path.is_empty() { "\n" } else { "" })?;
            out.repeat("  ", path.len())?;
            out.push(if is_list { "[[" } else { "[" })?;
            for (index, name) in inner.iter().enumerate() {
                out.push(if index > 0 { "." } else { "" })?;
                key(name, out)?;
            }
            out.push(if is_list { "]]\n" } else { "]\n" })?;
            table(fields, &inner, out)?;
        }
    }
    Ok(())
}

fn assignment(name: &str, value: &Value, out: &mut Buffer) -> Result<(), Fault> {
    key(name, out)?;
    out.push(" = ")?;
    inline(value, out)
}

fn key(name: &str, out: &mut Buffer) -> Result<(), Fault> {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { out.push(name) } else { string(name, out) }
}

fn string(text: &str, out: &mut Buffer) -> Result<(), Fault> {
    out.push(&Json::from(text).to_string().replace('\x7f', "\\u007f"))
}

fn inline(value: &Value, out: &mut Buffer) -> Result<(), Fault> {
    match value {
        Value::Text(text) => string(text, out),
        Value::Item(item) => string(&item.value, out),
        Value::Float(number) => out.push(&format!("{number:?}")),
        Value::List(list) => {
            out.push("[")?;
            for (index, item) in list.items.iter().enumerate() {
                out.push(if index > 0 { ", " } else { "" })?;
                inline(item, out)?;
            }
            out.push("]")
        }
        Value::Map(map, _) => {
            out.push("{")?;
            for (index, (name, value)) in map.items.iter().filter(|(_, value)| !value.is_nil()).enumerate() {
                out.push(if index > 0 { ", " } else { "" })?;
                assignment(name, value, out)?;
            }
            out.push("}")
        }
        _ => value.print(out),
    }
}
