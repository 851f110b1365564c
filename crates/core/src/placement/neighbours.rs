//! The template's pod affinity, anti-affinity and topology spread.
//!
//! kube-scheduler still has the last word on such pods, but it is shown only the node that we chose, so
//! the choice has to honour these rules too.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube_core::{Expression, Selector, SelectorExt};

use super::Rejection;
use crate::{
    object::{Machine, Owner},
    spec::TaskGroup,
    world::{AdmittedPod, PodView, World},
};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Require,
    Forbid,
    Prefer(i32),
    Spread { max_skew: u32, min_domains: usize, strict: bool },
}

struct Term<'a> {
    rule: Rule,
    selector: Selector,
    /// `None` is every namespace.
    namespaces: Option<Vec<&'a str>>,
    topology: &'a str,
    /// The pods being placed match it themselves.
    includes_self: bool,
    /// Matching pods in each domain.
    counts: BTreeMap<&'a str, u32>,
}

pub struct Neighbours<'a> {
    world: &'a World,
    terms: Vec<Term<'a>>,
}

impl<'a> Term<'a> {
    fn new(
        rule: Rule,
        topology: &'a str,
        selector: Selector,
        namespaces: Option<Vec<&'a str>>,
        own: &Labels,
    ) -> Self {
        Self {
            rule,
            includes_self: selector.matches(own),
            selector,
            namespaces,
            topology,
            counts: BTreeMap::new(),
        }
    }

    /// `None` for a term that selects namespaces by label: those are left to kube-scheduler.
    fn affinity(rule: Rule, term: &'a PodAffinityTerm, namespace: &'a str, own: &Labels) -> Option<Self> {
        let namespaces = match (&term.namespace_selector, term.namespaces.as_deref().unwrap_or_default()) {
            (Some(selector), _) if Selector::try_from(selector.clone()).ok()?.selects_all() => None,
            (Some(_), _) => return None,
            (None, []) => Some(vec![namespace]),
            (None, listed) => Some(listed.iter().map(String::as_str).collect()),
        };
        let mut selector = narrowed(term.label_selector.as_ref(), term.match_label_keys.as_deref(), own)?;
        let unlike = term.mismatch_label_keys.iter().flatten().filter_map(|key| own.get_key_value(key));
        selector.extend(unlike.map(|(key, value)| Expression::NotEqual(key.clone(), value.clone())));
        Some(Self::new(rule, &term.topology_key, selector, namespaces, own))
    }

    fn spread(constraint: &'a TopologySpreadConstraint, namespace: &'a str, own: &Labels) -> Option<Self> {
        let rule = Rule::Spread {
            max_skew: constraint.max_skew.try_into().ok()?,
            min_domains: constraint.min_domains.unwrap_or(1).try_into().ok()?,
            strict: constraint.when_unsatisfiable == "DoNotSchedule",
        };
        let selector =
            narrowed(constraint.label_selector.as_ref(), constraint.match_label_keys.as_deref(), own)?;
        Some(Self::new(rule, &constraint.topology_key, selector, Some(vec![namespace]), own))
    }

    fn domain(&self, machine: &'a Machine) -> Option<&'a str> {
        machine.facts.labels.get(self.topology).map(String::as_str)
    }

    /// The domain in which the pod counts towards this term.
    fn counts_in(&self, pod: &PodView, world: &'a World) -> Option<&'a str> {
        let namespace = pod.meta.key.namespace.as_deref()?;
        let visible = self.namespaces.as_ref().is_none_or(|listed| listed.contains(&namespace));
        let ignored = pod.meta.deleting && matches!(self.rule, Rule::Spread { .. });
        if !visible || ignored || !self.selector.matches(&pod.labels) {
            return None;
        }
        self.domain(world.machine(pod.occupies()?)?)
    }

    /// How far past the emptiest domain this one would be.
    fn skew(&self, count: u32, min_domains: usize) -> u32 {
        let least = self.counts.values().min().filter(|_| self.counts.len() >= min_domains);
        (count + u32::from(self.includes_self)).saturating_sub(least.copied().unwrap_or(0))
    }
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

impl<'a> Neighbours<'a> {
    /// The group's own pods on Down nodes are not counted: one that is in the way is removed instead.
    pub fn new<Machines: Iterator<Item = &'a Machine>>(
        world: &'a World,
        owner: &'a Owner,
        task_group: &'a TaskGroup,
        admitted: Option<&'a AdmittedPod>,
        open: impl Fn() -> Machines,
    ) -> Self {
        let (namespace, own) =
            (owner.job.namespace.as_deref().unwrap_or_default(), task_group.labels(&owner.job));
        // A template with such rules of its own is bound by kube-scheduler, which enforces admission's too.
        let written = &task_group.spec.template.spec;
        let template = admitted.filter(|_| !has_rules(written)).map_or(written, |pod| &pod.spec);
        let mut rules = Vec::new();
        if let Some(near) = template.affinity.as_ref().and_then(|it| it.pod_affinity.as_ref()) {
            let required = near.required_during_scheduling_ignored_during_execution.iter().flatten();
            let preferred = near.preferred_during_scheduling_ignored_during_execution.iter().flatten();
            rules.extend(required.map(|term| (Rule::Require, term)));
            rules.extend(preferred.map(|it| (Rule::Prefer(it.weight), &it.pod_affinity_term)));
        }
        if let Some(apart) = template.affinity.as_ref().and_then(|it| it.pod_anti_affinity.as_ref()) {
            let required = apart.required_during_scheduling_ignored_during_execution.iter().flatten();
            let preferred = apart.preferred_during_scheduling_ignored_during_execution.iter().flatten();
            rules.extend(required.map(|term| (Rule::Forbid, term)));
            rules.extend(
                preferred.map(|it| (Rule::Prefer(it.weight.saturating_neg()), &it.pod_affinity_term)),
            );
        }
        let spreads = template.topology_spread_constraints.iter().flatten();
        let mut terms: Vec<_> =
            (rules.into_iter().filter_map(|(rule, term)| Term::affinity(rule, term, namespace, &own)))
                .chain(spreads.filter_map(|constraint| Term::spread(constraint, namespace, &own)))
                .collect();

        for term in &mut terms {
            // A spread is over the domains that can take work, so a dead zone does not hold back the rest.
            term.counts = open().filter_map(|machine| Some((term.domain(machine)?, 0))).collect();
            let ours_and_lost = |pod: &PodView| {
                pod.owner.as_ref() == Some(owner)
                    && pod.instance.as_ref().is_some_and(|it| it.group == task_group.spec.name)
                    && world.down_node_of(pod).is_some()
            };
            for pod in world.pods.iter().filter(|pod| !ours_and_lost(pod)) {
                let Some(domain) = term.counts_in(pod, world) else { continue };
                if term.counts.contains_key(domain) || term.rule == Rule::Require {
                    *term.counts.entry(domain).or_default() += 1;
                }
            }
        }
        Self { world, terms }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// The node's score under the preferences, or the rule that it breaks. A pod being replaced counts
    /// only against anti-affinity, and not even there if it goes first.
    pub fn judge(
        &self,
        machine: &'a Machine,
        replacing: Option<&PodView>,
        goes_first: bool,
    ) -> Result<Option<f64>, Rejection> {
        let mut preferences = Vec::new();
        for term in &self.terms {
            let domain = term.domain(machine);
            let leaving = replacing.filter(|_| goes_first || term.rule != Rule::Forbid);
            let leaves_here =
                domain.is_some() && leaving.and_then(|pod| term.counts_in(pod, self.world)) == domain;
            let here = domain.and_then(|domain| term.counts.get(domain)).copied().unwrap_or(0);
            let others = here.saturating_sub(leaves_here.into());
            match term.rule {
                Rule::Forbid if others > 0 => return Err(Rejection::PodAntiAffinity),
                Rule::Forbid => {}
                Rule::Require => {
                    let first_of_its_kind =
                        term.includes_self && term.counts.values().all(|&count| count == 0);
                    if domain.is_none() || (here == 0 && !first_of_its_kind) {
                        return Err(Rejection::PodAffinity);
                    }
                }
                Rule::Prefer(weight) => preferences.push((weight, others > 0)),
                Rule::Spread { max_skew, min_domains, strict } => {
                    let uneven = domain.is_none() || term.skew(others, min_domains) > max_skew;
                    if uneven && strict {
                        return Err(Rejection::TopologySpread);
                    }
                    preferences.push((-100, uneven));
                }
            }
        }
        Ok(crate::spec::rules::weighted(preferences.into_iter()))
    }

    pub fn book(&mut self, machine: &'a Machine) {
        for term in self.terms.iter_mut().filter(|term| term.includes_self) {
            if let Some(domain) = term.domain(machine) {
                *term.counts.entry(domain).or_default() += 1;
            }
        }
    }

    /// Whether anti-affinity keeps a new pod off `machine` for as long as `pod` exists.
    pub fn is_barred_by(&self, machine: &'a Machine, pod: &PodView) -> bool {
        let mut forbidding = self.terms.iter().filter(|term| term.rule == Rule::Forbid);
        forbidding
            .any(|term| term.domain(machine).is_some_and(|it| term.counts_in(pod, self.world) == Some(it)))
    }
}
