//! Pods for the tests of the views.

use drover_api::labels;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

/// The pod `JOB-INDEX` of group `app`, with the main task `main` and the init task `setup`.
pub fn pod(job: &str, index: u16, id: &str, node: &str, phase: &str) -> Pod {
    let instance = json!({"group": "app", "index": index, "attempt": 0, "template": "t",
        "ports": {"http": {"to": 80, "host": 20001, "protocol": "TCP"}}});
    let owner = json!({"apiVersion": "drover.dev/v1alpha1", "kind": "Job", "name": job, "uid": job, "controller": true});
    let status = |name, state| json!({"name": name, "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let pod = json!({
        "metadata": {
            "name": format!("{job}-{index}"),
            "namespace": "shop",
            "uid": id,
            "labels": {labels::JOB: job},
            "annotations": {labels::INSTANCE: instance.to_string()},
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": node,
            "initContainers": [{"name": "setup", "image": "tool:1"}],
            "containers": [{
                "name": "main",
                "image": "app:1",
                "env": [{"name": "NOMAD_ALLOC_ID", "value": id}],
                "resources": {"requests": {"cpu": "100m", "memory": "32Mi"}},
            }],
        },
        "status": {
            "phase": phase,
            "hostIP": "10.0.0.1",
            "podIP": "10.1.0.1",
            "conditions": [{"type": "ContainersReady", "status": "True"}],
            "initContainerStatuses": [status("setup", json!({"terminated": {"exitCode": 0}}))],
            "containerStatuses": [status("main", json!({"running": {}}))],
        },
    });
    serde_json::from_value(pod).unwrap()
}
