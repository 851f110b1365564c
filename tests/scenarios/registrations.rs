//! The catalog: registrations that Drover derives from pods, and those that users write.

use std::time::Instant;

use anyhow::ensure;
use drover::api::{
    Health::{self, Critical, Passing},
    NodePhase,
};
use drover_lab::{Lab, eventually, secs};
use kube::ResourceExt;

use crate::harness::{Cluster, Manifest, PATIENCE};

/// Waits until the service has just these registrations.
async fn until_catalog(cluster: &Cluster, service: &str, expected: &[Health]) {
    eventually(&format!("service {service} is {expected:?}"), PATIENCE, async || {
        let all = cluster.registrations(service).await;
        let seen: Vec<_> = all.iter().map(|registration| registration.status.as_ref()?.health).collect();
        ensure!(seen.iter().copied().eq(expected.iter().copied().map(Some)), "{seen:?}");
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_derived_registration_follows_its_pod_and_is_repaired() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let leader = cluster.leader("a", &[]).await;
    let web = Manifest::service("web", 1)
        .group("services: [{name: web, port: http, tags: [blue]}, {name: side, port: http, container: side}]")
        .pod("containers: [{name: main, image: example.test/slow-stop:1}, {name: side, image: example.test/app:1}]")
        .pod("{terminationGracePeriodSeconds: 600, readinessGates: [{conditionType: example.test/open}]}");
    cluster.submit(&web).await;
    until_catalog(&cluster, "web", &[Critical]).await;
    let name = cluster.pods("web").await[0].name_any();
    let open = r#"{"status":{"conditions":[{"type":"example.test/open","status":"True"}]}}"#;
    cluster.ctl(&format!("patch pod/{name} --subresource=status --patch={open}")).await;
    until_catalog(&cluster, "web", &[Passing]).await;

    let pod = cluster.pod("default", &name);
    pod.set_ready(false);
    until_catalog(&cluster, "web", &[Critical]).await;
    pod.set_ready(true);
    until_catalog(&cluster, "web", &[Passing]).await;

    pod.stop_container("side", 1);
    until_catalog(&cluster, "side", &[]).await;
    until_catalog(&cluster, "web", &[Critical]).await;
    pod.start_container("side");
    until_catalog(&cluster, "side", &[Passing]).await;
    until_catalog(&cluster, "web", &[Passing]).await;

    let original = cluster.registrations("web").await.remove(0);
    let object = format!("sreg/{}", original.name_any());
    for tampering in [
        r#"patch --type=merge --patch={"spec":{"address":"192.0.2.66","port":1,"tags":null,"meta":{"a":"b"}}}"#,
        r#"patch --type=merge --patch={"spec":{"service":"other","podRef":null,"nodeName":null}}"#,
        r#"patch --type=merge --subresource=status --patch={"status":{"health":"Critical"}}"#,
        r#"patch --type=merge --patch={"metadata":{"labels":null}}"#,
        "delete --wait=false",
    ] {
        cluster.ctl(&format!("{tampering} {object}")).await;
        eventually(&format!("`{tampering}` is undone"), PATIENCE, async || {
            matches!(&cluster.registrations("web").await[..], [it]
                if (&it.spec, &it.status, it.labels()) == (&original.spec, &original.status, original.labels()))
        })
        .await;
    }
    cluster.falls_silent(&leader, 2).await;

    cluster.submit(web.group("services: [{name: web, port: http}]")).await;
    until_catalog(&cluster, "side", &[]).await;

    cluster.ctl("scale djob/web --replicas=0").await;
    until_catalog(&cluster, "web", &[]).await;
    assert_eq!(cluster.running().await.len(), 1, "a pod leaves the catalog before it stops");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_users_registration_is_collected_only_when_what_it_names_is_gone() {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = cluster.leader("a", &[]).await;
    let register = async |name: &str, tie: &str| {
        let head = "apiVersion: drover.dev/v1alpha1\nkind: ServiceRegistration";
        let spec = format!("service: {name}, address: 192.0.2.7, port: 5432, {tie}");
        cluster.submit(format!("{head}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")).await;
    };
    register("static", "").await;
    register("hosted", "nodeName: n2").await;
    for name in ["deleted", "finished", "lasting"] {
        cluster.run_foreign_pod(name, "n1", "").await;
        register(name, &format!("podRef: {{name: {name}}}")).await;
    }
    for service in ["static", "hosted", "deleted", "finished", "lasting"] {
        until_catalog(&cluster, service, &[Passing]).await;
    }

    cluster.pod("default", "lasting").set_ready(false);
    until_catalog(&cluster, "lasting", &[Critical]).await;
    cluster.node("n2").kill().await;
    cluster.until_node_is("n2", NodePhase::Down).await;
    until_catalog(&cluster, "hosted", &[Critical]).await;

    let start = Instant::now();
    register("impostor", "podRef: {name: lasting, uid: another}").await;
    cluster.ctl("delete pod/deleted --wait=false").await;
    cluster.pod("default", "finished").finish(0);
    until_catalog(&cluster, "impostor", &[]).await;
    assert!(start.elapsed() >= secs(5), "an orphan has its grace");
    until_catalog(&cluster, "deleted", &[]).await;
    until_catalog(&cluster, "finished", &[]).await;

    cluster.node("n2").restart().await;
    until_catalog(&cluster, "hosted", &[Passing]).await;
    cluster.node("n2").kill().await;
    cluster.ctl("delete node n2").await;
    until_catalog(&cluster, "hosted", &[]).await;

    cluster.falls_silent(&leader, 2).await;
    until_catalog(&cluster, "static", &[Passing]).await;
    until_catalog(&cluster, "lasting", &[Critical]).await;
}
