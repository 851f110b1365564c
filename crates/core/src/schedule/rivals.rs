//! Holds back a pod while another of the same instance may still be writing what it would write.
//!
//! Claims see to that for the at-most-one instances of one Job. Here an instance is known by its names instead,
//! which also covers a Job that was deleted and made again, System Jobs and ReadWriteOnce volumes.

use drover_api::labels;

use crate::{
    object::{Key, NodeName, names},
    reconcile::{InstanceView, JobContext, at_most_one::KUBELET_CATCH_UP},
    spec::TaskGroup,
    world::{Departure, Link, PodView},
};

/// Why the instance cannot start on `node` yet. The pod that it is `replacing` will be stopped first.
pub fn find(
    instance: &InstanceView,
    template: &TaskGroup,
    node: &NodeName,
    replacing: Option<&Key>,
) -> Option<String> {
    let cx = instance.cx;
    let keeps_data = keeps_data(cx, template);
    if !keeps_data && !template.is_never_replaced() {
        return None;
    }
    for pod in namesakes(instance).into_iter().filter(|pod| Some(&pod.meta.key) != replacing) {
        let shares_disk = keeps_data && pod.node.as_ref() == Some(node);
        // Deleting a Job lets go of data on a node that is Down, but is no word that the node is dead.
        let may_be_running = cx
            .world
            .down_node_of(pod)
            .is_none_or(|down| template.is_never_replaced() && !down.status.confirmed_dead);
        let is_predecessor = instance.id.node.is_none() && pod.owner.as_ref() != Some(&cx.owner);
        if shares_disk || (is_predecessor && may_be_running) {
            let node = pod.node.as_deref().unwrap_or_default();
            return Some(format!(
                "pod {} of the same instance has not stopped on node {node}",
                pod.meta.key.name
            ));
        }
    }
    let is_unconfirmed =
        !template.is_at_most_one(cx.settings) && may_still_be_stopping(instance, template, node);
    is_unconfirmed
        .then(|| format!("its last pod was removed by force, and may still be stopping on node {node}"))
}

/// ReadWriteOnce keeps a volume to one node, and lets any number of pods write it there.
pub fn keeps_data(cx: &JobContext, template: &TaskGroup) -> bool {
    template.local_data(cx.settings).is_some()
        || cx.world.single_writer_claim(template, &cx.owner.job).is_some()
}

/// The pods, of any owner, that have this instance's names and have not ended.
fn namesakes<'a>(instance: &InstanceView<'a>) -> Vec<&'a PodView> {
    let (world, job) = (instance.cx.world, &instance.cx.owner.job);
    let label = names::job_label(&job.name);
    let with_name = |name: &str| world.pods.linked(Link::Instance(job.sibling(name), instance.id.index));
    let mut pods: Vec<_> = match &instance.id.node {
        Some(node) => world.pods_on(node).collect(),
        None => with_name(&job.name).chain(with_name(&label)).collect(),
    };
    pods.retain(|pod| {
        pod.meta.key.namespace == job.namespace
            && pod.labels.get(labels::JOB) == Some(&label)
            && pod.labels.get(labels::GROUP).is_some_and(|group| group == instance.group.name)
            && !pod.has_ended()
    });
    pods
}

fn may_still_be_stopping(instance: &InstanceView, template: &TaskGroup, node: &NodeName) -> bool {
    let (cx, group) = (instance.cx, instance.group);
    let back_since = cx.world.node(node).map(|node| node.since).unwrap_or_default();
    let wait = KUBELET_CATCH_UP.saturating_add(template.grace_period());
    let is_recent = |gone: &Departure| {
        !gone.stopped
            && gone.node.as_ref() == Some(node)
            && !cx.now.poll_deadline(gone.at.max(back_since) + wait)
    };
    match instance.id.node {
        Some(_) => {
            cx.job.departures.get(group.name).is_some_and(|departures| departures.values().any(is_recent))
        }
        None => group.departure(instance.id.index).is_some_and(is_recent),
    }
}
