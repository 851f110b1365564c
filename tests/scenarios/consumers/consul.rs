//! The Consul mirror.

use anyhow::{Result, ensure};
use drover_lab::{Lab, Requests, eventually, holds, secs};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    consul_agent::{Consul, RULES},
    registration,
};
use crate::harness::{Cluster, Controller, DROVER, Manifest, PATIENCE};

const WRITES: &str = "drover_consul_writes_total";

fn with<'a>(access: &'a [String], more: &[&'a str]) -> Vec<&'a str> {
    let common = ["--consul-namespaces=default", "--consul-interval=1s"];
    access.iter().map(String::as_str).chain(common).chain(more.iter().copied()).collect()
}

async fn is_refused(cluster: &Cluster, controller: &Controller) -> bool {
    cluster.metric(controller, &format!("{WRITES}{{result=\"refused\"")).await > Some(0.0)
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn two_clusters_and_entries_made_by_hand_share_a_consul_and_nothing_is_written_at_rest() -> Result<()> {
    let (east, west) =
        tokio::join!(Cluster::start(Lab::simulated(1).isolated()), Cluster::start(Lab::simulated(1)));
    let consul = Consul::start(&east).await?;
    let (near, far) = (consul.flags(consul.https), consul.flags(east.publish(consul.https)));
    let by_hand = async |node: &str, id: &str, port: u16| {
        let service = json!({"ID": id, "Service": "web", "Port": port});
        let entry =
            json!({"Node": node, "Address": "198.18.200.2", "NodeMeta": {"by": "hand"}, "Service": service});
        consul.call("PUT /v1/catalog/register", &entry).await
    };
    by_hand("legacy", "default.w", 1).await?;
    by_hand("drover-east", "squatter", 2).await?;
    let (legacy, squatter) = ("legacy default.w:1 null", "drover-east squatter:2 null");

    // Both have a registration of the same name. West takes the default identity.
    let a = east.leader("east", &with(&near, &["--consul-cluster=east"])).await;
    let b = west.leader("west", &with(&far, &[])).await;
    for cluster in [&east, &west] {
        cluster.register("default/w", "web", "tags: [v1, v1, a], meta: {ok: '1', not.ok: '2'}").await;
        cluster.register("kube-public/private", "web", "").await;
    }
    let uid = west.ctl("get namespace kube-system -o jsonpath={.metadata.uid}").await;
    let (of_east, of_west) =
        ("drover-east default.w:80 passing", &*format!("drover-{uid} default.w:80 passing"));
    consul.until_holds("web", &[legacy, squatter, of_east, of_west]).await;
    let node = consul.call("GET /v1/catalog/node/drover-east", &Value::Null).await?;
    let ours = &node["Services"]["default.w"];
    let seen = json!([ours["Address"], ours["Tags"], ours["Meta"]["ok"], ours["Meta"]["drover-cluster"]]);
    assert_eq!(seen, json!(["198.18.200.1", ["v1", "v1", "a"], "1", "east"]));

    // The squatter has no address of its own, and so is reached at its node's.
    let address_and_meta = async |node: &str| {
        let held = consul.call(&format!("GET /v1/catalog/node/{node}"), &Value::Null).await.unwrap();
        json!([held["Node"]["Address"], held["Node"]["Meta"]])
    };
    let as_made = json!(["198.18.200.2", {"by": "hand"}]);
    assert_eq!(address_and_meta("drover-east").await, as_made);
    assert_eq!(
        address_and_meta(&format!("drover-{uid}")).await,
        json!(["drover.invalid", {"drover-cluster": uid, "external-source": "drover"}])
    );

    let at_rest = async || {
        let written = async || {
            (consul.log_length().await.unwrap(), east.metric(&a, WRITES).await, west.metric(&b, WRITES).await)
        };
        east.until_metric_is(&a, "drover_consul_pending", 0).await;
        west.until_metric_is(&b, "drover_consul_pending", 0).await;
        let before = written().await;
        holds("nothing is written", secs(4), async || {
            let now = written().await;
            ensure!(now == before, "{before:?} became {now:?}");
            Ok(())
        })
        .await;
    };
    at_rest().await;

    by_hand("drover-east", "default.w", 3).await?;
    consul.call("PUT /v1/catalog/deregister", &json!({"Node": format!("drover-{uid}")})).await?;
    consul.until_holds("web", &[legacy, squatter, of_east, of_west]).await;

    // A token that can only read shows as a failure.
    consul.grant("reader", &RULES.replace("write", "read")).await?;
    east.ctl("delete sreg w").await;
    east.until_metric_is(&a, "drover_consul_failing", 1).await;
    consul.grant("writer", RULES).await?;
    east.until_metric_is(&a, "drover_consul_failing", 0).await;
    consul.until_holds("web", &[legacy, squatter, of_west]).await;
    at_rest().await;
    consul.until_holds("web", &[legacy, squatter, of_west]).await;
    assert_eq!(address_and_meta("drover-east").await, as_made);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn the_leader_mirrors_health_and_neither_a_refusal_nor_an_outage_of_consul_delays_anything()
-> Result<()> {
    let cluster = Cluster::start(Lab::simulated(2).isolated()).await;
    let mut consul = Consul::start(&cluster).await?;
    let access = consul.flags(consul.https);
    let flags = with(&access, &["--consul-cluster=c"]);
    let a = cluster.leader("a", &flags).await;
    let b = cluster.controller("b", &flags).await;
    cluster.submit(registration("default/a", "forbidden", "") + &registration("default/d", "db", "")).await;
    cluster.submit(Manifest::service("web", 1)).await;
    let pod = cluster.until_rolled_out("web").await[0].name_any();
    let web = format!(
        "drover-c default.{}:8080",
        cluster
            .settle()
            .await
            .registrations
            .iter()
            .find(|registration| registration.spec.service == "web")
            .unwrap()
            .name_any()
    );
    consul.until_holds("web", &[&format!("{web} passing")]).await;
    cluster.pod("default", &pod).set_ready(false);
    consul.until_holds("web", &[&format!("{web} critical")]).await;
    cluster.pod("default", &pod).set_ready(true);
    eventually("the refusal is counted", PATIENCE, async || is_refused(&cluster, &a).await).await;

    // Consul hangs. Pods are placed and registered all the same.
    consul.process.as_ref().unwrap().pause();
    cluster.ctl("scale djob/web --replicas=3").await;
    cluster.until_rolled_out("web").await;
    cluster.settle().await;
    cluster.until_metric_is(&a, "drover_consul_failing", 1).await;

    // It comes back empty, and with another token.
    consul.restart().await?;
    let db = ["drover-c default.d:80 passing"];
    consul.until_holds("db", &db).await;
    eventually("web is back", PATIENCE, async || {
        consul.instances("web").await.is_ok_and(|instances| instances.len() == 3)
    })
    .await;
    cluster.until_metric_is(&a, "drover_consul_failing", 0).await;
    assert_eq!(cluster.metric(&b, WRITES).await, Some(0.0), "the standby wrote");

    // With the Lease free, a replica that cannot list the registrations takes nothing for gone.
    b.kill();
    assert!(a.terminate().await.success());
    let gateway = cluster.gateway("c").await;
    let listing = gateway.refuse(Requests::reads().path("serviceregistrations"), 500);
    let _c = cluster.run("c", DROVER, &gateway, &[&["controller"], &flags[..]].concat());
    cluster.ctl("delete sreg d").await;
    holds("the entry stays", secs(3), async || {
        consul.instances("db").await.is_ok_and(|instances| instances == db)
    })
    .await;
    listing.lift();
    consul.until_holds("db", &[]).await;
    assert_eq!(consul.instances("web").await?.len(), 3);
    Ok(())
}
