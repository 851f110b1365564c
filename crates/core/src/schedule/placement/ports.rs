//! Gives an instance its host ports on one node.

use std::collections::BTreeMap;

use drover_api::{NodeSpec, Port, Ranges};

use super::Rejection;
use crate::{
    object::{AssignedPort, HostPort, Needs, Usage},
    spec::TaskGroup,
};

/// Whether the node has all the host ports that a pod needs, those that admission adds included.
pub fn check(
    task_group: &TaskGroup,
    needs: &Needs,
    usage: &Usage,
    node: &NodeSpec,
    dynamic: &Ranges,
) -> Result<(), Rejection> {
    for &port in &needs.ports {
        if node.reserved_ports.0.contains(port.number) {
            return Err(Rejection::PortReserved(port.number));
        }
        if usage.holds(port) {
            return Err(Rejection::PortTaken(port));
        }
    }
    if task_group.spec.ports.iter().any(|port| port.dynamic) {
        assign(task_group, usage, node, dynamic, 0)?;
    }
    Ok(())
}

/// Dynamic ports are searched from an offset that `seed` picks, so that a port which was just freed is
/// rarely handed to another service while clients still hold the old address.
///
/// A number is taken on all of a node's addresses, even if it is published on only one.
pub fn assign(
    task_group: &TaskGroup,
    usage: &Usage,
    node: &NodeSpec,
    dynamic: &Ranges,
    seed: usize,
) -> Result<BTreeMap<String, AssignedPort>, Rejection> {
    let reserved = &node.reserved_ports.0;
    let mut taken = task_group.needs.ports.clone();
    let mut assigned = BTreeMap::new();
    for port in &task_group.spec.ports {
        let mut host = port.static_;
        if port.dynamic {
            let pool = dynamic.without(reserved);
            let offset = seed.checked_rem(pool.len()).unwrap_or(0);
            let mut rotated = pool.iter().skip(offset).chain(pool.iter().take(offset));
            // Without `to` the pod listens on the same number, which must not be one of its other ports.
            let clashes = |number| {
                port.to.is_none() && task_group.spec.ports.iter().any(|other| other.to == Some(number))
            };
            let is_free = |candidate: HostPort| !usage.holds(candidate) && !taken.contains(&candidate);
            let free = rotated
                .find(|&number| host_ports(port, number).all(is_free) && !clashes(number))
                .ok_or(Rejection::NoDynamicPort)?;
            taken.extend(host_ports(port, free));
            host = Some(free);
        }
        let host_ip = match &port.host_network {
            Some(name) => Some(node.host_network(name).ok_or_else(|| Rejection::HostNetwork(name.clone()))?),
            None => None,
        };
        if let Some(to) = port.to.or(host) {
            let Port { protocol, also_udp, .. } = *port;
            assigned.insert(port.name.clone(), AssignedPort { to, host, protocol, also_udp, host_ip });
        }
    }
    Ok(assigned)
}

/// What the port takes from a node that publishes it under this number.
fn host_ports(port: &Port, number: u16) -> impl Iterator<Item = HostPort> {
    port.protocol.and_udp(port.also_udp).map(move |protocol| HostPort { number, protocol })
}
