//! The room that other groups' preemptions hold on a node, as far as one group must leave it alone.

use std::cmp::Reverse;

use super::{needs_of, priority_of};
use crate::{
    object::{Needs, NodeName},
    reconcile::GroupContext,
    world::{PodView, Reservation, World},
};

/// Only a higher priority may take held room. Of two equals that both hold some on a node, one gives way, or each
/// would make room for both.
pub fn held_against(group: &GroupContext, priority: impl Fn() -> i32, node: &NodeName) -> Vec<Needs> {
    let (world, mut held) = (group.cx.world, Vec::new());
    let all = world.preemptions.on(node);
    let holds_too = all.iter().any(|reservation| reservation.group_id() == group.id);
    for other in all.iter().filter(|other| other.group_id() != group.id && !is_used(world, other)) {
        let Some(template) = world.template(&other.owner, &other.group, &other.template) else { continue };
        let admitted =
            world.admission(&other.owner, &other.group, &other.template).and_then(|known| known.pod.as_ref());
        let theirs = (priority_of(world, template, admitted), Reverse(holds_too.then(|| other.group_id())));
        if theirs >= (priority(), Reverse(holds_too.then_some(group.id))) {
            held.push(needs_of(template, admitted));
        }
    }
    held
}

/// Its pod is there, and the status has yet to say so.
fn is_used(world: &World, reservation: &Reservation) -> bool {
    let is_its_pod = |pod: &PodView| {
        pod.owner.as_ref() == Some(&reservation.owner)
            && pod.instance.as_ref().is_some_and(|own| {
                (&own.group, own.index) == (&reservation.group, reservation.index)
                    && own.attempt >= reservation.attempt
            })
    };
    world.pods_on(&reservation.node).any(is_its_pod)
}
