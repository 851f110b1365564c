//! Ranks the nodes that fit. A node's score is the mean of the terms that apply to it, each from -1 to 1.

use drover_api::Algorithm;
use k8s_openapi::api::core::v1::{PodSpec, PreferredSchedulingTerm, Taint};

use super::selector::term_matches;
use crate::{
    object::{CPU, MEMORY, Machine, Resources},
    spec::rules::weighted,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    sum: f64,
    terms: u32,
}

impl Score {
    pub fn with(self, term: Option<f64>) -> Self {
        term.map_or(self, |term| Self { sum: self.sum + term, terms: self.terms + 1 })
    }

    pub fn mean(self) -> f64 {
        self.sum / f64::from(self.terms.max(1))
    }

    pub fn terms(self) -> u32 {
        self.terms
    }
}

/// The terms of a node with room that nothing on another node changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    pub fixed: Score,
    pub packing: f64,
    pub crowding: Option<f64>,
}

impl Fit {
    pub fn score(self, preference: Option<f64>, spread: Option<f64>) -> Score {
        self.fixed.with(preference).with(spread).with(Some(self.packing)).with(self.crowding)
    }

    pub fn has_penalty(self) -> bool {
        self.crowding.is_some() || self.fixed.sum < 0.0
    }
}

/// Higher the fuller the node would be, so that whole nodes stay free for large instances. The curve is
/// steep at the empty end, and favours nodes whose CPU and memory fill evenly. `Spread` turns it over.
pub fn packing(algorithm: Algorithm, machine: &Machine, used: &Resources, asked: &Resources) -> f64 {
    let slack = |name| {
        let share = used.get(name).plus(asked.get(name)).share_of(machine.facts.allocatable.get(name));
        10f64.powf(1.0 - share)
    };
    let fullness = (20.0 - slack(CPU) - slack(MEMORY)).clamp(0.0, 18.0) / 18.0;
    if algorithm == Algorithm::Spread { 1.0 - fullness } else { fullness }
}

/// A penalty for joining instances of the same group, so that one node does not hold a whole service.
pub fn crowding(peers: usize, count: u16) -> Option<f64> {
    let peers = u32::try_from(peers).unwrap_or_default();
    (peers > 0).then(|| -f64::from(peers + 1) / f64::from(count.max(1)))
}

pub fn preferences(template: &PodSpec) -> &[PreferredSchedulingTerm] {
    let affinity = template.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    affinity
        .and_then(|affinity| affinity.preferred_during_scheduling_ignored_during_execution.as_deref())
        .unwrap_or_default()
}

/// The terms that depend only on the template and the node.
pub fn fixed(
    machine: &Machine,
    preferences: &[PreferredSchedulingTerm],
    is_tolerated: impl Fn(&Taint) -> bool,
) -> Score {
    let preferred =
        preferences.iter().map(|preferred| (preferred.weight, term_matches(&preferred.preference, machine)));
    let shunned =
        machine.facts.taints.iter().any(|taint| taint.effect == "PreferNoSchedule" && !is_tolerated(taint));
    Score::default().with(weighted(preferred)).with(shunned.then_some(-1.0))
}
