//! Placement by the pod that admission makes of a template, and when the API server is asked about that.

use drover_api::{Job, JobType, NodePhase};
use drover_core::{
    object::{Key, Kind},
    time::Moment,
    world::{Object, PodView},
    writes::Write,
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::core::v1::{Pod, PodSpec};

use crate::{Scene, store::FORBIDDEN_IMAGE};

/// Two of these do not fit on one of the scene's nodes.
fn add_large_sidecar(spec: &mut PodSpec) {
    spec.containers.push(yaml("{name: proxy, resources: {requests: {cpu: 2400m}}}"));
}

fn use_sandbox_nodes(spec: &mut PodSpec) {
    spec.node_selector = Some(yaml("{sandbox: 'true'}"));
    spec.tolerations.get_or_insert_default().push(yaml("{key: sandbox, operator: Exists}"));
}

const SANDBOX_NODE: &str =
    "{metadata: {labels: {sandbox: 'true'}}, spec: {taints: [{key: sandbox, effect: NoSchedule}]}}";

fn with_admission(nodes: usize, mutation: fn(&mut PodSpec)) -> Scene {
    let mut scene = Scene::new(nodes);
    scene.store.mutation = Some(mutation);
    scene
}

fn with_image(mut job: Job, image: &str) -> Job {
    job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned());
    job
}

fn system_job() -> Job {
    let mut agent = job("web", 0, "{}");
    (agent.spec.type_, agent.spec.count) = (JobType::System, None);
    agent
}

fn web() -> Key {
    Key::new("default", "web")
}

#[test]
fn what_admission_adds_counts_against_a_node_after_one_dry_run() {
    let mut scene = with_admission(2, add_large_sidecar);
    scene.apply(job("web", 3, "{}"));
    assert_eq!((scene.layout().as_str(), scene.dry_runs), ("0:v1@n1 1:v1@n2", 1));
    assert!(scene.summary("web").ends_with("2 short of cpu (n1, n2; 2500m asked, 1500m free at most)"));
}

#[test]
fn a_host_port_that_admission_adds_is_not_shared() {
    let mut scene = with_admission(1, |spec| {
        spec.containers.push(yaml("{name: proxy, ports: [{containerPort: 1, hostPort: 90}]}"));
    });
    scene.apply(job("web", 2, "{ports: [{name: http, dynamic: true}]}"));
    assert_eq!(scene.layout(), "0:v1@n1");
    assert!(scene.summary("web").ends_with("1 with host port 90/TCP taken (n1)"));
}

#[test]
fn a_pod_whose_create_is_unanswered_holds_the_room_that_it_will_need() {
    let mut scene = with_admission(1, add_large_sidecar);
    scene.store.create(job("web", 1, "{}")).unwrap();
    scene.store_version(&web());
    let actions = scene.plan(&web()).actions;
    let sent = actions.iter().find_map(|action| match &action.write {
        Write::CreatePod(pod) => Some(PodView::assumed(pod, Moment::default())),
        _ => None,
    });
    scene.put(Object::Pod(sent.unwrap()));
    assert_eq!(scene.world().room.on(&"n1".into()).unwrap().usage.resources.get("cpu").to_string(), "2500m");
}

#[test]
fn admissions_selectors_and_tolerations_choose_the_nodes_of_any_type_of_job() {
    for job in [job("web", 1, "{}"), system_job()] {
        let mut scene = with_admission(1, use_sandbox_nodes);
        scene.add_node("s", SANDBOX_NODE, "{}");
        scene.apply(job);
        assert_eq!(scene.layout(), "0:v1@s");
    }

    let mut scene = with_admission(0, use_sandbox_nodes);
    scene.add_node("s", SANDBOX_NODE, "{}");
    scene.apply(system_job());
    assert_eq!(scene.layout(), "0:v1@s", "by its template alone it has no node at all");
}

#[test]
fn a_new_leader_learns_from_the_pods_and_asks_nothing() {
    let mut scene = with_admission(1, use_sandbox_nodes);
    scene.add_node("s", SANDBOX_NODE, "{}");
    scene.apply(system_job());
    scene.start_all();
    scene.restart_controller();
    assert!(scene.plan_once(&web()).actions.is_empty());
    scene.add_node("t", SANDBOX_NODE, "{}");
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.dry_runs), ("0:v1@s 1:v1@t", 1));
}

#[test]
fn a_selector_that_admission_adds_later_stops_no_pod() {
    let mut scene = Scene::new(1);
    scene.apply(system_job());
    scene.start_all();
    scene.store.mutation = Some(use_sandbox_nodes);
    scene.add_node("n2", "{metadata: {labels: {sandbox: 'true'}}}", "{}");
    scene.settle();
    scene.add_node("n3", "{}", "{}");
    scene.settle();
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2");
}

#[test]
fn a_failover_is_placed_by_the_lost_pod_and_waits_for_no_dry_run() {
    let mut scene = with_admission(2, add_large_sidecar);
    scene.apply(job("web", 2, "{}"));
    scene.start_all();
    scene.restart_controller();
    scene.set_phase("n1", NodePhase::Down);
    scene.settle();
    assert!(scene.summary("web").contains("1 short of cpu (n2; 2500m asked"), "{}", scene.summary("web"));
    scene.add_node("n3", "{}", "{}");
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.dry_runs), ("0:v1@n1 0:v1@n3 1:v1@n2", 1));
}

#[test]
fn a_pin_to_one_node_is_not_taken_for_admissions_work() {
    let mut scene = Scene::new(2);
    scene.settings.binding = drover_core::Binding::Scheduler;
    let apart = "{constraints: [{operator: distinct_hosts}]}";
    scene.apply(job("web", 1, apart));
    scene.apply(job("web", 2, apart));
    assert_eq!((scene.pods().len(), scene.dry_runs), (2, 1));
}

#[test]
fn the_first_pod_of_a_scale_up_shows_that_admission_has_changed() {
    let mut scene = Scene::new(2);
    scene.apply(job("web", 1, "{}"));
    scene.store.mutation = Some(add_large_sidecar);
    scene.apply(job("web", 4, "{}"));
    assert_eq!((scene.layout().as_str(), scene.dry_runs), ("0:v1@n1 1:v1@n2 2:v1@n1", 1));
}

#[test]
fn a_dry_run_is_repeated_only_while_its_answer_keeps_an_instance_from_running() {
    let mut scene = with_admission(1, use_sandbox_nodes);
    scene.apply(job("web", 1, "{}"));
    assert!(scene.summary("web").ends_with("1 ruled out by a node selector that admission adds (n1)"));
    scene.restart_controller();
    let actions = scene.plan_once(&web()).actions;
    assert!(matches!(&actions[..], [only] if matches!(only.write, Write::DryRunPod(_))), "{actions:?}");
    scene.settle();
    scene.store.mutation = None;
    scene.wait(secs(29));
    assert_eq!(scene.layout(), "");
    scene.wait(secs(1));
    assert_eq!((scene.layout().as_str(), scene.dry_runs), ("0:v1@n1", 3));

    let mut scene = with_admission(1, add_large_sidecar);
    scene.apply(job("web", 1, "{template: {spec: {nodeSelector: {disk: tape}}}}"));
    scene.wait(secs(3600));
    assert_eq!(scene.dry_runs, 1, "admission is not what is in the way");
}

#[test]
fn under_a_full_quota_a_new_template_is_placed_like_the_one_before() {
    let mut scene = with_admission(1, use_sandbox_nodes);
    scene.add_node("s", SANDBOX_NODE, "{}");
    scene.apply(job("web", 1, "{}"));
    scene.start_all();
    scene.store.pod_quota = Some(1);
    scene
        .store
        .edit_spec(&web(), |stored: &mut Job| stored.spec = with_image(job("web", 1, "{}"), "v2").spec);
    scene.store_version(&web());
    let actions = scene.plan(&web()).actions;
    let node = actions.iter().find_map(|action| match &action.write {
        Write::CreatePod(pod) => pod.spec.as_ref()?.node_name.as_deref(),
        _ => None,
    });
    assert_eq!((node, scene.refusals.len()), (Some("s"), 0));
}

#[test]
fn a_refused_dry_run_stalls_the_job() {
    for job in [job("web", 2, "{}"), system_job()] {
        let mut scene = Scene::new(1);
        scene.apply(with_image(job, FORBIDDEN_IMAGE));
        assert_eq!(scene.summary("web"), "PodRefused: group app: the image is forbidden");
        assert_eq!(scene.dry_runs, 1);
    }
}

#[test]
fn what_is_known_of_a_job_goes_with_it() {
    let mut scene = Scene::new(0);
    scene.apply(job("web", 1, "{}"));
    let owner = scene.world().jobs.get(&web()).unwrap().meta.as_owner();
    assert_eq!(scene.world().admissions(&owner, "app").count(), 1);
    scene.store.remove(Kind::Job, &web());
    assert_eq!(scene.world().admissions(&owner, "app").count(), 0);
}

#[test]
fn the_room_of_a_nominated_pod_is_left_to_it_unless_its_priority_is_lower() {
    for (priority, while_nominated) in [(1000, ""), (0, ""), (-1, "0:v1@n1")] {
        let mut scene = Scene::new(1);
        let preemptor: Pod = yaml(&format!(
            "{{metadata: {{name: preemptor, namespace: x}}, status: {{nominatedNodeName: n1}}, spec: \
             {{priority: {priority}, containers: [{{name: c, resources: {{requests: {{cpu: '4'}}}}}}]}}}}"
        ));
        scene.store.create(preemptor).unwrap();
        scene.apply(job("web", 1, "{}"));
        assert_eq!(scene.layout(), while_nominated, "priority {priority}");
        scene.store.edit(&Key::new("x", "preemptor"), |pod: &mut Pod| pod.status = None);
        scene.settle();
        assert_eq!(scene.layout(), "0:v1@n1");
    }
}

/// A periodic and a parameterized Job, each with the reason that it gives when all is well.
fn launchers(image: &str) -> [(Job, &'static str); 2] {
    let mut periodic = with_image(job("web", 1, "{}"), image);
    periodic.spec.type_ = JobType::Batch;
    let mut parameterized = periodic.clone();
    periodic.spec.periodic = Some(yaml("{crons: ['* * * * *'], prohibitOverlap: true}"));
    parameterized.spec.parameterized = Some(yaml("{}"));
    [(periodic, "Scheduled"), (parameterized, "AwaitingDispatch")]
}

#[test]
fn a_job_that_launches_others_is_stalled_by_a_refused_template_until_that_is_mended() {
    for ((bad, _), (good, reason)) in launchers(FORBIDDEN_IMAGE).into_iter().zip(launchers("v1")) {
        let mut scene = Scene::new(0);
        scene.apply(bad);
        assert_eq!(scene.summary("web"), "PodRefused: group app: the image is forbidden");
        scene.restart_controller();
        let actions = scene.plan_once(&web()).actions;
        assert!(matches!(&actions[..], [only] if matches!(only.write, Write::DryRunPod(_))), "{actions:?}");
        scene.wait(secs(150));
        assert_eq!(scene.store.all::<Job>().len(), 1, "no run is made from it");

        scene.apply(good);
        assert!(scene.summary("web").starts_with(reason), "{}", scene.summary("web"));
        assert_eq!(scene.store.all::<Job>().len(), if reason == "Scheduled" { 2 } else { 1 });
        scene.restart_controller();
        assert!(scene.plan_once(&web()).actions.is_empty());
    }
}

#[test]
fn a_full_quota_is_no_invalid_template() {
    for (job, reason) in launchers("v1") {
        let mut scene = Scene::new(1);
        scene.store.pod_quota = Some(0);
        scene.apply(job);
        scene.wait(secs(59));
        assert!(scene.summary("web").starts_with(reason), "{}", scene.summary("web"));
        assert_eq!(scene.dry_runs, 1);
    }
}

#[test]
fn a_policy_that_comes_later_stalls_a_periodic_job_from_its_first_refused_run_until_it_goes() {
    let mut scene = Scene::new(1);
    let [(periodic, _), _] = launchers("v1");
    scene.apply(periodic);
    scene.store.mutation = Some(|spec| spec.containers[0].image = Some(FORBIDDEN_IMAGE.to_owned()));
    scene.wait(secs(60));
    assert!(scene.summary("web").starts_with("PodRefused"), "{}", scene.summary("web"));
    scene.store.mutation = None;
    scene.wait(secs(30));
    assert!(scene.summary("web").starts_with("Scheduled"), "{}", scene.summary("web"));
}

#[test]
fn a_refused_run_that_never_started_gives_way_once_its_parent_has_another_template() {
    let names = |scene: &Scene| -> Vec<String> {
        scene.store.all::<Job>().iter().map(|job| job.metadata.name.clone().unwrap()).collect()
    };
    let mut scene = Scene::new(1);
    let [(periodic, _), _] = launchers("v1");
    scene.apply(periodic.clone());
    scene.store.mutation = Some(|spec| {
        if spec.containers[0].image.as_deref() == Some("v1") {
            spec.containers[0].image = Some(FORBIDDEN_IMAGE.to_owned());
        }
    });
    scene.wait(secs(60));
    scene.wait(secs(60));
    assert_eq!(names(&scene), ["web", "web-60"]);

    scene.apply(with_image(periodic.clone(), "v2"));
    assert_eq!(names(&scene), ["web", "web-120"], "the missed run is made up for");
    let dry_runs = scene.dry_runs;
    scene.wait(secs(59));
    assert_eq!(scene.dry_runs, dry_runs);

    scene.apply(with_image(periodic, "v3"));
    assert_eq!(names(&scene), ["web", "web-120"], "a run that has started keeps its template");
}

#[test]
fn a_run_is_known_by_its_parents_nomad_name_or_else_by_its_parents_name() {
    for (given, expected) in [(None, "web"), (Some("Web_App"), "Web_App")] {
        let mut scene = Scene::new(1);
        let [(mut periodic, _), _] = launchers("v1");
        periodic.spec.nomad_name = given.map(str::to_owned);
        scene.apply(periodic);
        scene.wait(secs(60));
        let run = scene.store.get::<Job>(&Key::new("default", "web-60")).unwrap();
        assert_eq!(run.spec.nomad_name.as_deref(), Some(expected));
    }
}

#[test]
fn a_deleted_run_prohibits_overlap_until_its_pod_has_stopped() {
    let mut scene = Scene::new(1);
    let [(periodic, _), _] = launchers("v1");
    scene.apply(periodic);
    scene.wait(secs(60));
    scene.store.remove(Kind::Job, &Key::new("default", "web-60"));
    scene.wait(secs(60));
    assert_eq!(scene.store.all::<Job>().len(), 1);
    for pod in scene.pods() {
        scene.store.remove(Kind::Pod, &Key::of(&pod.metadata));
    }
    scene.wait(secs(60));
    assert_eq!(scene.store.all::<Job>().len(), 2);
}

#[test]
fn a_pod_on_a_down_node_does_not_prohibit_overlap_once_its_run_is_over() {
    let mut scene = Scene::new(1);
    let [(periodic, _), _] = launchers("v1");
    scene.apply(periodic);
    scene.wait(secs(60));
    scene.start_all();
    scene.store.remove(Kind::Job, &Key::new("default", "web-60"));
    scene.set_phase("n1", drover_api::NodePhase::Down);
    scene.wait(secs(60));
    assert_eq!((scene.pods().len(), scene.store.all::<Job>().len()), (1, 2));
}

#[test]
fn a_run_that_a_purge_left_behind_prohibits_overlap_until_it_is_stopped() {
    let mut scene = Scene::new(1);
    let [(periodic, _), _] = launchers("v1");
    scene.apply(periodic);
    scene.wait(secs(60));
    scene
        .store
        .edit(&Key::new("default", "web-60"), |run: &mut Job| run.metadata.owner_references = None)
        .unwrap();
    scene.wait(secs(60));
    assert_eq!(scene.store.all::<Job>().len(), 2);

    scene.store.edit_spec(&Key::new("default", "web-60"), |run: &mut Job| run.spec.suspend = true);
    scene.wait(secs(60));
    assert_eq!(scene.store.all::<Job>().len(), 2, "its pod is still stopping");
    scene.finish_deletions();
    scene.wait(secs(60));
    assert_eq!(scene.store.all::<Job>().len(), 3);
}
