//! Stand-ins for the nodes, for a user who may not list them. Every stand-in is healthy, has room, and suits
//! every group, so a preview on them shows which pods would change, though not where they would go.

use std::{collections::BTreeSet, net::Ipv4Addr, sync::Arc};

use drover_api::{NodePhase, NodeSpec, NodeStatus, build};
use k8s_openapi::{
    api::core::v1::{self as core, NodeCondition},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use crate::{
    object::Machine,
    spec::{ParsedSpec, rules::Rules},
    time::Moment,
    world::{JobView, NodeView, Object, PodView},
};

/// More of any resource than the pods of a Job ask for.
const PLENTY: &str = "1P";

/// The nodes that the Job is known to be on, and empty ones for its new pods.
pub fn nodes<'a>(job: &JobView, pods: impl Iterator<Item = &'a PodView>) -> Vec<Object> {
    let Ok(parsed) = &job.parsed else { return Vec::new() };
    let mut names: BTreeSet<String> = pods.filter_map(|pod| pod.node.as_deref()).map(str::to_owned).collect();
    for group in job.status.iter().flat_map(|status| &status.groups) {
        names.extend(group.homes.iter().map(|home| home.node.clone()));
        names.extend(group.claims.iter().map(|claim| claim.node.clone()));
    }
    let empty = if parsed.spec.type_.is_per_node() {
        usize::from(names.is_empty())
    } else {
        // A fixed port takes a node for each instance.
        let with_fixed_ports = parsed.groups.iter().filter(|group| !group.needs.ports.is_empty());
        1 + with_fixed_ports.map(|group| usize::from(group.count)).sum::<usize>()
    };
    names.extend((0..empty).map(|number| format!("unseen-{number}")));
    names.iter().flat_map(|name| node(name, parsed)).collect()
}

fn node(name: &str, parsed: &ParsedSpec) -> [Object; 2] {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let status = build!(NodeStatus { phase: Some(NodePhase::Ready), ..NodeStatus::default() });
    let mut spec = NodeSpec::default();
    let ports = parsed.groups.iter().flat_map(|task_group| &task_group.spec.ports);
    for network in ports.filter_map(|port| port.host_network.clone()) {
        spec.host_networks.insert(network, Ipv4Addr::LOCALHOST.into());
    }
    let node = NodeView::new(&metadata, Ok(spec), status, Moment::default());

    let asked = parsed.groups.iter().flat_map(|group| group.needs.resources.iter());
    let allocatable = asked.map(|(resource, _)| (resource.to_owned(), Quantity(PLENTY.to_owned()))).collect();
    let ready = NodeCondition { type_: "Ready".to_owned(), status: "True".to_owned(), ..Default::default() };
    let status = core::NodeStatus {
        allocatable: Some(allocatable),
        conditions: Some(vec![ready]),
        ..Default::default()
    };
    let machine = Machine::new(core::Node { metadata, spec: None, status: Some(status) });
    [Object::Machine(machine), Object::Node(node)]
}

/// Takes the rules that choose among nodes out of a Job or a version. Its hashes stay as they are.
pub fn lift_placement_rules(object: &mut Object) {
    let parsed = match object {
        Object::Job(job) => job.parsed.as_mut().ok(),
        Object::Revision(revision) => revision.parsed.as_mut(),
        _ => None,
    };
    let Some(parsed) = parsed else { return };
    let Ok(mut free) = ParsedSpec::new(parsed.spec.clone()) else { return };
    for task_group in &mut free.groups {
        task_group.rules = Rules::new(free.spec.algorithm);
        let pod = &mut task_group.spec.template.spec;
        pod.node_name = None;
        pod.node_selector = None;
        pod.affinity = None;
        pod.topology_spread_constraints = None;
    }
    *parsed = Arc::new(free);
}
