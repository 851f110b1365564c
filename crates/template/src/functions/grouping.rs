//! Functions that sort instances and keys into maps.

use std::collections::BTreeMap;

use super::{Call, CallResult, Function, keys, makes, text};
use crate::{
    fault::Fault,
    limits,
    value::{MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    makes("byTag", 1..=1, by_tag),
    makes("byMeta", 2..=2, by_meta),
    makes("byPort", 1..=1, by_port),
    makes("byKey", 1..=1, by_key),
    makes("explode", 1..=1, |call| {
        let pair = |pair: &Value| Ok((text_field(pair, "Key")?, pair.get("Value", "Value")?));
        let pairs = call.list(0)?.iter().map(pair).collect::<Result<Vec<_>, Fault>>()?;
        nest(pairs.iter().map(|(path, value)| (path.as_str(), value)).collect(), 0)
    }),
    makes("explodeMap", 1..=1, |call| {
        nest(call.map(0)?.iter().map(|(path, value)| (&**path, value)).collect(), 0)
    }),
];

type Groups = BTreeMap<String, Vec<Value>>;

fn map_of(shape: MapShape, groups: Groups) -> CallResult {
    let groups = groups.into_iter().map(|(name, members)| Ok((name, Value::list(members)?)));
    Value::map(shape, groups.collect::<Result<Vec<_>, Fault>>()?)
}

fn text_field(record: &Value, name: &str) -> Result<String, Fault> {
    text(&record.get(name, name)?).map(str::to_owned)
}

fn by_tag(call: &mut Call) -> CallResult {
    let mut groups = Groups::new();
    for service in call.list(0)? {
        let Value::List(tags) = service.get("Tags", "Tags")? else { return Err(service.is_not("a service")) };
        for tag in &tags.items {
            groups.entry(text(tag)?.to_owned()).or_default().push(service.clone());
        }
    }
    map_of(MapShape::Groups, groups)
}

fn by_port(call: &mut Call) -> CallResult {
    let mut groups = Groups::new();
    for service in call.list(0)? {
        let Value::Int(port) = service.get("Port", "Port")? else { return Err(service.is_not("a service")) };
        groups.entry(port.to_string()).or_default().push(service.clone());
    }
    map_of(MapShape::Ports, groups)
}

fn by_meta(call: &mut Call) -> CallResult {
    let mut groups = Groups::new();
    for service in call.list(1)? {
        let Value::Map(meta, _) = service.get("ServiceMeta", "ServiceMeta")? else {
            return Err(service.is_not("a service"));
        };
        let mut parts = Vec::new();
        for name in call.text(0)?.split(',') {
            let key = name.strip_suffix("|int");
            let found = meta.items.get(key.unwrap_or(name)).and_then(Value::as_str).unwrap_or_default();
            let part = match (key, found) {
                (None, "") => format!("_no_{name}_"),
                (None, found) => found.to_owned(),
                (Some(_), "") => "00000".to_owned(),
                (Some(_), found) => {
                    let number: i64 =
                        found.parse().map_err(|_| Fault::Invalid("the meta value is no integer"))?;
                    format!("{number:05}")
                }
            };
            call.state.budget.step(1)?;
            call.state.budget.make(part.len())?;
            parts.push(part);
        }
        let name = parts.join("_").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        groups.entry(name).or_default().push(service.clone());
    }
    map_of(MapShape::Groups, groups)
}

/// Keys at the top belong to no group.
fn by_key(call: &mut Call) -> CallResult {
    let mut groups = Groups::new();
    for pair in call.list(0)? {
        if let Some((first, rest)) = text_field(pair, "Key")?.split_once('/') {
            let inner = keys::pair(rest, &text_field(pair, "Path")?, &text_field(pair, "Value")?)?;
            groups.entry(first.to_owned()).or_default().push(inner);
        }
    }
    map_of(MapShape::Groups, groups)
}

/// Makes a map of each part of a path but the last.
fn nest(pairs: Vec<(&str, &Value)>, depth: usize) -> CallResult {
    if depth == limits::NESTING {
        return Err(Fault::DeepValue);
    }
    let (mut fields, mut folders) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for (path, value) in pairs {
        match path.split_once('/') {
            Some((first, rest)) => folders.entry(first).or_default().push((rest, value)),
            None if path.is_empty() => {}
            None => drop(fields.insert(path, value.clone())),
        }
    }
    let mut size = 0;
    for (name, inner) in folders {
        let folder = nest(inner, depth + 1)?;
        size += folder.size();
        if size > limits::VALUE_BYTES {
            return Err(Fault::LargeValue);
        }
        if fields.insert(name, folder).is_some() {
            return Err(Fault::Invalid("a key has a value, and also keys below it"));
        }
    }
    Value::map(MapShape::Open, fields)
}
