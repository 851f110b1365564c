//! What is on each node, and a log of the nodes on which something has changed.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::{HashMap, quality::FixedState};

use super::PodView;
use crate::object::{NodeName, Owner, Usage};

/// Which Job and group a pod is of, in a form that is quick to compare.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct GroupId {
    job: u64,
    group: u64,
}

impl GroupId {
    pub fn new(owner: &Owner, group: &str) -> Self {
        let hash = |text: &str| FixedState::default().hash_one(text);
        Self { job: hash(&owner.uid), group: hash(group) }
    }

    pub fn is_of_same_job(self, other: Self) -> bool {
        self.job == other.job
    }

    /// The group that the pod counts towards, unless it is leaving or has ended.
    fn of(pod: &PodView) -> Option<Self> {
        let (owner, instance) = (pod.owner.as_ref()?, pod.instance.as_ref()?);
        (!pod.is_leaving() && !pod.has_ended()).then(|| Self::new(owner, &instance.group))
    }
}

#[derive(Debug, Default)]
pub struct NodeRoom {
    /// What the node's pods take, ours and everyone else's, including those that we have only asked for.
    pub usage: Usage,
    /// One entry for each of our pods that is to stay.
    pub residents: Vec<GroupId>,
    /// The [version](Room::version) at which anything about the node last changed.
    pub changed_at: u64,
}

/// The one ledger of room, which all Jobs are placed from.
#[derive(Debug, Default)]
pub struct Room {
    nodes: HashMap<NodeName, NodeRoom>,
    /// Each node once, under the version of its last change.
    log: BTreeMap<u64, NodeName>,
    /// Counts all changes that bear on where a pod can go.
    pub version: u64,
    /// The version of the last change that was more than an ordinary pod coming or going.
    pub nodes_changed_at: u64,
    /// The version of the last change that the log cannot tell, since it is not about one node.
    pub all_changed_at: u64,
}

impl Room {
    pub fn on(&self, node: &NodeName) -> Option<&NodeRoom> {
        self.nodes.get(node)
    }

    pub fn changed_since(&self, version: u64) -> impl Iterator<Item = &NodeName> {
        self.log.range(version + 1..).map(|(_, node)| node)
    }

    pub fn has_changed_since(&self, node: &NodeName, version: u64) -> bool {
        self.all_changed_at > version || self.on(node).is_some_and(|room| room.changed_at > version)
    }

    pub(super) fn add(&mut self, pod: &PodView) {
        let Some(node) = pod.occupies() else { return };
        let room = self.change(node);
        room.usage.add(&pod.needs);
        room.residents.extend(GroupId::of(pod));
    }

    pub(super) fn remove(&mut self, pod: &PodView) {
        let Some(node) = pod.occupies() else { return };
        let (room, group) = (self.change(node), GroupId::of(pod));
        room.usage.remove(&pod.needs);
        if let Some(position) = room.residents.iter().position(|&resident| Some(resident) == group) {
            room.residents.swap_remove(position);
        }
    }

    pub(super) fn change(&mut self, node: &NodeName) -> &mut NodeRoom {
        self.version += 1;
        let room = self.nodes.entry(node.clone()).or_default();
        self.log.remove(&std::mem::replace(&mut room.changed_at, self.version));
        self.log.insert(self.version, node.clone());
        room
    }

    pub(super) fn change_all(&mut self) {
        self.version += 1;
        (self.nodes_changed_at, self.all_changed_at) = (self.version, self.version);
    }

    /// Drops the entry of a node that is gone, if nothing is left on it.
    pub(super) fn forget_if_empty(&mut self, node: &NodeName) {
        if let Some(changed_at) =
            self.on(node).filter(|room| room.usage.is_empty()).map(|room| room.changed_at)
        {
            self.nodes.remove(node);
            self.log.remove(&changed_at);
            self.change_all();
        }
    }
}
