//! Functions that compare values and choose between them.

use std::cmp::Ordering;

use super::{ANY, Body, Call, CallResult, Function, function, makes, picks};
use crate::{
    fault::{Fault, excerpt},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    function("and", 1..=ANY, Body::StopsAt(false)),
    function("or", 1..=ANY, Body::StopsAt(true)),
    function("executeTemplate", 1..=2, Body::Template),
    picks("not", 1..=1, |call| Ok(Value::Bool(!call.value(0).is_true()))),
    makes("eq", 2..=ANY, |call| equals_any(call).map(Value::Bool)),
    makes("ne", 2..=2, |call| Ok(Value::Bool(!equals_any(call)?))),
    makes("lt", 2..=2, |call| ordered(call, Ordering::is_lt)),
    makes("le", 2..=2, |call| ordered(call, Ordering::is_le)),
    makes("gt", 2..=2, |call| ordered(call, Ordering::is_gt)),
    makes("ge", 2..=2, |call| ordered(call, Ordering::is_ge)),
    picks("sprig_empty", 1..=1, |call| Ok(Value::Bool(!call.value(0).is_true()))),
    picks("sprig_default", 1..=2, |call| Ok(call.value(usize::from(call.value(1).is_true())).clone())),
    picks("sprig_coalesce", 0..=ANY, |call| {
        Ok(call.values().find(|value| value.is_true()).cloned().unwrap_or(Value::Nil))
    }),
    picks("sprig_ternary", 3..=3, |call| Ok(call.value(usize::from(!call.value(2).is_true())).clone())),
    picks("sprig_all", 0..=ANY, |call| Ok(Value::Bool(call.values().all(Value::is_true)))),
    picks("sprig_any", 0..=ANY, |call| Ok(Value::Bool(call.values().any(Value::is_true)))),
    picks("sprig_plural", 3..=3, |call| Ok(call.value(usize::from(call.int(2)? != 1)).clone())),
    makes("sprig_deepEqual", 2..=2, |call| Ok(Value::Bool(call.value(0).equals(call.value(1))))),
    picks("sprig_kindOf", 1..=1, |call| Ok(Value::text(kind_in_go(call.value(0))))),
    picks("sprig_kindIs", 2..=2, |call| Ok(Value::Bool(call.text(0)? == kind_in_go(call.value(1))))),
    picks("sprig_fail", 1..=1, |call| match call.is_secret {
        true => Err(Fault::Invalid("the message is made from a secret")),
        false => Err(Fault::Absent(excerpt(call.text(0)?).into())),
    }),
];

pub fn kind_in_go(value: &Value) -> &'static str {
    match value {
        Value::Pending | Value::Nil | Value::Missing(_) => "invalid",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float64",
        Value::Text(_) | Value::Item(_) => "string",
        Value::List(_) => "slice",
        Value::Map(..) => "map",
    }
}

/// Comparing a port with "80" is a mistake, so it fails as in Go instead of being false.
fn equals_any(call: &Call) -> Result<bool, Fault> {
    let first = call.value(0);
    for other in call.values().skip(1) {
        if first.equals(other) {
            return Ok(true);
        }
        if !(first.kind() == other.kind() || first.is_nil() || other.is_nil() || first.order(other).is_some())
        {
            return Err(other.is_not(first.kind()));
        }
    }
    Ok(false)
}

fn ordered(call: &Call, holds: fn(Ordering) -> bool) -> CallResult {
    let order =
        call.value(0).order(call.value(1)).ok_or(Fault::Invalid("expected two numbers or two strings"))?;
    Ok(Value::Bool(holds(order)))
}
