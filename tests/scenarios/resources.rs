//! The three resources, as kubectl shows them.

use std::{fs, process::Command};

use drover_lab::Lab;

use crate::harness::{Cluster, DROVER, Manifest, ROOT};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_printed_definitions_apply_and_serve_kubectl() {
    let output = Command::new(DROVER).arg("crds").output().unwrap();
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    let files = fs::read_dir(format!("{ROOT}/crds")).unwrap();
    let stored: String =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap() + "---\n").collect();
    assert!(documents(&printed) == documents(&stored), "crds/ differs from `drover crds`");

    let cluster = Cluster::bare(Lab::simulated(2)).await;
    cluster.submit(&printed).await;
    cluster.until_established().await;
    cluster.submit(Manifest::service("web", 0)).await;
    assert_eq!(cluster.ctl("get djob/web -o jsonpath={.status.observedGeneration}").await, "-1");
    let _leader = cluster.leader("a", &[]).await;
    cluster.ctl("wait --for=condition=Ready dnode/n1 dnode/n2 --timeout=60s").await;
    cluster.ctl("scale djob/web --replicas=2").await;
    cluster.ctl("wait --for=condition=Ready djob/web --timeout=60s").await;
    cluster.ctl("wait --for=condition=Reconciling=False djob/web --timeout=60s").await;
    cluster.ctl("wait --for=condition=Stalled=False djob/web --timeout=60s").await;
    cluster.configure_node("n2", "eligible: false, datacenter: edge").await;
    cluster.settle().await;

    for (kind, header, row) in [
        ("djob", "NAME TYPE DESIRED READY UPDATED VERSION STATUS AGE", "web Service 2 2 2 1 Running"),
        ("dnode", "NAME PHASE ELIGIBLE DATACENTER REASON DRAINED AGE", "n1 Ready true dc1 LeaseRenewed"),
        ("sreg", "NAME SERVICE ADDRESS PORT HEALTH NODE AGE", " 8080 Passing n"),
    ] {
        let table = cluster.table(kind).await;
        assert!(table[0] == header && table[1].contains(row), "{table:#?}");
    }

    let pod = cluster.pods("web").await[0].metadata.name.clone().unwrap();
    for (query, count) in [
        ("drover", 5),
        ("djob --field-selector=spec.type=Service", 1),
        ("dnode --field-selector=status.phase=Ready", 2),
        ("dnode --field-selector=status.phase=Down", 0),
        ("dnode --field-selector=spec.eligible=true", 1),
        ("dnode --field-selector=spec.datacenter=edge", 1),
        ("sreg --field-selector=spec.service=web,status.health=Passing", 2),
        ("sreg --field-selector=spec.nodeName=n1", 1),
        (&format!("sreg --field-selector=spec.podRef.name={pod}"), 1),
        ("sreg -l drover.dev/service=web", 2),
        ("pods -l drover.dev/job=web,drover.dev/group=app,drover.dev/index=1", 1),
    ] {
        assert_eq!(cluster.table(&format!("{query} -o name")).await.len(), count, "{query}");
    }

    for (field, words) in [
        ("djob.spec.groups.ports.dynamic", "free port"),
        ("djob.spec.groups.template.spec", "containers"),
        ("dnode.spec.reservedPorts", "ranges"),
        ("sreg.spec.podRef", "pod"),
    ] {
        let text = cluster.ctl(&format!("explain {field}")).await;
        let description = text.split_once("DESCRIPTION:").map_or("", |(_, rest)| rest);
        assert!(description.contains(words), "{text}");
    }

    assert_eq!(cluster.until_event("web", "Running").await, "Normal");
    let description = cluster.ctl("describe djob/web").await;
    assert!(
        description.split_once("Events:").is_some_and(|(_, events)| events.contains("Running")),
        "{description}"
    );
}

fn documents(yaml: &str) -> Vec<serde_json::Value> {
    let parts = yaml.split("---\n").filter(|part| part.contains("apiVersion"));
    let mut all: Vec<serde_json::Value> = parts.map(|part| serde_saphyr::from_str(part).unwrap()).collect();
    all.sort_by_key(|object| object["metadata"]["name"].to_string());
    assert_eq!(all.len(), 3);
    all
}
