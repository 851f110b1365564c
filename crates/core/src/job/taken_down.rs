//! Remembers the instances that Drover stops for an update, a restart or a migration.
//!
//! Each counts against `maxParallel` until it is healthy again, whatever keeps it down. It may have no pod to
//! show for that, so it is stored in the Job's status before its pod is stopped.

use std::collections::BTreeSet;

use drover_api::{GroupStatus, WaitReason};

use super::{
    group::GroupPlanner,
    instances::InstanceSet,
    roster::Roster,
    slot::{Attempt, Slot},
};
use crate::{
    spec::TaskGroup,
    world::{NodeView, World},
};

#[derive(Debug, Default)]
pub struct TakenDown {
    /// What the status has, and what this plan will store.
    pub stored: InstanceSet,
    pub recorded: InstanceSet,
    /// The indexes of those that are not healthy, or that this plan stops.
    pub unavailable: BTreeSet<u16>,
}

impl TakenDown {
    pub fn read(before: Option<&GroupStatus>) -> Self {
        Self { stored: InstanceSet::read(before.map(|group| &group.taken_down)), ..Self::default() }
    }

    /// Returns whether that is stored already, so that the pod may go.
    pub fn add(&mut self, slot: &Slot) -> bool {
        self.recorded.insert(slot);
        self.unavailable.insert(slot.index);
        self.stored.contains(slot)
    }
}

impl<'a> GroupPlanner<'a, '_> {
    /// Carries over the instances that are still down, and those whose pod is still to be stopped.
    pub fn review_taken_down(&mut self, roster: &Roster<'a>, target: &TaskGroup) {
        let (cx, policy) = (self.cx, &target.policy);
        if target.type_.is_batch() {
            return;
        }
        // An update and a migration each wait out the rest of their own time.
        let time = match target.type_.is_per_node() {
            true => policy.update.min_healthy_time,
            false => policy.update.min_healthy_time.min(policy.migrate.min_healthy_time),
        };
        let is_due = |pod: Attempt| {
            pod.displaced || pod.is_stale() || !(pod.runs(&target.hash) || cx.course.has_failed)
        };
        for slot in roster.wanted.iter().chain(&roster.idle) {
            let is_stored = self.taken_down.stored.contains(slot);
            let makes_way = slot.head().is_none() && slot.stopping().is_some_and(is_due);
            if !(is_stored || makes_way) || is_given_up(cx.world, slot) {
                continue;
            }
            if !slot.is_healthy(time, cx.now) {
                self.taken_down.add(slot);
            } else if slot.head().is_some_and(is_due) {
                self.taken_down.recorded.insert(slot);
            }
        }
    }

    /// Says why an instance of a System Job holds up the others.
    pub fn show_held_up(&mut self, slot: &Slot) {
        self.waiting.add(WaitReason::WaitingForNode, slot.index, || {
            let node = slot.node.as_deref().unwrap_or_default();
            format!(
                "it is not healthy on node {node}, which takes no new pod, and counts against maxParallel until \
                 it is, or until that node is drained or deleted"
            )
        });
    }
}

/// Whether an operator has deleted or drained the node of a System instance, which will then never be healthy.
pub fn is_given_up(world: &World, slot: &Slot) -> bool {
    let Some(name) = &slot.node else { return false };
    let drain = world.node(name).and_then(NodeView::drain);
    world.machine(name).is_none() || drain.is_some_and(|drain| !drain.ignore_system_jobs)
}
