//! Reads the template's pod affinity, anti-affinity and topology spread.
//!
//! kube-scheduler still has the last word on such pods, but it is shown only the node that we chose, so
//! the choice has to honour these rules too.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube_core::{Expression, Selector, SelectorExt};

use crate::{
    object::{Key, Machine},
    spec::TaskGroup,
    world::{AdmittedPod, PodView},
};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TermKind {
    Require,
    Forbid,
    Prefer(i32),
    Spread { max_skew: u32, min_domains: usize, is_strict: bool },
}

#[derive(Debug)]
pub struct Term {
    pub kind: TermKind,
    selector: Vec<Expression>,
    /// `None` is every namespace.
    namespaces: Option<Vec<String>>,
    topology: String,
    /// The pods being placed match it themselves.
    pub includes_self: bool,
}

impl Term {
    /// `None` for a term that selects namespaces by label: those are left to kube-scheduler.
    fn affinity(kind: TermKind, term: &PodAffinityTerm, namespace: &str, own: &Labels) -> Option<Self> {
        let namespaces = match (&term.namespace_selector, term.namespaces.as_deref().unwrap_or_default()) {
            (Some(selector), _) if Selector::try_from(selector.clone()).ok()?.selects_all() => None,
            (Some(_), _) => return None,
            (None, []) => Some(vec![namespace.to_owned()]),
            (None, listed) => Some(listed.to_vec()),
        };
        let mut selector = narrowed(term.label_selector.as_ref(), term.match_label_keys.as_deref(), own)?;
        let unlike = term.mismatch_label_keys.iter().flatten().filter_map(|key| own.get_key_value(key));
        selector.extend(unlike.map(|(key, value)| Expression::NotEqual(key.clone(), value.clone())));
        Some(Self {
            kind,
            includes_self: selector.matches(own),
            selector: selector.into_iter().collect(),
            namespaces,
            topology: term.topology_key.clone(),
        })
    }

    fn spread(constraint: &TopologySpreadConstraint, namespace: &str, own: &Labels) -> Option<Self> {
        let kind = TermKind::Spread {
            max_skew: constraint.max_skew.try_into().ok()?,
            min_domains: constraint.min_domains.unwrap_or(1).try_into().ok()?,
            is_strict: constraint.when_unsatisfiable == "DoNotSchedule",
        };
        let selector =
            narrowed(constraint.label_selector.as_ref(), constraint.match_label_keys.as_deref(), own)?;
        let (namespaces, topology) = (Some(vec![namespace.to_owned()]), constraint.topology_key.clone());
        Some(Self {
            kind,
            includes_self: selector.matches(own),
            selector: selector.into_iter().collect(),
            namespaces,
            topology,
        })
    }

    pub fn domain<'m>(&self, machine: &'m Machine) -> Option<&'m str> {
        machine.facts.labels.get(&self.topology).map(String::as_str)
    }

    /// Whether the pod counts towards this term, in the domain of its node.
    pub fn counts(&self, pod: &PodView) -> bool {
        let namespace = pod.meta.key.namespace.as_deref().unwrap_or_default();
        let is_visible =
            self.namespaces.as_ref().is_none_or(|listed| listed.iter().any(|name| name == namespace));
        let is_ignored =
            pod.occupies().is_none() || (pod.meta.deleting && matches!(self.kind, TermKind::Spread { .. }));
        is_visible && !is_ignored && self.selector.iter().all(|requirement| pod.labels.meet(requirement))
    }
}

pub fn terms(job: &Key, template: &TaskGroup, admitted: Option<&AdmittedPod>) -> Vec<Term> {
    // A template with such rules of its own is bound by kube-scheduler, which enforces admission's too.
    let written = &template.spec.template.spec;
    let spec = admitted.filter(|_| !has_rules(written)).map_or(written, |pod| &pod.spec);
    if !has_rules(spec) {
        return Vec::new();
    }
    let (namespace, own) = (job.namespace(), template.labels(job));
    let mut terms = Vec::new();
    let mut add = |kind, term| terms.extend(Term::affinity(kind, term, &namespace, &own));
    if let Some(near) = spec.affinity.as_ref().and_then(|affinity| affinity.pod_affinity.as_ref()) {
        for term in near.required_during_scheduling_ignored_during_execution.iter().flatten() {
            add(TermKind::Require, term);
        }
        for preferred in near.preferred_during_scheduling_ignored_during_execution.iter().flatten() {
            add(TermKind::Prefer(preferred.weight), &preferred.pod_affinity_term);
        }
    }
    if let Some(apart) = spec.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref()) {
        for term in apart.required_during_scheduling_ignored_during_execution.iter().flatten() {
            add(TermKind::Forbid, term);
        }
        for preferred in apart.preferred_during_scheduling_ignored_during_execution.iter().flatten() {
            add(TermKind::Prefer(preferred.weight.saturating_neg()), &preferred.pod_affinity_term);
        }
    }
    terms.extend(
        spec.topology_spread_constraints
            .iter()
            .flatten()
            .filter_map(|spread| Term::spread(spread, &namespace, &own)),
    );
    terms
}

fn has_rules(spec: &PodSpec) -> bool {
    spec.affinity.as_ref().is_some_and(|all| all.pod_affinity.is_some() || all.pod_anti_affinity.is_some())
        || spec.topology_spread_constraints.as_ref().is_some_and(|spreads| !spreads.is_empty())
}

fn narrowed(selector: Option<&LabelSelector>, keys: Option<&[String]>, own: &Labels) -> Option<Selector> {
    let mut selector = Selector::try_from(selector?.clone()).ok()?;
    let alike = keys.into_iter().flatten().filter_map(|key| own.get_key_value(key));
    selector.extend(alike.map(|(key, value)| Expression::Equal(key.clone(), value.clone())));
    Some(selector)
}
