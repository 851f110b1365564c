//! The `NOMAD_*` variables that workloads written for Nomad read.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, EnvVar, EnvVarSource, ObjectFieldSelector};

use crate::{
    object::{Instance, names},
    spec::{TaskGroup, env_label, rules::Site},
    world::JobView,
};

const PREFIX: &str = "NOMAD_";

/// Users' text, which the kubelet must not search for `$(...)`.
fn verbatim(name: &str, value: &str) -> EnvVar {
    literal(name, value.replace('$', "$$"))
}

/// Each key as written and in upper case. A key that is written so wins over one that is not.
fn meta(meta: &BTreeMap<String, String>) -> impl Iterator<Item = EnvVar> {
    let upper = meta.iter().map(|(key, value)| (env_label(key).to_uppercase(), value));
    let all: BTreeMap<_, _> = upper.chain(meta.iter().map(|(key, value)| (env_label(key), value))).collect();
    all.into_iter().map(|(key, value)| verbatim(&format!("META_{key}"), value))
}

fn literal(name: &str, value: impl ToString) -> EnvVar {
    EnvVar { name: [PREFIX, name].concat(), value: Some(value.to_string()), value_from: None }
}

fn from_pod(name: &str, field: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path: field.to_owned() });
    EnvVar {
        name: [PREFIX, name].concat(),
        value: None,
        value_from: Some(EnvVarSource { field_ref, ..Default::default() }),
    }
}

/// Ours come first, so that the container's own can refer to them, and give way to any of the same name.
pub fn of(container: &Container, shared: Vec<EnvVar>) -> Vec<EnvVar> {
    let own = container.env.as_deref().unwrap_or_default();
    let mut env = shared;
    env.push(literal("TASK_NAME", &container.name));
    let taken: BTreeSet<_> = own.iter().map(|variable| &variable.name).collect();
    env.retain(|ours| !taken.contains(&ours.name));
    env.extend_from_slice(own);
    env
}

/// The variables that all containers of a pod share.
pub fn shared(job: &JobView, task_group: &TaskGroup, instance: &Instance, site: Site) -> Vec<EnvVar> {
    let Instance { group, index, attempt, .. } = instance;
    let allocation = names::allocation(&job.meta.uid, group, *index, *attempt);
    let parent = job.parent_name();
    let job = &job.meta.key;
    // An EnvVar is large, so growing the list is a good part of making a pod.
    let mut env = Vec::with_capacity(12 + 7 * instance.ports.len());
    env.extend([
        literal("ALLOC_ID", allocation.uuid()),
        literal("SHORT_ALLOC_ID", allocation.hex(4)),
        literal("ALLOC_NAME", format!("{}.{group}[{index}]", job.name)),
        literal("ALLOC_INDEX", index),
        literal("GROUP_NAME", group),
        literal("JOB_ID", &job.name),
        literal("JOB_NAME", &job.name),
        literal("NAMESPACE", job.namespace.as_deref().unwrap_or_default()),
        literal("REGION", "global"),
        verbatim("DC", &site.settings.datacenter),
    ]);
    for (name, port) in &instance.ports {
        let label = env_label(name);
        // The kubelet expands the reference, since a pod's address is not known before it starts.
        let ip = format!("$(NOMAD_IP_{label})");
        let needs_brackets =
            port.host_ip.or(site.machine.facts.address).is_some_and(|address| address.is_ipv6());
        let host = if needs_brackets { format!("[{ip}]") } else { ip.clone() };
        let address = format!("{host}:{}", port.host.unwrap_or(port.to));
        env.extend([
            literal(&format!("PORT_{label}"), port.to),
            literal(&format!("ALLOC_PORT_{label}"), port.to),
            match port.host_ip {
                Some(host_ip) => literal(&format!("IP_{label}"), host_ip),
                None if port.host.is_some() => from_pod(&format!("IP_{label}"), "status.hostIP"),
                None => from_pod(&format!("IP_{label}"), "status.podIP"),
            },
            literal(&format!("ADDR_{label}"), &address),
        ]);
        if let Some(number) = port.host {
            env.extend([
                literal(&format!("HOST_PORT_{label}"), number),
                literal(&format!("HOST_IP_{label}"), ip),
                literal(&format!("HOST_ADDR_{label}"), address),
            ]);
        }
    }
    if let Some(parent) = parent {
        env.push(literal("JOB_PARENT_ID", parent));
    }
    env.extend(meta(&task_group.meta));
    env
}
