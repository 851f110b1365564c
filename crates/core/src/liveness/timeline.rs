//! Gathers the times of a failover, for the status of the node that is going Down.

use drover_api::{Failover, build};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Unit};

use super::NodeLiveness;
use crate::{
    object::NodeName,
    time::{Moment, Now},
    world::{Link, PodView, World},
};

pub fn of(world: &World, node: &NodeName, liveness: &NodeLiveness, now: &Now) -> Failover {
    let time = |moment: Moment| now.wall_at(moment).round(Unit::Millisecond).ok().map(MicroTime);
    let of_pods =
        world.pods_on(node).flat_map(|pod| world.registrations.linked(Link::Pod(pod.meta.key.clone())));
    let registrations = of_pods.chain(world.registrations.linked(Link::Node(node.clone())));
    let withheld = registrations.filter(|registration| registration.is_withheld());
    let spares = world.pods_on(node).flat_map(|pod| spares_of(world, pod));
    build!(Failover {
        last_answer: time(liveness.last_sign_of_life()),
        withdrawn: withheld.map(|registration| registration.since).min().and_then(time),
        spare_running: spares.filter_map(|spare| spare.running_since).min().and_then(time),
        down: time(now.moment),
    })
}

fn spares_of<'a>(world: &'a World, original: &'a PodView) -> impl Iterator<Item = &'a PodView> {
    let instance = original.owner.as_ref().zip(original.instance.as_ref());
    instance.into_iter().flat_map(move |(owner, instance)| {
        let namesakes = world.pods.linked(Link::Instance(owner.job.clone(), instance.index));
        namesakes.filter(move |pod| {
            let is_of_group = pod.instance.as_ref().is_some_and(|other| other.group == instance.group);
            pod.spare.is_some() && is_of_group && !pod.is_leaving() && pod.node != original.node
        })
    })
}
