//! Decides when an instance has a *spare*: a second pod that stands in while its own pod's node is unreachable.
//!
//! A spare is no attempt of its instance, and no other decision sees it. If the instance is left with no other live
//! pod, the spare becomes that pod. Otherwise it is dropped, and the original has never been touched.

use super::{Attempt, Cause, Decision, GroupContext, InstanceView, Membership, PodState, Step, Stop, stop};
use crate::{
    object::Kind,
    world::RegistrationView,
    writes::{Action, Lane, Note, Write},
};

/// Takes the spares out of an instance's pods, but for one that is all that the instance has left.
pub(super) fn set_aside<'a>(group: &GroupContext, pods: &mut Vec<Attempt<'a>>) -> Vec<Attempt<'a>> {
    let live = || pods.iter().filter(|pod| pod.state == PodState::Live);
    let has_original = live().any(|pod| pod.pod.spare.is_none() && !group.is_canary(*pod));
    let spares = live().filter(|pod| pod.pod.spare.is_some() && !has_original);
    let kept = spares.max_by_key(|pod| (!pod.is_on_unwell_node(), pod.is_ready())).map(Attempt::number);
    pods.extract_if(.., |pod| pod.pod.spare.is_some() && Some(pod.number()) != kept).collect()
}

/// The write that makes an ordinary pod of a spare that has become its instance's own.
pub fn keep(instance: &InstanceView) -> Option<Action> {
    let spare = instance.all(PodState::Live).find(|pod| pod.pod.spare.is_some() && pod.exists())?;
    let message = format!("Kept the spare {spare}: the pod that it stood in for is lost.");
    let note = Note::normal(Kind::Job, &instance.cx.job.meta, "SpareKept", &message);
    let write = Action::new(Lane::Urgent, Write::MarkSpare(spare.pod.meta.clone(), None));
    instance.is_counted().then(|| write.noting([note]))
}

/// Adds to what has been decided for the instance's own pods.
pub(super) fn review<'a>(instance: &InstanceView<'a>, decision: &mut Decision<'a>) {
    let original = original(instance);
    let usable = instance.spares.iter().filter(|spare| {
        spare.state == PodState::Live && !spare.pod.is_spent_spare() && !spare.is_on_unreachable_node()
    });
    let is_needed = || original.is_some() || is_withheld(instance);
    let standing_in = usable.max_by_key(|spare| spare.is_ready()).filter(|_| is_needed());
    for &spare in &instance.spares {
        if standing_in.is_none_or(|kept| kept.number() != spare.number()) {
            decision.stops.push(Stop::new(spare, Cause::SpareDropped));
        }
    }
    // An update, a restart or a migration of this instance waits for the verdict on its node.
    match original {
        Some(_) if standing_in.is_some() => decision.step = Step::Keep,
        Some(original) if !has_had_its_spare(instance, original) => {
            decision.step = Step::StartSpare(original)
        }
        _ => {}
    }
}

/// The pod that a spare is to stand in for, if the instance should have one.
fn original<'a>(instance: &InstanceView<'a>) -> Option<Attempt<'a>> {
    let (cx, group) = (instance.cx, instance.group);
    let original = instance.stable_pods().rfind(|pod| pod.is_ready() && pod.is_on_unreachable_node())?;
    let (own, target) = (group.template(&original.instance.template)?, group.target?);
    let may_run_twice =
        [own, target].iter().all(|template| cx.may_overlap(template) && !template.host_paths.has_writable);
    let is_wanted = target.spec.disconnect.spares.unwrap_or(group.wanted() >= 2 && !own.uses_index);
    let has_failed = cx.deployment.has_failed && original.runs(target);
    let is_being_replaced =
        instance.stored.is_taken_down || instance.stable_pods().any(|pod| !pod.is_on_unreachable_node());
    (instance.membership == Membership::Wanted
        && may_run_twice
        && is_wanted
        && !has_failed
        && !is_being_replaced)
        .then_some(original)
}

/// A spare that has failed, yielded or been deleted is not made again while the node stays unreachable.
fn has_had_its_spare(instance: &InstanceView, original: Attempt) -> bool {
    let spent = instance.cx.job.spent_spares.get(&(instance.group.name.to_owned(), instance.id.index));
    spent.zip(original.node).is_some_and(|(&spent, node)| spent >= node.since)
}

/// The spare serves until clients can find the original again.
fn is_withheld(instance: &InstanceView) -> bool {
    let mut registrations = instance.stable_pods().flat_map(|pod| stop::registrations(instance.cx, pod.pod));
    registrations.any(RegistrationView::is_withheld)
}
