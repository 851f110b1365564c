//! Decides which nodes are alive, from how long their leases have gone unchanged, from links and probes, and from
//! how long they have said that they are not ready.
//!
//! A link and a few probes make a node *unreachable* in about a second, and only what can be undone follows from that.
//! It is Down only once its lease agrees.
//!
//! Every replica runs a [`Monitor`], so a new leader already knows who is silent. All that it holds is
//! evidence: losing it delays a verdict, and never causes one.

mod blips;
mod brake;
mod host;
mod link;
mod network;
pub mod node;
mod node_liveness;
mod readiness;
pub mod replicas;
mod timeline;
mod timing;

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use drover_api::NodePhase;

use self::{
    host::Host, link::NodeLink, network::NetworkCheck, node_liveness::NodeFacts, readiness::Readiness,
};
pub use self::{
    link::{LinkOrder, LinkReport},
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

struct DueProbe<'a> {
    is_routine: bool,
    due: Moment,
    probe: Probe,
    spacing: Duration,
    host: &'a mut Host,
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
    link_orders: Vec<LinkOrder>,
}

impl Monitor {
    pub fn node(&self, name: &NodeName) -> Option<&NodeLiveness> {
        self.nodes.get(name)
    }

    /// When our last outage ended.
    pub fn hearing_since(&self) -> Moment {
        self.hearing_since
    }

    pub fn links_up(&self) -> usize {
        self.nodes.values().filter(|liveness| liveness.link.is_up()).count()
    }

    pub fn is_braked(&self) -> bool {
        self.braked_since.is_some() || self.most_are_not_ready
    }

    pub fn probed(&mut self, probe: &Probe, result: ProbeResult) {
        self.probes_in_flight = self.probes_in_flight.saturating_sub(1);
        self.record(&probe.node, probe.sent, result);
    }

    /// Takes in a link's report, unless the node has been given another link since.
    pub fn linked(&mut self, report: &LinkReport, now: Moment) {
        let liveness = self.nodes.get_mut(&report.node);
        let Some(liveness) = liveness.filter(|liveness| liveness.link.address == Some(report.address)) else {
            return;
        };
        liveness.link.record(report, now);
        liveness.changed = now;
        if let Some(answered) = report.last_answer.filter(|_| report.is_up) {
            self.record(&report.node, answered, ProbeResult::Answered);
        }
    }

    pub fn take_link_orders(&mut self) -> Vec<LinkOrder> {
        std::mem::take(&mut self.link_orders)
    }

    fn record(&mut self, node: &NodeName, sent: Moment, result: ProbeResult) {
        let Some(NodeLiveness { host, .. }) = self.nodes.get_mut(node) else { return };
        let has_recovered = result == ProbeResult::Answered && host.is_recovery(sent);
        host.record(sent, result);
        if has_recovered {
            for liveness in self.nodes.values_mut() {
                liveness.host.require_recheck(sent);
            }
        }
    }

    /// Takes in a change to one node's objects. Returns whether it calls for a [round](Self::advance), as all but a
    /// punctual renewal does.
    pub fn note(&mut self, world: &World, settings: &Settings, name: &NodeName, now: Moment) -> bool {
        let Some(facts) = NodeFacts::read(world, name) else {
            self.link_orders.push(LinkOrder { node: name.clone(), address: None });
            return self.nodes.remove(name).is_some();
        };
        let liveness = self.nodes.entry(name.clone()).or_insert_with(|| NodeLiveness::new(now));
        let address = facts.kubelet.filter(|_| settings.node_links);
        if liveness.link.address != address {
            liveness.link = NodeLink::open(address);
            self.link_orders.push(LinkOrder { node: name.clone(), address });
        }
        let is_routine = self.hearing && liveness.is_routine(facts, now);
        if !facts.is_only_renewed_since(liveness.facts) {
            liveness.changed = now;
        }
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
                liveness.set_verdict(name, Verdict::Unheard, now.moment, &mut round);
            }
            return round;
        }
        let network = NetworkCheck::of(&self.nodes, settings, now);
        self.set_brake(network.counts.calls_for_brake(), now.moment);
        self.probe(&network, now, &mut round);
        self.judge(settings, &network, now, &mut round);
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

    /// Those that have waited longest go first, so that dead hosts cannot hold all the slots against the others.
    fn probe(&mut self, network: &NetworkCheck, now: &Now, round: &mut Round) {
        let mut waiting = Vec::new();
        for (name, liveness) in &mut self.nodes {
            let Some(address) = liveness.facts.kubelet else { continue };
            let (host, pace) = (&liveness.host, liveness.probe_pace(now.moment));
            let decisive = host.failing_since().map(|since| since + liveness.longest_blip(now.moment));
            let (is_routine, due) = match network.urgent.get(name) {
                Some(&from) => (false, host.next_urgent_probe(pace.spacing, from, decisive)),
                None if liveness.facts.phase == Some(NodePhase::Down)
                    || liveness.link.replaces_probes(host.trusted) =>
                {
                    continue;
                }
                None => (true, host.next_routine_probe()),
            };
            if now.poll_deadline(due) {
                let probe = Probe { node: name.clone(), address, timeout: pace.timeout, sent: now.moment };
                waiting.push(DueProbe {
                    is_routine,
                    due,
                    probe,
                    spacing: pace.spacing,
                    host: &mut liveness.host,
                });
            }
        }
        waiting.sort_by_key(|probe| (probe.is_routine, probe.due));
        for DueProbe { is_routine, probe, spacing, host, .. } in waiting {
            if self.probes_in_flight >= if is_routine { MAX_ROUTINE_PROBES } else { MAX_PROBES } {
                return;
            }
            self.probes_in_flight += 1;
            host.sent(now.moment, !is_routine);
            now.poll_deadline(now.moment + spacing);
            round.probes.push(probe);
        }
    }

    fn judge(&mut self, settings: &Settings, network: &NetworkCheck, now: &Now, round: &mut Round) {
        let braked = self.braked_since.is_some();
        for (name, liveness) in &mut self.nodes {
            let (timing, host) = (liveness.timing, &liveness.host);
            let max_silence = settings.max_silence.max(timing.unprobed_limit());
            let poll_silent_for = |limit| now.poll_deadline(liveness.silent_from + limit);
            let poll_unbraked_for = |limit| now.poll_deadline(liveness.unbraked_from + limit);
            let answers = host.trusted && !host.is_dead();
            let is_gone = host.is_dead() && host.has_failed_for(liveness.longest_blip(now.moment));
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
            } else if is_gone && network.is_complete() && poll_unbraked_for(timing.ttl()) {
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
            liveness.set_verdict(name, verdict, now.moment, round);
            if liveness.judge_link(network.may_accuse(verdict != Verdict::Alive), now) {
                round.changed.push(name.clone());
            }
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
