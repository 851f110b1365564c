//! `disconnect.replace: false`, judged by what the nodes truly run.

use std::time::Duration;

use drover::api::{NodePhase, WaitReason};
use drover_lab::{Lab, holds, secs};
use tokio::time::sleep;

use super::scene::Scene;
use crate::harness::{Manifest, PATIENCE};

/// It ignores SIGTERM, so a successor that did not wait would be seen beside it.
fn singleton(version: u32) -> Manifest {
    Manifest::service("solo", 1)
        .group("disconnect: {replace: false}")
        .pod("terminationGracePeriodSeconds: 3")
        .container(&format!("image: example.test/slow-stop:{version}"))
}

/// nomad#2185: a partitioned client kept running a singleton beside its replacement.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_singleton_never_runs_twice_and_moves_only_on_an_operators_word() {
    let scene = Scene::start(Lab::simulated(4).lease_seconds(8)).await;
    let witness = async {
        loop {
            let copies = scene.copies("solo").await;
            assert!(copies.len() <= 1, "{copies:#?}");
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = witness => {}
        () = story(&scene) => {}
    }
}

async fn story(scene: &Scene) {
    let leader = scene.lone_leader(&[]).await;
    let _standby = scene.replica("b", &[]).await;
    scene.deploy([singleton(1)]).await;
    scene.deploy([singleton(2)]).await;

    let original = scene.copies("solo").await;
    let home = scene.node(&original[0].node);
    let stays_put = async |after: &str| {
        scene.until_waiting("solo", WaitReason::AtMostOne).await;
        holds(&format!("it stays put after {after}"), secs(4), async || {
            scene.copies("solo").await == original
        })
        .await;
    };
    home.cut().await;
    scene.until_node_is(home.name(), NodePhase::Down).await;
    stays_put("a cut").await;
    scene.submit(singleton(3)).await;
    stays_put("an update").await;
    scene.run_kubectl(&["delete", "pod", &original[0].name, "--force", "--ignore-not-found"]).await;
    stays_put("a forced delete").await;
    scene.scale("solo", 0).await;
    holds("it cannot be stopped", secs(2), async || scene.copies("solo").await == original).await;
    scene.scale("solo", 1).await;
    stays_put("scaling to zero and back").await;
    scene.run_kubectl(&["delete", "node", home.name()]).await;
    leader.terminate().await;
    stays_put("the deletion of its node and a change of leader").await;

    home.kill().await;
    scene.force_down(home.name()).await;
    scene.until_runs_off("solo", home.name(), PATIENCE).await;
    scene.until_all_ready(PATIENCE).await;

    let home = scene.node(&scene.copies("solo").await[0].node);
    home.kill().await;
    scene.until_waiting("solo", WaitReason::AtMostOne).await;
    holds("silence releases nothing", secs(4), async || scene.copies("solo").await.is_empty()).await;
    scene.taint_out_of_service(home.name()).await;
    scene.until_runs_off("solo", home.name(), PATIENCE).await;
    scene.until_all_ready(PATIENCE).await;
}
