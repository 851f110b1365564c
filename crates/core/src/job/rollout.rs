//! Paces the replacement of one group's outdated pods, and says which template a gap is filled with.
//!
//! Which instances are mid-update, and which are canaries, is read off their pods, so a new leader
//! carries on where the last one was.

use std::collections::BTreeSet;

use drover_api::GroupStatus;

use super::{
    Context,
    deployment::{Canaries, Progress},
    instances::InstanceSet,
    roster::Roster,
    slot::{Attempt, Slot, Standing},
    taken_down,
};
use crate::{object::TemplateHash, spec::TaskGroup};

/// Why an instance has no live pod.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Gap {
    /// It has never had one.
    First,
    /// It comes back from the spec, by scaling up say.
    New,
    /// The latest pod has ended, or is lost.
    Fallen,
    /// The latest pod was deleted, perhaps to make way for the target. Older pods that have ended or are
    /// lost have had their replacement; to act on them again would undo the update each time.
    Vacated,
}

pub struct Rollout<'a> {
    cx: &'a Context<'a>,
    pub target: &'a TaskGroup,
    stable: Option<TemplateHash>,
    /// The stable template, if it is not the target and its version is still stored.
    fallback: Option<&'a TaskGroup>,
    /// Only canaries may run the target, and they replace nothing.
    on_probation: bool,
    /// The instances that count against `limit`: the canaries, or those that are mid-update.
    moving: BTreeSet<u16>,
    limit: usize,
    /// The System instances that are not healthy since their turn came, on nodes that take no new pod.
    pub held_up: BTreeSet<u16>,
    /// While the deployment is Failed, the instances that it failed on.
    pub failed_on: InstanceSet,
    /// A first template has failed, and no pod shows that it can work.
    has_nothing_working: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        target: &'a TaskGroup,
        before: Option<&GroupStatus>,
        roster: &Roster,
        taken_down: &BTreeSet<u16>,
    ) -> Self {
        let slots = &roster.wanted;
        let mut stable = before.and_then(|it| it.stable_template.as_deref()).map(TemplateHash::from);
        // A version that comes while the group has no instances replaces nothing, so it is like a first one.
        if cx.course.is_new && target.count == 0 && !target.type_.is_per_node() {
            stable = stable.filter(|hash| *hash == target.hash);
        }
        let fallback = stable.as_ref().filter(|hash| **hash != target.hash);
        let fallback = fallback.and_then(|hash| cx.versions.task_group(&target.spec.name, hash));
        let under_way =
            slots.iter().flat_map(|slot| &slot.attempts).any(|attempt| !attempt.runs(&target.hash));
        let canaries = usize::from(target.spec.update.canary).min(slots.len());
        let on_probation = cx.course.holds_canaries && canaries > 0 && fallback.is_some();
        let is_moving = |slot: &&Slot| match slot.head() {
            Some(head) if head.runs(&target.hash) => {
                on_probation
                    || !head.is_healthy(target.policy.update.min_healthy_time, cx.now)
                    || slot.all(Standing::Live).any(|it| !it.runs(&target.hash))
            }
            Some(_) if on_probation && slot.all(Standing::Live).any(|it| it.runs(&target.hash)) => true,
            None if slot.stopping().is_some_and(|it| !it.runs(&target.hash)) => !on_probation,
            _ => slot.failure_of(target, cx.now).is_some(),
        };
        let moving = slots
            .iter()
            .filter(|_| under_way || on_probation)
            .filter(is_moving)
            .map(|slot| slot.index)
            .collect();
        let mut rollout = Self {
            cx,
            target,
            stable,
            fallback,
            on_probation,
            moving,
            limit: if on_probation { canaries } else { target.policy.update.max_parallel },
            held_up: BTreeSet::new(),
            failed_on: InstanceSet::read(
                before.filter(|_| cx.course.has_failed).map(|group| &group.failed_on),
            ),
            has_nothing_working: false,
        };
        rollout.has_nothing_working =
            !rollout.failed_on.is_empty() && !slots.iter().any(|slot| rollout.is_updated(slot));
        for slot in &roster.idle {
            if taken_down.contains(&slot.index) || rollout.may_have_broken_its_node(slot) {
                rollout.held_up.insert(slot.index);
            }
        }
        for index in taken_down | &rollout.held_up {
            rollout.count_as_down(index);
        }
        for slot in slots {
            if rollout.lost_to_broken_node(slot).is_some() {
                rollout.moving.insert(slot.index);
            }
        }
        rollout
    }

    /// A kubelet can take longer to report a broken node than a pod takes to count as healthy.
    fn may_have_broken_its_node(&self, slot: &Slot) -> bool {
        self.fallback.is_some()
            && !taken_down::is_given_up(self.cx.world, slot)
            && slot.attempts.last().is_some_and(|last| last.runs(&self.target.hash))
            && !self.is_updated(slot)
    }

    pub fn is_on_probation(&self) -> bool {
        self.on_probation
    }

    pub fn is_canary(&self, attempt: Attempt) -> bool {
        self.on_probation && attempt.runs(&self.target.hash)
    }

    /// Whether its template never proved itself, and is no longer wanted.
    pub fn is_abandoned(&self, attempt: Attempt) -> bool {
        !attempt.runs(&self.target.hash) && self.stable.as_ref().is_some_and(|stable| !attempt.runs(stable))
    }

    /// The stable template, if this canary's instance has no pod of it left that can stay.
    pub fn missing_beside(&self, slot: &Slot, head: Attempt) -> Option<&'a TaskGroup> {
        let is_covered =
            slot.all(Standing::Live).any(|it| !self.is_canary(it) && !it.displaced && !it.is_stale());
        self.fallback.filter(|_| self.is_canary(head) && !is_covered)
    }

    /// Whether the instance may get a pod of the target. A version that has failed is only ever tried again
    /// where its pod has just failed.
    pub fn may_move(&self, slot: &Slot) -> bool {
        let course = self.cx.course;
        if course.has_failed && !course.is_only_late {
            return slot.failure_of(self.target, self.cx.now).is_some();
        }
        let limit = if course.is_only_late && !self.on_probation { 1 } else { self.limit };
        self.lost_to_broken_node(slot).is_none()
            && (self.moving.contains(&slot.index) || self.moving.len() < limit)
    }

    /// Whether the target has failed in this version or, since an edit elsewhere mends nothing, in an earlier one.
    fn has_ever_failed(&self) -> bool {
        let mut earlier =
            self.cx.course.failed_before.iter().filter_map(|parsed| parsed.group(&self.target.spec.name));
        self.cx.course.has_failed || earlier.any(|earlier| earlier.hash == self.target.hash)
    }

    /// A new pod whose node has said that it is not ready until it went Down. If the pod is the cause, each
    /// further try would cost another node.
    pub fn lost_to_broken_node<'s>(&self, slot: &Slot<'s>) -> Option<Attempt<'s>> {
        self.fallback?;
        slot.all(Standing::Lost).find(|lost| {
            let machine = lost.pod.node.as_ref().and_then(|node| self.cx.world.machine(node));
            lost.runs(&self.target.hash) && machine.is_some_and(|machine| machine.facts.ready == Some(false))
        })
    }

    /// Counts an instance that Drover has taken down against `maxParallel`. Canaries take none down.
    pub fn count_as_down(&mut self, index: u16) {
        if !self.on_probation {
            self.moving.insert(index);
        }
    }

    pub fn moves(&mut self, index: u16) {
        self.moving.insert(index);
    }

    /// The templates to fill a gap with, in order of preference. A failover is no time to try a version
    /// that may be broken, and neither is a rollout that is already at its limit.
    pub fn choices(&self, slot: &Slot, gap: Gap) -> Vec<&'a TaskGroup> {
        let Some(stable) = self.fallback else {
            return if gap == Gap::First && self.has_nothing_working {
                Vec::new()
            } else {
                vec![self.target]
            };
        };
        let is_new = matches!(gap, Gap::First | Gap::New);
        if self.on_probation || ((is_new || !self.may_move(slot)) && self.has_ever_failed()) {
            return vec![stable];
        }
        if is_new {
            return vec![self.target];
        }
        let has_fallen = gap == Gap::Fallen || slot.failure_of(self.target, self.cx.now).is_some();
        let interrupted = has_fallen
            && slot.attempts.iter().any(|attempt| {
                attempt.runs(&stable.hash) && matches!(attempt.standing, Standing::Lost | Standing::Ended)
            });
        if interrupted || !self.may_move(slot) {
            vec![stable, self.target]
        } else {
            vec![self.target, stable]
        }
    }

    /// The target becomes the stable template once it is all that runs, and all of it is healthy. For a
    /// group's first template ready is enough, since there is nothing better to go back to.
    pub fn stable_template(&self, slots: &[Slot], is_filling: bool) -> Option<TemplateHash> {
        let (target, now) = (self.target, self.cx.now);
        // Scaling away the instances that a version failed on does not prove it.
        let has_failed = self.fallback.is_some() && !self.failed_on.is_empty();
        if target.type_.is_batch() || self.stable.as_ref() == Some(&target.hash) || has_failed {
            return self.stable.clone();
        }
        let time = self.stable.as_ref().map(|_| target.policy.update.min_healthy_time).unwrap_or_default();
        let mut live = slots.iter().flat_map(|slot| slot.all(Standing::Live)).peekable();
        let awaited =
            is_filling || slots.iter().any(|slot| slot.head().is_none() && self.moving.contains(&slot.index));
        let proven = !self.on_probation && !awaited && self.held_up.is_empty() && live.peek().is_some();
        let proven =
            proven && live.all(|attempt| attempt.runs(&target.hash) && attempt.is_healthy(time, now));
        if proven { Some(target.hash.clone()) } else { self.stable.clone() }
    }

    /// How far the group has come. `failure` is why it has missed a deadline, if it has.
    pub fn progress(
        &self,
        roster: &Roster,
        stable: Option<&TemplateHash>,
        failure: Option<String>,
    ) -> Progress {
        let (target, course) = (self.target, self.cx.course);
        let is_proven = stable == Some(&target.hash);
        // Scaling to zero is no way past a failure or a promotion.
        let is_held = match self.fallback {
            Some(_) => course.has_failed || (course.holds_canaries && target.spec.update.canary > 0),
            None => !self.failed_on.is_empty(),
        };
        let is_empty = roster.wanted.is_empty() && roster.idle.is_empty();
        let failed = roster.wanted.iter().chain(&roster.idle).filter(|slot| self.failed_on.contains(slot));
        let recovered = failed.filter(|slot| self.is_updated(slot)).count();
        Progress {
            is_complete: is_proven || (is_empty && !is_held),
            is_proven,
            canaries: self.canaries(&roster.wanted),
            failure,
            failed_on: self.failed_on.len(),
            recovered,
            reverts: target.spec.update.auto_revert,
        }
    }

    pub fn canaries(&self, slots: &[Slot]) -> Canaries {
        if !self.on_probation {
            Canaries::NotNeeded
        } else if slots.iter().filter(|slot| self.is_updated(slot)).count() < self.limit {
            Canaries::Pending
        } else if self.target.spec.update.auto_promote {
            Canaries::Promotable
        } else {
            Canaries::AwaitingWord
        }
    }

    /// Whether the instance's newest pod runs the target, and is healthy.
    pub fn is_updated(&self, slot: &Slot) -> bool {
        let time = self.target.policy.update.min_healthy_time;
        slot.head().is_some_and(|head| head.runs(&self.target.hash) && head.is_healthy(time, self.cx.now))
    }
}
