//! Decides how an instance's step is taken: with which template, in whose turn, and which pod goes first.

use std::time::Duration;

use drover_api::{Claim, WaitReason};

use super::{Obstacle, Scheduler, Watch, launch::Purpose, placement::Request};
use crate::{
    reconcile::{
        Attempt, Cause, InstanceId, InstanceView, Membership, PodState, Start, Stop, Wait, at_most_one,
        availability::{Availability, Change},
        homes,
        restarts::{self, Remedy},
        stop::{self, Progress},
    },
    spec::{Policy, TaskGroup},
    writes::{Confirm, Lane},
};

/// How long kube-scheduler may refuse a pod before it is moved. Its refusals are often brief, while a
/// volume is bound or its own cache catches up.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(5);
/// The longest pause between two tries to get an at-most-one pod past kube-scheduler.
const SLOWEST_MOVE: Duration = Duration::from_secs(300);

enum Turn {
    Granted,
    Awaited,
    /// No change to the other instances would help.
    Denied,
}

impl<'a> Scheduler<'_, 'a> {
    pub(super) fn start(&mut self, start: &Start) {
        let instance = self.instance;
        match start {
            Start::Pod => {
                if let Some(&preferred) = self.templates_for_gap().first()
                    && self.needs_quota(preferred)
                    && self.fits(preferred, &Request::default())
                {
                    // A pod counts against a quota until its object is gone, which takes a kubelet or force.
                    self.scheduled.stops.extend(
                        instance.all(PodState::Lost).map(|lost| Stop::by_force(lost, Cause::InTheWay)),
                    );
                }
                self.fill(Purpose::Fill, &Request::default());
            }
            Start::Claim => self.fill(Purpose::Claim, &Request::default()),
            Start::ClaimedPod(claim) => self.restore(claim, Purpose::ClaimedPod(claim)),
            Start::ClaimAgain(claim) => self.restore(claim, Purpose::Claim),
        }
    }

    fn restore(&mut self, claim: &Claim, purpose: Purpose) {
        let (instance, is_first_pod) = (self.instance, matches!(purpose, Purpose::ClaimedPod(_)));
        let there = Request { only: Some(claim.node.as_str().into()), ..Request::default() };
        let gone = || Confirm::PodGone(instance.group.pod_key(claim.instance, claim.attempt), None);
        self.fill(purpose, &there);
        if self.scheduled.under_way.is_some() {
            if !is_first_pod {
                self.scheduled.confirms.push(gone());
            }
        } else if self.scheduled.waits.iter().any(|wait| wait.reason == WaitReason::PodRefused)
            || (is_first_pod && self.fits(self.target, &there))
        {
            // It waits for something other than its node, and has said so.
        } else if is_first_pod && at_most_one::has_caught_up(instance, claim) {
            self.scheduled.is_claim_released = true;
            self.scheduled.confirms.push(gone());
        } else {
            self.scheduled.waits.push(at_most_one::bound_to_node(instance, claim, self.target));
        }
    }

    /// Launches the first template that can be launched.
    fn fill(&mut self, purpose: Purpose, request: &Request) {
        let (instance, now) = (self.instance, self.instance.cx.now);
        for template in self.templates_for_gap() {
            self.launch(template, purpose, request);
            // Another template is no way around a delay that the instance's own failures have earned.
            if self.scheduled.under_way.is_some()
                || instance.failure_of(template).is_some_and(|(_, retry)| !now.poll_deadline(retry.due))
                || instance.awaits_quota(&template.hash)
            {
                return;
            }
        }
        if instance.group.has_failed_instances()
            || (instance.group.fallback.is_some() && matches!(self.turn_to_update(), Turn::Awaited))
        {
            self.blocked_by(Obstacle::TurnToUpdate);
        }
    }

    /// The one rule for which version an instance without a live pod gets, in order of preference. A failover is
    /// no time to try a version that may be broken, and neither is a rollout that is already at its limit.
    fn templates_for_gap(&self) -> Vec<&'a TaskGroup> {
        let (instance, group, target) = (self.instance, self.instance.group, self.target);
        let is_first = instance.pods.is_empty() && instance.record.next_attempt == 0;
        let Some(stable) = group.fallback else {
            // A first template has failed, and no pod shows that it can work.
            let is_hopeless = is_first && group.has_failed_instances() && self.others.updated == 0;
            return if is_hopeless { Vec::new() } else { vec![target] };
        };
        // It comes from the spec, by scaling up say, and replaces nothing.
        let is_new = instance.pods.is_empty()
            && group
                .departure(instance.id.index)
                .is_none_or(|gone| gone.generation != group.cx.job.meta.generation);
        let has_turn = matches!(self.turn_to_update(), Turn::Granted);
        if group.canaries > 0 || ((is_new || !has_turn) && self.has_target_ever_failed()) {
            return vec![stable];
        }
        if is_new {
            return vec![target];
        }
        // If the latest pod was deleted, older ones have had their replacement. To act on them again would undo
        // the update each time.
        let is_latest = |pod: &Attempt| !instance.record.has_seen(pod.number().saturating_add(1));
        let has_fallen =
            instance.pods.last().is_some_and(|last| is_latest(last) && last.state != PodState::Leaving)
                || instance.failure_of(target).is_some();
        let is_interrupted = has_fallen
            && instance
                .pods
                .iter()
                .any(|pod| pod.runs(stable) && matches!(pod.state, PodState::Lost | PodState::Ended));
        if is_interrupted || !has_turn { vec![stable, target] } else { vec![target, stable] }
    }

    /// In this version or, since an edit elsewhere mends nothing, in an earlier one.
    fn has_target_ever_failed(&self) -> bool {
        let deployment = &self.instance.cx.deployment;
        let mut earlier =
            deployment.failed_before.iter().filter_map(|parsed| parsed.group(self.instance.group.name));
        deployment.has_failed || earlier.any(|earlier| earlier.hash == self.target.hash)
    }

    /// Whether the instance may get a pod of the target. A version that has failed is only ever tried again
    /// where its pod has just failed.
    fn turn_to_update(&self) -> Turn {
        let (instance, target, deployment) = (self.instance, self.target, &self.instance.cx.deployment);
        if deployment.has_failed && !deployment.is_only_late {
            return if instance.failure_of(target).is_some() { Turn::Granted } else { Turn::Denied };
        }
        if deployment.is_paused || instance.lost_to_broken_node(target).is_some() {
            return Turn::Denied;
        }
        let has_turn = match instance.group.canaries {
            0 => self.has_turn(
                Change::Update,
                if deployment.is_only_late { 1 } else { target.policy.update.max_parallel },
            ),
            places => instance.has_canary(target) || usize::from(self.others.canaries) < places,
        };
        if has_turn { Turn::Granted } else { Turn::Awaited }
    }

    /// An instance that is already out of service for this change goes on. One that still serves takes its turn like
    /// any other, since it may have come to count as being replaced without having had one.
    fn has_turn(&self, change: Change, limit: usize) -> bool {
        let instance = self.instance;
        let is_serving = instance.head().is_some_and(|head| head.is_ready());
        let is_under_way = (!is_serving || instance.is_still_down)
            && instance.availability(change, self.target) == Availability::Replacing;
        // A stored turn does not say which limit it was granted under, and others may have come under the other.
        let Policy { update, migrate, .. } = self.target.policy;
        let limit =
            if instance.stored.is_taken_down { update.max_parallel.max(migrate.max_parallel) } else { limit };
        is_under_way || self.others.has_room(change, limit, is_serving)
    }

    /// Whether it is the turn of a pod that must move or restart. If not, the instance waits for that.
    fn claim_turn(&mut self, pod: Attempt) -> bool {
        let Policy { update, migrate, .. } = self.target.policy;
        let may_move = pod.must_move && self.has_turn(Change::Migration, migrate.max_parallel);
        let may_restart =
            pod.is_stale() && (!pod.is_ready() || self.has_turn(Change::Update, update.max_parallel));
        if may_move || may_restart {
            return true;
        }
        if pod.must_move {
            self.blocked_by(Obstacle::TurnToMigrate);
        }
        if pod.is_stale() {
            self.blocked_by(Obstacle::TurnToRestart);
        }
        false
    }

    pub(super) fn replace(&mut self, head: Attempt<'a>) {
        let (instance, target) = (self.instance, self.target);
        if let Some(stable) = instance.missing_stable_pod(head) {
            // A canary never stands in for its instance.
            match instance.stable_pods().next_back() {
                Some(old) if !self.claim_turn(old) || self.restart_in_place(old, stable) => {}
                old => self.start_beside(old.unwrap_or(head), stable),
            }
            return;
        }
        // A pod that has begun to make way would come back into the catalog if it got a canary now.
        let is_making_way = instance.stored.is_taken_down && (head.is_stale() || head.must_move);
        if !head.runs(target) && !instance.all(PodState::Live).any(|pod| instance.is_canary(pod)) {
            match self.turn_to_update() {
                Turn::Granted if instance.group.canaries > 0 && is_making_way => {}
                Turn::Granted if instance.group.canaries > 0 => self.start_beside(head, target),
                Turn::Granted => self.succeed(head, target),
                Turn::Awaited => self.blocked_by(Obstacle::TurnToUpdate),
                Turn::Denied => {}
            }
        }
        if self.scheduled.under_way.is_some() {
            return;
        }
        let own = instance.template_of(head, target);
        if self.claim_turn(head) && !self.restart_in_place(head, own) {
            return self.succeed(head, own);
        }
        // The pod that a successor has yet to take over from must not be left with credentials that have run out.
        let serving = instance.all(PodState::Live).find(|pod| pod.is_ready() && pod.is_stale());
        if let Some(old) = serving.filter(|_| !head.is_ready())
            && self.has_turn(Change::Update, target.policy.update.max_parallel)
        {
            self.restart_in_place(old, instance.template_of(old, target));
        }
        if self.scheduled.under_way.is_none() {
            self.reschedule(head, own);
        }
    }

    /// For a pod whose turn it is. Returns false if it must be replaced instead.
    fn restart_in_place(&mut self, pod: Attempt<'a>, own: &'a TaskGroup) -> bool {
        match restarts::remedy(pod, own) {
            Remedy::Replacement => return false,
            // A silent kubelet would not restart it.
            Remedy::Restart(record) if !pod.is_on_unwell_node() => {
                self.scheduled.actions.push(restarts::grant(self.instance, pod, record));
                self.scheduled.under_way = Some(own);
            }
            Remedy::Restart(_) | Remedy::Patience => {}
        }
        true
    }

    fn start_beside(&mut self, old: Attempt<'a>, new: &'a TaskGroup) {
        if self.instance.cx.may_overlap(new) {
            return self.launch(new, Purpose::Succeed(old), &Request::beside(old.pod));
        }
        let message = "a canary cannot run beside a pod that writes to the same volume: remove update.canary";
        self.scheduled.waits.push(Wait::new(WaitReason::Unplaceable, message));
    }

    /// Starts the new pod beside the old one where that is possible and safe. Otherwise stops the old one.
    fn succeed(&mut self, old: Attempt<'a>, new: &'a TaskGroup) {
        if self.wait_out_failure(self.instance.failure_of(new).as_ref())
            || self.wait_out_refusal(new, Lane::Bulk)
        {
            return;
        }
        let beside = Request::beside(old.pod);
        if self.instance.cx.starts_first(new) && self.fits(new, &beside) {
            self.launch(new, Purpose::Succeed(old), &beside);
        } else if self.stop_for(old, new, Cause::MakesWay) {
            self.scheduled.under_way = Some(new);
        }
    }

    /// Stops the old pod, but only if the new one would fit once it is gone and the API server would accept it.
    /// Returns whether so.
    fn stop_for(&mut self, old: Attempt<'a>, new: &'a TaskGroup, cause: Cause) -> bool {
        // A silent kubelet would not stop it, and the instance would be left with nothing.
        if old.pod.bound && !old.node.is_some_and(|node| node.is_settled()) {
            let message = format!("{old} is replaced once its node is steadily Ready");
            self.scheduled.waits.push(Wait::new(WaitReason::WaitingForNode, message));
            return false;
        }
        // The pod before it goes first, or that one would for a moment seem to be the instance's healthy pod.
        if cause == Cause::MakesWay
            && self.scheduled.stops.iter().any(|stop| stop.pod.state == PodState::Live)
        {
            return false;
        }
        let Some(guard) = self.guard_for_successor(old, new) else { return false };
        self.scheduled.is_taken_down = cause == Cause::MakesWay && !new.type_.is_batch();
        if !self.scheduled.is_taken_down || self.instance.stored.is_taken_down {
            self.scheduled.stops.push(Stop { guard, ..Stop::new(old, cause) });
        }
        true
    }

    /// A service's crashing pod is left to the kubelet until its replacement is due, in case it recovers.
    /// A batch pod is stopped at once, or it would go on using restarts that it does not have.
    fn reschedule(&mut self, head: Attempt<'a>, own: &'a TaskGroup) {
        let now = self.instance.cx.now;
        let Some(retry) = head.crashed_out(own, now).and_then(|_| head.retry(own, now)) else { return };
        if own.type_.is_batch() {
            self.scheduled.stops.push(Stop::new(head, Cause::CrashLoop));
        } else if let Some(wait) = retry.wait(head, now) {
            self.scheduled.waits.push(wait);
        } else if !head.is_ready() {
            self.stop_for(head, own, Cause::CrashLoop);
        }
    }

    pub(super) fn relocate(&mut self, head: Attempt<'a>) {
        let (instance, cx, target) = (self.instance, self.instance.cx, self.target);
        let is_stuck = cx.now.poll_deadline(head.pod.since + SCHEDULER_PATIENCE);
        self.watch(Watch::AllNodes);
        let elsewhere = Request { except: head.pod.node.clone(), ..Request::default() };
        if instance.record.claim.is_some() {
            // A pod that was never bound has never run, so it can simply be deleted. Each round waits as long as a
            // run of failures would, since no pod is left to carry the count.
            let pause = SLOWEST_MOVE.min(Duration::from_secs(u64::from(head.number()) * 5));
            if is_stuck
                && (!head.runs(target)
                    || (homes::of(instance, target).is_none() && self.fits(target, &elsewhere)))
                && cx.now.poll_deadline(head.pod.since + pause)
            {
                self.scheduled.stops.push(Stop::new(head, Cause::InTheWay));
            }
            return;
        }
        let own = instance.template_of(head, target);
        let elsewhere = Request { except: elsewhere.except, ..Request::instead_of(head.pod) };
        let is_barred = self.remove_lost_neighbours(head, own);
        if is_stuck
            && !is_barred
            && instance.id.node.is_none()
            && head.pod.node.is_some()
            && self.fits(own, &elsewhere)
        {
            if self.needs_quota(own) {
                return self.scheduled.stops.push(Stop::new(head, Cause::InTheWay));
            }
            self.launch(own, Purpose::Relocate(head), &elsewhere);
        }
        if self.scheduled.under_way.is_none() {
            self.replace(head);
        }
    }

    /// kube-scheduler counts the group's pods on Down nodes against anti-affinity, even Terminating ones.
    /// Returns whether any of those is in the way of `head`.
    fn remove_lost_neighbours(&mut self, head: Attempt, own: &'a TaskGroup) -> bool {
        let (group, world) = (self.instance.group, self.instance.cx.world);
        let Some(node) = &head.pod.node else { return false };
        let mut is_barred = false;
        for pod in world.down_nodes.iter().flat_map(|down| world.pods_on(down)) {
            let Some(lost) = Attempt::new(world, pod)
                .filter(|lost| pod.owner == head.pod.owner && lost.instance.group == group.name)
            else {
                continue;
            };
            if !self.placers.search(group, own).is_barred_by(node, pod) {
                continue;
            }
            is_barred = true;
            let id = InstanceId {
                index: lost.instance.index,
                node: self.instance.id.node.as_ref().and(pod.node.clone()),
            };
            let other = InstanceView::read(
                group,
                id.clone(),
                Membership::Idle,
                self.records.get(&id),
                &Default::default(),
            );
            if let Progress::Withdrawing { deletion: Some(deletion), .. } =
                stop::advance(&other, Stop::by_force(lost, Cause::InTheWay))
            {
                self.scheduled.actions.push(*deletion);
            }
        }
        is_barred
    }
}
