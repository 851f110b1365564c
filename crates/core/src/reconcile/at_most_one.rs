//! Instances that must never run twice: those with `disconnect.replace: false`, and those that keep data on
//! their node.
//!
//! The node is stored as a claim in the Job's status before the pod is created, and the instance starts
//! nowhere else until that claim is released. Only a kubelet's report that the pod has stopped releases
//! it, or an operator's word that the node is dead. A pod that merely disappears proves nothing.

use std::time::Duration;

use drover_api::{Claim, WaitReason, build};

use super::{Attempt, InstanceView, PodState, Start, Step, Wait, homes};
use crate::{
    object::{Machine, NodeName},
    spec::TaskGroup,
    world::{NodeView, PodView},
    writes::Confirm,
};

/// How long, beyond the grace period, a live kubelet gets to notice that a pod is gone. After a cut,
/// its watch can take 50 s to recover.
pub const KUBELET_CATCH_UP: Duration = Duration::from_secs(60);

const HOW_TO_RELEASE: &str =
    "if the node is dead, set forceDown on its Node or give it the out-of-service taint";

#[derive(Default)]
pub struct ClaimReview<'a> {
    is_released: bool,
    /// What must still hold when the release is stored.
    pub confirms: Vec<Confirm>,
    /// The object of this pod must go before the claim can, or the kubelet would start the pod again if the
    /// machine ever booted.
    pub dead_pod: Option<Attempt<'a>>,
}

/// Releases the instance's claim if that is proven safe, and takes one for any pod that may be running without.
pub(super) fn review_claim<'a>(instance: &mut InstanceView<'a>) -> ClaimReview<'a> {
    let mut review = ClaimReview::default();
    if let Some(claim) = &instance.record.claim {
        review = try_release(instance, claim);
        if !review.is_released {
            return review;
        }
        instance.record.saw(claim.attempt);
    }
    instance.record.claim = claim_for_running_pod(instance).map(Box::new);
    review
}

/// There is such a pod if the group has just become at-most-one, or a deposed leader's write has landed.
fn claim_for_running_pod(instance: &InstanceView) -> Option<Claim> {
    instance.group.target.filter(|target| target.is_at_most_one(instance.cx.settings))?;
    let running = instance.pods.iter().filter(|pod| {
        // Only a finalizer holds such a pod.
        let is_written_off = pod.pod.forced && pod.node.is_some_and(|node| node.status.confirmed_dead);
        let is_left = pod.pod.node.as_ref().is_some_and(|node| is_left_behind(instance, pod.number(), node));
        !pod.pod.has_stopped() && !is_written_off && !is_left
    });
    let best = running.max_by_key(|pod| (pod.state == PodState::Live, pod.is_ready(), pod.number()))?;
    Some(build!(Claim {
        instance: instance.id.index,
        node: best.pod.node.as_deref()?.to_owned(),
        attempt: best.number()
    }))
}

/// Whether an attempt can only be writing data that its instance has left, on a node that may never answer.
fn is_left_behind(instance: &InstanceView, attempt: u32, node: &NodeName) -> bool {
    let has_left =
        instance.is_released(attempt) || instance.record.home.as_ref().is_some_and(|home| home != node);
    has_left
        && instance.group.target.is_some_and(|target| !target.is_never_replaced())
        && !instance.cx.world.node(node).is_some_and(NodeView::is_settled)
}

fn try_release<'a>(instance: &InstanceView<'a>, claim: &Claim) -> ClaimReview<'a> {
    let (world, group, name) = (instance.cx.world, instance.group, NodeName::from(claim.node.as_str()));
    let released = |confirms| ClaimReview { is_released: true, confirms, dead_pod: None };
    let own = instance.pods.iter().copied().find(|pod| pod.number() == claim.attempt);
    let key = || group.pod_key(claim.instance, claim.attempt);
    let has_stopped = match own {
        Some(own) => own.pod.has_stopped(),
        None => {
            world.pods.get(&key()).is_some_and(PodView::is_kept)
                || group
                    .departure(claim.instance)
                    .is_some_and(|gone| gone.attempt == claim.attempt && gone.stopped)
        }
    };
    if has_stopped || is_left_behind(instance, claim.attempt, &name) {
        return released(Vec::new());
    }
    let gone = own.is_none().then(|| Confirm::PodGone(key(), None));
    if let Some(node) = world.node(&name).filter(|node| node.status.confirmed_dead) {
        if let Some(own) = own.filter(|own| !own.pod.forced) {
            return ClaimReview { dead_pod: Some(own), ..ClaimReview::default() };
        }
        let silent = world.heartbeat(&name).map(|_| Confirm::Heartbeat(name.clone(), node.last_heartbeat()));
        return released(silent.into_iter().chain(gone).collect());
    }
    // On a live node, the taint is an operator's only way to say that a vanished pod has stopped.
    let is_vouched = world.machine(&name).is_some_and(Machine::is_out_of_service);
    let is_abandoned = claim.instance >= group.wanted() && !instance.record.has_seen(claim.attempt);
    match gone {
        Some(gone) if (is_vouched || is_abandoned) && has_caught_up(instance, claim) => released(vec![gone]),
        _ => ClaimReview::default(),
    }
}

/// Whether the claimed node has been alive for long enough to have stopped a pod that vanished.
pub fn has_caught_up(instance: &InstanceView, claim: &Claim) -> bool {
    let (cx, group) = (instance.cx, instance.group);
    let Some(claimed) = cx.job.claimed_since(group.name, claim) else { return false };
    let noticed = group.departure(claim.instance).map_or(claimed, |gone| gone.at.max(claimed));
    let wait = KUBELET_CATCH_UP.saturating_add(group.target.map_or(Duration::ZERO, TaskGroup::grace_period));
    let node = cx.world.node(&claim.node.as_str().into()).filter(|node| node.is_settled());
    node.is_some_and(|node| cx.now.poll_deadline(noticed.max(node.since) + wait))
}

/// The claim has no pod: either that is yet to be created, or it went without a trace. Both times the instance
/// may start on the claimed node only, whose one kubelet sees the old pod go before it sees the new one come.
pub(super) fn restore<'a>(instance: &InstanceView, claim: &Claim, target: &TaskGroup) -> Step<'a> {
    let is_name_free =
        instance.cx.world.pods.get(&instance.group.pod_key(claim.instance, claim.attempt)).is_none();
    if is_name_free && !instance.record.has_seen(claim.attempt) {
        Step::Start(Start::ClaimedPod(claim.clone()))
    } else if is_name_free && has_caught_up(instance, claim) {
        Step::Start(Start::ClaimAgain(claim.clone()))
    } else {
        Step::Wait(bound_to_node(instance, claim, target))
    }
}

pub fn bound_to_node(instance: &InstanceView, claim: &Claim, target: &TaskGroup) -> Wait {
    let at_home = homes::wait(instance, target, "it starts there once that node has been Ready for a while");
    at_home.unwrap_or_else(|| {
        let message = format!(
            "nothing shows that it has stopped on node {}, so it can start only there, once that node has been \
             Ready for a while; {HOW_TO_RELEASE}",
            claim.node
        );
        Wait::new(WaitReason::AtMostOne, message)
    })
}

pub(super) fn may_be_running(instance: &InstanceView, own: Attempt, target: &TaskGroup) -> Wait {
    let at_home = homes::wait(instance, target, "that node is Down").filter(|_| own.is_on_down_node());
    at_home.unwrap_or_else(|| {
        Wait::new(WaitReason::AtMostOne, format!("{own} may still be running; {HOW_TO_RELEASE}"))
    })
}
