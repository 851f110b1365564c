//! How files reach containers, and what templates find there. `sim::files` follows them over time.

use std::collections::BTreeMap;

use drover_core::{
    files::{Input, RenderQueue, plan},
    object::Key,
    spec::ParsedSpec,
    time::at,
};
use drover_testkit::{job, secs};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::Scene;

fn problem(group: &str) -> String {
    ParsedSpec::new(job("web", 1, group).spec).unwrap_err().to_string()
}

/// The variables of the one env file of a group, or why there are none.
fn rendered(template: &str, container: &str) -> Result<BTreeMap<String, String>, String> {
    let mut scene = Scene::new(0);
    scene.add_node("n1", "{}", "{meta: {rack: r7}}");
    let ports = "ports: [{name: http, to: 8080}, {name: admin, static: 9000}]";
    let pod = format!("template: {{spec: {{containers: [{{name: main, {container}}}]}}}}");
    scene.apply(job(
        "web",
        1,
        &format!("{{{ports}, {pod}, files: [{{name: e, env: true, template: 'V={template}'}}]}}"),
    ));
    let (pod, mut studio) = (Key::of(&scene.pods()[0].metadata), RenderQueue::default());
    loop {
        let plan = plan(
            &Input { world: scene.world(), refusals: &[], hidden: &[], now: &at(secs(0)) },
            &mut studio,
            &pod,
        );
        plan.actions.iter().for_each(|action| drop(scene.store.execute(&action.write)));
        studio.take_tasks().into_iter().for_each(|task| drop(studio.finished(task.run())));
        if let Some(finding) = plan.checked {
            return finding
                .map(|()| scene.store.all::<ConfigMap>()[0].data.clone().unwrap())
                .map_err(|it| it.to_string());
        }
    }
}

#[test]
fn env_finds_what_the_container_will_have_and_its_nodes_attributes() {
    let container = "env: [{name: URL, value: 'http://$(NOMAD_ADDR_admin)/$$(x)/$(UNSET)'}]";
    for (name, value) in [
        ("NOMAD_ALLOC_NAME", "web.app[0]"),
        ("NOMAD_TASK_NAME", "main"),
        ("URL", "http://127.0.0.1:9000/$(x)/$(UNSET)"),
        ("meta.rack", "r7"),
        ("node.unique.name", "n1"),
        ("PATH", ""),
    ] {
        assert_eq!(rendered(&format!(r#"{{{{ env "{name}" }}}}"#), container).unwrap()["V"], value);
    }
}

#[test]
fn env_fails_rather_than_guess() {
    let doubling = (1..40).map(|it| format!(", {{name: V{it}, value: '$(V{0})$(V{0})'}}", it - 1));
    let doubling = format!("env: [{{name: V0, value: x}}{}]", doubling.collect::<String>());
    for (name, container, why) in [
        ("V39", doubling.as_str(), "over 1 MiB"),
        ("KEY", "env: [{name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]", "use key or nomadVar"),
        ("ANY", "envFrom: [{secretRef: {name: s}}]", "envFrom"),
    ] {
        let error = rendered(&format!(r#"{{{{ env "{name}" }}}}"#), container).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
    let error = rendered(r#"x{{ "\nab/cd==" }}"#, "").unwrap_err();
    assert!(error.contains("a name starts with") && !error.contains("ab/cd"), "{error}");
}

#[test]
fn a_file_is_mounted_by_itself_unless_its_directory_is_updated_in_place() {
    let files = "[{name: a, path: /etc/a, template: a}, {name: b, path: /conf/b, onChange: Update, template: b}, \
                 {name: c, path: /conf/more/c, template: c, containers: [side]}, {name: d, env: true, template: '', containers: [main]}]";
    let mut scene = Scene::new(1);
    scene.apply(job(
        "web",
        1,
        &format!("{{files: {files}, template: {{spec: {{containers: [{{name: main}}, {{name: side}}]}}}}}}"),
    ));
    let spec = scene.pods()[0].spec.clone().unwrap();
    let layouts = spec.containers.iter().map(|container| {
        let mounts = container.volume_mounts.iter().flatten().map(|mount| {
            let volume = spec.volumes.iter().flatten().find(|it| it.name == mount.name).unwrap();
            let sources = volume.projected.iter().flat_map(|it| it.sources.iter().flatten());
            let paths: Vec<_> =
                sources.map(|it| it.config_map.clone().unwrap().items.unwrap().remove(0).path).collect();
            format!("{}={} ", mount.mount_path, mount.sub_path.clone().unwrap_or(paths.join("+")))
        });
        format!("{}env={}", mounts.collect::<String>(), container.env_from.iter().flatten().count())
    });
    assert_eq!(
        layouts.collect::<Vec<_>>(),
        ["/conf=b /etc/a=content env=1", "/conf=b+more/c /etc/a=content env=0"]
    );
}

#[test]
fn a_file_that_could_not_reach_its_containers_is_refused_with_its_field() {
    let mounted =
        "template: {spec: {containers: [{name: main, volumeMounts: [{name: data, mountPath: /srv/data}]}]}}";
    for (files, expected) in [
        ("{name: a, path: /a, template: '{{ nope }}'}", "files[0].template: "),
        (
            "{name: a, path: /a, template: '', containers: [other]}",
            "files[0].containers: the template has no container other",
        ),
        ("{name: a, path: /a/../b, template: ''}", "files[0].path: no part"),
        ("{name: a, path: /a, template: '', onChange: Update}", "/ cannot"),
        ("{name: a, path: /etc/a, template: '', onChange: Update}", "/etc cannot"),
        (
            "{name: a, path: /a, template: ''}, {name: b, path: /a/b, template: ''}",
            "files[1].path: the file a is",
        ),
        (
            "{name: a, path: /d/a, template: '', onChange: Update}, {name: b, path: /d/b, template: '', onChange: Ignore}",
            "files[1].path",
        ),
        ("{name: a, path: /srv/a, template: '', onChange: Update}", "container main has the volume data"),
    ] {
        let problem = problem(&format!("{{files: [{files}], {mounted}}}"));
        assert!(problem.starts_with("spec.groups[0].files[") && problem.contains(expected), "{problem}");
    }
}

#[test]
fn pods_are_replaced_for_a_new_template_and_not_for_a_new_debounce() {
    let hash = |fields| {
        let spec = job("web", 1, &format!("{{files: [{{name: a, path: /a, {fields}}}]}}")).spec;
        ParsedSpec::new(spec).unwrap().groups.remove(0).hash
    };
    assert_eq!(hash("template: a"), hash("template: a, debounce: 1m"));
    assert_ne!(hash("template: a"), hash("template: b"));
}
