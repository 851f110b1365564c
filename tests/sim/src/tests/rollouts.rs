//! Bad versions, and the events that once spread them. The invariants do most of the judging.

use drover_api::{DeploymentState, Job, JobType, Node};
use drover_core::object::Key;
use drover_invariants::node_of;
use drover_testkit::{job, millis, secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use crate::{
    Sim,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
};

impl Sim {
    fn live_pods_of(&self, image: &str) -> Vec<Pod> {
        let has_image = |pod: &Pod| pod.spec.as_ref().unwrap().containers[0].image.as_deref() == Some(image);
        self.live_pods("web").chain(self.live_pods("agent")).filter(|pod| has_image(pod)).cloned().collect()
    }

    fn deployment_state(&self) -> DeploymentState {
        self.store.all::<Job>()[0].status.as_ref().unwrap().deployment.as_ref().unwrap().state
    }

    /// Breaks the runtime of each node on which a pod of this image has started.
    fn run_with_node_killer(&mut self, image: &str, seconds: u64) -> usize {
        for _ in 0..seconds * 2 {
            for pod in self.live_pods_of(image).iter().filter(|pod| pod.status.is_some()) {
                let host = self.host_of(pod).unwrap();
                if self.hosts[host].runtime_up {
                    self.set_runtime(host, false);
                }
            }
            self.run(millis(500));
        }
        self.hosts.iter().filter(|host| !host.runtime_up).count()
    }
}

#[test]
fn a_version_that_breaks_its_node_breaks_only_one_and_fails() {
    for (name, group) in [
        ("agent", "{}"),
        ("web", "{}"),
        ("web", "{update: {order: StopFirst}}"),
        ("web", "{update: {canary: 1}}"),
    ] {
        let mut sim = Sim::new(1, 5, secs(40));
        let mut job = job(name, 5, group);
        job.spec.type_ = if name == "agent" { JobType::System } else { JobType::Service };
        sim.store.create(job).unwrap();
        sim.converge();
        sim.set_image(name, "killer");
        assert_eq!(sim.run_with_node_killer("killer", 400), 1, "{name} {group}");
        assert_eq!(sim.deployment_state(), DeploymentState::Failed, "{name} {group}");
    }
}

#[test]
fn no_event_spreads_a_version_that_has_failed_or_is_not_promoted() {
    for (group, image) in [
        ("{update: {healthyDeadline: 20s}}", BROKEN_IMAGE),
        ("{update: {healthyDeadline: 20s, order: StopFirst}}", CRASHING_IMAGE),
        ("{update: {healthyDeadline: 20s, canary: 1}}", BROKEN_IMAGE),
        ("{update: {canary: 1}}", "v2"),
    ] {
        let mut sim = Sim::new(2, 4, secs(40));
        sim.store.create(job("web", 2, group)).unwrap();
        sim.converge();
        sim.set_image("web", image);
        sim.run(secs(90));
        let held = sim.deployment_state();
        assert!(
            matches!(held, DeploymentState::Failed | DeploymentState::AwaitingPromotion),
            "{group}: {held:?}"
        );

        let events: [fn(&mut Sim, &str); 8] = [
            |sim, _| sim.edit_job("web", |job| job.spec.count = Some(8)),
            |sim, image| sim.live_pods_of(image).iter().for_each(|pod| sim.delete_by_hand(pod, false)),
            |sim, _| {
                let node = Key::global(node_of(&sim.live_pods_of("v1")[0]));
                sim.store.edit_spec(&node, |node: &mut Node| node.spec.drain = Some(yaml("{deadline: 30s}")));
            },
            |sim, _| sim.kill(sim.host_of(&sim.live_pods_of("v1")[0]).unwrap()),
            |sim, _| sim.edit_job("web", |job| job.spec.count = Some(0)),
            |sim, _| sim.edit_job("web", |job| job.spec.count = Some(8)),
            |sim, _| sim.edit_job("web", |job| job.spec.suspend = true),
            |sim, _| sim.edit_job("web", |job| job.spec.suspend = false),
        ];
        for (step, event) in events.into_iter().enumerate() {
            event(&mut sim, image);
            sim.run(secs(60));
            assert!(sim.live_pods_of(image).len() <= 1, "{group}, after event {step}");
        }
        assert_eq!((sim.deployment_state(), sim.live_pods_of("v1").len()), (held, 8), "{group}");
    }
}

#[test]
fn an_update_that_stops_first_gets_through_a_quota_that_is_exactly_full() {
    let mut sim = Sim::new(3, 3, secs(40));
    sim.store.create(job("web", 2, "{update: {order: StopFirst}}")).unwrap();
    sim.converge();
    sim.store.pod_quota = Some(2);
    sim.set_image("web", "v2");
    sim.until_true("both instances are updated", secs(60), |sim| sim.live_pods_of("v2").len() == 2);
}
