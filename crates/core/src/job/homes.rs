//! Keeps an instance that writes to its node's disk on that node, its *home*.
//!
//! The home is taken from the instance's first pod to start, and stored before that pod may be deleted. It outlasts the
//! instance and even its group. Only a release by a person, declaring the paths shared, or deleting the Job
//! ends it.

use std::collections::BTreeMap;

use drover_api::{Home, JobStatus, WaitReason, build, labels};

use super::{
    attempts::AttemptLog,
    group::GroupPlanner,
    roster::Roster,
    slot::{Attempt, Slot, Standing},
};
use crate::{
    object::NodeName,
    spec::TaskGroup,
    world::{JobView, Stage},
};

/// By index.
#[derive(Clone, Debug, Default)]
pub struct Homes(BTreeMap<u16, NodeName>);

impl Homes {
    pub fn read(stored: &[Home]) -> Self {
        let mut homes = BTreeMap::new();
        for home in stored {
            let node = NodeName::from(home.node.as_str());
            homes.extend(home.instances.iter().map(|index| (index, node.clone())));
        }
        Self(homes)
    }

    pub fn write(&self) -> Vec<Home> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (&index, node) in &self.0 {
            by_node.entry(node).or_default().push(index);
        }
        let home = |(node, indexes): (&NodeName, Vec<u16>)| {
            build!(Home { node: node.to_string(), instances: indexes.into_iter().collect() })
        };
        by_node.into_iter().map(home).collect()
    }

    pub fn of(&self, index: u16) -> Option<&NodeName> {
        self.0.get(&index)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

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
        for entry in
            entries(annotation, &job.meta.uid).split(',').map(str::trim).filter(|entry| !entry.is_empty())
        {
            let (group, index, attempt) = parse_entry(entry).ok_or_else(|| {
                format!("the {name} annotation has {entry:?}, which is not <group>/<index>=<attempt>")
            })?;
            let Some(stored) = status.groups.iter().find(|stored| stored.name == group) else { continue };
            // An attempt from the future would one day abandon data that nobody has looked at.
            let next = AttemptLog::read(&stored.attempts).next(index);
            if attempt > next {
                return Err(format!(
                    "the {name} annotation has {entry}, and that instance's next attempt is {next}"
                ));
            }
            releases.insert((group, index), attempt);
        }
        Ok(Self(releases))
    }

    /// Such a group's attempts must be remembered, or they would start again and reach the entry's.
    pub fn name_group(&self, name: &str) -> bool {
        self.0.keys().any(|&(group, _)| group == name)
    }
}

/// The annotation's entries, or none if it was copied from another Job, whose attempts were other ones.
pub fn entries<'t>(annotation: &'t str, job_uid: &str) -> &'t str {
    annotation.split_once(':').filter(|(uid, _)| uid.trim() == job_uid).map_or("", |(_, entries)| entries)
}

pub fn parse_entry(entry: &str) -> Option<(&str, u16, u32)> {
    let (instance, attempt) = entry.split_once('=')?;
    let (group, index) = instance.split_once('/')?;
    Some((group, index.parse().ok()?, attempt.parse().ok()?))
}

impl<'a> GroupPlanner<'a, '_> {
    /// Forgets the homes that are released or no longer needed, and notes those of instances that had none.
    pub fn review_homes(&mut self, roster: &Roster<'a>, target: Option<&'a TaskGroup>) {
        let cx = self.cx;
        if cx.parsed.spec.type_.is_per_node() {
            return;
        }
        if !self.homes.is_empty() && target.is_some_and(|target| self.shares_all_data(target)) {
            return self.homes.0.clear();
        }
        for (&(group, index), &first_free) in &cx.releases.0 {
            if group == self.name && self.attempts.next(index) == first_free {
                self.homes.0.remove(&index);
            }
        }
        for slot in roster.all() {
            if self.homes.of(slot.index).is_none()
                && let Some(node) = self.node_with_data(slot, target)
            {
                self.homes.0.insert(slot.index, node.clone());
            }
        }
    }

    /// Whether the target declares shared all the data of every stored version. One that merely lacks a mount
    /// may be reverted, so it must leave the homes as they are.
    fn shares_all_data(&self, target: &TaskGroup) -> bool {
        let stored = self.cx.versions.readable().filter_map(|stored| stored.parsed.group(self.name));
        let mut versions = stored.chain([target]);
        target.host_paths.has_data()
            && versions
                .all(|version| version.host_paths.local(target.shared_paths(self.cx.settings)).is_none())
    }

    fn node_with_data(&self, slot: &Slot<'a>, target: Option<&'a TaskGroup>) -> Option<&'a NodeName> {
        let may_have_written = |attempt: &Attempt| {
            let own = self.cx.versions.task_group(self.name, &attempt.instance.template).or(target);
            // A pod that waits for its image or its directory has written nothing, unless its node is not heard.
            let is_unheard =
                attempt.pod.bound && attempt.pod.stage != Stage::Assumed && attempt.is_on_unwell_node();
            (attempt.pod.has_started || is_unheard)
                && own.is_some_and(|own| own.local_data(self.cx.settings).is_some())
                && !self.is_released_attempt(slot.index, attempt.number())
        };
        let pods = slot.attempts.iter().copied().filter(may_have_written);
        pods.max_by_key(|attempt| (attempt.standing == Standing::Live, attempt.is_ready(), attempt.number()))?
            .pod
            .node
            .as_ref()
    }

    /// Whether a person has let the instance go from where this attempt ran.
    pub fn is_released_attempt(&self, index: u16, attempt: u32) -> bool {
        self.cx.releases.0.get(&(self.name, index)).is_some_and(|&first_free| attempt < first_free)
    }

    /// The one node on which this template may run the instance, if it is bound to one.
    pub fn home_of(&self, index: u16, task_group: &TaskGroup) -> Option<NodeName> {
        task_group.local_data(self.cx.settings).and(self.homes.of(index)).cloned()
    }

    /// Notes that the instance waits for its home, and says whether it has one.
    pub fn waits_for_home(&mut self, index: u16, task_group: &TaskGroup, obstacle: &str) -> bool {
        let Some((path, node)) = task_group.local_data(self.cx.settings).zip(self.homes.of(index)) else {
            return false;
        };
        self.waiting.add(WaitReason::WaitingForNode, index, || {
            format!(
                "it stays with its data, in {} on node {node}: {obstacle}; `drover job release` lets it start \
                 elsewhere without that data, and sharedPaths declares a path that every node has",
                path.display()
            )
        });
        true
    }
}
