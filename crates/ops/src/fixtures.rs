//! Pods, nodes and an API server for the tests.

use std::time::Duration;

use drover_api::{Node, labels};
use drover_testkit::yaml;
use http::{Uri, header::DATE};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::Session;

/// A session with a server whose clock stands in 2001, and which answers each URI with this YAML as JSON.
pub async fn session_with(answer: fn(&str) -> &'static str) -> Session {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = axum::Router::new().fallback(move |uri: Uri| async move {
        let body: serde_json::Value = yaml(answer(uri.to_string().trim_end_matches('?')));
        ([(DATE, "Sun, 09 Sep 2001 01:46:40 GMT")], body.to_string())
    });
    tokio::spawn(async { axum::serve(listener, server).await });
    Session::new(kube::Config::new(url.parse().unwrap()), Duration::from_secs(60), |_| {}).unwrap()
}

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

/// The Node `n1` at generation 2, with these fields in its spec and status, and one condition.
pub fn node(spec: &str, status: &str, condition: &str) -> Node {
    let condition = format!("{{lastTransitionTime: '1970-01-01T00:00:00Z', {condition}}}");
    yaml(&format!(
        "{{metadata: {{name: n1, generation: 2}}, spec: {{{spec}}}, status: {{conditions: [{condition}], {status}}}}}"
    ))
}
