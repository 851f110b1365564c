//! A group's network and ports.
//!
//! A port that Nomad publishes becomes a host port, for TCP and UDP. The pod has a network of its own, as a
//! Docker container has, unless a task asks for the node's.

use std::ops::RangeInclusive;

use drover_api::{Port, Protocol, build, env_label};
use k8s_openapi::api::core::v1::PodSpec;

use super::{
    driver::resolver,
    reader::{Reader, Spanned},
    report::Report,
    scope::{POD_ADDRESS, Scope},
};
use crate::source::Span;

/// Numbers for ports that are neither published nor mapped: above those that Linux and Drover give out by default.
const SPARE_NUMBERS: RangeInclusive<u16> = 61_000..=u16::MAX;

const UNUSED: &str = "drover-unused";

/// The one host network that every node has.
pub const LOOPBACK: &str = "loopback";

/// The variables of a port, each between `NOMAD_` and its label.
const FAMILIES: [&str; 7] = ["PORT", "ALLOC_PORT", "IP", "ADDR", "HOST_PORT", "HOST_IP", "HOST_ADDR"];

struct DeclaredPort {
    label: Spanned<String>,
    /// The task in whose `resources` it is, in the old style.
    task: Option<String>,
    /// Its name among the group's ports.
    name: String,
    host_network: Option<String>,
    /// If it is not published, the number of the node's port that Nomad's variables name all the same.
    idle_host_port: Option<u16>,
}

#[derive(Default)]
pub struct Network {
    declared: Vec<DeclaredPort>,
    pub ports: Vec<Port>,
    /// The tasks share a network in Nomad too.
    pub is_shared: bool,
    /// In Nomad the group has no network at all.
    pub is_isolated: bool,
    /// The pod runs on the node's network.
    pub on_host: bool,
    pub has_node_hostname: bool,
}

impl Network {
    /// Reads the `network` of a group, or of a task's `resources`.
    pub fn read(&mut self, parent: &mut Reader, task: Option<&str>, scope: &Scope, pod: &mut PodSpec) {
        let Some(mut block) = parent.block("network") else { return };
        let report = block.report;
        if let Some(mode) = block.text("mode").filter(|mode| mode.value != "host") {
            self.is_shared = true;
            match mode.as_str() {
                "bridge" => {}
                "none" => {
                    self.is_isolated = true;
                    refuse_isolation(report, &mode.span);
                }
                other if other.starts_with("cni/") => {
                    let advice = "attach further networks with your CNI plugin's annotation";
                    report.warn(&mode.span, "the pod joins the cluster's network instead", advice);
                }
                _ => report.refuse(
                    &mode.span,
                    "this is no network mode",
                    "write host, bridge, none or cni/NAME",
                ),
            }
        }
        block.leave_out(&["mbits"], "bandwidth is not reserved", "remove it");
        block.leave_out(
            &["cni", "device", "cidr", "ip"],
            "the cluster's network plugin decides",
            "remove it",
        );
        self.has_node_hostname |= resolver::hostname(&mut block, scope, pod);
        if let Some(mut dns) = block.block("dns") {
            resolver::dns(&mut dns, ["servers", "searches", "options"], scope, pod);
        }
        for port in block.blocks("port") {
            self.declare(port, task, scope);
        }
    }

    fn declare(&mut self, mut block: Reader, task: Option<&str>, scope: &Scope) {
        let given = block.label();
        let static_ =
            block.number("static", 0..=u16::MAX).map(|number| number.value).filter(|&number| number > 0);
        // -1 asks for the host port's number, as leaving it out does.
        let to =
            block.number("to", -1..=65_535).and_then(|to| u16::try_from(to.value).ok()).filter(|&to| to > 0);
        let host_network = block.text("host_network").and_then(|name| scope.fixed(&name));
        let host_network = host_network.filter(|name| name.value != "default");
        if let Some(name) = host_network.as_ref().filter(|name| name.value != LOOPBACK) {
            let message = format!("the group runs only on nodes that have the network {:?}", name.value);
            block.report.warn(
                &name.span,
                message,
                "give its address in the spec.hostNetworks of each such Node",
            );
        }
        block.leave_out(&["ignore_collision"], "a host port has one holder", "give each job its own");
        let is_taken = |name: &str| self.ports.iter().any(|port| env_label(&port.name) == env_label(name));
        let mut name = given.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if let Some(task) = task.filter(|_| is_taken(&name)) {
            name = env_label(&format!("{task}_{name}"));
        }
        let is_name_taken = is_taken(&name);
        let host_network = host_network.map(|name| name.value);
        // Nomad can give one number out once on each of the node's networks.
        let same_number = self.ports.iter_mut().find(|port| {
            let mut labels = self.declared.iter().filter(|declared| declared.name == port.name);
            static_.is_some()
                && (port.static_, port.to.or(static_)) == (static_, to.or(static_))
                && labels.all(|declared| {
                    declared.host_network != host_network && declared.label.value != given.value
                })
        });
        let task = task.map(str::to_owned);
        if let Some(same_number) = same_number {
            block.report.refuse_waivable(
                "host_network",
                block.span,
                &format!(
                    "the port {} has this number on another network, and a node gives it out once",
                    same_number.name
                ),
                "give one of the two another number",
                &format!(
                    "this label stands for the port {}, which is open on all of the node's addresses",
                    same_number.name
                ),
            );
            same_number.host_network = None;
            let name = same_number.name.clone();
            self.declared.push(DeclaredPort { label: given, task, name, host_network, idle_host_port: None });
            return;
        }
        if is_name_taken || static_.is_some() && self.ports.iter().any(|port| port.static_ == static_) {
            block.report.refuse(
                block.span,
                "another port has this label or this static number",
                "change one of them",
            );
            return;
        }
        self.ports.push(build!(Port {
            also_udp: true,
            host_network: host_network.clone(),
            name: name.clone(),
            to,
            static_,
            dynamic: static_.is_none(),
            protocol: Protocol::Tcp,
        }));
        self.declared.push(DeclaredPort { label: given, task, name, host_network, idle_host_port: None });
    }

    /// The port that this label names for a task, or for the group.
    pub fn find(&self, label: &str, task: Option<&str>) -> Option<&Port> {
        let matching = self.declared.iter().filter(|declared| declared.label.value == label);
        let declared = matching.min_by_key(|declared| declared.task.as_deref() != task)?;
        self.ports.iter().find(|port| port.name == declared.name)
    }

    /// The names of the ports that a task declares in its `resources`.
    pub fn of_task(&self, task: &str) -> impl Iterator<Item = String> {
        self.declared
            .iter()
            .filter(move |declared| declared.task.as_deref() == Some(task))
            .map(|declared| declared.name.clone())
    }

    /// Docker's `port_map`.
    pub fn map(&mut self, name: &str, to: u16) {
        for port in self.ports.iter_mut().filter(|port| port.name == name) {
            port.to = Some(to);
        }
    }

    /// A port that only the pod's own address has, for a service that gives a number.
    pub fn numbered(&mut self, number: u16) -> Port {
        let listens = |port: &&Port| port.to.or(port.static_) == Some(number);
        self.ports.iter().find(listens).cloned().unwrap_or_else(|| {
            let port = build!(Port { name: format!("port-{number}"), to: Some(number) });
            self.ports.push(port.clone());
            port
        })
    }

    /// A port for services that name none, since a registration needs one.
    pub fn unused(&mut self) -> Port {
        if let Some(port) = self.ports.iter().find(|port| port.name == UNUSED) {
            return port.clone();
        }
        // On the node's network a fixed number would keep two such pods off one node.
        let is_free = |number: &u16| self.ports.iter().all(|port| port.to.or(port.static_) != Some(*number));
        let to = SPARE_NUMBERS.rev().find(is_free).filter(|_| !self.on_host);
        let port = build!(Port { name: UNUSED.to_owned(), to, dynamic: self.on_host });
        self.ports.push(port.clone());
        port
    }

    /// Fits the ports to one network. `mapped` has the ports of tasks that Docker maps them for, and `listed`
    /// those that any task can be reached on, if that is not all.
    pub fn fit_to_pod(&mut self, report: &Report, mapped: &[String], listed: Option<&[String]>) {
        let mut kept: Vec<Port> = Vec::new();
        let (mut renamed, mut unpublished) = (Vec::new(), Vec::new());
        let numbers: Vec<_> = self.ports.iter().filter_map(|port| port.to.or(port.static_)).collect();
        let mut spare = SPARE_NUMBERS.filter(|number| !numbers.contains(number));
        for mut port in std::mem::take(&mut self.ports) {
            let Some(declared) = self.declared.iter().find(|declared| declared.name == port.name) else {
                continue;
            };
            let span = &declared.label.span;
            port.to = port.to.filter(|&to| Some(to) != port.static_);
            if let Some(to) = port.to.take_if(|_| self.on_host) {
                if mapped.contains(&port.name) {
                    let message =
                        "this port cannot be mapped, since another task puts the pod on the node's network";
                    let otherwise = format!("it is the node's port {to}");
                    report.refuse_waivable(
                        "shared-network",
                        span,
                        message,
                        "move that task to a group of its own",
                        &otherwise,
                    );
                    (port.static_, port.dynamic) = (Some(to), false);
                } else {
                    let message =
                        "`to` is left out: nothing is mapped on the node's network, in Nomad either";
                    report.warn(
                        span,
                        message,
                        format!("let the task listen on NOMAD_PORT_{}", env_label(&port.name)),
                    );
                }
            }
            if listed.is_some_and(|listed| !listed.contains(&port.name)) && !self.on_host {
                let number = port.to.or(port.static_).or_else(|| spare.next());
                unpublished.push((port.name.clone(), port.static_.or(number)));
                port = build!(Port { name: port.name, to: number });
            }
            let listens = port.to.or(port.static_);
            match kept.iter_mut().find(|other| listens.is_some() && other.to.or(other.static_) == listens) {
                Some(first) => {
                    report.refuse_waivable(
                        "shared-network",
                        span,
                        &format!(
                            "the port {} leads to the same port of the pod, whose tasks share a network",
                            first.name
                        ),
                        "let one task listen elsewhere, or move it to a group of its own",
                        &format!("this label stands for {}", first.name),
                    );
                    renamed.push((port.name.clone(), first.name.clone()));
                    if !is_published(first) {
                        *first = build!(Port { name: first.name.clone(), ..port });
                    }
                }
                None => kept.push(port),
            }
        }
        for (old, new) in renamed {
            for declared in self.declared.iter_mut().filter(|declared| declared.name == old) {
                declared.name.clone_from(&new);
            }
        }
        for (name, number) in unpublished {
            if kept.iter().any(|port| port.name == name && !is_published(port)) {
                for declared in self.declared.iter_mut().filter(|declared| declared.name == name) {
                    declared.idle_host_port = number;
                }
            }
        }
        self.ports = kept;
    }

    /// Adds the variables that hold the pod's own address, which Nomad sets on a bridge.
    pub fn add_own_address(&self, scope: &mut Scope) {
        for declared in self.declared.iter().filter(|_| self.is_shared) {
            let (given, name) = (env_label(&declared.label), env_label(&declared.name));
            let value = |text: String| Spanned::new(text, &declared.label.span);
            scope.provide(POD_ADDRESS, None);
            scope.define(&format!("NOMAD_ALLOC_IP_{given}"), value(format!("${{{POD_ADDRESS}}}")));
            let address = format!("${{{POD_ADDRESS}}}:${{NOMAD_ALLOC_PORT_{name}}}");
            scope.define(&format!("NOMAD_ALLOC_ADDR_{given}"), value(address));
        }
    }

    /// Adds the ports' variables, as a task or else the group sees them.
    pub fn add_variables(&self, scope: &mut Scope, task: Option<&str>) {
        for port in &self.ports {
            for family in FAMILIES {
                let known = match family {
                    "PORT" | "ALLOC_PORT" => port.to.or(port.static_),
                    "HOST_PORT" => port.static_,
                    _ => None,
                };
                scope.provide(
                    &format!("NOMAD_{family}_{}", env_label(&port.name)),
                    known.map(|number| number.to_string()).as_deref(),
                );
            }
        }
        for declared in &self.declared {
            let (given, name) = (env_label(&declared.label), env_label(&declared.name));
            // The controller sets these only for a port that is published.
            if let Some(number) = declared.idle_host_port {
                let values = [
                    ("PORT", number.to_string()),
                    ("IP", format!("${{NOMAD_IP_{name}}}")),
                    ("ADDR", format!("${{NOMAD_ADDR_{name}}}")),
                ];
                for (family, value) in values {
                    scope.define(
                        &format!("NOMAD_HOST_{family}_{name}"),
                        Spanned::new(value, &declared.label.span),
                    );
                }
            }
            for family in FAMILIES {
                let ours = format!("NOMAD_{family}_{name}");
                if let Some(owner) = &declared.task {
                    // Another task reaches it through the node.
                    let outer =
                        if family == "PORT" { format!("NOMAD_HOST_PORT_{name}") } else { ours.clone() };
                    let sibling = format!("NOMAD_{family}_{}_{given}", env_label(owner));
                    if sibling != ours {
                        scope.alias(&sibling, &outer);
                    }
                }
                if given != name && (declared.task.is_none() || declared.task.as_deref() == task) {
                    scope.define(
                        &format!("NOMAD_{family}_{given}"),
                        Spanned::new(format!("${{{ours}}}"), &declared.label.span),
                    );
                }
            }
            scope.alias(&format!("NOMAD_IPv4_{given}"), &format!("NOMAD_IP_{name}"));
        }
    }
}

pub fn is_published(port: &Port) -> bool {
    port.dynamic || port.static_.is_some()
}

pub fn refuse_isolation(report: &Report, span: &Span) {
    let advice = "cut the pod off with a NetworkPolicy";
    report.refuse_waivable(
        "no-network",
        span,
        "a pod always has a network",
        advice,
        "it is on the cluster's",
    );
}
