//! Commands, variables, resources, directories, templates and artifacts.

use super::{Options, defaults, import, other, task, text};

#[test]
fn dockers_command_is_the_first_argument_and_a_dollar_stays_a_dollar() {
    task(
        "",
        "",
        r#"entrypoint = ["/init"];command = "sh";args = ["$(date) $$ $HOME ${NOMAD_DC}", "$$${HOME}"]"#,
    )
    .has("main/command", "[/init]")
    .has("main/args", "[sh, '$$(date) $$$ $HOME $(NOMAD_DC)', '${HOME}']");
    task("", "", r#"args = ["${NOMAD_PORT_x}"]"#).warns("nothing here sets", "NOMAD_PORT_x");
}

#[test]
fn variables_follow_those_that_they_are_made_from() {
    task("", r#"env {;A = "${B}/${meta.rack}";B = "${attr.unique.network.ip-address}";}"#, "")
        .has(
            "main/env",
            "[{name: DROVER_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}},
              {name: B, value: $(DROVER_NODE_IP)}, {name: A, value: $(B)/$(DROVER_meta_rack)}]",
        )
        .has("group/files/0/template", r#""DROVER_meta_rack={{ env \"meta.rack\" | toJSON }}\n""#);
    task("", r#"env {;A = "${B}";B = "${A}";}"#, "").refuses("made from itself", "A =");
    task("", r#"env {;PATH = "/opt:${PATH}";}"#, "").warns("stands in", "PATH");
    task("", "", r#"work_dir = "/${release}""#).refuses("nothing here sets ${release}", "work_dir");
    let text = text("", "", "", "").replace("app:1", "app:${attr.cpu.arch}");
    import(&text, &defaults()).refuses("not known before a pod is placed", "image");
}

#[test]
fn a_templates_variable_wins_over_env_as_in_nomad() {
    task(
        "",
        r#"env {;A = "old";};template {;env = true;destination = "local/e";data = "A=new";}"#,
        r#"args = ["${A}"]"#,
    )
    .has("main/env", "null")
    .has("main/args", "[$(A)]")
    .has("group/files", r#"[{name: e, env: true, template: "A=\"old\"\nA=new"}]"#);
}

#[test]
fn resources_follow_the_rate_and_the_limits() {
    let options = Options { mhz_per_core: 3000.try_into().unwrap(), ..defaults() };
    import(
        &text("", "", "resources {;cpu = 1000;memory = 64;memory_max = 128;}", "cpu_hard_limit = true"),
        &options,
    )
    .has("main/resources", "{requests: {cpu: 334m, memory: 64Mi}, limits: {cpu: 334m, memory: 128Mi}}");
    task("", "resources {;cores = 2;memory_max = -1;device \"nvidia/gpu\" {};}", "")
        .has("main/resources/limits", "{cpu: '2', nvidia.com/gpu: '1'}");
}

#[test]
fn a_directory_is_mounted_where_the_task_names_it() {
    task("", "", r#"args = ["/usr/local/bin/a", "a.local/b", "/localhost"]"#).has("pod/volumes", "null");
    task("", "", r#"args = ["--key=${NOMAD_SECRETS_DIR}/k", "./local/b"]"#)
        .has("main/args/0", "--key=/secrets/k")
        .has(
            "pod/volumes",
            "[{name: main-local, emptyDir: {}}, {name: main-secrets, emptyDir: {medium: Memory}}]",
        );
}

#[test]
fn a_template_appears_wherever_the_container_would_see_it() {
    let template = |mode| {
        format!(
            r#"template {{;destination = "local/c/a.conf";change_mode = "{mode}";data = "{{{{ key \"a/b\" }}}}";}}"#
        )
    };
    task("", &template("signal"), r#"volumes = ["local/c/a.conf:/etc/a.conf"]"#)
        .warns("sends no signal", "change_mode")
        .warns("reads a Secret for each path: a", "data")
        .has("group/files/0/path", "/etc/a.conf")
        .has("group/files/1", "null")
        .has("pod/volumes", "null");
    task("", &template("noop"), r#"volumes = ["local/c:/etc/c"]"#)
        .has("group/files/0/onChange", "Update")
        .has("main/volumeMounts", "null");
    task("", &template("noop"), r#"volumes = ["local/c/a.conf:/etc/a.conf"]"#)
        .has("group/files/0/onChange", "Ignore");
    task("", &template("restart"), r#"volumes = ["local:/etc/x:ro"];args = ["/local/c"]"#)
        .has("group/files/0/path", "/etc/x/c/a.conf")
        .has("group/files/1/path", "/local/c/a.conf")
        .has("main/volumeMounts/0", "{name: main-local, mountPath: /etc/x}");
}

#[test]
fn a_template_that_cannot_be_rendered_is_refused_at_its_own_line() {
    task("", "template {;destination = \"local/a\";data = <<E;fine;{{ range partitions }}{{ end }};E;}", "")
        .refuses("partitions is not available", "{{ range partitions }}");
}

#[test]
fn a_host_volume_is_a_claim_unless_the_user_gives_its_path() {
    let text = text(
        "",
        "volume \"v\" {;type = \"host\";source = \"my-data\";read_only = true;}",
        "volume_mount {;volume = \"v\";destination = \"/data/\";}",
        "",
    );
    import(&text, &defaults())
        .has("pod/volumes", "[{name: v, persistentVolumeClaim: {claimName: my-data}}]")
        .has("main/volumeMounts", "[{name: v, mountPath: /data, readOnly: true}]");
    import(&text, &Options { host_volumes: [("my-data".into(), "/srv".into())].into(), ..defaults() })
        .has("pod/volumes/0/hostPath", "{path: /srv, type: Directory}");
    task("", "", r#"volumes = ["/a:/x", "/b:/x/"]"#).refuses("something else is at /x", "/b");
}

#[test]
fn an_artifact_is_downloaded_checked_and_unpacked_by_a_script_that_quotes_its_words() {
    let artifact =
        r#"artifact {;source = "https://example.test/it's.tgz?v=1";options {;checksum = "sha1:aB";};}"#;
    let script = [
        "set -e",
        r"wget -q -O /tmp/download 'https://example.test/it'\''s.tgz?v=1'",
        "echo 'ab  /tmp/download' | sha1sum -c",
        "mkdir /tmp/tree; (cd /tmp/tree; tar -xzof /tmp/download)",
        "mkdir -p /local; cp -R /tmp/tree/. /local\n",
    ];
    task("", artifact, "")
        .has("pod/initContainers/0/command/2", &format!("{:?}", script.join("\n")))
        .has("pod/initContainers/0/volumeMounts", "[{name: main-local, mountPath: /local}]");
}

#[test]
fn a_process_of_the_node_runs_in_the_image_that_the_user_names() {
    let text = "job \"a\" {\ntask \"t\" {\ndriver = \"raw_exec\"\nconfig {\ncommand = \"go.sh\"\n}\n\
                template {\ndestination = \"local/go.sh\"\ndata = \"true\"\n}\n}\n}\n";
    import(text, &defaults()).refuses("needs an image", "task");
    import(text, &Options { images: [(None, "tools:1".into())].into(), ..defaults() })
        .has("main/command", "[/local/go.sh]")
        .has("main/resources/limits", "null")
        .has("group/files/0/mode", "493")
        .has("pod/hostNetwork", "true");
}

#[test]
fn a_signal_is_never_sent_to_a_process_one_that_is_not_the_task() {
    let signal = "kill_signal = \"SIGINT\";kill_timeout = \"30s\"";
    task("", signal, "")
        .has("main/lifecycle/preStop/exec/command/2", "kill -s INT 1 && while kill -0 1; do sleep 1; done")
        .has("pod/terminationGracePeriodSeconds", "null");
    for config in ["pid_mode = \"host\"", "init = true"] {
        task("", signal, config).refuses("SIGINT cannot reach", "SIGINT");
        let waiving = Options { waivers: ["kill_signal".to_owned()].into(), ..defaults() };
        import(&text("", "", signal, config), &waiving).has("main/lifecycle", "null");
    }
}

#[test]
fn credentials_stay_out_of_the_manifest() {
    let outcome = task("", "", "auth {;password = \"hunter2\";}");
    outcome.has("pod/imagePullSecrets", "[{name: web-registry}]");
    assert!(!format!("{}{:?}", outcome.spec, outcome.findings).contains("hunter2"));
}

#[test]
fn every_task_has_its_directories() {
    let all = "[{name: NOMAD_TASK_DIR, value: /local}, {name: NOMAD_SECRETS_DIR, value: /secrets},
                {name: NOMAD_ALLOC_DIR, value: /alloc}]";
    task("", "", "").has("main/env", all).has("main/volumeMounts/0", "{name: main-local, mountPath: /local}");
}

#[test]
fn an_image_that_a_template_chooses_is_named_by_the_user() {
    let template = r#"template {;env = true;destination = "e";data = "TAG={{ key \"tag\" }}";}"#;
    let text = text("", "", template, "").replace("app:1", "app:${TAG}");
    let with = |task: Option<&str>| Options {
        images: [(task.map(Into::into), "app:2".into())].into(),
        ..defaults()
    };
    import(&text, &with(None)).refuses("a template sets TAG", "image");
    import(&text, &with(Some("main"))).warns("the image is app:2", "image").has("main/image", "app:2");
}

#[test]
fn another_tools_placeholder_is_pointed_out() {
    for image in ["app:{{tag}}", "app:$TAG", "<image>"] {
        import(&text("", "", "", "").replace("app:1", image), &defaults()).warns("placeholder", "image");
    }
    for action in ["[[ coalesce .tag 1 ]]", "[[ $tag | quote ]]"] {
        task("", "", &format!("args = [\"{action}\"]")).refuses("never filled in", action);
    }
    for test in ["[[ -f .env ]]", "[[ ! -f .env ]]", "[[ $a -lt 3 ]]"] {
        task("", "", &format!("args = [\"{test}\"]")).has("main/args/0", &format!("{test:?}"));
    }
}

#[test]
fn a_call_to_an_agent_of_the_node_is_pointed_out() {
    task("", "", r#"args = ["127.0.0.1:8500"]"#).warns("Consul's API", "task");
    task("", "env {;API = \"http://localhost:4646/v1\";}", "").warns("Nomad's API", "task");
    assert_eq!(task("", "", r#"args = [":46460"]"#).findings, []);
}

#[test]
fn a_star_in_an_artifacts_directory_is_left_to_the_shell_and_ssh_is_refused() {
    let artifact = |source: &str| task("", &format!("artifact {{;source = \"{source}\";}}"), "");
    let script = artifact("https://example.test/a.tgz//app-*/my docs").spec.to_string();
    assert!(script.contains("cp -R /tmp/tree/app-*'/my docs'/. /local"), "{script}");
    artifact("git::ssh://git@example.test/a.git").refuses("credentials", "source");
}

#[test]
fn a_signal_that_a_hook_cannot_deliver_gets_no_hook() {
    task("", "kill_signal = \"SIGKILL\"", "").warns("is left out", "SIGKILL").has("main/lifecycle", "null");
}

#[test]
fn a_signal_that_does_not_exist_is_refused() {
    task("", "kill_signal = \"SIGFOO\"", "").refuses("a signal such as SIGINT", "SIGFOO");
}
