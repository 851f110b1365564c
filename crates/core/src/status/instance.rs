//! What one instance adds to its group's status. It is kept until something that the instance reads changes.

use super::deadlines;
use crate::{
    object::{Key, TemplateHash},
    reconcile::{InstanceView, Membership, PodState, Record, Wait},
    schedule::{Budget, placement::Request},
    time::Moment,
    writes::Confirm,
};

#[derive(Debug, Default, PartialEq)]
pub struct InstanceReport {
    pub membership: Membership,
    /// What the status is to remember of it.
    pub record: Record,
    pub budget: Budget,
    pub has_pods: bool,
    pub has_live_pod: bool,
    /// It has a live pod that the API server knows of.
    pub is_replica: bool,
    pub is_ready: bool,
    pub has_spare: bool,
    /// Each of its live pods runs the target.
    pub is_current: bool,
    /// And is healthy, as the target must be before it becomes the stable template.
    pub proves_target: bool,
    /// Its newest pod is healthy on the target.
    pub is_updated: bool,
    /// Its latest pod runs the target, and exists or did.
    pub has_tried_target: bool,
    pub has_outdated_pod: bool,
    pub must_move: bool,
    pub has_stale_files: bool,
    pub must_restart: bool,
    pub is_held_up: bool,
    /// It has no live pod, and is getting one or was taken down to get one.
    pub is_refilling: bool,
    pub has_missed_deadline: bool,
    /// When it last brought its rollout forward.
    pub progressed: Moment,
    /// `None` for an instance at rest.
    pub outstanding: Option<Box<Outstanding>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Outstanding {
    pub waits: Vec<Wait>,
    pub unplaced: Option<(TemplateHash, Request)>,
    /// What must hold for its record to be stored.
    pub confirms: Vec<Confirm>,
    /// Why this batch instance has just failed.
    pub failure: Option<String>,
    /// The pods that are to be out of the catalog.
    pub stopping: Vec<Key>,
    pub has_writes: bool,
    /// A pod cannot be stopped until the record is stored.
    pub awaits_record: bool,
}

impl InstanceReport {
    /// All that its pods and its record tell, before anything is scheduled.
    pub fn of(instance: &InstanceView) -> Self {
        let (group, now) = (instance.group, instance.cx.now);
        let live = || instance.all(PodState::Live);
        let mut report = Self {
            membership: instance.membership,
            record: instance.record.clone(),
            has_pods: !instance.pods.is_empty(),
            has_live_pod: instance.head().is_some(),
            is_replica: live().any(|pod| pod.exists()),
            is_ready: live().any(|pod| pod.is_ready()),
            has_spare: instance.spares.iter().any(|spare| spare.state == PodState::Live && spare.exists()),
            must_move: live().any(|pod| pod.must_move),
            has_stale_files: live().any(|pod| pod.pod.is_stale()),
            must_restart: live().any(|pod| pod.must_restart),
            is_refilling: instance.is_still_down && instance.head().is_none(),
            ..Self::default()
        };
        let Some(target) = group.target else { return report };
        let proving_time = target.policy.update.min_healthy_time;
        report.is_current = live().all(|pod| pod.runs(target));
        report.proves_target = report.is_current && live().all(|pod| pod.is_healthy(proving_time, now));
        report.is_updated = instance.is_updated(target);
        report.has_tried_target = instance.latest().is_some_and(|pod| pod.runs(target) && pod.exists());
        report.has_outdated_pod = instance.pods.iter().any(|pod| !pod.runs(target));
        report.is_held_up = instance.is_held_up(target);
        if let Some(since) = group.watched_since().filter(|_| report.is_watched()) {
            report.has_missed_deadline = deadlines::missed(instance, target, since).is_some();
            report.progressed = deadlines::progressed(instance, target);
        }
        report
    }

    pub fn is_unplaced(&self) -> bool {
        self.outstanding.as_ref().is_some_and(|outstanding| outstanding.unplaced.is_some())
    }

    /// Whether the deadlines of a rollout apply to it.
    pub fn is_watched(&self) -> bool {
        self.membership == Membership::Wanted || self.is_held_up
    }
}
