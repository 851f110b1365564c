//! What must be true at every moment.

use std::collections::BTreeMap;

use drover_api::{Group, Job};

use crate::{Cluster, Snapshot, Violation, cluster::PodInfo, data, objects::name};

pub fn state(now: &Snapshot) -> Result<(), Violation> {
    let cluster = Cluster::of(now);
    for job in cluster.jobs.values() {
        of_job(&cluster, job, &cluster.pods_of(job))?;
    }
    Ok(())
}

pub fn of_job(cluster: &Cluster, job: &Job, pods: &[&PodInfo]) -> Result<(), Violation> {
    no_attempt_has_two_pods(pods)?;
    is_dispatched_once(cluster, job)?;
    for group in job.spec.groups.iter().filter(|group| data::keeps_data(group)) {
        for pod in pods.iter().filter(|pod| pod.group == group.name && cluster.is_live(pod)) {
            data::stays_with_its_data(job, group, pod)?;
        }
    }
    of_containers(cluster, job)
}

/// The checks of what really runs, which can change with no word to the API server.
pub fn of_containers(cluster: &Cluster, job: &Job) -> Result<(), Violation> {
    for group in &job.spec.groups {
        if data::keeps_data(group) {
            data::no_directory_has_two_writers(cluster, job, group)?;
        }
        if group.disconnect.replace == Some(false) {
            runs_on_one_node(cluster, job, group)?;
        }
    }
    Ok(())
}

fn no_attempt_has_two_pods(pods: &[&PodInfo]) -> Result<(), Violation> {
    let mut attempts = Vec::with_capacity(pods.len());
    for pod in pods.iter().filter(|pod| !pod.record.template.is_empty()) {
        attempts.push(((pod.record.attempt, &pod.index, &pod.group), pod.name()));
    }
    attempts.sort_unstable();
    for [(attempt, pod), (next_attempt, next_pod)] in attempts.array_windows() {
        require!(OnePodPerAttempt, attempt != next_attempt, "pods {pod} and {next_pod} are the same attempt");
    }
    Ok(())
}

fn is_dispatched_once(cluster: &Cluster, job: &Job) -> Result<(), Violation> {
    /// Of a dispatch that was accepted: its namespace, its parent and its key.
    fn accepted_key(job: &Job) -> Option<(&Option<String>, &str, &str)> {
        let dispatch = job.spec.dispatch.as_ref()?;
        job.status.as_ref()?.groups.first()?;
        Some((&job.metadata.namespace, &dispatch.job, dispatch.idempotency_key.as_ref()?))
    }
    let Some(key) = accepted_key(job) else { return Ok(()) };
    let accepted = cluster.jobs.values().filter(|other| accepted_key(other) == Some(key)).count();
    require!(DispatchedOnce, accepted == 1, "{key:?} was dispatched {accepted} times");
    Ok(())
}

fn runs_on_one_node(cluster: &Cluster, job: &Job, group: &Group) -> Result<(), Violation> {
    let mut nodes = BTreeMap::new();
    for (index, node) in cluster.running_instances(job, group) {
        let first = *nodes.entry(index).or_insert(node);
        require!(
            AtMostOne,
            first == node,
            "{}[{index}] runs on both {first} and {node}",
            name(&job.metadata)
        );
    }
    Ok(())
}
