//! Restarts in place, and what a group's `tasks` and host volumes ask of nodes and of the controller.

use drover_api::{Health, ServiceRegistration, labels};
use drover_core::object::Key;
use drover_testkit::{job, secs};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::{running, step, version};
use crate::{Scene, host::Report};

const RESTARTED: &str = "{files: [{name: conf, path: /conf, writable: true, onChange: RestartTask, template: '{{ key \"a/b\" }}'}], \
    restart: {attempts: 0}, template: {spec: {containers: [{name: main, resources: {requests: {memory: '1000'}}}]}}}";
const VAULT: &str = "{tasks: [{name: main, vault: {}}]}";

fn edit(scene: &mut Scene, position: usize, change: impl FnOnce(&mut Pod)) {
    let key = Key::of(&scene.pods()[position].metadata);
    scene.store.edit(&key, change);
    scene.settle();
}

/// As the planner of files does, for new content and once that is written.
fn mark(scene: &mut Scene, position: usize, files: &str) {
    edit(scene, position, |pod| drop(pod.annotations_mut().insert(labels::STALE_FILES.into(), files.into())));
}

fn kubelet_restarts(scene: &mut Scene, position: usize) {
    edit(scene, position, |pod| {
        pod.status.as_mut().unwrap().container_statuses.as_mut().unwrap()[0].restart_count += 1;
    });
}

fn memory(scene: &Scene) -> Vec<String> {
    let request = |pod: &Pod| pod.spec.clone()?.containers.remove(0).resources?.requests?.remove("memory");
    scene.pods().iter().map(|pod| request(pod).unwrap().0).collect()
}

fn passing(scene: &Scene) -> usize {
    let registrations = scene.store.all::<ServiceRegistration>();
    registrations.iter().filter(|one| one.status.as_ref().unwrap().health == Some(Health::Passing)).count()
}

fn names(scene: &Scene) -> Vec<String> {
    scene.pods().iter().map(|pod| pod.name_any()).collect()
}

#[test]
fn tasks_restart_in_their_pods_one_at_a_time_through_a_change_of_leader_and_it_is_no_crash() {
    let mut scene = running(1, 2, RESTARTED);
    scene.wait(secs(10));
    let before = names(&scene);
    (0..2).for_each(|position| mark(&mut scene, position, "conf"));
    for (position, resized) in [["999", "1000"], ["999", "999"]].into_iter().enumerate() {
        scene.wait(secs(5));
        assert_eq!((passing(&scene), &*memory(&scene)[position]), (1, "1000"), "its file is not written yet");
        mark(&mut scene, position, "");
        scene.restart_controller();
        scene.wait(secs(1));
        scene.wait(secs(5));
        assert_eq!(memory(&scene), resized);
        kubelet_restarts(&mut scene, position);
        assert_eq!(passing(&scene), 2, "the next waits until this one is healthy");
        scene.wait(secs(10));
    }
    assert_eq!((names(&scene), passing(&scene)), (before, 2));
    assert!(scene.summary("web").starts_with("Running"), "{}", scene.summary("web"));

    scene.report(0, Report::Crashed(2));
    assert!(scene.summary("web").starts_with("BackingOff"), "{}", scene.summary("web"));
}

#[test]
fn a_pod_whose_kubelet_does_not_restart_its_task_is_replaced() {
    let mut scene = running(1, 1, RESTARTED);
    let before = names(&scene);
    mark(&mut scene, 0, "conf");
    mark(&mut scene, 0, "");
    scene.wait(secs(5));
    scene.wait(secs(60));
    assert_eq!(names(&scene), before);
    scene.wait(secs(60));
    (0..2).for_each(|_| step(&mut scene));
    assert!(names(&scene).len() == 1 && names(&scene) != before && passing(&scene) == 1);
}

#[test]
fn each_instance_gets_its_own_nodes_host_volume_and_stays_there() {
    let group = "{hostVolumes: [{name: d, source: pg_data}], constraints: [{operator: distinct_hosts}], \
        template: {spec: {containers: [{name: main, volumeMounts: [{name: d, mountPath: /d}]}]}}}";
    let mut scene = Scene::new(1);
    scene.add_node("n2", "{}", "{hostVolumes: {pg_data: {path: /srv/two}}}");
    scene.add_node("n3", "{}", "{hostVolumes: {pg_data: {path: /srv/three}}}");
    scene.add_node("n4", "{}", "{hostVolumes: {pg_data: {path: /srv/four, readOnly: true}}}");
    scene.apply(version("v1", 3, group));
    scene.start_all();
    let path = |pod: &Pod| pod.spec.clone()?.volumes?.remove(0).host_path.map(|host| host.path);
    assert_eq!(Vec::from_iter(scene.pods().iter().filter_map(|pod| path(pod))), ["/srv/two", "/srv/three"]);
    assert!(
        scene.summary("web").contains("2 without the writable host volume pg_data"),
        "{}",
        scene.summary("web")
    );

    scene.apply(version("v2", 2, group));
    (0..4).for_each(|_| step(&mut scene));
    assert_eq!(scene.layout(), "0:v2@n2 1:v2@n3");
}

#[test]
fn raw_exec_runs_only_on_a_node_that_allows_it() {
    let group = "{tasks: [{name: main, driver: RawExec}], \
        template: {spec: {containers: [{name: main, image: null, command: [fstrim]}]}}}";
    let mut raw = job("web", 1, group);
    raw.spec.groups[0].template.spec.containers[0].image = None;
    let mut scene = Scene::new(1);
    scene.apply(raw);
    assert!(scene.summary("web").contains("closed to raw_exec"), "{}", scene.summary("web"));
    scene.add_node("n2", "{}", "{rawExec: true}");
    scene.settle();
    assert_eq!(scene.pods()[0].spec.as_ref().unwrap().node_name.as_deref(), Some("n2"));
}

#[test]
fn a_job_says_which_setting_the_controller_lacks_for_it() {
    let mut scene = Scene::new(1);
    scene.settings.tasks.services.vault = None;
    scene.apply(job("web", 1, VAULT));
    assert!(scene.summary("web").contains("vault.address"), "{}", scene.summary("web"));
    scene.settings.tasks.image = None;
    scene.settle();
    assert!(scene.summary("web").contains("--task-image") && scene.pods().is_empty());
}

#[test]
fn a_stable_pod_beside_a_canary_restarts_in_place_too() {
    let group = RESTARTED.replacen('{', "{update: {canary: 1}, ", 1);
    let mut scene = running(2, 1, &group);
    scene.wait(secs(10));
    scene.apply(version("v2", 1, &group));
    step(&mut scene);
    let before = names(&scene);
    mark(&mut scene, 0, "conf");
    mark(&mut scene, 0, "");
    scene.wait(secs(5));
    assert_eq!((names(&scene), memory(&scene)), (before, vec!["999".into(), "1000".into()]));
}

#[test]
fn a_task_with_a_hook_is_never_restarted() {
    let container = |name| format!("{{name: {name}, resources: {{requests: {{memory: 1Mi}}}}}}");
    let group = format!(
        "{{tasks: [{{name: tidy, hook: Poststop}}], template: {{spec: {{containers: [{}, {}]}}}}, \
         files: [{{name: conf, path: /conf, writable: true, onChange: RestartTask, template: '{{{{ key \"a/b\" }}}}'}}]}}",
        container("main"),
        container("tidy")
    );
    let mut scene = running(1, 1, &group);
    mark(&mut scene, 0, "conf");
    let pod = &scene.pods()[0];
    assert!(pod.annotations()[labels::RESTARTS].contains(r#""granted":{"main":1}"#));
    assert_eq!(pod.spec.as_ref().unwrap().containers[1].resize_policy, None);
}
