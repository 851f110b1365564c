//! Decides when a write that Consul has refused is tried again, so that it holds up no other.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_core::time::{Moment, doubled};

use super::diff::Write;

const FIRST_DELAY: Duration = Duration::from_millis(250);
/// Until then a refusal may be a passing fault, and the write keeps its place in the order.
const TRIES_IN_PLACE: u32 = 3;

/// All moments are the starts of passes.
pub struct Retries {
    longest_delay: Duration,
    refused: BTreeMap<Key, RefusedWrite>,
    accepted: Option<Moment>,
}

/// A withdrawal does not inherit the delay of the addition before it.
type Key = (String, bool);

struct RefusedWrite {
    first: Moment,
    last: Moment,
    tries: u32,
    delay: Duration,
}

fn key(write: &Write) -> Key {
    (write.id().to_owned(), write.is_withdrawal())
}

impl Retries {
    pub fn new(longest_delay: Duration) -> Self {
        Self { longest_delay, refused: BTreeMap::new(), accepted: None }
    }

    /// Takes all the writes that Consul lacks, and gives those to try now.
    pub fn due(&mut self, mut writes: Vec<Write>, now: Moment) -> Vec<Write> {
        let wanted: BTreeSet<_> = writes.iter().map(key).collect();
        self.refused.retain(|key, _| wanted.contains(key));
        let refusal = |write: &Write| self.refused.get(&key(write));
        writes.retain(|write| refusal(write).is_none_or(|refused| now.since(refused.last) >= refused.delay));
        writes.sort_by_cached_key(|write| {
            refusal(write).filter(|refused| refused.tries >= TRIES_IN_PLACE).map(|refused| refused.last)
        });
        writes
    }

    pub fn accept(&mut self, write: &Write, now: Moment) {
        self.refused.remove(&key(write));
        self.accepted = Some(now);
    }

    /// Returns whether this is news.
    pub fn refuse(&mut self, write: &Write, now: Moment) -> bool {
        let (first, tries) =
            self.refused.get(&key(write)).map_or((now, 0), |refused| (refused.first, refused.tries));
        let delay = doubled(FIRST_DELAY, tries, self.longest_delay);
        self.refused
            .insert(key(write), RefusedWrite { first, last: now, tries: tries.saturating_add(1), delay });
        tries == 0
    }

    /// How long the next pass can wait. Writes at the longest delay share the regular pass.
    pub fn until_next_retry(&self, now: Moment) -> Duration {
        let early = self.refused.values().filter(|refused| refused.delay < self.longest_delay);
        early
            .map(|refused| refused.delay.saturating_sub(now.since(refused.last)))
            .min()
            .unwrap_or(self.longest_delay)
    }

    /// Whether Consul has refused every write since some that is still wanted, as for a read-only token.
    pub fn are_all_refused(&self) -> bool {
        self.refused.values().any(|refused| Some(refused.first) > self.accepted)
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::{millis, secs};

    use super::*;
    use crate::consul::wire::{Check, Service};

    fn at(time: u64) -> Moment {
        Moment(millis(time))
    }

    fn addition(id: &str) -> Write {
        let check = Check { status: "passing".to_owned(), ..Check::default() };
        Write::Register { service: Box::new(Service { id: id.to_owned(), ..Service::default() }), check }
    }

    fn removal(id: &str) -> Write {
        Write::Deregister(id.to_owned())
    }

    #[test]
    fn a_refused_write_is_soon_tried_again_then_ever_less_often_and_last() {
        let (mut retries, mut now) = (Retries::new(secs(3)), 0);
        let writes = || vec![removal("a"), addition("b")];
        for (delay, place) in [(250, 0), (500, 0), (1000, 1), (2000, 1), (3000, 1), (3000, 1)] {
            assert_eq!(retries.refuse(&removal("a"), at(now)), now == 0);
            assert_eq!(retries.until_next_retry(at(now)), millis(delay));
            now += delay;
            assert_eq!(retries.due(writes(), at(now - 1)), [addition("b")]);
            assert_eq!(retries.due(writes(), at(now))[place], removal("a"));
        }
    }

    #[test]
    fn a_withdrawal_does_not_wait_for_the_refused_addition_before_it() {
        let mut retries = Retries::new(secs(10));
        retries.refuse(&addition("a"), at(0));
        assert_eq!(retries.due(vec![removal("a")], at(1)), [removal("a")]);
    }

    #[test]
    fn one_bad_entry_among_good_ones_is_no_failure_but_the_refusal_of_all_is() {
        let mut retries = Retries::new(secs(10));
        retries.refuse(&addition("bad"), at(0));
        assert!(retries.are_all_refused());
        retries.accept(&addition("good"), at(0));
        retries.refuse(&addition("bad"), at(1));
        assert!(!retries.are_all_refused());
        retries.refuse(&removal("good"), at(2));
        assert!(retries.are_all_refused());
        retries.due(vec![addition("bad")], at(3));
        assert!(!retries.are_all_refused());
    }
}
