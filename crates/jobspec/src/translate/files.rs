//! Decides where a group's containers find their directories and their rendered files.
//!
//! A file is mounted by its path in the container, so a template that a task sees at two paths is two files.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{File, OnChange, build};
use k8s_openapi::api::core::v1::PodSpec;

use super::{
    directories::{self, Bind, Place, Root, below, join},
    env, names,
    report::Report,
    task::Task,
    templates::Template,
};

const LONGEST_NAME: usize = 40;
/// One more than a group may have, which is enough to be refused.
const ENOUGH_FILES: usize = 33;

/// One template at one path, in the tasks at these positions; its owner first.
struct TemplateCopy<'a> {
    template: &'a Template,
    path: Option<String>,
    tasks: Vec<usize>,
}

pub fn arrange(report: &Report, tasks: &mut [Task], pod: &mut PodSpec) -> Vec<File> {
    let templates: Vec<_> = tasks.iter_mut().map(|task| std::mem::take(&mut task.templates)).collect();
    let mut copies = Vec::new();
    for (owner, owned) in templates.iter().enumerate() {
        for template in owned {
            if copies.len() < ENOUGH_FILES {
                copies.extend(copies_of(report, tasks, owner, template));
            }
        }
    }
    copies.truncate(ENOUGH_FILES);
    let seen_by = |position| copies.iter().filter(|copy| copy.tasks.contains(&position)).collect::<Vec<_>>();

    let roots: Vec<_> =
        tasks.iter().enumerate().map(|(position, task)| roots(task, &seen_by(position))).collect();
    // Two images may agree on a path in `alloc/` without a word of it in the file.
    let shares = tasks.len() > 1 || roots.iter().any(|roots| roots.contains(&Root::Alloc));
    for (position, (task, mut roots)) in tasks.iter_mut().zip(roots).enumerate() {
        if shares {
            roots.insert(Root::Alloc);
        }
        mount(report, task, &roots, &seen_by(position), pod);
    }

    let is_alone = matches!(tasks, [only] if only.fetcher.is_none());
    let mut files: Vec<File> = Vec::new();
    for TemplateCopy { template, path, tasks: positions } in &copies {
        let readers: Vec<_> = positions.iter().filter_map(|&position| tasks.get(position)).collect();
        let stem = template.place.as_ref().map_or("node", Place::file_name);
        let mut file = build!(File {
            name: names::unique(stem, LONGEST_NAME, |name| files.iter().any(|other| other.name == name)),
            env: path.is_none(),
            path: path.clone(),
            mode: template.file.mode.filter(|_| path.is_some()),
            ..template.file.clone()
        });
        if !is_alone {
            let fetchers = readers
                .iter()
                .filter(|task| file.env && task.layout.fetcher_reads_env)
                .flat_map(|task| &task.fetcher);
            file.containers = readers
                .iter()
                .map(|task| &task.container)
                .chain(fetchers)
                .map(|container| container.name.clone())
                .collect();
        }
        if let Some(path) = path.as_ref().filter(|_| template.is_live && !template.file.env) {
            file.on_change = on_change_of_live(report, template, path, &readers);
        }
        files.push(file);
    }
    files
}

fn copies_of<'a>(
    report: &Report,
    tasks: &[Task],
    owner: usize,
    template: &'a Template,
) -> Vec<TemplateCopy<'a>> {
    let mut paths: BTreeMap<Option<String>, Vec<usize>> = BTreeMap::new();
    if template.file.env {
        paths.insert(None, vec![owner]);
    }
    if let Some(place) = &template.place {
        let others = (0..tasks.len()).filter(|&other| other != owner && place.root == Root::Alloc);
        for position in std::iter::once(owner).chain(others) {
            for path in
                tasks.get(position).map(|task| paths_in(task, place, template.file.env)).unwrap_or_default()
            {
                paths.entry(Some(path)).or_default().push(position);
            }
        }
    }
    if paths.is_empty() {
        let message = "this template is left out: the container cannot see its destination, in Nomad either";
        report.warn(&template.span, message, "write it to local/, and bind it to its place with `volumes`");
    }
    paths.into_iter().map(|(path, tasks)| TemplateCopy { template, path, tasks }).collect()
}

/// Through each bind, and at its own path if there is no bind or the task seems to look there too.
fn paths_in(task: &Task, place: &Place, is_env: bool) -> BTreeSet<String> {
    let layout = &task.layout;
    let mut paths: BTreeSet<_> =
        layout.binds.iter().filter_map(|bind| Some(join(&bind.target, place.below(&bind.place)?))).collect();
    let is_read = if is_env {
        layout.mentions(place.root) && layout.text.contains(&format!("/{}", place.rest))
    } else {
        paths.is_empty() || layout.mentions(place.root) || !layout.is_container
    };
    if is_read && place.root != Root::Task {
        paths.insert(place.path());
    } else if is_read && !layout.is_container {
        paths.insert(format!("/{}", place.rest));
    }
    paths
}

/// The directories that a task needs at their own paths.
fn roots(task: &Task, files: &[&TemplateCopy]) -> BTreeSet<Root> {
    // Then these are all that Nomad lets the task write to.
    let has_read_only_root = task
        .container
        .security_context
        .as_ref()
        .is_some_and(|context| context.read_only_root_filesystem == Some(true));
    let is_used = |root: &Root| {
        has_read_only_root
            || task.layout.mentions(*root)
            || task.layout.downloads.iter().any(|place| place.root == *root)
            || *root == Root::Alloc && task.layout.binds.iter().any(|bind| bind.place.root == Root::Alloc)
            || files
                .iter()
                .flat_map(|copy| &copy.path)
                .any(|path| below(path, &root.place().path()).is_some())
    };
    Root::MOUNTED.into_iter().filter(is_used).collect()
}

fn mount(
    report: &Report,
    task: &mut Task,
    roots: &BTreeSet<Root>,
    files: &[&TemplateCopy],
    pod: &mut PodSpec,
) {
    let Task { container, layout, fetcher, label, .. } = task;
    let owner = container.name.clone();
    for Bind { place, target, read_only } in &layout.binds {
        let inside =
            || files.iter().filter_map(|copy| Some((copy.template, below(copy.path.as_ref()?, target)?)));
        // A file that is updated in place brings its directory along.
        let is_replaced = inside().any(|(template, rest)| {
            rest.is_empty()
                || template.is_live
                    && layout.is_container
                    && !template.file.env
                    && !rest.contains('/')
                    && layout.downloads.is_empty()
        });
        // Nothing can be mounted below what is read-only.
        let is_parent = inside().next().is_some()
            || layout
                .binds
                .iter()
                .any(|other| below(&other.target, target).is_some_and(|rest| !rest.is_empty()));
        if !is_replaced {
            directories::mount(pod, container, &owner, place, target, *read_only && !is_parent);
        }
    }
    for root in roots {
        let (place, path) = (root.place(), root.place().path());
        directories::mount(pod, container, &owner, &place, &path, false);
        if container.env.iter().flatten().all(|variable| variable.name != root.variable()) {
            container.env.get_or_insert_default().push(env::variable(root.variable(), &path));
        }
    }
    for name in ["data", "tmp"].into_iter().filter(|name| layout.mentions_shared(name)) {
        let place = Place { root: Root::Alloc, rest: name.to_owned() };
        directories::mount(pod, container, &owner, &place, &place.path(), false);
    }
    if layout.mentions_shared("logs") {
        let advice = "read the kubelet's /var/log/pods, or let the other task write to alloc/ itself";
        report.warn(&label.span, "this task names alloc/logs, where no task's output is kept", advice);
    }
    if let Some(fetcher) = fetcher {
        for root in layout.downloads.iter().map(|place| place.root) {
            directories::mount(pod, fetcher, &owner, &root.place(), &root.place().path(), false);
        }
    }
}

/// A file can change under a running task only if its whole directory is given over to rendered files.
fn on_change_of_live(report: &Report, template: &Template, path: &str, readers: &[&Task]) -> OnChange {
    let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
    let is_free = |task: &&Task| {
        let mut mounts = task.container.volume_mounts.iter().flatten();
        let mut own =
            task.layout.binds.iter().map(|bind| bind.target.value.clone()).filter(|target| target != path);
        let is_own = own.any(|target| below(directory, &target).is_some())
            || Root::MOUNTED.iter().any(|root| below(directory, &root.place().path()).is_some());
        is_own
            && task.layout.downloads.is_empty()
            && mounts.all(|mount| below(&mount.mount_path, directory).is_none())
    };
    if readers.iter().all(is_free) {
        let message = format!(
            "{directory} becomes read-only and holds only rendered files, so that this one can change"
        );
        report.warn(&template.span, message, "let the task keep its own files elsewhere");
        return OnChange::Update;
    }
    let advice =
        "give it a directory of its own, such as local/live/, and bind that directory rather than the file";
    report.warn(&template.span, format!("a running task keeps the {path} that it started with"), advice);
    OnChange::Ignore
}
