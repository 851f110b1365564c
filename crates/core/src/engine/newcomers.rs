//! Nodes whose first verdict is being stored. New pods wait for them, or else, when Drover is first
//! installed, whichever node was judged first would get them all.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    object::NodeName,
    time::{Moment, Now},
    world::World,
    writes::Plan,
};

/// How long one node can make pods wait, however often its writes are tried. The API server itself holds
/// each create for 2 s while a resource's definition is new, as it is at a first install.
const INTRODUCTION: Duration = Duration::from_secs(10);

/// When each began to be written.
#[derive(Debug, Default)]
pub struct Newcomers(BTreeMap<NodeName, Moment>);

impl Newcomers {
    /// Takes note of a node's latest plan.
    pub fn planned(&mut self, world: &World, name: &NodeName, plan: &Plan, now: Moment) {
        if !plan.actions.is_empty() && world.node(name).is_none_or(|node| node.status.phase.is_none()) {
            self.0.entry(name.clone()).or_insert(now);
        } else {
            self.0.remove(name);
        }
    }

    pub fn are_awaited(&self, now: &Now) -> bool {
        self.0.values().any(|&since| !now.poll_deadline(since + INTRODUCTION))
    }
}
