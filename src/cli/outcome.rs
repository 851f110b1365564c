//! How a command ends: with an exit code, or with an error that fits on one line.

use std::process::ExitCode;

use drover_ops::{alloc, job, session, status};

use crate::kubeconfig;

/// The end of a command that did its part. An [`Error`] exits with 1, and a mistake in the arguments with 2.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    Success,
    /// What the command waited for ended badly.
    Failed,
    /// The command stopped waiting. The work goes on in the cluster.
    Unfinished,
    /// An allocation cannot be placed, or its pod is refused.
    Blocked,
    AwaitingPromotion,
    NoController,
    /// `job plan --exit-code` has found something to change.
    WouldChange,
    /// The code of a remote process.
    Code(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failed => 3,
            Exit::Unfinished => 4,
            Exit::Blocked => 5,
            Exit::AwaitingPromotion => 6,
            Exit::NoController => 7,
            Exit::WouldChange => 8,
            Exit::Code(code) => code,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The reader of standard output has left, as `head` does. It is not reported.
    #[error("standard output is closed")]
    Closed,
    #[error(transparent)]
    Config(#[from] kubeconfig::Error),
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error(transparent)]
    Job(#[from] job::Error),
    #[error(transparent)]
    Alloc(#[from] alloc::Error),
    #[error(transparent)]
    Status(#[from] status::Error),
    #[error(transparent)]
    Variable(#[from] drover_ops::variable::Error),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format!("malformed JSON: {error}"))
    }
}
