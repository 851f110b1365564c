//! The cluster at one moment, as lists, and the changes between two such moments.

use std::{collections::BTreeMap, sync::Arc};

use drover_api::{Job, Node, NodePhase, ServiceRegistration};
use k8s_openapi::{
    api::{
        apps::v1::ControllerRevision,
        core::v1::{self as core, Pod, Service},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::objects::{has_ended, is_leaving, name, node_of, phase, uid};

/// What the API server stores, and what is really so.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub jobs: Vec<Arc<Job>>,
    pub revisions: Vec<Arc<ControllerRevision>>,
    pub nodes: Vec<Arc<Node>>,
    /// The Kubernetes nodes.
    pub machines: Vec<Arc<core::Node>>,
    pub pods: Vec<Arc<Pod>>,
    /// Pods that are no concern of the test's, and matter only for the room that they take.
    pub other_pods: Vec<Arc<Pod>>,
    pub registrations: Vec<Arc<ServiceRegistration>>,
    pub services: Vec<Arc<Service>>,
    pub slices: Vec<Arc<EndpointSlice>>,
    /// The node and the name of every pod that has a running container.
    pub running: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub enum Object {
    Job(Arc<Job>),
    Revision(Arc<ControllerRevision>),
    Node(Arc<Node>),
    Machine(Arc<core::Node>),
    Pod(Arc<Pod>),
    Registration(Arc<ServiceRegistration>),
    Service(Arc<Service>),
    Slice(Arc<EndpointSlice>),
}

/// One object before and after. `None` means that it does not exist.
#[derive(Debug)]
pub struct Change {
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Object {
    pub(crate) fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Job(job) => &job.metadata,
            Self::Revision(revision) => &revision.metadata,
            Self::Node(node) => &node.metadata,
            Self::Machine(machine) => &machine.metadata,
            Self::Pod(pod) => &pod.metadata,
            Self::Registration(registration) => &registration.metadata,
            Self::Service(service) => &service.metadata,
            Self::Slice(slice) => &slice.metadata,
        }
    }
}

impl Snapshot {
    pub fn is_down(&self, node: &str) -> bool {
        self.nodes.iter().any(|known| name(&known.metadata) == node && phase(known) == Some(NodePhase::Down))
    }

    /// Not ended, not leaving, and not on a Down node.
    pub fn is_live(&self, pod: &Pod) -> bool {
        !has_ended(pod) && !is_leaving(pod) && !self.is_down(node_of(pod))
    }

    /// All but `other_pods`.
    pub(crate) fn objects(&self) -> Vec<Object> {
        let mut all = Vec::new();
        all.extend(self.jobs.iter().cloned().map(Object::Job));
        all.extend(self.revisions.iter().cloned().map(Object::Revision));
        all.extend(self.nodes.iter().cloned().map(Object::Node));
        all.extend(self.machines.iter().cloned().map(Object::Machine));
        all.extend(self.pods.iter().cloned().map(Object::Pod));
        all.extend(self.registrations.iter().cloned().map(Object::Registration));
        all.extend(self.services.iter().cloned().map(Object::Service));
        all.extend(self.slices.iter().cloned().map(Object::Slice));
        all
    }

    /// One entry for each object of either moment, with the deletions first.
    pub(crate) fn changes_until(&self, after: &Self) -> Vec<Change> {
        let with_uid = |object: Object| (uid(object.metadata()).to_owned(), object);
        let mut remaining: BTreeMap<_, _> = self.objects().into_iter().map(with_uid).collect();
        let mut present = Vec::new();
        for new in after.objects() {
            present.push(Change { old: remaining.remove(uid(new.metadata())), new: Some(new) });
        }
        let deletions = remaining.into_values().map(|old| Change { old: Some(old), new: None });
        deletions.chain(present).collect()
    }
}
