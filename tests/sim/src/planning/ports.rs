//! Host ports, as pods are given them.

use drover_api::Node;
use drover_core::object::Key;
use drover_testkit::job;
use k8s_openapi::api::core::v1::PodSpec;

use crate::Scene;

fn spec_of_first_pod(scene: &Scene) -> PodSpec {
    scene.pods()[0].spec.clone().unwrap()
}

fn published(spec: &PodSpec) -> Vec<String> {
    let ports = spec.containers[0].ports.iter().flatten();
    let describe = |port: &k8s_openapi::api::core::v1::ContainerPort| {
        let address = port.host_ip.as_deref().unwrap_or("*");
        format!("{address}:{}/{}", port.host_port.unwrap(), port.protocol.as_ref().unwrap())
    };
    ports.map(describe).collect()
}

#[test]
fn a_port_with_udp_takes_its_number_for_both_protocols() {
    let mut scene = Scene::new(1);
    scene.settings.dynamic_ports = "20000-20001".parse().unwrap();
    scene.apply(job("udp", 1, "{ports: [{name: http, static: 20000, protocol: UDP}]}"));
    scene.apply(job("fixed", 1, "{ports: [{name: http, static: 20000, alsoUDP: true}]}"));
    assert!(scene.summary("fixed").contains("host port 20000/UDP taken"), "{}", scene.summary("fixed"));

    scene.apply(job("both", 2, "{ports: [{name: http, dynamic: true, alsoUDP: true}]}"));
    assert!(scene.summary("both").contains("out of dynamic ports"), "{}", scene.summary("both"));
    assert_eq!(published(scene.pods()[1].spec.as_ref().unwrap()), ["*:20001/TCP", "*:20001/UDP"]);
}

#[test]
fn a_port_on_a_host_network_opens_only_there_and_only_nodes_with_the_network_fit() {
    let mut scene = Scene::new(2);
    let set_networks = |scene: &mut Scene, node: &str, networks: &str| {
        let edit = |node: &mut Node| node.spec.host_networks = drover_testkit::yaml(networks);
        scene.store.edit_spec(&Key::global(node), edit);
        scene.settle();
    };
    let ports =
        "[{name: http, static: 80, hostNetwork: private}, {name: db, static: 81, hostNetwork: loopback}]";
    scene.apply(job("web", 1, &format!("{{ports: {ports}}}")));
    let reason = "2 without the host network private, which a Node gets in spec.hostNetworks (n1, n2)";
    assert!(scene.summary("web").ends_with(reason), "{}", scene.summary("web"));

    set_networks(&mut scene, "n2", "{private: 'fd00::2'}");
    let spec = spec_of_first_pod(&scene);
    assert_eq!(published(&spec), ["127.0.0.1:81/TCP", "fd00::2:80/TCP"]);
    let variable =
        |name: &str| spec.containers[0].env.iter().flatten().find(|it| it.name == name)?.value.clone();
    assert_eq!(variable("NOMAD_IP_http").unwrap(), "fd00::2");
    assert_eq!(variable("NOMAD_ADDR_http").unwrap(), "[$(NOMAD_IP_http)]:80");
    assert_eq!(spec.dns_policy, None);

    scene.start_all();
    set_networks(&mut scene, "n1", "{private: 10.9.0.1}");
    set_networks(&mut scene, "n2", "{}");
    assert_eq!(scene.layout(), "0:v1@n2 0:v1@n1", "it leaves a node that has lost the network");
}

#[test]
fn a_pod_on_the_hosts_network_resolves_services_and_is_probed_where_it_is_told_to_listen() {
    for (given, expected) in [("", "ClusterFirstWithHostNet"), ("dnsPolicy: Default", "Default")] {
        let mut scene = Scene::new(1);
        let container =
            "{name: main, readinessProbe: {httpGet: {port: http}}, livenessProbe: {tcpSocket: {port: 80}}}";
        let template = format!("{{spec: {{containers: [{container}], hostNetwork: true, {given}}}}}");
        let port = "{name: http, static: 80, hostNetwork: loopback}";
        scene.apply(job("web", 1, &format!("{{ports: [{port}], services: [], template: {template}}}")));
        let mut spec = spec_of_first_pod(&scene);
        assert_eq!(spec.dns_policy.as_deref(), Some(expected));
        let main = spec.containers.remove(0);
        assert_eq!(main.readiness_probe.unwrap().http_get.unwrap().host.unwrap(), "127.0.0.1");
        assert_eq!(main.liveness_probe.unwrap().tcp_socket.unwrap().host.unwrap(), "127.0.0.1");
    }
}
