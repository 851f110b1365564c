//! One endpoint of an EndpointSlice: in full for writing it, and in brief for keeping and comparing it.

use std::{hash::BuildHasher, net::IpAddr};

use drover_api::PodRef;
use foldhash::quality::FixedState;
use k8s_openapi::api::{
    core::v1::ObjectReference,
    discovery::v1::{Endpoint, EndpointConditions},
};

use crate::object::Namespace;

/// The node and the pod that an endpoint names.
#[derive(Clone, Copy, Hash)]
pub struct Backend<'a> {
    pub node: Option<&'a str>,
    pub pod: Option<&'a str>,
    pub pod_uid: Option<&'a str>,
}

/// Tells one [`Backend`] from another. It is never stored.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct BackendId(u64);

/// An endpoint, in a twentieth of its memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EndpointView {
    pub address: Option<IpAddr>,
    pub is_ready: bool,
    /// `None` if the endpoint is not as Drover would write it.
    pub backend: Option<BackendId>,
}

impl<'a> Backend<'a> {
    pub fn new(node: Option<&'a str>, pod: Option<&'a PodRef>) -> Self {
        let pod_uid = pod.and_then(|pod| pod.uid.as_deref()).filter(|uid| !uid.is_empty());
        Self { node, pod: pod.map(|pod| pod.name.as_str()), pod_uid }
    }

    pub fn id(self) -> BackendId {
        BackendId(FixedState::default().hash_one(self))
    }

    pub fn to_endpoint(self, namespace: &Namespace, address: IpAddr, is_ready: bool) -> Endpoint {
        let (ready, serving) = (Some(is_ready), Some(is_ready));
        Endpoint {
            addresses: vec![address.to_string()],
            conditions: Some(EndpointConditions { ready, serving, terminating: Some(false) }),
            node_name: self.node.map(str::to_owned),
            target_ref: self.pod.map(|name| ObjectReference {
                kind: Some("Pod".to_owned()),
                namespace: Some(namespace.to_string()),
                name: Some(name.to_owned()),
                uid: self.pod_uid.map(str::to_owned),
                ..ObjectReference::default()
            }),
            ..Endpoint::default()
        }
    }
}

impl EndpointView {
    pub fn new(endpoint: &Endpoint, namespace: &Namespace) -> Self {
        let address = endpoint.addresses.first().and_then(|text| text.parse().ok());
        let is_ready = endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false);
        let pod = endpoint.target_ref.as_ref();
        let backend = Backend {
            node: endpoint.node_name.as_deref(),
            pod: pod.and_then(|pod| pod.name.as_deref()),
            pod_uid: pod.and_then(|pod| pod.uid.as_deref()),
        };
        let is_intact =
            address.is_some_and(|address| backend.to_endpoint(namespace, address, is_ready) == *endpoint);
        Self { address, is_ready, backend: is_intact.then(|| backend.id()) }
    }
}
