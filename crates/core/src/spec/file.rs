//! A group's files, checked, and how they reach its containers.
//!
//! The kubelet never updates a file that is mounted by itself, and updates a volume only as a whole. So a
//! read-only file that is updated in place makes a volume of its directory, and any other is mounted by itself.
//! A writable file has neither limit, since the sidecar writes it.

use std::{path::Path, sync::Arc, time::Duration};

use drover_api::{File, Group, OnChange, labels, sidecar::RestartPolicy};
use drover_template::{Reads, Template};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::{
    object::{Kind, Labels},
    spec::{
        SpecError, env_label,
        sidecar::{can_restart, runs_once},
    },
};

/// The key under which a mounted file's content is stored.
pub const CONTENT: &str = "content";
const RESTART_DEBOUNCE: Duration = Duration::from_secs(5);
const UPDATE_DEBOUNCE: Duration = Duration::from_secs(1);
/// A proxy must hear of an instance that is stopping before that has stopped.
const WRITABLE_DEBOUNCE: Duration = Duration::from_millis(250);
/// What Kubernetes mounts in every container, which it could not do below a read-only volume.
const SYSTEM_MOUNTS: [&str; 6] =
    ["/dev", "/etc/hosts", "/proc", "/sys", "/run/secrets/kubernetes.io", "/var/run/secrets/kubernetes.io"];

/// One file of a group.
#[derive(Debug)]
pub struct FileTemplate {
    pub file: File,
    pub template: Arc<Template>,
    /// What does follow when its content changes, which is not always what the file asks for.
    pub on_change: OnChange,
    /// It is writable, and has the pod's address in it, which is another after a reboot.
    has_own_address: bool,
}

impl FileTemplate {
    /// `field` is the group's path in the Job.
    pub fn all(group: &Group, restart_policy: RestartPolicy, field: &str) -> Result<Vec<Self>, SpecError> {
        let form = |(position, file): (usize, &File)| {
            let at = |name, problem| SpecError::new(&format!("{field}.files[{position}].{name}"), problem);
            let known =
                |name: &&String| containers(&group.template.spec).any(|container| container.name == **name);
            if let Some(name) = file.containers.iter().find(|name| !known(name)) {
                return Err(at("containers", format!("the template has no container {name}")));
            }
            if let Some(problem) = misplacement(group, file) {
                return Err(at("path", problem));
            }
            let (left, right) = (file.left_delimiter.as_deref(), file.right_delimiter.as_deref());
            let template = Template::parse(&file.template, left.unwrap_or("{{"), right.unwrap_or("}}"));
            let template = template.map_err(|error| at("template", error.to_string()))?;
            let template = template
                .with_error_on_missing_key(file.error_on_missing_key.unwrap_or(true))
                .with_consul_lookups(file.consul_lookups);
            let mut parsed = Self {
                file: file.clone(),
                template: Arc::new(template),
                on_change: file.on_change,
                has_own_address: false,
            };
            parsed.has_own_address = file.writable && parsed.reads_own_address(group);
            if parsed.is_rendered_in_pod() && file.path.is_some() && !file.writable {
                return Err(at(
                    "writable",
                    "the pod renders this file itself, so it must be writable".to_owned(),
                ));
            }
            parsed.on_change = parsed.effective_on_change(group, restart_policy);
            Ok(parsed)
        };
        group.files.iter().enumerate().map(form).collect()
    }

    fn effective_on_change(&self, group: &Group, restart_policy: RestartPolicy) -> OnChange {
        let containers = self.containers(&group.template.spec);
        let mut running = containers.filter(|container| !runs_once(group, container)).peekable();
        match self.file.on_change {
            OnChange::Restart if !self.is_rendered_in_pod() => OnChange::Restart,
            // A task that has finished is not run again.
            OnChange::Restart | OnChange::RestartTask | OnChange::Signal | OnChange::Script
                if running.peek().is_none() =>
            {
                if self.file.env {
                    OnChange::Ignore
                } else {
                    OnChange::Update
                }
            }
            // The pod asks for these restarts by task. It is replaced if a task cannot have one.
            OnChange::Restart | OnChange::RestartTask if self.is_rendered_in_pod() => OnChange::RestartTask,
            OnChange::RestartTask
                if !running.all(|container| can_restart(group, container, restart_policy)) =>
            {
                OnChange::Restart
            }
            given => given,
        }
    }

    fn reads_own_address(&self, group: &Group) -> bool {
        let spec = &group.template.spec;
        let own_ports = group.ports.iter().filter(|port| port.static_.is_none() && !port.dynamic);
        let of_ports = own_ports
            .flat_map(|port| ["IP", "ADDR"].map(|what| format!("NOMAD_{what}_{}", env_label(&port.name))));
        let mut names: Vec<_> = of_ports.collect();
        for variable in self.container(spec).into_iter().flat_map(|container| container.env.iter().flatten())
        {
            let field = variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
            let text = variable.value.as_deref().unwrap_or_default();
            if field.is_some_and(|field| field.field_path == "status.podIP")
                || names.iter().any(|name| text.contains(&format!("$({name})")))
            {
                names.push(variable.name.clone());
            }
        }
        spec.host_network != Some(true) && self.variable_names().flatten().any(|name| names.contains(&name))
    }

    /// It reads Vault, or the pod's own files or address, so the controller only sends what it asks of the cluster.
    pub fn is_rendered_in_pod(&self) -> bool {
        self.file.template_path.is_some() || self.template.needs_pod() || self.has_own_address
    }

    /// The sidecar writes it. Any other file is the kubelet's to mount, or to read as variables.
    pub fn is_for_sidecar(&self) -> bool {
        self.file.writable || self.file.hosts || self.is_rendered_in_pod()
    }

    /// The sidecar has more to do for it once the tasks have started.
    pub fn is_kept_current(&self) -> bool {
        let can_change = self.is_rendered_in_pod() || self.template.can_change() || self.reads_attributes();
        self.is_for_sidecar() && can_change && !matches!(self.on_change, OnChange::Restart | OnChange::Ignore)
    }

    /// New content makes the sidecar do something to the task.
    pub fn acts_on_task(&self) -> bool {
        self.is_kept_current() && self.on_change != OnChange::Update
    }

    /// A node's attributes can be edited, while the variables of a container cannot.
    fn reads_attributes(&self) -> bool {
        self.variable_names()
            .any(|name| name.is_none_or(|name| name.starts_with("meta.") || name.starts_with("label.")))
    }

    /// What it asks of `env` and the like. `None` stands for a name that is computed.
    pub fn variable_names(&self) -> impl Iterator<Item = Option<String>> {
        ["env", "mustEnv", "envOrDefault"]
            .into_iter()
            .flat_map(|function| self.template.literal_arguments(function))
    }

    /// A template that is in the pod may read anything.
    fn reads(&self) -> Reads {
        if self.file.template_path.is_some() { Reads::Keys } else { self.template.reads() }
    }

    /// The kind of object that holds its content in a namespace whose keys are all in ConfigMaps.
    pub fn kind(&self) -> Kind {
        if self.reads() == Reads::Variables { Kind::Secret } else { Kind::ConfigMap }
    }

    /// The kind of object that holds its content for the pod with these labels.
    pub fn kind_for(&self, pod_labels: &Labels) -> Kind {
        let keys_are_secret = self.reads_keys() && pod_labels.get(labels::SECRET_FILES).is_some();
        if keys_are_secret { Kind::Secret } else { self.kind() }
    }

    pub fn reads_keys(&self) -> bool {
        self.reads() == Reads::Keys
    }

    pub fn may_read_secrets(&self) -> bool {
        self.reads() != Reads::NoSecrets
    }

    /// New content replaces the pod.
    pub fn restarts(&self) -> bool {
        self.on_change == OnChange::Restart
    }

    /// New content ends a process, which cannot be undone.
    pub fn stops_task(&self) -> bool {
        matches!(self.on_change, OnChange::Restart | OnChange::RestartTask)
    }

    pub fn debounce(&self) -> Duration {
        match self.file.debounce {
            Some(given) => given.0,
            None if self.stops_task() => RESTART_DEBOUNCE,
            None if self.is_for_sidecar() => WRITABLE_DEBOUNCE,
            None => UPDATE_DEBOUNCE,
        }
    }

    /// The container whose variables the template reads.
    pub fn container<'a>(&self, spec: &'a PodSpec) -> Option<&'a Container> {
        containers(spec)
            .find(|container| self.file.containers.first().is_none_or(|name| container.name == *name))
    }

    /// The containers that get the file.
    pub fn containers<'a>(&self, spec: &'a PodSpec) -> impl Iterator<Item = &'a Container> {
        containers(spec).filter(|container| reaches(&self.file, container))
    }
}

pub fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

pub fn containers_mut(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten())
}

pub fn reaches(file: &File, container: &Container) -> bool {
    file.containers.is_empty() || file.containers.contains(&container.name)
}

pub fn path_of(file: &File) -> Option<&Path> {
    file.path.as_deref().map(Path::new)
}

/// The directory that becomes a volume, if the file is updated in place.
pub fn directory_of(file: &File) -> Option<&Path> {
    path_of(file)?.parent().filter(|_| file.on_change == OnChange::Update && !file.writable)
}

/// Why a container could not have the file at its path.
fn misplacement(group: &Group, file: &File) -> Option<String> {
    let path = path_of(file)?;
    if file.path.iter().flat_map(|whole| whole.split('/')).any(|part| part == "." || part.starts_with("..")) {
        return Some("no part of it may be . or start with ..".to_owned());
    }
    let hides = |directory: &&Path| SYSTEM_MOUNTS.iter().any(|mount| Path::new(mount).starts_with(directory));
    if let Some(directory) = directory_of(file).filter(hides) {
        return Some(format!(
            "with onChange: Update its directory becomes a read-only volume, and {} cannot",
            directory.display()
        ));
    }
    for container in containers(&group.template.spec).filter(|container| reaches(file, container)) {
        for other in group.files.iter().filter(|other| other.name != file.name && reaches(other, container)) {
            if path_of(other).is_some_and(|above| path.starts_with(above)) {
                return Some(format!("the file {} is at that path or above it", other.name));
            }
            if file.on_change == OnChange::Ignore
                && directory_of(other).is_some_and(|directory| path.starts_with(directory))
            {
                return Some(format!(
                    "it would be updated together with the file {}, despite onChange: Ignore",
                    other.name
                ));
            }
        }
        if file.writable {
            continue;
        }
        let taken = directory_of(file).unwrap_or(path);
        let mut mounts = container.volume_mounts.iter().flatten();
        if let Some(mount) = mounts.find(|existing| Path::new(&existing.mount_path).starts_with(taken)) {
            return Some(format!(
                "it is mounted at {}, where container {} has the volume {}",
                taken.display(),
                container.name,
                mount.name
            ));
        }
    }
    None
}
