//! What becomes of an instance through failures, failovers and updates.

mod admission;
mod batch;
mod batch_limits;
mod budget;
mod deployments;
mod failures;
mod homes;
mod pace;
mod preemption;
mod rebalancing;
mod releases;
mod restarts;
mod tasks;

use drover_api::{Job, Node, NodePhase, NodeStatus, build};
use drover_core::{
    object::{Key, Kind},
    writes::{Confirm, Write},
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{apps::v1::ControllerRevision, core::v1::Pod};

use crate::{Scene, host::Report};

fn version(image: &str, count: u16, group: &str) -> Job {
    let mut job = job("web", count, group);
    job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned());
    job
}

fn running(nodes: usize, count: u16, group: &str) -> Scene {
    let mut scene = Scene::new(nodes);
    scene.apply(version("v1", count, group));
    scene.start_all();
    scene.wait(secs(10));
    scene
}

fn set_phase(scene: &mut Scene, node: &str, phase: NodePhase) {
    scene.set_phase(node, phase);
    scene.settle();
}

fn annotate(scene: &mut Scene, name: &str, value: &str) {
    let annotations = Some([(name.to_owned(), value.to_owned())].into());
    scene.store.edit(&Key::new("default", "web"), |job: &mut Job| job.metadata.annotations = annotations);
    scene.settle();
}

fn set_drain(scene: &mut Scene, node: &str, drain: &str) {
    scene.store.edit_spec(&Key::global(node), |node: &mut Node| node.spec.drain = yaml(drain));
    scene.settle();
}

/// Lets what is stopping stop, and what has been created become healthy.
fn step(scene: &mut Scene) {
    scene.finish_deletions();
    scene.start_all();
    scene.wait(secs(10));
}

const AT_MOST_ONE: &str = "{disconnect: {replace: false}}";

/// If this changes, an upgrade of Drover would replace every pod.
#[test]
fn names_and_the_template_hash_are_as_released() {
    let scene = running(1, 1, "{}");
    let pod = &scene.pods()[0].metadata;
    assert_eq!(pod.name.as_deref(), Some("web-app-0-f50f4c28"));
    assert_eq!(
        pod.annotations.as_ref().unwrap()["drover.dev/instance"],
        r#"{"group":"app","index":0,"attempt":0,"template":"88fe2e07d9","ports":{"http":{"to":8080,"protocol":"TCP"}}}"#
    );
}

#[test]
fn the_original_goes_only_when_its_replacement_is_ready() {
    let mut scene = running(2, 1, "{}");
    set_phase(&mut scene, "n1", NodePhase::Suspect);
    assert_eq!(scene.layout(), "0:v1@n1");
    set_phase(&mut scene, "n1", NodePhase::Down);
    scene.report(1, Report::Unready);
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
    scene.report(1, Report::Ready);
    assert_eq!(scene.layout(), "0:v1@n2");

    scene.wait(secs(3599));
    assert_eq!(scene.store.all::<Pod>().len(), 2);
    scene.wait(secs(1));
    assert_eq!(scene.store.all::<Pod>().len(), 1);
}

#[test]
fn a_replacement_gives_way_to_the_original_only_after_its_node_has_settled() {
    let mut scene = running(2, 1, "{}");
    set_phase(&mut scene, "n1", NodePhase::Down);
    scene.set_node_status(
        "n1",
        build!(NodeStatus { phase: Some(NodePhase::Ready), settling: true, ..NodeStatus::default() }),
    );
    scene.settle();
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
    set_phase(&mut scene, "n1", NodePhase::Ready);
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn pods_that_kubelets_refuse_move_on_ever_more_slowly_and_only_the_last_is_kept() {
    let mut scene = Scene::new(3);
    scene.apply(version("v1", 1, "{}"));
    scene.report(0, Report::Refused);
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
    for (delay, failed, next) in [(1, "n2", "n3"), (2, "n3", "n1"), (4, "n1", "n2")] {
        scene.report(1, Report::Refused);
        scene.wait(secs(delay - 1));
        assert_eq!(scene.layout(), format!("0:v1@{failed}"));
        assert!(scene.summary("web").starts_with("BackingOff"));
        scene.wait(secs(1));
        assert_eq!(scene.layout(), format!("0:v1@{failed} 0:v1@{next}"));
    }
    scene.start_all();
    assert_eq!(scene.layout(), "0:v1@n2");
}

#[test]
fn a_name_is_not_used_again_after_scaling_down_and_up() {
    let mut scene = running(1, 2, "{}");
    let name = scene.pods()[1].metadata.name.clone();
    scene.apply(version("v1", 1, "{}"));
    scene.finish_deletions();
    scene.apply(version("v1", 2, "{}"));
    assert_ne!(scene.pods()[1].metadata.name, name);
    assert_eq!(scene.status("web").version, Some(1));
}

#[test]
fn an_update_moves_on_when_the_new_pod_has_been_ready_for_long_enough() {
    let mut scene = running(1, 2, "{}");
    scene.apply(version("v2", 2, "{}"));
    scene.start_all();
    scene.wait(secs(9));
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n1");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "0:v2@n1 1:v1@n1 1:v2@n1");
}

#[test]
fn a_pod_that_holds_what_its_successor_needs_stops_first_if_that_would_be_admitted() {
    let group = "{ports: [{name: http, static: 80}]}";
    let mut scene = running(2, 2, group);
    let key = Key::new("default", "web");
    scene.store.edit_spec(&key, |it: &mut Job| it.spec = version("v2", 2, group).spec);
    scene.store_version(&key);
    // The turn is stored first.
    for action in scene.plan(&key).actions {
        assert!(!matches!(action.write, Write::DeleteRegistration(_) | Write::DeletePod { .. }));
        scene.store.execute(&action.write).unwrap();
    }
    let stop = scene
        .plan(&key)
        .actions
        .into_iter()
        .find(|it| matches!(it.write, Write::DeleteRegistration(_)))
        .unwrap();
    assert!(stop.confirm.iter().any(|it| matches!(it, Confirm::Admissible(..))));
    scene.store.execute(&stop.write).unwrap();
    let notes: Vec<_> = scene.plan(&key).actions.into_iter().flat_map(|action| action.notes).collect();
    assert!(
        notes[0].message.ends_with("it is outdated, and stops before its replacement starts."),
        "{notes:?}"
    );

    scene.settle();
    assert_eq!(scene.layout(), "1:v1@n2");
    scene.finish_deletions();
    assert_eq!(scene.layout(), "0:v2@n1 1:v1@n2");
}

#[test]
fn two_pods_never_overlap_on_a_writable_host_path() {
    let group = "{template: {spec: {volumes: [{name: d, hostPath: {path: /d}}], \
                 containers: [{name: main, volumeMounts: [{name: d, mountPath: /d}]}]}}}";
    let mut scene = running(1, 1, group);
    scene.apply(version("v2", 1, group));
    assert_eq!(scene.layout(), "");
    scene.finish_deletions();
    assert_eq!(scene.layout(), "0:v2@n1");
}

#[test]
fn a_first_version_is_rolled_out_only_once_it_has_stayed_ready() {
    let mut scene = Scene::new(1);
    scene.apply(version("v1", 1, "{update: {minHealthyTime: 30s}}"));
    scene.start_all();
    scene.wait(secs(29));
    assert!(scene.summary("web").starts_with("Starting"));
    assert_eq!(scene.status("web").stable_revision, None);
    scene.wait(secs(1));
    assert!(scene.summary("web").starts_with("Running"));
}

#[test]
fn a_failover_during_a_stuck_update_runs_the_version_that_works() {
    let mut scene = running(2, 2, "{}");
    scene.apply(version("v2", 2, "{}"));
    set_phase(&mut scene, "n2", NodePhase::Down);
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n1 1:v1@n2 1:v1@n1");
}

#[test]
fn a_lost_instance_whose_update_crashes_goes_back_to_the_version_that_works() {
    let mut scene = running(2, 1, "{}");
    scene.apply(version("v2", 1, "{affinities: [{attribute: node.unique.name, value: n2, weight: 100}]}"));
    set_phase(&mut scene, "n1", NodePhase::Down);
    assert_eq!(scene.layout(), "0:v1@n1 0:v2@n2");
    scene.report(1, Report::Crashed(1));
    scene.report(1, Report::Crashed(2));
    scene.wait(secs(30));
    scene.finish_deletions();
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2 0:v2@n2", "the update is tried again only beside it");
}

#[test]
fn a_status_that_takes_back_ready_is_not_routine() {
    let is_routine = |scene: &mut Scene| {
        let actions = scene.plan(&Key::new("default", "web")).actions;
        actions.iter().find(|it| matches!(it.write, Write::SetJobStatus(..))).unwrap().is_routine
    };
    let mut scene = running(2, 2, "{}");
    scene.set_phase("n1", NodePhase::Down);
    assert!(!is_routine(&mut scene));
    scene.settle();
    scene.set_phase("n2", NodePhase::Down);
    scene.add_node("n3", "{}", "{}");
    assert!(is_routine(&mut scene));
}

#[test]
fn an_update_that_stops_first_gets_past_an_old_pod_that_has_ended_or_is_lost() {
    let host_path = "{sharedPaths: [/d], template: {spec: {volumes: [{name: d, hostPath: {path: /d}}], \
                     containers: [{name: main, volumeMounts: [{name: d, mountPath: /d}]}]}}}";
    for (group, is_lost) in [(AT_MOST_ONE, false), (host_path, false), (host_path, true)] {
        let mut scene = running(2, 1, group);
        let key = Key::new("default", "web");
        if is_lost {
            scene.set_phase("n1", NodePhase::Down);
        } else {
            scene.report(0, Report::Failed);
        }
        scene.store.edit_spec(&key, |it: &mut Job| it.spec = version("v2", 1, group).spec);
        for _ in 0..3 {
            scene.wait(secs(30));
            scene.finish_deletions();
        }
        assert!(scene.layout().contains("0:v2@"), "{group}: {}", scene.layout());
    }
}

#[test]
fn history_is_bounded_but_keeps_what_still_runs() {
    let mut scene = running(1, 1, "{}");
    for number in 2..=9 {
        scene.apply(version(&format!("v{number}"), 1, "{}"));
        scene.finish_deletions();
    }
    let mut numbers: Vec<_> = scene.store.all::<ControllerRevision>().iter().map(|it| it.revision).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 4, 5, 6, 7, 8, 9]);
    scene.apply(version("v1", 1, "{}"));
    assert_eq!((scene.layout().as_str(), scene.status("web").version), ("0:v1@n1", Some(10)));
}

#[test]
fn an_at_most_one_instance_is_claimed_before_it_is_created() {
    let mut scene = Scene::new(2);
    scene.store.create(job("web", 1, AT_MOST_ONE)).unwrap();
    let actions = scene.plan(&Key::new("default", "web")).actions;
    assert!(!actions.iter().any(|it| matches!(it.write, Write::CreatePod(_))));
    scene.settle();
    assert_eq!(
        (scene.status("web").groups[0].claims[0].node.as_str(), scene.layout().as_str()),
        ("n1", "0:v1@n1")
    );
}

#[test]
fn neither_a_down_node_nor_a_removed_pod_nor_a_deleted_node_releases_a_claim() {
    let mut scene = running(2, 1, AT_MOST_ONE);
    set_phase(&mut scene, "n1", NodePhase::Down);
    scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), true);
    scene.store.remove(Kind::Machine, &Key::global("n1"));
    scene.wait(secs(86_400));
    assert_eq!(scene.layout(), "");
    assert!(scene.summary("web").starts_with("AtMostOne"));

    scene.set_node_status(
        "n1",
        build!(NodeStatus { phase: Some(NodePhase::Down), confirmed_dead: true, ..NodeStatus::default() }),
    );
    scene.settle();
    assert_eq!(scene.layout(), "0:v1@n2");
}

#[test]
fn a_pod_that_vanishes_from_a_live_node_returns_there_once_the_kubelet_has_had_time() {
    let mut scene = running(2, 1, AT_MOST_ONE);
    scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), true);
    scene.wait(secs(89));
    assert_eq!(scene.layout(), "");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn ports_whose_variables_would_collide_stall_the_job_and_leave_its_pods() {
    let mut scene = running(1, 1, "{}");
    scene.apply(version("v2", 1, "{ports: [{name: http, to: 1}, {name: a-b, to: 2}, {name: a_b, to: 3}]}"));
    assert!(scene.summary("web").starts_with("InvalidSpec: spec.groups[0].ports: a-b and a_b"));
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn an_update_that_needs_the_old_pods_room_waits_for_it() {
    let sized = |image: &str, cpu: &str| {
        version(
            image,
            1,
            &format!(
                "{{template: {{spec: {{containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]}}}}}}"
            ),
        )
    };
    let mut scene = Scene::new(1);
    scene.apply(sized("v1", "1500m"));
    scene.start_all();
    scene.apply(sized("v2", "3"));
    assert_eq!(scene.layout(), "");
    scene.finish_deletions();
    assert_eq!(scene.layout(), "0:v2@n1");
}

#[test]
fn instances_that_come_back_by_scaling_up_run_the_current_template() {
    let mut scene = running(1, 3, "{}");
    scene.apply(version("v1", 0, "{}"));
    scene.finish_deletions();
    scene.apply(version("v2", 3, "{}"));
    assert_eq!(scene.layout(), "0:v2@n1 1:v2@n1 2:v2@n1");
}

#[test]
fn an_update_that_waits_for_a_silent_node_says_so() {
    let mut scene = running(2, 1, AT_MOST_ONE);
    scene.set_phase("n1", NodePhase::Suspect);
    scene.apply(version("v2", 1, AT_MOST_ONE));
    assert!(scene.summary("web").starts_with("WaitingForNode"));
    assert_eq!(scene.layout(), "0:v1@n1");
}
