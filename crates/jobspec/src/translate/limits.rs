//! The last check of a translated Job: against the bounds and patterns of the definition itself, and by the
//! controller's own reading of it. Neither is restated here, so neither can drift.

use std::{collections::BTreeMap, sync::LazyLock};

use drover_api::{Job, crd};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube_core::CustomResourceExt;
use regex::Regex;
use serde_json::Value;

use super::report::Report;
use crate::source::Span;

/// etcd takes 1.5 MiB, and the status and the field managers need their share.
const LARGEST_JOB: usize = 1 << 20;

static SPEC: LazyLock<Option<JSONSchemaProps>> =
    LazyLock::new(|| Job::crd().spec.versions.pop()?.schema?.open_api_v3_schema?.properties?.remove("spec"));

/// `groups` has the span of each of the Job's groups.
pub fn check(report: &Report, job: &Job, whole: &Span, groups: &[Span]) {
    let value = serde_json::to_value(job).unwrap_or_default();
    let mut problems = Vec::new();
    if let Some(schema) = &*SPEC {
        check_value(&value["spec"], schema, "spec", &mut Patterns::new(), &mut problems);
    }
    if value.to_string().len() > LARGEST_JOB {
        problems.push("the Job is over 1 MiB".to_owned());
    }
    if problems.is_empty()
        && let Err(error) = (report.options.check)(&job.spec)
    {
        problems.push(error.to_string());
    }
    for problem in problems {
        let position = problem
            .strip_prefix("spec.groups[")
            .and_then(|rest| rest.split_once(']')?.0.parse::<usize>().ok());
        let span = position.and_then(|position| groups.get(position)).unwrap_or(whole);
        report.refuse(
            span,
            format!("the Job would be refused: {problem}"),
            "change what that field is made from",
        );
    }
}

/// Those compiled so far.
type Patterns = BTreeMap<String, Option<Regex>>;

fn check_value(
    value: &Value,
    schema: &JSONSchemaProps,
    path: &str,
    patterns: &mut Patterns,
    problems: &mut Vec<String>,
) {
    let (size, most, unit) = match value {
        Value::String(text) => (text.chars().count(), schema.max_length, "characters"),
        Value::Array(items) => (items.len(), schema.max_items, "items"),
        Value::Object(fields) => (fields.len(), schema.max_properties, "keys"),
        _ => (0, None, ""),
    };
    if let Some(most) = most.filter(|&most| i64::try_from(size).is_ok_and(|size| size > most)) {
        problems.push(format!("{path} has {size} {unit}, and may have {most}"));
        return;
    }
    match value {
        Value::String(text) => {
            let pattern = schema.pattern.as_ref().and_then(|pattern| {
                patterns.entry(pattern.clone()).or_insert_with(|| Regex::new(pattern).ok()).as_ref()
            });
            if let Some(pattern) = pattern.filter(|pattern| !pattern.is_match(text)) {
                let words = crd::expectation(pattern.as_str()).unwrap_or(pattern.as_str());
                problems.push(format!("{path} must be {words}"));
            }
        }
        Value::Array(items) => {
            let Some(JSONSchemaPropsOrArray::Schema(schema)) = &schema.items else { return };
            for (position, item) in items.iter().enumerate() {
                check_value(item, schema, &format!("{path}[{position}]"), patterns, problems);
            }
        }
        Value::Object(fields) => {
            let others = match &schema.additional_properties {
                Some(JSONSchemaPropsOrBool::Schema(schema)) => Some(&**schema),
                _ => None,
            };
            for (key, field) in fields {
                if let Some(schema) =
                    schema.properties.as_ref().and_then(|properties| properties.get(key)).or(others)
                {
                    check_value(field, schema, &format!("{path}.{key}"), patterns, problems);
                }
            }
        }
        _ => {}
    }
}
