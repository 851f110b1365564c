//! Chooses a node and host ports for one instance: filter, score, and break ties by name.

mod census;
mod explain;
mod filter;
mod neighbours;
mod ports;
pub mod rules;
mod score;
mod selector;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap};

pub use self::explain::Explanation;
use self::{
    census::{Census, Residents},
    explain::Rejection,
    neighbours::Neighbours,
    rules::Site,
    score::Score,
};
use super::{
    Settings,
    job::Blueprint,
    world::{AssignedPort, HostPort, Machine, NodeName, Owner, PodView, Usage, World},
};
use crate::api::{NodeSpec, quantity::Amount};

/// What one Job's plan has placed so far, on top of the world.
#[derive(Debug, Default)]
pub struct Ledger {
    usage: BTreeMap<NodeName, Usage>,
    residents: Residents,
}

impl Ledger {
    pub fn new(world: &World, owner: &Owner) -> Self {
        Self { usage: BTreeMap::new(), residents: Residents::of(world, owner) }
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

/// What a node is to a group, room aside.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Welcome {
    Open,
    /// It takes no new pod now, but one that is there belongs there.
    Closed,
    /// The group's constraints or selectors rule it out.
    Unsuited,
}

struct Candidate<'a> {
    site: Site<'a>,
    fixed: Score,
}

/// Places the instances of one group and template. Making one looks at every node, once.
pub struct Placer<'a> {
    world: &'a World,
    settings: &'a Settings,
    blueprint: &'a Blueprint,
    candidates: BTreeMap<NodeName, Candidate<'a>>,
    rejected: BTreeMap<NodeName, (Rejection, Welcome)>,
    neighbours: Neighbours<'a>,
}

impl<'a> Placer<'a> {
    pub fn new(world: &'a World, settings: &'a Settings, owner: &'a Owner, blueprint: &'a Blueprint) -> Self {
        let template = &blueprint.group.template.spec;
        let claims = blueprint.volume_claims(&owner.job).filter_map(|key| world.volume_claims.get(&key));
        let volumes = claims.filter_map(|claim| world.volumes.get(claim.volume.as_ref()?));
        let reach: Vec<_> = volumes.filter_map(|volume| volume.reachable_from.as_ref()).collect();

        let (mut candidates, mut rejected) = (BTreeMap::new(), BTreeMap::new());
        for machine in world.machines.iter() {
            let name = machine.meta.key.node_name();
            let suited = filter::suits(machine, template, &reach)
                .and_then(|()| Site::of(world, &name).map_or(Ok(()), |site| blueprint.rules.admit(site)));
            let welcome = if suited.is_ok() { Welcome::Closed } else { Welcome::Unsuited };
            let open = filter::open(machine, world.node(&name));
            match open
                .and_then(|settings| suited.and(filter::tolerated(machine, template)).map(|()| settings))
            {
                Ok(settings) => {
                    let site = Site { machine, settings };
                    let fixed = score::fixed(machine, template).with(blueprint.rules.attraction(site));
                    candidates.insert(name, Candidate { site, fixed });
                }
                Err(rejection) => rejected.extend([(name, (rejection, welcome))]),
            }
        }
        let machines: Vec<_> = candidates.values().map(|candidate| candidate.site.machine).collect();
        let neighbours = Neighbours::new(world, owner, blueprint, &machines);
        Self { world, settings, blueprint, candidates, rejected, neighbours }
    }

    pub fn open_nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.candidates.keys()
    }

    /// Why the other nodes are not open.
    pub fn closed_nodes(&self) -> Explanation {
        let mut explanation = Explanation::default();
        for (name, (rejection, _)) in &self.rejected {
            explanation.add(name, rejection.clone(), Amount::default());
        }
        explanation
    }

    pub fn welcome(&self, node: &NodeName) -> Welcome {
        match self.rejected.get(node) {
            Some((_, welcome)) => *welcome,
            None if self.candidates.contains_key(node) => Welcome::Open,
            None => Welcome::Closed,
        }
    }

    /// The best node for one of `count` instances. It is not taken until it is [booked](Self::book).
    pub fn choose(
        &self,
        ledger: &Ledger,
        count: u16,
        request: Request,
    ) -> Result<Placement<'a>, Explanation> {
        let sites = self.candidates.values().map(|candidate| candidate.site);
        let group = (self.blueprint.group.name.as_str(), &self.blueprint.rules);
        let census = Census::new(self.world, &ledger.residents, group, sites, request);
        let mut explanation = Explanation::default();
        let mut ranked = Vec::new();
        for (name, candidate) in allowed(&self.candidates, request) {
            match self.score(name, candidate, &self.usage(ledger, name, request), &census, (count, request)) {
                Ok(score) => ranked.push((
                    request.avoid.iter().rposition(|it| it == name),
                    score,
                    name,
                    candidate.site,
                )),
                Err((rejection, free)) => explanation.add(name, rejection, free),
            }
        }
        // The sort is stable and candidates are in name order. Ports are costly to find, so they come last.
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        for (_, _, name, Site { machine, settings }) in ranked {
            let (usage, reserved) = (self.usage(ledger, name, request), &settings.reserved_ports.0);
            match ports::assign(self.blueprint, &usage, reserved, &self.settings.dynamic_ports, request.seed)
            {
                Ok(ports) => return Ok(Placement { node: name.clone(), machine, settings, ports }),
                Err(rejection) => explanation.add(name, rejection, Amount::default()),
            }
        }
        for (name, (rejection, _)) in allowed(&self.rejected, request) {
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
        ledger.usage.entry(placement.node.clone()).or_insert_with(known).add(&needs);
        ledger.residents.add(&placement.node, &self.blueprint.group.name);
        self.neighbours.book(placement.machine);
    }

    /// Whether anti-affinity keeps a new pod off `node` for as long as `pod` exists.
    pub fn is_barred_by(&self, node: &NodeName, pod: &PodView) -> bool {
        self.world.machine(node).is_some_and(|machine| self.neighbours.is_barred_by(machine, pod))
    }

    fn usage<'l>(&'l self, ledger: &'l Ledger, node: &NodeName, request: Request) -> Cow<'l, Usage> {
        let mut usage = ledger
            .usage
            .get(node)
            .or_else(|| self.world.usage(node))
            .map_or_else(Cow::default, Cow::Borrowed);
        if let Some(pod) = request.replacing.filter(|pod| request.goes_first && pod.occupies() == Some(node))
        {
            usage.to_mut().remove(&pod.needs);
        }
        usage
    }

    fn score(
        &self,
        name: &NodeName,
        &Candidate { site, fixed }: &Candidate<'a>,
        usage: &Usage,
        census: &Census,
        (count, request): (u16, Request),
    ) -> Result<f64, (Rejection, Amount)> {
        let (machine, asked) = (site.machine, &self.blueprint.needs.resources);
        let company = census
            .admit(site)
            .and_then(|()| self.neighbours.judge(machine, request.replacing, request.goes_first));
        let company = company.map_err(|rejection| (rejection, Amount::default()))?;
        for (resource, amount) in asked.iter() {
            let free = machine.facts.allocatable.get(resource).minus(usage.resources.get(resource));
            if amount > free {
                return Err((Rejection::Short { resource: resource.to_owned(), asked: amount }, free));
            }
        }
        let score = (fixed.with(company).with(census.spread(site, count)))
            .with(Some(score::packing(self.blueprint.rules.algorithm, machine, &usage.resources, asked)))
            .with(score::crowding(census.peers(name), count));
        Ok(score.mean())
    }
}

fn allowed<'m, T>(
    nodes: &'m BTreeMap<NodeName, T>,
    request: Request<'m>,
) -> impl Iterator<Item = (&'m NodeName, &'m T)> {
    let range = request
        .only
        .map_or_else(|| nodes.range::<NodeName, _>(..), |only| nodes.range::<NodeName, _>(only..=only));
    range.filter(move |(name, _)| request.except != Some(name))
}
