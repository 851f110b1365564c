//! The order in which a draining node empties: services as they are replaced, batch work as it finishes,
//! system jobs last, and at the deadline whatever is left.

use std::{collections::BTreeSet, time::Duration};

use super::{Link, NodeView, PodView, World};
use crate::{object::NodeName, time::Now};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(3600);
const EXAMPLES: usize = 3;

/// Whether a pod, of a system job or another, must now stop without waiting for anything.
pub fn is_overdue(node: &NodeView, is_system: bool, now: &Now) -> bool {
    node.drain().filter(|drain| !(is_system && drain.ignore_system_jobs)).is_some_and(|drain| {
        now.poll_deadline(
            node.draining_since + drain.deadline.map_or(DEFAULT_DEADLINE, |deadline| deadline.0),
        )
    })
}

/// System jobs often serve the node's other pods, with logging say, so they outlast them.
pub fn is_time_for_system_jobs(world: &World, name: &NodeName) -> bool {
    world.node(name).and_then(NodeView::drain).is_some_and(|drain| !drain.ignore_system_jobs)
        && ours(world, name).all(|pod| is_system(world, pod))
}

/// The pods that the drain has yet to remove; `None` if the node is not draining.
pub fn remaining<'a>(world: &'a World, node: &NodeView) -> Option<Vec<&'a PodView>> {
    let (drain, name) = (node.drain()?, node.meta.key.node_name());
    Some(ours(world, &name).filter(|pod| !(drain.ignore_system_jobs && is_system(world, pod))).collect())
}

/// Names the first few Jobs, since each Job's status says what it waits for.
pub fn describe(remaining: &[&PodView]) -> String {
    let jobs: BTreeSet<_> =
        remaining.iter().filter_map(|pod| Some(pod.owner.as_ref()?.job.to_string())).collect();
    let more = if jobs.len() > EXAMPLES { ", ..." } else { "" };
    let named = Vec::from_iter(jobs.into_iter().take(EXAMPLES)).join(", ");
    format!("Pods yet to leave: {} (of {named}{more}).", remaining.len())
}

fn ours<'a>(world: &'a World, name: &NodeName) -> impl Iterator<Item = &'a PodView> + use<'a> {
    world.pods.linked(Link::Node(name.clone())).filter(|pod| pod.owner.is_some() && !pod.has_ended())
}

fn is_system(world: &World, pod: &PodView) -> bool {
    let job = pod.owner.as_ref().and_then(|owner| world.job(owner));
    job.and_then(|job| job.parsed.as_ref().ok()).is_some_and(|parsed| parsed.spec.type_.is_per_node())
}
