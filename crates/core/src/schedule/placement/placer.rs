//! Keeps the nodes that have room for one template in order of score, from one placement to the next.
//!
//! A node is judged again only when something on it has changed. The rules that count pods by domain can only
//! add so much to a score, so the search stops at the first node that could not beat the best so far.

use std::{borrow::Cow, cmp::Ordering, collections::BTreeMap};

use drover_api::quantity::Amount;
use foldhash::HashMap;

use super::{
    Holds, Placement, Rejection, Request, Suitability, WithoutSpares,
    domains::{Counters, Tallies},
    explain::Explanation,
    filter::Filter,
    needs_of, ports,
    repulsion::Repulsion,
    reservations,
    score::{self, Fit},
};
use crate::{
    object::{Key, Machine, Needs, NodeName, Usage, names::Digest},
    reconcile::GroupContext,
    spec::{TaskGroup, rules::Site},
    world::{AdmittedPod, Link, PodView, World},
};

/// How many good nodes the first instance is chosen from. kube-scheduler stops at no fewer either.
const SAMPLE: usize = 100;
/// How many are added for each further instance. Without them, a large group would fill the sample.
const GROWTH: usize = 4;
/// How many known nodes can be scored for the effort of looking at one afresh.
const SCORES_PER_LOOK: usize = 8;

/// The better first, and of equals the first by name.
#[derive(Clone, Debug)]
struct Ranked(f64, NodeName);

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0).then_with(|| self.1.cmp(&other.1))
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}

#[derive(Debug, Default)]
pub struct Placer {
    /// The version of the world's room that it has caught up with. `None` until it is first used.
    version: Option<u64>,
    /// The nodes on which the Job's holds have changed since.
    pub stale: Vec<NodeName>,
    needs: Needs,
    repulsion: Repulsion,
    counters: Counters,
    /// The nodes found to have room, and with counters all others too: the number by which the counters know
    /// each, and its fit.
    seen: HashMap<NodeName, (usize, Option<Fit>)>,
    /// Those with room. A score is a mean, so only nodes with as many terms keep their order when one is added.
    ranked: BTreeMap<u32, BTreeMap<Ranked, (usize, Fit)>>,
    /// Where to go on looking. `None` once every node has been seen.
    next: Option<Key>,
    /// How many more nodes with room to find before choosing. Those with a penalty do not count.
    wanted: usize,
    needs_all: bool,
}

impl Placer {
    pub fn is_worth_keeping(&self, instances: u16) -> bool {
        self.needs_all && self.seen.len() <= 50 * usize::from(instances)
    }
}

/// A placer that has caught up with the world.
pub struct Search<'p, 'a> {
    placer: &'p mut Placer,
    holds: &'p Holds,
    effort: &'p mut usize,
    world: &'a World,
    group: &'a GroupContext<'a>,
    template: &'a TaskGroup,
    filter: Filter<'a>,
    /// The pods for which a scheduler is making room, and which ours must not take it from.
    nominated: Vec<&'a PodView>,
}

impl<'p, 'a> Search<'p, 'a> {
    pub(super) fn new(
        placer: &'p mut Placer,
        holds: &'p Holds,
        effort: &'p mut usize,
        group: &'a GroupContext<'a>,
        template: &'a TaskGroup,
        admitted: Option<&'a AdmittedPod>,
    ) -> Self {
        let world = group.cx.world;
        // As in kube-scheduler, only a pod of higher priority may take the room of a nominated one.
        let priority = || world.admitted_priority(template, admitted);
        let nominated = world
            .pods
            .linked(Link::Nominated)
            .filter(|pod| pod.priority >= priority() && !pod.has_ended())
            .collect();
        let filter = Filter::new(world, &group.cx.owner.job, template, admitted);
        let mut search = Self { placer, holds, effort, world, group, template, filter, nominated };
        if !search.catch_up() {
            search.start_afresh(admitted);
        }
        search.placer.version = Some(world.room.version);
        search
    }

    /// Returns whether what the placer knew could be brought up to date.
    fn catch_up(&mut self) -> bool {
        let world = self.world;
        let Some(version) = self.placer.version.filter(|&version| version >= world.room.all_changed_at)
        else {
            return false;
        };
        let stale = std::mem::take(&mut self.placer.stale);
        for node in world
            .room
            .changed_since(version)
            .chain(stale.iter().filter(|node| !world.room.has_changed_since(node, version)))
        {
            if !self.placer.repulsion.still_holds(self.group, self.template, node) {
                return false;
            }
            if self.placer.next.is_none() || self.placer.seen.contains_key(node) {
                self.look_at(node, world.machine(node));
            }
        }
        true
    }

    fn start_afresh(&mut self, admitted: Option<&AdmittedPod>) {
        let (group, template, machines) = (self.group, self.template, &self.world.machines);
        let counters = Counters::new(group, template, admitted);
        // A sample could miss the few nodes that a preference is about, and a count needs all.
        let needs_all =
            !counters.is_empty() || template.rules.has_affinities() || !self.filter.preferences().is_empty();
        // The sample starts at a node that differs between groups, and moves as a Job grows.
        let size = self.world.pods.count(&Link::Owner(group.cx.owner.clone()));
        let draw = Digest::of(&[&group.cx.owner.uid, group.name, &size.to_string()]).number();
        *self.placer = Placer {
            needs: needs_of(template, admitted),
            repulsion: Repulsion::new(group, template),
            counters,
            next: machines.nth_key(draw.checked_rem(machines.len()).unwrap_or(0)).cloned(),
            wanted: if needs_all { usize::MAX } else { SAMPLE },
            needs_all,
            ..Placer::default()
        };
        if !self.placer.counters.is_empty() {
            self.look_further();
        }
    }

    fn look_further(&mut self) {
        let (machines, Some(first)) = (&self.world.machines, self.placer.next.take()) else { return };
        for machine in machines.iter_from(&first) {
            let node = machine.meta.key.node_name();
            if self.placer.wanted == 0 {
                self.placer.next = Some(machine.meta.key.clone());
                return;
            }
            if !self.placer.seen.contains_key(&node)
                && self.look_at(&node, Some(machine)).is_some_and(|fit| !fit.has_penalty())
            {
                self.placer.wanted -= 1;
            }
        }
    }

    fn look_at(&mut self, node: &NodeName, machine: Option<&'a Machine>) -> Option<Fit> {
        *self.effort += 1;
        let open = machine.and_then(|machine| self.filter.judge(machine, &self.placer.repulsion).ok());
        let fit = open.and_then(|(site, fixed)| self.fit(site, fixed, &Request::default()).ok());
        let placer = &mut *self.placer;
        let unused = placer.seen.len();
        let (number, known) = placer.seen.entry(node.clone()).or_insert((unused, None));
        let key =
            |fit: Fit| (fit.score(None, None).terms(), Ranked(fit.score(None, None).mean(), node.clone()));
        if let Some((terms, old)) = std::mem::replace(known, fit).map(key) {
            placer.ranked.entry(terms).or_default().remove(&old);
        }
        if let Some(fit) = fit {
            let (terms, new) = key(fit);
            placer.ranked.entry(terms).or_default().insert(new, (*number, fit));
        }
        if !placer.counters.is_empty() {
            let held = self.holds.get(node).into_iter().flatten().map(|hold| hold.group).collect::<Vec<_>>();
            *self.effort += placer.counters.count(self.group, *number, machine, open.is_some(), &held);
        } else if fit.is_none() {
            // Otherwise each Job that fits nowhere would keep a list of all nodes.
            placer.seen.remove(node);
        }
        fit
    }

    pub fn counts_neighbours(&self) -> bool {
        self.placer.counters.can_reject()
    }

    /// Whether some node has room for the instance that leaves `own`, whatever its neighbours there.
    pub fn has_room_anywhere(&self, own: &NodeName, request: &Request) -> bool {
        let open = self
            .world
            .machine(own)
            .and_then(|machine| self.filter.judge(machine, &self.placer.repulsion).ok());
        self.placer.ranked.values().any(|nodes| !nodes.is_empty())
            || open.is_some_and(|(site, fixed)| self.fit(site, fixed, request).is_ok())
    }

    /// The node for one instance. It is not taken until it is [held](super::Placers::hold).
    pub fn choose(&mut self, request: &Request) -> Option<Placement<'a>> {
        let node = match &request.only {
            Some(node) => self.judge(node, request, &self.tallies(request)).ok().map(|_| node.clone()),
            None => self.best(request),
        }?;
        let Site { machine, settings } = self.world.site(&node)?;
        let dynamic = &self.group.cx.settings.dynamic_ports;
        let ports =
            ports::assign(self.template, &self.usage(&node, request), settings, dynamic, request.seed)
                .ok()?;
        Some(Placement { node, machine, settings, ports })
    }

    fn best(&mut self, request: &Request) -> Option<NodeName> {
        self.look_further();
        self.placer.wanted = self.placer.wanted.saturating_add(GROWTH);
        let tallies = self.tallies(request);
        let own = self.replaced(request).and_then(|pod| pod.node.as_ref());
        let is_ordinary = |node: &NodeName| {
            Some(node) != own && Some(node) != request.except.as_ref() && !request.avoid.contains(node)
        };
        let judge = |node: &NodeName| {
            Some(Ranked(self.judge(node, request, &tallies).ok()?, node.clone()))
                .filter(|_| Some(node) != request.except.as_ref())
        };

        let mut best = own.filter(|node| !request.avoid.contains(node)).and_then(judge);
        let mut scored = 0;
        for nodes in self.placer.ranked.values() {
            for (Ranked(_, node), &(number, fit)) in nodes {
                scored += 1;
                let is_beaten = |score: f64| {
                    best.as_ref()
                        .is_some_and(|best| score.total_cmp(&best.0).then_with(|| best.1.cmp(node)).is_lt())
                };
                if is_beaten(tallies.highest_score(fit)) {
                    break;
                }
                if let Some(score) =
                    tallies.score(number, fit).ok().filter(|&score| !is_beaten(score) && is_ordinary(node))
                {
                    best = Some(Ranked(score, node.clone()));
                }
            }
        }
        if cfg!(debug_assertions) && self.placer.next.is_none() {
            let nodes = self.world.machines.iter().map(|machine| machine.meta.key.node_name());
            let expected = nodes.filter(|node| !request.avoid.contains(node)).filter_map(|node| judge(&node));
            let [found, expected] = [best.clone(), expected.min()].map(|best| best.map(|best| best.1));
            debug_assert_eq!(found, expected, "the ranking disagrees with a look at every node");
        }
        let is_final = best.is_some() || self.placer.next.is_none();
        let best = best.or_else(|| request.avoid.iter().find_map(judge));
        *self.effort += scored / SCORES_PER_LOOK;
        if is_final {
            return best.map(|best| best.1);
        }
        self.placer.wanted = self.placer.wanted.saturating_add(SAMPLE);
        self.best(request)
    }

    /// Whether the template's pods must be near this one, so that they would fit nowhere without it.
    pub fn depends_on(&self, pod: &PodView) -> bool {
        self.placer.counters.depends_on(pod)
    }

    /// The best node by spreads, affinities and the group's other pods. Packing only breaks the ties that are left
    /// once the `preferred` nodes have won theirs.
    pub fn most_balanced(&self, is_preferred: impl Fn(&NodeName) -> bool) -> Option<NodeName> {
        let tallies = self.tallies(&Request::default());
        let rank = |machine: &'a Machine| {
            let (node, (balance, packing)) = (machine.meta.key.node_name(), self.balance(machine, &tallies)?);
            Some((Ranked(balance, NodeName::default()), !is_preferred(&node), Ranked(packing, node)))
        };
        self.world.machines.iter().filter_map(rank).min().map(|(_, _, Ranked(_, node))| node)
    }

    /// By the same measure, whether a pod would be better off on one node than on another.
    pub fn is_more_balanced(&self, node: &NodeName, than: &NodeName) -> bool {
        let tallies = self.tallies(&Request::default());
        let balance = |node| Some(self.balance(self.world.machine(node)?, &tallies)?.0);
        balance(node) > balance(than)
    }

    /// The node's score without the term for packing, and that term.
    fn balance(&self, machine: &'a Machine, tallies: &Tallies) -> Option<(f64, f64)> {
        let (site, fixed) = self.filter.judge(machine, &self.placer.repulsion).ok()?;
        let fit = self.fit(site, fixed, &Request::default()).ok()?;
        let number = self.placer.seen.get(&site.name()).map_or(0, |(number, _)| *number);
        Some((tallies.score(number, Fit { packing: 0.0, ..fit }).ok()?, fit.packing))
    }

    /// Why no node fits.
    pub fn explain(&mut self, request: &Request) -> Explanation {
        let (tallies, mut explanation) = (self.tallies(request), Explanation::default());
        let machines: Vec<_> = match &request.only {
            Some(node) => self.world.machine(node).into_iter().collect(),
            None => self.world.machines.iter().collect(),
        };
        for node in machines
            .iter()
            .map(|machine| machine.meta.key.node_name())
            .filter(|node| Some(node) != request.except.as_ref())
        {
            if let Err((rejection, free)) = self.judge(&node, request, &tallies) {
                explanation.add(&node, rejection, free);
            }
        }
        *self.effort += machines.len();
        explanation
    }

    /// Why nodes take no pod of the template, room aside.
    pub fn closed_nodes(&self) -> Explanation {
        let mut explanation = Explanation::default();
        for machine in self.world.machines.iter() {
            if let Err(rejection) = self.filter.judge(machine, &self.placer.repulsion) {
                explanation.add(&machine.meta.key.node_name(), rejection, Amount::default());
            }
        }
        explanation
    }

    pub fn suitability(&self, node: &NodeName) -> Suitability {
        self.world
            .machine(node)
            .map_or(Suitability::Closed, |machine| self.filter.suitability(machine, &self.placer.repulsion))
    }

    /// Whether anti-affinity keeps a new pod off `node` for as long as `pod` exists.
    pub fn is_barred_by(&self, node: &NodeName, pod: &PodView) -> bool {
        self.world
            .machine(node)
            .is_some_and(|machine| self.placer.counters.is_barred_by(self.world, machine, pod))
    }

    fn replaced(&self, request: &Request) -> Option<&'a PodView> {
        self.world.pods.get(request.replacing.as_ref()?)
    }

    fn tallies(&self, request: &Request) -> Tallies<'_> {
        let leaving =
            self.replaced(request).and_then(|pod| Some((pod, self.placer.seen.get(pod.node.as_ref()?)?.0)));
        self.placer.counters.tally(self.group, leaving, request.goes_first)
    }

    /// The node's score. A rejection comes with what the node has left of the resource that it is short of.
    fn judge(
        &self,
        node: &NodeName,
        request: &Request,
        tallies: &Tallies,
    ) -> Result<f64, (Rejection, Amount)> {
        let rejected = |rejection| (rejection, Amount::default());
        let machine = self.world.machine(node).ok_or(rejected(Rejection::NotReady))?;
        let (site, fixed) = self.filter.judge(machine, &self.placer.repulsion).map_err(rejected)?;
        // If there are counters, every node has been seen.
        let number = self.placer.seen.get(node).map_or(0, |(number, _)| *number);
        let fit = self.fit(site, fixed, request);
        let score = tallies
            .score(number, fit.clone().unwrap_or_default())
            .map_err(|counter| rejected(counter.rejection()))?;
        fit.map(|_| score)
    }

    fn usage(&self, node: &NodeName, request: &Request) -> Cow<'a, Usage> {
        let mut usage = self.world.room.on(node).map_or_else(Cow::default, |room| Cow::Borrowed(&room.usage));
        if let Some(pod) =
            self.replaced(request).filter(|pod| request.goes_first && pod.occupies() == Some(node))
        {
            usage.to_mut().remove(&pod.needs);
        }
        if let Some(without) = request.without {
            let spares = self.world.pods_on(node).filter(|pod| pod.spare.is_some() && !pod.has_ended());
            for spare in spares.filter(|spare| without == WithoutSpares::All || spare.is_spent_spare()) {
                usage.to_mut().remove(&spare.needs);
            }
        }
        for pod in request.without_pods.iter().filter_map(|key| self.world.pods.get(key)) {
            usage.to_mut().remove(&pod.needs);
        }
        let priority = || self.world.admitted_priority(self.template, self.group.cx.admitted(self.template));
        let held = reservations::ahead_of(self.group, priority, node);
        held.filter_map(|held| reservations::needs(self.world, held))
            .for_each(|needs| usage.to_mut().add(&needs));
        let nominated =
            self.nominated.iter().filter(|pod| pod.nominated.as_ref() == Some(node)).map(|pod| &*pod.needs);
        for needs in nominated.chain(self.holds.get(node).into_iter().flatten().map(|hold| &hold.needs)) {
            usage.to_mut().add(needs);
        }
        usage
    }

    fn fit(&self, site: Site, fixed: score::Score, request: &Request) -> Result<Fit, (Rejection, Amount)> {
        let (node, needs, group) = (site.name(), &self.placer.needs, self.group);
        let usage = self.usage(&node, request);
        for (resource, asked) in needs.resources.iter() {
            let free = site.machine.facts.allocatable.get(resource).minus(usage.resources.get(resource));
            if asked > free {
                return Err((Rejection::Short { resource: resource.to_owned(), asked }, free));
            }
        }
        let dynamic = &group.cx.settings.dynamic_ports;
        ports::check(self.template, needs, &usage, site.settings, dynamic)
            .map_err(|rejection| (rejection, Amount::default()))?;

        let residents = self.world.room.on(&node).into_iter().flat_map(|room| room.residents.iter().copied());
        let held = self.holds.get(&node).into_iter().flatten().map(|hold| hold.group);
        let is_leaving =
            self.replaced(request).is_some_and(|pod| pod.occupies() == Some(&node) && !pod.is_leaving());
        let peers = residents
            .chain(held)
            .filter(|&other| other == group.id)
            .count()
            .saturating_sub(is_leaving.into());
        let packing =
            score::packing(self.template.rules.algorithm, site.machine, &usage.resources, &needs.resources);
        Ok(Fit { fixed, packing, crowding: score::crowding(peers, group.wanted()) })
    }
}
