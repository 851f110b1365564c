//! Times a node that says that it is not ready, as a kubelet does whose container runtime is dead.

use std::time::Duration;

use crate::time::{Moment, Now};

/// The verdict on a node whose `Ready` condition is False.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum NotReady {
    /// It may only be restarting its runtime or its kubelet.
    WithinLimit,
    /// Most nodes say the same, so there is nowhere to move to, and their containers probably still serve.
    Braked,
    TooLong,
}

/// Time spent not ready is a debt, and as much time spent ready pays it off. So restarts that are far
/// apart add up to nothing, and a node cannot keep its work by being ready for a moment now and then.
#[derive(Debug, Default)]
pub struct Readiness {
    pub verdict: Option<NotReady>,
    is_ready: bool,
    debt: Duration,
    /// When the debt was last brought up to date.
    updated: Moment,
}

impl Readiness {
    /// `ready` is the node's `Ready` condition, or `None` if that is unknown. Returns whether the verdict changed.
    pub fn judge(&mut self, ready: Option<bool>, is_braked: bool, limit: Duration, now: &Now) -> bool {
        let elapsed = now.moment.since(self.updated);
        if self.is_ready {
            self.debt = self.debt.saturating_sub(elapsed);
        } else if self.verdict == Some(NotReady::WithinLimit) {
            self.debt = self.debt.saturating_add(elapsed).min(limit);
        }
        self.updated = now.moment;
        self.is_ready = ready == Some(true);

        let verdict = if ready != Some(false) {
            None
        } else if is_braked {
            Some(NotReady::Braked)
        } else if now.poll_deadline(now.moment + limit.saturating_sub(self.debt)) {
            Some(NotReady::TooLong)
        } else {
            Some(NotReady::WithinLimit)
        };
        std::mem::replace(&mut self.verdict, verdict) != verdict
    }
}
