//! What one Job's plan has placed so far, on top of the world.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
};

use crate::{
    object::{Needs, NodeName, Owner, Usage},
    world::{Link, PodView, World},
};

#[derive(Debug, Default)]
pub struct Ledger {
    usage: HashMap<NodeName, Usage>,
    /// Counted when first asked for, since most plans place nothing.
    residents: OnceCell<Residents>,
    bookings: usize,
}

impl Ledger {
    pub(super) fn usage<'a>(&'a self, world: &'a World, node: &NodeName) -> Option<&'a Usage> {
        self.usage.get(node).or_else(|| world.usage(node))
    }

    pub(super) fn residents(&self, world: &World, owner: &Owner) -> &Residents {
        self.residents.get_or_init(|| Residents::of(world, owner))
    }

    /// What was worked out from the ledger holds for as long as this stays the same.
    pub(super) fn bookings(&self) -> usize {
        self.bookings
    }

    pub(super) fn book(
        &mut self,
        world: &World,
        (owner, group): (&Owner, &str),
        node: &NodeName,
        needs: &Needs,
    ) {
        let known = || world.usage(node).cloned().unwrap_or_default();
        self.usage.entry(node.clone()).or_insert_with(known).add(needs);
        let mut residents = self.residents.take().unwrap_or_else(|| Residents::of(world, owner));
        residents.add(node, group);
        self.residents = residents.into();
        self.bookings += 1;
    }
}

/// The Job's live pods by group and node, with those that this plan has placed.
#[derive(Debug, Default)]
pub struct Residents(BTreeMap<String, HashMap<NodeName, u32>>);

impl Residents {
    fn of(world: &World, owner: &Owner) -> Self {
        let mut residents = Self::default();
        for pod in world.pods.linked(Link::Owner(owner.clone())).filter(|pod| is_resident(world, pod)) {
            if let (Some(node), Some(instance)) = (&pod.node, &pod.instance) {
                residents.add(node, &instance.group);
            }
        }
        residents
    }

    fn add(&mut self, node: &NodeName, group: &str) {
        match self.0.get_mut(group) {
            Some(nodes) => *nodes.entry(node.clone()).or_default() += 1,
            None => self.0.extend([(group.to_owned(), [(node.clone(), 1)].into())]),
        }
    }

    pub fn on(&self, node: &NodeName, group: &str) -> u32 {
        self.0.get(group).and_then(|nodes| nodes.get(node)).copied().unwrap_or(0)
    }

    /// Of one group, or with `None` of each. They come in no order, so they are only fit to be summed.
    pub fn counts(&self, group: Option<&str>) -> impl Iterator<Item = (&NodeName, u32)> {
        let groups = self.0.iter().filter(move |(name, _)| group.is_none_or(|group| group == *name));
        groups.flat_map(|(_, nodes)| nodes).map(|(node, &count)| (node, count))
    }
}

pub fn is_resident(world: &World, pod: &PodView) -> bool {
    !pod.is_leaving() && !pod.has_ended() && world.down_node_of(pod).is_none()
}
