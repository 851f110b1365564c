//! Builds a Job manifest, so that a scenario shows only the fields that matter to it.

use std::fmt;

use serde_json::{Value, json};

/// A Job with one group, `app`, that registers a service of the Job's name on pod port 8080.
#[derive(Clone)]
pub struct Manifest(Value);

impl Manifest {
    pub fn service(name: &str, count: u16) -> Self {
        let container = json!({
            "name": "main",
            "image": "example.test/app:1",
            "resources": {"requests": {"cpu": "100m", "memory": "32Mi"}},
        });
        let group = json!({
            "name": "app",
            "ports": [{"name": "http", "to": 8080}],
            "services": [{"name": name, "port": "http"}],
            "update": {"minHealthyTime": "1s"},
            "template": {"spec": {"containers": [container]}},
        });
        Self(json!({
            "apiVersion": "drover.dev/v1alpha1",
            "kind": "Job",
            "metadata": {"name": name},
            "spec": {"count": count, "groups": [group]},
        }))
    }

    /// Merges YAML into the whole manifest, as a JSON merge patch: `null` removes, and lists are replaced.
    pub fn job(self, patch: &str) -> Self {
        self.merge("", patch)
    }

    pub fn group(self, patch: &str) -> Self {
        self.merge("/spec/groups/0", patch)
    }

    pub fn pod(self, patch: &str) -> Self {
        self.merge("/spec/groups/0/template/spec", patch)
    }

    pub fn container(self, patch: &str) -> Self {
        self.merge("/spec/groups/0/template/spec/containers/0", patch)
    }

    fn merge(mut self, pointer: &str, patch: &str) -> Self {
        let patch = serde_saphyr::from_str(patch).expect("the patch should be YAML");
        merge(self.0.pointer_mut(pointer).expect("the part should exist"), patch);
        self
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
            target.retain(|_, value| !value.is_null());
        }
        (target, patch) => *target = patch,
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
