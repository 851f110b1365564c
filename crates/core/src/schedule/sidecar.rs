//! Adds `drover-task` to a pod: its own container, and its part in the containers that it serves.

use std::{collections::BTreeSet, path::Path, time::Duration};

use drover_api::{
    Driver, File, build, labels,
    sidecar::{self, FilePlan, Mounts, Place, Plan, TaskPlan, paths},
};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, DownwardAPIProjection, DownwardAPIVolumeFile, EmptyDirVolumeSource,
    EnvFromSource, EnvVar, EnvVarSource, ExecAction, LifecycleHandler, ObjectFieldSelector, PodSpec, Probe,
    ProjectedVolumeSource, SeccompProfile, SecretKeySelector, SecretVolumeSource, SecurityContext,
    ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
};

use super::node_programs;
use crate::{
    TaskSettings,
    object::{Key, Labels, Machine},
    spec::{
        FileTemplate, TaskGroup,
        file::{containers, containers_mut, reaches},
        sidecar::{ServedTask, Sidecar, resources},
    },
};

const BIN_VOLUME: &str = "drover-bin";
pub(super) const RUN_VOLUME: &str = "drover-run";
/// For writable files whose paths are in no `emptyDir` of the template's.
pub(super) const FILES_VOLUME: &str = "drover-files";
/// The user of Drover's image.
const OWN_USER: i64 = 65_532;
/// A restart in place that takes this much longer than the pod's own times allow is not going to happen.
pub const RESTART_SLACK: Duration = Duration::from_secs(30);

/// One pod in the making.
pub struct PodDraft<'a> {
    pub key: &'a Key,
    pub labels: Labels,
    pub task_group: &'a TaskGroup,
    pub settings: &'a TaskSettings,
    pub machine: &'a Machine,
}

/// The containers must have all their other variables and mounts by now.
pub fn add(draft: &PodDraft, sidecar: &Sidecar, spec: &mut PodSpec) {
    let task_group = draft.task_group;
    let mut own = own_container(draft, sidecar::CONTAINER, &["prepare"]);
    add_volume(spec, scratch(BIN_VOLUME, None));
    // Variables that come from Vault pass through it.
    add_volume(spec, scratch(RUN_VOLUME, Some("Memory")));
    add_mount(&mut own, mount(BIN_VOLUME, paths::BIN));
    add_mount(&mut own, mount(RUN_VOLUME, paths::RUN));
    node_programs::prepare(sidecar, draft.settings, spec, &mut own);

    let templates = task_group.files.iter().filter(|file| file.is_for_sidecar());
    let mut plan = Plan {
        stays: sidecar.stays,
        files: templates.map(|template| place_file(template, spec)).collect(),
        tasks: Vec::new(),
        services: draft.settings.services.clone(),
        restart_patience: task_group.policy.shutdown_delay + task_group.grace_period() + RESTART_SLACK,
    };
    for (position, served) in sidecar.tasks.iter().enumerate() {
        let Some(container) = containers(spec).find(|container| container.name == served.task.name) else {
            continue;
        };
        plan.tasks.push(task_plan(served, spec, container));
        if served.lends_variables {
            lend_variables(served, container, &sidecar::variable_prefix(position), &mut own);
        }
    }
    let places = plan.tasks.iter().flat_map(|task| task.mounts.0.values().flatten());
    for volume in places.map(|place| &place.volume).collect::<BTreeSet<_>>() {
        add_mount(&mut own, mount(volume, &format!("{}/{volume}", paths::VOLUMES)));
    }
    deliver(draft, sidecar, &plan, spec, &mut own);

    let security = own.security_context.insert(own_security(&plan, spec));
    if security.run_as_user != Some(0) {
        // Only root can give a file away.
        let own = plan.tasks.first().map(|task| (task.uid, task.gid));
        for task in plan.tasks.iter_mut().filter(|task| Some((task.uid, task.gid)) != own) {
            (task.uid, task.gid) = (None, None);
        }
    }
    own.env.get_or_insert_default().push(pod_address());
    let json = serde_json::to_string(&plan).unwrap_or_default();
    own.env.get_or_insert_default().push(variable(sidecar::PLAN_VARIABLE, &json.replace('$', "$$")));
    if sidecar.stays {
        own.restart_policy = Some("Always".to_owned());
        own.startup_probe = Some(Probe {
            exec: Some(exec(&[sidecar::IMAGE_PROGRAM, "ready"])),
            period_seconds: Some(1),
            timeout_seconds: Some(10),
            // A secret that is missing, or a Vault that is away, is waited for.
            failure_threshold: Some(i32::MAX),
            ..Probe::default()
        });
    }
    for container in containers_mut(spec) {
        if let Some(served) = sidecar.tasks.iter().find(|served| served.task.name == container.name) {
            let has_hosts = plan.files.iter().any(|file| file.file.hosts && reaches(&file.file, container));
            serve(served, has_hosts, container);
            node_programs::mount_node(served, draft.machine, container);
        }
    }
    node_programs::add_volumes(spec);

    // An init container that it does not serve goes first if it stands first, since it may bring a template.
    let init = spec.init_containers.get_or_insert_default();
    let is_served =
        |container: &Container| sidecar.tasks.iter().any(|served| served.task.name == container.name);
    init.insert(init.iter().position(is_served).unwrap_or(init.len()), own);
    let late = sidecar.late_tasks();
    if !late.is_empty() {
        let mut gate =
            own_container(draft, sidecar::FILES_CONTAINER, &[&["await-files"], &late[..]].concat());
        for task in late {
            let path = format!("{}/tasks/{task}", paths::RUN);
            add_mount(&mut gate, VolumeMount { mount_path: path, ..task_mount(task) });
        }
        init.push(gate);
    }
}

/// A container of Drover's image, with the least rights.
pub(super) fn own_container(draft: &PodDraft, name: &str, arguments: &[&str]) -> Container {
    Container {
        name: name.to_owned(),
        image: draft.settings.image.clone(),
        command: exec(&[&[sidecar::IMAGE_PROGRAM], arguments].concat()).command,
        resources: Some(resources(&draft.task_group.spec.template.spec)),
        security_context: Some(least_rights(OWN_USER, None)),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    }
}

fn least_rights(user: i64, group: Option<i64>) -> SecurityContext {
    SecurityContext {
        run_as_user: Some(user),
        run_as_group: group,
        run_as_non_root: Some(user != 0),
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".to_owned()]) }),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
        ..SecurityContext::default()
    }
}

/// It runs as its tasks' one user if they have one. Otherwise it needs to be root, to write files that they own.
fn own_security(plan: &Plan, spec: &PodSpec) -> SecurityContext {
    let first = plan.tasks.first().map(|task| (task.uid, task.gid)).unwrap_or_default();
    let is_theirs = |given: Option<u32>, theirs: Option<u32>| given.is_none() || given == theirs;
    let has_owners = plan
        .files
        .iter()
        .any(|plan| !is_theirs(plan.file.uid, first.0) || !is_theirs(plan.file.gid, first.1));
    let has_one_user =
        first.0.is_some_and(|user| user != 0) && plan.tasks.iter().all(|task| task.uid == first.0);
    let pod_forbids_root = spec.security_context.as_ref().and_then(|context| context.run_as_non_root);
    let forbids_root = |container: &Container| {
        let own = container.security_context.as_ref().and_then(|context| context.run_as_non_root);
        own.or(pod_forbids_root) == Some(true)
    };
    if !has_owners && (has_one_user || containers(spec).all(forbids_root)) {
        return least_rights(first.0.map_or(OWN_USER, i64::from), first.1.map(i64::from));
    }
    let mut context = least_rights(0, Some(0));
    let needed = ["CHOWN", "DAC_OVERRIDE", "FOWNER"].map(str::to_owned);
    context.capabilities.get_or_insert_default().add = Some(needed.into());
    context
}

/// Finds the file's place in a volume, and gives it one if the template has none there.
fn place_file(template: &FileTemplate, spec: &mut PodSpec) -> FilePlan {
    let file = &template.file;
    let mut place = None;
    if let Some(path) = &file.path {
        let mounts = template.container(spec).map(|container| Mounts::of(spec, container));
        place = mounts.and_then(|mounts| mounts.place(Path::new(path)));
        if place.is_none() {
            add_volume(spec, scratch(FILES_VOLUME, Some("Memory")));
            for container in containers_mut(spec).filter(|container| reaches(file, container)) {
                add_mount(
                    container,
                    VolumeMount { sub_path: Some(file.name.clone()), ..mount(FILES_VOLUME, path) },
                );
            }
            place = Some(Place { volume: FILES_VOLUME.to_owned(), path: file.name.as_str().into() });
        }
    }
    let is_mounted = place.is_some()
        && containers(spec)
            .any(|container| Mounts::of(spec, container).0.values().any(|mounted| *mounted == place));
    let first = template.container(spec).map(|container| &container.name);
    let others =
        template.containers(spec).map(|container| &container.name).filter(|name| Some(*name) != first);
    let file = build!(File {
        template: String::new(),
        on_change: template.on_change,
        containers: first.into_iter().chain(others).cloned().collect(),
        ..file.clone()
    });
    FilePlan { file, place, is_mounted, is_rendered_in_pod: template.is_rendered_in_pod() }
}

fn task_plan(served: &ServedTask, spec: &PodSpec, container: &Container) -> TaskPlan {
    let (own, pod) = (container.security_context.as_ref(), spec.security_context.as_ref());
    let number = |own: Option<i64>, pod: Option<i64>| u32::try_from(own.or(pod)?).ok();
    let is_named = served.task.user.is_some();
    TaskPlan {
        task: served.task.clone(),
        launch: served.launch.clone(),
        image: container.image.clone().filter(|_| served.is_wrapped && container.command.is_none()),
        mounts: Mounts::of(spec, container),
        working_directory: container.working_dir.clone(),
        uid: number(own.and_then(|own| own.run_as_user), pod.and_then(|pod| pod.run_as_user))
            .filter(|_| !is_named),
        gid: number(own.and_then(|own| own.run_as_group), pod.and_then(|pod| pod.run_as_group))
            .filter(|_| !is_named),
    }
}

/// Gives the sidecar a task's variables under other names, so that those of several tasks stay apart.
fn lend_variables(served: &ServedTask, container: &Container, prefix: &str, own: &mut Container) {
    let env = own.env.get_or_insert_default();
    for EnvVar { name, value, value_from } in container.env.iter().flatten() {
        let mut value_from = value_from.clone();
        if let Some(resource) = value_from.as_mut().and_then(|source| source.resource_field_ref.as_mut()) {
            resource.container_name.get_or_insert_with(|| container.name.clone());
        }
        let value = value.as_deref().map(|text| {
            let stretches = text.split("$$").map(|stretch| stretch.replace("$(", &format!("$({prefix}")));
            stretches.collect::<Vec<_>>().join("$$")
        });
        env.push(EnvVar { name: format!("{prefix}{name}"), value, value_from });
    }
    for credential in served.task.artifacts.iter().flat_map(|artifact| &artifact.credentials) {
        let item = SecretKeySelector {
            name: credential.secret.clone(),
            key: credential.key.clone(),
            optional: None,
        };
        let value_from = Some(EnvVarSource { secret_key_ref: Some(item), ..EnvVarSource::default() });
        env.push(EnvVar { name: format!("{prefix}{}", credential.variable), value: None, value_from });
    }
    for source in container.env_from.iter().flatten() {
        let prefix = Some(format!("{prefix}{}", source.prefix.as_deref().unwrap_or_default()));
        own.env_from.get_or_insert_default().push(EnvFromSource { prefix, ..source.clone() });
    }
}

/// Mounts what the kubelet brings the sidecar: the files' content, tokens, and the registries' credentials.
fn deliver(draft: &PodDraft, sidecar: &Sidecar, plan: &Plan, spec: &mut PodSpec, own: &mut Container) {
    let mut project = |name: &str, path: &str, sources: Vec<VolumeProjection>| {
        let projected = Some(ProjectedVolumeSource { sources: Some(sources), default_mode: None });
        add_volume(spec, Volume { name: name.to_owned(), projected, ..Volume::default() });
        add_mount(own, VolumeMount { read_only: Some(true), ..mount(name, path) });
    };
    let templates = draft.task_group.files.iter().filter(|file| file.is_for_sidecar());
    let mut sources: Vec<_> = templates.map(|template| template.delivery(&draft.labels, draft.key)).collect();
    let field_path = format!("metadata.annotations['{}']", labels::RESTARTS);
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path });
    let items =
        Some(vec![DownwardAPIVolumeFile { path: "restarts".to_owned(), field_ref, ..Default::default() }]);
    sources
        .push(VolumeProjection { downward_api: Some(DownwardAPIProjection { items }), ..Default::default() });
    project("drover-delivery", paths::DELIVERY, sources);

    // These have a volume of their own, since one that cannot be renewed stops all updates of its volume.
    if sidecar.reports {
        let token = |path: &str, audience: &str| {
            let (path, audience) = (path.to_owned(), Some(audience.to_owned()));
            let token = ServiceAccountTokenProjection { path, audience, expiration_seconds: None };
            VolumeProjection { service_account_token: Some(token), ..Default::default() }
        };
        let mut tokens = vec![token("controller", sidecar::REPORT_AUDIENCE)];
        let vault = plan.services.vault.as_ref().filter(|_| draft.task_group.uses_vault());
        tokens.extend(vault.map(|vault| token("vault", &vault.audience)));
        project("drover-tokens", paths::TOKENS, tokens);
    }

    if plan.tasks.iter().any(|task| task.image.is_some()) {
        for (position, secret) in spec.image_pull_secrets.clone().into_iter().flatten().enumerate() {
            let name = format!("drover-pull-secret-{position}");
            let secret = SecretVolumeSource {
                secret_name: Some(secret.name),
                optional: Some(true),
                ..Default::default()
            };
            add_mount(own, mount(&name, &format!("{}/{position}", paths::PULL_SECRETS)));
            add_volume(spec, Volume { name, secret: Some(secret), ..Volume::default() });
        }
    }
}

/// Gives a container the program, and has it run in front of the task or beside it.
fn serve(served: &ServedTask, has_hosts: bool, container: &mut Container) {
    add_mount(container, VolumeMount { read_only: Some(true), ..mount(BIN_VOLUME, paths::BIN) });
    add_mount(container, task_mount(&served.task.name));
    add_mount(
        container,
        VolumeMount { sub_path: Some("progress".to_owned()), ..mount(BIN_VOLUME, paths::PROGRESS) },
    );
    if has_hosts {
        add_mount(
            container,
            VolumeMount { sub_path: Some("hosts".to_owned()), ..mount(BIN_VOLUME, "/etc/hosts") },
        );
    }
    let hook = |command| {
        Some(LifecycleHandler { exec: Some(exec(&[paths::PROGRAM, command])), ..Default::default() })
    };
    if served.task.kill_signal.is_some() && !served.launch.is_supervised {
        container.lifecycle.get_or_insert_default().pre_stop = hook("stop");
    }
    if !served.is_wrapped {
        if served.launch.has_listener {
            container.lifecycle.get_or_insert_default().post_start = hook("attend");
        }
        return;
    }
    let in_front = |command: &str, words: Option<Vec<String>>| {
        let own = [paths::PROGRAM, command].map(str::to_owned);
        Some(own.into_iter().chain(words.into_iter().flatten()).collect())
    };
    container.command = in_front("run", container.command.take());
    let Container { readiness_probe, liveness_probe, startup_probe, .. } = container;
    for probe in [readiness_probe, liveness_probe, startup_probe].into_iter().flatten() {
        if let Some(action) = &mut probe.exec {
            action.command = in_front("enter", action.command.take());
        }
    }
    if served.task.user.is_some() && served.task.driver != Some(Driver::RawExec) {
        let context = container.security_context.get_or_insert_default();
        (context.run_as_user, context.run_as_group) = (Some(0), Some(0));
    }
}

pub(super) fn task_mount(task: &str) -> VolumeMount {
    VolumeMount { sub_path: Some(format!("tasks/{task}")), ..mount(RUN_VOLUME, paths::TASK) }
}

pub(super) fn exec(command: &[&str]) -> ExecAction {
    ExecAction { command: Some(command.iter().map(|&word| word.to_owned()).collect()) }
}

pub(super) fn variable(name: &str, value: &str) -> EnvVar {
    EnvVar { name: name.to_owned(), value: Some(value.to_owned()), value_from: None }
}

pub(super) fn pod_address() -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { api_version: None, field_path: "status.podIP".to_owned() });
    let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
    EnvVar { name: sidecar::POD_ADDRESS_VARIABLE.to_owned(), value: None, value_from }
}

pub(super) fn scratch(name: &str, medium: Option<&str>) -> Volume {
    let empty_dir = Some(EmptyDirVolumeSource { medium: medium.map(str::to_owned), size_limit: None });
    Volume { name: name.to_owned(), empty_dir, ..Volume::default() }
}

pub(super) fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.to_owned(), mount_path: path.to_owned(), ..VolumeMount::default() }
}

/// What the container has at that path already stays.
pub(super) fn add_mount(container: &mut Container, mount: VolumeMount) {
    let mounts = container.volume_mounts.get_or_insert_default();
    if mounts.iter().all(|other| other.mount_path != mount.mount_path) {
        mounts.push(mount);
    }
}

/// A container may have one directory at several paths, and what is mounted in it at one does not show at the others.
pub(super) fn add_mount_in_every_view(container: &mut Container, mount: &VolumeMount) {
    let mounts = container.volume_mounts.clone().unwrap_or_default();
    let holders = mounts.iter().filter(|outer| outer.mount_path != mount.mount_path).filter_map(|outer| {
        let rest = Path::new(&mount.mount_path).strip_prefix(&outer.mount_path).ok()?;
        Some((outer, Path::new(outer.sub_path.as_deref().unwrap_or_default()).join(rest)))
    });
    add_mount(container, mount.clone());
    let Some((holder, place)) = holders.max_by_key(|(outer, _)| outer.mount_path.len()) else { return };
    for view in mounts.iter().filter(|view| view.name == holder.name) {
        if let Ok(rest) = place.strip_prefix(view.sub_path.as_deref().unwrap_or_default()) {
            let mount_path = Path::new(&view.mount_path).join(rest).display().to_string();
            add_mount(
                container,
                VolumeMount { mount_path: mount_path.trim_end_matches('/').to_owned(), ..mount.clone() },
            );
        }
    }
}

pub(super) fn add_volume(spec: &mut PodSpec, volume: Volume) {
    let volumes = spec.volumes.get_or_insert_default();
    if volumes.iter().all(|other| other.name != volume.name) {
        volumes.push(volume);
    }
}
