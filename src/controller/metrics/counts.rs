//! The counts behind the gauges, taken from the cache.

use std::{collections::BTreeMap, time::Duration};

use drover_api::{GroupStatus, NodePhase, WaitReason};
use drover_core::{liveness::Monitor, time::Moment, world::World};

/// The reasons that can hold an instance back, so that each has a series even while it holds none.
const OBSTACLES: [WaitReason; 11] = [
    WaitReason::PodRefused,
    WaitReason::RegistrationRefused,
    WaitReason::AtMostOne,
    WaitReason::Unplaceable,
    WaitReason::WaitingForVolume,
    WaitReason::WaitingForNode,
    WaitReason::Unschedulable,
    WaitReason::DisruptionBudget,
    WaitReason::RescheduleLimit,
    WaitReason::FileMissing,
    WaitReason::Other,
];

/// The nodes in one phase.
#[derive(Debug, Default)]
pub struct Nodes {
    pub count: usize,
    /// The longest that one of them has gone without a heartbeat.
    pub silence: Duration,
}

pub fn nodes(world: &World, monitor: &Monitor, now: Moment) -> BTreeMap<NodePhase, Nodes> {
    let phases = [NodePhase::Ready, NodePhase::Suspect, NodePhase::Down];
    let mut phases = BTreeMap::from(phases.map(|phase| (phase, Nodes::default())));
    for node in world.nodes.iter() {
        let Some(nodes) = node.status.phase.and_then(|phase| phases.get_mut(&phase)) else { continue };
        nodes.count += 1;
        if let Some(liveness) = monitor.node(&node.meta.key.node_name()) {
            nodes.silence = nodes.silence.max(now.since(liveness.heard));
        }
    }
    phases
}

#[derive(Debug)]
pub struct Instances {
    pub missing: i64,
    pub blocked: BTreeMap<WaitReason, i64>,
}

pub fn instances(world: &World) -> Instances {
    let mut instances = Instances { missing: 0, blocked: OBSTACLES.map(|reason| (reason, 0)).into() };
    for group in world.jobs.iter().flat_map(|job| &job.status).flat_map(|status| &status.groups) {
        instances.missing += i64::from(unfinished(group).saturating_sub(group.replicas));
        if let Some(reason) =
            group.waiting.iter().map(|waiting| waiting.reason).filter(|reason| reason.is_obstacle()).min()
        {
            // An update or a drain can be held up while every instance is ready.
            let held = unfinished(group).saturating_sub(group.ready).max(1);
            *instances.blocked.entry(reason).or_default() += i64::from(held);
        }
    }
    instances
}

fn unfinished(group: &GroupStatus) -> u32 {
    group.desired.saturating_sub(group.completed).saturating_sub(group.failed)
}

#[cfg(test)]
mod tests {
    use drover_sim::Scene;
    use drover_testkit::job;

    use super::*;

    #[test]
    fn instances_are_blocked_only_while_something_is_in_their_way() {
        let blocked = |scene: &mut Scene| {
            let Instances { missing, blocked } = instances(scene.world());
            (missing, Vec::from_iter(blocked.into_iter().filter(|(_, count)| *count > 0)))
        };
        let mut scene = Scene::new(1);
        scene.apply(job("web", 3, "ports: [{name: http, static: 80}]"));
        scene.start_all();
        assert_eq!(blocked(&mut scene), (2, vec![(WaitReason::Unplaceable, 2)]));

        scene.add_node("n2", "{}", "{}");
        scene.add_node("n3", "{}", "{}");
        scene.settle();
        assert_eq!(blocked(&mut scene), (0, Vec::new()));
    }
}
