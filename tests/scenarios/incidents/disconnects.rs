//! What becomes of the original when its node is Down.

use drover::api::{NodePhase, WaitReason};
use drover_lab::{Lab, NodeSpec, eventually};
use kube::ResourceExt;

use super::scene::Scene;
use crate::{
    harness::{Manifest, PATIENCE},
    invariants::node_of,
};

const ON_N1: &str = "nodeSelector: {kubernetes.io/hostname: n1}";

/// nomad#5876 and nomad#4151: a site reconnected, and its working allocations were killed before any
/// replacement was up.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_original_survives_until_a_replacement_is_ready_or_it_is_declared_lost() {
    let scene = Scene::start(Lab::simulated(1).lease_seconds(8)).await;
    let leader = scene.lone_leader(&["--terminating-retention", "6s"]).await;
    // Only the original has its gate opened, so its replacement is never ready.
    scene
        .submit(Manifest::service("slow", 1).pod("readinessGates: [{conditionType: example.test/warm}]"))
        .await;
    let slow = eventually("it starts", PATIENCE, async || scene.copies("slow").await.pop()).await;
    let open = r#"{"status":{"conditions":[{"type":"example.test/warm","status":"True"}]}}"#;
    scene.run_kubectl(&["patch", "pod", &slow.name, "--subresource=status", "-p", open]).await;
    let lost = Manifest::service("lost", 1).pod(ON_N1).group("disconnect: {lostAfter: 8s}");
    scene.deploy([Manifest::service("pinned", 1).pod(ON_N1), lost, Manifest::service("quick", 1)]).await;
    scene.add_empty_nodes(&leader, ["n2", "n3"].map(NodeSpec::new)).await;
    let survivors = [("slow", scene.only_pod("slow").await), ("pinned", scene.only_pod("pinned").await)];
    let (lost, mark) = (scene.only_pod("lost").await, scene.mark());

    scene.node("n1").cut().await;
    scene.until_node_is("n1", NodePhase::Down).await;
    scene.until_runs_off("slow", "n1", PATIENCE).await;
    scene.until_runs_off("quick", "n1", PATIENCE).await;
    scene.until_waiting("pinned", WaitReason::Unplaceable).await;
    eventually("the lost pod is removed", PATIENCE, async || scene.pods("lost").await.is_empty()).await;
    let deletes = eventually("it was deleted, and then removed", PATIENCE, async || {
        let mut writes = scene.acts_of(&leader, mark);
        writes.retain(|write| write.resource == "pods" && write.name == lost.name_any() && write.succeeded());
        (writes.len() >= 2).then_some(writes)
    })
    .await;
    let down = scene
        .acts_of(&leader, mark)
        .into_iter()
        .find(|write| write.resource == "nodes" && write.name == "n1");
    let since_down = deletes[0].time.duration_since(down.expect("Down should be written").time);
    // Stored times are whole seconds.
    assert!(since_down.as_secs() >= 7, "lost after {since_down:?}");
    assert!(deletes[1].time.duration_since(deletes[0].time).as_secs() >= 5, "{deletes:#?}");
    assert!(scene.registrations("pinned").await.is_empty());

    scene.node("n1").heal().await;
    scene.until_all_ready(PATIENCE).await;
    for (job, original) in survivors {
        eventually("one pod is left", PATIENCE, async || scene.pods(job).await.len() == 1).await;
        assert_eq!(scene.only_pod(job).await.uid(), original.uid(), "job {job}");
    }
    assert_ne!(node_of(&*scene.only_pod("quick").await), "n1");
    assert_ne!(scene.only_pod("lost").await.uid(), lost.uid());
}

fn claim(name: &str, mode: &str) -> String {
    let size = format!("accessModes: [{mode}], storageClassName: ''");
    format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{{size}, \
           capacity: {{storage: 1Gi}}, csi: {{driver: disk.example.test, volumeHandle: {name}}}}}}}\n---\n\
         {{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {{{size}, \
           volumeName: {name}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
    )
}

/// k8s#74689 and k8s#54368: a pod on a powered-off node never goes, so whatever waits for it waits for ever.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_original_never_deadlocks_its_replacement() {
    let in_zone = |name| NodeSpec::new(name).label("topology.kubernetes.io/zone", "z");
    let lab = Lab::simulated(0).node(in_zone("n1")).lease_seconds(8).controller_manager().scheduler();
    let scene = Scene::start(lab).await;
    let leader = scene.lone_leader(&[]).await;

    scene.run_kubectl(&["create", "namespace", "tight"]).await;
    scene.run_kubectl(&["create", "quota", "one", "--namespace=tight", "--hard=pods=1"]).await;
    let quota = Manifest::service("quota", 1).job("metadata: {namespace: tight}");
    let aloof = Manifest::service("aloof", 1).pod(
        "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
           {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {drover.dev/job: aloof}}}]}}",
    );
    scene.submit(claim("one-node", "ReadWriteOnce")).await;
    scene.submit(claim("one-pod", "ReadWriteOncePod")).await;
    let mounting = |name| {
        Manifest::service(name, 1)
            .pod(&format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}]"))
    };
    scene.deploy([quota, aloof, mounting("one-node"), mounting("one-pod")]).await;
    scene.add_empty_nodes(&leader, ["n2", "n3"].map(in_zone)).await;

    scene.node("n1").kill().await;
    scene.until_runs_off("quota", "n1", PATIENCE).await;
    scene.until_runs_off("aloof", "n1", PATIENCE).await;
    for job in ["one-node", "one-pod"] {
        eventually("the volume's holder goes first", PATIENCE, async || {
            scene
                .pods(job)
                .await
                .iter()
                .all(|pod| node_of(pod) != "n1" || pod.metadata.deletion_timestamp.is_some())
        })
        .await;
    }
    scene.until_waiting("one-pod", WaitReason::WaitingForVolume).await;
    scene.taint_out_of_service("n1").await;
    scene.until_all_ready(2 * PATIENCE).await;
}
