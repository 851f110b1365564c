//! A registration, as every consumer of the catalog sees it.

use std::{collections::BTreeMap, net::IpAddr};

use drover_api::{Health, Protocol, ServiceRegistrationSpec, labels};
use drover_template::ServiceInstance;

use crate::{
    object::{Key, NodeName, Owner, names::Digest},
    world::RegistrationView,
};

const DEFAULT_DATACENTER: &str = "dc1";

/// All of it comes from the one registration, so a watch on registrations alone keeps it current.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The registration.
    pub key: Key,
    pub service: String,
    pub address: IpAddr,
    pub port: u16,
    pub protocol: Protocol,
    pub tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub is_passing: bool,
    pub datacenter: String,
    pub node: Option<NodeName>,
    /// The name of the Job that it is derived from; a user's registration has none.
    pub job: Option<String>,
    /// The `NOMAD_ALLOC_ID` of its pod, or else the registration's UID.
    pub alloc_id: String,
}

impl Entry {
    /// `None` for a registration that is being deleted, cannot be read, or has an address that no
    /// consumer may be sent to.
    pub fn of(registration: &RegistrationView) -> Option<Self> {
        let spec = registration.spec.as_ref()?;
        let alloc_id = registration.labels.get(labels::ALLOC).unwrap_or(&registration.meta.uid).to_owned();
        Self::is_listed(registration).then(|| Self {
            is_passing: registration.health == Some(Health::Passing),
            ..Self::new(registration.meta.key.clone(), spec, registration.owner.as_ref(), alloc_id)
        })
    }

    /// One that is not passing.
    pub fn new(key: Key, spec: &ServiceRegistrationSpec, owner: Option<&Owner>, alloc_id: String) -> Self {
        Self {
            key,
            service: spec.service.clone(),
            address: spec.address,
            port: spec.port,
            protocol: spec.protocol,
            tags: spec.tags.clone(),
            meta: spec.meta.clone(),
            is_passing: false,
            datacenter: spec.datacenter.as_deref().unwrap_or(DEFAULT_DATACENTER).to_owned(),
            node: spec.node_name.as_deref().map(NodeName::from),
            job: owner.map(|owner| owner.job.name.to_string()),
            alloc_id,
        }
    }

    pub fn is_listed(registration: &RegistrationView) -> bool {
        !registration.meta.deleting
            && registration.spec.as_ref().is_some_and(|spec| is_routable(spec.address))
    }

    /// As templates see it.
    pub fn into_instance(self) -> ServiceInstance {
        ServiceInstance {
            id: self.id(),
            node_id: self.node_id(),
            namespace: self.key.namespace().into(),
            service: self.service,
            address: self.address,
            port: self.port,
            tags: self.tags,
            meta: self.meta,
            is_passing: self.is_passing,
            is_peer: false,
            datacenter: self.datacenter,
            node: self.node.map(String::from),
            job: self.job,
            alloc_id: self.alloc_id,
        }
    }

    /// Unique in the cluster: a namespace's name holds no dot.
    pub fn id(&self) -> String {
        format!("{}.{}", self.key.namespace.as_deref().unwrap_or_default(), self.key.name)
    }

    /// Nomad's clients expect a node's ID to be a UUID.
    pub fn node_id(&self) -> String {
        Digest::of(&[self.node.as_deref().unwrap_or_default()]).uuid()
    }
}

/// The schema's rule again, for objects that were stored without it.
pub fn is_routable(address: IpAddr) -> bool {
    let is_local = match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local(),
    };
    !(is_local || address.is_unspecified() || address.is_multicast())
}
