//! What came of a write.

use k8s_openapi::api::core::v1::Pod;

use super::Denial;
use crate::world::{DryRunReply, Object};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("a live read did not bear out the cache")]
    Unconfirmed,
    #[error("the object has changed, or already exists")]
    Conflict,
    #[error("{}", .0.message)]
    Refused(Denial),
    #[error("the API server does not take this replica for the leader")]
    Fenced,
    #[error("this replica no longer leads")]
    Deposed,
    /// The write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub result: Result<(), Failure>,
    /// The objects in the replies.
    pub seen: Vec<Object>,
    /// The pod that was sent in a dry run, and what came of it.
    pub dry_run: Option<(Box<Pod>, DryRunReply)>,
}

impl Outcome {
    /// A full quota says nothing against the template, so it is no failure of a dry run.
    pub fn of_dry_run(sent: &Pod, reply: Result<Pod, Failure>) -> Self {
        let (result, reply) = match reply {
            Ok(admitted) => (Ok(()), Some(DryRunReply::Admitted(Box::new(admitted)))),
            Err(Failure::Refused(denial)) if denial.is_over_quota() => (Ok(()), Some(DryRunReply::OverQuota)),
            Err(failure @ Failure::Unavailable(_)) => (Err(failure), Some(DryRunReply::Lost)),
            Err(failure) => (Err(failure), None),
        };
        Self { result, seen: Vec::new(), dry_run: reply.map(|reply| (Box::new(sent.clone()), reply)) }
    }
}
