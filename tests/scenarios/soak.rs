//! Random faults on the lab, under the shared invariants.
//!
//! The run lasts about 30 s, or at least 10 minutes with `DROVER_SOAK` set. `DROVER_SEED` repeats a run's faults in
//! their order; how they fall against Drover's own timing is up to the machine.

use std::{env, time::Duration};

use drover_lab::{Lab, Requests, holds, secs};
use fastrand::Rng;

use crate::{
    harness::{Controller, Manifest, PATIENCE},
    incidents::scene::{Scene, short_or_full},
    invariants::{self, Snapshot},
};

const NODES: usize = 5;
const FLAGS: &[&str] = &["--lease-duration", "4s", "--max-silence", "50s", "--terminating-retention", "10s"];

#[derive(Clone, Copy, Debug)]
enum Step {
    KillNode(usize),
    RebootNode(usize),
    CutNode(usize),
    CutKubelet(usize),
    SkewClock(usize, i64),
    RestartReplica(usize),
    Pause(usize),
    BlackHole(usize),
    DropConnections(usize),
    LoseReplies(usize),
    HoldWrites(usize),
    FreezeWatches(usize),
    Submit { job: usize, count: u16, version: u8 },
    HealReplicas,
    HealNodes,
}

impl Step {
    /// Looks at nothing but the generator, so that a seed fixes the whole sequence.
    fn draw(rng: &mut Rng) -> Self {
        let (node, replica) = (rng.usize(..NODES), rng.usize(..2));
        match rng.u8(..22) {
            0 | 1 => Self::KillNode(node),
            2 => Self::RebootNode(node),
            3 | 4 => Self::CutNode(node),
            5 => Self::CutKubelet(node),
            6 => Self::SkewClock(node, rng.i64(-3600..=3600)),
            7 => Self::RestartReplica(replica),
            8 => Self::Pause(replica),
            9 => Self::BlackHole(replica),
            10 => Self::DropConnections(replica),
            11 => Self::LoseReplies(replica),
            12 => Self::HoldWrites(replica),
            13 => Self::FreezeWatches(replica),
            14..=16 => Self::Submit { job: rng.usize(..3), count: rng.u16(1..=4), version: rng.u8(1..=3) },
            17..=19 => Self::HealReplicas,
            _ => Self::HealNodes,
        }
    }
}

fn manifest(job: usize, count: u16, version: u8) -> Manifest {
    let manifest = match job {
        0 => Manifest::service("web", count),
        1 => Manifest::service("edge", count).group("ports: [{name: http, dynamic: true}]"),
        _ => Manifest::service("solo", count).group("disconnect: {replace: false}"),
    };
    manifest.container(&format!("image: example.test/app:{version}"))
}

struct Run {
    replicas: [Controller; 2],
    scene: Scene,
    dead: [bool; NODES],
    last: Snapshot,
}

impl Run {
    async fn take(&mut self, step: Step) {
        let nodes = self.scene.nodes();
        let gateway = |replica: usize| &self.replicas[replica].gateway;
        let work = Requests::writes().except_path("/leases");
        match step {
            Step::KillNode(node) => {
                self.dead[node] = true;
                nodes[node].kill().await;
            }
            Step::RebootNode(node) => {
                self.dead[node] = false;
                nodes[node].restart().await;
            }
            Step::CutNode(node) => nodes[node].cut().await,
            Step::CutKubelet(node) => nodes[node].cut_from_api_server().await,
            Step::SkewClock(node, seconds) => nodes[node].set_clock_offset(seconds),
            Step::RestartReplica(replica) => {
                let gateway = gateway(replica).clone();
                self.replicas[replica].kill();
                gateway.heal();
                let name = gateway.user().to_owned();
                self.replicas[replica] = self.scene.controller_through(gateway, &name, FLAGS).await;
            }
            Step::Pause(replica) => self.replicas[replica].pause(),
            Step::BlackHole(replica) => gateway(replica).black_hole(),
            Step::DropConnections(replica) => gateway(replica).heal_new_connections(),
            Step::LoseReplies(replica) => drop(gateway(replica).lose_replies(work)),
            Step::HoldWrites(replica) => drop(gateway(replica).hold(work)),
            Step::FreezeWatches(replica) => drop(gateway(replica).freeze(Requests::watches())),
            Step::Submit { job, count, version } => self.scene.submit(manifest(job, count, version)).await,
            Step::HealReplicas => {
                for replica in &self.replicas {
                    replica.resume();
                    replica.gateway.heal();
                }
            }
            Step::HealNodes => {
                for (node, dead) in nodes.iter().zip(&mut self.dead) {
                    node.heal().await;
                    if std::mem::take(dead) {
                        node.restart().await;
                    }
                }
            }
        }
    }

    async fn check_for(&mut self, duration: Duration) {
        holds("the invariants", duration, async || {
            let now = self.scene.snapshot().await?;
            invariants::always(&self.last, &now).map_err(anyhow::Error::msg)?;
            self.last = now;
            anyhow::Ok(())
        })
        .await;
    }
}

/// No one incident, but their faults in any order.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_random_faults_the_cluster_converges_and_falls_silent() {
    let seed = env::var("DROVER_SEED").map(|seed| seed.parse().expect("DROVER_SEED should be a number"));
    let seed = seed.unwrap_or_else(|_| fastrand::u64(..));
    println!("DROVER_SEED={seed}");
    let mut rng = Rng::with_seed(seed);

    let scene = Scene::start(Lab::simulated(NODES).lease_seconds(8)).await;
    let replicas = [scene.lone_leader(FLAGS).await, scene.replica("b", FLAGS).await];
    scene.register_foreign("outside", "web").await;
    scene.deploy((0..3).map(|job| manifest(job, 3, 1))).await;
    let mut run = Run { last: scene.settle().await, replicas, scene, dead: [false; NODES] };

    for _ in 0..short_or_full(20, 400) {
        let step = Step::draw(&mut rng);
        println!("{step:?}");
        run.take(step).await;
        run.check_for(Duration::from_millis(rng.u64(..2500))).await;
    }
    run.take(Step::HealReplicas).await;
    run.take(Step::HealNodes).await;
    run.check_for(secs(3)).await;

    // A node that has flapped often takes no work for up to five minutes.
    let limit = short_or_full(2, 8) * PATIENCE;
    run.scene.until_nodes_are_ready().await;
    run.scene.until_all_ready(limit).await;
    run.scene.until_silent(&run.replicas.each_ref(), secs(short_or_full(5, 30))).await;
    run.scene.settle().await;
    run.check_for(Duration::ZERO).await;
}
