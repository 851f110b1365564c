//! Rendered files over time: what pods start with, when they are replaced, and that this comes to an end.

use std::collections::BTreeSet;

use drover_api::{Job, JobType, OnChange, labels};
use drover_core::object::{Key, Kind};
use drover_invariants as invariants;
use drover_testkit::{job, millis, secs, yaml};
use k8s_openapi::{
    ByteString,
    api::{
        apps::v1::ControllerRevision,
        core::v1::{ConfigMap, Pod, Secret},
    },
};
use kube_core::ResourceExt;

use crate::{
    Sim,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    workloads::PROXY,
};

impl Sim {
    fn live(&self, job: &str) -> Vec<Pod> {
        self.live_pods(job).cloned().collect()
    }

    fn uids(&self, job: &str) -> BTreeSet<String> {
        self.live(job).iter().filter_map(|pod| pod.uid()).collect()
    }

    /// What the Job's running containers read when they started, sorted.
    fn started_with(&self, job: &str) -> Vec<String> {
        let uids = self.uids(job);
        let running = self.hosts.iter().flat_map(|host| &host.running).filter(|(uid, _)| uids.contains(*uid));
        let mut contents: Vec<_> = running.map(|(_, container)| container.files.concat()).collect();
        contents.sort();
        contents
    }

    /// Sets what `key "app/color"` finds.
    fn set_color(&mut self, color: &str) {
        let map: ConfigMap = yaml(&format!("{{metadata: {SOURCE}, data: {{color: {color}}}}}"));
        if self
            .store
            .edit(&Key::of(&map.metadata), |stored: &mut ConfigMap| stored.data = map.data.clone())
            .is_none()
        {
            self.store.create(map).unwrap();
        }
    }
}

const SOURCE: &str = "{name: app, namespace: default, labels: {drover.dev/files: source}}";
const COLOR: &str = r#"{{ key "app/color" }}"#;

fn with_file(name: &str, count: u16, template: &str, group: &str) -> Job {
    let file = format!("{{name: conf, path: /etc/conf, template: '{template}'}}");
    job(name, count, &format!("{{files: [{file}], {group}}}"))
}

/// Plays `story` on clusters that have come to rest with these Jobs, and with blue as the colour.
fn on_clusters(jobs: &[Job], story: impl Fn(&mut Sim)) {
    for seed in 0..3 {
        let mut sim = Sim::new(seed, 4, secs(40));
        sim.set_color("blue");
        jobs.iter().for_each(|job| drop(sim.store.create(job.clone())));
        sim.come_to_rest();
        story(&mut sim);
    }
}

#[test]
fn a_file_is_updated_in_place_as_instances_come_and_go() {
    on_clusters(&[job("web", 2, "{}"), job("proxy", 2, PROXY)], |sim| {
        let before = sim.uids("proxy");
        sim.edit_job("web", |job| job.spec.count = Some(3));
        sim.run(secs(1));
        sim.come_to_rest();
        assert_eq!(sim.files_of(&sim.live("proxy")[0]).unwrap()[0].split_whitespace().count(), 3);
        assert_eq!(sim.uids("proxy"), before);
        assert!(sim.live("proxy").iter().all(|pod| pod.annotations().contains_key(labels::FILE_UPDATES)));
        sim.expect_quiet();
    });
}

#[test]
fn new_content_replaces_pods_within_the_update_limits_across_a_change_of_leader() {
    on_clusters(&[with_file("app", 5, COLOR, "update: {maxParallel: 2, minHealthyTime: 3s}")], |sim| {
        sim.set_color("green");
        sim.after(secs(8), |sim| (0..2).for_each(|replica| sim.start_replica(replica)));
        sim.until_true("all pods are green", secs(120), |sim| {
            let pods = sim.live("app");
            assert!(pods.len() <= 7 && pods.iter().filter(|pod| invariants::is_ready(pod)).count() >= 5);
            sim.started_with("app") == ["green"; 5]
        });
        sim.expect_quiet();
    });
}

#[test]
fn every_kind_of_group_is_restarted_once_for_new_content() {
    let mut system = with_file("agent", 1, COLOR, "");
    (system.spec.type_, system.spec.count) = (JobType::System, None);
    let jobs = [
        system,
        with_file("solo", 1, COLOR, "disconnect: {replace: false}"),
        with_file("edge", 4, COLOR, "ports: [{name: http, static: 80}]"),
    ];
    on_clusters(&jobs, |sim| {
        let logged = sim.store.log.len();
        sim.set_color("green");
        sim.come_to_rest();
        assert_eq!(
            ["agent", "solo", "edge"].map(|job| sim.started_with(job).concat()),
            [4, 1, 4].map(|n| "green".repeat(n))
        );
        assert_eq!(
            sim.store.log[logged..]
                .iter()
                .filter(|change| change.deleted && change.object.kind() == Kind::Pod)
                .count(),
            9
        );
    });
}

#[test]
fn content_that_breaks_a_pod_stops_at_max_parallel_and_is_taken_back_with_the_change() {
    on_clusters(&[with_file("app", 3, COLOR, "")], |sim| {
        let before = sim.uids("app");
        sim.set_color(BROKEN_IMAGE);
        sim.run(secs(400));
        assert_eq!(sim.started_with("app"), ["blue", "blue", "blue", BROKEN_IMAGE]);
        sim.set_color("blue");
        sim.run(secs(10));
        assert_eq!(sim.uids("app"), before);
    });
}

#[test]
fn content_that_crashes_costs_one_instance_however_often_that_is_rescheduled() {
    for group in ["", "disconnect: {replace: false}"] {
        on_clusters(&[with_file("app", 3, COLOR, group)], |sim| {
            sim.set_color(CRASHING_IMAGE);
            for _ in 0..60 {
                sim.run(secs(30));
                let started = sim.started_with("app");
                let count = |color| started.iter().filter(|content| *content == color).count();
                assert!(count("blue") >= 2 && count(CRASHING_IMAGE) <= 1, "{started:?}");
            }
        });
    }
}

#[test]
fn a_change_that_is_undone_in_time_restarts_nothing_and_endless_change_is_not_put_off_for_ever() {
    on_clusters(&[with_file("app", 1, COLOR, "")], |sim| {
        let before = sim.uids("app");
        sim.set_color("green");
        sim.run(secs(4));
        sim.set_color("blue");
        sim.run(secs(30));
        assert_eq!(sim.uids("app"), before);
        for shade in 0..11 {
            assert_eq!(sim.uids("app"), before, "at shade {shade}");
            sim.set_color(&format!("grey{shade}"));
            sim.run(millis(1900));
        }
        assert_ne!(sim.uids("app"), before);
    });
}

#[test]
fn groups_that_read_their_own_or_each_others_services_settle_and_still_follow_other_changes() {
    let reader = |name, count, service: &str, group| {
        let template =
            format!(r#"{COLOR}:{{{{ range nomadService "{service}" }}}}{{{{ .Address }}}} {{{{ end }}}}"#);
        with_file(name, count, &template, group)
    };
    let stops_first = "disconnect: {replace: false}";
    for jobs in [
        vec![reader("a", 3, "a", "")],
        vec![reader("a", 1, "a", stops_first)],
        vec![reader("a", 2, "b", "update: {maxParallel: 2}"), reader("b", 2, "a", "")],
        vec![
            reader("a", 1, "b", stops_first),
            reader("b", 1, "c", stops_first),
            reader("c", 1, "a", stops_first),
        ],
    ] {
        on_clusters(&jobs, |sim| {
            sim.expect_quiet();
            let conditions: Vec<_> =
                jobs.iter().map(|job| sim.condition(&job.name_any(), "Rendered")).collect();
            assert!(
                conditions.iter().any(|condition| condition.starts_with("FileCycle: group app, file conf")),
                "{conditions:?}"
            );

            sim.set_color("green");
            sim.come_to_rest();
            assert!(sim.started_with("a").iter().all(|content| content.starts_with("green:")));

            let (before, last) = (sim.uids("a"), jobs.get(1).unwrap_or(&jobs[0]).name_any());
            sim.edit_job(&last, |job| job.spec.count = job.spec.count.map(|count| count + 1));
            sim.run(secs(1));
            sim.come_to_rest();
            assert!(sim.uids("a").is_disjoint(&before), "a new instance is news");
            sim.expect_quiet();
        });
    }
}

#[test]
fn a_failed_render_keeps_the_last_good_content_and_a_new_pod_says_what_it_waits_for() {
    on_clusters(&[with_file("app", 1, COLOR, "")], |sim| {
        let first = sim.live("app").remove(0);
        sim.store.remove(Kind::ConfigMap, &Key::new("default", "app"));
        sim.run(secs(60));
        assert_eq!(
            (sim.live("app"), sim.files_of(&first)),
            (vec![first.clone()], Some(vec!["blue".to_owned()]))
        );
        let rendered = sim.condition("app", "Rendered");
        assert!(
            rendered.starts_with("RenderFailed: group app, file conf") && rendered.contains("app/color"),
            "{rendered}"
        );
        sim.expect_quiet();

        sim.edit_job("app", |job| job.spec.count = Some(2));
        sim.run(secs(10));
        assert!(sim.condition("app", "Ready").starts_with("FileMissing: group app: instance 1: file conf"));
        let writes = sim.writes;
        (0..2).for_each(|replica| sim.start_replica(replica));
        sim.run(secs(30));
        assert_eq!(sim.writes, writes, "a new leader has nothing new to say");
        sim.set_color("blue");
        sim.come_to_rest();
        assert_eq!(sim.started_with("app"), ["blue"; 2]);
        assert!(sim.uids("app").contains(&first.uid().unwrap()));
    });
}

#[test]
fn what_reads_a_secret_is_kept_in_one_and_needs_the_grant() {
    on_clusters(&[], |sim| {
        let data = Some([("password".to_owned(), ByteString(b"hunter2".into()))].into());
        sim.store.create(Secret { metadata: yaml(SOURCE), data, ..Secret::default() }).unwrap();
        sim.grants_secrets = false;
        sim.store
            .create(with_file("app", 1, r#"{{ with nomadVar "app" }}{{ .password }}{{ end }}"#, ""))
            .unwrap();
        sim.run(secs(10));
        assert!(sim.condition("app", "Rendered").starts_with("SecretsNotGranted"));

        sim.grants_secrets = true;
        sim.come_to_rest();
        assert_eq!(sim.started_with("app"), ["hunter2"]);
        assert!(sim.only_secrets_ever_held("hunter2"));

        let before = sim.uids("app");
        sim.grants_secrets = false;
        sim.run(secs(60));
        assert_eq!(sim.uids("app"), before);
    });
}

impl Sim {
    /// Creates a Secret with one item, `password`. `metadata` is YAML, without braces.
    fn add_secret(&mut self, metadata: &str, password: &str) {
        let metadata = yaml(&format!("{{namespace: default, {metadata}}}"));
        let data = Some([("password".to_owned(), ByteString(password.into()))].into());
        self.store.create(Secret { metadata, data, ..Secret::default() }).unwrap();
    }

    fn add_variable(&mut self, name: &str, path: &str) {
        let labelled = "labels: {drover.dev/files: source}";
        self.add_secret(&format!("name: {name}, {labelled}, annotations: {{drover.dev/path: {path}}}"), name);
    }

    fn only_secrets_ever_held(&self, text: &str) -> bool {
        let mut others = self.store.log.iter().filter(|change| change.object.kind() != Kind::Secret);
        others.all(|change| !format!("{change:?}").contains(text))
    }
}

const SECRET_KEYS: &str =
    "name: app-keys, labels: {drover.dev/files: keys}, annotations: {drover.dev/path: app}";

#[test]
fn keys_come_from_secrets_too_and_what_is_rendered_from_them_never_reaches_a_config_map() {
    const LOGIN: &str = r#"{{ key "app/color" }}:{{ keyOrDefault "app/password" "none" }}"#;
    let mut sim = Sim::new(0, 4, secs(40));
    sim.grants_secrets = false;
    sim.set_color("blue");
    // A variable at the same path is no key.
    sim.add_variable("variable", "app");
    let mut live = with_file("live", 1, LOGIN, "");
    live.spec.groups[0].files[0].path = Some("/live/conf".to_owned());
    live.spec.groups[0].files[0].on_change = OnChange::Update;
    let waits = with_file("waits", 1, r#"{{ key "app/password" }}"#, "");
    for job in [with_file("app", 1, LOGIN, ""), live, waits] {
        sim.store.create(job).unwrap();
    }
    sim.run(secs(30));
    assert_eq!(sim.started_with("app"), ["blue:none"]);
    assert!(sim.condition("waits", "Rendered").contains("rbac.secretNamespaces"));

    let before = (sim.uids("app"), sim.uids("live"));
    sim.grants_secrets = true;
    sim.run(secs(60));
    assert_eq!((sim.uids("app"), sim.uids("live")), before, "the grant alone replaces nothing");

    sim.add_secret(SECRET_KEYS, "hunter2");
    sim.come_to_rest();
    assert_eq!(sim.started_with("app"), ["blue:hunter2"]);
    assert_eq!(sim.started_with("waits"), ["hunter2"]);
    assert_eq!(sim.uids("live"), before.1);
    assert!(sim.condition("live", "Rendered").contains("drover job restart"));

    sim.edit_job("live", |job| job.spec.restart_requests = [("app".to_owned(), 1)].into());
    sim.come_to_rest();
    assert_eq!(sim.started_with("live"), ["blue:hunter2"]);
    assert!(sim.only_secrets_ever_held("hunter2"));
}

fn reader(name: &str, path: &str) -> Job {
    with_file(name, 1, &format!(r#"{{{{ (nomadVar "{path}").password }}}}"#), "")
}

#[test]
fn a_job_reads_its_own_variables_under_nomad_jobs_and_those_that_are_shared_with_it() {
    let cases = [
        ("nomad/jobs", true),
        ("team/db", true),
        ("nomad/jobs/My_Job", true),
        ("nomad/jobs/My_Job/App", true),
        ("nomad/jobs/My_Job/app/main", true),
        ("nomad/jobs/My_Job2", false),
        ("nomad/jobs/My_Job/other", false),
        ("nomad/jobs/My_Job/app/other", false),
        ("nomad/jobs/My_Job/app/main/more", false),
        ("nomad/jobs/case9", false),
    ];
    let mut sim = Sim::new(0, 4, secs(40));
    for (number, (path, _)) in cases.iter().enumerate() {
        let mut job = reader(&format!("case{number}"), path);
        job.spec.nomad_name = Some("My_Job".to_owned());
        sim.add_variable(&job.name_any(), path);
        sim.store.create(job).unwrap();
    }
    sim.run(secs(30));
    for (number, (path, is_readable)) in cases.into_iter().enumerate() {
        let name = format!("case{number}");
        let rendered = sim.condition(&name, "Rendered");
        assert_eq!(sim.started_with(&name) == [name], is_readable, "{path}: {rendered}");
        assert!(is_readable || (rendered.contains(path) && rendered.contains("shared-with=My_Job")));
    }

    for (name, list) in [("case5", "a, My_Job"), ("case6", "*"), ("case7", "a")] {
        sim.store.edit(&Key::new("default", name), |secret: &mut Secret| {
            secret.annotations_mut().insert(labels::SHARED_WITH.to_owned(), list.to_owned());
        });
    }
    sim.run(secs(30));
    assert_eq!(
        ["case5", "case6", "case7"].map(|name| sim.started_with(name).concat()),
        ["case5", "case6", ""]
    );
}

#[test]
fn a_version_that_was_stored_before_confinement_keeps_reading_and_the_next_does_not() {
    let mut sim = Sim::new(0, 4, secs(40));
    sim.add_variable("db", "nomad/jobs/db");
    sim.store.create(reader("app", "nomad/jobs/db")).unwrap();
    sim.run(secs(10));
    for revision in sim.store.all::<ControllerRevision>() {
        sim.store.edit(&Key::of(&revision.metadata), |old: &mut ControllerRevision| {
            old.metadata.annotations = None
        });
    }
    sim.edit_job("app", |job| job.spec.count = Some(2));
    sim.come_to_rest();
    assert_eq!(sim.started_with("app"), ["db"; 2]);

    let before = sim.uids("app");
    sim.edit_job("app", |job| job.spec.meta = [("release".to_owned(), "2".to_owned())].into());
    sim.run(secs(30));
    assert!(sim.condition("app", "Rendered").starts_with("FileMissing"));
    assert!(sim.uids("app").is_superset(&before) && sim.started_with("app") == ["db"; 2]);
}

#[test]
fn a_dispatch_reads_as_its_parent_which_is_confined_from_its_next_change() {
    let mut sim = Sim::new(0, 4, secs(40));
    for (name, path) in [("own", "nomad/jobs/own"), ("nosy", "nomad/jobs/db")] {
        let mut parent = reader(name, path);
        (parent.spec.type_, parent.spec.parameterized) = (JobType::Batch, Some(Default::default()));
        sim.add_variable(name, path);
        sim.store.create(parent).unwrap();
    }
    let mut dispatches = 0;
    let mut renders = |sim: &mut Sim, parent: &str| {
        dispatches += 1;
        let name = format!("run{dispatches}");
        let mut dispatch = job(&name, 1, "{}");
        dispatch.spec = yaml(&format!("{{type: Batch, dispatch: {{job: {parent}}}}}"));
        sim.store.create(dispatch).unwrap();
        sim.run(secs(10));
        let mut secrets = sim.store.log.iter().filter(|change| change.object.kind() == Kind::Secret);
        secrets
            .any(|change| change.object.metadata().name.as_ref().is_some_and(|file| file.starts_with(&name)))
    };
    assert!(renders(&mut sim, "own") && !renders(&mut sim, "nosy"));

    // This is the status that an earlier release left.
    let mut stored = Job::clone(sim.store.get::<Job>(&Key::new("default", "nosy")).unwrap());
    stored.status.as_mut().unwrap().confined = false;
    sim.store.edit(&Key::new("default", "nosy"), |job: &mut Job| job.status = stored.status.clone());
    assert!(renders(&mut sim, "nosy"));
    sim.edit_job("nosy", |job| job.spec.meta = [("release".to_owned(), "2".to_owned())].into());
    assert!(!renders(&mut sim, "nosy"));
}
