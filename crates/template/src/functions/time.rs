//! Prints the pod's time in UTC, by a layout of Go's: the way it would write 2 January 2006, 15:04:05.

use zoned::Timestamp;

use super::{Call, CallResult, Function, looks_up};
use crate::{Answer, Query, Source, fault::Fault, limits::Buffer, value::Value};

pub const FUNCTIONS: &[Function] = &[looks_up(Source::Pod, "timestamp", 0..=1, timestamp)];

const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";

/// Each part of a layout with its `strftime` format. One that starts with another comes before it.
#[rustfmt::skip]
const PARTS: &[(&str, &str)] = &[
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "UTC"),
    ("2006", "%Y"), ("_2006", "_%Y"), ("002", "%j"), ("__2", "%_j"), ("_2", "%e"),
    ("01", "%m"), ("02", "%d"), ("03", "%I"), ("04", "%M"), ("05", "%S"), ("06", "%y"),
    ("15", "%H"), ("1", "%-m"), ("2", "%-d"), ("3", "%-I"), ("4", "%-M"), ("5", "%-S"),
    ("PM", "%p"), ("pm", "%P"),
    ("Z07:00:00", "Z"), ("Z070000", "Z"), ("Z07:00", "Z"), ("Z0700", "Z"), ("Z07", "Z"),
    ("-07:00:00", "+00:00:00"), ("-070000", "+000000"), ("-07:00", "+00:00"), ("-0700", "+0000"), ("-07", "+00"),
    (".999999999", ""), (".999999", ""), (".999", ""),
];

fn timestamp(call: &mut Call) -> CallResult {
    let mut layout = if call.count() == 0 { RFC_3339 } else { call.text(0)? };
    let now = match call.state.ask(Query::Time)? {
        None => return Ok(Value::Pending),
        Some(Answer::Text(seconds)) => {
            seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok())
        }
        Some(_) => None,
    };
    let now = now.ok_or(Fault::Invalid("the time is not known"))?;
    if layout == "unix" {
        return Ok(Value::text(now.as_second().to_string()));
    }
    call.state.budget.step(layout.len())?;
    let mut out = Buffer::default();
    while let Some(letter) = layout.chars().next() {
        match PARTS.iter().find(|(part, _)| layout.starts_with(part)) {
            Some((part, format)) => {
                let text = zoned::fmt::strtime::format(format, now);
                out.push(&text.map_err(|_| Fault::Invalid("the time cannot be printed so"))?)?;
                layout = &layout[part.len()..];
            }
            None => {
                out.push_char(letter)?;
                layout = &layout[letter.len_utf8()..];
            }
        }
    }
    Ok(out.into())
}
