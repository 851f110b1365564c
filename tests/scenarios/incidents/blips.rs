//! A node that stops answering, and then either answers again or goes Down.

use std::sync::Arc;

use drover::api::{NodePhase, Provisional};
use drover_lab::{Lab, eventually};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::scene::Scene;
use crate::{
    harness::{DROVER, Manifest, PATIENCE, user::uids},
    invariants::{is_passing, is_ready, is_spare, node_of},
};

impl Scene {
    async fn until_a_spare_serves(&self, instead_of: &Pod) -> Arc<Pod> {
        eventually("a spare serves in the original's place", PATIENCE, async || {
            let spare = self.pods("web").await.into_iter().find(|pod| is_spare(pod) && is_ready(pod))?;
            let registrations = self.registrations("web").await;
            let state_of = |pod: &Pod| {
                let own = registrations
                    .iter()
                    .find(|entry| entry.spec.node_name.as_deref() == Some(node_of(pod)))?;
                Some((is_passing(own), own.status.as_ref()?.provisional?))
            };
            let states = (state_of(instead_of)?, state_of(&spare)?);
            (states == ((false, Provisional::Withheld), (true, Provisional::Spare))).then_some(spare)
        })
        .await
    }

    async fn drover(&self, line: &str) -> String {
        let mut command = self.command(DROVER);
        command.args(line.split(' ')).env("KUBECONFIG", self.kubeconfig());
        self.output(command).await.unwrap()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_spare_is_dropped_after_a_blip_and_kept_after_a_death() {
    // The lease is long, so that a slow machine cannot turn the blip into a death.
    let scene = Scene::start(Lab::simulated(3).lease_seconds(100)).await;
    let leader = scene.lone_leader(&[]).await;
    scene.deploy([Manifest::service("web", 2)]).await;
    let originals = scene.pods("web").await;
    let (original, node) = (&originals[0], scene.node(node_of(&originals[0])));
    let spares = async |outcome: &str| {
        scene.metric(&leader, &format!("drover_spares_total{{outcome=\"{outcome}\"}}")).await
    };

    node.cut().await;
    scene.until_a_spare_serves(original).await;
    let shows = async |line: &str, words: &[&str]| {
        eventually(&format!("{line} shows {words:?}"), PATIENCE, async || {
            let page = scene.drover(line).await;
            anyhow::ensure!(words.iter().all(|word| page.contains(word)), "{page}");
            Ok(())
        })
        .await
    };
    shows("job status web", &["(spare)", "1 with a spare", "SpareStarted"]).await;
    shows("node status", &["Lost", "HostSilent"]).await;
    node.heal().await;
    scene.until_event("web", "SpareDropped").await;
    scene.until_all_ready(PATIENCE).await;
    assert_eq!(uids(&scene.pods("web").await), uids(&originals));

    node.kill().await;
    let spare = scene.until_a_spare_serves(original).await;
    scene.until_node_is(node.name(), NodePhase::Down).await;
    scene.until_event("web", "SpareKept").await;
    scene.until_all_ready(PATIENCE).await;
    assert!(scene.pods("web").await.iter().any(|pod| pod.uid() == spare.uid() && !is_spare(pod)));
    assert_eq!(
        [spares("started").await, spares("dropped").await, spares("kept").await],
        [2.0, 1.0, 1.0].map(Some)
    );
    shows(&format!("node status {}", node.name()), &["withdrawn after", "spare running after", "Down after"])
        .await;
    scene.falls_silent(&leader, 3).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_node_with_no_link_says_so_and_fails_over_by_its_lease() {
    let scene = Scene::start(Lab::simulated(3).lease_seconds(8)).await;
    let leader = scene.lone_leader(&["--node-links=false"]).await;
    scene.deploy([Manifest::service("web", 3)]).await;
    eventually("the status warns", PATIENCE, async || {
        scene.drover("status").await.contains("no link to 3 of the nodes")
    })
    .await;
    scene.node("n1").kill().await;
    scene.until_node_is("n1", NodePhase::Down).await;
    scene.until_all_ready(PATIENCE).await;
    assert_eq!(scene.metric(&leader, "drover_spares_total").await, Some(0.0));
}
