//! Ports, and the variables that tell a workload who and where it is.

use std::collections::{BTreeMap, BTreeSet};

use drover::api::Protocol;
use drover_lab::Lab;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    harness::{Cluster, Manifest, user::homes},
    invariants::node_of,
};

const PORTS: &str = "
ports:
  - {name: http, to: 8080}
  - {name: admin, to: 9000, dynamic: true, alsoUDP: true}
  - {name: log, static: 25514, protocol: UDP}
services: [{name: web, port: http}, {name: admin, port: admin}, {name: log, port: log}]
";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn ports_are_published_registered_and_told_to_the_workload() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let _leader = cluster.leader("a", &[]).await;
    for node in ["n1", "n2"] {
        cluster.configure_node(node, "datacenter: edge, reservedPorts: '0-25511,25515-29999'").await;
    }
    let own = "env: [{name: LISTEN, value: ':$(NOMAD_PORT_http)'}]";
    cluster.submit(Manifest::service("web", 2).group(PORTS).container(own)).await;
    let pods = cluster.until_rolled_out("web").await;
    assert_eq!(homes(&pods), ["n1", "n2"]);

    for (index, pod) in pods.iter().enumerate() {
        let pod_ip = pod.status.as_ref().unwrap().pod_ip.clone().unwrap();
        let node_ip = cluster.node(node_of(pod)).host_address().to_string();
        let published = host_ports(pod);
        let admin = published[&9000];
        assert!((25512..=25514).contains(&admin), "{admin} is reserved or out of range");
        assert_eq!(published, [(9000, admin), (25514, 25514)].into());

        for (service, expected) in [
            ("web", (pod_ip.clone(), 8080, Protocol::Tcp)),
            ("admin", (node_ip.clone(), admin, Protocol::Tcp)),
            ("log", (node_ip.clone(), 25514, Protocol::Udp)),
        ] {
            let all = cluster.registrations(service).await;
            let spec = &all
                .iter()
                .find(|registration| registration.spec.pod_ref.as_ref().unwrap().uid == pod.uid())
                .unwrap()
                .spec;
            assert_eq!((spec.address.to_string(), i32::from(spec.port), spec.protocol), expected);
        }

        let env = environment(pod);
        for (name, value) in [
            ("NOMAD_JOB_NAME", "web"),
            ("NOMAD_GROUP_NAME", "app"),
            ("NOMAD_TASK_NAME", "main"),
            ("NOMAD_NAMESPACE", "default"),
            ("NOMAD_DC", "edge"),
            ("NOMAD_ALLOC_INDEX", &index.to_string()),
            ("NOMAD_ALLOC_NAME", &format!("web.app[{index}]")),
            ("NOMAD_PORT_http", "8080"),
            ("NOMAD_ADDR_http", &format!("{pod_ip}:8080")),
            ("NOMAD_PORT_admin", "9000"),
            ("NOMAD_HOST_PORT_admin", &admin.to_string()),
            ("NOMAD_IP_admin", &node_ip),
            ("NOMAD_ADDR_admin", &format!("{node_ip}:{admin}")),
            ("NOMAD_PORT_log", "25514"),
            ("LISTEN", ":8080"),
        ] {
            assert_eq!(env.get(name).map(String::as_str), Some(value), "{name}");
        }
    }
    assert_ne!(environment(&pods[0])["NOMAD_ALLOC_ID"], environment(&pods[1])["NOMAD_ALLOC_ID"]);

    // Three ports are left on n1 beside what the first Job holds.
    cluster.configure_node("n1", "reservedPorts: '20003-65535'").await;
    let dynamic = Manifest::service("api", 4).group("ports: [{name: http, dynamic: true}]");
    cluster.submit(dynamic.pod("nodeName: n1")).await;
    cluster.until_job_says("api", "Unplaceable", &["dynamic ports"]).await;
    cluster.settle().await;
    let given: BTreeSet<_> = cluster.pods("api").await.iter().flat_map(|pod| host_ports(pod)).collect();
    assert_eq!(given, [(20000, 20000), (20001, 20001), (20002, 20002)].into());

    let local = "{name: http, static: 80, hostNetwork: loopback}";
    for (group, expected) in [
        ("ports: [{name: http, to: 53, protocol: UDP, alsoUDP: true}]", "alsoUDP adds UDP to a TCP port"),
        (
            "ports: [{name: http, static: 53, alsoUDP: true}, {name: u, static: 53, protocol: UDP}]",
            "same static",
        ),
        ("ports: [{name: http, to: 53, alsoUDP: true}, {name: u, to: 53, protocol: UDP}]", "same `to`"),
        ("ports: [{name: http, to: 80, hostNetwork: private}]", "needs `static` or `dynamic: true`"),
        (&format!("ports: [{local}]"), "a loopback address cannot be registered"),
        ("services: [{name: web, port: http, address: db.example.test}]", "must be an IP address"),
        ("services: [{name: web, port: http, address: 127.0.0.1}]", "must be an IP address"),
        ("services: [{name: web, port: http, address: 192.0.2.10}]", "needs expose: None"),
    ] {
        let refusal = cluster.apply(&Manifest::service("bad", 1).group(group).to_string()).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(expected), "{group}: {refusal:#}");
    }
    let range = r#"{"spec": {"hostNetworks": {"private": "10.0.0.0/8"}}}"#;
    let refusal = cluster.kubectl(&["patch", "dnode/n1", "--type=merge", "-p", range]).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("not a range"), "{refusal:#}");
}

/// The host port of each container port that has one.
fn host_ports(pod: &Pod) -> BTreeMap<i32, i32> {
    let ports = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .flat_map(|container| container.ports.iter().flatten());
    ports.filter_map(|port| Some((port.container_port, port.host_port?))).collect()
}

/// The first container's variables, resolved as a kubelet does it: each may refer to those before it.
fn environment(pod: &Pod) -> BTreeMap<String, String> {
    let json = serde_json::to_value(pod).unwrap();
    let mut env = BTreeMap::<String, String>::new();
    for variable in pod.spec.as_ref().unwrap().containers[0].env.iter().flatten() {
        let value = match variable.value_from.as_ref().and_then(|source| source.field_ref.as_ref()) {
            Some(field) => {
                let value = field.field_path.split('.').fold(&json, |part, key| &part[key]);
                value.as_str().unwrap_or_default().to_owned()
            }
            None => env.iter().fold(variable.value.clone().unwrap_or_default(), |text, (name, value)| {
                text.replace(&format!("$({name})"), value)
            }),
        };
        env.insert(variable.name.clone(), value);
    }
    env
}
