//! Makes the pod for one attempt from its group's template.

use drover_api::{NodeSpec, Protocol, labels};
use k8s_openapi::{
    api::core::v1::{
        Container, ContainerPort, ContainerResizePolicy, DownwardAPIVolumeFile, DownwardAPIVolumeSource,
        HostPathVolumeSource, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, ObjectFieldSelector,
        Pod, PodSpec, Toleration, Volume, VolumeMount,
    },
    apimachinery::pkg::util::intstr::IntOrString,
};

use super::{
    account, checks, node_programs,
    placement::Placement,
    sidecar::{self, PodDraft},
};
use crate::{
    Binding, files,
    object::{AssignedPort, Instance, Key, Labels, MEMORY, names, protocol_named},
    reconcile::JobContext,
    spec::{
        TaskGroup,
        file::containers_mut,
        rules::Site,
        sidecar::{can_restart, restarted_containers, runs_once},
    },
    task_env,
    world::{NODE_NAME_FIELD, RESTART_ON_RESIZE},
};

/// The taints for which Kubernetes would otherwise evict a pod after 5 minutes.
const NODE_FAILURES: [&str; 2] = ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"];

/// Tells kubectl and `drover alloc` which container is meant, among those that Drover has added.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub fn render(cx: &JobContext, task_group: &TaskGroup, instance: &Instance, placement: &Placement) -> Pod {
    let (owner, binding) = (&cx.owner, cx.settings.binding);
    let mut metadata = names::pod(owner, &instance.group, instance.index, instance.attempt).to_metadata();
    let pod_labels = metadata.labels.insert(task_group.labels(&owner.job));
    pod_labels.insert(labels::INDEX.to_owned(), instance.index.to_string());
    match cx.job.parent_name() {
        Some(parent) => pod_labels.insert(labels::PARENT.to_owned(), names::job_label(parent)),
        None => pod_labels.remove(labels::PARENT),
    };
    let annotations = metadata.annotations.insert(task_group.spec.template.metadata.annotations.clone());
    annotations.insert(labels::INSTANCE.to_owned(), serde_json::to_string(instance).unwrap_or_default());
    // A template that was copied from a pod must not make every new pod stale, or stop it.
    annotations.remove(labels::STALE_FILES);
    annotations.remove(labels::STOP);
    annotations.remove(labels::RESTARTS);
    metadata.owner_references = Some(vec![owner.to_reference()]);

    let mut spec = task_group.spec.template.spec.clone();
    let shared = task_env::shared(
        cx.job,
        task_group,
        instance,
        Site { machine: placement.machine, settings: placement.settings },
    );
    let copies =
        std::iter::repeat_n(shared, spec.containers.len() + spec.init_containers.iter().flatten().count());
    for (container, shared) in
        spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()).zip(copies)
    {
        container.env = Some(task_env::of(container, shared));
    }
    files::mount(cx.world, &task_group.files, &mut metadata, &mut spec);
    if let Some((path, text)) = &task_group.payload {
        metadata.annotations.get_or_insert_default().insert(labels::PAYLOAD.to_owned(), text.clone());
        mount_payload(task_group, &mut spec, path);
    }
    if task_group.type_.is_batch() {
        spec.restart_policy = Some(format!("{:?}", task_group.restart_policy));
    }
    allow_restarts(task_group, &mut spec);
    add_host_volumes(task_group, placement.settings, &mut spec);
    if task_group.spec.node_hostname {
        spec.hostname = placement.node.split('.').next().filter(|name| !name.is_empty()).map(str::to_owned);
    }
    // A preview has no right to make the account, and the API server refuses a pod that lacks its account.
    if task_group.uses_vault() && cx.settings.replica.is_some() {
        spec.service_account_name = Some(account::owner(cx).job.name.to_string());
    }
    if task_group.needs_own_image() {
        let (key, labels) = (&Key::of(&metadata), Labels::new(metadata.labels.as_ref()));
        let draft =
            PodDraft { key, labels, task_group, settings: &cx.settings.tasks, machine: placement.machine };
        if let [only] = &spec.containers[..] {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.entry(DEFAULT_CONTAINER.to_owned()).or_insert_with(|| only.name.clone());
        }
        if let Some(needed) = &task_group.sidecar {
            sidecar::add(&draft, needed, &mut spec);
        }
        checks::add(&draft, instance, &mut spec);
    }
    for (name, port) in &instance.ports {
        for protocol in port.protocols() {
            publish(&mut spec, name, *port, protocol);
        }
    }
    if spec.host_network == Some(true) {
        // Kubernetes' default would give the pod the node's resolver, which knows no Service.
        spec.dns_policy.get_or_insert_with(|| "ClusterFirstWithHostNet".to_owned());
    }
    aim_probes(&mut spec, instance);
    for taint in NODE_FAILURES {
        tolerate(&mut spec, taint);
    }
    if binding == Binding::Scheduler || needs_scheduler(&spec) {
        pin(&mut spec, &placement.node);
    } else {
        spec.node_name = Some(placement.node.to_string());
    }
    Pod { metadata, spec: Some(spec), status: None }
}

/// Has the kubelet restart a container when its memory is resized, which is how Drover restarts it in place.
fn allow_restarts(task_group: &TaskGroup, spec: &mut PodSpec) {
    for container in containers_mut(spec).filter(|container| runs_once(&task_group.spec, container)) {
        container.resize_policy.take_if(|_| task_group.sidecar.is_some());
    }
    for restarted in restarted_containers(&task_group.spec, &task_group.files) {
        if can_restart(&task_group.spec, restarted, task_group.restart_policy)
            && let Some(container) = containers_mut(spec).find(|container| container.name == restarted.name)
        {
            let policies = container.resize_policy.get_or_insert_default();
            policies.retain(|policy| policy.resource_name != MEMORY);
            policies.push(ContainerResizePolicy {
                resource_name: MEMORY.to_owned(),
                restart_policy: RESTART_ON_RESIZE.to_owned(),
            });
        }
    }
}

fn add_host_volumes(task_group: &TaskGroup, node: &NodeSpec, spec: &mut PodSpec) {
    for request in &task_group.spec.host_volumes {
        // A dry run has no node.
        let path = node.host_volumes.get(&request.source).map_or("/nowhere", |volume| &volume.path);
        // An empty directory that the runtime had made would pass for lost data.
        let is_socket = [".sock", ".socket"].iter().any(|end| path.ends_with(end));
        let type_ = Some(if is_socket { "Socket" } else { "Directory" }.to_owned());
        let host_path = Some(HostPathVolumeSource { path: path.to_owned(), type_ });
        spec.volumes.get_or_insert_default().push(Volume {
            name: request.name.clone(),
            host_path,
            ..Volume::default()
        });
    }
}

/// The file is projected from the pod's own annotation, so it needs no other object.
fn mount_payload(task_group: &TaskGroup, spec: &mut PodSpec, path: &str) {
    let (name, file) = ("drover-payload".to_owned(), "payload".to_owned());
    let field_path = format!("metadata.annotations['{}']", labels::PAYLOAD);
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path });
    let items = Some(vec![DownwardAPIVolumeFile { path: file.clone(), field_ref, ..Default::default() }]);
    let downward_api = Some(DownwardAPIVolumeSource { items, default_mode: None });
    spec.volumes.get_or_insert_default().push(Volume {
        name: name.clone(),
        downward_api,
        ..Volume::default()
    });
    let mount = VolumeMount { name, sub_path: Some(file), read_only: Some(true), ..Default::default() };
    for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let mount_path = node_programs::own_path(task_group, container, path);
        sidecar::add_mount_in_every_view(container, &VolumeMount { mount_path, ..mount.clone() });
    }
}

/// A pod's containers share one network, so a port that none declares is put on the first.
fn publish(spec: &mut PodSpec, name: &str, port: AssignedPort, protocol: Protocol) {
    let host_ip = port.host_ip.map(|address| address.to_string());
    let (number, host_port) = (i32::from(port.to), port.host.map(i32::from));
    let mut declared: Vec<_> =
        spec.containers.iter_mut().flat_map(|container| container.ports.iter_mut().flatten()).collect();
    let name = (is_port_name(name) && declared.iter().all(|other| other.name.as_deref() != Some(name)))
        .then(|| name.to_owned());
    let same = declared.iter_mut().find(|other| {
        let compatible = other.host_port.is_none() || host_port.is_none() || other.host_port == host_port;
        other.container_port == number && protocol_named(other.protocol.as_deref()) == protocol && compatible
    });
    if let Some(declared) = same {
        declared.host_port = declared.host_port.or(host_port);
        declared.host_ip = host_ip.or(declared.host_ip.take());
        declared.name = declared.name.take().or(name);
    } else if let Some(first) = spec.containers.first_mut() {
        let protocol = Some(protocol.to_string());
        let added = ContainerPort { name, container_port: number, host_port, protocol, host_ip };
        first.ports.get_or_insert_default().push(added);
    }
}

/// A probe may name any port of the group. The kubelet knows only the names that its container declares.
///
/// On the host's network, a task keeps a port to one network by listening on `NOMAD_IP_<name>` alone, so that
/// is where it is probed.
fn aim_probes(spec: &mut PodSpec, instance: &Instance) {
    let is_on_host = spec.host_network == Some(true);
    for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let Container { readiness_probe, liveness_probe, startup_probe, ports, .. } = container;
        for probe in [readiness_probe, liveness_probe, startup_probe].into_iter().flatten() {
            let http = probe.http_get.iter_mut().map(|action| (&mut action.host, &mut action.port));
            let tcp = probe.tcp_socket.iter_mut().map(|action| (&mut action.host, &mut action.port));
            for (host, target) in http.chain(tcp) {
                if let IntOrString::String(name) = target
                    && ports.iter().flatten().all(|other| other.name.as_ref() != Some(name))
                    && let Some(port) = instance.ports.get(name)
                {
                    *target = IntOrString::Int(port.to.into());
                }
                if is_on_host && host.is_none() {
                    let probed = match target {
                        IntOrString::String(name) => instance.ports.get(name),
                        IntOrString::Int(number) => {
                            instance.ports.values().find(|port| i32::from(port.to) == *number)
                        }
                    };
                    *host = probed.and_then(|port| port.host_ip).map(|address| address.to_string());
                }
            }
        }
    }
}

/// Kubernetes' rule for the name of a container port, which is stricter than ours.
fn is_port_name(name: &str) -> bool {
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    name.len() <= 15 && name.split('-').all(is_word) && name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Drover decides when a failed node's work is replaced, unless the template says otherwise.
fn tolerate(spec: &mut PodSpec, taint: &str) {
    let tolerations = spec.tolerations.get_or_insert_default();
    let decided = |toleration: &Toleration| {
        toleration.key.as_deref() == Some(taint) && toleration.effect.as_deref() != Some("NoSchedule")
    };
    if !tolerations.iter().any(decided) {
        tolerations.push(Toleration {
            key: Some(taint.to_owned()),
            operator: Some("Exists".to_owned()),
            effect: Some("NoExecute".to_owned()),
            ..Toleration::default()
        });
    }
}

fn needs_scheduler(spec: &PodSpec) -> bool {
    fn any<T>(list: Option<&Vec<T>>) -> bool {
        list.is_some_and(|list| !list.is_empty())
    }
    spec.volumes
        .iter()
        .flatten()
        .any(|volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some())
        || spec
            .affinity
            .as_ref()
            .is_some_and(|affinity| affinity.pod_affinity.is_some() || affinity.pod_anti_affinity.is_some())
        || spec.scheduler_name.as_deref().is_some_and(|name| !name.is_empty() && name != "default-scheduler")
        || any(spec.resource_claims.as_ref())
        || any(spec.topology_spread_constraints.as_ref())
        || any(spec.scheduling_gates.as_ref())
}

/// The node has passed the template's own required affinity, so the pin replaces it.
fn pin(spec: &mut PodSpec, node: &str) {
    let field = NodeSelectorRequirement {
        key: NODE_NAME_FIELD.to_owned(),
        operator: "In".to_owned(),
        values: Some(vec![node.to_owned()]),
    };
    let term = NodeSelectorTerm { match_fields: Some(vec![field]), match_expressions: None };
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    affinity.required_during_scheduling_ignored_during_execution =
        Some(NodeSelector { node_selector_terms: vec![term] });
    spec.node_name = None;
}
