//! What we have heard from one node, and when.

use drover_api::NodePhase;
use k8s_openapi::jiff::Timestamp;

use super::{Readiness, Round, Timing, Verdict, host::Host};
use crate::{
    object::NodeName,
    time::Moment,
    world::{NodeView, World},
};

#[derive(Debug)]
pub struct NodeLiveness {
    /// What its lease and the probes show.
    pub verdict: Verdict,
    pub readiness: Readiness,
    pub timing: Timing,
    /// The lease has been renewed since `forceDown` was set.
    pub force_lapsed: bool,
    /// When we first saw the lease as it is now. No verdict reads this, since we may have been deaf since.
    pub heard: Moment,
    heartbeat: Option<Timestamp>,
    /// The last renewal, or the end of our own last outage.
    pub silent_from: Moment,
    /// The same, less the time spent under the brake.
    pub(super) unbraked_from: Moment,
    was_forced: bool,
    /// It is stored as Down, or its turn has come to go Down under the brake.
    pub(super) stays_down: bool,
    pub(super) host: Host,
}

impl NodeLiveness {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            verdict: Verdict::Unheard,
            readiness: Readiness::default(),
            timing: Timing::new(None),
            force_lapsed: false,
            heard: now,
            heartbeat: None,
            silent_from: now,
            unbraked_from: now,
            was_forced: false,
            stays_down: false,
            host: Host::default(),
        }
    }

    pub(super) fn observe(&mut self, name: &NodeName, world: &World, hearing: bool, now: Moment) {
        let forced = world.node(name).is_some_and(|node| node.is_forced_down());
        // A deleted lease is no renewal.
        if let Some(lease) = world.leases.get(&name.key()).filter(|lease| lease.renewed.is_some()) {
            self.timing = Timing::new(lease.duration);
            if lease.renewed != self.heartbeat {
                // The first sight of a lease is no renewal.
                self.force_lapsed |= self.was_forced && self.heartbeat.is_some();
                self.heartbeat = lease.renewed;
                self.heard = now;
                self.host.renewed(now);
                self.restart_timers(now);
            }
        }
        self.force_lapsed &= forced;
        // While we are deaf, a renewal that reaches us may be older than the word that it would undo.
        self.was_forced = forced && hearing;
    }

    /// Whether all was well with the node before its lease changed, and its timers stay the same.
    pub(super) fn is_steady(&self, name: &NodeName, world: &World, now: Moment) -> bool {
        let is_ready = |node: &NodeView| node.is_settled() && !node.is_forced_down();
        self.verdict == Verdict::Alive
            && now < self.silent_from + self.timing.overdue()
            && self.host.is_steady()
            && world.node(name).is_some_and(is_ready)
            && world.leases.get(&name.key()).is_some_and(|lease| Timing::new(lease.duration) == self.timing)
    }

    /// Whether the present silence has been written down with this phase.
    pub(super) fn is_stored_as(&self, phase: NodePhase, node: Option<&NodeView>) -> bool {
        node.is_some_and(|node| node.status.phase == Some(phase) && node.last_heartbeat() == self.heartbeat)
    }

    pub(super) fn restart_timers(&mut self, now: Moment) {
        self.silent_from = now;
        self.unbraked_from = now;
        self.stays_down = false;
        self.host.forget_failures(now);
    }

    pub(super) fn set_verdict(&mut self, name: &NodeName, verdict: Verdict, round: &mut Round) {
        if std::mem::replace(&mut self.verdict, verdict) != verdict {
            round.changed.push(name.clone());
        }
    }
}
