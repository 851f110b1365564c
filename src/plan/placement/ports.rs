//! Gives an instance its host ports on one node.

use std::collections::BTreeMap;

use super::Rejection;
use crate::{
    api::{NodeSpec, Port, Ranges},
    plan::{
        job::Blueprint,
        world::{AssignedPort, HostPort, Usage},
    },
};

/// Whether the ports that are the same on every node are free on this one.
pub fn check_fixed(blueprint: &Blueprint, usage: &Usage, reserved: &Ranges) -> Result<(), Rejection> {
    for &port in &blueprint.needs.ports {
        if reserved.contains(port.number) {
            return Err(Rejection::PortReserved(port.number));
        }
        if usage.holds(port) {
            return Err(Rejection::PortTaken(port));
        }
    }
    Ok(())
}

/// Dynamic ports are searched from an offset that `seed` picks, so that a port which was just freed is
/// rarely handed to another service while clients still hold the old address.
///
/// A number is taken on all of a node's addresses, even if it is published on only one.
pub fn assign(
    blueprint: &Blueprint,
    usage: &Usage,
    node: &NodeSpec,
    dynamic: &Ranges,
    seed: usize,
) -> Result<BTreeMap<String, AssignedPort>, Rejection> {
    let reserved = &node.reserved_ports.0;
    check_fixed(blueprint, usage, reserved)?;
    let mut taken = blueprint.needs.ports.clone();
    let mut assigned = BTreeMap::new();
    for port in &blueprint.group.ports {
        let mut host = port.static_;
        if port.dynamic {
            let pool = dynamic.without(reserved);
            let offset = seed.checked_rem(pool.len()).unwrap_or(0);
            let mut rotated = pool.iter().skip(offset).chain(pool.iter().take(offset));
            // Without `to` the pod listens on the same number, which must not be one of its other ports.
            let clashes =
                |number| port.to.is_none() && blueprint.group.ports.iter().any(|it| it.to == Some(number));
            let is_free = |candidate: HostPort| !usage.holds(candidate) && !taken.contains(&candidate);
            let free = rotated
                .find(|&number| host_ports(port, number).all(is_free) && !clashes(number))
                .ok_or(Rejection::NoDynamicPort)?;
            taken.extend(host_ports(port, free));
            host = Some(free);
        }
        let host_ip = match &port.host_network {
            Some(name) => Some(node.host_network(name).ok_or_else(|| Rejection::HostNetwork(name.clone()))?),
            None => None,
        };
        if let Some(to) = port.to.or(host) {
            let Port { protocol, also_udp, .. } = *port;
            assigned.insert(port.name.clone(), AssignedPort { to, host, protocol, also_udp, host_ip });
        }
    }
    Ok(assigned)
}

/// What the port takes from a node that publishes it under this number.
fn host_ports(port: &Port, number: u16) -> impl Iterator<Item = HostPort> {
    port.protocol.and_udp(port.also_udp).map(move |protocol| HostPort { number, protocol })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PodSpec;

    use crate::{
        api::Node,
        plan::world::Key,
        testkit::{Scene, job},
    };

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
            let edit = |node: &mut Node| node.spec.host_networks = crate::testkit::yaml(networks);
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
            let container = "{name: main, readinessProbe: {httpGet: {port: http}}, livenessProbe: {tcpSocket: {port: 80}}}";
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
}
