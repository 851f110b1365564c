//! Checks a value against the Job's own schema, as the API server would. The CEL rules, which tie fields
//! to each other, are left to the API server.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use drover_api::{Job, crd};
use jsonschema::{
    Keyword, ValidationError, Validator, error::ValidationErrorKind as Kind, paths::LocationSegment,
};
use kube_core::CustomResourceExt;
use serde_json::{Value, json};

/// What is wrong with one field.
#[derive(Debug, PartialEq)]
pub struct FieldError {
    pub field: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(field: &str, problem: impl fmt::Display) -> Self {
        Self { field: field.to_owned(), problem: problem.to_string() }
    }
}

const LIST_KEYS: &str = "x-kubernetes-list-map-keys";

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut spec =
        json!(Job::crd().spec.versions)[0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
    to_json_schema(&mut spec);
    spec
});

static VALIDATOR: LazyLock<Result<Validator, ValidationError<'static>>> = LazyLock::new(|| {
    jsonschema::draft4::options()
        .should_validate_formats(false)
        .with_keyword(LIST_KEYS, |_, keys, _| Ok(Box::new(UniqueKey::of(keys))))
        .build(&SCHEMA)
});

pub fn check(spec: &Value) -> Vec<FieldError> {
    match &*VALIDATOR {
        Ok(validator) => validator.iter_errors(spec).flat_map(|error| describe(&error)).collect(),
        Err(error) => vec![FieldError::new("spec", format!("cannot be checked: {error}"))],
    }
}

/// Spells out what Kubernetes reads into a definition's schema, and JSON Schema does not.
fn to_json_schema(schema: &mut Value) {
    if schema["x-kubernetes-int-or-string"] == true {
        schema["type"] = json!(["integer", "string"]);
    }
    for child in ["items", "additionalProperties"] {
        if let Some(child) = schema.get_mut(child) {
            to_json_schema(child);
        }
    }
    if schema["type"] != "object" || schema.get("additionalProperties").is_some() {
        return;
    }
    schema["additionalProperties"] = false.into();
    let listed = schema.as_object_mut().and_then(|keywords| keywords.remove("required")).unwrap_or_default();
    let mut required = Vec::new();
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        to_json_schema(field);
        let is_listed = listed.as_array().is_some_and(|listed| listed.contains(&json!(name)));
        let is_required = is_listed && field.get("default").is_none();
        field["nullable"] = json!(!is_required);
        if is_required {
            required.push(name.clone());
        }
    }
    if !required.is_empty() {
        schema["required"] = required.into();
    }
}

/// The field in which the items of a list must differ.
struct UniqueKey(Option<String>);

impl UniqueKey {
    /// Only a key of one field is checked.
    fn of(keys: &Value) -> Self {
        Self(keys[0].as_str().filter(|_| keys[1].is_null()).map(str::to_owned))
    }

    fn repeats(&self, field: &str, list: &Value) -> Vec<FieldError> {
        let (Some(key), Some(items)) = (&self.0, list.as_array()) else { return Vec::new() };
        let (mut seen, mut repeats) = (BTreeSet::new(), Vec::new());
        for (position, item) in items.iter().enumerate() {
            if let Some(id) = item[key].as_str()
                && !seen.insert(id)
            {
                repeats.push(FieldError::new(
                    &format!("{field}[{position}].{key}"),
                    format!("{id} is used twice"),
                ));
            }
        }
        repeats
    }
}

impl<'i> Keyword<'i> for UniqueKey {
    fn validate(&self, list: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(list) { Ok(()) } else { Err(ValidationError::custom("a key is used twice")) }
    }

    fn is_valid(&self, list: &'i Value) -> bool {
        self.repeats("", list).is_empty()
    }
}

/// The validator's own messages quote the value, which may be a secret or a whole template.
fn describe(error: &ValidationError) -> Vec<FieldError> {
    let (schema_path, _keyword) = error.schema_path().as_str().rsplit_once('/').unwrap_or_default();
    let schema = SCHEMA.pointer(schema_path).unwrap_or_default();
    let (field, value) = (field_path(error), &**error.instance());
    let number = |limit: &Value| limit.as_f64().unwrap_or_default();
    let problem = match error.kind() {
        Kind::AdditionalProperties { unexpected } => {
            let known = || schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
            let describe =
                |name: &String| FieldError::new(&format!("{field}.{name}"), unknown(name, known()));
            return unexpected.iter().map(describe).collect();
        }
        Kind::Required { property } => {
            let name = property.as_str().unwrap_or_default();
            return vec![FieldError::new(&format!("{field}.{name}"), "is required")];
        }
        Kind::Custom { .. } => return UniqueKey::of(&schema[LIST_KEYS]).repeats(&field, value),
        // Its type is reported instead.
        Kind::Enum { .. } if !value.is_string() => return Vec::new(),
        // The API server drops a null.
        Kind::Type { .. } if value.is_null() && schema["nullable"] == true => return Vec::new(),
        Kind::Type { .. } if value.is_null() && schema["nullable"] == false => "is required".to_owned(),
        Kind::Type { .. } => wrong_type(schema, value).to_owned(),
        Kind::Enum { options } => {
            let choices: Vec<_> =
                options.as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            format!("must be one of {}", choices.join(", "))
        }
        Kind::Pattern { pattern } => match crd::expectation(pattern) {
            Some(words) => format!("must be {words}"),
            None => format!("must match {pattern}"),
        },
        Kind::Minimum { limit } => format!("must be at least {}", number(limit)),
        Kind::Maximum { limit } => format!("must be at most {}", number(limit)),
        Kind::MinLength { limit } => format!("must have at least {limit} characters"),
        Kind::MaxLength { limit } => format!("must have at most {limit} characters"),
        Kind::MinItems { limit } => format!("must have at least {limit} items"),
        Kind::MaxItems { limit } => format!("must have at most {limit} items"),
        Kind::MinProperties { limit } => format!("must have at least {limit} keys"),
        Kind::MaxProperties { limit } => format!("must have at most {limit} keys"),
        _ => error.masked().to_string(),
    };
    vec![FieldError { field, problem }]
}

fn field_path(error: &ValidationError) -> String {
    let mut path = "spec".to_owned();
    for segment in error.instance_path().segments() {
        match segment {
            LocationSegment::Property(name) => path += &format!(".{name}"),
            LocationSegment::Index(position) => path += &format!("[{position}]"),
        }
    }
    path
}

fn wrong_type(schema: &Value, value: &Value) -> &'static str {
    match schema["type"].as_str() {
        Some("object") => "must be a map",
        Some("array") => "must be a list",
        Some("integer") => "must be a whole number",
        Some("boolean") => "must be true or false",
        Some("string") if value.is_number() || value.is_boolean() => "must be text: put it in quotes",
        Some("string") => "must be text",
        _ => "must be a whole number, or text in quotes",
    }
}

/// The complaint about a field that is none of the `known`.
pub fn unknown(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    match known
        .into_iter()
        .min_by_key(|field| distance(field.as_ref()))
        .filter(|field| distance(field.as_ref()) <= 2)
    {
        Some(near) => format!("unknown field; did you mean {}?", near.as_ref()),
        None => "unknown field".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mistake_is_reported_and_only_a_field_that_may_be_absent_may_be_null() {
        let spec = serde_saphyr::from_str(&format!(
            "{{count: 2.0, suspend: null, type: 1, meta: {{a: null}}, grups: 1,
              groups: [{{name: {}, template: null}}]}}",
            "a".repeat(64)
        ))
        .unwrap();
        let errors: BTreeSet<_> =
            check(&spec).iter().map(|error| format!("{}: {}", error.field, error.problem)).collect();
        let expected = [
            "spec.count: must be a whole number",
            "spec.groups[0].name: must have at most 63 characters",
            "spec.groups[0].template: is required",
            "spec.grups: unknown field; did you mean groups?",
            "spec.meta.a: must be text",
            "spec.type: must be text: put it in quotes",
        ];
        assert_eq!(Vec::from_iter(errors), expected);
    }
}
