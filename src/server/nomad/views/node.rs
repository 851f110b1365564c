//! A Node as Nomad's client node.

use std::collections::BTreeMap;

use drover_api::{Node, NodePhase};
use drover_core::{
    condition,
    object::{CPU, MEMORY},
};
use drover_ops::{
    fleet::{Fleet, Scope},
    node::{DrainMeta, drain_meta},
};
use kube::ResourceExt;
use serde::Serialize;

use super::{Indexes, Reserved, Resources};
use crate::server::{call::Listed, nomad::ids::node_id};

/// One form serves for a list and for a single node.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ClientNode {
    #[serde(rename = "ID")]
    id: String,
    name: String,
    address: String,
    datacenter: String,
    node_class: String,
    node_pool: String,
    version: &'static str,
    /// With an address here, clients would go to the node for logs.
    #[serde(rename = "HTTPAddr")]
    http_addr: &'static str,
    drain: bool,
    drain_strategy: Option<DrainStrategy>,
    last_drain: Option<LastDrain>,
    scheduling_eligibility: &'static str,
    status: &'static str,
    status_description: String,
    attributes: BTreeMap<&'static str, String>,
    meta: BTreeMap<String, String>,
    drivers: BTreeMap<&'static str, Driver>,
    host_volumes: BTreeMap<String, HostVolume>,
    node_resources: Reserved,
    reserved_resources: Reserved,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct DrainStrategy {
    ignore_system_jobs: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct LastDrain {
    status: &'static str,
    meta: Option<DrainMeta>,
}

impl LastDrain {
    fn of(node: &Node) -> Option<Self> {
        let meta = drain_meta(node);
        let status = match &node.spec.drain {
            Some(_) if is_draining(node) => "draining",
            Some(_) => "complete",
            None if meta.is_some() => "canceled",
            None => return None,
        };
        Some(Self { status, meta })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Driver {
    detected: bool,
    healthy: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct HostVolume {
    path: String,
    read_only: bool,
}

/// Nomad forgets a drain once it is done, and leaves the node ineligible.
pub fn is_draining(node: &Node) -> bool {
    let status =
        node.status.as_ref().filter(|status| Some(status.observed_generation) == node.metadata.generation);
    let drained = status.and_then(|status| condition::find(&status.conditions, "Drained"));
    node.spec.drain.is_some() && drained.is_none_or(|drained| drained.status != "True")
}

impl ClientNode {
    /// Its address and its resources are only for a caller who may read Kubernetes' nodes too.
    pub fn of(fleet: &Fleet, node: &Node, with_machine: bool) -> Self {
        let (name, spec, status) = (node.name_any(), &node.spec, node.status.as_ref());
        let facts = fleet.machine(&name).filter(|_| with_machine).map(|machine| &machine.facts);
        let address =
            facts.and_then(|facts| facts.address).map(|address| address.to_string()).unwrap_or_default();
        let mut attributes = BTreeMap::from([
            ("unique.hostname", name.clone()),
            ("unique.network.ip-address", address.clone()),
        ]);
        if let Some(system) = facts.map(|facts| &facts.system) {
            let named = [
                ("kernel.name", &system.os),
                ("kernel.version", &system.kernel),
                ("os.name", &system.image),
                ("cpu.arch", &system.architecture),
            ];
            attributes.extend(named.map(|(key, value)| (key, value.clone())));
        }
        let room =
            facts.map(|facts| Resources::new(facts.allocatable.get(CPU), facts.allocatable.get(MEMORY)));
        let drivers = ["docker", "exec"].into_iter().chain(spec.raw_exec.then_some("raw_exec"));
        let is_eligible = spec.eligible && spec.drain.is_none() && !facts.is_some_and(|facts| facts.cordoned);
        let volumes = spec.host_volumes.iter();
        Self {
            id: node_id(&name),
            address,
            datacenter: spec.datacenter.clone(),
            node_class: spec.class.clone().unwrap_or_default(),
            node_pool: spec.pool.clone(),
            version: env!("CARGO_PKG_VERSION"),
            http_addr: "",
            drain: is_draining(node),
            drain_strategy: spec
                .drain
                .as_ref()
                .filter(|_| is_draining(node))
                .map(|drain| DrainStrategy { ignore_system_jobs: drain.ignore_system_jobs }),
            last_drain: LastDrain::of(node),
            scheduling_eligibility: if is_eligible { "eligible" } else { "ineligible" },
            status: match status.and_then(|status| status.phase) {
                None => "initializing",
                Some(NodePhase::Down) => "down",
                // A Suspect node keeps its work, as Nomad's does until its heartbeat has run out.
                Some(_) => "ready",
            },
            status_description: status
                .and_then(|status| condition::find(&status.conditions, "Ready"))
                .map(|ready| ready.message.clone())
                .unwrap_or_default(),
            attributes,
            meta: spec.meta.clone(),
            drivers: drivers.map(|name| (name, Driver { detected: true, healthy: true })).collect(),
            host_volumes: volumes
                .map(|(name, own)| {
                    (name.clone(), HostVolume { path: own.path.clone(), read_only: own.read_only })
                })
                .collect(),
            node_resources: room.unwrap_or_default().as_reserved(),
            reserved_resources: Resources::default().as_reserved(),
            indexes: Indexes {
                create_index: node.creation_timestamp().map_or(0, |time| time.0.as_second().unsigned_abs()),
                modify_index: fleet.index(&Scope::Node(name.clone())),
            },
            name,
        }
    }
}

impl Listed for ClientNode {
    fn id(&self) -> &str {
        &self.id
    }

    fn namespace(&self) -> Option<&str> {
        None
    }
}
