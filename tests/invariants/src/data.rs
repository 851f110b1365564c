//! What must be true of instances that write to their node's disk.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Group, Job, labels};
use kube_core::ResourceExt;

use super::{Snapshot, Verdict, is_ready, label, node_of, status_of};

/// Tests keep their data under these directories, and declare it shared in the Job if it is.
const DATA: [&str; 2] = ["/srv/", "/var/lib/"];

fn keeps_data(group: &Group) -> bool {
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

/// The node of each instance, by index.
fn homes<'a>(job: &'a Job, group: &Group) -> BTreeMap<String, &'a str> {
    let homes = status_of(job, group).into_iter().flat_map(|status| &status.homes);
    homes
        .flat_map(|home| home.instances.iter().map(|index| (index.to_string(), home.node.as_str())))
        .collect()
}

/// A home changes only for an instance that is released, and no pod runs away from its home.
pub fn instances_stay_with_their_data(before: &Snapshot, after: &Snapshot) -> Verdict {
    for (job, group) in after.groups().filter(|(_, group)| keeps_data(group)) {
        let (name, present) = (job.name_any(), homes(job, group));
        let is_released = |index: &str| {
            job.annotations()
                .get(labels::RELEASE)
                .is_some_and(|list| list.contains(&format!("{}/{index}=", group.name)))
        };
        let earlier = before.jobs.iter().find(|earlier| earlier.metadata.uid == job.metadata.uid);
        for (index, node) in earlier.iter().flat_map(|earlier| homes(earlier, group)) {
            require!(
                present.get(&index) == Some(&node) || is_released(&index),
                "the home of {name}[{index}] changed from {node} to {:?}",
                present.get(&index)
            );
        }
        for pod in after.pods_of(job, group).filter(|pod| after.is_live(pod) && !node_of(pod).is_empty()) {
            let index = label(pod, labels::INDEX);
            require!(
                present.get(index).is_none_or(|home| *home == node_of(pod)) || is_released(index),
                "{} is on {}, away from its data",
                pod.name_any(),
                node_of(pod)
            );
        }
    }
    Ok(())
}

/// By name, since a pod may run on after its object, or its Job, is gone.
pub fn no_directory_has_two_writers(now: &Snapshot) -> Verdict {
    for (job, group) in now.groups().filter(|(_, group)| keeps_data(group)) {
        let prefix = format!("{}-{}-", job.name_any(), group.name);
        let mut writers = BTreeSet::new();
        for (node, name) in &now.running {
            let Some((index, _)) = name.strip_prefix(&prefix).and_then(|rest| rest.split_once('-')) else {
                continue;
            };
            let instance = if job.spec.type_.is_per_node() { node } else { index };
            require!(writers.insert((node, instance)), "{name} is a second writer of its data on {node}");
        }
    }
    Ok(())
}

pub fn every_writer_has_a_home(now: &Snapshot) -> Verdict {
    for (job, group) in now.groups().filter(|(job, group)| keeps_data(group) && !job.spec.type_.is_per_node())
    {
        let homes = homes(job, group);
        for pod in now.pods_of(job, group).filter(|pod| now.is_live(pod) && is_ready(pod)) {
            let home = homes.get(label(pod, labels::INDEX));
            require!(home == Some(&node_of(pod)), "{} has the home {home:?}", pod.name_any());
        }
    }
    Ok(())
}
