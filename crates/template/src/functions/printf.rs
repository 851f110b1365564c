//! Go's `print` functions. Where Go would write `%!d(string=...)` into the file, these fail.

use super::{ANY, Call, CallResult, Function, makes, text};
use crate::{fault::Fault, limits::Buffer, value::Value};

pub const FUNCTIONS: &[Function] = &[
    makes("print", 0..=ANY, |call| print(call, |a, b| a.as_str().or(b.as_str()).is_none(), "")),
    makes("println", 0..=ANY, |call| print(call, |_, _| true, "\n")),
    makes("printf", 1..=ANY, printf),
];

/// Far more digits than a float has, and far fewer than make Rust's formatter panic.
const MOST_DECIMALS: usize = 100;

fn print(call: &Call, is_spaced: fn(&Value, &Value) -> bool, end: &str) -> CallResult {
    let mut out = Buffer::default();
    for (index, value) in call.values().enumerate() {
        out.push(if index > 0 && is_spaced(call.value(index - 1), value) { " " } else { "" })?;
        value.print(&mut out)?;
    }
    out.push(end)?;
    Ok(out.into())
}

fn printf(call: &mut Call) -> CallResult {
    let mut rest = call.text(0)?;
    let mut out = Buffer::default();
    let (mut next, mut is_indexed) = (1, false);
    while let Some((plain, after)) = rest.split_once('%') {
        call.state.budget.step(1)?;
        out.push(plain)?;
        rest = after;
        let verb = Verb::parse(&mut rest).ok_or(Fault::Invalid("the format is malformed"))?;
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
        verb.write(call.value(next), &mut out)?;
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
    fn parse(rest: &mut &'a str) -> Option<Self> {
        let (flags, after) = rest.split_at(rest.find(|letter| !matches!(letter, '+' | '-' | '0' | ' '))?);
        let (width, after) = number(after)?;
        let (precision, after) = match after.strip_prefix('.') {
            Some(after) => number(after).map(|(digits, after)| (Some(digits), after))?,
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
            ('q', _) => quote(text(value)?, &mut out)?,
            ('s' | 'v' | 't', _) => match value.as_str().zip(self.precision) {
                Some((text, most)) => out.push(&text.chars().take(most).collect::<String>())?,
                None => value.print(&mut out)?,
            },
            _ => return Err(Fault::Invalid("the verbs are %v %s %q %d %f %t %x %X %o %b %c and %%")),
        }
        Ok(out)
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
