//! What the planners of Services and files tell the Jobs that depend on them.
//!
//! A leader starts knowing of no problem and plans everything, so none has to be stored.

use std::{collections::BTreeMap, fmt};

use super::Subject;

/// What the last plan of a subject found.
pub type Checked = Result<(), Problem>;
pub type Problems = BTreeMap<Subject, Checked>;

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Problem {
    pub reason: Reason,
    /// The group that it is about, if it is about one.
    pub group: Option<String>,
    pub message: String,
}

impl Problem {
    pub fn in_group(self, group: &str) -> Self {
        Self { group: Some(group.to_owned()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.group {
            Some(group) => write!(f, "group {group}, {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// The most pressing first. The names are the reasons of conditions and Events.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Reason {
    SecretsNotGranted,
    /// A pod cannot start, since one of its files has never been stored.
    FileMissing,
    /// A pod keeps the last good content of a file.
    RenderFailed,
    /// A pod keeps old content, since replacing it would change the content again.
    FileCycle,
    /// A Service of that name exists and is not ours.
    ServiceClash,
    ServiceRefused,
    /// Those who share a name want what one Service cannot give.
    ServiceConflict,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, group: None, message: message.into() }
    }
}
