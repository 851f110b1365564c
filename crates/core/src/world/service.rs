//! Kubernetes Services and their EndpointSlices. Of those that are not ours, only the name is kept.

use std::sync::Arc;

use drover_api::{Job, ServiceRegistration, labels};
use k8s_openapi::{
    api::{core::v1::Service, discovery::v1::EndpointSlice},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube_core::ResourceExt;

use super::{EndpointView, Link, Row};
use crate::object::{Key, Kind, Meta, Uid, names, owner};

/// The label that ties a slice to its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

#[derive(Clone, Debug)]
pub struct ServiceView {
    pub meta: Meta,
    /// As stored, so that a repair keeps what others have added.
    pub ours: Option<Arc<Service>>,
}

impl ServiceView {
    /// The garbage collector removes the reference to a deleted controller and leaves the others, so
    /// one of those counts too, together with our label.
    pub fn new(mut service: Service) -> Self {
        let (label, value) = labels::MANAGED_BY;
        let is_labelled = service.labels().get(label).is_some_and(|actual| actual == value);
        let mut holders =
            service.owner_references().iter().filter(|reference| holder_kind(reference).is_some());
        let is_ours = holders.any(|reference| is_labelled || reference.controller == Some(true));
        (service.metadata.managed_fields, service.status) = (None, None);
        Self { meta: Meta::of(&service.metadata), ours: is_ours.then(|| Arc::new(service)) }
    }
}

/// The kind of the reference, if it is one that can hold a Service.
pub fn holder_kind(reference: &OwnerReference) -> Option<Kind> {
    let job = owner::refers_to::<Job>(reference).then_some(Kind::Job);
    job.or(owner::refers_to::<ServiceRegistration>(reference).then_some(Kind::Registration))
}

impl Row for ServiceView {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Clone, Debug)]
pub struct SliceView {
    pub meta: Meta,
    pub ours: Option<OwnSlice>,
    /// The Service whose traffic it takes, if it is not ours.
    pub foreign_to: Option<Key>,
}

#[derive(Clone, Debug)]
pub struct OwnSlice {
    pub service: Key,
    pub service_uid: Uid,
    /// As stored, but without its endpoints.
    pub frame: Arc<EndpointSlice>,
    pub endpoints: Vec<EndpointView>,
}

impl SliceView {
    /// Other controllers' slices name a Service as their owner too. Ours also have its UID in their name.
    pub fn new(mut slice: EndpointSlice) -> Self {
        let meta = Meta::of(&slice.metadata);
        let service = owner::controller::<Service>(&slice.metadata)
            .filter(|(service, uid)| meta.key.name.starts_with(&names::slice_prefix(service, uid)));
        let foreign_to =
            slice.labels().get(SERVICE_NAME).filter(|_| service.is_none()).map(|name| meta.key.sibling(name));
        slice.metadata.managed_fields = None;
        let own = |(service, service_uid): (Key, Uid)| {
            let (whole, namespace) = (std::mem::take(&mut slice.endpoints), service.namespace());
            let endpoints = whole.iter().map(|endpoint| EndpointView::new(endpoint, &namespace)).collect();
            OwnSlice { service, service_uid, frame: Arc::new(slice), endpoints }
        };
        Self { meta, ours: service.map(own), foreign_to }
    }
}

impl Row for SliceView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        self.ours.iter().map(|own| &own.service).chain(&self.foreign_to).cloned().map(Link::Service).collect()
    }
}
