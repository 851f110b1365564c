//! What the Nomad API says, and how a query narrows it.

use drover_lab::Lab;
use serde_json::json;

use super::{ANONYMOUS, Exchange, registration};
use crate::harness::{Cluster, Manifest};

#[tokio::test]
async fn services_are_listed_filtered_chosen_and_paged_and_only_passing_ones_unless_asked() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let replica = cluster.replica("a", &[ANONYMOUS]).await;
    let api = replica.api;
    cluster.submit(Manifest::service("sick", 1).container("image: example.test/never-ready")).await;
    let registrations = [
        registration("default/w1", "web", "tags: [blue, x=1], datacenter: east"),
        registration("default/w2", "web", "tags: [green, x=1]"),
        registration("default/w3", "web", ""),
        registration("kube-public/w4", "web", ""),
    ];
    cluster.submit(registrations.concat()).await;
    let all = ["default.w1", "default.w2", "default.w3", "kube-public.w4"];
    let first = &api.until_lists("/v1/service/web?namespace=*", &all).await.json()[0];
    assert_eq!(
        json!([first["Address"], first["Port"], first["Datacenter"]]),
        json!(["198.18.200.1", 80, "east"])
    );

    cluster.ctl("wait --for=create sreg -l drover.dev/service=sick --timeout=60s").await;
    let sick = format!("default.{}", cluster.registrations("sick").await[0].metadata.name.as_ref().unwrap());
    let asked = api.until_lists("/v1/service/sick?passing=false", &[&sick]).await;
    assert_eq!([asked.each("Health"), asked.each("JobID")], [["Critical"], ["sick"]]);
    for path in
        ["/v1/service/sick", "/v1/service/none", "/v1/services?namespace=none", "/v1/services?prefix=x"]
    {
        assert_eq!(api.get(path).await.json(), json!([]), "{path}");
    }
    let web = json!({"ServiceName": "web", "Tags": ["blue", "green", "x=1"]});
    let list = api.get("/v1/services?stale=&region=global").await;
    assert_eq!(list.json(), json!([{"Namespace": "default", "Services": [web]}]));
    assert_eq!([&list.headers["x-nomad-knownleader"], &list.headers["x-nomad-lastcontact"]], ["true", "0"]);
    assert_eq!(api.get("/v1/services?namespace=*").await.each("Namespace"), ["default", "kube-public"]);

    let tagged = "/v1/service/web?filter=Tags+contains+%22x%3D1%22";
    assert_eq!(api.get(tagged).await.each("ID"), all[..2]);
    let chosen = api.get("/v1/service/web?choose=2%7Cme").await.each("ID");
    assert_eq!((chosen.len(), api.get("/v1/service/web?choose=2|me").await.each("ID")), (2, chosen));
    let page = api.get("/v1/service/web?per_page=2").await;
    let last = api
        .get(&format!("/v1/service/web?per_page=2&next_token={}", page.headers["x-nomad-nexttoken"]))
        .await;
    assert_eq!([page.each("ID"), last.each("ID")], [&all[..2], &all[2..3]]);
    assert!(!last.headers.contains_key("x-nomad-nexttoken"));

    assert_eq!(api.get("/v1/jobs").await.each("ID"), ["sick"]);
    let group = &api.get("/v1/job/sick").await.json()["TaskGroups"][0];
    assert_eq!(json!([group["Count"], group["Services"][0]["Name"]]), json!([1, "sick"]));

    let long = format!("/v1/services?prefix={}", "x".repeat(5000));
    for (path, status) in [
        ("/v1/service/web?choose=-1|me", 400),
        ("/v1/service/web?index=x", 400),
        ("/v1/service/web?index=1&wait=x", 400),
        ("/v1/service/web?filter=Tags", 400),
        ("/v1/service/web?filter=Tags&index=999999999", 400),
        ("/v1/jobs?filter=Stop+==+true", 400),
        ("/v1/event/stream?topic=Volume", 400),
        ("/v1/event/stream?topic=Node", 403),
        ("/v1/job/none", 404),
        ("/v1/nodes", 403),
        ("/v1/volumes", 404),
        (&long, 414),
    ] {
        assert_eq!(api.get(path).await.status, status, "{path:.60}");
    }
    let delete =
        Exchange::start(&cluster, api.address, "DELETE /v1/service/web", ("Accept", "*/*"), "").await;
    assert_eq!(delete.unwrap().reply().await.unwrap().status, 405);
}
