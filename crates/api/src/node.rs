//! The Node resource: an operator's settings for one Kubernetes node, and Drover's verdict on it.

use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, Ipv4Addr},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{GoDuration, PortRanges, is_default, unobserved};

/// An operator's settings for the Kubernetes node of the same name.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "drover.dev",
    version = "v1alpha1",
    kind = "Node",
    doc = "A Node holds Drover's settings for the Kubernetes node of the same name, and says whether it is alive.",
    shortname = "dnode",
    category = "drover",
    status = "NodeStatus",
    derive = "PartialEq",
    selectable = ".status.phase",
    selectable = ".status.unreachable",
    selectable = ".spec.eligible",
    selectable = ".spec.datacenter",
    selectable = ".spec.pool",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Eligible", type_ = "boolean", json_path = ".spec.eligible"),
    printcolumn(name = "Datacenter", type_ = "string", json_path = ".spec.datacenter"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Drained",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Drained\")].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeSpec {
    /// Whether the node takes new work. Turning it off moves nothing.
    pub eligible: bool,

    /// Host ports that Drover never gives to a pod, as ranges: `22,8000-8999`.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_ports: PortRanges,

    /// The node's own address in each network that a port's `hostNetwork` may name: `private: 10.0.0.5`.
    /// Every node has `loopback`, which is 127.0.0.1 unless it is set here.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "host_networks_schema")]
    pub host_networks: BTreeMap<String, IpAddr>,

    /// The directories that groups may ask for as `hostVolumes`, by name. Each must exist.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub host_volumes: BTreeMap<String, HostVolume>,
    /// Take tasks of the driver `RawExec`, which run on the node itself with no confinement.
    #[serde(skip_serializing_if = "is_default")]
    pub raw_exec: bool,
    /// The node's datacenter, which pods read as `NOMAD_DC` and constraints as `node.datacenter`.
    #[schemars(length(min = 1, max = 63))]
    pub datacenter: String,

    /// The node's class, which constraints read as `node.class`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub class: Option<String>,

    /// The node's pool, which constraints read as `node.pool`.
    #[schemars(length(min = 1, max = 63))]
    pub pool: String,

    /// Keys and values that constraints read as `meta.<key>`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub meta: BTreeMap<String, String>,

    /// Move Drover's work off the node, and give it no more until this is removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,

    /// Your word that this silent node is dead. It goes Down as soon as a heartbeat is overdue, and its
    /// at-most-one instances start elsewhere. Drover clears the field if the node's lease is renewed.
    #[serde(skip_serializing_if = "is_default")]
    pub force_down: bool,
}

impl Default for NodeSpec {
    fn default() -> Self {
        Self {
            eligible: true,
            reserved_ports: PortRanges::default(),
            host_networks: BTreeMap::new(),
            host_volumes: BTreeMap::new(),
            raw_exec: false,
            datacenter: "dc1".to_owned(),
            class: None,
            pool: "default".to_owned(),
            meta: BTreeMap::new(),
            drain: None,
            force_down: false,
        }
    }
}

impl NodeSpec {
    /// The node's address in the network of this name, if it has that network.
    #[doc(hidden)]
    pub fn host_network(&self, name: &str) -> Option<IpAddr> {
        match self.host_networks.get(name) {
            Some(&address) => Some(address),
            None if name == "loopback" => Some(Ipv4Addr::LOCALHOST.into()),
            None => None,
        }
    }
}

fn host_networks_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": {
            "type": "string",
            "maxLength": 45,
            "x-kubernetes-validations": [{
                "rule": "isIP(self) && (ip(self).isGlobalUnicast() || ip(self).isLoopback())",
                "message": "must be the node's own IPv4 or IPv6 address in that network, such as 10.0.0.5, and not a range",
            }],
        },
    })
}

/// A directory of a node.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HostVolume {
    /// Its absolute path.
    #[schemars(length(max = 1024), pattern("^/"))]
    pub path: String,
    /// Only groups that mount it read-only fit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// How a node is emptied.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Drain {
    /// What is still there after this long is stopped, whatever its limits say. Defaults to 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<GoDuration>,

    /// Leave the instances of System and SysBatch Jobs running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_system_jobs: bool,
}

/// Drover's verdict on a node.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeStatus {
    /// The generation of the spec that this status describes; -1 until Drover has seen the Node.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// `Ready`: the node renews its lease. `Suspect`: it is silent, unreachable or not ready, but may soon be back,
    /// so it keeps its work and takes no more. `Down`: its work is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<NodePhase>,

    /// While Suspect or Down for its silence, the lease's last `renewTime`. Only a different value makes the node Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renew_time: Option<MicroTime>,

    /// The node is Suspect, and its host does not answer while others do. Its registrations are withheld and spares
    /// stand in for its pods, until it answers, renews its lease or goes Down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: bool,

    /// Only the lease would show the node's death, since Drover cannot keep a standing connection to its kubelet, or
    /// that connection has flapped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub link_down: bool,

    /// The times of the last failover from this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failover: Option<Failover>,

    /// Up to four failovers before the last, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_failovers: Vec<Failover>,

    /// The node is back from being Down, and takes no new work until it has stayed up for a while.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settling: bool,

    /// How often the node has gone Down without a long calm between. Each time doubles its settling time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flaps: u32,

    /// The node is Down, and `spec.forceDown` or the out-of-service taint vouches that it runs nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirmed_dead: bool,

    /// `Ready` is True in the Ready phase; its reason says what Drover observed. While the node
    /// drains, `Drained` says whether it is empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The steps of one failover, by the leader's clock. One that did not happen is left out.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Failover {
    /// When the node last answered, or renewed its lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_answer: Option<MicroTime>,

    /// When the first of its registrations was withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withdrawn: Option<MicroTime>,

    /// When the first spare for one of its pods was running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spare_running: Option<MicroTime>,

    /// When it went Down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down: Option<MicroTime>,

    /// When the last of its Service instances was ready again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<MicroTime>,

    /// The Service instances that it ran, for as long as any of them is not ready again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<Displaced>,
}

/// An instance whose node went Down.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Displaced {
    /// Its Job's namespace.
    pub namespace: String,
    /// Its Job's name.
    pub job: String,
    /// Its group's name.
    pub group: String,
    /// Its index.
    pub index: u16,
}

/// Whether a node is alive.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
pub enum NodePhase {
    Ready,
    Suspect,
    Down,
}

impl fmt::Display for NodePhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
