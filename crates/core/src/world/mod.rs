//! The observed state that planners read: slim copies of the watched objects, with indexes.

mod admission;
mod budget;
mod change;
mod crashes;
mod dispatches;
mod document;
pub mod drain;
mod endpoint;
mod job;
mod node;
mod object;
mod pod;
mod pod_status;
mod preemptions;
mod priority;
pub mod problem;
mod registration;
mod restarts;
mod room;
mod service;
mod table;
mod touched;
mod versions;
mod volume;
mod withholding;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use self::{
    admission::Admissions,
    table::{Metas, Row, Table},
    withholding::Withholding,
};
pub use self::{
    admission::{Admission, AdmissionNews, AdmittedPod, DryRunReply},
    budget::DisruptionBudget,
    crashes::Crashes,
    document::{Access, Document, Items, Origin, RENDERED, Role, Source, Stamp, StoredFile},
    endpoint::{Backend, BackendId, EndpointView},
    job::{Departure, JobView, RevisionView},
    node::{HOST_SILENT, LeaseView, NodeView},
    object::Object,
    pod::{Ending, HALTING_DEADLINE, NODE_NAME_FIELD, PodView, RECOVERY, Spare, Stage},
    preemptions::{Preemptions, Reservation, victim_key},
    priority::Priority,
    registration::RegistrationView,
    restarts::{RESTART_ON_RESIZE, RestartPhase, RestartView},
    room::{GroupId, Room},
    service::{OwnSlice, SERVICE_NAME, ServiceView, SliceView, holder_kind},
    table::Link,
    touched::{JobChanges, PodChange, Subject, Touched},
    versions::{Stored, Versions},
    volume::{Volume, VolumeClaim},
};
use crate::{
    object::{Key, Kind, Machine, Meta, Namespace, NodeName, Owner, Target, TemplateHash, Version},
    spec::{TaskGroup, rules::Site},
    time::Moment,
};

/// Each namespace whose variables a Job names costs a watch.
pub const NAMED_NAMESPACES: usize = 8;

#[derive(Debug, Default)]
pub struct World {
    pub jobs: Table<JobView>,
    pub nodes: Table<NodeView>,
    pub registrations: Table<RegistrationView>,
    pub machines: Table<Machine>,
    pub leases: Table<LeaseView>,
    pub pods: Table<PodView>,
    pub revisions: Table<RevisionView>,
    pub volume_claims: Table<VolumeClaim>,
    pub volumes: Table<Volume>,
    pub priorities: Table<Priority>,
    pub budgets: Table<DisruptionBudget>,
    pub services: Table<ServiceView>,
    pub slices: Table<SliceView>,
    pub config_maps: Table<Document>,
    pub secrets: Table<Document>,
    pub room: Room,
    pub preemptions: Preemptions,
    pub down_nodes: BTreeSet<NodeName>,
    /// The newest change to any registration.
    pub catalog_version: Version,
    /// When the registrations were first listed. For all we know, one that was missing had gone only just then.
    pub catalog_listed: Option<Moment>,
    /// Whoever carries out the plans reports the replies to dry runs. A preview is given them beforehand
    /// instead, and so plans none.
    pub answers_dry_runs: bool,
    admissions: BTreeMap<Owner, Admissions>,
    secret_access: BTreeMap<Namespace, Access>,
    secrets_in_doubt: bool,
    withholding: Withholding,
    touched: Touched,
}

impl World {
    pub fn node(&self, name: &NodeName) -> Option<&NodeView> {
        self.nodes.get(&name.key())
    }

    pub fn machine(&self, name: &NodeName) -> Option<&Machine> {
        self.machines.get(&name.key())
    }

    /// The node as placement rules see it. `None` if either of its objects is missing or unreadable.
    pub fn site(&self, name: &NodeName) -> Option<Site<'_>> {
        Some(Site { machine: self.machine(name)?, settings: self.node(name)?.spec.as_ref().ok()? })
    }

    /// One of the group's volume claims that only one node at a time can use.
    pub fn single_writer_claim(&self, task_group: &TaskGroup, job: &Key) -> Option<Key> {
        task_group
            .volume_claims(job)
            .find(|key| self.volume_claims.get(key).is_some_and(|claim| !claim.shared))
    }

    /// The `renewTime` of the node's lease.
    pub fn heartbeat(&self, name: &NodeName) -> Option<Timestamp> {
        self.leases.get(&name.key())?.renewed
    }

    pub fn job(&self, owner: &Owner) -> Option<&JobView> {
        self.jobs.get(&owner.job).filter(|job| job.meta.uid == owner.uid)
    }

    pub fn pods_of(&self, owner: &Owner) -> impl Iterator<Item = &PodView> + use<'_> {
        self.pods.linked(Link::Owner(owner.clone()))
    }

    pub fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &PodView> + use<'_> {
        self.pods.linked(Link::Node(node.clone()))
    }

    /// The pod's node, if that is Down. What such a pod's status says is only what it last said.
    pub fn down_node_of(&self, pod: &PodView) -> Option<&NodeView> {
        self.node(pod.node.as_ref()?).filter(|node| node.is_down())
    }

    /// The priority of the group's pods.
    pub fn priority(&self, task_group: &TaskGroup) -> i32 {
        self.priority_class(task_group).map_or(0, |class| class.value)
    }

    pub fn priority_class(&self, task_group: &TaskGroup) -> Option<&Priority> {
        let class = task_group.spec.template.spec.priority_class_name.as_deref();
        let named = class.and_then(|name| self.priorities.get(&Key::global(name)));
        named.or_else(|| self.priorities.iter().find(|class| class.is_default))
    }

    /// The newest form of a Job's group that has this template.
    pub fn template(&self, owner: &Owner, group: &str, hash: &TemplateHash) -> Option<&TaskGroup> {
        Versions::new(self, owner, self.job(owner)?.parsed.as_deref().ok()).task_group(group, hash)
    }

    /// `None` until the API server has answered.
    pub fn secret_access(&self, namespace: &Namespace) -> Option<Access> {
        self.secret_access.get(namespace).copied()
    }

    /// The namespaces in which some version of some Job reads Secrets, unless that cannot have changed
    /// since it was last asked.
    pub fn review_secrets(&mut self) -> Option<BTreeSet<Namespace>> {
        if !std::mem::take(&mut self.secrets_in_doubt) {
            return None;
        }
        let jobs = self.jobs.linked(Link::Secrets).map(|job| (&job.meta, job.parsed.as_deref().ok()));
        let revisions =
            self.revisions.linked(Link::Secrets).map(|revision| (&revision.meta, revision.parsed.as_deref()));
        let mut namespaces = BTreeSet::new();
        for (meta, parsed) in jobs.chain(revisions) {
            namespaces.insert(meta.key.namespace());
            let files = parsed.into_iter().flat_map(|parsed| &parsed.groups).flat_map(|group| &group.files);
            let named: BTreeSet<_> = files.flat_map(|file| file.template.variable_namespaces()).collect();
            namespaces.extend(named.iter().take(NAMED_NAMESPACES).map(|name| Namespace::from(name.as_str())));
        }
        Some(namespaces)
    }

    /// The ConfigMaps, unless the kind is that of Secrets.
    pub fn documents(&self, kind: Kind) -> &Table<Document> {
        if kind == Kind::Secret { &self.secrets } else { &self.config_maps }
    }

    pub fn meta(&self, target: &Target) -> Option<&Meta> {
        self.table(target.kind).meta(&target.key)
    }

    pub fn metas(&self, kind: Kind) -> Vec<&Meta> {
        self.table(kind).metas()
    }

    fn table(&self, kind: Kind) -> &dyn Metas {
        match kind {
            Kind::Job => &self.jobs,
            Kind::Node => &self.nodes,
            Kind::Registration => &self.registrations,
            Kind::Machine => &self.machines,
            Kind::Lease => &self.leases,
            Kind::Pod => &self.pods,
            Kind::Revision => &self.revisions,
            Kind::VolumeClaim => &self.volume_claims,
            Kind::Volume => &self.volumes,
            Kind::Priority => &self.priorities,
            Kind::Budget => &self.budgets,
            Kind::Service => &self.services,
            Kind::Slice => &self.slices,
            Kind::ConfigMap | Kind::Secret => self.documents(kind),
        }
    }
}
