//! What fills each node, counted by requests as placement counts it.

use std::collections::BTreeMap;

use super::{Fleet, JobRecord, Room};

#[derive(Debug, Default)]
pub struct Occupancy<'a> {
    /// Each Job with the number of its allocations here, and what they take together.
    pub jobs: Vec<(&'a JobRecord, usize, Room)>,
    /// What the pods take that are no Job's.
    pub foreign: Room,
}

impl Occupancy<'_> {
    pub fn total(&self) -> Room {
        let mut total = self.foreign;
        self.jobs.iter().for_each(|(_, _, room)| total.add(*room));
        total
    }

    pub fn allocations(&self) -> usize {
        self.jobs.iter().map(|(_, count, _)| count).sum()
    }
}

impl Fleet {
    /// By node, of the pods in the namespaces that `counts` accepts.
    pub fn occupancy(&self, counts: impl Fn(&str) -> bool) -> BTreeMap<&str, Occupancy<'_>> {
        let mut nodes = BTreeMap::<_, Occupancy>::new();
        for (job, alloc) in self.allocs(None).filter(|(_, alloc)| counts(&alloc.detail.alloc.namespace)) {
            let Some(node) = alloc.occupies() else { continue };
            let jobs = &mut nodes.entry(node).or_default().jobs;
            // Allocations come in the order of their Jobs.
            match jobs.last_mut().filter(|(last, _, _)| last.key == job.key) {
                Some((_, count, room)) => {
                    *count += 1;
                    room.add(alloc.room);
                }
                None => jobs.push((job, 1, alloc.room)),
            }
        }
        for (_, (node, room)) in self.foreign.iter().filter(|(key, _)| counts(&key.namespace())) {
            nodes.entry(node).or_default().foreign.add(*room);
        }
        nodes
    }
}
