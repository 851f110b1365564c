//! What must be true of instances that write to their node's disk.

use std::collections::BTreeSet;

use drover_api::{Group, Job, labels};
use kube_core::ResourceExt;

use crate::{
    Cluster, Violation,
    cluster::PodInfo,
    objects::{node_of, status_of},
};

/// Tests keep their data under these directories, and declare it shared in the Job if it is.
const DATA: [&str; 2] = ["/srv/", "/var/lib/"];

pub fn keeps_data(group: &Group) -> bool {
    let spec = &group.template.spec;
    let is_written = |name: &str| {
        let mut mounts =
            spec.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
        mounts.any(|mount| mount.name == name && mount.read_only != Some(true))
    };
    let is_local = |path: &str| {
        DATA.iter().any(|data| path.starts_with(data))
            && !group.shared_paths.iter().any(|shared| path.starts_with(shared))
    };
    let mut volumes = spec.volumes.iter().flatten();
    volumes.any(|volume| {
        volume.host_path.as_ref().is_some_and(|source| is_local(&source.path)) && is_written(&volume.name)
    })
}

/// The node that holds the data of the instance with this index.
pub fn home<'a>(job: &'a Job, group: &Group, index: &str) -> Option<&'a str> {
    let index = index.parse().ok()?;
    let home = status_of(job, group)?.homes.iter().find(|home| home.instances.contains(index))?;
    Some(&home.node)
}

fn is_released(job: &Job, group: &Group, index: &str) -> bool {
    let releases = job.annotations().get(labels::RELEASE);
    releases.is_some_and(|list| list.contains(&format!("{}/{index}=", group.name)))
}

pub fn homes_are_kept(old: &Job, new: &Job) -> Result<(), Violation> {
    for group in new.spec.groups.iter().filter(|group| keeps_data(group)) {
        for earlier in status_of(old, group).iter().flat_map(|status| &status.homes) {
            for index in earlier.instances.iter().map(|index| index.to_string()) {
                let present = home(new, group, &index);
                require!(
                    HomeIsKept,
                    present == Some(&earlier.node) || is_released(new, group, &index),
                    "the home of {}[{index}] changed from {} to {present:?}",
                    new.name_any(),
                    earlier.node
                );
            }
        }
    }
    Ok(())
}

pub fn stays_with_its_data(job: &Job, group: &Group, pod: &PodInfo) -> Result<(), Violation> {
    let node = node_of(&pod.pod);
    let is_away = !node.is_empty() && home(job, group, &pod.index).is_some_and(|home| home != node);
    require!(
        StaysWithData,
        !is_away || is_released(job, group, &pod.index),
        "{} is on {node}, away from its data",
        pod.name()
    );
    Ok(())
}

pub fn no_directory_has_two_writers(cluster: &Cluster, job: &Job, group: &Group) -> Result<(), Violation> {
    let mut writers = BTreeSet::new();
    for (index, node) in cluster.running_instances(job, group) {
        let instance = if job.spec.type_.is_per_node() { node } else { index };
        require!(
            OneWriter,
            writers.insert((node, instance)),
            "{}[{index}] has two writers on {node}",
            group.name
        );
    }
    Ok(())
}

pub fn has_a_home(job: &Job, group: &Group, pod: &PodInfo) -> Result<(), Violation> {
    let home = home(job, group, &pod.index);
    require!(HomeIsRecorded, home == Some(pod.node()), "{} has the home {home:?}", pod.name());
    Ok(())
}
