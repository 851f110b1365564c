//! Tokens, anonymous access, and both through an outage.

use drover_lab::{Lab, eventually, holds, secs};
use tokio::time::timeout;

use super::{Exchange, registration};
use crate::harness::{Cluster, PATIENCE};

const WEB: &str = "/v1/service/web";

#[tokio::test]
async fn a_token_reads_what_rbac_lets_it_list_and_goes_on_doing_so_in_an_outage() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let flags = ["--nomad-api-anonymous=kube-public", "--nomad-api-token-ttl=1s", "--log-level=trace"];
    let replica = cluster.replica("a", &flags).await;
    let paths = ["default/w", "kube-public/w", "kube-system/w"];
    cluster.submit(paths.map(|path| registration(path, "web", "")).concat()).await;
    cluster.ctl("create serviceaccount reader").await;
    cluster.ctl("create role catalog --verb=list --resource=serviceregistrations.drover.dev").await;
    cluster.ctl("create rolebinding reader --role=catalog --serviceaccount=default:reader").await;
    let (token, unused) =
        (cluster.ctl("create token reader").await, cluster.ctl("create token reader").await);
    let (nobody, reader) = (replica.api, replica.api.with_token(token.trim()));
    let (stranger, forger) = (nobody.with_token(unused.trim()), nobody.with_token("forged"));

    let everywhere = format!("{WEB}?namespace=*");
    reader.until_lists(&everywhere, &["default.w", "kube-public.w"]).await;
    assert_eq!(nobody.get(&everywhere).await.each("ID"), ["kube-public.w"]);
    assert_eq!(forger.get(&format!("{WEB}?namespace=kube-public")).await.status, 200);
    for (api, path) in [
        (nobody, WEB),
        (nobody, "/v1/event/stream"),
        (forger, WEB),
        (forger, &everywhere),
        (reader, "/v1/services?namespace=kube-system"),
        (reader, "/v1/jobs"),
    ] {
        let reply = api.get(path).await;
        assert_eq!((reply.status, &*reply.body), (403, "Permission denied"), "{path}");
    }
    cluster.ctl("create role jobs --verb=list --resource=jobs.drover.dev").await;
    cluster.ctl("create rolebinding jobs --role=jobs --serviceaccount=default:reader").await;
    reader.until_lists("/v1/jobs", &[]).await;
    let bearer = ("Authorization", &*format!("Bearer {}", token.trim()));
    let exchange = Exchange::start(&cluster, nobody.address, "GET /v1/services", bearer, "").await;
    assert_eq!(exchange.unwrap().reply().await.unwrap().status, 200);
    let mut stream = reader.send("/v1/event/stream?namespace=*").await;
    stream.head().await.unwrap();
    assert_eq!(
        stream.events().await.1,
        ["ServiceRegistration default.w", "ServiceRegistration kube-public.w"]
    );

    // A review now takes 3 s to fail, which is longer than this client waits.
    replica.gateway.black_hole();
    holds("a known token is served promptly", secs(5), async || {
        let reply = timeout(secs(2), reader.get(&everywhere)).await;
        reply.is_ok_and(|reply| reply.each("ID") == ["default.w", "kube-public.w"])
    })
    .await;
    replica.gateway.heal();

    cluster.stop_api_server();
    holds("a known token is served", secs(2), async || reader.get(WEB).await.each("ID") == ["default.w"])
        .await;
    assert_eq!(reader.get(&everywhere).await.each("ID"), ["default.w", "kube-public.w"]);
    assert_eq!(stranger.get(WEB).await.status, 503);
    cluster.start_api_server().await;
    // A watch that lists again raises every index, which would end the query below too early.
    let later = registration("kube-public/later", "other", "");
    eventually("a registration is stored", PATIENCE, async || cluster.apply(&later).await).await;
    assert_eq!(stream.events().await.1, ["ServiceRegistration kube-public.later"]);
    let index = stranger.until_lists(WEB, &["default.w"]).await.index();

    // A revocation also stops what is already open.
    let held = reader.send(&format!("{WEB}?index={index}")).await;
    cluster.ctl("delete serviceaccount reader").await;
    eventually("the token is refused", PATIENCE, async || reader.get(WEB).await.status == 403).await;
    cluster.ctl("delete sreg w").await;
    assert_eq!(held.reply().await.unwrap().status, 403);
    while let Some(line) = stream.line().await.unwrap() {
        assert_eq!(line, "{}");
    }
    assert!(!replica.log().contains(token.trim()), "the token is in the log");
}
