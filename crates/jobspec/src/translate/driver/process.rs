//! `exec`, `raw_exec` and `java` tasks, which run the node's programs, or those of an image that the user names.

use super::{Driver, Target, security};
use crate::translate::{
    directories::{Bind, Place, Root, join},
    reader::{Reader, Spanned},
    report::Report,
    resources::NOBODY,
};

const EXECUTABLE: u16 = 0o111;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

pub fn read(config: &mut Reader, target: &mut Target) {
    target.container.image = image(config.report, target.task).cloned();
    if let Some(image) = &target.container.image {
        let message = format!("this task runs in {image}, and sees none of the node's files");
        config.report.warn(&target.task.span, message, "see that the image has the programs that it calls");
    }
    // The task's directory is its working directory, so that a path such as local/app holds.
    let directory = own_directory(target);
    let (program, mut args) = match target.driver {
        Driver::Java => (Some("java".to_owned()), java(config)),
        _ => (config.required("command").map(|command| program(&command, target)), Vec::new()),
    };
    args.extend(config.list("args"));
    target.container.command = program.map(|program| vec![program]);
    target.container.args = Some(args.iter().map(|argument| target.scope.argument(argument)).collect())
        .filter(|_| !args.is_empty());
    if !target.layout.is_on_node {
        security::capabilities(config, target);
        set_user(target);
    }
    let given = config.text("work_dir").and_then(|path| target.scope.fixed(&path));
    target.container.working_dir = Some(given.map_or(directory, |given| given.value));
    security::namespaces(config, target);
    let keys = ["cgroup_v1_override", "cgroup_v2_override", "oom_score_adj", "denied_envvars", "unveil"];
    config.leave_out(&keys, "the container confines the task", "remove it");
}

/// The image that the user has named for a task that has none.
pub fn image<'r>(report: &'r Report, task: &str) -> Option<&'r String> {
    let images = &report.options.images;
    images.get(&Some(task.to_owned())).or_else(|| images.get(&None))
}

fn may_be_root(target: &Target) -> bool {
    let user = target.container.security_context.as_ref().and_then(|context| context.run_as_user);
    user.is_none_or(|user| user == 0)
}

/// Makes `exec` and `java` tasks run as nobody, unless they name a user.
fn set_user(target: &mut Target) {
    let (report, task, driver) = (target.scope.report, target.task, target.driver);
    let context = target.context();
    if context.run_as_user.is_none() && driver != Driver::RawExec {
        (context.run_as_user, context.run_as_group) = (Some(NOBODY.into()), Some(NOBODY.into()));
    }
    if may_be_root(target) {
        return;
    }
    // Nomad hands its capabilities to any user, and Kubernetes only to root.
    let advice = "set user = \"root\"";
    if target.context().capabilities.as_ref().is_some_and(|capabilities| capabilities.add.is_some()) {
        let message = "in a container, only root gains what `cap_add` names";
        report.refuse_waivable("cap_add", &task.span, message, advice, "the task runs without it");
    }
    let network = target.group.network;
    let mut numbers = network.ports.iter().filter_map(|port| port.to.or(port.static_));
    if let Some(number) = numbers.find(|&number| number < FIRST_UNPRIVILEGED_PORT) {
        if network.on_host {
            let message = format!("on the node's network, only root can listen on the group's port {number}");
            let advice = format!("{advice}, or give the group's network mode = \"bridge\"");
            report.refuse_waivable("privileged-port", &task.span, &message, &advice, "this task cannot");
        } else {
            let name = "net.ipv4.ip_unprivileged_port_start".to_owned();
            security::sysctl(name, &Spanned::new("0".to_owned(), &task.span), target);
        }
    }
}

/// Gives the task a directory that it can write to, with `local/`, `secrets/` and `alloc/` in it.
fn own_directory(target: &mut Target) -> String {
    let directory = target.layout.own_path(&Root::Task.place());
    let bind = |place: Place, path: String| Bind {
        place,
        target: Spanned::new(path, &target.task.span),
        read_only: false,
    };
    target.layout.binds.push(bind(Root::Task.place(), directory.clone()));
    // The kubelet makes what is mounted.
    target
        .layout
        .binds
        .push(bind(Place { root: Root::Task, rest: "tmp".to_owned() }, join(&directory, "tmp")));
    if !target.layout.is_on_node {
        // In Nomad that directory is the root too.
        target
            .layout
            .binds
            .extend(Root::MOUNTED.map(|root| bind(root.place(), join(&directory, root.name()))));
        let places = target.templates.iter().filter_map(|template| template.place.clone());
        let loose = places
            .filter(|place| place.root == Root::Task)
            .map(|place| bind(place.clone(), join("/", &place.rest)));
        target.layout.binds.extend(loose);
    }
    directory
}

fn java(config: &mut Reader) -> Vec<Spanned<String>> {
    let mut args = config.list("jvm_options");
    let (class_path, jar, class) = (config.text("class_path"), config.text("jar_path"), config.text("class"));
    if jar.is_none() && class.is_none() {
        config.report.refuse(config.span, "`config` has neither `jar_path` nor `class`", "add one");
    }
    for (flag, value) in [("-cp", class_path), ("-jar", jar)] {
        if let Some(value) = value {
            args.extend([Spanned::new(flag.to_owned(), &value.span), value]);
        }
    }
    args.extend(class);
    args
}

/// Nomad looks for a command in `local/` first, and makes what it finds in the task's directory executable.
fn program(command: &Spanned<String>, target: &mut Target) -> String {
    let known = target.scope.known(command).unwrap_or_default();
    let places = [Place::parse(&format!("local/{known}")), Place::parse(&known)];
    for place in places.iter().flatten() {
        let template = target.templates.iter_mut().find(|template| template.place.as_ref() == Some(place));
        let is_rendered = template.is_some();
        if let Some(template) = template {
            template.file.mode = Some(template.file.mode.unwrap_or(0o644) | EXECUTABLE);
        }
        if is_rendered || target.layout.downloads.contains(place) {
            return target.scope.argument(&Spanned::new(target.layout.own_path(place), &command.span));
        }
    }
    if target.container.image.is_some()
        && !command.starts_with(['/', '$'])
        && !known.starts_with("local/")
        && !target.layout.downloads.is_empty()
    {
        let advice = format!("if it comes from an artifact, write local/{known}");
        target.scope.report.warn(
            &command.span,
            "this command is looked for in the image, not in local/",
            advice,
        );
    }
    target.scope.argument(command)
}
