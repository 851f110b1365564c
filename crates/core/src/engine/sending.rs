//! Decides how many writes may be in flight and whose, and keeps track of them until they are answered.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    object::{Kind, Target},
    observe::cache::Cache,
    time::{Moment, Now},
    world::{Subject, World},
    writes::{Action, Backoffs, Capacity, Failure, InFlight, Offered, Outbox, Refusal, Write},
};

/// Writes in flight. Past about this many, the API server's throughput stops growing.
const CAPACITY: Capacity = Capacity { urgent: 32, bulk: 32 };
/// A busy API server can store pods faster than it passes them on to watches, and a kubelet then hears of a
/// replacement only after all of that backlog. So bulk work slows while our own pod watch is this far behind.
const LONGEST_LAG: Duration = Duration::from_millis(250);
const CAPACITY_IF_LAGGING: Capacity = Capacity { bulk: 4, ..CAPACITY };
/// The most of a lane that one subject gets, and the most while a write of its has gone unanswered.
const SHARE: usize = 24;
const SHARE_IF_UNANSWERED: usize = 2;
/// With this much of the bulk lane taken or closed, the API server is what everyone waits for.
const BUSY: usize = 8;
/// A routine write costs the API server as much as several pods, so while it is busy, about this much time
/// passes for each.
const WAIT_PER_ROUTINE_WRITE: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Sender {
    in_flight: BTreeMap<Target, InFlight>,
    backoffs: BTreeMap<Subject, Backoffs>,
    is_lagging: bool,
    /// How many subjects wait for capacity.
    queued: usize,
    /// Since when each subject's routine write has waited.
    put_off: BTreeMap<Subject, Moment>,
    /// When the last leader's term has certainly ended.
    exclusive_from: Moment,
}

impl Sender {
    pub fn new(exclusive_from: Moment) -> Self {
        Self { exclusive_from, ..Self::default() }
    }

    /// Returns the subjects whose routine writes need wait no longer.
    pub fn begin_step(&mut self, cache: &Cache, queued: usize, now: Moment) -> Vec<Subject> {
        (self.is_lagging, self.queued) = (cache.lag(Kind::Pod, now) >= LONGEST_LAG, queued);
        if self.is_busy() { Vec::new() } else { std::mem::take(&mut self.put_off).into_keys().collect() }
    }

    pub fn free(&self) -> Capacity {
        self.free_after(&[])
    }

    pub fn free_after(&self, actions: &[Action]) -> Capacity {
        let mut free = if self.is_lagging { CAPACITY_IF_LAGGING } else { CAPACITY };
        self.in_flight
            .values()
            .map(|write| write.lane)
            .chain(actions.iter().map(|action| action.lane))
            .for_each(|lane| free.take(lane));
        free
    }

    fn is_busy(&self) -> bool {
        self.queued > 0 || CAPACITY.bulk - self.free().bulk >= BUSY
    }

    pub fn is_busy_with(&self, subject: &Subject) -> bool {
        self.put_off.contains_key(subject)
            || self.has_unanswered(subject)
            || self.in_flight.values().any(|write| write.waiters.contains(subject))
    }

    pub fn has_unanswered(&self, subject: &Subject) -> bool {
        self.backoffs.get(subject).is_some_and(Backoffs::has_unanswered)
    }

    /// The subject's refused writes, and the objects that it can neither create nor see.
    pub fn refusals_of(&self, subject: &Subject) -> (Vec<Refusal>, Vec<Target>) {
        self.backoffs
            .get(subject)
            .map(|backoffs| (backoffs.refusals(), backoffs.hidden()))
            .unwrap_or_default()
    }

    /// A pod that may exist stays booked until its create may be tried again.
    pub fn expire_backoffs(&mut self, cache: &mut Cache, subject: &Subject, now: &Now) {
        let Some(backoffs) = self.backoffs.get_mut(subject) else { return };
        for target in backoffs.expire(generation(cache.world(), subject), now) {
            if !self.in_flight.contains_key(&target) {
                cache.forget_assumed(&target, now.moment);
            }
        }
        if backoffs.is_empty() {
            self.backoffs.remove(subject);
        }
    }

    /// With what is free for this subject. One whose writes hang, behind a slow webhook say, must not fill a lane.
    pub fn outbox<'a>(&'a self, world: &'a World, subject: &Subject, now: &'a Now) -> Outbox<'a> {
        let backoffs = self.backoffs.get(subject);
        let share = if self.has_unanswered(subject) { SHARE_IF_UNANSWERED } else { SHARE };
        let is_resting = backoffs.is_some_and(|backoffs| backoffs.is_resting(now));
        let (free, mut own) =
            (self.free(), Capacity { urgent: share, bulk: if is_resting { 0 } else { share } });
        self.in_flight
            .values()
            .filter(|write| write.subject == *subject)
            .for_each(|write| own.take(write.lane));

        let mut outbox = Outbox::new(
            world,
            now,
            Capacity { urgent: own.urgent.min(free.urgent), bulk: own.bulk.min(free.bulk) },
        );
        (outbox.in_flight, outbox.backoffs) = (Some(&self.in_flight), backoffs);
        outbox.exclusive_from = self.exclusive_from;
        if self.is_busy() {
            let wait = WAIT_PER_ROUTINE_WRITE
                .saturating_mul(self.put_off.len().max(self.queued).try_into().unwrap_or(u32::MAX));
            outbox.routine_from = self.put_off.get(subject).copied().unwrap_or(now.moment)
                + wait.clamp(SHORTEST_WAIT, LONGEST_WAIT);
        }
        outbox
    }

    /// Books the writes that a plan's outbox took, and returns them.
    pub fn send(
        &mut self,
        cache: &mut Cache,
        subject: &Subject,
        offered: Offered,
        now: Moment,
    ) -> Vec<Action> {
        match offered.is_routine_sent {
            Some(false) if self.is_busy() => _ = self.put_off.entry(subject.clone()).or_insert(now),
            Some(_) => _ = self.put_off.remove(subject),
            None => {}
        }
        for action in &offered.actions {
            let (world, target) = (cache.world(), action.write.target());
            let write = InFlight {
                subject: subject.clone(),
                lane: action.lane,
                version: world.meta(&target).map(|meta| meta.version),
                generation: generation(world, subject),
                attempt: action.attempt.clone(),
                waiters: BTreeSet::new(),
            };
            self.in_flight.insert(target, write);
            if let Write::CreatePod(pod) = &action.write {
                cache.assume(pod, now);
            }
        }
        for target in &offered.awaited {
            self.in_flight.get_mut(target).map(|write| write.waiters.insert(subject.clone()));
        }
        offered.actions
    }

    /// Returns the subjects that were waiting for the answer.
    pub fn finished(
        &mut self,
        cache: &mut Cache,
        target: &Target,
        result: &Result<(), Failure>,
        now: Moment,
    ) -> BTreeSet<Subject> {
        let Some(write) = self.in_flight.remove(target) else { return BTreeSet::new() };
        if !matches!(result, Err(Failure::Conflict | Failure::Unavailable(_))) {
            cache.forget_assumed(target, now);
        }
        let cached = cache.world().meta(target).map(|meta| meta.version);
        self.backoffs.entry(write.subject.clone()).or_default().record(target, &write, cached, result, now);
        write.waiters
    }

    /// Unbooks the pods whose creation this term never saw through.
    pub fn end(self, cache: &mut Cache, now: Moment) {
        for target in self.in_flight.keys().chain(self.backoffs.values().flat_map(Backoffs::targets)) {
            cache.forget_assumed(target, now);
        }
    }
}

fn generation(world: &World, subject: &Subject) -> i64 {
    let Subject::Job(owner) = subject else { return 0 };
    world.job(owner).map_or(0, |job| job.meta.generation)
}
