//! A group's files, checked, and how they reach its containers.
//!
//! The kubelet never updates a file that is mounted by itself, and updates a volume only as a whole. So a
//! file that is updated in place makes a volume of its directory, and any other is mounted by itself.

use std::{path::Path, sync::Arc, time::Duration};

use drover_api::{File, Group, OnChange, labels};
use drover_template::{Reads, Template};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::{
    object::{Kind, Labels},
    spec::SpecError,
};

/// The key under which a mounted file's content is stored.
pub const CONTENT: &str = "content";
const RESTART_DEBOUNCE: Duration = Duration::from_secs(5);
const UPDATE_DEBOUNCE: Duration = Duration::from_secs(1);
/// What Kubernetes mounts in every container, which it could not do below a read-only volume.
const SYSTEM_MOUNTS: [&str; 6] =
    ["/dev", "/etc/hosts", "/proc", "/sys", "/run/secrets/kubernetes.io", "/var/run/secrets/kubernetes.io"];

/// One file of a group.
#[derive(Debug)]
pub struct FileTemplate {
    pub file: File,
    pub template: Arc<Template>,
}

impl FileTemplate {
    /// `field` is the group's path in the Job.
    pub fn all(group: &Group, field: &str) -> Result<Vec<Self>, SpecError> {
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
            Ok(Self { file: file.clone(), template: Arc::new(template) })
        };
        group.files.iter().enumerate().map(form).collect()
    }

    /// The kind of object that holds its content in a namespace whose keys are all in ConfigMaps.
    pub fn kind(&self) -> Kind {
        if self.template.reads() == Reads::Variables { Kind::Secret } else { Kind::ConfigMap }
    }

    /// The kind of object that holds its content for the pod with these labels.
    pub fn kind_for(&self, pod_labels: &Labels) -> Kind {
        let keys_are_secret = self.reads_keys() && pod_labels.get(labels::SECRET_FILES).is_some();
        if keys_are_secret { Kind::Secret } else { self.kind() }
    }

    pub fn reads_keys(&self) -> bool {
        self.template.reads() == Reads::Keys
    }

    pub fn may_read_secrets(&self) -> bool {
        self.template.reads() != Reads::NoSecrets
    }

    pub fn restarts(&self) -> bool {
        self.file.on_change == OnChange::Restart
    }

    pub fn debounce(&self) -> Duration {
        self.file
            .debounce
            .map_or(if self.restarts() { RESTART_DEBOUNCE } else { UPDATE_DEBOUNCE }, |given| given.0)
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

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten())
}

pub fn reaches(file: &File, container: &Container) -> bool {
    file.containers.is_empty() || file.containers.contains(&container.name)
}

pub fn path_of(file: &File) -> Option<&Path> {
    file.path.as_deref().map(Path::new)
}

/// The directory that becomes a volume, if the file is updated in place.
pub fn directory_of(file: &File) -> Option<&Path> {
    path_of(file)?.parent().filter(|_| file.on_change == OnChange::Update)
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
