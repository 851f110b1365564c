//! The live reads that come before a write whose cached reason might be stale.

use drover_api::Claim;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};

use super::{Denial, Exchange};
use crate::{
    object::{Key, Kind, Meta, NodeName, Target, Uid},
    world::Object,
};

/// A live read that must agree with the cache before a write is sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Confirm {
    /// The node's lease still has this `renewTime`.
    Heartbeat(NodeName, Option<Timestamp>),
    /// No object has this name.
    Absent(Kind, Key),
    /// No unfinished pod has this name and, if one is given, this UID.
    PodGone(Key, Option<Uid>),
    /// The object with this UID is gone.
    Gone(Kind, Key, Uid),
    /// This object is still at this version; or, unless it is a Job, gone.
    Unchanged(Kind, Meta),
    /// The Job's spec is still the one that was planned from.
    JobUnchanged(Meta),
    /// The Job's status still records this claim for this group.
    Claimed(Meta, String, Claim),
    /// The Job's status does not yet record this attempt of this group's instance, nor a later one.
    Untried(Meta, String, u16, u32),
    /// The API server would accept this pod, once the one that it replaces has gone.
    Admissible(Box<Pod>, Exchange),
    /// No PodDisruptionBudget would refuse this pod's eviction.
    Evictable(Meta),
}

impl Confirm {
    /// The object to read.
    pub fn target(&self) -> Target {
        let (kind, key) = match self {
            Self::Heartbeat(node, _) => (Kind::Lease, node.key()),
            Self::PodGone(key, _) => (Kind::Pod, key.clone()),
            Self::Absent(kind, key) | Self::Gone(kind, key, _) => (*kind, key.clone()),
            Self::Unchanged(kind, meta) => (*kind, meta.key.clone()),
            Self::JobUnchanged(job) | Self::Claimed(job, ..) | Self::Untried(job, ..) => {
                (Kind::Job, job.key.clone())
            }
            Self::Evictable(pod) => (Kind::Pod, pod.key.clone()),
            Self::Admissible(pod, _) => (Kind::Pod, Key::of(&pod.metadata)),
        };
        Target { kind, key }
    }

    /// Whether it holds although its dry run was denied.
    pub fn holds_despite(&self, denial: &Denial) -> bool {
        matches!(self, Self::Admissible(_, exchange) if exchange.lifts(denial))
    }

    /// Whether the read bears it out. `Admissible` and `Evictable` are not reads: a dry run answers them.
    pub fn holds(&self, found: Option<&Object>) -> bool {
        let meta = found.map(|object| object.identity().1);
        match (self, found) {
            (Self::Heartbeat(_, expected), Some(Object::Lease(lease))) => lease.renewed == *expected,
            (Self::PodGone(_, uid), Some(Object::Pod(pod))) => {
                pod.has_ended() || uid.as_ref().is_some_and(|uid| *uid != pod.meta.uid)
            }
            (Self::Heartbeat(..) | Self::Absent(..) | Self::PodGone(..), _) => found.is_none(),
            (Self::Gone(_, _, uid), _) => meta.is_none_or(|meta| meta.uid != *uid),
            (Self::Unchanged(kind, cached), _) => {
                meta.map_or(*kind != Kind::Job, |live| live.version == cached.version)
            }
            (Self::JobUnchanged(cached), _) => {
                meta.is_some_and(|meta| meta.uid == cached.uid && meta.generation == cached.generation)
            }
            (Self::Claimed(cached, group, claim), Some(Object::Job(job))) => {
                let mut groups = job.status.iter().flat_map(|status| &status.groups);
                job.meta.uid == cached.uid
                    && groups.any(|stored| stored.name == *group && stored.claims.contains(claim))
            }
            (Self::Untried(cached, group, index, attempt), Some(Object::Job(job))) => {
                let groups = job
                    .status
                    .iter()
                    .flat_map(|status| &status.groups)
                    .filter(|stored| stored.name == *group);
                let mut attempts = groups.flat_map(|group| &group.attempts);
                job.meta.uid == cached.uid
                    && !attempts.any(|entry| entry.instances.contains(*index) && entry.next > *attempt)
            }
            (Self::Claimed(..) | Self::Untried(..) | Self::Admissible(..) | Self::Evictable(_), _) => false,
        }
    }
}
