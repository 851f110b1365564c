//! The `NOMAD_*` variables that workloads written for Nomad read.

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector};

use crate::plan::{
    names::Digest,
    placement::Placement,
    world::{Instance, Key},
};

/// A port's name as it appears in variable names.
pub fn port_label(name: &str) -> String {
    name.replace('-', "_")
}

pub fn literal(name: &str, value: impl ToString) -> EnvVar {
    EnvVar { name: format!("NOMAD_{name}"), value: Some(value.to_string()), value_from: None }
}

fn from_pod(name: &str, field: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path: field.to_owned() });
    EnvVar {
        name: format!("NOMAD_{name}"),
        value: None,
        value_from: Some(EnvVarSource { field_ref, ..Default::default() }),
    }
}

/// The variables that all containers of a pod share.
pub fn shared(job: &Key, instance: &Instance, allocation: &Digest, placement: &Placement) -> Vec<EnvVar> {
    let Instance { group, index, .. } = instance;
    let mut env = vec![
        literal("ALLOC_ID", allocation.uuid()),
        literal("SHORT_ALLOC_ID", allocation.hex(4)),
        literal("ALLOC_NAME", format!("{}.{group}[{index}]", job.name)),
        literal("ALLOC_INDEX", index),
        literal("GROUP_NAME", group),
        literal("JOB_ID", &job.name),
        literal("JOB_NAME", &job.name),
        literal("NAMESPACE", job.namespace.as_deref().unwrap_or_default()),
        literal("REGION", "global"),
        literal("DC", &placement.settings.datacenter),
    ];
    let needs_brackets = placement.machine.facts.address.is_some_and(|address| address.is_ipv6());
    for (name, port) in &instance.ports {
        let label = port_label(name);
        // The kubelet expands the reference, since a pod's address is not known before it starts.
        let ip = format!("$(NOMAD_IP_{label})");
        let host = if needs_brackets { format!("[{ip}]") } else { ip.clone() };
        let address = format!("{host}:{}", port.host.unwrap_or(port.to));
        env.extend([
            literal(&format!("PORT_{label}"), port.to),
            literal(&format!("ALLOC_PORT_{label}"), port.to),
            from_pod(
                &format!("IP_{label}"),
                if port.host.is_some() { "status.hostIP" } else { "status.podIP" },
            ),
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
    env
}
