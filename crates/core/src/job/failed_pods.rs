//! Keeps a few failed pods for their logs.
//!
//! A pod that has failed is *halted* where another would be deleted: its cause is recorded on it, and its
//! `activeDeadlineSeconds` makes the kubelet end it. Once it has stopped it is *kept*, and is no longer part
//! of its instance.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::{
    Context,
    at_most_one::KUBELET_CATCH_UP,
    attempts::AttemptLog,
    slot::{Attempt, Standing},
};
use crate::{
    object::Instance,
    spec::TaskGroup,
    world::{Ending, Link, PodView, RECOVERY},
    writes::{Action, Lane, Refusal, Write},
};

/// How many are kept for each group: enough to compare a failure with those before it.
const MOST_KEPT: usize = 3;
/// Long enough for a holiday weekend, after which a pod that says Failed is only noise.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether the pod has a log that may explain a failure, and can be halted.
pub fn is_worth_keeping(cx: &Context, attempt: Attempt) -> bool {
    let pod = attempt.pod;
    let has_failed = match (attempt.standing, pod.ending) {
        (Standing::Ended, Some(Ending::Failed)) => true,
        (Standing::Ended, Some(Ending::Succeeded)) => !cx.parsed.spec.type_.is_batch(),
        (Standing::Live, _) if attempt.is_ready() => {
            !pod.crashes.is_empty() && !attempt.has_been_ready(RECOVERY, cx.now)
        }
        (Standing::Live, _) => !pod.crashes.is_empty() || pod.last_exit.is_some() || pod.failure.is_some(),
        _ => false,
    };
    has_failed && !attempt.is_on_down_node() && !is_refused(cx, pod)
}

/// A policy may forbid changing a pod, and must not keep it from being stopped.
pub fn is_refused(cx: &Context, pod: &PodView) -> bool {
    cx.refusals.iter().any(|refusal| refusal.target.key == pod.meta.key && refusal.attempt.is_none())
}

/// Deletes the halted pods that are no longer wanted, and those that do not stop.
pub fn collect(cx: &Context) -> Vec<Action> {
    let mut expired = Vec::new();
    let mut kept = BTreeMap::<_, Vec<_>>::new();
    for pod in cx.world.pods.linked(Link::Owner(cx.owner.clone())) {
        let Some(instance) = pod.instance.as_ref().filter(|_| pod.is_halted && !pod.meta.deleting) else {
            continue;
        };
        if pod.is_kept() {
            kept.entry(&instance.group).or_default().push((pod, instance));
        } else if does_not_stop(cx, pod, instance) {
            expired.push(pod);
        }
    }
    let is_in_the_way = cx.refusals.iter().any(Refusal::is_over_object_count);
    let kept_for = cx.parsed.spec.retention.pods.map_or(KEPT_FOR, |given| given.0);
    for (group, mut pods) in kept {
        let stored = cx.status.groups.iter().find(|stored| stored.name == *group);
        let attempts = AttemptLog::read(stored.map_or(&[], |stored| &stored.attempts));
        pods.sort_by_key(|(pod, _)| Reverse(pod.meta.version));
        for (position, (pod, instance)) in pods.into_iter().enumerate() {
            let is_superseded = attempts.has_seen(instance.index, instance.attempt.saturating_add(1));
            let lifetime = if is_in_the_way {
                Duration::ZERO
            } else if position < MOST_KEPT {
                kept_for
            } else if cx.parsed.spec.type_.is_batch() && !is_superseded {
                // The last pod of a batch instance stays for as long as one that succeeded.
                cx.parsed.pod_retention()
            } else {
                Duration::ZERO
            };
            if cx.now.poll_deadline(pod.since + lifetime) {
                expired.push(pod);
            }
        }
    }
    let delete =
        |pod: &PodView| Action::new(Lane::Bulk, Write::DeletePod { pod: pod.meta.clone(), force: false });
    expired.into_iter().map(delete).collect()
}

/// Only a deletion makes Kubernetes detach the volumes of a pod whose kubelet is silent.
fn does_not_stop(cx: &Context, pod: &PodView, instance: &Instance) -> bool {
    let grace = cx.versions.task_group(&instance.group, &instance.template).map(TaskGroup::grace_period);
    let wait = KUBELET_CATCH_UP.saturating_add(grace.unwrap_or_default());
    cx.world.down_node_of(pod).is_some()
        || pod.deleting_since.is_some_and(|since| cx.now.poll_deadline(since + wait))
}
