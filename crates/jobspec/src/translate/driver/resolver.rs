//! The pod's host name, its DNS settings and its hosts file.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{HostAlias, PodDNSConfigOption, PodSpec};

use super::Target;
use crate::translate::{
    names,
    reader::{Reader, Spanned},
    scope::{Piece, Scope},
};

/// The most that the API server takes.
const MOST_SERVERS: usize = 3;
const MOST_SEARCHES: usize = 32;

pub(super) fn read(config: &mut Reader, target: &mut Target) {
    let (scope, pod) = (target.scope, &mut target.pod.spec);
    hostname(config, scope, pod);
    dns(config, ["dns_servers", "dns_search_domains", "dns_options"], scope, pod);
    if config.on("host_dns").is_some() {
        pod.dns_policy.get_or_insert_with(|| "Default".to_owned());
    }
    for entry in config.list("extra_hosts") {
        extra_host(&entry, scope, pod);
    }
}

pub fn hostname(block: &mut Reader, scope: &Scope, pod: &mut PodSpec) {
    let Some(given) = block.text("hostname") else { return };
    match scope.known(&given) {
        Some(name) => {
            pod.hostname =
                Some(names::choose_label(block.report, "host", &Spanned::new(name, &given.span), |_| false))
        }
        None => {
            let message =
                "`hostname` is left out, as it must be the same for all pods: each has its own name instead";
            block.report.warn(&given.span, message, "pass the value in `env`");
        }
    }
}

/// `keys` name the servers, the search domains and the options.
pub fn dns(block: &mut Reader, keys: [&'static str; 3], scope: &Scope, pod: &mut PodSpec) {
    let report = block.report;
    let [servers, searches, options] = keys.map(|key| block.list(key));
    for given in servers {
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

fn extra_host(entry: &Spanned<String>, scope: &Scope, pod: &mut PodSpec) {
    let (name, address) = entry.split_once(':').unwrap_or_default();
    let part = |text: &str| Spanned::new(text.to_owned(), &entry.span);
    let name = scope.known(&part(name)).map(|name| name.to_lowercase()).filter(|name| names::is_domain(name));
    let address = match &scope.pieces(&part(address), true)[..] {
        [Piece::Provided(variable)] if variable.contains("_IP_") => {
            let message = "this name leads to the pod itself, as the node's address is not known beforehand";
            scope.report.warn(&entry.span, message, "connect to the port that the other task listens on");
            Some(IpAddr::from([127, 0, 0, 1]))
        }
        _ => scope.known(&part(address)).and_then(|text| text.parse().ok()),
    };
    let Some((name, address)) = name.zip(address) else {
        let message = "a pod's hosts file takes only a DNS name and a fixed address";
        let advice = "for the node's address, put ${attr.unique.network.ip-address} in `env`";
        scope.report.refuse_waivable("extra_hosts", &entry.span, message, advice, "this entry is left out");
        return;
    };
    let (aliases, ip) = (pod.host_aliases.get_or_insert_default(), address.to_string());
    match aliases.iter_mut().find(|alias| alias.ip == ip) {
        Some(alias) => alias.hostnames.get_or_insert_default().push(name),
        None => aliases.push(HostAlias { ip, hostnames: Some(vec![name]) }),
    }
}
