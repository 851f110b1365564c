//! Bad input: what the API server refuses at apply, and what gets past it.

use drover_lab::{Lab, eventually};
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, PATIENCE};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_bad_object_is_refused_at_apply_with_its_field_named() {
    let cluster = Cluster::start(Lab::simulated(0)).await;
    let job = || Manifest::service("bad", 1);
    let top = |patch: &str| job().job(patch).to_string();
    let group = |patch: &str| job().job("spec: {count: null}").group(patch).to_string();
    let ports = |list: &str| group(&format!("{{services: null, ports: [{list}]}}"));
    let groups = |names: Vec<String>| {
        let template = json!({"spec": {"containers": [{"name": "main", "image": "example.test/app:1"}]}});
        let all: Vec<Value> = names.iter().map(|name| json!({"name": name, "template": template})).collect();
        top(&json!({"spec": {"count": null, "groups": all}}).to_string())
    };
    let many_groups = |count: u16| groups((0..count).map(|n| format!("g{n}")).collect());
    let many_ports = |count: u16| {
        ports(&(1..=count).map(|n| format!("{{name: p{n}, to: {n}}}")).collect::<Vec<_>>().join(", "))
    };
    let object = |kind: &str, spec: &str| {
        format!("apiVersion: drover.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: bad}}\nspec: {{{spec}}}")
    };
    let node = |spec: &str| object("Node", spec);
    let registration = |spec: &str| object("ServiceRegistration", spec);

    let bad = [
        (top("spec: {count: -1}"), "spec.count"),
        (top("spec: {count: 10001}"), "spec.count"),
        (top("spec: {cuont: 1}"), "spec.cuont"),
        (top("spec: {type: Cron}"), "spec.type"),
        (top("spec: {count: null, groups: []}"), "spec.groups"),
        (top("spec: null"), "spec: Required"),
        (job().group("count: 2").to_string(), "spec.count"),
        (groups(vec!["twin".to_owned(); 2]), "spec.groups[1]"),
        (many_groups(33), "spec.groups"),
        (group("count: -1"), "spec.groups[0].count"),
        (group("count: 10001"), "spec.groups[0].count"),
        (group("name: Not_A_Label"), "spec.groups[0].name"),
        (group(&format!("name: {}", "x".repeat(64))), "spec.groups[0].name"),
        (group("services: [{name: web, port: nowhere}]"), "spec.groups[0].services"),
        (group("services: [{name: web, port: http, container: nobody}]"), "spec.groups[0].services"),
        (group("services: [{name: web, port: http}, {name: web, port: http}]"), "services[1]"),
        (group("update: {minHealthyTime: 1d}"), "must be a duration such as 500ms"),
        (group("update: {minHealthyTime: soon}"), "update.minHealthyTime"),
        (top("spec: {type: Batch, periodic: {crons: ['4 * *']}}"), "must be a cron line"),
        (group("files: [{name: a, path: etc/a, template: a}]"), "must be the absolute path"),
        (group("constraints: [{attribute: rack, value: a}]"), "must be an attribute"),
        (group("update: {maxParallel: -1}"), "update.maxParallel"),
        (group("update: {maxParallel: 70000}"), "update.maxParallel"),
        (group("disconnect: {replace: false, lostAfter: 1m}"), "disconnect.lostAfter"),
        (ports("{name: a, to: 1}, {name: a, to: 2}"), "spec.groups[0].ports[1]"),
        (ports("{name: a, static: 80}, {name: b, static: 80}"), "spec.groups[0].ports"),
        (ports("{name: a, to: 80}, {name: b, to: 80}"), "spec.groups[0].ports"),
        (ports("{name: a}"), "ports[0]"),
        (ports("{name: a, to: 0}"), "ports[0].to"),
        (ports("{name: a, static: 65536}"), "ports[0].static"),
        (ports("{name: a, static: 80, dynamic: true}"), "ports[0].dynamic"),
        (ports("{name: a, to: 80, protocol: ICMP}"), "ports[0].protocol"),
        (many_ports(33), "spec.groups[0].ports"),
        (job().pod("containers: []").to_string(), "template.spec.containers"),
        (job().container("imagee: x").to_string(), "containers[0].imagee"),
        (job().container("resources: {requests: {cpu: lots}}").to_string(), "requests.cpu"),
        (node("reservedPorts: 9000-8000"), "spec.reservedPorts"),
        (node("reservedPorts: 1-65536"), "spec.reservedPorts"),
        (node("reservedPorts: ssh"), "spec.reservedPorts"),
        (node("eligable: false"), "spec.eligable"),
        (registration("service: db, address: db.example.test, port: 1"), "spec.address"),
        (registration("service: db, address: 192.0.2.7, port: 0"), "spec.port"),
    ];
    let mut missed = Vec::new();
    for (manifest, field) in bad {
        let args = ["apply", "--dry-run=server", "--filename=-"];
        match cluster.kubectl_with_stdin(&args, &manifest).await.map_err(|error| format!("{error:#}")) {
            Err(complaint) if complaint.contains("should match") && field != "requests.cpu" => {
                missed.push(format!("a regular expression is quoted: {complaint}"));
            }
            Err(complaint) if complaint.contains(field) => {}
            outcome => missed.push(format!("{field} in {manifest}: {outcome:?}")),
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));

    let at_the_limits = [
        top("spec: {count: 10000}"),
        many_groups(32),
        many_ports(32),
        ports("{name: a, static: 53}, {name: b, static: 53, protocol: UDP}"),
        node("reservedPorts: '0-20000,32000-65535'"),
        registration("service: db, address: '2001:db8::7', port: 65535"),
    ];
    for manifest in at_the_limits {
        cluster.submit(manifest).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_object_that_cannot_be_decoded_stalls_nothing_else() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let first = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("old", 1)).await;
    let old = cluster.until_rolled_out("old").await;

    // As if another release, with another schema, had stored them.
    let loosen = |selectable| {
        json!([
            {"op": "replace", "path": "/spec/versions/0/selectableFields", "value": [{"jsonPath": selectable}]},
            {
                "op": "replace",
                "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec",
                "value": {
                    "type": "object",
                    "properties": {"nomadName": {"type": "string", "maxLength": 512}},
                    "x-kubernetes-preserve-unknown-fields": true,
                },
            },
        ])
    };
    for plural in ["jobs", "nodes", "serviceregistrations"] {
        let loosen = loosen(if plural == "nodes" { ".status.unreachable" } else { ".spec.nomadName" });
        cluster.ctl(&format!("patch crd/{plural}.drover.dev --type=json --patch={loosen}")).await;
    }
    for (kind, name, spec) in [
        ("Job", "old", "groups: 7"),
        ("Node", "n2", "reservedPorts: [what]"),
        ("ServiceRegistration", "odd", "port: many"),
    ] {
        let manifest = format!(
            "apiVersion: drover.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}"
        );
        eventually("the object is stored", PATIENCE, async || cluster.apply(&manifest).await).await;
    }
    cluster.ctl("wait --for=condition=Stalled djob/old --timeout=60s").await;
    cluster.submit(Manifest::service("web", 2)).await;
    cluster.until_rolled_out("web").await;

    // The first replica met them in a watch. This one meets them in a list.
    first.terminate().await;
    let second = cluster.controller("b", &[]).await;
    cluster.ctl("scale djob/web --replicas=3").await;
    assert_eq!(cluster.until_rolled_out("web").await.len(), 3);
    cluster.falls_silent(&second, 3).await;
    assert_eq!(cluster.table("sreg -o name --selector=drover.dev/service=old").await.len(), 1);
    cluster.ctl("get sreg/odd dnode/n2").await;

    cluster.submit(Manifest::service("old", 1)).await;
    assert_eq!(cluster.until_rolled_out("old").await[0].metadata.uid, old[0].metadata.uid);
}
