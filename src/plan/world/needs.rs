//! What a pod takes from its node, counted as the kubelet counts it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::api::{Protocol, quantity::Amount};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
/// Every pod takes one of these, so the pod limit is one more resource.
const PODS: &str = "pods";

/// Amounts by resource name. A missing resource is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(BTreeMap<String, Amount>);

impl Resources {
    /// The API server has validated these quantities, in pods and nodes and through the Job's schema.
    pub fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Self {
        let parse = |(name, quantity): (&String, &Quantity)| Some((name.clone(), quantity.0.parse().ok()?));
        Self(quantities.into_iter().flatten().filter_map(parse).collect())
    }

    /// A limit stands in for a missing request.
    fn requested(requirements: Option<&ResourceRequirements>) -> Self {
        let mut amounts = Self::parse(requirements.and_then(|it| it.limits.as_ref()));
        amounts.0.extend(Self::parse(requirements.and_then(|it| it.requests.as_ref())).0);
        amounts
    }

    pub fn get(&self, name: &str) -> Amount {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Amount)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    fn combine(&mut self, other: &Self, with: fn(Amount, Amount) -> Amount) {
        for (name, &amount) in &other.0 {
            let combined = with(self.get(name), amount);
            self.0.insert(name.clone(), combined);
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct HostPort {
    pub number: u16,
    pub protocol: Protocol,
}

/// The resources and host ports of one pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub resources: Resources,
    pub ports: Vec<HostPort>,
}

pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

pub fn protocol_named(name: Option<&str>) -> Protocol {
    match name {
        Some("UDP") => Protocol::Udp,
        Some("SCTP") => Protocol::Sctp,
        _ => Protocol::Tcp,
    }
}

impl Needs {
    pub fn of(spec: &PodSpec) -> Self {
        Self { resources: Self::resources(spec), ports: Self::ports(spec) }
    }

    /// The larger of what runs for good and the peak while init containers run in turn.
    fn resources(spec: &PodSpec) -> Resources {
        let (mut total, mut peak) = (Resources::default(), Resources::default());
        for init in spec.init_containers.iter().flatten() {
            let mut during = Resources::requested(init.resources.as_ref());
            during.combine(&total, Amount::plus);
            peak.combine(&during, Amount::max);
            if is_sidecar(init) {
                total = during;
            }
        }
        for container in &spec.containers {
            total.combine(&Resources::requested(container.resources.as_ref()), Amount::plus);
        }
        total.combine(&peak, Amount::max);
        if let Some(pod) = &spec.resources {
            for (name, limit) in Resources::parse(pod.limits.as_ref()).0 {
                total.0.entry(name).or_insert(limit);
            }
            total.0.extend(Resources::parse(pod.requests.as_ref()).0);
        }
        total.combine(&Resources::parse(spec.overhead.as_ref()), Amount::plus);
        total.0.insert(PODS.to_owned(), Amount::units(1));
        total
    }

    fn ports(spec: &PodSpec) -> Vec<HostPort> {
        let sidecars = spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
        let declared = spec.containers.iter().chain(sidecars).flat_map(|it| it.ports.iter().flatten());
        declared
            .filter_map(|port| {
                let shared = (spec.host_network == Some(true)).then_some(port.container_port);
                let number = port.host_port.filter(|&number| number != 0).or(shared)?.try_into().ok()?;
                Some(HostPort { number, protocol: protocol_named(port.protocol.as_deref()) })
            })
            .collect()
    }
}

/// The sum of the needs of a node's pods.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub resources: Resources,
    ports: BTreeMap<HostPort, u32>,
}

impl Usage {
    pub fn add(&mut self, needs: &Needs) {
        self.resources.combine(&needs.resources, Amount::plus);
        for &port in &needs.ports {
            *self.ports.entry(port).or_default() += 1;
        }
    }

    pub fn remove(&mut self, needs: &Needs) {
        self.resources.combine(&needs.resources, Amount::minus);
        for port in &needs.ports {
            if let Some(holders @ 2..) = self.ports.remove(port) {
                self.ports.insert(*port, holders - 1);
            }
        }
    }

    pub fn holds(&self, port: HostPort) -> bool {
        self.ports.contains_key(&port)
    }

    pub fn is_empty(&self) -> bool {
        self.resources.get(PODS) == Amount::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testkit::yaml;

    fn cpu(spec: &str) -> String {
        Needs::of(&yaml(spec)).resources.get(CPU).to_string()
    }

    #[test]
    fn an_init_container_counts_beside_the_sidecars_started_before_it() {
        let spec = "
            initContainers:
              - {name: early, restartPolicy: Always, resources: {requests: {cpu: 100m}}}
              - {name: migrate, resources: {requests: {cpu: 1}}}
              - {name: late, restartPolicy: Always, resources: {requests: {cpu: 200m}}}
            containers: [{name: main, resources: {requests: {cpu: 300m}}}]";
        assert_eq!(cpu(spec), "1100m");
        assert_eq!(cpu(&spec.replace("cpu: 1}", "cpu: 1m}")), "600m");
    }

    #[test]
    fn limits_overhead_and_pod_level_requests_count() {
        assert_eq!(
            cpu("{containers: [{name: a, resources: {limits: {cpu: 2}}}], overhead: {cpu: 50m}}"),
            "2050m"
        );
        assert_eq!(cpu("{containers: [{name: a}], resources: {requests: {cpu: 3}}}"), "3");
    }

    #[test]
    fn on_the_host_network_every_declared_port_is_a_host_port() {
        let spec =
            "{hostNetwork: true, containers: [{name: a, ports: [{containerPort: 53, protocol: UDP}]}]}";
        assert_eq!(Needs::of(&yaml(spec)).ports, [HostPort { number: 53, protocol: Protocol::Udp }]);
        assert_eq!(Needs::of(&yaml(&spec.replace("true", "false"))).ports, []);
    }
}
