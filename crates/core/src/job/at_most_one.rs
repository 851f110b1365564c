//! Instances that must never run twice: those with `disconnect.replace: false`, and those that keep data on
//! their node.
//!
//! The node is stored as a claim in the Job's status before the pod is created, and the instance starts
//! nowhere else until that claim is released. Only a kubelet's report that the pod has stopped releases
//! it, or an operator's word that the node is dead. A pod that merely disappears proves nothing.

use std::time::Duration;

use drover_api::{Claim, WaitReason, build};

use super::{
    cull::cull,
    group::GroupPlanner,
    launch::{Launch, Purpose},
    rollout::Rollout,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{
    object::{Machine, NodeName},
    placement::Request,
    spec::TaskGroup,
    world::{PodView, Stage},
    writes::Confirm,
};

/// How long, beyond the grace period, a live kubelet gets to notice that a pod is gone. After a cut,
/// its watch can take 50 s to recover.
pub const KUBELET_CATCH_UP: Duration = Duration::from_secs(60);

/// The longest pause between two tries to get a pod past kube-scheduler.
const SLOWEST_MOVE: Duration = Duration::from_secs(300);

const HOW_TO_RELEASE: &str =
    "if the node is dead, set forceDown on its Node or give it the out-of-service taint";

impl<'a> GroupPlanner<'a, '_> {
    /// Keeps an at-most-one instance running. Returns its pod, if that is live.
    pub fn keep_one(&mut self, slot: &Slot<'a>, rollout: &mut Rollout<'a>) -> Option<Attempt<'a>> {
        let target = rollout.target;
        let claim = self.review_claim(slot, Some(target));
        let is_claimed =
            |attempt: &Attempt| claim.as_ref().is_some_and(|claim| claim.attempt == attempt.number());
        let ended =
            cull(slot, rollout, self.cx.now).into_iter().filter(|(_, cause)| *cause == Cause::Collected);
        let rivals = slot.attempts.iter().filter(|it| !it.pod.has_ended()).map(|&it| (it, Cause::Superseded));
        for (attempt, cause) in ended.chain(rivals).filter(|(attempt, _)| !is_claimed(attempt)) {
            self.retire(attempt, cause);
        }

        let Some(claim) = &claim else {
            self.start(slot, rollout, Purpose::Stake, Request::default());
            return None;
        };
        let Some(own) = slot.attempts.iter().copied().find(is_claimed) else {
            self.restore(slot, claim, rollout);
            return None;
        };
        match own.standing {
            Standing::Live if own.pod.stage == Stage::Unschedulable => self.move_unbound(own, target),
            Standing::Live => return Some(own),
            // The deletion's precondition fails if it has been bound in the meantime.
            Standing::Lost if !own.pod.bound => self.retire(own, Cause::InTheWay),
            Standing::Leaving if !own.is_on_down_node() => {
                self.waiting
                    .add(WaitReason::Stopping, slot.index, || format!("{} is stopping", own.describe()));
            }
            _ if own.is_on_down_node() && self.waits_for_home(slot.index, target, "that node is Down") => {}
            _ => self.waiting.add(WaitReason::AtMostOne, slot.index, || {
                format!("{} may still be running; {HOW_TO_RELEASE}", own.describe())
            }),
        }
        None
    }

    /// Releases the instance's claim if that is proven safe, and takes one for any pod that may be
    /// running without one. Returns the claim that holds.
    pub fn review_claim(&mut self, slot: &Slot<'a>, target: Option<&TaskGroup>) -> Option<Claim> {
        if let Some(claim) = self.claims.remove(&slot.index) {
            if !self.is_released(slot, &claim, target) {
                self.claims.insert(slot.index, claim.clone());
                return Some(claim);
            }
            self.attempts.saw(slot.index, claim.attempt);
        }
        // The group has just become at-most-one, or a deposed leader's write has landed.
        let target = target.filter(|target| target.is_at_most_one(self.cx.settings))?;
        let running = slot.attempts.iter().filter(|attempt| {
            !attempt.pod.has_stopped()
                && !is_written_off(attempt)
                && !attempt
                    .pod
                    .node
                    .as_ref()
                    .is_some_and(|node| self.is_left_behind(target, slot.index, attempt.number(), node))
        });
        let running = running.max_by_key(|it| (it.standing == Standing::Live, it.is_ready(), it.number()))?;
        let claim = build!(Claim {
            instance: slot.index,
            node: running.pod.node.as_deref()?.to_owned(),
            attempt: running.number(),
        });
        self.claims.insert(slot.index, claim.clone());
        Some(claim)
    }

    /// Whether an attempt can only be writing data that its instance has left, on a node that may never answer.
    fn is_left_behind(&self, target: &TaskGroup, index: u16, attempt: u32, node: &NodeName) -> bool {
        let has_left =
            self.is_released_attempt(index, attempt) || self.homes.of(index).is_some_and(|home| home != node);
        has_left
            && !target.is_never_replaced()
            && !self.cx.world.node(node).is_some_and(|node| node.is_settled())
    }

    fn is_released(&mut self, slot: &Slot, claim: &Claim, target: Option<&TaskGroup>) -> bool {
        let (cx, name) = (self.cx, NodeName::from(claim.node.as_str()));
        let own = slot.attempts.iter().copied().find(|attempt| attempt.number() == claim.attempt);
        let departure = cx.departure(self.name, slot.index).filter(|it| it.attempt == claim.attempt);
        let is_kept =
            cx.world.pods.get(&self.pod_key(slot.index, claim.attempt)).is_some_and(PodView::is_kept);
        if own.map_or(is_kept || departure.is_some_and(|it| it.stopped), |own| own.pod.has_stopped())
            || target.is_some_and(|target| self.is_left_behind(target, slot.index, claim.attempt, &name))
        {
            return true;
        }
        let gone = own.is_none().then(|| Confirm::PodGone(self.pod_key(slot.index, claim.attempt), None));
        if cx.world.node(&name).is_some_and(|node| node.status.confirmed_dead) {
            // The object goes first, or the kubelet would start the pod again if the machine ever booted.
            if let Some(own) = own.filter(|own| !own.pod.forced) {
                self.remove(own, Cause::Dead);
                return false;
            }
            let heartbeat = cx.world.node(&name).and_then(|node| node.last_heartbeat());
            let silent = cx.world.heartbeat(&name).map(|_| Confirm::Heartbeat(name.clone(), heartbeat));
            self.draft.status_confirms.extend(silent.into_iter().chain(gone));
            return true;
        }
        // On a live node, the taint is an operator's only way to say that a vanished pod has stopped.
        let vouched = cx.world.machine(&name).is_some_and(Machine::is_out_of_service);
        let abandoned = slot.index >= self.count && !self.attempts.has_seen(slot.index, claim.attempt);
        let released = own.is_none() && (vouched || abandoned) && self.has_caught_up(claim, target);
        self.draft.status_confirms.extend(gone.filter(|_| released));
        released
    }

    /// Whether the claimed node has been alive for long enough to have stopped a pod that vanished.
    fn has_caught_up(&self, claim: &Claim, target: Option<&TaskGroup>) -> bool {
        let cx = self.cx;
        let Some(claimed) = cx.job.claimed_since(self.name, claim) else { return false };
        let noticed = cx.departure(self.name, claim.instance).map_or(claimed, |it| it.at.max(claimed));
        let wait = KUBELET_CATCH_UP.saturating_add(target.map_or(Duration::ZERO, TaskGroup::grace_period));
        let node = cx.world.node(&claim.node.as_str().into()).filter(|node| node.is_settled());
        node.is_some_and(|node| cx.now.poll_deadline(noticed.max(node.since) + wait))
    }

    /// The claim has no pod: either that is yet to be created, or it went without a trace. Both times
    /// the instance may start on the claimed node only, whose one kubelet sees the old pod go before it
    /// sees the new one come.
    fn restore(&mut self, slot: &Slot<'a>, claim: &Claim, rollout: &mut Rollout<'a>) {
        let node = NodeName::from(claim.node.as_str());
        let there = Request { only: Some(&node), ..Request::default() };
        let vanished = self.attempts.has_seen(slot.index, claim.attempt);
        let gone = Confirm::PodGone(self.pod_key(slot.index, claim.attempt), None);
        let name_is_taken = self.cx.world.pods.get(&self.pod_key(slot.index, claim.attempt)).is_some();
        if name_is_taken {
            self.draft.needs_room = true;
        } else if !vanished {
            if self.start(slot, rollout, Purpose::Redeem(claim), there) == Launch::UnderWay
                || self.fits(rollout.target, there)
            {
                return;
            }
            if self.has_caught_up(claim, Some(rollout.target)) {
                self.attempts.saw(slot.index, claim.attempt);
                self.claims.remove(&slot.index);
                return self.draft.status_confirms.push(gone);
            }
        } else if self.has_caught_up(claim, Some(rollout.target))
            && self.start(slot, rollout, Purpose::Stake, there) == Launch::UnderWay
        {
            return self.draft.status_confirms.push(gone);
        }
        if self.waits_for_home(
            slot.index,
            rollout.target,
            "it starts there once that node has been Ready for a while",
        ) {
            return;
        }
        self.waiting.add(WaitReason::AtMostOne, slot.index, || {
            format!(
                "nothing shows that it has stopped on node {node}, so it can start only there, once that node \
                 has been Ready for a while; {HOW_TO_RELEASE}"
            )
        });
    }

    /// A pod that was never bound has never run, so it can simply be deleted.
    fn move_unbound(&mut self, own: Attempt<'a>, target: &'a TaskGroup) {
        let elsewhere = Request { except: own.pod.node.as_ref(), ..Request::default() };
        let may_move = self.home_of(own.instance.index, target).is_none();
        if self.is_stuck(own) && (!own.runs(&target.hash) || (may_move && self.fits(target, elsewhere))) {
            // Each round waits as long as a run of failures would, since no pod is left to carry the count.
            let pause = SLOWEST_MOVE.min(Duration::from_secs(u64::from(own.number()) * 5));
            if self.cx.now.poll_deadline(own.pod.since + pause) {
                self.retire(own, Cause::InTheWay);
            }
        }
    }
}

/// Removed by force from a node that is confirmed dead, and held only by a finalizer.
fn is_written_off(attempt: &Attempt) -> bool {
    attempt.pod.forced && attempt.node.is_some_and(|node| node.status.confirmed_dead)
}
