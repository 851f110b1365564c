//! Checked arithmetic. HCL's numbers have any precision; ours are exact for whole numbers of 64 bits, and
//! refuse what is larger.

use std::cmp::Ordering;

use hcl_edit::expr::BinaryOperator;

use super::fault::{EvalResult, Fault};
use crate::tree::Number;

fn too_large() -> Fault {
    Fault::limit("the number does not fit in 64 bits", "write it as a string")
}

impl Number {
    pub fn from_real(real: f64) -> EvalResult<Self> {
        if real.is_nan() {
            Err("the result is not a number".into())
        } else if real.abs() >= i64::MAX as f64 {
            Err(too_large())
        } else if real.fract() == 0.0 {
            Ok(Self::Whole(real as i64))
        } else {
            Ok(Self::Real(real))
        }
    }

    /// Drops the error that binary fractions leave in the last digit, so that `1.1 * 100` is 110.
    pub fn from_computed(real: f64) -> EvalResult<Self> {
        let short = format!("{real:.11e}").parse::<f64>().unwrap_or(real);
        Self::from_real(if (short - real).abs() <= real.abs() * 4.0 * f64::EPSILON { short } else { real })
    }

    /// `None` if the text is no decimal number.
    pub fn parse(text: &str) -> Option<EvalResult<Self>> {
        if let Ok(whole) = text.parse() {
            return Some(Ok(Self::Whole(whole)));
        }
        text.parse().ok().filter(|_| text.contains(|c: char| c.is_ascii_digit())).map(Self::from_real)
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }

    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(a), Self::Whole(b)) => a.cmp(&b),
            (a, b) => a.real().total_cmp(&b.real()),
        }
    }

    pub fn negated(self) -> EvalResult<Self> {
        Self::Whole(0).apply(BinaryOperator::Minus, self)
    }

    pub fn apply(self, operator: BinaryOperator, other: Self) -> EvalResult<Self> {
        use BinaryOperator::{Div, Minus, Mod, Mul, Plus};
        if matches!(operator, Div | Mod) && other == Self::Whole(0) {
            return Err("division by zero".into());
        }
        if let (Self::Whole(a), Self::Whole(b)) = (self, other) {
            let (a, b) = (i128::from(a), i128::from(b));
            let exact = match operator {
                Plus => Some(a + b),
                Minus => Some(a - b),
                Mul => Some(a * b),
                Mod => Some(a % b),
                _ => (a % b == 0).then_some(a / b),
            };
            if let Some(exact) = exact {
                return i64::try_from(exact).map(Self::Whole).map_err(|_| too_large());
            }
        }
        let (a, b) = (self.real(), other.real());
        Self::from_computed(match operator {
            Plus => a + b,
            Minus => a - b,
            Mul => a * b,
            Mod => a % b,
            _ => a / b,
        })
    }
}
