//! Decides what to write to Consul: what differs, and nothing that is not ours.
//!
//! A cluster's entries sit on one node of their own, which no agent runs, so Consul's anti-entropy leaves
//! them alone. An entry is ours if its meta names our cluster. The node is created and never changed: our
//! entries need nothing of it, and someone else's may inherit its address.

use std::collections::BTreeMap;

use drover_core::catalog::Entry;

use super::wire::{Check, Node, Service, StoredNode, Weights};

const CLUSTER_KEY: &str = "drover-cluster";
/// Consul's interface shows this as where an entry is managed.
const SOURCE: (&str, &str) = ("external-source", "drover");
/// A node must have an address. Each service has its own, so this one is never handed out for a service.
const NODE_ADDRESS: &str = "drover.invalid";
/// Consul's servers are found under this name, and its ACLs do not protect it.
const RESERVED_SERVICE: &str = "consul";

const MAX_META_PAIRS: usize = 64;
const MAX_META_KEY_BYTES: usize = 128;
const MAX_META_VALUE_BYTES: usize = 512;

/// A cluster's identity in Consul.
#[derive(Clone, Debug)]
pub struct Cluster(pub String);

#[derive(Debug, PartialEq)]
pub enum Write {
    /// Also creates the node, if there is none.
    Register { service: Box<Service>, check: Check },
    /// Takes a service's ID. Its checks go with it.
    Deregister(String),
}

impl Write {
    pub fn id(&self) -> &str {
        match self {
            Self::Register { service, .. } => &service.id,
            Self::Deregister(id) => id,
        }
    }

    /// Whether it takes an address out of service.
    pub fn is_withdrawal(&self) -> bool {
        !matches!(self, Self::Register { check, .. } if check.status == "passing")
    }

    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Register { .. }) { "register" } else { "deregister" }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the node {0} belongs to a Consul agent")]
pub struct AgentOwnsNode(String);

impl Cluster {
    pub fn node(&self) -> Node {
        let meta = [SOURCE, (CLUSTER_KEY, &self.0)].map(|(key, value)| (key.to_owned(), value.to_owned()));
        Node {
            id: String::new(),
            node: format!("drover-{}", self.0),
            address: NODE_ADDRESS.to_owned(),
            meta: meta.into(),
        }
    }

    /// The writes that make Consul hold these entries. Those that take an address out of service come first.
    pub fn diff<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
        stored: &StoredNode,
    ) -> Result<Vec<Write>, AgentOwnsNode> {
        let node = self.node();
        if stored.node.as_ref().is_some_and(|node| !node.id.is_empty()) {
            return Err(AgentOwnsNode(node.node));
        }
        let entries = entries.filter(|entry| entry.service != RESERVED_SERVICE);
        let wanted: BTreeMap<_, _> = entries.map(|entry| (entry.id(), self.mirror(entry))).collect();
        let ours = stored.services.values().filter(|service| service.meta.get(CLUSTER_KEY) == Some(&self.0));
        let stale = ours.filter(|service| !wanted.contains_key(&service.id));
        let mut writes: Vec<_> = stale.map(|service| Write::Deregister(service.id.clone())).collect();

        for (service, check) in wanted.into_values() {
            if stored.services.get(&service.id) != Some(&service)
                || stored.checks.get(&check.id) != Some(&check)
            {
                writes.push(Write::Register { service: Box::new(service), check });
            }
        }
        writes.sort_by_key(|write| !write.is_withdrawal());
        Ok(writes)
    }

    fn mirror(&self, entry: &Entry) -> (Service, Check) {
        let own = [
            Some(SOURCE),
            Some((CLUSTER_KEY, &self.0)),
            entry.key.namespace.as_deref().map(|namespace| ("drover-namespace", namespace)),
            entry.job.as_deref().map(|job| ("drover-job", job)),
            entry.node.as_deref().map(|node| ("drover-node", node)),
        ];
        let users = entry.meta.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let users = users.filter(|&(key, value)| fits(key, value)).take(MAX_META_PAIRS - own.len());
        let meta =
            users.chain(own.into_iter().flatten()).map(|(key, value)| (key.to_owned(), value.to_owned()));
        let service = Service {
            id: entry.id(),
            service: entry.service.clone(),
            address: entry.address.to_string(),
            port: entry.port.into(),
            tags: entry.tags.clone(),
            meta: meta.collect(),
            weights: Weights { passing: 1, warning: 1 },
        };
        let check = Check {
            id: format!("service:{}", service.id),
            name: "Drover health".to_owned(),
            service_id: service.id.clone(),
            status: if entry.is_passing { "passing" } else { "critical" }.to_owned(),
        };
        (service, check)
    }
}

/// Consul would refuse the whole entry for one pair that breaks its rules.
fn fits(key: &str, value: &str) -> bool {
    (1..=MAX_META_KEY_BYTES).contains(&key.len())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        && !key.starts_with("consul-")
        && !key.starts_with("drover-")
        && value.len() <= MAX_META_VALUE_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::fixtures::entry;

    fn east() -> Cluster {
        Cluster("east".to_owned())
    }

    /// Our node, with entries as `owner` would write them.
    fn stored_with(owner: &Cluster, entries: &[Entry]) -> StoredNode {
        let mut stored = StoredNode { node: Some(east().node()), ..StoredNode::default() };
        for (service, check) in entries.iter().map(|entry| owner.mirror(entry)) {
            stored.checks.insert(check.id.clone(), check);
            stored.services.insert(service.id.clone(), service);
        }
        stored
    }

    fn writes(entries: &[Entry], stored: &StoredNode) -> Vec<String> {
        let writes = east().diff(entries.iter(), stored).unwrap();
        writes.iter().map(|write| format!("{} {}", write.verb(), write.id())).collect()
    }

    #[test]
    fn nothing_is_written_at_rest() {
        let entries = [entry("a/w1", "web"), entry("a/w2", "web")];
        assert_eq!(writes(&entries, &stored_with(&east(), &entries)), [""; 0]);
        assert_eq!(writes(&[], &StoredNode::default()), [""; 0]);
    }

    #[test]
    fn withdrawals_come_before_additions() {
        let stored = stored_with(&east(), &[entry("a/sick", "web"), entry("a/was", "web")]);
        let now = [entry("a/new", "web"), Entry { is_passing: false, ..entry("a/sick", "web") }];
        assert_eq!(writes(&now, &stored), ["deregister a.was", "register a.sick", "register a.new"]);
    }

    #[test]
    fn only_entries_that_name_our_cluster_are_removed() {
        let mut stored =
            stored_with(&Cluster("west".to_owned()), &[entry("a/theirs", "web"), entry("a/bare", "web")]);
        stored.services.get_mut("a.bare").unwrap().meta.clear();
        assert_eq!(writes(&[], &stored), [""; 0]);
    }

    #[test]
    fn tampering_is_repaired() {
        let entries = [entry("a/w1", "web")];
        let tampers: [fn(&mut StoredNode); 4] = [
            |stored| stored.services.values_mut().for_each(|service| service.port = 1),
            |stored| stored.services.values_mut().for_each(|service| service.meta.clear()),
            |stored| stored.checks.values_mut().for_each(|check| check.status = "warning".to_owned()),
            |stored| stored.checks.clear(),
        ];
        for tamper in tampers {
            let mut stored = stored_with(&east(), &entries);
            tamper(&mut stored);
            assert_eq!(writes(&entries, &stored), ["register a.w1"]);
        }
    }

    #[test]
    fn a_node_that_was_made_by_hand_is_left_as_it_is() {
        let entries = [entry("a/w1", "web")];
        let node = Node { address: "192.0.2.9".to_owned(), meta: BTreeMap::new(), ..east().node() };
        assert_eq!(
            writes(&entries, &StoredNode { node: Some(node), ..stored_with(&east(), &entries) }),
            [""; 0]
        );
    }

    #[test]
    fn consuls_own_service_and_its_agents_nodes_are_left_alone() {
        assert_eq!(writes(&[entry("a/c", "consul")], &StoredNode::default()), [""; 0]);
        let stored = StoredNode {
            node: Some(Node { id: "an-agent".to_owned(), ..east().node() }),
            ..StoredNode::default()
        };
        assert!(east().diff([entry("a/w1", "web")].iter(), &stored).is_err());
    }

    #[test]
    fn meta_is_cut_to_consuls_rules_and_cannot_forge_an_owner() {
        let long = "x".repeat(513);
        let bad = [("a.b", "1"), ("consul-x", "1"), (CLUSTER_KEY, "west"), ("big", &long), ("", "1")];
        let bad = bad.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let meta = bad.into_iter().chain((0..64).map(|n| (format!("k{n}"), String::new()))).collect();
        let (service, _) = east().mirror(&Entry { meta, ..entry("a/w1", "web") });
        let others: Vec<_> = service.meta.keys().filter(|key| !key.starts_with('k')).collect();
        assert_eq!(others, [CLUSTER_KEY, "drover-namespace", "external-source"]);
        assert!(service.meta[CLUSTER_KEY] == "east" && service.meta.len() <= MAX_META_PAIRS);
    }
}
