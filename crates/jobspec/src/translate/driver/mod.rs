//! A task's driver and its `config`. The three container drivers spell most keys alike, so they are read as one.

mod mounts;
mod process;
pub mod resolver;
mod security;

use drover_api::PodTemplate;
use k8s_openapi::api::core::v1::{Container, LocalObjectReference, PodSpec};

pub use self::security::default_pod;
use super::{
    directories::Layout,
    names,
    network::{self, Network},
    reader::{Reader, Spanned},
    report::Report,
    resources::{self, Resources},
    scope::{Scope, verbatim},
    stored_names,
    task::GroupContext,
    templates::Template,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Container,
    Exec,
    RawExec,
    Java,
}

/// All that a driver's keys can bear on.
pub struct Target<'a> {
    pub driver: Driver,
    pub task: &'a Spanned<String>,
    pub scope: &'a Scope<'a>,
    pub group: &'a GroupContext<'a>,
    pub container: &'a mut Container,
    pub pod: &'a mut PodTemplate,
    pub layout: &'a mut Layout,
    pub resources: &'a mut Resources,
    pub templates: &'a mut [Template],
    /// The keys by which the task asks for a namespace of the node's.
    pub host_namespaces: Vec<Spanned<&'static str>>,
}

impl Driver {
    pub fn read(task: &mut Reader) -> Option<Self> {
        let name = task.required("driver")?;
        match name.as_str() {
            "docker" | "podman" | "containerd-driver" | "containerd" => Some(Self::Container),
            "exec" | "exec2" => Some(Self::Exec),
            "raw_exec" => Some(Self::RawExec),
            "java" => Some(Self::Java),
            other => {
                let message = format!("a task of the driver {other:?} cannot become a container");
                task.report.refuse_waivable(
                    "driver",
                    &name.span,
                    &message,
                    "put the work in an image",
                    "the task is left out",
                );
                None
            }
        }
    }

    /// How the task runs the node's programs, unless it has an image.
    pub fn on_the_node(self, report: &Report, task: &str) -> Option<drover_api::Driver> {
        match self {
            _ if process::image(report, task).is_some() => None,
            Self::Container => None,
            Self::Exec | Self::Java => Some(drover_api::Driver::Exec),
            Self::RawExec => Some(drover_api::Driver::RawExec),
        }
    }

    pub fn is_container(self) -> bool {
        self == Self::Container
    }
}

/// The network that a task has in Nomad.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    /// Its group's if that has one, and otherwise one for itself.
    Own,
    Node,
    Sibling,
}

/// Returns the names of the task's ports, and its network.
pub fn connect(
    driver: Driver,
    config: &mut Reader,
    task: &str,
    siblings: &[String],
    network: &mut Network,
) -> (Vec<String>, Attachment) {
    let (report, mut ports) = (config.report, network.of_task(task).collect::<Vec<_>>());
    if !driver.is_container() {
        return (ports, if network.is_shared { Attachment::Own } else { Attachment::Node });
    }
    let listed = config.list("ports").into_iter().map(|label| (label, None));
    let mapped =
        config.map("port_map").into_iter().map(|(label, to)| (Spanned::new(label, &to.span), Some(to)));
    for (label, to) in listed.chain(mapped) {
        let Some(name) = network.find(&label, Some(task)).map(|port| port.name.clone()) else {
            report.warn(
                &label.span,
                format!("there is no port {:?}, so nothing is published for it", label.value),
                "declare it in `network`, or remove it here",
            );
            continue;
        };
        match to.map(|text| text.parse::<u16>().ok().filter(|&number| number > 0)) {
            Some(Some(to)) => network.map(&name, to),
            Some(None) => report.refuse(&label.span, "this is no port number", "write one from 1 to 65535"),
            None => {}
        }
        ports.push(name);
    }
    let mut attachment = config.on("host_network").map_or(Attachment::Own, |_| Attachment::Node);
    if let Some(mode) = config.text("network_mode") {
        match mode.split(':').next().unwrap_or_default() {
            "host" => attachment = Attachment::Node,
            "bridge" | "default" | "slirp4netns" | "pasta" | "task" => {}
            "none" => network::refuse_isolation(report, &mode.span),
            // Docker's container for a task has this name.
            "container"
                if siblings
                    .iter()
                    .any(|name| mode.value == format!("container:{name}-${{NOMAD_ALLOC_ID}}")) =>
            {
                attachment = Attachment::Sibling
            }
            "container" => {
                let message = "a pod cannot join the network of a container outside it";
                let advice = "make that container a task of this group";
                report.refuse_waivable("network_mode", &mode.span, message, advice, "it has its own");
            }
            _ => {
                let message = format!("the pod joins the cluster's network, not {:?}", mode.value);
                report.warn(&mode.span, message, "reach the others by the names of their services");
            }
        }
    }
    for key in ["ipv4_address", "ipv6_address", "static_ips", "mac_address", "static_macs"] {
        config.refuse_key(
            key,
            "the cluster's network plugin gives out addresses",
            "reach the task through a service",
        );
    }
    let advice = "give the task a `service` of that name";
    config.leave_out(
        &["network_aliases", "advertise_ipv6_address"],
        "services name and register a pod",
        advice,
    );
    (ports, attachment)
}

pub fn configure(config: &mut Reader, target: &mut Target) {
    let shared = |pod: &PodSpec| PodSpec {
        volumes: None,
        image_pull_secrets: None,
        host_pid: None,
        host_ipc: None,
        ..pod.clone()
    };
    let before = shared(&target.pod.spec);
    if target.driver.is_container() {
        image(config, target);
        command(config, target);
        security::read(config, target);
        resolver::read(config, target);
        mounts::read(config, target);
        limits(config, target);
        labels(config, target);
    } else {
        process::read(config, target);
    }
    if target.group.has_several_tasks && before != shared(&target.pod.spec) {
        let message =
            "this task's settings of names, DNS, groups, sysctls, `init` or runtime hold for the whole pod";
        config.report.warn(
            config.span,
            message,
            "move the task to a group of its own if the others must not have them",
        );
    }
}

/// Nomad may take an image's name from a template or from the node. A pod has it before either.
fn fixed_image(text: &Spanned<String>, target: &Target) -> Option<Spanned<String>> {
    let (scope, task) = (target.scope, &target.task.value);
    if let Some(name) = scope.known(text) {
        return Some(Spanned::new(name, &text.span));
    }
    if let Some(name) = scope.report.options.images.get(&Some(task.clone())) {
        let message = format!("the image is {name} on every node, whatever a template or the node says");
        scope.report.warn(&text.span, message, "to change it, run the job again with another");
        return Some(Spanned::new(name.clone(), &text.span));
    }
    scope.refuse_unfixed(text, &format!("write it out, or pass --image {task}=IMAGE"));
    None
}

fn image(config: &mut Reader, target: &mut Target) {
    let report = config.report;
    if let Some(given) = config.required("image").and_then(|image| fixed_image(&image, target)) {
        let name = ["docker://", "https://", "http://"]
            .iter()
            .find_map(|scheme| given.strip_prefix(scheme))
            .unwrap_or(&given);
        if name.is_empty()
            || name.contains(char::is_whitespace)
            || name.split(':').next().is_some_and(|transport| transport.ends_with("-archive"))
        {
            report.refuse(
                &given.span,
                "this names no image in a registry",
                "push the image to one, and name it there",
            );
        } else if name.contains(|c: char| !c.is_ascii_alphanumeric() && !"._-/:@[]".contains(c)) {
            let message = "no image can have this name, which may hold another tool's placeholder";
            report.warn(&given.span, message, "fill it in, or make it a `variable`");
        }
        target.container.image = Some(name.to_owned());
    }
    target.container.image_pull_policy = config.on("force_pull").map(|_| "Always".to_owned());
    if let Some(span) = config.skip("auth") {
        let name = stored_names::pull_secret(&target.group.job.name);
        let advice = format!("create it: kubectl create secret docker-registry {name} --docker-server=...");
        report.warn(&span, format!("the credentials are left out, for the Secret {name}"), advice);
        target.pod.spec.image_pull_secrets = Some(vec![LocalObjectReference { name }]);
    }
    config.refuse_key("load", "images come from a registry", "push the image to one");
    let keys = [
        "image_pull_timeout",
        "auth_soft_fail",
        "container_exists_attempts",
        "socket",
        "os",
        "arch",
        "variant",
    ];
    config.leave_out(&keys, "the kubelet pulls images by its own settings", "remove it");
}

/// Docker's `entrypoint` is Kubernetes' `command`, and its `command` is the first of the `args`.
fn command(config: &mut Reader, target: &mut Target) {
    let Target { scope, container, .. } = target;
    let line =
        |words: Vec<Spanned<String>>| Some(words.iter().map(|word| scope.argument(word)).collect::<Vec<_>>());
    let mut args: Vec<_> = config.text("command").into_iter().chain(config.list("args")).collect();
    let mut entrypoint = config.list("entrypoint");
    // An empty entrypoint clears the image's.
    if entrypoint.len() == 1 && entrypoint.iter().all(|word| word.is_empty()) {
        entrypoint = std::mem::take(&mut args);
    }
    container.command = line(entrypoint).filter(|words| !words.is_empty());
    container.args = line(args).filter(|words| !words.is_empty());
    let directory =
        ["work_dir", "working_dir", "cwd"].map(|key| config.text(key)).into_iter().flatten().next();
    container.working_dir = directory.and_then(|path| scope.fixed(&path)).map(|path| path.value);
    container.stdin = config.on("interactive").map(|_| true);
    container.tty = config.on("tty").map(|_| true);
    if let Some(mut checks) = config.block("healthchecks") {
        // Kubernetes never runs an image's own check, and Nomad never reads its outcome.
        checks.flag("disable");
    }
    config.leave_out(
        &["logging"],
        "output goes to the kubelet's log files",
        "collect those with a log shipper",
    );
}

fn limits(config: &mut Reader, target: &mut Target) {
    target.resources.caps_cpu |= config.on("cpu_hard_limit").is_some();
    if let Some(limit) =
        config.number("memory_hard_limit", 0..=resources::MOST).filter(|limit| limit.value > 0)
    {
        target.resources.memory_limit = target.resources.memory_limit.max(Some(limit.value));
    }
    let advice = "set it for all containers, in the kubelet or the container runtime";
    let keys = [
        "ulimit",
        "file_limit",
        "pids_limit",
        "cpu_cfs_period",
        "cpuset_cpus",
        "oom_score_adj",
        "memory_reservation",
        "memory_swap",
        "memory_swappiness",
        "storage_opt",
    ];
    config.leave_out(&keys, "a pod has no such setting", advice);
}

/// They become annotations, which take any value.
fn labels(config: &mut Reader, target: &mut Target) {
    let is_name = |name: &str| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        name.len() <= names::LABEL
            && name.starts_with(is_edge)
            && name.ends_with(is_edge)
            && name.chars().all(|c| is_edge(c) || matches!(c, '-' | '_' | '.'))
    };
    let mut kept = None;
    for (key, value) in config.map("labels").into_iter().chain(config.map("annotations")) {
        let is_key = key
            .split_once('/')
            .map_or(is_name(&key), |(domain, name)| names::is_domain(domain) && is_name(name));
        match target.scope.known(&value).filter(|_| is_key) {
            Some(text) => {
                target.pod.metadata.annotations.insert(key, text);
                kept = kept.or(Some(value.span));
            }
            None => {
                let message = format!(
                    "the label {key:?} is left out: its name or its value does not suit an annotation"
                );
                config.report.warn(
                    &value.span,
                    message,
                    "use a short plain name, and a value that is the same for all pods",
                );
            }
        }
    }
    if let Some(span) = kept {
        let advice = "point whatever reads Docker's labels at the pod, or at the service's tags";
        config.report.warn(&span, "the container's labels become annotations of the pod", advice);
    }
}

/// A shell's line for a container's `command`.
pub fn shell(script: &str) -> Vec<String> {
    vec!["/bin/sh".to_owned(), "-c".to_owned(), verbatim(script)]
}
