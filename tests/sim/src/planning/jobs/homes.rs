//! Instances that write to their node's disk.

use drover_api::{Job, JobType, NodePhase, labels};
use drover_core::object::{Key, Kind};
use drover_testkit::{secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use super::{AT_MOST_ONE, annotate, running, set_drain, set_phase, step, version};
use crate::{Scene, host::Report};

const ON_CLAIM: &str = "{template: {spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]}}}";

/// A group that writes to `/srv/db`, and prefers this node.
fn on_disk(preferred: &str) -> String {
    format!(
        "{{affinities: [{{attribute: node.unique.name, value: {preferred}, weight: 100}}], \
         template: {{spec: {{volumes: [{{name: d, hostPath: {{path: /srv/db}}}}], \
         containers: [{{name: main, volumeMounts: [{{name: d, mountPath: /d}}]}}]}}}}}}"
    )
}

/// Its data is on n1, and it would rather be on n2.
fn at_home() -> Scene {
    let mut scene = running(2, 1, &on_disk("n1"));
    scene.apply(db("v1", 1));
    assert_eq!(scene.layout(), "0:v1@n1");
    scene
}

fn db(image: &str, count: u16) -> Job {
    version(image, count, &on_disk("n2"))
}

fn release(scene: &mut Scene, entries: &str) {
    let uid = scene.store.all::<Job>()[0].metadata.uid.clone().unwrap();
    annotate(scene, labels::RELEASE, &format!("{uid}:{entries}"));
}

fn homes(scene: &Scene) -> String {
    serde_json::to_string(&scene.status("web").groups[0].homes).unwrap()
}

#[test]
fn it_stays_through_an_update_a_restart_and_a_crash() {
    let mut scene = at_home();
    scene.apply(db("v2", 1));
    assert_eq!(scene.layout(), "");
    step(&mut scene);
    assert_eq!(scene.layout(), "0:v2@n1");

    let mut restarted = db("v2", 1);
    restarted.spec.restart_requests = [("app".to_owned(), 1)].into();
    scene.apply(restarted);
    step(&mut scene);
    assert_eq!(scene.layout(), "0:v2@n1");

    scene.report(0, Report::Crashed(3));
    scene.wait(secs(30));
    assert_eq!(scene.layout(), "");
    step(&mut scene);
    assert_eq!(
        (scene.layout().as_str(), homes(&scene).as_str()),
        ("0:v2@n1", r#"[{"node":"n1","instances":"0"}]"#)
    );
}

#[test]
fn its_home_outlasts_scaling_down_suspending_and_versions_without_its_mount_or_group() {
    let changes: [fn(&mut Job); 4] = [
        |job| job.spec.count = Some(0),
        |job| job.spec.suspend = true,
        |job| job.spec.groups[0].template.spec.containers[0].volume_mounts = None,
        |job| job.spec.groups[0].name = "other".to_owned(),
    ];
    for (position, change) in changes.into_iter().enumerate() {
        let (mut scene, mut changed) = (at_home(), db("v1", 1));
        change(&mut changed);
        scene.apply(changed);
        (0..3).for_each(|_| step(&mut scene));
        assert!(!scene.layout().contains("@n1"), "change {position}: {}", scene.layout());
        scene.apply(db("v1", 1));
        (0..3).for_each(|_| step(&mut scene));
        assert_eq!(scene.layout(), "0:v1@n1", "change {position}");
    }
}

#[test]
fn a_drain_stops_it_at_the_deadline_and_it_comes_back_with_its_node() {
    let mut scene = at_home();
    set_drain(&mut scene, "n1", "{deadline: 1m}");
    assert_eq!(scene.layout(), "0:v1@n1");
    scene.wait(secs(60));
    step(&mut scene);
    assert_eq!(scene.layout(), "");
    let summary = scene.summary("web");
    assert!(summary.starts_with("WaitingForNode") && summary.contains("/srv/db on node n1"), "{summary}");
    set_drain(&mut scene, "n1", "null");
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn it_waits_for_a_node_that_is_cut_off_or_dead_until_it_is_released() {
    for status in ["{phase: Down}", "{phase: Down, confirmedDead: true}"] {
        let mut scene = at_home();
        scene.set_node_status("n1", yaml(status));
        scene.wait(secs(86_400));
        assert!(!scene.layout().contains("@n2"));
        assert!(scene.summary("web").contains("drover job release"), "{}", scene.summary("web"));

        release(&mut scene, "app/0=1");
        scene.start_all();
        assert_eq!(
            (scene.layout().as_str(), homes(&scene).as_str()),
            ("0:v1@n2", r#"[{"node":"n2","instances":"0"}]"#)
        );

        // The release is spent, and the new home holds as the old one did.
        set_phase(&mut scene, "n1", NodePhase::Ready);
        set_phase(&mut scene, "n2", NodePhase::Down);
        assert_eq!(scene.layout(), "0:v1@n2");
    }
}

#[test]
fn a_release_of_a_running_instance_stops_it_first() {
    let mut scene = at_home();
    release(&mut scene, " app/0=1, ");
    assert_eq!(scene.layout(), "");
    step(&mut scene);
    assert_eq!(scene.layout(), "0:v1@n2");
}

#[test]
fn a_release_that_is_malformed_or_from_the_future_is_refused() {
    for entry in ["app/0", "app=1", "app/0=2"] {
        let mut scene = at_home();
        release(&mut scene, entry);
        assert!(scene.summary("web").starts_with("InvalidRequest"), "{entry}: {}", scene.summary("web"));
        assert_eq!(scene.layout(), "0:v1@n1");
    }
}

#[test]
fn a_path_that_the_job_or_the_cluster_declares_shared_holds_nothing_back() {
    for is_in_job in [true, false] {
        let (mut scene, mut job) = (at_home(), db("v1", 1));
        match is_in_job {
            true => job.spec.groups[0].shared_paths.push("/srv".to_owned()),
            false => scene.settings.shared_paths.push("/srv/db".into()),
        }
        scene.apply(job);
        assert_eq!((scene.layout().as_str(), homes(&scene).as_str()), ("0:v1@n1", "[]"));
        set_phase(&mut scene, "n1", NodePhase::Down);
        assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
    }
}

/// A shared path is planned as every path was before there were homes.
#[test]
fn a_job_from_before_homes_gets_that_of_its_running_pod_and_keeps_the_pod() {
    let mut scene = Scene::new(2);
    scene.settings.shared_paths.push("/".into());
    scene.apply(db("v1", 1));
    scene.start_all();
    set_phase(&mut scene, "n2", NodePhase::Down);
    scene.start_all();
    let pods = scene.store.all::<Pod>();

    scene.settings.shared_paths.clear();
    scene.wait(secs(60));
    assert_eq!(
        (scene.store.all::<Pod>(), homes(&scene).as_str()),
        (pods, r#"[{"node":"n1","instances":"0"}]"#)
    );
}

#[test]
fn a_job_that_is_made_again_waits_for_the_pod_of_the_same_names() {
    let system = |mut job: Job| {
        job.spec.type_ = JobType::System;
        job
    };
    for job in [db("v1", 1), system(db("v1", 1)), version("v1", 1, AT_MOST_ONE), version("v1", 1, ON_CLAIM)] {
        let mut scene = Scene::new(1);
        scene.add_claim("{metadata: {name: data, namespace: default}, spec: {accessModes: [ReadWriteOnce]}}");
        scene.apply(job.clone());
        scene.start_all();
        scene.store.remove(Kind::Job, &Key::of(&job.metadata));
        scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), false);
        scene.apply(job);
        assert_eq!(scene.layout(), "");
        assert!(scene.summary("web").ends_with("has not stopped on node n1"), "{}", scene.summary("web"));
        scene.finish_deletions();
        assert_eq!(scene.pods().len(), 1);
    }
}

#[test]
fn a_pod_that_is_removed_by_force_gets_time_to_stop_writing() {
    for type_ in [JobType::Service, JobType::System] {
        let (mut scene, mut job) = (Scene::new(1), db("v1", 1));
        job.spec.type_ = type_;
        scene.apply(job);
        scene.start_all();
        scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), true);
        scene.wait(secs(89));
        assert_eq!(scene.layout(), "");
        scene.wait(secs(1));
        assert_eq!(scene.layout(), "0:v1@n1");
    }
}

#[test]
fn a_release_that_was_copied_from_another_job_releases_nothing() {
    let mut scene = at_home();
    annotate(&mut scene, labels::RELEASE, "uid-of-the-original:app/0=1");
    assert_eq!((scene.layout().as_str(), scene.summary("web").starts_with("Running")), ("0:v1@n1", true));
}

#[test]
fn a_version_that_keeps_only_a_shared_mount_leaves_the_home() {
    let (mut scene, mut changed) = (at_home(), db("v2", 1));
    let group = &mut changed.spec.groups[0];
    group.template.spec.volumes = Some(vec![yaml("{name: d, hostPath: {path: /mnt/nfs}}")]);
    group.shared_paths.push("/mnt/nfs".to_owned());
    for job in [changed, db("v1", 1)] {
        scene.apply(job);
        (0..2).for_each(|_| step(&mut scene));
    }
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn a_pod_that_never_started_gives_its_instance_no_home() {
    let mut scene = Scene::new(2);
    scene.apply(version("v1", 1, &on_disk("n1")));
    assert_eq!((scene.layout().as_str(), homes(&scene).as_str()), ("0:v1@n1", "[]"));
    scene.report(0, Report::Refused);
    scene.start_all();
    assert_eq!(homes(&scene), r#"[{"node":"n2","instances":"0"}]"#);
}

#[test]
fn a_job_that_is_made_again_waits_for_its_old_pod_on_another_node_too_unless_that_is_down() {
    let mut scene = at_home();
    scene.store.remove(Kind::Job, &Key::new("default", "web"));
    scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), false);
    scene.apply(db("v1", 1));
    assert_eq!(scene.layout(), "");
    set_phase(&mut scene, "n1", NodePhase::Down);
    assert_eq!(scene.layout(), "0:v1@n2");
}
