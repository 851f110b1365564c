//! A ServiceRegistration, Drover's own or a user's.

use drover_api::{Health, Provisional, ServiceRegistrationSpec, ServiceRegistrationStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Backend, BackendId, Link, Row};
use crate::{
    object::{Key, Labels, Meta, NodeName, Owner, Version},
    time::Moment,
};

#[derive(Clone, Debug)]
pub struct RegistrationView {
    pub meta: Meta,
    pub owner: Option<Owner>,
    pub labels: Labels,
    /// As stored, if others have added anything but labels, so that a repair keeps that.
    pub added: Option<Box<ObjectMeta>>,
    /// `None` if it cannot be read.
    pub spec: Option<ServiceRegistrationSpec>,
    pub health: Option<Health>,
    pub provisional: Option<Provisional>,
    /// When we first saw this version of it.
    pub since: Moment,
    /// Its last change that was not provisional, as far as we have seen.
    pub committed_version: Version,
    pub backend_id: BackendId,
}

impl RegistrationView {
    pub fn new(
        metadata: ObjectMeta,
        spec: Option<ServiceRegistrationSpec>,
        status: ServiceRegistrationStatus,
        now: Moment,
    ) -> Self {
        let (meta, owner) = (Meta::of(&metadata), Owner::of(&metadata));
        let is_plain = metadata.annotations.is_none()
            && metadata.finalizers.is_none()
            && metadata.owner_references == owner.as_ref().map(|owner| vec![owner.to_reference()]);
        let labels = Labels::new(metadata.labels.as_ref());
        let added = (!is_plain).then(|| Box::new(ObjectMeta { managed_fields: None, ..metadata }));
        let backend_id = backend(spec.as_ref()).id();
        let (ServiceRegistrationStatus { health, provisional, .. }, committed_version) =
            (status, meta.version);
        Self {
            meta,
            owner,
            labels,
            added,
            spec,
            health,
            provisional,
            since: now,
            committed_version,
            backend_id,
        }
    }

    /// The annotation by which people let other namespaces look up its service.
    pub fn shared_with(&self) -> Option<&str> {
        Some(self.added.as_ref()?.annotations.as_ref()?.get(drover_api::labels::SHARED_WITH)?)
    }

    pub fn is_withheld(&self) -> bool {
        self.provisional == Some(Provisional::Withheld)
    }

    /// Its health as it would be if no node were unreachable, and no task restarting. A spare's has none.
    pub fn committed_health(&self) -> Option<Health> {
        match self.provisional {
            Some(Provisional::Withheld | Provisional::Restarting) => Some(Health::Passing),
            Some(Provisional::Spare) => None,
            None => self.health,
        }
    }

    pub fn backend(&self) -> Backend<'_> {
        backend(self.spec.as_ref())
    }

    /// For an update that fails unless the registration is still as observed.
    pub fn to_metadata(&self) -> ObjectMeta {
        self.added.as_deref().cloned().unwrap_or_else(|| ObjectMeta {
            labels: Some(self.labels.to_map()),
            owner_references: self.owner.as_ref().map(|owner| vec![owner.to_reference()]),
            ..self.meta.to_precondition()
        })
    }

    pub fn pod(&self) -> Option<Key> {
        Some(self.meta.key.sibling(&self.spec.as_ref()?.pod_ref.as_ref()?.name))
    }

    /// One of a Job's that names no pod is planned as if it named one that is gone.
    pub fn pod_or_own_key(&self) -> Key {
        self.pod().unwrap_or_else(|| self.meta.key.clone())
    }

    pub fn node(&self) -> Option<NodeName> {
        self.spec.as_ref()?.node_name.as_deref().map(NodeName::from)
    }
}

fn backend(spec: Option<&ServiceRegistrationSpec>) -> Backend<'_> {
    Backend::new(spec.and_then(|spec| spec.node_name.as_deref()), spec.and_then(|spec| spec.pod_ref.as_ref()))
}

impl Row for RegistrationView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn inherit(&mut self, previous: &Self) {
        // The indexes hold this copy of the name.
        self.meta.key = previous.meta.key.clone();
        if self.committed_health() == previous.committed_health() && self.spec == previous.spec {
            self.committed_version = previous.committed_version;
        }
    }

    /// A Job's registrations are planned with their pods, so only users' are found by node.
    fn links(&self) -> Vec<Link> {
        let service = self.spec.iter().map(|spec| Link::Service(self.meta.key.sibling(&spec.service)));
        match &self.owner {
            Some(owner) => {
                service.chain([Link::Owner(owner.clone()), Link::Pod(self.pod_or_own_key())]).collect()
            }
            None => {
                let declared = self.spec.iter().map(|spec| Link::Declares(spec.service.clone()));
                service
                    .chain(declared)
                    .chain(self.pod().map(Link::Pod))
                    .chain(self.node().map(Link::Node))
                    .collect()
            }
        }
    }
}
