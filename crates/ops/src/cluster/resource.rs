//! Where each kind lives in the API.

use drover_api::{Job, Node, ServiceRegistration, labels};
use drover_core::object::Kind;
use k8s_openapi::api::{
    apps::v1 as apps, coordination::v1 as coordination, core::v1 as core, discovery::v1::EndpointSlice,
    policy::v1::PodDisruptionBudget, scheduling::v1::PriorityClass,
};
use kube::core::{ApiResource, DynamicObject, Request, Resource};

const NODE_LEASE_NAMESPACE: &str = "kube-node-lease";

pub fn describe(kind: Kind) -> ApiResource {
    match kind {
        Kind::Job => ApiResource::erase::<Job>(&()),
        Kind::Node => ApiResource::erase::<Node>(&()),
        Kind::Registration => ApiResource::erase::<ServiceRegistration>(&()),
        Kind::Machine => ApiResource::erase::<core::Node>(&()),
        Kind::Lease => ApiResource::erase::<coordination::Lease>(&()),
        Kind::Pod => ApiResource::erase::<core::Pod>(&()),
        Kind::Revision => ApiResource::erase::<apps::ControllerRevision>(&()),
        Kind::VolumeClaim => ApiResource::erase::<core::PersistentVolumeClaim>(&()),
        Kind::Volume => ApiResource::erase::<core::PersistentVolume>(&()),
        Kind::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
        Kind::Priority => ApiResource::erase::<PriorityClass>(&()),
        Kind::Service => ApiResource::erase::<core::Service>(&()),
        Kind::Slice => ApiResource::erase::<EndpointSlice>(&()),
        Kind::ConfigMap => ApiResource::erase::<core::ConfigMap>(&()),
        Kind::Secret => ApiResource::erase::<core::Secret>(&()),
    }
}

/// Requests for a kind in one namespace, or with `None` in all that Drover watches.
pub fn requests(kind: Kind, namespace: Option<&str>) -> Request {
    let namespace = if kind == Kind::Lease { Some(NODE_LEASE_NAMESPACE) } else { namespace };
    Request::new(DynamicObject::url_path(&describe(kind), namespace))
}

/// Others' revisions, ConfigMaps and Secrets are large and none of our business.
pub fn label_selector(kind: Kind) -> Option<String> {
    match kind {
        Kind::Revision => Some(labels::JOB.to_owned()),
        Kind::ConfigMap | Kind::Secret => Some(labels::FILES.to_owned()),
        _ => None,
    }
}
