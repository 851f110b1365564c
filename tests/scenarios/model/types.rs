//! System, Batch and SysBatch Jobs: where they run, when they end, and what is remembered.

use std::sync::Arc;

use anyhow::ensure;
use drover::api::{JobResult, labels};
use drover_lab::{Lab, Mark, NodeSpec, eventually};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    harness::{
        Cluster, Manifest, PATIENCE, ROOT,
        user::{homes, tries_template, uids},
    },
    invariants::node_of,
};

/// A Batch Job whose containers do what the name of `image` says.
pub fn batch(name: &str, count: u16, image: &str) -> Manifest {
    Manifest::service(name, count)
        .job("spec: {type: Batch}")
        .group("{ports: null, services: null, update: null}")
        .container(&format!("image: example.test/{image}:1"))
}

pub async fn apply_example(cluster: &Cluster, name: &str) {
    cluster.run_kubectl(&["apply", "-f", &format!("{ROOT}/examples/{name}.yaml")]).await;
}

/// Waits until the Job has just this many pods, all running.
pub async fn until_running(cluster: &Cluster, job: &str, count: usize) -> Vec<Arc<Pod>> {
    eventually(&format!("job {job} runs {count} pods"), PATIENCE, async || {
        let pods = cluster.pods(job).await;
        let phases: Vec<_> = pods.iter().map(|pod| pod.status.as_ref()?.phase.as_deref()).collect();
        ensure!(phases == vec![Some("Running"); count], "{phases:?}");
        Ok(pods)
    })
    .await
}

/// How many pods were ever created whose names start with `prefix`.
pub fn pods_created(cluster: &Cluster, controllers: &[&str], prefix: &str) -> usize {
    let writes = controllers.iter().flat_map(|user| cluster.writes_by(user, Mark::default()));
    let created =
        writes.filter(|write| write.resource == "pods" && write.verb == "create" && write.succeeded());
    created.filter(|write| write.name.starts_with(prefix) && !tries_template(write)).count()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_system_job_follows_the_nodes_and_stops_while_it_is_suspended() {
    let lab = Lab::simulated(2).node(NodeSpec::new("tainted").taint("team", "db", "NoSchedule"));
    let cluster = Cluster::start(lab).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.configure_node("n2", "eligible: false").await;
    apply_example(&cluster, "system").await;
    let first = cluster.until_rolled_out("agent").await;
    assert_eq!(homes(&first), ["n1"]);

    // Its name sorts before the others, and yet they keep their pods.
    cluster.add_node(NodeSpec::new("late")).await;
    cluster.configure_node("n2", "eligible: true").await;
    until_running(&cluster, "agent", 3).await;
    let all = cluster.until_rolled_out("agent").await;
    assert_eq!(homes(&all), ["late", "n1", "n2"]);
    assert!(uids(&all).is_superset(&uids(&first)));

    cluster.configure_node("n1", "eligible: false").await;
    cluster.falls_silent(&leader, 1).await;
    assert_eq!(uids(&cluster.pods("agent").await), uids(&all), "closing a node stops nothing");
    cluster.configure_node("n1", "eligible: true").await;

    cluster.node("late").kill().await;
    cluster.ctl("delete node late").await;
    cluster.until_job_says("agent", "Running", &["2 of 2 instances ready"]).await;
    // As Kubernetes' pod collector would, which this lab does not run.
    cluster.ctl("delete pods --field-selector=spec.nodeName=late --force").await;
    let left = cluster.until_rolled_out("agent").await;
    assert_eq!(homes(&left), ["n1", "n2"], "a lost node's instance does not move");
    assert!(uids(&left).is_subset(&uids(&all)));

    cluster.submit(Manifest::service("web", 2)).await;
    cluster.until_rolled_out("web").await;
    for job in ["agent", "web"] {
        cluster.edit(&format!("djob/{job}"), r#"{"spec": {"suspend": true}}"#).await;
        cluster.until_job_is(job, "Suspended").await;
        until_running(&cluster, job, 0).await;
    }
    cluster.falls_silent(&leader, 1).await;
    assert!(cluster.running().await.is_empty());
    assert!(cluster.registrations("web").await.is_empty());

    for job in ["agent", "web"] {
        cluster.edit(&format!("djob/{job}"), r#"{"spec": {"suspend": false}}"#).await;
        assert_eq!(cluster.until_rolled_out(job).await.len(), 2);
        assert_eq!(cluster.job(job).await.unwrap().status.unwrap().version, Some(1));
    }
    assert_eq!(homes(&cluster.pods("agent").await), ["n1", "n2"]);
    cluster.falls_silent(&leader, 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn finished_work_never_runs_again_though_its_pod_its_node_and_the_leader_are_gone() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let first = cluster.leader("a", &[]).await;
    let jobs = ["shards", "inventory"];
    for (example, job) in ["batch", "sysbatch"].into_iter().zip(jobs) {
        apply_example(&cluster, example).await;
        cluster.edit(&format!("djob/{job}"), r#"{"spec": {"retention": {"pods": "1s"}}}"#).await;
    }

    // One instance of each is left running, away from the node that goes.
    let mut unfinished = Vec::new();
    for job in jobs {
        let mut pods = until_running(&cluster, job, 3).await;
        let kept = pods.remove(pods.iter().position(|pod| node_of(pod) != "n1").unwrap());
        pods.iter().for_each(|pod| cluster.pod("default", &pod.name_any()).finish(0));
        assert_eq!(until_running(&cluster, job, 1).await[0].uid(), kept.uid());
        assert_eq!(cluster.job(job).await.unwrap().status.unwrap().completed, 2);
        unfinished.push(kept);
    }

    first.terminate().await;
    cluster.node("n1").kill().await;
    cluster.ctl("delete node n1").await;
    let second = cluster.controller("b", &[]).await;
    cluster.until_leading(&second).await;
    cluster.falls_silent(&second, 1).await;
    let users = [first.gateway.user(), second.gateway.user()];
    assert_eq!(pods_created(&cluster, &users, ""), 6);

    // Suspending stops what runs, and resuming starts that alone.
    cluster.edit("djob/shards", r#"{"spec": {"suspend": true}}"#).await;
    until_running(&cluster, "shards", 0).await;
    cluster.edit("djob/shards", r#"{"spec": {"suspend": false}}"#).await;
    let resumed = until_running(&cluster, "shards", 1).await.remove(0);
    assert_eq!(resumed.labels()[labels::INDEX], unfinished[0].labels()[labels::INDEX]);

    for (job, pod) in jobs.into_iter().zip([&resumed, &unfinished[1]]) {
        cluster.pod("default", &pod.name_any()).finish(0);
        cluster.ctl(&format!("wait --for=condition=Complete djob/{job} --timeout=60s")).await;
        until_running(&cluster, job, 0).await;
    }
    cluster.add_node(NodeSpec::new("late")).await;
    cluster.falls_silent(&second, 2).await;
    assert_eq!(pods_created(&cluster, &users, ""), 7);

    for job in jobs {
        let status = cluster.job(job).await.unwrap().status.unwrap();
        assert_eq!((status.result, status.completed, status.desired), (Some(JobResult::Complete), 3, 3));
        cluster.edit(&format!("djob/{job}"), r#"{"spec": {"retention": {"job": "1s"}}}"#).await;
        cluster.ctl(&format!("wait --for=delete djob/{job} --timeout=60s")).await;
    }
    assert_eq!(pods_created(&cluster, &users, ""), 7, "a change of retention is not new work");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_batch_job_fails_for_good_once_its_restarts_and_reschedules_are_used_up() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let leader = cluster.leader("a", &[]).await;
    let created = |prefix| pods_created(&cluster, &[leader.gateway.user()], prefix);
    cluster.submit(batch("looping", 1, "exit-3").group("restart: {attempts: 1}")).await;
    cluster.submit(batch("moved", 1, "exit-3").group("restart: {attempts: 0}")).await;
    let once = "{restart: {attempts: 0}, reschedule: {attempts: 0}}";
    cluster.submit(batch("once", 1, "exit-3").group(once)).await;
    let everywhere = batch("everywhere", 1, "exit-3").job("spec: {type: SysBatch, count: null}");
    cluster.submit(everywhere.group("restart: {attempts: 1}")).await;
    cluster.submit(batch("brief", 2, "exit-0").job("spec: {retention: {job: 3s}}")).await;

    for (job, failed) in [("looping", 1), ("moved", 1), ("once", 1), ("everywhere", 2)] {
        cluster.until_job_is(job, "Failed").await;
        assert_eq!(cluster.condition(job, "Failed").await.unwrap().status, "True");
        let status = cluster.job(job).await.unwrap().status.unwrap();
        assert_eq!((status.result, status.completed, status.failed), (Some(JobResult::Failed), 0, failed));
    }
    assert_eq!(cluster.until_event("once", "Failed").await, "Warning");
    assert_eq!(cluster.pods("once").await.len(), 1, "the failed pod is kept for its log");
    eventually("the finished Job is deleted", PATIENCE, async || cluster.job("brief").await.is_err()).await;
    eventually("nothing runs", PATIENCE, async || cluster.running().await.is_empty()).await;

    // Longer than the delay before a reschedule.
    cluster.ctl("delete pods --selector=drover.dev/job=moved").await;
    cluster.falls_silent(&leader, 5).await;
    assert_eq!(["looping", "moved", "once", "everywhere", "brief"].map(created), [2, 2, 1, 2, 2]);

    cluster.submit(batch("once", 1, "exit-0").group(once)).await;
    cluster.until_job_is("once", "Complete").await;
    assert_eq!(created("once"), 2, "a mended template is new work");
    assert!(!cluster.condition("once", "Failed").await.is_ok_and(|condition| condition.status == "True"));
}
