//! The CustomResourceDefinitions, and the schema surgery that a pod spec and readable refusals need.

use k8s_openapi::{
    api::core::v1::{PodSpec, Probe},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
        ValidationRule,
    },
};
use kube::CustomResourceExt;
use schemars::{
    Schema, SchemaGenerator, json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::{DNS_LABEL, Job, Node, ServiceRegistration, duration, launch, quantity, unobserved};

/// The definitions of Job, Node and ServiceRegistration.
pub fn all() -> [CustomResourceDefinition; 3] {
    let status = || json!({ "observedGeneration": unobserved() });
    let job = with_default(Job::crd(), "status", status());
    let node = with_default(with_default(Node::crd(), "status", status()), "spec", json!({}));
    [job, node, ServiceRegistration::crd()].map(|mut crd| {
        let schemas = crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut());
        for root in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
            explain_patterns(root);
        }
        crd
    })
}

/// Each pattern of the schemas, and what it asks for.
const EXPECTATIONS: &[(&str, &str)] = &[
    (duration::SYNTAX, "a duration such as 500ms, 90s or 1h30m; the units are ms, s, m and h"),
    (quantity::SYNTAX, "a quantity such as 500m, 2 or 64Mi"),
    (launch::CRON, "a cron line of five to seven fields, such as \"30 4 * * *\", or a name such as @daily"),
    (launch::META_KEY, "letters, digits, _, - and ., and not start with - or ."),
    (DNS_LABEL, "lower-case letters, digits and -, and start and end with a letter or digit"),
    (
        "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$",
        "lower-case letters, digits, - and ., and start and end with a letter or digit",
    ),
    ("^[A-Za-z0-9_][-A-Za-z0-9_]*$", "letters, digits, _ and -, and not start with -"),
    (
        r"^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$",
        "an attribute that starts with node., attr., meta. or label., such as ${meta.rack}",
    ),
    (
        "^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$",
        "numbers and ranges, such as 22,8000-8100",
    ),
    ("^/", "an absolute path"),
    ("^(/[^/]+)+$", "the absolute path of a file, such as /etc/app/config"),
    ("^(/[^/:]+)+$", "the absolute path of a file, such as /local/payload, with no colon"),
];

/// What a pattern of these schemas asks for, in words that follow "must be".
pub fn expectation(pattern: &str) -> Option<&'static str> {
    EXPECTATIONS.iter().find(|(known, _)| *known == pattern).map(|(_, words)| *words)
}

/// Turns patterns into rules that accept the same texts, since the API server quotes a pattern that is
/// missed, and a rule has a message. It prices a rule by the longest text, so one with no bound keeps its
/// pattern.
fn explain_patterns(schema: &mut JSONSchemaProps) {
    if let (Some(pattern), Some(_)) = (&schema.pattern, schema.max_length)
        && let Some(words) = expectation(pattern)
    {
        let rule = ValidationRule {
            rule: format!("self.matches(r'{pattern}')"),
            message: Some(format!("must be {words}")),
            ..ValidationRule::default()
        };
        schema.x_kubernetes_validations.get_or_insert_default().insert(0, rule);
        schema.pattern = None;
    }
    for field in schema.properties.iter_mut().flat_map(|fields| fields.values_mut()) {
        explain_patterns(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut schema.items {
        explain_patterns(item);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(value)) = &mut schema.additional_properties {
        explain_patterns(value);
    }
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

/// A probe's structure, without its descriptions.
pub(super) fn probe_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<Probe>();
    RecursiveTransform(|part: &mut Schema| drop(part.remove("description"))).transform(&mut schema);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(value: &Value, found: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                found.extend(fields.get("pattern").and_then(Value::as_str).map(str::to_owned));
                fields.values().for_each(|field| patterns(field, found));
            }
            Value::Array(items) => items.iter().for_each(|item| patterns(item, found)),
            _ => {}
        }
    }

    #[test]
    fn every_pattern_has_words_and_only_quantities_are_refused_without_them() {
        let mut written = Vec::new();
        patterns(&json!([Job::crd(), Node::crd(), ServiceRegistration::crd()]), &mut written);
        for pattern in &written {
            assert!(expectation(pattern).is_some(), "add {pattern} to EXPECTATIONS");
        }
        let mut left = Vec::new();
        for crd in all() {
            let schema = json!(crd.spec.versions[0].schema);
            patterns(&schema["openAPIV3Schema"]["properties"]["spec"], &mut left);
        }
        left.retain(|pattern| pattern != quantity::SYNTAX);
        assert_eq!(left, [""; 0], "these fields need a maximum length");
    }
}
