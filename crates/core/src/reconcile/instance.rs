//! One instance: its pods, sorted by attempt, and its record, brought up to date with them.

use std::collections::BTreeSet;

use drover_api::{Preemption, labels};

use super::{
    Attempt, GroupContext, JobContext, PodState, Record, Retry,
    at_most_one::{self, ClaimReview},
    availability, batch, homes, restarts, spares,
};
use crate::{
    object::{Key, NodeName},
    spec::TaskGroup,
    world::Link,
};

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct InstanceId {
    pub index: u16,
    /// The node that the instance of a System or SysBatch Job stands for.
    pub node: Option<NodeName>,
}

impl InstanceId {
    /// The one that holds room for this instance.
    pub fn preemption_among<'a>(&self, all: &'a [Preemption]) -> Option<&'a Preemption> {
        all.iter().find(|own| {
            own.instance == self.index && self.node.as_ref().is_none_or(|node| **node == own.node)
        })
    }
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Membership {
    #[default]
    Wanted,
    /// Its pods are stopped.
    Surplus,
    /// Its node takes no new pod just now. Its pods are left as they are.
    Idle,
    /// Batch work that is done.
    Finished,
    /// Two leaders have given its node two indexes, and the other one stays.
    Duplicate,
}

pub struct InstanceView<'a> {
    pub cx: &'a JobContext<'a>,
    pub group: &'a GroupContext<'a>,
    pub id: InstanceId,
    pub membership: Membership,
    /// The oldest first.
    pub pods: Vec<Attempt<'a>>,
    /// These are not among its pods.
    pub spares: Vec<Attempt<'a>>,
    /// The last pod to go, if it crashed or succeeded and none has come since.
    pub departed: Option<Attempt<'a>>,
    /// What the status has, and what it is to have.
    pub stored: Record,
    pub record: Record,
    pub claim_review: ClaimReview<'a>,
    /// It is taken down, and not healthy again.
    pub is_still_down: bool,
    /// Why this batch instance has failed, until that is stored.
    pub failure: Option<String>,
}

impl<'a> InstanceView<'a> {
    /// `crowded` holds the pods that break a distinctness rule.
    pub fn read(
        group: &'a GroupContext<'a>,
        id: InstanceId,
        membership: Membership,
        stored: Record,
        crowded: &BTreeSet<Key>,
    ) -> Self {
        let cx = group.cx;
        let mut pods = read_pods(group, &id, crowded);
        let spares = spares::set_aside(group, &mut pods);
        let mut record = stored.clone();
        pods.iter().filter(|pod| pod.exists()).for_each(|pod| record.saw(pod.number()));
        let departure = group.departure(id.index);
        departure.inspect(|departure| record.saw(departure.attempt));
        let departed = departure
            .and_then(|departure| Attempt::new(cx.world, departure.remains.as_deref()?))
            .filter(|gone| {
                !record.has_seen(gone.number().saturating_add(1))
                    && pods.last().is_none_or(|last| last.number() < gone.number())
                    && (id.node.is_none() || id.node == gone.pod.node)
            });
        let claim_review = ClaimReview::default();
        let mut view = Self {
            cx,
            group,
            id,
            membership,
            pods,
            spares,
            departed,
            stored,
            record,
            claim_review,
            is_still_down: false,
            failure: None,
        };
        view.update_record();
        view
    }

    fn update_record(&mut self) {
        self.record.home =
            homes::kept(self.group, self.id.index, &self.record).or_else(|| homes::node_with_data(self));
        self.record.is_taken_down = false;
        if self.membership == Membership::Duplicate {
            return;
        }
        let target = self.group.target;
        if let Some(target) = target.filter(|target| target.type_.is_batch() && self.record.outcome.is_none())
        {
            (self.record.outcome, self.failure) = batch::judge(self, target);
        }
        if self.record.outcome.is_some() {
            self.membership = Membership::Finished;
        }
        if self.membership != Membership::Idle && self.record.outcome == self.stored.outcome {
            self.claim_review = at_most_one::review_claim(self);
        }
        if let Some(target) = target.filter(|target| self.is_counted() && !target.type_.is_batch()) {
            (self.record.is_taken_down, self.is_still_down) = availability::review_taken_down(self, target);
        }
    }

    /// Whether it is one of those that the group is meant to be running.
    pub fn is_counted(&self) -> bool {
        matches!(self.membership, Membership::Wanted | Membership::Idle)
    }

    pub fn all(&self, state: PodState) -> impl DoubleEndedIterator<Item = Attempt<'a>> + '_ {
        self.pods.iter().copied().filter(move |pod| pod.state == state)
    }

    /// The pod that its next step is about, which is the newest live one. A pod of the stable template that had to
    /// start beside a canary hands that place back once it has come up and needs nothing more.
    pub fn head(&self) -> Option<Attempt<'a>> {
        let newest = self.all(PodState::Live).next_back()?;
        let Some(canary) = self.all(PodState::Live).rfind(|&pod| self.is_canary(pod)) else {
            return Some(newest);
        };
        let has_come_up = newest.is_ready() || !newest.pod.longest_ready.is_zero();
        let must_go = newest.must_move || newest.is_stale() || newest.is_told_to_stop();
        Some(if has_come_up && !must_go && self.stable_pods().count() == 1 { canary } else { newest })
    }

    /// Its live pods, other than canaries.
    pub fn stable_pods(&self) -> impl DoubleEndedIterator<Item = Attempt<'a>> + '_ {
        self.all(PodState::Live).filter(|&pod| !self.is_canary(pod))
    }

    /// The newest pod, whatever has become of it.
    pub fn latest(&self) -> Option<Attempt<'a>> {
        self.departed.or(self.pods.last().copied())
    }

    /// A pod that a live kubelet is still stopping.
    pub fn stopping(&self) -> Option<Attempt<'a>> {
        self.all(PodState::Leaving).find(|pod| !pod.is_on_down_node() && !pod.pod.has_ended())
    }

    /// A pod that may still hold something on a Down node.
    pub fn stranded(&self) -> Option<Attempt<'a>> {
        self.pods.iter().rev().copied().find(|pod| pod.is_on_down_node() && !pod.pod.has_ended())
    }

    /// The newest pod and what follows from it, if it ran this template, has failed and no longer runs.
    pub fn failure_of(&self, template: &TaskGroup) -> Option<(Attempt<'a>, Retry)> {
        let last = self.latest().filter(|last| {
            last.runs(template) && matches!(last.state, PodState::Ended | PodState::Leaving)
        })?;
        Some((last, last.retry(template, self.cx.now)?))
    }

    /// The pod's own template, or the target if that is no longer stored.
    pub fn template_of(&self, pod: Attempt, target: &'a TaskGroup) -> &'a TaskGroup {
        self.group.template(&pod.instance.template).unwrap_or(target)
    }

    /// Whether the pod is outdated, must restart or must move.
    pub fn is_due(&self, pod: Attempt, target: &TaskGroup) -> bool {
        pod.must_move || pod.is_stale() || !pod.runs(target)
    }

    /// Whether its newest pod runs the target, and is healthy.
    pub fn is_updated(&self, target: &TaskGroup) -> bool {
        self.head().is_some_and(|head| {
            head.runs(target) && head.is_healthy(target.policy.update.min_healthy_time, self.cx.now)
        })
    }

    pub fn is_canary(&self, pod: Attempt) -> bool {
        self.group.is_canary(pod)
    }

    /// The stable template, if `head` is a canary and the instance has no other pod left that can stay.
    pub fn missing_stable_pod(&self, head: Attempt) -> Option<&'a TaskGroup> {
        let is_covered = || self.stable_pods().any(|pod| !pod.must_move && !pod.is_stale());
        self.group.fallback.filter(|_| self.is_canary(head) && !is_covered())
    }

    /// The node that a person has asked its next pod to go to.
    pub fn destination(&self) -> Option<NodeName> {
        self.cx
            .job
            .parsed
            .as_ref()
            .ok()
            .filter(|own| !own.spec.moves.is_empty() && self.group.is_movable())?;
        let last = self.record.next_attempt.checked_sub(1)?;
        let pod = self
            .head()
            .map_or_else(|| self.group.pod_key(self.id.index, last), |head| head.pod.meta.key.clone());
        self.cx.destination(&pod)
    }

    pub fn is_claimed(&self, pod: Attempt) -> bool {
        self.record.claim.as_ref().is_some_and(|claim| claim.attempt == pod.number())
    }

    /// Whether a person has let the instance go from where this attempt ran.
    pub fn is_released(&self, attempt: u32) -> bool {
        self.cx
            .releases
            .first_free_attempt(self.group.name, self.id.index)
            .is_some_and(|first| attempt < first)
    }
}

fn read_pods<'a>(group: &GroupContext<'a>, id: &InstanceId, crowded: &BTreeSet<Key>) -> Vec<Attempt<'a>> {
    let cx = group.cx;
    let mut pods = Vec::new();
    for pod in cx.world.pods.linked(Link::Instance(cx.owner.job.clone(), id.index)) {
        if !group.owns(pod) || pod.is_kept() || (id.node.is_some() && id.node != pod.node) {
            continue;
        }
        let Some(mut attempt) = Attempt::new(cx.world, pod) else { continue };
        // Requests are ordered, so a leader whose cache is behind does not undo a later one.
        let served = || pod.labels.get(labels::RESTART)?.parse().ok();
        attempt.must_restart = cx.restart_request(group.name).is_some_and(|request| served() < Some(request))
            || restarts::has_failed(group, attempt);
        attempt.must_move = crowded.contains(&pod.meta.key) || is_misplaced(group, attempt);
        if !attempt.must_move
            && attempt.state == PodState::Live
            && group.is_movable()
            && id.index < group.wanted()
        {
            attempt.is_rebalanced = cx.destination(&pod.meta.key).is_some_and(|node| pod.node != Some(node));
            attempt.must_move = attempt.is_rebalanced;
        }
        pods.push(attempt);
    }
    pods.sort_by_key(Attempt::number);
    pods
}

/// Whether a Service's pod is on a node that is draining, or that its constraints rule out. An outdated pod
/// answers to its own version's rules, as a replacement of that version would.
pub fn is_misplaced(group: &GroupContext, pod: Attempt) -> bool {
    let can_move =
        group.target.is_some_and(|target| !target.type_.is_batch()) && pod.instance.index < group.wanted();
    let rules =
        group.template(&pod.instance.template).map(|own| &own.rules).filter(|rules| rules.has_constraints());
    if !can_move || pod.state != PodState::Live || (rules.is_none() && !pod.is_on_draining_node()) {
        return false;
    }
    let site = pod.pod.node.as_ref().and_then(|node| group.cx.world.site(node));
    site.is_some_and(|site| pod.is_on_draining_node() || rules.is_some_and(|rules| !rules.admits(site)))
}
