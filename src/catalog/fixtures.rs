//! Registrations and catalogs for tests.

use std::sync::Arc;

use drover_api::{Health, ServiceRegistrationSpec, ServiceRegistrationStatus, build};
use drover_core::{
    catalog::Entry,
    object::{Key, Kind, Version},
    observe::cache::Update,
    time::Moment,
    world::{Object, RegistrationView},
};
use drover_testkit::yaml;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{Catalog, VersionedEntry};

/// A passing registration, given as `namespace/name`.
pub fn registration(path: &str, service: &str, version: u64) -> RegistrationView {
    let (namespace, name) = path.split_once('/').unwrap();
    let metadata = ObjectMeta {
        resource_version: Some(version.to_string()),
        uid: Some(format!("{name}-uid")),
        ..Key::new(namespace, name).to_metadata()
    };
    let spec: ServiceRegistrationSpec =
        yaml(&format!("{{service: {service}, address: 192.0.2.1, port: 80}}"));
    RegistrationView::new(
        metadata,
        Some(spec),
        build!(ServiceRegistrationStatus { health: Some(Health::Passing) }),
        Moment::default(),
    )
}

pub fn entry(path: &str, service: &str) -> Entry {
    Entry::of(&registration(path, service, 1)).unwrap()
}

pub fn instance(entry: Entry) -> Arc<VersionedEntry> {
    Arc::new(VersionedEntry { id: entry.id(), entry, created: Version(1), modified: Version(1) })
}

pub fn listed(version: u64, registrations: impl IntoIterator<Item = RegistrationView>) -> Update {
    let objects = registrations.into_iter().map(Object::Registration).collect();
    Update::Listed(Kind::Registration, Version(version), objects)
}

pub fn changed(registration: RegistrationView) -> Update {
    Update::Changed(Object::Registration(registration))
}

pub fn deleted(registration: RegistrationView) -> Update {
    Update::Deleted(Object::Registration(registration))
}

pub fn catalog(updates: &[Update]) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.observe(updates, Moment::default());
    catalog
}
