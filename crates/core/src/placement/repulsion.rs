//! Other pods' required anti-affinity to the pods being placed.
//!
//! kube-scheduler enforces anti-affinity in both directions. A pod that is bound directly never meets it,
//! and the kubelet does not check.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodAffinityTerm;
use kube_core::{Selector, SelectorExt};

use crate::{
    object::{Key, Machine},
    spec::TaskGroup,
    world::{Link, PodView, World},
};

/// The label that Kubernetes puts on every namespace. Drover knows none of their other labels.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The topology domains that a group must keep out of: the values of each node label.
#[derive(Clone, Default)]
pub struct Repulsion<'a>(BTreeMap<&'a str, BTreeSet<&'a str>>);

impl<'a> Repulsion<'a> {
    /// The group's own pods are left to its own rules, and those on Down nodes hold back no failover.
    pub fn new(world: &'a World, job: &Key, task_group: &TaskGroup) -> Self {
        let mut repulsion = Self::default();
        let (namespace, labels) = (job.namespace(), task_group.labels(job));
        for pod in world.pods.linked(Link::Repelling) {
            let is_own = pod.owner.as_ref().is_some_and(|owner| owner.job == *job)
                && pod.instance.as_ref().is_some_and(|instance| instance.group == task_group.spec.name);
            if is_own || world.down_node_of(pod).is_some() {
                continue;
            }
            let Some(machine) = pod.occupies().and_then(|node| world.machine(node)) else { continue };
            for term in &pod.anti_affinity {
                if let Some(domain) = machine.facts.labels.get(&term.topology_key)
                    && covers(term, pod, &namespace)
                    && selects(term, &labels)
                {
                    repulsion.0.entry(&term.topology_key).or_default().insert(domain);
                }
            }
        }
        repulsion
    }

    pub fn bars(&self, machine: &Machine) -> bool {
        self.0.iter().any(|(label, domains)| {
            machine.facts.labels.get(*label).is_some_and(|domain| domains.contains(domain.as_str()))
        })
    }
}

fn selects(term: &PodAffinityTerm, labels: &BTreeMap<String, String>) -> bool {
    let selector = term.label_selector.clone().and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(labels))
}

/// Whether the pod's term applies to pods in this namespace.
fn covers(term: &PodAffinityTerm, pod: &PodView, namespace: &str) -> bool {
    let listed = term.namespaces.as_deref().unwrap_or_default();
    if listed.iter().any(|name| name == namespace) {
        return true;
    }
    let Some(selector) = term.namespace_selector.clone() else {
        return listed.is_empty() && pod.meta.key.namespace.as_deref() == Some(namespace);
    };
    let known = BTreeMap::from([(NAMESPACE_NAME.to_owned(), namespace.to_owned())]);
    Selector::try_from(selector).is_ok_and(|selector| selector.matches(&known))
}
