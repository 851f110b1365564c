//! Removes what no group accounts for: the remains of a deleted Job, and pods that no kubelet will finish.

use super::Input;
use crate::{
    object::{Kind, Meta, Owner},
    world::Link,
    writes::{Action, Confirm, Lane, Refusal, Write},
};

/// The garbage collector would get there too, but it takes up to half a minute to learn of a new kind.
pub fn remains(input: &Input, owner: &Owner) -> Vec<Action> {
    let (world, link) = (input.world, || Link::Owner(owner.clone()));
    let staying = |meta: &&Meta| !meta.deleting && !meta.uid.is_empty();
    let registrations = world.registrations.linked(link()).map(|it| &it.meta).filter(staying).cloned();
    let pods = world.pods.linked(link()).map(|it| &it.meta).filter(staying).cloned();
    let revisions = world.revisions.linked(link()).map(|it| &it.meta).filter(staying).cloned();
    let runs = world.jobs.linked(link()).map(|it| &it.meta).filter(staying).cloned();
    (registrations.map(Write::DeleteRegistration))
        .chain(runs.map(Write::DeleteJob))
        .chain(pods.map(|pod| Write::DeletePod { pod, force: false }))
        .chain(revisions.map(Write::DeleteRevision))
        .map(|write| {
            Action::new(Lane::Bulk, write).confirming([Confirm::Gone(
                Kind::Job,
                owner.job.clone(),
                owner.uid.clone(),
            )])
        })
        .collect()
}

/// A pod that is Terminating on a Down node keeps its host ports and volumes for the retention time, in
/// case the node is only cut off. That is cut short if it holds quota that the Job needs.
pub fn stuck(input: &Input, owner: &Owner) -> Vec<Action> {
    let pressed = input.refusals.iter().any(Refusal::is_over_quota);
    let pods = input.world.pods.linked(Link::Owner(owner.clone())).filter(|pod| !pod.forced);
    pods.filter_map(|pod| {
        let (since, node) = (pod.deleting_since?, input.world.down_node_of(pod)?);
        let kept_until = since.max(node.since) + input.settings.terminating_retention;
        (pressed || node.status.confirmed_dead || input.now.poll_deadline(kept_until)).then(|| {
            let remove = Action::new(Lane::Urgent, Write::DeletePod { pod: pod.meta.clone(), force: true });
            remove.confirming([Confirm::Unchanged(Kind::Node, node.meta.clone())])
        })
    })
    .collect()
}
