//! Gives each real node a cgroup of its own, which the node then sees as the root.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::site::Site;

const MOUNT: &str = "/sys/fs/cgroup";

/// The controllers that a kubelet cannot do without.
const CONTROLLERS: &[&str] = &["cpu", "memory", "pids"];

/// A quarter of the usual share of the processors, in v1 and in v2. With the usual one, each node would
/// weigh as much as all API servers and tests together, and starve them.
const WEIGHTS: [(&str, &str); 2] = [("cpu.shares", "256"), ("cpu.weight", "25")];

/// The cgroups to create a node's under: one for each hierarchy in v1, and just one in v2.
pub(super) fn parents() -> Result<Vec<PathBuf>> {
    let memberships = fs::read_to_string("/proc/self/cgroup")?;
    let own = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let mount = Path::new(MOUNT);
    let parents: Vec<_> = if mount.join("cgroup.controllers").exists() {
        let (_, path) = own.into_iter().find(|(names, _)| names.is_empty()).context("not in a cgroup")?;
        vec![delegating_ancestor(&mount.join(path.trim_start_matches('/')))?]
    } else {
        // Below our own, so that our limits hold for the nodes too.
        let dirs = own.map(|(names, path)| {
            let hierarchy = if names.is_empty() { "unified" } else { names.trim_start_matches("name=") };
            mount.join(hierarchy).join(path.trim_start_matches('/'))
        });
        dirs.filter(|dir| dir.is_dir()).collect()
    };
    let is_writable = |dir: &PathBuf| File::options().write(true).open(dir.join("cgroup.procs")).is_ok();
    ensure!(!parents.is_empty() && parents.iter().all(is_writable), "real nodes need to write to {MOUNT}");
    Ok(parents)
}

/// In v2 a cgroup that holds processes cannot hand controllers down, so ours will rarely do.
fn delegating_ancestor(own: &Path) -> Result<PathBuf> {
    let delegates = |dir: &&Path| {
        let enabled = fs::read_to_string(dir.join("cgroup.subtree_control")).unwrap_or_default();
        CONTROLLERS.iter().all(|wanted| enabled.split_whitespace().any(|name| name == *wanted))
    };
    let ancestor = own.ancestors().take_while(|dir| dir.starts_with(MOUNT)).find(delegates);
    ancestor.map(Path::to_owned).with_context(|| {
        format!("real nodes need {} enabled in {MOUNT}/cgroup.subtree_control", CONTROLLERS.join(", "))
    })
}

/// Creates a node's cgroups, each after telling the janitor of it.
pub(super) fn create(site: &Site, number: u8) -> Result<Vec<PathBuf>> {
    let mut ledger = File::options().create(true).append(true).open(site.dir.join("cgroups"))?;
    let mut dirs = Vec::new();
    for parent in parents()? {
        let dir = parent.join(format!("{}-{number}", site.name));
        ledger.write_all(format!("{}\n", dir.display()).as_bytes())?;
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        // A new v1 cpuset has no CPU and no memory, and takes no process.
        if dir.join("tasks").exists() && dir.join("cpuset.cpus").exists() {
            for file in ["cpuset.cpus", "cpuset.mems"] {
                fs::write(dir.join(file), fs::read(parent.join(file))?)?;
            }
        }
        for (file, weight) in WEIGHTS.iter().filter(|(file, _)| dir.join(file).exists()) {
            fs::write(dir.join(file), weight)?;
        }
        dirs.push(dir);
    }
    Ok(dirs)
}

/// Removes a cgroup and all below it. Fails while any of them holds a process.
pub(super) fn remove(dir: &Path) -> io::Result<()> {
    if !dir.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}
