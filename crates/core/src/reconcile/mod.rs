//! Decides what one instance needs: to be kept, started, replaced or stopped, or to wait for a reason.
//!
//! An *instance* is one index of one group, and an *attempt* is one pod of an instance. A decision reads
//! that instance's spec, its pods and their nodes, and nothing of any other instance. Whether there is room
//! for it, and whether it is its turn, is left to [`schedule`](crate::schedule).

pub mod at_most_one;
mod attempt;
pub mod availability;
mod batch;
mod context;
mod deployment;
mod duplicates;
pub mod homes;
mod instance;
mod record;
pub mod restarts;
mod retry;
pub mod spares;
pub mod stop;
mod trouble;

use drover_api::{Claim, WaitReason};

pub use self::{
    attempt::{Attempt, PodState},
    context::{GroupContext, JobContext},
    deployment::{DeploymentView, parse_revert},
    instance::{InstanceId, InstanceView, Membership, is_misplaced},
    record::{Outcome, Record, Records},
    retry::Retry,
    stop::{Cause, Stop},
};
use crate::{
    spec::TaskGroup,
    world::{Stage, drain},
};

/// What an instance needs next.
#[derive(Clone, Default)]
pub enum Step<'a> {
    #[default]
    Keep,
    /// It has no live pod, and needs one.
    Start(Start),
    /// This pod is outdated, must restart, must leave its node, or keeps crashing.
    Replace(Attempt<'a>),
    /// kube-scheduler will not bind this pod.
    Relocate(Attempt<'a>),
    /// This pod's node is unreachable, so another is to stand in for it.
    StartSpare(Attempt<'a>),
    /// It has no live pod, and must not get one yet.
    Wait(Wait),
}

#[derive(Clone)]
pub enum Start {
    Pod,
    /// An at-most-one instance first records the node that it is going to run on.
    Claim,
    /// The pod that this stored claim stands for is yet to be created.
    ClaimedPod(Claim),
    /// This claim's pod went without a trace, so the next one must be on the same node.
    ClaimAgain(Claim),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: WaitReason,
    pub message: String,
}

impl Wait {
    pub fn new(reason: WaitReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    fn stopping(pod: Attempt) -> Self {
        Self::new(WaitReason::Stopping, format!("{pod} is stopping"))
    }
}

#[derive(Default)]
pub struct Decision<'a> {
    pub step: Step<'a>,
    /// The pods that go, whatever comes of the step.
    pub stops: Vec<Stop<'a>>,
    /// What is wrong with the pods that stay.
    pub troubles: Vec<Wait>,
}

pub fn reconcile<'a>(instance: &InstanceView<'a>) -> Decision<'a> {
    let mut decision = match (instance.membership, instance.group.target) {
        (Membership::Wanted, Some(target)) if target.is_at_most_one(instance.cx.settings) => {
            keep_at_most_one(instance, target)
        }
        (Membership::Wanted, Some(target)) => keep_running(instance, target),
        (Membership::Idle, Some(target)) => leave_idle(instance, target),
        (Membership::Finished, _) => {
            Decision { stops: batch::finished_pods(instance), ..Decision::default() }
        }
        (Membership::Duplicate, _) => {
            let stops = instance.pods.iter().map(|&pod| Stop::new(pod, Cause::Superseded)).collect();
            Decision { stops, ..Decision::default() }
        }
        (Membership::Surplus, _) | (_, None) => wind_down(instance),
    };
    decision.stops.extend(instance.claim_review.dead_pod.map(|pod| Stop::by_force(pod, Cause::Dead)));
    spares::review(instance, &mut decision);
    decision
}

fn keep_running<'a>(instance: &InstanceView<'a>, target: &'a TaskGroup) -> Decision<'a> {
    let mut stops = duplicates::unneeded_pods(instance, target);
    let Some(head) = instance.head() else {
        return Decision { step: fill_gap(instance, target), stops, troubles: Vec::new() };
    };
    for older in instance.all(PodState::Live).filter(|pod| pod.number() < head.number()) {
        if let Some(stop) = overdue(instance, older) {
            stops.retain(|other| other.pod.number() != older.number());
            stops.push(stop);
        }
    }
    if stops.iter().any(|stop| stop.pod.number() == head.number()) {
        return Decision { stops, ..Decision::default() };
    }
    let mut decision = tend(instance, head, target, stops);
    let is_starting = matches!(head.pod.stage, Stage::Starting | Stage::Unschedulable);
    if let Some(lost) = instance.stranded().filter(|_| is_starting)
        && let Some(claim) =
            instance.cx.world.single_writer_claim(instance.template_of(head, target), &instance.cx.owner.job)
    {
        // Not by force: the node may be alive and writing, and only Kubernetes' detach is safe.
        decision.stops.push(Stop::new(lost, Cause::InTheWay));
        let message = format!(
            "{lost} holds the volume of claim {}; it waits for the volume to detach, or for the \
             out-of-service taint on that node",
            claim.name
        );
        decision.troubles.push(Wait::new(WaitReason::WaitingForVolume, message));
    } else if head.pod.stage == Stage::Unschedulable && overdue(instance, head).is_none() {
        decision.step = Step::Relocate(head);
        decision.troubles.push(trouble::unschedulable(head));
    }
    decision
}

fn keep_at_most_one<'a>(instance: &InstanceView<'a>, target: &'a TaskGroup) -> Decision<'a> {
    let is_claimed = |pod: &Attempt| instance.is_claimed(*pod);
    let mut stops = duplicates::unneeded_pods(instance, target);
    stops.retain(|stop| stop.cause == Cause::Collected);
    stops.extend(
        instance.pods.iter().filter(|pod| !pod.pod.has_ended()).map(|&pod| Stop::new(pod, Cause::Superseded)),
    );
    stops.retain(|stop| !is_claimed(&stop.pod));

    let mut troubles = Vec::new();
    let step = match (&instance.record.claim, instance.pods.iter().copied().find(is_claimed)) {
        (None, _) => Step::Start(Start::Claim),
        (Some(claim), None) => at_most_one::restore(instance, claim, target),
        (Some(_), Some(own)) => match own.state {
            PodState::Live if own.pod.stage == Stage::Unschedulable => {
                troubles.push(trouble::unschedulable(own));
                Step::Relocate(own)
            }
            PodState::Live => return tend(instance, own, target, stops),
            PodState::Lost if !own.pod.bound => {
                // The deletion's precondition fails if it has been bound in the meantime.
                stops.push(Stop::new(own, Cause::InTheWay));
                Step::Keep
            }
            PodState::Leaving if !own.is_on_down_node() => Step::Wait(Wait::stopping(own)),
            _ => Step::Wait(at_most_one::may_be_running(instance, own, target)),
        },
    };
    Decision { step, stops, troubles }
}

/// For an instance whose pod `head` is live.
fn tend<'a>(
    instance: &InstanceView<'a>,
    head: Attempt<'a>,
    target: &'a TaskGroup,
    mut stops: Vec<Stop<'a>>,
) -> Decision<'a> {
    if let Some(stop) = overdue(instance, head) {
        stops.push(stop);
        return Decision { stops, ..Decision::default() };
    }
    let is_due = instance.is_due(head, target)
        || instance.missing_stable_pod(head).is_some()
        || head.crashed_out(instance.template_of(head, target), instance.cx.now).is_some();
    let step = if is_due && head.pod.stage != Stage::Assumed { Step::Replace(head) } else { Step::Keep };
    Decision { step, stops, troubles: trouble::of(instance, head).into_iter().collect() }
}

fn fill_gap<'a>(instance: &InstanceView<'a>, target: &TaskGroup) -> Step<'a> {
    // An outdated pod may have been stopped to make room for its successor. Filling the gap before that
    // room is free could only bring the old version back, to be stopped again.
    if let Some(old) = instance.stopping()
        && (!old.runs(target) || old.is_stale() || !instance.cx.starts_first(target))
    {
        return Step::Wait(Wait::stopping(old));
    }
    if let Some(lost) = instance.stranded().filter(|lost| lost.is_last_chance(target, instance.cx.now)) {
        let message = format!(
            "{lost} may still be running, and has no reschedule attempt left; it fails once its node is \
             confirmed dead"
        );
        return Step::Wait(Wait::new(WaitReason::AtMostOne, message));
    }
    Step::Start(Start::Pod)
}

/// An instance on a node that takes no new pod keeps the pod that it has, unless that is of an abandoned
/// version and may be why the node is not ready.
fn leave_idle<'a>(instance: &InstanceView<'a>, target: &TaskGroup) -> Decision<'a> {
    let mut decision = Decision::default();
    let mut wait = |message| decision.troubles.push(Wait::new(WaitReason::WaitingForNode, message));
    let node = instance.id.node.as_deref().unwrap_or_default();
    if instance.is_held_up(target) {
        wait(format!(
            "it is not healthy on node {node}, which takes no new pod, and counts against maxParallel until \
             it is, or until that node is drained or deleted"
        ));
    }
    for pod in instance.all(PodState::Live).chain(instance.all(PodState::Lost)) {
        let is_abandoned = !pod.runs(target)
            && instance.group.stable.as_ref().is_some_and(|stable| pod.instance.template != *stable);
        if let Some(stop) = overdue(instance, pod) {
            decision.stops.push(stop);
        } else if is_abandoned && pod.is_on_unwell_node() && instance.stored.is_taken_down {
            decision.stops.push(Stop::new(pod, Cause::Abandoned));
        } else if pod.state == PodState::Live && (pod.is_stale() || !pod.runs(target)) {
            wait(format!("{pod} is replaced once its node takes new pods"));
        }
    }
    if target.type_.is_batch() && instance.head().is_none() && !instance.pods.is_empty() {
        wait(format!("node {node} takes no new pod"));
    }
    decision
}

fn wind_down<'a>(instance: &InstanceView<'a>) -> Decision<'a> {
    // A claim must be released first, while its pod is still there to prove that it may be.
    let pods =
        instance.pods.iter().copied().filter(|&pod| !(pod.pod.has_ended() && instance.is_claimed(pod)));
    let stops = pods.map(|pod| overdue(instance, pod).unwrap_or(Stop::new(pod, Cause::Unwanted))).collect();
    Decision { stops, ..Decision::default() }
}

/// The stop of a pod that must go at once: its node's drain has reached its deadline, or a person has asked.
fn overdue<'a>(instance: &InstanceView, pod: Attempt<'a>) -> Option<Stop<'a>> {
    let (is_system, now) = (instance.cx.parsed.spec.type_.is_per_node(), instance.cx.now);
    let cause = if pod.state != PodState::Live {
        return None;
    } else if pod.node.is_some_and(|node| drain::is_overdue(node, is_system, now)) {
        Cause::Deadline
    } else if pod.pod.is_asked_to_stop {
        Cause::Requested
    } else if pod.is_preempted {
        Cause::Preempted
    } else if instance.is_released(pod.number()) {
        Cause::Released
    } else {
        return None;
    };
    Some(Stop::new(pod, cause))
}
