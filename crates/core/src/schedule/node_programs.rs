//! Lets a container run the node's programs, as Nomad's `exec` and `raw_exec` drivers do.
//!
//! Its image is Drover's, which is empty. `Exec` has the node's system directories mounted in that, and a copy of what
//! any user of the node may read in `/etc`. `RawExec` has the node's root, and `drover-task` moves into it.

use drover_api::{Driver, sidecar::paths};
use k8s_openapi::api::core::v1::{Container, HostPathVolumeSource, PodSpec, Volume, VolumeMount};

use super::sidecar::{
    FILES_VOLUME, add_mount, add_mount_in_every_view, add_volume, mount, scratch, variable,
};
use crate::{
    TaskSettings,
    object::Machine,
    spec::{
        TaskGroup,
        file::{containers, containers_mut},
        sidecar::{ServedTask, Sidecar},
    },
};

const ETC_VOLUME: &str = "drover-etc";
/// Starts the name of a volume that is a directory of the node. The rest of the name is the directory's.
const NODE_VOLUME: &str = "drover-node-";
const ROOT: &str = "root";
const SYSTEM_DIRECTORIES: [&str; 4] = ["bin", "lib", "sbin", "usr"];
const NOBODY: i64 = 65_534;
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Gives each such container its image, its user and its own directories, before files are placed in those.
pub fn prepare(sidecar: &Sidecar, settings: &TaskSettings, spec: &mut PodSpec, own: &mut Container) {
    let pod_user = spec.security_context.as_ref().and_then(|context| context.run_as_user);
    let mut volumes = Vec::new();
    for container in containers_mut(spec) {
        let served = sidecar.tasks.iter().find(|served| served.task.name == container.name);
        let Some(driver) = served.and_then(|served| served.task.driver) else { continue };
        container.image.clone_from(&settings.image);
        let env = container.env.get_or_insert_default();
        if env.iter().all(|given| given.name != "PATH") {
            env.insert(0, variable("PATH", PATH));
        }
        let context = container.security_context.get_or_insert_default();
        if driver == Driver::RawExec {
            // It takes root to move into the node's root. `user` applies after that.
            (context.privileged, context.run_as_user, context.run_as_group) = (Some(true), Some(0), Some(0));
            continue;
        }
        if context.run_as_user.or(pod_user).is_none() {
            (context.run_as_user, context.run_as_group) = (Some(NOBODY), Some(NOBODY));
        }
        let temporary = format!("drover-tmp-{}", volumes.len());
        add_mount(container, mount(&temporary, "/tmp"));
        add_mount(container, mount(ETC_VOLUME, "/etc"));
        volumes.extend([scratch(&temporary, None), scratch(ETC_VOLUME, None)]);
        add_mount(own, of_the_node("etc", paths::NODE_ETC));
        add_mount(own, mount(ETC_VOLUME, paths::ETC));
    }
    volumes.into_iter().for_each(|volume| add_volume(spec, volume));
    if own.volume_mounts.iter().flatten().any(|mount| mount.name == ETC_VOLUME) {
        add_volume(spec, node_volume("etc"));
    }
}

/// Where a container has what others have at `path`. The root of `RawExec` is the node's, which has no `/local`.
pub fn own_path(task_group: &TaskGroup, container: &Container, path: &str) -> String {
    let is_on_node = task_group
        .spec
        .tasks
        .iter()
        .any(|task| task.name == container.name && task.driver == Some(Driver::RawExec));
    let directory = container.env.iter().flatten().find(|given| given.name == "NOMAD_TASK_DIR");
    match (directory.and_then(|given| given.value.as_deref()), path.strip_prefix("/local/")) {
        (Some(directory), Some(rest)) if is_on_node => format!("{directory}/{rest}"),
        _ => path.to_owned(),
    }
}

pub fn mount_node(served: &ServedTask, machine: &Machine, container: &mut Container) {
    match served.task.driver {
        Some(Driver::RawExec) => {
            let mounts = container.volume_mounts.get_or_insert_default();
            // The task finds its volumes at their paths once it has moved, and has the node's own hosts file.
            for mount in mounts.iter_mut().filter(|mount| !mount.mount_path.starts_with("/.drover/")) {
                mount.mount_path.insert_str(0, paths::NODE);
            }
            let mount_propagation = Some("HostToContainer".to_owned());
            mounts.insert(
                0,
                VolumeMount { read_only: None, mount_propagation, ..of_the_node(ROOT, paths::NODE) },
            );
        }
        Some(_) => {
            // It has its directories twice: at the root, and in the one that it starts in.
            let own = container.volume_mounts.iter().flatten().filter(|mount| mount.name == FILES_VOLUME);
            for mount in own.cloned().collect::<Vec<_>>() {
                add_mount_in_every_view(container, &mount);
            }
            // The dynamic linker of other processors is under /lib, and they may have no /lib64.
            let is_amd64 = machine.facts.labels.get("kubernetes.io/arch").is_none_or(|arch| arch == "amd64");
            for name in SYSTEM_DIRECTORIES.into_iter().chain(is_amd64.then_some("lib64")) {
                add_mount(container, of_the_node(name, &format!("/{name}")));
            }
        }
        None => {}
    }
}

/// Adds the volumes that [`mount_node`] has mounted.
pub fn add_volumes(spec: &mut PodSpec) {
    let mounts = containers(spec).flat_map(|container| container.volume_mounts.iter().flatten());
    let volumes: Vec<_> =
        mounts.filter_map(|mount| mount.name.strip_prefix(NODE_VOLUME)).map(node_volume).collect();
    volumes.into_iter().for_each(|volume| add_volume(spec, volume));
}

fn of_the_node(directory: &str, path: &str) -> VolumeMount {
    VolumeMount { read_only: Some(true), ..mount(&format!("{NODE_VOLUME}{directory}"), path) }
}

fn node_volume(directory: &str) -> Volume {
    let path = if directory == ROOT { "/".to_owned() } else { format!("/{directory}") };
    let host_path = Some(HostPathVolumeSource { path, type_: None });
    Volume { name: format!("{NODE_VOLUME}{directory}"), host_path, ..Volume::default() }
}
