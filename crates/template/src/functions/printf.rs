//! Go's `print` functions. Where Go would write `%!d(string=...)` into the file, these fail.

use super::{ANY, Call, CallResult, Function, logic, makes, text};
use crate::{fault::Fault, limits::Buffer, value::Value};

pub const FUNCTIONS: &[Function] = &[
    makes("print", 0..=ANY, |call| joined(call).map(Value::from)),
    makes("println", 0..=ANY, |call| print(call, |_, _| true, "\n").map(Value::from)),
    makes("printf", 1..=ANY, printf),
];

/// Far more digits than a float has, and far fewer than make Rust's formatter panic.
const MOST_DECIMALS: usize = 100;

/// The arguments, with a space between any two of which neither is a string.
pub fn joined(call: &Call) -> Result<Buffer, Fault> {
    print(call, |a, b| a.as_str().or(b.as_str()).is_none(), "")
}

fn print(call: &Call, is_spaced: fn(&Value, &Value) -> bool, end: &str) -> Result<Buffer, Fault> {
    let mut out = Buffer::default();
    for (index, value) in call.values().enumerate() {
        out.push(if index > 0 && is_spaced(call.value(index - 1), value) { " " } else { "" })?;
        call.print(value, &mut out)?;
    }
    out.push(end)?;
    Ok(out)
}

fn printf(call: &mut Call) -> CallResult {
    let mut rest = call.text(0)?;
    let mut out = Buffer::default();
    let (mut next, mut is_indexed) = (1, false);
    while let Some((plain, after)) = rest.split_once('%') {
        call.state.budget.step(1)?;
        out.push(plain)?;
        rest = after;
        // A `*` takes its number from the next argument.
        let mut star = || {
            next += 1;
            call.natural(next - 1).ok()
        };
        let verb = Verb::parse(&mut rest, &mut star).ok_or(Fault::Invalid("the format is malformed"))?;
        if verb.letter == '%' {
            out.push("%")?;
            continue;
        }
        is_indexed |= verb.argument.is_some();
        next = verb.argument.unwrap_or(next);
        if !(1..call.count()).contains(&next) {
            return Err(Fault::Invalid("the format needs more arguments"));
        }
        // One argument can be used any number of times.
        call.state.budget.read(call.value(next).size())?;
        match (verb.letter, call.value(next)) {
            ('d' | 'q' | 'f' | 'x' | 'X', Value::List(list)) => verb.write_each(&list.items, &mut out)?,
            ('v', value @ (Value::Nil | Value::List(_) | Value::Map(..))) if verb.precision.is_none() => {
                verb.write(&call.printed(value)?.into(), &mut out)?
            }
            (_, value) => verb.write(value, &mut out)?,
        }
        next += 1;
    }
    if !is_indexed && next < call.count() {
        return Err(Fault::Invalid("the format leaves arguments unused"));
    }
    out.push(rest)?;
    Ok(out.into())
}

/// What follows a `%`.
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    argument: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn parse(rest: &mut &'a str, star: &mut impl FnMut() -> Option<usize>) -> Option<Self> {
        let (flags, after) =
            rest.split_at(rest.find(|letter| !matches!(letter, '+' | '-' | '0' | ' ' | '#'))?);
        let mut count = |text: &'a str| match text.strip_prefix('*') {
            Some(after) => Some((star()?, after)),
            None => number(text),
        };
        let (width, after) = count(after)?;
        let (precision, after) = match after.strip_prefix('.') {
            Some(after) => count(after).map(|(digits, after)| (Some(digits), after))?,
            None => (None, after),
        };
        let (argument, after) = match after.strip_prefix('[') {
            Some(after) => {
                number(after).and_then(|(digits, after)| Some((Some(digits), after.strip_prefix(']')?)))?
            }
            None => (None, after),
        };
        let mut letters = after.chars();
        let letter = letters.next()?;
        *rest = letters.as_str();
        Some(Self { flags, width, precision, argument, letter })
    }

    fn write_each(&self, items: &[Value], out: &mut Buffer) -> Result<(), Fault> {
        out.push("[")?;
        for (index, item) in items.iter().enumerate() {
            out.push(if index > 0 { " " } else { "" })?;
            self.write(item, out)?;
        }
        out.push("]")
    }

    fn write(&self, value: &Value, out: &mut Buffer) -> Result<(), Fault> {
        let body = self.body(value)?;
        let (sign, body) = match body.as_str() {
            body if value.as_float().is_none() => ("", body),
            body if body.starts_with('-') => body.split_at(1),
            body if self.flags.contains('+') && self.letter != 'v' => ("+", body),
            body if self.flags.contains(' ') => (" ", body),
            body => ("", body),
        };
        let padding = self.width.saturating_sub(sign.len() + body.chars().count());
        if self.flags.contains('-') {
            out.push(sign)?;
            out.push(body)?;
            return out.repeat(" ", padding);
        }
        if self.flags.contains('0') {
            out.push(sign)?;
            out.repeat("0", padding)?;
        } else {
            out.repeat(" ", padding)?;
            out.push(sign)?;
        }
        out.push(body)
    }

    fn body(&self, value: &Value) -> Result<Buffer, Fault> {
        let mut out = Buffer::default();
        if self.flags.contains('#') && !matches!((self.letter, value), ('x' | 'X' | 'o' | 'b', Value::Int(_)))
        {
            return Err(Fault::Invalid("the flag # is only for an integer with %x, %X, %o or %b"));
        }
        match (self.letter, value) {
            ('d' | 'x' | 'X' | 'o' | 'b', Value::Int(number)) => {
                let magnitude = number.unsigned_abs();
                let digits = match self.letter {
                    'x' => format!("{magnitude:x}"),
                    'X' => format!("{magnitude:X}"),
                    'o' => format!("{magnitude:o}"),
                    'b' => format!("{magnitude:b}"),
                    _ => magnitude.to_string(),
                };
                out.push(if *number < 0 { "-" } else { "" })?;
                if self.flags.contains('#') {
                    out.push(&format!("0{}", self.letter).replace('o', ""))?;
                }
                out.repeat("0", self.precision.unwrap_or(0).saturating_sub(digits.len()))?;
                out.push(&digits)?;
            }
            ('c', Value::Int(code)) => {
                out.push_char(u32::try_from(*code).ok().and_then(char::from_u32).unwrap_or('\u{fffd}'))?;
            }
            ('d' | 'o' | 'b' | 'c', _) => return Err(value.is_not("an integer")),
            ('x', _) => out.push(&hex::encode(text(value)?))?,
            ('X', _) => out.push(&hex::encode_upper(text(value)?))?,
            ('f', _) => {
                let number = value.as_float().ok_or_else(|| value.is_not("a number"))?;
                out.push(&format!("{number:.*}", self.precision.unwrap_or(6).min(MOST_DECIMALS)))?;
            }
            ('e' | 'E' | 'g' | 'G', _) => {
                let number = value.as_float().ok_or_else(|| value.is_not("a number"))?;
                let precision = self.precision.map(|digits| digits.min(MOST_DECIMALS));
                let text = match self.letter {
                    'e' | 'E' => with_signed_exponent(&format!("{number:.*e}", precision.unwrap_or(6))),
                    _ => shortest(number, precision),
                };
                out.push(&if self.letter.is_uppercase() { text.to_uppercase() } else { text })?;
            }
            ('U', Value::Int(code)) => out.push(&format!("U+{code:04X}"))?,
            ('T', Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Text(_)) => {
                out.push(logic::kind_in_go(value))?
            }
            ('q', _) => quote(text(value)?, &mut out)?,
            ('s' | 'v' | 't', _) => match value.as_str().zip(self.precision) {
                Some((text, most)) => out.push(&text.chars().take(most).collect::<String>())?,
                None => value.print(&mut out)?,
            },
            _ => {
                return Err(Fault::Invalid("the verbs are %v %s %q %d %f %e %g %t %x %X %o %b %c %U and %%"));
            }
        }
        Ok(out)
    }
}

/// Go writes `1e+06` for Rust's `1e6`.
fn with_signed_exponent(text: &str) -> String {
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    format!("{digits}e{:+03}", exponent.parse().unwrap_or(0))
}

/// As `%g`: with an exponent only if the number is very large or very small.
pub fn shortest(number: f64, precision: Option<usize>) -> String {
    let rounded = precision
        .and_then(|digits| format!("{number:.*e}", digits.max(1) - 1).parse().ok())
        .unwrap_or(number);
    let large = 10_f64.powf(precision.unwrap_or(6).max(1) as f64);
    if rounded == 0.0 || (1e-4..large).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        with_signed_exponent(&format!("{rounded:e}"))
    }
}

/// The digits at the start, which may be none, and what follows them.
fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, after) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    Some((if digits.is_empty() { 0 } else { digits.parse().ok()? }, after))
}

/// As a string literal of Go.
pub fn quote(text: &str, out: &mut Buffer) -> Result<(), Fault> {
    out.push("\"")?;
    for letter in text.chars() {
        match letter {
            '"' => out.push("\\\""),
            '\\' => out.push("\\\\"),
            '\n' => out.push("\\n"),
            '\r' => out.push("\\r"),
            '\t' => out.push("\\t"),
            _ if letter.is_control() => out.push(&format!("\\u{:04x}", u32::from(letter))),
            _ => out.push_char(letter),
        }?;
    }
    out.push("\"")
}
