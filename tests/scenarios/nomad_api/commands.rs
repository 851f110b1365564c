//! The operations that came with Nomad's API, through `drover` itself.

use drover_lab::Lab;

use crate::harness::{Cluster, Manifest};

#[tokio::test]
async fn variables_deployments_and_launches_have_commands_of_their_own() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let (_leader, me) = (cluster.leader("a", &[]).await, cluster.admin());

    me.run("var put apps/shop colour=red").await.exits(0);
    me.run("var put apps/shop colour=blue").await.exits(1);
    me.run("var put -force apps/shop colour=green").await.exits(0);
    me.run("var get -item colour apps/shop").await.prints(&["green"]);
    me.run("var list -namespace * apps").await.prints(&["apps/shop"]);
    me.run("var purge -check-index 1 apps/shop").await.exits(1);
    me.run("var purge apps/shop").await.exits(0);
    me.run("var get apps/shop").await.exits(1);

    let web =
        |image: &str| Manifest::service("web", 1).group("update: {canary: 1}").container(image).to_string();
    let create = ["job", "run", "-check-index", "0", "-"];
    me.run_with(&create, &web("image: example.test/app:1")).await.exits(0);
    me.run_with(&create, &web("image: example.test/app:2")).await.exits(1);
    me.run_with(&["job", "run", "-detach", "-"], &web("image: example.test/app:2")).await.exits(0);
    cluster.until_job_is("web", "AwaitingPromotion").await;
    me.run("deployment fail web").await.exits(0);
    me.until_prints("deployment list", &["web", "Failed"]).await;
    me.run("job inspect -version 1 web").await.prints(&["example.test/app:1"]);

    let nightly = Manifest::service("nightly", 1).group("{services: null, update: null}");
    cluster.submit(nightly.job("spec: {type: Batch, periodic: {crons: ['0 3 29 2 *']}}")).await;
    for runs in 1..=2 {
        me.run("job periodic force -detach nightly").await.exits(0);
        assert_eq!(cluster.ctl("get djob -o name").await.matches("nightly-").count(), runs);
    }
}
