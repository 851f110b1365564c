//! The work that every contender is given: one instance of a shell script that reports to the beacons.

use drover_lab::{Image, Node};
use serde_json::{Value, json};

use super::beacons::Beacons;

const HTTP_PORT: u16 = 8080;

#[derive(Clone)]
pub struct Task {
    pub job: String,
    /// Where it runs by preference.
    pub home: Node,
    /// Drover starts no spare for a single instance unless it is asked to.
    pub wants_spares: bool,
    /// The name under which it is registered.
    pub service: Option<String>,
}

impl Task {
    pub fn new(job: &str, home: &Node) -> Self {
        Self { job: job.to_owned(), home: home.clone(), wants_spares: false, service: None }
    }

    pub fn with_spares(self) -> Self {
        Self { wants_spares: true, ..self }
    }

    pub fn serving(self, service: &str) -> Self {
        Self { service: Some(service.to_owned()), ..self }
    }

    /// The pod of a service also serves a page, for the requests that are sent to it.
    pub fn pod_spec(&self) -> Value {
        let mut script = Beacons::script(&self.job);
        if self.service.is_some() {
            script = format!("echo up >/tmp/index.html; busybox httpd -p {HTTP_PORT} -h /tmp; {script}");
        }
        json!({
            // As process 1, the shell ignores SIGTERM.
            "terminationGracePeriodSeconds": 1,
            "containers": [{
                "name": "task",
                "image": Image::BUSYBOX,
                "command": ["busybox", "sh", "-c", script],
                "resources": {"requests": {"cpu": "20m", "memory": "16Mi"}},
            }],
        })
    }

    pub fn drover_job(&self) -> Value {
        let mut group = json!({"name": "app", "template": {"spec": self.pod_spec()}});
        if self.wants_spares {
            group["disconnect"] = json!({"spares": true});
        }
        if let Some(service) = &self.service {
            group["ports"] = json!([{"name": "http", "to": HTTP_PORT}]);
            group["services"] = json!([{"name": service, "port": "http"}]);
        }
        json!({
            "apiVersion": "drover.dev/v1alpha1",
            "kind": "Job",
            "metadata": {"name": self.job},
            "spec": {
                "affinities": [{"attribute": "node.unique.name", "value": self.home.name(), "weight": 100}],
                "groups": [group],
            },
        })
    }
}
