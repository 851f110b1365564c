//! The three objects that describe a node: the Kubernetes node, its lease, and Drover's Node.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};

use super::{CPU, Key, MEMORY, Meta, Resources, Row};
use crate::{
    api::{Drain, NodePhase, NodeSpec, NodeStatus, labels, quantity::Amount},
    plan::time::Moment,
};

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
                .filter(|it| it.type_ == type_)
                .find_map(|it| it.address.parse().ok())
        };
        let ready =
            status.conditions.iter().flatten().find(|it| it.type_ == "Ready").map(|it| it.status.as_str());
        let port =
            status.daemon_endpoints.as_ref().and_then(|it| it.kubelet_endpoint.as_ref()).map(|it| it.port);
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

impl Row for Machine {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// A kubelet's lease.
#[derive(Clone, Debug)]
pub struct LeaseView {
    pub meta: Meta,
    /// On the node's clock, so it is only ever compared with itself, for equality.
    pub renewed: Option<Timestamp>,
    pub duration: Option<Duration>,
}

impl LeaseView {
    pub fn new(lease: Lease) -> Self {
        let spec = lease.spec.unwrap_or_default();
        let meta = Meta::of(&lease.metadata);
        let seconds = spec.lease_duration_seconds.and_then(|it| u64::try_from(it).ok()).filter(|&it| it > 0);
        Self {
            meta: Meta { key: Key::global(&meta.key.name), ..meta },
            renewed: spec.renew_time.map(|time| time.0),
            duration: seconds.map(Duration::from_secs),
        }
    }
}

impl Row for LeaseView {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// A Drover Node.
#[derive(Clone, Debug)]
pub struct NodeView {
    pub meta: Meta,
    /// The error, if the spec cannot be read. Such a node is still judged, but takes no work.
    pub spec: Result<NodeSpec, String>,
    pub status: NodeStatus,
    /// Drover created it, and nobody has put anything on it that would be lost with it.
    pub unedited: bool,
    /// When we first saw it in this phase.
    pub since: Moment,
    /// When we first saw it draining, if it is.
    pub draining_since: Moment,
}

impl NodeView {
    pub fn new(
        metadata: &ObjectMeta,
        spec: Result<NodeSpec, String>,
        status: NodeStatus,
        now: Moment,
    ) -> Self {
        let labels = metadata.labels.iter().flatten().map(|(key, value)| (key.as_str(), value.as_str()));
        let unedited = labels.eq([labels::MANAGED_BY])
            && metadata.annotations.as_ref().is_none_or(BTreeMap::is_empty)
            && spec.as_ref().is_ok_and(|spec| *spec == NodeSpec::default());
        Self { meta: Meta::of(metadata), spec, status, unedited, since: now, draining_since: now }
    }

    pub fn is_down(&self) -> bool {
        self.status.phase == Some(NodePhase::Down)
    }

    /// Ready, and for long enough that what its kubelet last said of its pods can be believed.
    pub fn is_settled(&self) -> bool {
        self.status.phase == Some(NodePhase::Ready) && !self.status.settling
    }

    pub fn drain(&self) -> Option<&Drain> {
        self.spec.as_ref().ok()?.drain.as_ref()
    }

    pub fn is_forced_down(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.force_down)
    }

    /// The heartbeat after which it fell silent.
    pub fn last_heartbeat(&self) -> Option<Timestamp> {
        self.status.renew_time.as_ref().map(|time| time.0)
    }
}

impl Row for NodeView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn inherit(&mut self, previous: &Self) {
        if previous.drain().is_some() {
            self.draining_since = previous.draining_since;
        }
        if self.status.phase == previous.status.phase {
            self.since = previous.since;
        }
    }
}
