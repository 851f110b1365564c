//! Many clients, and clients that vanish.

use std::{net::SocketAddr, time::Instant};

use drover_lab::{Lab, eventually, secs};

use super::{ANONYMOUS, Api, Exchange};
use crate::harness::{Cluster, Controller, PATIENCE};

const WEB: &str = "/v1/service/web";
const CROWD: u32 = 1000;
const BLOCKED: &str = "drover_nomad_api_blocked_queries";
const CONNECTIONS: &str = "drover_nomad_api_connections";
/// The controller's own sockets and tasks come and go with its watches.
const JITTER: f64 = 8.0;

/// The process's sockets and tasks.
async fn footprint(cluster: &Cluster, controller: &Controller) -> [f64; 2] {
    [controller.usage().sockets as f64, cluster.metric(controller, "drover_tasks").await.unwrap()]
}

async fn crowd(api: Api<'_>, path: &str) -> Vec<Exchange> {
    let mut clients = Vec::new();
    for _ in 0..CROWD {
        clients.push(api.send(path).await);
    }
    clients
}

#[tokio::test]
async fn a_thousand_blocked_queries_are_held_and_woken_and_leave_nothing_behind() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let replica = cluster.replica("a", &["--nomad-api-token-ttl=10m"]).await;
    cluster.ctl("create serviceaccount reader").await;
    cluster
        .ctl("create clusterrolebinding reader --clusterrole=cluster-admin --serviceaccount=default:reader")
        .await;
    let token = cluster.ctl("create token reader").await;
    let api = replica.api.with_token(token.trim());
    cluster.register("default/w1", "web", "").await;
    let index = api.until_lists(WEB, &["default.w1"]).await.index();
    cluster.falls_silent(&replica, 0).await;
    let (start, memory) = (footprint(&cluster, &replica).await, replica.usage().rss_bytes);

    let clients = crowd(api, &format!("{WEB}?index={index}")).await;
    cluster.until_metric_is(&replica, BLOCKED, CROWD).await;
    let memory = replica.usage().rss_bytes.saturating_sub(memory);
    let changed = Instant::now();
    cluster.ctl("delete sreg w1").await;
    for client in clients {
        let reply = client.reply().await.unwrap();
        assert!(reply.status == 200 && reply.index() > index && reply.body == "[]", "{reply:?}");
    }
    println!("held in {} MiB; all answered {:?} after kubectl began", memory >> 20, changed.elapsed());
    assert_eq!(cluster.metric(&replica, "drover_nomad_api_reviews_total").await, Some(2.0));

    let index = api.get(WEB).await.index();
    let clients = (
        crowd(api, &format!("{WEB}?index={index}")).await,
        crowd(api, "/v1/event/stream?topic=Service").await,
    );
    cluster.until_metric_is(&replica, BLOCKED, CROWD).await;
    eventually("the crowd shows in sockets and tasks", PATIENCE, async || {
        footprint(&cluster, &replica).await.iter().all(|&count| count > f64::from(2 * CROWD))
    })
    .await;
    drop(clients);
    cluster.until_metric_is(&replica, CONNECTIONS, 0).await;
    cluster.until_metric_is(&replica, BLOCKED, 0).await;
    let end = eventually("sockets and tasks return to the start", PATIENCE, async || {
        let now = footprint(&cluster, &replica).await;
        anyhow::ensure!(
            now[0] <= start[0] + JITTER && now[1] <= start[1] + JITTER,
            "{start:?} became {now:?}"
        );
        Ok(now)
    })
    .await;
    println!("sockets and tasks: {start:?} at the start, {end:?} at the end");
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn a_client_whose_host_dies_without_a_word_is_let_go() {
    let cluster = Cluster::start(Lab::simulated(0).isolated()).await;
    let address: SocketAddr = "198.18.200.1:4646".parse().unwrap();
    let controller = cluster.controller("a", &[&format!("--nomad-api-listen={address}"), ANONYMOUS]).await;
    let api = Api { lab: &cluster, address, token: "" };
    let index = api.get(WEB).await.index();
    let _clients =
        (api.send(&format!("{WEB}?index={index}&wait=10m")).await, api.send("/v1/event/stream").await);
    cluster.until_metric_is(&controller, CONNECTIONS, 2).await;

    // Both ends have this address, so from now on neither hears the other.
    let mut cut = cluster.command(cluster.tools().path("ip"));
    cut.args(["route", "add", "blackhole", &address.ip().to_string(), "table", "local"]);
    cluster.output(cut).await.unwrap();
    let is_empty = async || cluster.metric(&controller, CONNECTIONS).await == Some(0.0);
    eventually("both connections are closed", secs(120), is_empty).await;
}
