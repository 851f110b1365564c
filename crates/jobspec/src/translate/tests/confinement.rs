//! An imported pod may do no more than its tasks could under Nomad.

use super::{Options, defaults, import, other, process, task, text};

#[test]
fn a_task_has_nomads_capabilities_unless_it_asks_for_others() {
    for (config, expected) in [
        ("", "{drop: [NET_RAW]}"),
        (r#"cap_add = ["sys_time"];cap_drop = ["chown"]"#, "{add: [SYS_TIME], drop: [CHOWN, NET_RAW]}"),
        (r#"cap_add = ["net_raw"]"#, "{add: [NET_RAW]}"),
        (r#"cap_add = ["CAP_NET_RAW"];cap_drop = ["net_raw"]"#, "{add: [NET_RAW]}"),
        (r#"cap_add = ["all"]"#, "{add: [ALL]}"),
        (r#"cap_drop = ["all"]"#, "{drop: [ALL]}"),
        ("privileged = true", "null"),
    ] {
        task("", "", config).has("main/securityContext/capabilities", expected);
    }
}

#[test]
fn a_task_can_leave_the_seccomp_profile_and_ask_for_a_token() {
    task("", "", r#"security_opt = ["seccomp=unconfined"]"#)
        .has("pod/securityContext/seccompProfile/type", "RuntimeDefault")
        .has("main/securityContext/seccompProfile/type", "Unconfined");
    for (identity, expected) in [("", "false"), ("env = true", "true"), ("name = \"aws\"", "false")] {
        task("", &format!("identity {{;{identity};}}"), "").has("pod/automountServiceAccountToken", expected);
    }
    let waiving = Options { waivers: ["identity".to_owned()].into(), ..defaults() };
    import(&text("", "", "identity {;name = \"aws\";file = true;}", ""), &waiving)
        .has("pod/automountServiceAccountToken", "false");
}

#[test]
fn exec_and_java_run_as_nobody_with_files_and_a_directory_that_they_can_use() {
    let template = "template {;destination = \"local/conf\";perms = \"600\";data = \"a\";}";
    for driver in ["exec", "java"] {
        process(driver, "", template, "")
            .has(
                "main/securityContext",
                "{runAsUser: 65534, runAsGroup: 65534, capabilities: {drop: [NET_RAW]}}",
            )
            .has("main/workingDir", "/task")
            .has("main/volumeMounts/0", "{name: main-task, mountPath: /task}")
            .has("main/volumeMounts/1", "{name: main-task, mountPath: /task/tmp, subPath: tmp}")
            .has("main/volumeMounts/2", "{name: main-local, mountPath: /task/local}")
            .has("group/files/0/path", "/local/conf")
            .has("group/files/0/mode", &0o600.to_string())
            .has("group/files/1", "null")
            .has("group/tasks/0/driver", "Exec")
            .has("main/image", "null");
    }
    process("exec", "", "user = \"root\"", "")
        .has("main/securityContext/runAsUser", "0")
        .has("main/workingDir", "/task");
}

#[test]
fn raw_exec_is_the_node_itself_and_shares_its_processes_only_among_its_like() {
    process("raw_exec", "", "", "args = [\"${NOMAD_TASK_DIR}/a\"]")
        .has("group/tasks/0/driver", "RawExec")
        .has("main/securityContext", "null")
        .has("main/workingDir", "/run/drover/task")
        .has("main/args", "[/run/drover/task/local/a]")
        .has("pod/hostPID", "true");
    let beside =
        format!("network {{;mode = \"bridge\";}};{}", other("b", "", "").replace("docker", "podman"));
    process("raw_exec", &beside, "", "").warns("cannot signal", "main").has("pod/hostPID", "null");
}

#[test]
fn a_user_is_given_by_number_if_that_is_known_and_is_otherwise_looked_up_in_the_pod() {
    task("", "user = \"70:71\"", "").has("main/securityContext/runAsGroup", "71").has("group/tasks", "null");
    task("", "user = \"postgres\"", "")
        .has("group/tasks", "[{name: main, user: postgres}]")
        .has("main/securityContext/runAsUser", "null");
}

#[test]
fn what_nobody_could_do_only_under_nomad_is_allowed_or_refused() {
    let network = |mode: &str| format!("network {{;mode = \"{mode}\";port \"http\" {{;static = 80;}};}}");
    process("exec", &network("host"), "", "").refuses("only root can listen", "task");
    process("exec", &network("bridge"), "", "")
        .has("pod/securityContext/sysctls", "[{name: net.ipv4.ip_unprivileged_port_start, value: '0'}]");
    process("exec", "", "", r#"cap_add = ["sys_time"]"#).refuses("only root gains", "task");
}

#[test]
fn a_process_stops_on_sigint_and_a_container_on_its_images_signal() {
    for driver in ["exec", "raw_exec", "java"] {
        process(driver, "", "", "").has("group/tasks/0/killSignal", "SIGINT");
        process(driver, "", "kill_signal = \"SIGTERM\"", "").has("group/tasks/0/killSignal", "SIGTERM");
    }
    task("", "", "").has("group/tasks", "null");
}
