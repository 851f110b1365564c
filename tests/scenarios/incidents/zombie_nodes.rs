//! A dead node goes Down and stays Down, whatever happens to Drover meanwhile.

use std::time::Instant;

use drover::api::{NodePhase, WaitReason};
use drover_lab::{Lab, NodeSpec, Requests, eventually, holds, secs};

use super::scene::Scene;
use crate::{
    harness::{Manifest, PATIENCE},
    invariants::node_of,
};

/// nomad#3072 and nomad#24231: a port range swelled every node, the write of Down failed, and dead nodes
/// were given work.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn zombie_nodes_go_down_through_refused_writes_and_no_restart_revives_them() {
    const RESERVED: &str = "0-20000,32000-65535";
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    for name in ["n1", "n2", "n3"] {
        let head = "apiVersion: drover.dev/v1alpha1, kind: Node";
        scene
            .submit(format!("{{{head}, metadata: {{name: {name}}}, spec: {{reservedPorts: '{RESERVED}'}}}}"))
            .await;
    }
    let leader = scene.lone_leader(&[]).await;
    scene.deploy([Manifest::service("web", 3).group("ports: [{name: http, dynamic: true}]")]).await;
    let stored = scene.run_kubectl(&["get", "--raw", "/apis/drover.dev/v1alpha1/nodes/n1"]).await;
    assert!(stored.contains(RESERVED) && stored.len() < 4096, "{stored}");
    for registration in scene.registrations("web").await {
        assert!((20_001..32_000).contains(&registration.spec.port), "{:?}", registration.spec);
    }

    let victim = node_of(&scene.pods("web").await[0]).to_owned();
    let refusal = leader.gateway.refuse(Requests::writes().path(&format!("/nodes/{victim}")), 403);
    scene.node(&victim).kill().await;
    eventually("the write is retried", PATIENCE, async || refusal.hits() >= 4).await;
    let refused = r#"drover_writes_total{resource="nodes.drover.dev",result="refused",verb="status"}"#;
    assert!(scene.metric(&leader, refused).await >= Some(3.0), "there is nothing to alert on");
    refusal.lift();
    scene.until_node_is(&victim, NodePhase::Down).await;
    scene.until_all_ready(PATIENCE).await;

    leader.terminate().await;
    let successor = scene.leader("b", &[]).await;
    scene.deploy([Manifest::service("late", 6)]).await;
    holds("the node stays Down", secs(8), async || scene.phase(&victim).await == Some(NodePhase::Down)).await;
    assert!(scene.pods("late").await.iter().all(|pod| node_of(pod) != victim));
    let acts = scene.acts_of(&successor, Default::default());
    assert!(!acts.iter().any(|write| write.resource == "nodes" && write.name == victim), "{acts:#?}");
}

/// nomad#3072: each new leader reset every timer. Nomad takes 303 s over the first half of this.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_standby_takes_over_the_timers_and_the_work_of_a_killed_leader() {
    let scene = Scene::start(Lab::simulated(3)).await;
    let first = scene.lone_leader(&[]).await;
    let second = scene.replica("b", &[]).await;
    scene.deploy([Manifest::service("web", 3)]).await;

    // Straight after a renewal is the worst moment.
    let victim = node_of(&scene.pods("web").await[0]).to_owned();
    let leases =
        kube::Api::<k8s_openapi::api::coordination::v1::Lease>::namespaced(scene.client(), "kube-node-lease");
    let renewed = async || leases.get(&victim).await.expect("the Lease should exist").spec;
    let last = renewed().await;
    eventually("the node renews", PATIENCE, async || renewed().await != last).await;
    let killed = Instant::now();
    first.kill();
    scene.node(&victim).kill().await;
    scene.until_node_is(&victim, NodePhase::Down).await;
    println!("measured: leader and node killed, until Down: {:.1?}", killed.elapsed());
    assert!(killed.elapsed() < secs(24), "a timer that began at the takeover would end at 25 s");
    scene.until_all_ready(PATIENCE).await;

    let _third = scene.controller("c", &[]).await;
    let killed = Instant::now();
    second.kill();
    scene.submit(Manifest::service("late", 1)).await;
    eventually("the new Job is placed", secs(25), async || !scene.pods("late").await.is_empty()).await;
    println!("measured: leader killed, until a new Job is placed: {:.1?}", killed.elapsed());
}

/// nomad#3072, where there was no way to force a node down; consul#1212, where nodes flapped.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn force_down_lapses_on_a_renewal_and_a_flapping_node_settles_for_longer_each_time() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let _leader = scene.lone_leader(&[]).await;
    let node = scene.node("n1");
    let mut settling_times = Vec::new();
    for flaps in 1..=2 {
        node.cut_from_api_server().await;
        scene.until_node_is("n1", NodePhase::Suspect).await;
        holds("a host that answers is only Suspect", secs(2), async || {
            scene.phase("n1").await == Some(NodePhase::Suspect)
        })
        .await;
        scene.force_down("n1").await;
        scene.until_node_is("n1", NodePhase::Down).await;
        let job = format!("pinned{flaps}");
        scene.submit(Manifest::service(&job, 1).pod("nodeSelector: {kubernetes.io/hostname: n1}")).await;
        scene.until_waiting(&job, WaitReason::Unplaceable).await;

        let healed = Instant::now();
        node.heal().await;
        scene.until_node_is("n1", NodePhase::Ready).await;
        let status = scene.node_status("n1").await;
        assert_eq!((status.settling, status.flaps, status.confirmed_dead), (true, flaps, false));
        eventually("the node takes work", PATIENCE, async || !scene.pods(&job).await.is_empty()).await;
        settling_times.push(healed.elapsed());
        let stored = scene.drover_node("n1").await.expect("the Node should exist");
        assert!(!stored.spec.force_down && stored.status.is_some_and(|status| !status.settling));
    }
    assert!(settling_times[0] >= secs(10) && settling_times[1] >= secs(20), "{settling_times:?}");
}

/// nomad#27409, where decommissioned nodes were never collected; k8s#74689, where pods on a powered-off
/// node stayed Terminating and held up everything behind them.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_that_is_gone_for_good_holds_up_nothing_but_at_most_one_instances() {
    let scene = Scene::start(Lab::simulated(1).lease_seconds(8).controller_manager()).await;
    let leader = scene.lone_leader(&["--terminating-retention", "5s"]).await;
    let pinned = |name| Manifest::service(name, 1).pod("nodeSelector: {kubernetes.io/hostname: n1}");
    let solo = Manifest::service("solo", 1).group("disconnect: {replace: false}");
    scene.deploy([Manifest::service("web", 1), solo, pinned("background"), pinned("foreground")]).await;
    scene.add_empty_nodes(&leader, ["n2", "n3", "idle"].map(NodeSpec::new)).await;

    scene.node("n1").kill().await;
    scene.until_runs_off("web", "n1", PATIENCE).await;
    for job in ["background", "foreground"] {
        scene.run_kubectl(&["delete", "djob", job, "--wait=false", &format!("--cascade={job}")]).await;
    }
    // The garbage collector takes up to 30 s to learn of a new kind.
    eventually("the deletions finish", 2 * PATIENCE, async || {
        let now = scene.snapshot().await?;
        let names: Vec<_> = now.pods.iter().map(|pod| &pod.metadata.name).collect();
        anyhow::ensure!(now.jobs.len() == 2 && names.len() == 2, "{} Jobs and {names:?}", now.jobs.len());
        Ok(())
    })
    .await;

    scene.node("idle").kill().await;
    scene.run_kubectl(&["delete", "node", "n1", "idle"]).await;
    eventually("the idle Node is collected", PATIENCE, async || {
        scene
            .snapshot()
            .await
            .is_ok_and(|now| now.nodes.iter().all(|node| node.metadata.name.as_deref() != Some("idle")))
    })
    .await;
    scene.until_waiting("solo", WaitReason::AtMostOne).await;
    assert_eq!(scene.copies("solo").await, []);
    scene.force_down("n1").await;
    scene.until_all_ready(PATIENCE).await;
    scene.until_silent(&[&leader], secs(5)).await;
}
