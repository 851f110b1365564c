//! Turns a planner's note into an Event.

use drover_core::writes::{Note, Severity};
use drover_ops::cluster::resource;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};

/// The API server's limit on `reportingInstance`.
const INSTANCE_LIMIT: usize = 128;

pub fn event(note: &Note, identity: &str) -> Event {
    let (resource, key) = (resource::describe(note.kind), &note.about.key);
    let stem: String = key.name.chars().take(57).collect();
    Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", stem.trim_end_matches('.'))),
            // Kubernetes keeps the Events of cluster-scoped objects in `default`.
            namespace: Some(key.namespace.as_deref().unwrap_or("default").to_owned()),
            ..ObjectMeta::default()
        },
        regarding: Some(ObjectReference {
            api_version: Some(resource.api_version),
            kind: Some(resource.kind),
            name: Some(key.name.to_string()),
            namespace: key.namespace.as_deref().map(str::to_owned),
            uid: Some(note.about.uid.to_string()),
            ..ObjectReference::default()
        }),
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(if note.severity == Severity::Warning { "Warning" } else { "Normal" }.to_owned()),
        action: Some("Reconcile".to_owned()),
        reason: Some(note.reason.clone()),
        note: Some(note.message.clone()),
        reporting_controller: Some("drover.dev/controller".to_owned()),
        reporting_instance: Some(identity[..identity.floor_char_boundary(INSTANCE_LIMIT)].to_owned()),
        ..Event::default()
    }
}
