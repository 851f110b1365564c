//! Decides which nodes are alive, from how long their leases have gone unchanged, from probes, and from
//! how long they have said that they are not ready.
//!
//! Every replica runs a [`Monitor`], so a new leader already knows who is silent. All that it holds is
//! evidence: losing it delays a verdict, and never causes one.

mod brake;
mod host;
pub mod node;
mod readiness;
mod timing;
mod vitals;

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use drover_api::NodePhase;

use self::{brake::Census, readiness::Readiness};
pub use self::{
    readiness::NotReady,
    timing::{MIN_UNPROBED_LIMIT, Timing},
    vitals::Vitals,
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
    Suspect(Doubt),
    Down(Evidence),
}

/// Why a silent node is not Down.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Doubt {
    HostAnswers,
    CannotProbe,
    Braked,
}

/// Why a silent node is Down.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Evidence {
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
    vitals: BTreeMap<NodeName, Vitals>,
    hearing: bool,
    hearing_since: Moment,
    braked_since: Option<Moment>,
    most_are_not_ready: bool,
    last_condemned: Option<Moment>,
    probes_in_flight: usize,
}

impl Monitor {
    pub fn vitals(&self, node: &NodeName) -> Option<&Vitals> {
        self.vitals.get(node)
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
        let Some(Vitals { host, .. }) = self.vitals.get_mut(&probe.node) else { return };
        let has_mended = result == ProbeResult::Answered && host.is_recovery(probe.sent);
        host.record(probe.sent, result);
        if has_mended {
            self.vitals.values_mut().for_each(|vitals| vitals.host.grant_retrial(probe.sent));
        }
    }

    /// Takes in a change of one lease, if it is a punctual renewal, which bears on no verdict and no probe.
    /// Returns whether so. Anything else calls for a [round](Self::advance).
    pub fn take_renewal(&mut self, world: &World, name: &NodeName, now: Moment) -> bool {
        let vitals =
            self.vitals.get_mut(name).filter(|it| self.hearing && it.is_untroubled(name, world, now));
        vitals.map(|vitals| vitals.listen(name, world, true, now)).is_some()
    }

    /// `hearing` says whether a renewal made now would reach us.
    pub fn advance(&mut self, world: &World, settings: &Settings, hearing: bool, now: &Now) -> Round {
        self.listen(world, hearing, now.moment);
        let mut round = Round::default();
        if !hearing {
            for (name, vitals) in &mut self.vitals {
                vitals.conclude(name, Verdict::Unheard, &mut round);
            }
            return round;
        }
        let survey = self.survey(world, settings, now);
        self.set_brake(survey.census.calls_for_brake(), now.moment);
        self.probe(world, &survey, now, &mut round);
        self.judge(settings, survey.is_complete(), now, &mut round);
        self.judge_readiness(world, settings, now, &mut round);
        round
    }

    fn listen(&mut self, world: &World, hearing: bool, now: Moment) {
        let afresh = hearing && !self.hearing;
        self.hearing = hearing;
        if afresh {
            self.hearing_since = now;
        }
        self.vitals.retain(|name, _| world.machine(name).is_some() || world.node(name).is_some());
        for meta in world.machines.iter().map(|it| &it.meta).chain(world.nodes.iter().map(|it| &it.meta)) {
            self.vitals.entry(meta.key.node_name()).or_insert_with(|| Vitals::new(now));
        }
        for (name, vitals) in &mut self.vitals {
            vitals.listen(name, world, hearing, now);
            if afresh {
                vitals.count_afresh(now);
                // While the API server was away, a kubelet could not take back what it had said.
                vitals.readiness = Readiness::default();
            }
            vitals.condemned |= vitals.is_stored_as(NodePhase::Down, world.node(name));
        }
    }

    fn survey(&self, world: &World, settings: &Settings, now: &Now) -> Survey {
        let mut survey = Survey::default();
        let mut probeable = Vec::new();
        for (name, vitals) in &self.vitals {
            let node = world.node(name);
            if world.machine(name).is_none() || vitals.is_stored_as(NodePhase::Down, node) {
                continue;
            }
            survey.census.nodes += 1;
            // A stored Suspect outlives our own count, which a restart or an outage resets.
            let suspect = vitals.is_stored_as(NodePhase::Suspect, node);
            let overdue = vitals.silent_from + vitals.timing.overdue();
            if suspect || now.poll_deadline(overdue) {
                survey.census.late += 1;
                survey.asked = survey.asked.max(vitals.host.failing_since());
                survey.urgent.insert(name.clone(), if suspect { vitals.silent_from } else { overdue });
            } else if vitals.host.trusted
                || vitals.host.doubted.is_some_and(|at| !now.poll_deadline(at + settings.max_silence))
            {
                probeable.push((name, &vitals.host));
            }
        }
        let Some(asked) = survey.asked else { return survey };
        survey.census.probeable = probeable.len();
        for (name, host) in brake::sample(&probeable) {
            survey.urgent.insert((*name).clone(), asked);
            match host.last_result {
                Some((sent, answered)) if sent >= asked => {
                    survey.census.sampled += 1;
                    survey.census.failed += usize::from(!answered);
                }
                _ => survey.outstanding += 1,
            }
        }
        survey
    }

    /// Nodes come back from a wide outage one by one, and the brake lets go when half of them have. The
    /// time under it must not count against the other half.
    fn set_brake(&mut self, on: bool, now: Moment) {
        if on {
            self.braked_since.get_or_insert(now);
        } else if let Some(since) = self.braked_since.take() {
            let held = now.since(since);
            for vitals in self.vitals.values_mut().filter(|vitals| !vitals.condemned) {
                let long = held >= vitals.timing.ttl();
                vitals.charged_from = if long { now } else { (vitals.charged_from + held).min(now) };
            }
        }
    }

    fn probe(&mut self, world: &World, survey: &Survey, now: &Now, round: &mut Round) {
        for (name, vitals) in &mut self.vitals {
            let Some(address) = world.machine(name).and_then(|machine| machine.kubelet()) else { continue };
            let (due, limit) = match survey.urgent.get(name) {
                Some(&from) => (vitals.host.next_urgent_probe(vitals.timing, from), MAX_PROBES),
                None if world.node(name).is_some_and(|node| node.is_down()) => continue,
                None => (vitals.host.next_routine_probe(), MAX_ROUTINE_PROBES),
            };
            if now.poll_deadline(due) && self.probes_in_flight < limit {
                self.probes_in_flight += 1;
                vitals.host.sent(now.moment, survey.urgent.contains_key(name));
                now.poll_deadline(now.moment + vitals.timing.probe_spacing());
                let timeout = vitals.timing.probe_timeout();
                round.probes.push(Probe { node: name.clone(), address, timeout, sent: now.moment });
            }
        }
    }

    fn judge(&mut self, settings: &Settings, surveyed: bool, now: &Now, round: &mut Round) {
        let braked = self.braked_since.is_some();
        for (name, vitals) in &mut self.vitals {
            let (timing, host) = (vitals.timing, &vitals.host);
            let max_silence = settings.max_silence.max(timing.unprobed_limit());
            let silent_for = |limit| now.poll_deadline(vitals.silent_from + limit);
            let charged_for = |limit| now.poll_deadline(vitals.charged_from + limit);
            let answers = host.trusted && !host.is_dead();
            let verdict = if !silent_for(timing.overdue()) {
                Verdict::Alive
            } else if !silent_for(timing.ttl()) {
                Verdict::Late
            } else if vitals.condemned {
                Verdict::Down(Evidence::SilentTooLong)
            } else if braked {
                let turn = || self.last_condemned.is_none_or(|last| now.poll_deadline(last + BRAKED_PACE));
                if !answers && silent_for(max_silence) && turn() {
                    (vitals.condemned, self.last_condemned) = (true, Some(now.moment));
                    Verdict::Down(Evidence::SilentTooLong)
                } else {
                    Verdict::Suspect(Doubt::Braked)
                }
            } else if host.is_dead() && surveyed && charged_for(timing.ttl()) {
                Verdict::Down(Evidence::HostUnreachable)
            } else if charged_for(if host.trusted { max_silence } else { timing.unprobed_limit() }) {
                Verdict::Down(Evidence::SilentTooLong)
            } else if !host.trusted {
                Verdict::Suspect(Doubt::CannotProbe)
            } else if host.failing_since().is_some() {
                // The probes are about to decide; a stop at Suspect would only cost a write.
                Verdict::Late
            } else {
                Verdict::Suspect(Doubt::HostAnswers)
            };
            vitals.conclude(name, verdict, round);
        }
    }

    /// Nodes that are Down for not being ready still count towards the brake. Otherwise a fault that spreads
    /// slowly, such as a bad upgrade of the runtime, would take every node out of the catalog in turn.
    fn judge_readiness(&mut self, world: &World, settings: &Settings, now: &Now, round: &mut Round) {
        let ready = |name: &NodeName| world.machine(name).and_then(|machine| machine.facts.ready);
        let (mut nodes, mut not_ready) = (0, 0);
        for (name, vitals) in &self.vitals {
            if world.machine(name).is_some() && !vitals.is_stored_as(NodePhase::Down, world.node(name)) {
                nodes += 1;
                not_ready += usize::from(ready(name) == Some(false));
            }
        }
        self.most_are_not_ready = brake::is_most(not_ready, nodes);
        for (name, vitals) in &mut self.vitals {
            if vitals.readiness.judge(ready(name), self.most_are_not_ready, settings.max_silence, now) {
                round.changed.push(name.clone());
            }
        }
    }
}

/// Who is late, and what the other nodes say of the network.
#[derive(Debug, Default)]
struct Survey {
    census: Census,
    /// The nodes to probe at once and often, and since when.
    urgent: BTreeMap<NodeName, Moment>,
    /// When the most recent of the late nodes began to fail its probes.
    asked: Option<Moment>,
    /// Sampled nodes that have not been heard from since.
    outstanding: usize,
}

impl Survey {
    fn is_complete(&self) -> bool {
        self.outstanding == 0
    }
}
