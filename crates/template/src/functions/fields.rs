//! Decides what `value.Name` is.
//!
//! Some fields are made only when they are named. So a file depends on a node only if it reads that node,
//! and a record that is printed whole keeps its bytes when its kind gains a field.

use std::sync::Arc;

use super::{
    CallResult, environment, nodes,
    variables::{self, Address},
};
use crate::{
    fault::Fault,
    state::State,
    value::{Fields, Item, MapShape, Record, Value},
};

/// What a map holds comes before a field of the same name.
pub fn field(value: &Value, name: &str, state: &mut State) -> CallResult {
    let made = match value {
        Value::Map(map, _) if map.items.contains_key(name) => None,
        Value::Map(map, MapShape::Variable(address)) => of_variable(&map.items, address, name, state)?,
        Value::Map(map, MapShape::Record(record)) => of_record(&map.items, record, name, state)?,
        Value::Item(item) => about_variable(&item.variable, name, state)?,
        _ => None,
    };
    let Some(made) = made else { return get(value, name, name, state) };
    state.budget.make(made.size())?;
    Ok(made)
}

fn of_variable(
    items: &Fields,
    address: &Arc<str>,
    name: &str,
    state: &mut State,
) -> Result<Option<Value>, Fault> {
    let tuple =
        |(key, item): (&Arc<str>, &Value)| Value::record([("K", Value::text(key)), ("V", item.clone())]);
    let view = match name {
        "Keys" => Value::texts(items.keys()),
        "Values" => Value::list(items.values().cloned()),
        "Tuples" => Value::try_list(items.iter().map(tuple)),
        "ItemsMap" => {
            Value::strings(items.iter().map(|(key, item)| (key, item.as_str().unwrap_or_default())))
        }
        _ => return about_variable(address, name, state),
    };
    view.map(Some)
}

fn about_variable(address: &Arc<str>, name: &str, state: &mut State) -> Result<Option<Value>, Fault> {
    let items = match name {
        "Metadata" => None,
        "Parent" => Some(("Items", variables::items(state, address)?)),
        _ => return Ok(None),
    };
    let path = ("Path", Value::text(Address::parse(address)?.path));
    Value::map(MapShape::Record(Record::Metadata(address.clone())), items.into_iter().chain([path])).map(Some)
}

fn of_record(
    fields: &Fields,
    record: &Record,
    name: &str,
    state: &mut State,
) -> Result<Option<Value>, Fault> {
    let node = fields.get("Node").and_then(Value::as_str).unwrap_or_default();
    let made = match (record, name) {
        (Record::Instance, "NodeMeta") => nodes::meta(state, node)?,
        (Record::Instance, "NodeTaggedAddresses") => nodes::tagged_addresses(state, node)?,
        (Record::Instance, "ServiceTaggedAddresses") => {
            let own = fields.iter().filter(|(name, _)| matches!(&***name, "Address" | "Port"));
            let own = Value::record(own.map(|(name, value)| (name.clone(), value.clone())))?;
            let is_v6 = fields.get("Address").and_then(Value::as_str).is_some_and(|text| text.contains(':'));
            let tags = if is_v6 { ["lan_ipv6", "wan_ipv6"] } else { ["lan_ipv4", "wan_ipv4"] };
            Value::map(MapShape::Open, tags.map(|tag| (tag, own.clone())))?
        }
        // Consul's defaults. A registration has no weights.
        (Record::Instance, "Weights") => {
            Value::record([("Passing", Value::Int(1)), ("Warning", Value::Int(1))])?
        }
        (Record::Node(node), "Services") => nodes::services(state, node)?,
        (Record::Pair, "Flags" | "LockIndex") => Value::Int(0),
        (Record::Pair, "Session") => Value::text(""),
        (Record::Metadata(address), "Namespace") => match Address::parse(address)?.namespace {
            Some(namespace) => Value::text(namespace),
            None => environment::own(state, environment::NAMESPACE)?.map_or(Value::Pending, Value::text),
        },
        _ => return Ok(None),
    };
    Ok(Some(made))
}

/// [`Value::get`], paying for the words that a miss makes. If a miss is no error, it yields Go's zero value.
pub fn get(value: &Value, key: &str, shown: &str, state: &mut State) -> CallResult {
    let found = value.get(key, shown)?;
    if found.is_nil() {
        state.budget.make(found.size())?;
    }
    match (&found, value) {
        (Value::Missing(_), Value::Map(_, shape)) if !state.options.error_on_missing_key => match shape {
            MapShape::Variable(address) => Ok(Value::Item(Item::absent(address.clone()).into())),
            MapShape::Groups | MapShape::Ports => Value::list([]),
            _ => Ok(Value::Nil),
        },
        _ => Ok(found),
    }
}
