//! Drover creates as many pods as are wanted, however little it hears back.

use drover::api::WaitReason;
use drover_lab::{Lab, NodeSpec, Requests, eventually, holds, secs};

use super::scene::{Scene, short_or_full};
use crate::harness::{Manifest, PATIENCE};

/// kuberay#715 and k8s#129795: lost replies and a lagging cache led to extra pods, and then to random deletes.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lost_replies_and_late_pod_events_leave_the_count_exact() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = scene.lone_leader(&[]).await;
    let mark = scene.mark();
    let has_only_created = |count: usize| {
        let mut writes = scene.acts_on_work(&leader, mark);
        writes.retain(|write| write.resource == "pods" && write.succeeded());
        assert!(writes.len() == count && writes.iter().all(|write| write.verb == "create"), "{writes:#?}");
    };

    let loss = leader.gateway.lose_replies(Requests::writes().method("POST").except_path("/leases"));
    scene.deploy([Manifest::service("web", 4)]).await;
    assert!(loss.hits() >= 4);
    loss.lift();
    has_only_created(4);

    let delay = leader.gateway.delay(Requests::watches().path("/pods"), secs(4));
    scene.scale("web", 8).await;
    holds("there are no extra pods", secs(10), async || scene.pods("web").await.len() <= 8).await;
    delay.lift();
    scene.until_all_ready(PATIENCE).await;
    has_only_created(8);

    // Lists are frozen too, so that nothing tells Drover of the pods that it makes.
    let freeze = leader.gateway.freeze(Requests::all().method("GET").path("/pods"));
    scene.scale("web", 12).await;
    let blindness = secs(short_or_full(35, 330));
    holds("there are no extra pods", blindness, async || scene.pods("web").await.len() <= 12).await;
    freeze.lift();
    scene.until_all_ready(PATIENCE).await;
    has_only_created(12);
}

/// k8s#89007: a kubelet refused each pod that was bound to it, and the controller made more without end.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_kubelet_that_refuses_pods_meets_a_backoff_and_a_cap() {
    let lab = Lab::simulated(0).node(NodeSpec::new("full").allocatable("cpu", "50m"));
    let scene = Scene::start(lab).await;
    let lie = r#"{"status":{"capacity":{"cpu":"4"},"allocatable":{"cpu":"4"}}}"#;
    scene.run_kubectl(&["patch", "node", "full", "--subresource=status", "-p", lie]).await;
    let leader = scene.lone_leader(&[]).await;
    let mark = scene.mark();
    let creates = || scene.acts_on_work(&leader, mark).iter().filter(|write| write.verb == "create").count();

    scene.submit(Manifest::service("web", 1)).await;
    scene.until_waiting("web", WaitReason::BackingOff).await;
    eventually("it tries again", PATIENCE, async || creates() >= 2).await;
    holds("failed pods are few", secs(short_or_full(20, 300)), async || scene.pods("web").await.len() <= 5)
        .await;
    assert!(creates() <= short_or_full(8, 15), "{:#?}", scene.acts_on_work(&leader, mark));

    scene.add_node(NodeSpec::new("roomy")).await;
    scene.until_runs_off("web", "full", short_or_full(2, 6) * PATIENCE).await;
}
