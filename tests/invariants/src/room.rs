//! What a pod takes from its node, by Kubernetes' rules, and whether the node has that.

use std::collections::BTreeMap;

use drover_api::quantity::Amount;
use k8s_openapi::{
    api::core::v1::{self as core, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::{Cluster, Violation, cluster::PodInfo};

type Amounts = BTreeMap<String, Amount>;

#[derive(Clone, Debug, Default)]
pub struct Demand {
    resources: Amounts,
    pub ports: Vec<HostPort>,
}

#[derive(Clone, Debug)]
pub struct HostPort {
    pub number: i32,
    pub protocol: String,
    /// `None` means every address of the node.
    pub address: Option<String>,
}

impl HostPort {
    pub fn is_same_number(&self, other: &Self) -> bool {
        self.number == other.number && self.protocol == other.protocol
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        self.is_same_number(other)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl Demand {
    pub fn of(spec: &PodSpec) -> Self {
        // Init containers run one at a time, each beside the sidecars that came before it.
        let mut resources = Amounts::new();
        let mut startup_peak = Amounts::new();
        let mut lasting = Vec::from_iter(&spec.containers);
        for container in spec.init_containers.iter().flatten() {
            let mut own = requests(container.resources.as_ref());
            if container.restart_policy.as_deref() == Some("Always") {
                add(&mut resources, &own);
                lasting.push(container);
            } else {
                add(&mut own, &resources);
                raise(&mut startup_peak, own);
            }
        }
        for container in &spec.containers {
            add(&mut resources, &requests(container.resources.as_ref()));
        }
        raise(&mut resources, startup_peak);
        resources.extend(amounts(spec.resources.as_ref().and_then(|whole| whole.requests.as_ref())));
        add(&mut resources, &amounts(spec.overhead.as_ref()));
        resources.insert("pods".to_owned(), Amount::units(1));

        let mut ports = Vec::new();
        for port in lasting.iter().flat_map(|container| container.ports.iter().flatten()) {
            let number =
                if spec.host_network == Some(true) { Some(port.container_port) } else { port.host_port };
            let Some(number) = number.filter(|&number| number > 0) else { continue };
            let protocol = port.protocol.as_deref().unwrap_or("TCP").to_owned();
            let address = port.host_ip.clone().filter(|address| !["", "0.0.0.0"].contains(&address.as_str()));
            ports.push(HostPort { number, protocol, address });
        }
        Self { resources, ports }
    }

    /// A resource of which the node has too little for this beside `others`.
    pub fn shortage(&self, machine: &core::Node, others: &[&PodInfo]) -> Option<&str> {
        let allocatable = machine.status.as_ref().and_then(|status| status.allocatable.as_ref());
        for (resource, &asked) in self.resources.iter().filter(|(_, asked)| **asked > Amount::default()) {
            let used = others.iter().filter_map(|other| other.demand.resources.get(resource).copied());
            let limit = allocatable.and_then(|all| all.get(resource)?.0.parse().ok()).unwrap_or_default();
            if used.fold(asked, Amount::plus) > limit {
                return Some(resource);
            }
        }
        None
    }
}

/// The pod's node has room and free host ports for it, beside those of its other pods that `counts` accepts.
pub fn fits_its_node(
    cluster: &Cluster,
    pod: &PodInfo,
    counts: impl Fn(&PodInfo) -> bool,
) -> Result<(), Violation> {
    let node = pod.node();
    let Some(machine) = cluster.machines.get(node) else { return Ok(()) };
    let others: Vec<_> =
        cluster.pods_on(node).filter(|other| other.uid() != pod.uid() && counts(other)).collect();
    let shortage = pod.demand.shortage(machine, &others);
    require!(Room, shortage.is_none(), "{node} has too little {shortage:?} for {}", pod.name());
    for port in &pod.demand.ports {
        for other in &others {
            require!(
                HostPorts,
                !other.demand.ports.iter().any(|taken| taken.collides_with(port)),
                "{} and {} share host port {} on {node}",
                other.name(),
                pod.name(),
                port.number
            );
        }
    }
    Ok(())
}

/// A limit with no request is also the request.
fn requests(requirements: Option<&ResourceRequirements>) -> Amounts {
    let Some(requirements) = requirements else { return Amounts::new() };
    let mut all = amounts(requirements.limits.as_ref());
    all.extend(amounts(requirements.requests.as_ref()));
    all
}

fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    let quantities = quantities.into_iter().flatten();
    quantities
        .map(|(resource, quantity)| (resource.clone(), quantity.0.parse().unwrap_or_default()))
        .collect()
}

fn add(total: &mut Amounts, more: &Amounts) {
    for (resource, &amount) in more {
        let sum = total.entry(resource.clone()).or_default();
        *sum = sum.plus(amount);
    }
}

fn raise(peak: &mut Amounts, other: Amounts) {
    for (resource, amount) in other {
        let highest = peak.entry(resource).or_default();
        *highest = amount.max(*highest);
    }
}
