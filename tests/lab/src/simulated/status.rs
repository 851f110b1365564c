//! Puts the truth about a pretended pod in a kubelet's words.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    HostIP, Pod, PodCondition, PodIP, PodStatus,
};

use super::workload::{Container, Run, Workload, now};

/// The status that a pod should have. It keeps what others wrote, and equals the old one if nothing changed.
pub(super) fn report(pod: &Pod, workload: &Workload, host: IpAddr) -> PodStatus {
    let mut status = pod.status.clone().unwrap_or_default();
    status.phase = Some(workload.phase().to_owned());
    status.start_time = Some(workload.start_time.clone());
    if let Some(failure) = &workload.failure {
        status.reason = Some(failure.reason.clone());
        status.message = Some(failure.message.clone());
        if workload.containers.iter().all(|container| container.run.is_none()) {
            return status;
        }
    }
    status.host_ip = Some(host.to_string());
    status.host_ips = Some(vec![HostIP { ip: host.to_string() }]);
    status.pod_ip = Some(workload.address.to_string());
    status.pod_ips = Some(vec![PodIP { ip: workload.address.to_string() }]);

    let main = workload.containers.iter().filter(|container| !container.is_sidecar);
    status.container_statuses = Some(main.map(|container| container_status(workload, container)).collect());
    let spec = pod.spec.as_ref();
    status.init_container_statuses = spec.and_then(|spec| spec.init_containers.as_ref()).map(|containers| {
        let statuses =
            containers.iter().map(|init| match workload.containers.iter().find(|c| c.name == init.name) {
                Some(sidecar) => container_status(workload, sidecar),
                None => completed(workload, &init.name, init.image.clone().unwrap_or_default()),
            });
        statuses.collect()
    });

    let conditions = status.conditions.get_or_insert_default();
    let containers_ready = workload.containers.iter().all(Container::is_ready);
    let mut gates = spec.iter().flat_map(|spec| &spec.readiness_gates).flatten();
    let gates_open =
        gates.all(|gate| conditions.iter().any(|c| c.type_ == gate.condition_type && c.status == "True"));
    let unready = match workload.phase() {
        "Succeeded" => "PodCompleted",
        "Failed" => "PodFailed",
        _ if containers_ready => "ReadinessGatesNotReady",
        _ => "ContainersNotReady",
    };
    set(conditions, "PodScheduled", None);
    set(conditions, "Initialized", None);
    set(conditions, "ContainersReady", (!containers_ready).then_some(unready));
    set(conditions, "Ready", (!(containers_ready && gates_open)).then_some(unready));
    status
}

/// Sets a condition: false if there is a reason against it.
fn set(conditions: &mut Vec<PodCondition>, kind: &str, reason_against: Option<&str>) {
    let status = if reason_against.is_some() { "False" } else { "True" };
    let new = PodCondition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: reason_against.map(str::to_owned),
        last_transition_time: Some(now()),
        ..PodCondition::default()
    };
    match conditions.iter_mut().find(|condition| condition.type_ == kind) {
        Some(old) if old.status == status => old.reason = new.reason,
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

fn container_status(workload: &Workload, container: &Container) -> ContainerStatus {
    let (state, last) = match &container.run {
        None => (waiting("ImagePullBackOff"), None),
        Some(run) if workload.will_restart(container) => (waiting("CrashLoopBackOff"), Some(run)),
        Some(run) => (state_of(run), container.previous.as_ref()),
    };
    ContainerStatus {
        name: container.name.clone(),
        image: container.image.clone(),
        ready: container.is_ready(),
        started: Some(container.is_running()),
        restart_count: container.restarts,
        state: Some(state),
        last_state: Some(last.map(state_of).unwrap_or_default()),
        ..ContainerStatus::default()
    }
}

/// An init container, which takes no time here.
fn completed(workload: &Workload, name: &str, image: String) -> ContainerStatus {
    let run = Run { started: workload.start_time.clone(), exit: Some((0, workload.start_time.clone())) };
    ContainerStatus {
        name: name.to_owned(),
        image,
        ready: true,
        state: Some(state_of(&run)),
        last_state: Some(ContainerState::default()),
        ..ContainerStatus::default()
    }
}

fn waiting(reason: &str) -> ContainerState {
    let waiting = ContainerStateWaiting { reason: Some(reason.to_owned()), message: None };
    ContainerState { waiting: Some(waiting), ..ContainerState::default() }
}

fn state_of(run: &Run) -> ContainerState {
    let started_at = Some(run.started.clone());
    let Some((exit_code, finished)) = run.exit.clone() else {
        return ContainerState {
            running: Some(ContainerStateRunning { started_at }),
            ..ContainerState::default()
        };
    };
    let terminated = ContainerStateTerminated {
        exit_code,
        reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.to_owned()),
        started_at,
        finished_at: Some(finished),
        ..ContainerStateTerminated::default()
    };
    ContainerState { terminated: Some(terminated), ..ContainerState::default() }
}
