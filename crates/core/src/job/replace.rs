//! Replaces a pod that still runs: one that is outdated, is stale, must leave its node, or keeps crashing.

use std::collections::BTreeSet;

use drover_api::WaitReason;

use super::{
    group::GroupPlanner,
    launch::{Launch, Purpose},
    rollout::Rollout,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{placement::Request, spec::TaskGroup, world::Stage};

impl<'a> GroupPlanner<'a, '_> {
    /// `standing` holds each instance whose pod is neither being created nor stopped by this plan.
    pub fn replace(
        &mut self,
        wanted: &[Slot<'a>],
        mut standing: Vec<(&Slot<'a>, Attempt<'a>)>,
        rollout: &mut Rollout<'a>,
    ) {
        let target = rollout.target;
        // An instance that has been given its turn keeps it. Then comes what costs nothing to replace, since
        // it is not serving or has to move anyway.
        let turns = &self.taken_down.stored;
        standing.sort_by_key(|(slot, head)| {
            (!turns.contains(slot), head.is_ready(), !head.displaced, slot.index)
        });
        let mut migrating = &self.migrating(wanted, target) | &self.taken_down.unavailable;
        let mut refreshing = &self.refreshing(wanted, target) | &self.taken_down.unavailable;
        self.taken_down.unavailable.iter().for_each(|&index| rollout.count_as_down(index));
        for (slot, head) in standing {
            let may_refresh =
                refreshing.contains(&slot.index) || refreshing.len() < target.policy.update.max_parallel;
            let has_canary = slot.all(Standing::Live).any(|it| rollout.is_canary(it));
            let is_due = !head.runs(&target.hash) && !has_canary && rollout.may_move(slot);
            let must_wait = head.displaced
                && !migrating.contains(&slot.index)
                && migrating.len() >= target.policy.migrate.max_parallel;
            let own = self.cx.versions.task_group(self.name, &head.instance.template).unwrap_or(target);
            let under_way = if let Some(stable) = rollout.missing_beside(slot, head) {
                // A canary never stands in for its instance. It is started again beside the new pod.
                self.succeed(slot, head, stable, true) == Launch::UnderWay
            } else if is_due
                && self.succeed(slot, head, target, rollout.is_on_probation()) == Launch::UnderWay
            {
                rollout.moves(slot.index);
                true
            } else if (head.displaced && !must_wait) || (head.is_stale() && may_refresh) {
                self.succeed(slot, head, own, false) == Launch::UnderWay
            } else {
                self.reschedule(slot, head, own);
                false
            };
            let is_down = self.taken_down.unavailable.contains(&slot.index);
            if is_down {
                rollout.count_as_down(slot.index);
            }
            if is_down || (under_way && head.displaced) {
                migrating.insert(slot.index);
            }
            if is_down || under_way {
                refreshing.insert(slot.index);
            }
        }
    }

    /// The instances that use up `update.maxParallel` while stale pods are replaced: those that are being
    /// replaced, and for however long, those that are not healthy. So bad content stops at that many.
    fn refreshing(&self, slots: &[Slot], target: &TaskGroup) -> BTreeSet<u16> {
        if !slots.iter().filter_map(Slot::head).any(|head| head.is_stale()) {
            return BTreeSet::new();
        }
        let (time, now) = (target.policy.update.min_healthy_time, self.cx.now);
        let is_busy = |slot: &&Slot| match slot.head() {
            _ if slot.failure_of(target, now).is_some() => true,
            None => slot.stopping().is_some() || self.filling.contains(&slot.index),
            Some(head) if head.is_stale() => !head.is_ready(),
            Some(head) => !head.is_healthy(time, now) || slot.all(Standing::Live).any(|it| it.is_stale()),
        };
        slots.iter().filter(is_busy).map(|slot| slot.index).collect()
    }

    /// The instances that use up `migrate.maxParallel`: those that are moving, and those that are not
    /// healthy for any other reason, since taking away one more would hurt just as much.
    fn migrating(&self, slots: &[Slot], target: &TaskGroup) -> BTreeSet<u16> {
        if !slots.iter().filter_map(Slot::head).any(|head| head.displaced) {
            return BTreeSet::new();
        }
        let (pace, now) = (target.policy.migrate, self.cx.now);
        let is_busy = |slot: &&Slot| match slot.head() {
            None => slot.stopping().is_some() || self.filling.contains(&slot.index),
            Some(head) if head.displaced => false,
            Some(head) if head.is_healthy(pace.min_healthy_time, now) => {
                slot.all(Standing::Live).any(|it| it.displaced)
            }
            Some(head) => !now.poll_deadline(head.pod.first_seen + pace.healthy_deadline),
        };
        slots.iter().filter(is_busy).map(|slot| slot.index).collect()
    }

    /// Starts the new pod beside the old one where that is possible and safe. Otherwise stops the old one.
    fn succeed(
        &mut self,
        slot: &Slot<'a>,
        old: Attempt<'a>,
        new: &'a TaskGroup,
        must_overlap: bool,
    ) -> Launch {
        let beside = Request { replacing: Some(old.pod), ..Request::default() };
        let overlaps = if must_overlap {
            new.may_overlap(self.cx)
        } else {
            new.starts_first(self.cx) && self.fits(new, beside)
        };
        if overlaps {
            self.launch(slot, new, Purpose::Succeed(old), beside)
        } else if must_overlap {
            let message =
                "a canary cannot run beside a pod that writes to the same volume: remove update.canary";
            self.waiting.add(WaitReason::Unplaceable, slot.index, || message.to_owned());
            Launch::Blocked
        } else {
            self.stop_for(slot, old, new, Cause::MakesWay)
        }
    }

    /// Stops the old pod, but only if the new one would fit once it is gone and the API server would accept it.
    fn stop_for(&mut self, slot: &Slot<'a>, old: Attempt<'a>, new: &'a TaskGroup, cause: Cause) -> Launch {
        // A silent kubelet would not stop it, and the instance would be left with nothing.
        if old.pod.bound && !old.node.is_some_and(|node| node.is_settled()) {
            let message = || format!("{} is replaced once its node is steadily Ready", old.describe());
            self.waiting.add(WaitReason::WaitingForNode, slot.index, message);
            return Launch::Blocked;
        }
        let Some(guard) = self.rehearse(slot, old, new) else { return Launch::Blocked };
        if cause == Cause::MakesWay && !new.type_.is_batch() && !self.taken_down.add(slot) {
            self.draft.awaits_record = true;
        } else {
            self.retire_if(old, cause, guard);
        }
        Launch::UnderWay
    }

    /// A service's crashing pod is left to the kubelet until its replacement is due, in case it recovers.
    /// A batch pod is stopped at once, or it would go on using restarts that it does not have.
    fn reschedule(&mut self, slot: &Slot<'a>, head: Attempt<'a>, task_group: &'a TaskGroup) {
        let now = self.cx.now;
        let Some(retry) = head.crashed_out(task_group, now).and(head.retry(task_group, now)) else { return };
        if task_group.type_.is_batch() {
            self.retire(head, Cause::CrashLoop);
        } else if self.is_due(head, &retry) && head.pod.stage != Stage::Ready {
            self.stop_for(slot, head, task_group, Cause::CrashLoop);
        }
    }
}
