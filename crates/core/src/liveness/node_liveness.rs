//! What we have heard from one node, and when.

use std::net::SocketAddr;

use drover_api::NodePhase;
use k8s_openapi::jiff::Timestamp;

use super::{Readiness, Round, Timing, Verdict, host::Host};
use crate::{
    object::{Machine, NodeName},
    time::Moment,
    world::{NodeView, World},
};

/// All that the monitor reads of a node's three objects. It keeps a copy, so that a round looks nothing up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeFacts {
    /// From the Kubernetes node.
    pub is_registered: bool,
    pub kubelet: Option<SocketAddr>,
    pub ready: Option<bool>,
    /// From the Node.
    pub phase: Option<NodePhase>,
    last_heartbeat: Option<Timestamp>,
    is_settled: bool,
    is_forced_down: bool,
    /// From the lease.
    renewed: Option<Timestamp>,
    timing: Option<Timing>,
}

impl NodeFacts {
    /// `None` if there is neither a Kubernetes node nor a Node of this name.
    pub fn read(world: &World, name: &NodeName) -> Option<Self> {
        let (machine, node, lease) = (world.machine(name), world.node(name), world.leases.get(&name.key()));
        (machine.is_some() || node.is_some()).then(|| Self {
            is_registered: machine.is_some(),
            kubelet: machine.and_then(Machine::kubelet),
            ready: machine.and_then(|machine| machine.facts.ready),
            phase: node.and_then(|node| node.status.phase),
            last_heartbeat: node.and_then(NodeView::last_heartbeat),
            is_settled: node.is_some_and(NodeView::is_settled),
            is_forced_down: node.is_some_and(NodeView::is_forced_down),
            renewed: lease.and_then(|lease| lease.renewed),
            timing: lease.map(|lease| Timing::new(lease.duration)),
        })
    }
}

#[derive(Debug)]
pub struct NodeLiveness {
    pub(super) facts: NodeFacts,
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
            facts: NodeFacts::default(),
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

    /// Takes in what is new in its facts.
    pub(super) fn observe(&mut self, hearing: bool, now: Moment) {
        // A deleted lease is no renewal.
        if let NodeFacts { renewed: renewed @ Some(_), timing: Some(timing), .. } = self.facts {
            self.timing = timing;
            if renewed != self.heartbeat {
                // The first sight of a lease is no renewal.
                self.force_lapsed |= self.was_forced && self.heartbeat.is_some();
                self.heartbeat = renewed;
                self.heard = now;
                self.host.renewed(now);
                self.restart_timers(now);
            }
        }
        self.force_lapsed &= self.facts.is_forced_down;
        // While we are deaf, a renewal that reaches us may be older than the word that it would undo.
        self.was_forced = self.facts.is_forced_down && hearing;
    }

    /// Whether all was well with the node, and its new facts differ only by a renewal.
    pub(super) fn is_routine(&self, facts: NodeFacts, now: Moment) -> bool {
        facts == NodeFacts { renewed: facts.renewed, ..self.facts }
            && facts.is_settled
            && !facts.is_forced_down
            && self.verdict == Verdict::Alive
            && now < self.silent_from + self.timing.overdue()
            && self.host.is_steady()
    }

    /// Whether the present silence has been written down with this phase.
    pub(super) fn is_stored_as(&self, phase: NodePhase) -> bool {
        self.facts.phase == Some(phase) && self.facts.last_heartbeat == self.heartbeat
    }

    /// Whether the brake counts it among the cluster's nodes.
    pub(super) fn is_member(&self) -> bool {
        self.facts.is_registered && !self.is_stored_as(NodePhase::Down)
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
