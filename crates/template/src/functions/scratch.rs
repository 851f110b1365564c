//! The scratchpad: values that a template keeps by name, for one pass.

use std::collections::BTreeMap;

use super::{Call, CallResult, Function, makes, picks};
use crate::{
    fault::Fault,
    value::{Fields, MAP_OVERHEAD, MapShape, VALUE_OVERHEAD, Value},
};

pub const FUNCTIONS: &[Function] = &[
    picks("scratch.Key", 1..=1, |call| Ok(Value::Bool(call.state.scratch.0.contains_key(call.text(0)?)))),
    picks("scratch.Get", 1..=1, get),
    picks("scratch.Set", 2..=2, |call| set(call, true)),
    picks("scratch.SetX", 2..=2, |call| set(call, false)),
    picks("scratch.MapSet", 3..=3, |call| set_in_map(call, true)),
    picks("scratch.MapSetX", 3..=3, |call| set_in_map(call, false)),
    makes("scratch.MapValues", 1..=1, |call| match get(call)? {
        Value::Map(map, _) => Value::list(map.items.values().cloned()),
        _ => Value::list([]),
    }),
];

#[derive(Default)]
pub struct Scratch(BTreeMap<String, Entry>);

struct Entry {
    content: Content,
    is_secret: bool,
}

enum Content {
    Value(Value),
    /// Not a value yet, so that adding to it copies nothing.
    Map(Fields),
}

fn get(call: &mut Call) -> CallResult {
    let Some(entry) = call.state.scratch.0.get(call.text(0)?) else { return Ok(Value::Nil) };
    call.is_secret |= entry.is_secret;
    match &entry.content {
        Content::Value(value) => Ok(value.clone()),
        Content::Map(fields) => {
            let map = Value::map(MapShape::Open, fields.clone())?;
            call.state.budget.make(map.size())?;
            Ok(map)
        }
    }
}

fn set(call: &mut Call, replaces: bool) -> CallResult {
    let name = call.text(0)?;
    call.state.budget.make(2 * VALUE_OVERHEAD + name.len())?;
    if replaces || !call.state.scratch.0.contains_key(name) {
        let entry = Entry { content: Content::Value(call.value(1).clone()), is_secret: call.is_secret };
        call.state.scratch.0.insert(name.to_owned(), entry);
    }
    Ok(Value::text(""))
}

fn set_in_map(call: &mut Call, replaces: bool) -> CallResult {
    let (name, key, value) = (call.text(0)?, call.text(1)?, call.value(2));
    call.state.budget.make(MAP_OVERHEAD + name.len() + key.len())?;
    let empty = Entry { content: Content::Map(Fields::new()), is_secret: false };
    let entry = call.state.scratch.0.entry(name.to_owned()).or_insert(empty);
    let Content::Map(fields) = &mut entry.content else {
        return Err(Fault::Invalid("that name holds a value from scratch.Set"));
    };
    if replaces || !fields.contains_key(key) {
        fields.insert(key.into(), value.clone());
        entry.is_secret |= call.is_secret;
    }
    Ok(Value::text(""))
}
