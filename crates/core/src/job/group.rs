//! Keeps the report of each of a group's instances, and plans again those that a change has touched.

use std::collections::{BTreeMap, BTreeSet};

use super::{INSTANCE_EFFORT, Input, Pass, pods::PodPlanner, roster};
use crate::{
    object::{Key, Target},
    reconcile::{
        self, Decision, GroupContext, InstanceId, InstanceView, Membership, Records, Step, restarts, spares,
        stop::{self, Progress},
    },
    schedule::{
        Budget, InstanceQueue, Line, Obstacle, Rank, Scheduled, Scheduler, Watch, placement::Placers,
    },
    status::{InstanceReport, Outstanding},
    time::{Alarms, earliest},
    world::PodChange,
    writes::{Capacity, Offer, Outbox, Write},
};

/// What the groups of a Job share during a pass.
pub struct Shared<'s, 'a> {
    pub input: &'s Input<'s>,
    pub placers: &'s mut Placers,
    pub pods: &'s mut PodPlanner,
    pub outbox: &'s mut Outbox<'a>,
    pub pass: &'s mut Pass,
    /// Some report is no longer what it was.
    pub has_changed: bool,
}

impl Shared<'_, '_> {
    fn has_effort_left(&self) -> bool {
        self.pass.effort + self.placers.effort < self.input.effort
    }
}

#[derive(Debug, Default)]
pub struct GroupPlanner {
    pub stored: Records,
    pub reports: BTreeMap<InstanceId, InstanceReport>,
    /// The sum over the reports.
    budget: Budget,
    /// From the last survey: the instances of a per-node group, and the pods that break a distinctness rule.
    roster: BTreeMap<InstanceId, Membership>,
    crowded: BTreeSet<Key>,
    /// The instances to reconcile again, and what makes one so.
    changed: BTreeSet<InstanceId>,
    alarms: Alarms<InstanceId>,
    awaiting: BTreeSet<(Target, InstanceId)>,
    /// Those that have been given a turn, and have not yet used it.
    granted: BTreeMap<InstanceId, Rank>,
    /// Those that may have had a turn, and say what else was in their way.
    blocked: BTreeMap<InstanceId, Rank>,
    /// More of the budget has been taken since those were scheduled.
    is_budget_tighter: bool,
    /// Those whose pod this pass creates. The world shows it only afterwards, so they must keep their room.
    launched: BTreeSet<InstanceId>,
    queue: InstanceQueue,
}

impl GroupPlanner {
    /// Marks the instances whose stored record has changed, or all of them.
    pub fn read_status(&mut self, group: &GroupContext, all: bool) {
        let before = std::mem::replace(&mut self.stored, Records::read(group));
        self.changed
            .extend(self.reports.keys().filter(|id| all || before.get(id) != self.stored.get(id)).cloned());
        if group.per_node_target().is_none() {
            let claimed =
                self.stored.numbered().filter(|(_, record)| record.claim.is_some()).map(|(index, _)| index);
            let indexes = claimed
                .filter(|&index| index >= group.wanted())
                .chain(0..if all { group.wanted() } else { 0 });
            self.changed.extend(indexes.map(|index| InstanceId { index, node: None }));
        }
    }

    /// Returns whether one of the pods is of an instance that the roster lacks.
    pub fn mark_changes(&mut self, group: &GroupContext, pods: &[PodChange], outbox: &mut Outbox) -> bool {
        let (is_per_node, mut is_unknown) = (group.per_node_target().is_some(), false);
        for pod in pods {
            if let Some((_, index)) = pod.instance.as_ref().filter(|(name, _)| name == group.name) {
                let id = InstanceId { index: *index, node: pod.node.clone().filter(|_| is_per_node) };
                is_unknown |= is_per_node && !self.roster.contains_key(&id);
                self.changed.insert(id);
            }
        }
        self.changed.extend(std::iter::from_fn(|| self.alarms.pop_due(group.cx.now.moment)));
        self.changed.extend(
            self.awaiting.extract_if(.., |(target, _)| !outbox.poll_in_flight(target)).map(|(_, id)| id),
        );
        is_unknown
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn has_watchers(&self) -> bool {
        self.queue.has_watchers()
    }

    /// Returns the effort that it took.
    pub fn survey<'a>(
        &mut self,
        group: &'a GroupContext<'a>,
        placers: &mut Placers,
        room_version: u64,
    ) -> usize {
        let world = group.cx.world;
        self.queue.wake_watchers(&world.room, room_version);
        let roster = group
            .per_node_target()
            .map(|target| roster::per_node(group, target, &self.stored, placers))
            .unwrap_or_default();
        let before = std::mem::replace(&mut self.roster, roster);
        let differs = |id: &&InstanceId| before.get(id) != self.roster.get(id);
        self.changed.extend(before.keys().chain(self.roster.keys()).filter(differs).cloned());

        let before = std::mem::replace(&mut self.crowded, roster::crowded_pods(group));
        let instances = before
            .symmetric_difference(&self.crowded)
            .filter_map(|key| world.pods.get(key)?.instance.as_ref());
        self.changed.extend(instances.map(|instance| InstanceId { index: instance.index, node: None }));
        self.roster.len() * 2 + self.reports.len() / 8
    }

    /// Returns whether it got through all that there is to do.
    pub fn plan<'a>(&mut self, group: &'a GroupContext<'a>, shared: &mut Shared) -> bool {
        self.queue.wake_first_of_each_line();
        while shared.has_effort_left() {
            // The budget is right only once every change is counted, so nothing is scheduled before.
            let may_schedule = self.changed.is_empty();
            let Some(id) = self.changed.pop_first().or_else(|| self.next_to_schedule()) else { break };
            if !self.launched.contains(&id) {
                self.plan_instance(group, id, may_schedule, shared);
            }
        }
        self.launched.clear();
        if self.changed.is_empty() && self.queue.backlog() == 0 {
            shared.placers.forget_idle(group);
        }
        self.changed.is_empty() && !self.queue.has_ready() && !self.is_budget_tighter
    }

    fn next_to_schedule(&mut self) -> Option<InstanceId> {
        if !self.queue.has_ready() && std::mem::take(&mut self.is_budget_tighter) {
            for (id, rank) in std::mem::take(&mut self.blocked) {
                self.queue.push(id, rank);
            }
        }
        self.queue.pop()
    }

    pub fn describe_waiting(&self, group: &GroupContext, pass: &mut Pass) {
        pass.wake = earliest(pass.wake, self.alarms.next());
        pass.waits_for_room |= self.queue.waits_for_room();
        pass.has_pods_to_place |= self
            .queue
            .obstacles()
            .any(|obstacle| matches!(obstacle, Obstacle::CapacityToCreate(_) | Obstacle::Admission(_)));
        pass.depends_on_nodes |= group.per_node_target().is_some()
            || group
                .target
                .into_iter()
                .chain(group.fallback)
                .any(|template| template.volume_claims(&group.cx.owner.job).next().is_some());
        // A pod, its registration, and that one's health.
        pass.backlog += 3 * self.queue.backlog();
    }

    /// `None` if there is no such instance any more.
    fn read<'a>(&self, group: &'a GroupContext<'a>, id: &InstanceId) -> Option<InstanceView<'a>> {
        let membership = match (group.per_node_target(), &id.node) {
            (Some(_), _) => *self.roster.get(id)?,
            (None, Some(_)) => return None,
            (None, None) if id.index < group.wanted() => Membership::Wanted,
            (None, None) => Membership::Surplus,
        };
        let instance = InstanceView::read(group, id.clone(), membership, self.stored.get(id), &self.crowded);
        let is_gone = id.node.is_none()
            && membership == Membership::Surplus
            && instance.pods.is_empty()
            && instance.spares.is_empty()
            && instance.stored.claim.is_none();
        (!is_gone).then_some(instance)
    }

    fn plan_instance<'a>(
        &mut self,
        group: &'a GroupContext<'a>,
        id: InstanceId,
        may_schedule: bool,
        shared: &mut Shared,
    ) {
        shared.pass.effort += INSTANCE_EFFORT;
        let before = self.reports.remove(&id);
        let (budget_before, held_before) = (
            before.as_ref().map(|report| report.budget).unwrap_or_default(),
            shared.placers.release(group.id, &id),
        );
        self.budget -= budget_before;
        self.granted.remove(&id);
        self.blocked.remove(&id);

        let instance = self.read(group, &id);
        let decision = instance.as_ref().map(reconcile::reconcile).unwrap_or_default();
        let budget = instance
            .as_ref()
            .zip(group.target)
            .map(|(instance, target)| Budget::of(instance, target, None))
            .unwrap_or_default();
        // A turn that was due before this was known may no longer be.
        if !may_schedule && budget.exceeds(budget_before) {
            self.revoke_turns(|_, _| true);
            self.is_budget_tighter = true;
        }
        let is_active = !decision.stops.is_empty() || !matches!(decision.step, Step::Keep | Step::Wait(_));
        let has_turn = before.as_ref().is_some_and(|report| report.record.is_taken_down);
        let rank =
            instance.as_ref().map_or(Rank::Gap, |instance| Rank::of(instance, &decision.step, has_turn));
        let was_unplaced = before.as_ref().is_some_and(InstanceReport::is_unplaced);
        let report = match &instance {
            Some(_) if is_active && !may_schedule => {
                self.queue.push(id.clone(), rank);
                self.budget += budget;
                self.reports.insert(id, InstanceReport { budget, ..before.unwrap_or_default() });
                group.cx.now.take_alarm();
                return;
            }
            Some(instance) => Some(self.carry_out(instance, decision, budget, was_unplaced, shared)),
            None => {
                self.queue.remove(&id);
                None
            }
        };
        self.alarms.set(&id, group.cx.now.take_alarm());
        let [stopped, stopping] = [&before, &report].map(|report| {
            report.iter().flat_map(|report| &report.outstanding).flat_map(|outstanding| &outstanding.stopping)
        });
        for key in stopped.filter(|key| !stopping.clone().any(|still| still == *key)) {
            shared.pods.set_stopping(key, None);
        }
        shared.has_changed |= before != report;
        let budget = report.as_ref().map(|report| report.budget).unwrap_or_default();
        self.is_budget_tighter |= budget.exceeds(budget_before);
        // A gap is filled, and a deadline is met, in nobody's turn. That may take the turn of a pod which still serves.
        if rank <= Rank::Gap && budget.exceeds(budget_before) {
            self.revoke_turns(|_, theirs| theirs > Rank::Gap);
        }
        // The room that it lacks may be held for one that comes after it.
        if !was_unplaced
            && report.as_ref().is_some_and(InstanceReport::is_unplaced)
            && self.revoke_turns(|other, theirs| (theirs, other) > (rank, &id))
        {
            self.changed.insert(id.clone());
        }
        // What it has given back may help one that was tried before it.
        shared.pass.is_unfinished |=
            may_schedule && (budget_before.exceeds(budget) || (held_before.is_some() && before != report));
        self.budget += budget;
        self.reports.extend(report.map(|report| (id, report)));
    }

    /// Has these instances ask for their turn again, in order. Returns whether there were any.
    fn revoke_turns(&mut self, is_revoked: impl Fn(&InstanceId, Rank) -> bool) -> bool {
        let before = self.granted.len();
        self.changed.extend(self.granted.extract_if(.., |id, rank| is_revoked(id, *rank)).map(|(id, _)| id));
        self.granted.len() < before
    }

    /// Schedules the step, advances the stops, and offers all writes.
    fn carry_out<'a>(
        &mut self,
        instance: &InstanceView<'a>,
        decision: Decision<'a>,
        budget: Budget,
        was_unplaced: bool,
        shared: &mut Shared,
    ) -> InstanceReport {
        let (id, mut report) = (&instance.id, InstanceReport { budget, ..InstanceReport::of(instance) });
        let mut scheduled =
            Scheduled { stops: decision.stops, waits: decision.troubles, ..Scheduled::default() };
        if let Step::Wait(wait) = &decision.step {
            scheduled.waits.push(wait.clone());
        }
        if let Some(target) = instance.group.target {
            let free = shared.outbox.free;
            let capacity = Capacity {
                urgent: if shared.input.may_fail_over { free.urgent } else { 0 },
                bulk: if shared.input.may_place { free.bulk } else { 0 },
            };
            let scheduler = Scheduler {
                instance,
                target,
                others: self.budget,
                records: &self.stored,
                placers: shared.placers,
                capacity,
                exclusive_from: shared.outbox.exclusive_from,
                was_unplaced,
                scheduled,
            };
            scheduled = scheduler.schedule(&decision.step);
            if scheduled.under_way.is_some() {
                report.budget = Budget::of(instance, target, scheduled.under_way);
                report.is_refilling |= !report.has_live_pod;
            }
        }
        let Scheduled { mut actions, mut obstacles, waits, unplaced, mut confirms, mut watch, .. } =
            scheduled;
        confirms.extend_from_slice(&instance.claim_review.confirms);
        let mut outstanding = Outstanding {
            waits,
            unplaced,
            confirms,
            failure: instance.failure.clone(),
            ..Outstanding::default()
        };
        let mut is_cut_short = false;
        for stop in scheduled.stops {
            let pod = stop.pod;
            is_cut_short |= stop.is_overdue()
                && pod.must_move
                && instance.membership == Membership::Wanted
                && instance.head().is_some_and(|head| head.number() == pod.number());
            match stop::advance(instance, stop) {
                Progress::Done => {}
                Progress::Refused(wait) => outstanding.waits.push(wait),
                Progress::AwaitsRecord => outstanding.awaits_record = true,
                Progress::Withdrawing { guard, deletion, wait } => {
                    shared.pods.set_stopping(&pod.pod.meta.key, Some(guard));
                    outstanding.stopping.push(pod.pod.meta.key.clone());
                    outstanding.waits.extend(wait);
                    actions.extend(deletion.map(|deletion| *deletion));
                }
            }
        }
        // A pod that still serves and has lost its turn must not keep a claim on the next.
        let has_lost_turn = scheduled.under_way.is_none() && obstacles.iter().any(Obstacle::is_turn);
        report.record.is_taken_down &= instance.is_still_down || !has_lost_turn;
        report.record.is_taken_down |= scheduled.is_taken_down || is_cut_short;
        if let Some(released) = report.record.claim.take_if(|_| scheduled.is_claim_released) {
            report.record.saw(released.attempt);
        }
        report.record.claim = scheduled.new_claim.map(Box::new).or(report.record.claim);
        if let Some(target) = instance.group.target.filter(|_| is_cut_short) {
            report.budget = Budget::of(instance, target, Some(target));
        }

        actions.extend(spares::keep(instance));
        actions.extend(restarts::advance(instance));
        outstanding.has_writes = !actions.is_empty();
        for action in actions {
            let is_launch = matches!(action.write, Write::CreatePod(_));
            match shared.outbox.offer(action) {
                Offer::InFlight(target) => {
                    self.awaiting.insert((target, id.clone()));
                    self.launched.extend(is_launch.then(|| id.clone()));
                }
                Offer::NoCapacity(lane) => obstacles.push(Obstacle::Capacity(lane)),
                // By the time that it is tried again, its room may have gone.
                Offer::Delayed if is_launch || outstanding.unplaced.is_some() => {
                    watch = Some(Watch::AllNodes)
                }
                Offer::Delayed => {}
            }
        }
        let lacking = obstacles.iter().find_map(|obstacle| {
            if let Obstacle::CapacityToCreate(lane) = obstacle { Some(*lane) } else { None }
        });
        shared.outbox.offered.lacking.extend(lacking.filter(|&lane| !shared.outbox.free.has(lane)));
        let needs_turn = match decision.step {
            Step::Keep | Step::Wait(_) | Step::StartSpare(_) => false,
            Step::Start(_) => instance.group.fallback.is_some(),
            Step::Replace(_) | Step::Relocate(_) => true,
        };
        let rank = Rank::of(instance, &decision.step, report.record.is_taken_down);
        if needs_turn && scheduled.under_way.is_some() && lacking.is_none() {
            self.granted.insert(id.clone(), rank);
        } else if needs_turn
            && (outstanding.unplaced.is_some()
                || !outstanding.waits.is_empty()
                || report.record.is_taken_down)
        {
            self.blocked.insert(id.clone(), rank);
        }
        if self.launched.contains(id) {
            self.queue.remove(id);
        } else {
            let line = Line { rank, budget: report.budget, obstacles };
            self.queue.sleep(id, line, watch_of(instance, &decision.step, watch));
        }
        report.outstanding = (outstanding != Outstanding::default()).then(|| Box::new(outstanding));
        report
    }
}

/// An instance hears of a node through its pods there. One that has none must watch the nodes that it reads.
fn watch_of(instance: &InstanceView, step: &Step, scheduled: Option<Watch>) -> Option<Watch> {
    if instance.record.claim.is_some() && matches!(step, Step::Wait(_)) {
        return Some(Watch::AllNodes);
    }
    let node = instance
        .id
        .node
        .clone()
        .filter(|_| instance.pods.is_empty())
        .or_else(|| instance.departed?.pod.node.clone());
    match (scheduled, node.filter(|_| instance.is_counted()).map(Watch::Node)) {
        (Some(one), Some(other)) if one != other => Some(Watch::AllNodes),
        (one, other) => one.or(other),
    }
}
