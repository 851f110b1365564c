//! `drover controller` as a process: its start, its endpoints, its logs and its end.

use std::{fs, time::Instant};

use drover_lab::{Gateway, Identity, Lab, eventually, secs};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use serde_json::Value;

use crate::harness::{Cluster, DROVER, Manifest, PATIENCE, ROOT};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_warm_standby_takes_over_when_the_leader_is_stopped() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    // With a Lease this long, only its release can explain a prompt hand-over.
    let flags = ["--lease-duration=60s", "--lease-namespace=kube-public", "--lease-name=herd"];
    let a = cluster.leader("a", &flags).await;
    let b = cluster.controller("b", &[&flags[..], &["--log-format=json"]].concat()).await;
    let holder = async || {
        let lease = Api::<Lease>::namespaced(cluster.client(), "kube-public").get("herd").await.ok()?;
        lease.spec?.holder_identity
    };
    cluster.submit(Manifest::service("web", 2)).await;
    cluster.until_rolled_out("web").await;
    let before = cluster.settle().await;

    for replica in [&a, &b] {
        for path in ["/healthz", "/readyz", "/metrics"] {
            assert_eq!(cluster.get(replica.address, path).await.unwrap().status, 200, "{path}");
        }
        let knows_nodes =
            async || cluster.metric(replica, "drover_nodes{phase=\"Ready\"}").await == Some(2.0);
        eventually("the replica knows the nodes", PATIENCE, knows_nodes).await;
    }
    assert_eq!(cluster.metric(&b, "drover_leader").await, Some(0.0));
    assert!(cluster.metric(&a, "drover_writes_total").await > Some(0.0));
    let metrics = cluster.get(a.address, "/metrics").await.unwrap().body;
    assert!(!metrics.contains("\"web") && !metrics.contains("\"n1"), "labels name objects: {metrics}");
    let writes = cluster.writes_by(b.gateway.user(), Default::default());
    assert!(writes.is_empty(), "the standby wrote {writes:#?}");
    assert!(holder().await.is_some_and(|holder| holder.starts_with('a')));

    let (mark, stopped) = (cluster.mark(), Instant::now());
    assert!(a.terminate().await.success());
    eventually("b holds the Lease", PATIENCE, async || {
        holder().await.is_some_and(|holder| holder.starts_with('b'))
    })
    .await;
    assert!(stopped.elapsed() < secs(10), "the hand-over took {:?}", stopped.elapsed());
    cluster.until_leading(&b).await;
    cluster.stays_as(&before, secs(3)).await;
    let mut writes = cluster.writes_by(b.gateway.user(), mark);
    writes.retain(|write| write.resource != "leases");
    assert!(writes.is_empty(), "a new leader found work in a settled cluster: {writes:#?}");
    cluster.ctl("scale djob/web --replicas=3").await;
    assert_eq!(cluster.until_rolled_out("web").await.len(), 3);
    assert!(b.terminate().await.success());

    let (text, json) = (a.log(), b.log());
    assert!(text.contains("INFO") && !text.contains('\x1b') && !text.contains("ERROR"), "{text}");
    assert!(!json.is_empty());
    for line in json.lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_mistake_at_the_first_start_gets_one_clear_line() {
    let cluster = Cluster::bare(Lab::simulated(0)).await;
    let fails = async |name: &str, gateway: &Gateway, flags: &[&str], words: &str| {
        let process = cluster.run(name, DROVER, gateway, &[&["controller"], flags].concat());
        let code = process.wait(PATIENCE).await.code();
        let log = process.log();
        assert!(code.is_some_and(|code| code != 0), "{name} ended with {code:?}: {log}");
        assert!(log.lines().count() == 1 && log.contains(words), "{name} printed: {log}");
    };
    let admin = cluster.gateway("admin").await;
    let file = |name: &str| cluster.dir().join(name).display().to_string();
    fs::write(file("garbled"), "clusters: [\n  - what: {\n").unwrap();
    fs::write(file("empty"), "").unwrap();

    fails("no-crds", &admin, &[], "drover crds").await;
    for name in ["absent", "garbled", "empty"] {
        fails(name, &admin, &["--kubeconfig", &file(name)], "kubeconfig").await;
    }
    fails("no-context", &admin, &["--context", "elsewhere"], "elsewhere").await;
    fails("node-ports", &admin, &["--dynamic-ports=20000-32000"], "--node-port-range").await;
    fails("other-node-ports", &admin, &["--node-port-range=25000-26000"], "overlaps").await;
    fails("no-rights", &cluster.gateway(Identity::User("nobody")).await, &[], "forbidden").await;

    cluster.ctl(&format!("apply -f {ROOT}/crds")).await;
    let older = r#"--patch=[{"op":"remove","path":"/spec/versions/0/selectableFields"}]"#;
    cluster.ctl(&format!("patch crd/jobs.drover.dev --type=json {older}")).await;
    cluster.until_established().await;
    fails("old-crds", &admin, &[], "older than this controller").await;
}
