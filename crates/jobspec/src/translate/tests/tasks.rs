//! Commands, variables, resources, directories, templates and artifacts.

use super::{Options, defaults, import, task, text};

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
        .has_variables(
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
    .has_variables("[]")
    .has("main/args", "[$(A)]")
    .has(
        "group/files",
        r#"[{name: e, env: true, onChange: Ignore, errorOnMissingKey: false, template: "A=\"old\"\nA=new"}]"#,
    );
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
fn a_template_that_cannot_be_rendered_is_refused_at_its_own_line() {
    task("", "template {;destination = \"local/a\";data = <<E;fine;{{ range partitions }}{{ end }};E;}", "")
        .refuses("partitions is not available", "{{ range partitions }}");
}

#[test]
fn a_host_volume_is_one_that_nodes_declare_unless_the_user_gives_a_claim_or_a_path() {
    let text = text(
        "",
        "volume \"v\" {;type = \"host\";source = \"my-data\";read_only = true;}",
        "volume_mount {;volume = \"v\";destination = \"/data/\";}",
        "",
    );
    let named = || ["my-data".to_owned()].into();
    import(&text, &defaults())
        .warns("only on nodes that have", "source")
        .has("group/hostVolumes", "[{name: host-volume-v, source: my-data}]")
        .has("main/volumeMounts/0", "{name: host-volume-v, mountPath: /data, readOnly: true}");
    import(&text, &Options { shared_volumes: named(), ..defaults() })
        .has("group/hostVolumes/0/shared", "true");
    import(&text, &Options { claims: named(), ..defaults() })
        .has("group/hostVolumes", "null")
        .has("pod/volumes/0", "{name: v, persistentVolumeClaim: {claimName: my-data}}");
    import(&text, &Options { host_volumes: [("my-data".into(), "/srv".into())].into(), ..defaults() })
        .has("pod/volumes/0/hostPath", "{path: /srv, type: Directory}");
    task("", "", r#"volumes = ["/a:/x", "/b:/x/"]"#).refuses("something else is at /x", "/b");
}

#[test]
fn an_artifact_is_downloaded_checked_and_unpacked_with_no_other_image() {
    let artifact = r#"artifact {;source = "https://example.test/a.tgz//app-*/docs?v=1";options {;checksum = "sha1:aB";};}"#;
    task("", artifact, "").has("pod/initContainers", "null").has(
        "group/tasks/0/artifacts",
        "[{url: 'https://example.test/a.tgz?v=1', path: /local, checksum: 'sha1:aB', compression: Gzip, archive: Tar,
           subdirectory: app-*/docs}]",
    );
}

#[test]
fn a_process_runs_from_the_node_or_in_the_image_that_the_user_names() {
    let text = "job \"a\" {\ntask \"t\" {\ndriver = \"raw_exec\"\nconfig {\ncommand = \"go.sh\"\n}\n\
                template {\ndestination = \"local/go.sh\"\ndata = \"true\"\n}\n}\n}\n";
    let in_image = Options { images: [(None, "tools:1".into())].into(), ..defaults() };
    for (options, image, driver, path) in [
        (defaults(), "null", "RawExec", "/run/drover/task/local/go.sh"),
        (in_image, "tools:1", "null", "/local/go.sh"),
    ] {
        import(text, &options)
            .has("main/image", image)
            .has("group/tasks/0/driver", driver)
            .has("main/command/0", path)
            .has("group/files/0/path", path)
            .has("main/resources/limits", "null")
            .has("group/files/0/mode", "493")
            .has("pod/hostNetwork", "true");
    }
}

#[test]
fn a_kill_signal_needs_no_shell_whichever_process_is_the_first() {
    for (signal, config) in
        [("SIGINT", ""), ("SIGKILL", ""), ("SIGINT", "pid_mode = \"host\""), ("SIGINT", "init = true")]
    {
        task("", &format!("kill_signal = \"{signal}\";kill_timeout = \"30s\""), config)
            .has("group/tasks", &format!("[{{name: main, killSignal: {signal}}}]"))
            .has("main/lifecycle", "null")
            .has("pod/terminationGracePeriodSeconds", "null");
    }
}

#[test]
fn credentials_stay_out_of_the_manifest() {
    let outcome = task("", "", "auth {;password = \"hunter2\";}");
    outcome.has("pod/imagePullSecrets", "[{name: web-registry}]");
    assert!(!format!("{}{:?}", outcome.spec, outcome.findings).contains("hunter2"));
}

#[test]
fn a_directorys_variable_is_written_out() {
    task("", "", r#"args = ["--key=${NOMAD_SECRETS_DIR}/k"]"#).has("main/args/0", "--key=/secrets/k");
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
fn a_repository_is_taken_at_its_revision_and_ssh_is_refused() {
    let artifact = |source: &str| task("", &format!("artifact {{;source = \"{source}\";}}"), "");
    artifact("github.com/a/b/docs?ref=v1").has(
        "group/tasks/0/artifacts",
        "[{url: 'https://github.com/a/b', git: v1, subdirectory: docs, path: /local}]",
    );
    artifact("git::ssh://git@example.test/a.git").refuses("credentials", "source");
}

#[test]
fn a_signal_that_does_not_exist_is_refused() {
    task("", "kill_signal = \"SIGFOO\"", "").refuses("a signal such as SIGINT", "SIGFOO");
}
