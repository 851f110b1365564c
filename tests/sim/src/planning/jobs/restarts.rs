//! Restarts and stops that a person asks for.

use drover_api::{JobType, ServiceRegistration, labels};
use drover_core::object::Key;
use drover_testkit::secs;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::{running, version};
use crate::{Scene, host::Report};

fn request(scene: &mut Scene, group: &str, number: Option<u64>) {
    let mut job = version("v1", 2, group);
    job.spec.restart_requests.extend(number.map(|number| ("app".to_owned(), number)));
    scene.apply(job);
}

fn names(scene: &Scene) -> Vec<String> {
    scene.pods().iter().filter_map(|pod| pod.metadata.name.clone()).collect()
}

#[test]
fn a_restart_replaces_each_pod_once_the_last_is_healthy_and_makes_no_version() {
    let mut scene = running(1, 2, "{}");
    let old = names(&scene);
    scene.wait(secs(10));
    request(&mut scene, "{}", Some(7));
    scene.start_all();
    scene.wait(secs(9));
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n1 1:v1@n1");
    assert_eq!(scene.summary("web"), "Restarting: 2 of 2 instances ready, 2 up to date; 2 still to restart");
    scene.wait(secs(1));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n1 1:v1@n1");
    scene.start_all();
    scene.wait(secs(10));
    let new = names(&scene);
    assert!(new.len() == 2 && new.iter().all(|name| !old.contains(name)), "{new:?}");
    assert!(scene.summary("web").starts_with("Running"));
    assert_eq!(scene.status("web").version, Some(1));

    for earlier in [Some(6), None] {
        request(&mut scene, "{}", earlier);
        assert_eq!(names(&scene), new);
    }
}

#[test]
fn a_restart_stops_at_a_pod_that_is_not_healthy_and_can_be_called_off() {
    let mut scene = running(1, 2, "{}");
    let old = names(&scene);
    request(&mut scene, "{}", Some(1));
    scene.report(1, Report::Unready);
    scene.wait(secs(3600));
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n1 1:v1@n1");
    request(&mut scene, "{}", None);
    assert_eq!(names(&scene), old);
}

#[test]
fn pods_that_cannot_overlap_restart_one_after_the_other() {
    for policy in ["", "disconnect: {replace: false}"] {
        let group = &format!("{{ports: [{{name: http, static: 80}}], {policy}}}");
        let mut scene = running(2, 2, group);
        scene.wait(secs(10));
        request(&mut scene, group, Some(1));
        assert_eq!(scene.layout(), "1:v1@n2");
        scene.finish_deletions();
        scene.start_all();
        assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2");
        scene.wait(secs(10));
        assert_eq!(scene.layout(), "0:v1@n1");
    }
}

#[test]
fn a_system_job_restarts_node_by_node() {
    let (mut scene, mut job) = (Scene::new(2), version("v1", 0, "{}"));
    (job.spec.type_, job.spec.count) = (JobType::System, None);
    scene.apply(job.clone());
    scene.start_all();
    let old = names(&scene);
    job.spec.restart_requests.insert("app".to_owned(), 1);
    scene.apply(job);
    for _ in 0..2 {
        assert_eq!(scene.pods().len(), 1);
        scene.finish_deletions();
        scene.start_all();
        scene.wait(secs(10));
    }
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2");
    assert!(names(&scene).iter().all(|name| !old.contains(name)));
}

fn ask_to_stop(scene: &mut Scene, position: usize) {
    let key = Key::of(&scene.pods()[position].metadata);
    scene.store.edit(&key, |pod: &mut Pod| {
        pod.annotations_mut().insert(labels::STOP.to_owned(), "true".to_owned());
    });
    scene.settle();
}

#[test]
fn a_pod_that_is_asked_to_stop_leaves_the_catalog_then_waits_then_is_replaced() {
    // The last is a template that was copied from such a pod.
    for more in
        ["", "disconnect: {replace: false}", "template: {metadata: {annotations: {drover.dev/stop: 'true'}}}"]
    {
        let mut scene = running(1, 2, &format!("{{shutdownDelay: 5s, {more}}}"));
        let (old, registered) =
            (names(&scene), |scene: &Scene| scene.store.all::<ServiceRegistration>().len());
        scene.wait(secs(60));
        ask_to_stop(&mut scene, 0);
        scene.wait(secs(4));
        assert_eq!((&names(&scene), registered(&scene)), (&old, 1));
        scene.wait(secs(1));
        scene.finish_deletions();
        scene.start_all();
        let new = names(&scene);
        assert_eq!((new[0] == old[0], &new[1], registered(&scene)), (false, &old[1], 2));
    }
}

#[test]
fn a_pod_that_is_asked_to_stop_takes_over_from_no_other() {
    let group = "{shutdownDelay: 1m}";
    let mut scene = running(1, 1, group);
    let old = names(&scene).remove(0);
    scene.apply(version("v2", 1, group));
    scene.start_all();
    ask_to_stop(&mut scene, 1);
    scene.wait(secs(10));
    let registrations = scene.store.all::<ServiceRegistration>();
    let registered: Vec<_> = registrations.iter().map(|it| &it.spec.pod_ref.as_ref().unwrap().name).collect();
    assert_eq!(registered, [&old]);
}

#[test]
fn a_pod_that_has_left_the_catalog_to_restart_gets_no_canary() {
    let group = "{shutdownDelay: 30s, update: {canary: 1, order: StopFirst}}";
    let mut scene = running(1, 1, group);
    scene.wait(secs(10));
    for image in ["v1", "v2"] {
        let mut job = version(image, 1, group);
        job.spec.restart_requests.insert("app".to_owned(), 1);
        scene.apply(job);
        assert_eq!((scene.layout().as_str(), scene.store.all::<ServiceRegistration>().len()), ("0:v1@n1", 0));
    }
}
