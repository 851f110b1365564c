//! Times failovers: from a node's last sign of life until an instance that was ready on it is ready elsewhere.
//!
//! Nobody sees the moment at which a node dies, but it is after that sign, so this errs on the
//! long side. Only the replica that marked the node Down keeps time, so no failover is counted twice.

use std::{collections::BTreeMap, time::Duration};

use drover_core::{
    object::{NodeName, Owner, Uid},
    time::Moment,
    world::{JobView, Link, PodView, Stage, World},
};

/// An instance that takes longer than this has most likely been scaled away.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);

/// A group and an index.
type GroupIndex = (String, u16);

#[derive(Debug)]
struct Loss {
    pod: Uid,
    heard: Moment,
}

#[derive(Debug, Default)]
pub struct Failovers(BTreeMap<Owner, BTreeMap<GroupIndex, Loss>>);

impl Failovers {
    /// `heard` is when the node, now Down, last answered or renewed its lease.
    pub fn begin(&mut self, world: &World, node: &NodeName, heard: Moment) {
        let can_move =
            |job: &JobView| job.parsed.as_ref().is_ok_and(|parsed| !parsed.spec.type_.is_per_node());
        for pod in world.pods.linked(Link::Node(node.clone())).filter(|pod| is_ready(pod)) {
            if let (Some(owner), Some(group_index)) = (&pod.owner, group_index(pod))
                && world.job(owner).is_some_and(can_move)
            {
                let loss = Loss { pod: pod.meta.uid.clone(), heard };
                self.0.entry(owner.clone()).or_default().insert(group_index, loss);
            }
        }
    }

    /// How long each failover took that has ended since the last call.
    pub fn take_ended(&mut self, world: &World, now: Moment) -> Vec<Duration> {
        let mut times = Vec::new();
        self.0.retain(|owner, losses| {
            let pods = world.pods.linked(Link::Owner(owner.clone()));
            for pod in pods.filter(|pod| is_ready(pod) && world.down_node_of(pod).is_none()) {
                // Nothing failed over if the original is back, or if an update had its successor ready.
                if let Some(loss) = group_index(pod).and_then(|group_index| losses.remove(&group_index))
                    && loss.pod != pod.meta.uid
                    && pod.since > loss.heard
                {
                    times.push(pod.since.since(loss.heard));
                }
            }
            losses.retain(|_, loss| now.since(loss.heard) < GIVE_UP_AFTER);
            !losses.is_empty() && world.job(owner).is_some()
        });
        times
    }
}

fn is_ready(pod: &PodView) -> bool {
    pod.stage == Stage::Ready && !pod.is_leaving()
}

fn group_index(pod: &PodView) -> Option<GroupIndex> {
    pod.instance.as_ref().map(|instance| (instance.group.clone(), instance.index))
}

#[cfg(test)]
mod tests {
    use drover_api::{JobType, NodePhase};
    use drover_sim::Scene;
    use drover_testkit::{job, secs};

    use super::*;

    /// One instance on each of two nodes. `n1` was last heard after 10 s, and is Down after 25 s.
    fn after_a_loss(type_: JobType) -> (Scene, Failovers) {
        let (mut scene, mut failovers) = (Scene::new(2), Failovers::default());
        let mut web = job("web", 2, "{}");
        (web.spec.type_, web.spec.count) = (type_, web.spec.count.filter(|_| !type_.is_per_node()));
        scene.apply(web);
        scene.start_all();
        scene.wait(secs(25));
        scene.set_phase("n1", NodePhase::Down);
        failovers.begin(scene.world(), &"n1".into(), Moment(secs(10)));
        scene.settle();
        (scene, failovers)
    }

    #[test]
    fn a_failover_runs_from_the_last_heartbeat_until_the_replacement_is_ready_and_counts_once() {
        let (mut scene, mut failovers) = after_a_loss(JobType::Service);
        scene.wait(secs(2));
        assert!(failovers.take_ended(scene.world(), Moment(secs(27))).is_empty());
        scene.start_all();
        assert_eq!(failovers.take_ended(scene.world(), Moment(secs(28))), [secs(17)]);
        assert!(failovers.0.is_empty());
    }

    #[test]
    fn a_node_that_returns_first_is_no_failover() {
        let (mut scene, mut failovers) = after_a_loss(JobType::Service);
        scene.set_phase("n1", NodePhase::Ready);
        assert!(failovers.take_ended(scene.world(), Moment(secs(26))).is_empty());
        assert!(failovers.0.is_empty());
    }

    #[test]
    fn an_instance_that_never_returns_is_forgotten_and_one_that_cannot_move_is_not_timed() {
        let (mut scene, mut failovers) = after_a_loss(JobType::Service);
        assert!(failovers.take_ended(scene.world(), Moment(secs(10)) + GIVE_UP_AFTER).is_empty());
        assert!(failovers.0.is_empty());
        assert!(after_a_loss(JobType::System).1.0.is_empty());
    }
}
