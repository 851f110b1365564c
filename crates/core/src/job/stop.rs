//! Stops a pod: takes it out of the catalog, waits `shutdownDelay`, and deletes it, or halts it if it has failed.
//!
//! No step is marked on the pod. Each plan that wants it stopped takes the next step that the world
//! allows, so a plan that no longer does simply registers it again.

use drover_api::WaitReason;

use super::{
    failed_pods,
    group::GroupPlanner,
    slot::{Attempt, Standing},
};
use crate::{
    object::{Key, Kind},
    world::Stage,
    writes::{Action, Confirm, Guard, Lane, Note, Write},
};

/// Why a pod is stopped.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Cause {
    /// Its instance is not wanted.
    Unwanted,
    /// A newer pod has taken over.
    Superseded,
    /// The pod that it was to replace is fine.
    Unneeded,
    /// It has ended, and is no longer the latest news.
    Collected,
    /// Its batch instance has finished without it.
    Finished,
    /// Its node has been Down for `lostAfter`.
    GivenUp,
    /// It is replaced by stopping it first.
    MakesWay,
    /// Its version is no longer wanted, and its node has not been ready since it came.
    Abandoned,
    /// Its containers have used up their restarts.
    CrashLoop,
    /// Its node's drain has run out of time.
    Deadline,
    /// A person has annotated it.
    Requested,
    /// A person has let its instance leave its data.
    Released,
    /// Its replacement cannot start while it exists.
    InTheWay,
    /// An operator has vouched that its node is dead.
    Dead,
}

impl Cause {
    /// What to tell the Job's owner, unless it is routine.
    fn explanation(self) -> Option<&'static str> {
        Some(match self {
            Self::Unwanted | Self::Collected => return None,
            Self::Superseded => "a newer pod has taken over",
            Self::Unneeded => "the pod that it was to replace is ready",
            Self::Finished => "its instance has finished",
            Self::GivenUp => "its node has been Down for longer than lostAfter",
            Self::MakesWay => "its replacement cannot run beside it",
            Self::Abandoned => "its version is given up, and its node is not ready",
            Self::CrashLoop => "its containers have used up their restarts",
            Self::Deadline => "its node's drain has reached its deadline",
            Self::Requested => "it is stopped on request",
            Self::Released => "its instance is released from the data on that node",
            Self::InTheWay => "it blocks a replacement",
            Self::Dead => "its node is confirmed dead",
        })
    }
}

impl GroupPlanner<'_, '_> {
    pub fn retire(&mut self, attempt: Attempt, cause: Cause) {
        self.retire_if(attempt, cause, Guard::default());
    }

    /// Neither the registrations nor the pod go unless the guard holds.
    pub fn retire_if(&mut self, attempt: Attempt, cause: Cause, mut guard: Guard) {
        let (cx, pod) = (self.cx, attempt.pod);
        let Some(mut deletion) =
            self.deletion(attempt, cause, false).filter(|_| attempt.standing != Standing::Leaving)
        else {
            return;
        };
        let is_voluntary = matches!(cause, Cause::Superseded | Cause::MakesWay | Cause::Unwanted);
        if is_voluntary
            && attempt.is_ready()
            && attempt.standing == Standing::Live
            && attempt.is_on_draining_node()
            && !cx.suspended
        {
            // Only an eviction answers to PodDisruptionBudgets.
            deletion.write = Write::EvictPod(pod.meta.clone());
            deletion.confirm.push(Confirm::Unchanged(Kind::Pod, pod.meta.clone()));
            guard.confirm.push(Confirm::Evictable(pod.meta.clone()));
            let concerns = |key: &Key| {
                *key == pod.meta.key
                    || cx.world.registrations.get(key).and_then(|it| it.pod()).as_ref() == Some(&pod.meta.key)
            };
            if let Some(refusal) =
                cx.refusals.iter().find(|it| it.is_over_budget() && concerns(&it.target.key))
            {
                self.waiting.add(WaitReason::DisruptionBudget, attempt.instance.index, || {
                    format!("{}: {}", attempt.describe(), refusal.message())
                });
            }
        }

        self.draft.busy = true;
        self.draft.catalog.stopping.insert(pod.meta.key.clone(), guard.clone());
        let delay =
            cx.versions.task_group(self.name, &attempt.instance.template).map(|it| it.policy.shutdown_delay);
        let serves = attempt.standing == Standing::Live && matches!(pod.stage, Stage::Ready | Stage::Unready);
        let lingers = || {
            cx.is_registered(&pod.meta.uid)
                || !cx.now.poll_deadline(pod.withdrawn + delay.unwrap_or_default())
        };
        if !(serves && lingers()) {
            self.draft.actions.push(guard.protect(deletion));
        }
    }

    /// Removes a pod's object without waiting for a kubelet that will not answer.
    pub fn remove(&mut self, attempt: Attempt, cause: Cause) {
        if !attempt.pod.forced {
            let deletion = self.deletion(attempt, cause, true);
            self.draft.actions.extend(deletion);
        }
    }

    /// `None` until the pod's attempt and home are stored: once the pod is gone, nothing else remembers them.
    fn deletion(&mut self, attempt: Attempt, cause: Cause, force: bool) -> Option<Action> {
        let index = attempt.instance.index;
        if attempt.pod.stage == Stage::Assumed
            || !self.recorded.has_seen(index, attempt.number())
            || self.homes.of(index) != self.stored_homes.of(index)
        {
            self.draft.awaits_record = true;
            return None;
        }
        let job = &self.cx.job.meta;
        let pod = attempt.pod.meta.clone();
        let (write, verb) = if !force && failed_pods::is_worth_keeping(self.cx, attempt) {
            let cause = attempt.pod.last_exit.as_deref().unwrap_or(attempt.cause_of_failure()).to_owned();
            (Write::RecordFailure { pod, cause, halt: true }, "Stopped")
        } else {
            (Write::DeletePod { pod, force }, "Deleted")
        };
        let note = cause.explanation().map(|why| format!("{verb} {}: {why}.", attempt.describe()));
        let down = attempt.node.filter(|node| node.is_down());
        let lane = if down.is_some() { Lane::Urgent } else { Lane::Bulk };
        let action = Action::new(lane, write)
            .confirming((cause != Cause::Collected).then(|| Confirm::JobUnchanged(job.clone())))
            .confirming(down.map(|node| Confirm::Unchanged(Kind::Node, node.meta.clone())))
            .noting(note.map(|note| Note::normal(Kind::Job, job, "PodDeleted", &note)));
        Some(action)
    }
}
