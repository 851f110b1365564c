//! Works out the moves that give a Job's groups the spreads and affinities that they would get if they were
//! placed now.
//!
//! It takes a group's pods off a copy of the world, and places as many again. Each goes to a node that had one, if that
//! is as good as any other. What is left over on one side moves to what is left over on the other, if that
//! one move makes things better.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Input, view};
use crate::{
    job,
    object::{Kind, Meta, NodeName, Owner, Target},
    reconcile::{GroupContext, InstanceId, InstanceView, Membership, Record},
    schedule::placement::{Placers, Request, Suitability},
    time::{Moment, Now},
    world::{Object, PodView, World},
    writes::Refusals,
};

#[derive(Debug, PartialEq, Serialize)]
pub struct Move {
    pub group: String,
    pub index: u16,
    pub pod: String,
    pub from: NodeName,
    pub to: NodeName,
}

pub fn rebalance(input: &Input) -> Vec<Move> {
    let (mut world, job, now) = (World::default(), view(input.job), Moment::default());
    let owner = job.meta.as_owner();
    input.objects.iter().cloned().chain([Object::Job(job)]).for_each(|object| world.put(object, now));
    let mut moves = Vec::new();
    for name in input.job.status.iter().flat_map(|status| &status.groups).map(|group| &group.name) {
        let pods = with_group(input, &world, &owner, name, movable_pods).unwrap_or_default();
        pods.iter().for_each(|pod| world.remove(&Target { kind: Kind::Pod, key: pod.meta.key.clone() }, now));
        let arrivals =
            with_group(input, &world, &owner, name, |group| place_again(group, &pods)).unwrap_or_default();
        pods.iter().for_each(|pod| world.put(Object::Pod(pod.clone()), now));
        let mut moving = Vec::new();
        for (pod, to) in arrivals {
            let (Some(instance), Some(from)) = (&pod.instance, pod.node.clone()) else { continue };
            world.remove(&Target { kind: Kind::Pod, key: pod.meta.key.clone() }, now);
            let helps = with_group(input, &world, &owner, name, |group| {
                Some(Placers::default().search(group, group.target?).is_more_balanced(&to, &from))
            });
            if helps != Some(true) {
                world.put(Object::Pod(pod), now);
                continue;
            }
            let (index, pod_name) = (instance.index, pod.meta.key.name.to_string());
            let meta = Meta { key: pod.meta.key.sibling(&format!("{pod_name}/moved")), ..pod.meta.clone() };
            world.put(Object::Pod(PodView { meta, node: Some(to.clone()), ..pod.clone() }), now);
            moves.push(Move { group: name.clone(), index, pod: pod_name, from, to });
            moving.push(pod);
        }
        // The groups move side by side, so the next must count on neither node's room.
        moving.into_iter().for_each(|pod| world.put(Object::Pod(pod), now));
    }
    moves
}

fn with_group<T>(
    input: &Input,
    world: &World,
    owner: &Owner,
    name: &str,
    work: impl for<'a> FnOnce(&'a GroupContext<'a>) -> Option<T>,
) -> Option<T> {
    let (job, refusals, now) =
        (world.job(owner)?, Refusals::new(&[]), Now::new(Moment::default(), input.wall));
    let planning = job::Input::new(world, input.settings, &refusals, &now);
    work(&GroupContext::new(&planning.context(job, job.status.as_ref()?, job.parsed.as_deref().ok()?), name))
}

/// By index. A pod on a node that takes no new work stays, as such a node promises.
fn movable_pods<'a>(group: &'a GroupContext<'a>) -> Option<Vec<PodView>> {
    let (target, mut placers) = (group.target.filter(|_| group.is_movable())?, Placers::default());
    let search = placers.search(group, target);
    let is_movable = |pod: &&PodView| {
        group.owns(pod)
            && !pod.is_leaving()
            && pod.spare.is_none()
            && pod.occupies().is_some_and(|node| search.suitability(node) == Suitability::Open)
    };
    let mut pods = Vec::from_iter(group.cx.world.pods_of(&group.cx.owner).filter(is_movable).cloned());
    pods.sort_by_key(|pod| pod.instance.as_ref().map(|instance| instance.index));
    Some(pods)
}

/// The pods that move, each with its new node.
fn place_again<'a>(group: &'a GroupContext<'a>, pods: &[PodView]) -> Option<Vec<(PodView, NodeName)>> {
    let (target, mut placers, mut vacancies) = (group.target?, Placers::default(), Vec::new());
    // Of the pods on one node, the lowest index is the first to stay.
    let mut unplaced = BTreeMap::<_, Vec<_>>::new();
    pods.iter()
        .rev()
        .for_each(|pod| unplaced.entry(pod.node.clone().unwrap_or_default()).or_default().push(pod));
    for index in (0..).take(pods.len()) {
        let mut search = placers.search(group, target);
        let Some(node) = search.most_balanced(|node| unplaced.get(node).is_some_and(|pods| !pods.is_empty()))
        else {
            break;
        };
        let Some(placement) = search.choose(&Request { only: Some(node.clone()), ..Request::default() })
        else {
            break;
        };
        let id = InstanceId { index, node: None };
        let instance =
            InstanceView::read(group, id, Membership::Wanted, Record::default(), &Default::default());
        placers.hold(&instance, target, &placement, true);
        if unplaced.get_mut(&node).and_then(Vec::pop).is_none() {
            vacancies.push(node);
        }
    }
    Some(unplaced.into_values().flatten().cloned().zip(vacancies).collect())
}
