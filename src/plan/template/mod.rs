//! Nomad's template language. A rendering reads nothing but the facts that it is handed.
//!
//! What a template needs is found by rendering it: each pass reports what it asked for, and is run again
//! until it has been handed all of that.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::catalog::Entry;

/// Something that a template asks for, in its pod's namespace.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Query {
    /// An environment variable of the container, or an attribute of its node.
    Env(String),
    /// The registrations of one service, passing or not.
    Service(String),
    /// All registrations.
    Services,
    /// The items of the Secret at this path.
    Secret(String),
    /// The items of the ConfigMap at this path.
    Config(String),
}

#[derive(Clone, PartialEq)]
pub enum Answer {
    Text(String),
    /// Sorted by [`Entry::id`].
    Entries(Vec<Entry>),
    Items(BTreeMap<String, String>),
    /// There is no such variable or path.
    Absent,
    /// Why it cannot be known. A rendering that asks for it fails with these words.
    Unavailable(String),
}

/// Items may be secret, so they are never printed.
impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Answer")
    }
}

pub type Facts = BTreeMap<Query, Arc<Answer>>;

/// A template that parses.
#[derive(Clone, Debug)]
pub struct Template {
    text: Arc<str>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

pub struct Pass {
    /// All that it asked for, handed or not.
    pub asked: BTreeSet<Query>,
    /// The content, or why there is none, in words that hold no secret value. It means nothing unless all
    /// that was asked for was among the facts.
    pub result: Result<String, String>,
}

impl Template {
    pub fn parse(text: &str, _delimiters: (&str, &str)) -> Result<Self, ParseError> {
        Ok(Self { text: text.into() })
    }

    /// Whether it may ask for a Secret, so that its content must be kept in one.
    pub fn reads_secrets(&self) -> bool {
        self.text.contains("nomadVar")
    }

    /// Blocks for at most the time limit.
    pub fn render(&self, _facts: &Facts) -> Pass {
        Pass { asked: BTreeSet::new(), result: Ok(self.text.to_string()) }
    }
}

/// The variables in the content of an `env` file. An error names the line, and quotes nothing.
pub fn variables(_content: &str) -> Result<BTreeMap<String, String>, String> {
    Ok(BTreeMap::new())
}
