//! Gives each of a service's checks a container of its own, which does nothing but carry it as a readiness probe.
//! The kubelet reports readiness for each container, and that is how each service gets a health of its own.

use std::time::Duration;

use drover_api::{
    Check,
    sidecar::{self, CheckRequest, HttpCheck},
};
use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::sidecar::{PodDraft, add_mount, exec, own_container, pod_address, task_mount};
use crate::{object::Instance, spec::sidecar::check_prefix};

pub fn add(draft: &PodDraft, instance: &Instance, spec: &mut PodSpec) {
    for service in &draft.task_group.spec.services {
        for (position, check) in service.checks.iter().enumerate() {
            let name = format!("{}{position}", check_prefix(&service.name));
            let mut container = own_container(draft, &name, &["idle"]);
            let probe = container.readiness_probe.insert(check.probe.clone());
            if let Some(grpc) = probe.grpc.as_mut().filter(|grpc| grpc.port == 0) {
                grpc.port = instance.ports.get(&service.port).map_or(0, |port| port.to.into());
            }
            if let Some(request) = request(check, instance, spec) {
                make_it_ourselves(&request, check, &mut container);
            }
            if draft.task_group.type_.is_batch() {
                // The pod must end when its tasks do.
                container.restart_policy = Some("Always".to_owned());
                spec.init_containers.get_or_insert_default().push(container);
            } else {
                spec.containers.push(container);
            }
        }
    }
}

/// `None` for a check that the kubelet can make.
fn request(check: &Check, instance: &Instance, spec: &PodSpec) -> Option<CheckRequest> {
    let timeout = Duration::from_secs(check.probe.timeout_seconds.unwrap_or(1).try_into().unwrap_or(1));
    if let Some(action) = &check.probe.exec {
        return Some(CheckRequest::Script { command: action.command.clone().unwrap_or_default(), timeout });
    }
    let http = check.probe.http_get.as_ref().filter(|_| check.method.is_some() || check.body.is_some())?;
    let (port, host_ip) = match &http.port {
        IntOrString::Int(number) => (u16::try_from(*number).unwrap_or_default(), None),
        IntOrString::String(name) => {
            instance.ports.get(name).map(|port| (port.to, port.host_ip)).unwrap_or_default()
        }
    };
    let own_network = host_ip.filter(|_| spec.host_network == Some(true)).map(|address| address.to_string());
    Some(CheckRequest::Http(HttpCheck {
        method: check.method.clone().unwrap_or_else(|| "GET".to_owned()),
        is_tls: http.scheme.as_deref() == Some("HTTPS"),
        host: http.host.clone().or(own_network),
        port,
        path: http.path.clone().unwrap_or_else(|| "/".to_owned()),
        headers: http
            .http_headers
            .iter()
            .flatten()
            .map(|header| (header.name.clone(), header.value.clone()))
            .collect(),
        body: check.body.clone().unwrap_or_default(),
        timeout,
    }))
}

fn make_it_ourselves(request: &CheckRequest, check: &Check, container: &mut Container) {
    let json = serde_json::to_string(request).unwrap_or_default().replace('$', "$$");
    if let Some(probe) = &mut container.readiness_probe {
        probe.http_get = None;
        probe.exec = Some(exec(&[sidecar::IMAGE_PROGRAM, "check", &json]));
        // The check's own limit comes first, since it says what was slow.
        probe.timeout_seconds = Some(probe.timeout_seconds.unwrap_or(1).saturating_add(2));
    }
    container.env = Some(vec![pod_address()]);
    if let Some(task) = &check.container {
        add_mount(container, task_mount(task));
    }
}
