//! The room that other groups' preemptions hold on a node, as far as one group must leave it alone.

use std::cmp::Reverse;

use super::needs_of;
use crate::{
    object::{Needs, NodeName},
    reconcile::GroupContext,
    world::{PodView, Reservation, World},
};

/// The reservations that go before a pod of the group. Only a higher priority may take held room. Of two equals that
/// both hold some on a node, one gives way, or each would make room for both.
pub fn ahead_of<'a>(
    group: &'a GroupContext,
    priority: impl Fn() -> i32,
    node: &NodeName,
) -> impl Iterator<Item = &'a Reservation> {
    let (world, all) = (group.cx.world, group.cx.world.preemptions.on(node));
    let holds_too = all.iter().any(|reservation| reservation.group_id() == group.id);
    all.iter().filter(move |other| {
        let theirs = (world.priority_held_at(other), Reverse(holds_too.then(|| other.group_id())));
        other.group_id() != group.id && theirs >= (Some(priority()), Reverse(holds_too.then_some(group.id)))
    })
}

/// The room that it still holds.
pub fn needs(world: &World, held: &Reservation) -> Option<Needs> {
    let template =
        world.template(&held.owner, &held.group, &held.template).filter(|_| !is_used(world, held))?;
    let admission = world.admission(&held.owner, &held.group, &held.template);
    Some(needs_of(template, admission.and_then(|known| known.pod.as_ref())))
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
