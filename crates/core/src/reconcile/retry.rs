//! Decides whether a pod has failed, and when its instance may try again.
//!
//! A pod that Kubernetes refused or evicted says nothing of the workload, so it is retried quickly and
//! without limit. One whose own containers failed follows the group's `reschedule`.

use std::time::Duration;

use drover_api::{JobType, WaitReason};
use k8s_openapi::jiff::Timestamp;

use super::{Attempt, Wait};
use crate::{
    object::{Failures, Window},
    spec::TaskGroup,
    time::{Moment, Now, doubled},
    world::{Ending, RECOVERY, Stage},
};

/// The first disruption is retried at once, and each further one waits twice as long, up to the cap.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// A pod that was ready for this long has outlived whatever made its predecessors fail.
const STEADY: Duration = Duration::from_secs(600);
/// How many of the nodes on which an instance failed are remembered.
const AVOIDED_NODES: usize = 5;

/// What follows from one failed pod.
#[derive(Debug)]
pub struct Retry {
    /// For the next attempt to carry.
    pub failures: Failures,
    pub due: Moment,
    /// The reschedule attempts are used up. If that ever ends, `due` is when.
    pub is_limited: bool,
}

impl Attempt<'_> {
    /// Why it has failed, in words that stay the same while it goes on crashing, so that each crash is not a write.
    pub fn steady_cause(&self) -> &str {
        match self.pod.ending {
            None if !self.pod.crashes.is_empty() => "its containers have used up their restarts",
            _ => self.pod.trouble.as_deref().unwrap_or("it ended"),
        }
    }

    /// When its containers used up their restarts, unless it has recovered since.
    pub fn crashed_out(&self, task_group: &TaskGroup, now: &Now) -> Option<Moment> {
        let (restarts, interval) = task_group.policy.restarts?;
        let at = self.pod.crashes.exceeded(restarts, interval, self.pod.recovered)?;
        let running =
            self.pod.ending.is_none() && (self.pod.is_leaving() || !self.has_been_ready(RECOVERY, now));
        running.then_some(at)
    }

    /// Whether it is batch work that may have started, and whose instance has no reschedule attempt left.
    pub fn is_last_chance(&self, task_group: &TaskGroup, now: &Now) -> bool {
        task_group.type_.is_batch()
            && self.pod.bound
            && self.runs(task_group)
            && self.has_no_attempt_left(task_group, now)
    }

    pub fn has_no_attempt_left(&self, task_group: &TaskGroup, now: &Now) -> bool {
        let Some(limit) = task_group.policy.reschedules else { return false };
        let failures = self.instance.failures.clone().unwrap_or_default();
        let mut retry = Retry { failures, due: now.moment, is_limited: false };
        retry.charge(limit, now);
        retry.is_limited
    }

    /// `None` if the pod has not failed.
    pub fn retry(&self, task_group: &TaskGroup, now: &Now) -> Option<Retry> {
        let pod = self.pod;
        let (at, is_own_fault) = match pod.ending {
            Some(Ending::Succeeded) if task_group.type_.is_batch() => return None,
            // Deleting a failed pod by hand is a way of asking for the next one now.
            Some(_) if pod.is_leaving() => return None,
            Some(ending) => (pod.since, ending != Ending::Disrupted && task_group.type_ != JobType::System),
            None if pod.stage == Stage::Unschedulable => (pod.since, false),
            None => (self.crashed_out(task_group, now)?, true),
        };
        let mut failures = self.instance.failures.clone().unwrap_or_default();
        if pod.longest_ready >= STEADY {
            failures = Failures { window: failures.window, ..Failures::default() };
        }
        let delay = if is_own_fault {
            task_group.policy.reschedule_delay(failures.crashes)
        } else {
            let disruptions = failures.count.saturating_sub(failures.crashes);
            disruptions
                .checked_sub(1)
                .map_or(Duration::ZERO, |times| doubled(FIRST_BACKOFF, times, MAX_BACKOFF))
        };
        failures.count = failures.count.saturating_add(1);
        failures.crashes = failures.crashes.saturating_add(is_own_fault.into());
        failures.nodes.retain(|node| Some(node) != pod.node.as_ref());
        failures.nodes.extend(pod.node.clone());
        failures.nodes.drain(..failures.nodes.len().saturating_sub(AVOIDED_NODES));

        let mut retry = Retry { failures, due: at + delay, is_limited: false };
        if let Some(limit) = task_group.policy.reschedules.filter(|_| is_own_fault) {
            retry.charge(limit, now);
        }
        Some(retry)
    }
}

impl Retry {
    /// Why the failed pod may not be replaced yet, if it may not.
    pub fn wait(&self, failed: Attempt, now: &Now) -> Option<Wait> {
        if now.poll_deadline(self.due) {
            return None;
        }
        let reason = if self.is_limited { WaitReason::RescheduleLimit } else { WaitReason::BackingOff };
        Some(Wait::new(
            reason,
            format!("{failed} is failure {} in a row: {}", self.failures.count, failed.steady_cause()),
        ))
    }

    /// Counts this replacement against the limit. The window outlasts pods and leaders, so it is the one
    /// timer that is kept on the wall clock; a wrong clock shifts it, and stops nothing that runs.
    fn charge(&mut self, (attempts, interval): (u32, Duration), now: &Now) {
        let left = |window: &Window| {
            let age = Timestamp::from_second(window.opened).map(|opened| now.wall.duration_since(opened));
            interval.saturating_sub(age.ok().and_then(|age| age.try_into().ok()).unwrap_or_default())
        };
        let open = self.failures.window.filter(|window| !left(window).is_zero());
        let window = open.unwrap_or(Window { opened: now.wall.as_second(), used: 0 });
        self.failures.window = Some(Window { used: window.used.saturating_add(1), ..window });
        if window.used >= attempts {
            self.is_limited = true;
            self.due = self.due.max(now.moment + if attempts == 0 { Duration::MAX } else { left(&window) });
        }
    }
}
