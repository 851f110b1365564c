//! Decides what to write to Consul: what differs, and nothing that is not ours.
//!
//! A cluster's entries sit on one node of their own, which no agent runs, so Consul's anti-entropy leaves
//! them alone. An entry is ours if its meta names our cluster. The node is created and never changed: our
//! entries need nothing of it, and someone else's may inherit its address.

use std::collections::BTreeMap;

use drover_core::catalog::Entry;

use super::wire::{Check, Held, Node, Service, Weights};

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
    Register(Box<(Service, Check)>),
    /// Takes a service's ID. Its checks go with it.
    Deregister(String),
}

impl Write {
    pub fn id(&self) -> &str {
        match self {
            Self::Register(entry) => &entry.0.id,
            Self::Deregister(id) => id,
        }
    }

    /// Whether it takes an address out of service.
    pub fn is_withdrawal(&self) -> bool {
        !matches!(self, Self::Register(entry) if entry.1.status == "passing")
    }

    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Register(_)) { "register" } else { "deregister" }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the node {0} belongs to a Consul agent")]
pub struct Taken(String);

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
        held: &Held,
    ) -> Result<Vec<Write>, Taken> {
        let node = self.node();
        if held.node.as_ref().is_some_and(|it| !it.id.is_empty()) {
            return Err(Taken(node.node));
        }
        let entries = entries.filter(|entry| entry.service != RESERVED_SERVICE);
        let wanted: BTreeMap<_, _> = entries.map(|entry| (entry.id(), self.mirror(entry))).collect();
        let ours = held.services.values().filter(|it| it.meta.get(CLUSTER_KEY) == Some(&self.0));
        let stale = ours.filter(|it| !wanted.contains_key(&it.id));
        let mut writes: Vec<_> = stale.map(|it| Write::Deregister(it.id.clone())).collect();

        let differing = wanted.into_values().filter(|(service, check)| {
            held.services.get(&service.id) != Some(service) || held.checks.get(&check.id) != Some(check)
        });
        writes.extend(differing.map(|entry| Write::Register(Box::new(entry))));
        writes.sort_by_key(|write| !write.is_withdrawal());
        Ok(writes)
    }

    fn mirror(&self, entry: &Entry) -> (Service, Check) {
        let own = [
            Some(SOURCE),
            Some((CLUSTER_KEY, &self.0)),
            entry.key.namespace.as_deref().map(|it| ("drover-namespace", it)),
            entry.job.as_deref().map(|it| ("drover-job", it)),
            entry.node.as_deref().map(|it| ("drover-node", it)),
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
    fn holding(owner: &Cluster, entries: &[Entry]) -> Held {
        let mut held = Held { node: Some(east().node()), ..Held::default() };
        for (service, check) in entries.iter().map(|entry| owner.mirror(entry)) {
            held.checks.insert(check.id.clone(), check);
            held.services.insert(service.id.clone(), service);
        }
        held
    }

    fn writes(entries: &[Entry], held: &Held) -> Vec<String> {
        let writes = east().diff(entries.iter(), held).unwrap();
        writes.iter().map(|it| format!("{} {}", it.verb(), it.id())).collect()
    }

    #[test]
    fn nothing_is_written_at_rest() {
        let entries = [entry("a/w1", "web"), entry("a/w2", "web")];
        assert_eq!(writes(&entries, &holding(&east(), &entries)), [""; 0]);
        assert_eq!(writes(&[], &Held::default()), [""; 0]);
    }

    #[test]
    fn withdrawals_come_before_additions() {
        let held = holding(&east(), &[entry("a/sick", "web"), entry("a/was", "web")]);
        let now = [entry("a/new", "web"), Entry { is_passing: false, ..entry("a/sick", "web") }];
        assert_eq!(writes(&now, &held), ["deregister a.was", "register a.sick", "register a.new"]);
    }

    #[test]
    fn only_entries_that_name_our_cluster_are_removed() {
        let mut held =
            holding(&Cluster("west".to_owned()), &[entry("a/theirs", "web"), entry("a/bare", "web")]);
        held.services.get_mut("a.bare").unwrap().meta.clear();
        assert_eq!(writes(&[], &held), [""; 0]);
    }

    #[test]
    fn tampering_is_repaired() {
        let entries = [entry("a/w1", "web")];
        let tampers: [fn(&mut Held); 4] = [
            |held| held.services.values_mut().for_each(|it| it.port = 1),
            |held| held.services.values_mut().for_each(|it| it.meta.clear()),
            |held| held.checks.values_mut().for_each(|it| it.status = "warning".to_owned()),
            |held| held.checks.clear(),
        ];
        for tamper in tampers {
            let mut held = holding(&east(), &entries);
            tamper(&mut held);
            assert_eq!(writes(&entries, &held), ["register a.w1"]);
        }
    }

    #[test]
    fn a_node_that_was_made_by_hand_is_left_as_it_is() {
        let entries = [entry("a/w1", "web")];
        let node = Node { address: "192.0.2.9".to_owned(), meta: BTreeMap::new(), ..east().node() };
        assert_eq!(writes(&entries, &Held { node: Some(node), ..holding(&east(), &entries) }), [""; 0]);
    }

    #[test]
    fn consuls_own_service_and_its_agents_nodes_are_left_alone() {
        assert_eq!(writes(&[entry("a/c", "consul")], &Held::default()), [""; 0]);
        let held =
            Held { node: Some(Node { id: "an-agent".to_owned(), ..east().node() }), ..Held::default() };
        assert!(east().diff([entry("a/w1", "web")].iter(), &held).is_err());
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
