//! Templates, as files of the task's directories.

use super::{Translation, task};

fn template(lines: &str, config: &str) -> Translation {
    let data = r#"data = "{{ key \"a/b\" }}""#;
    task("", &format!("template {{;destination = \"local/c/a.conf\";{data};{lines};}}"), config)
}

#[test]
fn a_template_is_one_writable_file_that_a_bind_shows_elsewhere_too() {
    template("perms = \"640\";uid = 70;gid = 71", r#"volumes = ["local/c/a.conf:/etc/a.conf:ro"]"#)
        .warns("reads a Secret for each path: a", "data")
        .has(
            "group/files",
            r#"[{name: a-conf, path: /local/c/a.conf, writable: true, mode: 416, uid: 70, gid: 71,
                 onChange: RestartTask, errorOnMissingKey: false, template: '{{ key "a/b" }}'}]"#,
        )
        .has(
            "main/volumeMounts/0",
            "{name: main-local, mountPath: /etc/a.conf, subPath: c/a.conf, readOnly: true}",
        );
}

#[test]
fn each_change_mode_acts_on_the_running_task() {
    template("change_mode = \"noop\"", "").has("group/files/0/onChange", "Update");
    template("once = true", "").has("group/files/0/onChange", "Ignore");
    template("change_mode = \"signal\";change_signal = \"SIGUSR1\"", "")
        .has("group/files/0/onChange", "Signal")
        .has("group/files/0/signal", "SIGUSR1");
    let script = r#"change_script {;command = "reload";args = ["${NOMAD_DC}"];fail_on_error = true;}"#;
    template(&format!("change_mode = \"script\";{script}"), "")
        .has("group/files/0/onChange", "Script")
        .has("group/files/0/script", "{command: [reload, $(NOMAD_DC)], failOnError: true}");
    for mode in ["signal", "script"] {
        template(&format!("change_mode = \"{mode}\""), "")
            .refuses(&format!("needs `change_{mode}`"), "change_mode");
    }
}

#[test]
fn variables_are_a_file_too_only_if_the_task_may_read_that() {
    template("env = true", "").has("group/files/0/onChange", "RestartTask").has("group/files/1", "null");
    template("env = true;change_mode = \"signal\";change_signal = \"SIGHUP\"", "")
        .has("group/files/0/onChange", "Ignore")
        .has("group/files/1/path", "/local/c/a.conf")
        .has("group/files/1/signal", "SIGHUP");
}

#[test]
fn a_templates_text_can_come_from_the_tasks_directory_and_not_from_the_node() {
    let from =
        |source| task("", &format!("template {{;source = \"{source}\";destination = \"local/a\";}}"), "");
    from("local/a.tpl").has("group/files/0/templatePath", "/local/a.tpl");
    from("/etc/a.tpl").refuses("a file of the node", "source");
}
