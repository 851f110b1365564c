//! Blocking queries and the event stream, for a client that moves between replicas.

use drover_lab::{Lab, Requests, eventually};

use super::{ANONYMOUS, Api};
use crate::harness::{Cluster, DROVER, PATIENCE};

const WEB: &str = "/v1/service/web";
const BLOCKED: &str = "drover_nomad_api_blocked_queries";

#[tokio::test]
async fn a_client_that_moves_between_replicas_never_misses_the_current_state() {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let a = cluster.replica("a", &[ANONYMOUS]).await;
    cluster.until_leading(&a).await;
    let b = cluster.replica("b", &[ANONYMOUS]).await;
    cluster.register("default/w1", "web", "").await;
    let index = a.api.until_lists(WEB, &["default.w1"]).await.index();
    assert_eq!(b.api.until_lists(WEB, &["default.w1"]).await.index(), index);
    assert_eq!(b.api.get(&format!("{WEB}?index={index}&wait=100ms")).await.index(), index);
    let mut stream = a.api.send("/v1/event/stream?index=0&topic=Service:web").await;
    assert_eq!(stream.head().await.unwrap().headers["x-drover-snapshot"], "true");
    assert_eq!(stream.events().await.1, ["ServiceRegistration default.w1"]);

    // The client hears of w2 from a, and moves to b, which has not.
    b.gateway.black_hole();
    cluster.register("default/w2", "web", "").await;
    let (index, events) = stream.events().await;
    assert_eq!(events, ["ServiceRegistration default.w2"]);
    let query = format!("{WEB}?index={index}");
    let hasty = format!("{query}&wait=100ms");
    let (patient, hasty) = tokio::join!(b.api.get(&query), b.api.get(&hasty));
    assert_eq!([patient.status, hasty.status], [503, 503], "b took the client back in time");
    let stale = b.api.get(WEB).await;
    assert_eq!(
        (stale.each("ID"), &*stale.headers["x-nomad-knownleader"]),
        (vec!["default.w1".into()], "false")
    );

    // Once b has caught up, only a later change to this service wakes the query. A deletion is one.
    b.gateway.heal();
    b.api.until_lists(WEB, &["default.w1", "default.w2"]).await;
    let held = b.api.send(&query).await;
    cluster.register("default/d1", "db", "").await;
    b.api.until_lists("/v1/service/db", &["default.d1"]).await;
    cluster.until_metric_is(&b, BLOCKED, 1).await;
    cluster.ctl("delete sreg w1").await;
    assert_eq!(held.reply().await.unwrap().each("ID"), ["default.w2"]);
    let mut resumed = b.api.send(&format!("/v1/event/stream?index={}&topic=Service:web", index + 1)).await;
    assert!(!resumed.head().await.unwrap().headers.contains_key("x-drover-snapshot"));
    assert_eq!(resumed.events().await.1, ["ServiceDeregistration default.w1"]);

    // A new replica refuses until it has listed, and then tells of a deletion that it never saw.
    let (gateway, address) = (cluster.gateway("c").await, cluster.free_address());
    let listing = gateway.hold(Requests::reads().path("serviceregistrations"));
    let listen = format!("--nomad-api-listen={address}");
    let _c = cluster.run("c", DROVER, &gateway, &["controller", &listen, ANONYMOUS]);
    eventually("c listens", PATIENCE, async || cluster.accepts(address).await == Some(true)).await;
    let c = Api { address, ..a.api };
    for path in [WEB, "/v1/services", "/v1/jobs", "/v1/event/stream"] {
        assert_eq!(c.get(path).await.status, 503, "{path}");
    }
    listing.lift();
    c.until_lists(&query, &["default.w2"]).await;

    // An index that Nomad gave out does not hold the client for its whole wait.
    a.api.until_lists(&format!("{WEB}?index=999999999&wait=10m"), &["default.w2"]).await;
}
