//! Reads single facts off API objects.

use drover_api::{Group, GroupStatus, Health, Job, Node, NodePhase, ServiceRegistration, labels};
use k8s_openapi::{
    api::core::v1::{self as core, ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube_core::ResourceExt;

pub fn name(metadata: &ObjectMeta) -> &str {
    metadata.name.as_deref().unwrap_or_default()
}

pub fn uid(metadata: &ObjectMeta) -> &str {
    metadata.uid.as_deref().unwrap_or_default()
}

/// The object of Drover's that owns this one.
pub fn owner(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.api_version.starts_with("drover.dev/"))
}

pub fn phase(node: &Node) -> Option<NodePhase> {
    node.status.as_ref()?.phase
}

/// It is Ready, and not settling.
pub fn is_steady(node: &Node) -> bool {
    node.status.as_ref().is_some_and(|status| status.phase == Some(NodePhase::Ready) && !status.settling)
}

/// The status of a Kubernetes node's `Ready` condition.
pub fn readiness(machine: &core::Node) -> Option<&str> {
    let conditions = machine.status.as_ref()?.conditions.as_ref()?;
    Some(&conditions.iter().find(|condition| condition.type_ == "Ready")?.status)
}

pub fn status_of<'a>(job: &'a Job, group: &Group) -> Option<&'a GroupStatus> {
    job.status.as_ref()?.groups.iter().find(|status| status.name == group.name)
}

pub fn is_passing(registration: &ServiceRegistration) -> bool {
    registration.status.as_ref().and_then(|status| status.health) == Some(Health::Passing)
}

/// The node that the pod is bound to, or nothing.
pub fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

/// The one node that a scheduler may bind the pod to.
pub fn pinned_node(pod: &Pod) -> Option<&str> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    let [term] = &required.node_selector_terms[..] else { return None };
    let field = term.match_fields.as_ref()?.first().filter(|field| field.operator == "In")?;
    let [node] = field.values.as_deref()? else { return None };
    Some(node)
}

pub fn pod_phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// The status of one of the pod's conditions.
pub fn pod_condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a str> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    Some(&conditions.iter().find(|condition| condition.type_ == type_)?.status)
}

pub fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists =
        pod.status.iter().flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    lists.flatten().flatten()
}

pub fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

pub fn is_ready(pod: &Pod) -> bool {
    let holds = |type_: &str| pod_condition(pod, type_) == Some("True");
    let mut gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    pod_phase(pod) == "Running" && holds("ContainersReady") && gates.all(|gate| holds(&gate.condition_type))
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod_phase(pod), "Succeeded" | "Failed")
}

/// Drover has had the kubelet end it, to keep its log.
pub fn is_halted(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds.is_some())
        && pod.annotations().contains_key(labels::FAILURE)
}

/// It was halted, and has ended.
pub fn is_kept(pod: &Pod) -> bool {
    is_halted(pod) && has_ended(pod)
}

pub fn is_spare(pod: &Pod) -> bool {
    pod.labels().contains_key(labels::SPARE)
}

pub fn is_leaving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some() || is_halted(pod)
}

pub fn label<'a>(pod: &'a Pod, key: &str) -> &'a str {
    pod.labels().get(key).map_or("", String::as_str)
}

/// It is from before its group's restart request, or its files have changed.
pub fn needs_restart(pod: &Pod, job: &Job, group: &Group) -> bool {
    let request = job.spec.restart_requests.get(&group.name);
    pod.annotations().contains_key(labels::STALE_FILES)
        || request.is_some_and(|&request| label(pod, labels::RESTART).parse().unwrap_or(0) < request)
}
