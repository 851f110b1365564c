//! What the planner is told of a write that the API server refused.

use super::{action::PodAttempt, time::Moment, world::Target};
use crate::api::quantity::Amount;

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

    /// Whether removing one pod like the refused one would make room under the quota. It would not if
    /// the quota has been lowered below what is already in use.
    pub fn one_less_would_do(&self) -> bool {
        let amounts = |text: &str| -> Option<Vec<Amount>> {
            text.split(',').map(|entry| entry.split_once('=')?.1.parse().ok()).collect()
        };
        let within = || {
            let (used, limited) = self.message.split_once(", used: ")?.1.split_once(", limited: ")?;
            Some(amounts(used)?.into_iter().zip(amounts(limited)?).all(|(used, limit)| used <= limit))
        };
        self.is_over_quota() && within() == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::world::{Key, Kind};

    fn one_less_would_do(message: &str) -> bool {
        let target = Target { kind: Kind::Pod, key: Key::default() };
        Refusal { target, attempt: None, message: message.to_owned(), until: Moment::default() }
            .one_less_would_do()
    }

    #[test]
    fn removing_a_pod_helps_only_if_the_quota_is_not_already_overdrawn() {
        let message = "pods \"a\" is forbidden: exceeded quota: q, requested: pods=1,requests.cpu=500m, \
                       used: pods=2,requests.cpu=1, limited: pods=2,requests.cpu=1200m";
        assert!(one_less_would_do(message));
        assert!(!one_less_would_do(&message.replace("1200m", "900m")));
        assert!(!one_less_would_do("pods \"a\" is forbidden: failed quota: q: must specify cpu"));
    }
}
