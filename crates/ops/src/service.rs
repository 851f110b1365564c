//! The catalog, by name and by address.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use drover_api::{Health, Protocol, ServiceRegistration, labels};
use drover_core::object::Owner;
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::{
    NotFound, Session,
    session::{Error, is_name},
};

#[derive(Debug, Default, Serialize)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub passing: usize,
    pub total: usize,
    pub jobs: BTreeSet<String>,
    pub tags: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Address {
    pub namespace: String,
    pub service: String,
    pub registration: String,
    pub address: IpAddr,
    pub port: u16,
    pub protocol: Protocol,
    pub health: Option<Health>,
    pub node: Option<String>,
    pub datacenter: Option<String>,
    pub job: Option<String>,
    pub pod: Option<String>,
    pub alloc_id: Option<String>,
    pub tags: Vec<String>,
    pub meta: BTreeMap<String, String>,
    pub created: Option<Timestamp>,
}

/// The services of a namespace, or with `None` of all.
pub async fn list(session: &Session, namespace: Option<&str>) -> Result<Vec<Service>, Error> {
    Ok(summarize(&session.list(namespace, &ListParams::default()).await?))
}

/// Each address of a service.
pub async fn info(session: &Session, namespace: Option<&str>, service: &str) -> Result<Vec<Address>, Error> {
    let mut addresses = Vec::new();
    if is_name(service) {
        let filter = ListParams::default().fields(&format!("spec.service={service}"));
        addresses.extend(session.list(namespace, &filter).await?.into_iter().map(Address::of));
    }
    if addresses.is_empty() {
        let all = session.list::<ServiceRegistration>(namespace, &ListParams::default()).await?;
        return Err(NotFound::new(
            "service",
            service,
            namespace,
            all.iter().map(|registration| &registration.spec.service),
        )
        .into());
    }
    addresses.sort_by_key(|entry| (entry.namespace.clone(), entry.address, entry.port));
    Ok(addresses)
}

pub fn summarize(registrations: &[ServiceRegistration]) -> Vec<Service> {
    let mut services = BTreeMap::new();
    for registration in registrations {
        let (namespace, name) =
            (registration.namespace().unwrap_or_default(), registration.spec.service.clone());
        let entry = services.entry((namespace.clone(), name.clone()));
        let service = entry.or_insert_with(|| Service { namespace, name, ..Service::default() });
        service.passing += usize::from(health(registration) == Some(Health::Passing));
        service.total += 1;
        service.jobs.extend(job(registration));
        service.tags.extend(registration.spec.tags.iter().cloned());
    }
    services.into_values().collect()
}

impl Address {
    pub fn of(registration: ServiceRegistration) -> Self {
        Self {
            namespace: registration.namespace().unwrap_or_default(),
            registration: registration.name_any(),
            health: health(&registration),
            job: job(&registration),
            alloc_id: registration.labels().get(labels::ALLOC).cloned(),
            created: registration.creation_timestamp().map(|time| time.0),
            service: registration.spec.service,
            address: registration.spec.address,
            port: registration.spec.port,
            protocol: registration.spec.protocol,
            node: registration.spec.node_name,
            datacenter: registration.spec.datacenter,
            pod: registration.spec.pod_ref.map(|pod| pod.name),
            tags: registration.spec.tags,
            meta: registration.spec.meta,
        }
    }
}

fn health(registration: &ServiceRegistration) -> Option<Health> {
    registration.status.as_ref()?.health
}

fn job(registration: &ServiceRegistration) -> Option<String> {
    Owner::of(&registration.metadata).map(|owner| owner.job.name.to_string())
}
