//! Writers that share a catalog do not undo each other, or anyone else.

use drover_lab::{Lab, Mark, Requests, eventually, secs};
use kube::ResourceExt;
use serde_json::json;

use super::scene::{Scene, short_or_full};
use crate::{
    harness::{Manifest, PATIENCE},
    invariants::{self, FOREIGN, is_passing, node_of},
};

/// Nomad 0.8.3 with Consul: agents that shared a catalog each deleted, every 30 s, what the others registered.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn flapping_services_do_not_come_of_two_active_controllers_or_a_shared_name() {
    // Stock leases: on a busy machine a short one does lapse, and saying so is a write.
    let scene = Scene::start(Lab::simulated(4)).await;
    let (a, b) = (scene.lone_leader(&[]).await, scene.replica("b", &["--lease-name", "other"]).await);
    scene.until_leading(&b).await;
    let shop = |name| {
        Manifest::service(name, 3)
            .group("{ports: [{name: http, dynamic: true}], services: [{name: shop, port: http}]}")
    };
    scene.register_foreign("outside", "shop").await;
    scene.deploy([shop("blue"), shop("green")]).await;
    let start = scene.settle().await;

    let victim = node_of(&scene.pods("blue").await[0]).to_owned();
    scene.node(&victim).kill().await;
    scene.until_node_is(&victim, drover::api::NodePhase::Down).await;
    scene.deploy([shop("green").container("image: example.test/app:2")]).await;
    scene.until_silent(&[&a, &b], secs(3)).await;

    let (before, mark) = (scene.settle().await, scene.mark());
    invariants::always(&start, &before).unwrap();
    assert_eq!(
        scene.registrations("shop").await.iter().filter(|registration| is_passing(registration)).count(),
        7
    );
    scene.remains(&before, secs(short_or_full(35, 330))).await;
    for replica in [&a, &b] {
        assert!(scene.leads(replica).await);
        assert_eq!(scene.acts_of(replica, mark), []);
    }
}

/// nomad#560: Nomad removed services that it had not registered.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn foreign_objects_with_our_names_and_labels_are_left_alone() {
    let scene = Scene::start(Lab::simulated(2).lease_seconds(8)).await;
    let leader = scene.lone_leader(&[]).await;

    // A refused create shows in the audit log which name Drover wants, in time to take it.
    // It takes a quota: any other refusal would stop Drover at its dry run.
    scene.ctl("create quota none --hard=pods=0").await;
    let full = r#"--patch={"status":{"hard":{"pods":"0"},"used":{"pods":"0"}}}"#;
    scene.ctl(&format!("patch quota/none --subresource=status --type=merge {full}")).await;
    eventually("the quota holds", PATIENCE, async || {
        let tried = scene.kubectl(&["run", "trial", "--image=none", "--dry-run=server"]).await;
        tried.is_err_and(|error| format!("{error:#}").contains("exceeded quota"))
    })
    .await;
    scene.submit(Manifest::service("web", 1)).await;
    let refused = async || scene.acts_on_work(&leader, Mark::default()).pop();
    let name = eventually("a pod is refused", PATIENCE, refused).await.name;
    let refusal = leader.gateway.refuse(Requests::writes().path("/pods"), 503);
    scene.ctl("delete quota/none").await;
    let labels =
        json!({FOREIGN: "true", "drover.dev/job": "web", "drover.dev/group": "app", "drover.dev/index": "0"});
    let spec = json!({"nodeName": "n1", "containers": [{"name": "main", "image": "example.test/other:1"}]});
    let foreign = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec});
    eventually("the name is taken", PATIENCE, async || scene.apply(&foreign.to_string()).await).await;
    let start = scene.snapshot().await.unwrap();
    refusal.lift();
    scene.until_all_ready(PATIENCE).await;
    let ours = scene.registrations("web").await.remove(0);
    assert_ne!(ours.spec.pod_ref.as_ref().map(|pod| &pod.name), Some(&name));

    let refusal = leader.gateway.refuse(Requests::writes().path("/serviceregistrations"), 503);
    scene.run_kubectl(&["delete", "sreg", &ours.name_any()]).await;
    scene.register_foreign(&ours.name_any(), "web").await;
    let taken = scene.snapshot().await.unwrap();
    refusal.lift();
    scene.until_silent(&[&leader], secs(6)).await;

    scene.scale("web", 0).await;
    eventually("our pod goes", PATIENCE, async || scene.pods("web").await.len() == 1).await;
    scene.run_kubectl(&["delete", "djob", "web"]).await;
    scene.until_silent(&[&leader], secs(6)).await;
    let end = scene.settle().await;
    invariants::always(&start, &end).and(invariants::always(&taken, &end)).unwrap();
}
