//! A row of any kind.

use super::{
    DisruptionBudget, Document, JobView, LeaseView, NodeView, PodView, Priority, RegistrationView,
    RevisionView, ServiceView, SliceView, Volume, VolumeClaim,
};
use crate::object::{Kind, Machine, Meta, Target};

#[derive(Clone, Debug)]
pub enum Object {
    Job(JobView),
    Node(NodeView),
    Registration(RegistrationView),
    Machine(Machine),
    Lease(LeaseView),
    Pod(PodView),
    Revision(RevisionView),
    VolumeClaim(VolumeClaim),
    Volume(Volume),
    Priority(Priority),
    Budget(DisruptionBudget),
    Service(ServiceView),
    Slice(SliceView),
    ConfigMap(Document),
    Secret(Document),
}

impl Object {
    pub fn identity(&self) -> (Kind, &Meta) {
        match self {
            Self::Job(row) => (Kind::Job, &row.meta),
            Self::Node(row) => (Kind::Node, &row.meta),
            Self::Registration(row) => (Kind::Registration, &row.meta),
            Self::Machine(row) => (Kind::Machine, &row.meta),
            Self::Lease(row) => (Kind::Lease, &row.meta),
            Self::Pod(row) => (Kind::Pod, &row.meta),
            Self::Revision(row) => (Kind::Revision, &row.meta),
            Self::VolumeClaim(row) => (Kind::VolumeClaim, &row.meta),
            Self::Volume(row) => (Kind::Volume, &row.meta),
            Self::Priority(row) => (Kind::Priority, &row.meta),
            Self::Budget(row) => (Kind::Budget, &row.meta),
            Self::Service(row) => (Kind::Service, &row.meta),
            Self::Slice(row) => (Kind::Slice, &row.meta),
            Self::ConfigMap(row) => (Kind::ConfigMap, &row.meta),
            Self::Secret(row) => (Kind::Secret, &row.meta),
        }
    }

    pub fn target(&self) -> Target {
        let (kind, meta) = self.identity();
        Target { kind, key: meta.key.clone() }
    }
}
