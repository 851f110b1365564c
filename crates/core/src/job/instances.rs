//! Sets of a group's instances, as the Job's status records them.

use std::collections::BTreeSet;

use drover_api::{Instances, Ranges, build};

use super::slot::Slot;

/// By index, or for a System or SysBatch Job by node, since an index there lasts only as long as its pods.
#[derive(Clone, Debug, Default)]
pub struct InstanceSet {
    pub indexes: BTreeSet<u16>,
    pub nodes: BTreeSet<String>,
}

impl InstanceSet {
    pub fn new(indexes: &Ranges, nodes: &[String]) -> Self {
        Self { indexes: indexes.iter().collect(), nodes: nodes.iter().cloned().collect() }
    }

    pub fn read(stored: Option<&Instances>) -> Self {
        stored.map(|stored| Self::new(&stored.indexes, &stored.nodes)).unwrap_or_default()
    }

    pub fn write(&self) -> Instances {
        build!(Instances {
            indexes: self.indexes.iter().copied().collect(),
            nodes: self.nodes.iter().cloned().collect(),
        })
    }

    pub fn contains(&self, slot: &Slot) -> bool {
        match slot.node.as_deref() {
            Some(node) => self.nodes.contains(node),
            None => self.indexes.contains(&slot.index),
        }
    }

    pub fn insert(&mut self, slot: &Slot) {
        match &slot.node {
            Some(node) => self.nodes.insert(node.to_string()),
            None => self.indexes.insert(slot.index),
        };
    }

    pub fn len(&self) -> usize {
        self.indexes.len() + self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many there are, less the indexes from `count` up.
    pub fn count_below(&self, count: u16) -> u32 {
        u32::try_from(self.indexes.range(..count).count() + self.nodes.len()).unwrap_or(u32::MAX)
    }
}
