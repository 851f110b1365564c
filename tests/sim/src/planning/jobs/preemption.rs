//! Who makes room for whom. Each node has four cores.

use drover_api::{Job, JobType, WaitReason};
use drover_core::object::{Key, Kind};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{policy::v1::PodDisruptionBudget, scheduling::v1::PriorityClass};
use kube_core::ResourceExt;

use crate::Scene;

fn sized(name: &str, class: &str, cpu: &str, count: u16, group: &str) -> Job {
    let container = format!("{{name: main, image: {name}, resources: {{requests: {{cpu: '{cpu}'}}}}}}");
    let template = format!("{{spec: {{priorityClassName: {class}, containers: [{container}]}}}}");
    job(name, count, &format!("{{{group} template: {template}}}"))
}

fn full(nodes: usize, jobs: &[Job]) -> Scene {
    let mut scene = Scene::new(nodes);
    scene.settings.preemption = true;
    for (name, rest) in [
        ("low", "1"),
        ("middle", "5"),
        ("high", "9"),
        ("polite", "9, preemptionPolicy: Never"),
        ("meek", "5, preemptionPolicy: Never"),
    ] {
        scene
            .store
            .create::<PriorityClass>(yaml(&format!("{{metadata: {{name: {name}}}, value: {rest}}}")))
            .unwrap();
    }
    for job in jobs {
        scene.apply(job.clone());
        scene.start_all();
    }
    scene
}

/// The Jobs that have a pod, once for each.
fn running(scene: &Scene) -> String {
    let mut names =
        Vec::from_iter(scene.pods().iter().map(|pod| pod.labels()[drover_api::labels::JOB].clone()));
    names.sort();
    names.join(" ")
}

fn after(mut scene: Scene, job: Job) -> String {
    scene.apply(job);
    scene.finish_deletions();
    running(&scene)
}

#[test]
fn the_lowest_and_then_the_fewest_go() {
    let jobs = [sized("a", "middle", "2", 1, ""), sized("b", "low", "1", 2, "")];
    assert_eq!(after(full(1, &jobs), sized("new", "high", "2", 1, "")), "a new");
    let jobs = [sized("a", "low", "2", 1, ""), sized("b", "low", "1", 2, "")];
    assert_eq!(after(full(1, &jobs), sized("new", "high", "2", 1, "")), "b b new");
    let mut jobs = jobs;
    let resources = &mut jobs[1].spec.groups[0].template.spec.containers[0].resources;
    *resources = yaml("{requests: {cpu: '1', memory: 128Mi}}");
    assert_eq!(after(full(1, &jobs), sized("new", "high", "2", 1, "")), "b b new");
    let jobs = [sized("a", "middle", "4", 1, ""), sized("b", "low", "4", 1, "")];
    assert_eq!(after(full(2, &jobs), sized("new", "high", "1", 3, "")), "a new new new");
}

#[test]
fn nothing_goes_unless_the_instance_may_preempt_and_would_then_run() {
    let jobs = [sized("a", "high", "2", 1, ""), sized("b", "low", "2", 1, "")];
    for (class, cpu) in [("high", "3"), ("polite", "2"), ("low", "2")] {
        assert_eq!(after(full(1, &jobs), sized("new", class, cpu, 1, "")), "a b", "{class} {cpu}");
    }
    let (mut off, mut over_quota) = (full(1, &jobs), full(1, &jobs));
    (off.settings.preemption, over_quota.store.pod_quota) = (false, Some(2));
    for scene in [off, over_quota] {
        assert_eq!(after(scene, sized("new", "high", "2", 1, "")), "a b");
    }
}

#[test]
fn nothing_goes_for_room_that_an_update_of_higher_priority_will_want_back() {
    let updated = |cpu| sized("a", "high", cpu, 1, "update: {order: StopFirst},");
    let mut scene = full(1, &[updated("2"), sized("b", "low", "2", 1, ""), sized("c", "middle", "4", 1, "")]);
    scene.apply(updated("1900m"));
    assert_eq!(scene.status("c").groups[0].preemptions, []);
}

fn with_data(mut job: Job) -> Job {
    let spec = &mut job.spec.groups[0].template.spec;
    spec.volumes = yaml("[{name: data, hostPath: {path: /srv/a}}]");
    spec.containers[0].volume_mounts = yaml("[{name: data, mountPath: /data}]");
    job
}

#[test]
fn an_instance_makes_room_on_the_node_that_has_its_data() {
    let (database, mut stopped) =
        (with_data(sized("db", "high", "4", 1, "")), with_data(sized("db", "high", "4", 1, "")));
    stopped.spec.suspend = true;
    let mut scene = full(1, &[database.clone(), stopped]);
    scene.finish_deletions();
    scene.apply(sized("a", "low", "4", 1, ""));
    assert_eq!((&*running(&scene), scene.status("db").groups[0].homes.len()), ("a", 1));
    assert_eq!(after(scene, database), "db");
}

#[test]
fn what_must_not_run_twice_or_holds_data_is_no_victim() {
    let with_data = with_data(sized("a", "low", "4", 1, ""));
    let others = ["disconnect: {replace: false},", "reschedule: {attempts: 0},"]
        .map(|group| sized("a", "low", "4", 1, group));
    for job in others.into_iter().chain([with_data]) {
        assert_eq!(after(full(1, &[job]), sized("new", "high", "1", 1, "")), "a");
    }
}

#[test]
fn a_disruption_budget_is_kept_where_it_can_be() {
    let guarded = || {
        let mut scene = full(2, &[sized("a", "low", "4", 1, ""), sized("b", "meek", "4", 1, "")]);
        let budget =
            "{metadata: {name: a, namespace: default}, spec: {selector: {matchLabels: {drover.dev/job: a}}}}";
        scene.store.create::<PodDisruptionBudget>(yaml(budget)).unwrap();
        scene
    };
    assert_eq!(after(guarded(), sized("new", "high", "4", 1, "")), "a new");
    assert_eq!(after(guarded(), sized("new", "high", "4", 2, "")), "new new");
}

#[test]
fn a_system_job_says_of_each_node_whether_it_preempts_there() {
    let mut scene =
        full(2, &[sized("a", "polite", "4", 1, ""), sized("b", "low", "4", 1, "shutdownDelay: 5s,")]);
    let mut everywhere = sized("new", "high", "4", 1, "");
    (everywhere.spec.type_, everywhere.spec.groups[0].count) = (JobType::System, None);
    scene.apply(everywhere);
    let reasons = Vec::from_iter(scene.status("new").groups[0].waiting.iter().map(|wait| wait.reason));
    assert_eq!(reasons, [WaitReason::Unplaceable, WaitReason::Preempting]);
}

#[test]
fn the_room_is_held_while_victims_stop_in_good_order_and_they_come_back_when_they_can() {
    let mut scene =
        full(1, &[sized("a", "low", "2", 1, ""), sized("b", "low", "2", 1, "shutdownDelay: 5s,")]);
    scene.apply(sized("new", "high", "4", 1, ""));
    scene.finish_deletions();
    scene.restart_controller();
    scene.settle();
    assert_eq!(running(&scene), "b", "half of the room is free, and `a` must not take it");
    assert_eq!(scene.store.of_kind(Kind::Registration).count(), 0);
    assert!(scene.summary("new").starts_with("Preempting: group app: instance 0: it preempts default/"));
    scene.wait(secs(5));
    scene.finish_deletions();
    assert_eq!((&*running(&scene), scene.status("new").groups[0].preemptions.len()), ("new", 0));
    scene.apply(sized("new", "high", "4", 0, ""));
    scene.finish_deletions();
    assert_eq!(running(&scene), "a b");
}

#[test]
fn a_victim_is_spared_if_its_preemptor_is_deleted_or_scaled_down_in_time() {
    let remedies: [fn(&mut Scene); 2] = [
        |scene| _ = scene.store.remove(Kind::Job, &Key::new("default", "new")),
        |scene| scene.apply(sized("new", "high", "4", 0, "")),
    ];
    for remedy in remedies {
        let mut scene = full(1, &[sized("a", "low", "4", 1, "shutdownDelay: 5s,")]);
        let victim = scene.pods()[0].uid();
        scene.apply(sized("new", "high", "4", 1, ""));
        remedy(&mut scene);
        scene.settle();
        scene.wait(secs(10));
        assert_eq!((scene.pods()[0].uid(), scene.store.of_kind(Kind::Registration).count()), (victim, 1));
    }
}
