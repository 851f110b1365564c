//! Chooses a node and host ports for one instance: filter, score, and break ties by name.

mod domains;
mod explain;
mod filter;
mod neighbours;
mod placer;
mod ports;
mod repulsion;
pub mod reservations;
mod score;
mod selector;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use drover_api::NodeSpec;
use foldhash::HashMap;

use self::{explain::Rejection, placer::Placer};
pub use self::{filter::Suitability, placer::Search};
use crate::{
    Settings,
    object::{AssignedPort, Key, Machine, Needs, NodeName, TemplateHash, Usage},
    reconcile::{GroupContext, InstanceId, InstanceView},
    spec::TaskGroup,
    world::{AdmittedPod, GroupId, Link, PodView},
};

/// What is particular to one instance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// Picks the dynamic ports.
    pub seed: usize,
    /// Nodes on which it has failed, the most recent last. They are used only if nothing else fits.
    pub avoid: Vec<NodeName>,
    pub only: Option<NodeName>,
    pub except: Option<NodeName>,
    /// The pod that it takes over from.
    pub replacing: Option<Key>,
    /// That pod stops first, so its room is free.
    pub goes_first: bool,
    /// The spares whose room counts as free. It needs `only`.
    pub without: Option<WithoutSpares>,
    /// Other pods whose room counts as free. It needs `only`.
    pub without_pods: Vec<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WithoutSpares {
    Spent,
    All,
}

impl Request {
    pub fn beside(old: &PodView) -> Self {
        Self { replacing: Some(old.meta.key.clone()), ..Self::default() }
    }

    pub fn instead_of(old: &PodView) -> Self {
        Self { goes_first: true, ..Self::beside(old) }
    }
}

#[derive(Clone, Debug)]
pub struct Placement<'a> {
    pub node: NodeName,
    pub machine: &'a Machine,
    pub settings: &'a NodeSpec,
    pub ports: BTreeMap<String, AssignedPort>,
}

/// Room that a Job has given to a pod which the world does not show yet.
#[derive(Debug)]
struct Hold {
    group: GroupId,
    instance: InstanceId,
    purpose: HoldFor,
    needs: Needs,
}

/// An instance can have both at once: a pod of the stable version on its way, and a preemption for the new one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum HoldFor {
    Pod,
    /// It lasts only while the group's other preemptions are chosen.
    Preemption,
}

type Holds = HashMap<NodeName, Vec<Hold>>;

/// What one Job has learnt about where its pods can go, and the room that it holds.
#[derive(Debug, Default)]
pub struct Placers {
    /// By group and template, and by whether admission is taken into account.
    placers: BTreeMap<(GroupId, TemplateHash, bool), Box<Placer>>,
    holds: Holds,
    holders: BTreeMap<(GroupId, InstanceId), (TemplateHash, NodeName)>,
    /// The templates for which this pass has asked for a dry run.
    pub asked: BTreeSet<(GroupId, TemplateHash)>,
    /// How many nodes have been looked at since this was last reset.
    pub effort: usize,
}

impl Placers {
    pub fn search<'p, 'a>(
        &'p mut self,
        group: &'a GroupContext<'a>,
        template: &'a TaskGroup,
    ) -> Search<'p, 'a> {
        self.search_with(group, template, group.cx.admitted(template))
    }

    /// As if admission changed nothing.
    pub fn search_as_written<'p, 'a>(
        &'p mut self,
        group: &'a GroupContext<'a>,
        template: &'a TaskGroup,
    ) -> Search<'p, 'a> {
        self.search_with(group, template, None)
    }

    fn search_with<'p, 'a>(
        &'p mut self,
        group: &'a GroupContext<'a>,
        template: &'a TaskGroup,
        admitted: Option<&'a AdmittedPod>,
    ) -> Search<'p, 'a> {
        let placer = self.placers.entry((group.id, template.hash.clone(), admitted.is_some())).or_default();
        Search::new(placer, &self.holds, &mut self.effort, group, template, admitted)
    }

    /// Notes that the instance has been given a place, until it is [released](Self::release).
    pub fn hold(
        &mut self,
        instance: &InstanceView,
        template: &TaskGroup,
        placement: &Placement,
        takes_room: bool,
    ) {
        let holder = (instance.group.id, instance.id.clone());
        self.holders.insert(holder, (template.hash.clone(), placement.node.clone()));
        if takes_room {
            self.take_room(instance, template, placement, HoldFor::Pod);
        }
    }

    /// Returns the node that the instance had been given.
    pub fn release(&mut self, group: GroupId, id: &InstanceId) -> Option<NodeName> {
        let (_, node) = self.holders.remove(&(group, id.clone()))?;
        self.give_room_back(group, id, &node, HoldFor::Pod);
        Some(node)
    }

    pub fn take_room(
        &mut self,
        instance: &InstanceView,
        template: &TaskGroup,
        placement: &Placement,
        purpose: HoldFor,
    ) {
        let mut needs = needs_of(template, instance.cx.admitted(template));
        needs.ports.extend(placement.ports.values().flat_map(AssignedPort::host_ports));
        let hold = Hold { group: instance.group.id, instance: instance.id.clone(), purpose, needs };
        self.holds.entry(placement.node.clone()).or_default().push(hold);
        self.placers.values_mut().for_each(|placer| placer.stale.push(placement.node.clone()));
    }

    pub fn give_room_back(&mut self, group: GroupId, id: &InstanceId, node: &NodeName, purpose: HoldFor) {
        let Some(holds) = self.holds.get_mut(node) else { return };
        holds.retain(|hold| (hold.group, &hold.instance, hold.purpose) != (group, id, purpose));
        if holds.is_empty() {
            self.holds.remove(node);
        }
        self.placers.values_mut().for_each(|placer| placer.stale.push(node.clone()));
    }

    pub fn is_pod_on_its_way(&self, group: &GroupContext, template: &TaskGroup) -> bool {
        let is_ours = |pod: &PodView| {
            pod.owner.as_ref() == Some(&group.cx.owner)
                && pod.instance.as_ref().is_some_and(|instance| {
                    instance.group == group.name && instance.template == template.hash
                })
        };
        self.holders.iter().any(|((holder, _), (hash, _))| *holder == group.id && *hash == template.hash)
            || group.cx.world.pods.linked(Link::Assumed).any(is_ours)
    }

    pub fn forget_all(&mut self) {
        self.placers.clear();
    }

    /// For a group with nothing left to place. What took a look at every node is kept for its next failover, if
    /// that is little beside its own size.
    pub fn forget_idle(&mut self, group: &GroupContext) {
        self.placers
            .retain(|(owner, ..), placer| *owner != group.id || placer.is_worth_keeping(group.wanted()));
    }
}

/// The template's needs, as admission changes them.
fn needs_of(template: &TaskGroup, admitted: Option<&AdmittedPod>) -> Needs {
    let mut needs = template.needs.clone();
    if let Some(admitted) = admitted {
        needs.adopt(&admitted.needs);
    }
    needs
}

/// The ports that an instance could have on an empty node that has every network.
pub fn sample_ports(template: &TaskGroup, settings: &Settings) -> BTreeMap<String, AssignedPort> {
    let mut node = NodeSpec::default();
    for name in &template.rules.host_networks {
        node.host_networks.insert(name.clone(), Ipv4Addr::LOCALHOST.into());
    }
    ports::assign(template, &Usage::default(), &node, &settings.dynamic_ports, 0).unwrap_or_default()
}
