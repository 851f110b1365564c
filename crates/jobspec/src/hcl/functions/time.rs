//! Functions of RFC 3339 timestamps. None reads the clock.

use zoned::{SignedDuration, civil::DateTime, fmt::temporal::Pieces};

use super::{EvalResult, Function, Val};

pub(super) const FUNCTIONS: &[Function] = &[
    ("formatdate", 2..=2, |call| Timestamp::read(&call[1])?.format(&call.text(0)?)),
    ("timeadd", 2..=2, |call| {
        let timestamp = Timestamp::read(&call[0])?;
        let duration: SignedDuration =
            call.text(1)?.parse().map_err(|_| call[1].mismatch("a duration such as 1h30m"))?;
        let local = timestamp.local.checked_add(duration).map_err(|_| "the result is out of range")?;
        Timestamp { local, ..timestamp }.format("YYYY-MM-DD'T'hh:mm:ssZ")
    }),
];

struct Timestamp {
    local: DateTime,
    /// Minutes east of UTC.
    offset: i32,
}

impl Timestamp {
    fn read(value: &Val) -> EvalResult<Self> {
        let text = value.text()?;
        let timestamp = Pieces::parse(&*text).ok().and_then(|pieces| {
            let offset = pieces.to_numeric_offset()?.seconds() / 60;
            Some(Self { local: pieces.date().to_datetime(pieces.time()?), offset })
        });
        timestamp.ok_or_else(|| value.mismatch("a time such as 2030-01-02T15:04:05Z"))
    }

    fn format(&self, pattern: &str) -> EvalResult<Val> {
        let (mut output, mut rest) = (String::new(), pattern);
        while let Some(first) = rest.chars().next() {
            if let Some(after) = rest.strip_prefix("''") {
                output.push('\'');
                rest = after;
            } else if first == '\'' {
                let mut parts = Vec::new();
                while let Some(quoted) = rest.strip_prefix('\'') {
                    let (part, after) = quoted.split_once('\'').ok_or("a quote is never closed")?;
                    parts.push(part);
                    rest = after;
                }
                output.push_str(&parts.join("'"));
            } else {
                let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
                output.push_str(&if first.is_ascii_alphabetic() { self.field(run)? } else { run.to_owned() });
                rest = after;
            }
        }
        Ok(output.into())
    }

    fn field(&self, letters: &str) -> EvalResult<String> {
        let zone = |separator| {
            let (sign, minutes) = (if self.offset < 0 { '-' } else { '+' }, self.offset.abs());
            Ok(format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60))
        };
        let directive = match letters {
            "Z" if self.offset == 0 => "Z",
            "ZZZ" if self.offset == 0 => "UTC",
            "Z" | "ZZZZZ" => return zone(":"),
            "ZZZ" | "ZZZZ" => return zone(""),
            "YYYY" => "%Y",
            "YY" => return Ok(format!("{:02}", self.local.year().rem_euclid(100))),
            "MMMM" => "%B",
            "MMM" => "%b",
            "MM" => "%m",
            "M" => "%-m",
            "DD" => "%d",
            "D" => "%-d",
            "EEEE" => "%A",
            "EEE" => "%a",
            "hh" => "%H",
            "h" => "%-H",
            "HH" => "%I",
            "H" => "%-I",
            "AA" => "%p",
            "aa" => "%P",
            "mm" => "%M",
            "m" => "%-M",
            "ss" => "%S",
            "s" => "%-S",
            _ => {
                return Err(format!(
                    "{letters:?} is not a part of a date; put literal text in single quotes"
                )
                .into());
            }
        };
        zoned::fmt::strtime::format(directive, self.local).map_err(|error| error.to_string().into())
    }
}
