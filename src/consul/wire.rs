//! The parts of Consul's catalog that the mirror writes, and compares with what it reads back.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

/// What Consul has on the cluster's node.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct StoredNode {
    pub node: Option<Node>,
    #[serde(default, deserialize_with = "or_empty")]
    pub services: BTreeMap<String, Service>,
    /// By ID. They come from another endpoint.
    #[serde(skip)]
    pub checks: BTreeMap<String, Check>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "PascalCase")]
pub struct Node {
    /// Empty unless an agent runs the node.
    #[serde(rename = "ID", default)]
    pub id: String,
    pub node: String,
    pub address: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub meta: BTreeMap<String, String>,
}

/// Its types are as loose as Consul's, so that nothing a stranger puts on the node is unreadable.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Service {
    #[serde(rename = "ID")]
    pub id: String,
    pub service: String,
    pub address: String,
    pub port: i64,
    #[serde(deserialize_with = "or_empty")]
    pub tags: Vec<String>,
    #[serde(deserialize_with = "or_empty")]
    pub meta: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_empty")]
    pub weights: Weights,
}

#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Weights {
    pub passing: i64,
    pub warning: i64,
}

#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Check {
    #[serde(rename = "CheckID")]
    pub id: String,
    pub name: String,
    #[serde(rename = "ServiceID")]
    pub service_id: String,
    pub status: String,
}

/// Consul stores the node, the service and the check in one transaction.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Registration<'a> {
    pub node: &'a str,
    pub address: &'a str,
    pub node_meta: &'a BTreeMap<String, String>,
    /// The address and meta then apply only to a node that does not exist yet.
    pub skip_node_update: bool,
    pub service: &'a Service,
    pub check: &'a Check,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Deregistration<'a> {
    pub node: &'a str,
    #[serde(rename = "ServiceID")]
    pub service_id: &'a str,
}

/// Go writes an empty list or map as `null`.
fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
