//! Periodic and parameterized Jobs, and the runs that they launch.

use std::collections::BTreeSet;

use anyhow::ensure;
use drover::api::{Job, JobResult, labels};
use drover_lab::{Lab, Mark, eventually, holds, secs};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;

use super::types::{apply_example, batch, pods_created, until_running};
use crate::harness::{Cluster, Controller, Manifest, PATIENCE, ROOT};

/// The seconds between ticks.
const PERIOD: i64 = 3;

fn periodic(name: &str, image: &str, settings: &str) -> Manifest {
    let patch = format!("spec: {{periodic: {{crons: ['*/{PERIOD} * * * * * *'], {settings}}}}}");
    batch(name, 1, image).job(&patch).group("{restart: {attempts: 0}, reschedule: {attempts: 0}}")
}

/// The runs of a periodic Job that exist, the oldest first.
async fn runs(cluster: &Cluster, parent: &str) -> Vec<Job> {
    let selector = ListParams::default().labels(&format!("{}={parent}", labels::PARENT));
    Api::default_namespaced(cluster.client()).list(&selector).await.expect("Jobs should list").items
}

/// The scheduled second of each run that this controller created, in order.
fn launched(cluster: &Cluster, controller: &Controller, parent: &str) -> Vec<i64> {
    let writes = cluster.writes_by(controller.gateway.user(), Mark::default()).into_iter();
    let runs = writes.filter(|write| write.resource == "jobs" && write.verb == "create" && write.succeeded());
    let runs = runs.filter(|write| write.name.starts_with(parent));
    runs.map(|write| write.name.rsplit('-').next().unwrap().parse().expect("a run is named by its time"))
        .collect()
}

async fn until_launched(cluster: &Cluster, controller: &Controller, parent: &str, count: usize) -> Vec<i64> {
    eventually(&format!("job {parent} has launched {count} runs"), PATIENCE, async || {
        Some(launched(cluster, controller, parent)).filter(|times| times.len() >= count)
    })
    .await
}

async fn suspend(cluster: &Cluster, job: &str) {
    cluster.edit(&format!("djob/{job}"), r#"{"spec": {"suspend": true}}"#).await;
    cluster.until_job_is(job, "Suspended").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_periodic_job_skips_overlaps_and_keeps_only_its_latest_runs() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(periodic("passing", "exit-0", "completedHistory: 2")).await;
    cluster.submit(periodic("failing", "exit-1", "")).await;
    cluster.submit(periodic("overlapping", "app", "")).await;

    apply_example(&cluster, "periodic").await;
    cluster.until_job_is("report", "Scheduled").await;
    let schedule = cluster.job("report").await.unwrap().status.unwrap().schedule.unwrap();
    assert_eq!(schedule.next.unwrap().0.as_second() % 60, 0);
    cluster.edit("djob/report", r#"{"spec": {"periodic": {"crons": ["*/3 * * * * * *"]}}}"#).await;
    assert_eq!(cluster.until_event("report", "RunSkipped").await, "Warning");
    let [run] = &runs(&cluster, "report").await[..] else { panic!("there should be one run") };
    let pod = until_running(&cluster, &run.name_any(), 1).await.remove(0);
    assert!(cluster.pods("report").await.is_empty(), "the parent runs nothing itself");
    cluster.pod("default", &pod.name_any()).finish(0);
    until_launched(&cluster, &leader, "report", 2).await;
    suspend(&cluster, "report").await;

    for (job, kept, result) in [
        ("passing", Some(2), Some(JobResult::Complete)),
        ("failing", Some(1), Some(JobResult::Failed)),
        ("overlapping", None, None),
    ] {
        until_launched(&cluster, &leader, job, 4).await;
        suspend(&cluster, job).await;
        eventually(&format!("job {job} keeps its latest runs"), PATIENCE, async || {
            let all = launched(&cluster, &leader, job);
            let latest = all[all.len() - kept.unwrap_or(all.len())..].iter().map(|&time| (time, result));
            let runs = runs(&cluster, job).await;
            let found = runs.iter().map(|run| {
                let time: Timestamp = run.annotations()[labels::SCHEDULED_FOR].parse().unwrap();
                (time.as_second(), run.status.as_ref().and_then(|status| status.result))
            });
            ensure!(found.clone().eq(latest), "{:?} of {all:?}", found.collect::<Vec<_>>());
            Ok(())
        })
        .await;
    }
    cluster.falls_silent(&leader, 3).await;
    assert_eq!(launched(&cluster, &leader, "report").len(), 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_tick_has_one_run_across_leaders_and_downtime_is_made_up_for_once() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let first = cluster.leader("a", &[]).await;
    let second = cluster.controller("b", &[]).await;
    // With no history, only the parent's status can tell that a tick has had its run.
    cluster.submit(periodic("tick", "exit-0", "completedHistory: 0")).await;
    until_launched(&cluster, &first, "tick", 2).await;
    first.terminate().await;
    until_launched(&cluster, &second, "tick", 2).await;

    // This Job's only three ticks all fall while there is no leader.
    let start = Timestamp::now().as_second() + 8;
    let missed = [start, start + 1, start + 2];
    let line = |time| Timestamp::from_second(time).unwrap().strftime("%-S %-M %-H %-d %-m * *").to_string();
    let crons = json!({"spec": {"periodic": {"crons": missed.map(line)}}});
    cluster.submit(batch("rare", 1, "exit-0").job(&crons.to_string())).await;
    cluster.until_job_is("rare", "Scheduled").await;
    second.terminate().await;
    let back = start + 3;
    eventually("the ticks have passed", PATIENCE, async || Timestamp::now().as_second() >= back).await;

    let third = cluster.leader("c", &[]).await;
    assert_eq!(until_launched(&cluster, &third, "rare", 1).await, [start + 2]);
    let after = until_launched(&cluster, &third, "tick", 2).await;
    assert!(after[0] > back - PERIOD, "only the latest missed tick runs: {after:?}, back at {back}");
    suspend(&cluster, "tick").await;
    cluster.falls_silent(&third, 3).await;
    assert_eq!(launched(&cluster, &third, "rare").len(), 1);

    let controllers = [&first, &second, &third];
    let all = controllers.map(|controller| launched(&cluster, controller, "tick")).concat();
    assert!(all.is_sorted_by(|a, b| a < b) && all.iter().all(|time| time % PERIOD == 0), "{all:?}");
    assert_eq!(
        pods_created(&cluster, &controllers.map(|controller| controller.gateway.user()), "tick"),
        all.len()
    );

    let resumed = Timestamp::now().as_second();
    let before = launched(&cluster, &third, "tick").len();
    cluster.edit("djob/tick", r#"{"spec": {"suspend": false}}"#).await;
    let next = until_launched(&cluster, &third, "tick", before + 1).await[before];
    assert!(next >= resumed, "ticks are not owed for the time suspended");
}

/// Creates a dispatch as a user would, and returns its name. `fields` is YAML on one line.
async fn dispatch(cluster: &Cluster, fields: &str) -> String {
    let manifest = format!(
        "apiVersion: drover.dev/v1alpha1\nkind: Job\nmetadata: {{generateName: run-}}\n\
         spec: {{type: Batch, dispatch: {{{fields}}}}}"
    );
    let args = ["create", "--filename=-", "--output=jsonpath={.metadata.name}"];
    cluster.kubectl_with_stdin(&args, &manifest).await.expect("the dispatch should be created")
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_dispatch_carries_its_meta_and_payload_and_runs_once_for_its_key() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let first = cluster.leader("a", &[]).await;
    apply_example(&cluster, "parameterized").await;
    cluster.ctl("wait --for=condition=Ready djob/greet --timeout=60s").await;
    let example = format!("{ROOT}/examples/dispatch.yaml");
    let create =
        async || cluster.run_kubectl(&["create", "-f", &example, "-o=jsonpath={.metadata.name}"]).await;

    let original = create().await;
    let pod = until_running(&cluster, &original, 1).await.remove(0);
    let container = &pod.spec.as_ref().unwrap().containers[0];
    let meta = |key: &str| {
        container
            .env
            .iter()
            .flatten()
            .find(|variable| variable.name == format!("NOMAD_META_{key}"))?
            .value
            .as_deref()
    };
    assert_eq!(["name", "NAME", "greeting"].map(meta), [Some("Ada"), Some("Ada"), Some("Hello")]);
    assert_eq!(pod.annotations()["drover.dev/payload"], "Your order has shipped.\n");
    assert!(container.volume_mounts.iter().flatten().any(|mount| mount.mount_path == "/local/payload"));

    cluster.edit("djob/greet", r#"{"spec": {"meta": {"greeting": "Goodbye"}}}"#).await;
    cluster.until_job_says(&create().await, "Duplicate", &[&original]).await;
    holds("a run keeps the spec that it started with", secs(1), async || {
        cluster.pods(&original).await.iter().map(|pod| pod.uid()).eq([pod.uid()])
    })
    .await;
    cluster.pod("default", &pod.name_any()).finish(0);
    cluster.until_job_is(&original, "Complete").await;

    for (fields, fragments) in [
        ("job: greet, payload: x", ["spec.dispatch.meta", "name"]),
        ("job: greet, payload: x, meta: {name: Al, colour: red}", ["spec.dispatch.meta", "colour"]),
        ("job: greet, meta: {name: Al}", ["spec.dispatch.payload", "required"]),
        ("job: nobody", ["spec.dispatch.job", "nobody"]),
        (&format!("job: {original}"), ["spec.dispatch.job", "not parameterized"]),
    ] {
        cluster.until_job_says(&dispatch(&cluster, fields).await, "InvalidSpec", &fragments).await;
    }

    // Four with one key meet a leader that is running, and four with another meet one that is starting.
    let burst = async |key: &str| {
        let fields = format!("job: greet, payload: x, meta: {{name: Al}}, idempotencyKey: {key}");
        futures::future::join_all((0..4).map(|_| dispatch(&cluster, &fields))).await
    };
    let until_one_runs = async |names: Vec<String>| {
        let mut reasons = Vec::new();
        for name in &names {
            let reason = eventually("the dispatch is decided", PATIENCE, async || {
                let reason = cluster.condition(name, "Ready").await.ok()?.reason;
                ["Duplicate", "Running"].contains(&reason.as_str()).then_some(reason)
            });
            reasons.push(reason.await);
        }
        reasons.sort();
        assert_eq!(reasons, ["Duplicate", "Duplicate", "Duplicate", "Running"]);
    };
    until_one_runs(burst("early").await).await;
    first.terminate().await;
    let waiting = burst("late").await;
    let second = cluster.leader("b", &[]).await;
    until_one_runs(waiting).await;
    cluster.until_job_says(&create().await, "Duplicate", &[&original]).await;

    let mut keyless = BTreeSet::new();
    for _ in 0..2 {
        let name = dispatch(&cluster, "job: greet, payload: x, meta: {name: Al, greeting: Hi}").await;
        let pod = until_running(&cluster, &name, 1).await.remove(0);
        let env = pod.spec.as_ref().unwrap().containers[0].env.iter().flatten();
        keyless.extend(
            env.filter(|variable| variable.name == "NOMAD_META_greeting")
                .map(|variable| variable.value.clone()),
        );
    }
    assert_eq!(keyless, [Some("Hi".to_owned())].into());
    cluster.falls_silent(&second, 2).await;
    assert_eq!(pods_created(&cluster, &[first.gateway.user(), second.gateway.user()], ""), 5);
}
