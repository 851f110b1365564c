//! Decides whether a group's rollout has missed a deadline, on which instances, and why.

use std::time::Duration;

use drover_api::GoDuration;

use super::{
    deployment::Canaries,
    failed_pods,
    group::GroupPlanner,
    instances::InstanceSet,
    rollout::Rollout,
    roster::Roster,
    slot::{Attempt, Slot, Standing},
};
use crate::{
    condition::bounded,
    time::{Moment, Now},
    world::Stage,
    writes::{Action, Lane, Write},
};

/// How long a failure is put off while the answer of the pod's probe is fetched.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(5);

/// A deadline that has passed.
struct Missed<'a> {
    what: String,
    at: Moment,
    /// The pod whose trouble explains it best.
    pod: Option<Attempt<'a>>,
}

impl<'a> GroupPlanner<'a, '_> {
    /// Why the rollout has failed, if it has just done so. For a group whose target is not yet stable.
    pub fn failure(&mut self, roster: &Roster<'a>, rollout: &Rollout<'a>) -> Option<String> {
        let cx = self.cx;
        // The clock restarts when the status shows that a group has instances again.
        let since = cx.course.watched_since.filter(|_| self.before.is_some_and(|group| group.desired > 0))?;
        let slots = watched(roster, rollout);
        if slots.is_empty()
            || !matches!(rollout.canaries(&roster.wanted), Canaries::NotNeeded | Canaries::Pending)
        {
            return None;
        }
        let Missed { what, at, pod } = missed(&slots, rollout, since, cx.now)?;
        if let Some(attempt) =
            pod.filter(|&pod| self.can_be_asked(pod) && !cx.now.poll_deadline(at + TIME_TO_EXPLAIN))
        {
            let (pod, cause) = (attempt.pod.meta.clone(), attempt.cause_of_failure().to_owned());
            self.draft
                .actions
                .push(Action::new(Lane::Urgent, Write::RecordFailure { pod, cause, halt: false }));
            return None;
        }
        let cause = pod.map(|pod| format!(": {}", pod.cause_of_failure())).unwrap_or_default();
        Some(bounded(&format!("group {}: {what}{cause}", self.name)))
    }

    /// Whether the pod has run, so that a probe may have failed, and has no cause recorded yet.
    fn can_be_asked(&self, attempt: Attempt) -> bool {
        let pod = attempt.pod;
        attempt.standing == Standing::Live
            && pod.failure.is_none()
            && !(pod.running.is_empty() && pod.crashes.is_empty())
            && !self.draft.catalog.stopping.contains_key(&pod.meta.key)
            && !failed_pods::is_refused(self.cx, pod)
    }
}

fn watched<'r, 'a>(roster: &'r Roster<'a>, rollout: &Rollout) -> Vec<&'r Slot<'a>> {
    let held_up = roster.idle.iter().filter(|slot| rollout.held_up.contains(&slot.index));
    roster.wanted.iter().chain(held_up).collect()
}

/// The instances that have had a pod of the target, and are not healthy on it.
pub fn unhealthy(roster: &Roster, rollout: &Rollout) -> InstanceSet {
    let mut instances = InstanceSet::default();
    for slot in watched(roster, rollout) {
        if new_pod(slot, rollout).is_some_and(|new| new.pod.stage != Stage::Assumed)
            && !rollout.is_updated(slot)
        {
            instances.insert(slot);
        }
    }
    instances
}

/// The instance's latest pod, if that runs the target.
fn new_pod<'a>(slot: &Slot<'a>, rollout: &Rollout) -> Option<Attempt<'a>> {
    slot.departed.or(slot.attempts.last().copied()).filter(|last| last.runs(&rollout.target.hash))
}

fn missed<'a>(slots: &[&Slot<'a>], rollout: &Rollout, since: Moment, now: &Now) -> Option<Missed<'a>> {
    let target = rollout.target;
    let (pace, progress_deadline) = (target.policy.update, target.policy.progress_deadline);
    let too_slow = |pod: Attempt<'a>, from: Moment| {
        let at = from.max(since).max(pod.pod.first_seen) + pace.healthy_deadline;
        let what =
            || format!("{} was not healthy within {}", pod.describe(), GoDuration(pace.healthy_deadline));
        now.poll_deadline(at).then(|| Missed { what: what(), at, pod: Some(pod) })
    };
    let mut progressed = since;
    for slot in slots {
        let head = slot.head().filter(|head| head.runs(&target.hash));
        let crashing = head.filter(|head| head.crashed_out(target, now).is_some());
        let crashing = crashing.and_then(|head| Some((head, head.retry(target, now)?)));
        if let Some((failed, retry)) = crashing.or_else(|| slot.failure_of(target, now))
            && (progress_deadline.is_zero() || retry.is_limited)
        {
            let what = format!("{} has failed", failed.describe());
            return Some(Missed { what, at: Moment::default(), pod: Some(failed) });
        }
        if let Some(lost) = rollout.lost_to_broken_node(slot) {
            let what = format!("{} is lost", lost.describe());
            return Some(Missed { what, at: Moment::default(), pod: Some(lost) });
        }
        if rollout.held_up.contains(&slot.index) {
            // The instance cannot move, and its pod may be what ails the node, so the clock runs on.
            let from = slot.attempts.last().and_then(|last| last.node).map_or(since, |node| node.since);
            match new_pod(slot, rollout).and_then(|pod| too_slow(pod, from)) {
                Some(missed) => return Some(missed),
                None => continue,
            }
        }
        let Some(head) = head else { continue };
        let was_healthy =
            head.pod.longest_ready >= pace.min_healthy_time && !head.pod.longest_ready.is_zero();
        // A silent node cannot report its pod healthy, and that is no fault of the version's.
        let heard_since = head.node.filter(|node| node.is_settled()).map(|node| node.since);
        if head.has_been_ready(pace.min_healthy_time, now) {
            progressed =
                progressed.max(if was_healthy { since } else { head.pod.since + pace.min_healthy_time });
        } else if !was_healthy && let Some(missed) = heard_since.and_then(|from| too_slow(head, from)) {
            return Some(missed);
        }
    }
    let at = progressed + progress_deadline;
    if progress_deadline.is_zero() || !now.poll_deadline(at) {
        return None;
    }
    let pod = slots.iter().filter(|slot| !rollout.is_updated(slot)).find_map(|slot| new_pod(slot, rollout));
    let about = pod.map(|pod| format!("; {}", pod.describe())).unwrap_or_default();
    Some(Missed {
        what: format!("no pod became healthy for {}{about}", GoDuration(progress_deadline)),
        at,
        pod,
    })
}
