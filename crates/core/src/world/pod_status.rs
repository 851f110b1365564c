//! Reads what a pod's status says of its health, its end and its trouble.

use drover_api::sidecar;
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, PodCondition, PodSpec, PodStatus};

use super::{Ending, Stage};

pub const COLLECTED: &str = "Kubernetes gave it up with its node";

pub fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> + Clone {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, type_: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == type_)
}

fn holds(status: &PodStatus, type_: &str) -> bool {
    condition(status, type_).is_some_and(|found| found.status == "True")
}

fn are_gates_open(spec: &PodSpec, status: &PodStatus) -> bool {
    spec.readiness_gates.iter().flatten().all(|gate| holds(status, &gate.condition_type))
}

/// Readiness leaves out the `Ready` condition, which Kubernetes clears on every pod of a silent node.
pub fn stage(spec: &PodSpec, status: &PodStatus) -> Stage {
    let refused = condition(status, "PodScheduled")
        .is_some_and(|found| found.reason.as_deref() == Some("Unschedulable"));

    match status.phase.as_deref() {
        Some("Succeeded") => Stage::Succeeded,
        Some("Failed") => Stage::Failed,
        Some("Running") if holds(status, "ContainersReady") && are_gates_open(spec, status) => Stage::Ready,
        Some("Running") => Stage::Unready,
        // A nominated pod is waiting for a preemption that is already under way.
        _ if refused && spec.node_name.is_none() && status.nominated_node_name.is_none() => {
            Stage::Unschedulable
        }
        _ => Stage::Starting,
    }
}

/// The kubelet reports the exit of a container that it will not restart before it reports the pod's end.
/// Taking that for a crash loop would cost the pod, and its log.
pub fn is_about_to_end(spec: &PodSpec, status: &PodStatus) -> bool {
    let exit = |container: &ContainerStatus| Some(container.state.as_ref()?.terminated.as_ref()?.exit_code);
    let is_sidecar = |name: &str| {
        spec.init_containers
            .iter()
            .flatten()
            .any(|container| container.name == name && container.restart_policy.is_some())
    };
    let mut steps =
        status.init_container_statuses.iter().flatten().filter(|container| !is_sidecar(&container.name));
    spec.restart_policy.as_deref() == Some("Never")
        && (status
            .container_statuses
            .as_ref()
            .is_some_and(|all| all.iter().all(|container| exit(container).is_some()))
            || steps.any(|container| exit(container).is_some_and(|code| code != 0)))
}

pub fn has_started(status: &PodStatus) -> bool {
    containers(status).any(has_run)
}

pub fn has_run(container: &ContainerStatus) -> bool {
    // A kubelet that ends a pod reports an unknown exit for the containers that it never started.
    let shows_a_run = |state: &ContainerState| {
        state.running.is_some()
            || state
                .terminated
                .as_ref()
                .is_some_and(|exit| exit.reason.as_deref() != Some("ContainerStatusUnknown"))
    };
    container.restart_count > 0 || container.state.iter().chain(&container.last_state).any(shows_a_run)
}

/// The containers that are not ready, if all of those only carry checks and nothing else is amiss.
pub fn failing_checks(spec: &PodSpec, status: &PodStatus) -> Box<[String]> {
    let failing = containers(status).filter(|container| !container.ready).map(|container| &container.name);
    if !are_gates_open(spec, status)
        || !failing.clone().all(|name| name.starts_with(sidecar::CHECK_CONTAINER))
    {
        return Box::default();
    }
    failing.cloned().collect()
}

/// `crashes` counts how often a container has ended unasked.
pub fn last_exit(status: &PodStatus, crashes: impl Fn(&ContainerStatus) -> usize) -> Option<String> {
    containers(status).filter(|container| crashes(container) > 0).find_map(|container| {
        let exit = container
            .state
            .iter()
            .chain(&container.last_state)
            .find_map(|state| state.terminated.as_ref())?;
        let reason = exit
            .reason
            .as_deref()
            .filter(|reason| *reason != "Error")
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        let (name, code, words) = (&container.name, exit.exit_code, own_words(container));
        (code != 0).then(|| format!("container {name} exited with code {code}{reason}{words}"))
    })
}

/// Why `drover-task` has given up, after a colon. What a user's container leaves behind could be a secret.
fn own_words(container: &ContainerStatus) -> String {
    let mut exits = container.state.iter().chain(&container.last_state).flat_map(|state| &state.terminated);
    let message = exits
        .next()
        .and_then(|exit| exit.message.as_deref())
        .filter(|_| container.name == sidecar::CONTAINER);
    message.and_then(|message| message.lines().last()).map(|line| format!(": {line}")).unwrap_or_default()
}

pub fn ending(stage: Stage, status: &PodStatus) -> Option<Ending> {
    let refused = status.reason.as_deref().is_some_and(|reason| !["", "DeadlineExceeded"].contains(&reason));
    let disrupted =
        refused || condition(status, "DisruptionTarget").is_some_and(|found| found.status == "True");
    match stage {
        Stage::Succeeded | Stage::Failed if disrupted => Some(Ending::Disrupted),
        Stage::Succeeded => Some(Ending::Succeeded),
        Stage::Failed => Some(Ending::Failed),
        _ => None,
    }
}

pub fn trouble(stage: Stage, status: &PodStatus) -> Option<String> {
    let state = |container: &ContainerStatus| container.state.clone().unwrap_or_default();
    match stage {
        Stage::Unschedulable => condition(status, "PodScheduled")?.message.clone(),
        Stage::Succeeded | Stage::Failed => {
            let cause = condition(status, "DisruptionTarget").and_then(|found| found.reason.as_deref());
            if cause == Some("DeletionByPodGC") {
                return Some(COLLECTED.to_owned());
            }
            let refusal = status.reason.as_ref().map(|reason| match &status.message {
                Some(message) => format!("{reason}: {message}"),
                None => reason.clone(),
            });
            let exits = containers(status)
                .filter_map(|container| Some((&container.name, state(container).terminated?.exit_code)));
            let exit = exits.max_by_key(|(_, code)| *code != 0);
            refusal.or_else(|| exit.map(|(name, code)| format!("container {name} exited with code {code}")))
        }
        Stage::Starting | Stage::Unready => containers(status).find_map(|container| {
            let waiting = state(container).waiting?;
            let reason = waiting.reason?;
            // Other messages change from one try to the next, and each change would be a write.
            let detail = waiting.message.filter(|_| reason == "CreateContainerConfigError");
            let mut detail = detail.map_or_else(|| own_words(container), |message| format!(": {message}"));
            // The kubelet alternates between these two for as long as a pull fails.
            let reason = if reason == "ErrImagePull" { "ImagePullBackOff" } else { &reason };
            let is_own =
                container.name == sidecar::CONTAINER || container.name.starts_with(sidecar::CHECK_CONTAINER);
            if is_own && reason == "ImagePullBackOff" {
                detail = format!(
                    ": its node cannot pull Drover's own image, {}, which this Job needs",
                    container.image
                );
            }
            let routine = ["ContainerCreating", "PodInitializing"].contains(&reason);
            (!routine).then(|| format!("container {} is in {reason}{detail}", container.name))
        }),
        Stage::Assumed | Stage::Ready => None,
    }
}
