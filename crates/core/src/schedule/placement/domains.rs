//! The rules that count pods by domain, such as a node or a rack: distinctness, spreads, pod affinity and
//! anti-affinity, and topology spread. One kind of counter serves them all.

use std::borrow::Cow;

use foldhash::HashMap;

use super::{
    Rejection,
    neighbours::{self, Term, TermKind},
    score::Fit,
};
use crate::{
    object::Machine,
    reconcile::GroupContext,
    spec::{
        TaskGroup,
        rules::{Distinct, SpreadRule, weighted},
    },
    world::{AdmittedPod, GroupId, PodView, World},
};

/// What an uneven topology spread that is not strict weighs against the preferences.
const UNEVEN: i32 = -100;

#[derive(Debug)]
enum Rule {
    Distinct(Distinct),
    Spread(SpreadRule),
    Neighbours(Term),
}

#[derive(Debug, Default)]
struct Domain {
    pods: u32,
    /// A spread is over the domains that can take work, so a dead zone does not hold back the rest.
    open_nodes: u32,
    /// Its share of a spread, if that names it.
    percent: Option<u8>,
}

/// What one node adds to its domain.
#[derive(Clone, Copy, Debug)]
struct Share {
    domain: usize,
    pods: u32,
    is_open: bool,
}

#[derive(Debug)]
pub struct Counter {
    rule: Rule,
    numbers: HashMap<String, usize>,
    domains: Vec<Domain>,
    /// By the number of the node. `None` if it is in no domain.
    shares: Vec<Option<Share>>,
}

impl Counter {
    pub fn rejection(&self) -> Rejection {
        match &self.rule {
            Rule::Distinct(rule) => Rejection::Constraint(rule.text.clone()),
            Rule::Neighbours(Term { kind: TermKind::Require, .. }) => Rejection::PodAffinity,
            Rule::Neighbours(Term { kind: TermKind::Forbid, .. }) => Rejection::PodAntiAffinity,
            Rule::Neighbours(_) | Rule::Spread(_) => Rejection::TopologySpread,
        }
    }

    fn set(&mut self, node: usize, value: Option<Cow<str>>, pods: usize, is_open: bool) {
        if self.shares.len() <= node {
            self.shares.resize(node + 1, None);
        }
        if let Some(old) = self.shares[node].take() {
            self.domains[old.domain].pods -= old.pods;
            self.domains[old.domain].open_nodes -= u32::from(old.is_open);
        }
        let Some(value) = value else { return };
        let domain = self.numbers.get(&*value).copied().unwrap_or_else(|| {
            let percent =
                if let Rule::Spread(rule) = &self.rule { rule.targets.get(&*value).copied() } else { None };
            self.numbers.insert(value.into_owned(), self.domains.len());
            self.domains.push(Domain { percent, ..Domain::default() });
            self.domains.len() - 1
        });
        let pods = u32::try_from(pods).unwrap_or_default();
        self.domains[domain].pods += pods;
        self.domains[domain].open_nodes += u32::from(is_open);
        self.shares[node] = Some(Share { domain, pods, is_open });
    }

    fn domain_of(&self, node: usize) -> Option<usize> {
        Some(self.shares.get(node).copied()??.domain)
    }
}

#[derive(Debug, Default)]
pub struct Counters(Vec<Counter>);

impl Counters {
    pub fn new(group: &GroupContext, template: &TaskGroup, admitted: Option<&AdmittedPod>) -> Self {
        let distinct = template.rules.distinct.iter().cloned().map(Rule::Distinct);
        let terms =
            neighbours::terms(&group.cx.owner.job, template, admitted).into_iter().map(Rule::Neighbours);
        let rules = distinct.chain(terms).chain(template.rules.spreads.iter().cloned().map(Rule::Spread));
        Self(
            rules
                .map(|rule| Counter {
                    rule,
                    numbers: HashMap::default(),
                    domains: Vec::new(),
                    shares: Vec::new(),
                })
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn can_reject(&self) -> bool {
        self.0.iter().any(|counter| !matches!(counter.rule, Rule::Spread(_)))
    }

    /// Counts one node afresh, with the pods that are `held` for it. Returns how many pods it had to look at.
    ///
    /// The group's own pods on Down nodes are not counted: one that is in the way is removed instead.
    pub fn count(
        &mut self,
        group: &GroupContext,
        number: usize,
        machine: Option<&Machine>,
        is_open: bool,
        held: &[GroupId],
    ) -> usize {
        let world = group.cx.world;
        let Some(machine) = machine else {
            self.0.iter_mut().for_each(|counter| counter.set(number, None, 0, false));
            return 0;
        };
        let node = machine.meta.key.node_name();
        let (site, is_down) = (world.site(&node), world.down_nodes.contains(&node));
        let ours = |is_job_wide: bool| {
            let residents =
                world.room.on(&node).filter(|_| !is_down).into_iter().flat_map(|room| &room.residents);
            residents
                .chain(held)
                .filter(|other| **other == group.id || (is_job_wide && other.is_of_same_job(group.id)))
                .count()
        };
        let mut looked_at = 0;
        for counter in &mut self.0 {
            let (value, pods) = match &counter.rule {
                Rule::Distinct(rule) => (site.and_then(|site| rule.attribute.of(site)), ours(rule.job_wide)),
                Rule::Spread(rule) => (site.and_then(|site| rule.attribute.of(site)), ours(false)),
                Rule::Neighbours(term) => {
                    let pods = world.pods_on(&node).inspect(|_| looked_at += 1);
                    let matching =
                        pods.filter(|pod| term.counts(pod) && !(is_down && group.owns(pod))).count();
                    let own = held.iter().filter(|&&other| term.includes_self && other == group.id).count();
                    (term.domain(machine).map(Cow::Borrowed), matching + own)
                }
            };
            counter.set(number, value, pods, is_open);
        }
        looked_at
    }

    /// The counts as one request sees them. The pod that is `leaving`, from the node with this number, is left
    /// out, except that it counts against distinctness and anti-affinity while it runs beside its replacement.
    pub fn tally(
        &self,
        group: &GroupContext,
        leaving: Option<(&PodView, usize)>,
        goes_first: bool,
    ) -> Tallies<'_> {
        let mut tallies = Vec::new();
        for counter in &self.0 {
            let is_left_out = |pod: &PodView| match &counter.rule {
                Rule::Distinct(_) => goes_first && pod.occupies().is_some(),
                Rule::Spread(_) => pod.occupies().is_some(),
                Rule::Neighbours(term) => term.counts(pod) && (goes_first || term.kind != TermKind::Forbid),
            };
            let leaving =
                leaving.filter(|(pod, _)| is_left_out(pod)).and_then(|(_, node)| counter.domain_of(node));
            tallies.push(Tally::new(counter, leaving, group.wanted()));
        }
        let weights: f64 = tallies.iter().filter_map(Tally::spread_weight).sum();
        let highest = tallies.iter().filter_map(|tally| Some(tally.spread_weight()? * tally.highest_spread));
        let preferences = tallies
            .iter()
            .filter_map(|tally| Some((tally.preference_weight()?, tally.preference_weight()? > 0)));
        Tallies {
            highest_spread: (weights > 0.0).then(|| highest.sum::<f64>() / weights),
            highest_preference: preferences.clone().next().map(|_| weighted(preferences).unwrap_or_default()),
            spread_weights: weights,
            tallies,
        }
    }

    pub fn depends_on(&self, pod: &PodView) -> bool {
        let requires = |term: &Term| term.kind == TermKind::Require && term.counts(pod);
        self.0.iter().any(|counter| matches!(&counter.rule, Rule::Neighbours(term) if requires(term)))
    }

    pub fn is_barred_by(&self, world: &World, machine: &Machine, pod: &PodView) -> bool {
        let other = pod.occupies().and_then(|node| world.machine(node));
        self.0.iter().any(|counter| match &counter.rule {
            Rule::Neighbours(term) if term.kind == TermKind::Forbid && term.counts(pod) => {
                term.domain(machine).is_some()
                    && term.domain(machine) == other.and_then(|other| term.domain(other))
            }
            _ => false,
        })
    }
}

/// One counter, summed up over its domains.
struct Tally<'c> {
    counter: &'c Counter,
    /// The domain of the pod that is left out.
    leaving: Option<usize>,
    instances: u16,
    /// Of the open domains.
    open: usize,
    least: u32,
    most: u32,
    /// The pods in all domains that no spread names.
    unnamed: u32,
    highest_spread: f64,
}

impl<'c> Tally<'c> {
    fn new(counter: &'c Counter, leaving: Option<usize>, instances: u16) -> Self {
        let mut tally = Self {
            counter,
            leaving,
            instances,
            open: 0,
            least: u32::MAX,
            most: 0,
            unnamed: 0,
            highest_spread: -1.0,
        };
        let is_spread = match &counter.rule {
            Rule::Distinct(_)
            | Rule::Neighbours(Term { kind: TermKind::Forbid | TermKind::Prefer(_), .. }) => return tally,
            rule => matches!(rule, Rule::Spread(_)),
        };
        for (number, domain) in counter.domains.iter().enumerate() {
            let pods = if is_spread { tally.others_in(number) } else { domain.pods };
            tally.unnamed += if domain.percent.is_none() { pods } else { 0 };
            if domain.open_nodes > 0 {
                (tally.open, tally.least, tally.most) =
                    (tally.open + 1, tally.least.min(pods), tally.most.max(pods));
            }
        }
        tally.highest_spread = match &counter.rule {
            Rule::Spread(rule) if rule.targets.is_empty() => f64::from(tally.least != tally.most),
            Rule::Spread(rule) => {
                (0..counter.domains.len()).map(|domain| tally.spread(rule, Some(domain))).fold(-1.0, f64::max)
            }
            _ => -1.0,
        };
        tally
    }

    fn others_in(&self, domain: usize) -> u32 {
        self.counter.domains[domain].pods.saturating_sub((self.leaving == Some(domain)).into())
    }

    fn spread_weight(&self) -> Option<f64> {
        if let Rule::Spread(rule) = &self.counter.rule { Some(rule.weight) } else { None }
    }

    fn preference_weight(&self) -> Option<i32> {
        match self.counter.rule {
            Rule::Neighbours(Term { kind: TermKind::Prefer(weight), .. }) => Some(weight),
            Rule::Neighbours(Term { kind: TermKind::Spread { .. }, .. }) => Some(UNEVEN),
            _ => None,
        }
    }

    /// How much the domain is still owed instances, from -1 to 1.
    fn spread(&self, rule: &SpreadRule, domain: Option<usize>) -> f64 {
        let Some(domain) = domain else { return -1.0 };
        let (percent, used) = match self.counter.domains[domain].percent {
            _ if rule.targets.is_empty() && self.least == self.most => return 0.0,
            _ if rule.targets.is_empty() => {
                return if self.others_in(domain) == self.least { 1.0 } else { -1.0 };
            }
            Some(percent) => (u32::from(percent), self.others_in(domain)),
            None => (
                100u32.saturating_sub(rule.targets.values().map(|&percent| u32::from(percent)).sum()),
                self.unnamed,
            ),
        };
        let desired = f64::from(percent) / 100.0 * f64::from(self.instances);
        // One past a large target is only a small fraction over it, which packing would outweigh.
        if f64::from(used) >= desired { -1.0 } else { ((desired - f64::from(used + 1)) / desired).max(-1.0) }
    }

    /// Whether a pod in this domain would break a rule, or for a preference, meet it.
    fn applies(&self, node: usize) -> bool {
        let domain = self.counter.domain_of(node);
        let others = domain.map_or(0, |domain| self.others_in(domain));
        match &self.counter.rule {
            // A node without the attribute cannot be shown to be distinct.
            Rule::Distinct(rule) => domain.is_none() || others >= rule.limit,
            Rule::Spread(_) => false,
            Rule::Neighbours(term) => match term.kind {
                TermKind::Forbid | TermKind::Prefer(_) => others > 0,
                TermKind::Require => {
                    let is_first_of_its_kind = term.includes_self && self.unnamed == 0;
                    domain
                        .is_none_or(|domain| self.counter.domains[domain].pods == 0 && !is_first_of_its_kind)
                }
                TermKind::Spread { max_skew, min_domains, .. } => {
                    let least = if self.open >= min_domains { self.least } else { 0 };
                    domain.is_none()
                        || (others + u32::from(term.includes_self)).saturating_sub(least) > max_skew
                }
            },
        }
    }

    fn is_strict(&self) -> bool {
        !matches!(
            self.counter.rule,
            Rule::Neighbours(Term {
                kind: TermKind::Prefer(_) | TermKind::Spread { is_strict: false, .. },
                ..
            })
        )
    }
}

pub struct Tallies<'c> {
    tallies: Vec<Tally<'c>>,
    spread_weights: f64,
    highest_spread: Option<f64>,
    highest_preference: Option<f64>,
}

impl<'c> Tallies<'c> {
    /// The score of the node with this number, or the counter that rules it out.
    pub fn score(&self, node: usize, fit: Fit) -> Result<f64, &'c Counter> {
        let mut spread = 0.0;
        for tally in &self.tallies {
            if let Rule::Spread(rule) = &tally.counter.rule {
                spread += rule.weight * tally.spread(rule, tally.counter.domain_of(node));
            } else if tally.is_strict() && tally.applies(node) {
                return Err(tally.counter);
            }
        }
        let preference = weighted(
            self.tallies.iter().filter_map(|tally| Some((tally.preference_weight()?, tally.applies(node)))),
        );
        Ok(fit.score(preference, self.highest_spread.map(|_| spread / self.spread_weights)).mean())
    }

    /// The most that a node with this fit could score, whichever domains it is in.
    pub fn highest_score(&self, fit: Fit) -> f64 {
        fit.score(None, self.highest_spread)
            .mean()
            .max(fit.score(self.highest_preference, self.highest_spread).mean())
    }
}
