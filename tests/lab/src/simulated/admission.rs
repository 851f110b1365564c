//! Decides, as a kubelet does, whether a node has room for a pod.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, ContainerPort, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};

/// The `reason` and `message` of a pod that failed as a whole.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub reason: String,
    pub message: String,
}

/// What a pod takes from its node.
#[derive(Default)]
pub(super) struct Claim {
    /// In thousandths, by resource.
    amounts: BTreeMap<String, i128>,
    host_ports: Vec<ContainerPort>,
}

impl Claim {
    pub fn of(spec: &PodSpec) -> Self {
        let mut claim = Self::default();
        let mut starting = BTreeMap::<String, i128>::new();
        for container in spec.init_containers.iter().flatten() {
            if is_sidecar(container) {
                claim.add_container(container);
                continue;
            }
            // An init container runs beside the sidecars before it, and no other container.
            for (resource, amount) in amounts(container.resources.as_ref().and_then(|r| r.requests.as_ref()))
            {
                let total = amount + claim.amount(&resource);
                starting.entry(resource).and_modify(|peak| *peak = total.max(*peak)).or_insert(total);
            }
        }
        spec.containers.iter().for_each(|container| claim.add_container(container));
        for (resource, peak) in starting {
            let total = peak.max(claim.amount(&resource));
            claim.amounts.insert(resource, total);
        }
        claim.amounts.extend(amounts(spec.resources.as_ref().and_then(|r| r.requests.as_ref())));
        claim.add(spec.overhead.as_ref());
        claim.amounts.insert("pods".to_owned(), 1000);
        claim
    }

    /// Why this claim does not fit beside the others, if it does not.
    pub fn refusal(&self, others: &[&Self], allocatable: &BTreeMap<String, String>) -> Option<Failure> {
        for (resource, &wanted) in self.amounts.iter().filter(|&(_, &amount)| amount > 0) {
            let used: i128 = others.iter().map(|other| other.amount(resource)).sum();
            if used + wanted > allocatable.get(resource).map_or(0, |quantity| thousandths(quantity)) {
                let message = format!("Pod was rejected: the node has too little {resource}");
                return Some(Failure { reason: format!("OutOf{resource}"), message });
            }
        }
        let mut taken = others.iter().flat_map(|other| &other.host_ports);
        let clash = taken.find(|taken| self.host_ports.iter().any(|wanted| clashes(wanted, taken)))?;
        let message = format!("Pod was rejected: host port {} is taken", clash.host_port?);
        Some(Failure { reason: "NodePorts".to_owned(), message })
    }

    fn amount(&self, resource: &str) -> i128 {
        self.amounts.get(resource).copied().unwrap_or(0)
    }

    fn add_container(&mut self, container: &Container) {
        self.add(container.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
        let ports = container.ports.iter().flatten();
        self.host_ports.extend(ports.filter(|port| port.host_port.is_some_and(|number| number > 0)).cloned());
    }

    fn add(&mut self, quantities: Option<&BTreeMap<String, Quantity>>) {
        for (resource, amount) in amounts(quantities) {
            *self.amounts.entry(resource).or_default() += amount;
        }
    }
}

pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn clashes(a: &ContainerPort, b: &ContainerPort) -> bool {
    let everywhere = |port: &ContainerPort| matches!(port.host_ip.as_deref(), None | Some("" | "0.0.0.0"));
    a.host_port == b.host_port
        && a.protocol == b.protocol
        && (everywhere(a) || everywhere(b) || a.host_ip == b.host_ip)
}

fn amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> impl Iterator<Item = (String, i128)> {
    quantities.into_iter().flatten().map(|(resource, quantity)| (resource.clone(), thousandths(&quantity.0)))
}

/// Reads a quantity that the API server has accepted. Shares no code with the product, which it checks.
fn thousandths(quantity: &str) -> i128 {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let suffix = &quantity[number.len()..];
    let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
    let power = match suffix.chars().next() {
        Some('n') => -3,
        Some('u') => -2,
        Some('m') => -1,
        Some(letter) => "KMGTPE".find(letter.to_ascii_uppercase()).map_or(0, |index| index as i32 + 1),
        None => 0,
    };
    (number.parse().unwrap_or(0.0) * base.powi(power) * 1000.0).round() as i128
}
