//! Gives a group's containers their directories, and makes files of their templates.

use drover_api::{File, OnChange, build};
use k8s_openapi::api::core::v1::PodSpec;

use super::{
    directories::{self, Bind, Place, Root, below},
    env, names,
    report::Report,
    task::Task,
    templates::Template,
};

const LONGEST_NAME: usize = 40;
/// One more than a group may have, which is enough to be refused.
const ENOUGH_FILES: usize = 33;

pub fn arrange(report: &Report, tasks: &mut [Task], pod: &mut PodSpec) -> Vec<File> {
    let is_alone = tasks.len() == 1;
    let mut files: Vec<File> = Vec::new();
    for task in tasks {
        mount(report, task, pod);
        for template in &task.templates {
            let stem = template
                .place
                .as_ref()
                .map_or(if template.file.hosts { "hosts" } else { "node" }, Place::file_name);
            for mut file in files_of(report, task, template).into_iter().take(ENOUGH_FILES - files.len()) {
                file.name =
                    names::unique(stem, LONGEST_NAME, |name| files.iter().any(|other| other.name == name));
                if !is_alone {
                    file.containers = vec![task.container.name.clone()];
                }
                files.push(file);
            }
        }
    }
    files
}

/// A template with `env` is two files, if the task may read it at its path too.
fn files_of(report: &Report, task: &Task, template: &Template) -> Vec<File> {
    let (layout, given) = (&task.layout, &template.file);
    let Some(place) = &template.place else { return vec![given.clone()] };
    let path = layout.path_of(place);
    let on_disk = build!(File { env: false, writable: true, path: path.clone(), ..given.clone() });
    if !given.env {
        if path.is_none() {
            let message =
                "this template is left out: the container cannot see its destination, in Nomad either";
            report.warn(
                &template.span,
                message,
                "write it to local/, and bind it to its place with `volumes`",
            );
        }
        return path.map(|_| on_disk).into_iter().collect();
    }
    let tells_task = matches!(given.on_change, OnChange::Signal | OnChange::Script);
    let on_change = if given.on_change == OnChange::RestartTask { given.on_change } else { OnChange::Ignore };
    let variables = build!(File {
        on_change,
        template: format!("{}{}", template.head, given.template),
        mode: None,
        uid: None,
        gid: None,
        signal: None,
        script: None,
        ..given.clone()
    });
    // A pod that only reads variables needs no sidecar.
    let may_be_read = tells_task
        || template.is_rendered_in_pod
        || !layout.is_container
        || layout.mentions(place.root)
        || place.root == Root::Alloc
        || layout.binds.iter().any(|bind| place.below(&bind.place).is_some());
    let on_change = if given.on_change == OnChange::RestartTask { OnChange::Update } else { given.on_change };
    let on_disk = (may_be_read && path.is_some()).then(|| build!(File { on_change, ..on_disk }));
    [variables].into_iter().chain(on_disk).collect()
}

fn mount(report: &Report, task: &mut Task, pod: &mut PodSpec) {
    let Task { container, layout, label, .. } = task;
    let owner = container.name.clone();
    for Bind { place, target, read_only } in &layout.binds {
        // Nothing can be mounted below what is read-only.
        let is_parent = layout
            .binds
            .iter()
            .any(|other| below(&other.target, target).is_some_and(|rest| !rest.is_empty()));
        directories::mount(pod, container, &owner, place, target, *read_only && !is_parent);
    }
    // To mount a part of a volume is the way to have the kubelet make that directory.
    let shared = ["data", "tmp"].map(|name| Place { root: Root::Alloc, rest: name.to_owned() });
    for place in Root::MOUNTED.map(Root::place).iter().chain(&shared) {
        directories::mount(pod, container, &owner, place, &layout.own_path(place), false);
    }
    for root in Root::MOUNTED {
        if container.env.iter().flatten().all(|variable| variable.name != root.variable()) {
            container
                .env
                .get_or_insert_default()
                .push(env::variable(root.variable(), &layout.own_path(&root.place())));
        }
    }
    if layout.mentions_shared("logs") {
        let advice = "read the kubelet's /var/log/pods, or let the other task write to alloc/ itself";
        let message = "this task names alloc/logs, where no task's output is kept";
        report.refuse_waivable("alloc-logs", &label.span, message, advice, "it finds none there");
    }
}
