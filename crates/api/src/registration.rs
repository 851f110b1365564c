//! The ServiceRegistration resource: one address of one service.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr},
};

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{
    DNS_LABEL, Expose, Protocol,
    group::{ALSO_UDP_RULE, SERVICE_PORT_RULE},
    is_default,
};

/// Where one instance of a service can be reached.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "drover.dev",
    version = "v1alpha1",
    kind = "ServiceRegistration",
    doc = "A ServiceRegistration is one address in the service catalog. Drover writes one for each running \
           pod and service of a Job; you can add your own for things outside the cluster.",
    namespaced,
    shortname = "sreg",
    category = "drover",
    status = "ServiceRegistrationStatus",
    derive = "PartialEq",
    selectable = ".spec.service",
    selectable = ".spec.nodeName",
    selectable = ".spec.podRef.name",
    selectable = ".status.health",
    printcolumn(name = "Service", type_ = "string", json_path = ".spec.service"),
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.address"),
    printcolumn(name = "Port", type_ = "integer", json_path = ".spec.port"),
    printcolumn(name = "Health", type_ = "string", json_path = ".status.health"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pod", type_ = "string", priority = 1, json_path = ".spec.podRef.name"),
    printcolumn(name = "Tags", type_ = "string", priority = 1, json_path = ".spec.tags")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": SERVICE_PORT_RULE, "message": "with expose: None there is no Service to have a port", "fieldPath": ".servicePort"},
    {
        "rule": "!has(self.endpoint) || self.?expose.orValue('') != 'None'",
        "message": "with expose: None there is no Service to have an endpoint",
        "fieldPath": ".endpoint",
    },
    {"rule": ALSO_UDP_RULE, "message": "alsoUDP adds UDP to a TCP port: leave out `protocol`", "fieldPath": ".alsoUDP"},
]))]
#[non_exhaustive]
pub struct ServiceRegistrationSpec {
    /// The service's name.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub service: String,

    /// An IPv4 or IPv6 address. Loopback, link-local, multicast and unspecified addresses are refused.
    #[schemars(schema_with = "address_schema")]
    pub address: IpAddr,

    /// The port at that address.
    #[schemars(range(min = 1))]
    pub port: u16,

    /// TCP, UDP or SCTP.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "TCP"))]
    pub protocol: Protocol,

    /// The TCP port takes UDP too, and the Kubernetes Service serves both.
    #[serde(default, rename = "alsoUDP", skip_serializing_if = "is_default")]
    pub also_udp: bool,

    /// Tags for consumers of the catalog.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub tags: Vec<String>,

    /// Keys and values for consumers of the catalog.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub meta: BTreeMap<String, String>,

    /// The pod, in this namespace, that serves the address. Health follows the pod's, and the registration
    /// is deleted once the pod is gone or finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_ref: Option<PodRef>,

    /// The node that the address depends on. The registration is Critical while the node is Down, and is
    /// deleted once the node no longer exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub node_name: Option<String>,

    /// The datacenter that consumers of the catalog are told. Defaults to `dc1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub datacenter: Option<String>,

    /// The Kubernetes Service of this name: `ClusterIP`, the default, `Headless` or `None`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expose: Expose,

    /// The port of that Service. Defaults to `port`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub service_port: Option<u16>,

    /// Where that Service sends its traffic. Defaults to `address` and `port`. If those are a host port, this
    /// is the pod's own address and port: a Service cannot reach a host port from the same node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<ServiceEndpoint>,
}

/// Only a start: the API server refuses a registration until it has a service, an address and a port.
impl Default for ServiceRegistrationSpec {
    fn default() -> Self {
        Self {
            service: String::new(),
            address: Ipv4Addr::UNSPECIFIED.into(),
            port: 0,
            protocol: Protocol::default(),
            also_udp: false,
            tags: Vec::new(),
            meta: BTreeMap::new(),
            pod_ref: None,
            node_name: None,
            datacenter: None,
            expose: Expose::default(),
            service_port: None,
            endpoint: None,
        }
    }
}

/// An address and a port in an EndpointSlice.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ServiceEndpoint {
    /// An IPv4 or IPv6 address. Loopback, link-local, multicast and unspecified addresses are refused.
    #[schemars(schema_with = "address_schema")]
    pub address: IpAddr,

    /// The port at that address.
    #[schemars(range(min = 1))]
    pub port: u16,
}

/// Only a start: the API server refuses this address and this port.
impl Default for ServiceEndpoint {
    fn default() -> Self {
        Self { address: Ipv4Addr::UNSPECIFIED.into(), port: 0 }
    }
}

fn address_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 45,
        "x-kubernetes-validations": [
            {"rule": "isIP(self)", "message": "must be an IPv4 or IPv6 address"},
            {
                "rule": "!isIP(self) || ip(self).isGlobalUnicast()",
                "message": "must not be a loopback, link-local, multicast or unspecified address",
            },
        ],
    })
}

const OBJECT_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";

/// A pod in the registration's namespace.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PodRef {
    /// The pod's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,

    /// The pod's UID. If given, a later pod of the same name does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub uid: Option<String>,
}

/// What Drover last observed of a registration.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ServiceRegistrationStatus {
    /// `Passing` if the address should get traffic, else `Critical`. Missing health is not passing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,

    /// Set while the health is expected to change back. `Withheld`: the address is on a host that has stopped answering,
    /// and would otherwise be Passing. `Spare`: it stands in for one there. `Restarting`: its task restarts in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisional: Option<Provisional>,
}

/// Why a registration's health is expected to change back.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Provisional {
    Withheld,
    Spare,
    Restarting,
}

/// Whether an address should get traffic.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Health {
    Passing,
    Critical,
}
