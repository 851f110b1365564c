//! Mounts a group's files in its pods.

use std::collections::BTreeMap;

use drover_api::labels;
use k8s_openapi::{
    api::core::v1::{
        ConfigMapEnvSource, ConfigMapProjection, EnvFromSource, KeyToPath, PodSpec, ProjectedVolumeSource,
        SecretEnvSource, SecretProjection, Volume, VolumeMount, VolumeProjection,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    object::{
        Key, Kind, Labels,
        names::{self, Digest},
    },
    spec::{
        FileTemplate,
        file::{CONTENT, directory_of, path_of, reaches},
    },
    world::{Access, World},
};

/// Adds the files that are not the sidecar's to a pod, which then waits for them before it starts.
///
/// A pod's volumes cannot change, and which keys a template reads is known only once it is rendered. So
/// wherever a key could be in a Secret, a file that reads keys is kept in one.
pub fn mount(world: &World, templates: &[FileTemplate], metadata: &mut ObjectMeta, spec: &mut PodSpec) {
    let pod = &Key::of(metadata);
    let pod_labels = metadata.labels.get_or_insert_default();
    pod_labels.remove(labels::SECRET_FILES);
    if templates.iter().any(FileTemplate::reads_keys)
        && world.secret_access(&pod.namespace()) == Some(Access::Granted)
    {
        pod_labels.insert(labels::SECRET_FILES.to_owned(), "true".to_owned());
    }
    let mut volumes = BTreeMap::new();
    for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let own: Vec<_> = templates
            .iter()
            .filter(|template| !template.is_for_sidecar() && reaches(&template.file, container))
            .collect();
        let mut mounts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for template in &own {
            let kind = template.kind_for(&Labels::new(Some(pod_labels)));
            let Some(path) = path_of(&template.file) else {
                container.env_from.get_or_insert_default().push(template.variables(kind, pod));
                continue;
            };
            let directories = own.iter().filter_map(|template| directory_of(&template.file));
            let outermost = directories.filter(|directory| path.starts_with(directory)).min();
            let within = outermost.and_then(|directory| path.strip_prefix(directory).ok()?.to_str());
            let mount = (outermost.unwrap_or(path), within.is_none().then_some(CONTENT));
            mounts.entry(mount).or_default().push(template.projection(kind, pod, within.unwrap_or(CONTENT)));
        }
        for ((path, sub_path), sources) in mounts {
            let name = format!("drover-files-{}", Digest::of_json(&sources).hex(4));
            container.volume_mounts.get_or_insert_default().push(VolumeMount {
                name: name.clone(),
                mount_path: path.to_string_lossy().into_owned(),
                sub_path: sub_path.map(str::to_owned),
                read_only: Some(true),
                ..VolumeMount::default()
            });
            volumes.insert(name, ProjectedVolumeSource { sources: Some(sources), default_mode: None });
        }
    }
    for (name, projected) in volumes {
        spec.volumes.get_or_insert_default().push(Volume {
            name,
            projected: Some(projected),
            ..Volume::default()
        });
    }
}

impl FileTemplate {
    /// Its item in the sidecar's volume. The pod does not wait for that, since the file may need the pod's address.
    pub fn delivery(&self, pod_labels: &Labels, pod: &Key) -> VolumeProjection {
        let name = names::file(pod, &self.file.name).name.to_string();
        let item =
            KeyToPath { key: CONTENT.to_owned(), path: format!("files/{}", self.file.name), mode: None };
        let (items, optional, blank) = (Some(vec![item]), Some(true), VolumeProjection::default());
        match self.kind_for(pod_labels) {
            Kind::Secret => {
                VolumeProjection { secret: Some(SecretProjection { name, items, optional }), ..blank }
            }
            _ => {
                VolumeProjection { config_map: Some(ConfigMapProjection { name, items, optional }), ..blank }
            }
        }
    }

    fn projection(&self, kind: Kind, pod: &Key, path: &str) -> VolumeProjection {
        let name = names::file(pod, &self.file.name).name.to_string();
        let item =
            KeyToPath { key: CONTENT.to_owned(), path: path.to_owned(), mode: self.file.mode.map(i32::from) };
        let (items, blank) = (Some(vec![item]), VolumeProjection::default());
        match kind {
            Kind::Secret => {
                VolumeProjection { secret: Some(SecretProjection { name, items, optional: None }), ..blank }
            }
            _ => VolumeProjection {
                config_map: Some(ConfigMapProjection { name, items, optional: None }),
                ..blank
            },
        }
    }

    fn variables(&self, kind: Kind, pod: &Key) -> EnvFromSource {
        let (name, blank) = (names::file(pod, &self.file.name).name.to_string(), EnvFromSource::default());
        match kind {
            Kind::Secret => {
                EnvFromSource { secret_ref: Some(SecretEnvSource { name, optional: None }), ..blank }
            }
            _ => EnvFromSource { config_map_ref: Some(ConfigMapEnvSource { name, optional: None }), ..blank },
        }
    }
}
