//! A Job and its stored versions.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::{Link, Meta, NodeName, Owner, Row};
use crate::{
    api::{Claim, JobSpec, JobStatus},
    plan::{job::Recipe, time::Moment},
};

#[derive(Clone, Debug)]
pub struct JobView {
    pub meta: Meta,
    /// The error, if the spec cannot be read or makes no sense. Such a Job's pods are left as they are.
    pub recipe: Result<Arc<Recipe>, String>,
    /// `None` if it cannot be read, in which case it must not be overwritten: it may hold claims.
    pub status: Option<JobStatus>,
    /// The last pod that we saw go, by group and index.
    pub departures: BTreeMap<String, BTreeMap<u16, Departure>>,
    /// When we first saw each claim, by group, index and attempt.
    claimed: BTreeMap<(String, u16, u32), Moment>,
}

/// How a pod left. Forgetting this is safe: it only ever shortens a wait or saves a read.
#[derive(Clone, Copy, Debug)]
pub struct Departure {
    pub attempt: u32,
    /// Its kubelet reported it stopped, or it never reached a kubelet.
    pub stopped: bool,
    pub at: Moment,
    /// The Job's generation at the time.
    pub generation: i64,
}

impl JobView {
    pub fn new(
        metadata: &ObjectMeta,
        spec: Result<JobSpec, String>,
        status: Option<JobStatus>,
        now: Moment,
    ) -> Self {
        let recipe = spec.and_then(|spec| Recipe::new(spec).map_err(|error| error.to_string())).map(Arc::new);
        let groups = status.iter().flat_map(|status| &status.groups);
        let claims = groups.flat_map(|group| group.claims.iter().map(|claim| claim_id(&group.name, claim)));
        let claimed = claims.map(|id| (id, now)).collect();
        Self { meta: Meta::of(metadata), recipe, status, departures: BTreeMap::new(), claimed }
    }

    pub fn claimed_since(&self, group: &str, claim: &Claim) -> Option<Moment> {
        self.claimed.get(&claim_id(group, claim)).copied()
    }
}

fn claim_id(group: &str, claim: &Claim) -> (String, u16, u32) {
    (group.to_owned(), claim.instance, claim.attempt)
}

impl Row for JobView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        let claims = self.status.iter().flat_map(|status| &status.groups).flat_map(|group| &group.claims);
        claims.map(|claim| Link::Node(NodeName::from(claim.node.as_str()))).collect()
    }

    fn inherit(&mut self, previous: &Self) {
        for (id, since) in &mut self.claimed {
            *since = previous.claimed.get(id).copied().unwrap_or(*since);
        }
        self.departures.clone_from(&previous.departures);
        if let Some(status) = &self.status {
            self.departures.retain(|name, _| status.groups.iter().any(|group| group.name == *name));
        }
    }
}

/// A ControllerRevision that holds one version of a Job's spec.
#[derive(Clone, Debug)]
pub struct RevisionView {
    pub meta: Meta,
    pub owner: Option<Owner>,
    pub number: i64,
    pub recipe: Option<Arc<Recipe>>,
    /// As stored: an update must send its `data` back unchanged.
    pub stored: Arc<ControllerRevision>,
}

impl RevisionView {
    pub fn new(revision: ControllerRevision) -> Self {
        let spec = revision.data.as_ref().and_then(|data| JobSpec::deserialize(&data.0).ok());
        Self {
            meta: Meta::of(&revision.metadata),
            owner: Owner::of(&revision.metadata),
            number: revision.revision,
            recipe: spec.and_then(|spec| Recipe::new(spec).ok()).map(Arc::new),
            stored: Arc::new(revision),
        }
    }
}

impl Row for RevisionView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        self.owner.clone().map(Link::Owner).into_iter().collect()
    }
}
