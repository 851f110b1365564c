//! Puts off work that would only be done again in a moment. Nothing waits for longer than a fixed bound,
//! and nothing waits in a small, quiet cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    time::{Moment, Now},
    world::{Link, Subject, World},
};

/// A plan reads all of its subject's objects, at a few microseconds each. Pausing this long for each
/// keeps a large subject that changes all the time to about a tenth of a core.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(40);
/// Below this, a plan costs less than the request that calls for it.
const FEWEST_OBJECTS: usize = 128;
/// A failover may have to wait this out.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// A Job's status costs the API server as much as several pods, so while pods wait, about this much
/// time passes for each status that merely counts them.
const WAIT_PER_REPORT: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Pace {
    /// When the pause after each large subject's last plan ends.
    pauses: BTreeMap<Subject, Moment>,
    /// Those that fell due during their pause.
    postponed: BTreeSet<Subject>,
    /// Since when each subject's routine write has been withheld.
    withheld: BTreeMap<Subject, Moment>,
}

impl Pace {
    pub fn planned(&mut self, world: &World, subject: &Subject, looked_at_nodes: bool, now: Moment) {
        let own = match subject {
            Subject::Job(owner) => world.pods.count(&Link::Owner(owner.clone())),
            Subject::Service(name) => world.registrations.count(&Link::Service(name.clone())),
            Subject::Node(_) | Subject::Registration(_) | Subject::Files(_) => 0,
        };
        let objects = own + if looked_at_nodes { world.machines.len() } else { 0 };
        if objects >= FEWEST_OBJECTS {
            let pause = PAUSE_PER_OBJECT.saturating_mul(objects.try_into().unwrap_or(u32::MAX));
            self.pauses.insert(subject.clone(), now + pause.min(LONGEST_PAUSE));
        }
    }

    pub fn is_paused(&self, subject: &Subject) -> bool {
        self.pauses.contains_key(subject)
    }

    pub fn postpone(&mut self, subject: &Subject) {
        self.postponed.insert(subject.clone());
    }

    /// Starts a round, and returns the subjects that it must consider again.
    pub fn take_due(&mut self, is_busy: bool, now: Moment) -> BTreeSet<Subject> {
        self.pauses.retain(|_, until| now < *until);
        let mut due = std::mem::take(&mut self.postponed);
        if !is_busy {
            due.extend(self.withheld.keys().cloned());
        }
        due
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.postponed.iter().filter_map(|subject| self.pauses.get(subject)).min().copied()
    }

    /// Forgets the subject's routine write, which its next plan may not repeat. Returns since when it has waited.
    pub fn release(&mut self, subject: &Subject) -> Option<Moment> {
        self.withheld.remove(subject)
    }

    /// Keeps the time that a routine write has waited for, when there was no capacity for it.
    pub fn keep_waiting(&mut self, subject: &Subject, since: Moment) {
        self.withheld.insert(subject.clone(), since);
    }

    /// Withholds a routine write, unless it has waited long enough. Returns whether so.
    pub fn withhold(&mut self, subject: &Subject, since: Moment, now: &Now) -> bool {
        let wait = WAIT_PER_REPORT.saturating_mul(self.withheld.len().try_into().unwrap_or(u32::MAX));
        let waits = !now.poll_deadline(since + wait.clamp(SHORTEST_WAIT, LONGEST_WAIT));
        self.withheld.extend(waits.then(|| (subject.clone(), since)));
        waits
    }
}
