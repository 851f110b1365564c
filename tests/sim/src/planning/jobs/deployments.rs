//! Canaries, deadlines, reverts, reschedule and drains.

use drover_api::{Job, JobType, Node, ServiceRegistration, labels};
use drover_core::{object::Key, spec::policy::Policy};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use super::{annotate, running, step, version};
use crate::{Scene, host::Report};

fn tags(scene: &Scene) -> String {
    let mut tags: Vec<_> =
        scene.store.all::<ServiceRegistration>().iter().flat_map(|it| it.spec.tags.clone()).collect();
    tags.sort();
    tags.join(" ")
}

#[test]
fn canaries_replace_nothing_until_their_own_version_is_promoted() {
    let group =
        "{update: {canary: 1}, services: [{name: web, port: http, tags: [live], canaryTags: [canary]}]}";
    let mut scene = running(1, 2, group);
    scene.apply(version("v2", 2, group));
    scene.start_all();
    scene.wait(secs(10));
    annotate(&mut scene, labels::PROMOTE, "1");
    scene.wait(secs(86_400));
    assert!(scene.summary("web").starts_with("AwaitingPromotion"));
    assert_eq!(
        (scene.layout().as_str(), tags(&scene).as_str()),
        ("0:v1@n1 0:v2@n1 1:v1@n1", "canary live live")
    );

    annotate(&mut scene, labels::PROMOTE, "2");
    assert_eq!((scene.layout().as_str(), tags(&scene).as_str()), ("0:v2@n1 1:v1@n1 1:v2@n1", "live live"));
}

#[test]
fn a_version_that_misses_its_deadline_is_reverted_once_and_the_spec_is_left_alone() {
    let group = "{update: {autoRevert: true}}";
    let mut scene = running(1, 2, group);
    scene.apply(version("v2", 2, group));
    scene.wait(secs(299));
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n1");
    scene.wait(secs(1));
    assert!(scene.summary("web").starts_with("Reverted: version 2 failed: group app: pod web-app-0-"));
    scene.wait(secs(86_400));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1");
    assert_eq!(scene.store.all::<Job>()[0].spec, version("v2", 2, group).spec);

    scene.apply(version("v2", 3, group));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1 2:v1@n1");
}

#[test]
fn a_paused_deployment_replaces_nothing_and_misses_no_deadline() {
    let mut scene = running(1, 2, "{}");
    scene.apply(version("v2", 2, "{}"));
    annotate(&mut scene, labels::PAUSE, "2");
    (0..2).for_each(|_| step(&mut scene));
    scene.wait(secs(86_400));
    assert!(scene.summary("web").starts_with("Paused"), "{}", scene.summary("web"));
    assert!(scene.layout().ends_with(" 1:v1@n1"), "{}", scene.layout());
    annotate(&mut scene, "example.test/other", "");
    (0..3).for_each(|_| step(&mut scene));
    assert_eq!(scene.layout(), "0:v2@n1 1:v2@n1");
}

#[test]
fn a_deployment_that_is_failed_by_hand_is_reverted_and_the_next_is_not() {
    let group = "{update: {autoRevert: true}}";
    let mut scene = running(1, 2, group);
    scene.apply(version("v2", 2, group));
    annotate(&mut scene, labels::FAIL, "2");
    (0..3).for_each(|_| step(&mut scene));
    assert!(scene.summary("web").starts_with("Reverted"));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1");
    scene.apply(version("v3", 2, group));
    (0..4).for_each(|_| step(&mut scene));
    assert_eq!(scene.layout(), "0:v3@n1 1:v3@n1");
}

#[test]
fn a_revert_by_hand_holds_until_the_spec_changes() {
    let mut scene = running(1, 1, "{}");
    let roll_out = |scene: &mut Scene| {
        scene.start_all();
        scene.wait(secs(10));
        scene.finish_deletions();
        scene.layout()
    };
    scene.apply(version("v2", 1, "{}"));
    assert_eq!(roll_out(&mut scene), "0:v2@n1");
    annotate(&mut scene, labels::REVERT, "2:9");
    assert!(scene.summary("web").starts_with("InvalidRequest"));
    annotate(&mut scene, labels::REVERT, "2:1");
    assert_eq!(roll_out(&mut scene), "0:v1@n1");
    scene.apply(version("v3", 1, "{}"));
    assert_eq!(roll_out(&mut scene), "0:v3@n1");
}

#[test]
fn a_crash_looping_pod_moves_on_after_its_restarts_and_the_delay() {
    let mut scene = running(2, 1, "{}");
    scene.report(0, Report::Crashed(1));
    scene.wait(secs(100));
    scene.report(0, Report::Crashed(2));
    scene.wait(secs(29));
    assert_eq!(scene.layout(), "0:v1@n1");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "0:v1@n2");
}

#[test]
fn reschedule_delays_grow_as_asked_up_to_their_cap() {
    let delays = |reschedule: &str| {
        let policy = Policy::new(
            JobType::Service,
            &job("web", 1, &format!("{{reschedule: {reschedule}}}")).spec.groups[0],
        );
        [0, 1, 2, 3, 4, u32::MAX].map(|earlier| policy.reschedule_delay(earlier).as_secs())
    };
    assert_eq!(delays("{}"), [30, 60, 120, 240, 480, 3600]);
    assert_eq!(delays("{delay: 5s, delayFunction: Fibonacci, maxDelay: 1m}"), [5, 5, 10, 15, 25, 60]);
    assert_eq!(delays("{delay: 7s, delayFunction: Constant}"), [7; 6]);
}

#[test]
fn a_service_that_has_used_its_reschedule_attempts_waits_out_the_interval() {
    let mut scene = running(2, 1, "{reschedule: {attempts: 1, interval: 10m}}");
    scene.report(0, Report::Failed);
    scene.wait(secs(30));
    scene.report(1, Report::Failed);
    scene.wait(secs(599));
    assert!(scene.summary("web").starts_with("RescheduleLimit"));
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "0:v1@n2 0:v1@n1");
}

#[test]
fn a_pod_leaves_the_catalog_and_waits_before_it_is_deleted() {
    let group = "{shutdownDelay: 5s}";
    let mut scene = running(1, 1, group);
    scene.wait(secs(60));
    scene.apply(version("v1", 0, group));
    scene.wait(secs(4));
    assert_eq!((scene.layout().as_str(), scene.store.all::<ServiceRegistration>().len()), ("0:v1@n1", 0));
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "");
}

#[test]
fn a_drain_moves_services_in_turn_lets_batch_work_run_and_stops_system_jobs_last() {
    let mut scene = running(1, 2, "{}");
    for (name, type_) in [("batch", JobType::Batch), ("system", JobType::System)] {
        let mut job = job(name, 1, "{}");
        job.spec.type_ = type_;
        job.spec.groups[0].template.spec.containers[0].image = Some(name.to_owned());
        scene.apply(job);
    }
    scene.add_node("n2", "{}", "{}");
    scene.settle();
    scene.start_all();
    scene.wait(secs(10));
    scene
        .store
        .edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.drain = Some(yaml("{deadline: 1m}")));
    scene.settle();
    let left = |scene: &Scene| {
        scene.layout().split(' ').filter_map(|it| it.strip_suffix("@n1")).collect::<Vec<_>>().join(" ")
    };
    for expected in ["0:batch 0:system 1:v1", "0:batch 0:system"] {
        scene.start_all();
        scene.wait(secs(10));
        scene.finish_deletions();
        assert_eq!(left(&scene), expected);
    }
    scene.wait(secs(40));
    scene.finish_deletions();
    assert_eq!((left(&scene).as_str(), scene.store.all::<Pod>().len()), ("", 4));
}

fn awaiting_promotion(nodes: usize) -> Scene {
    let group = "{update: {canary: 1, autoRevert: true}}";
    let mut scene = running(nodes, 1, group);
    scene.apply(version("v2", 1, group));
    scene.start_all();
    scene.wait(secs(10));
    scene.wait(secs(3600));
    scene
}

#[test]
fn a_canary_that_has_waited_long_survives_a_blip() {
    let mut scene = awaiting_promotion(1);
    scene.report(1, Report::Unready);
    scene.report(1, Report::Ready);
    scene.wait(secs(10));
    assert!(scene.summary("web").starts_with("AwaitingPromotion"), "{}", scene.summary("web"));
}

#[test]
fn a_canary_neither_takes_over_nor_restarts_when_the_pod_beside_it_goes() {
    let mut scene = awaiting_promotion(1);
    let canary = scene.pods()[1].clone();
    for stable in [0, 1] {
        scene.store.delete_pod(&Key::of(&scene.pods()[stable].metadata), true);
        scene.settle();
        (0..2).for_each(|_| step(&mut scene));
        assert_eq!(scene.layout(), "0:v2@n1 0:v1@n1");
        assert_eq!(scene.pods()[0], canary);
        assert!(scene.summary("web").starts_with("AwaitingPromotion"));
    }
    annotate(&mut scene, labels::PROMOTE, "2");
    step(&mut scene);
    assert_eq!(scene.pods(), [canary]);
    assert!(scene.summary("web").starts_with("Running"), "{}", scene.summary("web"));
}

#[test]
fn instances_with_canaries_restart_one_pod_at_a_time() {
    let group = "{update: {canary: 2}}";
    let mut scene = running(1, 2, group);
    let mut job = version("v2", 2, group);
    scene.apply(job.clone());
    step(&mut scene);
    let before = scene.pods();
    job.spec.restart_requests = [("app".to_owned(), 1)].into();
    scene.apply(job);
    for _ in 0..4 {
        assert_eq!(scene.pods().len(), 5, "{}", scene.layout());
        step(&mut scene);
    }
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n1 1:v2@n1");
    assert!(scene.pods().iter().all(|pod| !before.contains(pod)));
}

#[test]
fn a_drain_moves_an_instance_that_has_a_canary() {
    let mut scene = awaiting_promotion(2);
    scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.drain = Some(yaml("{}")));
    scene.settle();
    for _ in 0..3 {
        scene.start_all();
        scene.wait(secs(10));
    }
    assert_eq!(scene.layout(), "0:v1@n2 0:v2@n2");
}

#[test]
fn a_new_version_that_fits_nowhere_leaves_the_old_one_alone() {
    let mut scene = running(2, 1, "{}");
    let changes = scene.store.all::<Pod>();
    scene.apply(version("v2", 1, "{constraints: [{attribute: meta.rack, value: typo}]}"));
    assert_eq!(scene.store.all::<Pod>(), changes);
    assert!(scene.summary("web").starts_with("Unplaceable"));
}

#[test]
fn scaling_does_not_put_off_a_deadline() {
    let mut scene = running(1, 2, "{}");
    for count in [2, 3, 2] {
        scene.apply(version("v2", count, "{}"));
        scene.wait(secs(100));
    }
    assert!(scene.summary("web").starts_with("DeploymentFailed"));
}

#[test]
fn a_word_about_a_version_that_does_not_exist_yet_is_refused() {
    for (annotation, value) in [("drover.dev/promote", "2"), ("drover.dev/revert", "2:1")] {
        let (mut scene, mut job) = (Scene::new(1), job("web", 1, "{}"));
        job.metadata.annotations = Some([(annotation.to_owned(), value.to_owned())].into());
        scene.apply(job);
        assert!(scene.summary("web").starts_with("InvalidRequest"), "{}", scene.summary("web"));
    }
}

#[test]
fn a_pod_that_starts_no_container_is_named_after_a_minute() {
    let mut scene = Scene::new(1);
    scene.apply(job("web", 1, "{}"));
    scene.wait(secs(59));
    assert!(scene.summary("web").starts_with("Starting"));
    scene.wait(secs(1));
    assert!(scene.summary("web").starts_with("SlowStart: group app: instance 0: pod web-app-0-"));
}

#[test]
fn meta_keys_that_would_be_one_variable_are_refused() {
    let (mut scene, mut job) = (Scene::new(1), job("web", 1, "{}"));
    job.spec.meta =
        [("a-b", "1"), ("a_b", "2")].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    scene.apply(job);
    assert_eq!(
        scene.summary("web"),
        "InvalidSpec: spec.meta: a-b and a_b would set the same NOMAD_META_ variable"
    );
}
