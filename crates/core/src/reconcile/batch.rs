//! Decides whether a batch instance has finished, and lets its pods go only once that is stored.

use super::{Attempt, Cause, GroupContext, InstanceView, Outcome, PodState, Stop};
use crate::{condition::bounded, spec::TaskGroup, world::Ending};

/// How it has finished, if it has, and for a failure why.
pub fn judge(instance: &InstanceView, target: &TaskGroup) -> (Option<Outcome>, Option<String>) {
    let now = instance.cx.now;
    let mut pods = instance.pods.iter().chain(&instance.departed);
    if pods.any(|pod| pod.runs(target) && pod.pod.ending == Some(Ending::Succeeded)) {
        return (Some(Outcome::Completed), None);
    }
    if let Some(why) = missed_deadline(instance.group) {
        return (Some(Outcome::Failed), Some(why));
    }
    let failure = match instance.head() {
        Some(head) => head.retry(target, now).filter(|_| head.runs(target)).map(|retry| (head, retry)),
        None => instance.failure_of(target),
    };
    let why = if let Some((failed, _)) = failure.filter(|(_, retry)| retry.is_limited) {
        format!("{failed}: {}", failed.cause_of_failure())
    } else if let Some(lost) =
        instance.latest().filter(|&lost| is_lost_for_good(lost) && lost.is_last_chance(target, now))
    {
        format!("{lost}: it was lost with its node, and has no reschedule attempt left")
    } else {
        return (None, None);
    };
    (Some(Outcome::Failed), Some(bounded(&why)))
}

/// Why the group's unfinished instances have failed, if the run is past its deadline. Its start must outlast leaders,
/// so it is kept by the wall clock.
pub fn missed_deadline(group: &GroupContext) -> Option<String> {
    let cx = group.cx;
    let (deadline, started) = (cx.parsed.spec.deadline?, cx.status.started.as_ref()?.0);
    // A new template is new work, and the next status starts its time.
    let is_same_work = group.status?.outcomes.as_ref()?.template == *group.target?.hash;
    let is_over =
        is_same_work && !cx.is_suspended && cx.now.poll_wall_time(started.checked_add(deadline.0).ok()?);
    is_over.then(|| format!("it had not finished at the run's deadline of {deadline}"))
}

/// Whether its kubelet will never say how it ended: the node is dead, or the pod was given up while it was Down.
fn is_lost_for_good(pod: Attempt) -> bool {
    match pod.state {
        PodState::Live => false,
        PodState::Lost => pod.node.is_some_and(|node| node.status.confirmed_dead),
        PodState::Ended | PodState::Leaving => {
            !pod.pod.has_stopped() && pod.node.is_none_or(|node| node.is_down())
        }
    }
}

pub fn finished_pods<'a>(instance: &InstanceView<'a>) -> Vec<Stop<'a>> {
    let mut stops = Vec::new();
    for &pod in instance.pods.iter().filter(|_| instance.stored.outcome.is_some()) {
        if pod.state != PodState::Ended {
            let is_late =
                instance.stored.outcome == Some(Outcome::Failed) && missed_deadline(instance.group).is_some();
            stops.push(Stop::new(pod, if is_late { Cause::OutOfTime } else { Cause::Finished }));
        } else if !instance.is_claimed(pod)
            && instance.cx.now.poll_deadline(pod.pod.since + instance.cx.parsed.pod_retention())
        {
            stops.push(Stop::new(pod, Cause::Collected));
        }
    }
    stops
}
