//! What the controller and `drover-task` tell each other.
//!
//! A pod keeps the `drover-task` that it started with. So what a later controller sends to a running pod, or gets
//! from one, may only gain fields, and only with a default.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::{Deserialize, Serialize};

use super::{File, Task};

/// The name of the container that prepares the pod, and then keeps its files current.
pub const CONTAINER: &str = "drover-task";
/// The name of the last init container, which holds back main tasks until their files are rendered.
pub const FILES_CONTAINER: &str = "drover-task-files";
/// Starts the name of each container that carries one of a service's checks.
pub const CHECK_CONTAINER: &str = "drover-check-";
/// The program in Drover's image.
pub const IMAGE_PROGRAM: &str = "/drover-task";
/// The variable that holds the [`Plan`].
pub const PLAN_VARIABLE: &str = "DROVER_PLAN";
pub const POD_ADDRESS_VARIABLE: &str = "DROVER_POD_IP";
/// The audience of the token with which a pod sends its [`Report`], and the path that it sends it to.
pub const REPORT_AUDIENCE: &str = "drover.dev/task";
pub const REPORT_PATH: &str = "/v1/report";

/// Where things are mounted. A task's container has only the first four.
pub mod paths {
    /// Holds the copy of the program, the hosts file, and `progress`. It outlasts a reboot.
    pub const BIN: &str = "/.drover/bin";
    pub const PROGRAM: &str = "/.drover/bin/drover-task";
    /// One task's settings and socket.
    pub const TASK: &str = "/.drover/task";
    /// Where tasks leave word that they have started or ended.
    pub const PROGRESS: &str = "/.drover/progress";
    /// The node's root, for `RawExec`.
    pub const NODE: &str = "/.drover/node";

    /// Is in memory, and holds `tasks/NAME`, which is that task's [`TASK`].
    pub const RUN: &str = "/.drover/run";
    /// Holds each `emptyDir` that has a file or an artifact, by its name.
    pub const VOLUMES: &str = "/.drover/volumes";
    /// Holds `files/NAME` and `restarts`, which the kubelet keeps current.
    pub const DELIVERY: &str = "/.drover/delivery";
    /// Holds `vault` and `controller`.
    pub const TOKENS: &str = "/.drover/tokens";
    /// Holds each pull secret, by its position.
    pub const PULL_SECRETS: &str = "/.drover/pull-secrets";
    /// The node's `/etc`, and the copy that `Exec` tasks see.
    pub const NODE_ETC: &str = "/.drover/node-etc";
    pub const ETC: &str = "/.drover/etc";
}

pub fn is_own_container(name: &str) -> bool {
    name.starts_with(CONTAINER) || name.starts_with(CHECK_CONTAINER)
}

/// The sidecar has the variables of the task at this position, each with this before its name.
pub fn variable_prefix(position: usize) -> String {
    format!("DROVER_TASK{position}_")
}

/// All that the sidecar of one pod is to do.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Plan {
    /// It runs on beside the tasks. Otherwise it ends once they can start.
    pub stays: bool,
    pub tasks: Vec<TaskPlan>,
    pub files: Vec<FilePlan>,
    pub services: Services,
    /// How long after a file is written for a restart the kubelet will have restarted the task, if it can.
    pub restart_patience: Duration,
}

/// What pods connect to. The operator says this once, for all.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Services {
    /// The URL at which the leader takes reports.
    pub controller: Option<String>,
    /// The address at which the replica that has made the pod takes them.
    pub creator: Option<std::net::SocketAddr>,
    pub vault: Option<VaultServer>,
    /// Certificates to trust besides the public authorities, as PEM.
    pub authorities: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct VaultServer {
    pub address: String,
    /// Where its JWT or Kubernetes auth method is mounted.
    pub auth_mount: String,
    pub audience: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct TaskPlan {
    pub task: Task,
    pub launch: Launch,
    /// The image to look up, if the container names no command for `drover-task` to stand in front of.
    pub image: Option<String>,
    pub mounts: Mounts,
    pub working_directory: Option<String>,
    /// The user and the group that it runs as, as far as the pod's spec says.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// How the copy of `drover-task` in a task's own container starts it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Launch {
    /// It stays as the task's parent. Otherwise the task takes its place.
    pub is_supervised: bool,
    /// A copy runs beside the task, to send it signals and run its scripts.
    pub has_listener: bool,
    /// What the pod renders for it is left until it is about to start. A task with a hook then asks by itself.
    pub asks_for_files: bool,
    /// The main tasks, for one with a hook.
    pub main_tasks: Vec<String>,
    pub restart_policy: RestartPolicy,
    pub is_sidecar: bool,
}

/// The pod's.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct FilePlan {
    /// Without its template, and with all of its containers named.
    pub file: File,
    /// `None` for variables, and for lines of the hosts file.
    pub place: Option<Place>,
    /// A container has this very file mounted, and would not see another that took its name.
    pub is_mounted: bool,
    /// The pod renders it, and is sent a [`Delivery`] instead of its content.
    pub is_rendered_in_pod: bool,
}

/// A path within one of the pod's volumes.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Place {
    pub volume: String,
    pub path: PathBuf,
}

/// A container's mounts by their paths, each with its place if that is in an `emptyDir`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Mounts(pub BTreeMap<PathBuf, Option<Place>>);

impl Mounts {
    pub fn of(spec: &PodSpec, container: &Container) -> Self {
        let mut mounts = BTreeMap::new();
        for mount in container.volume_mounts.iter().flatten() {
            let mut volumes = spec.volumes.iter().flatten();
            let is_scratch = volumes.any(|volume| volume.name == mount.name && volume.empty_dir.is_some());
            let place = Place { volume: mount.name.clone(), path: mount.sub_path.iter().collect() };
            let is_known = is_scratch && mount.sub_path_expr.is_none();
            mounts.insert(PathBuf::from(&mount.mount_path), is_known.then_some(place));
        }
        Self(mounts)
    }

    /// Where the container's path leads, if that is into an `emptyDir`.
    pub fn place(&self, path: &Path) -> Option<Place> {
        let (mounted_at, place) = self.0.iter().rfind(|(mounted_at, _)| path.starts_with(mounted_at))?;
        let (Place { volume, path: start }, rest) = (place.as_ref()?, path.strip_prefix(mounted_at).ok()?);
        Some(Place { volume: volume.clone(), path: start.components().chain(rest.components()).collect() })
    }
}

/// What the controller sends for a file that the pod renders: a list of queries and their answers, and the text.
#[derive(Debug, Deserialize, Serialize)]
pub struct Delivery<Query, Answer> {
    pub template: String,
    pub facts: Vec<(Query, Answer)>,
}

/// What a pod needs of the controller. Each replaces the last.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Report<Query: Ord> {
    /// By file, all that it asks of the cluster, if some of that has no answer yet.
    pub queries: BTreeMap<String, BTreeSet<Query>>,
    /// The tasks that wait for their turn to restart, as of this many [turns](Restarts::turns).
    pub restarts: BTreeSet<String>,
    pub turns: u32,
    /// Why a file has no content, or keeps an old one. It quotes no secret.
    pub problem: Option<String>,
}

impl<Query: Ord> Default for Report<Query> {
    fn default() -> Self {
        Self { queries: BTreeMap::new(), restarts: BTreeSet::new(), turns: 0, problem: None }
    }
}

/// The restarts in place that a pod has been granted. It is stored on the pod as JSON.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Restarts {
    pub turns: u32,
    /// By container, how many of its restarts were granted, and so are no crashes.
    pub granted: BTreeMap<String, u32>,
    /// The containers of the turn that is under way, as they were before it.
    pub current: BTreeMap<String, BeforeRestart>,
    /// The pod was ready before this turn, and is expected to be so again soon.
    pub is_expected_back: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct BeforeRestart {
    pub restart_count: i32,
    /// Its request, in bytes.
    pub memory: u64,
}

/// A check that a kubelet's probe cannot make.
#[derive(Debug, Deserialize, Serialize)]
pub enum CheckRequest {
    Http(HttpCheck),
    /// It is run in the task whose directory the check's container has.
    Script {
        command: Vec<String>,
        timeout: Duration,
    },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct HttpCheck {
    pub method: String,
    pub is_tls: bool,
    /// `None` stands for the pod's address.
    pub host: Option<String>,
    pub port: u16,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub timeout: Duration,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_through_the_innermost_mount() {
        let spec: PodSpec = serde_saphyr::from_str(
            "volumes: [{name: local, emptyDir: {}}, {name: data, hostPath: {path: /srv}}]
containers:
  - name: web
    volumeMounts:
      - {name: local, mountPath: /local}
      - {name: local, mountPath: /etc/web.conf, subPath: conf/web.conf}
      - {name: data, mountPath: /local/data}",
        )
        .unwrap();
        let mounts = Mounts::of(&spec, &spec.containers[0]);
        let place = |path: &str| mounts.place(Path::new(path)).map(|place| place.path.display().to_string());
        assert_eq!(place("/local/conf/web.conf").as_deref(), Some("conf/web.conf"));
        assert_eq!(place("/etc/web.conf").as_deref(), Some("conf/web.conf"));
        assert_eq!([place("/local/data/a"), place("/localhost"), place("/etc")], [None, None, None]);
    }
}
