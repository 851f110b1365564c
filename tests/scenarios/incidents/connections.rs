//! Drover's own view of the cluster fails, quietly.

use std::time::Instant;

use drover::api::NodePhase;
use drover_lab::{Lab, Requests, secs};

use super::scene::{Scene, short_or_full};
use crate::harness::{Manifest, PATIENCE};

/// k8s#85221, where a lost Lease watch marked healthy nodes NotReady; microk8s#5386, where stalled watches
/// kept a powered-off node Ready.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn frozen_watches_condemn_no_live_node_and_save_no_dead_one() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let a = scene.lone_leader(&[]).await;
    scene.deploy([Manifest::service("web", 3)]).await;
    let before = scene.settle().await;

    // This node fails its probes too, so all that speaks for it is the Lease that Drover cannot see.
    scene.node("n1").cut_from_probes().await;
    let freeze = a.gateway.freeze(Requests::watches().path("/kube-node-lease/"));
    scene.remains(&before, secs(short_or_full(15, 120))).await;
    assert!(freeze.hits() > 0);
    freeze.lift();
    scene.until_leading(&a).await;
    scene.remains(&before, secs(5)).await;
    scene.node("n1").heal().await;

    let b = scene.replica("b", &[]).await;
    a.gateway.freeze(Requests::watches());
    scene.node("n2").kill().await;
    scene.until_leading(&b).await;
    scene.until_node_is("n2", NodePhase::Down).await;
    scene.until_all_ready(PATIENCE).await;
    assert!(a.is_running() && !scene.leads(&a).await);
}

/// k8s#48638 and k8s#75160: requests hung on dead connections for 15 minutes, and most nodes went NotReady.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn dead_connections_are_replaced_in_seconds_and_a_brake_slows_mass_replacement() {
    let scene = Scene::start(Lab::simulated(5).lease_seconds(8)).await;
    let leader = scene.lone_leader(&["--max-silence", "50s"]).await;
    scene.deploy([Manifest::service("web", 5)]).await;

    let (mark, dropped) = (scene.mark(), Instant::now());
    leader.gateway.heal_new_connections();
    scene.deploy([Manifest::service("late", 2)]).await;
    println!("measured: every connection silently dropped, until a new Job runs: {:.1?}", dropped.elapsed());
    assert!(dropped.elapsed() < secs(30));
    let acts = scene.acts_on_work(&leader, mark);
    assert!(!acts.iter().any(|write| write.name.starts_with("web")), "{acts:#?}");

    let before = scene.settle().await;
    for node in ["n1", "n2", "n3"] {
        scene.node(node).kill().await;
    }
    scene.node("n4").cut_from_api_server().await;
    scene.remains(&before, secs(40)).await;
    for node in ["n1", "n2", "n3"] {
        scene.until_node_is(node, NodePhase::Down).await;
        if node == "n1" {
            assert_eq!(scene.phase("n4").await, Some(NodePhase::Suspect), "its host answers");
            scene.node("n4").heal().await;
        }
    }
    scene.until_all_ready(PATIENCE).await;
}
