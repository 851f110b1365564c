use std::time::Duration;

use drover_api::{Job, JobType, NodePhase, WaitReason};
use drover_core::{
    object::{Key, Kind, Target},
    preview::*,
    time::Moment,
    world::DryRunReply,
    writes::{Denial, Refusal},
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::jiff::Timestamp;

use crate::Scene;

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

fn foresee(scene: &Scene, job: Job, refusals: &[Refusal]) -> Preview {
    foresee_with(scene, job, refusals, true)
}

fn foresee_with(scene: &Scene, mut job: Job, refusals: &[Refusal], sees_nodes: bool) -> Preview {
    if let Some(live) = scene.store.get::<Job>(&Key::of(&job.metadata)) {
        job = Job { spec: job.spec, ..(**live).clone() };
    }
    let stored = Kind::ALL.into_iter().flat_map(|kind| scene.store.of_kind(kind));
    let objects: Vec<_> = stored.map(|it| it.view(Moment::default())).collect();
    let input = Input {
        objects: &objects,
        sees_nodes,
        job: &job,
        settings: &scene.settings,
        refusals,
        dry_runs: &[],
        wall: Timestamp::UNIX_EPOCH,
    };
    let mut dry_runs = Vec::new();
    for (_, pod) in templates(&input) {
        let reply = DryRunReply::Admitted(Box::new(scene.store.dry_run(&pod).unwrap()));
        dry_runs.push((pod, reply));
    }
    preview(&Input { dry_runs: &dry_runs, ..input })
}

/// Each step as `index:from>to`, with `!` if it stops first and `*` for a canary.
fn steps(preview: &Preview) -> String {
    let describe = |step: &Step| {
        let (from, to) = (step.from.clone().unwrap_or_default(), step.to.clone().unwrap_or_default());
        let marks =
            [(step.stops_first, "!"), (step.canary, "*")].map(|(on, mark)| if on { mark } else { "" });
        format!("{}:{from}>{to}{}", step.index, marks.concat())
    };
    preview.steps.iter().map(describe).collect::<Vec<_>>().join(" ")
}

const STATIC_PORT: &str = "{ports: [{name: http, static: 80}]}";

#[test]
fn a_new_job_is_placed_as_far_as_there_is_room() {
    let preview = foresee(&Scene::new(2), version("v1", 3, STATIC_PORT), &[]);
    assert_eq!(steps(&preview), "0:>n1 1:>n2");
    assert_eq!(preview.blocked[0].reason, WaitReason::Unplaceable);
    assert!(preview.blocked[0].message.starts_with("instance 2: "), "{:?}", preview.blocked);
}

#[test]
fn batch_work_that_waits_for_its_own_room_is_not_blocked() {
    let mut batch = version("v1", 3, STATIC_PORT);
    batch.spec.type_ = JobType::Batch;
    let preview = foresee(&Scene::new(2), batch.clone(), &[]);
    assert!(preview.blocked.is_empty() && preview.queued == ["app"], "{preview:?}");
    assert_eq!(foresee(&Scene::new(0), batch, &[]).blocked.len(), 1);
}

#[test]
fn the_same_spec_changes_nothing_and_a_lower_count_stops_the_highest_index() {
    let scene = running(1, 3, "{}");
    let same = foresee(&scene, version("v1", 3, "{}"), &[]);
    assert_eq!((steps(&same).as_str(), same.kept, same.reason.as_str()), ("", 3, "Running"));
    let fewer = foresee(&scene, version("v1", 2, "{}"), &[]);
    assert_eq!((steps(&fewer).as_str(), fewer.kept), ("2:n1>", 2));
}

#[test]
fn a_whole_update_is_foreseen_as_it_then_happens() {
    let group = "{shutdownDelay: 1m}";
    let mut scene = running(3, 4, group);
    let preview = foresee(&scene, version("v2", 5, group), &[]);
    assert_eq!((preview.kept, preview.reason.as_str()), (0, "Running"));
    assert_eq!(preview.steps.iter().filter(|it| it.change == Change::Replace).count(), 4);

    scene.apply(version("v2", 5, group));
    for _ in 0..20 {
        scene.start_all();
        scene.wait(secs(60));
        scene.finish_deletions();
    }
    let mut foreseen: Vec<_> =
        preview.steps.iter().map(|it| format!("{}:v2@{}", it.index, it.to.as_ref().unwrap())).collect();
    foreseen.sort();
    assert_eq!(scene.layout(), foreseen.join(" "));
}

#[test]
fn pods_that_must_stop_first_are_marked() {
    for group in [STATIC_PORT, "{ports: [{name: http, static: 80}], disconnect: {replace: false}}"] {
        let preview = foresee(&running(2, 2, group), version("v2", 2, group), &[]);
        assert_eq!(steps(&preview), "0:n1>n1! 1:n2>n2!");
    }
}

#[test]
fn a_rollout_is_followed_past_its_promotion() {
    for (automatic, group) in
        [(false, "{update: {canary: 1}}"), (true, "{update: {canary: 1, autoPromote: true}}")]
    {
        let preview = foresee(&running(1, 2, group), version("v2", 2, group), &[]);
        assert_eq!((steps(&preview).as_str(), preview.needs_promotion), ("0:n1>n1* 1:n1>n1", !automatic));
    }
}

#[test]
fn an_update_that_runs_out_of_room_midway_is_shown_as_blocked_there_and_not_as_reverted() {
    let sized = |cpu| {
        let containers = format!("[{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]");
        format!("{{update: {{autoRevert: true}}, template: {{spec: {{containers: {containers}}}}}}}")
    };
    let preview = foresee(&running(1, 3, &sized("100m")), version("v2", 3, &sized("1500m")), &[]);
    assert_eq!((steps(&preview).as_str(), preview.kept), ("0:n1>n1 1:n1>n1", 1));
    assert_eq!((preview.reason.as_str(), preview.blocked.len()), ("Unplaceable", 1));
}

#[test]
fn a_pod_on_a_down_node_is_replaced_elsewhere() {
    let mut scene = running(2, 1, "{}");
    scene.set_phase("n1", NodePhase::Down);
    assert_eq!(steps(&foresee(&scene, version("v1", 1, "{}"), &[])), "0:n1>n2");
}

#[test]
fn a_refused_pod_blocks_its_group_and_stops_nothing() {
    let scene = running(2, 2, STATIC_PORT);
    let (attempt, pod) = foresee(&scene, version("v2", 2, STATIC_PORT), &[]).samples.remove("app").unwrap();
    let target = Target { kind: Kind::Pod, key: Key::of(&pod.metadata) };
    let refusal = Refusal {
        target,
        attempt: Some(attempt),
        denial: Denial::from_message("no"),
        until: Moment(Duration::MAX),
    };
    let preview = foresee(&scene, version("v2", 2, STATIC_PORT), &[refusal]);
    assert_eq!((steps(&preview).as_str(), preview.blocked[0].reason), ("", WaitReason::PodRefused));
}

#[test]
fn pods_are_foreseen_as_they_would_be_admitted_except_on_stand_ins() {
    let mut scene = Scene::new(0);
    scene.add_node("n1", "{}", "{}");
    scene.add_node("n2", "{metadata: {labels: {sandbox: 'true'}}}", "{}");
    scene.store.mutation = Some(|spec| {
        spec.overhead = Some(yaml("{cpu: '2'}"));
        spec.node_selector = Some(yaml("{sandbox: 'true'}"));
    });
    let preview = foresee(&scene, job("web", 2, "{}"), &[]);
    assert_eq!((steps(&preview).as_str(), preview.blocked[0].reason), ("0:>n2", WaitReason::Unplaceable));

    scene.apply(job("web", 1, "{}"));
    assert!(foresee_with(&scene, job("web", 2, "{}"), &[], false).blocked.is_empty());
}

#[test]
fn a_periodic_job_shows_one_run() {
    let mut job = job("web", 1, "{}");
    (job.spec.type_, job.spec.periodic) = (yaml("Batch"), Some(yaml("crons: ['@daily']")));
    let preview = foresee(&Scene::new(1), job, &[]);
    assert_eq!(
        (steps(&preview).as_str(), preview.is_one_run, preview.reason.as_str()),
        ("0:>n1", true, "Scheduled")
    );
}

#[test]
fn without_the_nodes_a_plan_still_says_which_pods_change() {
    let group = "{ports: [{name: http, static: 80}], update: {canary: 1}, \
                 constraints: [{attribute: '${node.unique.name}', operator: regexp, value: '^n'}], \
                 template: {spec: {nodeSelector: {disk: ssd}}}}";
    let mut scene = Scene::new(0);
    for name in ["n1", "n2"] {
        scene.add_node(name, "metadata: {labels: {disk: ssd}}", "{}");
    }
    let blind = |scene: &Scene, image, count| foresee_with(scene, version(image, count, group), &[], false);
    assert_eq!(steps(&blind(&scene, "v1", 2)), "0:> 1:>");
    scene.apply(version("v1", 2, group));
    scene.start_all();
    scene.wait(secs(10));
    assert_eq!(steps(&blind(&scene, "v1", 2)), "");
    assert_eq!(steps(&blind(&scene, "v1", 1)), "1:n2>");
    let private = version("v1", 1, "{ports: [{name: http, static: 80, hostNetwork: private}]}");
    assert_eq!(steps(&foresee_with(&Scene::new(0), private, &[], false)), "0:>");
    let update = blind(&scene, "v2", 2);
    assert_eq!(steps(&update), "0:n1>* 1:n2>");
    assert!(update.needs_promotion && update.blocked.is_empty() && update.samples.contains_key("app"));
}
