//! The controller without its I/O: observations go in, probes and writes come out.
//!
//! The real process and the simulation drive this same engine, one with sockets and one with a seed.

mod leader;
mod queue;
mod sending;
mod services;

use std::{collections::BTreeSet, time::Duration};

use crate::{
    Settings,
    catalog::Orphans,
    election::{Leadership, Term},
    engine::leader::{LeaderState, PlanInputs},
    files::{Done, Report, Task},
    liveness::{LinkOrder, LinkReport, Monitor, Probe, ProbeResult},
    object::{Key, Kind, Namespace, Target, Uid},
    observe::{
        LONGEST_QUIET,
        cache::{Cache, Update},
    },
    time::{Moment, Now, earliest},
    world::Subject,
    writes::{Action, Outcome},
};

/// The election reaches the API server every second, so this is one lost call and some delay.
const LONGEST_OUT_OF_TOUCH: Duration = Duration::from_secs(5);

/// What to do now.
#[derive(Debug, Default)]
pub struct Step {
    /// The term that the writes belong to. When it changes, the last term's writes must be cancelled.
    pub term: Option<Term>,
    pub writes: Vec<Action>,
    pub probes: Vec<Probe>,
    pub links: Vec<LinkOrder>,
    /// Like the writes, these belong to the term.
    pub renders: Vec<Task>,
    pub relist: Vec<Kind>,
    /// The namespaces whose Secrets are to be watched from now on, if those have changed.
    pub secrets: Option<BTreeSet<Namespace>>,
    /// When to step again, if nothing happens before.
    pub wake: Option<Moment>,
}

#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    cache: Cache,
    monitor: Monitor,
    monitor_due: Option<Moment>,
    /// Until when we can hear, if nothing more arrives; `None` while we cannot.
    hearing_until: Option<Moment>,
    orphans: Orphans,
    leader: Option<LeaderState>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            cache: Cache::new(settings.watched_kinds()),
            settings,
            monitor: Monitor::default(),
            monitor_due: None,
            hearing_until: None,
            orphans: Orphans::default(),
            leader: None,
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// How many subjects wait for capacity to write.
    pub fn queue_length(&self) -> usize {
        self.leader.as_ref().map_or(0, LeaderState::queue_length)
    }

    pub fn observe(&mut self, update: Update, now: Moment) {
        self.cache.apply(update, now);
    }

    pub fn probed(&mut self, probe: &Probe, result: ProbeResult, now: Moment) {
        self.monitor.probed(probe, result);
        self.monitor_due = Some(now);
    }

    pub fn linked(&mut self, report: &LinkReport, now: Moment) {
        self.monitor.linked(report, now);
        self.monitor_due = Some(now);
    }

    /// Reports a write of the current term.
    pub fn finished(&mut self, target: &Target, outcome: Outcome, now: Moment) {
        for object in outcome.seen {
            self.cache.learn(object, now);
        }
        if let Some((sent, reply)) = &outcome.dry_run {
            self.cache.record_dry_run(sent, reply, now);
        }
        if let Some(leader) = &mut self.leader {
            leader.finished(&mut self.cache, target, &outcome.result, now);
        }
    }

    /// Reports a rendering of the current term.
    pub fn rendered(&mut self, done: Done) {
        if let Some(leader) = &mut self.leader {
            leader.rendered(self.cache.world(), done);
        }
    }

    /// Takes in what a pod's sidecar has sent. Returns whether this replica leads, and knows the pod.
    pub fn reported(&mut self, pod: Key, uid: &Uid, report: Report) -> bool {
        self.leader.as_mut().is_some_and(|leader| leader.reported(self.cache.world(), pod, uid, report))
    }

    /// Plans everything again. No change should need this; it is the net under the triggers.
    pub fn resync(&mut self) {
        self.orphans.prune(self.cache.world());
        if let Some(leader) = &mut self.leader {
            leader.resync(self.cache.world());
        }
    }

    /// For tests, after a step: checks that what the Jobs' planners have kept is what they would work out from nothing.
    pub fn audit(&self, now: &Now) -> Result<(), String> {
        let Some(leader) = &self.leader else { return Ok(()) };
        leader.audit(self.cache.world(), &self.settings, self.monitor.hearing_since(), now)
    }

    pub fn step(&mut self, leadership: &Leadership, now: &Now) -> Step {
        let fresh_until = self.cache.fresh_until().filter(|&limit| now.moment < limit);
        let term = leadership.term_at(now.moment).filter(|_| fresh_until.is_some());
        if self.leader.as_ref().map(|leader| leader.term) != term {
            if let Some(over) = self.leader.take() {
                over.end(&mut self.cache, now.moment);
            }
            self.leader =
                term.map(|term| LeaderState::begin(term, leadership.exclusive_from, self.cache.world()));
        }

        let mut step = Step { term, relist: self.cache.take_lagging(now.moment), ..Step::default() };
        step.secrets = self.cache.review_secrets();
        let mut touched = self.cache.take_touched();
        // Renewals are most of what a quiet cluster has to say, and a round looks at every node.
        for name in &touched.nodes {
            if self.monitor.note(self.cache.world(), &self.settings, name, now.moment) {
                self.monitor_due = Some(now.moment);
            }
        }
        step.links = self.monitor.take_link_orders();
        for hearing in self.hearing_changes(leadership, now.moment) {
            let round = self.monitor.advance(&self.settings, hearing, now);
            self.monitor_due = now.take_alarm();
            step.probes.extend(round.probes);
            touched.subjects.extend(round.changed.into_iter().map(Subject::Node));
        }
        step.wake = earliest(self.monitor_due, self.hearing_until);

        if let Some(leader) = &mut self.leader {
            leader.note(self.cache.world(), touched, now.moment);
            let mut inputs =
                PlanInputs { settings: &self.settings, monitor: &self.monitor, orphans: &mut self.orphans };
            step.writes = leader.work(&mut self.cache, &mut inputs, now);
            step.renders = leader.take_renders();
            let term_ends = earliest(leadership.leads_until(), fresh_until);
            // The pods that this step has booked are news to the planners too.
            let booked = self.cache.take_touched();
            leader.note(self.cache.world(), booked, now.moment);
            step.wake = earliest(earliest(step.wake, term_ends), leader.next_due());
        }
        step
    }

    /// The rounds that the monitor is owed, as whether we can hear in each. A process that was paused
    /// may have fresh news by the time that it steps again, and is still owed the deaf round.
    fn hearing_changes(&mut self, leadership: &Leadership, now: Moment) -> Vec<bool> {
        let leases = self.cache.current_at(Kind::Lease).filter(|_| self.cache.is_synced());
        let until = leadership
            .contact
            .zip(leases)
            .map(|(contact, leases)| (contact + LONGEST_OUT_OF_TOUCH).min(leases + LONGEST_QUIET));
        let until = until.filter(|&until| now < until);
        let before = std::mem::replace(&mut self.hearing_until, until);
        let lapsed = before.is_some_and(|before| now >= before);
        let is_due = self.monitor_due.is_some_and(|due| due <= now) || before.is_some() != until.is_some();
        match (lapsed, until.is_some()) {
            (true, true) => vec![false, true],
            (_, hearing) if is_due => vec![hearing],
            _ => Vec::new(),
        }
    }
}
