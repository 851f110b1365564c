//! YAML as Nomad reads and writes it: version 1.1, in which `yes` is true and `010` is 8.

mod read;
mod write;

use super::{Function, makes};
use crate::value::Value;

pub const FUNCTIONS: &[Function] =
    &[makes("parseYAML", 1..=1, read::parse), makes("toYAML", 1..=1, write::print)];

/// What a word without quotes stands for, unless it is a string.
fn resolve(word: &str) -> Option<Value> {
    match word {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Nil),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(Value::Bool(true))
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(Value::Bool(false))
        }
        _ if word.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) => {
            number(&word.replace('_', ""))
        }
        _ => None,
    }
}

fn number(word: &str) -> Option<Value> {
    let (sign, digits) = word.split_at(usize::from(word.starts_with(['+', '-'])));
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if digits.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    match i64::from_str_radix(&format!("{sign}{digits}"), radix) {
        Ok(number) => Some(Value::Int(number)),
        Err(_) => word.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float),
    }
}
