//! `service` blocks of either provider, which all go to Drover's catalog.

use std::net::IpAddr;

use drover_api::{Expose, Group, Port, Service, build, env_label};

use super::{
    checks::{self, Check},
    names,
    network::{LOOPBACK, Network, is_published},
    reader::{Reader, Spanned},
    report::Report,
    scope::{NODE_ADDRESS, POD_ADDRESS, Piece, Scope},
    stored_names::Kind,
};
use crate::source::Span;

/// A service as it is written, with its name and its port still to be settled.
pub struct DeclaredService {
    pub service: Service,
    name: Spanned<String>,
    /// Consul takes names that differ only in case for one service, and Nomad does not.
    is_consul: bool,
    pub port: Option<Spanned<String>>,
    /// The name in the file of the task that it belongs to.
    pub task: Option<String>,
    pub checks: Vec<Check>,
    wants_pod_address: Option<Span>,
}

impl DeclaredService {
    /// The address at which it is registered, if that is the same for all instances.
    pub fn fixed_address(&self) -> Option<&str> {
        self.service.address.as_deref().filter(|address| !address.starts_with('$'))
    }
}

/// The task that a `service` block is in.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    /// Its name in the file.
    pub label: &'a str,
    pub container: &'a str,
}

pub fn read(parent: &mut Reader, scope: &Scope, task: Option<Owner>) -> Vec<DeclaredService> {
    let blocks = parent.blocks("service");
    if blocks.is_empty() {
        return Vec::new();
    }
    let mut naming = scope.clone();
    let known = |name: &str| scope.known(&Spanned::new(format!("${{NOMAD_{name}_NAME}}"), parent.span));
    let parts = [("JOB", known("JOB")), ("TASKGROUP", known("GROUP")), ("TASK", known("TASK"))];
    let parts: Vec<_> = parts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    for (name, value) in &parts {
        naming.constant(name, value);
    }
    naming.constant("BASE", &parts.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>().join("-"));
    blocks.into_iter().filter_map(|block| read_service(block, scope, &naming, task)).collect()
}

fn read_service(
    mut block: Reader,
    scope: &Scope,
    naming: &Scope,
    task: Option<Owner>,
) -> Option<DeclaredService> {
    let name = block.text("name").unwrap_or_else(|| Spanned::new("${BASE}".to_owned(), block.span));
    let provider = block.choice("provider", &[("consul", true), ("nomad", false)]);
    let is_consul = provider.is_none_or(|provider| provider.value);
    let advice = "use a service mesh of Kubernetes', or reach the upstreams by the names of their services";
    block.refuse_key("connect", "there is no service mesh, so no proxy, upstream or mutual TLS", advice);
    block.refuse_key(
        "canary_meta",
        "a canary would pass for any other instance",
        "mark it with `canary_tags`",
    );
    let keys = ["tagged_addresses", "weights", "enable_tag_override", "cluster", "kind", "identity"];
    block.leave_out(&keys, "the catalog has no such field", "put what consumers need in `tags` or `meta`");
    let address = block.text("address");
    let mode = block.text("address_mode").filter(|mode| !["auto", "host"].contains(&mode.as_str()));

    let mut service = build!(Service { container: task.map(|task| task.container.to_owned()) });
    let mut text = |text: &Spanned<String>| for_catalog(scope, text, &mut service.interpolate);
    let [tags, canary_tags] =
        ["tags", "canary_tags"].map(|key| block.list(key).iter().map(&mut text).collect());
    let meta = block.map("meta").into_iter().map(|(key, value)| (key, text(&value))).collect();
    (service.tags, service.canary_tags, service.meta) = (tags, canary_tags, meta);
    let owner = block.text("task").map(|label| label.value).or(task.map(|task| task.label.to_owned()));
    let (port, checks) =
        (block.text("port").and_then(|port| scope.fixed(&port)), checks::read(&mut block, scope));
    if let Some(address) = &address {
        service.address = self::address(scope, address, port.as_ref()).ok()?;
        // A Job's Service leads only to its own pods.
        if service.address.as_ref().is_some_and(|address| address.parse::<IpAddr>().is_ok()) {
            service.expose = Expose::None;
        }
    }
    let name = match naming.known(&name) {
        Some(known) => Spanned::new(known, &name.span),
        // Each instance has its own, which no one Kubernetes Service could stand for.
        None if naming
            .pieces(&name, true)
            .iter()
            .all(|piece| !matches!(piece, Piece::Unknown(_) | Piece::Own(_))) =>
        {
            service.register_as = Some(for_catalog(naming, &name, &mut service.interpolate));
            service.expose = Expose::None;
            Spanned::new(names::label(&name.replace(['$', '{', '}'], ""), names::LABEL), &name.span)
        }
        None => naming.fixed(&name)?,
    };
    Some(DeclaredService {
        service,
        name,
        is_consul,
        port,
        task: owner,
        checks,
        wants_pod_address: mode.map(|mode| mode.span),
    })
}

/// A service that is left out, with a finding.
struct LeftOut;

/// The address to register. `None` stands for that of the service's own port.
fn address(
    scope: &Scope,
    given: &Spanned<String>,
    port: Option<&Spanned<String>>,
) -> Result<Option<String>, LeftOut> {
    let is_of_port = |variable: &str| {
        let family = port.and_then(|port| variable.strip_suffix(&env_label(port)));
        matches!(family, Some("NOMAD_IP_" | "NOMAD_HOST_IP_"))
    };
    match (&scope.pieces(given, true)[..], scope.known(given)) {
        ([Piece::Attribute(name)], _) => return Ok(Some(format!("${{{name}}}"))),
        ([Piece::Provided(variable)], _) if is_of_port(variable) => return Ok(None),
        (_, Some(text)) if text.parse::<IpAddr>().is_ok() => return Ok(Some(text)),
        _ => {}
    }
    scope.report.refuse_waivable(
        "address",
        &given.span,
        "a service's address must be an IP address, or one attribute of the node",
        "write one; for a host name, make a Kubernetes Service of the type ExternalName",
        "the service is left out",
    );
    Err(LeftOut)
}

/// What is known is written out, and the rest is left to the controller.
fn for_catalog(scope: &Scope, text: &Spanned<String>, interpolate: &mut bool) -> String {
    let piece = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Provided(name) if name == POD_ADDRESS => {
            scope.report.refuse(
                &text.span,
                "the catalog cannot read a pod's own address",
                "use NOMAD_IP_ of a port",
            );
            String::new()
        }
        Piece::Provided(name) | Piece::Attribute(name) => {
            *interpolate = true;
            format!("${{{name}}}")
        }
        Piece::Own(name) => {
            let message = format!("the catalog cannot read {name}, which a template sets");
            scope.report.refuse(&text.span, message, "write the value out, or make it a `variable`");
            String::new()
        }
        Piece::Unknown(written) => {
            // Others, such as ${1}, are meant for the consumer.
            if written.contains("NOMAD_") {
                scope.warn_unknown(&text.span, &written);
            }
            written
        }
    };
    scope.pieces(text, true).into_iter().map(piece).collect()
}

/// The port with this label or this number.
pub fn port(
    report: &Report,
    network: &mut Network,
    given: &Spanned<String>,
    task: Option<&str>,
) -> Option<Port> {
    let labelled = network.find(given, task).cloned();
    let port = labelled.or_else(|| Some(network.numbered(given.parse().ok().filter(|&number| number > 0)?)));
    if port.is_none() {
        report.refuse(&given.span, format!("there is no port {:?}", given.value), "declare it in `network`");
    }
    port
}

/// The group's `update` must be set already.
pub fn register(
    report: &Report,
    all: Vec<DeclaredService>,
    network: &mut Network,
    has_several_tasks: bool,
    group: &mut Group,
) {
    for DeclaredService { mut service, name, is_consul, port: given, task, wants_pod_address, .. } in all {
        let port = match &given {
            Some(given) => port(report, network, given, task.as_deref()),
            None => {
                let message =
                    "this service is registered with a port that nothing listens on, where Nomad has 0";
                report.warn(&name.span, message, "give it a `port` if anything connects to it");
                if service.address.is_none() && wants_pod_address.is_none() {
                    service.address = Some(format!("${{{NODE_ADDRESS}}}"));
                }
                service.expose = Expose::None;
                Some(network.unused())
            }
        };
        let Some(port) = port else { continue };
        let given = given.unwrap_or_else(|| Spanned::new(port.name.clone(), &name.span));
        // The node's address is what a published port registers anyway.
        if is_published(&port) && port.host_network.is_none() {
            service.address.take_if(|address| *address == format!("${{{NODE_ADDRESS}}}"));
        }
        let is_other_number =
            given.parse::<u16>().is_ok_and(|number| is_published(&port) && port.static_ != Some(number));
        if service.address.is_some() && is_other_number && port.name != given.value {
            let message =
                format!("the port {} leads to this number, so its host port would be registered", port.name);
            report.refuse(&given.span, message, "move this service to a group that has no such port");
        }
        if service.address.is_none() && port.host_network.as_deref() == Some(LOOPBACK) {
            let message = "a service cannot be registered at a loopback address";
            report.refuse_waivable(
                "service",
                &given.span,
                message,
                "give it another port",
                "nothing can look it up",
            );
            continue;
        }
        if let Some(span) = wants_pod_address.filter(|_| is_published(&port)) {
            let message = "the node's address and port are registered, which lead to the same task";
            report.warn(
                &span,
                message,
                "for the pod's own address, remove `static` or `dynamic` from the Job's port",
            );
        }
        if group.update.canary == 0 && !service.canary_tags.is_empty() {
            service.canary_tags.clear();
            report.warn(
                &name.span,
                "`canary_tags` is left out: there is no canary",
                "remove it, or set `canary`",
            );
        }
        service.container = service.container.filter(|_| has_several_tasks);
        let in_nomad = if is_consul { name.to_ascii_lowercase() } else { name.value.clone() };
        let label = names::exact(&in_nomad);
        let is_taken = |candidate: &str| group.services.iter().any(|other| other.name == candidate);
        service.name = if is_taken(&label) {
            let stem = format!("{}-{}", names::plain(&name), port.name);
            // The Kubernetes Service of this name leads to the first one's port.
            service.register_as.get_or_insert(label);
            service.expose = Expose::None;
            names::unique(&stem, names::LABEL, is_taken)
        } else {
            names::warn_if_renamed(report, "service", &name, &label);
            report.nomad_names.borrow_mut().insert(Kind::Service, &in_nomad, &label);
            label
        };
        if service.name.starts_with(|c: char| c.is_ascii_digit()) && service.register_as.is_none() {
            let message = "this service is in the catalog, but not in the cluster's DNS";
            report.warn(&name.span, message, "start its name with a letter");
            service.expose = Expose::None;
        }
        service.port = port.name;
        group.services.push(service);
    }
}
