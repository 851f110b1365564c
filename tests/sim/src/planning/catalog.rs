//! What the catalog holds as pods and nodes change.

use std::collections::BTreeSet;

use drover_api::{Node, NodePhase, ServiceRegistration};
use drover_core::{
    catalog::{Orphans, service},
    object::{Key, Kind},
    time::at,
    writes::{Confirm, Write},
};
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::{
    core::v1::{Pod, Service},
    discovery::v1::EndpointSlice,
};

use crate::{Scene, host::Report};

fn catalog(scene: &Scene) -> String {
    let describe = |it: &ServiceRegistration| {
        let health = it.status.as_ref().and_then(|status| status.health);
        format!("{} {}:{} {:?}", it.spec.service, it.spec.address, it.spec.port, health.unwrap())
    };
    scene.store.all::<ServiceRegistration>().iter().map(|it| describe(it)).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_registration_follows_its_pod_and_node() {
    let mut scene = Scene::new(1);
    scene.apply(job("web", 1, "{}"));
    assert_eq!(catalog(&scene), "");
    scene.report(0, Report::Unready);
    assert_eq!(catalog(&scene), "web 192.0.2.1:8080 Critical");
    scene.report(0, Report::Ready);
    for (phase, expected) in [(NodePhase::Suspect, true), (NodePhase::Down, false), (NodePhase::Ready, true)]
    {
        scene.set_phase("n1", phase);
        scene.settle();
        assert_eq!(catalog(&scene), if expected { "web 192.0.2.1:8080 Passing" } else { "" }, "{phase}");
    }
    scene.report(0, Report::Failed);
    assert_eq!(catalog(&scene), "");
}

#[test]
fn an_outdated_pod_keeps_the_services_of_its_own_version() {
    let mut scene = Scene::new(1);
    scene.apply(job("web", 1, "{}"));
    scene.start_all();
    scene.apply(job("web", 1, "{ports: [{name: tls, static: 443}], services: [{name: web-tls, port: tls}]}"));
    assert_eq!(catalog(&scene), "web 192.0.2.1:8080 Passing");
    scene.start_all();
    scene.wait(secs(10));
    assert_eq!(catalog(&scene), "web-tls 198.19.0.1:443 Passing");
}

#[test]
fn tags_are_interpolated_only_if_the_service_asks() {
    let tags =
        "tags: ['${NOMAD_ALLOC_INDEX}@${node.unique.name}', '${NOMAD_ADDR_http}${meta.absent}', '${1} ${']";
    for (flag, expected) in [
        (true, ["0@n1", "192.0.2.1:8080", "${1} ${"]),
        (false, ["${NOMAD_ALLOC_INDEX}@${node.unique.name}", "${NOMAD_ADDR_http}${meta.absent}", "${1} ${"]),
    ] {
        let mut scene = Scene::new(1);
        scene.apply(job(
            "web",
            1,
            &format!("{{services: [{{name: web, port: http, interpolate: {flag}, {tags}}}]}}"),
        ));
        scene.start_all();
        assert_eq!(scene.store.all::<ServiceRegistration>()[0].spec.tags, expected);

        scene.store.remove(Kind::Node, &Key::global("n1"));
        scene.settle();
        assert_eq!(scene.store.all::<ServiceRegistration>()[0].spec.tags, expected, "with no Node");
    }
}

#[test]
fn a_host_port_that_the_pod_does_not_hold_is_not_registered() {
    let mut scene = Scene::new(1);
    scene.apply(job("web", 1, "{ports: [{name: http, static: 8080}]}"));
    scene.start_all();
    assert_eq!(catalog(&scene), "web 198.19.0.1:8080 Passing");
    scene.store.edit(&Key::of(&scene.pods()[0].metadata), |pod: &mut Pod| {
        let annotations = pod.metadata.annotations.iter_mut().flat_map(|it| it.values_mut());
        annotations.for_each(|record| *record = record.replace(r#""host":8080"#, r#""host":10250"#));
    });
    scene.settle();
    assert_eq!(catalog(&scene), "");
}

#[test]
fn an_orphan_is_critical_at_once_and_collected_after_its_grace_and_a_live_read() {
    let mut scene = Scene::new(1);
    let mut registration = ServiceRegistration::new(
        "r",
        yaml("{service: db, address: '::1', port: 1, podRef: {name: p, uid: old}}"),
    );
    registration.metadata.namespace = Some("default".to_owned());
    scene.store.create(registration).unwrap();
    scene.store.create(yaml::<Pod>("metadata: {name: p, namespace: default}")).unwrap();

    let mut orphans = Orphans::default();
    let mut plan_at =
        |second| orphans.plan(scene.world(), &Key::new("default", "r"), &at(secs(second))).actions.remove(0);
    assert!(matches!((plan_at(10).write, plan_at(14).write), (Write::SetHealth(..), Write::SetHealth(..))));
    let collect = plan_at(15);
    assert!(matches!(
        (collect.write, &collect.confirm[..]),
        (Write::DeleteRegistration(_), [Confirm::PodGone(..)])
    ));
}

/// The ready endpoints of the Service `web`, as `port name>address:port`.
fn routes(scene: &Scene) -> BTreeSet<String> {
    let mut routes = BTreeSet::new();
    for slice in scene.store.all::<EndpointSlice>() {
        let port = &slice.ports.as_ref().unwrap()[0];
        for endpoint in
            slice.endpoints.iter().filter(|it| it.conditions.as_ref().unwrap().ready == Some(true))
        {
            routes.insert(format!(
                "{}>{}:{}",
                port.name.as_ref().unwrap(),
                endpoint.addresses[0],
                port.port.unwrap()
            ));
        }
    }
    routes
}

/// Carries out the plans for the Service `web` one write at a time, always the plan's first, and looks at
/// the scene after each.
fn expose(scene: &mut Scene, check: impl Fn(&Scene)) -> String {
    for _ in 0..50 {
        let plan = service::plan(scene.world(), &Key::new("default", "web"), &[]);
        let Some(action) = plan.actions.first() else { return Vec::from_iter(routes(scene)).join(" ") };
        scene.store.execute(&action.write).unwrap();
        check(scene);
    }
    panic!("the Service does not come to rest");
}

#[test]
fn the_catalog_has_the_host_port_and_the_service_has_the_pods_whatever_address_is_given() {
    let cases = [
        ("static: 80", "", "198.19.0.1:80", "tcp-8080>192.0.2.1:8080"),
        ("static: 80, alsoUDP: true", "", "198.19.0.1:80", "tcp-8080>192.0.2.1:8080 udp-8080>192.0.2.1:8080"),
        ("static: 80, hostNetwork: private", "", "10.9.0.1:80", "tcp-8080>192.0.2.1:8080"),
        ("static: 80", "address: '${meta.public}'", "203.0.113.1:80", "tcp-8080>192.0.2.1:8080"),
        ("", "address: '${meta.public}'", "203.0.113.1:8080", "tcp-8080>192.0.2.1:8080"),
        ("static: 80", "address: 192.0.2.10", "192.0.2.10:80", "tcp-8080>192.0.2.1:8080"),
        ("", "address: 192.0.2.10", "192.0.2.10:8080", "tcp-8080>192.0.2.1:8080"),
    ];
    for (port, service, registered, routed) in cases {
        let mut scene = Scene::new(0);
        scene.add_node("n1", "{}", "{hostNetworks: {private: 10.9.0.1}, meta: {public: 203.0.113.1}}");
        let group = format!(
            "{{ports: [{{name: http, to: 8080, {port}}}], services: [{{name: web, port: http, {service}}}]}}"
        );
        scene.apply(job("web", 1, &group));
        scene.start_all();
        assert_eq!(catalog(&scene), format!("web {registered} Passing"), "{group}");
        assert_eq!(expose(&mut scene, |_| ()), routed, "{group}");
        let ports = scene.store.all::<Service>()[0].spec.clone().unwrap().ports.unwrap();
        assert_eq!(ports.len(), routed.split(' ').count(), "{group}");

        scene.store.remove(Kind::Node, &Key::global("n1"));
        scene.settle();
        assert_eq!(catalog(&scene), format!("web {registered} Passing"), "with no Node: {group}");
    }
}

#[test]
fn an_address_that_cannot_be_registered_is_reported_with_its_remedy() {
    let cases = [
        ("", "address: '${meta.absent}'", "set meta.absent of node n1 to an IP address"),
        ("", "address: '${nope}'", "spec.groups[0].services[0].address: ${nope} is not a known attribute"),
        ("hostNetwork: local", "", "other nodes cannot reach 127.0.0.2"),
        ("hostNetwork: private", "", "10.9.0.1, which is no longer among the hostNetworks of Node n1"),
    ];
    for (port, service, expected) in cases {
        let mut scene = Scene::new(0);
        scene.add_node("n1", "{}", "{hostNetworks: {private: 10.9.0.1, local: 127.0.0.2}}");
        let group = format!(
            "{{ports: [{{name: http, static: 80, {port}}}], services: [{{name: web, port: http, {service}}}]}}"
        );
        scene.apply(job("web", 1, &group));
        scene.start_all();
        scene.store.edit_spec(&Key::global("n1"), |node: &mut Node| {
            node.spec.host_networks.insert("private".to_owned(), "10.9.0.2".parse().unwrap());
        });
        scene.settle();
        assert!(scene.summary("web").contains(expected), "{}", scene.summary("web"));
        assert_eq!(catalog(&scene), "");
    }
}

#[test]
fn slices_that_hold_host_ports_change_over_to_the_pods_without_a_gap() {
    let mut scene = Scene::new(3);
    scene.apply(job("web", 3, "{ports: [{name: http, to: 8080, dynamic: true}]}"));
    scene.start_all();
    let pods = scene.pods();
    for (number, pod) in pods.iter().enumerate() {
        let give_address =
            |pod: &mut Pod| pod.status.as_mut().unwrap().pod_ip = Some(format!("192.0.2.{number}"));
        scene.store.edit(&Key::of(&pod.metadata), give_address);
    }
    for registration in scene.store.all::<ServiceRegistration>() {
        scene.store.edit_spec(&Key::of(&registration.metadata), |it: &mut ServiceRegistration| {
            it.spec.endpoint = None
        });
    }
    assert_eq!(expose(&mut scene, |_| ()).matches("198.19.0.1").count(), 3);

    let registered = catalog(&scene);
    scene.settle();
    let routed = expose(&mut scene, |scene| assert!(routes(scene).len() >= 3, "{:?}", routes(scene)));
    assert_eq!(routed, "tcp-8080>192.0.2.0:8080 tcp-8080>192.0.2.1:8080 tcp-8080>192.0.2.2:8080");
    assert_eq!(catalog(&scene), registered);
    assert!(scene.pods().iter().map(|pod| &pod.metadata.uid).eq(pods.iter().map(|pod| &pod.metadata.uid)));
}
