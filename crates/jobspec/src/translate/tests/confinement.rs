//! An imported pod may do no more than its tasks could under Nomad.

use super::{process, task};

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
    task("", "artifact {;source = \"https://a.test/f\";}", "")
        .has("pod/initContainers/0/securityContext", "{capabilities: {drop: [NET_RAW]}}");
}

#[test]
fn a_task_can_leave_the_seccomp_profile_and_ask_for_a_token() {
    task("", "", r#"security_opt = ["seccomp=unconfined"]"#)
        .has("pod/securityContext/seccompProfile/type", "RuntimeDefault")
        .has("main/securityContext/seccompProfile/type", "Unconfined");
    for (identity, expected) in
        [("", "false"), ("env = true", "true"), ("name = \"aws\";file = true", "false")]
    {
        task("", &format!("identity {{;{identity};}}"), "").has("pod/automountServiceAccountToken", expected);
    }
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
            .has("main/volumeMounts/1", "{name: main-local, mountPath: /task/local}")
            .has("group/files/0/path", "/local/conf")
            .has("group/files/1/path", "/task/local/conf")
            .has("group/files/1/mode", &0o604.to_string());
    }
    process("exec", "", "user = \"root\"", "")
        .has("main/securityContext/runAsUser", "0")
        .has("main/workingDir", "/");
    process("raw_exec", "", "", "").has("main/securityContext/runAsUser", "null");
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
    let hook = "main/lifecycle/preStop/exec/command/2";
    for driver in ["exec", "raw_exec", "java"] {
        process(driver, "", "", "").has(hook, "kill -s INT 1 && while kill -0 1; do sleep 1; done");
        process(driver, "", "kill_signal = \"SIGTERM\"", "").has("main/lifecycle", "null");
    }
    task("", "", "").has("main/lifecycle", "null");
}
