//! The catalog catches up with whatever ended while nobody could record it.

use std::{collections::BTreeSet, fs, time::Instant};

use anyhow::{Result, ensure};
use drover_lab::{Image, Lab, RunningPod, eventually, secs};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use tokio::time::sleep;

use super::scene::{Scene, short_or_full};
use crate::harness::{Controller, Manifest, PATIENCE};

/// Each is also the name of the service that is registered while it runs.
const CONTAINERS: [&str; 2] = ["main", "side"];

/// A real container runs until a file of its name appears, and so stays down once it has been ended.
fn job(scene: &Scene) -> Manifest {
    let container = |name| {
        let script = format!("trap exit TERM; until [ -e /stop/$POD-{name} ]; do sleep 1; done; exit 1");
        json!({
            "name": name,
            "image": Image::BUSYBOX,
            "command": ["sh", "-c", script],
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "volumeMounts": [{"name": "stop", "mountPath": "/stop"}],
        })
    };
    let directory = scene.dir().join("stop");
    fs::create_dir_all(&directory).expect("the directory should be made");
    let volumes = json!([{"name": "stop", "hostPath": {"path": directory}}]);
    let services = CONTAINERS.map(|name| json!({"name": name, "port": "http", "container": name}));
    let pod = json!({"containers": CONTAINERS.map(container), "volumes": volumes});
    // With the default of two restarts, a pod whose one container stays down would be rescheduled.
    let group = json!({"services": services, "restart": {"attempts": 16}});
    Manifest::service("web", 4).group(&group.to_string()).pod(&pod.to_string())
}

/// Ends all of one pod and a single container of another, and waits until they have truly stopped.
async fn end(scene: &Scene, whole: &RunningPod, part: &RunningPod) {
    if scene.is_real() {
        for (pod, container) in [(whole, "main"), (whole, "side"), (part, "side")] {
            let file = scene.dir().join(format!("stop/{}-{container}", pod.name));
            fs::write(file, "").expect("the file should be written");
        }
    } else {
        scene.pod("default", &whole.name).finish(1);
        scene.pod("default", &part.name).stop_container("side", 1);
    }
    eventually("the containers end", PATIENCE, async || {
        let running = scene.copies("web").await;
        !running.iter().any(|pod| pod.uid == whole.uid || (pod.uid == part.uid && pod.containers != ["main"]))
    })
    .await;
}

async fn catalog_equals_what_runs(scene: &Scene) -> Result<()> {
    let mut running = BTreeSet::new();
    for pod in scene.copies("web").await {
        running.extend(pod.containers.into_iter().map(|container| (pod.name.clone(), container)));
    }
    let registrations = scene.snapshot().await?.registrations;
    let listed = registrations.iter().filter_map(|registration| {
        Some((registration.spec.pod_ref.clone()?.name, registration.spec.service.clone()))
    });
    let listed: BTreeSet<_> = listed.collect();
    ensure!(listed == running, "stale: {:?}; missing: {:?}", &listed - &running, &running - &listed);
    Ok(())
}

async fn catches_up(scene: &Scene, leader: &Controller, ended: [&RunningPod; 2], outage: &str) {
    let side_runs = |pod: &Pod| {
        let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        containers.any(|container| {
            container.name == "side" && container.state.as_ref().is_some_and(|state| state.running.is_some())
        })
    };
    eventually("the kubelets report", 2 * PATIENCE, async || {
        let pods = scene.pods("web").await;
        !pods.iter().any(|pod| ended.iter().any(|stopped| stopped.name == pod.name_any()) && side_runs(pod))
    })
    .await;
    scene.until_leading(leader).await;
    let back = Instant::now();
    eventually("the catalog equals what runs", secs(30), async || catalog_equals_what_runs(scene).await)
        .await;
    let nodes = if scene.is_real() { "real" } else { "simulated" };
    println!(
        "measured: catalog caught up after an outage of {outage}, {nodes} nodes: {:.1?}",
        back.elapsed()
    );
}

async fn containers_end_during_outages(scene: &Scene) {
    let first = scene.lone_leader(&[]).await;
    scene.deploy([job(scene)]).await;
    catalog_equals_what_runs(scene).await.unwrap();
    let pods = scene.copies("web").await;

    first.kill();
    end(scene, &pods[0], &pods[1]).await;
    assert_eq!(scene.registrations("side").await.len(), 4, "nobody is there to withdraw them");
    let second = scene.controller("b", &[]).await;
    catches_up(scene, &second, [&pods[0], &pods[1]], "Drover").await;

    scene.stop_api_server();
    end(scene, &pods[2], &pods[3]).await;
    sleep(secs(short_or_full(10, 300))).await;
    scene.start_api_server().await;
    catches_up(scene, &second, [&pods[2], &pods[3]], "the API server").await;

    let running = scene.copies("web").await;
    for survivor in [&pods[1], &pods[3]] {
        assert!(running.iter().any(|pod| pod.uid == survivor.uid), "{} should run on", survivor.name);
    }
}

/// nomad#16762: tasks ended during a server outage, their one deregistration was lost, and the entries
/// stayed for ever.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn zombie_services_do_not_outlive_an_outage_of_drover_or_the_api_server() {
    containers_end_during_outages(&Scene::start(Lab::simulated(2)).await).await;
}

/// nomad#16762, with real kubelets and containers.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn zombie_services_do_not_outlive_an_outage_on_real_nodes() {
    containers_end_during_outages(&Scene::start(Lab::real(1)).await).await;
}
