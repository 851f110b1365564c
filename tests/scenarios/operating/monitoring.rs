//! A cluster's bad day, as Prometheus, the dashboard, Argo CD and a script that watches see it.

use std::{fs, net::SocketAddr, time::Instant};

use anyhow::Result;
use axum::{Router, routing::get};
use drover::api::NodePhase;
use drover_lab::{Lab, Process, Requests, eventually};
use tokio::net::TcpListener;

use super::{argo::until_health, each, prometheus::Prometheus, shipped, text};
use crate::{
    harness::{Cluster, DROVER, Manifest, PATIENCE, ROOT},
    invariants::node_of,
};

const JOBS: &str = "namespaces/default/jobs";
const REGISTRATIONS: &str = "namespaces/default/serviceregistrations";

#[tokio::test]
async fn each_fault_shows_in_the_metrics_the_alerts_the_health_checks_and_a_watch() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(4).lease_seconds(8)).await;
    let [a, b, ailing] = [(); 3].map(|()| cluster.free_address());
    let prometheus = Prometheus::start(&cluster, &[("lab", a), ("lab", b), ("ailing", ailing)]).await?;
    prometheus.until(r#"ALERTS{alertname="DroverAbsent"}"#).await;

    cluster.submit(Manifest::service("web", 4)).await;
    // With one on each node, the loss of any node leaves an instance with no place to go.
    cluster.submit(Manifest::service("edge", 4).group("ports: [{name: http, static: 8443}]")).await;
    register(&cluster, "disk", "nodeName: n1").await;
    until_health(&cluster, &format!("{JOBS}/web"), "Progressing: Drover has not").await;
    until_health(&cluster, &format!("{REGISTRATIONS}/disk"), "Progressing").await;

    let gateway = cluster.gateway("drover").await;
    let start = |name, address: SocketAddr| {
        let args = ["controller", "--identity", name, "--listen", &address.to_string()];
        cluster.run(name, DROVER, &gateway, &args)
    };
    let _leader = start("a", a);
    until_health(&cluster, &format!("{JOBS}/web"), "Healthy: Running").await;
    until_health(&cluster, &format!("{REGISTRATIONS}/disk"), "Healthy").await;
    until_health(&cluster, "nodes/n1", "Healthy").await;
    prometheus.until_alerts("lab", &["NoStandby"]).await;
    let _standby = start("b", b);
    prometheus.until_alerts("lab", &[]).await;
    pretend_to_ail(ailing).await?;

    let (nodes, deployments) = (react(&cluster, "nodes"), react(&cluster, "deployments"));
    deployments_finish(&cluster, &deployments).await;
    let dead = a_node_dies(&cluster, &prometheus, &nodes).await;

    let survivors = Vec::from_iter(cluster.nodes().into_iter().filter(|node| node.name() != dead));
    for node in &survivors[..2] {
        node.cut_from_api_server().await;
    }
    prometheus.until(r#"ALERTS{alertname="DroverBrakeOn"}"#).await;
    until_health(&cluster, &format!("nodes/{}", survivors[0].name()), "Progressing").await;

    let _outage = gateway.refuse(Requests::all(), 503);
    for purpose in ["watch", "lease"] {
        prometheus.until(&format!(r#"ALERTS{{alertname="DroverApiErrors", purpose="{purpose}"}}"#)).await;
    }
    for name in ["DroverApiErrors", "DroverNoLeader", "DroverCacheStale"] {
        eventually(name, PATIENCE, async || {
            prometheus.alerts("lab").await.is_ok_and(|alerts| alerts.contains(name))
        })
        .await;
    }

    prometheus
        .until_alerts("ailing", &["NoStandby", "LeaderFlapping", "Fenced", "Backlog", "FailoverSlow"])
        .await;
    every_rule_has_alerted_and_every_panel_has_data(&prometheus).await?;
    assert_eq!(nodes.log(), format!("node {dead} is Down (HostUnreachable), and now cordoned\n"));
    assert_eq!(deployments.log().matches("default/web").count(), 2, "{}", deployments.log());
    Ok(())
}

async fn register(cluster: &Cluster, name: &str, tie: &str) {
    let head = "apiVersion: drover.dev/v1alpha1\nkind: ServiceRegistration";
    let spec = format!("service: {name}, address: 192.0.2.7, port: 1, {tie}");
    cluster.submit(format!("{head}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")).await;
}

fn react(cluster: &Cluster, to: &str) -> Process {
    let mut script = cluster.command(format!("{ROOT}/examples/react.sh"));
    let kubectl = cluster.tools().path("kubectl");
    let path = format!("{}:/usr/bin:/bin", kubectl.parent().unwrap_or(&kubectl).display());
    script.arg(to).env("PATH", path).env("KUBECONFIG", cluster.kubeconfig()).env("KUBERC", "off");
    cluster.spawn(&format!("react-to-{to}"), script)
}

async fn until_says(script: &Process, line: &str) {
    eventually(&format!("the script says: {line}"), PATIENCE, async || script.log().contains(line)).await;
}

async fn deployments_finish(cluster: &Cluster, script: &Process) {
    until_says(script, "job default/web, version 1: Successful").await;
    let update = "update: {canary: 1, maxParallel: 4}";
    cluster.submit(Manifest::service("web", 4).group(update).container("image: example.test/app:2")).await;
    until_health(cluster, &format!("{JOBS}/web"), "Suspended: AwaitingPromotion").await;
    assert!(!script.log().contains("version 2"), "{}", script.log());
    cluster.ctl("annotate djob/web drover.dev/promote=2").await;
    until_says(script, "job default/web, version 2: Successful").await;
    cluster.until_rolled_out("web").await;

    let bad = Manifest::service("bad", 1).container("image: example.test/never-ready:1");
    cluster.submit(bad.group("update: {healthyDeadline: 2s, progressDeadline: 3s}")).await;
    until_says(script, "job default/bad, version 1: Failed").await;
    until_health(cluster, &format!("{JOBS}/bad"), "Degraded: DeploymentFailed").await;
    cluster.edit("djob/bad", r#"{"spec": {"suspend": true}}"#).await;
    until_health(cluster, &format!("{JOBS}/bad"), "Suspended: Suspended").await;
}

/// Returns its name.
async fn a_node_dies(cluster: &Cluster, prometheus: &Prometheus<'_>, script: &Process) -> String {
    let pods = cluster.pods("web").await;
    let node = node_of(&pods[0]);
    let lost = pods.iter().filter(|pod| node_of(pod) == node).count();
    register(cluster, "disk", &format!("nodeName: {node}")).await;
    register(cluster, "stray", "podRef: {name: nobody}").await;
    cluster.node(node).kill().await;
    cluster.until_node_is(node, NodePhase::Down).await;

    prometheus.until(r#"ALERTS{alertname="DroverNodeDown", alertstate="firing"}"#).await;
    prometheus.until_alerts("lab", &["NodeDown", "InstancesMissing", "InstancesBlocked"]).await;
    prometheus.until(r#"drover_instances_blocked{reason="Unplaceable"} == 1"#).await;
    prometheus.until(r#"drover_heartbeat_age_seconds{phase="Down"} >= 3"#).await;
    let lab = |metric: &str, labels: &str| format!(r#"sum(drover_{metric}{{cluster="lab", {labels}}})"#);
    let collected = |reason| lab("registrations_collected_total", &format!("reason={reason:?}"));
    prometheus.until(&format!("{} == {}", collected("node_down"), lost + 1)).await;
    prometheus.until(&format!("{} == 1", collected("orphan"))).await;
    prometheus.until(&format!("{} >= 4", collected("pod_stopped"))).await;
    // Each is counted once, though two replicas saw it, and takes in the time that it took to notice.
    prometheus.until(&format!("{} == {lost}", lab("failover_duration_seconds_count", ""))).await;
    prometheus.until(&format!("{} > 0.6 * {lost}", lab("failover_duration_seconds_sum", ""))).await;

    until_health(cluster, &format!("nodes/{node}"), "Degraded: HostUnreachable").await;
    until_health(cluster, &format!("{REGISTRATIONS}/disk"), "Degraded").await;
    until_health(cluster, &format!("{JOBS}/edge"), "Progressing: Unplaceable").await;
    cluster.configure_node("ordered", "pool: new").await;
    until_health(cluster, "nodes/ordered", "Progressing: NotRegistered").await;
    until_says(script, &format!("node {node} is Down")).await;
    let cordoned = cluster.ctl("get nodes --field-selector spec.unschedulable=true -o name").await;
    assert_eq!(cordoned, format!("node/{node}\n"));
    node.to_owned()
}

/// Serves the metrics of a replica with the troubles that would take a lab minutes to bring about.
async fn pretend_to_ail(address: SocketAddr) -> Result<()> {
    let began = Instant::now();
    let metrics = async move || {
        let count = began.elapsed().as_secs();
        format!(
            "drover_leader 1\ndrover_queue_depth 3\ndrover_leader_terms_total {count}\n\
             drover_writes_total{{result=\"fenced\"}} {count}\n\
             drover_failover_duration_seconds_bucket{{le=\"60\"}} 0\n\
             drover_failover_duration_seconds_bucket{{le=\"90\"}} {count}\n\
             drover_failover_duration_seconds_bucket{{le=\"+Inf\"}} {count}\n"
        )
    };
    let server =
        axum::serve(TcpListener::bind(address).await?, Router::new().route("/metrics", get(metrics)));
    tokio::spawn(server.into_future());
    Ok(())
}

async fn every_rule_has_alerted_and_every_panel_has_data(prometheus: &Prometheus<'_>) -> Result<()> {
    let advice = fs::read_to_string(format!("{ROOT}/docs/troubleshoot.md"))?;
    for rule in each(&shipped("alerts.yaml")?, "/groups/0/rules") {
        let name = text(rule, "/alert");
        prometheus.until(&format!("count_over_time(ALERTS{{alertname={name:?}}}[1h])")).await;
        assert!(advice.contains(&format!("`{name}`")), "docs/troubleshoot.md says nothing of {name}");
        // The pretended replica must not stand in for a metric that Drover does not have.
        let words = text(rule, "/expr").split(|c: char| !c.is_alphanumeric() && c != '_');
        for metric in words.filter(|word| word.starts_with("drover_")) {
            prometheus.until(&format!(r#"{metric}{{cluster="lab"}}"#)).await;
        }
    }
    for query in each(&shipped("dashboard.json")?, "/panels").flat_map(|panel| each(panel, "/targets")) {
        let query = text(query, "/expr").replace("$cluster", "lab");
        let query = query.replace("$__rate_interval", "1h").replace("$__range", "1h");
        assert!(prometheus.until(&query).await.is_finite(), "{query}");
    }
    Ok(())
}
