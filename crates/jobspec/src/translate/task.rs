//! One task, which becomes one container. What it says of the network is read first, since the group's
//! ports decide what its other fields mean.

use drover_api::{GoDuration, PodTemplate, Restart, Vault, build};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::{
    JobContext, artifacts,
    credentials::Credentials,
    directories::{Layout, Place, Root},
    driver::{self, Attachment, Driver},
    env, hosts, integrations,
    lifecycle::Lifecycle,
    names,
    network::Network,
    placement::{self, Rules},
    policy,
    reader::{Reader, Spanned},
    report::Report,
    resources::{self, Resources},
    scope::Scope,
    services::{self, DeclaredService},
    templates::{self, Template},
    vault::{self, Login},
    volumes::{self, Volumes},
};

/// Keys whose values the task does not read: they say where something comes from or goes, or are for consumers.
const NOT_READ: [&str; 5] = ["destination", "source", "volumes", "tags", "canary_tags"];

/// The agents that run on each of Nomad's clients, by their usual ports.
const AGENTS: [(&str, &str, &str); 2] = [
    (
        ":4646",
        "Nomad",
        "point it at the Nomad API that the controller serves; `identity { file = true }` gives the pod a token",
    ),
    (":8500", "Consul", "keep Consul and turn on the controller's mirror, or use the controller's Nomad API"),
];

/// What a task finds in its group.
pub struct GroupContext<'a> {
    pub job: &'a JobContext<'a>,
    pub scope: &'a Scope<'a>,
    pub network: &'a Network,
    pub volumes: &'a Volumes,
    pub restart: &'a Restart,
    pub login: Option<Login>,
    pub has_several_instances: bool,
    pub has_several_tasks: bool,
}

pub struct PartialTask<'a> {
    block: Reader<'a>,
    config: Reader<'a>,
    resources: Option<Reader<'a>>,
    label: Spanned<String>,
    name: String,
    driver: Driver,
    text: String,
    ports: Vec<String>,
    attachment: Attachment,
}

pub struct Task {
    /// Its name in the file.
    pub label: Spanned<String>,
    pub container: Container,
    /// What it needs of `drover-task`, without its name.
    pub own: drover_api::Task,
    pub lifecycle: Lifecycle,
    pub layout: Layout,
    pub templates: Vec<Template>,
    pub services: Vec<DeclaredService>,
    /// The names of the ports that it listens on, as far as it says.
    pub ports: Vec<String>,
    pub rules: Rules,
    pub restart: Restart,
    pub shutdown_delay: Option<Spanned<GoDuration>>,
    pub payload: Option<Spanned<Place>>,
    /// The keys by which it asks for a namespace of the node's.
    pub host_namespaces: Vec<Spanned<&'static str>>,
}

impl<'a> PartialTask<'a> {
    /// Reads as much of each task as settles the network.
    pub fn all(
        tasks: Vec<(Spanned<String>, Reader<'a>)>,
        scope: &Scope<'a>,
        network: &mut Network,
        pod: &mut PodSpec,
    ) -> Vec<Self> {
        let (report, mut partial_tasks) = (scope.report, Vec::<Self>::new());
        let labels: Vec<_> = tasks.iter().map(|(label, _)| label.value.clone()).collect();
        for (label, mut block) in tasks {
            let text = block.strings(&NOT_READ);
            let Some(driver) = Driver::read(&mut block) else {
                block.skip_rest();
                continue;
            };
            let name = names::choose_label(report, "task", &label, |candidate| {
                partial_tasks.iter().any(|partial| partial.name == candidate)
            });
            let mut config =
                block.block("config").unwrap_or_else(|| Reader::empty(report, "config", block.span));
            let mut resources = block.block("resources");
            if let Some(resources) = &mut resources {
                network.read(resources, Some(&label), scope, pod);
            }
            let (ports, attachment) = driver::connect(driver, &mut config, &label, &labels, network);
            partial_tasks.push(Self {
                block,
                config,
                resources,
                label,
                name,
                driver,
                text,
                ports,
                attachment,
            });
        }
        network.on_host = partial_tasks.iter().any(|partial| partial.attachment == Attachment::Node);
        pod.host_network = network.on_host.then_some(true);
        let apart: Vec<_> = partial_tasks
            .iter()
            .filter(|partial| partial.attachment == Attachment::Own && !network.is_shared)
            .collect();
        if let Some(partial) = apart.last().filter(|_| network.on_host || apart.len() > 1) {
            if network.on_host {
                let message = "another task puts the pod on the node's network, where all that this one listens on is open";
                let advice = "move one of the two to a group of its own";
                report.refuse_waivable(
                    "shared-network",
                    &partial.label.span,
                    message,
                    advice,
                    "both are on it",
                );
            } else {
                let message = "the group's tasks share one network, where Nomad gives this one its own";
                report.warn(&partial.label.span, message, "see that no two tasks listen on the same port");
            }
        }
        let off_node = partial_tasks
            .iter()
            .filter(|partial| partial.attachment != Attachment::Node && !network.is_shared);
        let mapped: Vec<_> = off_node.flat_map(|partial| partial.ports.clone()).collect();
        // A bridge publishes all of the group's ports, and Docker only those that a task lists.
        let publishes_all = network.is_shared && !network.is_isolated;
        network.fit_to_pod(report, &mapped, if publishes_all { None } else { Some(&mapped) });
        partial_tasks
    }

    pub fn finish(self, group: &GroupContext, pod: &mut PodTemplate) -> Task {
        let Self { mut block, mut config, resources, label, name, driver, text, ports, .. } = self;
        let (report, type_) = (block.report, group.job.type_);
        let mut resources = Resources::read(report, resources, driver != Driver::RawExec);

        let mut scope = group.scope.clone();
        scope.name("NOMAD_TASK_NAME", &label, &name);
        group.network.add_variables(&mut scope, Some(&label));
        for (name, value) in resources.variables() {
            scope.constant(name, &value.to_string());
        }
        let mut own = build!(drover_api::Task { driver: driver.on_the_node(report, &label) });
        let mut layout =
            Layout::new(text, driver.is_container(), own.driver == Some(drover_api::Driver::RawExec));
        for root in Root::MOUNTED {
            scope.constant(root.variable(), &layout.own_path(&root.place()));
        }
        scope.export(&layout.text, &label.span);
        group.network.add_own_address(&mut scope);
        env::read(&mut block, &mut scope);
        let login = vault::read(&mut block, group.login.as_ref());
        if login.as_ref().is_some_and(|login| login.vault.env) {
            scope.render("VAULT_TOKEN");
        }
        let mut templates = templates::read(&mut block, &mut scope, &group.job.id);
        for template in templates.iter().filter(|template| template.reads_vault && login.is_none()) {
            report.refuse(
                &template.span,
                "this template reads Vault, and its task has no `vault` block",
                "add one",
            );
        }
        own.vault = login.map(|Login { vault, has_file }| {
            let file = Place { root: Root::Secrets, rest: "vault_token".to_owned() };
            build!(Vault { token_path: has_file.then(|| layout.own_path(&file)), ..vault })
        });

        let mut container = Container { name, ..Container::default() };
        own.user = resources::user(&mut block, &scope, layout.is_on_node, &mut container);
        let mut credentials = Credentials::new(&scope, &group.job.id);
        let artifacts = artifacts::read(&mut block, &mut credentials);
        layout.downloads = artifacts.iter().map(|artifact| artifact.place.value.clone()).collect();
        let mut target = driver::Target {
            driver,
            task: &label,
            scope: &scope,
            group,
            container: &mut container,
            pod,
            layout: &mut layout,
            resources: &mut resources,
            templates: &mut templates,
            host_namespaces: Vec::new(),
        };
        driver::configure(&mut config, &mut target);
        volumes::mount(&mut block, &mut target);
        let host_namespaces = target.host_namespaces;
        container.resources = Some(resources.requirements());

        let services = services::read(
            &mut block,
            &scope,
            Some(services::Owner { label: &label, container: &container.name }),
        );
        own.artifacts = artifacts::downloads(&artifacts, &credentials, &mut layout);
        for template in &mut templates {
            template.file.template_path = template.source.as_ref().map(|source| layout.bound_path_of(source));
        }
        layout.hosts.append(&mut hosts::consul_lines(&scope, &label.span, &layout.text, layout.is_on_node));
        if !layout.hosts.is_empty() {
            templates.push(Template::of_hosts(layout.hosts.iter().cloned().collect(), &label.span));
        }
        let defined = env::own(&scope);
        let (mut variables, of_the_node) = env::of_the_node(&scope, &label.span);
        variables.extend(defined);
        if let Some(text) = of_the_node {
            templates.push(Template::of_the_node(text, &label.span));
        }
        container.env = Some(variables).filter(|variables| !variables.is_empty());
        let payload = block.block("dispatch_payload").and_then(|mut payload| {
            let file = payload.required("file")?;
            Place::read(&scope, &Spanned::new(format!("local/{}", file.value), &file.span))
        });
        identity(&mut block, &mut pod.spec);
        read_unsupported(&mut block, &layout.text);
        refuse_own_agent(&scope);
        Task {
            lifecycle: Lifecycle::read(&mut block, driver),
            rules: placement::read(&mut block, type_),
            restart: policy::restart(&mut block, type_, group.restart),
            shutdown_delay: block.duration("shutdown_delay"),
            label,
            container,
            own,
            layout,
            templates,
            services,
            ports,
            payload,
            host_namespaces,
        }
    }
}

/// The pod gets a token only if a task asks for Nomad's own.
fn identity(task: &mut Reader, pod: &mut PodSpec) {
    for mut block in task.blocks("identity") {
        let is_nomads = block.text("name").is_none_or(|name| name.value == "default");
        let is_handed_over = block.on("env").or(block.on("file")).is_some();
        if is_nomads && is_handed_over {
            pod.automount_service_account_token = Some(true);
            let message =
                "there is no NOMAD_TOKEN or task API socket: the pod gets its service account's token";
            let advice =
                "read /var/run/secrets/kubernetes.io/serviceaccount/token, which Drover's Nomad API accepts";
            task.report.warn(block.span, message, advice);
        } else if is_handed_over {
            let advice = "project a service account token with that audience into the Job's pod";
            let message = "Drover signs no workload identities";
            task.report.refuse_waivable(
                "identity",
                block.span,
                message,
                advice,
                "the task gets no such token",
            );
        }
        block.skip_rest();
    }
}

/// A pod has one set of namespaces, so a task that asks for the node's would open them to its siblings.
pub fn check_host_namespaces(report: &Report, tasks: &[Task]) {
    for asked in tasks.iter().flat_map(|task| &task.host_namespaces) {
        let has_asked = |task: &Task| task.host_namespaces.iter().any(|key| key.value == asked.value);
        if !tasks.iter().all(has_asked) {
            let message =
                format!("`{}` would put the group's other tasks in the node's namespace too", asked.value);
            let advice = "move this task to a group of its own";
            report.refuse_waivable(asked.value, &asked.span, &message, advice, "all of them are in it");
        }
    }
}

/// What a container has no field for.
fn read_unsupported(task: &mut Reader, text: &str) {
    integrations(task);
    task.refuse_key(
        "csi_plugin",
        "Kubernetes runs CSI drivers its own way",
        "install the driver's own chart",
    );
    task.refuse_key(
        "schedule",
        "a task cannot be paused by the clock",
        "set spec.suspend from a periodic Job",
    );
    task.leave_out(
        &["logs"],
        "the kubelet rotates logs",
        "set containerLogMaxSize and containerLogMaxFiles there",
    );
    task.leave_out(&["action"], "there are no named commands", "run it with `drover alloc exec`");
    task.leave_out(&["scaling"], "resources are fixed", "remove it");
    task.leave_out(&["kind"], "it is Nomad's own mark", "remove it");
    for (port, agent, advice) in AGENTS {
        if text.split(port).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit())) {
            let message =
                format!("this task seems to call {agent}'s API, at {port}, which the nodes may not have");
            task.report.warn(task.span, message, advice);
        }
    }
}

/// Each of Nomad's nodes has an agent that takes the whole of its API, and no node has one here.
fn refuse_own_agent(scope: &Scope) {
    const LOCAL: [&str; 5] = ["api.sock", "localhost", "127.0.0.1", "${attr.", "${NOMAD_IP_"];
    let address = scope.defined().find(|(name, _)| *name == "NOMAD_ADDR").map(|(_, value)| value);
    if let Some(address) = address.filter(|address| LOCAL.iter().any(|local| address.contains(local))) {
        let message = "this task calls the Nomad agent of its node, and the nodes have none";
        let advice = "set NOMAD_ADDR to https://drover-nomad.drover-system:4646, and NOMAD_TOKEN to the token of a service account";
        scope.report.refuse_waivable(
            "nomad-agent",
            &address.span,
            message,
            advice,
            "the address stays as it is",
        );
    }
}
