//! Node objects, and the verdict on a node that has gone silent.

use std::time::Instant;

use drover::api::{Node, NodePhase};
use drover_lab::{Lab, NodeSpec, eventually, holds, secs};
use kube::{Api, ResourceExt};

use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{homes, uids},
    },
    invariants::node_of,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_node_has_a_node_object_and_only_unedited_ones_are_collected() {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = cluster.leader("a", &[]).await;
    let nodes = Api::<Node>::all(cluster.client());
    let get = async |name: &str| nodes.get_opt(name).await.unwrap();
    cluster.configure_node("early", "datacenter: edge").await;
    cluster.configure_node("plain", "").await;
    assert_ne!(cluster.phase("early").await, Some(NodePhase::Ready));

    for name in ["early", "late"] {
        cluster.add_node(NodeSpec::new(name)).await;
        cluster.until_node_is(name, NodePhase::Ready).await;
    }
    assert_eq!(get("early").await.unwrap().spec.datacenter, "edge");
    assert!(get("late").await.unwrap().owner_references().is_empty());

    cluster.ctl("delete dnode/n1").await;
    cluster.until_node_is("n1", NodePhase::Ready).await;

    cluster.edit("dnode/n2", r#"{"spec": {"reservedPorts": "0-20000,32000-65535"}}"#).await;
    for name in ["n2", "n3"] {
        cluster.node(name).kill().await;
        cluster.ctl(&format!("delete node {name}")).await;
    }
    eventually("the unedited Node is collected", PATIENCE, async || get("n3").await.is_none()).await;
    cluster.until_node_is("n2", NodePhase::Down).await;
    cluster.falls_silent(&leader, 3).await;
    assert!(get("plain").await.is_some(), "a user's Node stays, even with nothing in its spec");

    cluster.node("n2").restart().await;
    cluster.until_node_is("n2", NodePhase::Ready).await;
    assert_eq!(cluster.ctl("get dnode/n2 -o jsonpath={.spec.reservedPorts}").await, "0-20000,32000-65535");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dead_node_goes_down_and_its_work_moves_for_good() {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("web", 3)).await;
    let mut survivors = cluster.until_rolled_out("web").await;
    assert_eq!(homes(&survivors), ["n1", "n2", "n3"]);
    survivors.retain(|pod| node_of(pod) != "n1");

    let (mark, killed) = (cluster.mark(), Instant::now());
    cluster.node("n1").kill().await;
    cluster.until_node_is("n1", NodePhase::Down).await;
    assert!(killed.elapsed() < secs(40), "the probe, and not the 50 s limit, should decide");
    assert_eq!(cluster.until_event("n1", "NodeDown").await, "Warning");
    eventually("the pod is replaced, and then deleted", PATIENCE, async || {
        // The spare loses its label at about the time that the original is deleted.
        let verbs = cluster.pod_verbs(&leader, mark);
        verbs == ["create", "patch", "delete"] || verbs == ["create", "delete", "patch"]
    })
    .await;
    cluster.settle().await;
    let catalog = cluster.registrations("web").await;
    assert!(
        catalog.len() == 3
            && catalog.iter().all(|registration| registration.spec.node_name.as_deref() != Some("n1"))
    );
    cluster.until_job_is("web", "Running").await;
    cluster.falls_silent(&leader, 4).await;

    cluster.node("n1").restart().await;
    cluster.until_node_is("n1", NodePhase::Ready).await;
    cluster.submit(Manifest::service("local", 1).pod("nodeName: n1")).await;
    cluster.until_job_says("local", "Unplaceable", &["settling"]).await;
    assert_eq!(homes(&cluster.until_rolled_out("local").await), ["n1"]);
    let pods = cluster.until_rolled_out("web").await;
    assert!(uids(&pods).is_superset(&uids(&survivors)) && !homes(&pods).contains(&"n1"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_silent_or_unready_node_that_may_be_alive_keeps_its_work_until_its_limit() {
    const TROUBLED: [&str; 3] = ["n1", "n2", "n3"];
    // Five nodes, so that two silent ones do not engage the brake.
    let cluster = Cluster::start(Lab::simulated(5).lease_seconds(8)).await;
    let (answering, firewalled) = (cluster.node("n1"), cluster.node("n2"));
    firewalled.cut_from_probes().await;
    let _leader = cluster.leader("a", &["--max-silence=65s"]).await;
    cluster.submit(Manifest::service("web", 5)).await;
    assert_eq!(homes(&cluster.until_rolled_out("web").await), ["n1", "n2", "n3", "n4", "n5"]);

    let cut = Instant::now();
    answering.cut_from_api_server().await;
    firewalled.cut().await;
    cluster.node("n3").stop_runtime().await;
    for node in TROUBLED {
        cluster.until_node_is(node, NodePhase::Suspect).await;
    }
    cluster.submit(Manifest::service("new", 5)).await;
    let new = cluster.until_rolled_out("new").await;
    assert!(homes(&new).iter().all(|node| !TROUBLED.contains(node)), "a Suspect node takes no work");
    let before = cluster.settle().await;
    assert_eq!(cluster.registrations("web").await.len(), 5);

    // Silence is counted from the last renewal, up to 2 s before the cut.
    cluster.stays_as(&before, secs(44).saturating_sub(cut.elapsed())).await;
    cluster.until_node_is("n2", NodePhase::Down).await;
    holds("the host that answers is only Suspect", secs(58).saturating_sub(cut.elapsed()), async || {
        cluster.phase("n1").await == Some(NodePhase::Suspect)
    })
    .await;
    cluster.until_node_is("n1", NodePhase::Down).await;
    cluster.until_node_is("n3", NodePhase::Down).await;
    assert!(cut.elapsed() < secs(85), "--max-silence should replace the default of 90 s");
    eventually("all five run elsewhere", PATIENCE, async || {
        let catalog = cluster.registrations("web").await;
        catalog.len() == 5
            && catalog
                .iter()
                .all(|registration| matches!(registration.spec.node_name.as_deref(), Some("n4" | "n5")))
    })
    .await;
    cluster.node("n3").start_runtime().await;
    cluster.until_node_is("n3", NodePhase::Ready).await;
}
