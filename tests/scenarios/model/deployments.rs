//! Canaries, deadlines, reverts and autoscaling.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::ensure;
use drover::api::DeploymentState;
use drover_lab::{Lab, Mark, Write, eventually, secs};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{tries_template, uids},
    },
    invariants::{is_passing, is_ready},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn canaries_wait_for_their_promotion_and_the_deployment_outlives_two_leaders() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let first = cluster.leader("a", &[]).await;
    let web = Manifest::service("web", 4)
        .group("update: {canary: 2, maxParallel: 1, minHealthyTime: 2s}")
        .group("services: [{name: web, port: http, tags: [live], canaryTags: [canary]}]");
    cluster.submit(&web).await;
    let old = cluster.until_rolled_out("web").await;
    assert_eq!(tagged(&cluster, "live").await, uids(&old), "a first version has no canaries");

    let mark = cluster.mark();
    cluster.submit(release(&web, "app:2")).await;
    cluster.until_job_says("web", "AwaitingPromotion", &["drover.dev/promote=2"]).await;
    let canaries = uids(&running(&cluster, "app:2").await);
    assert_eq!(canaries.len(), 2);
    assert_eq!(tagged(&cluster, "canary").await, canaries);

    // Neither a word meant for another version nor a new leader promotes them.
    cluster.ctl("annotate djob/web drover.dev/promote=1").await;
    first.terminate().await;
    let second = cluster.leader("b", &[]).await;
    cluster.falls_silent(&second, 3).await;
    cluster.until_job_is("web", "AwaitingPromotion").await;
    assert_eq!(tagged(&cluster, "live").await, uids(&old));
    assert_eq!(tagged(&cluster, "canary").await, canaries);

    let third = cluster.controller("c", &[]).await;
    cluster.ctl("annotate --overwrite djob/web drover.dev/promote=2").await;
    eventually("the update goes on", PATIENCE, async || running(&cluster, "app:2").await.len() > 2).await;
    second.kill();
    eventually("the update ends", PATIENCE, async || {
        let passing =
            cluster.registrations("web").await.iter().filter(|registration| is_passing(registration)).count();
        assert!(passing >= 4, "only {passing} instances are in the catalog");
        cluster.condition("web", "Ready").await.is_ok_and(|condition| condition.status == "True")
    })
    .await;
    let new = uids(&cluster.until_rolled_out("web").await);
    assert!(new.is_superset(&canaries) && new.is_disjoint(&uids(&old)), "the canaries are kept");
    assert_eq!(tagged(&cluster, "live").await, new);
    let creates = pods_created(&cluster, mark);
    assert_eq!(creates.len(), 4, "{creates:#?}");
    assert!(creates[3].time.duration_since(creates[2].time).as_secs() >= 2, "one at a time: {creates:#?}");

    // More instances and other tags need no canaries, and restart nothing.
    let mark = cluster.mark();
    let web = web
        .job("spec: {count: 5}")
        .group("services: [{name: web, port: http, tags: [blue], canaryTags: [canary]}]");
    cluster.submit(release(&web, "app:2")).await;
    let more = uids(&cluster.until_rolled_out("web").await);
    assert_eq!(cluster.pod_verbs(&third, mark), ["create"]);
    assert_eq!(tagged(&cluster, "blue").await, more);

    let mark = cluster.mark();
    cluster.submit(release(&web, "app:3").group("update: {autoPromote: true, maxParallel: 3}")).await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&running(&cluster, "app:3").await));
    let creates = pods_created(&cluster, mark);
    assert_eq!(creates.len(), 5, "{creates:#?}");
    assert!(creates[2].time.duration_since(creates[1].time).as_secs() >= 2, "canaries first: {creates:#?}");
    cluster.settle().await;
    cluster.falls_silent(&third, 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_version_that_misses_a_deadline_halts_or_is_reverted_once_and_the_spec_is_left_alone() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let first = cluster.leader("a", &[]).await;
    let web = Manifest::service("web", 2);
    cluster.submit(&web).await;
    let old = cluster.until_rolled_out("web").await;

    // No pod of this version fits, so only the progress deadline can end it.
    let hasty = web.clone().group("update: {healthyDeadline: 2s, progressDeadline: 3s}");
    cluster.submit(hasty.container("resources: {requests: {cpu: '64'}}")).await;
    cluster
        .until_job_says("web", "DeploymentFailed", &["version 2", "no pod became healthy for 3s", "cpu"])
        .await;
    assert_eq!(cluster.condition("web", "Stalled").await.unwrap().status, "True");
    assert_eq!(uids(&cluster.pods("web").await), uids(&old));

    // This one replaces an instance before it shows itself to be bad.
    let mark = cluster.mark();
    let bad =
        release(&web, "app:3").group("update: {minHealthyTime: 5s, healthyDeadline: 10s, autoRevert: true}");
    cluster.submit(&bad).await;
    let submitted = cluster.job("web").await.unwrap();
    let second_pod = eventually("a second new pod is ready", PATIENCE, async || {
        let name = pods_created(&cluster, mark).get(1)?.name.clone();
        cluster.pods("web").await.iter().any(|pod| pod.name_any() == name && is_ready(pod)).then_some(name)
    })
    .await;
    cluster.pod("default", &second_pod).set_ready(false);
    let why = ["version 3 failed", &second_pod, "not healthy within 10s", "version 1 runs instead"];
    cluster.until_job_says("web", "Reverted", &why).await;
    assert_eq!(cluster.until_event("web", "Reverted").await, "Warning");
    let reverted = eventually("only the first version runs", PATIENCE, async || {
        let passing =
            cluster.registrations("web").await.iter().filter(|registration| is_passing(registration)).count();
        assert!(passing >= 2, "only {passing} instances are in the catalog");
        let pods = uids(&cluster.pods("web").await);
        (pods.len() == 2 && pods == uids(&running(&cluster, "app:1").await)).then_some(pods)
    })
    .await;
    assert_eq!((&reverted & &uids(&old)).len(), 1, "the pod that was never replaced stays");
    assert_eq!(
        cluster.kept_pods("web").await.iter().map(|pod| pod.name_any()).collect::<Vec<_>>(),
        [second_pod]
    );

    // A GitOps tool finds nothing to put right, and a new leader does not try the version again.
    cluster.submit(&bad).await;
    first.terminate().await;
    let second = cluster.leader("b", &[]).await;
    cluster.falls_silent(&second, 3).await;
    assert_eq!(pods_created(&cluster, mark).len(), 3);
    let job = cluster.job("web").await.unwrap();
    assert_eq!(
        (job.annotations(), job.metadata.generation),
        (submitted.annotations(), submitted.metadata.generation)
    );
    let status = job.status.unwrap();
    assert_eq!((status.version, status.running_version), (Some(3), Some(1)));
    assert_eq!(status.deployment.unwrap().state, DeploymentState::Reverted);

    // Nor does an autoscaler.
    cluster.ctl("scale djob/web --replicas=3").await;
    eventually("the first version is scaled", PATIENCE, async || running(&cluster, "app:1").await.len() == 3)
        .await;
    assert_eq!(pods_created(&cluster, mark).len(), 4);

    cluster.submit(release(&web, "app:4")).await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&running(&cluster, "app:4").await));
    let history =
        "controllerrevisions -l drover.dev/job=web --sort-by=.revision -o custom-columns=N:.revision";
    assert_eq!(cluster.table(history).await, ["N", "1", "2", "3", "4"]);

    cluster.ctl("annotate djob/web drover.dev/revert=4:9").await;
    eventually("the mistake is named", PATIENCE, async || {
        let ready = cluster.condition("web", "Ready").await?;
        ensure!(ready.message.contains("version 9"), "{}", ready.message);
        Ok(())
    })
    .await;
    let generation = cluster.job("web").await.unwrap().metadata.generation;
    cluster.ctl("annotate --overwrite djob/web drover.dev/revert=4:1").await;
    cluster.until_job_says("web", "Running", &["2 reverted to version 1"]).await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&running(&cluster, "app:1").await));
    assert_eq!(cluster.job("web").await.unwrap().metadata.generation, generation);

    // The annotation is about version 4, and does not hold back the next.
    cluster.submit(release(&web, "app:5")).await;
    assert_eq!(uids(&cluster.until_rolled_out("web").await), uids(&running(&cluster, "app:5").await));
    cluster.settle().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_autoscaler_scales_a_job_both_ways_without_a_restart_or_a_new_version() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    let until_count_is = async |count| {
        eventually(&format!("the autoscaler asks for {count}"), secs(90), async || {
            cluster.job("search").await.is_ok_and(|job| job.spec.count == Some(count))
        })
        .await;
        cluster.until_rolled_out("search").await
    };
    let mark = cluster.mark();
    cluster.submit(include_str!("../../../examples/autoscaling.yaml")).await;
    let three = until_count_is(3).await;
    assert_eq!(cluster.pod_verbs(&leader, mark), ["create"; 3]);

    // With these an autoscaler finds the pods whose metrics it reads.
    let scale = "get djob/search --subresource=scale -o jsonpath={.status.replicas},{.status.selector}";
    assert_eq!(cluster.ctl(scale).await, "3,drover.dev/job=search");

    cluster.edit("hpa/search", r#"{"spec": {"minReplicas": 1, "maxReplicas": 2}}"#).await;
    assert_eq!(uids(&until_count_is(2).await), uids(&three[..2]));
    assert_eq!(cluster.job("search").await.unwrap().status.unwrap().version, Some(1));
    cluster.settle().await;
    cluster.falls_silent(&leader, 2).await;
}

fn release(manifest: &Manifest, image: &str) -> Manifest {
    manifest.clone().container(&format!("image: example.test/{image}"))
}

/// The pods of `web` that have this image.
async fn running(cluster: &Cluster, image: &str) -> Vec<Arc<Pod>> {
    let mut pods = cluster.pods("web").await;
    pods.retain(|pod| {
        pod.spec.iter().flat_map(|spec| &spec.containers[0].image).any(|named| named.ends_with(image))
    });
    pods
}

/// The UIDs of the pods that `web` lists as passing with just this tag.
async fn tagged(cluster: &Cluster, tag: &str) -> BTreeSet<String> {
    let all = cluster.registrations("web").await;
    let tagged =
        all.iter().filter(|registration| is_passing(registration) && registration.spec.tags == [tag]);
    tagged.filter_map(|registration| registration.spec.pod_ref.clone()?.uid).collect()
}

/// The creation of each pod, by any leader, in order. A dry run gives way to the real thing.
pub(super) fn pods_created(cluster: &Cluster, since: Mark) -> Vec<Write> {
    let mut creates: Vec<Write> = Vec::new();
    for write in cluster.writes(since).into_iter().filter(Write::succeeded) {
        if (&*write.verb, &*write.resource, &*write.subresource) == ("create", "pods", "")
            && !tries_template(&write)
        {
            creates.retain(|create| create.name != write.name);
            creates.push(write);
        }
    }
    creates
}
