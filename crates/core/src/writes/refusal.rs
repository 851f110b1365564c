//! What the planner is told of a write that the API server refused.

use super::{Exchange, PodAttempt, QuotaShortage};
use crate::{object::Target, time::Moment};

/// Why the API server refused a write that it understood.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub cause: DenialCause,
    /// The API server's own words, to be shown to the user.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DenialCause {
    /// A PodDisruptionBudget does not allow the eviction yet.
    DisruptionBudget,
    /// A ResourceQuota has no room for the object.
    Quota(QuotaShortage),
    /// Validation, a policy, a webhook or a missing right.
    Other,
}

impl Denial {
    /// A denial whose status names no cause. A quota's has the code and reason of any other policy's, so only
    /// its text tells it apart.
    pub fn from_message(message: impl Into<String>) -> Self {
        let message = message.into();
        let cause = match message.split_once("exceeded quota") {
            Some((_, figures)) => DenialCause::Quota(QuotaShortage::parse(figures).unwrap_or_default()),
            None => DenialCause::Other,
        };
        Self { cause, message }
    }

    pub fn is_over_budget(&self) -> bool {
        self.cause == DenialCause::DisruptionBudget
    }

    pub fn is_over_quota(&self) -> bool {
        matches!(self.cause, DenialCause::Quota(_))
    }
}

/// A write that was denied, and when it may be tried again.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub target: Target,
    pub attempt: Option<PodAttempt>,
    pub denial: Denial,
    pub until: Moment,
}

impl Refusal {
    /// The instance whose pod was refused.
    pub fn index(&self) -> Option<u16> {
        self.attempt.as_ref().map(|attempt| attempt.index)
    }

    pub fn message(&self) -> &str {
        &self.denial.message
    }

    pub fn is_over_budget(&self) -> bool {
        self.denial.is_over_budget()
    }

    pub fn is_over_quota(&self) -> bool {
        self.denial.is_over_quota()
    }

    /// Unlike `pods`, this quota also counts pods that have ended.
    pub fn is_over_object_count(&self) -> bool {
        matches!(&self.denial.cause, DenialCause::Quota(shortage) if shortage.includes("count/pods"))
    }

    /// Whether removing one pod like the refused one would make room under the quota. It would not if
    /// the quota has been lowered below what is already in use.
    pub fn one_less_would_do(&self) -> bool {
        Exchange::default().lifts(&self.denial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::writes::QuotaUsage;

    #[test]
    fn a_quotas_figures_are_read_from_its_message() {
        let denial = Denial::from_message(
            "pods \"a\" is forbidden: exceeded quota: q, requested: count/pods=1,requests.cpu=500m, \
             used: count/pods=2,requests.cpu=1, limited: count/pods=2,requests.cpu=1200m",
        );
        let usage = |resource: &str, used: &str, limit: &str| QuotaUsage {
            resource: resource.to_owned(),
            used: used.parse().unwrap(),
            limit: limit.parse().unwrap(),
        };
        let exceeded = vec![usage("count/pods", "2", "2"), usage("requests.cpu", "1", "1200m")];
        assert_eq!(denial.cause, DenialCause::Quota(QuotaShortage { exceeded }));
    }

    #[test]
    fn a_quota_whose_figures_cannot_be_read_is_not_lifted_by_stopping_a_pod() {
        let denial = Denial::from_message("exceeded quota: q, requested: pods=1, used: pods=1, limited: po");
        assert!(denial.is_over_quota());
        assert!(!Exchange::default().lifts(&denial));
    }

    #[test]
    fn a_quota_that_faults_the_pod_itself_is_no_shortage() {
        let denial = Denial::from_message("pods \"a\" is forbidden: failed quota: q: must specify cpu");
        assert_eq!(denial.cause, DenialCause::Other);
    }
}
