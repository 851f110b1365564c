//! All that the commands print. Text reaches the terminal only as a [`Line`], which escapes what it is given.

mod progress;
mod table;
mod text;

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use serde::Serialize;

pub use self::{
    progress::Progress,
    table::Table,
    text::{Line, Page, Tone},
};
use super::Error;
pub use crate::units::{age, ago, count};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Output {
    /// Print data for programs, instead of tables
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Output {
    /// Prints a view: as data if the user asked for that, or else as the page that `draw` makes of it.
    pub fn show<T: Serialize + ?Sized>(self, view: &T, draw: impl FnOnce(&T) -> Page) -> Result<(), Error> {
        match self.output {
            Some(format) => write(format.encode(view)?.as_bytes()),
            None => print(draw(view)),
        }
    }

    /// Says why a person sees no table. A program gets an empty list, and needs no words.
    pub fn note_if_empty<T>(self, list: &[T], plural: &str, namespace: Option<&str>) {
        if list.is_empty() && self.output.is_none() {
            let place = namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
            note(format!("No {plural}{place}."));
        }
    }
}

impl Format {
    /// The result reads back as the same value, and holds nothing that a terminal would act on.
    pub fn encode<T: Serialize + ?Sized>(self, value: &T) -> Result<String, Error> {
        let failed = |error: &dyn std::error::Error| Error::new(format!("cannot encode the output: {error}"));
        let is_raw = |c: char| c != '\n' && text::is_unprintable(c);
        if self == Self::Yaml {
            let yaml = serde_saphyr::to_string(&value).map_err(|error| failed(&error))?;
            // JSON is YAML too, and has a way to escape any character.
            if !yaml.contains(|c| c != '\t' && is_raw(c)) {
                return Ok(yaml);
            }
        }
        let json = serde_json::to_string_pretty(value).map_err(|error| failed(&error))?;
        let mut escaped = String::with_capacity(json.len() + 1);
        for c in json.chars() {
            if is_raw(c) {
                escaped += &format!("\\u{:04x}", u32::from(c));
            } else {
                escaped.push(c);
            }
        }
        Ok(escaped + "\n")
    }
}

/// Prints to standard output.
pub fn print(page: impl Into<Page>) -> Result<(), Error> {
    write(page.into().render(has_colour(&io::stdout())).as_bytes())
}

/// Says what has been done, before more is. A reader that has left is no reason to leave the rest undone,
/// and the exit code still has to tell the outcome.
pub fn announce(page: impl Into<Page>) {
    let _ = print(page);
}

/// Prints to standard error, where there is no one to tell of a failure.
pub fn note(page: impl Into<Page>) {
    let _ = io::stderr().write_all(page.into().render(has_colour(&io::stderr())).as_bytes());
}

pub fn warn(message: &str) {
    note(Line::toned(Tone::Warn, "warning:").and(" ").and(message));
}

/// Writes to standard output, unescaped. Only for encoded data, and for a task's own stream.
pub fn write(bytes: &[u8]) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::Closed,
        _ => Error::new(format!("cannot write to standard output: {error}")),
    })
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    is_screen(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

static IS_VERBOSE: std::sync::OnceLock<bool> = std::sync::OnceLock::new();

pub fn set_verbose(is_verbose: bool) {
    IS_VERBOSE.get_or_init(|| is_verbose);
}

/// Its first eight digits, unless `--verbose` asks for all.
pub fn short_id(id: &str) -> &str {
    id.get(..8).filter(|_| IS_VERBOSE.get() != Some(&true)).unwrap_or(id)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn data_reads_back_whole_and_holds_no_control_characters() {
        for text in ["plain", "two\nlines\n", "\x1b[2J", "a\rb", "\x7f\u{9b}", "a\u{202e}b", "x\n\u{202e}\n"]
        {
            let value = json!({ "note": text });
            let (json, yaml) = (Format::Json.encode(&value).unwrap(), Format::Yaml.encode(&value).unwrap());
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), value);
            assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), value);
            assert!(!(json + &yaml).contains(|c| c != '\n' && text::is_unprintable(c)), "{text:?}");
        }
    }
}
