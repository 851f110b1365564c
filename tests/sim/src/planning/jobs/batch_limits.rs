//! A run's deadline, and the line in which dispatches wait.

use drover_api::{Job, JobResult, JobType, labels};
use drover_core::object::{Key, Kind};
use drover_invariants::is_ready;
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use crate::{Scene, Sim, host::Report};

fn batch(name: &str, count: u16, image: &str) -> Job {
    let mut job = job(name, count, "{}");
    (job.spec.type_, job.spec.deadline) = (JobType::Batch, Some("1m".parse().unwrap()));
    job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned());
    job
}

/// A parameterized Job with `maxRunning: 1`, and these dispatches of it.
fn one_at_a_time(name: &str, dispatches: &[&str]) -> Sim {
    let (mut sim, mut parent) = (Sim::new(0, 3, secs(40)), batch(name, 1, "v1"));
    (parent.spec.parameterized, parent.spec.deadline) = (Some(yaml("maxRunning: 1")), None);
    sim.store.create(parent).unwrap();
    for own in dispatches {
        let spec = yaml(&format!("{{type: Batch, dispatch: {{job: {name}}}}}"));
        sim.store
            .create(Job { metadata: Key::new("default", own).to_metadata(), spec, status: None })
            .unwrap();
    }
    sim
}

#[test]
fn a_run_fails_at_its_deadline_whoever_leads_and_new_work_gets_new_time() {
    let mut scene = Scene::new(1);
    scene.apply(batch("web", 2, "v1"));
    scene.start_all();
    scene.report(0, Report::Succeeded);
    scene.wait(secs(50));
    scene.apply(batch("web", 2, "v2"));
    scene.finish_deletions();
    scene.start_all();
    scene.wait(secs(50));
    let unfinished = scene.pods().iter().position(|pod| !crate::host::has_ended(pod)).unwrap();
    scene.report(unfinished, Report::Succeeded);
    scene.restart_controller();
    scene.wait(secs(9));
    assert_eq!(scene.status("web").result, None);
    scene.wait(secs(2));
    assert!(scene.summary("web").starts_with("Converging"), "{}", scene.summary("web"));
    scene.finish_deletions();
    let status = scene.status("web");
    assert_eq!((status.result, status.completed, status.failed), (Some(JobResult::Failed), 1, 1));
    assert!(scene.summary("web").contains("deadline of 1m"), "{}", scene.summary("web"));
    let failures =
        Vec::from_iter(scene.store.iter::<Pod>().filter_map(|pod| pod.annotations().get(labels::FAILURE)));
    assert_eq!(failures, ["its run has reached its deadline"], "the pod is kept for its log");
}

#[test]
fn a_run_that_never_finds_room_fails_too_and_one_that_wants_no_pod_does_not() {
    let (mut scene, mut stopped) = (Scene::new(0), batch("idle", 1, "v1"));
    stopped.spec.suspend = true;
    scene.apply(batch("web", 1, "v1"));
    scene.apply(stopped);
    scene.apply(batch("empty", 0, "v1"));
    scene.wait(secs(61));
    scene.apply(batch("empty", 1, "v1"));
    let results = ["web", "idle", "empty"].map(|name| scene.status(name).result);
    assert_eq!(results, [Some(JobResult::Failed), None, None]);
}

#[test]
fn dispatches_start_in_order_and_never_more_than_may_run_at_once() {
    for seed in 0..6 {
        let (mut sim, mut parent) = (Sim::new(seed, 3, secs(40)), batch("task", 1, "v1"));
        (parent.spec.parameterized, parent.spec.deadline) =
            (Some(yaml("maxRunning: 2")), Some("5s".parse().unwrap()));
        let names = ["z", "y", "broken", "x", "stopped", "w", "deleted", "v", "u"];
        for name in names {
            let meta = if name == "broken" { "{unknown: a}" } else { "{}" };
            let spec = format!(
                "{{type: Batch, suspend: {}, dispatch: {{job: task, meta: {meta}}}}}",
                name == "stopped"
            );
            let metadata = Key::new("default", name).to_metadata();
            sim.store.create(Job { metadata, spec: yaml(&spec), status: None }).unwrap();
        }
        // Until their parent comes, they are stalled.
        sim.run(secs(seed % 2 * 20));
        sim.store.create(parent).unwrap();
        let (mut started, mut rounds) = (Vec::new(), 0);
        while started.len() < 6 {
            rounds += 1;
            assert!(rounds < 1200, "only {started:?} have started");
            match rounds {
                30 => _ = sim.store.remove(Kind::Job, &Key::new("default", "deleted")),
                80 => (0..2).for_each(|replica| sim.start_replica(replica)),
                _ => {}
            }
            sim.run(secs(1) / 10);
            let runs = |name: &&str| {
                let job = sim.store.get::<Job>(&Key::new("default", name));
                job.and_then(|job| job.status.as_ref())
                    .is_some_and(|status| !status.groups.is_empty() && status.result.is_none())
            };
            let running = Vec::from_iter(names.into_iter().filter(runs));
            let pods = sim.store.iter::<Pod>().filter(|pod| !crate::host::has_ended(pod));
            assert!(running.len().max(pods.count()) <= 2, "{running:?}");
            let new = Vec::from_iter(running.into_iter().filter(|name| !started.contains(name)));
            started.extend(new);
        }
        // Two that start together may be seen in either order.
        started.chunks_mut(2).for_each(|pair| pair.sort_unstable());
        assert_eq!(started, ["y", "z", "w", "x", "u", "v"]);
    }
}

#[test]
fn a_dispatch_that_is_stopped_and_started_waits_for_another_turn() {
    let mut sim = one_at_a_time("task", &["a", "b"]);
    let running = |sim: &mut Sim| {
        sim.run(secs(20));
        Vec::from_iter(sim.store.iter::<Pod>().map(|pod| pod.labels()[labels::JOB].clone())).join(" ")
    };
    assert_eq!(running(&mut sim), "a");
    for (name, suspend, expected) in [("a", true, "b"), ("a", false, "b"), ("b", true, "a")] {
        sim.edit_job(name, |job| job.spec.suspend = suspend);
        assert_eq!(running(&mut sim), expected);
    }
}

#[test]
fn a_dispatch_that_is_stopped_or_deleted_keeps_its_turn_until_its_pod_has_stopped() {
    for name in ["task".to_owned(), "long".repeat(20)] {
        let mut sim = one_at_a_time(&name, &["a", "b", "c"]);
        let until_it_runs = |sim: &mut Sim, wanted: &str| {
            sim.until_true("the next dispatch runs", secs(20), |sim| {
                let pods = Vec::from_iter(sim.store.iter::<Pod>().filter(|pod| !crate::host::has_ended(pod)));
                assert!(pods.len() <= 1, "two dispatches have pods");
                pods.iter().any(|pod| pod.labels()[labels::JOB] == wanted && is_ready(pod))
            });
        };
        until_it_runs(&mut sim, "a");
        sim.edit_job("a", |job| job.spec.suspend = true);
        until_it_runs(&mut sim, "b");
        sim.store.remove(Kind::Job, &Key::new("default", "b"));
        until_it_runs(&mut sim, "c");
    }
}

#[test]
fn a_pod_that_never_stops_since_its_node_has_died_holds_no_turn() {
    let mut sim = one_at_a_time("task", &["a", "b"]);
    let runs = |sim: &Sim, wanted: &str| {
        sim.store.iter::<Pod>().any(|pod| pod.labels()[labels::JOB] == wanted && is_ready(pod))
    };
    sim.until_true("the first dispatch runs", secs(20), |sim| runs(sim, "a"));
    let (_, host) = sim.first_pod();
    sim.kill(host);
    sim.store.remove(Kind::Job, &Key::new("default", "a"));
    sim.until_true("the next dispatch runs", secs(25), |sim| runs(sim, "b"));
}
