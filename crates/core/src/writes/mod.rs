//! What planners can ask for, what must be confirmed first, and what is remembered of the answers.

mod action;
mod confirm;
mod file_object;
mod outcome;
mod quota;
mod refusal;
pub mod setbacks;

pub use self::{
    action::{Action, Guard, Lane, Note, PodAttempt, Severity, Write},
    confirm::Confirm,
    file_object::FileObject,
    outcome::{Failure, Outcome},
    quota::{Exchange, QuotaShortage, QuotaUsage},
    refusal::{Denial, DenialCause, Refusal},
};
use crate::{time::Moment, world::finding::Finding};

/// What to write now, and when the same inputs would lead to a different answer.
#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub wake: Option<Moment>,
    /// The outcome depends on room or on nodes, so any change to those calls for a new plan.
    pub needs_room: bool,
    /// There was more to create than this plan was allowed.
    pub truncated: bool,
    /// What the Jobs that depend on this subject are to be told. `None` while that is not known.
    pub finding: Option<Finding>,
}
