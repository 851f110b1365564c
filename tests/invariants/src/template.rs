//! Says whether a pod was made from a group's template.

use std::collections::BTreeMap;

use drover_api::{Group, JobSpec, quantity::Amount};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The template hash, worked out from its description in the stored format.
pub fn hash(spec: &JobSpec, group: &Group) -> String {
    let ports: BTreeMap<_, _> = group.ports.iter().map(|port| (&port.name, port)).collect();
    let mut parts = vec![json!(group.template), json!(ports)];
    let checked = group.services.iter().filter(|service| !service.checks.is_empty());
    let checks: BTreeMap<_, _> = checked.map(|service| (&service.name, &service.checks)).collect();
    let has_more = !group.tasks.is_empty()
        || !group.host_volumes.is_empty()
        || !checks.is_empty()
        || group.node_hostname;
    if !spec.meta.is_empty() || !group.files.is_empty() || has_more {
        parts.push(json!(spec.meta));
    }
    if !group.files.is_empty() || has_more {
        let mut files = group.files.clone();
        files.iter_mut().for_each(|file| file.debounce = None);
        parts.push(json!(files));
    }
    if has_more {
        parts.extend([
            json!(group.tasks),
            json!(group.host_volumes),
            json!(checks),
            json!(group.node_hostname),
        ]);
    }
    let mut whole = Value::Array(parts);
    whole.sort_all_objects();
    let text = whole.to_string();
    let digest = Sha256::new().chain_update((text.len() as u64).to_be_bytes()).chain_update(text).finalize();
    digest[..5].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What a template says that each of its pods must say too. Drover and the API server may add to it.
pub struct Expected(Value);

impl Expected {
    pub fn of(group: &Group) -> Self {
        let mut template = group.template.clone();
        template.metadata.labels.retain(|key, _| !key.starts_with("drover.dev/"));
        template.metadata.annotations.retain(|key, _| !key.starts_with("drover.dev/"));
        // A pin to the node that Drover chose may take the place of the template's own choice.
        template.spec.node_name = None;
        if let Some(affinity) = template.spec.affinity.as_mut().and_then(|all| all.node_affinity.as_mut()) {
            affinity.required_during_scheduling_ignored_during_execution = None;
        }
        Self(json!(template))
    }

    /// The path of something that the pod lacks.
    pub fn missing_from(&self, pod: &Pod) -> Option<String> {
        let metadata = json!({"labels": pod.metadata.labels, "annotations": pod.metadata.annotations});
        missing(&self.0["metadata"], &metadata).or_else(|| missing(&self.0["spec"], &json!(pod.spec)))
    }
}

fn missing(wanted: &Value, actual: &Value) -> Option<String> {
    let is_present = match wanted {
        Value::Null => true,
        Value::Object(fields) => {
            // Drover turns the name of a group's port into its number in a probe.
            let mut fields = fields.iter().filter(|(key, value)| !(*key == "port" && value.is_string()));
            return fields.find_map(|(key, value)| Some(format!(".{key}{}", missing(value, &actual[key])?)));
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            let candidates = actual.as_array().map(Vec::as_slice).unwrap_or_default();
            let is_found =
                |item: &Value| candidates.iter().any(|candidate| missing(item, candidate).is_none());
            let position = items.iter().position(|item| !is_found(item))?;
            let detail = missing(&items[position], &actual[position]).unwrap_or_default();
            return Some(format!("[{position}]{detail}"));
        }
        // The API server writes quantities in its own way, and leaves out zero values or gives them defaults.
        Value::String(text) => text.is_empty() || wanted == actual || is_same_amount(text, actual),
        _ if actual.is_null() => *wanted == json!(false) || *wanted == json!(0),
        _ => wanted == actual,
    };
    (!is_present).then(String::new)
}

fn is_same_amount(text: &str, actual: &Value) -> bool {
    let amount = |text: &str| text.parse::<Amount>().ok();
    amount(text).is_some() && amount(text) == actual.as_str().and_then(amount)
}
