//! Host and CSI volumes, and the adding of any volume to a pod.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use drover_api::{Group, HostPaths, HostVolumeRequest, JobSpec, build};
use k8s_openapi::api::core::v1::{
    HostPathVolumeSource, PersistentVolumeClaimVolumeSource, PodSpec, Volume, VolumeMount,
};

use super::{
    directories::parts,
    driver::Target,
    names,
    reader::{Reader, Spanned},
    report::Report,
    scope::Scope,
    stored_names::Kind,
};
use crate::source::Span;

/// How to tell Drover that a path of the node holds no data of the instance's own.
pub const SHARED_PATH_ADVICE: &str = "bind the path with :ro if it is only read, or pass --shared-dir PATH or --shared-volume SOURCE if every node has the same data there";

/// By its label, a volume's name in the pod and whether it is read-only. `None` for one that is left out.
pub type Volumes = BTreeMap<String, Option<(String, bool)>>;

/// Returns the volume's name. The same volume under the same stem is added once.
pub fn add(pod: &mut PodSpec, stem: &str, volume: Volume) -> String {
    let volumes = pod.volumes.get_or_insert_default();
    let named = |name: &str| Volume { name: name.to_owned(), ..volume.clone() };
    let name = names::unique(stem, names::LABEL, |name| {
        volumes.iter().any(|other| other.name == name && *other != named(name))
    });
    if volumes.iter().all(|other| other.name != name) {
        volumes.push(named(&name));
    }
    name
}

/// Without a type, the runtime makes a missing directory, as Docker does.
pub fn on_host(scope: &Scope, path: &Spanned<String>) -> Volume {
    let parts = parts(path).unwrap_or_else(|| {
        scope.report.refuse(&path.span, "this path climbs above the root", "write it without ..");
        Vec::new()
    });
    let host_path = Some(HostPathVolumeSource { path: format!("/{}", parts.join("/")), type_: None });
    Volume { host_path, ..Volume::default() }
}

pub fn claim_name(source: &str) -> String {
    if names::is_domain(source) { source.to_owned() } else { names::exact(source) }
}

/// `what` says what the claim stands for.
pub fn claim(scope: &Scope, name: &Spanned<String>, what: &str, advice: &str) -> Volume {
    let claim_name = claim_name(name);
    scope.report.nomad_names.borrow_mut().insert(Kind::Volume, name, &claim_name);
    let message = format!("{what} becomes the PersistentVolumeClaim {claim_name}, which the pods wait for");
    let mut advice = advice.to_owned();
    if claim_name != name.value {
        advice.push_str(
            ". If a claim holds this data already, write that claim's name here; `job run` by itself keeps \
             the one that a stored Job has",
        );
    }
    scope.report.warn(&name.span, message, advice);
    let claim = PersistentVolumeClaimVolumeSource { claim_name, read_only: None };
    Volume { persistent_volume_claim: Some(claim), ..Volume::default() }
}

/// A host volume, or one of Docker's, is a directory of each node, and a claim is one for all.
pub fn refuse_sharing(scope: &Scope, name: &Spanned<String>, advice: &str) {
    let message =
        "all of the group's instances would write to one claim, where each node may have had its own volume";
    scope.report.refuse_waivable("shared-volume", &name.span, message, advice, "they share it");
}

/// Who may use a volume at one time.
#[derive(Clone, Copy, PartialEq)]
enum Writers {
    None,
    One,
    Several,
}

/// Nomad's `access_mode`s, each with the mode that its claim needs.
const ACCESS_MODES: [(&str, (Writers, &str)); 7] = [
    ("single-node-reader-only", (Writers::None, "ReadWriteOnce")),
    ("single-node-writer", (Writers::One, "ReadWriteOnce")),
    ("single-node-single-writer", (Writers::One, "ReadWriteOnce")),
    ("single-node-multi-writer", (Writers::Several, "ReadWriteOnce")),
    ("multi-node-reader-only", (Writers::None, "ReadOnlyMany")),
    ("multi-node-single-writer", (Writers::One, "ReadWriteMany")),
    ("multi-node-multi-writer", (Writers::Several, "ReadWriteMany")),
];

#[derive(Default)]
pub struct DeclaredVolumes {
    pub volumes: Volumes,
    pub host_volumes: Vec<HostVolumeRequest>,
    /// The writable volumes that the job allows one writer, each at its `access_mode`.
    pub single_writer: Vec<Spanned<Volume>>,
}

pub fn declared(
    group: &mut Reader,
    scope: &Scope,
    has_several_instances: bool,
    pod: &mut PodSpec,
) -> DeclaredVolumes {
    let mut declared = DeclaredVolumes::default();
    for mut block in group.blocks("volume") {
        let (label, mode) = (block.label(), block.choice("access_mode", &ACCESS_MODES));
        let writers = mode.as_ref().map(|mode| mode.value.0);
        let read_only = block.on("read_only").is_some() || writers == Some(Writers::None);
        let claim_mode = mode.as_ref().map(|mode| mode.value.1);
        let volume = source(&mut block, scope, claim_mode, has_several_instances && !read_only);
        if let (Some(volume), Some(mode)) = (&volume, &mode)
            && writers == Some(Writers::One)
            && !read_only
        {
            let of_the_node = || Volume { host_path: Some(Default::default()), ..Volume::default() };
            let volume =
                if let Source::InTemplate(volume) = volume { (**volume).clone() } else { of_the_node() };
            declared.single_writer.push(Spanned::new(volume, &mode.span));
        }
        let name = volume.map(|volume| match volume {
            Source::InTemplate(volume) => add(pod, &label, *volume),
            Source::Declared(source) => {
                let is_taken = |name: &str| declared.host_volumes.iter().any(|other| other.name == name);
                let name = names::unique(&format!("host-volume-{}", label.value), names::LABEL, is_taken);
                let shared = scope.report.options.shared_volumes.contains(&source);
                declared.host_volumes.push(build!(HostVolumeRequest { name: name.clone(), source, shared }));
                name
            }
        });
        declared.volumes.insert(label.value.clone(), name.map(|name| (name, read_only)));
    }
    declared
}

/// The first path at which the group keeps data on its node's own disk.
pub fn local_data(group: &Group) -> Option<PathBuf> {
    let shared = group.shared_paths.iter().map(Path::new);
    HostPaths::of(group).local(shared).map(Path::to_owned)
}

/// Declares the user's shared paths, and says if the group's instances will still stay on their nodes.
pub fn apply_shared_paths(report: &Report, span: &Span, group: &mut Group) {
    if local_data(group).is_some() {
        group.shared_paths.clone_from(&report.options.shared_paths);
    }
    if let Some(path) = local_data(group) {
        let message =
            format!("each instance stays on its first node, since it writes to {} there", path.display());
        report.warn(span, message, SHARED_PATH_ADVICE);
    }
}

/// Refuses a Job that would give a single-writer claim a second writer: another instance, group or run.
pub fn check_single_writer(report: &Report, spec: &JobSpec, volume: &Spanned<Volume>) {
    let Some(claim) = &volume.persistent_volume_claim else { return };
    let mut writers = 0;
    for group in &spec.groups {
        let pod = &group.template.spec;
        let is_claim = |name: &str| {
            let mut volumes = pod.volumes.iter().flatten();
            volumes
                .any(|volume| volume.name == name && volume.persistent_volume_claim.as_ref() == Some(claim))
        };
        let containers = pod.containers.iter().chain(pod.init_containers.iter().flatten());
        let mut mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
        if mounts.any(|mount| mount.read_only != Some(true) && is_claim(&mount.name)) {
            writers += u32::from(group.count.or(spec.count).unwrap_or(1));
        }
    }
    let (who, remedy) = match (&spec.periodic, &spec.parameterized) {
        _ if writers == 0 => return,
        _ if spec.type_.is_per_node() => ("an instance on each node", "make this a service or batch job"),
        _ if writers > 1 => ("several instances", "give each a group and a volume of its own"),
        (Some(periodic), _) if !periodic.prohibit_overlap => ("runs that overlap", "set `prohibit_overlap`"),
        (_, Some(_)) => ("dispatches that overlap", "let a job of its own do the writing"),
        _ => return,
    };
    report.refuse(
        &volume.span,
        format!("this volume allows one writer, and {who} would write to it"),
        format!("{remedy}; or, if that is safe, write a multi-writer `access_mode`"),
    );
}

enum Source {
    InTemplate(Box<Volume>),
    /// By the name under which Nodes declare it.
    Declared(String),
}

fn source(
    block: &mut Reader,
    scope: &Scope,
    claim_mode: Option<&str>,
    has_several_writers: bool,
) -> Option<Source> {
    let report = block.report;
    let is_csi = block.choice("type", &[("host", false), ("csi", true)]).is_some_and(|type_| type_.value);
    block.leave_out(
        &["mount_options"],
        "they belong to the PersistentVolume",
        "set them there, or in its StorageClass",
    );
    block.leave_out(&["sticky"], "an instance stays with its data by itself", "remove it");
    let per_alloc = block.on("per_alloc");
    let attachment = block.text("attachment_mode").filter(|mode| mode.value != "file-system");
    let mut source = scope.fixed(&block.required("source")?)?;
    let host_path = report.options.host_volumes.get(&source.value).filter(|_| !is_csi);
    if let Some(span) = &per_alloc {
        let message = "all instances of a group have the same volumes, where `per_alloc` gives each its own";
        let advice = "write a group for each instance, with a `dynamic` block";
        source.value.push_str("[0]");
        if has_several_writers {
            report.refuse(span, message, advice);
        } else {
            report.refuse_waivable(
                "per_alloc",
                span,
                message,
                advice,
                &format!("the group has {}", source.value),
            );
        }
    }
    if let Some(mode) = attachment {
        let advice = "add the claim to the container's volumeDevices";
        report.refuse_waivable(
            "block-device",
            &mode.span,
            "only file systems are imported",
            advice,
            "the volume is left out",
        );
        return None;
    }
    let volume = match host_path.or_else(|| report.options.host_volumes.get(&source.value)) {
        _ if is_csi => {
            let advice =
                claim_mode.map_or_else(|| "create it".to_owned(), |mode| format!("create it as {mode}"));
            claim(scope, &source, "this volume", &advice)
        }
        Some(path) => {
            let message = format!("{path} must exist on the node where an instance first runs");
            report.warn(&source.span, message, "add a constraint for the nodes that have it");
            let mut volume = on_host(scope, &Spanned::new(path.clone(), &source.span));
            // An empty directory on the wrong node would pass for lost data.
            if let Some(host_path) = &mut volume.host_path {
                host_path.type_ = Some("Directory".to_owned());
            }
            volume
        }
        None if report.options.claims.contains(&source.value) => {
            if has_several_writers {
                refuse_sharing(scope, &source, "leave out --claim, so that each node has its own");
            }
            claim(scope, &source, "this host volume", "create it with a local PersistentVolume")
        }
        None => {
            let message =
                format!("the group runs only on nodes that have the host volume {:?}", source.value);
            report.warn(&source.span, message, "give its path in the spec.hostVolumes of each such Node");
            return Some(Source::Declared(source.value));
        }
    };
    Some(Source::InTemplate(Box::new(volume)))
}

/// A task's `volume_mount` blocks.
pub fn mount(task: &mut Reader, target: &mut Target) {
    for mut block in task.blocks("volume_mount") {
        let read_only = block.on("read_only").is_some();
        let propagation = block.text("propagation_mode").and_then(|mode| target.propagation(&mode));
        block.leave_out(&["selinux_label"], "the kubelet labels volumes", "set seLinuxOptions on the pod");
        let (Some(label), Some(path)) = (block.required("volume"), block.required("destination")) else {
            continue;
        };
        match target.group.volumes.get(&label.value) {
            Some(Some((name, is_read_only))) => {
                let read_only = (read_only || *is_read_only).then_some(true);
                let mount = VolumeMount {
                    name: name.clone(),
                    read_only,
                    mount_propagation: propagation,
                    ..Default::default()
                };
                target.mount_in_own_directory(&path, mount.clone());
                if !target.layout.is_on_node {
                    target.mount(&path, mount);
                }
            }
            Some(None) => {}
            None => {
                block.report.refuse(&label.span, "the group has no such volume", "add a `volume` block to it")
            }
        }
    }
}
