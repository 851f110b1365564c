//! Deletes Drover's own pods on a Down node, so that their Deployment replaces them now and not in a minute.
//!
//! This is the one place where Drover ends a pod that no Job owns. It takes only pods in the namespace of its leader
//! Lease that are labelled as replicas of that Lease, and never this replica's own.

use std::time::Duration;

use drover_api::labels;

use crate::{
    Replica,
    object::{Kind, NodeName},
    time::{Now, doubled},
    world::{PodView, World},
    writes::{Action, Confirm, Lane, Note, Write},
};

/// kube-scheduler does not know yet that the node is dead, and may put the next replica there too. Each one that is
/// stuck there doubles this wait.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub fn replace(world: &World, own: &Replica, name: &NodeName, now: &Now) -> Vec<Action> {
    let Some(node) = world.node(name).filter(|node| node.is_down()) else { return Vec::new() };
    let is_other_replica = |pod: &&PodView| {
        pod.meta.key.namespace == own.lease.namespace
            && pod.labels.get(labels::REPLICA_OF) == Some(&own.lease.name)
            && *pod.meta.key.name != own.identity
            && !pod.has_ended()
    };
    let (stuck, stranded): (Vec<_>, Vec<_>) =
        world.pods_on(name).filter(is_other_replica).partition(|pod| pod.meta.deleting);
    let pause = doubled(FIRST_PAUSE, stuck.len().try_into().unwrap_or(u32::MAX), LONGEST_PAUSE);
    let mut actions = Vec::new();
    for pod in stranded.into_iter().filter(|pod| now.poll_deadline(pod.first_seen + pause)) {
        let message = format!("Deleted Drover's own pod {}, so that it is replaced.", pod.meta.key);
        // Not by force: a replica that is only cut off keeps its token, and may yet be needed.
        let delete = Action::new(Lane::Urgent, Write::DeletePod { pod: pod.meta.clone(), force: false })
            .confirming([Confirm::Unchanged(Kind::Node, node.meta.clone())])
            .noting([Note::normal(Kind::Node, &node.meta, "ReplicaDeleted", &message)]);
        actions.push(delete);
    }
    actions
}
