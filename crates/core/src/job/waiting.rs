//! Collects why a group's instances wait: one bounded entry for each reason, however many share it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{WaitReason, Waiting, build};

use super::{group::GroupPlanner, slot::Attempt};
use crate::{
    condition::bounded,
    world::{Stage, Subject, finding::Reason},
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
            build!(Waiting { reason, message: bounded(&message) })
        };
        self.0.into_iter().map(entry).collect()
    }
}

impl<'a> GroupPlanner<'a, '_> {
    /// Notes what keeps an instance's pod from starting or from staying up.
    pub fn show_trouble(&mut self, head: Attempt) {
        let (pod, index) = (head.pod, head.instance.index);
        if let Some(why) = self.missing_file(head) {
            self.waiting.add(WaitReason::FileMissing, index, || why.to_owned());
        } else if let (Stage::Starting | Stage::Unready, Some(trouble)) = (pod.stage, &pod.trouble) {
            self.waiting
                .add(WaitReason::ContainerFailing, index, || format!("{}: {trouble}", head.describe()));
        } else if pod.stage == Stage::Starting && pod.running.is_empty() && self.is_slow(head) {
            let state =
                if pod.bound { "has started no container" } else { "has not been bound by its scheduler" };
            self.waiting.add(WaitReason::SlowStart, index, || {
                format!("{} {state}: its Events may say why", head.describe())
            });
        }
    }

    /// Until it has rendered the files itself, a new leader takes the last one's word.
    fn missing_file(&self, head: Attempt) -> Option<&'a str> {
        if head.pod.stage != Stage::Starting || !head.instance.files {
            return None;
        }
        match self.cx.findings.get(&Subject::Files(head.pod.meta.key.clone())) {
            Some(finding) => {
                let problem = finding.as_ref().err()?;
                matches!(problem.reason, Reason::FileMissing | Reason::SecretsNotGranted)
                    .then_some(&problem.message)
            }
            None => self.stored_message(WaitReason::FileMissing),
        }
    }

    /// A new leader's clock starts afresh, so it takes the last one's word here too.
    fn is_slow(&self, head: Attempt) -> bool {
        self.stored_message(WaitReason::SlowStart).is_some_and(|it| it.starts_with(&head.describe()))
            || self.cx.now.poll_deadline(head.pod.since + USUAL_START)
    }

    /// What was given to [`WaitList::add`] for this reason, as the Job's status has it.
    pub fn stored_message(&self, reason: WaitReason) -> Option<&'a str> {
        let waiting = self.before?.waiting.iter().find(|it| it.reason == reason)?;
        Some(waiting.message.split_once(": ")?.1)
    }
}
