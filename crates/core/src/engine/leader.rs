//! All that a leader holds: its agenda, its writes in flight and their setbacks. It is dropped whole when
//! the term ends, so nothing of one term outlives it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{agenda::Agenda, newcomers::Newcomers, pace::Pace};
use crate::{
    Settings,
    catalog::{self, Orphans},
    election::Term,
    files::{self, Done, RenderQueue, Task},
    job::{self, Allowance},
    liveness::{Monitor, node},
    object::{Kind, Target},
    observe::cache::Cache,
    time::{Moment, Now, earliest},
    world::{
        Link, Subject, Touched, World,
        finding::{Finding, Findings},
    },
    writes::{
        Action, Failure, Lane, Plan, Write,
        setbacks::{Sent, Setbacks},
    },
};

/// Writes in flight. Past about this many, the API server's throughput stops growing.
const CAPACITY: Allowance = Allowance { urgent: 32, bulk: 32 };
/// A busy API server can store pods faster than it passes them on to watches, and a kubelet then hears of a
/// replacement only after all of that backlog. So bulk work slows while our own pod watch is this far behind.
const LONGEST_LAG: Duration = Duration::from_millis(250);
const CAPACITY_IF_LAGGING: Allowance = Allowance { bulk: 4, ..CAPACITY };
/// The most of a lane that one subject gets, and the most while a write of its has gone unanswered.
const SHARE: usize = 24;
const SHARE_IF_UNANSWERED: usize = 2;
/// Room for this many writes is worth a large subject's plan, and the rest keep the API server at work.
const BATCH: usize = SHARE / 2;
/// With this much of the bulk lane taken or closed, the API server is what everyone waits for.
const BUSY: usize = 8;

/// What planning reads besides the cache.
pub struct Counsel<'a> {
    pub settings: &'a Settings,
    pub monitor: &'a Monitor,
    pub orphans: &'a mut Orphans,
}

#[derive(Debug)]
struct Flight {
    subject: Subject,
    lane: Lane,
    sent: Sent,
    generation: i64,
}

#[derive(Debug)]
pub struct LeaderState {
    pub term: Term,
    agenda: Agenda,
    pace: Pace,
    /// How many writes may be in flight in this round.
    capacity: Allowance,
    /// At most one write to an object is in flight.
    flights: BTreeMap<Target, Flight>,
    setbacks: BTreeMap<Subject, Setbacks>,
    /// Subjects that wanted to write to an object while another subject's write to it was in flight.
    contenders: BTreeSet<Subject>,
    /// The queued subjects that found the urgent lane full.
    wants_urgent: BTreeSet<Subject>,
    /// In this round, the highest priority that has more pods to place than it could write. Lower ones
    /// wait, or they would take its room.
    claimant: Option<i32>,
    newcomers: Newcomers,
    studio: RenderQueue,
    findings: Findings,
}

impl LeaderState {
    pub fn begin(term: Term, world: &World) -> Self {
        let mut agenda = Agenda::default();
        agenda.add(world.subjects());
        Self {
            term,
            agenda,
            pace: Pace::default(),
            capacity: CAPACITY,
            flights: BTreeMap::new(),
            setbacks: BTreeMap::new(),
            contenders: BTreeSet::new(),
            wants_urgent: BTreeSet::new(),
            claimant: None,
            newcomers: Newcomers::default(),
            studio: RenderQueue::default(),
            findings: Findings::new(),
        }
    }

    /// Unbooks the pods whose creation this term never saw through.
    pub fn end(self, cache: &mut Cache, now: Moment) {
        for target in self.flights.keys().chain(self.setbacks.values().flat_map(Setbacks::targets)) {
            cache.forget_assumed(target, now);
        }
    }

    pub fn note(&mut self, world: &World, touched: Touched) {
        self.agenda.add(self.studio.review(world, &touched));
        self.agenda.add(touched.subjects);
        if touched.room {
            self.agenda.room_changed();
        }
    }

    pub fn resync(&mut self, world: &World) {
        self.studio.reset(world);
        self.agenda.add(world.subjects());
    }

    pub fn next_due(&self) -> Option<Moment> {
        earliest(self.agenda.next_due(), self.pace.next_due())
    }

    pub fn take_renders(&mut self) -> Vec<Task> {
        self.studio.take_tasks()
    }

    pub fn rendered(&mut self, done: Done) {
        self.agenda.add([self.studio.finished(done)]);
    }

    pub fn queue_length(&self) -> usize {
        self.agenda.queue_length()
    }

    pub fn finished(
        &mut self,
        cache: &mut Cache,
        target: &Target,
        result: &Result<(), Failure>,
        now: Moment,
    ) {
        let Some(flight) = self.flights.remove(target) else { return };
        // A pod that may exist stays booked until its create is tried again.
        if !matches!(result, Err(Failure::Conflict | Failure::Unavailable(_))) {
            cache.forget_assumed(target, now);
        }
        let setbacks = self.setbacks.entry(flight.subject.clone());
        setbacks.or_insert_with(|| Setbacks::for_generation(flight.generation)).record(
            &flight.sent,
            cache.world().meta(target).map(|meta| meta.version),
            result,
            now,
        );
        self.agenda.add(std::mem::take(&mut self.contenders).into_iter().chain([flight.subject]));
    }

    /// Plans what is due, and returns the writes to start. Room goes to the highest priority, and among
    /// equals capacity goes to those that have waited for it.
    pub fn work(&mut self, cache: &mut Cache, counsel: &mut Counsel, now: &Now) -> Vec<Action> {
        let lags = cache.lag(Kind::Pod, now.moment) >= LONGEST_LAG;
        self.capacity = if lags { CAPACITY_IF_LAGGING } else { CAPACITY };
        let (mut due, free) = (self.agenda.take_due(now.moment), self.free());
        due.extend(self.pace.take_due(self.is_busy(), now.moment));
        let has_capacity = free.has(Lane::Bulk) || (free.has(Lane::Urgent) && !self.wants_urgent.is_empty());
        let mut order = if has_capacity { self.agenda.take_queue() } else { Vec::new() };
        let queued: BTreeSet<_> = order.iter().cloned().collect();
        order.extend(due.difference(&queued).cloned());
        order.sort_by_cached_key(|subject| match subject {
            Subject::Node(_) => (0, Reverse(0)),
            // These finish what earlier plans have begun, so a large Job does not keep them waiting.
            Subject::Service(_) | Subject::Files(_) => (1, Reverse(0)),
            Subject::Job(owner) => (2, Reverse(job::priority(cache.world(), owner))),
            Subject::Registration(_) => (3, Reverse(0)),
        });

        let (mut started, mut passed_over) = (Vec::new(), Vec::new());
        self.claimant = None;
        let lowest = order.iter().rev().find_map(|subject| priority(cache.world(), subject));
        for subject in order {
            let free = self.free();
            let is_worthwhile =
                free.has(Lane::Bulk) || (free.has(Lane::Urgent) && self.wants_urgent.contains(&subject));
            let (is_due, is_queued) = (due.contains(&subject), queued.contains(&subject));
            // While a Job pauses, one of lower priority would take its room.
            let pauses = self.pace.is_paused(&subject)
                && !(is_queued && self.has_room_for_batch(&subject))
                && priority(cache.world(), &subject) <= lowest;
            if (is_worthwhile || is_due) && !pauses {
                self.attend(&subject, cache, counsel, now, &mut started);
                continue;
            }
            if is_due {
                self.pace.postpone(&subject);
            }
            passed_over.extend(is_queued.then_some(subject));
        }
        self.agenda.put_back(passed_over);
        started
    }

    fn free(&self) -> Allowance {
        let mut free = self.capacity;
        self.flights.values().for_each(|flight| free.take(flight.lane));
        free
    }

    fn is_busy(&self) -> bool {
        CAPACITY.bulk - self.free().bulk >= BUSY
    }

    fn has_room_for_batch(&self, subject: &Subject) -> bool {
        let own = self.flights.values().filter(|flight| flight.subject == *subject).count();
        own + BATCH <= SHARE && self.free().bulk >= BATCH
    }

    /// What is free for this subject. One whose writes hang, behind a slow webhook say, must not fill a lane.
    fn share(&self, subject: &Subject, setbacks: &Setbacks, now: &Now) -> Allowance {
        let most = if setbacks.has_unanswered() { SHARE_IF_UNANSWERED } else { SHARE };
        let mut own = Allowance { urgent: most, bulk: if setbacks.is_resting(now) { 0 } else { most } };
        self.flights.values().filter(|it| it.subject == *subject).for_each(|flight| own.take(flight.lane));
        let free = self.free();
        Allowance { urgent: own.urgent.min(free.urgent), bulk: own.bulk.min(free.bulk) }
    }

    fn attend(
        &mut self,
        subject: &Subject,
        cache: &mut Cache,
        counsel: &mut Counsel,
        now: &Now,
        started: &mut Vec<Action>,
    ) {
        let generation = match subject {
            Subject::Job(owner) => cache.world().job(owner).map_or(0, |job| job.meta.generation),
            _ => 0,
        };
        let mut setbacks = self.setbacks.remove(subject).unwrap_or_default();
        for target in
            setbacks.review(generation, now).iter().filter(|target| !self.flights.contains_key(target))
        {
            cache.forget_assumed(target, now.moment);
        }
        let mut free = self.share(subject, &setbacks, now);
        let priority = priority(cache.world(), subject);
        let waits = priority.is_some() && (priority < self.claimant || self.newcomers.are_awaited(now));
        let allowance = Allowance { bulk: if waits { 0 } else { free.bulk }, ..free };
        let retry = now.take_alarm();

        let mut plan = self.plan(subject, cache.world(), counsel, &setbacks, allowance, now);
        self.report(cache.world(), subject, plan.finding);
        let mut unfinished = plan.truncated;
        self.claimant = self.claimant.max(priority.filter(|_| plan.truncated && !setbacks.has_unanswered()));
        let since = self.pace.release(subject).unwrap_or(now.moment);
        plan.actions.sort_by_key(|action| action.is_routine);
        for action in plan.actions {
            let target = action.write.target();
            let version = cache.world().meta(&target).map(|meta| meta.version);
            if let Some(flight) = self.flights.get(&target) {
                self.contenders.extend((flight.subject != *subject).then(|| subject.clone()));
            } else if setbacks.holds_back(&target, version, now.moment) {
                // The retry alarm is set.
            } else if action.is_routine && self.is_busy() && self.pace.withhold(subject, since, now) {
                plan.wake = earliest(plan.wake, now.take_alarm());
            } else if free.has(action.lane) {
                free.take(action.lane);
                if let Write::CreatePod(pod) = &action.write {
                    cache.assume(pod, now.moment);
                }
                let sent = Sent { target: target.clone(), version, attempt: action.attempt.clone() };
                let (subject, lane) = (subject.clone(), action.lane);
                self.flights.insert(target, Flight { subject, lane, sent, generation });
                started.push(action);
            } else {
                unfinished = true;
                if action.is_routine {
                    self.pace.keep_waiting(subject, since);
                }
            }
        }
        self.wants_urgent.remove(subject);
        if unfinished {
            self.agenda.enqueue(subject);
            self.wants_urgent.extend((!self.free().has(Lane::Urgent)).then(|| subject.clone()));
        }
        self.agenda.planned(subject, earliest(plan.wake, retry), plan.needs_room);
        self.pace.planned(cache.world(), subject, plan.needs_room, now.moment);
        if !setbacks.is_empty() {
            self.setbacks.insert(subject.clone(), setbacks);
        }
    }

    fn plan(
        &mut self,
        subject: &Subject,
        world: &World,
        counsel: &mut Counsel,
        setbacks: &Setbacks,
        allowance: Allowance,
        now: &Now,
    ) -> Plan {
        let (refusals, hidden) = (&setbacks.refusals(), &setbacks.hidden());
        match subject {
            Subject::Node(name) => {
                let plan = node::plan(world, name, counsel.monitor.node(name), now);
                self.newcomers.planned(world, name, &plan, now.moment);
                plan
            }
            Subject::Registration(key) => counsel.orphans.plan(world, key, now),
            Subject::Service(name) => catalog::service::plan(world, name, refusals),
            Subject::Files(pod) => {
                files::plan(&files::Input { world, refusals, hidden, now }, &mut self.studio, pod)
            }
            Subject::Job(owner) => {
                let (settings, hearing_since) = (counsel.settings, counsel.monitor.hearing_since());
                let findings = &self.findings;
                job::plan(
                    &job::Input {
                        world,
                        settings,
                        refusals,
                        hidden,
                        findings,
                        allowance,
                        hearing_since,
                        now,
                    },
                    owner,
                )
            }
        }
    }

    /// Passes a finding on to the Jobs that depend on its subject, if it is new.
    fn report(&mut self, world: &World, subject: &Subject, finding: Option<Finding>) {
        if self.findings.get(subject) == finding.as_ref() {
            return;
        }
        // Not knowing changes nothing in a Job's status.
        let Some(finding) = finding else { return drop(self.findings.remove(subject)) };
        // A name that only users' registrations hold has no Job to say this on.
        if let (Subject::Service(name), Err(problem)) = (subject, &finding) {
            tracing::warn!(service = %name, reason = ?problem.reason, "{problem}");
        }
        self.findings.insert(subject.clone(), finding);
        let jobs = match subject {
            Subject::Service(name) => {
                world.jobs.linked(Link::Service(name.clone())).map(|it| it.meta.as_owner()).collect()
            }
            Subject::Files(pod) => Vec::from_iter(world.pods.get(pod).and_then(|it| it.owner.clone())),
            _ => Vec::new(),
        };
        self.agenda.add(jobs.into_iter().map(Subject::Job));
    }
}

fn priority(world: &World, subject: &Subject) -> Option<i32> {
    if let Subject::Job(owner) = subject { Some(job::priority(world, owner)) } else { None }
}
