//! A Nomad user's day, with job files and the command line alone: on real nodes, under the chart's RBAC and
//! fence, and with a client on every node.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use anyhow::{Result, ensure};
use drover::api::NodePhase;
use drover_lab::{Image, Lab, Release, checkout, eventually, secs};
use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use crate::{
    commands::Ran,
    harness::{Cluster, PATIENCE, ROOT},
    invariants::{History, node_of},
};

/// The exit codes of `drover job run`.
const HEALTHY: i32 = 0;
const FAILED: i32 = 3;
const AWAITS_PROMOTION: i32 = 6;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn no_request_fails_and_no_data_is_lost_in_a_nomad_users_day() -> Result<()> {
    let binary = checkout::static_binary().await?;
    let cluster = Cluster::bare(Lab::real(3).kube_proxy()).await;
    cluster.release().import(&binary).await;
    cluster.import(Image::busybox("busybox:1.37")).await;
    cluster.release().install().await?;
    for node in cluster.nodes() {
        cluster.until_node_is(node.name(), NodePhase::Ready).await;
    }
    tokio::select! {
        Err(broken) = watch_invariants(&cluster) => panic!("{broken:#}"),
        () = day(&cluster) => {}
    }

    for (node, answers) in answers(&cluster).await {
        // The client may start before its node's kube-proxy has heard of the Service.
        let counted: Vec<_> = answers.iter().skip_while(|answer| !answer.starts_with("shop ")).collect();
        let failed: Vec<_> = counted
            .iter()
            .filter(|answer| !["shop 1", "shop 2", "shop 3"].contains(&answer.as_str()))
            .collect();
        println!("{node}: {} of {} requests failed", failed.len(), counted.len());
        assert!(
            failed.is_empty() && counted.len() >= 100,
            "on {node}, of {} requests: {failed:?}",
            counted.len()
        );
    }
    assert_eq!(cluster.forbidden_to(Release::USER), [""; 0]);
    Ok(())
}

async fn day(cluster: &Cluster) {
    let me = cluster.admin();
    let (shop, ledger) =
        tokio::join!(run(cluster, "shop", &["release=1"]), run(cluster, "ledger", &["release=1"]));
    shop.exits(HEALTHY);
    ledger.exits(HEALTHY);
    cluster.ctl("wait --for=create service/shop --timeout=60s").await;
    let address = cluster.ctl("get service/shop -o jsonpath={.spec.clusterIP}:{.spec.ports[0].port}").await;
    run(cluster, "client", &[&format!("address={address}")]).await.exits(HEALTHY);
    until_every_client_sees(cluster, &["shop 1"]).await;

    // An update.
    let (shop, ledger) =
        tokio::join!(run(cluster, "shop", &["release=2"]), run(cluster, "ledger", &["release=2"]));
    shop.exits(HEALTHY);
    ledger.exits(HEALTHY);
    until_every_client_sees(cluster, &["shop 2"]).await;
    me.until_prints("alloc logs --job ledger", &["starts: 1 2"]).await;

    // A canary.
    run(cluster, "shop", &["release=3", "canary=1"]).await.exits(AWAITS_PROMOTION);
    until_every_client_sees(cluster, &["shop 2", "shop 3"]).await;
    me.run("job status my_shop").await.exits(0).prints(&["canary"]);
    me.run("job promote my_shop").await.exits(HEALTHY);
    until_every_client_sees(cluster, &["shop 3"]).await;

    // A version that crashes and is reverted, and its log.
    let crashed = run(cluster, "shop", &["release=crashing"]).await;
    assert!(crashed.exits(FAILED).to_string().contains("container server exited with code 7"), "{crashed}");
    let kept =
        eventually("the failed pod is kept", PATIENCE, async || cluster.kept_pods("my-shop").await.pop())
            .await
            .name_any();

    // A version that fails its check and stays, and more instances all the same.
    let sick = run(cluster, "shop", &["release=sick", "canary=1"]).await;
    assert!(sick.exits(FAILED).to_string().contains("statuscode: 404"), "{sick}");
    eventually("an Event has the check's answer", PATIENCE, async || {
        let events = cluster.ctl("get events --field-selector=reason=DeploymentFailed").await;
        ensure!(events.contains("statuscode: 404"), "{events}");
        Ok(())
    })
    .await;
    me.run("alloc status --failed my_shop").await.exits(0).prints(&["statuscode: 404"]);
    me.run("job scale my_shop 5").await.exits(HEALTHY);
    assert_eq!(cluster.job("my-shop").await.unwrap().status.unwrap().ready, 5);
    me.run("job status my_shop").await.exits(0).prints(&["statuscode: 404"]);
    me.run("job revert my_shop 3").await.exits(HEALTHY);
    me.run(&format!("alloc logs {kept}")).await.exits(0).prints(&["cannot open <orders> & <stock>"]);

    drain(cluster).await;
    until_every_client_sees(cluster, &["shop 3"]).await;
}

/// Drains the ledger's node. The shop moves, and the ledger waits for its node.
async fn drain(cluster: &Cluster) {
    let me = cluster.admin();
    let home = node_of(&cluster.pods("ledger").await[0]).to_owned();
    let shop_instances_there = async || {
        let running = cluster.node(&home).running().await;
        running.iter().filter(|pod| pod.name.starts_with("my-shop-")).count()
    };
    assert!(shop_instances_there().await > 0);
    me.run(&format!("node drain {home} --ignore-system --detach")).await.exits(0);
    eventually("the shop has left", cluster.patience(), async || shop_instances_there().await == 0).await;
    me.run(&format!("node drain {home} --force")).await.exits(0);
    cluster.until_job_says("ledger", "WaitingForNode", &["/var/lib/ledger", &home]).await;
    me.run(&format!("node drain {home} --disable")).await.exits(0);
    me.until_prints("alloc logs --job ledger", &["starts: 1 2 2"]).await;
}

async fn run(cluster: &Cluster, job: &str, variables: &[&str]) -> Ran {
    let file = format!("{ROOT}/tests/scenarios/day/{job}.nomad.hcl");
    let mut args = vec!["job", "run", &file];
    args.extend(variables.iter().flat_map(|variable| ["--var", variable]));
    cluster.admin().run_with(&args, "").await
}

/// What the client on each node has been answered, in order.
async fn answers(cluster: &Cluster) -> Vec<(String, Vec<String>)> {
    let mut answers = Vec::new();
    for pod in cluster.pods("client").await {
        let log = cluster.ctl(&format!("logs {}", pod.name_any())).await;
        answers.push((node_of(&pod).to_owned(), log.lines().map(str::to_owned).collect()));
    }
    assert_eq!(answers.len(), 3);
    answers
}

async fn until_every_client_sees(cluster: &Cluster, pages: &[&str]) {
    eventually(&format!("every client is answered {pages:?}"), PATIENCE, async || {
        for (node, answers) in answers(cluster).await {
            let latest: BTreeSet<_> = answers.iter().rev().take(15).map(String::as_str).collect();
            ensure!(latest.iter().eq(pages.iter()), "on {node}: {latest:?}");
        }
        Ok(())
    })
    .await;
}

/// Ends only when one is broken.
async fn watch_invariants(cluster: &Cluster) -> Result<Infallible> {
    let (start, mut history) = (Instant::now(), History::new(secs(1)));
    loop {
        let began = start.elapsed();
        let snapshot = cluster.snapshot().await?;
        history.observe(snapshot, began, start.elapsed())?;
        sleep(Duration::from_millis(700)).await;
    }
}
