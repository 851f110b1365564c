//! Durations written the Go way: `90s`, `1h30m`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Six digits and four parts keep every value inside what CEL's `duration()` can hold.
pub(super) const SYNTAX: &str = r"^(0|([0-9]{1,6}(\.[0-9]{1,3})?(ms|s|m|h)){1,4})$";

/// A length of time that is not negative, written like `500ms`, `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

/// The text is not a duration.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration such as 500ms, 90s or 1h30m")]
pub struct DurationError(String);

impl FromStr for GoDuration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        match text.parse::<kube::core::Duration>() {
            Ok(parsed) if !text.is_empty() && !parsed.is_negative() => {
                // Whole milliseconds, so that what is printed reads back as the same value.
                let exact = Duration::from(parsed);
                Ok(Self(Duration::new(exact.as_secs(), exact.subsec_millis() * 1_000_000)))
            }
            _ => Err(DurationError(text.to_owned())),
        }
    }
}

impl TryFrom<String> for GoDuration {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        text.parse()
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_millis();
        if rest == 0 {
            return f.write_str("0s");
        }
        for (unit, millis) in [("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)] {
            if rest >= millis {
                write!(f, "{}{unit}", rest / millis)?;
                rest %= millis;
            }
        }
        Ok(())
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "pattern": SYNTAX,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_print_in_their_shortest_form() {
        for (text, printed) in [("90s", "1m30s"), ("1.5h", "1h30m"), ("0", "0s"), ("1500ms", "1s500ms")] {
            assert_eq!(text.parse::<GoDuration>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_duration_survives_being_stored() {
        for text in ["1.5ms", "0.001ms", "1.001s", "0.333h"] {
            let parsed: GoDuration = text.parse().unwrap();
            assert_eq!(parsed.to_string().parse::<GoDuration>().unwrap(), parsed);
        }
    }

    #[test]
    fn negative_empty_and_unitless_durations_are_refused() {
        for text in ["-5s", "", "5", "5 s", "1d", "99999999999999999999999h"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text:?}");
        }
    }
}
