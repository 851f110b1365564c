//! What Drover records in a pod's annotations.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use drover_api::{Protocol, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use vecmap::VecMap;

use super::{HostPort, NodeName, TemplateHash};

/// Which attempt of which instance a pod is. Stored on the pod as JSON, so fields may only be added,
/// and only with a default.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Instance {
    pub group: String,
    pub index: u16,
    pub attempt: u32,
    pub template: TemplateHash,
    #[serde(default, skip_serializing_if = "VecMap::is_empty")]
    pub ports: VecMap<String, AssignedPort>,
    /// Where the attempts just before this one failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
    /// It has rendered files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub files: bool,
    /// It replaces a pod whose files were stale, so its arrival is no news to those that caused that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub echo: bool,
}

/// What Drover notes on a pod about its files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileMarks {
    /// The files for whose new content it is to be replaced or restarted, and the [tasks](Self::of_task) that
    /// have asked to restart for what only the pod has seen.
    pub stale: BTreeSet<String>,
    pub updates: u32,
}

impl FileMarks {
    /// A file's name holds no colon.
    pub fn of_task(name: &str) -> String {
        format!("task:{name}")
    }

    pub fn task_of(mark: &str) -> Option<&str> {
        mark.strip_prefix("task:")
    }

    pub fn of(pod: &ObjectMeta) -> Self {
        let annotation = |name| pod.annotations.as_ref()?.get(name);
        let stale = annotation(labels::STALE_FILES).into_iter().flat_map(|list| list.split_terminator(','));
        let updates =
            annotation(labels::FILE_UPDATES).and_then(|count| count.parse().ok()).unwrap_or_default();
        Self { stale: stale.map(str::to_owned).collect(), updates }
    }

    /// `None` for an annotation that the pod must not have.
    pub fn to_annotations(&self) -> BTreeMap<&'static str, Option<String>> {
        let stale = Vec::from_iter(self.stale.iter().map(String::as_str)).join(",");
        let updates = (self.updates > 0).then(|| self.updates.to_string());
        [
            (labels::STALE_FILES, Some(stale).filter(|names| !names.is_empty())),
            (labels::FILE_UPDATES, updates),
        ]
        .into()
    }
}

/// An unbroken run of failed attempts.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Failures {
    pub count: u32,
    /// The last few nodes, the most recent last.
    pub nodes: Vec<NodeName>,
    /// How many of them were failures of the workload's own.
    #[serde(default)]
    pub crashes: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// The stretch of time over which `reschedule.attempts` is counted.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Window {
    /// In seconds since 1970.
    pub opened: i64,
    pub used: u32,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct AssignedPort {
    pub to: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<u16>,
    pub protocol: Protocol,
    #[serde(default, rename = "alsoUDP", skip_serializing_if = "std::ops::Not::not")]
    pub also_udp: bool,
    /// The one address of the node that the host port is published on.
    #[serde(default, rename = "hostIP", skip_serializing_if = "Option::is_none")]
    pub host_ip: Option<IpAddr>,
}

impl AssignedPort {
    pub fn protocols(&self) -> impl Iterator<Item = Protocol> + use<> {
        self.protocol.and_udp(self.also_udp)
    }

    /// What it takes from its node.
    pub fn host_ports(&self) -> impl Iterator<Item = HostPort> + use<> {
        let host = self.host;
        self.protocols().filter_map(move |protocol| Some(HostPort { number: host?, protocol }))
    }
}
