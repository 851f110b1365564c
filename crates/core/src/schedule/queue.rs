//! The order in which a group's instances are scheduled, and where those that cannot go on sleep.
//!
//! Instances that wait for the same obstacles form a line. Only the first of each line is tried again, and the
//! next only if that one has moved on. So ten thousand instances that fit nowhere cost as much as one.

use std::collections::{BTreeMap, BTreeSet};

use super::{Budget, Obstacle, Watch};
use crate::{
    reconcile::{InstanceId, InstanceView, Step},
    world::Room,
};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Rank {
    /// Its room has been promised to it.
    Claimed,
    Failover,
    /// It has no pod, or only pods to stop.
    Gap,
    Spare,
    /// An instance that has been given its turn keeps it. Then comes what costs nothing to replace, since it is
    /// not serving or has to move anyway.
    Replacement {
        is_new_turn: bool,
        is_serving: bool,
        may_stay: bool,
    },
}

impl Rank {
    /// `has_turn` is for a turn that may not be stored yet.
    pub fn of(instance: &InstanceView, step: &Step, has_turn: bool) -> Self {
        match step {
            Step::Replace(pod) => Self::Replacement {
                is_new_turn: !has_turn && !instance.stored.is_taken_down,
                is_serving: pod.is_ready(),
                may_stay: !pod.must_move,
            },
            Step::StartSpare(_) => Self::Spare,
            _ if instance.record.claim.is_some() => Self::Claimed,
            _ if instance.stranded().is_some() => Self::Failover,
            _ => Self::Gap,
        }
    }
}

/// What the instances of one line have in common.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Line {
    pub rank: Rank,
    /// What each takes of the budget, and so what the others leave it.
    pub budget: Budget,
    pub obstacles: Vec<Obstacle>,
}

#[derive(Debug, Default)]
pub struct InstanceQueue {
    ready: BTreeSet<(Rank, InstanceId)>,
    lines: BTreeMap<Line, BTreeSet<InstanceId>>,
    line_of: BTreeMap<InstanceId, Line>,
    watches: BTreeMap<InstanceId, (Rank, Watch)>,
}

impl InstanceQueue {
    pub fn push(&mut self, id: InstanceId, rank: Rank) {
        self.ready.insert((rank, id));
    }

    pub fn pop(&mut self) -> Option<InstanceId> {
        self.ready.pop_first().map(|(_, id)| id)
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Records what the instance waits for, if anything.
    pub fn sleep(&mut self, id: &InstanceId, line: Line, watch: Option<Watch>) {
        let rank = line.rank;
        if self.line_of.get(id) != Some(&line) {
            self.remove(id);
            if !line.obstacles.is_empty() {
                self.lines.entry(line.clone()).or_default().insert(id.clone());
                self.line_of.insert(id.clone(), line);
            }
        }
        match watch {
            Some(watch) => self.watches.insert(id.clone(), (rank, watch)),
            None => self.watches.remove(id),
        };
    }

    /// The instance waits for nothing any more, so the next in its line is tried.
    pub fn remove(&mut self, id: &InstanceId) {
        self.watches.remove(id);
        if let Some(left) = self.line_of.remove(id)
            && let Some(members) = self.lines.get_mut(&left)
        {
            members.remove(id);
            match members.first() {
                Some(next) => _ = self.ready.insert((left.rank, next.clone())),
                None => _ = self.lines.remove(&left),
            }
        }
    }

    pub fn wake_first_of_each_line(&mut self) {
        for (line, members) in &self.lines {
            self.ready.extend(members.first().map(|first| (line.rank, first.clone())));
        }
    }

    pub fn wake_watchers(&mut self, room: &Room, since: u64) {
        for (id, (rank, watch)) in &self.watches {
            let has_changed = match watch {
                Watch::Node(node) => room.has_changed_since(node, since),
                Watch::AllNodes => room.version > since,
            };
            if has_changed {
                self.ready.insert((*rank, id.clone()));
            }
        }
    }

    pub fn obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        self.lines.keys().flat_map(|line| &line.obstacles)
    }

    pub fn has_watchers(&self) -> bool {
        !self.watches.is_empty()
    }

    pub fn waits_for_room(&self) -> bool {
        !self.watches.is_empty() || self.obstacles().any(|obstacle| matches!(obstacle, Obstacle::Room(_)))
    }

    /// How many instances are yet to be scheduled, or sleep in a line.
    pub fn backlog(&self) -> usize {
        self.ready.len() + self.line_of.len()
    }
}
