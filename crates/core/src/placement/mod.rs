//! Chooses a node and host ports for one instance: filter, score, and break ties by name.

mod census;
mod explain;
mod filter;
mod ledger;
mod neighbours;
mod ports;
mod repulsion;
mod score;
mod selector;
mod shortlist;

use std::{borrow::Cow, cell::OnceCell, collections::BTreeMap, net::Ipv4Addr};

use drover_api::{NodeSpec, Ranges, quantity::Amount};

use self::{
    census::Census,
    explain::Rejection,
    filter::{Candidate, Filter},
    neighbours::Neighbours,
    score::Fit,
    shortlist::{Candidates, SAMPLE, Shortlist},
};
pub use self::{explain::Explanation, filter::Welcome, ledger::Ledger};
use crate::{
    Settings,
    object::{AssignedPort, Machine, Needs, NodeName, Owner, Usage, names::Digest},
    spec::{TaskGroup, rules::Site},
    world::{AdmittedPod, Link, PodView, World},
};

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

impl Request<'_> {
    /// Whether any other instance of the group would be given the same node.
    fn is_ordinary(&self) -> bool {
        self.avoid.is_empty() && self.only.is_none() && self.except.is_none() && self.replacing.is_none()
    }
}

#[derive(Clone, Debug)]
pub struct Placement<'a> {
    pub node: NodeName,
    pub machine: &'a Machine,
    pub settings: &'a NodeSpec,
    pub ports: BTreeMap<String, AssignedPort>,
}

type Verdict<'a> = (&'a Machine, Result<Candidate<'a>, Rejection>);

/// Places the `count` instances of one group and template.
pub struct Placer<'a> {
    world: &'a World,
    settings: &'a Settings,
    owner: &'a Owner,
    task_group: &'a TaskGroup,
    count: u16,
    /// The template's, as admission changes them.
    needs: Needs,
    /// The pods for which a scheduler is making room, and which ours must not take it from.
    nominated: Vec<&'a PodView>,
    filter: Filter<'a>,
    /// Of every node, in the order of names. Most placements do without.
    verdicts: OnceCell<Vec<Verdict<'a>>>,
    neighbours: Neighbours<'a>,
    shortlist: Option<Shortlist<'a>>,
}

/// The ports that an instance could have on an empty node that has every network.
pub fn sample_ports(task_group: &TaskGroup, settings: &Settings) -> BTreeMap<String, AssignedPort> {
    let mut node = NodeSpec::default();
    for name in &task_group.rules.host_networks {
        node.host_networks.insert(name.clone(), Ipv4Addr::LOCALHOST.into());
    }
    ports::assign(task_group, &Usage::default(), &node, &settings.dynamic_ports, 0).unwrap_or_default()
}

impl<'a> Placer<'a> {
    /// Without an `admitted` pod, the template is taken as it is written.
    pub fn new(
        world: &'a World,
        settings: &'a Settings,
        owner: &'a Owner,
        (task_group, count): (&'a TaskGroup, u16),
        admitted: Option<&'a AdmittedPod>,
    ) -> Self {
        let filter = Filter::new(world, &owner.job, task_group, admitted);
        let open = || world.machines.iter().filter(|machine| filter.judge(0, machine).is_ok());
        let neighbours = Neighbours::new(world, owner, task_group, admitted, open);
        let mut needs = task_group.needs.clone();
        if let Some(admitted) = admitted {
            needs.adopt(&admitted.needs);
        }
        // As in kube-scheduler, only a pod of higher priority may take the room of a nominated one.
        let priority =
            admitted.and_then(|pod| pod.spec.priority).unwrap_or_else(|| world.priority(task_group));
        let nominated = world
            .pods
            .linked(Link::Nominated)
            .filter(|pod| pod.priority >= priority && !pod.has_ended())
            .collect();
        let verdicts = OnceCell::new();
        Self {
            world,
            settings,
            owner,
            task_group,
            count,
            needs,
            nominated,
            filter,
            verdicts,
            neighbours,
            shortlist: None,
        }
    }

    pub fn open_nodes(&self) -> impl Iterator<Item = NodeName> {
        self.candidates().map(|candidate| candidate.site.name())
    }

    /// Why the other nodes are not open.
    pub fn closed_nodes(&self) -> Explanation {
        let mut explanation = Explanation::default();
        for (machine, verdict) in self.verdicts() {
            if let Err(rejection) = verdict {
                explanation.add(&machine.meta.key.node_name(), rejection.clone(), Amount::default());
            }
        }
        explanation
    }

    pub fn welcome(&self, node: &NodeName) -> Welcome {
        self.world.machine(node).map_or(Welcome::Closed, |machine| self.filter.welcome(machine))
    }

    /// The node for one instance. It is not taken until it is [booked](Self::book). The shortlist only
    /// ever says yes: that no node fits is said after a look at each.
    pub fn choose(&mut self, ledger: &Ledger, request: Request) -> Result<Placement<'a>, Explanation> {
        let is_ordinary = request.is_ordinary() && self.neighbours.is_empty();
        let listed = is_ordinary.then(|| self.best_listed(ledger)).flatten();
        let placement = listed.and_then(|best| self.with_ports(ledger, best.site, request).ok());
        placement.map_or_else(|| self.best_of_all(ledger, request), Ok)
    }

    pub fn book(&mut self, ledger: &mut Ledger, placement: &Placement<'a>) {
        let mut needs = self.needs.clone();
        needs.ports.extend(placement.ports.values().flat_map(AssignedPort::host_ports));
        needs.ports.sort_unstable();
        needs.ports.dedup();
        let shortlist = self.current_shortlist(ledger);
        ledger.book(self.world, (self.owner, &self.task_group.spec.name), &placement.node, &needs);
        self.shortlist =
            shortlist.and_then(|list| list.book(placement.machine, |it| self.ordinary_fit(ledger, it)));
        self.neighbours.book(placement.machine);
    }

    /// Whether anti-affinity keeps a new pod off `node` for as long as `pod` exists.
    pub fn is_barred_by(&self, node: &NodeName, pod: &PodView) -> bool {
        self.world.machine(node).is_some_and(|machine| self.neighbours.is_barred_by(machine, pod))
    }

    fn verdicts(&self) -> &[Verdict<'a>] {
        let judge = |(position, machine)| (machine, self.filter.judge(position, machine));
        self.verdicts.get_or_init(|| self.world.machines.iter().enumerate().map(judge).collect())
    }

    fn candidates(&self) -> impl Iterator<Item = Candidate<'a>> {
        self.verdicts().iter().filter_map(|(_, verdict)| verdict.as_ref().ok().copied())
    }

    /// It is out of date once the placer of another template has booked.
    fn current_shortlist(&mut self, ledger: &Ledger) -> Option<Shortlist<'a>> {
        self.shortlist.take().filter(|list| list.bookings == ledger.bookings())
    }

    fn best_listed(&mut self, ledger: &Ledger) -> Option<Candidate<'a>> {
        let mut shortlist = self.current_shortlist(ledger).unwrap_or_else(|| {
            // A sample could miss the few nodes that a preference is about.
            let has_preferences =
                self.task_group.rules.has_preferences() || !self.filter.preferences().is_empty();
            let (nodes, wanted): (Candidates, _) = match has_preferences {
                true => (Box::new(Vec::from_iter(self.candidates()).into_iter()), usize::MAX),
                false => (self.round_trip(ledger), SAMPLE),
            };
            Shortlist::new(nodes, wanted, self.census(ledger, Request::default()), ledger.bookings())
        });
        let best = shortlist.best(self.count, |it| self.ordinary_fit(ledger, it));
        self.shortlist = Some(shortlist);
        best
    }

    /// All open nodes, from a start that differs between groups and moves as a group grows.
    fn round_trip(&self, ledger: &Ledger) -> Candidates<'a> {
        let (machines, group) = (&self.world.machines, self.task_group.spec.name.as_str());
        let size: u32 = ledger.residents(self.world, self.owner).counts(Some(group)).map(|it| it.1).sum();
        let draw = Digest::of(&[&self.owner.uid, group, &size.to_string()]).number();
        let (start, filter) = (draw.checked_rem(machines.len()).unwrap_or(0), self.filter.clone());
        let nodes = machines.iter().enumerate().skip(start).chain(machines.iter().enumerate().take(start));
        Box::new(nodes.filter_map(move |(position, machine)| filter.judge(position, machine).ok()))
    }

    fn best_of_all(&self, ledger: &Ledger, request: Request) -> Result<Placement<'a>, Explanation> {
        let only = request.only.map(|name| self.world.machine(name).map(|it| (it, self.filter.judge(0, it))));
        let verdicts = only.as_ref().map_or_else(|| self.verdicts(), Option::as_slice);
        let census = self.census(ledger, request);
        let mut explanation = Explanation::default();
        let mut ranked = Vec::new();
        for (machine, verdict) in verdicts {
            let name = machine.meta.key.node_name();
            if request.except == Some(&name) {
                continue;
            }
            let scored = verdict.clone().map_err(|it| (it, Amount::default()));
            match scored.and_then(|it| Ok((self.score(ledger, it, &census, request)?, it.site))) {
                Ok((score, site)) => {
                    ranked.push((request.avoid.iter().rposition(|it| *it == name), score, site));
                }
                Err((rejection, free)) => explanation.add(&name, rejection, free),
            }
        }
        // The sort is stable and nodes are in name order. Ports are costly to find, so they come last.
        ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        for (_, _, site) in ranked {
            match self.with_ports(ledger, site, request) {
                Ok(placement) => return Ok(placement),
                Err(rejection) => explanation.add(&site.name(), rejection, Amount::default()),
            }
        }
        Err(explanation)
    }

    fn with_ports(
        &self,
        ledger: &Ledger,
        site: Site<'a>,
        request: Request,
    ) -> Result<Placement<'a>, Rejection> {
        let (node, Site { machine, settings }) = (site.name(), site);
        let usage = self.usage(ledger, &node, request);
        self.check_admitted_ports(&usage, &settings.reserved_ports.0)?;
        let ports =
            ports::assign(self.task_group, &usage, settings, &self.settings.dynamic_ports, request.seed)?;
        Ok(Placement { node, machine, settings, ports })
    }

    /// An injected container may bring host ports of its own.
    fn check_admitted_ports(&self, usage: &Usage, reserved: &Ranges) -> Result<(), Rejection> {
        for &port in self.needs.ports.iter().skip(self.task_group.needs.ports.len()) {
            if reserved.contains(port.number) {
                return Err(Rejection::PortReserved(port.number));
            }
            if usage.holds(port) {
                return Err(Rejection::PortTaken(port));
            }
        }
        Ok(())
    }

    fn census(&self, ledger: &Ledger, request: Request) -> Census<'a> {
        let group = (self.task_group.spec.name.as_str(), &self.task_group.rules);
        let (residents, open) =
            (ledger.residents(self.world, self.owner), || self.candidates().map(|it| it.site));
        Census::new(self.world, residents, group, open, (self.leaving(request), request.goes_first))
    }

    /// The node of the pod that is being replaced, if that pod is counted there.
    fn leaving<'r>(&self, request: Request<'r>) -> Option<&'r NodeName> {
        request.replacing.filter(|pod| ledger::is_resident(self.world, pod))?.node.as_ref()
    }

    fn usage<'l>(&'l self, ledger: &'l Ledger, node: &NodeName, request: Request) -> Cow<'l, Usage> {
        let mut usage = ledger.usage(self.world, node).map_or_else(Cow::default, Cow::Borrowed);
        if let Some(pod) = request.replacing.filter(|pod| request.goes_first && pod.occupies() == Some(node))
        {
            usage.to_mut().remove(&pod.needs);
        }
        for pod in self.nominated.iter().filter(|pod| pod.nominated.as_ref() == Some(node)) {
            usage.to_mut().add(&pod.needs);
        }
        usage
    }

    fn score(
        &self,
        ledger: &Ledger,
        candidate: Candidate<'a>,
        census: &Census,
        request: Request,
    ) -> Result<f64, (Rejection, Amount)> {
        let site = candidate.site;
        let company = census
            .admit(site)
            .and_then(|()| self.neighbours.judge(site.machine, request.replacing, request.goes_first));
        let company = company.map_err(|rejection| (rejection, Amount::default()))?;
        let fit = self.fit(ledger, candidate, &self.usage(ledger, &site.name(), request), request)?;
        Ok(fit.score(company, census.spread(site, self.count)).mean())
    }

    fn ordinary_fit(&self, ledger: &Ledger, candidate: Candidate) -> Option<Fit> {
        let usage = self.usage(ledger, &candidate.site.name(), Request::default());
        ports::check_fixed(self.task_group, &usage, &candidate.site.settings.reserved_ports.0).ok()?;
        self.check_admitted_ports(&usage, &candidate.site.settings.reserved_ports.0).ok()?;
        self.fit(ledger, candidate, &usage, Request::default()).ok()
    }

    /// A rejection comes with what the node has left of the resource that it is short of.
    fn fit(
        &self,
        ledger: &Ledger,
        Candidate { site, fixed, .. }: Candidate,
        usage: &Usage,
        request: Request,
    ) -> Result<Fit, (Rejection, Amount)> {
        let (machine, name, asked) = (site.machine, site.name(), &self.needs.resources);
        for (resource, amount) in asked.iter() {
            let free = machine.facts.allocatable.get(resource).minus(usage.resources.get(resource));
            if amount > free {
                return Err((Rejection::Short { resource: resource.to_owned(), asked: amount }, free));
            }
        }
        let peers = ledger.residents(self.world, self.owner).on(&name, &self.task_group.spec.name);
        let peers = peers.saturating_sub((self.leaving(request) == Some(&name)).into());
        let packing = score::packing(self.task_group.rules.algorithm, machine, &usage.resources, asked);
        Ok(Fit { fixed, packing, crowding: score::crowding(peers, self.count) })
    }
}
