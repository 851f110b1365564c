//! Functions that parse numbers and compute with them. Overflow fails; it never wraps.

use super::{ANY, Call, CallResult, Function, makes};
use crate::{fault::Fault, value::Value};

// consul-template puts the piped value, which is the last argument, on the left of the operator.
pub const FUNCTIONS: &[Function] = &[
    makes("add", 2..=2, |call| compute(call, i64::checked_add, |a, b| a + b)),
    makes("subtract", 2..=2, |call| compute(call, i64::checked_sub, |a, b| a - b)),
    makes("multiply", 2..=2, |call| compute(call, i64::checked_mul, |a, b| a * b)),
    makes("divide", 2..=2, |call| compute(call, i64::checked_div, |a, b| a / b)),
    makes("modulo", 2..=2, |call| call.int(1)?.checked_rem(call.int(0)?).map(Value::Int).ok_or(NO_RESULT)),
    makes("minimum", 2..=2, |call| compute(call, |a, b| Some(a.min(b)), f64::min)),
    makes("maximum", 2..=2, |call| compute(call, |a, b| Some(a.max(b)), f64::max)),
    makes("parseInt", 1..=1, |call| number(call)?.parse().map(Value::Int).map_err(|_| NOT_A_NUMBER)),
    makes("parseUint", 1..=1, |call| {
        number(call)?.parse().ok().filter(|number| *number >= 0).map(Value::Int).ok_or(NOT_A_NUMBER)
    }),
    makes("parseFloat", 1..=1, |call| number(call)?.parse().ok().and_then(finite).ok_or(NOT_A_NUMBER)),
    makes("parseBool", 1..=1, |call| match call.text(0)? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
        _ => Err(Fault::Invalid("the string is not a boolean")),
    }),
    makes("sprig_int", 1..=1, |call| Ok(Value::Int(loose_int(call.value(0))))),
    makes("sprig_atoi", 1..=1, |call| Ok(Value::Int(loose_int(call.value(0))))),
    makes("sprig_add", 1..=ANY, |call| fold(call, i64::checked_add)),
    makes("sprig_add1", 1..=1, |call| {
        loose_int(call.value(0)).checked_add(1).map(Value::Int).ok_or(NO_RESULT)
    }),
    makes("sprig_sub", 2..=2, |call| fold(call, i64::checked_sub)),
    makes("sprig_mul", 1..=ANY, |call| fold(call, i64::checked_mul)),
    makes("sprig_div", 2..=2, |call| fold(call, i64::checked_div)),
    makes("sprig_mod", 2..=2, |call| fold(call, i64::checked_rem)),
    makes("sprig_min", 1..=ANY, |call| fold(call, |a, b| Some(a.min(b)))),
    makes("sprig_max", 1..=ANY, |call| fold(call, |a, b| Some(a.max(b)))),
    makes("sprig_int64", 1..=1, |call| Ok(Value::Int(loose_int(call.value(0))))),
    makes("sprig_toDecimal", 1..=1, |call| {
        Ok(Value::Int(i64::from_str_radix(call.printed(call.value(0))?.as_str(), 8).unwrap_or(0)))
    }),
    makes("sprig_float64", 1..=1, |call| float(loose_float(call.value(0)))),
    makes("sprig_addf", 1..=ANY, |call| fold_floats(call, |a, b| decimal(a + b))),
    makes("sprig_add1f", 1..=1, |call| float(decimal(loose_float(call.value(0)) + 1.0))),
    makes("sprig_subf", 1..=ANY, |call| fold_floats(call, |a, b| decimal(a - b))),
    makes("sprig_mulf", 1..=ANY, |call| fold_floats(call, |a, b| decimal(a * b))),
    makes("sprig_divf", 1..=ANY, |call| fold_floats(call, quotient)),
    makes("sprig_minf", 1..=ANY, |call| fold_floats(call, f64::min)),
    makes("sprig_maxf", 1..=ANY, |call| fold_floats(call, f64::max)),
    makes("sprig_floor", 1..=1, |call| float(loose_float(call.value(0)).floor())),
    makes("sprig_ceil", 1..=1, |call| float(loose_float(call.value(0)).ceil())),
    makes("sprig_round", 2..=2, |call| {
        let scale = 10_f64.powf(call.int(1)? as f64);
        float((loose_float(call.value(0)) * scale).round() / scale)
    }),
];

const NO_RESULT: Fault = Fault::Invalid("division by zero, or a result out of range");
const NOT_A_NUMBER: Fault = Fault::Invalid("the string is not a number of that kind");

fn finite(number: f64) -> Option<Value> {
    number.is_finite().then_some(Value::Float(number))
}

/// An unset variable is the empty string, and counts as zero.
fn number<'a>(call: &Call<'a, '_, '_>) -> Result<&'a str, Fault> {
    call.text(0).map(|text| if text.is_empty() { "0" } else { text })
}

fn compute(call: &Call, ints: fn(i64, i64) -> Option<i64>, floats: fn(f64, f64) -> f64) -> CallResult {
    let float = |value: &Value| value.as_float().ok_or_else(|| value.is_not("a number"));
    match (call.value(1), call.value(0)) {
        (Value::Int(a), Value::Int(b)) => ints(*a, *b).map(Value::Int),
        (a, b) => finite(floats(float(a)?, float(b)?)),
    }
    .ok_or(NO_RESULT)
}

/// Sprig takes anything for an integer, and what is none for zero.
fn loose_int(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => (*flag).into(),
        other => other.as_str().and_then(|text| text.parse().ok()).unwrap_or(0),
    }
}

fn fold(call: &Call, operator: fn(i64, i64) -> Option<i64>) -> CallResult {
    call.values()
        .skip(1)
        .map(loose_int)
        .try_fold(loose_int(call.value(0)), operator)
        .map(Value::Int)
        .ok_or(NO_RESULT)
}

fn float(number: f64) -> CallResult {
    finite(number).ok_or(NO_RESULT)
}

fn loose_float(value: &Value) -> f64 {
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    parsed.or(value.as_float()).unwrap_or_else(|| loose_int(value) as f64)
}

/// Sprig computes in decimal, so that 0.1 and 0.2 make 0.3. Dropping the digits that a float cannot hold does too.
fn decimal(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// One that does not come out even has 16 decimals.
fn quotient(dividend: f64, divisor: f64) -> f64 {
    let exact = dividend / divisor;
    if (decimal(exact) - exact).abs() <= 2.0 * f64::EPSILON * exact.abs() {
        return decimal(exact);
    }
    format!("{exact:.16}").parse().unwrap_or(exact)
}

fn fold_floats(call: &Call, operator: fn(f64, f64) -> f64) -> CallResult {
    float(call.values().map(loose_float).reduce(operator).unwrap_or(0.0))
}
