//! The order and the pace at which running pods are replaced.

use drover_api::{Job, JobType, Node, NodePhase, labels};
use drover_core::{
    object::{Key, Kind, Target},
    spec::ParsedSpec,
    time::Moment,
    writes::{Denial, PodAttempt, Refusal},
};
use drover_testkit::secs;
use k8s_openapi::api::core::v1::Pod;

use super::{annotate, running, set_drain, set_phase, step, version};
use crate::{
    Scene,
    host::{Report, status},
};

const STOP_FIRST: &str = "{update: {order: StopFirst}}";

fn restarted(mut job: Job) -> Job {
    job.spec.restart_requests = [("app".to_owned(), 1)].into();
    job
}

fn system(image: &str) -> Job {
    let mut job = version(image, 1, "{}");
    job.spec.type_ = JobType::System;
    job
}

fn running_system(nodes: usize) -> Scene {
    let mut scene = Scene::new(nodes);
    scene.apply(system("v1"));
    step(&mut scene);
    scene
}

#[test]
fn with_stop_first_no_update_restart_or_migration_runs_two_pods_of_an_instance() {
    let mut scene = running(2, 1, "{}");
    scene.apply(version("v1", 1, STOP_FIRST));
    assert_eq!(scene.layout(), "0:v1@n1", "the order is no part of the template");
    let changes: [fn(&mut Scene); 3] = [
        |scene| scene.apply(version("v2", 1, STOP_FIRST)),
        |scene| scene.apply(restarted(version("v2", 1, STOP_FIRST))),
        |scene| set_drain(scene, "n1", "{}"),
    ];
    for change in changes {
        change(&mut scene);
        assert_eq!((scene.layout().as_str(), scene.store.all::<Pod>().len()), ("", 1));
        step(&mut scene);
    }
    assert_eq!(scene.layout(), "0:v2@n2");
}

#[test]
fn with_stop_first_a_canary_still_runs_beside_the_old_pod() {
    let group = "{update: {order: StopFirst, canary: 1}}";
    let mut scene = running(1, 2, group);
    scene.apply(version("v2", 2, group));
    step(&mut scene);
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n1");
    annotate(&mut scene, labels::PROMOTE, "2");
    assert_eq!(scene.layout(), "0:v2@n1");
}

#[test]
fn an_instance_whose_room_is_taken_while_it_is_down_holds_up_the_others() {
    let group = "{update: {order: StopFirst}, constraints: [{operator: distinct_hosts}]}";
    for next in [version("v2", 3, group), restarted(version("v1", 3, group))] {
        let mut scene = running(3, 3, group);
        scene.wait(secs(10));
        scene.apply(next);
        scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.eligible = false);
        (0..3).for_each(|_| step(&mut scene));
        assert_eq!(scene.layout(), "1:v1@n2 2:v1@n3");
        assert!(
            scene.store.all::<Pod>().iter().all(|pod| !pod
                .metadata
                .labels
                .as_ref()
                .unwrap()
                .contains_key(labels::RESTART))
        );
    }
}

#[test]
fn an_instance_that_was_stopped_to_move_holds_up_the_drain_past_its_healthy_deadline() {
    let mut scene = running(1, 2, STOP_FIRST);
    scene.add_node("n2", "{}", "{}");
    scene.wait(secs(10));
    set_drain(&mut scene, "n1", "{}");
    scene.finish_deletions();
    scene.wait(secs(1800));
    assert_eq!(scene.layout(), "0:v1@n2 1:v1@n1");
    (0..2).for_each(|_| step(&mut scene));
    assert_eq!(scene.layout(), "0:v1@n2 1:v1@n2");
}

#[test]
fn an_update_and_a_drain_together_take_down_no_more_than_either() {
    let mut scene = running(2, 4, STOP_FIRST);
    scene.wait(secs(10));
    scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.drain = Some(Default::default()));
    scene.apply(version("v2", 4, STOP_FIRST));
    for _ in 0..4 {
        assert_eq!(scene.status("web").ready, 3, "{}", scene.layout());
        step(&mut scene);
    }
    assert_eq!(scene.layout(), "0:v2@n2 1:v2@n2 2:v2@n2 3:v2@n2");
}

#[test]
fn a_system_instance_counts_whether_its_node_fails_before_its_new_pod_or_after_that_was_healthy() {
    for (steps, expected) in [(0, "1:v1@n2 2:v1@n3"), (1, "0:v2@n1 1:v2@n2 2:v1@n3")] {
        let mut scene = running_system(3);
        scene.apply(system("v2"));
        (0..steps).for_each(|_| step(&mut scene));
        set_phase(&mut scene, "n1", NodePhase::Suspect);
        (0..3).for_each(|_| step(&mut scene));
        assert_eq!(scene.layout(), expected);
        assert!(scene.summary("web").contains("counts against maxParallel"), "{}", scene.summary("web"));

        scene.store.remove(Kind::Machine, &Key::global("n1"));
        (0..3).for_each(|_| step(&mut scene));
        assert!(!scene.layout().contains("v1"), "{}", scene.layout());
    }
}

#[test]
fn going_back_stops_the_system_pod_that_may_be_keeping_its_node_down() {
    let mut scene = running_system(2);
    scene.apply(system("v2"));
    scene.finish_deletions();
    set_phase(&mut scene, "n1", NodePhase::Suspect);
    scene.apply(system("v1"));
    scene.finish_deletions();
    set_phase(&mut scene, "n1", NodePhase::Ready);
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2");
}

/// Instances 0 and 1 have the new version, and it has failed on instance 2.
fn failed_on_the_third(count: u16) -> Scene {
    let mut scene = running(1, count, "{}");
    scene.apply(version("v2", count, "{}"));
    (0..2).for_each(|_| step(&mut scene));
    scene.finish_deletions();
    scene.report(3, Report::Unready);
    scene.wait(secs(300));
    assert!(scene.summary("web").starts_with("DeploymentFailed"), "{}", scene.summary("web"));
    scene
}

#[test]
fn scaling_away_the_instance_that_a_version_failed_on_does_not_clear_it() {
    let mut scene = failed_on_the_third(3);
    for count in [2, 4] {
        scene.apply(version("v2", count, "{}"));
        step(&mut scene);
    }
    assert_eq!(scene.layout(), "0:v2@n1 1:v2@n1 2:v1@n1 3:v1@n1");
    assert!(scene.summary("web").starts_with("DeploymentFailed"));
}

#[test]
fn a_failed_deployment_goes_on_once_the_pod_that_it_failed_on_is_healthy() {
    let mut scene = failed_on_the_third(4);
    scene.report(3, Report::Ready);
    (0..3).for_each(|_| step(&mut scene));
    assert_eq!(scene.summary("web"), "Running: 4 of 4 instances ready, 4 up to date");
}

#[test]
fn a_first_version_that_has_failed_gets_more_instances_only_once_a_pod_of_it_works() {
    let mut scene = Scene::new(1);
    scene.apply(version("v1", 2, "{}"));
    scene.wait(secs(300));
    scene.apply(version("v1", 4, "{}"));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1");
    scene.report(0, Report::Ready);
    scene.wait(secs(10));
    assert_eq!(scene.pods().len(), 4);
}

#[test]
fn an_edit_that_leaves_the_failed_template_as_it_is_gives_it_no_new_instances() {
    let mut scene = failed_on_the_third(3);
    scene.apply(version("v2", 5, "{shutdownDelay: 1s}"));
    assert!(scene.layout().ends_with("2:v1@n1 2:v2@n1 3:v1@n1 4:v1@n1"), "{}", scene.layout());
}

#[test]
fn a_deployment_that_failed_only_for_want_of_room_tries_one_instance_when_there_is_some() {
    let (mut scene, group) = (running(1, 3, "{}"), "{update: {maxParallel: 3}}");
    let set_eligible = |scene: &mut Scene, eligible| {
        scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.eligible = eligible);
        scene.settle();
    };
    set_eligible(&mut scene, false);
    scene.apply(version("v2", 3, group));
    scene.wait(secs(600));
    assert!(scene.summary("web").starts_with("DeploymentFailed"));
    set_eligible(&mut scene, true);
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n1 2:v1@n1");
    (0..3).for_each(|_| step(&mut scene));
    assert_eq!(scene.summary("web"), "Running: 3 of 3 instances ready, 3 up to date");
}

#[test]
fn a_quota_that_still_counts_the_old_pod_neither_stalls_the_job_nor_brings_the_old_version_back() {
    let mut scene = running(1, 1, STOP_FIRST);
    scene.apply(version("v2", 1, STOP_FIRST));
    let old = Key::of(&scene.store.all::<Pod>()[0].metadata);
    let template = ParsedSpec::new(version("v2", 1, STOP_FIRST).spec).unwrap().groups[0].hash.clone();
    scene.refusals.push(Refusal {
        target: Target { kind: Kind::Pod, key: Key::new("default", "new") },
        attempt: Some(PodAttempt { group: "app".to_owned(), index: 0, template }),
        denial: Denial::from_message("exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1"),
        until: Moment(secs(60)),
    });
    scene.store.edit(&old, |pod: &mut Pod| pod.status = Some(status(Report::Succeeded)));
    for _ in 0..2 {
        scene.wait(secs(4));
        assert_eq!(scene.layout(), "");
        assert!(
            scene.summary("web").ends_with("a quota still counts its old pod"),
            "{}",
            scene.summary("web")
        );
        scene.store.delete_pod(&old, true);
    }
    scene.wait(secs(10));
    assert_eq!(scene.layout(), "0:v1@n1", "something else has taken the quota's room");
}

#[test]
fn an_instance_that_serves_again_is_not_down_for_a_canary_that_fails_beside_it() {
    let mut scene = running(1, 1, STOP_FIRST);
    scene.apply(restarted(version("v1", 1, STOP_FIRST)));
    scene.finish_deletions();
    scene.start_all();
    scene.apply(restarted(version("v2", 1, "{update: {order: StopFirst, canary: 1}}")));
    assert!(scene.status("web").groups[0].taken_down.indexes.contains(0));
    scene.wait(secs(10));
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1");
    assert_eq!(scene.status("web").groups[0].taken_down, Default::default());
}
