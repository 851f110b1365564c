//! Keeps the times of a node's failovers, for its status. Nothing is decided by them.

use drover_api::{Displaced, Failover, JobType, NodePhase, NodeStatus, build};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Unit};

use super::NodeLiveness;
use crate::{
    object::{Key, NodeName},
    time::{Moment, Now},
    world::{Link, PodView, Stage, World},
};

/// Enough to show a node that flaps, in a status that stays small.
const EARLIER_KEPT: usize = 4;

/// The failovers that came before one that begins now.
pub fn earlier(status: &NodeStatus) -> Vec<Failover> {
    let mut all = Vec::from_iter(status.last_failover.iter().chain(&status.earlier_failovers).cloned());
    all.truncate(EARLIER_KEPT);
    all.iter_mut().for_each(|failover| failover.displaced.clear());
    all
}

fn wall_time(moment: Moment, now: &Now) -> Option<MicroTime> {
    now.wall_at(moment).round(Unit::Millisecond).ok().map(MicroTime)
}

/// For a node that is going Down.
pub fn begin(world: &World, node: &NodeName, liveness: &NodeLiveness, now: &Now) -> Failover {
    let time = |moment: Moment| wall_time(moment, now);
    let of_pods =
        world.pods_on(node).flat_map(|pod| world.registrations.linked(Link::Pod(pod.meta.key.clone())));
    let registrations = of_pods.chain(world.registrations.linked(Link::Node(node.clone())));
    let withheld = registrations.filter(|registration| registration.is_withheld());
    let spares = world.pods_on(node).flat_map(|pod| spares_of(world, pod));
    let have_served =
        world.pods_on(node).filter(|pod| pod.stage == Stage::Ready || !pod.longest_ready.is_zero());
    build!(Failover {
        last_answer: time(liveness.last_sign_of_life()),
        withdrawn: withheld.map(|registration| registration.since).min().and_then(time),
        spare_running: spares.filter_map(|spare| spare.running_since).min().and_then(time),
        down: time(now.moment),
        displaced: have_served.filter_map(displaced).filter(|own| is_wanted(world, own)).collect(),
    })
}

/// Ends the failover, if each instance that it displaced is ready again or no longer wanted.
pub fn advance(mut failover: Failover, world: &World, node: &NodeName, is_down: bool, now: &Now) -> Failover {
    let ready_since = |instance: &Displaced| {
        let job = Key::new(&instance.namespace, &instance.job);
        let pods = world.pods.linked(Link::Instance(job, instance.index));
        let ready = pods.filter(|pod| pod.stage == Stage::Ready && displaced(pod).as_ref() == Some(instance));
        // A pod's status stands still while its node is silent.
        let since = |pod: &PodView| match pod.node.as_ref()? {
            own if own == node => (!is_down).then_some(now.moment),
            other => (world.node(other)?.status.phase == Some(NodePhase::Ready)).then_some(pod.since),
        };
        ready.filter_map(since).min()
    };
    let wanted = failover.displaced.iter().filter(|instance| is_wanted(world, instance));
    let Some(times) = wanted.map(ready_since).collect::<Option<Vec<_>>>() else { return failover };
    if let Some(last) = times.into_iter().max() {
        // An update may have had the successor ready beforehand.
        failover.serving = wall_time(last, now).max(failover.last_answer.clone());
    }
    failover.displaced.clear();
    failover
}

fn displaced(pod: &PodView) -> Option<Displaced> {
    let (owner, instance) = pod.owner.as_ref().zip(pod.instance.as_ref())?;
    (!pod.is_leaving() && !pod.has_ended()).then(|| {
        build!(Displaced {
            namespace: owner.job.namespace().to_string(),
            job: owner.job.name.to_string(),
            group: instance.group.clone(),
            index: instance.index,
        })
    })
}

fn is_wanted(world: &World, instance: &Displaced) -> bool {
    let job = world.jobs.get(&Key::new(&instance.namespace, &instance.job)).filter(|job| !job.meta.deleting);
    job.and_then(|job| job.parsed.as_ref().ok()).is_some_and(|parsed| {
        let has_index = parsed.group(&instance.group).is_some_and(|group| instance.index < group.count);
        parsed.spec.type_ == JobType::Service && !parsed.spec.suspend && has_index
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
