//! Drover's own view of the cluster fails, quietly.

use std::time::Instant;

use drover::api::{NodePhase, WaitReason};
use drover_lab::{Lab, Requests, eventually, secs};

use super::scene::{Scene, short_or_full};
use crate::{
    harness::{Manifest, PATIENCE},
    invariants::Disturbance,
};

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
    scene.remains_within(Disturbance::Provisional, &before, secs(short_or_full(15, 120))).await;
    assert!(freeze.hits() > 0);
    freeze.lift();
    scene.until_leading(&a).await;
    scene.remains_within(Disturbance::Provisional, &before, secs(5)).await;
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
    scene.remains_within(Disturbance::Provisional, &before, secs(40)).await;
    for node in ["n1", "n2", "n3"] {
        scene.until_node_is(node, NodePhase::Down).await;
        if node == "n1" {
            assert_eq!(scene.phase("n4").await, Some(NodePhase::Suspect), "its host answers");
            scene.node("n4").heal().await;
        }
    }
    scene.until_all_ready(PATIENCE).await;
}

/// consul#3363: one entry that could never be written blocked the syncing of all the others.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn objects_that_always_fail_are_retried_with_backoff_and_stall_no_others() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = scene.lone_leader(&[]).await;
    let within = |path: &str| Requests::writes().path(&format!("/namespaces/{path}"));
    let faults = [
        leader.gateway.refuse(within("failing/"), 500),
        leader.gateway.refuse(within("unlisted/serviceregistrations"), 403),
        leader.gateway.hold(within("hanging/pods")),
    ];
    for (name, count) in [("failing", 20), ("unlisted", 1), ("hanging", 60)] {
        scene.run_kubectl(&["create", "namespace", name]).await;
        let job = Manifest::service(name, count).container("resources: null");
        scene.submit(job.job(&format!("metadata: {{namespace: {name}}}"))).await;
    }
    eventually("each fails", PATIENCE, async || faults.iter().all(|fault| fault.hits() > 0)).await;
    let began = Instant::now();
    scene.until_waiting("unlisted", WaitReason::RegistrationRefused).await;

    scene.submit(Manifest::service("web", 1)).await;
    scene.until_job_is("web", "Running").await;
    let home = scene.copies("web").await.remove(0).node;
    scene.node(&home).kill().await;
    eventually("the service moves", PATIENCE, async || {
        matches!(&scene.registrations("web").await[..], [only] if only.spec.node_name.as_ref() != Some(&home))
    })
    .await;
    for fault in &faults[..2] {
        let allowance = 50 + 5 * began.elapsed().as_secs();
        assert!(fault.hits() as u64 <= allowance, "{} tries in {:?}", fault.hits(), began.elapsed());
    }

    leader.gateway.heal();
    scene.until_all_ready(2 * PATIENCE).await;
}
