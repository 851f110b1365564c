//! Takes the writes that one plan asks for, and says of each whether it goes now.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Backoffs, Lane, PodAttempt};
use crate::{
    object::{Target, Version},
    time::{Moment, Now},
    world::{Subject, World},
};

/// A number of writes in each lane.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub urgent: usize,
    pub bulk: usize,
}

impl Capacity {
    pub const UNLIMITED: Self = Self { urgent: usize::MAX, bulk: usize::MAX };

    pub fn has(self, lane: Lane) -> bool {
        (if lane == Lane::Urgent { self.urgent } else { self.bulk }) > 0
    }

    pub fn take(&mut self, lane: Lane) {
        let left = if lane == Lane::Urgent { &mut self.urgent } else { &mut self.bulk };
        *left = left.saturating_sub(1);
    }
}

/// A write that has been sent. An object has at most one.
#[derive(Debug)]
pub struct InFlight {
    pub subject: Subject,
    pub lane: Lane,
    /// The version of the target, and the generation of the Job, that it was planned from.
    pub version: Option<Version>,
    pub generation: i64,
    pub attempt: Option<PodAttempt>,
    /// The subjects to plan again when it is answered.
    pub waiters: BTreeSet<Subject>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Offer {
    /// This write, or an earlier one to the same object, has yet to be answered.
    InFlight(Target),
    /// It backs off, or gives way to other writes. The alarm for the next try is set.
    Delayed,
    NoCapacity(Lane),
}

/// What has come of one plan's offers.
#[derive(Default)]
pub struct Offered {
    /// What to send.
    pub actions: Vec<Action>,
    /// The objects that the plan waits for an answer about.
    pub awaited: BTreeSet<Target>,
    /// The lanes in which there was more to write than capacity.
    pub lacking: BTreeSet<Lane>,
    /// Whether its routine writes were sent, if it had any.
    pub is_routine_sent: Option<bool>,
}

pub struct Outbox<'a> {
    world: &'a World,
    now: &'a Now,
    pub in_flight: Option<&'a BTreeMap<Target, InFlight>>,
    pub backoffs: Option<&'a Backoffs>,
    pub free: Capacity,
    /// Routine writes wait until then.
    pub routine_from: Moment,
    pub exclusive_from: Moment,
    pub offered: Offered,
}

impl<'a> Outbox<'a> {
    /// With nothing in flight, and no backoff.
    pub fn new(world: &'a World, now: &'a Now, free: Capacity) -> Self {
        Self {
            world,
            now,
            in_flight: None,
            backoffs: None,
            free,
            routine_from: Moment::default(),
            exclusive_from: Moment::default(),
            offered: Offered::default(),
        }
    }

    /// Whether a write to the target is in flight. If so, its answer wakes the subject, whoever has sent it.
    pub fn poll_in_flight(&mut self, target: &Target) -> bool {
        let is_in_flight = self.is_in_flight(target);
        if is_in_flight {
            self.offered.awaited.insert(target.clone());
        }
        is_in_flight
    }

    fn is_in_flight(&self, target: &Target) -> bool {
        self.offered.awaited.contains(target)
            || self.in_flight.is_some_and(|writes| writes.contains_key(target))
    }

    pub fn offer(&mut self, action: Action) -> Offer {
        let target = action.write.target();
        if !self.is_in_flight(&target) {
            let obstacle = self.obstacle(&action, &target);
            if action.is_routine {
                self.offered.is_routine_sent = Some(obstacle.is_none());
            }
            if let Some(obstacle) = obstacle {
                return obstacle;
            }
            self.free.take(action.lane);
            self.offered.actions.push(action);
        }
        self.offered.awaited.insert(target.clone());
        Offer::InFlight(target)
    }

    fn obstacle(&mut self, action: &Action, target: &Target) -> Option<Offer> {
        let backoffs = self.backoffs.filter(|backoffs| !backoffs.is_empty());
        let retry =
            backoffs.and_then(|all| all.delay_of(target, self.world.meta(target).map(|meta| meta.version)));
        if retry.is_some_and(|at| !self.now.poll_deadline(at))
            || (action.is_routine && !self.now.poll_deadline(self.routine_from))
            || (action.is_exclusive && !self.now.poll_deadline(self.exclusive_from))
        {
            return Some(Offer::Delayed);
        }
        if self.free.has(action.lane) {
            return None;
        }
        self.offered.lacking.insert(action.lane);
        Some(Offer::NoCapacity(action.lane))
    }
}
