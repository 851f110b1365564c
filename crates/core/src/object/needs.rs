//! What a pod takes from its node, counted as the kubelet counts it.

use std::{borrow::Cow, collections::BTreeMap};

use drover_api::{Protocol, quantity::Amount};
use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
/// Every pod takes one of these, so the pod limit is one more resource.
const PODS: &str = "pods";

/// Amounts by resource name. A missing resource is zero.
///
/// Every pod has one with a few entries, so it is a sorted list, and the usual names are not copied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(Vec<(Cow<'static, str>, Amount)>);

impl Resources {
    /// The API server has validated these quantities, in pods and nodes and through the Job's schema.
    pub fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Self {
        let mut amounts = Self::default();
        for (name, quantity) in quantities.into_iter().flatten() {
            if let Ok(amount) = quantity.0.parse() {
                *amounts.entry(name) = amount;
            }
        }
        amounts
    }

    /// A limit stands in for a missing request.
    fn requested(requirements: Option<&ResourceRequirements>) -> Self {
        let mut amounts = Self::parse(requirements.and_then(|resources| resources.limits.as_ref()));
        amounts.replace(&Self::parse(requirements.and_then(|resources| resources.requests.as_ref())));
        amounts
    }

    pub fn get(&self, name: &str) -> Amount {
        self.iter().find(|(own, _)| *own == name).map(|(_, amount)| amount).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Amount)> {
        self.0.iter().map(|(name, amount)| (&**name, *amount))
    }

    fn entry(&mut self, name: &str) -> &mut Amount {
        let position = self.0.binary_search_by(|(own, _)| (**own).cmp(name)).unwrap_or_else(|position| {
            let usual = [CPU, MEMORY, PODS].into_iter().find(|usual| *usual == name);
            self.0.insert(
                position,
                (usual.map_or_else(|| name.to_owned().into(), Cow::Borrowed), Amount::default()),
            );
            position
        });
        &mut self.0[position].1
    }

    fn combine(&mut self, other: &Self, with: fn(Amount, Amount) -> Amount) {
        for (name, amount) in other.iter() {
            let own = self.entry(name);
            *own = with(*own, amount);
        }
    }

    fn replace(&mut self, other: &Self) {
        self.combine(other, |_, theirs| theirs);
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

    /// Takes the resources of a pod that has been through admission, and the host ports that it was given.
    pub fn adopt(&mut self, admitted: &Self) {
        self.resources.clone_from(&admitted.resources);
        for port in &admitted.ports {
            if !self.ports.contains(port) {
                self.ports.push(*port);
            }
        }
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
            let containers = std::mem::replace(&mut total, Resources::parse(pod.limits.as_ref()));
            total.replace(&containers);
            total.replace(&Resources::parse(pod.requests.as_ref()));
        }
        total.combine(&Resources::parse(spec.overhead.as_ref()), Amount::plus);
        *total.entry(PODS) = Amount::units(1);
        total.0.shrink_to_fit();
        total
    }

    fn ports(spec: &PodSpec) -> Vec<HostPort> {
        let sidecars = spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
        let declared =
            spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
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
    use drover_testkit::yaml;

    use super::*;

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
