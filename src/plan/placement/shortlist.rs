//! Keeps the nodes that fit in order of score, so that placing many alike instances scores each node once.
//!
//! A booking changes the score of its own node, and the spread term of all others. Nodes with the same
//! values for the spreads share that term, so it does not reorder them: each such class is a heap, and
//! the best node is at the top of one.

use std::{
    borrow::Cow,
    cmp::Ordering,
    collections::{BTreeMap, BinaryHeap},
};

use super::{census::Census, filter::Candidate, score::Fit};
use crate::plan::world::Machine;

/// How many good nodes the first instance is chosen from. kube-scheduler stops at no fewer either.
pub const SAMPLE: usize = 100;
/// How many are added for each further instance. Without them, a large group would fill the sample.
const GROWTH: usize = 4;

pub type Candidates<'a> = Box<dyn Iterator<Item = Candidate<'a>> + 'a>;

/// A score is a mean, so a spread term also weighs by how many others there are.
type Class<'a> = (Vec<Option<Cow<'a, str>>>, u32);

struct Entry<'a> {
    candidate: Candidate<'a>,
    fit: Fit,
    score: f64,
}

impl Ord for Entry<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.total_cmp(&other.score).then(other.candidate.position.cmp(&self.candidate.position))
    }
}

impl PartialOrd for Entry<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry<'_> {}

pub struct Shortlist<'a> {
    /// The ledger's bookings that it has taken into account.
    pub bookings: usize,
    census: Census<'a>,
    unseen: Candidates<'a>,
    /// How many more nodes to take from `unseen`. Those with a penalty do not count.
    wanted: usize,
    classes: BTreeMap<Class<'a>, BinaryHeap<Entry<'a>>>,
}

impl<'a> Shortlist<'a> {
    pub fn new(unseen: Candidates<'a>, wanted: usize, census: Census<'a>, bookings: usize) -> Self {
        Self { bookings, census, unseen, wanted, classes: BTreeMap::new() }
    }

    /// `fit` is `None` for a node without room. Nothing frees room during a plan, so it is not asked again.
    pub fn best(&mut self, count: u16, fit: impl Fn(Candidate<'a>) -> Option<Fit>) -> Option<Candidate<'a>> {
        self.drop_indistinct();
        while self.wanted > 0
            && let Some(candidate) = self.unseen.next()
        {
            if let Some(fit) = fit(candidate).filter(|_| self.census.admit(candidate.site).is_ok()) {
                self.wanted -= usize::from(!fit.has_penalty());
                self.insert(candidate, fit);
            }
        }
        let tops = self.classes.values().filter_map(BinaryHeap::peek).map(|top| {
            let score = top.fit.score(None, self.census.spread(top.candidate.site, count)).mean();
            Entry { score, ..*top }
        });
        tops.max().map(|best| best.candidate)
    }

    /// Follows a booking. `None` if the node did not come from [`Self::best`], and the order is lost.
    pub fn book(mut self, machine: &Machine, fit: impl Fn(Candidate<'a>) -> Option<Fit>) -> Option<Self> {
        let is_booked = |entry: &Entry| std::ptr::eq(entry.candidate.site.machine, machine);
        let class = self.classes.values_mut().find(|class| class.peek().is_some_and(is_booked))?;
        let candidate = class.pop()?.candidate;
        self.census.add(candidate.site);
        if let Some(fit) = fit(candidate) {
            self.insert(candidate, fit);
        }
        self.wanted = self.wanted.saturating_add(GROWTH);
        self.bookings += 1;
        Some(self)
    }

    fn insert(&mut self, candidate: Candidate<'a>, fit: Fit) {
        let score = fit.score(None, None);
        let class = self.classes.entry((self.census.spread_values(candidate.site), score.terms()));
        class.or_default().push(Entry { candidate, fit, score: score.mean() });
    }

    /// A booking can use up a value that other nodes share.
    fn drop_indistinct(&mut self) {
        for class in self.classes.values_mut() {
            while class.peek().is_some_and(|top| self.census.admit(top.candidate.site).is_err()) {
                class.pop();
                self.wanted = self.wanted.saturating_add(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::{
        api::NodePhase,
        plan::{
            job::Recipe,
            placement::{Ledger, Placer, Request},
            world::Meta,
        },
        testkit::{Scene, job, settings},
    };

    const RULES: [&str; 8] = [
        "{}",
        "{constraints: [{operator: distinct_hosts}]}",
        "{constraints: [{operator: distinct_property, attribute: meta.rack, value: '2'}]}",
        "{spreads: [{attribute: meta.rack}]}",
        "{spreads: [{attribute: meta.rack, targets: [{value: r0, percent: 70}]}, {attribute: node.unique.name}]}",
        "{affinities: [{attribute: meta.rack, value: r1, weight: -50}], spreads: [{attribute: meta.rack}]}",
        "{ports: [{name: http, static: 80}]}",
        "{ports: [{name: http, dynamic: true}]}",
    ];

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        /// Two placers take turns on one ledger, as those of two templates do in a rollout.
        #[test]
        fn within_a_sample_it_chooses_as_a_look_at_every_node_would(
            nodes in prop::collection::vec((1..8u32, 0..3u8), 1..8),
            rules in prop::sample::select(&RULES[..]),
            running in 0..4u16,
            turns in prop::collection::vec(prop::bool::weighted(0.15), 1..24),
        ) {
            let mut scene = Scene::new(0);
            for (number, (tenths, rack)) in nodes.into_iter().enumerate() {
                let room = format!("{{status: {{allocatable: {{cpu: {tenths}00m}}}}}}");
                scene.add_node(&format!("n{number}"), &room, &format!("{{meta: {{rack: r{rack}}}}}"));
            }
            scene.apply(job("web", running, rules));
            let web = job("web", 20, rules);
            let stored = scene.world().jobs.get(&Meta::of(&web.metadata).key).unwrap();
            let (owner, recipe) = (stored.meta.as_owner(), Recipe::new(web.spec).unwrap());
            let (world, mut settings, mut ledger) = (scene.world(), settings(), Ledger::default());
            settings.dynamic_ports = "100-102".parse().unwrap();
            let mut placers = [(); 2].map(|()| Placer::new(world, &settings, &owner, (&recipe.groups[0], 20), None));
            for turn in turns {
                let placer = &mut placers[usize::from(turn)];
                let expected = placer.best_of_all(&ledger, Request::default()).ok().map(|it| it.node);
                let chosen = placer.choose(&ledger, Request::default()).ok();
                prop_assert_eq!(chosen.as_ref().map(|it| &it.node), expected.as_ref());
                chosen.iter().for_each(|placement| placer.book(&mut ledger, placement));
            }
        }
    }

    #[test]
    fn a_large_cluster_hides_neither_the_one_node_that_fits_nor_one_that_is_preferred() {
        let mut scene = Scene::new(4 * SAMPLE);
        scene.add_node("rare", "{}", "{meta: {rack: r1}, datacenter: far}");
        let groups = [
            "{constraints: [{attribute: meta.rack, value: r1}]}",
            "{affinities: [{attribute: meta.rack, value: r1}]}",
            "{spreads: [{attribute: node.datacenter, targets: [{value: far, percent: 100}]}]}",
        ];
        for (number, group) in groups.iter().cycle().take(6).enumerate() {
            // Whatever is on it would draw the next Job there.
            scene.apply(job(&format!("j{number}"), 1, group));
            assert_eq!(scene.layout(), "0:v1@rare", "{group}");
            scene.apply(job(&format!("j{number}"), 0, group));
            scene.finish_deletions();
        }

        scene.set_phase("rare", NodePhase::Down);
        scene.apply(job("web", 4 * SAMPLE as u16 + 1, RULES[1]));
        let homes = BTreeSet::from_iter(scene.world().pods.iter().filter_map(|pod| pod.node.clone()));
        assert_eq!(homes.len(), 4 * SAMPLE);
        assert!(scene.summary("web").contains("no node fits: 400 ruled out by distinct_hosts"));
    }
}
