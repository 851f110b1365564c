//! Who may write to a volume, and which paths of the node count as written to.

use super::{Options, Translation, defaults, import, other, task, text};

const MOUNT: &str = "volume_mount {;volume = \"data\";destination = \"/data\";}";

fn volume(type_: &str, lines: &str) -> String {
    format!("volume \"data\" {{;type = \"{type_}\";source = \"db\";{lines};}}")
}

fn csi(job: &str, group: &str, mode: &str) -> Translation {
    let volume = volume("csi", &format!("access_mode = \"{mode}\""));
    import(&text(job, &format!("{group};{volume}"), MOUNT, ""), &defaults())
}

#[test]
fn a_group_with_a_single_writer_volume_never_has_two_pods_of_an_instance() {
    for mode in ["single-node-writer", "single-node-single-writer", "multi-node-single-writer"] {
        csi("", "", mode).has("group/disconnect", "{replace: false}").has("group/singleWriter", "true");
        csi("", "disconnect {;replace = true;}", mode).has("group/disconnect", "{replace: false}");
    }
    csi("", "count = 2", "multi-node-multi-writer").has("group/disconnect", "null");
    csi("", "count = 2", "multi-node-reader-only").has("main/volumeMounts/0/readOnly", "true");
    let reader = volume("csi", "access_mode = \"multi-node-single-writer\";read_only = true");
    task(&format!("count = 2;{reader}"), MOUNT, "").has("group/disconnect", "null");
}

#[test]
fn a_job_file_can_choose_about_spares_unless_its_instance_must_be_alone() {
    let spares = |value| format!("disconnect {{;spares = {value};}}");
    for value in [true, false] {
        csi("", &spares(value), "multi-node-multi-writer")
            .has("group/disconnect", &format!("{{spares: {value}}}"));
    }
    csi("", &spares(true), "single-node-writer").refuses("must be alone", "spares");
}

#[test]
fn whatever_would_be_a_second_writer_is_refused() {
    let mode = "multi-node-single-writer";
    let second = format!("group \"b\" {{;{};{}}}", volume("csi", ""), other("t", MOUNT, ""));
    let periodic = "type = \"batch\";periodic {;cron = \"@daily\";}";
    for (job, group, words) in [
        ("", "count = 2", "several instances"),
        (&second, "", "several instances"),
        ("type = \"system\"", "", "an instance on each node"),
        (periodic, "", "runs that overlap"),
        ("type = \"batch\";parameterized {}", "", "dispatches that overlap"),
    ] {
        csi(job, group, mode).refuses(words, "access_mode");
    }
    csi(&periodic.replace(";}", ";prohibit_overlap = true;}"), "", mode)
        .has("group/disconnect/replace", "false");
    csi("", "update {;canary = 1;}", mode).refuses("single-writer volume", "update");
}

#[test]
fn instances_that_each_had_a_volume_do_not_come_to_share_one() {
    let host = volume("host", "access_mode = \"single-node-single-writer\"");
    let text = text("", &format!("count = 3;{host}"), MOUNT, "");
    import(&text, &defaults())
        .has("group/hostVolumes/0/source", "db")
        .has("group/constraints", "[{operator: distinct_hosts}]");
    import(&text, &Options { claims: ["db".to_owned()].into(), ..defaults() })
        .refuses("would write to one claim", "source");
    import(&text, &Options { host_volumes: [("db".into(), "/srv".into())].into(), ..defaults() })
        .has("group/constraints", "[{operator: distinct_hosts}]")
        .has("group/singleWriter", "null")
        .has("group/disconnect", "{replace: false}");

    let waiving = Options { waivers: ["per_alloc".to_owned()].into(), ..defaults() };
    let per_alloc = |count: u8| {
        let group = format!("count = {count};{}", volume("csi", "per_alloc = true"));
        import(&super::text("", &group, MOUNT, ""), &waiving)
    };
    per_alloc(2).refuses("gives each its own", "per_alloc");
    per_alloc(1).warns("PersistentVolumeClaim db-0-", "source");
}

#[test]
fn a_path_of_the_node_is_writable_only_if_the_task_may_write_to_it() {
    let binds = r#"volumes = ["/srv/a:/a", "/srv/b:/b:ro", "/etc/localtime:/etc/localtime"]"#;
    let mild = r#"volumes = ["/etc/localtime:/etc/localtime", "/opt/a.sock:/a.sock", "/var/log/a:/log", "/srv:/s:ro"]"#;
    assert_eq!(task("", "", mild).findings, []);
    let canary = text("", "update {;canary = 1;}", "", binds);
    import(&canary, &defaults()).refuses("both would write to /srv/a", "update");
    import(&canary, &Options { shared_paths: vec!["/srv".into()], ..defaults() })
        .has("group/sharedPaths", "[/srv]")
        .has("group/update/canary", "1");
    task("", "", binds)
        .warns("stays on its first node, since it writes to /srv/a", "group")
        .has("main/volumeMounts/0/readOnly", "null")
        .has("main/volumeMounts/1/readOnly", "true")
        .has("main/volumeMounts/2/readOnly", "true");
}

#[test]
fn a_process_finds_its_volume_by_a_relative_path_too() {
    for destination in ["local/data", "data", "local"] {
        let outcome = super::process("exec", &volume("host", ""), &MOUNT.replace("/data", destination), "");
        outcome
            .has(
                "main/volumeMounts/0",
                &format!("{{name: host-volume-data, mountPath: /task/{destination}}}"),
            )
            .has("main/volumeMounts/1", &format!("{{name: host-volume-data, mountPath: /{destination}}}"));
    }
}

#[test]
fn a_volume_on_other_storage_does_not_become_an_empty_claim() {
    let mount =
        "mount {;source = \"a\";target = \"/a\";volume_options {;driver_config {;name = \"local\";};};}";
    task("", "", mount).refuses("a new claim would be empty", "driver_config");
}

#[test]
fn a_sticky_disk_is_refused_if_a_task_may_keep_data_on_it() {
    let template = r#"template {;destination = "local/etc/a.conf";data = "a";}"#;
    let sticky = |config| task("ephemeral_disk {;sticky = true;}", template, config);
    for config in [
        r#"args = ["/alloc/data"]"#,
        r#"args = ["local/etc/a.conf", "${NOMAD_TASK_DIR}/db"]"#,
        r#"args = ["--dir=/local"]"#,
        r#"volumes = ["local/db:/db"]"#,
        r#"volumes = ["local:/db"]"#,
    ] {
        sticky(config).refuses("would be lost", "sticky");
    }
    for config in [
        r#"args = ["/usr/local/bin/a", "a.local/b", "/localhost"]"#,
        r#"args = ["${NOMAD_TASK_DIR}/etc/a.conf", "./local/etc"]"#,
        r#"volumes = ["local/etc:/etc/a"]"#,
    ] {
        sticky(config).warns("no task seems to keep data", "sticky");
    }
}
