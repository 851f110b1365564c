//! Counts a Job's instances by attribute, for distinctness and spreads.

use std::borrow::Cow;

use super::{Rejection, ledger::Residents};
use crate::{
    object::NodeName,
    spec::rules::{Attribute, Counts, Rules, Site},
    world::World,
};

/// The counts that a placement is judged by. The pod being replaced is left out of them, except that
/// it counts against distinctness for as long as it runs beside its replacement.
pub struct Census<'a> {
    rules: &'a Rules,
    distinct: Vec<Counts<'a>>,
    spreads: Vec<Counts<'a>>,
}

impl<'a> Census<'a> {
    /// `open` is asked only if there are spreads.
    pub fn new<Sites: Iterator<Item = Site<'a>>>(
        world: &'a World,
        residents: &Residents,
        (group, rules): (&str, &'a Rules),
        open: impl Fn() -> Sites,
        (leaving, goes_first): (Option<&NodeName>, bool),
    ) -> Self {
        let tally = |attribute: &Attribute, group, without: Option<&NodeName>| {
            let value = |node| attribute.of(world.site(node)?);
            let mut counts = Counts::new();
            for (value, count) in residents.counts(group).filter_map(|(node, it)| Some((value(node)?, it))) {
                *counts.entry(value).or_default() += count;
            }
            if let Some(count) = without.and_then(value).and_then(|value| counts.get_mut(&value)) {
                *count = count.saturating_sub(1);
            }
            counts
        };
        let distinct = rules.distinct.iter().map(|rule| {
            tally(&rule.attribute, (!rule.job_wide).then_some(group), leaving.filter(|_| goes_first))
        });
        let spreads = rules.spreads.iter().map(|rule| {
            let mut counts = Counts::new();
            counts.extend(open().filter_map(|site| Some((rule.attribute.of(site)?, 0))));
            for (value, count) in tally(&rule.attribute, Some(group), leaving) {
                if counts.contains_key(&value) || !rule.targets.is_empty() {
                    counts.insert(value, count);
                }
            }
            counts
        });
        Self { rules, distinct: distinct.collect(), spreads: spreads.collect() }
    }

    /// Counts one more of the group's instances, on an open node.
    pub fn add(&mut self, site: Site<'a>) {
        let distinct = self.rules.distinct.iter().map(|rule| &rule.attribute).zip(&mut self.distinct);
        let spreads = self.rules.spreads.iter().map(|rule| &rule.attribute).zip(&mut self.spreads);
        for (attribute, counts) in distinct.chain(spreads) {
            if let Some(value) = attribute.of(site) {
                *counts.entry(value).or_default() += 1;
            }
        }
    }

    /// All that [`Self::spread`] reads of a node.
    pub fn spread_values(&self, site: Site<'a>) -> Vec<Option<Cow<'a, str>>> {
        self.rules.spreads.iter().map(|rule| rule.attribute.of(site)).collect()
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
