//! What planners can ask for, what must be confirmed first, and what is remembered of the answers.

mod action;
mod backoff;
mod confirm;
mod file_object;
mod outbox;
mod outcome;
mod quota;
mod refusal;
mod refusals;

pub use self::{
    action::{Account, Action, Guard, Lane, Note, PodAttempt, Resize, Severity, Write},
    backoff::Backoffs,
    confirm::Confirm,
    file_object::FileObject,
    outbox::{Capacity, InFlight, Offer, Offered, Outbox},
    outcome::{Failure, Outcome},
    quota::{Exchange, QuotaShortage, QuotaUsage},
    refusal::{Denial, DenialCause, Refusal},
    refusals::Refusals,
};
use crate::{time::Moment, world::problem::Checked};

/// What to write now, and when the same inputs would lead to a different answer.
#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub wake: Option<Moment>,
    /// What the Jobs that depend on this subject are to be told. `None` while that is not known.
    pub checked: Option<Checked>,
}
