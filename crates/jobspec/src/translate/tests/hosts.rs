//! The names that a task resolves, and its own.

use super::{process, task};

#[test]
fn a_name_of_consuls_dns_is_a_line_of_the_hosts_file() {
    for (given, query, name) in [
        ("pg://me@db.service.consul:5432", "db", "db.service.consul"),
        ("Standby.db.service.eu.consul", "standby.db@eu", "standby.db.service.eu.consul"),
        ("${NOMAD_JOB_NAME}-db.service.consul", "web-db", "web-db.service.consul"),
    ] {
        let line = format!("{{{{ range service \"{query}\" }}}}{{{{ .Address }}}} {name}\n{{{{ end }}}}");
        task("", "", &format!("args = [\"{given}\"]"))
            .has("group/files/0/hosts", "true")
            .has("group/files/0/template", &format!("{line:?}"));
    }
    task("", "", r#"args = ["n1.node.consul"]"#).has(
        "group/files/0/template",
        r#""{{ range nodes }}{{ if eq .Node \"n1\" }}{{ .Address }} n1.node.consul\n{{ end }}{{ end }}""#,
    );
    task("", "service {;port = 80;tags = [\"db.service.consul\"];}", "").has("group/files", "null");
}

#[test]
fn a_name_that_a_hosts_file_cannot_answer_is_refused() {
    for (name, words) in [
        ("${NOMAD_DC}.db.service.consul", "computes a name"),
        ("$NAME.service.consul", "computes a name"),
        ("_db._tcp.service.consul", "for a port"),
        ("near.query.consul", "a prepared query"),
    ] {
        task("", "", &format!("args = [\"{name}\"]")).refuses(words, "task");
    }
    process("raw_exec", "", "", "args = [\"db.service.consul\"]")
        .refuses("the node's own hosts file", "task");
}

#[test]
fn the_node_is_found_by_its_usual_names_and_can_lend_its_own() {
    task("", "", r#"extra_hosts = ["gw:host-gateway", "nas:192.0.2.1"]"#)
        .has("group/files/0/template", r#""{{ env \"attr.unique.network.ip-address\" }} gw\n""#)
        .has("pod/hostAliases", "[{ip: 192.0.2.1, hostnames: [nas]}]");
    task("", "", r#"dns_servers = ["172.17.0.1"]"#)
        .warns("the node's own", "dns")
        .has("pod/dnsConfig", "null");
    task("", "", r#"hostname = "${attr.unique.hostname}""#).has("group/nodeHostname", "true");
    task("", "", r#"hostname = "a.example.test""#).refuses("no dots", "hostname");
}
