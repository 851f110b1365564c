//! A node in one row: whether it is alive, when it was last heard, and whether it takes work.

use std::collections::BTreeMap;

use drover_api::{Failover, Node, NodePhase, NodeSpec};
use drover_core::liveness::node::HOST_UNREACHABLE;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::{Session, heartbeat::Heartbeat, session::Error};

const LEASE_NAMESPACE: &str = "kube-node-lease";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub phase: Option<NodePhase>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_heartbeat: Option<Heartbeat>,
    pub link: Option<LinkState>,
    pub last_failover: Option<Failover>,
    pub scheduling: Scheduling,
    /// How the drain stands, while there is one.
    pub drain_message: Option<String>,
    pub confirmed_dead: bool,
    #[serde(flatten)]
    pub spec: NodeSpec,
}

/// What the leader last stored of its standing connection to the kubelet.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum LinkState {
    Up,
    /// The host has stopped answering.
    Lost,
    /// There is none, so only the lease would show the node's death.
    Unavailable,
}

/// What an operator has said about new work, the strongest word first.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum Scheduling {
    Drained,
    Draining,
    Ineligible,
    Cordoned,
    Eligible,
}

pub async fn list(session: &Session) -> Result<Vec<Summary>, Error> {
    summarize(session, &session.list(None, &ListParams::default()).await?).await
}

pub(crate) async fn summarize(session: &Session, nodes: &[Node]) -> Result<Vec<Summary>, Error> {
    let related = Related::read(session, &ListParams::default()).await?;
    Ok(nodes.iter().map(|node| related.summary(node, session.now())).collect())
}

/// By name, the Kubernetes nodes and their Leases, as far as the user may read them.
pub(super) struct Related {
    pub machines: BTreeMap<String, core::Node>,
    leases: BTreeMap<String, Lease>,
}

impl Related {
    pub async fn read(session: &Session, filter: &ListParams) -> Result<Self, Error> {
        let machines = session.list::<core::Node>(None, filter).await;
        let machines = by_name(session.optional("Kubernetes nodes, so cordons are not shown", machines)?);
        // Last, so that the time spent on the rest does not age the heartbeats.
        let leases = session.list::<Lease>(Some(LEASE_NAMESPACE), filter).await;
        let leases = by_name(session.optional("the nodes' Leases, so heartbeats are not shown", leases)?);
        Ok(Self { machines, leases })
    }

    pub fn summary(&self, node: &Node, now: Timestamp) -> Summary {
        let name = node.name_any();
        let heartbeat = self.leases.get(&name).and_then(|lease| Heartbeat::of(lease, now));
        let is_cordoned = self.machines.get(&name).and_then(|machine| machine.spec.as_ref()?.unschedulable);
        Summary::of(node, is_cordoned == Some(true), heartbeat)
    }
}

fn by_name<K: ResourceExt>(objects: Option<Vec<K>>) -> BTreeMap<String, K> {
    objects.into_iter().flatten().map(|object| (object.name_any(), object)).collect()
}

pub(super) fn condition<'a>(node: &'a Node, type_: &str) -> Option<&'a Condition> {
    drover_core::condition::find(&node.status.as_ref()?.conditions, type_)
}

/// Whether the status describes the present spec.
pub(super) fn is_observed(node: &Node) -> bool {
    node.status.as_ref().map(|status| status.observed_generation) >= node.metadata.generation
}

impl Summary {
    pub fn of(node: &Node, is_cordoned: bool, last_heartbeat: Option<Heartbeat>) -> Self {
        let ready = condition(node, "Ready");
        let drained = condition(node, "Drained").filter(|_| node.spec.drain.is_some() && is_observed(node));
        let scheduling = match &node.spec.drain {
            Some(_) if drained.is_some_and(|drained| drained.status == "True") => Scheduling::Drained,
            Some(_) => Scheduling::Draining,
            None if !node.spec.eligible => Scheduling::Ineligible,
            None if is_cordoned => Scheduling::Cordoned,
            None => Scheduling::Eligible,
        };
        let link = node.status.as_ref().and_then(|status| match status.phase? {
            _ if status.unreachable || ready?.reason == HOST_UNREACHABLE => Some(LinkState::Lost),
            _ if status.link_down => Some(LinkState::Unavailable),
            NodePhase::Ready => Some(LinkState::Up),
            // The link of a node that is silent or not ready is not recorded.
            NodePhase::Suspect | NodePhase::Down => None,
        });
        Self {
            name: node.name_any(),
            link,
            last_failover: node.status.as_ref().and_then(|status| status.last_failover.clone()),
            phase: node.status.as_ref().and_then(|status| status.phase),
            reason: ready.map(|ready| ready.reason.clone()),
            message: ready.map(|ready| ready.message.clone()),
            last_heartbeat,
            scheduling,
            drain_message: drained.map(|drained| drained.message.clone()),
            confirmed_dead: node.status.as_ref().is_some_and(|status| status.confirmed_dead),
            spec: node.spec.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn scheduling_shows_the_strongest_word_and_no_stale_one() {
        let drained = "type: Drained, status: 'True', reason: Drained, message: m";
        for (spec, seen, expected) in [
            ("", 2, Scheduling::Cordoned),
            ("eligible: false", 2, Scheduling::Ineligible),
            ("eligible: false, drain: {}", 2, Scheduling::Drained),
            ("drain: {}", 1, Scheduling::Draining),
        ] {
            let node = fixtures::node(spec, &format!("observedGeneration: {seen}"), drained);
            assert_eq!(Summary::of(&node, true, None).scheduling, expected);
        }
    }
}
