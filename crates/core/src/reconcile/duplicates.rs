//! Decides which of an instance's pods are no longer needed.
//!
//! An instance has several pods after a failover, during an update or a migration, and after a late
//! write. One rule covers them all: a pod that may be serving goes only when another is known to be.

use super::{Attempt, Cause, InstanceView, JobContext, PodState, Stop};
use crate::{catalog::derived, spec::TaskGroup, world::NodeView, writes::Write};

pub fn unneeded_pods<'a>(instance: &InstanceView<'a>, target: &TaskGroup) -> Vec<Stop<'a>> {
    let head = instance.head();
    let mut stops = head.map(|head| superseded(instance, head, target)).unwrap_or_default();
    if let Some(limit) = target.spec.disconnect.lost_after {
        for lost in instance.all(PodState::Lost) {
            if lost.node.is_some_and(|node| instance.cx.now.poll_deadline(node.since + limit.0)) {
                stops.push(Stop::new(lost, Cause::GivenUp));
            }
        }
    }
    // The last failure stays for people to look at, and to time the next attempt, until that is ready.
    let mut ended = instance.all(PodState::Ended).rev().peekable();
    let serving = head.filter(Attempt::is_ready);
    ended.next_if(|last| {
        serving.is_none_or(|head| head.number() < last.number() && instance.is_due(head, target))
    });
    stops.extend(ended.map(|pod| Stop::new(pod, Cause::Collected)));
    stops
}

fn superseded<'a>(instance: &InstanceView<'a>, head: Attempt<'a>, target: &TaskGroup) -> Vec<Stop<'a>> {
    let older = || instance.all(PodState::Live).filter(|pod| pod.number() < head.number());
    let is_like_head = |pod: &Attempt| pod.instance.template == head.instance.template;
    let will_serve = |pod: Attempt| pod.is_ready() && !pod.is_told_to_stop();

    // The original came back before its replacement was ready, or an update, a refresh or a drain was abandoned.
    let merit = |pod: Attempt| (!pod.must_move, pod.runs(target), !pod.is_stale());
    let is_better = |pod: Attempt| {
        let is_sound =
            will_serve(pod) && !instance.is_canary(pod) && pod.node.is_some_and(NodeView::is_settled);
        is_sound && (merit(pod) > merit(head) || (merit(pod) == merit(head) && !head.is_ready()))
    };
    if older().any(is_better) {
        return vec![Stop::new(head, Cause::Unneeded)];
    }

    let supersede = |pod| Stop::new(pod, Cause::Superseded);
    if will_serve(head) && !head.is_on_settling_node() {
        let (policy, now) = (&target.policy, instance.cx.now);
        let has_taken_over = |pod: &Attempt| {
            if is_like_head(pod) && !pod.is_stale() {
                !pod.must_move || head.is_healthy(policy.migrate.min_healthy_time, now)
            } else {
                instance.is_canary(*pod) == instance.is_canary(head)
                    && head.is_healthy(policy.update.min_healthy_time, now)
            }
        };
        let taken_over =
            older().filter(|pod| has_taken_over(pod) && (!pod.is_ready() || !awaits_catalog(instance, head)));
        return taken_over.chain(instance.all(PodState::Lost)).map(supersede).collect();
    }
    // Of other templates one pod stays, however it is doing: it is the version that last worked.
    let kept = older().filter(|pod| !is_like_head(pod)).min_by_key(|pod| (!pod.is_ready(), pod.number()));
    let others = older().filter(|pod| kept.is_none_or(|kept| kept.number() != pod.number()));
    others.filter(|pod| !pod.is_ready() && !pod.is_on_settling_node()).map(supersede).collect()
}

/// Whether clients cannot find the pod yet, though they soon will. One whose registration is refused holds back nothing.
fn awaits_catalog(instance: &InstanceView, pod: Attempt) -> bool {
    let JobContext { world, job, refusals, ref versions, .. } = *instance.cx;
    let (pod, is_canary) = (&pod.pod.meta.key, instance.is_canary(pod));
    let derived =
        derived::derive(&derived::Input { world, job, versions, refusals, pod, stopping: None, is_canary });
    let mut writes = derived.actions.iter().map(|action| &action.write);
    derived.obstacle.is_none()
        && writes.any(|write| matches!(write, Write::CreateRegistration(_) | Write::SetHealth(..)))
}
