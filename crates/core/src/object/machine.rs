//! A Kubernetes node, reduced to what decisions read.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use drover_api::quantity::Amount;
use k8s_openapi::api::core::v1 as core;

use super::{CPU, MEMORY, Meta, Resources};

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// A Kubernetes node.
#[derive(Clone, Debug)]
pub struct Machine {
    pub meta: Meta,
    pub facts: MachineFacts,
}

/// All that decisions read of a Kubernetes node. A status report that changes none of it replans nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct MachineFacts {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<core::Taint>,
    pub cordoned: bool,
    /// Its `Ready` condition; `None` if Kubernetes has lost touch with it.
    pub ready: Option<bool>,
    pub allocatable: Resources,
    pub address: Option<IpAddr>,
    pub system: System,
    kubelet_port: Option<u16>,
}

/// What the kubelet reports of its host. A text that it does not report is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct System {
    pub os: String,
    pub image: String,
    pub kernel: String,
    pub architecture: String,
    pub cores: Option<Amount>,
    pub memory: Option<Amount>,
}

impl Machine {
    pub fn new(node: core::Node) -> Self {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let meta = Meta::of(&node.metadata);
        let address = |type_: &str| {
            status
                .addresses
                .iter()
                .flatten()
                .filter(|entry| entry.type_ == type_)
                .find_map(|entry| entry.address.parse().ok())
        };
        let ready = status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == "Ready")
            .map(|condition| condition.status.as_str());
        let port = status
            .daemon_endpoints
            .as_ref()
            .and_then(|endpoints| endpoints.kubelet_endpoint.as_ref())
            .map(|endpoint| endpoint.port);
        let info = status.node_info.clone().unwrap_or_default();
        let capacity = |name: &str| status.capacity.as_ref()?.get(name)?.0.parse().ok();
        let system = System {
            os: info.operating_system,
            image: info.os_image,
            kernel: info.kernel_version,
            architecture: info.architecture,
            cores: capacity(CPU),
            memory: capacity(MEMORY),
        };
        let facts = MachineFacts {
            system,
            labels: node.metadata.labels.unwrap_or_default(),
            taints: spec.taints.unwrap_or_default(),
            cordoned: spec.unschedulable == Some(true) || meta.deleting,
            ready: (ready != Some("Unknown")).then_some(ready == Some("True")),
            allocatable: Resources::parse(status.allocatable.as_ref()),
            address: address("InternalIP").or_else(|| address("ExternalIP")),
            kubelet_port: port.and_then(|port| port.try_into().ok()).filter(|&port| port != 0),
        };
        Self { meta, facts }
    }

    pub fn kubelet(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.facts.address?, self.facts.kubelet_port?))
    }

    pub fn is_out_of_service(&self) -> bool {
        self.facts.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
    }
}
