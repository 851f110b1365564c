//! Functions on lists and maps. None changes its arguments.

use super::{ANY, Call, CallResult, Function, makes, picks, stored, text};
use crate::{
    fault::Fault,
    value::{Fields, MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    picks("len", 1..=1, |call| match call.value(0) {
        Value::List(list) => Ok(Value::count(list.items.len())),
        Value::Map(map, _) => Ok(Value::count(map.items.len())),
        other => {
            Ok(Value::count(other.as_str().ok_or_else(|| other.is_not("a string, a list or a map"))?.len()))
        }
    }),
    picks("index", 1..=ANY, index),
    makes("slice", 1..=3, slice),
    makes("loop", 1..=2, sequence),
    makes("contains", 2..=2, |call| holds(call.value(1), call.value(0))),
    makes("in", 2..=2, |call| holds(call.value(0), call.value(1))),
    makes("containsAll", 2..=2, |call| count_found(call, |found, wanted| found == wanted)),
    makes("containsAny", 2..=2, |call| count_found(call, |found, _| found > 0)),
    makes("containsNone", 2..=2, |call| count_found(call, |found, _| found == 0)),
    makes("containsNotAll", 2..=2, |call| count_found(call, |found, wanted| found < wanted)),
    makes("mergeMap", 2..=2, |call| merge(call.map(0)?, call.map(1)?, false)),
    makes("mergeMapWithOverride", 2..=2, |call| merge(call.map(0)?, call.map(1)?, true)),
    makes("sprig_list", 0..=ANY, |call| Value::list(call.values().cloned())),
    makes("sprig_until", 1..=1, sequence),
    makes("sprig_append", 2..=2, |call| Value::list(call.list(0)?.iter().chain([call.value(1)]).cloned())),
    makes("sprig_concat", 0..=ANY, |call| {
        let lists = (0..call.count()).map(|index| call.list(index)).collect::<Result<Vec<_>, _>>()?;
        Value::list(lists.into_iter().flatten().cloned())
    }),
    picks("sprig_first", 1..=1, |call| Ok(call.list(0)?.first().cloned().unwrap_or(Value::Nil))),
    picks("sprig_last", 1..=1, |call| Ok(call.list(0)?.last().cloned().unwrap_or(Value::Nil))),
    makes("sprig_rest", 1..=1, |call| Value::list(call.list(0)?.iter().skip(1).cloned())),
    makes("sprig_reverse", 1..=1, |call| Value::list(call.list(0)?.iter().rev().cloned())),
    makes("sprig_compact", 1..=1, |call| {
        Value::list(call.list(0)?.iter().filter(|item| item.is_true()).cloned())
    }),
    makes("sprig_has", 2..=2, |call| Ok(Value::Bool(has(call.list(1)?, call.value(0))))),
    makes("sprig_uniq", 1..=1, |call| {
        let list = call.list(0)?;
        call.state.budget.read(list.len().saturating_mul(call.value(0).size()) / 2)?;
        Value::list(
            list.iter()
                .enumerate()
                .filter(|(at, item)| !has(&list[..*at], item))
                .map(|(_, item)| item.clone()),
        )
    }),
    makes("sprig_sortAlpha", 1..=1, |call| {
        let mut texts = call.list(0)?.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        texts.sort_unstable();
        Value::texts(texts)
    }),
    makes("sprig_dict", 0..=ANY, |call| {
        let pairs = (0..call.count()).step_by(2).map(|at| Ok((call.text(at)?, call.value(at + 1).clone())));
        Value::map(MapShape::Open, pairs.collect::<Result<Vec<_>, Fault>>()?)
    }),
    picks("sprig_get", 2..=2, |call| Ok(call.map(0)?.get(call.text(1)?).cloned().unwrap_or(Value::text("")))),
    picks("sprig_hasKey", 2..=2, |call| Ok(Value::Bool(call.map(0)?.contains_key(call.text(1)?)))),
    makes("sprig_keys", 1..=1, |call| Value::texts(call.map(0)?.keys())),
    makes("sprig_values", 1..=1, |call| Value::list(call.map(0)?.values().cloned())),
];

const OUT_OF_RANGE: Fault = Fault::Invalid("the index is out of range");

fn index(call: &mut Call) -> CallResult {
    let mut value = call.value(0).clone();
    for at in 1..call.count() {
        value = match &value {
            Value::List(list) => list.items.get(call.natural(at)?).ok_or(OUT_OF_RANGE)?.clone(),
            Value::Map(..) | Value::Missing(_) => {
                let key = call.text(at)?;
                let shown = if call.arguments[at].is_secret { "(secret)" } else { key };
                stored::get(&value, key, shown, call.state)?
            }
            other => return Err(other.is_not("a list or a map")),
        };
    }
    Ok(value)
}

fn slice(call: &mut Call) -> CallResult {
    let bound = |at, default| if at < call.count() { call.natural(at) } else { Ok(default) };
    if let Some(text) = call.value(0).as_str() {
        return text.get(bound(1, 0)?..bound(2, text.len())?).map(Value::text).ok_or(OUT_OF_RANGE);
    }
    let list = call.list(0)?;
    Value::list(list.get(bound(1, 0)?..bound(2, list.len())?).ok_or(OUT_OF_RANGE)?.iter().cloned())
}

fn sequence(call: &mut Call) -> CallResult {
    // Bounds often come straight from `env` or `key`.
    let bound = |at| match call.value(at).as_str() {
        Some(text) => text.parse().map_err(|_| Fault::Invalid("the string is not an integer")),
        None => call.int(at),
    };
    let range = if call.count() == 1 { 0..bound(0)? } else { bound(0)?..bound(1)? };
    Value::list(range.map(Value::Int))
}

fn has(list: &[Value], needle: &Value) -> bool {
    list.iter().any(|item| item.equals(needle))
}

fn holds(whole: &Value, needle: &Value) -> CallResult {
    Ok(Value::Bool(match whole {
        Value::List(list) => has(&list.items, needle),
        _ if whole.is_nil() => false,
        _ => whole.as_str().ok_or_else(|| whole.is_not("a list or a string"))?.contains(text(needle)?),
    }))
}

fn count_found(call: &mut Call, judge: fn(usize, usize) -> bool) -> CallResult {
    let (needles, whole) = (call.list(0)?, call.value(1));
    let mut found = 0;
    for needle in needles {
        call.state.budget.read(whole.size())?;
        found += usize::from(holds(whole, needle)?.is_true());
    }
    Ok(Value::Bool(judge(found, needles.len())))
}

/// Maps within are merged too. Without `overrides`, only what is absent or empty is filled in.
fn merge(base: &Fields, added: &Fields, overrides: bool) -> CallResult {
    let mut merged = base.clone();
    for (key, new) in added {
        let value = match (base.get(key), new) {
            (Some(Value::Map(old, _)), Value::Map(new, _)) => merge(&old.items, &new.items, overrides)?,
            (Some(old), _) if old.is_true() && !overrides => continue,
            _ => new.clone(),
        };
        merged.insert(key.clone(), value);
    }
    Value::map(MapShape::Open, merged)
}
