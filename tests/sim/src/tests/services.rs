//! Kubernetes Services over time. The shared invariants check where they send traffic.

use drover_api::{Expose, ServiceRegistration};
use drover_core::object::{Key, Kind};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube_core::ResourceExt;

use crate::Sim;

fn cluster() -> Sim {
    Sim::new(0, 3, secs(40))
}

impl Sim {
    fn register(&mut self, number: usize, fields: &str) {
        let spec = format!("{{service: db, address: 10.9.{}.{}, {fields}}}", number / 200, number % 200);
        let mut registration = ServiceRegistration::new(&format!("db-{number}"), yaml(&spec));
        registration.metadata.namespace = Some("default".to_owned());
        self.store.create(registration).unwrap();
    }

    fn service(&self, name: &str) -> Option<Service> {
        self.store.get::<Service>(&Key::new("default", name)).map(|stored| (**stored).clone())
    }

    /// The kinds that are written after `change`, until the cluster is at rest.
    fn writes_after(&mut self, change: impl FnOnce(&mut Self)) -> Vec<Kind> {
        change(self);
        let logged = self.store.log.len();
        self.run(secs(10));
        self.converge();
        let kinds = self.store.log[logged..].iter().map(|change| change.object.kind());
        kinds.filter(|kind| matches!(kind, Kind::Service | Kind::Slice)).collect()
    }
}

#[test]
fn slices_are_bounded_and_one_instances_change_rewrites_one() {
    let mut sim = cluster();
    sim.writes_after(|sim| (0..230).for_each(|number| sim.register(number, "port: 5432")));
    assert_eq!(sim.store.all::<EndpointSlice>().len(), 3);
    assert_eq!(sim.service("db").unwrap().owner_references().len(), 8);

    let key = |number| Key::new("default", &format!("db-{number}"));
    assert_eq!(sim.writes_after(|sim| drop(sim.store.remove(Kind::Registration, &key(150)))), [Kind::Slice]);
    assert_eq!(sim.writes_after(|sim| sim.register(230, "port: 5432")), [Kind::Slice]);
    let move_one =
        |registration: &mut ServiceRegistration| registration.spec.address = "10.8.0.1".parse().unwrap();
    assert_eq!(sim.writes_after(|sim| drop(sim.store.edit_spec(&key(120), move_one))), [Kind::Slice]);
    sim.expect_quiet();
}

#[test]
fn a_shared_service_lasts_as_long_as_anyone_holds_its_name() {
    let mut sim = cluster();
    sim.writes_after(|sim| {
        sim.store.create(job("web", 1, "{}")).unwrap();
        sim.store
            .create(job("next", 1, "{ports: [{name: http, to: 9090}], services: [{name: web, port: http}]}"))
            .unwrap();
    });
    let shared = sim.service("web").unwrap();
    let ports = |service: Service| {
        service.spec.unwrap().ports.unwrap().iter().map(|port| port.port).collect::<Vec<_>>()
    };
    assert_eq!(ports(shared.clone()), [8080, 9090]);

    sim.writes_after(|sim| sim.edit_job("next", |job| job.spec.count = Some(0)));
    sim.writes_after(|sim| drop(sim.store.remove(Kind::Job, &Key::new("default", "web"))));
    assert_eq!(sim.service("web").unwrap().uid(), shared.uid());
    assert_eq!(ports(sim.service("web").unwrap()), [9090]);

    sim.writes_after(|sim| sim.edit_job("next", |job| job.spec.groups[0].services[0].expose = Expose::None));
    assert_eq!((sim.service("web"), sim.condition("next", "Exposed")), (None, String::new()));
}

#[test]
fn a_service_keeps_its_mode_while_anyone_wants_that_and_the_jobs_are_told() {
    let mut sim = cluster();
    let is_headless =
        |sim: &Sim| sim.service("db").unwrap().spec.unwrap().cluster_ip.as_deref() == Some("None");
    sim.writes_after(|sim| {
        drop(sim.store.create(job("db", 1, "{services: [{name: db, port: http, expose: Headless}]}")))
    });
    sim.writes_after(|sim| sim.register(1, "port: 8080"));
    assert!(is_headless(&sim) && sim.condition("db", "Exposed").starts_with("ServiceConflict"));
    sim.expect_quiet();
    sim.writes_after(|sim| drop(sim.store.remove(Kind::Service, &Key::new("default", "db"))));
    assert!(is_headless(&sim));

    sim.writes_after(|sim| {
        sim.edit_job("db", |job| job.spec.groups[0].services[0].expose = Expose::ClusterIp)
    });
    assert!(!is_headless(&sim) && sim.condition("db", "Exposed").starts_with("Exposed"));
}

#[test]
fn a_typo_in_a_job_keeps_its_service() {
    let mut sim = cluster();
    sim.writes_after(|sim| drop(sim.store.create(job("web", 0, "{}"))));
    let before = sim.service("web");
    sim.edit_job("web", |job| job.spec.constraints = yaml("[{attribute: nope, value: x}]"));
    sim.run(secs(10));
    assert!(sim.condition("web", "Ready").starts_with("InvalidSpec"));
    assert_eq!(sim.service("web"), before);
}

#[test]
fn anothers_slice_is_reported_and_ours_go_when_their_service_is_taken_over() {
    let mut sim = cluster();
    let metadata = "{name: extra, namespace: default, labels: {kubernetes.io/service-name: web}}";
    let extra: EndpointSlice = yaml(&format!("{{metadata: {metadata}, addressType: IPv4, endpoints: []}}"));
    sim.store.create(extra).unwrap();
    let foreign = sim.store.all::<EndpointSlice>();
    sim.writes_after(|sim| drop(sim.store.create(job("web", 1, "{}"))));
    assert!(sim.condition("web", "Exposed").starts_with("ServiceClash: the EndpointSlice extra"));

    let disown = |stored: &mut Service| stored.metadata.owner_references = None;
    assert_eq!(
        sim.writes_after(|sim| drop(sim.store.edit(&Key::new("default", "web"), disown))),
        [Kind::Slice]
    );
    assert!(sim.condition("web", "Exposed").starts_with("ServiceClash: the Service web"));
    assert_eq!(sim.store.all::<EndpointSlice>(), foreign);
}

#[test]
fn a_pod_that_a_disruption_budget_keeps_has_its_registration_kept_right() {
    let mut sim = Sim::new(1, 2, secs(40));
    sim.store.create(job("web", 1, "{}")).unwrap();
    sim.converge();
    let registration = sim.store.all::<ServiceRegistration>().remove(0);
    let (key, host) = (Key::of(&registration.metadata), sim.host_of(&sim.store.all::<Pod>()[0]).unwrap());
    sim.store.min_available = 2;
    sim.edit_node(host, |node| node.spec.drain = Some(Default::default()));
    sim.expect_true_reasons();

    sim.store.edit_spec(&key, |stored: &mut ServiceRegistration| stored.spec.port = 1);
    sim.run(secs(1));
    assert_eq!(sim.store.get::<ServiceRegistration>(&key).unwrap().spec, registration.spec);
}
