//! The CustomResourceDefinitions, and the schema surgery that embedding a pod spec needs.

use k8s_openapi::{
    api::core::v1::PodSpec,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSON},
};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema, transform::RecursiveTransform, transform::Transform};
use serde_json::{Value, json};

use super::{Job, Node, ServiceRegistration, quantity, unobserved};

/// The definitions of Job, Node and ServiceRegistration.
pub fn all() -> [CustomResourceDefinition; 3] {
    let status = || json!({ "observedGeneration": unobserved() });
    let job = with_default(Job::crd(), "status", status());
    let node = with_default(with_default(Node::crd(), "status", status()), "spec", json!({}));
    [job, node, ServiceRegistration::crd()]
}

fn with_default(mut crd: CustomResourceDefinition, field: &str, value: Value) -> CustomResourceDefinition {
    let roots = crd.spec.versions.iter_mut().filter_map(|v| v.schema.as_mut()?.open_api_v3_schema.as_mut());
    for property in roots.filter_map(|root| root.properties.as_mut()?.get_mut(field)) {
        property.default = Some(JSON(value.clone()));
    }
    crd
}

/// A pod spec's structure, so that typos are refused, without its descriptions: with them the
/// definition would not fit the 256 KiB annotation that `kubectl apply` keeps.
pub(super) fn pod_spec_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<PodSpec>();
    RecursiveTransform(|part: &mut Schema| {
        let description = part.remove("description");
        if description.as_ref().and_then(Value::as_str).is_some_and(|text| text.starts_with("Quantity is")) {
            part.insert("pattern".to_owned(), quantity::SYNTAX.into());
        }
    })
    .transform(&mut schema);

    // Bounds let the API server price the rules that walk the containers.
    for (list, least) in [("containers", 1), ("initContainers", 0)] {
        let mut extend = |path: &str, keywords: Value| {
            let part =
                schema.pointer_mut(&format!("/properties/{list}{path}")).and_then(Value::as_object_mut);
            if let (Some(part), Value::Object(keywords)) = (part, keywords) {
                part.extend(keywords);
            }
        };
        extend("", json!({ "minItems": least, "maxItems": 32 }));
        extend("", json!({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"] }));
        extend("/items/properties/name", json!({ "maxLength": 63 }));
    }
    schema
}

/// A bounded map of strings.
pub(super) fn meta_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 64,
        "additionalProperties": { "type": "string", "maxLength": 1024 },
    })
}
