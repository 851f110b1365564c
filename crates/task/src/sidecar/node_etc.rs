//! Copies the node's `/etc` for `Exec` tasks, as Nomad's chroot does, but only what any user of the node may read.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
};

/// These hold the credentials of a cluster or its agents, whose modes are often too wide.
const LEFT_OUT: [&str; 13] = [
    "cni",
    "consul.d",
    "containerd",
    "containers",
    "crio",
    "docker",
    "eks",
    "etcd",
    "k0s",
    "kubernetes",
    "nomad.d",
    "rancher",
    "vault.d",
];
/// The kubelet mounts the pod's own over these, which takes a plain file to mount on.
const OF_THE_POD: [&str; 3] = ["hostname", "hosts", "resolv.conf"];
const READABLE_BY_ALL: u32 = 0o004;
/// What is larger is no setting, but a database that somebody keeps there.
const LARGEST_FILE: u64 = 16 << 20;

pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    copy_entries(from, to, &[&LEFT_OUT[..], &OF_THE_POD].concat())?;
    OF_THE_POD.iter().try_for_each(|name| File::create(to.join(name)).map(drop))
}

fn copy_entries(from: &Path, to: &Path, except: &[&str]) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, metadata) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        // A copy that was cut short is taken up again.
        let is_there = target.symlink_metadata().is_ok();
        if except.iter().any(|name| entry.file_name() == *name) || metadata.mode() & READABLE_BY_ALL == 0 {
            continue;
        } else if metadata.is_dir() {
            fs::create_dir_all(&target)?;
            copy_entries(&source, &target, &LEFT_OUT)?;
        } else if metadata.is_symlink() && !is_there {
            symlink(fs::read_link(&source)?, &target)?;
        } else if metadata.is_file() && !is_there && metadata.len() <= LARGEST_FILE {
            fs::copy(&source, &target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{fs::Permissions, os::unix::fs::PermissionsExt};

    use super::*;
    use crate::sidecar::volumes::tests::Scratch;

    #[test]
    fn credentials_stay_behind_whatever_their_mode() {
        let (node, pod) = (Scratch::new("node-etc"), Scratch::new("pod-etc"));
        for (path, mode) in [
            ("passwd", 0o644),
            ("shadow", 0o640),
            ("kubernetes/kubelet.conf", 0o644),
            ("ssl/etcd/key", 0o644),
        ] {
            let path = node.0.join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "text").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        }
        for _ in 0..2 {
            copy(&node.0, &pod.0).unwrap();
        }
        let is_there = ["passwd", "resolv.conf", "shadow", "kubernetes", "ssl/etcd"]
            .map(|name| pod.0.join(name).exists());
        assert_eq!(is_there, [true, true, false, false, false]);
    }
}
