//! Other pods' required anti-affinity to the pods being placed.
//!
//! kube-scheduler enforces anti-affinity in both directions. A pod that is bound directly never meets it,
//! and the kubelet does not check.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use k8s_openapi::api::core::v1::PodAffinityTerm;
use kube_core::{Selector, SelectorExt};

use crate::{
    object::{Machine, NodeName},
    reconcile::GroupContext,
    spec::TaskGroup,
    world::{Link, PodView},
};

/// The label that Kubernetes puts on every namespace. Drover knows none of their other labels.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The topology domains that a group must keep out of.
#[derive(Debug, Default)]
pub struct Repulsion {
    /// The values of each node label.
    barred: BTreeMap<String, BTreeSet<String>>,
    /// The label and value that the pods of each node bar.
    by_node: BTreeMap<NodeName, BTreeSet<(String, String)>>,
}

impl Repulsion {
    pub fn new(group: &GroupContext, template: &TaskGroup) -> Self {
        let by_node = barred_by(group, template, group.cx.world.pods.linked(Link::Repelling));
        let mut barred = BTreeMap::<_, BTreeSet<_>>::new();
        for (label, value) in by_node.values().flatten().cloned() {
            barred.entry(label).or_default().insert(value);
        }
        Self { barred, by_node }
    }

    /// Whether the pods of a node that has changed bar what they did.
    pub fn still_holds(&self, group: &GroupContext, template: &TaskGroup, node: &NodeName) -> bool {
        let world = group.cx.world;
        (self.by_node.is_empty() && world.pods.count(&Link::Repelling) == 0)
            || barred_by(group, template, world.pods_on(node)).get(node) == self.by_node.get(node)
    }

    pub fn bars(&self, machine: &Machine) -> bool {
        self.barred.iter().any(|(label, values)| {
            machine.facts.labels.get(label).is_some_and(|value| values.contains(value))
        })
    }
}

/// The group's own pods are left to its own rules, and those on Down nodes hold back no failover.
fn barred_by<'a>(
    group: &GroupContext,
    template: &TaskGroup,
    pods: impl Iterator<Item = &'a PodView>,
) -> BTreeMap<NodeName, BTreeSet<(String, String)>> {
    let (world, job) = (group.cx.world, &group.cx.owner.job);
    let (namespace, labels) = (job.namespace(), LazyCell::new(|| template.labels(job)));
    let mut by_node = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in pods.filter(|pod| !pod.anti_affinity.is_empty()) {
        let is_own = pod.owner.as_ref().is_some_and(|owner| owner.job == *job)
            && pod.instance.as_ref().is_some_and(|instance| instance.group == group.name);
        let Some(node) = pod.occupies().filter(|node| !is_own && !world.down_nodes.contains(node)) else {
            continue;
        };
        for term in
            pod.anti_affinity.iter().filter(|term| covers(term, pod, &namespace) && selects(term, &labels))
        {
            if let Some(value) =
                world.machine(node).and_then(|machine| machine.facts.labels.get(&term.topology_key))
            {
                by_node.entry(node.clone()).or_default().insert((term.topology_key.clone(), value.clone()));
            }
        }
    }
    by_node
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
