//! An operator's day with `status`, `node`, `service` and `alloc`, on simulated nodes.

use drover::api::NodePhase;
use drover_lab::{Lab, NodeSpec, eventually, secs};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::connecting;
use crate::{
    harness::{
        Cluster, Manifest, PATIENCE, ROOT,
        user::{homes, uids},
    },
    invariants::node_of,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_operator_looks_around_drains_a_node_and_declares_one_dead() {
    let cluster = Cluster::bare(Lab::simulated(3).lease_seconds(16)).await;
    connecting::before_the_install(&cluster).await;
    cluster.run_kubectl(&["apply", "-f", &format!("{ROOT}/crds")]).await;
    let me = cluster.admin();
    me.until_prints("status", &["Leader none found", "Nodes none", "Jobs none"]).await;

    cluster.node("n2").set_clock_offset(-3600);
    let leader = cluster.leader("a", &["--lease-namespace=kube-public", "--lease-name=herd"]).await;
    let tagged = r#"services: [{name: web, port: http, tags: ["v1", "\e[2J"]}]"#;
    cluster.submit(Manifest::service("web", 3).group(tagged)).await;
    assert_eq!(homes(&cluster.until_rolled_out("web").await), ["n1", "n2", "n3"]);
    me.until_prints("status", &["Leader a (Lease kube-public/herd", "3 Ready", "1 passing"]).await;
    connecting::as_other_users(&cluster).await;
    connecting::through_a_proxy(&cluster).await;
    connecting::with_a_credential_plugin(&cluster).await;

    look_around(&cluster).await;
    stop_an_allocation(&cluster).await;
    drain(&cluster).await;
    declare_a_live_node_dead(&cluster).await;
    lose_a_node(&cluster).await;

    assert!(leader.terminate().await.success());
    me.until_prints("status --lease-name herd", &["Leader none", "may be out of date"]).await;
}

async fn look_around(cluster: &Cluster) {
    let me = cluster.admin();
    eventually("n2 has renewed its lease by a slow clock", PATIENCE, async || {
        let claimed = cluster.ctl("get lease n2 -n kube-node-lease -o jsonpath={.spec.renewTime}").await;
        let claimed: k8s_openapi::jiff::Timestamp = claimed.trim().parse().unwrap();
        k8s_openapi::jiff::Timestamp::now().duration_since(claimed).as_secs() > 3000
    })
    .await;
    let nodes = me.json("node status").await;
    assert_eq!((&nodes[1]["name"], &nodes[1]["phase"]), (&json!("n2"), &json!("Ready")));
    assert!(nodes[1]["lastHeartbeat"]["ageSeconds"].as_i64().unwrap() < 600, "{nodes}");
    me.run("node status n1").await.exits(0).prints(&["s ago", "cpu 100m", "web app n1 Running"]);
    me.run("node status n11").await.fails(&["no node \"n11\"", "did you mean n1"]);
    me.run("node drain ../pods").await.fails(&["no node"]);

    let unwell = cluster.pods("web").await[0].name_any();
    cluster.pod("default", &unwell).set_ready(false);
    me.until_prints("service info web", &["Critical", "Passing", &unwell, "v1,\\u{1b}[2J"]).await;
    me.until_prints("status", &["1 degraded", "default web 2/3", "default web Reconciling"]).await;
    cluster.pod("default", &unwell).set_ready(true);
    me.until_prints("service list -A", &["default web 3/3 web"]).await;
    me.run("service info wbe").await.fails(&["no service \"wbe\"", "did you mean web?"]);
    assert_eq!(me.json("service list -n kube-public").await, json!([]));

    for read in
        ["status", "node status", "node status n1", "service list", "service info web", "alloc status"]
    {
        let yaml = me.run(&format!("{read} -o yaml")).await;
        let value: Value = serde_saphyr::from_str(&yaml.exits(0).stdout).unwrap();
        assert_eq!(value.is_array(), me.json(read).await.is_array(), "{yaml}");
        assert!(!(yaml.stdout + &me.run(read).await.exits(0).stdout).contains('\x1b'), "{read}");
    }
    me.on_terminal("$DROVER service list").await.prints(&["\x1b[32m3/3", "\\u{1b}[2J"]);
    assert!(!me.on_terminal("NO_COLOR=1 $DROVER service list").await.exits(0).stdout.contains('\x1b'));
}

async fn stop_an_allocation(cluster: &Cluster) {
    let me = cluster.admin();
    let before = cluster.until_rolled_out("web").await;
    let registered = &me.json("service info web").await[0];
    let (id, pod) = (registered["allocId"].as_str().unwrap(), registered["pod"].as_str().unwrap());
    for name in [&id[..8], pod] {
        // A simulated kubelet has no figures, which must not hold up the rest.
        let shown = me.json(&format!("alloc status {name} --request-timeout 4")).await;
        assert_eq!((&shown["name"], &shown["id"]), (&json!(pod), &json!(id)));
        assert!(shown["usageError"].as_str().unwrap().contains("node n"), "{shown}");
    }

    cluster.run_foreign_pod("bystander", "n1", "").await;
    cluster.ctl("label pod bystander drover.dev/job=other").await;
    me.run("alloc stop bystander").await.fails(&["does not belong to a Drover Job"]);
    cluster.ctl("delete pod bystander --wait=false").await;
    cluster.submit(Manifest::service("idle", 0).job(&format!("metadata: {{name: '{}'}}", &id[..4]))).await;
    me.run(&format!("alloc stop {}", &id[..4])).await.fails(&["has no allocations"]);
    me.run("alloc stop web").await.fails(&["fits 3 allocations"]);
    let mut old = uids(&before);
    for target in [&id[..8], "web.app[1] --no-shutdown-delay"] {
        me.run(&format!("alloc stop {target}")).await.exits(0);
        eventually("just that pod is replaced", PATIENCE, async || {
            let after = cluster.until_rolled_out("web").await;
            after.iter().all(|instance| instance.name_any() != pod)
                && old.intersection(&uids(&after)).count() == 2
        })
        .await;
        old = uids(&cluster.until_rolled_out("web").await);
    }
}

async fn drain(cluster: &Cluster) {
    let me = cluster.admin();
    let pods = cluster.until_rolled_out("web").await;
    let node = node_of(&pods[0]);
    let others: Vec<_> = ["n1", "n2", "n3"].into_iter().filter(|other| *other != node).collect();
    for other in &others {
        me.run(&format!("node eligibility {other} --disable")).await.exits(0);
    }
    me.run(&format!("node drain {node} --deadline 2h --detach")).await.exits(0);
    me.until_prints("status", &["Draining", "Ineligible", "Unplaceable"]).await;
    me.until_prints(&format!("node status {node}"), &["Draining: Pods yet to leave"]).await;
    let blocked = me.on_terminal(&format!("$DROVER node drain {node} --timeout 1s")).await;
    blocked.exits(4).prints(&["deadline of 2h", "is held up: Unplaceable", "A\x1b[J", "Stopped waiting"]);

    // The pod cannot leave before the drain has shown it, since only then does it get somewhere to go.
    let script = format!(
        "($DROVER node drain {node}; echo exit $?) | while read -r line; do echo \"$line\"; \
         case $line in *held*) $DROVER node eligibility {} --enable;; esac; done",
        others[0]
    );
    let drained = me.shell(&script).await;
    drained.prints(&[&format!("default/{} has left", pods[0].name_any()), "is drained", "exit 0"]);
    assert!(!drained.stdout.contains('\x1b'), "{drained}");
    assert!(!homes(&cluster.until_rolled_out("web").await).contains(&node));
    me.run(&format!("node drain {node} --force --ignore-system")).await.exits(0).prints(&["deadline of 0s"]);
    me.run(&format!("node drain {node} --disable")).await.exits(0);
    me.run(&format!("node eligibility {} --enable", others[1])).await.exits(0);
    let nodes = me.json("node status").await;
    assert!(nodes.as_array().unwrap().iter().all(|node| node["scheduling"] == "Eligible"), "{nodes}");
}

async fn declare_a_live_node_dead(cluster: &Cluster) {
    // No load on the machine can make this node late. It renews when it is healed.
    let node = cluster.add_node(NodeSpec::new("slow").lease_seconds(1200)).await;
    cluster.until_node_is("slow", NodePhase::Ready).await;
    let me = cluster.admin();
    let renews = async {
        loop {
            node.cut_from_api_server().await;
            node.heal().await;
            tokio::time::sleep(secs(2)).await;
        }
    };
    let ran = tokio::select! { ran = me.run("node down slow") => ran, never = renews => never };
    node.heal().await;
    ran.exits(3).prints(&["lapses at its next heartbeat", "has lapsed"]);
    cluster.until_node_is("slow", NodePhase::Ready).await;
}

async fn lose_a_node(cluster: &Cluster) {
    let me = cluster.admin();
    let victim = cluster.until_rolled_out("web").await.remove(0);
    let (pod, node) = (victim.name_any(), node_of(&victim));
    cluster.ctl("cordon n1 n2 n3").await;
    cluster.node(node).kill().await;
    cluster.until_node_is(node, NodePhase::Down).await;
    me.run("status").await.exits(0).prints(&[
        "3 Ready, 1 Down",
        &format!("{node} Down"),
        "lease",
        "Cordoned",
    ]);
    let is_down = format!("node {node} is Down");
    me.run(&format!("alloc status {pod}")).await.exits(0).prints(&["Lost", &is_down]);
    me.run(&format!("alloc logs {pod}")).await.fails(&[&is_down]);
    me.run(&format!("alloc exec {pod} true")).await.fails(&[&is_down]);
    me.run(&format!("node down {node}")).await.exits(0).prints(&["confirmed dead"]);
    assert_eq!(me.json(&format!("node status {node}")).await["confirmedDead"], true);
}
