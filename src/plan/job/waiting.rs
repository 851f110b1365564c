//! Collects why a group's instances wait: one bounded entry for each reason, however many share it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{WaitReason, Waiting},
    plan::condition::bounded,
};

#[derive(Debug, Default)]
pub struct WaitList(BTreeMap<WaitReason, (String, BTreeSet<u16>)>);

impl WaitList {
    /// The message of the lowest index is the one that is kept.
    pub fn add(&mut self, reason: WaitReason, index: u16, message: impl FnOnce() -> String) {
        let (first, indexes) = self.0.entry(reason).or_default();
        if indexes.first().is_none_or(|&lowest| index < lowest) {
            *first = message();
        }
        indexes.insert(index);
    }

    pub fn into_status(self) -> Vec<Waiting> {
        let entry = |(reason, (message, indexes)): (WaitReason, (String, BTreeSet<u16>))| {
            let message = match (indexes.first(), indexes.len()) {
                // How many a refusal holds back depends on which is being retried, and it names its pod.
                _ if reason == WaitReason::PodRefused => message,
                (Some(index), count @ 2..) => format!("instance {index} and {} more: {message}", count - 1),
                (index, _) => format!("instance {}: {message}", index.unwrap_or(&0)),
            };
            Waiting { reason, message: bounded(&message) }
        };
        self.0.into_iter().map(entry).collect()
    }
}
