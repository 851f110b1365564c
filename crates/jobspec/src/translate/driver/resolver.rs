//! The pod's host name, its DNS settings and its hosts file.

use std::{collections::BTreeSet, net::IpAddr};

use k8s_openapi::api::core::v1::{HostAlias, PodDNSConfigOption, PodSpec};

use super::Target;
use crate::translate::{
    hosts, names,
    reader::{Reader, Spanned},
    scope::{NODE_ADDRESS, NODE_NAME, Piece, Scope},
};

/// The node's address on Docker's default bridge, which a Kubernetes node does not have.
const DOCKER_BRIDGE: &str = "172.17.0.1";
/// The most that the API server takes.
const MOST_SERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;

pub(super) fn read(config: &mut Reader, target: &mut Target) {
    let (scope, pod) = (target.scope, &mut target.pod.spec);
    target.layout.has_node_hostname = hostname(config, scope, pod);
    dns(config, ["dns_servers", "dns_search_domains", "dns_options"], scope, pod);
    if config.on("host_dns").is_some() {
        pod.dns_policy.get_or_insert_with(|| "Default".to_owned());
    }
    for entry in config.list("extra_hosts") {
        extra_host(&entry, scope, pod, &mut target.layout.hosts);
    }
}

/// Returns whether the pod is to have its node's name.
pub fn hostname(block: &mut Reader, scope: &Scope, pod: &mut PodSpec) -> bool {
    let Some(given) = block.text("hostname") else { return false };
    if scope.pieces(&given, true) == [Piece::Attribute(NODE_NAME.to_owned())] {
        return true;
    }
    let refuse = |why: &str, otherwise: &str| {
        let advice = "pass the value in `env`, to a task that takes it from there";
        block.report.refuse_waivable(
            "hostname",
            &given.span,
            &format!("a pod's host name {why}"),
            advice,
            otherwise,
        );
    };
    match scope.known(&given) {
        Some(name) if name.contains('.') => {
            refuse("has no dots", &format!("it is {}", names::plain(&name)));
            pod.hostname = Some(names::plain(&name));
        }
        Some(name) => {
            pod.hostname =
                Some(names::choose_label(block.report, "host", &Spanned::new(name, &given.span), |_| false))
        }
        None => {
            refuse("is its node's, or else the same for all pods of its group", "each pod has its own name")
        }
    }
    false
}

/// `keys` name the servers, the search domains and the options.
pub fn dns(block: &mut Reader, keys: [&'static str; 3], scope: &Scope, pod: &mut PodSpec) {
    let report = block.report;
    let [servers, searches, options] = keys.map(|key| block.list(key));
    for given in servers {
        if is_the_node(scope, &given) {
            let message = "this server is the node's own, and the cluster's DNS and the task's hosts file stand in for it";
            report.warn(&given.span, message, "remove it");
            continue;
        }
        let address = scope
            .known(&given)
            .and_then(|text| text.parse::<IpAddr>().ok())
            .map(|address| address.to_string());
        let listed = pod.dns_config.as_ref().and_then(|dns| dns.nameservers.as_deref()).unwrap_or_default();
        match address {
            Some(address) if listed.contains(&address) => {}
            Some(address) if listed.len() < MOST_SERVERS => {
                if listed.is_empty() {
                    let message = "with servers of its own, the pod does not find services by name";
                    report.warn(&given.span, message, "remove them, unless they answer for the cluster too");
                }
                pod.dns_policy = Some("None".to_owned());
                pod.dns_config.get_or_insert_default().nameservers.get_or_insert_default().push(address);
            }
            _ => {
                let message = "this server is left out: a pod takes three at most, each a fixed address";
                report.warn(&given.span, message, "let the cluster's DNS forward to it");
            }
        }
    }
    for given in searches {
        let domain = scope.known(&given).map(|domain| domain.to_lowercase());
        let listed = pod.dns_config.as_ref().and_then(|dns| dns.searches.as_ref()).map_or(0, Vec::len);
        match domain.filter(|domain| {
            names::is_domain(domain.strip_suffix('.').unwrap_or(domain)) && listed < MOST_SEARCHES
        }) {
            Some(domain) => {
                pod.dns_config.get_or_insert_default().searches.get_or_insert_default().push(domain)
            }
            None => report.warn(&given.span, "this search domain is left out", "list 32 fixed names at most"),
        }
    }
    for given in options.iter().filter_map(|option| scope.fixed(option)) {
        let (name, value) =
            given.split_once(':').map_or((given.as_str(), None), |(name, value)| (name, Some(value)));
        if name.is_empty() {
            report.refuse(&given.span, "this option has no name", "write one such as ndots:2");
        }
        let option = PodDNSConfigOption { name: Some(name.to_owned()), value: value.map(str::to_owned) };
        pod.dns_config.get_or_insert_default().options.get_or_insert_default().push(option);
    }
}

/// Whether this is one of the ways in which a job says "the node that I run on".
fn is_the_node(scope: &Scope, address: &Spanned<String>) -> bool {
    match &scope.pieces(address, true)[..] {
        [Piece::Attribute(name)] => name == NODE_ADDRESS,
        [Piece::Provided(variable)] => variable.contains("_IP_"),
        _ => ["host-gateway", DOCKER_BRIDGE].contains(&address.as_str()),
    }
}

fn extra_host(entry: &Spanned<String>, scope: &Scope, pod: &mut PodSpec, lines: &mut BTreeSet<String>) {
    let (name, address) = entry.split_once(':').unwrap_or_default();
    let part = |text: &str| Spanned::new(text.to_owned(), &entry.span);
    let name = scope.known(&part(name)).map(|name| name.to_lowercase()).filter(|name| names::is_domain(name));
    if let Some(name) = name.as_ref().filter(|_| is_the_node(scope, &part(address))) {
        lines.insert(hosts::line_for_node(name));
        return;
    }
    let address = scope.known(&part(address)).and_then(|text| text.parse::<IpAddr>().ok());
    let Some((name, address)) = name.zip(address) else {
        let message = "a pod's hosts file takes only a DNS name, and a fixed address or its node's";
        let advice = "pass any other address in `env`";
        scope.report.refuse_waivable("extra_hosts", &entry.span, message, advice, "this entry is left out");
        return;
    };
    let (aliases, ip) = (pod.host_aliases.get_or_insert_default(), address.to_string());
    match aliases.iter_mut().find(|alias| alias.ip == ip) {
        Some(alias) => alias.hostnames.get_or_insert_default().push(name),
        None => aliases.push(HostAlias { ip, hostnames: Some(vec![name]) }),
    }
}
