//! Decides whether an instance has made its group's rollout miss a deadline, and says why.

use std::time::Duration;

use drover_api::GoDuration;

use crate::{
    condition::bounded,
    reconcile::{Attempt, GroupContext, InstanceView, PodState, stop},
    spec::TaskGroup,
    time::Moment,
    writes::{Action, Lane, Write},
};

/// How long a failure is put off while the answer of the pod's probe is fetched.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(5);

/// A deadline that has passed.
pub struct Missed<'a> {
    pub what: String,
    pub at: Moment,
    /// The pod whose trouble explains it best.
    pub pod: Option<Attempt<'a>>,
}

pub fn missed<'a>(instance: &InstanceView<'a>, target: &TaskGroup, since: Moment) -> Option<Missed<'a>> {
    let (now, policy) = (instance.cx.now, &target.policy);
    let at_once =
        |pod, how| Some(Missed { what: format!("{pod} {how}"), at: Moment::default(), pod: Some(pod) });
    let head = instance.head().filter(|head| head.runs(target));
    let crashing = head
        .filter(|head| head.crashed_out(target, now).is_some())
        .and_then(|head| Some((head, head.retry(target, now)?)));
    if let Some((failed, retry)) = crashing.or_else(|| instance.failure_of(target))
        && (policy.progress_deadline.is_zero() || retry.is_limited)
    {
        return at_once(failed, "has failed");
    }
    if let Some(lost) = instance.lost_to_broken_node(target) {
        return at_once(lost, "is lost");
    }
    let (pod, heard_since) = if instance.is_held_up(target) {
        // The instance cannot move, and its pod may be what ails the node, so the clock runs on.
        let node = instance.pods.last().and_then(|last| last.node);
        (instance.latest().filter(|pod| pod.runs(target))?, node.map_or(since, |node| node.since))
    } else {
        let head = head.filter(|&head| {
            !head.has_been_ready(policy.update.min_healthy_time, now) && !was_healthy(head, target)
        })?;
        // A silent node cannot report its pod healthy, and that is no fault of the version's.
        (head, head.node.filter(|node| node.is_settled())?.since)
    };
    let at = heard_since.max(since).max(pod.pod.first_seen) + policy.update.healthy_deadline;
    let what = || format!("{pod} was not healthy within {}", GoDuration(policy.update.healthy_deadline));
    now.poll_deadline(at).then(|| Missed { what: what(), at, pod: Some(pod) })
}

/// When its pod of the target first became healthy, if it has.
pub fn progressed(instance: &InstanceView, target: &TaskGroup) -> Moment {
    let time = target.policy.update.min_healthy_time;
    let head = instance.head().filter(|&head| {
        head.runs(target) && head.has_been_ready(time, instance.cx.now) && !was_healthy(head, target)
    });
    head.filter(|_| !instance.is_held_up(target)).map(|head| head.pod.since + time).unwrap_or_default()
}

fn was_healthy(pod: Attempt, target: &TaskGroup) -> bool {
    pod.pod.longest_ready >= target.policy.update.min_healthy_time && !pod.pod.longest_ready.is_zero()
}

impl Missed<'_> {
    /// The write that has the pod's last failed probe noted on it, if the failure can wait for that.
    pub fn inquiry(&self, group: &GroupContext, is_stopping: bool) -> Option<Action> {
        let attempt = self.pod.filter(|pod| pod.state == PodState::Live && !is_stopping)?;
        let pod = attempt.pod;
        let has_run = !(pod.running.is_empty() && pod.crashes.is_empty());
        if !has_run
            || pod.failure.is_some()
            || !stop::may_be_changed(group.cx, pod)
            || group.cx.now.poll_deadline(self.at + TIME_TO_EXPLAIN)
        {
            return None;
        }
        let cause = attempt.cause_of_failure().to_owned();
        Some(Action::new(Lane::Urgent, Write::RecordFailure { pod: pod.meta.clone(), cause, halt: false }))
    }

    pub fn describe(&self, group: &str) -> String {
        let cause = self.pod.map(|pod| format!(": {}", pod.cause_of_failure())).unwrap_or_default();
        bounded(&format!("group {group}: {}{cause}", self.what))
    }
}
