//! Checks a value against the Job's own schema, as the API server would. The CEL rules, which tie fields
//! to each other, are left to the API server.

use std::{collections::BTreeSet, sync::LazyLock};

use drover_api::{Job, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use regex::Regex;
use serde_json::{Map, Value};

/// What is wrong with one field.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub field: String,
    pub problem: String,
}

static SPEC: LazyLock<Schema> = LazyLock::new(|| {
    let mut roots = Job::crd().spec.versions.into_iter().filter_map(|it| it.schema?.open_api_v3_schema);
    roots.find_map(|root| root.properties?.remove("spec")).unwrap_or_default()
});

pub fn check(spec: &Value) -> Vec<Fault> {
    let mut faults = Faults::default();
    faults.value(&SPEC, spec, "spec");
    faults.0
}

#[derive(Default)]
struct Faults(Vec<Fault>);

impl Faults {
    fn add(&mut self, field: &str, problem: impl Into<String>) {
        self.0.push(Fault { field: field.to_owned(), problem: problem.into() });
    }

    fn value(&mut self, schema: &Schema, value: &Value, field: &str) {
        let is_either = schema.x_kubernetes_int_or_string == Some(true);
        let type_ = schema.type_.as_deref().unwrap_or_default();
        match value {
            Value::Object(entries) if type_ == "object" => self.object(schema, entries, field),
            Value::Array(items) if type_ == "array" => self.list(schema, items, field),
            Value::String(text) if type_ == "string" || is_either => self.text(schema, text, field),
            Value::Number(number) if (type_ == "integer" || is_either) && !number.is_f64() => {
                let limits = (schema.minimum, schema.maximum);
                self.within(field, number.as_f64().unwrap_or_default(), limits, ("must be", ""));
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
        self.size(field, entries.len(), (schema.min_properties, schema.max_properties), " keys");
        let has_default = |name: &str| {
            schema.properties.as_ref().is_some_and(|it| it.get(name).is_some_and(|it| it.default.is_some()))
        };
        for name in schema.required.iter().flatten() {
            if entries.get(name).is_none_or(Value::is_null) && !has_default(name) {
                self.add(&format!("{field}.{name}"), "is required");
            }
        }
        for (name, value) in entries {
            let field = format!("{field}.{name}");
            match (schema.properties.as_ref().and_then(|it| it.get(name)), &schema.additional_properties) {
                // The API server drops a null.
                (Some(_), _) if value.is_null() => {}
                (Some(schema), _) => self.value(schema, value, &field),
                (None, Some(JSONSchemaPropsOrBool::Schema(schema))) => self.value(schema, value, &field),
                (None, _) => {
                    self.add(&field, unknown(name, schema.properties.iter().flat_map(|it| it.keys())))
                }
            }
        }
    }

    fn list(&mut self, schema: &Schema, items: &[Value], field: &str) {
        self.size(field, items.len(), (schema.min_items, schema.max_items), " items");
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
        self.size(field, text.chars().count(), (schema.min_length, schema.max_length), " characters");
        let choices: Vec<_> = schema.enum_.iter().flatten().filter_map(|it| it.0.as_str()).collect();
        if !choices.is_empty() && !choices.contains(&text) {
            self.add(field, format!("must be one of {}", choices.join(", ")));
        }
        if let Some(pattern) = &schema.pattern
            && Regex::new(pattern).is_ok_and(|it| !it.is_match(text))
        {
            match crd::expectation(pattern) {
                Some(words) => self.add(field, format!("must be {words}")),
                None => self.add(field, format!("must match {pattern}")),
            }
        }
    }

    fn size(&mut self, field: &str, size: usize, (least, most): (Option<i64>, Option<i64>), unit: &str) {
        let limits = (least.map(|it| it as f64), most.map(|it| it as f64));
        self.within(field, size as f64, limits, ("must have", unit));
    }

    fn within(
        &mut self,
        field: &str,
        number: f64,
        (least, most): (Option<f64>, Option<f64>),
        (verb, unit): (&str, &str),
    ) {
        if let Some(least) = least.filter(|&least| number < least) {
            self.add(field, format!("{verb} at least {least}{unit}"));
        } else if let Some(most) = most.filter(|&most| number > most) {
            self.add(field, format!("{verb} at most {most}{unit}"));
        }
    }
}

/// The complaint about a field that is none of the `known`.
pub fn unknown(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let distance = |other: &str| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    match known.into_iter().min_by_key(|it| distance(it.as_ref())).filter(|it| distance(it.as_ref()) <= 2) {
        Some(near) => format!("unknown field; did you mean {}?", near.as_ref()),
        None => "unknown field".to_owned(),
    }
}
