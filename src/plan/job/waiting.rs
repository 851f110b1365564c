//! Collects why a group's instances wait: one bounded entry for each reason, however many share it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{group::GroupPlanner, slot::Attempt};
use crate::{
    api::{WaitReason, Waiting},
    plan::{
        condition::bounded,
        finding::Reason,
        world::{Stage, Subject},
    },
};

/// Most images are pulled, and most volumes mounted, in less.
const USUAL_START: Duration = Duration::from_secs(60);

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

impl GroupPlanner<'_, '_> {
    /// Notes what keeps an instance's pod from starting or from staying up.
    pub fn show_trouble(&mut self, head: Attempt) {
        let (pod, index, is_starting) = (head.pod, head.instance.index, head.pod.stage == Stage::Starting);
        let finding = self.cx.findings.get(&Subject::Files(pod.meta.key.clone())).filter(|_| is_starting);
        // A new leader takes the last one's word that it has been long.
        let was_slow = self.before.is_some_and(|it| {
            it.waiting
                .iter()
                .any(|it| it.reason == WaitReason::SlowStart && it.message.contains(&*pod.meta.key.name))
        });
        // Likewise that a file is missing, until it has rendered that itself.
        let is_unrendered = is_starting && head.instance.files && finding.is_none();
        let missing = self
            .before
            .into_iter()
            .flat_map(|it| &it.waiting)
            .find(|it| it.reason == WaitReason::FileMissing);
        let was_missing =
            missing.filter(|_| is_unrendered).and_then(|it| Some(it.message.split_once(": ")?.1));
        if let Some(Err(problem)) = finding
            && matches!(problem.reason, Reason::FileMissing | Reason::SecretsNotGranted)
        {
            let prefix = format!("group {}, ", self.name);
            self.waiting.add(WaitReason::FileMissing, index, || {
                problem.message.trim_start_matches(&prefix).to_owned()
            });
        } else if let Some(before) = was_missing {
            self.waiting.add(WaitReason::FileMissing, index, || before.to_owned());
        } else if let (Stage::Starting | Stage::Unready, Some(trouble)) = (pod.stage, &pod.trouble) {
            self.waiting
                .add(WaitReason::ContainerFailing, index, || format!("{}: {trouble}", head.describe()));
        } else if is_starting
            && pod.running.is_empty()
            && (was_slow || self.cx.now.reached(pod.since + USUAL_START))
        {
            let state =
                if pod.bound { "has started no container" } else { "has not been bound by its scheduler" };
            self.waiting.add(WaitReason::SlowStart, index, || {
                format!("{} {state}: its Events may say why", head.describe())
            });
        }
    }
}
