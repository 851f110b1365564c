//! A group's one budget: whatever makes an instance unavailable holds back every kind of replacement.

use drover_api::{Job, NodePhase, ServiceRegistration};
use drover_core::{
    object::Key,
    time::Moment,
    writes::{Denial, Refusal, Write},
};
use drover_testkit::secs;

use super::{running, set_drain, set_phase, step, version};
use crate::{
    Scene,
    host::{Report, status},
};

/// One instance on each node, and none to spare.
const EXCLUSIVE: &str = "{ports: [{name: http, static: 80}]}";

fn settled(nodes: usize, count: u16, group: &str) -> Scene {
    let mut scene = running(nodes, count, group);
    scene.wait(secs(10));
    scene
}

#[test]
fn an_instance_that_is_down_holds_back_an_update_until_the_healthy_deadline() {
    let mut scene = settled(3, 3, EXCLUSIVE);
    set_phase(&mut scene, "n3", NodePhase::Down);
    scene.apply(version("v2", 3, EXCLUSIVE));
    scene.wait(secs(299));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2 2:v1@n3");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "1:v1@n2 2:v1@n3");
}

#[test]
fn a_controller_that_did_not_see_a_pod_go_still_counts_its_instance_as_down() {
    let mut scene = settled(3, 3, EXCLUSIVE);
    set_phase(&mut scene, "n3", NodePhase::Down);
    let lost = Key::of(&scene.pods()[2].metadata);
    scene.store.delete_pod(&lost, true);
    scene.restart_controller();
    scene.apply(version("v2", 3, EXCLUSIVE));
    scene.wait(secs(299));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "1:v1@n2");
}

#[test]
fn an_instance_that_never_had_room_holds_back_nothing() {
    let mut scene = settled(2, 3, EXCLUSIVE);
    scene.apply(version("v2", 3, EXCLUSIVE));
    assert_eq!(scene.layout(), "1:v1@n2");
}

#[test]
fn pods_that_do_not_serve_are_updated_first_and_still_one_at_a_time() {
    let mut scene = settled(1, 3, "{}");
    scene.report(1, Report::Unready);
    scene.report(2, Report::Unready);
    scene.apply(version("v2", 3, "{}"));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1 1:v2@n1 2:v1@n1");
}

#[test]
fn a_restart_and_a_migration_never_each_take_an_instance() {
    let group = "{constraints: [{operator: distinct_hosts}]}";
    let mut scene = settled(4, 2, group);
    set_drain(&mut scene, "n2", "{}");
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2 1:v1@n3");
    let mut restarted: Job = version("v1", 2, group);
    restarted.spec.restart_requests = [("app".to_owned(), 1)].into();
    scene.apply(restarted);
    assert_eq!(scene.pods().len(), 3, "{}", scene.layout());
    (0..6).for_each(|_| step(&mut scene));
    assert!(scene.summary("web").starts_with("Running"), "{}", scene.summary("web"));
}

#[test]
fn an_instance_whose_migration_is_not_over_takes_no_second_turn_beside_another() {
    let group = "{update: {minHealthyTime: 1s}, constraints: [{operator: distinct_hosts}]}";
    let mut scene = settled(5, 2, group);
    set_drain(&mut scene, "n2", "{}");
    scene.start_all();
    // The new pod is healthy by the update's time, and not yet by the migration's.
    scene.wait(secs(2));
    let mut restarted = version("v1", 2, group);
    restarted.spec.restart_requests = [("app".to_owned(), 1)].into();
    scene.apply(restarted);
    let starting = scene.pods().iter().filter(|pod| pod.status.is_none()).count();
    assert_eq!(starting, 1, "{}", scene.layout());
}

#[test]
fn no_pod_is_made_of_a_version_until_that_is_stored() {
    let mut scene = settled(1, 1, "{}");
    let web = Key::new("default", "web");
    scene.store.edit_spec(&web, |job: &mut Job| job.spec = version("v2", 1, "{}").spec);
    let creates = |scene: &mut Scene| {
        scene.plan(&web).actions.iter().any(|action| matches!(action.write, Write::CreatePod(_)))
    };
    assert!(!creates(&mut scene));

    // A policy that forbids versions must not stop the Job.
    let mut writes = scene.plan(&web).actions.into_iter().map(|action| action.write);
    let target = writes.find(|write| matches!(write, Write::CreateRevision(_))).unwrap().target();
    let denial = Denial::from_message("forbidden");
    scene.refusals.push(Refusal { target, attempt: None, denial, until: Moment(scene.elapsed + secs(30)) });
    assert!(creates(&mut scene));
}

#[test]
fn an_old_pod_stays_in_the_catalog_until_its_successor_is_in_it() {
    let mut scene = settled(1, 1, "{}");
    scene.apply(version("v2", 1, "{}"));
    let (web, new) = (Key::new("default", "web"), Key::of(&scene.pods()[1].metadata));
    scene
        .store
        .edit(&new, |pod: &mut k8s_openapi::api::core::v1::Pod| pod.status = Some(status(Report::Ready)));
    // No write gets through until long after the new pod is healthy.
    scene.world();
    scene.elapsed += secs(60);
    let withdraws = |scene: &mut Scene| {
        scene.plan(&web).actions.iter().any(|action| matches!(action.write, Write::DeleteRegistration(_)))
    };
    assert!(!withdraws(&mut scene));
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.store.all::<ServiceRegistration>().len()), ("0:v2@n1", 1));
}
