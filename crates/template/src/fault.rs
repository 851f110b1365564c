//! Decides what a failed rendering may say.
//!
//! No secret can reach these words. A value has neither `Display` nor `Debug`, the errors of libraries are
//! dropped, and the only text that is not fixed comes from the template's source or from a query, which is
//! never made from a secret.

use std::sync::Arc;

use super::limits;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("expected {expected}, got {got}")]
    Type { expected: &'static str, got: &'static str },
    #[error("{kind} has no field .{name}")]
    NoField { kind: &'static str, name: String },
    /// What is not there, by its path or by its name in the source.
    #[error("{0}")]
    Absent(Arc<str>),
    /// The words of an [`Answer::Unavailable`](super::Answer::Unavailable).
    #[error("{0}")]
    Unavailable(String),
    #[error("a name or path cannot be made from a value that is in a Secret; keep it in a ConfigMap")]
    SecretQuery,
    #[error("rendering takes more than {} steps", limits::STEPS)]
    Steps,
    #[error("rendering makes more than {} MiB of values", limits::MADE_BYTES >> 20)]
    Memory,
    #[error("the content is larger than {} KiB", limits::OUTPUT_BYTES >> 10)]
    Output,
    #[error("a string is larger than {} MiB", limits::TEXT_BYTES >> 20)]
    LongText,
    #[error("a list or map is larger than {} MiB", limits::VALUE_BYTES >> 20)]
    LargeValue,
    #[error("lists and maps are nested more than {} deep", limits::NESTING)]
    DeepValue,
    #[error("blocks and template calls are nested more than {} deep", limits::DEPTH)]
    Depth,
    #[error("the template looks up more than {} names and paths", limits::QUERIES)]
    Queries,
}

/// The start of a word from the source, so that a message fits in a condition.
pub fn excerpt(word: &str) -> String {
    word.chars().take(64).collect()
}
