//! Decides which nodes are alive, from how long their leases have gone unchanged, from probes, and from
//! how long they have said that they are not ready.
//!
//! Every replica runs a [`Monitor`], so a new leader already knows who is silent. All that it holds is
//! evidence: losing it delays a verdict, and never causes one.

mod brake;
mod host;
pub mod node;
mod node_liveness;
mod readiness;
mod timing;

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use drover_api::NodePhase;

use self::{brake::NodeCounts, node_liveness::NodeFacts, readiness::Readiness};
pub use self::{
    node_liveness::NodeLiveness,
    readiness::NotReady,
    timing::{MIN_UNPROBED_LIMIT, Timing},
};
use crate::{
    Settings,
    object::NodeName,
    time::{Moment, Now},
    world::World,
};

/// Under the brake, the least time between two nodes going Down.
const BRAKED_PACE: Duration = Duration::from_secs(10);
/// Bounds on probes in flight. Routine ones leave room for those that a verdict waits on.
const MAX_PROBES: usize = 512;
const MAX_ROUTINE_PROBES: usize = 64;

/// A TCP connect to a kubelet's port.
#[derive(Clone, Debug)]
pub struct Probe {
    pub node: NodeName,
    pub address: SocketAddr,
    pub timeout: Duration,
    pub sent: Moment,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ProbeResult {
    /// Accepted or refused: the host is alive.
    Answered,
    /// Timed out or unreachable.
    Silent,
    /// It failed on our side, for want of a socket for instance.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Verdict {
    /// We cannot hear, so silence means nothing.
    #[default]
    Unheard,
    Alive,
    /// A renewal is overdue, but the TTL has not passed.
    Late,
    Suspect(SuspectReason),
    Down(DownReason),
}

/// Why a silent node is not Down.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SuspectReason {
    HostAnswers,
    CannotProbe,
    Braked,
}

/// Why a silent node is Down.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum DownReason {
    HostUnreachable,
    SilentTooLong,
}

/// The outcome of one look at all nodes.
#[derive(Debug, Default)]
pub struct Round {
    pub probes: Vec<Probe>,
    /// The nodes whose verdict changed.
    pub changed: Vec<NodeName>,
}

#[derive(Debug, Default)]
pub struct Monitor {
    nodes: BTreeMap<NodeName, NodeLiveness>,
    hearing: bool,
    hearing_since: Moment,
    braked_since: Option<Moment>,
    most_are_not_ready: bool,
    last_braked_down: Option<Moment>,
    probes_in_flight: usize,
}

impl Monitor {
    pub fn node(&self, name: &NodeName) -> Option<&NodeLiveness> {
        self.nodes.get(name)
    }

    /// When our last outage ended.
    pub fn hearing_since(&self) -> Moment {
        self.hearing_since
    }

    pub fn is_braked(&self) -> bool {
        self.braked_since.is_some() || self.most_are_not_ready
    }

    pub fn probed(&mut self, probe: &Probe, result: ProbeResult) {
        self.probes_in_flight = self.probes_in_flight.saturating_sub(1);
        let Some(NodeLiveness { host, .. }) = self.nodes.get_mut(&probe.node) else { return };
        let has_recovered = result == ProbeResult::Answered && host.is_recovery(probe.sent);
        host.record(probe.sent, result);
        if has_recovered {
            for liveness in self.nodes.values_mut() {
                liveness.host.require_recheck(probe.sent);
            }
        }
    }

    /// Takes in a change to one node's objects. Returns whether it calls for a [round](Self::advance), as all but a
    /// punctual renewal does.
    pub fn note(&mut self, world: &World, name: &NodeName, now: Moment) -> bool {
        let Some(facts) = NodeFacts::read(world, name) else { return self.nodes.remove(name).is_some() };
        let liveness = self.nodes.entry(name.clone()).or_insert_with(|| NodeLiveness::new(now));
        let is_routine = self.hearing && liveness.is_routine(facts, now);
        liveness.facts = facts;
        if is_routine {
            liveness.observe(true, now);
        }
        !is_routine
    }

    /// `hearing` says whether a renewal made now would reach us.
    pub fn advance(&mut self, settings: &Settings, hearing: bool, now: &Now) -> Round {
        self.observe(hearing, now.moment);
        let mut round = Round::default();
        if !hearing {
            for (name, liveness) in &mut self.nodes {
                liveness.set_verdict(name, Verdict::Unheard, &mut round);
            }
            return round;
        }
        let network = self.check_network(settings, now);
        self.set_brake(network.counts.calls_for_brake(), now.moment);
        self.probe(&network, now, &mut round);
        self.judge(settings, network.is_complete(), now, &mut round);
        self.judge_readiness(settings, now, &mut round);
        round
    }

    fn observe(&mut self, hearing: bool, now: Moment) {
        let outage_ended = hearing && !self.hearing;
        self.hearing = hearing;
        if outage_ended {
            self.hearing_since = now;
        }
        for liveness in self.nodes.values_mut() {
            liveness.observe(hearing, now);
            if outage_ended {
                liveness.restart_timers(now);
                // While the API server was away, a kubelet could not take back what it had said.
                liveness.readiness = Readiness::default();
            }
            liveness.stays_down |= liveness.is_stored_as(NodePhase::Down);
        }
    }

    fn check_network(&self, settings: &Settings, now: &Now) -> NetworkCheck {
        let mut network = NetworkCheck::default();
        let mut probeable = Vec::new();
        for (name, liveness) in self.nodes.iter().filter(|(_, liveness)| liveness.is_member()) {
            network.counts.nodes += 1;
            // A stored Suspect outlives our own count, which a restart or an outage resets.
            let suspect = liveness.is_stored_as(NodePhase::Suspect);
            let overdue = liveness.silent_from + liveness.timing.overdue();
            if suspect || now.poll_deadline(overdue) {
                network.counts.late += 1;
                network.asked = network.asked.max(liveness.host.failing_since());
                network.urgent.insert(name.clone(), if suspect { liveness.silent_from } else { overdue });
            } else if liveness.host.trusted
                || liveness
                    .host
                    .distrusted_since
                    .is_some_and(|at| !now.poll_deadline(at + settings.max_silence))
            {
                probeable.push((name, &liveness.host));
            }
        }
        let Some(asked) = network.asked else { return network };
        network.counts.probeable = probeable.len();
        for (name, host) in brake::sample(&probeable) {
            network.urgent.insert((*name).clone(), asked);
            match host.last_result {
                Some(result) if result.sent >= asked => {
                    network.counts.sampled += 1;
                    network.counts.failed += usize::from(!result.answered);
                }
                _ => network.outstanding += 1,
            }
        }
        network
    }

    /// Nodes come back from a wide outage one by one, and the brake lets go when half of them have. The
    /// time under it must not count against the other half.
    fn set_brake(&mut self, on: bool, now: Moment) {
        if on {
            self.braked_since.get_or_insert(now);
        } else if let Some(since) = self.braked_since.take() {
            let held = now.since(since);
            for liveness in self.nodes.values_mut().filter(|liveness| !liveness.stays_down) {
                let long = held >= liveness.timing.ttl();
                liveness.unbraked_from = if long { now } else { (liveness.unbraked_from + held).min(now) };
            }
        }
    }

    fn probe(&mut self, network: &NetworkCheck, now: &Now, round: &mut Round) {
        for (name, liveness) in &mut self.nodes {
            let Some(address) = liveness.facts.kubelet else { continue };
            let (due, limit) = match network.urgent.get(name) {
                Some(&from) => (liveness.host.next_urgent_probe(liveness.timing, from), MAX_PROBES),
                None if liveness.facts.phase == Some(NodePhase::Down) => continue,
                None => (liveness.host.next_routine_probe(), MAX_ROUTINE_PROBES),
            };
            if now.poll_deadline(due) && self.probes_in_flight < limit {
                self.probes_in_flight += 1;
                liveness.host.sent(now.moment, network.urgent.contains_key(name));
                now.poll_deadline(now.moment + liveness.timing.probe_spacing());
                let timeout = liveness.timing.probe_timeout();
                round.probes.push(Probe { node: name.clone(), address, timeout, sent: now.moment });
            }
        }
    }

    fn judge(&mut self, settings: &Settings, is_network_checked: bool, now: &Now, round: &mut Round) {
        let braked = self.braked_since.is_some();
        for (name, liveness) in &mut self.nodes {
            let (timing, host) = (liveness.timing, &liveness.host);
            let max_silence = settings.max_silence.max(timing.unprobed_limit());
            let poll_silent_for = |limit| now.poll_deadline(liveness.silent_from + limit);
            let poll_unbraked_for = |limit| now.poll_deadline(liveness.unbraked_from + limit);
            let answers = host.trusted && !host.is_dead();
            let verdict = if !poll_silent_for(timing.overdue()) {
                Verdict::Alive
            } else if !poll_silent_for(timing.ttl()) {
                Verdict::Late
            } else if liveness.stays_down {
                Verdict::Down(DownReason::SilentTooLong)
            } else if braked {
                let poll_turn =
                    || self.last_braked_down.is_none_or(|last| now.poll_deadline(last + BRAKED_PACE));
                if !answers && poll_silent_for(max_silence) && poll_turn() {
                    liveness.stays_down = true;
                    self.last_braked_down = Some(now.moment);
                    Verdict::Down(DownReason::SilentTooLong)
                } else {
                    Verdict::Suspect(SuspectReason::Braked)
                }
            } else if host.is_dead() && is_network_checked && poll_unbraked_for(timing.ttl()) {
                Verdict::Down(DownReason::HostUnreachable)
            } else if poll_unbraked_for(if host.trusted { max_silence } else { timing.unprobed_limit() }) {
                Verdict::Down(DownReason::SilentTooLong)
            } else if !host.trusted {
                Verdict::Suspect(SuspectReason::CannotProbe)
            } else if host.failing_since().is_some() {
                // The probes are about to decide; a stop at Suspect would only cost a write.
                Verdict::Late
            } else {
                Verdict::Suspect(SuspectReason::HostAnswers)
            };
            liveness.set_verdict(name, verdict, round);
        }
    }

    /// Nodes that are Down for not being ready still count towards the brake. Otherwise a fault that spreads
    /// slowly, such as a bad upgrade of the runtime, would take every node out of the catalog in turn.
    fn judge_readiness(&mut self, settings: &Settings, now: &Now, round: &mut Round) {
        let (mut nodes, mut not_ready) = (0, 0);
        for liveness in self.nodes.values().filter(|liveness| liveness.is_member()) {
            nodes += 1;
            not_ready += usize::from(liveness.facts.ready == Some(false));
        }
        self.most_are_not_ready = brake::is_most(not_ready, nodes);
        for (name, NodeLiveness { readiness, facts, .. }) in &mut self.nodes {
            if readiness.judge(facts.ready, self.most_are_not_ready, settings.max_silence, now) {
                round.changed.push(name.clone());
            }
        }
    }
}

/// Who is late, and what the other nodes say of the network.
#[derive(Debug, Default)]
struct NetworkCheck {
    counts: NodeCounts,
    /// The nodes to probe at once and often, and since when.
    urgent: BTreeMap<NodeName, Moment>,
    /// When the most recent of the late nodes began to fail its probes.
    asked: Option<Moment>,
    /// Sampled nodes that have not been heard from since.
    outstanding: usize,
}

impl NetworkCheck {
    fn is_complete(&self) -> bool {
        self.outstanding == 0
    }
}
