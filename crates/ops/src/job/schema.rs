//! Checks a value against the Job's own schema, as the API server would. The CEL rules, which tie fields
//! to each other, are left to the API server.

use std::{collections::BTreeSet, fmt, sync::LazyLock};

use drover_api::{Job, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use regex::Regex;
use serde_json::{Map, Value};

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

static SPEC: LazyLock<Schema> = LazyLock::new(|| {
    let mut roots =
        Job::crd().spec.versions.into_iter().filter_map(|version| version.schema?.open_api_v3_schema);
    roots.find_map(|root| root.properties?.remove("spec")).unwrap_or_default()
});

pub fn check(spec: &Value) -> Vec<FieldError> {
    let mut errors = Errors::default();
    errors.value(&SPEC, spec, "spec");
    errors.0
}

#[derive(Default)]
struct Errors(Vec<FieldError>);

impl Errors {
    fn add(&mut self, field: &str, problem: impl fmt::Display) {
        self.0.push(FieldError::new(field, problem));
    }

    fn value(&mut self, schema: &Schema, value: &Value, field: &str) {
        let is_either = schema.x_kubernetes_int_or_string == Some(true);
        let type_ = schema.type_.as_deref().unwrap_or_default();
        match value {
            Value::Object(entries) if type_ == "object" => self.object(schema, entries, field),
            Value::Array(items) if type_ == "array" => self.list(schema, items, field),
            Value::String(text) if type_ == "string" || is_either => self.text(schema, text, field),
            Value::Number(number) if (type_ == "integer" || is_either) && !number.is_f64() => {
                self.number(schema, number.as_f64().unwrap_or_default(), field);
            }
            Value::Bool(_) if type_ == "boolean" => {}
            _ => self.add(
                field,
                match type_ {
                    "object" => "must be a map",
                    "array" => "must be a list",
                    "integer" => "must be a whole number",
                    "boolean" => "must be true or false",
                    "string" if value.is_number() || value.is_boolean() => "must be text: put it in quotes",
                    "string" => "must be text",
                    _ => "must be a whole number, or text in quotes",
                },
            ),
        }
    }

    fn object(&mut self, schema: &Schema, entries: &Map<String, Value>, field: &str) {
        self.size(field, entries.len(), schema.min_properties, schema.max_properties, "keys");
        let has_default = |name: &str| {
            schema.properties.as_ref().and_then(|fields| fields.get(name)?.default.as_ref()).is_some()
        };
        for name in schema.required.iter().flatten() {
            if entries.get(name).is_none_or(Value::is_null) && !has_default(name) {
                self.add(&format!("{field}.{name}"), "is required");
            }
        }
        for (name, value) in entries {
            let field = format!("{field}.{name}");
            match (
                schema.properties.as_ref().and_then(|fields| fields.get(name)),
                &schema.additional_properties,
            ) {
                // The API server drops a null.
                (Some(_), _) if value.is_null() => {}
                (Some(schema), _) => self.value(schema, value, &field),
                (None, Some(JSONSchemaPropsOrBool::Schema(schema))) => self.value(schema, value, &field),
                (None, _) => {
                    self.add(&field, unknown(name, schema.properties.iter().flat_map(|fields| fields.keys())))
                }
            }
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], field: &str) {
        self.size(field, items.len(), schema.min_items, schema.max_items, "items");
        let Some(JSONSchemaPropsOrArray::Schema(each)) = &schema.items else { return };
        let mut seen = BTreeSet::new();
        for (position, item) in items.iter().enumerate() {
            let field = format!("{field}[{position}]");
            self.value(each, item, &field);
            if let Some([key]) = schema.x_kubernetes_list_map_keys.as_deref()
                && let Some(id) = item[key].as_str()
                && !seen.insert(id)
            {
                self.add(&format!("{field}.{key}"), format!("{id} is used twice"));
            }
        }
    }

    fn text(&mut self, schema: &Schema, text: &str, field: &str) {
        self.size(field, text.chars().count(), schema.min_length, schema.max_length, "characters");
        let choices: Vec<_> = schema.enum_.iter().flatten().filter_map(|choice| choice.0.as_str()).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            self.add(field, format!("must be one of {}", choices.join(", ")));
        }
        if let Some(pattern) = &schema.pattern
            && Regex::new(pattern).is_ok_and(|regex| !regex.is_match(text))
        {
            match crd::expectation(pattern) {
                Some(words) => self.add(field, format!("must be {words}")),
                None => self.add(field, format!("must match {pattern}")),
            }
        }
    }

    fn number(&mut self, schema: &Schema, number: f64, field: &str) {
        if let Some(least) = schema.minimum.filter(|&least| number < least) {
            self.add(field, format!("must be at least {least}"));
        } else if let Some(most) = schema.maximum.filter(|&most| number > most) {
            self.add(field, format!("must be at most {most}"));
        }
    }

    fn size(&mut self, field: &str, size: usize, least: Option<i64>, most: Option<i64>, unit: &str) {
        let size = i64::try_from(size).unwrap_or(i64::MAX);
        if let Some(least) = least.filter(|&least| size < least) {
            self.add(field, format!("must have at least {least} {unit}"));
        } else if let Some(most) = most.filter(|&most| size > most) {
            self.add(field, format!("must have at most {most} {unit}"));
        }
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
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn every_mistake_is_reported_and_only_a_field_that_may_be_absent_may_be_null() {
        let spec = yaml(&format!(
            "{{count: 2.0, suspend: null, type: 1, meta: {{a: null}}, grups: 1,
              groups: [{{name: {}, template: null}}]}}",
            "a".repeat(64)
        ));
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
