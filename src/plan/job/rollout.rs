//! Paces the replacement of outdated pods, and says which template a gap is filled with.
//!
//! Nothing about a rollout is stored but the stable template. Which instances are mid-update is read off
//! their pods, so a new leader carries on where the last one was.

use std::collections::BTreeSet;

use super::{
    Blueprint, Context,
    cull::Cause,
    group::GroupPlanner,
    launch::{Launch, Purpose},
    slot::{Attempt, Slot, Standing},
};
use crate::{
    api::{GroupStatus, WaitReason},
    plan::{
        placement::Request,
        world::{Stage, TemplateHash},
    },
};

pub struct Rollout<'a> {
    pub target: &'a Blueprint,
    stable: Option<TemplateHash>,
    /// The stable template, if it is not the target and its version is still stored.
    fallback: Option<&'a Blueprint>,
    /// The instances that use up `maxParallel`.
    moving: BTreeSet<u16>,
}

impl<'a> Rollout<'a> {
    pub fn new(
        cx: &Context<'a>,
        target: &'a Blueprint,
        before: Option<&GroupStatus>,
        slots: &[Slot],
    ) -> Self {
        let stable = before.and_then(|it| it.stable_template.as_deref()).map(TemplateHash::from);
        let fallback = stable.as_ref().filter(|hash| **hash != target.hash);
        let fallback = fallback.and_then(|hash| cx.versions.blueprint(&target.group.name, hash));
        let under_way =
            slots.iter().flat_map(|slot| &slot.attempts).any(|attempt| !attempt.runs(&target.hash));
        let is_moving = |slot: &&Slot| match slot.head() {
            Some(head) if head.runs(&target.hash) => {
                !head.is_healthy(target.min_healthy_time(), cx.now)
                    || slot.all(Standing::Live).any(|it| !it.runs(&target.hash))
            }
            None if slot.stopping().is_some_and(|it| !it.runs(&target.hash)) => true,
            _ => slot.failure_of(&target.hash).is_some(),
        };
        let moving = slots.iter().filter(|_| under_way).filter(is_moving).map(|slot| slot.index).collect();
        Self { target, stable, fallback, moving }
    }

    fn may_move(&self, index: u16) -> bool {
        self.moving.contains(&index) || self.moving.len() < self.target.max_parallel()
    }

    pub fn moves(&mut self, index: u16) {
        self.moving.insert(index);
    }

    /// The templates to fill a gap with, in order of preference. A failover is no time to try a version
    /// that may be broken, and neither is a rollout that is already at its limit.
    pub fn choices(&self, slot: &Slot, is_new: bool) -> Vec<&'a Blueprint> {
        let Some(stable) = self.fallback.filter(|_| !is_new) else { return vec![self.target] };
        let interrupted = slot.attempts.iter().any(|attempt| {
            attempt.runs(&stable.hash) && matches!(attempt.standing, Standing::Lost | Standing::Ended)
        });
        if interrupted || !self.may_move(slot.index) {
            vec![stable, self.target]
        } else {
            vec![self.target, stable]
        }
    }

    /// The target becomes the stable template once it is all that runs, and all of it is ready.
    pub fn stable_template(&self, slots: &[Slot]) -> Option<TemplateHash> {
        let mut live = slots.iter().flat_map(|slot| slot.all(Standing::Live)).peekable();
        let proven = live.peek().is_some()
            && live.all(|attempt| attempt.runs(&self.target.hash) && attempt.is_ready());
        if proven { Some(self.target.hash.clone()) } else { self.stable.clone() }
    }
}

impl<'a> GroupPlanner<'a, '_> {
    /// Starts the new pod beside the old one where that is possible and safe. Otherwise stops the old one,
    /// but only if the new one would fit in its place and the API server would accept it.
    pub fn update(&mut self, slot: &Slot<'a>, old: Attempt<'a>, rollout: &mut Rollout<'a>) {
        if !rollout.may_move(slot.index) {
            return;
        }
        let (target, cx) = (rollout.target, self.cx);
        let beside = Request { replacing: Some(old.pod), ..Request::default() };
        let may_overlap = !target.is_at_most_one() && !target.is_exclusive(cx.world, &cx.owner.job);
        let outcome = if may_overlap && self.fits(target, beside) {
            self.launch(slot, target, Purpose::Update(old), beside)
        } else {
            self.stop_for(slot, old, target, Request { goes_first: true, ..beside })
        };
        if outcome != Launch::Blocked {
            rollout.moves(slot.index);
        }
    }

    fn stop_for(
        &mut self,
        slot: &Slot<'a>,
        old: Attempt<'a>,
        target: &'a Blueprint,
        request: Request,
    ) -> Launch {
        // A silent kubelet would not stop it, and the instance would be left with nothing.
        if old.pod.stage != Stage::Unschedulable && !old.node.is_some_and(|node| node.is_settled()) {
            let message = || format!("{} is updated once its node is steadily Ready", old.describe());
            self.waiting.add(WaitReason::WaitingForNode, slot.index, message);
            return Launch::Blocked;
        }
        let Some(rehearsal) = self.rehearse(slot, target, request) else { return Launch::Blocked };
        self.draft
            .actions
            .extend(self.deletion(old, Cause::Outdated, false).map(|delete| rehearsal.guard(delete)));
        Launch::UnderWay
    }
}
