//! The three objects that describe a node: the Kubernetes node, its lease, and Drover's Node.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{Drain, NodePhase, NodeSpec, NodeStatus, labels};
use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp,
};

use super::{Link, Row};
use crate::{
    condition,
    object::{Key, Machine, Meta},
    time::Moment,
};

/// The reason of a node that is Suspect only because it is unreachable.
pub const HOST_SILENT: &str = "HostSilent";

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
        let seconds = spec
            .lease_duration_seconds
            .and_then(|seconds| u64::try_from(seconds).ok())
            .filter(|&seconds| seconds > 0);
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

    /// It is unreachable, and its lease has yet to bear that out.
    pub fn is_only_unreachable(&self) -> bool {
        condition::find(&self.status.conditions, "Ready").is_some_and(|ready| ready.reason == HOST_SILENT)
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

    fn links(&self) -> Vec<Link> {
        let mut links = BTreeSet::new();
        for instance in self.status.last_failover.iter().flat_map(|failover| &failover.displaced) {
            let job = Key::new(&instance.namespace, &instance.job);
            links.extend([Link::Instance(job.clone(), instance.index), Link::Displaced(job)]);
        }
        links.into_iter().collect()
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
