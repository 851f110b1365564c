//! Chooses a node and host ports for one instance: filter, score, and break ties by name.

mod explain;
mod filter;
mod neighbours;
mod ports;
mod score;
mod selector;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap};

pub use self::explain::Explanation;
use self::{explain::Rejection, neighbours::Neighbours, score::Score};
use super::{
    Settings,
    job::Blueprint,
    world::{AssignedPort, HostPort, Link, Machine, NodeName, Owner, PodView, Usage, World},
};
use crate::api::{NodeSpec, quantity::Amount};

/// The usage of the nodes on which this plan has already placed something.
#[derive(Debug, Default)]
pub struct Ledger(BTreeMap<NodeName, Usage>);

impl Ledger {
    fn usage<'a>(&'a self, world: &'a World, node: &NodeName) -> Cow<'a, Usage> {
        self.0.get(node).or_else(|| world.usage(node)).map_or_else(Cow::default, Cow::Borrowed)
    }
}

/// What is particular to one instance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// Picks the dynamic ports.
    pub seed: usize,
    /// Nodes on which it has failed, the most recent last. They are used only if nothing else fits.
    pub avoid: &'a [NodeName],
    pub only: Option<&'a NodeName>,
    pub except: Option<&'a NodeName>,
    /// The pod that it takes over from.
    pub replacing: Option<&'a PodView>,
    /// That pod stops first, so its room is free.
    pub goes_first: bool,
}

#[derive(Clone, Debug)]
pub struct Placement<'a> {
    pub node: NodeName,
    pub machine: &'a Machine,
    pub settings: &'a NodeSpec,
    pub ports: BTreeMap<String, AssignedPort>,
}

struct Candidate<'a> {
    name: NodeName,
    machine: &'a Machine,
    settings: &'a NodeSpec,
    fixed: Score,
    /// Instances of the same group that are there.
    peers: u32,
}

/// Places the instances of one group and template. Making one looks at every node, once.
pub struct Placer<'a> {
    world: &'a World,
    settings: &'a Settings,
    blueprint: &'a Blueprint,
    count: u16,
    candidates: Vec<Candidate<'a>>,
    rejected: Vec<(NodeName, Rejection)>,
    neighbours: Neighbours<'a>,
}

impl<'a> Placer<'a> {
    pub fn new(
        world: &'a World,
        settings: &'a Settings,
        owner: &'a Owner,
        blueprint: &'a Blueprint,
        count: u16,
    ) -> Self {
        let template = &blueprint.group.template.spec;
        let claims = blueprint.volume_claims(&owner.job).filter_map(|key| world.volume_claims.get(&key));
        let volumes = claims.filter_map(|claim| world.volumes.get(claim.volume.as_ref()?));
        let reach: Vec<_> = volumes.filter_map(|volume| volume.reachable_from.as_ref()).collect();

        let mut peers = BTreeMap::<_, u32>::new();
        for pod in world.pods.linked(Link::Owner(owner.clone())).filter(|pod| !pod.meta.deleting) {
            if pod.instance.as_ref().is_some_and(|instance| instance.group == blueprint.group.name) {
                *peers.entry(pod.occupies()).or_default() += 1;
            }
        }
        let (mut candidates, mut rejected) = (Vec::new(), Vec::new());
        for machine in world.machines.iter() {
            let name = machine.meta.key.node_name();
            let open = filter::suits(machine, template, &reach);
            match filter::open(machine, world.node(&name)).and_then(|settings| open.map(|()| settings)) {
                Ok(settings) => {
                    let peers = peers.get(&Some(&name)).copied().unwrap_or(0);
                    candidates.push(Candidate {
                        name,
                        machine,
                        settings,
                        fixed: score::fixed(machine, template),
                        peers,
                    });
                }
                Err(rejection) => rejected.push((name, rejection)),
            }
        }
        let machines: Vec<_> = candidates.iter().map(|candidate| candidate.machine).collect();
        let neighbours = Neighbours::new(world, owner, blueprint, &machines);
        Self { world, settings, blueprint, count, candidates, rejected, neighbours }
    }

    /// The best node for the request. It is not taken until it is [booked](Self::book).
    pub fn choose(&self, ledger: &Ledger, request: Request) -> Result<Placement<'a>, Explanation> {
        let allowed = |name| request.only.is_none_or(|only| only == name) && request.except != Some(name);
        let mut explanation = Explanation::default();
        let mut ranked = Vec::new();
        for candidate in self.candidates.iter().filter(|candidate| allowed(&candidate.name)) {
            match self.score(candidate, &self.usage(ledger, candidate, request), request) {
                Ok(score) => {
                    let failed = request.avoid.iter().rposition(|name| *name == candidate.name);
                    ranked.push((failed, score, candidate));
                }
                Err((rejection, free)) => explanation.add(&candidate.name, rejection, free),
            }
        }
        // The sort is stable and candidates are in name order. Ports are costly to find, so they come last.
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        for (_, _, candidate @ &Candidate { machine, settings, .. }) in ranked {
            let (usage, reserved) = (self.usage(ledger, candidate, request), &settings.reserved_ports.0);
            match ports::assign(self.blueprint, &usage, reserved, &self.settings.dynamic_ports, request.seed)
            {
                Ok(ports) => return Ok(Placement { node: candidate.name.clone(), machine, settings, ports }),
                Err(rejection) => explanation.add(&candidate.name, rejection, Amount::default()),
            }
        }
        for (name, rejection) in self.rejected.iter().filter(|(name, _)| allowed(name)) {
            explanation.add(name, rejection.clone(), Amount::default());
        }
        Err(explanation)
    }

    pub fn book(&mut self, ledger: &mut Ledger, placement: &Placement<'a>) {
        let mut needs = self.blueprint.needs.clone();
        let assigned = placement.ports.values();
        needs
            .ports
            .extend(assigned.filter_map(|it| Some(HostPort { number: it.host?, protocol: it.protocol })));
        needs.ports.sort_unstable();
        needs.ports.dedup();
        let known = || self.world.usage(&placement.node).cloned().unwrap_or_default();
        ledger.0.entry(placement.node.clone()).or_insert_with(known).add(&needs);
        self.neighbours.book(placement.machine);
        if let Some(candidate) = self.candidates.iter_mut().find(|candidate| candidate.name == placement.node)
        {
            candidate.peers += 1;
        }
    }

    /// Whether anti-affinity keeps a new pod off `node` for as long as `pod` exists.
    pub fn is_barred_by(&self, node: &NodeName, pod: &PodView) -> bool {
        self.world.machine(node).is_some_and(|machine| self.neighbours.is_barred_by(machine, pod))
    }

    fn usage<'l>(&'l self, ledger: &'l Ledger, candidate: &Candidate, request: Request) -> Cow<'l, Usage> {
        let mut usage = ledger.usage(self.world, &candidate.name);
        if let Some(pod) =
            request.replacing.filter(|pod| request.goes_first && pod.occupies() == Some(&candidate.name))
        {
            usage.to_mut().remove(&pod.needs);
        }
        usage
    }

    fn score(
        &self,
        candidate: &Candidate<'a>,
        usage: &Usage,
        request: Request,
    ) -> Result<f64, (Rejection, Amount)> {
        let (machine, asked) = (candidate.machine, &self.blueprint.needs.resources);
        for (resource, amount) in asked.iter() {
            let free = machine.facts.allocatable.get(resource).minus(usage.resources.get(resource));
            if amount > free {
                return Err((Rejection::Short { resource: resource.to_owned(), asked: amount }, free));
            }
        }
        let company = self.neighbours.judge(machine, request.replacing, request.goes_first);
        let company = company.map_err(|rejection| (rejection, Amount::default()))?;
        let leaves = request.replacing.is_some_and(|pod| pod.occupies() == Some(&candidate.name));
        let score = (candidate.fixed.with(company))
            .with(Some(score::packing(machine, &usage.resources, asked)))
            .with(score::crowding(candidate.peers.saturating_sub(leaves.into()), self.count));
        Ok(score.mean())
    }
}
