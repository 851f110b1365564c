//! A Job and its stored versions.

use std::{collections::BTreeMap, sync::Arc};

use drover_api::{Claim, JobResult, JobSpec, JobStatus, labels};
use k8s_openapi::{
    api::apps::v1::ControllerRevision, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp,
};
use serde::Deserialize;

use super::{Ending, Link, PodView, Row};
use crate::{
    object::{Meta, NodeName, Owner},
    spec::ParsedSpec,
    time::Moment,
};

#[derive(Clone, Debug)]
pub struct JobView {
    pub meta: Meta,
    /// The error, if the spec cannot be read or makes no sense. Such a Job's pods are left as they are.
    pub parsed: Result<Arc<ParsedSpec>, String>,
    /// `None` if it cannot be read, in which case it must not be overwritten: it may hold claims.
    pub status: Option<JobStatus>,
    /// The periodic Job that this is a run of, and the time that it was scheduled for.
    pub parent: Option<Owner>,
    pub scheduled_for: Option<Timestamp>,
    /// The annotations by which people steer a deployment.
    pub promote: Option<String>,
    pub revert: Option<String>,
    pub pause: Option<String>,
    pub fail: Option<String>,
    /// The time for which a run is asked. One from before the Job was created came with a copy of another Job.
    pub launch: Option<Result<Timestamp, String>>,
    /// It goes with the spec into the next version.
    pub submission: Option<String>,
    /// The annotation by which people let instances leave their data.
    pub release: Option<String>,
    /// The annotation by which people let other namespaces look up its services.
    pub shared_with: Option<String>,
    /// The API server chose its name, so no manifest can bring it back once it is deleted.
    pub has_generated_name: bool,
    pub first_seen: Moment,
    /// When we first saw its deployment, its result and `suspend` all as they are now. Only scaling to or
    /// from zero resets this, or an autoscaler could keep a deployment from ever missing a deadline.
    pub stage_since: Moment,
    /// The last pod that we saw go, by group and index.
    pub departures: BTreeMap<String, BTreeMap<u16, Departure>>,
    /// When a spare was last spent on a node that was well, by group and index. Forgetting this costs one more spare.
    pub spent_spares: BTreeMap<(String, u16), Moment>,
    /// When we first saw each claim, by group, index and attempt.
    claimed: BTreeMap<(String, u16, u32), Moment>,
}

/// How a pod left. Forgetting this is safe: it shortens a wait, saves a read, or at most
/// costs one more attempt.
#[derive(Clone, Debug)]
pub struct Departure {
    pub attempt: u32,
    pub node: Option<NodeName>,
    /// Its kubelet reported it stopped, or it never reached a kubelet.
    pub stopped: bool,
    /// It was to be replaced for its files.
    pub stale: bool,
    pub at: Moment,
    /// The Job's generation at the time.
    pub generation: i64,
    /// Its last state, if it crashed or succeeded, or is batch work that may still be running.
    pub remains: Option<Arc<PodView>>,
}

impl JobView {
    pub fn new(
        metadata: &ObjectMeta,
        spec: Result<JobSpec, String>,
        status: Option<JobStatus>,
        now: Moment,
    ) -> Self {
        let parsed =
            spec.and_then(|spec| ParsedSpec::new(spec).map_err(|error| error.to_string())).map(Arc::new);
        Self::with_parsed(metadata, parsed, status, now)
    }

    pub fn with_parsed(
        metadata: &ObjectMeta,
        parsed: Result<Arc<ParsedSpec>, String>,
        status: Option<JobStatus>,
        now: Moment,
    ) -> Self {
        let groups = status.iter().flat_map(|status| &status.groups);
        let claims = groups.flat_map(|group| group.claims.iter().map(|claim| claim_id(&group.name, claim)));
        let claimed = claims.map(|id| (id, now)).collect();
        let annotation = |name: &str| metadata.annotations.as_ref()?.get(name).cloned();
        Self {
            meta: Meta::of(metadata),
            parsed,
            status,
            parent: Owner::of(metadata),
            scheduled_for: annotation(labels::SCHEDULED_FOR).and_then(|text| text.parse().ok()),
            promote: annotation(labels::PROMOTE),
            revert: annotation(labels::REVERT),
            pause: annotation(labels::PAUSE),
            fail: annotation(labels::FAIL),
            launch: annotation(labels::LAUNCH).map(|text| text.trim().parse().map_err(|_| text)).filter(
                |time| {
                    time.as_ref().map_or(true, |&time| {
                        Some(time) >= metadata.creation_timestamp.as_ref().map(|at| at.0)
                    })
                },
            ),
            submission: annotation(labels::SUBMISSION),
            release: annotation(labels::RELEASE),
            shared_with: annotation(labels::SHARED_WITH),
            has_generated_name: metadata.generate_name.is_some(),
            first_seen: now,
            stage_since: now,
            departures: BTreeMap::new(),
            spent_spares: BTreeMap::new(),
            claimed,
        }
    }

    /// The name of the Job that this one is a dispatch or a periodic run of.
    pub fn parent_name(&self) -> Option<&str> {
        let dispatch = self.parsed.as_ref().ok().and_then(|parsed| parsed.spec.dispatch.as_ref());
        dispatch
            .map(|dispatch| dispatch.job.as_str())
            .or(self.parent.as_ref().map(|parent| &*parent.job.name))
    }

    pub fn result(&self) -> Option<JobResult> {
        self.status.as_ref()?.result
    }

    fn stage(&self) -> impl PartialEq + '_ {
        let suspended = self.parsed.as_ref().map(|parsed| parsed.spec.suspend).ok();
        let groups = self.status.iter().flat_map(|status| &status.groups);
        let empty_groups = groups.filter(|group| group.desired == 0).count();
        (
            suspended,
            empty_groups,
            self.status.as_ref().map(|status| (&status.deployment, status.running_version, status.result)),
        )
    }

    pub(super) fn record_departure(&mut self, pod: PodView, at: Moment) {
        let is_ours = pod.owner.as_ref().is_some_and(|owner| owner.uid == self.meta.uid);
        // A spare is no attempt of its instance.
        let Some(instance) = pod.instance.clone().filter(|_| is_ours && pod.spare.is_none()) else { return };
        let departures = self.departures.entry(instance.group).or_default();
        if departures.get(&instance.index).is_some_and(|last| last.attempt > instance.attempt) {
            return;
        }
        // Only a pod's final state, which is marked deleted, shows that it was never bound.
        let stopped = pod.has_stopped() || (!pod.bound && pod.meta.deleting);
        let (stale, generation) = (pod.is_stale(), self.meta.generation);
        let is_batch = self.parsed.as_ref().is_ok_and(|parsed| parsed.spec.type_.is_batch());
        let matters =
            pod.ending == Some(Ending::Succeeded) || !pod.crashes.is_empty() || (is_batch && !stopped);
        let node = pod.node.clone();
        let remains =
            matters.then(|| Arc::new(PodView { meta: Meta { deleting: true, ..pod.meta.clone() }, ..pod }));
        let departure =
            Departure { attempt: instance.attempt, node, stopped, stale, at, generation, remains };
        departures.insert(instance.index, departure);
    }

    pub(super) fn record_spent_spare(&mut self, spare: &PodView, at: Moment) {
        if let Some(instance) = &spare.instance {
            self.spent_spares.insert((instance.group.clone(), instance.index), at);
        }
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
        let dispatch = self.parsed.as_ref().ok().and_then(|parsed| parsed.spec.dispatch.as_ref());
        let services = self.parsed.iter().flat_map(|parsed| parsed.exposed());
        let followers = self.parsed.iter().filter(|parsed| parsed.follows_catalog());
        (claims.map(|claim| Link::Node(NodeName::from(claim.node.as_str()))))
            .chain(self.parent.clone().map(Link::Owner))
            .chain(services.map(|(_, service)| Link::Service(self.meta.key.sibling(&service.name))))
            .chain(self.parsed.iter().filter(|parsed| parsed.may_read_secrets()).map(|_| Link::Secrets))
            .chain(followers.map(|_| Link::Followers(self.meta.key.namespace())))
            .chain(self.parsed.iter().flat_map(|parsed| declared(parsed)))
            .chain(dispatch.map(|dispatch| Link::Template(self.meta.key.sibling(&dispatch.job))))
            .chain(self.max_running().map(|_| Link::Parent(super::dispatches::as_label(&self.meta.key))))
            .collect()
    }

    fn inherit(&mut self, previous: &Self) {
        self.first_seen = previous.first_seen;
        if self.stage() == previous.stage() {
            self.stage_since = previous.stage_since;
        }
        for (id, since) in &mut self.claimed {
            *since = previous.claimed.get(id).copied().unwrap_or(*since);
        }
        self.departures.clone_from(&previous.departures);
        self.spent_spares.clone_from(&previous.spent_spares);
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
    pub parsed: Option<Arc<ParsedSpec>>,
    pub metadata: Arc<ObjectMeta>,
    /// An update must send this back unchanged. It is kept as JSON, which is far smaller than a tree.
    data: Option<Arc<str>>,
}

impl RevisionView {
    pub fn new(revision: ControllerRevision) -> Self {
        let spec = revision.data.as_ref().and_then(|data| JobSpec::deserialize(&data.0).ok());
        Self {
            meta: Meta::of(&revision.metadata),
            owner: Owner::of(&revision.metadata),
            number: revision.revision,
            parsed: spec.and_then(|spec| ParsedSpec::new(spec).ok()).map(Arc::new),
            data: revision.data.map(|data| data.0.to_string().into()),
            metadata: Arc::new(revision.metadata),
        }
    }

    /// As stored, but with this number.
    pub fn renumbered(&self, number: i64) -> ControllerRevision {
        let data = self.data.as_ref().and_then(|json| serde_json::from_str(json).ok());
        ControllerRevision { metadata: (*self.metadata).clone(), data, revision: number }
    }
}

impl Row for RevisionView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        let secrets = self.parsed.iter().filter(|parsed| parsed.may_read_secrets()).map(|_| Link::Secrets);
        let services = self.parsed.iter().flat_map(|parsed| declared(parsed));
        self.owner.clone().map(Link::Owner).into_iter().chain(secrets).chain(services).collect()
    }
}

fn declared(parsed: &ParsedSpec) -> impl Iterator<Item = Link> {
    let services = parsed.spec.groups.iter().flat_map(|group| &group.services);
    services.map(|service| Link::Declares(service.name.clone()))
}
