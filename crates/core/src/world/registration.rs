//! A ServiceRegistration, Drover's own or a user's.

use drover_api::{Health, ServiceRegistrationSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Link, Row};
use crate::object::{Key, Meta, NodeName, Owner};

#[derive(Clone, Debug)]
pub struct RegistrationView {
    pub meta: Meta,
    pub owner: Option<Owner>,
    /// As stored, so that a repair keeps what others have added.
    pub metadata: Box<ObjectMeta>,
    /// `None` if it cannot be read.
    pub spec: Option<ServiceRegistrationSpec>,
    pub health: Option<Health>,
}

impl RegistrationView {
    pub fn new(metadata: ObjectMeta, spec: Option<ServiceRegistrationSpec>, health: Option<Health>) -> Self {
        let (meta, owner) = (Meta::of(&metadata), Owner::of(&metadata));
        Self {
            meta,
            owner,
            metadata: Box::new(ObjectMeta { managed_fields: None, ..metadata }),
            spec,
            health,
        }
    }

    pub fn pod(&self) -> Option<Key> {
        Some(self.meta.key.sibling(&self.spec.as_ref()?.pod_ref.as_ref()?.name))
    }

    pub fn node(&self) -> Option<NodeName> {
        self.spec.as_ref()?.node_name.as_deref().map(NodeName::from)
    }
}

impl Row for RegistrationView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    /// A Job's registrations are planned with the Job, so only users' are found by pod and node.
    fn links(&self) -> Vec<Link> {
        let service = self.spec.iter().map(|spec| Link::Service(self.meta.key.sibling(&spec.service)));
        match &self.owner {
            Some(owner) => service.chain([Link::Owner(owner.clone())]).collect(),
            None => service.chain(self.pod().map(Link::Pod)).chain(self.node().map(Link::Node)).collect(),
        }
    }
}
