//! Functions on paths with slashes, which they read as text. None looks at a file.

use super::{Function, makes};
use crate::value::Value;

pub const FUNCTIONS: &[Function] = &[
    makes("sprig_base", 1..=1, |call| {
        let path = call.text(0)?;
        let last = path.rsplit('/').find(|part| !part.is_empty());
        Ok(Value::text(last.unwrap_or(if path.is_empty() { "." } else { "/" })))
    }),
    makes("sprig_dir", 1..=1, |call| Ok(clean(call.text(0)?.trim_end_matches(|letter| letter != '/')))),
    makes("sprig_ext", 1..=1, |call| {
        let last = call.text(0)?.rsplit('/').next().unwrap_or_default();
        Ok(Value::text(last.rfind('.').map_or("", |dot| &last[dot..])))
    }),
    makes("sprig_clean", 1..=1, |call| Ok(clean(call.text(0)?))),
    makes("sprig_isAbs", 1..=1, |call| Ok(Value::Bool(call.text(0)?.starts_with('/')))),
];

fn clean(path: &str) -> Value {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            ".." if !root.is_empty() => {}
            _ => parts.push(part),
        }
    }
    if parts.is_empty() && root.is_empty() {
        Value::text(".")
    } else {
        Value::text(root.to_owned() + &parts.join("/"))
    }
}
