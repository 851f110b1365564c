//! All that only a leader holds: what is due, what its Jobs' planners have worked out, and its writes in flight. It
//! is dropped whole when the term ends. None of it is the only record of work: a new leader plans everything.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    queue::{Queue, Urgency},
    sending::Sender,
    services::ServicePacer,
};
use crate::{
    Settings,
    catalog::{self, Orphans},
    election::Term,
    files::{self, Done, RenderQueue, Report, Task},
    job::{self, INSTANCE_EFFORT, JobPlanner, Pass},
    liveness::{Monitor, node, replicas},
    object::{Key, NodeName, Owner, Target, Uid, set_member},
    observe::cache::Cache,
    time::{Alarms, Moment, Now, earliest},
    world::{
        JobChanges, Link, PodChange, Subject, Touched, World,
        problem::{Checked, Problems},
    },
    writes::{Action, Capacity, Failure, Lane, Outbox, Refusal, Refusals},
};

/// How much work one Job gets before the next subject's turn, and one step before the engine looks at the nodes
/// again. They come to about 2 and 10 ms.
const EFFORT_PER_TURN: usize = 512 * INSTANCE_EFFORT;
const EFFORT_PER_STEP: usize = 4 * EFFORT_PER_TURN;
/// How long a node whose first phase is being stored can make new pods wait. The API server itself holds each
/// create for 2 s while a resource's definition is new, as it is at a first install.
const INTRODUCTION: Duration = Duration::from_secs(10);
/// A pod's arrival seldom helps a Job that waits for room, so each such Job puts off waking them all by this much.
const ARRIVAL_DELAY_PER_JOB: Duration = Duration::from_millis(1);

/// What planning reads besides the cache.
pub struct PlanInputs<'a> {
    pub settings: &'a Settings,
    pub monitor: &'a Monitor,
    pub orphans: &'a mut Orphans,
}

#[derive(Debug)]
pub struct LeaderState {
    pub term: Term,
    due: Queue,
    /// The subjects that have more to write than each lane had capacity for.
    waiting: BTreeMap<Lane, Queue>,
    alarms: Alarms<Subject>,
    sender: Sender,
    planners: BTreeMap<Owner, JobPlanner>,
    /// The Jobs that have yet to act on the failure of a node.
    failing_over: BTreeSet<Owner>,
    /// The priority of each Job that has pods to place. Lower ones wait, or they would take its room.
    placing: BTreeMap<Owner, i32>,
    placing_by_priority: BTreeSet<(i32, Owner)>,
    held_back: BTreeSet<(i32, Owner)>,
    /// The same for the Jobs that are storing a preemption. For those, even lower failovers wait.
    reserving: BTreeMap<Owner, i32>,
    /// Nodes whose first phase is being stored, and since when. New pods wait for them, or else, when Drover is
    /// first installed, whichever node was judged first would get them all.
    new_nodes: BTreeMap<NodeName, Moment>,
    waiting_for_room: BTreeSet<Owner>,
    depending_on_nodes: BTreeSet<Owner>,
    /// The version of the world's room when those were last woken, and when to wake them for mere arrivals.
    room_version: u64,
    arrivals_due: Option<Moment>,
    /// The last step left ordinary work undone, so that urgent writes could go.
    has_ended_early: bool,
    services: ServicePacer,
    renders: RenderQueue,
    problems: Problems,
}

impl LeaderState {
    pub fn begin(term: Term, exclusive_from: Moment, world: &World) -> Self {
        let mut state = Self {
            term,
            due: Queue::default(),
            waiting: BTreeMap::new(),
            alarms: Alarms::default(),
            sender: Sender::new(exclusive_from),
            planners: BTreeMap::new(),
            failing_over: BTreeSet::new(),
            placing: BTreeMap::new(),
            placing_by_priority: BTreeSet::new(),
            held_back: BTreeSet::new(),
            reserving: BTreeMap::new(),
            new_nodes: BTreeMap::new(),
            waiting_for_room: BTreeSet::new(),
            depending_on_nodes: BTreeSet::new(),
            room_version: world.room.version,
            arrivals_due: None,
            has_ended_early: false,
            services: ServicePacer::default(),
            renders: RenderQueue::default(),
            problems: Problems::new(),
        };
        let lost = world.down_nodes.iter().flat_map(|node| world.pods_on(node));
        state.failing_over.extend(lost.filter_map(|pod| pod.owner.clone()));
        state.add(world, world.subjects());
        state
    }

    pub fn end(self, cache: &mut Cache, now: Moment) {
        self.sender.end(cache, now);
    }

    pub fn note(&mut self, world: &World, touched: Touched, now: Moment) {
        let files = self.renders.review(world, &touched);
        for subject in touched.subjects.difference(&touched.growing_services) {
            self.services.note_change(subject);
        }
        self.add(world, files.into_iter().chain(touched.subjects));
        for (owner, changes) in touched.jobs {
            self.note_job(world, owner, changes);
        }
        let have_nodes_changed = world.room.nodes_changed_at > self.room_version;
        if world.room.version > self.room_version {
            let delay = ARRIVAL_DELAY_PER_JOB
                .saturating_mul(self.waiting_for_room.len().try_into().unwrap_or(u32::MAX));
            let arrivals_due = *self.arrivals_due.get_or_insert(now + delay);
            if have_nodes_changed || touched.is_room_freed || arrivals_due <= now {
                let mut jobs = Vec::from_iter(self.waiting_for_room.iter().cloned());
                jobs.extend(self.depending_on_nodes.iter().filter(|_| have_nodes_changed).cloned());
                self.add(world, jobs.into_iter().map(Subject::Job));
                (self.room_version, self.arrivals_due) = (world.room.version, None);
            }
        }
    }

    fn note_job(&mut self, world: &World, owner: Owner, changes: JobChanges) {
        if changes.is_failover {
            self.failing_over.insert(owner.clone());
        }
        self.planners.entry(owner.clone()).or_default().note(changes);
        self.add(world, [Subject::Job(owner)]);
    }

    pub fn resync(&mut self, world: &World) {
        self.renders.reset(world);
        self.planners.values_mut().for_each(JobPlanner::forget);
        self.add(world, world.subjects());
    }

    fn add(&mut self, world: &World, subjects: impl IntoIterator<Item = Subject>) {
        for subject in subjects {
            self.due.push(&subject, self.urgency(world, &subject), 0);
        }
    }

    fn urgency(&self, world: &World, subject: &Subject) -> Urgency {
        match subject {
            Subject::Node(_) => Urgency::Node,
            Subject::Job(owner) if self.failing_over.contains(owner) => {
                Urgency::Failover(Reverse(job::priority(world, owner)))
            }
            Subject::Job(owner) => Urgency::Priority(Reverse(job::priority(world, owner))),
            // These finish what Jobs have begun, so no Job that waits for capacity goes before them.
            _ => Urgency::Priority(Reverse(
                self.placing_by_priority.last().map_or(0, |(priority, _)| 0.max(*priority)),
            )),
        }
    }

    pub fn next_due(&self) -> Option<Moment> {
        let has_work = self.next_urgency().is_some();
        if has_work { Some(Moment::default()) } else { earliest(self.alarms.next(), self.arrivals_due) }
    }

    pub fn take_renders(&mut self) -> Vec<Task> {
        self.renders.take_tasks()
    }

    pub fn rendered(&mut self, world: &World, done: Done) {
        let subject = self.renders.finished(done);
        self.add(world, [subject]);
    }

    pub fn reported(&mut self, world: &World, pod: Key, uid: &Uid, report: Report) -> bool {
        let Some(subject) = self.renders.reported(pod, uid, report) else { return false };
        self.add(world, [subject]);
        true
    }

    pub fn queue_length(&self) -> usize {
        self.waiting.values().map(Queue::len).sum()
    }

    pub fn finished(
        &mut self,
        cache: &mut Cache,
        target: &Target,
        result: &Result<(), Failure>,
        now: Moment,
    ) {
        let waiters = self.sender.finished(cache, target, result, now);
        self.add(cache.world(), waiters);
    }

    /// Plans what is due, for as long as one step may take, and returns the writes to start.
    pub fn work(&mut self, cache: &mut Cache, inputs: &mut PlanInputs, now: &Now) -> Vec<Action> {
        let mut woken = self.sender.begin_step(cache, self.queue_length(), now.moment);
        woken.extend(std::iter::from_fn(|| self.alarms.pop_due(now.moment)));
        self.services.end_pauses(now.moment);
        self.add(cache.world(), woken);
        self.release_held_back(cache.world(), now.moment);
        let (mut started, mut effort, mut has_urgent_writes) = (Vec::new(), 0, false);
        // Withdrawals and files are ordinary work too, so that gets at least every other step.
        let may_end_early = !std::mem::take(&mut self.has_ended_early);
        while effort < EFFORT_PER_STEP
            && let Some(urgency) = self.next_urgency()
        {
            // Writes go only when the step ends, so those of a failover do not wait for ordinary work.
            let is_ordinary = matches!(urgency, Urgency::Priority(_));
            if is_ordinary && has_urgent_writes && may_end_early {
                self.has_ended_early = true;
                break;
            }
            let Some(subject) = self.next() else { break };
            effort += INSTANCE_EFFORT + self.plan(&subject, cache, inputs, now, &mut started);
            has_urgent_writes = !is_ordinary && !started.is_empty();
            self.release_held_back(cache.world(), now.moment);
        }
        started
    }

    fn next_urgency(&self) -> Option<Urgency> {
        self.next_waiting().map(|(urgency, _)| urgency).into_iter().chain(self.due.next_urgency()).min()
    }

    /// The urgency of the first subject that waits for a lane which has capacity again.
    fn next_waiting(&self) -> Option<(Urgency, Reverse<Lane>)> {
        let open = self.waiting.iter().filter(|(lane, _)| self.sender.free().has(**lane));
        open.filter_map(|(lane, queue)| Some((queue.next_urgency()?, Reverse(*lane)))).min()
    }

    fn release_held_back(&mut self, world: &World, now: Moment) {
        while self.held_back.last().is_some_and(|(priority, _)| self.may_place(*priority, now))
            && let Some((_, owner)) = self.held_back.pop_last()
        {
            self.add(world, [Subject::Job(owner)]);
        }
    }

    /// Among equals, capacity goes to those that have waited for it.
    fn next(&mut self) -> Option<Subject> {
        let waiting = self
            .next_waiting()
            .filter(|(urgency, _)| self.due.next_urgency().is_none_or(|due| *urgency <= due));
        let Some((_, Reverse(lane))) = waiting else { return self.due.pop() };
        let subject = self.waiting.get_mut(&lane)?.pop()?;
        self.due.remove(&subject);
        // By the end of a pause, others would have taken the capacity again.
        self.services.resume(&subject);
        Some(subject)
    }

    fn may_place(&self, priority: i32, now: Moment) -> bool {
        self.placing_by_priority.last().is_none_or(|(highest, _)| *highest <= priority)
            && self.new_nodes.values().all(|&since| since + INTRODUCTION <= now)
    }

    /// Returns the effort that it took.
    fn plan(
        &mut self,
        subject: &Subject,
        cache: &mut Cache,
        inputs: &mut PlanInputs,
        now: &Now,
        started: &mut Vec<Action>,
    ) -> usize {
        if let Some(until) = self.services.paused_until(subject) {
            self.alarms.set(subject, Some(until));
            return 0;
        }
        self.sender.expire_backoffs(cache, subject, now);
        let (world, retry) = (cache.world(), now.take_alarm());
        let sender = std::mem::take(&mut self.sender);
        let (refusals, hidden) = sender.refusals_of(subject);
        let mut outbox = sender.outbox(world, subject, now);
        let retry = earliest(retry, now.take_alarm());
        let mut pass = match subject {
            Subject::Job(owner) => {
                let (refusals, priority) = (Refusals::new(&refusals), job::priority(world, owner));
                let input = job::Input {
                    hidden: &hidden,
                    problems: &self.problems,
                    hearing_since: inputs.monitor.hearing_since(),
                    effort: EFFORT_PER_TURN,
                    may_place: self.may_place(priority, now.moment),
                    may_fail_over: self.reserving.values().all(|other| *other <= priority),
                    jobs_waiting_for_room: self.waiting_for_room.len(),
                    ..job::Input::new(world, inputs.settings, &refusals, now)
                };
                let (pass, may_place) = (
                    self.planners.entry(owner.clone()).or_default().plan(&input, owner, &mut outbox),
                    input.may_place && input.may_fail_over,
                );
                // One whose writes hang holds back no other.
                self.follow_job(world, owner, &pass, priority, !sender.has_unanswered(subject));
                if pass.has_pods_to_place && !may_place {
                    self.held_back.insert((priority, owner.clone()));
                }
                pass
            }
            _ => self.plan_other(subject, world, inputs, &refusals, &hidden, &mut outbox, now),
        };
        pass.effort += refusals.len();
        let sent = outbox.offered;
        self.sender = sender;
        for lane in [Lane::Urgent, Lane::Bulk] {
            let urgency = self.urgency(cache.world(), subject);
            // One that has only used up its own share is planned again when one of its writes is answered.
            let is_full = !self.sender.free_after(&sent.actions).has(lane);
            match self.waiting.entry(lane).or_default() {
                queue if sent.lacking.contains(&lane) && is_full => {
                    queue.push(subject, urgency, pass.backlog)
                }
                queue => queue.remove(subject),
            }
        }
        if let Subject::Job(owner) = subject
            && !pass.is_unfinished
            && !sent.lacking.contains(&Lane::Urgent)
        {
            self.failing_over.remove(owner);
        }
        started.extend(self.sender.send(cache, subject, sent, now.moment));
        self.alarms.set(subject, earliest(earliest(pass.wake, retry), now.take_alarm()));
        if pass.is_unfinished {
            self.add(cache.world(), [subject.clone()]);
        }
        pass.effort
    }

    fn follow_job(&mut self, world: &World, owner: &Owner, pass: &Pass, priority: i32, is_answered: bool) {
        if let Some(before) = self.placing.remove(owner) {
            self.placing_by_priority.remove(&(before, owner.clone()));
        }
        if pass.is_reserving && is_answered {
            self.reserving.insert(owner.clone(), priority);
        } else if self.reserving.remove(owner).is_some() {
            let held_back = std::mem::take(&mut self.held_back);
            self.add(world, held_back.into_iter().map(|(_, owner)| Subject::Job(owner)));
        }
        if (pass.has_pods_to_place || pass.is_reserving) && is_answered {
            self.placing.insert(owner.clone(), priority);
            self.placing_by_priority.insert((priority, owner.clone()));
        }
        set_member(&mut self.waiting_for_room, owner, pass.waits_for_room);
        set_member(&mut self.depending_on_nodes, owner, pass.depends_on_nodes);
        let link = Link::Owner(owner.clone());
        if world.job(owner).is_none() && world.pods.count(&link) + world.registrations.count(&link) == 0 {
            self.planners.remove(owner);
        }
    }

    #[expect(clippy::too_many_arguments, reason = "each kind of subject reads a few of them")]
    fn plan_other(
        &mut self,
        subject: &Subject,
        world: &World,
        inputs: &mut PlanInputs,
        refusals: &[Refusal],
        hidden: &[Target],
        outbox: &mut Outbox,
        now: &Now,
    ) -> Pass {
        let mut effort = 0;
        let mut plan = match subject {
            Subject::Node(name) => {
                let mut plan = node::plan(world, name, inputs.monitor.node(name), now);
                if !plan.actions.is_empty() && world.node(name).is_none_or(|node| node.status.phase.is_none())
                {
                    let until = *self.new_nodes.entry(name.clone()).or_insert(now.moment) + INTRODUCTION;
                    plan.wake = earliest(plan.wake, Some(until).filter(|&until| until > now.moment));
                } else {
                    self.new_nodes.remove(name);
                }
                if let Some(own) = &inputs.settings.replica {
                    plan.actions.extend(replicas::replace(world, own, name, now));
                }
                plan
            }
            Subject::Service(name) => {
                self.hurry_unless_filling(world, name, outbox);
                if self.services.poll_is_plan_in_vain(subject, outbox, now) {
                    outbox.offered.is_routine_sent = Some(false);
                    return Pass::default();
                }
                effort = world.registrations.count(&Link::Service(name.clone()));
                self.services.pause(subject, effort, now.moment);
                let plan = catalog::service::plan(world, name, refusals);
                self.services.note_plan(subject, &plan.actions, outbox, now.moment);
                plan
            }
            Subject::Files(pod) => {
                files::plan(&files::Input { world, refusals, hidden, now }, &mut self.renders, pod)
            }
            Subject::Registration(key) => inputs.orphans.plan(world, key, now),
            Subject::Job(_) => return Pass::default(),
        };
        for action in plan.actions.drain(..) {
            outbox.offer(action);
        }
        self.pass_on(world, subject, plan.checked);
        Pass { wake: plan.wake, effort, ..Pass::default() }
    }

    /// New endpoints wait for one another only while one of the Service's own Jobs has more on their way.
    fn hurry_unless_filling(&self, world: &World, service: &Key, outbox: &mut Outbox) {
        let jobs: Vec<_> = world
            .jobs
            .linked(Link::Service(service.clone()))
            .map(|job| Subject::Job(job.meta.as_owner()))
            .collect();
        let mut writes = outbox.in_flight.into_iter().flatten();
        if let Some((target, _)) =
            writes.find(|(_, write)| write.lane == Lane::Bulk && jobs.contains(&write.subject))
        {
            outbox.offered.awaited.insert(target.clone());
        } else if !jobs
            .iter()
            .any(|job| self.waiting.get(&Lane::Bulk).is_some_and(|queue| queue.contains(job)))
        {
            outbox.routine_from = Moment::default();
        }
    }

    /// Tells the Jobs that depend on a Service or on a pod's files what its plan has found, if that is news.
    fn pass_on(&mut self, world: &World, subject: &Subject, checked: Option<Checked>) {
        if self.problems.get(subject) == checked.as_ref() {
            return;
        }
        // A name that only users' registrations hold has no Job to say this on.
        if let (Subject::Service(name), Some(Err(problem))) = (subject, &checked) {
            tracing::warn!(service = %name, reason = ?problem.reason, "{problem}");
        }
        match checked {
            Some(checked) => self.problems.insert(subject.clone(), checked),
            None => self.problems.remove(subject),
        };
        if let Subject::Service(name) = subject {
            for job in world.jobs.linked(Link::Service(name.clone())) {
                self.note_job(world, job.meta.as_owner(), JobChanges::default());
            }
        } else if let Subject::Files(key) = subject
            && let Some(pod) = world.pods.get(key)
            && let Some(owner) = pod.owner.clone()
        {
            self.note_job(
                world,
                owner,
                JobChanges { pods: vec![PodChange::of(pod)], ..JobChanges::default() },
            );
        }
    }

    /// Plans each Job that has nothing left to do from nothing, and says how that differs from what was kept.
    pub fn audit(
        &self,
        world: &World,
        settings: &Settings,
        hearing_since: Moment,
        now: &Now,
    ) -> Result<(), String> {
        for (owner, kept) in &self.planners {
            let subject = Subject::Job(owner.clone());
            let is_busy = self.due.contains(&subject)
                || self.sender.is_busy_with(&subject)
                || self.alarms.of(&subject).is_some_and(|at| at <= now.moment)
                || self.waiting.values().any(|queue| queue.contains(&subject))
                || self.placing.contains_key(owner);
            // A periodic Job keeps nothing, and its times are on a clock that can be set.
            let is_periodic = world
                .job(owner)
                .is_some_and(|job| job.parsed.as_ref().is_ok_and(|parsed| parsed.timetable.is_some()));
            if is_busy || is_periodic || kept.is_pausing() || world.room.version > self.room_version {
                continue;
            }
            let (refusals, hidden) = self.sender.refusals_of(&subject);
            let refusals = Refusals::new(&refusals);
            let input = job::Input {
                hidden: &hidden,
                problems: &self.problems,
                hearing_since,
                ..job::Input::new(world, settings, &refusals, now)
            };
            let (mut fresh, mut outbox) = (JobPlanner::default(), self.sender.outbox(world, &subject, now));
            outbox.free = Capacity::UNLIMITED;
            fresh.plan(&input, owner, &mut outbox);
            now.take_alarm();
            if let Some(difference) = kept.difference(&fresh) {
                return Err(format!(
                    "what is kept of {} differs from a recomputation: {difference}",
                    owner.job
                ));
            }
            if let Some(action) = outbox.offered.actions.first() {
                return Err(format!("only a recomputation of {} asks for {:?}", owner.job, action.write));
            }
        }
        Ok(())
    }
}
