//! Plans one group: compares the instances that are wanted with the pods that exist.

use std::collections::BTreeMap;

use super::{
    Blueprint, Context, Draft,
    attempts::AttemptLog,
    cull::{Cause, cull},
    launch::Launcher,
    rollout::Rollout,
    slot::{Attempt, Slot, Standing},
    waiting::WaitList,
};
use crate::{
    api::{Claim, GroupStatus, WaitReason},
    plan::{
        action::{Action, Confirm, Lane, Note, Write},
        world::{Kind, Stage},
    },
};

pub struct GroupPlanner<'a, 'd> {
    pub cx: &'a Context<'a>,
    pub draft: &'d mut Draft,
    pub name: &'a str,
    /// The attempts that are safely stored, and those that this plan will store.
    recorded: AttemptLog,
    pub attempts: AttemptLog,
    pub claims: BTreeMap<u16, Claim>,
    pub waiting: WaitList,
    pub launcher: Launcher<'a>,
    /// Zero for a group that is no longer in the spec.
    pub count: u16,
}

/// `None` once a group has left the spec and nothing remains of it.
pub fn plan<'a>(
    cx: &'a Context<'a>,
    draft: &mut Draft,
    name: &'a str,
    pods: Vec<Attempt<'a>>,
) -> Option<GroupStatus> {
    let target = cx.recipe.group(name);
    let before = cx.status.groups.iter().find(|group| group.name == name);
    let recorded = AttemptLog::read(before.map_or(&[], |it| &it.attempts));
    let claims =
        before.filter(|_| target.is_none_or(Blueprint::is_at_most_one)).into_iter().flat_map(|it| &it.claims);
    let mut planner = GroupPlanner {
        cx,
        draft,
        name,
        attempts: recorded.clone(),
        recorded,
        claims: claims.map(|claim| (claim.instance, claim.clone())).collect(),
        waiting: WaitList::default(),
        launcher: Launcher::default(),
        count: target.map_or(0, |target| target.count),
    };
    let slots = planner.sort(pods);
    let (wanted, surplus) = slots.split_at(planner.count.into());
    for slot in surplus {
        planner.wind_down(slot, target);
    }
    let stable = target.and_then(|target| {
        let mut rollout = Rollout::new(cx, target, before, wanted);
        planner.run(wanted, &mut rollout);
        rollout.stable_template(wanted)
    });
    (target.is_some() || !slots.is_empty()).then(|| planner.report(&slots, target, stable.map(String::from)))
}

impl<'a> GroupPlanner<'a, '_> {
    /// A slot for every index that is wanted, then one for every other that has a pod or a claim.
    fn sort(&mut self, mut pods: Vec<Attempt<'a>>) -> Vec<Slot<'a>> {
        let indexes = (0..self.count).chain(self.claims.keys().copied());
        let mut slots: BTreeMap<_, Vec<_>> = indexes.map(|index| (index, Vec::new())).collect();
        pods.sort_by_key(Attempt::number);
        for attempt in pods {
            if attempt.pod.stage != Stage::Assumed {
                self.attempts.saw(attempt.instance.index, attempt.number());
            }
            slots.entry(attempt.instance.index).or_default().push(attempt);
        }
        for (&index, departure) in self.cx.job.departures.get(self.name).into_iter().flatten() {
            self.attempts.saw(index, departure.attempt);
        }
        slots.into_iter().map(|(index, attempts)| Slot { index, attempts }).collect()
    }

    fn wind_down(&mut self, slot: &Slot<'a>, target: Option<&Blueprint>) {
        let held = self.review_claim(slot, target).map(|claim| claim.attempt);
        for &attempt in &slot.attempts {
            // The claim must be released first, while the pod is still there to prove that it may be.
            if !(attempt.pod.has_ended() && held == Some(attempt.number())) {
                self.retire(attempt, Cause::Unwanted);
            }
        }
    }

    /// Gaps are filled before anything is updated, and a failover comes before a new instance.
    fn run(&mut self, wanted: &[Slot<'a>], rollout: &mut Rollout<'a>) {
        let target = rollout.target;
        let mut order: Vec<_> = wanted.iter().collect();
        order.sort_by_key(|slot| (!self.claims.contains_key(&slot.index), slot.stranded().is_none()));
        let mut outdated = Vec::new();
        for slot in order {
            let head =
                if target.is_at_most_one() { self.keep_one(slot, rollout) } else { self.keep(slot, rollout) };
            let Some(head) = head else { continue };
            self.show_refusal(slot.index, head);
            if let (Stage::Starting | Stage::Unready, Some(trouble)) = (head.pod.stage, &head.pod.trouble) {
                self.waiting.add(WaitReason::ContainerFailing, slot.index, || {
                    format!("{}: {trouble}", head.describe())
                });
            }
            if !head.runs(&target.hash) && head.pod.stage != Stage::Assumed {
                outdated.push((slot, head));
            }
        }
        // Replacing what is not serving costs nothing, so it comes first.
        outdated.sort_by_key(|(slot, head)| (head.is_ready(), slot.index));
        for (slot, head) in outdated {
            self.update(slot, head, rollout);
        }
    }

    /// Keeps an ordinary instance running. Returns the pod that stands for it, if that is settled.
    fn keep(&mut self, slot: &Slot<'a>, rollout: &mut Rollout<'a>) -> Option<Attempt<'a>> {
        let culled = cull(slot, rollout.target, self.cx.now);
        for &(attempt, cause) in &culled {
            self.retire(attempt, cause);
        }
        let Some(head) = slot.head() else {
            self.fill(slot, rollout);
            return None;
        };
        if culled.iter().any(|(attempt, _)| attempt.number() == head.number()) {
            return None;
        }
        self.unblock(slot, head, rollout.target).then_some(head)
    }

    /// Deletes a pod gracefully.
    pub fn retire(&mut self, attempt: Attempt, cause: Cause) {
        if attempt.standing != Standing::Leaving {
            self.draft.actions.extend(self.deletion(attempt, cause, false));
        }
    }

    /// Removes a pod's object without waiting for a kubelet that will not answer.
    pub fn remove(&mut self, attempt: Attempt, cause: Cause) {
        if !attempt.pod.forced {
            self.draft.actions.extend(self.deletion(attempt, cause, true));
        }
    }

    /// `None` until the pod's attempt is stored: once the pod is gone, nothing else remembers it.
    pub fn deletion(&self, attempt: Attempt, cause: Cause, force: bool) -> Option<Action> {
        if attempt.pod.stage == Stage::Assumed
            || !self.recorded.has_seen(attempt.instance.index, attempt.number())
        {
            return None;
        }
        let job = &self.cx.job.meta;
        let note = cause.explanation().map(|why| format!("Deleted {}: {why}.", attempt.describe()));
        let down = attempt.node.filter(|node| node.is_down());
        let lane = if down.is_some() { Lane::Urgent } else { Lane::Bulk };
        let action = Action::new(lane, Write::DeletePod { pod: attempt.pod.meta.clone(), force })
            .confirming((cause != Cause::Collected).then(|| Confirm::JobUnchanged(job.clone())))
            .confirming(down.map(|node| Confirm::Unchanged(Kind::Node, node.meta.clone())))
            .noting(note.map(|note| Note::normal(Kind::Job, job, "PodDeleted", &note)));
        Some(action)
    }

    fn report(
        self,
        slots: &[Slot],
        target: Option<&Blueprint>,
        stable_template: Option<String>,
    ) -> GroupStatus {
        let mut status = GroupStatus {
            name: self.name.to_owned(),
            desired: self.count.into(),
            stable_template,
            attempts: self.attempts.write(slots.last().map_or(0, |slot| slot.index.saturating_add(1))),
            claims: self.claims.into_values().collect(),
            waiting: self.waiting.into_status(),
            ..GroupStatus::default()
        };
        for slot in slots {
            let live: Vec<_> = slot.all(Standing::Live).filter(|it| it.pod.stage != Stage::Assumed).collect();
            status.replicas += u32::from(!live.is_empty());
            if slot.index < self.count {
                status.ready += u32::from(live.iter().any(Attempt::is_ready));
                status.updated += u32::from(
                    !live.is_empty() && live.iter().all(|it| target.is_some_and(|t| it.runs(&t.hash))),
                );
            }
        }
        status
    }
}
