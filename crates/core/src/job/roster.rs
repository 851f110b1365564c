//! What no instance can tell by itself: which instances a per-node group has, and which pods must move since
//! too many share a domain.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::JobType;
use foldhash::HashMap;

use crate::{
    object::{Key, NodeName},
    reconcile::{Attempt, GroupContext, InstanceId, Membership, PodState, Records, is_misplaced},
    schedule::placement::{Placers, Suitability},
    spec::TaskGroup,
    world::drain,
};

fn attempts<'a>(group: &GroupContext<'a>) -> impl Iterator<Item = Attempt<'a>> {
    let world = group.cx.world;
    let pods =
        world.pods_of(&group.cx.owner).filter(|pod| group.owns(pod) && !pod.is_kept() && pod.spare.is_none());
    pods.filter_map(|pod| Attempt::new(world, pod))
}

/// A node's instance has the index of its pods, or else the lowest that is free.
pub fn per_node<'a>(
    group: &'a GroupContext<'a>,
    target: &'a TaskGroup,
    stored: &Records,
    placers: &mut Placers,
) -> BTreeMap<InstanceId, Membership> {
    let (cx, search) = (group.cx, placers.search(group, target));
    let mut by_node = BTreeMap::<NodeName, Vec<Attempt>>::new();
    let mut used = BTreeSet::new();
    for pod in attempts(group) {
        used.insert(pod.instance.index);
        by_node.entry(pod.pod.node.clone().unwrap_or_default()).or_default().push(pod);
    }
    // How its last pod ended still counts, so the instance keeps that pod's index.
    for (&index, departure) in cx.job.departures.get(group.name).into_iter().flatten() {
        let is_latest =
            !stored.get(&InstanceId { index, node: None }).has_seen(departure.attempt.saturating_add(1));
        if let Some(gone) = departure.remains.as_deref().and_then(|pod| Attempt::new(cx.world, pod))
            && let Some(node) = gone.pod.node.as_ref().filter(|node| is_latest && !by_node.contains_key(node))
            && used.insert(index)
        {
            by_node.insert(node.clone(), vec![gone]);
        }
    }
    let open = cx
        .world
        .machines
        .iter()
        .map(|machine| machine.meta.key.node_name())
        .filter(|node| search.suitability(node) == Suitability::Open);
    for node in
        open.chain(stored.of_nodes().filter(|(_, record)| record.is_taken_down).map(|(node, _)| node.clone()))
    {
        by_node.entry(node).or_default();
    }

    let mut free = (0..u16::MAX).filter(|index| !used.contains(index));
    let mut roster = BTreeMap::new();
    for (node, pods) in by_node {
        let is_evacuated = target.type_ == JobType::System && drain::is_time_for_system_jobs(cx.world, &node);
        let membership = match search.suitability(&node) {
            _ if cx.is_suspended || is_evacuated => Membership::Surplus,
            Suitability::Unsuited => Membership::Surplus,
            Suitability::Open if !group.has_finished(target) => Membership::Wanted,
            Suitability::Open | Suitability::Closed => Membership::Idle,
        };
        let id = |index| InstanceId { index, node: Some(node.clone()) };
        roster.extend(pods.iter().map(|pod| (id(pod.instance.index), Membership::Duplicate)));
        let best =
            pods.iter().min_by_key(|pod| (pod.state != PodState::Live, !pod.is_ready(), pod.instance.index));
        roster.extend(
            best.map(|best| best.instance.index).or_else(|| free.next()).map(|index| (id(index), membership)),
        );
    }
    roster
}

/// Of the pods of the target that break a distinctness rule together, the higher indexes move.
pub fn crowded_pods(group: &GroupContext) -> BTreeSet<Key> {
    let mut crowded = BTreeSet::new();
    let Some(target) =
        group.target.filter(|target| !target.type_.is_batch() && !target.rules.distinct.is_empty())
    else {
        return crowded;
    };
    let is_counted = |pod: &Attempt| {
        pod.state == PodState::Live
            && pod.instance.index < group.wanted()
            && pod.runs(target)
            && !is_misplaced(group, *pod)
    };
    let mut pods: Vec<_> = attempts(group).filter(is_counted).collect();
    pods.sort_by_key(|pod| (pod.instance.index, pod.number()));
    let mut counts = HashMap::<_, u32>::default();
    for pod in pods {
        let Some(site) = pod.pod.node.as_ref().and_then(|node| group.cx.world.site(node)) else { continue };
        let domains = || {
            target
                .rules
                .distinct
                .iter()
                .enumerate()
                .map(|(number, rule)| ((number, rule.attribute.of(site)), rule.limit))
        };
        if domains().any(|(domain, limit)| {
            domain.1.is_none() || counts.get(&domain).is_some_and(|&count| count >= limit)
        }) {
            crowded.insert(pod.pod.meta.key.clone());
        } else {
            domains().for_each(|(domain, _)| *counts.entry(domain).or_default() += 1);
        }
    }
    crowded
}
