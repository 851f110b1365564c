//! Turns the API server's JSON into rows, one object at a time, so that a bad one spoils nothing else.

use k8s_openapi::{Metadata, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    object::{Key, Kind, Machine},
    time::Moment,
    world::{
        DisruptionBudget, Document, JobView, LeaseView, NodeView, Object, PodView, Priority,
        RegistrationView, RevisionView, ServiceView, SliceView, Volume, VolumeClaim,
    },
};

/// An object whose spec and status are read apart, so that either can fail alone.
#[derive(Deserialize)]
struct Parts<'a> {
    metadata: ObjectMeta,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl Parts<'_> {
    fn read<T: DeserializeOwned>(
        &self,
        kind: Kind,
        field: &str,
        json: Option<&RawValue>,
    ) -> Result<T, String> {
        serde_json::from_str(json.map_or("{}", RawValue::get)).map_err(|error| {
            tracing::warn!(resource = kind.resource(), object = %Key::of(&self.metadata), %error, "cannot read the {field}");
            format!("cannot read the {field}: {error}")
        })
    }
}

/// Fails only if not even the metadata can be read. An object that exists must never look absent.
pub fn decode(kind: Kind, json: &str, now: Moment) -> Result<Object, serde_json::Error> {
    let parts = || serde_json::from_str::<Parts>(json);
    Ok(match kind {
        Kind::Job => {
            let parts = parts()?;
            let (spec, status) =
                (parts.read(kind, "spec", parts.spec), parts.read(kind, "status", parts.status));
            Object::Job(JobView::new(&parts.metadata, spec, status.ok(), now))
        }
        Kind::Node => {
            let parts = parts()?;
            let (spec, status) =
                (parts.read(kind, "spec", parts.spec), parts.read(kind, "status", parts.status));
            Object::Node(NodeView::new(&parts.metadata, spec, status.unwrap_or_default(), now))
        }
        Kind::Registration => {
            let parts = parts()?;
            let spec = parts.read(kind, "spec", parts.spec).ok();
            let status = parts.read(kind, "status", parts.status).unwrap_or_default();
            Object::Registration(RegistrationView::new(parts.metadata, spec, status, now))
        }
        Kind::Machine => Object::Machine(Machine::new(built_in(kind, json)?)),
        Kind::Lease => Object::Lease(LeaseView::new(built_in(kind, json)?)),
        Kind::Pod => Object::Pod(PodView::new(built_in(kind, json)?, now)),
        Kind::Revision => Object::Revision(RevisionView::new(built_in(kind, json)?)),
        Kind::VolumeClaim => Object::VolumeClaim(VolumeClaim::new(built_in(kind, json)?)),
        Kind::Volume => Object::Volume(Volume::new(built_in(kind, json)?)),
        Kind::Budget => Object::Budget(DisruptionBudget::new(built_in(kind, json)?)),
        Kind::Priority => Object::Priority(Priority::new(built_in(kind, json)?)),
        Kind::Service => Object::Service(ServiceView::new(built_in(kind, json)?)),
        Kind::Slice => Object::Slice(SliceView::new(built_in(kind, json)?)),
        Kind::ConfigMap => Object::ConfigMap(Document::of_config_map(built_in(kind, json)?, now)),
        Kind::Secret => Object::Secret(Document::of_secret(built_in(kind, json)?, now)),
    })
}

fn built_in<K>(kind: Kind, json: &str) -> Result<K, serde_json::Error>
where
    K: DeserializeOwned + Default + Metadata<Ty = ObjectMeta>,
{
    serde_json::from_str(json).or_else(|error| {
        let mut bare = K::default();
        *bare.metadata_mut() = serde_json::from_str::<Parts>(json)?.metadata;
        tracing::warn!(resource = kind.resource(), object = %Key::of(bare.metadata()), %error, "cannot read an object");
        Ok(bare)
    })
}
