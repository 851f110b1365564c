//! Builders for tests of the planners, so that each test shows only what matters to it.

use std::time::Duration;

use drover_api::Job;
use k8s_openapi::api::core::v1 as core;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// By way of JSON, as kubectl does it. A YAML reader for each Kubernetes type would also be slow to compile.
pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    let json: Value = serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"));
    serde_json::from_value(json).unwrap_or_else(|error| panic!("{error}: {text}"))
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// `base` with the YAML merged into the part at `pointer`. Maps are merged, and all else replaced.
fn merged<T: DeserializeOwned>(mut base: Value, pointer: &str, patch: &str) -> T {
    fn merge(target: &mut Value, patch: Value) {
        match (target, patch) {
            (Value::Object(target), Value::Object(patch)) => {
                patch
                    .into_iter()
                    .for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
            }
            (target, patch) => *target = patch,
        }
    }
    merge(base.pointer_mut(pointer).unwrap(), yaml(patch));
    serde_json::from_value(base).unwrap()
}

/// A Job with one group, `app`, of one container that asks for 100m, and a service of the Job's name.
pub fn job(name: &str, count: u16, group: &str) -> Job {
    let container = json!({"name": "main", "image": "v1", "resources": {"requests": {"cpu": "100m"}}});
    let base = json!({
        "apiVersion": "drover.dev/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default", "uid": format!("{name}-uid"), "generation": 1},
        "spec": {"count": count, "groups": [{
            "name": "app",
            "ports": [{"name": "http", "to": 8080}],
            "services": [{"name": name, "port": "http"}],
            "template": {"spec": {"containers": [container]}},
        }]},
        "status": {},
    });
    merged(base, "/spec/groups/0", group)
}

/// A Ready Kubernetes node with 4 CPUs and 8 GiB.
pub fn machine(name: &str, patch: &str) -> core::Node {
    let base = json!({
        "metadata": {"name": name, "uid": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {
            "allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        },
    });
    merged(base, "", patch)
}
