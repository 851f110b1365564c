//! A Job's group: its pod template, ports, services and policies.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::core::v1::PodSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Affinity, Check, Constraint, DNS_LABEL, Disconnect, File, GoDuration, HostVolumeRequest, Migrate,
    Reschedule, Restart, Spread, Task, Update, is_default,
};

/// A set of identical instances.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.services) || self.services.all(s, has(self.ports) && self.ports.exists(p, p.name == s.port))",
        "message": "a service's port must be the name of one of the group's ports",
        "fieldPath": ".services",
    },
    {
        "rule": "!has(self.services) || self.services.all(s, !has(s.container) \
                 || self.template.spec.containers.exists(c, c.name == s.container) \
                 || (has(self.template.spec.initContainers) \
                     && self.template.spec.initContainers.exists(c, c.name == s.container)))",
        "message": "a service's container must be the name of one of the template's containers",
        "fieldPath": ".services",
    },
    {
        "rule": "!has(self.ports) || !self.template.spec.?hostNetwork.orValue(false) || self.ports.all(p, \
                 !has(p.to) || (has(p.static) ? p.static == p.to : !p.?dynamic.orValue(false)))",
        "message": "with hostNetwork a port cannot be mapped: leave out `to`",
        "fieldPath": ".ports",
    },
    {
        "rule": "!has(self.services) || !has(self.ports) || self.ports.all(p, p.?hostNetwork.orValue('') != 'loopback' \
                 || self.services.all(s, s.port != p.name || has(s.address)))",
        "message": "a loopback address cannot be registered: remove the service, give it an address, or publish \
                    its port on another network",
        "fieldPath": ".services",
    },
    {
        "rule": "!has(self.count) || self.count <= 256 || self.?disconnect.?replace.orValue(true)",
        "message": "a group with disconnect.replace: false can have at most 256 instances",
        "fieldPath": ".count",
    },
    {
        "rule": "!self.?singleWriter.orValue(false) || self.?count.orValue(1) <= 1",
        "message": SINGLE_WRITER_MESSAGE,
        "fieldPath": ".count",
    },
    {
        "rule": "!self.?singleWriter.orValue(false) || !self.?disconnect.?replace.orValue(true)",
        "message": "a replacement on a guess could be a second writer: set disconnect.replace: false",
        "fieldPath": ".singleWriter",
    },
    {
        "rule": "!has(self.shutdownDelay) || has(self.services)",
        "message": "shutdownDelay is the time after deregistration, so it needs services",
        "fieldPath": ".shutdownDelay",
    },
    {
        "rule": "self.?update.?canary.orValue(0) == 0 || self.?disconnect.?replace.orValue(true)",
        "message": "a canary runs beside the old pod, which disconnect.replace: false forbids",
        "fieldPath": ".update.canary",
    },
    {
        "rule": "self.?update.?canary.orValue(0) > 0 || !has(self.services) || self.services.all(s, !has(s.canaryTags))",
        "message": "canaryTags needs update.canary",
        "fieldPath": ".services",
    },
    {
        "rule": "!has(self.restart) || self.template.spec.?restartPolicy.orValue('') != 'Never'",
        "message": "with restartPolicy: Never, nothing is restarted in place",
        "fieldPath": ".restart",
    },
]))]
#[non_exhaustive]
pub struct Group {
    /// The group's name, unique in the Job.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,

    /// The number of instances. Defaults to the Job's `count`, or else 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub count: Option<u16>,

    /// Tests that a node must pass, besides the Job's. An instance on a node that stops passing is moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub constraints: Vec<Constraint>,

    /// Tests that make a node more or less attractive, besides the Job's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub affinities: Vec<Affinity>,

    /// Attributes to share the instances out over, besides the Job's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub spreads: Vec<Spread>,

    /// The ports that instances listen on. Changing them replaces the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self.all(a, !has(a.static) || self.exists_one(b, \
                     has(b.static) && b.static == a.static \
                     && (b.protocol == a.protocol || a.protocol == 'UDP' && b.?alsoUDP.orValue(false))))",
            "message": "two ports have the same static number and protocol",
        },
        {
            "rule": "self.all(a, !has(a.to) || self.exists_one(b, has(b.to) && b.to == a.to \
                     && (b.protocol == a.protocol || a.protocol == 'UDP' && b.?alsoUDP.orValue(false))))",
            "message": "two ports have the same `to` number and protocol",
        },
    ]))]
    pub ports: Vec<Port>,

    /// The services that each running instance is registered under. Only a change to their `checks`
    /// replaces the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub services: Vec<Service>,

    /// Files that are rendered for each pod. Changing them replaces the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub files: Vec<File>,

    /// What Nomad would do for the template's containers besides running them. Changing this replaces the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub tasks: Vec<Task>,
    /// Volumes that are directories of the node. Only Nodes that declare them fit, and an instance that writes to
    /// one stays on its node. Changing them replaces the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub host_volumes: Vec<HostVolumeRequest>,
    /// Give each pod its node's name, up to the first dot, as its host name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_hostname: bool,
    /// How instances are replaced when the template, the ports, the files or `spec.meta` change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub update: Update,

    /// How often the kubelet may restart a container in place before its pod counts as failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart: Restart,

    /// When a failed pod is replaced by a new one, on another node if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reschedule: Reschedule,

    /// The pace at which instances leave nodes that are draining or no longer meet the constraints.
    #[serde(default, skip_serializing_if = "is_default")]
    pub migrate: Migrate,

    /// When Drover stops an instance, how long its pod runs on after it has left the catalog.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shutdown_delay: Option<GoDuration>,

    /// What happens to an instance whose node is Down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disconnect: Disconnect,

    /// Host paths that hold the same data on every node, such as an NFS mount. An instance that writes to any
    /// other directory of its node stays on that node. A path covers all that is under it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 1024), pattern("^/")))]
    pub shared_paths: Vec<String>,

    /// The group writes to a volume that allows one writer, whatever its claim's access mode says. It cannot be
    /// scaled past one instance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_writer: bool,

    /// The pod that each instance runs. Changing it replaces the pods.
    pub template: PodTemplate,
}

impl Group {
    /// Whether any container mounts the volume of this name writable.
    #[doc(hidden)]
    pub fn writes_to(&self, volume: &str) -> bool {
        let spec = &self.template.spec;
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let mut mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
        mounts.any(|mount| mount.name == volume && mount.read_only != Some(true))
    }

    /// The number that this service has on its Kubernetes Service, and the port that is behind it.
    #[doc(hidden)]
    pub fn service_port(&self, service: &Service) -> Option<(u16, &Port)> {
        let port = self.ports.iter().find(|port| port.name == service.port)?;
        Some((service.service_port.or(port.to).or(port.static_).unwrap_or(80), port))
    }
}

/// A named port of a group.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.to) || has(self.static) || self.?dynamic.orValue(false)",
        "message": "a port needs `to`, `static` or `dynamic: true`",
    },
    {
        "rule": "!has(self.static) || !self.?dynamic.orValue(false)",
        "message": "a port cannot be both static and dynamic",
        "fieldPath": ".dynamic",
    },
    {"rule": ALSO_UDP_RULE, "message": "alsoUDP adds UDP to a TCP port: leave out `protocol`", "fieldPath": ".alsoUDP"},
    {
        "rule": "!has(self.hostNetwork) || has(self.static) || self.?dynamic.orValue(false)",
        "message": "hostNetwork says where a host port is published, so it needs `static` or `dynamic: true`",
        "fieldPath": ".hostNetwork",
    },
]))]
#[non_exhaustive]
pub struct Port {
    /// The name that services and `NOMAD_PORT_<name>` refer to.
    #[schemars(length(max = 63), pattern("^[A-Za-z0-9_][-A-Za-z0-9_]*$"))]
    pub name: String,

    /// The port that the pod listens on. Defaults to the host port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub to: Option<u16>,

    /// Also publish the port on this port of the node.
    #[serde(rename = "static", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub static_: Option<u16>,

    /// Also publish the port on a free port of the node, which Drover picks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic: bool,

    /// TCP, UDP or SCTP.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "TCP"))]
    pub protocol: Protocol,

    /// Publish a TCP port for UDP too, under the same numbers, as Nomad does.
    #[serde(default, rename = "alsoUDP", skip_serializing_if = "is_default")]
    pub also_udp: bool,

    /// Publish the port only on the node's address in this network, `loopback`, or one of its Node's
    /// `hostNetworks`. Only nodes that have the network fit. By default it is published on every address.
    #[serde(rename = "hostNetwork", skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub host_network: Option<String>,
}

/// A transport protocol.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    /// The protocols of a port that has this one and this value of `alsoUDP`.
    #[doc(hidden)]
    pub fn and_udp(self, also_udp: bool) -> impl Iterator<Item = Self> {
        let second = (also_udp && self != Self::Udp).then_some(Self::Udp);
        std::iter::once(self).chain(second)
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A service that a group's instances provide.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": SERVICE_PORT_RULE, "message": "with expose: None there is no Service to have a port", "fieldPath": ".servicePort"},
    {
        "rule": "!has(self.address) || !isIP(self.address) || self.?expose.orValue('') == 'None'",
        "message": "a Job's Service leads only to its own pods, so a fixed address needs expose: None",
        "fieldPath": ".expose",
    },
    {
        "rule": "!has(self.registerAs) || self.?expose.orValue('') == 'None'",
        "message": "a Kubernetes Service has one name and one port, so registerAs needs expose: None",
        "fieldPath": ".expose",
    },
]))]
#[non_exhaustive]
pub struct Service {
    /// The name in the catalog. Several groups and Jobs may share one.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,

    /// Another name for the catalog, which other services of the group may have too. With `interpolate`, it may hold
    /// an attribute of the node. It needs `expose: None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub register_as: Option<String>,
    /// The name of one of the group's ports. A host port registers the node's address; any other, the pod's.
    #[schemars(length(max = 63))]
    pub port: String,

    /// The address to register instead: a node's attribute such as `${meta.public_ip}`, or with `expose: None`,
    /// an IP address.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "isIP(self) ? ip(self).isGlobalUnicast() : self.startsWith('${')",
        "message": "must be an IP address that other nodes can reach, or a node's attribute such as ${meta.public_ip}",
    }]))]
    pub address: Option<String>,

    /// Register only while this container runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub container: Option<String>,

    /// It passes only while these do, and the pod's own containers are ready. Other services' checks do not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub checks: Vec<Check>,
    /// Tags for consumers of the catalog.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub tags: Vec<String>,

    /// Tags to use instead while the instance is a canary.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024)))]
    pub canary_tags: Vec<String>,

    /// Keys and values for consumers of the catalog.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub meta: BTreeMap<String, String>,

    /// Replace `${NOMAD_ALLOC_INDEX}`, `${meta.rack}` and the like in tags and in the values of `meta`,
    /// for each instance. A name that is neither one of Drover's variables nor an attribute stays as it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interpolate: bool,

    /// The Kubernetes Service of this name: `ClusterIP`, the default, `Headless` or `None`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expose: Expose,

    /// The port of that Service. Defaults to the port's `to`, then to its `static`, then to 80.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub service_port: Option<u16>,
}

/// The kind of Kubernetes Service that a name in the catalog gets.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub enum Expose {
    #[default]
    #[serde(rename = "ClusterIP")]
    ClusterIp,
    Headless,
    None,
}

/// Said of both a group's count and a Job's.
pub(super) const SINGLE_WRITER_MESSAGE: &str =
    "a singleWriter group can have only one instance, since its volume allows one writer";

/// A rule of both a Job's services and registrations.
pub(super) const SERVICE_PORT_RULE: &str = "!has(self.servicePort) || self.?expose.orValue('') != 'None'";

/// A rule of both a Job's ports and registrations.
pub(super) const ALSO_UDP_RULE: &str = "!self.?alsoUDP.orValue(false) || self.protocol == 'TCP'";

/// A pod template, as in a Deployment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PodTemplate {
    /// Labels and annotations for each pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: TemplateMetadata,

    /// A standard pod spec: see `kubectl explain pod.spec`.
    #[schemars(schema_with = "super::crd::pod_spec_schema")]
    pub spec: PodSpec,
}

/// The part of a pod's metadata that a template can set.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TemplateMetadata {
    /// Labels for each pod. Drover's own `drover.dev/` labels take precedence.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,

    /// Annotations for each pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}
