//! Functions on maps.

use super::{ANY, Body, Call, CallResult, Function, function, makes, picks};
use crate::{
    fault::Fault,
    value::{Fields, MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    makes("mergeMap", 2..=2, |call| merge_all(call, false)),
    makes("mergeMapWithOverride", 2..=2, |call| merge_all(call, true)),
    makes("sprig_dict", 0..=ANY, |call| {
        let pairs = (0..call.count()).step_by(2).map(|at| Ok((call.text(at)?, call.value(at + 1).clone())));
        Value::map(MapShape::Open, pairs.collect::<Result<Vec<_>, Fault>>()?)
    }),
    picks("sprig_get", 2..=2, |call| Ok(call.map(0)?.get(call.text(1)?).cloned().unwrap_or(Value::text("")))),
    picks("sprig_hasKey", 2..=2, |call| Ok(Value::Bool(call.map(0)?.contains_key(call.text(1)?)))),
    picks("sprig_dig", 3..=ANY, dig),
    picks("sprig_deepCopy", 1..=1, |call| Ok(call.value(0).clone())),
    makes("sprig_keys", 1..=ANY, |call| Value::texts(maps(call, 0)?.into_iter().flat_map(Fields::keys))),
    makes("sprig_values", 1..=1, |call| Value::list(call.map(0)?.values().cloned())),
    makes("sprig_pluck", 1..=ANY, |call| {
        let key = call.text(0)?;
        Value::list(maps(call, 1)?.into_iter().filter_map(|map| map.get(key)).cloned())
    }),
    makes("sprig_pick", 1..=ANY, |call| {
        let map = call.map(0)?;
        let keys = (1..call.count()).map(|at| call.text(at)).collect::<Result<Vec<_>, _>>()?;
        Value::map(MapShape::Open, keys.into_iter().filter_map(|key| Some((key, map.get(key)?.clone()))))
    }),
    makes("sprig_omit", 1..=ANY, omit),
    function("sprig_unset", 2..=2, Body::Changes(omit)),
    function("sprig_set", 3..=3, Body::Changes(set)),
    function("sprig_merge", 1..=ANY, Body::Changes(|call| merge_all(call, false))),
    function("sprig_mergeOverwrite", 1..=ANY, Body::Changes(|call| merge_all(call, true))),
];

fn maps<'a>(call: &Call<'a, '_, '_>, first: usize) -> Result<Vec<&'a Fields>, Fault> {
    (first..call.count()).map(|at| call.map(at)).collect()
}

fn set(call: &mut Call) -> CallResult {
    let mut map = call.map(0)?.clone();
    map.insert(call.text(1)?.into(), call.value(2).clone());
    Value::map(MapShape::Open, map)
}

fn omit(call: &mut Call) -> CallResult {
    let mut map = call.map(0)?.clone();
    for at in 1..call.count() {
        map.remove(call.text(at)?);
    }
    Value::map(MapShape::Open, map)
}

/// Its arguments are keys, a default and a map.
fn dig(call: &mut Call) -> CallResult {
    let default = call.count() - 2;
    let mut value = call.value(default + 1);
    for at in 0..default {
        let Value::Map(map, _) = value else { return Err(value.is_not("a map")) };
        let Some(inner) = map.items.get(call.text(at)?) else { return Ok(call.value(default).clone()) };
        value = inner;
    }
    Ok(value.clone())
}

fn merge_all(call: &mut Call, overrides: bool) -> CallResult {
    let mut merged = call.map(0)?.clone();
    for added in maps(call, 1)? {
        merge(&mut merged, added, overrides)?;
    }
    Value::map(MapShape::Open, merged)
}

/// Maps within are merged too. Without `overrides`, only what is absent or empty is filled in.
fn merge(base: &mut Fields, added: &Fields, overrides: bool) -> Result<(), Fault> {
    for (key, new) in added {
        let value = match (base.get(key), new) {
            (Some(Value::Map(old, _)), Value::Map(new, _)) => {
                let mut inner = old.items.clone();
                merge(&mut inner, &new.items, overrides)?;
                Value::map(MapShape::Open, inner)?
            }
            (Some(old), _) if old.is_true() && !overrides => continue,
            _ => new.clone(),
        };
        base.insert(key.clone(), value);
    }
    Ok(())
}
