//! Functions of numbers.

use std::{cmp::Ordering, num::IntErrorKind};

use hcl_edit::expr::BinaryOperator;

use super::{Call, EvalResult, Fault, Function, MANY, Val};
use crate::tree::Number;

pub(super) const FUNCTIONS: &[Function] = &[
    ("abs", 1..=1, |call| {
        let number = call[0].number()?;
        if number.real() < 0.0 { number.negated() } else { Ok(number) }.map(Val::Number)
    }),
    ("ceil", 1..=1, |call| rounded(call, f64::ceil)),
    ("floor", 1..=1, |call| rounded(call, f64::floor)),
    ("log", 2..=2, |call| computed(call, f64::log)),
    ("max", 1..=MANY, |call| extreme(call, Ordering::Greater)),
    ("min", 1..=MANY, |call| extreme(call, Ordering::Less)),
    ("parseint", 2..=2, parseint),
    ("pow", 2..=2, |call| computed(call, f64::powf)),
    ("range", 1..=3, range),
    ("signum", 1..=1, |call| {
        Ok(Val::Number(Number::Whole(call[0].number()?.compare(Number::Whole(0)) as i64)))
    }),
];

/// Nomad's own limit.
const LONGEST_RANGE: usize = 1024;

fn rounded(call: &Call, round: fn(f64) -> f64) -> EvalResult<Val> {
    match call[0].number()? {
        Number::Real(real) => Number::from_real(round(real)).map(Val::Number),
        whole => Ok(Val::Number(whole)),
    }
}

fn computed(call: &Call, compute: fn(f64, f64) -> f64) -> EvalResult<Val> {
    Number::from_computed(compute(call[0].number()?.real(), call[1].number()?.real())).map(Val::Number)
}

fn extreme(call: &Call, wanted: Ordering) -> EvalResult<Val> {
    let mut best = call[0].number()?;
    for argument in call.arguments {
        let number = argument.number()?;
        if number.compare(best) == wanted {
            best = number;
        }
    }
    Ok(Val::Number(best))
}

fn parseint(call: &Call) -> EvalResult<Val> {
    let (text, base) = (call.text(0)?, call[1].whole()?);
    let base = u32::try_from(base).ok().filter(|base| (2..=36).contains(base));
    let base = base.ok_or_else(|| Fault::limit("the base must be from 2 to 36", "use such a base"))?;
    i64::from_str_radix(&text, base).map(|whole| Val::Number(Number::Whole(whole))).map_err(|error| {
        match error.kind() {
            IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
                Fault::limit("the number does not fit in 64 bits", "parse fewer digits")
            }
            _ => call[0].mismatch(&format!("a whole number in base {base}")),
        }
    })
}

fn range(call: &Call) -> EvalResult<Val> {
    let numbers = call.arguments.iter().map(Val::number).collect::<EvalResult<Vec<_>>>()?;
    let (mut next, end) = match numbers[..] {
        [start, end, ..] => (start, end),
        _ => (Number::Whole(0), call[0].number()?),
    };
    let step =
        numbers.get(2).copied().unwrap_or(Number::Whole(if end.compare(next).is_lt() { -1 } else { 1 }));
    let direction = step.compare(Number::Whole(0));
    if direction.is_eq() || end.compare(next) == direction.reverse() {
        return Err("the step does not lead from the start to the end".into());
    }
    let mut items = Vec::new();
    while end.compare(next) == direction {
        if items.len() == LONGEST_RANGE {
            call.budget.spend(LONGEST_RANGE * super::budget::NODE)?;
            return Err(format!("a range has at most {LONGEST_RANGE} numbers").into());
        }
        items.push(Val::Number(next));
        next = next.apply(BinaryOperator::Plus, step)?;
    }
    Val::list(items)
}
