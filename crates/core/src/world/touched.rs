//! What there is to plan, and which of it a change has made out of date.

use std::collections::{BTreeMap, BTreeSet};

use super::{JobView, Link, NodeView, PodView, RegistrationView, Row, World};
use crate::object::{Key, Namespace, NodeName, Owner, names};

/// The unit of planning.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Subject {
    Node(NodeName),
    /// A Job with its pods, versions and registrations, or what is left of those once it is gone.
    Job(Owner),
    /// A user's registration.
    Registration(Key),
    /// The Kubernetes Service and the EndpointSlices of a name in the catalog.
    Service(Key),
    /// The rendered files of the pod with this name.
    Files(Key),
}

impl Subject {
    /// Empty for a node.
    pub fn namespace(&self) -> Namespace {
        match self {
            Self::Node(_) => Namespace::default(),
            Self::Job(Owner { job: key, .. })
            | Self::Registration(key)
            | Self::Service(key)
            | Self::Files(key) => key.namespace(),
        }
    }
}

/// What has changed since it was last asked.
#[derive(Debug, Default)]
pub struct Touched {
    /// All but the Jobs.
    pub subjects: BTreeSet<Subject>,
    /// The Services among those in which nothing has changed but registrations that were no endpoints yet.
    pub growing_services: BTreeSet<Subject>,
    pub jobs: BTreeMap<Owner, JobChanges>,
    /// A pod has given back its room.
    pub is_room_freed: bool,
    /// The nodes whose Kubernetes node, Node or lease changed.
    pub nodes: BTreeSet<NodeName>,
    /// Where a ConfigMap or a Secret that templates may read changed.
    pub sources: BTreeSet<Namespace>,
}

#[derive(Debug, Default)]
pub struct JobChanges {
    /// The Job itself changed, its status say, or something that all of its instances read.
    pub is_rewritten: bool,
    /// The pods that changed, or whose node or registrations did.
    pub pods: Vec<PodChange>,
    /// One of those pods is on a node that is not Ready.
    pub is_failover: bool,
}

#[derive(Debug)]
pub struct PodChange {
    pub key: Key,
    pub node: Option<NodeName>,
    /// Its group and index.
    pub instance: Option<(String, u16)>,
}

impl PodChange {
    pub fn of(pod: &PodView) -> Self {
        let instance = pod.instance.as_ref().map(|instance| (instance.group.clone(), instance.index));
        Self { key: pod.meta.key.clone(), node: pod.node.clone(), instance }
    }

    /// The pods that the Job's claims on this node stand for, whether or not they exist.
    pub(super) fn claimed_on<'a>(node: &'a NodeName, job: &'a JobView) -> impl Iterator<Item = Self> + 'a {
        let groups = job.status.iter().flat_map(|status| &status.groups);
        let claims = groups.flat_map(|group| group.claims.iter().map(move |claim| (&group.name, claim)));
        claims.filter(move |(_, claim)| claim.node == **node).map(|(group, claim)| {
            Self::of_attempt(&job.meta.as_owner(), group, claim.instance, claim.attempt, node)
        })
    }

    /// For a pod that may not exist yet.
    pub(super) fn of_attempt(owner: &Owner, group: &str, index: u16, attempt: u32, node: &NodeName) -> Self {
        let key = names::pod(owner, group, index, attempt);
        Self { key, node: Some(node.clone()), instance: Some((group.to_owned(), index)) }
    }

    /// For a pod that may be gone.
    pub fn named(world: &World, key: Key) -> Self {
        world.pods.get(&key).map_or(Self { key, node: None, instance: None }, Self::of)
    }
}

impl Touched {
    pub(super) fn job(&mut self, owner: &Owner) -> &mut JobChanges {
        self.jobs.entry(owner.clone()).or_default()
    }

    pub(super) fn pod(&mut self, pod: &PodView) {
        self.subjects.extend(files_subject(pod));
        if let Some(owner) = &pod.owner {
            self.job(owner).pods.push(PodChange::of(pod));
        }
    }

    pub(super) fn registration(&mut self, registration: &RegistrationView, pod: PodChange) {
        match &registration.owner {
            Some(owner) => self.job(owner).pods.push(pod),
            None => _ = self.subjects.insert(registration_subject(registration)),
        }
    }

    pub(super) fn failovers<'a>(&mut self, nodes: impl Iterator<Item = &'a NodeView>) {
        self.subjects.extend(nodes.map(|node| Subject::Node(node.meta.key.node_name())));
    }

    pub(super) fn services<'a>(&mut self, registrations: impl Iterator<Item = &'a RegistrationView>) {
        self.subjects.extend(registrations.flat_map(service_subjects));
    }

    pub(super) fn users_registrations<'a>(
        &mut self,
        registrations: impl Iterator<Item = &'a RegistrationView>,
    ) {
        self.subjects.extend(
            registrations.filter(|registration| registration.owner.is_none()).map(registration_subject),
        );
    }
}

pub(super) fn registration_subject(registration: &RegistrationView) -> Subject {
    registration
        .owner
        .clone()
        .map_or_else(|| Subject::Registration(registration.meta.key.clone()), Subject::Job)
}

pub(super) fn service_subjects(row: &impl Row) -> impl Iterator<Item = Subject> {
    let subject = |link| if let Link::Service(name) = link { Some(Subject::Service(name)) } else { None };
    row.links().into_iter().filter_map(subject)
}

pub(super) fn files_subject(pod: &PodView) -> Option<Subject> {
    pod.instance.as_ref().filter(|instance| instance.files).map(|_| Subject::Files(pod.meta.key.clone()))
}
