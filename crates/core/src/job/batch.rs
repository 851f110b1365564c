//! Records which batch instances have finished, and only then lets their pods go.

use drover_api::{Outcomes, build};

use super::{
    group::GroupPlanner,
    instances::InstanceSet,
    roster::Roster,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{condition::bounded, spec::TaskGroup, time::Now, world::Ending};

#[derive(Clone, Debug, Default)]
pub struct Record {
    completed: InstanceSet,
    failed: InstanceSet,
    last_failure: Option<String>,
}

impl Record {
    /// Empty if what is stored is about another template.
    pub fn read(stored: Option<&Outcomes>, target: &TaskGroup) -> Self {
        let Some(stored) = stored.filter(|it| it.template == *target.hash) else { return Self::default() };
        Self {
            completed: InstanceSet::new(&stored.completed, &stored.completed_on),
            failed: InstanceSet::new(&stored.failed, &stored.failed_on),
            last_failure: stored.last_failure.clone(),
        }
    }

    pub fn write(&self, target: &TaskGroup) -> Outcomes {
        build!(Outcomes {
            template: target.hash.to_string(),
            completed: self.completed.indexes.iter().copied().collect(),
            failed: self.failed.indexes.iter().copied().collect(),
            completed_on: self.completed.nodes.iter().cloned().collect(),
            failed_on: self.failed.nodes.iter().cloned().collect(),
            last_failure: self.last_failure.clone(),
        })
    }

    /// How many have completed and how many have failed, of the first `count`.
    pub fn totals(&self, count: u16) -> (u32, u32) {
        (self.completed.count_below(count), self.failed.count_below(count))
    }

    fn contains(&self, slot: &Slot) -> bool {
        self.completed.contains(slot) || self.failed.contains(slot)
    }

    fn judge(&mut self, slot: &Slot, target: &TaskGroup, now: &Now) {
        if self.contains(slot) {
            return;
        }
        let mut pods = slot.attempts.iter().chain(&slot.departed).filter(|it| it.runs(&target.hash));
        let crashing = slot
            .head()
            .filter(|head| head.runs(&target.hash))
            .and_then(|head| Some((head, head.retry(target, now)?)));
        let failed = slot.failure_of(target, now).filter(|_| slot.head().is_none());
        if pods.any(|attempt| attempt.pod.ending == Some(Ending::Succeeded)) {
            self.completed.insert(slot);
        } else if let Some((failed, _)) = crashing.or(failed).filter(|(_, retry)| retry.is_limited) {
            self.failed.insert(slot);
            self.last_failure =
                Some(bounded(&format!("{}: {}", failed.describe(), failed.cause_of_failure())));
        } else if let Some(lost) = slot.departed.or(slot.attempts.last().copied())
            && is_lost_for_good(lost)
            && lost.is_last_chance(target, now)
        {
            self.failed.insert(slot);
            let why = "it was lost with its node, and has no reschedule attempt left";
            self.last_failure = Some(format!("{}: {why}", lost.describe()));
        }
    }
}

/// Whether its kubelet will never say how it ended: the node is dead, or the pod was given up while it was Down.
fn is_lost_for_good(attempt: Attempt) -> bool {
    match attempt.standing {
        Standing::Live => false,
        Standing::Lost => attempt.node.is_some_and(|node| node.status.confirmed_dead),
        Standing::Ended | Standing::Leaving => {
            !attempt.pod.has_stopped() && attempt.node.is_none_or(|node| node.is_down())
        }
    }
}

impl<'a> GroupPlanner<'a, '_> {
    /// Moves the instances that have finished out of the others' way, and returns the new record.
    pub fn record_outcomes(&mut self, roster: &mut Roster<'a>, target: &'a TaskGroup) -> Record {
        let stored = Record::read(self.before.and_then(|it| it.outcomes.as_ref()), target);
        let mut record = stored.clone();
        for list in [&mut roster.wanted, &mut roster.surplus, &mut roster.idle] {
            list.iter().for_each(|slot| record.judge(slot, target, self.cx.now));
            roster.finished.extend(list.extract_if(.., |slot| record.contains(slot)));
        }
        for slot in roster.finished.iter().filter(|slot| stored.contains(slot)) {
            let held = self.review_claim(slot, Some(target)).map(|claim| claim.attempt);
            for &attempt in &slot.attempts {
                if attempt.standing != Standing::Ended {
                    self.retire(attempt, Cause::Finished);
                } else if held != Some(attempt.number())
                    && self.cx.now.poll_deadline(attempt.pod.since + self.cx.parsed.pod_retention())
                {
                    self.retire(attempt, Cause::Collected);
                }
            }
        }
        record
    }

    /// A SysBatch Job that has finished does not start again for a node that joins later.
    pub fn has_finished(&self, target: &TaskGroup) -> bool {
        let outcomes = self.before.and_then(|it| it.outcomes.as_ref());
        self.cx.status.result.is_some() && outcomes.is_some_and(|it| it.template == *target.hash)
    }
}
