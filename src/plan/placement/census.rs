//! Where a Job's instances are, for the rules that count them: crowding, distinctness and spreads.

use std::collections::BTreeMap;

use super::{
    Rejection, Request,
    rules::{Counts, Rules, Site},
};
use crate::plan::world::{Link, NodeName, Owner, PodView, World};

/// The Job's live pods by node and group, with those that this plan has placed.
#[derive(Debug, Default)]
pub struct Residents(BTreeMap<NodeName, BTreeMap<String, u32>>);

impl Residents {
    pub fn of(world: &World, owner: &Owner) -> Self {
        let mut residents = Self::default();
        for pod in world.pods.linked(Link::Owner(owner.clone())).filter(|pod| is_resident(world, pod)) {
            if let (Some(node), Some(instance)) = (&pod.node, &pod.instance) {
                residents.add(node, &instance.group);
            }
        }
        residents
    }

    pub fn add(&mut self, node: &NodeName, group: &str) {
        let groups = self.0.entry(node.clone()).or_default();
        match groups.get_mut(group) {
            Some(count) => *count += 1,
            None => groups.extend([(group.to_owned(), 1)]),
        }
    }

    /// Of one group, or with `None` of all.
    fn on(&self, node: &NodeName, group: Option<&str>) -> u32 {
        let groups = self.0.get(node).into_iter().flatten();
        groups.filter(|(name, _)| group.is_none_or(|group| group == *name)).map(|(_, count)| count).sum()
    }
}

fn is_resident(world: &World, pod: &PodView) -> bool {
    !pod.meta.deleting && !pod.has_ended() && world.down_node_of(pod).is_none()
}

/// The counts that one placement is judged by. The pod being replaced is left out of them, except that
/// it counts against distinctness for as long as it runs beside its replacement.
pub struct Census<'a> {
    rules: &'a Rules,
    residents: &'a Residents,
    group: &'a str,
    leaving: Option<&'a NodeName>,
    distinct: Vec<Counts<'a>>,
    spreads: Vec<Counts<'a>>,
}

impl<'a> Census<'a> {
    pub fn new(
        world: &'a World,
        residents: &'a Residents,
        (group, rules): (&'a str, &'a Rules),
        candidates: impl Iterator<Item = Site<'a>> + Clone,
        request: Request<'a>,
    ) -> Self {
        let leaving =
            request.replacing.filter(|pod| is_resident(world, pod)).and_then(|pod| pod.node.as_ref());
        let tally = |read: &dyn Fn(Site<'a>) -> Option<_>, group, without: Option<&NodeName>| {
            let mut counts = Counts::new();
            for node in residents.0.keys() {
                if let Some(value) = Site::of(world, node).and_then(read) {
                    *counts.entry(value).or_default() +=
                        residents.on(node, group).saturating_sub((without == Some(node)).into());
                }
            }
            counts
        };
        let distinct = rules.distinct.iter().map(|rule| {
            tally(
                &|site| rule.attribute.of(site),
                (!rule.job_wide).then_some(group),
                leaving.filter(|_| request.goes_first),
            )
        });
        let spreads = rules.spreads.iter().map(|rule| {
            let mut counts = tally(&|site| rule.attribute.of(site), Some(group), leaving);
            let open: Counts =
                candidates.clone().filter_map(|site| Some((rule.attribute.of(site)?, 0))).collect();
            counts.retain(|value, _| open.contains_key(value) || !rule.targets.is_empty());
            open.into_iter().chain(counts).collect()
        });
        Self { rules, residents, group, leaving, distinct: distinct.collect(), spreads: spreads.collect() }
    }

    pub fn peers(&self, node: &NodeName) -> u32 {
        self.residents.on(node, Some(self.group)).saturating_sub((self.leaving == Some(node)).into())
    }

    /// A node without the attribute cannot be shown to be distinct.
    pub fn admit(&self, site: Site) -> Result<(), Rejection> {
        let full = self.rules.distinct.iter().zip(&self.distinct).find(|(rule, counts)| {
            rule.attribute
                .of(site)
                .is_none_or(|value| counts.get(&*value).is_some_and(|&count| count >= rule.limit))
        });
        full.map_or(Ok(()), |(rule, _)| Err(Rejection::Constraint(rule.text.clone())))
    }

    pub fn spread(&self, site: Site, total: u16) -> Option<f64> {
        let weights: f64 = self.rules.spreads.iter().map(|rule| rule.weight).sum();
        let scores = self.rules.spreads.iter().zip(&self.spreads);
        let scores = scores.map(|(rule, counts)| {
            rule.weight * rule.score(rule.attribute.of(site).as_deref(), counts, total)
        });
        (weights > 0.0).then(|| scores.sum::<f64>() / weights)
    }
}
