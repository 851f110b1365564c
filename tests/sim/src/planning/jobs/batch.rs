//! Work that runs to an end, on demand or on a schedule.

use drover_api::{Job, JobResult, JobType, Node, NodePhase, labels};
use drover_core::{
    object::{Key, Kind},
    spec::cron::Timetable,
    writes::Write,
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube_core::ResourceExt;

use crate::{Scene, host::Report};

fn typed(type_: JobType, count: u16) -> Job {
    let mut job = job("web", count, "{}");
    job.spec.type_ = type_;
    job
}

#[test]
fn a_finished_instance_does_not_run_again_when_its_pod_and_node_go() {
    let mut scene = Scene::new(2);
    scene.apply(typed(JobType::Batch, 2));
    let key = Key::of(&scene.pods()[0].metadata);
    // It ends and is deleted between two plans.
    scene.store.edit(&key, |pod: &mut Pod| pod.status = Some(crate::host::status(Report::Succeeded)));
    scene.store.delete_pod(&key, true);
    scene.store.remove(Kind::Machine, &Key::global("n1"));
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.status("web").completed), ("1:v1@n2", 1));

    scene.report(0, Report::Succeeded);
    assert_eq!(scene.status("web").result, Some(JobResult::Complete));
}

#[test]
fn a_leader_that_has_not_seen_a_pod_succeed_does_not_run_its_instance_again() {
    let mut scene = Scene::new(1);
    scene.apply(typed(JobType::Batch, 1));
    let key = Key::of(&scene.pods()[0].metadata);
    let succeeded =
        scene.store.edit(&key, |pod: &mut Pod| pod.status = Some(crate::host::status(Report::Succeeded)));
    // This leader knows of the pod only from the Job's status.
    scene.store.remove(Kind::Pod, &key);
    scene.restart_controller();
    let actions = scene.plan(&Key::new("default", "web")).actions;
    let create = actions.iter().find(|action| matches!(action.write, Write::CreatePod(_))).unwrap();
    let read = create.confirm.iter().find(|confirm| confirm.target().key == key).unwrap();
    assert!(read.holds(None));
    assert!(!read.holds(Some(&succeeded.unwrap().view(Default::default()))));
}

#[test]
fn by_default_only_a_finished_job_that_nothing_would_apply_again_is_deleted() {
    const WEEK: u64 = 7 * 24;
    let dispatch =
        |job: &mut Job| (job.spec.dispatch, job.spec.groups) = (Some(yaml("{job: parent}")), Vec::new());
    let unnamed = |job: &mut Job| {
        dispatch(job);
        job.metadata.generate_name = Some("web-".to_owned());
    };
    let orphan = |job: &mut Job| {
        job.annotations_mut().insert(labels::SCHEDULED_FOR.to_owned(), "2026-01-01T00:00:00Z".to_owned());
    };
    let hours_kept = |change: &dyn Fn(&mut Job), end: Report| {
        let (mut scene, mut run) = (Scene::new(1), job("web", 1, "{reschedule: {attempts: 0}}"));
        run.spec.type_ = JobType::Batch;
        let mut parent = run.clone();
        (parent.metadata.name, parent.spec.parameterized) = (Some("parent".to_owned()), Some(yaml("{}")));
        scene.apply(parent);
        change(&mut run);
        scene.apply(run);
        scene.report(0, end);
        (1..WEEK).find(|_| {
            scene.wait(secs(3600));
            scene.store.all::<Job>().len() == 1
        })
    };
    assert_eq!(hours_kept(&|_| {}, Report::Succeeded), None);
    assert_eq!(hours_kept(&|job| job.spec.retention = yaml("{job: 5h}"), Report::Succeeded), Some(5));
    assert_eq!(hours_kept(&dispatch, Report::Succeeded), None);
    assert_eq!(hours_kept(&unnamed, Report::Succeeded), Some(4));
    assert_eq!(hours_kept(&unnamed, Report::Failed), Some(24));
    assert_eq!(hours_kept(&orphan, Report::Succeeded), Some(4));
}

fn lost_batch(reschedule: &str) -> Scene {
    let (mut scene, mut job) = (Scene::new(2), job("web", 1, &format!("{{reschedule: {reschedule}}}")));
    job.spec.type_ = JobType::Batch;
    scene.apply(job);
    scene.start_all();
    scene.set_phase("n1", NodePhase::Down);
    scene.wait(secs(86_400));
    scene
}

#[test]
fn batch_work_on_a_silent_node_starts_again_only_if_it_has_an_attempt_left() {
    assert_eq!(lost_batch("{attempts: 1}").layout(), "0:v1@n1 0:v1@n2");

    let mut scene = lost_batch("{attempts: 0}");
    assert_eq!(scene.layout(), "0:v1@n1");
    assert!(scene.summary("web").contains("has no reschedule attempt left"), "{}", scene.summary("web"));
    scene.set_phase("n1", NodePhase::Ready);
    scene.report(0, Report::Succeeded);
    assert_eq!(scene.status("web").result, Some(JobResult::Complete));
}

#[test]
fn batch_work_with_no_attempt_left_fails_when_its_node_or_its_pod_is_given_up() {
    for is_confirmed_dead in [true, false] {
        let mut scene = lost_batch("{attempts: 0}");
        if is_confirmed_dead {
            scene.set_node_status("n1", yaml("{phase: Down, confirmedDead: true}"));
        } else {
            scene.store.delete_pod(&Key::of(&scene.pods()[0].metadata), true);
        }
        scene.wait(secs(86_400));
        assert_eq!((scene.layout().as_str(), scene.status("web").result), ("", Some(JobResult::Failed)));
    }
}

#[test]
fn a_batch_instance_is_rescheduled_once_and_then_fails_but_evictions_do_not_count() {
    let mut scene = Scene::new(2);
    scene.apply(typed(JobType::Batch, 1));
    scene.report(0, Report::Refused);
    scene.report(1, Report::Crashed(3));
    scene.finish_deletions();
    scene.wait(secs(4));
    assert!(scene.summary("web").starts_with("BackingOff"), "{}", scene.summary("web"));
    scene.wait(secs(1));
    scene.report(scene.pods().len() - 1, Report::Failed);
    assert!(
        scene
            .summary("web")
            .starts_with("Failed: 0 of 1 instances completed, 1 failed, 0 running; pod web-app-0-")
    );
}

#[test]
fn a_pod_that_is_never_restarted_keeps_its_log_and_its_job_says_how_it_failed() {
    let (mut scene, mut job) =
        (Scene::new(1), job("web", 1, "{restart: {attempts: 0}, reschedule: {attempts: 0}}"));
    job.spec.type_ = JobType::Batch;
    scene.apply(job);
    let key = Key::of(&scene.pods()[0].metadata);
    for phase in ["Running", "Failed"] {
        let container = "{name: main, image: v1, imageID: '', ready: false, restartCount: 0, state: {terminated: {exitCode: 3}}}";
        let status = yaml(&format!("{{phase: {phase}, containerStatuses: [{container}]}}"));
        scene.store.edit(&key, |pod: &mut Pod| pod.status = Some(status));
        scene.wait(secs(1));
    }
    assert_eq!(scene.layout(), "0:v1@n1");
    assert!(
        scene.summary("web").ends_with("on node n1: container main exited with code 3"),
        "{}",
        scene.summary("web")
    );
}

#[test]
fn a_system_job_counts_pods_on_closed_nodes_and_says_why_it_has_none() {
    let mut scene = Scene::new(1);
    scene.apply(typed(JobType::System, 1));
    scene.start_all();
    scene.wait(secs(10));
    scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| node.spec.eligible = false);
    scene.settle();
    assert_eq!(scene.summary("web"), "Running: 1 of 1 instances ready, 1 up to date");

    for type_ in [JobType::System, JobType::SysBatch] {
        let (mut scene, mut job) =
            (Scene::new(1), job("web", 1, "{constraints: [{attribute: meta.rack, value: r9}]}"));
        job.spec.type_ = type_;
        scene.apply(job);
        assert!(
            scene.summary("web").ends_with("no node fits: 1 ruled out by meta.rack = r9 (n1)"),
            "{}",
            scene.summary("web")
        );
    }
}

#[test]
fn a_system_job_follows_nodes_and_is_not_moved_off_a_dead_one() {
    let mut scene = Scene::new(2);
    scene.apply(typed(JobType::System, 1));
    scene.start_all();
    scene.set_phase("n1", NodePhase::Down);
    scene.add_node("n3", "{}", "{}");
    scene.add_node("n4", "{}", "{eligible: false}");
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.status("web").desired), ("0:v1@n1 1:v1@n2 2:v1@n3", 2));
}

#[test]
fn a_sysbatch_job_that_has_finished_does_not_start_again_for_a_new_node() {
    let mut scene = Scene::new(1);
    scene.apply(typed(JobType::SysBatch, 1));
    scene.report(0, Report::Succeeded);
    scene.add_node("n2", "{}", "{}");
    scene.settle();
    assert_eq!((scene.layout().as_str(), scene.status("web").result), ("0:v1@n1", Some(JobResult::Complete)));
}

fn periodic(settings: &str) -> Scene {
    let (mut scene, mut job) = (Scene::new(1), typed(JobType::Batch, 1));
    job.spec.periodic = Some(yaml(settings));
    scene.apply(job);
    scene
}

fn runs(scene: &Scene) -> Vec<String> {
    scene.store.all::<Job>().iter().map(|job| job.name_any()).filter(|name| name != "web").collect()
}

#[test]
fn missed_times_are_made_up_for_once() {
    let mut scene = periodic("{crons: ['* * * * *']}");
    scene.wait(secs(60));
    scene.wait(secs(605));
    assert_eq!(runs(&scene), ["web-60", "web-660"]);
}

#[test]
fn a_run_that_is_asked_for_is_launched_once() {
    let mut scene = periodic("{crons: ['* * * * *'], completedHistory: 0}");
    scene.wait(secs(20));
    super::annotate(&mut scene, labels::LAUNCH, "1970-01-01T00:00:20Z");
    assert_eq!(runs(&scene), ["web-20"]);
    scene.report(0, Report::Succeeded);
    scene.restart_controller();
    scene.wait(secs(40));
    assert_eq!(runs(&scene), ["web-60"]);
}

#[test]
fn a_time_that_would_overlap_is_skipped_and_history_is_bounded() {
    let mut scene = periodic("{crons: ['* * * * *'], prohibitOverlap: true, completedHistory: 0}");
    scene.wait(secs(60));
    scene.wait(secs(60));
    assert_eq!(runs(&scene), ["web-60"]);
    scene.report(0, Report::Succeeded);
    assert_eq!(runs(&scene), [""; 0]);
    scene.wait(secs(60));
    assert_eq!(runs(&scene), ["web-180"]);
}

#[test]
fn a_fixed_time_runs_once_on_the_days_that_the_clocks_change() {
    let times = |cron: &str, from: &str| {
        let timetable =
            Timetable::new(&yaml(&format!("{{crons: ['{cron}'], timeZone: Europe/Oslo}}"))).unwrap();
        let next = |time: &Timestamp| timetable.first_after(*time);
        std::iter::successors(next(&from.parse().unwrap()), next)
            .take(2)
            .map(|it| it.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(times("30 2 * * *", "2026-03-29T00:00:00Z"), ["2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]);
    assert_eq!(times("30 2 * * *", "2026-10-25T00:00:00Z"), ["2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"]);
    // The sixth field is the year.
    assert_eq!(
        times("*/5 * * * * 2027", "2026-06-01T00:00:00Z"),
        ["2026-12-31T23:00:00Z", "2026-12-31T23:05:00Z"]
    );
}

#[test]
fn work_that_has_not_run_is_not_complete() {
    let mut scene = Scene::new(2);
    scene.apply(typed(JobType::Batch, 0));
    assert_eq!(scene.status("web").result, None);

    let mut scene = Scene::new(2);
    scene.apply(typed(JobType::SysBatch, 1));
    scene.set_phase("n2", NodePhase::Down);
    scene.report(0, Report::Succeeded);
    assert!(scene.summary("web").starts_with("WaitingForNode"));
}
