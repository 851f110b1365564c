//! Plans one group: compares the instances that are wanted with the pods that exist.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use drover_api::{Claim, GroupStatus, JobType, WaitReason, build};

use super::{
    Context, Draft,
    attempts::AttemptLog,
    batch::Record,
    cull::cull,
    deadlines,
    homes::Homes,
    launch::Launcher,
    rollout::Rollout,
    roster::Roster,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
    taken_down::TakenDown,
    waiting::WaitList,
};
use crate::{
    spec::TaskGroup,
    world::{PodView, Stage, drain},
};

pub struct GroupPlanner<'a, 'd> {
    pub cx: &'a Context<'a>,
    pub draft: &'d mut Draft,
    pub name: &'a str,
    pub before: Option<&'a GroupStatus>,
    /// The attempts that are safely stored, and those that this plan will store.
    pub recorded: AttemptLog,
    pub attempts: AttemptLog,
    pub claims: BTreeMap<u16, Claim>,
    /// The homes that are safely stored, and those that this plan will store.
    pub stored_homes: Homes,
    pub homes: Homes,
    pub taken_down: TakenDown,
    /// Few plans need these, and finding them takes a look at every pod.
    pub namesakes: OnceCell<Vec<&'a PodView>>,
    pub waiting: WaitList,
    pub launcher: Launcher<'a>,
    /// The instances with no live pod that this plan is getting one for.
    pub filling: BTreeSet<u16>,
    /// Zero for a group that is suspended or no longer in the spec.
    pub count: u16,
}

/// `None` once a group has left the spec and nothing remains of it.
pub fn plan<'a>(
    cx: &'a Context<'a>,
    draft: &mut Draft,
    name: &'a str,
    pods: Vec<Attempt<'a>>,
) -> Option<GroupStatus> {
    let target = cx.course.parsed.group(name);
    let before = cx.status.groups.iter().find(|group| group.name == name);
    let recorded = AttemptLog::read(before.map_or(&[], |it| &it.attempts));
    let has_claims = target.is_none_or(|target| target.is_at_most_one(cx.settings));
    let claims = before.filter(|_| has_claims).into_iter().flat_map(|it| &it.claims);
    let homes = Homes::read(before.map_or(&[], |group| &group.homes));
    // A revert brings back a version's pods, not the count that it had then.
    let count = target.map_or(0, |target| cx.parsed.group(name).unwrap_or(target).count);
    let mut planner = GroupPlanner {
        cx,
        draft,
        name,
        before,
        attempts: recorded.clone(),
        recorded,
        claims: claims.map(|claim| (claim.instance, claim.clone())).collect(),
        stored_homes: homes.clone(),
        homes,
        taken_down: TakenDown::read(before),
        namesakes: OnceCell::new(),
        waiting: WaitList::default(),
        launcher: Launcher::default(),
        filling: BTreeSet::new(),
        count: if cx.suspended { 0 } else { count },
    };
    let mut roster = planner.roster(pods, target);
    planner.review_homes(&roster, target);
    let record =
        target.filter(|it| it.type_.is_batch()).map(|target| planner.record_outcomes(&mut roster, target));
    roster.surplus.iter().for_each(|slot| planner.wind_down(slot, target));
    let mut status = build!(GroupStatus { name: name.to_owned(), ..GroupStatus::default() });
    match target {
        Some(target) => planner.run(&roster, target, &mut status),
        None if roster.surplus.is_empty() && planner.homes.is_empty() && !cx.releases.name_group(name) => {
            return None;
        }
        None => {}
    }
    if let Some((target, record)) = target.zip(record) {
        planner.report_outcomes(&roster, (target, count), &record, &mut status);
    }
    Some(planner.report(&roster, target, status))
}

impl<'a> GroupPlanner<'a, '_> {
    fn wind_down(&mut self, slot: &Slot<'a>, target: Option<&TaskGroup>) {
        let held = self.review_claim(slot, target).map(|claim| claim.attempt);
        for &attempt in &slot.attempts {
            // The claim must be released first, while the pod is still there to prove that it may be.
            if !(self.must_go(attempt) || (attempt.pod.has_ended() && held == Some(attempt.number()))) {
                self.retire(attempt, Cause::Unwanted);
            }
        }
    }

    /// Gaps are filled before anything is replaced, and a failover comes before a new instance.
    fn run(&mut self, roster: &Roster<'a>, target: &'a TaskGroup, status: &mut GroupStatus) {
        let wanted = &roster.wanted;
        self.review_taken_down(roster, target);
        let mut rollout = Rollout::new(self.cx, target, self.before, roster, &self.taken_down.unavailable);
        let mut order: Vec<_> = wanted.iter().collect();
        order.sort_by_key(|slot| (!self.claims.contains_key(&slot.index), slot.stranded().is_none()));
        let mut standing = Vec::new();
        for slot in order {
            let head = match target.is_at_most_one(self.cx.settings) {
                true => self.keep_one(slot, &mut rollout),
                false => self.keep(slot, &mut rollout),
            };
            let Some(head) = head else { continue };
            if self.must_go(head) {
                if head.displaced {
                    self.taken_down.add(slot);
                }
                continue;
            }
            // A refusal stays on show while its pod is being tried again.
            if head.pod.stage == Stage::Assumed {
                self.show_refusal(slot.index, &head.instance.template);
            }
            self.show_trouble(head);
            standing.extend((head.pod.stage != Stage::Assumed).then_some((slot, head)));
        }
        self.replace(wanted, standing, &mut rollout);
        roster.idle.iter().for_each(|slot| self.leave_idle(slot, &rollout));
        if target.type_ == JobType::System
            && wanted.is_empty()
            && roster.idle.is_empty()
            && !self.cx.suspended
        {
            let explanation = self.placer(target).closed_nodes();
            self.draft.remark = Some(format!("group {}: {explanation}", self.name));
        }

        let stable = rollout.stable_template(wanted, !self.filling.is_empty());
        let is_proven = stable.as_ref() == Some(&target.hash);
        let failure = if is_proven { None } else { self.failure(roster, &rollout) };
        status.failed_on = if failure.is_some() || (self.cx.course.is_only_late && !is_proven) {
            deadlines::unhealthy(roster, &rollout).write()
        } else {
            rollout.failed_on.write()
        };
        self.draft.progress.push(rollout.progress(roster, stable.as_ref(), failure));
        if rollout.is_on_probation() {
            self.draft.catalog.canaries.insert(self.name.to_owned(), target.hash.clone());
        }
        status.stable_template = stable.map(String::from);
    }

    /// An instance on a node that takes no new pod keeps the pod that it has, unless that is of an abandoned
    /// version and may be why the node is not ready.
    fn leave_idle(&mut self, slot: &Slot<'a>, rollout: &Rollout<'a>) {
        let target = rollout.target;
        if rollout.held_up.contains(&slot.index) {
            self.show_held_up(slot);
        }
        for attempt in slot.all(Standing::Live).chain(slot.all(Standing::Lost)) {
            if self.must_go(attempt) {
                continue;
            }
            if attempt.is_on_unwell_node()
                && self.taken_down.stored.contains(slot)
                && rollout.is_abandoned(attempt)
            {
                self.retire(attempt, Cause::Abandoned);
            } else if attempt.standing == Standing::Live
                && (attempt.is_stale() || !attempt.runs(&target.hash))
            {
                let message = || format!("{} is replaced once its node takes new pods", attempt.describe());
                self.waiting.add(WaitReason::WaitingForNode, slot.index, message);
            }
        }
    }

    /// Keeps an ordinary instance running. Returns the pod that stands for it, if that is settled.
    fn keep(&mut self, slot: &Slot<'a>, rollout: &mut Rollout<'a>) -> Option<Attempt<'a>> {
        let head = slot.head();
        let mut culled = cull(slot, rollout, self.cx.now);
        for older in
            slot.all(Standing::Live).filter(|it| head.is_some_and(|head| it.number() < head.number()))
        {
            if self.must_go(older) {
                culled.retain(|(attempt, _)| attempt.number() != older.number());
            }
        }
        for &(attempt, cause) in &culled {
            self.retire(attempt, cause);
        }
        let Some(head) = head else {
            self.fill(slot, rollout);
            return None;
        };
        let is_culled = culled.iter().any(|(attempt, _)| attempt.number() == head.number());
        (!is_culled && self.unblock(slot, head, rollout.target)).then_some(head)
    }

    /// Stops the pod if its node's drain has reached its deadline or a person has asked, and says whether so.
    fn must_go(&mut self, attempt: Attempt) -> bool {
        let is_system = self.cx.parsed.spec.type_.is_per_node();
        let cause = match attempt.node {
            _ if attempt.standing != Standing::Live => return false,
            Some(node) if drain::is_overdue(node, is_system, self.cx.now) => Cause::Deadline,
            _ if attempt.pod.is_asked_to_stop => Cause::Requested,
            _ if self.is_released_attempt(attempt.instance.index, attempt.number()) => Cause::Released,
            _ => return false,
        };
        self.retire(attempt, cause);
        true
    }

    fn report_outcomes(
        &mut self,
        roster: &Roster,
        (target, count): (&'a TaskGroup, u16),
        record: &Record,
        status: &mut GroupStatus,
    ) {
        (status.completed, status.failed) = record.totals(count);
        status.outcomes = Some(record.write(target));
        status.desired = status.completed + status.failed;
        let is_interrupted = roster.idle.iter().any(|slot| !slot.attempts.is_empty());
        let has_nowhere_to_run =
            target.type_.is_per_node() && status.desired == 0 && roster.wanted.is_empty();
        let is_outstanding = if target.type_.is_per_node() {
            !roster.wanted.is_empty() || (self.cx.suspended && !self.has_finished(target))
        } else {
            status.desired < count.into()
        };
        self.draft.has_work_left |= is_interrupted || has_nowhere_to_run || is_outstanding;
        for slot in roster.idle.iter().filter(|slot| slot.head().is_none() && !slot.attempts.is_empty()) {
            let message = || format!("node {} takes no new pod", slot.node.as_deref().unwrap_or_default());
            self.waiting.add(WaitReason::WaitingForNode, slot.index, message);
        }
        if has_nowhere_to_run && !is_interrupted && !self.cx.suspended {
            let explanation = self.placer(target).closed_nodes();
            self.waiting.add(WaitReason::Unplaceable, 0, || explanation.to_string());
        }
    }

    fn report(self, roster: &Roster, target: Option<&TaskGroup>, mut status: GroupStatus) -> GroupStatus {
        let live = |slot: &Slot| slot.all(Standing::Live).filter(|it| it.pod.stage != Stage::Assumed).count();
        // A pod that stays on a node that takes no new one still counts.
        let counted = || roster.wanted.iter().chain(roster.idle.iter().filter(|slot| live(slot) > 0));
        for slot in counted() {
            let is_current = |it: Attempt| target.is_some_and(|target| it.runs(&target.hash));
            status.desired += 1;
            status.ready += u32::from(slot.all(Standing::Live).any(|it| it.is_ready()));
            status.updated += u32::from(live(slot) > 0 && slot.all(Standing::Live).all(is_current));
            self.draft.is_migrating |= slot.all(Standing::Live).any(|it| it.displaced);
            self.draft.is_refreshing |= slot.all(Standing::Live).any(|it| it.pod.is_stale());
            status.restarting += u32::from(slot.all(Standing::Live).any(|it| it.must_restart));
        }
        status.replicas = counted().chain(&roster.surplus).map(|slot| u32::from(live(slot) > 0)).sum();
        let highest = roster.all().map(|slot| slot.index.saturating_add(1)).max().unwrap_or(0);
        build!(GroupStatus {
            attempts: self.attempts.write(highest),
            claims: self.claims.into_values().collect(),
            homes: self.homes.write(),
            taken_down: self.taken_down.recorded.write(),
            waiting: self.waiting.into_status(),
            ..status
        })
    }
}
