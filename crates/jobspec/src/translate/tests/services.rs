//! Each service's name and health.

use super::{job, process, task};

const TCP: &str = "check {;type = \"tcp\";}";

#[test]
fn one_plain_check_for_all_services_is_the_tasks_readiness_probe() {
    job("", &format!("service {{;port = 80;{TCP};}};service {{;name = \"b\";port = 80;{TCP};}}"))
        .has("main/readinessProbe", "{tcpSocket: {port: port-80}, failureThreshold: 1}")
        .has("group/services/0/checks", "null");
}

#[test]
fn any_other_check_counts_for_its_own_service_and_none_is_dropped() {
    let restarting = "check {;type = \"http\";path = \"/up\";interval = \"5s\";check_restart {;limit = 2;grace = \"1m\";};}";
    let http = "httpGet: {path: /up, port: port-80}, periodSeconds: 5";
    job("", &format!("service {{;port = 80;{TCP};{restarting};}}"))
        .has("main/readinessProbe", "null")
        .has("group/services/0/checks/0/probe/tcpSocket", "{port: port-80}")
        .has("group/services/0/checks/1/probe", &format!("{{{http}, failureThreshold: 1}}"))
        .has("main/livenessProbe", &format!("{{{http}, failureThreshold: 2, initialDelaySeconds: 60}}"));
    job("", &format!("service {{;port = 80;{TCP};}};service {{;name = \"b\";port = 81;}}"))
        .has("main/readinessProbe", "null")
        .has("group/services/1/checks", "null");
    task("", &format!("service {{;port = 80;{TCP};check {{;type = \"script\";command = \"ok\";}};}}"), "")
        .has(
            "group/services/0/checks/1",
            "{container: main, probe: {exec: {command: [ok]}, failureThreshold: 1}}",
        );
}

#[test]
fn a_check_keeps_its_method_and_body_or_is_refused() {
    let check = |lines: &str| job("", &format!("service {{;port = 80;check {{;{lines};}};}}"));
    let post = "type = \"http\";method = \"post\";body = \"ping\"";
    check(post).has("group/services/0/checks/0/method", "POST").has("group/services/0/checks/0/body", "ping");
    check(&format!("{post};check_restart {{;limit = 1;}}"))
        .refuses("only one that a kubelet can make", "check");
    check("type = \"grpc\";grpc_use_tls = true").refuses("no TLS", "grpc_use_tls");
}

#[test]
fn a_name_can_stand_for_two_ports_or_hold_the_nodes() {
    job("", "service {;name = \"mq\";port = 80;};service {;name = \"mq\";port = 81;tags = [\"admin\"];}")
        .has(
            "group/services/1",
            "{name: mq-port-81, registerAs: mq, port: port-81, tags: [admin], expose: None}",
        );
    job("", "service {;name = \"m-${node.unique.name}\";port = 80;}").has(
        "group/services",
        "[{name: m-node-unique-name, registerAs: 'm-${node.unique.name}', port: port-80, interpolate: true, expose: None}]",
    );
}

#[test]
fn a_service_with_no_port_is_registered_at_its_nodes_address() {
    let service = "service {;name = \"idle\";tags = [\"route\"];}";
    job("", service).warns("nothing listens on", "idle").has("group/ports", "[{name: drover-unused, to: 65535}]").has(
        "group/services",
        "[{name: idle, port: drover-unused, address: '${attr.unique.network.ip-address}', tags: [route], expose: None}]",
    );
    process("exec", service, "", "").has("group/ports", "[{name: drover-unused, dynamic: true}]");
}
