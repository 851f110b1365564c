//! Works out who is in trouble, and what the other nodes say of the network.

use std::collections::BTreeMap;

use drover_api::NodePhase;

use super::{
    NodeLiveness,
    brake::{self, NodeCounts},
};
use crate::{
    Settings,
    object::NodeName,
    time::{Moment, Now},
};

#[derive(Debug, Default)]
pub struct NetworkCheck {
    pub counts: NodeCounts,
    /// The nodes to probe at once and often, and since when.
    pub urgent: BTreeMap<NodeName, Moment>,
    /// Sampled nodes that have not been heard from since the last of those in trouble began to fail its probes.
    outstanding: usize,
}

impl NetworkCheck {
    pub fn of(nodes: &BTreeMap<NodeName, NodeLiveness>, settings: &Settings, now: &Now) -> Self {
        let (mut network, mut probeable, mut asked) = (Self::default(), Vec::new(), None);
        for (name, liveness) in nodes.iter().filter(|(_, liveness)| liveness.is_member()) {
            let (host, overdue) = (&liveness.host, liveness.silent_from + liveness.timing.overdue());
            network.counts.nodes += 1;
            // A stored Suspect outlives our own count, which a restart or an outage resets.
            let suspected_from = if liveness.is_stored_as(NodePhase::Suspect) {
                network.counts.late += 1;
                liveness.silent_from.max(liveness.stored_unreachable.unwrap_or_default())
            } else if now.poll_deadline(overdue) {
                network.counts.late += 1;
                overdue
            } else if let Some(since) = liveness.link.quiet_since() {
                network.counts.quiet +=
                    usize::from(host.failing_since().is_some() || !host.has_answered_since(since));
                since
            } else {
                let poll_is_recent = |at: Moment| !now.poll_deadline(at + settings.max_silence);
                if host.trusted || host.distrusted_since.is_some_and(poll_is_recent) {
                    probeable.push((name, liveness));
                }
                continue;
            };
            asked = asked.max(host.failing_since());
            network.urgent.insert(name.clone(), suspected_from);
        }
        if let Some(asked) = asked {
            network.ask_sample(&probeable, asked);
        }
        network
    }

    fn ask_sample(&mut self, probeable: &[(&NodeName, &NodeLiveness)], asked: Moment) {
        self.counts.probeable = probeable.len();
        for &(name, liveness) in brake::sample(probeable) {
            // One answer is enough from a host whose link would tell of a change.
            if !(liveness.link.is_up() && liveness.host.has_answered_since(asked)) {
                self.urgent.insert(name.clone(), asked);
            }
            match liveness.host.last_result {
                Some(result) if result.sent >= asked => {
                    self.counts.sampled += 1;
                    self.counts.failed += usize::from(!result.answered);
                }
                _ => self.outstanding += 1,
            }
        }
    }

    pub fn is_complete(&self) -> bool {
        self.outstanding == 0
    }

    /// Whether a host that does not answer may be called unreachable. If most do not, the fault may well be ours, and
    /// its lease must bear the probes out.
    pub fn may_accuse(&self, is_overdue: bool) -> bool {
        self.is_complete() && self.counts.has_witness() && (is_overdue || !self.counts.are_most_in_trouble())
    }
}
