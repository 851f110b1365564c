//! The line in which a parameterized Job's dispatches wait for `maxRunning`.

use std::collections::BTreeSet;

use super::{JobView, Link, PodView, World};
use crate::{
    condition,
    object::{Key, NodeName, Owner, names},
};

/// The order of a line: a resourceVersion from when the dispatch was new, and for a tie its name.
type Place<'a> = (u64, &'a Key);

impl JobView {
    pub fn ticket(&self) -> u64 {
        self.status.as_ref().and_then(|status| status.ticket).unwrap_or(self.meta.version.0)
    }

    /// How many of this Job's dispatches may run at once.
    pub fn max_running(&self) -> Option<usize> {
        self.parsed.as_ref().ok()?.spec.parameterized.as_ref()?.max_running.map(usize::from)
    }

    fn place(&self) -> Place<'_> {
        (self.ticket(), &self.meta.key)
    }

    /// The parameterized Job, if this is a dispatch that runs or means to.
    fn contends_under(&self) -> Option<Key> {
        let spec = &self.parsed.as_ref().ok()?.spec;
        let has_stopped = spec.suspend && (!self.has_begun() || self.is_out_of_turn());
        let is_active = !has_stopped && !self.meta.deleting && self.result().is_none();
        Some(self.meta.key.sibling(&spec.dispatch.as_ref().filter(|_| is_active)?.job))
    }

    fn has_begun(&self) -> bool {
        self.status.as_ref().is_some_and(|status| !status.groups.is_empty())
    }

    /// It has run and was stopped, so it needs another turn.
    pub fn is_out_of_turn(&self) -> bool {
        let ready = self.status.as_ref().and_then(|status| condition::find(&status.conditions, "Ready"));
        self.has_begun() && ready.is_some_and(|ready| ["Suspended", "Queued"].contains(&&*ready.reason))
    }

    fn is_stalled(&self) -> bool {
        let stalled = self.status.as_ref().and_then(|status| condition::find(&status.conditions, "Stalled"));
        stalled.is_some_and(|stalled| stalled.status == "True")
    }
}

impl World {
    /// How many dispatches of the Job run, or are valid and come before this one. The count may end at `limit`.
    pub fn dispatches_ahead_of(
        &self,
        own: &JobView,
        parent: &Key,
        limit: usize,
        is_valid: impl Fn(&JobView) -> bool,
    ) -> usize {
        let is_ahead = |other: &&JobView| {
            self.has_its_turn(other)
                || (other.place() < own.place() && (other.has_begun() || is_valid(other)))
        };
        let others = self.contenders(parent).filter(|other| other.meta.key != own.meta.key);
        let mut ahead =
            BTreeSet::from_iter(others.filter(is_ahead).take(limit).map(|other| other.meta.as_owner()));
        if ahead.len() < limit {
            ahead.extend(self.runs_with_pods(parent).filter(|run| run.uid != own.meta.uid).cloned());
        }
        ahead.len()
    }

    /// The Job's dispatch or periodic run for each pod that has not ended. A run that was stopped or deleted counts
    /// for as long as its pods take to stop. A pod on a Down node would never be seen to, so it does not count.
    pub fn runs_with_pods(&self, parent: &Key) -> impl Iterator<Item = &Owner> {
        let pods = self.pods.linked(Link::Parent(as_label(parent)));
        pods.filter(|pod| self.down_node_of(pod).is_none()).filter_map(|pod| pod.owner.as_ref())
    }

    fn contenders(&self, parent: &Key) -> impl Iterator<Item = &JobView> {
        self.jobs.linked(Link::Template(parent.clone())).filter(|job| job.contends_under().is_some())
    }

    /// Its status counts too, in case the watch of versions is behind.
    fn has_its_turn(&self, dispatch: &JobView) -> bool {
        let is_accepted =
            dispatch.has_begun() || self.revisions.count(&Link::Owner(dispatch.meta.as_owner())) > 0;
        is_accepted && !dispatch.is_out_of_turn()
    }

    /// When a dispatch ends or leaves the line, has those at its front planned again.
    pub(super) fn wake_dispatches(&mut self, key: &Key, previous: Option<&JobView>) {
        let Some((before, parent)) = previous.and_then(|before| Some((before, before.contends_under()?)))
        else {
            return;
        };
        let is_same = |now: &JobView| {
            now.meta.uid == before.meta.uid
                && now.contends_under().is_some()
                && now.is_stalled() == before.is_stalled()
        };
        if !self.jobs.get(key).is_some_and(is_same) {
            self.wake_line(&parent);
        }
    }

    /// When a pod ends that has held its dispatch's turn, has the front of the line planned again.
    pub(super) fn wake_line_if_ended(&mut self, previous: &PodView) {
        if self.pods.get(&previous.meta.key).is_none_or(|pod| pod.running_under().is_none()) {
            self.parents_held_up_by(previous).iter().for_each(|parent| self.wake_line(parent));
        }
    }

    /// When a node goes Down, has the front of each line planned again that its pods have held up.
    pub(super) fn wake_lines_behind(&mut self, node: &NodeName) {
        let pods = self.pods.linked(Link::Node(node.clone()));
        for parent in BTreeSet::from_iter(pods.flat_map(|pod| self.parents_held_up_by(pod))) {
            self.wake_line(&parent);
        }
    }

    /// The parameterized Job, if the pod holds a turn for a dispatch that has finished, or was stopped or deleted.
    fn parents_held_up_by(&self, pod: &PodView) -> Vec<Key> {
        let Some((label, owner)) = pod.running_under().zip(pod.owner.as_ref()) else { return Vec::new() };
        if self.job(owner).is_some_and(|job| job.contends_under().is_some() && self.has_its_turn(job)) {
            return Vec::new();
        }
        // A label may hold a long name shortened.
        self.jobs.linked(Link::Parent(label)).map(|parent| parent.meta.key.clone()).collect()
    }

    fn wake_line(&mut self, parent: &Key) {
        let Some(limit) = self.jobs.get(parent).and_then(JobView::max_running) else { return };
        let mut waiting = Vec::from_iter(
            self.contenders(parent).filter(|job| !job.is_stalled() && !self.has_its_turn(job)),
        );
        waiting.sort_unstable_by_key(|job| job.place());
        for owner in Vec::from_iter(waiting.iter().take(limit).map(|job| job.meta.as_owner())) {
            self.touched.job(&owner);
        }
    }
}

/// The Job's name as the pods of its runs carry it.
pub(super) fn as_label(parent: &Key) -> Key {
    parent.sibling(&names::job_label(&parent.name))
}
