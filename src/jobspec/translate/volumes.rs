//! Host and CSI volumes, and the adding of any volume to a pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    HostPathVolumeSource, PersistentVolumeClaimVolumeSource, PodSpec, Volume, VolumeMount,
};

use super::{
    directories::parts,
    driver::Target,
    names,
    reader::{At, Reader},
    scope::Scope,
    stored_names::Kind,
};

/// By its label, a volume's name in the pod and whether it is read-only. `None` for one that is left out.
pub type Volumes = BTreeMap<String, Option<(String, bool)>>;

/// Returns the volume's name. The same volume under the same stem is added once.
pub fn add(pod: &mut PodSpec, stem: &str, volume: Volume) -> String {
    let volumes = pod.volumes.get_or_insert_default();
    let named = |name: &str| Volume { name: name.to_owned(), ..volume.clone() };
    let name = names::unique(stem, names::LABEL, |name| {
        volumes.iter().any(|it| it.name == name && *it != named(name))
    });
    if volumes.iter().all(|it| it.name != name) {
        volumes.push(named(&name));
    }
    name
}

/// Without a type, the runtime makes a missing directory, as Docker does.
pub fn on_host(scope: &Scope, path: &At<String>) -> Volume {
    let parts = parts(path).unwrap_or_else(|| {
        scope.report.refuse(&path.span, "this path climbs above the root", "write it without ..");
        Vec::new()
    });
    let host_path = Some(HostPathVolumeSource { path: format!("/{}", parts.join("/")), type_: None });
    Volume { host_path, ..Volume::default() }
}

/// `what` says what the claim stands for.
pub fn claim(scope: &Scope, name: &At<String>, what: &str, advice: &str) -> Volume {
    let claim_name = if names::is_domain(name) { name.value.clone() } else { names::exact(name) };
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

pub fn declared(group: &mut Reader, scope: &Scope, pod: &mut PodSpec) -> Volumes {
    let volume = |mut block: Reader| {
        let (label, read_only) = (block.label(), block.on("read_only").is_some());
        let volume = source(&mut block, scope).map(|it| (add(pod, &label, it), read_only));
        (label.value, volume)
    };
    group.blocks("volume").into_iter().map(volume).collect()
}

fn source(block: &mut Reader, scope: &Scope) -> Option<Volume> {
    let report = block.report;
    let is_csi = block.choice("type", &[("host", false), ("csi", true)]).is_some_and(|it| it.value);
    let access = block.text("access_mode").map(|it| match it.as_str() {
        "multi-node-reader-only" => " as ReadOnlyMany",
        "multi-node-multi-writer" | "multi-node-single-writer" => " as ReadWriteMany",
        _ => " as ReadWriteOnce",
    });
    block.leave_out(
        &["mount_options"],
        "they belong to the PersistentVolume",
        "set them there, or in its StorageClass",
    );
    block.leave_out(&["sticky"], "a claim stays bound to its volume by itself", "remove it");
    if let Some(span) = block.on("per_alloc") {
        let message = "all instances of a group have the same volumes";
        let advice = "write a group for each instance, with a `dynamic` block";
        report.object("per_alloc", &span, message, advice, "they share this one");
    }
    let attachment = block.text("attachment_mode").filter(|it| it.value != "file-system");
    let source = scope.fixed(&block.required("source")?)?;
    if let Some(mode) = attachment {
        let advice = "add the claim to the container's volumeDevices";
        report.object(
            "block-device",
            &mode.span,
            "only file systems are imported",
            advice,
            "the volume is left out",
        );
        return None;
    }
    Some(match report.options.host_volumes.get(&source.value) {
        _ if is_csi => {
            claim(scope, &source, "this volume", &format!("create it{}", access.unwrap_or_default()))
        }
        Some(path) => {
            let message = format!("{path} is mounted on whichever node runs the pod");
            report.warn(&source.span, message, "add a constraint for the nodes that have it");
            let mut volume = on_host(scope, &At::new(path.clone(), &source.span));
            // An empty directory on the wrong node would pass for lost data.
            volume.host_path.iter_mut().for_each(|it| it.type_ = Some("Directory".to_owned()));
            volume
        }
        None => {
            let advice = format!(
                "create it with a local PersistentVolume, or pass --host-volume {}=PATH",
                source.value
            );
            claim(scope, &source, "this host volume", &advice)
        }
    })
}

/// A task's `volume_mount` blocks.
pub fn mount(task: &mut Reader, target: &mut Target) {
    for mut block in task.blocks("volume_mount") {
        let read_only = block.on("read_only").is_some();
        let propagation = block.text("propagation_mode").and_then(|it| target.propagation(&it));
        block.leave_out(&["selinux_label"], "the kubelet labels volumes", "set seLinuxOptions on the pod");
        let (Some(label), Some(path)) = (block.required("volume"), block.required("destination")) else {
            continue;
        };
        match target.around.volumes.get(&label.value) {
            Some(Some((name, is_read_only))) => {
                let read_only = (read_only || *is_read_only).then_some(true);
                let mount = VolumeMount {
                    name: name.clone(),
                    read_only,
                    mount_propagation: propagation,
                    ..Default::default()
                };
                target.mount(&path, mount);
            }
            Some(None) => {}
            None => {
                block.report.refuse(&label.span, "the group has no such volume", "add a `volume` block to it")
            }
        }
    }
}
