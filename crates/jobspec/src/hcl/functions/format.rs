//! `format()`, whose verbs are Go's.

use super::{Budget, EvalResult, Val, budget};

#[derive(Default)]
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// Counted from 1.
    argument: Option<usize>,
    letter: char,
}

/// Beyond this a float has only zeros.
const MOST_DECIMALS: usize = 1100;

pub(super) fn format(pattern: &str, arguments: &[Val], budget: &Budget) -> EvalResult<Val> {
    budget.spend(pattern.len())?;
    let (mut output, mut rest) = (String::new(), pattern);
    let (mut next, mut used) = (1, 0);
    while let Some((literal, after)) = rest.split_once('%') {
        output.push_str(literal);
        rest = after;
        let verb = Verb::read(&mut rest).ok_or("a % is followed by no verb; write %% for the sign itself")?;
        if verb.letter == '%' {
            output.push('%');
            continue;
        }
        let at = verb.argument.unwrap_or(next);
        let argument = at.checked_sub(1).and_then(|at| arguments.get(at));
        let argument = argument.ok_or_else(|| format!("there is no value {at} for %{}", verb.letter))?;
        (next, used) = (at + 1, used.max(at));
        budget::admit(output.len().saturating_add(verb.width))?;
        budget.spend(argument.size() + verb.width + verb.precision.unwrap_or(0).min(MOST_DECIMALS))?;
        output.push_str(&verb.pad(&verb.show(argument)?));
    }
    if used < arguments.len() {
        return Err(format!("the pattern uses {used} of the {} values", arguments.len()).into());
    }
    Ok((output + rest).into())
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, after) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = after;
    taken
}

fn digits(rest: &mut &str) -> Option<usize> {
    match take(rest, |c| c.is_ascii_digit()) {
        "" => Some(0),
        digits => digits.parse().ok(),
    }
}

impl<'a> Verb<'a> {
    fn read(rest: &mut &'a str) -> Option<Self> {
        let flags = take(rest, |c| "+-# 0".contains(c));
        let mut verb = Self { flags, width: digits(rest)?, ..Self::default() };
        if let Some(after) = rest.strip_prefix('.') {
            *rest = after;
            verb.precision = Some(digits(rest)?);
        }
        if let Some(after) = rest.strip_prefix('[') {
            *rest = after;
            verb.argument = Some(digits(rest)?);
            *rest = rest.strip_prefix(']')?;
        }
        verb.letter = rest.chars().next()?;
        *rest = &rest[verb.letter.len_utf8()..];
        Some(verb)
    }

    fn show(&self, value: &Val) -> EvalResult<String> {
        let cut = || {
            Ok::<String, super::Fault>(
                value.text()?.chars().take(self.precision.unwrap_or(usize::MAX)).collect(),
            )
        };
        match (self.letter, value) {
            ('v', Val::Text(text)) if !self.flags.contains('#') => Ok(text.to_string()),
            ('v', Val::Number(number)) if !self.flags.contains('#') => Ok(self.real('g', number.real())),
            ('v', _) => Ok(value.to_json()),
            ('s', _) => cut(),
            ('q', _) => Ok(Val::from(cut()?).to_json()),
            ('t', _) => Ok(value.bool()?.to_string()),
            ('d' | 'b' | 'o' | 'x' | 'X', _) => self.whole(value.whole()?),
            ('e' | 'f' | 'g', _) => Ok(self.real(self.letter, value.number()?.real())),
            ('E' | 'G', _) => {
                Ok(self.real(self.letter.to_ascii_lowercase(), value.number()?.real()).to_uppercase())
            }
            (other, _) => Err(format!("%{other} is not a verb").into()),
        }
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        let asked = ["+", " "].into_iter().find(|sign| self.flags.contains(sign));
        if is_negative { "-" } else { asked.unwrap_or("") }
    }

    fn whole(&self, whole: i64) -> EvalResult<String> {
        let size = whole.unsigned_abs();
        let (prefix, digits) = match self.letter {
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let zeros = self.precision.unwrap_or(0).saturating_sub(digits.len());
        budget::admit(zeros)?;
        let prefix = if self.flags.contains('#') { prefix } else { "" };
        Ok([self.sign(whole < 0), prefix, &"0".repeat(zeros), &digits].concat())
    }

    fn real(&self, letter: char, real: f64) -> String {
        let size = real.abs();
        let precision = self.precision.map(|precision| precision.min(MOST_DECIMALS));
        let exponential = |written: String| {
            let (digits, exponent) = written.split_once('e').unwrap_or((&written, "0"));
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
        };
        let digits = match letter {
            'f' => format!("{size:.*}", precision.unwrap_or(6)),
            'e' => exponential(format!("{size:.*e}", precision.unwrap_or(6))),
            _ => {
                let significant = precision.map(|precision| precision.max(1));
                let size =
                    significant.and_then(|n| format!("{size:.*e}", n - 1).parse().ok()).unwrap_or(size);
                let is_plain =
                    size == 0.0 || (1e-4..10f64.powi(significant.unwrap_or(6) as i32)).contains(&size);
                if is_plain { size.to_string() } else { exponential(format!("{size:e}")) }
            }
        };
        [self.sign(real < 0.0), &digits].concat()
    }

    fn pad(&self, shown: &str) -> String {
        let missing = self.width.saturating_sub(shown.chars().count());
        if self.flags.contains('-') {
            [shown, &" ".repeat(missing)].concat()
        } else if self.flags.contains('0') {
            let is_signed = !matches!(self.letter, 's' | 'q') && shown.starts_with(['-', '+', ' ']);
            let (sign, digits) = shown.split_at(usize::from(is_signed));
            [sign, &"0".repeat(missing), digits].concat()
        } else {
            [&" ".repeat(missing), shown].concat()
        }
    }
}
