//! What we have heard from one node, and when.

use std::{net::SocketAddr, time::Duration};

use drover_api::NodePhase;
use k8s_openapi::jiff::Timestamp;

use super::{Readiness, Round, Timing, Verdict, blips::Blips, host::Host, link::NodeLink, timing::ProbePace};
use crate::{
    object::{Machine, NodeName},
    time::{Moment, Now},
    world::{NodeView, World},
};

/// How long a live node's link must have been down before its status says so. A kubelet restarts in less.
const LINK_PATIENCE: Duration = Duration::from_secs(30);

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
    is_unreachable: bool,
    pub is_only_unreachable: bool,
    is_link_down: bool,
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
            is_unreachable: node.is_some_and(|node| node.status.unreachable),
            is_only_unreachable: node.is_some_and(NodeView::is_only_unreachable),
            is_link_down: node.is_some_and(|node| node.status.link_down),
            renewed: lease.and_then(|lease| lease.renewed),
            timing: lease.map(|lease| Timing::new(lease.duration)),
        })
    }

    pub fn is_only_renewed_since(self, before: Self) -> bool {
        self == Self { renewed: self.renewed, ..before }
    }
}

#[derive(Debug)]
pub struct NodeLiveness {
    pub(super) facts: NodeFacts,
    /// What its lease and the probes show.
    pub verdict: Verdict,
    /// Its host does not answer while others do, which calls for all that can be undone.
    pub is_unreachable: bool,
    pub is_link_down: bool,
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
    pub(super) link: NodeLink,
    /// When its link, its verdict or its objects last changed, renewals aside.
    pub(super) changed: Moment,
    /// When we first saw it stored as unreachable, if it is.
    pub(super) stored_unreachable: Option<Moment>,
    blips: Blips,
}

impl NodeLiveness {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            facts: NodeFacts::default(),
            verdict: Verdict::Unheard,
            is_unreachable: false,
            is_link_down: false,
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
            link: NodeLink::default(),
            changed: now,
            stored_unreachable: None,
            blips: Blips::default(),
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
                if !self.link.has_just_fallen_quiet(now) {
                    self.host.renewed(now);
                    self.link.contradict(now);
                }
                self.restart_timers(now);
            }
        }
        if self.facts.is_unreachable {
            self.stored_unreachable.get_or_insert(now);
        } else if self.stored_unreachable.take().is_some() && self.facts.phase != Some(NodePhase::Down) {
            self.blips.record(now);
        }
        self.force_lapsed &= self.facts.is_forced_down;
        // While we are deaf, a renewal that reaches us may be older than the word that it would undo.
        self.was_forced = self.facts.is_forced_down && hearing;
    }

    /// Whether all was well with the node, and its new facts differ only by a renewal.
    pub(super) fn is_routine(&self, facts: NodeFacts, now: Moment) -> bool {
        facts.is_only_renewed_since(self.facts)
            && facts.is_settled
            && !facts.is_forced_down
            && self.verdict == Verdict::Alive
            && now < self.silent_from + self.timing.overdue()
            && self.host.is_steady()
            && self.link.quiet_since().is_none()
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

    pub(super) fn set_verdict(&mut self, name: &NodeName, verdict: Verdict, now: Moment, round: &mut Round) {
        if std::mem::replace(&mut self.verdict, verdict) != verdict {
            self.changed = now;
            round.changed.push(name.clone());
        }
    }

    /// For a node that has fallen silent.
    pub fn last_sign_of_life(&self) -> Moment {
        self.heard.max(self.link.last_answer.unwrap_or_default())
    }

    pub(super) fn probe_pace(&self, now: Moment) -> ProbePace {
        // A probe that may count towards Down gets the time that a distant host needs.
        let is_about_down = self.host.is_dead() && now >= self.silent_from + self.timing.overdue();
        let is_quick = self.link.quiet_since().is_some() && !is_about_down;
        if is_quick { ProbePace::QUICK } else { self.timing.probe_pace() }
    }

    /// How long its probes must have failed before it is Down. Without a link they start too late to tell.
    pub(super) fn longest_blip(&self, now: Moment) -> Duration {
        if self.link.has_worked_within(LINK_PATIENCE, now) {
            self.timing.longest_blip()
        } else {
            Duration::ZERO
        }
    }

    /// `may_accuse` says whether the other nodes show that the fault is this one's. Returns whether anything changed.
    pub(super) fn judge_link(&mut self, may_accuse: bool, now: &Now) -> bool {
        // What is stored stands until the node itself refutes it, so that a new leader undoes nothing. Once its lease
        // has run out it may have rebooted, and then an answer from its kernel says nothing of its pods.
        let is_refuted = |since| self.facts.is_only_unreachable && self.host.has_answered_since(since);
        let stands = self.is_stored_as(NodePhase::Suspect)
            && self.stored_unreachable.is_some_and(|since| !is_refuted(since));
        let is_paused = !now.poll_deadline(self.blips.pause_ends());
        let is_unreachable =
            stands || (may_accuse && !is_paused && self.link.has_worked() && self.host.is_dead());
        let poll_is_missing =
            || self.verdict == Verdict::Alive && now.poll_deadline(self.changed + LINK_PATIENCE);
        let is_link_down = if self.facts.is_link_down {
            is_paused || !self.link.is_up()
        } else {
            (is_paused && !self.blips.is_announced) || (!self.link.is_up() && poll_is_missing())
        };
        self.blips.is_announced |= self.facts.is_link_down;
        let before = (self.is_unreachable, self.is_link_down);
        (self.is_unreachable, self.is_link_down) = (is_unreachable, is_link_down);
        before != (is_unreachable, is_link_down)
    }
}
