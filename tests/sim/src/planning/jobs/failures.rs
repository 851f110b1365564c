//! What is left to read after a failure: its pod, its cause and its place in the history.

use drover_api::{DeploymentState, JobType, labels};
use drover_core::{
    object::{Key, Kind, Target},
    time::Moment,
    writes::{Denial, Refusal, Write},
};
use drover_invariants::is_halted;
use drover_testkit::secs;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::{AT_MOST_ONE, annotate, running, step, version};
use crate::{Scene, host::Report};

const CRASHED: &str = "container main exited with code 3";

/// The recorded cause of each pod that is kept.
fn kept(scene: &Scene) -> Vec<String> {
    let pods = scene.store.all::<Pod>();
    pods.iter().filter(|pod| is_halted(pod)).map(|pod| pod.annotations()[labels::FAILURE].clone()).collect()
}

#[test]
fn a_revert_keeps_the_failed_pod_and_says_why_it_failed() {
    for (report, cause) in [(Report::Crashed(1), CRASHED), (Report::Unready, "it runs, and is not ready")] {
        for order in ["StartFirst", "StopFirst"] {
            let group = format!("{{update: {{autoRevert: true, order: {order}}}}}");
            let mut scene = running(1, 1, &group);
            scene.apply(version("v2", 1, &group));
            scene.finish_deletions();
            scene.report(scene.pods().len() - 1, report);
            scene.wait(secs(300));
            (0..2).for_each(|_| step(&mut scene));
            scene.wait(secs(24 * 3600));
            assert_eq!(
                (scene.layout().as_str(), kept(&scene)),
                ("0:v1@n1", vec![cause.to_owned()]),
                "{order}"
            );
            let summary = scene.summary("web");
            assert!(summary.contains(&format!("was not healthy within 5m: {cause}")), "{summary}");
        }
    }
}

#[test]
fn only_the_last_three_failed_pods_are_kept_and_only_for_a_week() {
    for group in ["{}", AT_MOST_ONE] {
        let mut scene = running(2, 1, group);
        for _ in 0..5 {
            scene.report(0, Report::Crashed(3));
            scene.wait(secs(3600));
            step(&mut scene);
        }
        assert_eq!((kept(&scene).len(), scene.store.all::<Pod>().len()), (3, 4), "{group}");
        assert!(scene.summary("web").starts_with("Running"), "{}", scene.summary("web"));
        scene.wait(secs(7 * 24 * 3600));
        assert_eq!(scene.store.all::<Pod>().len(), 1);
    }
}

#[test]
fn every_failed_batch_instance_keeps_its_pod_as_long_as_a_success_would_and_the_last_three_for_longer() {
    for report in [Report::Crashed(4), Report::Failed] {
        let (mut scene, mut job) = (Scene::new(1), version("v1", 5, "{reschedule: {attempts: 0}}"));
        job.spec.type_ = JobType::Batch;
        scene.apply(job);
        for position in (0..5).rev() {
            scene.report(position, report);
        }
        scene.finish_deletions();
        scene.wait(secs(4 * 3600 - 1));
        assert_eq!((scene.status("web").failed, scene.store.all::<Pod>().len()), (5, 5));
        scene.wait(secs(20 * 3600));
        assert_eq!((kept(&scene).len(), scene.store.all::<Pod>().len()), (3, 3));
    }
}

#[test]
fn a_failed_pod_that_may_not_be_changed_or_does_not_stop_is_deleted() {
    for is_refused in [true, false] {
        let mut scene = running(1, 1, AT_MOST_ONE);
        let key = Key::of(&scene.pods()[0].metadata);
        if is_refused {
            let (target, denial) =
                (Target { kind: Kind::Pod, key: key.clone() }, Denial::from_message("denied"));
            scene.refusals.push(Refusal { target, attempt: None, denial, until: Moment::default() });
        }
        scene.report(0, Report::Crashed(3));
        scene.wait(secs(30));
        let is_deleted =
            |scene: &Scene| scene.store.get::<Pod>(&key).unwrap().metadata.deletion_timestamp.is_some();
        assert_eq!(is_deleted(&scene), is_refused);
        scene.wait(secs(90));
        assert!(is_deleted(&scene));
        assert!(
            !scene
                .plan(&Key::new("default", "web"))
                .actions
                .iter()
                .any(|action| matches!(action.write, Write::CreatePod(_)))
        );
    }
}

#[test]
fn each_version_keeps_its_number_and_its_outcome_when_an_old_spec_comes_back() {
    let mut scene = running(1, 1, "{}");
    scene.apply(version("v2", 1, "{}"));
    scene.wait(secs(300));
    for image in ["v1", "v3"] {
        scene.apply(version(image, 1, "{}"));
        (0..2).for_each(|_| step(&mut scene));
    }
    let history = scene.status("web").history;
    let outcomes: Vec<_> = history.iter().map(|past| (past.version, past.deployment.state)).collect();
    assert_eq!(
        outcomes,
        [(3, DeploymentState::Successful), (2, DeploymentState::Failed), (1, DeploymentState::Successful)]
    );
    assert!(history[1].deployment.failure.as_ref().unwrap().contains("was not healthy"));

    annotate(&mut scene, labels::REVERT, "4:1");
    (0..2).for_each(|_| step(&mut scene));
    assert_eq!((scene.layout().as_str(), scene.status("web").running_version), ("0:v1@n1", Some(1)));
}
