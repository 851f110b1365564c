//! Decides whether an instance counts as unavailable, which is what a group's one budget adds up.

use super::{Attempt, InstanceView, Membership, PodState};
use crate::{
    spec::{TaskGroup, policy::Pace},
    time::Moment,
    world::NodeView,
};

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Availability {
    #[default]
    Available,
    /// It does not serve, through no act of Drover's.
    Down,
    /// Drover is replacing it, or its new pod has yet to prove itself.
    Replacing,
}

/// Which of a group's two sets of times an instance is judged by.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Change {
    /// A new template, a restart or new files.
    Update,
    Migration,
}

impl Change {
    pub fn pace(self, target: &TaskGroup) -> Pace {
        if self == Self::Update { target.policy.update } else { target.policy.migrate }
    }
}

impl<'a> InstanceView<'a> {
    pub fn availability(&self, change: Change, target: &TaskGroup) -> Availability {
        if self.is_still_down || self.is_held_up(target) {
            return Availability::Replacing;
        }
        if self.membership != Membership::Wanted {
            return Availability::Available;
        }
        let (pace, now) = (change.pace(target), self.cx.now);
        // In the end it stops counting, or it would hold up the very update that mends it.
        let down_since = |since| {
            if now.poll_deadline(since + pace.healthy_deadline) {
                Availability::Available
            } else {
                Availability::Down
            }
        };
        let trouble_began = |pod: Attempt| {
            pod.node.filter(|_| pod.is_on_unwell_node()).map_or(pod.pod.since, |node| node.since)
        };
        let is_awaited = |pod: Attempt| match change {
            Change::Update => pod.is_stale() || (!pod.runs(target) && self.group.canaries == 0),
            Change::Migration => pod.must_move,
        };
        if change == Change::Update
            && (self.failure_of(target).is_some() || self.lost_to_broken_node(target).is_some())
        {
            return Availability::Replacing;
        }
        let Some(head) = self.head() else {
            if self.stopping().is_some() {
                return Availability::Replacing;
            }
            let since = self.pods.last().copied().map(trouble_began).or_else(|| self.without_a_pod_since());
            return since.map_or(Availability::Available, down_since);
        };
        let restart = head.pod.restarts.as_deref().filter(|restarts| restarts.phase().is_some());
        if restart.is_some_and(|restart| {
            change == Change::Update || !now.poll_deadline(restart.since + pace.healthy_deadline)
        }) {
            return Availability::Replacing;
        }
        if !is_awaited(head) {
            let is_proven = head.is_healthy(pace.min_healthy_time, now);
            // An update fails at this deadline. A migration goes on.
            let is_given_up = || {
                change == Change::Migration && now.poll_deadline(head.pod.first_seen + pace.healthy_deadline)
            };
            let is_taking_over =
                |old: Attempt| is_awaited(old) && self.is_canary(old) == self.is_canary(head);
            if (is_proven && self.all(PodState::Live).any(is_taking_over)) || (!is_proven && !is_given_up()) {
                return Availability::Replacing;
            }
        } else if self.stable_pods().count() > 1 {
            // Its last replacement is not over, though the next is due already.
            return Availability::Replacing;
        }
        if self.all(PodState::Live).any(|pod| pod.is_ready() && !pod.is_on_unwell_node()) {
            return Availability::Available;
        }
        down_since(trouble_began(head))
    }

    /// `None` if it has never had one. A pod that went before this replica started went just then, for all it knows.
    fn without_a_pod_since(&self) -> Option<Moment> {
        match self.group.departure(self.id.index) {
            Some(gone) => Some(gone.at),
            None => (self.record.next_attempt > 0).then_some(self.cx.job.first_seen),
        }
    }

    /// Whether it takes one of the places that the group has for canaries.
    pub fn has_canary(&self, target: &TaskGroup) -> bool {
        self.group.canaries > 0
            && self.membership == Membership::Wanted
            && (self.all(PodState::Live).any(|pod| pod.runs(target))
                || self.failure_of(target).is_some()
                || self.lost_to_broken_node(target).is_some())
    }

    /// Whether it is a System instance that has not been healthy since its turn came, on a node that takes no new
    /// pod. A kubelet can take longer to report a broken node than a pod takes to count as healthy.
    pub fn is_held_up(&self, target: &TaskGroup) -> bool {
        let may_have_broken_its_node = || {
            self.group.fallback.is_some()
                && !self.is_node_given_up()
                && self.pods.last().is_some_and(|last| last.runs(target))
                && !self.is_updated(target)
        };
        self.membership == Membership::Idle && (self.is_still_down || may_have_broken_its_node())
    }

    /// A new pod whose node has said that it is not ready until it went Down. If the pod is the cause, each
    /// further try would cost another node.
    pub fn lost_to_broken_node(&self, target: &TaskGroup) -> Option<Attempt<'a>> {
        self.group.fallback?;
        self.all(PodState::Lost).find(|lost| {
            let machine = lost.pod.node.as_ref().and_then(|node| self.cx.world.machine(node));
            lost.runs(target) && machine.is_some_and(|machine| machine.facts.ready == Some(false))
        })
    }

    /// Whether an operator has deleted or drained the node of a System instance, which will then never be healthy.
    fn is_node_given_up(&self) -> bool {
        let Some(name) = &self.id.node else { return false };
        let drain = self.cx.world.node(name).and_then(NodeView::drain);
        self.cx.world.machine(name).is_none() || drain.is_some_and(|drain| !drain.ignore_system_jobs)
    }
}

/// Whether the instance is to be recorded as taken down, and whether it is also still down. It stays recorded
/// while its pod is yet to be stopped.
pub(super) fn review_taken_down(instance: &InstanceView, target: &TaskGroup) -> (bool, bool) {
    let (cx, policy) = (instance.cx, &target.policy);
    let is_due =
        |pod: Attempt| pod.must_move || pod.is_stale() || !(pod.runs(target) || cx.deployment.has_failed);
    let makes_way = instance.head().is_none() && instance.stopping().is_some_and(is_due);
    if !(instance.stored.is_taken_down || makes_way) || instance.is_node_given_up() {
        return (false, false);
    }
    // An update and a migration each wait out the rest of their own time.
    let mut time = policy.update.min_healthy_time;
    if !target.type_.is_per_node() {
        time = time.min(policy.migrate.min_healthy_time);
    }
    // The newest pod may be a canary that fails beside one that serves.
    let is_down = !instance.all(PodState::Live).any(|pod| pod.is_healthy(time, cx.now));
    (is_down || instance.head().is_some_and(is_due), is_down)
}
