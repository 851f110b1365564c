//! Trouble in the control plane leaves healthy work alone.

use std::time::Duration;

use drover::api::NodePhase;
use drover_lab::{Builder, Image, Lab, Mark, RunningPod, eventually, holds, secs};
use tokio::time::sleep;

use super::scene::{Scene, short_or_full};
use crate::{
    harness::{Controller, Manifest, PATIENCE},
    invariants::Snapshot,
};

/// Two replicas and a healthy Job, with the record that later steps are held against.
struct Calm {
    replicas: [Controller; 2],
    scene: Scene,
    before: Snapshot,
    running: Vec<RunningPod>,
    mark: Mark,
}

#[derive(Clone, Copy, Debug)]
enum Victim {
    OneNode,
    AllNodes,
    Leader,
    Everyone,
}

impl Calm {
    async fn start(lab: Builder, job: Manifest, flags: &[&str]) -> Self {
        let scene = Scene::start(lab.lease_seconds(short_or_full(8, 40))).await;
        let replicas = [scene.lone_leader(flags).await, scene.replica("b", flags).await];
        scene.deploy([job]).await;
        scene.until_silent(&[&replicas[0]], secs(2)).await;
        let (before, running, mark) = (scene.settle().await, scene.running().await, scene.mark());
        Self { replicas, scene, before, running, mark }
    }

    /// With the lowest `--max-silence`, so that a shortened outage can outlast it.
    async fn simulated(lab: Builder) -> Self {
        let flags = ["--max-silence", short_or_full("50s", "90s")];
        Self::start(lab, Manifest::service("web", 6), &flags).await
    }

    async fn leader(&self) -> &Controller {
        eventually("a replica leads", PATIENCE, async || {
            for replica in &self.replicas {
                if self.scene.leads(replica).await {
                    return Some(replica);
                }
            }
            None
        })
        .await
    }

    async fn black_hole(&self, victim: Victim, outage: Duration) {
        println!("black-holing {victim:?} for {outage:?}");
        let (nodes, replicas) = match victim {
            Victim::OneNode => (vec![self.scene.node("n1")], vec![]),
            Victim::AllNodes => (self.scene.nodes(), vec![]),
            Victim::Leader => (vec![], vec![self.leader().await]),
            Victim::Everyone => (self.scene.nodes(), self.replicas.iter().collect()),
        };
        replicas.iter().for_each(|replica| replica.gateway.black_hole());
        for node in &nodes {
            node.cut_from_api_server().await;
        }
        self.lasts(outage).await;
        if replicas.is_empty() {
            assert_eq!(self.scene.phase("n1").await, Some(NodePhase::Suspect), "the cut should be noticed");
        }
        self.recovers().await;
    }

    async fn lasts(&self, duration: Duration) {
        self.scene.remains(&self.before, duration).await;
    }

    /// Ends every fault, and keeps watching for a TTL more: a wrong verdict is likeliest just after an outage.
    async fn recovers(&self) {
        self.replicas.iter().for_each(|replica| replica.gateway.heal());
        for node in self.scene.nodes() {
            node.heal().await;
        }
        self.leader().await;
        self.scene.until_nodes_are_ready().await;
        self.lasts(secs(short_or_full(5, 20))).await;

        for replica in &self.replicas {
            assert_eq!(self.scene.acts_on_work(replica, self.mark), []);
        }
        for node in self.scene.nodes() {
            assert_eq!(self.scene.node_status(node.name()).await.flaps, 0, "{} was Down", node.name());
        }
        assert_eq!(self.scene.running().await, self.running);
    }
}

/// Even the short one outlasts a node's TTL and the leader Lease.
fn outages() -> Vec<Duration> {
    short_or_full(vec![secs(13)], vec![secs(20), secs(60)])
}

/// nomad#17974: one server's port dropped packets, and all the work of healthy nodes restarted.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn needless_restarts_do_not_follow_a_black_hole_whoever_falls_into_it() {
    let calm = Calm::simulated(Lab::simulated(3)).await;
    for outage in outages() {
        for victim in [Victim::OneNode, Victim::AllNodes, Victim::Leader, Victim::Everyone] {
            // One silent node is rightly Down after `--max-silence`, which these outages stay under.
            calm.black_hole(victim, outage).await;
        }
    }
}

/// nomad#17974, with real kubelets, whose connections take far longer to recover than the network does.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn needless_restarts_do_not_happen_on_real_nodes() {
    let container = format!("{{image: '{}', command: [httpd, -f, -p, '8080']}}", Image::BUSYBOX);
    let calm = Calm::start(Lab::real(2), Manifest::service("web", 2).container(&container), &[]).await;
    let victims = short_or_full(
        &[Victim::OneNode, Victim::Everyone][..],
        &[Victim::OneNode, Victim::AllNodes, Victim::Leader, Victim::Everyone],
    );
    for outage in outages() {
        for &victim in victims {
            calm.black_hole(victim, outage).await;
        }
    }
    for pod in calm.scene.pods("web").await {
        let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        assert_eq!(containers.map(|container| container.restart_count).collect::<Vec<_>>(), [0]);
    }
}

/// nomad#17974. Drover is back before the kubelets, when every lease looks older than every limit.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_api_server_that_stops_for_longer_than_every_limit_disturbs_nothing() {
    let calm = Calm::simulated(Lab::simulated(3)).await;
    calm.scene.stop_api_server();
    // With only one node late, the brake cannot be what saves it.
    calm.scene.node("n1").cut_from_api_server().await;
    sleep(secs(short_or_full(55, 300))).await;
    calm.scene.start_api_server().await;
    calm.leader().await;
    calm.lasts(secs(5)).await;
    calm.recovers().await;
}

/// k8s#48638. Meanwhile Kubernetes' own controller marks every node unreachable and every pod not Ready.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn losing_every_kubelet_or_the_way_to_every_node_disturbs_nothing() {
    let calm = Calm::simulated(Lab::simulated(3).controller_manager()).await;
    calm.black_hole(Victim::AllNodes, secs(short_or_full(62, 300))).await;

    for node in calm.scene.nodes() {
        node.cut().await;
    }
    calm.lasts(secs(short_or_full(15, 60))).await;
    assert_eq!(calm.scene.metric(calm.leader().await, "drover_brake").await, Some(1.0));
    calm.recovers().await;

    for node in calm.scene.nodes() {
        node.cut_from_probes().await;
    }
    calm.lasts(secs(short_or_full(5, 60))).await;
    calm.recovers().await;
}

/// Any controller that compares `renewTime` with its own clock: a slow node looks dead, a fast one immortal.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn node_clocks_that_are_an_hour_off_or_jump_have_no_effect() {
    const HOUR: i64 = 3600;
    let calm = Calm::simulated(Lab::simulated(3)).await;
    let (scene, leader) = (&calm.scene, calm.leader().await);
    for offsets in [[HOUR, -HOUR, 0], [-HOUR, HOUR, -HOUR], [HOUR, 0, HOUR]] {
        scene.nodes().iter().zip(offsets).for_each(|(node, offset)| node.set_clock_offset(offset));
        calm.lasts(secs(short_or_full(5, 25))).await;
    }
    calm.recovers().await;

    let (fast, mark) = (scene.node("n1"), scene.mark());
    fast.kill().await;
    scene.until_node_is("n1", NodePhase::Down).await;
    holds("it stays Down", secs(3), async || scene.phase("n1").await == Some(NodePhase::Down)).await;
    assert_ne!(scene.acts_on_work(leader, mark), []);

    // It boots with a clock that is behind the `renewTime` stored with Down.
    fast.set_clock_offset(-HOUR);
    fast.restart().await;
    scene.until_node_is("n1", NodePhase::Ready).await;
}
