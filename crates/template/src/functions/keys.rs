//! Functions that read Consul's keys, which are the items of ConfigMaps and Secrets.

use super::{Call, CallResult, Function, environment, looks_up};
use crate::{
    Answer, Query, Source,
    fault::Fault,
    value::{MapShape, Record, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Keys, "key", 1..=1, |call| match path(call)?.trim_matches('/') {
        "" => Ok(Value::text("")),
        path => key(call, |found| found.map(Value::text).ok_or_else(|| no_key(&format!("{path:?}")))),
    }),
    looks_up(Source::Keys, "keyOrDefault", 2..=2, |call| {
        let default = call.text(1)?;
        key(call, |found| Ok(Value::text(found.filter(|text| !text.is_empty()).unwrap_or(default))))
    }),
    looks_up(Source::Keys, "keyExists", 1..=1, |call| key(call, |found| Ok(Value::Bool(found.is_some())))),
    looks_up(Source::Keys, "ls", 1..=1, ls),
    looks_up(Source::Keys, "safeLs", 1..=1, |call| not_empty(ls(call)?, call)),
    looks_up(Source::Keys, "tree", 1..=1, tree),
    looks_up(Source::Keys, "safeTree", 1..=1, |call| not_empty(tree(call)?, call)),
];

/// Forgetting the label is the likeliest reason why a key is not found.
fn no_key(which: &str) -> Fault {
    let words = format!(
        "there is no key {which}: put it in a Secret or ConfigMap labelled drover.dev/files=keys (Secrets are \
         read only in the chart's rbac.secretNamespaces)"
    );
    Fault::Absent(words.into())
}

fn not_empty(pairs: Value, call: &mut Call) -> CallResult {
    match pairs {
        Value::List(pairs) if pairs.items.is_empty() => Err(no_key(&format!("in {:?}", path(call)?))),
        pairs => Ok(pairs),
    }
}

/// The first argument, without its `@datacenter`.
fn path<'a>(call: &mut Call<'a, '_, '_>) -> Result<&'a str, Fault> {
    let whole = call.name(0)?;
    let Some((path, datacenter)) = whole.split_once('@') else { return Ok(whole) };
    environment::require_own_datacenter(call.state, datacenter)?;
    Ok(path)
}

fn key(call: &mut Call, then: impl FnOnce(Option<&str>) -> CallResult) -> CallResult {
    let whole = path(call)?.trim_matches('/');
    let (path, item) = whole.rsplit_once('/').unwrap_or(("", whole));
    match call.state.ask(Query::Keys(path.to_owned()))? {
        None => Ok(Value::Pending),
        Some(Answer::Keys { items, secret }) => {
            call.is_secret |= secret.contains(item);
            then(items.get(item).map(String::as_str))
        }
        Some(_) => then(None),
    }
}

fn ls(call: &mut Call) -> CallResult {
    let path = match path(call)? {
        "" => return Value::list([]),
        path => path.trim_matches('/'),
    };
    let slash = if path.is_empty() { "" } else { "/" };
    pairs(call, Query::Keys(path.to_owned()), |name, value| {
        pair(name, &format!("{path}{slash}{name}"), value)
    })
}

/// As in Consul, the prefix need not end where a part of the path does.
fn tree(call: &mut Call) -> CallResult {
    let prefix = match path(call)? {
        "" => return Value::list([]),
        prefix => prefix.trim_start_matches('/'),
    };
    pairs(call, Query::Tree(prefix.to_owned()), |path, value| {
        pair(path.strip_prefix(prefix).unwrap_or(path).trim_start_matches('/'), path, value)
    })
}

fn pairs(call: &mut Call, query: Query, make: impl Fn(&str, &str) -> CallResult) -> CallResult {
    match call.state.ask(query)? {
        None => Ok(Value::Pending),
        Some(Answer::Keys { items, secret }) => {
            call.is_secret |= !secret.is_empty();
            Value::try_list(items.iter().map(|(name, value)| make(name, value)))
        }
        Some(_) => Value::list([]),
    }
}

pub fn pair(key: &str, path: &str, value: &str) -> CallResult {
    let fields = [("Key", key), ("Path", path), ("Value", value)];
    Value::map(MapShape::Record(Record::Pair), fields.map(|(name, text)| (name, Value::text(text))))
}
