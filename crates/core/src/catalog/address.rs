//! Decides where an instance of a service is reached: by the catalog's consumers, and by its Kubernetes Service.

use std::net::IpAddr;

use drover_api::{Service, ServiceEndpoint, build};

use super::entry::is_routable;
use crate::{
    object::AssignedPort,
    spec::{GivenAddress, rules::Site},
    world::PodView,
};

/// Why an instance has no address to register.
pub enum NoAddress {
    /// The kubelet has not reported it yet.
    NotReported,
    /// It depends on the pod's Node, which is missing or unreadable.
    NodeUnknown,
    /// What is wrong, and the remedy.
    Unusable(String),
}

/// The address for the catalog. As in Nomad, that of a host port is the node's.
pub fn registered(
    service: &Service,
    port: &AssignedPort,
    pod: &PodView,
    site: Option<Site>,
) -> Result<IpAddr, NoAddress> {
    let given = service.address.as_deref().map(str::parse).transpose().map_err(NoAddress::Unusable)?;
    let address = match (given, port.host_ip) {
        (Some(GivenAddress::Fixed(address)), _) => address,
        (Some(GivenAddress::OfNode(attribute)), _) => {
            let site = site.ok_or(NoAddress::NodeUnknown)?;
            let address = attribute.of(site).and_then(|value| value.parse().ok());
            address.ok_or_else(|| {
                NoAddress::Unusable(format!("set {attribute} of node {} to an IP address", site.name()))
            })?
        }
        (None, Some(host_ip)) => {
            // The pod's record can be edited, and outlives a change of the node's address.
            let site = site.ok_or(NoAddress::NodeUnknown)?;
            if is_routable(host_ip)
                && !site.settings.host_networks.values().any(|&address| address == host_ip)
            {
                return Err(NoAddress::Unusable(format!(
                    "its port is published on {host_ip}, which is no longer among the hostNetworks of Node {}: \
                     restart the Job",
                    site.name()
                )));
            }
            host_ip
        }
        (None, None) if port.host.is_some() => return pod.host_address.ok_or(NoAddress::NotReported),
        (None, None) => return pod.address.ok_or(NoAddress::NotReported),
    };
    if !is_routable(address) {
        return Err(NoAddress::Unusable(format!(
            "other nodes cannot reach {address}: give the service another address, or its port another hostNetwork"
        )));
    }
    Ok(address)
}

/// Where the Kubernetes Service sends traffic, unless that is the registered address.
///
/// kube-proxy and the network plugin each forward by rewriting a packet's destination, which happens once on
/// each node. So a Service cannot reach a host port from that port's own node, and goes straight to the pod.
/// It does so for a given address too: a shared Ingress follows a Service past any NetworkPolicy, so the author
/// of a Job must not be able to point one elsewhere.
pub fn endpoint(
    service: &Service,
    port: &AssignedPort,
    pod: &PodView,
) -> Result<Option<ServiceEndpoint>, NoAddress> {
    let is_forwarded = port.host.is_some() && !is_on_host_network(pod);
    if !is_forwarded && service.address.is_none() {
        return Ok(None);
    }
    let address = pod.address.ok_or(NoAddress::NotReported)?;
    Ok(Some(build!(ServiceEndpoint { address, port: port.to })))
}

pub fn is_on_host_network(pod: &PodView) -> bool {
    pod.address.is_some() && pod.address == pod.host_address
}
