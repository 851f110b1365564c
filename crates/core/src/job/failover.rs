//! Fills an instance that has no live pod, and keeps a lost original from blocking its own replacement.

use std::time::Duration;

use drover_api::WaitReason;

use super::{
    group::GroupPlanner,
    launch::{Launch, Purpose},
    rollout::{Gap, Rollout},
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{
    placement::Request,
    spec::TaskGroup,
    world::{Link, Stage},
};

/// How long kube-scheduler may refuse a pod before it is moved. Its refusals are often brief, while a
/// volume is bound or its own cache catches up.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(5);

impl<'a> GroupPlanner<'a, '_> {
    pub fn fill(&mut self, slot: &Slot<'a>, rollout: &mut Rollout<'a>) {
        let cx = self.cx;
        // An outdated pod may have been stopped to make room for its successor. Filling the gap before that
        // room is free could only bring the old version back, to be stopped again.
        let target = rollout.target;
        let is_awaited =
            |old: &Attempt| !old.runs(&target.hash) || old.is_stale() || !target.starts_first(cx);
        if let Some(stopping) = slot.stopping().filter(is_awaited) {
            return self
                .waiting
                .add(WaitReason::Stopping, slot.index, || format!("{} is stopping", stopping.describe()));
        }
        if let Some(lost) = slot.stranded().filter(|lost| lost.is_last_chance(target, cx.now)) {
            return self.waiting.add(WaitReason::AtMostOne, slot.index, || {
                format!(
                    "{} may still be running, and has no reschedule attempt left; it fails once its node is \
                     confirmed dead",
                    lost.describe()
                )
            });
        }
        if let Some(&preferred) = rollout.choices(slot, self.gap(slot)).first()
            && self.needs_quota(slot.index, preferred)
            && self.fits(preferred, Request::default())
        {
            // A pod counts against a quota until its object is gone, which takes a kubelet or force.
            for lost in slot.all(Standing::Lost) {
                self.remove(lost, Cause::InTheWay);
            }
        }
        self.start(slot, rollout, Purpose::Fill, Request::default());
    }

    fn gap(&self, slot: &Slot) -> Gap {
        let departure = self.cx.departure(self.name, slot.index);
        let is_latest = |it: &Attempt| !self.attempts.has_seen(slot.index, it.number().saturating_add(1));
        match slot.attempts.last() {
            None if self.attempts.next(slot.index) == 0 => Gap::First,
            None if departure.is_none_or(|it| it.generation != self.cx.job.meta.generation) => Gap::New,
            Some(last) if is_latest(last) && last.standing != Standing::Leaving => Gap::Fallen,
            _ => Gap::Vacated,
        }
    }

    /// Launches the first of the rollout's templates that can be launched.
    pub fn start(
        &mut self,
        slot: &Slot<'a>,
        rollout: &mut Rollout<'a>,
        purpose: Purpose,
        request: Request,
    ) -> Launch {
        for task_group in rollout.choices(slot, self.gap(slot)) {
            if self.launch(slot, task_group, purpose, request) == Launch::UnderWay {
                self.filling.insert(slot.index);
                if task_group.hash == rollout.target.hash {
                    rollout.moves(slot.index);
                }
                return Launch::UnderWay;
            }
            // Another template is no way around a delay that the instance's own failures have earned.
            let failure = slot.failure_of(task_group, self.cx.now);
            if failure.is_some_and(|(_, retry)| !self.cx.now.poll_deadline(retry.due))
                || self.awaits_quota(slot.index, &task_group.hash)
            {
                break;
            }
        }
        Launch::Blocked
    }

    /// Deals with whatever keeps `head` from starting. Returns whether it is still the instance's pod.
    pub fn unblock(&mut self, slot: &Slot<'a>, head: Attempt<'a>, target: &'a TaskGroup) -> bool {
        if !matches!(head.pod.stage, Stage::Starting | Stage::Unschedulable) {
            return true;
        }
        let cx = self.cx;
        let task_group = cx.versions.task_group(self.name, &head.instance.template).unwrap_or(target);
        if let Some(lost) = slot.stranded()
            && let Some(claim) = cx.world.single_writer_claim(task_group, &cx.owner.job)
        {
            // Not by force: the node may be alive and writing, and only Kubernetes' detach is safe.
            self.retire(lost, Cause::InTheWay);
            self.waiting.add(WaitReason::WaitingForVolume, slot.index, || {
                format!(
                    "{} holds the volume of claim {}; it waits for the volume to detach, or for the \
                     out-of-service taint on that node",
                    lost.describe(),
                    claim.name
                )
            });
            return true;
        }
        head.pod.stage != Stage::Unschedulable || !self.relocate(slot, head, task_group)
    }

    /// Notes kube-scheduler's refusal, and says whether it has stood for long enough to act on.
    pub fn is_stuck(&mut self, head: Attempt) -> bool {
        self.draft.needs_room = true;
        let why = head.pod.trouble.as_deref().unwrap_or("no reason given");
        self.waiting
            .add(WaitReason::Unschedulable, head.instance.index, || format!("{}: {why}", head.describe()));
        self.cx.now.poll_deadline(head.pod.since + SCHEDULER_PATIENCE)
    }

    fn relocate(&mut self, slot: &Slot<'a>, head: Attempt<'a>, task_group: &'a TaskGroup) -> bool {
        let (cx, stuck) = (self.cx, self.is_stuck(head));
        let Some(node) = &head.pod.node else { return false };
        let mut barred = false;
        for pod in cx
            .world
            .pods
            .linked(Link::Owner(cx.owner.clone()))
            .filter(|it| cx.world.down_node_of(it).is_some())
        {
            let Some(instance) = pod.instance.as_ref().filter(|it| it.group == self.name) else { continue };
            if self.placer(task_group).is_barred_by(node, pod) {
                // kube-scheduler counts a Terminating pod against anti-affinity.
                self.remove(Attempt::new(cx.world, pod, instance), Cause::InTheWay);
                barred = true;
            }
        }
        let elsewhere =
            Request { except: Some(node), replacing: Some(head.pod), goes_first: true, ..Request::default() };
        if barred || !stuck || slot.node.is_some() || !self.fits(task_group, elsewhere) {
            return false;
        }
        if self.needs_quota(slot.index, task_group) {
            self.retire(head, Cause::InTheWay);
            return true;
        }
        self.launch(slot, task_group, Purpose::Relocate(head), elsewhere) == Launch::UnderWay
    }
}
