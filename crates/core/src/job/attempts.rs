//! The next attempt number of each instance. It only goes up, so a pod's name is never used again.

use std::collections::BTreeMap;

use drover_api::{Attempts, build};

#[derive(Clone, Debug, Default)]
pub struct AttemptLog(BTreeMap<u16, u32>);

impl AttemptLog {
    pub fn read(stored: &[Attempts]) -> Self {
        Self(
            stored.iter().flat_map(|entry| entry.instances.iter().map(|index| (index, entry.next))).collect(),
        )
    }

    pub fn next(&self, index: u16) -> u32 {
        self.0.get(&index).copied().unwrap_or(0)
    }

    pub fn has_seen(&self, index: u16, attempt: u32) -> bool {
        self.next(index) > attempt
    }

    pub fn saw(&mut self, index: u16, attempt: u32) {
        let next = self.0.entry(index).or_default();
        *next = attempt.saturating_add(1).max(*next);
    }

    /// Instances from `unused` up are all given the highest of their numbers, so that a group which has
    /// been scaled down keeps one entry for them.
    pub fn write(&self, unused: u16) -> Vec<Attempts> {
        let folded = self.0.range(unused..).map(|(_, &next)| next).max().unwrap_or(0);
        let mut by_attempt = BTreeMap::<_, Vec<_>>::new();
        for (&index, &next) in &self.0 {
            by_attempt.entry(if index < unused { next } else { folded }).or_default().push(index);
        }
        by_attempt
            .into_iter()
            .map(|(next, indexes)| build!(Attempts { instances: indexes.into_iter().collect(), next }))
            .collect()
    }
}
