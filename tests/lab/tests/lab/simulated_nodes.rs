//! Simulated nodes behave as kubelets do, in health and under faults.

use drover_lab::{Lab, NodeSpec, Result, eventually, holds, secs};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use serde_json::{Value, json};

#[tokio::test]
async fn simulated_nodes_run_pods_and_suffer_faults() -> Result<()> {
    let small = NodeSpec::new("small").allocatable("cpu", "500m");
    let lab = Lab::simulated(2).node(small).lease_seconds(1).start().await?;
    pods_follow_their_images(&lab).await;
    a_full_node_refuses_pods(&lab).await;
    a_cut_node_runs_on_unheard(&lab).await;
    a_reboot_restarts_containers(&lab).await;
    nodes_ride_out_an_outage(&lab).await;
    Ok(())
}

async fn pods_follow_their_images(lab: &Lab) {
    for image in ["web", "never-ready", "crash-loop", "missing"] {
        create(lab, image, "n1", "Always", json!({"image": image})).await;
    }
    create(lab, "done", "n1", "Never", json!({"image": "exit-0"})).await;
    create(lab, "failed", "n1", "Never", json!({"image": "exit-3"})).await;
    shows(lab, "web", "/containerStatuses/0/ready", true).await;
    shows(lab, "never-ready", "/containerStatuses/0/ready", false).await;
    shows(lab, "missing", "/containerStatuses/0/state/waiting/reason", "ImagePullBackOff").await;
    shows(lab, "done", "/phase", "Succeeded").await;
    shows(lab, "failed", "/containerStatuses/0/state/terminated/exitCode", 3).await;
    shows(lab, "crash-loop", "/containerStatuses/0/restartCount", 2).await;
    lab.pod("default", "never-ready").evict();
    shows(lab, "never-ready", "/reason", "Evicted").await;
    lab.kubectl(&["delete", "pod", "crash-loop", "missing", "--timeout=30s"]).await.unwrap();

    let mark = lab.mark();
    holds("the nodes are at rest", secs(1), async || lab.writes_by("lab:kubelet", mark).is_empty()).await;
}

async fn a_full_node_refuses_pods(lab: &Lab) {
    let hungry = json!({"image": "web", "resources": {"requests": {"cpu": "300m"}}});
    let listening = json!({"image": "web", "ports": [{"containerPort": 80, "hostPort": 8080}]});
    for (name, container, reason) in [("cpu", hungry, "OutOfcpu"), ("port", listening, "NodePorts")] {
        create(lab, name, "small", "Always", container.clone()).await;
        shows(lab, name, "/phase", "Running").await;
        create(lab, &format!("{name}-too"), "small", "Always", container).await;
        shows(lab, &format!("{name}-too"), "/reason", reason).await;
    }
}

async fn a_cut_node_runs_on_unheard(lab: &Lab) {
    let node = lab.node("n2");
    create(lab, "ghost", "n2", "Always", json!({"image": "web"})).await;
    shows(lab, "ghost", "/phase", "Running").await;

    node.cut_from_api_server().await;
    let last = renewal(lab, "n2").await;
    lab.kubectl(&["delete", "pod", "ghost", "--force"]).await.unwrap();
    assert_eq!(lab.accepts(node.kubelet_address()).await, Some(true));
    node.cut().await;
    assert_eq!(lab.accepts(node.kubelet_address()).await, None);
    assert_eq!(renewal(lab, "n2").await, last);
    assert_eq!(node.running().await[0].name, "ghost");

    node.set_clock_offset(-3600);
    node.heal().await;
    eventually("the ghost ends", secs(10), async || node.running().await.is_empty()).await;
    eventually("the Lease is an hour behind", secs(10), async || renewal(lab, "n2").await < last).await;
}

async fn a_reboot_restarts_containers(lab: &Lab) {
    let node = lab.node("n1");
    node.kill().await;
    assert_eq!(node.running().await, []);
    assert_eq!(lab.accepts(node.kubelet_address()).await, None);
    node.restart().await;
    shows(lab, "web", "/containerStatuses/0/restartCount", 1).await;
    assert_eq!(lab.accepts(node.kubelet_address()).await, Some(true));
}

async fn nodes_ride_out_an_outage(lab: &Lab) {
    lab.stop_api_server();
    lab.pod("default", "web").stop_container("main", 9);
    lab.start_api_server().await;
    let back = Timestamp::now();
    shows(lab, "web", "/containerStatuses/0/lastState/terminated/exitCode", 9).await;
    eventually("the node renews", secs(10), async || renewal(lab, "n1").await > back).await;
}

async fn create(lab: &Lab, name: &str, node: &str, restart_policy: &str, mut container: Value) {
    container["name"] = "main".into();
    let spec = json!({"nodeName": node, "restartPolicy": restart_policy, "containers": [container]});
    let pod = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    Api::<Pod>::default_namespaced(lab.client()).create(&Default::default(), &pod).await.unwrap();
}

/// Waits until a field of a pod's status has a value.
async fn shows(lab: &Lab, pod: &str, pointer: &str, value: impl Into<Value>) {
    let (pods, value) = (Api::<Pod>::default_namespaced(lab.client()), value.into());
    eventually(&format!("{pod} has {pointer} = {value}"), secs(30), async || {
        let status = json!(pods.get(pod).await?.status);
        anyhow::ensure!(status.pointer(pointer) == Some(&value), "{status}");
        Ok(())
    })
    .await;
}

async fn renewal(lab: &Lab, node: &str) -> Timestamp {
    let lease = Api::<Lease>::namespaced(lab.client(), "kube-node-lease").get(node).await.unwrap();
    lease.spec.unwrap().renew_time.unwrap().0
}
