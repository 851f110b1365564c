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
use crate::object::Machine;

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
