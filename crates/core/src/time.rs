//! Time as the planners see it. Durations are only ever measured on this process's monotonic clock.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    ops::Add,
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;

/// A point on this process's monotonic clock.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Moment(pub Duration);

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    pub fn rounded_up_to_a_second(self) -> Self {
        Self(Duration::from_secs(self.0.as_secs().saturating_add((self.0.subsec_nanos() > 0).into())))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// The present, for one pass of a planner.
///
/// A deadline is polled as a future is: if it is still ahead, the planner is woken when it comes. So no
/// planner can wait for a time and miss it.
#[derive(Debug)]
pub struct Now {
    pub moment: Moment,
    /// For schedules and the timestamps that people read. It is never compared with a node's clock.
    pub wall: Timestamp,
    alarm: Cell<Option<Moment>>,
}

impl Now {
    pub fn new(moment: Moment, wall: Timestamp) -> Self {
        Self { moment, wall, alarm: Cell::new(None) }
    }

    pub fn poll_deadline(&self, deadline: Moment) -> bool {
        if deadline > self.moment {
            self.alarm.set(earliest(self.alarm.get(), Some(deadline)));
        }
        deadline <= self.moment
    }

    /// For a schedule, which is about the time of day.
    pub fn poll_wall_time(&self, time: Timestamp) -> bool {
        self.poll_deadline(self.moment + time.duration_since(self.wall).try_into().unwrap_or_default())
    }

    /// The time of day at a past moment, for people to read.
    pub fn wall_at(&self, past: Moment) -> Timestamp {
        self.wall.checked_sub(self.moment.since(past)).unwrap_or(self.wall)
    }

    /// The first deadline that was asked about and is still ahead.
    pub fn take_alarm(&self) -> Option<Moment> {
        self.alarm.take()
    }
}

pub fn earliest(a: Option<Moment>, b: Option<Moment>) -> Option<Moment> {
    a.into_iter().chain(b).min()
}

/// `base`, doubled `times` times, and no more than `cap`.
pub fn doubled(base: Duration, times: u32, cap: Duration) -> Duration {
    base.saturating_mul(2u32.saturating_pow(times)).min(cap)
}

/// For virtual time, in which the wall clock starts at 1970.
pub fn at(elapsed: Duration) -> Now {
    Now::new(Moment(elapsed), Timestamp::UNIX_EPOCH + elapsed)
}

/// At most one wake-up time for each key.
#[derive(Debug)]
pub struct Alarms<K> {
    by_key: BTreeMap<K, Moment>,
    by_time: BTreeSet<(Moment, K)>,
}

impl<K> Default for Alarms<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> Alarms<K> {
    pub fn set(&mut self, key: &K, at: Option<Moment>) {
        if let Some(previous) = self.by_key.remove(key) {
            self.by_time.remove(&(previous, key.clone()));
        }
        if let Some(at) = at {
            self.by_key.insert(key.clone(), at);
            self.by_time.insert((at, key.clone()));
        }
    }

    pub fn of(&self, key: &K) -> Option<Moment> {
        self.by_key.get(key).copied()
    }

    pub fn next(&self) -> Option<Moment> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: Moment) -> Option<K> {
        self.next().filter(|&at| at <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
