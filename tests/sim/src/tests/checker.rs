//! Breaks each invariant on purpose, in a cluster that was sound, and expects the checker to name it.

use std::sync::Arc;

use drover_api::{GroupStatus, Job, JobType, NodePhase, ServiceRegistration, labels};
use drover_core::object::{Key, Kind};
use drover_invariants::{
    self as invariants, Disturbance, FOREIGN, Invariant, Snapshot, Unknown, Violation, node_of,
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};
use kube_core::ResourceExt;

use crate::{
    Sim,
    host::{BROKEN_IMAGE, FINITE_IMAGE, Report, status},
    store::FORBIDDEN_IMAGE,
    workloads::workload,
};

/// Three nodes on which the Job has come to rest.
fn running(job: Job) -> Sim {
    let mut sim = Sim::new(0, 3, secs(40));
    sim.fence = true;
    sim.store.create(job).unwrap();
    sim.converge();
    sim.run(secs(15));
    sim
}

/// The same, with the controller gone, so that the test can write in its place.
fn abandoned(job: Job) -> Sim {
    let mut sim = running(job);
    (0..2).for_each(|replica| sim.crash(replica));
    sim
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(result: Result<T, Violation>, invariant: Invariant) {
    let violation = result.unwrap_err();
    assert_eq!(violation.invariant, invariant, "{violation}");
}

impl Sim {
    fn the_job(&self) -> Arc<Job> {
        self.store.all::<Job>().remove(0)
    }

    /// The first pod of this index.
    fn pod(&self, index: u16) -> Pod {
        let mut pods = self.store.iter::<Pod>();
        Pod::clone(pods.find(|pod| pod.labels()[labels::INDEX] == index.to_string()).unwrap())
    }

    /// Changes the spec, and has the status claim to describe it.
    fn edit_observed(&mut self, change: impl FnOnce(&mut Job)) {
        self.store.edit_spec(&Key::of(&self.the_job().metadata), |job: &mut Job| {
            change(job);
            job.status.as_mut().unwrap().observed_generation += 1;
        });
    }

    fn edit_status(&mut self, change: impl FnOnce(&mut GroupStatus)) {
        self.store.edit(&Key::of(&self.the_job().metadata), |job: &mut Job| {
            change(&mut job.status.as_mut().unwrap().groups[0])
        });
    }

    fn claim_to_wait(&mut self, reason: &str, message: &str) {
        self.edit_status(|status| {
            status.waiting = yaml(&format!("[{{reason: {reason}, message: '{message}'}}]"))
        });
    }

    /// Creates a later attempt of the pod's instance, which has not started.
    fn create_successor(&mut self, old: &Pod, attempt: u32, change: impl FnOnce(&mut Pod)) {
        let mut pod = Pod { status: None, ..old.clone() };
        pod.metadata.name = Some(format!("{}{attempt}", old.name_any()));
        let record = pod.annotations_mut().get_mut(labels::INSTANCE).unwrap();
        *record = record.replace(r#""attempt":0"#, &format!(r#""attempt":{attempt}"#));
        change(&mut pod);
        self.store.create(pod).unwrap();
    }

    /// Leaves the instance with no trace but the status.
    fn lose_instance(&mut self, index: u16) {
        let pod = self.pod(index);
        self.delete_by_hand(&pod, true);
        self.withdraw(&pod);
        self.edit_status(|status| status.ready -= 1);
    }

    fn withdraw(&mut self, pod: &Pod) {
        for registration in self.store.all::<ServiceRegistration>() {
            if registration.spec.pod_ref.as_ref().unwrap().name == pod.name_any() {
                self.store.remove(Kind::Registration, &Key::of(&registration.metadata));
            }
        }
    }

    fn stop(&mut self, index: u16) {
        self.store.delete_pod(&Key::of(&self.pod(index).metadata), false);
    }

    fn another_node(&self, pod: &Pod) -> String {
        self.hosts.iter().find(|host| host.name != node_of(pod)).unwrap().name.clone()
    }

    /// The damage must pass the checks that hold at every moment.
    #[track_caller]
    fn assert_unsettled(&mut self, invariant: Invariant) {
        self.check().unwrap();
        assert_names(self.settled(), invariant);
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            jobs: self.store.all(),
            nodes: self.store.all(),
            pods: self.store.all(),
            ..Snapshot::default()
        }
    }
}

fn move_to(pod: &mut Pod, node: &str) {
    pod.spec.as_mut().unwrap().node_name = Some(node.to_owned());
}

#[test]
fn two_pods_of_one_attempt() {
    let mut sim = abandoned(job("web", 1, "{}"));
    sim.create_successor(&sim.pod(0), 0, |_| {});
    assert_names(invariants::state(&sim.snapshot()), Invariant::OnePodPerAttempt);
    assert_names(sim.check(), Invariant::OnePodPerAttempt);
}

#[test]
fn two_dispatches_of_one_key() {
    let mut sim = abandoned(job("web", 1, "{}"));
    let mut dispatch = Job::clone(&sim.the_job());
    dispatch.spec = yaml("{type: Batch, dispatch: {job: report, idempotencyKey: k}}");
    for name in ["first", "second"] {
        sim.check().unwrap();
        dispatch.metadata.name = Some(name.to_owned());
        sim.store.create(dispatch.clone()).unwrap();
    }
    assert_names(sim.check(), Invariant::DispatchedOnce);
}

#[test]
fn an_at_most_one_instance_on_two_nodes() {
    let mut sim = abandoned(workload("solo", 1));
    sim.history.container_started(&sim.another_node(&sim.pod(0)), "solo-app-0-other");
    assert_names(sim.check(), Invariant::AtMostOne);
}

#[test]
fn a_second_writer() {
    let mut sim = abandoned(workload("db", 1));
    sim.history.container_started(node_of(&sim.pod(0)), "db-app-0-other");
    assert_names(sim.check(), Invariant::OneWriter);
}

#[test]
fn a_pod_away_from_its_data() {
    let mut sim = abandoned(workload("db", 1));
    let elsewhere = sim.another_node(&sim.pod(0));
    sim.create_successor(&sim.pod(0), 1, |pod| move_to(pod, &elsewhere));
    assert_names(sim.check(), Invariant::StaysWithData);
}

#[test]
fn an_attempt_that_is_forgotten() {
    let mut sim = abandoned(job("web", 1, "{}"));
    let before = sim.snapshot();
    sim.edit_status(|status| status.attempts.clear());
    assert_names(invariants::change(&before, &sim.snapshot()), Invariant::AttemptsOnlyRise);
    assert_names(sim.check(), Invariant::AttemptsOnlyRise);
}

#[test]
fn finished_work_that_is_forgotten() {
    let mut batch = job("work", 1, "{services: []}");
    batch.spec.type_ = JobType::Batch;
    batch.spec.groups[0].template.spec.containers[0].image = Some(FINITE_IMAGE.to_owned());
    let mut sim = abandoned(batch);
    sim.edit_status(|status| status.outcomes.as_mut().unwrap().completed = Default::default());
    assert_names(sim.check(), Invariant::FinishedStaysFinished);
}

#[test]
fn a_home_that_is_forgotten() {
    let mut sim = abandoned(workload("db", 1));
    sim.edit_status(|status| status.homes.clear());
    assert_names(sim.check(), Invariant::HomeIsKept);
}

#[test]
fn a_foreign_pod_that_is_deleted() {
    let mut sim = abandoned(job("web", 0, "{}"));
    let pod: Pod =
        yaml(&format!("metadata: {{name: theirs, namespace: default, labels: {{{FOREIGN}: 'yes'}}}}"));
    sim.store.create(pod).unwrap();
    sim.check().unwrap();
    sim.store.delete_pod(&Key::new("default", "theirs"), false);
    assert_names(sim.check(), Invariant::ForeignUntouched);
}

#[test]
fn work_that_is_disturbed() {
    let damages: [fn(&mut Sim); 3] = [
        |sim| sim.stop(0),
        |sim| sim.withdraw(&sim.pod(0)),
        |sim| sim.edit_node(2, |node| node.status.as_mut().unwrap().phase = Some(NodePhase::Down)),
    ];
    for damage in damages {
        let mut sim = abandoned(job("web", 1, "{}"));
        let snapshot = |sim: &Sim| Snapshot { registrations: sim.store.all(), ..sim.snapshot() };
        let before = snapshot(&sim);
        sim.allow(Disturbance::None);
        damage(&mut sim);
        assert_names(invariants::undisturbed(&before, &snapshot(&sim)), Invariant::Undisturbed);
        assert_names(sim.check(), Invariant::Undisturbed);
    }
}

#[test]
fn an_original_or_a_consumer_stopped_by_a_blip() {
    let mut sim = abandoned(job("web", 2, "{}"));
    sim.allow(Disturbance::Provisional);
    sim.create_successor(&sim.pod(0), 1, make_spare);
    sim.check().unwrap();
    sim.stop(1);
    assert_names(sim.check(), Invariant::BlipEndsNothing);
}

#[test]
fn a_service_emptied_or_halved_on_fast_evidence() {
    for (count, withheld) in [(1, 1), (3, 2)] {
        let mut sim = abandoned(job("web", count, "{}"));
        sim.allow(Disturbance::Provisional);
        for registration in &sim.store.all::<ServiceRegistration>()[..withheld] {
            sim.check().unwrap();
            let node = Key::global(registration.spec.node_name.as_ref().unwrap());
            sim.store.edit(&node, |node: &mut drover_api::Node| {
                node.status.as_mut().unwrap().conditions[0].reason = "HostSilent".to_owned()
            });
            sim.store.edit(&Key::of(&registration.metadata), |registration: &mut ServiceRegistration| {
                registration.status = Some(yaml("{health: Critical, provisional: Withheld}"))
            });
        }
        assert_names(sim.check(), Invariant::ServiceKeepsInstances);
    }
}

#[test]
fn a_spare_for_an_instance_that_must_be_alone() {
    for job in [job("web", 1, "{}"), workload("solo", 2), workload("db", 2), workload("shard", 2)] {
        let mut sim = abandoned(job);
        sim.create_successor(&sim.pod(0), 1, make_spare);
        assert_names(sim.check(), Invariant::SpareIsAllowed);
    }
}

#[test]
fn a_spare_that_is_left_over() {
    let mut sim = abandoned(job("web", 2, "{}"));
    sim.create_successor(&sim.pod(0), 1, make_spare);
    sim.assert_unsettled(Invariant::NoSpareLeft);
}

fn make_spare(pod: &mut Pod) {
    pod.labels_mut().insert(labels::SPARE.to_owned(), "true".to_owned());
}

#[test]
fn more_instances_stopped_than_max_parallel() {
    let mut sim = abandoned(job("web", 2, "{update: {order: StopFirst}}"));
    sim.set_image("web", "v2");
    sim.stop(0);
    sim.check().unwrap();
    sim.stop(1);
    assert_names(sim.check(), Invariant::MaxParallel);
}

#[test]
fn more_instances_started_beside_their_old_pods_than_max_parallel() {
    let mut sim = abandoned(job("web", 3, "{update: {maxParallel: 2}}"));
    sim.set_image("web", "v2");
    for index in 0..3 {
        sim.check().unwrap();
        sim.create_successor(&sim.pod(index), 1, |_| {});
    }
    assert_names(sim.check(), Invariant::GroupBudget);
}

#[test]
fn an_update_beside_an_instance_that_is_down_until_its_healthy_deadline() {
    for (down_for, is_allowed) in [(5, false), (300, true)] {
        let mut sim = abandoned(job("web", 2, "{}"));
        sim.lose_instance(0);
        sim.run(secs(down_for));
        sim.set_image("web", "v2");
        sim.edit_status(|status| status.taken_down = yaml("{indexes: '1'}"));
        let broken = sim.check().err().map(|violation| violation.invariant);
        assert_eq!(broken, (!is_allowed).then_some(Invariant::GroupBudget));
    }
}

#[test]
fn a_version_that_spreads_after_it_has_failed_or_before_it_is_promoted() {
    for (group, image) in
        [("{update: {healthyDeadline: 20s}}", BROKEN_IMAGE), ("{update: {canary: 1}}", "v2")]
    {
        let mut sim = running(job("web", 2, group));
        sim.set_image("web", image);
        sim.run(secs(90));
        let has_image = |pod: &&Pod| pod.spec.as_ref().unwrap().containers[0].image.as_deref() == Some(image);
        let mut copy = sim.live_pods("web").find(has_image).unwrap().clone();
        copy.metadata.name = Some("web-app-2-copy".to_owned());
        copy.labels_mut().insert(labels::INDEX.to_owned(), "2".to_owned());
        sim.store.create(Pod { status: None, ..copy }).unwrap();
        assert_names(sim.check(), Invariant::HeldVersion);
    }
}

#[test]
fn a_stop_before_the_shutdown_delay_is_over() {
    for (waited, is_allowed) in [(None, false), (Some(2), false), (Some(3), true)] {
        let mut sim = abandoned(job("web", 1, "{shutdownDelay: 3s}"));
        if let Some(waited) = waited {
            sim.withdraw(&sim.pod(0));
            sim.run(secs(waited));
        }
        sim.stop(0);
        let broken = sim.check().err().map(|violation| violation.invariant);
        assert_eq!(broken, (!is_allowed).then_some(Invariant::ShutdownDelay), "{waited:?}");
    }
}

#[test]
fn a_pod_on_a_node_without_room() {
    let mut sim = abandoned(job("web", 1, "{}"));
    sim.create_successor(&sim.pod(0), 1, |pod| {
        pod.spec.as_mut().unwrap().containers[0].resources = Some(yaml("requests: {cpu: 3950m}"));
    });
    assert_names(sim.check(), Invariant::Room);
}

#[test]
fn a_host_port_that_is_given_twice() {
    let mut sim = abandoned(workload("edge", 1));
    sim.create_successor(&sim.pod(0), 1, |_| {});
    assert_names(sim.check(), Invariant::HostPorts);
}

#[test]
fn a_status_that_is_out_of_date_or_miscounts() {
    let damages: [fn(&mut Sim); 2] =
        [|sim| sim.edit_job("web", |_| {}), |sim| sim.edit_status(|status| status.ready += 1)];
    for damage in damages {
        let mut sim = abandoned(job("web", 1, "{}"));
        damage(&mut sim);
        sim.assert_unsettled(Invariant::StatusIsTrue);
    }
}

#[test]
fn an_instance_that_is_missing_whatever_the_status_desires() {
    for name in ["web", "agent"] {
        let mut sim = abandoned(workload(name, 3));
        sim.lose_instance(1);
        sim.edit_status(|status| status.desired = 2);
        sim.assert_unsettled(Invariant::WantedInstancesRun);
    }
}

#[test]
fn a_node_that_a_sysbatch_job_has_left_out() {
    let mut batch = job("work", 1, "{services: []}");
    batch.spec.type_ = JobType::SysBatch;
    let mut sim = Sim::new(0, 3, secs(40));
    sim.store.create(batch).unwrap();
    sim.expect_true_reasons();
    sim.lose_instance(1);
    sim.assert_unsettled(Invariant::WantedInstancesRun);
}

#[test]
fn a_pod_past_the_count_or_on_a_node_that_a_system_job_rules_out() {
    let mut sim = abandoned(workload("web", 2));
    sim.edit_observed(|job| job.spec.count = Some(1));
    sim.assert_unsettled(Invariant::NoSurplusPods);

    let mut sim = abandoned(workload("agent", 1));
    sim.edit_observed(|job| job.spec.constraints = yaml("[{attribute: node.unique.name, value: n0}]"));
    sim.assert_unsettled(Invariant::NoSurplusPods);
}

#[test]
fn a_pod_that_is_outdated_in_anything_but_its_image() {
    let damages: [fn(&mut Sim); 4] = [
        |sim| sim.edit_observed(|job| job.spec.groups[0].template.spec.containers[0].resources = None),
        |sim| sim.edit_observed(|job| job.spec.meta = yaml("{release: '2'}")),
        |sim| sim.edit_observed(|job| job.spec.restart_requests = yaml("{app: 1}")),
        |sim| {
            let strip = |pod: &mut Pod| pod.spec.as_mut().unwrap().containers[0].resources = None;
            sim.store.edit(&Key::of(&sim.pod(0).metadata), strip);
        },
    ];
    for damage in damages {
        let mut sim = abandoned(job("web", 1, "{}"));
        damage(&mut sim);
        sim.assert_unsettled(Invariant::PodsAreCurrent);
    }
}

#[test]
fn a_pod_that_stays_on_a_node_that_it_must_leave() {
    for spec in ["{drain: {}}", "{meta: {state: bad}}"] {
        let mut sim = abandoned(workload("api", 1));
        sim.edit_node(sim.host_of(&sim.pod(0)).unwrap(), |node| node.spec = yaml(spec));
        sim.assert_unsettled(Invariant::Placement);
    }
}

#[test]
fn a_reason_for_waiting_that_is_not_true() {
    let mut sim = abandoned(job("web", 2, "{}"));
    sim.lose_instance(1);
    for reason in [
        "PodRefused",
        "RegistrationRefused",
        "AtMostOne",
        "Unplaceable",
        "WaitingForVolume",
        "WaitingForNode",
        "Unschedulable",
        "DisruptionBudget",
        "RescheduleLimit",
        "FileMissing",
        "ContainerFailing",
        "SlowStart",
        "Stopping",
    ] {
        sim.claim_to_wait(reason, "instance 0 and 1 more: so it says");
        sim.assert_unsettled(Invariant::WaitingIsTrue);
        if reason != "RegistrationRefused" {
            sim.claim_to_wait(reason, "instance 1: so it says");
            sim.assert_unsettled(Invariant::WaitingIsTrue);
        }
    }
}

#[test]
fn a_true_reason_excuses_only_as_many_instances_as_it_is_given_for() {
    let mut sim = running(workload("edge", 3));
    sim.edit_job("edge", |job| job.spec.count = Some(5));
    sim.expect_true_reasons();
    sim.claim_to_wait("Unplaceable", "instance 3: no node fits");
    sim.assert_unsettled(Invariant::WantedInstancesRun);
}

#[test]
fn a_refusal_is_believed_only_while_pods_are_refused() {
    let mut sim = running(job("web", 2, "{}"));
    sim.store.refuses_pods = true;
    sim.edit_job("web", |job| job.spec.count = Some(3));
    sim.expect_true_reasons();
    sim.store.refuses_pods = false;
    sim.assert_unsettled(Invariant::WaitingIsTrue);
}

#[test]
fn what_the_checker_cannot_judge_is_unknown() {
    let mut sim =
        running(job("web", 0, "{constraints: [{attribute: node.pool, operator: regexp, value: '^x'}]}"));
    sim.edit_job("web", |job| job.spec.count = Some(1));
    sim.run(secs(1));
    assert_eq!(sim.settled().unwrap(), [Unknown::Constraint].into());

    let mut sim = running(job("web", 1, "{}"));
    sim.set_image("web", FORBIDDEN_IMAGE);
    sim.expect_true_reasons();
    let without_dry_runs = invariants::settled(sim.history.cluster(), &Default::default());
    assert_eq!(without_dry_runs.unwrap(), [Unknown::Admission].into());
}

#[test]
fn too_many_failed_pods() {
    let mut sim = abandoned(job("web", 1, "{}"));
    let original = sim.pod(0);
    for attempt in 1..=4 {
        sim.create_successor(&original, attempt, |pod| {
            pod.annotations_mut().insert(labels::FAILURE.to_owned(), "it crashed".to_owned());
            pod.spec.as_mut().unwrap().active_deadline_seconds = Some(1);
            pod.status = Some(status(Report::Failed));
        });
    }
    sim.assert_unsettled(Invariant::FewFailedPods);
}

#[test]
fn a_writer_with_no_home() {
    let mut sim = abandoned(workload("db", 1));
    sim.edit_status(|status| status.homes.clear());
    sim.check().unwrap_err();
    assert_names(sim.settled(), Invariant::HomeIsRecorded);
}

#[test]
fn a_catalog_that_lacks_a_pod_or_has_one_that_does_not_run() {
    let damages: [fn(&mut Sim); 2] =
        [|sim| sim.withdraw(&sim.pod(0)), |sim| sim.kill(sim.host_of(&sim.pod(0)).unwrap())];
    for damage in damages {
        let mut sim = abandoned(job("web", 1, "{}"));
        damage(&mut sim);
        sim.assert_unsettled(Invariant::Catalog);
    }
}

#[test]
fn a_service_that_routes_nowhere() {
    let mut sim = abandoned(job("web", 1, "{}"));
    let slice = Key::of(&sim.store.all::<EndpointSlice>()[0].metadata);
    sim.store.edit(&slice, |slice: &mut EndpointSlice| slice.endpoints.clear());
    sim.assert_unsettled(Invariant::Services);
}
