//! A signal, by its name on Linux.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// In the order of their numbers, from 1.
const NAMES: [&str; 31] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGSTKFLT",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

/// A signal, such as `SIGHUP`.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Signal(u8);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a signal such as SIGHUP")]
pub struct UnknownSignal(String);

impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const KILL: Self = Self(9);
    pub const TERM: Self = Self(15);
    const STOP: Self = Self(19);

    /// On Linux.
    pub fn number(self) -> i32 {
        self.0.into()
    }

    /// The kernel withholds the other two from a container's first process, when another of its own sends them.
    pub fn can_be_caught(self) -> bool {
        self != Self::KILL && self != Self::STOP
    }
}

/// In either case, and with or without `SIG`.
impl FromStr for Signal {
    type Err = UnknownSignal;

    fn from_str(text: &str) -> Result<Self, UnknownSignal> {
        let upper = text.to_ascii_uppercase();
        let wanted = match upper.strip_prefix("SIG").unwrap_or(&upper) {
            "IOT" => "ABRT",
            other => other,
        };
        let found = (1..).zip(NAMES).find(|(_, name)| name.strip_prefix("SIG") == Some(wanted));
        found.map(|(number, _)| Self(number)).ok_or_else(|| UnknownSignal(text.to_owned()))
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[usize::from(self.0) - 1])
    }
}

impl TryFrom<String> for Signal {
    type Error = UnknownSignal;

    fn try_from(text: String) -> Result<Self, UnknownSignal> {
        text.parse()
    }
}

impl From<Signal> for String {
    fn from(signal: Signal) -> Self {
        signal.to_string()
    }
}

impl JsonSchema for Signal {
    fn schema_name() -> Cow<'static, str> {
        "Signal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": NAMES.as_slice() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_is_read_however_it_is_typed_and_written_one_way() {
        for (text, name, number) in [
            ("hup", "SIGHUP", 1),
            ("SigUsr2", "SIGUSR2", 12),
            ("SIGIOT", "SIGABRT", 6),
            ("SYS", "SIGSYS", 31),
        ] {
            let signal: Signal = text.parse().unwrap();
            assert_eq!((signal.to_string().as_str(), signal.number()), (name, number));
        }
        assert_eq!("9".parse::<Signal>().unwrap_err().to_string(), "\"9\" is not a signal such as SIGHUP");
    }
}
