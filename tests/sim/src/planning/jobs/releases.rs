//! A new release of Drover replaces nobody's pods.

use drover_api::Job;
use drover_core::{Binding, object::Key, spec::ParsedSpec};
use drover_testkit::{job, secs};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::running;

/// These are stored in clusters. If a change makes this fail, undo it: every user's pods would roll.
#[test]
fn template_hashes_and_pod_names_are_those_of_the_first_release() {
    let hash = |job: Job| ParsedSpec::new(job.spec).unwrap().groups[0].hash.to_string();
    let mut with_meta = job("web", 1, "{}");
    with_meta.spec.meta.insert("team".to_owned(), "shop".to_owned());
    let with_ports =
        job("web", 1, "ports: [{name: http, dynamic: true}, {name: log, static: 514, protocol: UDP}]");
    let with_files = job("web", 1, "files: [{name: motd, path: /etc/motd, template: hello}]");
    let hashes = [job("web", 1, "{}"), with_meta, with_ports, with_files].map(hash);
    assert_eq!(hashes, ["88fe2e07d9", "02567fa8f9", "0433395136", "d6c8369a94"]);
    assert_eq!(running(1, 1, "{}").pods()[0].name_any(), "web-app-0-f50f4c28");
}

#[test]
fn pods_that_would_be_rendered_differently_today_are_left_alone() {
    let mut scene = running(2, 2, "ports: [{name: http, to: 8080, dynamic: true}]");
    scene.wait(secs(60));
    for pod in scene.pods() {
        scene.store.edit(&Key::of(&pod.metadata), |pod: &mut Pod| {
            let spec = pod.spec.as_mut().unwrap();
            (spec.tolerations, spec.containers[0].env) = (None, None);
        });
    }
    (scene.settings.binding, scene.settings.dynamic_ports) =
        (Binding::Scheduler, "40000-40999".parse().unwrap());
    let writes = scene.store.log.len();
    scene.wait(secs(3600));
    assert_eq!(scene.store.log.len(), writes);
    assert_eq!(scene.summary("web"), "Running: 2 of 2 instances ready, 2 up to date");
}
