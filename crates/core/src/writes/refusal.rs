//! What the planner is told of a write that the API server refused.

use super::{PodAttempt, quota::Exchange};
use crate::{object::Target, time::Moment};

/// In the API server's refusal of an eviction. Its code, 429, otherwise means overload.
pub const BUDGET_MESSAGE: &str = "disruption budget";
/// In the API server's refusal of an object that a ResourceQuota has no room for. Its code is that of any policy.
pub const QUOTA_MESSAGE: &str = "exceeded quota";

/// The API server's reason for refusing a write, and when it may be tried again.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub target: Target,
    pub attempt: Option<PodAttempt>,
    pub message: String,
    pub until: Moment,
}

impl Refusal {
    /// The instance whose pod was refused.
    pub fn index(&self) -> Option<u16> {
        self.attempt.as_ref().map(|attempt| attempt.index)
    }

    pub fn is_over_budget(&self) -> bool {
        self.message.contains(BUDGET_MESSAGE)
    }

    pub fn is_over_quota(&self) -> bool {
        self.message.contains(QUOTA_MESSAGE)
    }

    /// Unlike `pods`, this quota also counts pods that have ended.
    pub fn is_over_object_count(&self) -> bool {
        self.is_over_quota() && self.message.contains("count/pods=")
    }

    /// Whether removing one pod like the refused one would make room under the quota. It would not if
    /// the quota has been lowered below what is already in use.
    pub fn one_less_would_do(&self) -> bool {
        Exchange::default().lifts(&self.message)
    }
}
