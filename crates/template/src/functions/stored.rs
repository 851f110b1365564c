//! Functions that read the environment, Secrets and ConfigMaps.

use super::{Call, CallResult, Function, looks_up};
use crate::{
    Answer, Query, Source,
    fault::Fault,
    state::State,
    value::{MapShape, Value},
};

/// Forgetting the label is the likeliest reason why something is not found.
const VARIABLE_LABEL: &str = "labelled drover.dev/files=source";
const KEY_SOURCES: &str = "a Secret or ConfigMap labelled drover.dev/files=keys";

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Environment, "env", 1..=1, |call| {
        env(call, |found| Ok(Value::text(found.unwrap_or_default())))
    }),
    looks_up(Source::Environment, "envOrDefault", 2..=2, |call| {
        let default = call.text(1)?;
        env(call, |found| Ok(Value::text(found.unwrap_or(default))))
    }),
    looks_up(Source::Environment, "mustEnv", 1..=1, |call| {
        let name = call.name(0)?;
        let unset = || absent(format!("{name:?} is not set, or is empty"));
        env(call, |found| found.filter(|text| !text.is_empty()).map(Value::text).ok_or_else(unset))
    }),
    looks_up(Source::Variables, "nomadVar", 1..=1, variable),
    looks_up(Source::Variables, "nomadVarExists", 1..=1, |call| {
        Ok(match call.state.ask(Query::Variable(path(call)?.to_owned()))? {
            None => Value::Pending,
            Some(answer) => Value::Bool(matches!(answer, Answer::Variable { .. })),
        })
    }),
    looks_up(Source::Keys, "key", 1..=1, |call| {
        let path = path(call)?;
        key(call, |found| found.map(Value::text).ok_or_else(|| no_key(&format!("{path:?}"))))
    }),
    looks_up(Source::Keys, "keyOrDefault", 2..=2, |call| {
        let default = call.text(1)?;
        key(call, |found| Ok(Value::text(found.filter(|text| !text.is_empty()).unwrap_or(default))))
    }),
    looks_up(Source::Keys, "keyExists", 1..=1, |call| key(call, |found| Ok(Value::Bool(found.is_some())))),
    looks_up(Source::Keys, "ls", 1..=1, ls),
    looks_up(Source::Keys, "safeLs", 1..=1, |call| match ls(call)? {
        Value::List(pairs) if pairs.items.is_empty() => Err(no_key(&format!("in {:?}", path(call)?))),
        pairs => Ok(pairs),
    }),
];

fn no_key(which: &str) -> Fault {
    absent(format!(
        "there is no key {which}: put it in {KEY_SOURCES} (Secrets are read only in the chart's \
         rbac.secretNamespaces)"
    ))
}

fn absent(words: String) -> Fault {
    Fault::Absent(words.into())
}

fn path<'a>(call: &Call<'a, '_, '_>) -> Result<&'a str, Fault> {
    match call.name(0)?.trim_matches('/') {
        "" => Err(Fault::Invalid("the path is empty")),
        path if path.contains('@') => {
            Err(Fault::Invalid("only the job's own namespace can be read; drop the @"))
        }
        path => Ok(path),
    }
}

fn env(call: &mut Call, then: impl FnOnce(Option<&str>) -> CallResult) -> CallResult {
    match call.state.ask(Query::Env(call.name(0)?.to_owned()))? {
        None => Ok(Value::Pending),
        Some(Answer::Text(text)) => then(Some(text)),
        Some(_) => then(None),
    }
}

fn key(call: &mut Call, then: impl FnOnce(Option<&str>) -> CallResult) -> CallResult {
    let whole = path(call)?;
    // Such a key could never exist, and a default that always wins would hide that.
    let no_path = || absent(format!("{whole:?} names no Secret or ConfigMap; write a key as \"path/item\""));
    let (path, item) = whole.rsplit_once('/').ok_or_else(no_path)?;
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
    let path = path(call)?;
    let items = match call.state.ask(Query::Keys(path.to_owned()))? {
        None => return Ok(Value::Pending),
        Some(Answer::Keys { items, secret }) => {
            call.is_secret |= !secret.is_empty();
            Some(items)
        }
        Some(_) => None,
    };
    Value::try_list(items.into_iter().flatten().map(|(key, value)| {
        let path = Value::text(format!("{path}/{key}"));
        Value::map(
            MapShape::Record,
            [("Key", Value::text(key)), ("Path", path), ("Value", Value::text(value))],
        )
    }))
}

fn variable(call: &mut Call) -> CallResult {
    let path = path(call)?;
    call.is_secret = true;
    match call.state.ask(Query::Variable(path.to_owned()))? {
        None => Ok(Value::Pending),
        Some(Answer::Variable { items, .. }) => {
            let pairs = items.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let pairs = pairs.map(|(key, value)| (key, Value::Item((key.into(), value.into()).into())));
            Value::map(MapShape::Variable(path.into()), pairs)
        }
        Some(_) => {
            Err(absent(format!("there is no variable at {path:?}: no Secret {VARIABLE_LABEL} has that path")))
        }
    }
}

/// `value.name`. A variable has a few views beside its items; an item of the same name comes first.
pub fn field(value: &Value, name: &str, state: &mut State) -> CallResult {
    let (items, path) = match value {
        Value::Map(map, MapShape::Variable(path)) if !map.items.contains_key(name) => (&map.items, path),
        _ => return get(value, name, name, state),
    };
    let path = ("Path", Value::Text(path.clone()));
    let tuple =
        |key, item: &Value| Value::map(MapShape::Record, [("K", Value::text(key)), ("V", item.clone())]);
    let view = match name {
        "Keys" => Value::texts(items.keys()),
        "Values" => Value::list(items.values().cloned()),
        "Tuples" => Value::try_list(items.iter().map(|(key, item)| tuple(key, item))),
        "Metadata" => Value::map(MapShape::Record, [path]),
        "Parent" => Value::map(MapShape::Record, [path, ("Items", value.clone())]),
        _ => return get(value, name, name, state),
    }?;
    state.budget.make(view.size())?;
    Ok(view)
}

/// [`Value::get`], paying for the words that a miss makes.
pub(super) fn get(value: &Value, key: &str, shown: &str, state: &mut State) -> CallResult {
    let found = value.get(key, shown)?;
    if found.is_nil() {
        state.budget.make(found.size())?;
    }
    Ok(match (found, value) {
        (found, _) if state.error_on_missing_key => found,
        (Value::Missing(_), Value::Map(_, MapShape::Variable(_))) => Value::Item(Default::default()),
        (Value::Missing(_), _) => Value::Nil,
        (found, _) => found,
    })
}
