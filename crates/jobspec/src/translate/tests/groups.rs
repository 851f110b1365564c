//! Placement, policies, networks, services and the order of tasks.

use super::{Options, defaults, import, job, other, task, text};

#[test]
fn names_are_made_fit_and_references_keep_the_old_ones() {
    let text = text("", "", "env {;WHO = \"${NOMAD_GROUP_NAME}\";}", "").replace("\"app\"", "\"My_App\"");
    import(&text, &defaults()).warns("renamed to my-app", "group").has("group/name", "my-app").has_variables(
        "[{name: NOMAD_ALLOC_NAME, value: 'web.My_App[$(NOMAD_ALLOC_INDEX)]'},
              {name: NOMAD_GROUP_NAME, value: My_App}, {name: WHO, value: $(NOMAD_GROUP_NAME)}]",
    );
}

#[test]
fn datacenters_and_constraints_become_rules_that_drover_knows() {
    for (line, expected) in [
        (
            r#"datacenters = ["a", "b"]"#,
            "{attribute: node.datacenter, operator: set_contains_any, value: 'a,b'}",
        ),
        (r#"datacenters = ["eu*"]"#, "{attribute: node.datacenter, operator: regexp, value: '^(eu.*)$'}"),
        ("constraint {;distinct_hosts = true;}", "{operator: distinct_hosts}"),
        (r#"constraint {;attribute = "x";value = "${meta.a}";}"#, "{attribute: meta.a, value: x}"),
        (r#"constraint {;attribute = "${attr.gpu}";value = 1;}"#, "{attribute: meta.gpu, value: '1'}"),
        (r#"constraint {;attribute = "${attr.driver.docker}";value = 1;}"#, "null"),
        (
            r#"constraint {;attribute = "${attr.consul.datacenter}";value = "eu";}"#,
            "{attribute: meta.consul.datacenter, value: eu}",
        ),
        (
            r#"constraint {;attribute = "${attr.cpu.totalcompute}";operator = ">";value = 5000;}"#,
            "{attribute: attr.cpu.numcores, operator: '>', value: '2.5'}",
        ),
    ] {
        job(&format!("node_pool = \"all\";{line}"), "").has("constraints/0", expected);
    }
    job(r#"datacenters = ["a", "${dc}"]"#, "").refuses("nothing here sets ${dc}", "datacenters");
    job(r#"constraint {;attribute = "${meta.a}";regexp = "(";}"#, "")
        .refuses("regular expression", "constraint");
}

#[test]
fn a_groups_policy_overrides_its_jobs_field_by_field() {
    job("update {;max_parallel = 3;canary = 1;}", "count = 4;update {;max_parallel = 1;auto_revert = true;}")
        .has("count", "4")
        .has("group/update", "{order: StopFirst, canary: 1, autoRevert: true}");
    job("", "update {;healthy_deadline = \"20m\";}").refuses("not below `progress_deadline`", "update");
    job("", "reschedule {;unlimited = false;}").has("group/reschedule", "{attempts: 0}");
    job("type = \"batch\"", "reschedule {;interval = \"1h\";}")
        .has("group/reschedule", "{attempts: 1, interval: 1h}");
    job("type = \"system\"", "restart {;attempts = 5;}")
        .warns("without limit", "restart")
        .has("group/restart", "null");
    task("restart {;interval = \"1m\";}", "restart {;attempts = 20;}", "")
        .warns("cut to 16", "attempts")
        .has("group/restart", "{attempts: 16, interval: 1m}");
    job("type = \"system\"", "update {;canary = 1;}").refuses("a canary runs beside", "update");
    job("type = \"system\"", "update {;canary = 1;auto_promote = true;}")
        .warns("`canary` is left out", "update");
    for type_ in ["batch", "system"] {
        job(&format!("type = \"{type_}\""), "").has("group/update", "null");
    }
}

#[test]
fn launches_keep_their_times_and_their_parameters() {
    job("type = \"batch\";periodic {;cron = \"@daily\";enabled = false;}", "")
        .has("periodic", "{crons: ['@daily']}")
        .has("suspend", "true");
    job("type = \"batch\";periodic {;cron = \"61 * * * *\";}", "").refuses("not a cron line", "61");
    let text = text(
        "type = \"batch\";parameterized {;meta_optional = [\"size\"];}",
        "",
        "dispatch_payload {;file = \"in.txt\";}",
        "args = [\"${NOMAD_META_size}\"]",
    );
    import(&text, &defaults())
        .has("parameterized", "{metaOptional: [size], payloadPath: /local/in.txt}")
        .has("meta", "{size: ''}")
        .has("main/args", "[$(NOMAD_META_size)]");
}

#[test]
fn ports_are_host_ports_of_a_pod_with_its_own_network_unless_a_task_wants_the_nodes() {
    let ports = "network {;port \"http\" {;to = 80;};port \"dns\" {;static = 53;};}";
    let listed = task(ports, "", "ports = [\"http\", \"dns\"]");
    let both = "[{name: http, to: 80, dynamic: true, alsoUDP: true}, {name: dns, static: 53, alsoUDP: true}]";
    listed.has("pod/hostNetwork", "null").has("group/ports", both);
    assert_eq!(listed.findings, []);
    job("", &ports.replacen(';', ";mode = \"bridge\";", 1)).has("group/ports", both);
    task(ports, "", "network_mode = \"host\"")
        .warns("`to` is left out", "http")
        .has("pod/hostNetwork", "true")
        .has("group/ports", &both.replace("to: 80, ", ""));
    let on_host = other("agent", "", "network_mode = \"host\"");
    task(&format!("{ports};{on_host}"), "", "ports = [\"http\"]").refuses("cannot be mapped", "http");
    job("", "network {;port \"a\" {;to = 80;};port \"b\" {;to = 80;};}")
        .refuses("same port of the pod", "\"b\"");
}

#[test]
fn two_tasks_may_each_have_an_old_style_port_of_one_label() {
    let port = "resources {;network {;port \"http\" {};};}";
    task(&other("first", port, "port_map {;http = 80;}"), port, "args = [\"${NOMAD_PORT_first_http}\"]")
        .has("group/ports", "[{name: http, to: 80, dynamic: true, alsoUDP: true}, {name: main_http, dynamic: true, alsoUDP: true}]")
        .has("pod/containers/1/args", "[$(NOMAD_PORT_first_http)]");
}

#[test]
fn services_get_their_default_names_and_keep_run_time_tags() {
    let service = r#"service {;port = 80;tags = ["${NOMAD_TASK_NAME}", "${meta.rack}", "$${1}"];}"#;
    task("", service, "").has("group/ports", "[{name: port-80, to: 80}]").has(
        "group/services",
        "[{name: web-app-main, port: port-80, tags: [main, '${meta.rack}', '${1}'], interpolate: true}]",
    );
    job("", "service {;port = 80;};service {;port = 81;}").has("group/services/1/registerAs", "web-app");
    job("", "service {;port = \"http\";}").refuses("no port \"http\"", "port");
}

#[test]
fn hooks_and_leaders_decide_the_kind_of_each_container() {
    let hook = |name, hook: &str, sidecar| {
        other(name, &format!("lifecycle {{;hook = \"{hook}\";sidecar = {sidecar};}}"), "command = \"go\"")
    };
    job(
        "",
        &[hook("warm", "poststart", false), hook("step", "prestart", false), hook("proxy", "prestart", true)]
            .concat(),
    )
    .has("pod/initContainers/0/name", "proxy")
    .has("pod/initContainers/0/restartPolicy", "Always")
    .has("pod/initContainers/1/name", "step")
    .has("main/name", "main")
    .has("group/tasks", "[{name: warm, hook: Poststart}]")
    .has("pod/containers/1/command", "null")
    .has("pod/containers/1/args", "[go]");
    import(&text("type = \"batch\"", &other("logs", "", ""), "leader = true", ""), &defaults())
        .has("pod/initContainers/0/restartPolicy", "Always");
}

#[test]
fn names_that_lose_more_than_their_punctuation_stay_apart() {
    let name = |name: &str| {
        let text = text("", "", "", "").replace("\"app\"", &format!("\"{name}\""));
        import(&text, &defaults()).warns("renamed", "group").spec["groups"][0]["name"].to_string()
    };
    let long = "a".repeat(63);
    let given = ["склад", "касса", "db-é", "db-ö", "+", "-", &format!("{long}1"), &format!("{long}2")];
    assert_eq!(given.map(name).iter().collect::<std::collections::BTreeSet<_>>().len(), given.len());
}

#[test]
fn a_job_that_names_no_pool_is_in_the_default_one_or_the_users() {
    job("", "").has("constraints", "[{attribute: node.pool, value: default}]");
    let options = Options { node_pool: Some("old".into()), ..defaults() };
    for (line, expected) in [
        ("", "[{attribute: node.pool, value: old}]"),
        ("node_pool = \"gpu\"", "[{attribute: node.pool, value: gpu}]"),
        ("node_pool = \"all\"", "null"),
    ] {
        import(&text(line, "", "", ""), &options).has("constraints", expected);
    }
}

#[test]
fn one_number_on_two_of_the_nodes_networks_is_refused_or_else_one_port() {
    let ports = |second: &str| {
        format!(
            "network {{;port \"lan\" {{;static = 80;}};port \"vpn\" {{;static = 80;{second};}};port \"ui\" {{}};}}"
        )
    };
    let text = text("", &ports("host_network = \"vpn\""), "service {;port = \"vpn\";}", "ports = [\"vpn\"]");
    import(&text, &defaults()).refuses("has this number on another network", "vpn");
    import(&text, &Options { waivers: ["host_network".to_owned()].into(), ..defaults() })
        .warns("stands for the port lan", "vpn")
        .has("group/ports/0", "{name: lan, static: 80, alsoUDP: true}")
        .has("group/services/0/port", "lan");
    for second in ["", "host_network = \"vpn\";to = 81"] {
        job("", &ports(second)).refuses("this static number", "vpn");
    }
}

#[test]
fn a_drivers_port_that_is_not_declared_publishes_nothing() {
    for config in ["port_map {;old = 80;}", "ports = [\"old\"]"] {
        task("", "", config).warns("nothing is published", "old").has("group/ports", "null");
    }
}

#[test]
fn a_port_that_no_task_lists_stays_closed_and_keeps_its_variables() {
    let ports = "network {;port \"debug\" {;static = 5005;};port \"spare\" {};}";
    task(ports, "", r#"args = ["${NOMAD_PORT_spare}", "${NOMAD_HOST_PORT_debug}"]"#)
        .has("group/ports", "[{name: debug, to: 5005}, {name: spare, to: 61000}]")
        .has("main/args", "[$(NOMAD_PORT_spare), $(NOMAD_HOST_PORT_debug)]")
        .has("main/env/5", "{name: NOMAD_HOST_PORT_debug, value: '5005'}");
}

#[test]
fn a_port_of_a_host_network_is_published_there_alone() {
    let port =
        |name: &str| format!("network {{;port \"db\" {{;static = 6379;host_network = \"{name}\";}};}}");
    for name in ["loopback", "private"] {
        task(&port(name), "", "ports = [\"db\"]").has("group/ports/0/hostNetwork", name);
    }
    task(&port("default"), "", "ports = [\"db\"]").has("group/ports/0/hostNetwork", "null");
    task(&port("loopback"), "service {;port = \"db\";}", "ports = [\"db\"]").refuses("loopback", "port");
}

#[test]
fn a_services_address_is_kept_or_refused() {
    let service = |address: &str, port: &str| {
        let service =
            format!("service {{;address = \"{address}\";port = \"{port}\";check {{;type = \"tcp\";}};}}");
        task("network {;port \"http\" {;to = 80;};}", &service, "ports = [\"http\"]")
    };
    service("192.0.2.10", "5432")
        .has("group/services/0/address", "192.0.2.10")
        .has("group/services/0/expose", "None")
        .has("group/ports/1", "{name: port-5432, to: 5432}")
        .has("main/readinessProbe/tcpSocket", "{host: 192.0.2.10, port: port-5432}");
    service("${meta.public_ip}", "http").has("group/services/0/address", "'${meta.public_ip}'");
    for own in ["${NOMAD_IP_http}", "${attr.unique.network.ip-address}"] {
        service(own, "http").has("group/services/0/address", "null");
    }
    service("db.example.test", "5432").refuses("must be an IP address", "address");
    service("192.0.2.10", "80").refuses("its host port would be registered", "port");
}

#[test]
fn a_poststop_task_has_time_of_its_own_after_the_main_ones_are_killed() {
    task(&other("after", "lifecycle {;hook = \"poststop\";}", ""), "kill_timeout = \"20s\"", "")
        .has("group/tasks", "[{name: main, killTimeout: 20s}, {name: after, hook: Poststop}]")
        .has("pod/terminationGracePeriodSeconds", "320");
}

#[test]
fn a_poststart_sidecar_does_not_keep_a_batch_job_from_ending() {
    job("type = \"batch\"", &other("logs", "lifecycle {;hook = \"poststart\";sidecar = true;}", ""))
        .has("pod/initContainers/0/restartPolicy", "Always")
        .has("group/tasks", "[{name: logs, hook: Poststart}]");
}

#[test]
fn a_task_can_join_the_network_of_a_sibling_and_of_no_other_container() {
    let joining = |name| {
        task(
            &other("tunnel", "", ""),
            "",
            &format!("network_mode = \"container:{name}-${{NOMAD_ALLOC_ID}}\""),
        )
    };
    assert_eq!(joining("tunnel").has("pod/hostNetwork", "null").findings, []);
    joining("stranger").refuses("a container outside it", "network_mode");
}

#[test]
fn a_time_that_may_differ_from_nomads_is_pointed_out() {
    let periodic = |lines: &str| job(&format!("type = \"batch\";periodic {{;{lines};}}"), "");
    periodic("cron = \"@daily\";time_zone = \"Local\"").warns("that of the controller", "time_zone");
    periodic("cron = \"0 6 * * 5-7\"").warns("on Sundays too", "cron");
    assert_eq!(periodic("cron = \"0 6 * * 1-5\"").findings, []);
}
