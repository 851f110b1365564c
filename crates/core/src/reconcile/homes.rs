//! Keeps an instance that writes to its node's disk on that node, its *home*.
//!
//! The home is taken from the instance's first pod to start, and stored before that pod may be deleted. It
//! outlasts the instance and even its group. Only a release by a person, declaring the paths shared, or
//! deleting the Job ends it.

use std::collections::BTreeMap;

use drover_api::{JobStatus, WaitReason, labels};

use super::{Attempt, GroupContext, InstanceView, PodState, Record, Wait};
use crate::{object::NodeName, spec::TaskGroup, world::JobView};

/// The release annotation: by group and index, the first attempt that is free of the old home.
#[derive(Debug, Default)]
pub struct Releases<'a>(BTreeMap<(&'a str, u16), u32>);

impl<'a> Releases<'a> {
    pub fn parse(job: &'a JobView, status: &JobStatus) -> Result<Self, String> {
        let name = labels::RELEASE;
        let annotation = job.release.as_deref().unwrap_or_default().trim();
        if !annotation.is_empty() && !annotation.contains(':') {
            return Err(format!("the {name} annotation must start with the Job's UID and a colon"));
        }
        let mut releases = BTreeMap::new();
        for entry in release_entries(annotation, &job.meta.uid)
            .split(',')
            .map(str::trim)
            .filter(|entry| !entry.is_empty())
        {
            let (group, index, attempt) = parse_release(entry).ok_or_else(|| {
                format!("the {name} annotation has {entry:?}, which is not <group>/<index>=<attempt>")
            })?;
            let Some(stored) = status.groups.iter().find(|stored| stored.name == group) else { continue };
            // An attempt from the future would one day abandon data that nobody has looked at.
            let next = stored
                .attempts
                .iter()
                .rfind(|known| known.instances.contains(index))
                .map_or(0, |known| known.next);
            if attempt > next {
                return Err(format!(
                    "the {name} annotation has {entry}, and that instance's next attempt is {next}"
                ));
            }
            releases.insert((group, index), attempt);
        }
        Ok(Self(releases))
    }

    pub fn first_free_attempt(&self, group: &str, index: u16) -> Option<u32> {
        self.0.get(&(group, index)).copied()
    }

    /// Such a group's attempts must be remembered, or they would start again and reach the entry's.
    pub fn name_group(&self, name: &str) -> bool {
        self.0.keys().any(|&(group, _)| group == name)
    }
}

/// The annotation's entries, or none if it was copied from another Job, whose attempts were other ones.
pub fn release_entries<'t>(annotation: &'t str, job_uid: &str) -> &'t str {
    annotation.split_once(':').filter(|(uid, _)| uid.trim() == job_uid).map_or("", |(_, entries)| entries)
}

pub fn parse_release(entry: &str) -> Option<(&str, u16, u32)> {
    let (instance, attempt) = entry.split_once('=')?;
    let (group, index) = instance.split_once('/')?;
    Some((group, index.parse().ok()?, attempt.parse().ok()?))
}

/// The stored home, unless it is released or no longer needed.
pub(super) fn kept(group: &GroupContext, index: u16, record: &Record) -> Option<NodeName> {
    let home = record.home.as_ref()?;
    let is_released = group.cx.releases.first_free_attempt(group.name, index) == Some(record.next_attempt);
    (!is_released && !shares_all_data(group)).then(|| home.clone())
}

/// Whether the target declares shared all the data of every stored version. One that merely lacks a mount
/// may be reverted, so it must leave the homes as they are.
fn shares_all_data(group: &GroupContext) -> bool {
    let Some(target) = group.target.filter(|target| target.host_paths.has_data()) else { return false };
    let stored = group.cx.versions.readable().filter_map(|stored| stored.parsed.group(group.name));
    let mut versions = [target].into_iter().chain(stored);
    versions.all(|version| version.host_paths.local(target.shared_paths(group.cx.settings)).is_none())
}

pub(super) fn node_with_data(instance: &InstanceView) -> Option<NodeName> {
    let (cx, group) = (instance.cx, instance.group);
    if cx.parsed.spec.type_.is_per_node() {
        return None;
    }
    let may_have_written = |pod: &&Attempt| {
        let own = group.template(&pod.instance.template).or(group.target);
        // A pod that waits for its image or its directory has written nothing, unless its node is not heard.
        let is_unheard = pod.pod.bound && pod.exists() && pod.is_on_unwell_node();
        (pod.pod.has_started || is_unheard)
            && own.is_some_and(|own| own.local_data(cx.settings).is_some())
            && !instance.is_released(pod.number())
    };
    let pods = instance.pods.iter().filter(may_have_written);
    pods.max_by_key(|pod| (pod.state == PodState::Live, pod.is_ready(), pod.number()))?.pod.node.clone()
}

/// The one node on which this template may run the instance, if it is bound to one.
pub fn of<'v>(instance: &'v InstanceView, template: &TaskGroup) -> Option<&'v NodeName> {
    instance.record.home.as_ref().filter(|_| template.local_data(instance.cx.settings).is_some())
}

/// Says that the instance waits for its home, if it has one.
pub fn wait(instance: &InstanceView, template: &TaskGroup, obstacle: &str) -> Option<Wait> {
    let (path, node) = (template.local_data(instance.cx.settings)?, instance.record.home.as_ref()?);
    let message = format!(
        "it stays with its data, in {} on node {node}: {obstacle}; `drover job release` lets it start \
         elsewhere without that data, and sharedPaths declares a path that every node has",
        path.display()
    );
    Some(Wait::new(WaitReason::WaitingForNode, message))
}
