//! Functions on lists, and those that index or search any value.

use super::{ANY, Call, CallResult, Function, fields, makes, picks, text};
use crate::{
    fault::Fault,
    limits::Buffer,
    value::{MapShape, Value},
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
    makes("slice", 1..=4, slice),
    makes("loop", 1..=2, sequence),
    makes("contains", 2..=2, |call| holds(call.value(1), call.value(0))),
    makes("in", 2..=2, |call| holds(call.value(0), call.value(1))),
    makes("containsAll", 2..=2, |call| count_found(call, |found, wanted| found == wanted)),
    makes("containsAny", 2..=2, |call| count_found(call, |found, _| found > 0)),
    makes("containsNone", 2..=2, |call| count_found(call, |found, _| found == 0)),
    makes("containsNotAll", 2..=2, |call| count_found(call, |found, wanted| found < wanted)),
    makes("sprig_list", 0..=ANY, |call| Value::list(call.values().cloned())),
    makes("sprig_until", 1..=1, sequence),
    makes("sprig_append", 2..=2, append),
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
        let mut texts = strings(call)?;
        texts.sort_unstable();
        Value::texts(texts)
    }),
    makes("sprig_tuple", 0..=ANY, |call| Value::list(call.values().cloned())),
    makes("sprig_push", 2..=2, append),
    makes("sprig_prepend", 2..=2, |call| {
        Value::list([call.value(1)].into_iter().chain(call.list(0)?).cloned())
    }),
    makes("sprig_initial", 1..=1, |call| Value::list(call.list(0)?.iter().rev().skip(1).rev().cloned())),
    makes("sprig_slice", 1..=3, slice),
    makes("sprig_without", 1..=ANY, |call| {
        call.state.budget.read(call.count().saturating_mul(call.value(0).size()))?;
        let is_kept = |item: &&Value| !call.values().skip(1).any(|unwanted| unwanted.equals(item));
        Value::list(call.list(0)?.iter().filter(is_kept).cloned())
    }),
    makes("sprig_chunk", 2..=2, |call| match call.natural(0)? {
        0 => Err(Fault::Invalid("the size cannot be zero")),
        size => Value::try_list(call.list(1)?.chunks(size).map(|chunk| Value::list(chunk.iter().cloned()))),
    }),
    makes("sprig_toStrings", 1..=1, |call| Value::texts(strings(call)?)),
    makes("sprig_untilStep", 3..=3, |call| {
        Value::list(steps(call.int(0)?, call.int(1)?, call.int(2)?).map(Value::Int))
    }),
    makes("sprig_seq", 1..=3, seq),
];

const OUT_OF_RANGE: Fault = Fault::Invalid("the index is out of range");

fn index(call: &mut Call) -> CallResult {
    let mut value = call.value(0).clone();
    for at in 1..call.count() {
        value = match &value {
            Value::List(list) => list.items.get(call.natural(at)?).ok_or(OUT_OF_RANGE)?.clone(),
            Value::Text(text) => {
                Value::Int((*text.as_bytes().get(call.natural(at)?).ok_or(OUT_OF_RANGE)?).into())
            }
            Value::Map(_, MapShape::Ports) => {
                fields::get(&value, &call.int(at)?.to_string(), "(port)", call.state)?
            }
            Value::Map(..) | Value::Missing(_) => {
                let key = call.text(at)?;
                let shown = if call.arguments[at].is_secret { "(secret)" } else { key };
                fields::get(&value, key, shown, call.state)?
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

fn append(call: &mut Call) -> CallResult {
    Value::list(call.list(0)?.iter().chain([call.value(1)]).cloned())
}

fn strings(call: &Call) -> Result<Vec<String>, Fault> {
    call.list(0)?.iter().map(|item| Ok(call.printed(item)?.as_str().to_owned())).collect()
}

/// Up to `stop`, without it. There are none if the step leads away from it.
fn steps(start: i64, stop: i64, step: i64) -> impl Iterator<Item = i64> {
    let numbers = std::iter::successors(Some(start), move |number| number.checked_add(step));
    numbers.take_while(move |number| (step > 0 && *number < stop) || (step < 0 && *number > stop))
}

/// As the shell's `seq`, on one line.
fn seq(call: &mut Call) -> CallResult {
    let first = if call.count() == 1 { 1 } else { call.int(0)? };
    let last = call.int(call.count() - 1)?;
    let direction = if last < first { -1 } else { 1 };
    let step = if call.count() == 3 { call.int(1)? } else { direction };
    let mut out = Buffer::default();
    for (index, number) in steps(first, last.saturating_add(direction), step).enumerate() {
        call.state.budget.step(1)?;
        out.push(if index > 0 { " " } else { "" })?;
        out.push(&number.to_string())?;
    }
    Ok(out.into())
}
