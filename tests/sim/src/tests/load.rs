//! Jobs that are large enough for the controller to pace itself.

use drover_api::{Job, NodePhase};
use drover_core::object::Kind;
use drover_testkit::{job, millis, secs};
use k8s_openapi::api::{core::v1::Pod, discovery::v1::EndpointSlice};

use crate::Sim;

const NO_SERVICE: &str = "{services: []}";
const SMALL: &str = "{template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1m}}}]}}}";

impl Sim {
    fn with_slow_api(seed: u64) -> Self {
        let mut sim = Self::new(seed, 5, secs(8));
        sim.converge();
        sim.replicas.iter_mut().for_each(|replica| replica.link.delay = millis(200));
        sim
    }

    fn has_pods(&self, count: usize) -> bool {
        self.store.of_kind(Kind::Pod).count() >= count
    }
}

#[test]
fn a_large_job_reports_now_and_then_while_it_starts_and_still_fails_over_at_once() {
    let mut sim = Sim::with_slow_api(0);
    sim.store.create(job("web", 140, NO_SERVICE)).unwrap();
    let took = sim.until_true("every pod exists", secs(5), |sim| sim.has_pods(140));
    let reports = sim.store.log.iter().filter(|change| change.object.kind() == Kind::Job).count() - 1;
    assert!((1..=took.as_secs() + 1).contains(&(reports as u64)), "{reports} reports in {took:?}");
    sim.replicas.iter_mut().for_each(|replica| replica.link.delay = millis(0));
    sim.converge();

    let lost = sim.store.all::<Pod>().iter().filter(|pod| sim.host_of(pod) == Some(0)).count();
    assert!(lost > 0);
    sim.kill(0);
    sim.until_true("it is Down", secs(5), |sim| sim.phase(0) == Some(NodePhase::Down));
    sim.until_true("its pods are replaced", millis(400), |sim| sim.has_pods(140 + lost));
    sim.converge();
}

#[test]
fn statuses_that_gave_way_to_pods_follow_as_soon_as_those_exist() {
    let mut sim = Sim::with_slow_api(1);
    sim.hosts.iter_mut().for_each(|host| host.start_time = Some(secs(60)));
    (0..30).for_each(|number| drop(sim.store.create(job(&format!("j{number}"), 3, NO_SERVICE)).unwrap()));
    sim.until_true("every pod exists", secs(5), |sim| sim.has_pods(90));
    let has_reported = |job: &Job| job.status.as_ref().is_some_and(|status| status.replicas == 3);
    sim.until_true("every Job says so", millis(1200), |sim| {
        sim.store.all().iter().all(|job| has_reported(job))
    });
    let reports = sim.store.log.iter().filter(|change| change.object.kind() == Kind::Job).count() - 30;
    assert!(reports < 60, "{reports} reports");
}

#[test]
fn a_large_job_slows_but_goes_on_while_the_pod_watch_is_behind() {
    let time_to_create = |lag| {
        let mut sim = Sim::with_slow_api(2);
        sim.replicas.iter_mut().for_each(|replica| replica.link.lag = [(Kind::Pod, lag)].into());
        sim.store.create(job("web", 140, NO_SERVICE)).unwrap();
        sim.until_true("every pod exists", secs(10), |sim| sim.has_pods(140))
    };
    let (prompt, behind) = (time_to_create(millis(50)), time_to_create(secs(3)));
    assert!(behind > prompt * 2, "{behind:?} against {prompt:?}");
}

#[test]
fn a_large_service_gets_its_endpoints_while_jobs_still_fill_the_lane() {
    let mut sim = Sim::with_slow_api(3);
    sim.replicas.iter_mut().for_each(|replica| replica.link.delay = millis(50));
    sim.store.create(job("web", 400, SMALL)).unwrap();
    for name in ["second", "third"] {
        let mut other = job(name, 600, SMALL);
        other.spec.groups[0].services.clear();
        sim.store.create(other).unwrap();
    }
    sim.until_true("many are endpoints", secs(60), |sim| {
        sim.store.iter::<EndpointSlice>().map(|slice| slice.endpoints.len()).sum::<usize>() > 128
    });
    // The nodes have room for 550.
    assert!(!sim.has_pods(520), "the endpoints waited for the last pods");
}
