//! Finds the directories of its node that a pod template writes to.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::HostPathVolumeSource;

use super::Group;

/// What is under these belongs to the node or does not outlast a boot, so an instance can leave it behind.
const NOT_DATA: [&str; 7] = ["/dev", "/proc", "/sys", "/run", "/var/run", "/tmp", "/var/log"];

#[derive(Debug, Default)]
pub struct HostPaths {
    /// Any host path is mounted writable, be it only a socket.
    pub has_writable: bool,
    /// The writable paths that may hold the instance's data.
    data: Vec<PathBuf>,
    has_shared_volume: bool,
}

impl HostPaths {
    pub fn of(group: &Group) -> Self {
        let (spec, mut paths) = (&group.template.spec, Self::default());
        for volume in group.host_volumes.iter().filter(|volume| group.writes_to(&volume.name)) {
            paths.has_writable = true;
            // Its path differs from node to node, so its name stands for it, and no shared path covers that.
            paths.data.extend(
                (!volume.shared).then(|| PathBuf::from(format!("the host volume {}", volume.source))),
            );
            paths.has_shared_volume |= volume.shared;
        }
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        for mount in containers.flat_map(|container| container.volume_mounts.iter().flatten()) {
            let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name);
            let Some(source) = volume.and_then(|volume| volume.host_path.as_ref()) else { continue };
            if mount.read_only == Some(true) {
                continue;
            }
            paths.has_writable = true;
            let mut path = PathBuf::from(&source.path);
            path.extend(mount.sub_path.as_ref().or(mount.sub_path_expr.as_ref()));
            if may_hold_data(source, &path) {
                paths.data.push(path);
            }
        }
        paths
    }

    pub fn has_data(&self) -> bool {
        !self.data.is_empty() || self.has_shared_volume
    }

    /// The first path with data that is under none of the `shared` ones.
    pub fn local<'s>(&self, shared: impl Iterator<Item = &'s Path> + Clone) -> Option<&Path> {
        let is_shared = |path: &Path| shared.clone().any(|shared| path.starts_with(shared));
        self.data.iter().map(PathBuf::as_path).find(|path| !is_shared(path))
    }
}

fn may_hold_data(source: &HostPathVolumeSource, path: &Path) -> bool {
    let is_special = match source.type_.as_deref().unwrap_or_default() {
        "Socket" | "CharDevice" | "BlockDevice" => true,
        // Most templates leave the type out, and then only the name tells.
        "" => path.extension().is_some_and(|extension| extension == "sock" || extension == "socket"),
        _ => false,
    };
    !is_special && !NOT_DATA.iter().any(|directory| path.starts_with(directory))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writable_paths_that_may_hold_data_and_are_not_shared_are_local() {
        for (source, mount, is_local) in [
            ("{path: /srv/pg}", "", true),
            ("{path: /srv/pg}", "readOnly: true", false),
            ("{path: /srv/db.sqlite, type: File}", "", true),
            ("{path: /var/run/docker.sock}", "", false),
            ("{path: /var/lib/agent/agent.sock}", "", false),
            ("{path: /opt/control, type: Socket}", "", false),
            ("{path: /dev/dri}", "", false),
            ("{path: /var//log/}", "", false),
            ("{path: /var/logs}", "", true),
            ("{path: /var}", "subPath: log/app", false),
            ("{path: /var}", "subPath: lib/app", true),
            ("{path: /mnt/nfs/media}", "", false),
            ("{path: /mnt/nfs2}", "", true),
            ("{path: /mnt}", "", true),
        ] {
            let mut group = Group::default();
            group.template.spec = serde_saphyr::from_str(&format!(
                "{{volumes: [{{name: d, hostPath: {source}}}], containers: [], \
                 initContainers: [{{name: first, volumeMounts: [{{name: d, mountPath: /d, {mount}}}]}}]}}"
            ))
            .unwrap();
            let shared = [Path::new("/mnt/nfs/")].into_iter();
            assert_eq!(HostPaths::of(&group).local(shared).is_some(), is_local, "{source} {mount}");
        }
    }
}
