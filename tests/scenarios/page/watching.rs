//! What the page shows while things happen.

use anyhow::Result;
use drover_lab::{Image, Lab, eventually};
use serde_json::json;

use super::is_sound;
use crate::harness::{Cluster, DROVER, Manifest, PATIENCE, user::homes};

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn a_failover_shows_as_it_happens_and_no_view_loses_its_place() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(4).isolated()).await;
    let (_leader, browser) = (cluster.leader("a", &[]).await, cluster.browser().await?);
    let (gateway, address) = (cluster.gateway("viewer").await, cluster.free_address());
    let start = async || {
        let proxy = cluster.run("proxy", DROVER, &gateway, &["proxy", &format!("--listen={address}")]);
        eventually("the proxy listens", PATIENCE, async || cluster.accepts(address).await == Some(true))
            .await;
        proxy
    };
    let (proxy, open) =
        (start().await, async |path: &str| browser.open(&format!("http://{address}{path}")).await);
    let long = "a-name-that-goes-on-for-as-long-as-a-label-lets-it-go-on-and-on";
    let tagged = format!("services: [{{name: {long}, port: http, tags: ['<marquee>{long}{long}']}}]");
    cluster.submit(Manifest::service(long, 3).group(&tagged)).await;
    cluster.submit(Manifest::service("giant", 1).container("resources: {requests: {cpu: '64'}}")).await;
    cluster.submit(Manifest::service("web", 30).container("resources: {requests: {cpu: 10m}}")).await;
    let victim = homes(&cluster.until_rolled_out(long).await)[0].to_owned();
    cluster.until_rolled_out("web").await;

    for (path, shown) in [
        ("/", &["4 Ready", "Leader", "Brake off", "job giant", "Unplaceable"][..]),
        ("/ui/jobs?state=Ready", &[long, "30/30 ready"]),
        ("/ui/jobs/giant/app", &["Why it waits", "Unplaceable", "cpu"]),
        (&format!("/ui/jobs/{long}@default"), &["3 of 3 ready"]),
        ("/ui/allocations?search=A-NAME", &[".app[2]"]),
        ("/ui/topology", &["dc1 4 nodes", "web ×"]),
        ("/ui/clients/n1", &["Link Up", "Lease Renewed"]),
        ("/ui/failovers", &["No node has failed"]),
        ("/ui/services", &["<marquee>", "3/3 passing"]),
        (&format!("/ui/services/{long}@default"), &["<marquee>", "3 of 3"]),
        ("/ui/variables", &["There are no variables"]),
        ("/ui/jobs/%3Cmarquee%3E@%3Cmarquee%3E", &["is no namespace"]),
        ("/ui/elsewhere", &["Not found"]),
    ] {
        open(path).await?;
        browser.until_shown("main", shown).await;
        is_sound(&browser).await?;
    }

    open("/ui/allocations").await?;
    browser.fill("#search", "web").await?;
    eventually("the list is filtered", PATIENCE, async || {
        browser.text("#list").await.is_ok_and(|text| !text.contains(long))
    })
    .await;
    browser.evaluate("scrollTo(0, 300)").await?;
    cluster.ctl("scale djob/web --replicas=31").await;
    browser.until_shown("#list", &["web.app[30]"]).await;
    let place = "[scrollY, document.activeElement.value, location.search]";
    assert_eq!(browser.evaluate(place).await?, json!([300, "web", "?search=web"]));
    browser.press("web.app[30]").await?;
    browser.until_shown("#tasks", &["main", "Running"]).await;
    browser.back().await?;
    browser.until_shown("#pulse", &["Live"]).await;
    assert_eq!(browser.evaluate("search.value").await?, "web");

    browser.press("Failovers").await?;
    cluster.node(&victim).kill().await;
    browser.until_shown(".failover", &[&victim, "Under way", "Serving again from spares"]).await;
    browser
        .until_shown(
            ".failover",
            &["Serving again after", "Last answer 0.0 s", "Out of the catalog", "Declared Down"],
        )
        .await;
    is_sound(&browser).await?;
    browser.press("Overview").await?;
    browser.until_shown("main", &["1 Down", &format!("node {victim}"), "Latest failover"]).await;

    gateway.black_hole();
    browser.until_shown("#stale:not([hidden])", &["Not live since"]).await;
    browser.until_shown("main", &["1 Down"]).await;
    gateway.heal();
    browser.until_shown("#pulse", &["Live"]).await;
    proxy.kill();
    browser.until_shown("#stale:not([hidden])", &["does not answer"]).await;
    cluster.ctl("delete djob giant").await;
    let _proxy = start().await;
    browser.until_shown("#jobs", &["Jobs 2"]).await;
    browser.until_shown("#pulse", &["Live"]).await;
    is_sound(&browser).await
}

#[tokio::test]
#[ignore = "needs real nodes"]
async fn logs_are_followed_and_those_of_a_failed_allocation_stay() -> Result<()> {
    let cluster = Cluster::start(Lab::real(1)).await;
    cluster.import(Image::busybox("example.test/app:1")).await;
    let (_leader, proxy, browser) =
        (cluster.leader("a", &[]).await, cluster.proxy().await, cluster.browser().await?);
    let script = |name, script: &str| {
        let command = json!({"command": ["sh", "-c", script]}).to_string();
        Manifest::service(name, 1).group("{services: null, update: null}").container(&command)
    };
    cluster
        .submit(script("ticker", "for n in $(seq 999); do echo \"<marquee>tick $n.\"; sleep 1; done"))
        .await;
    let failing = script("failing", "echo last words; exit 3").job("spec: {type: Batch}");
    cluster.submit(failing.group("{restart: {attempts: 0}, reschedule: {attempts: 0}}")).await;
    let crashes_once = "[ -e /dev/shm/ran ] && sleep 999; touch /dev/shm/ran; exit 4";
    cluster.submit(script("shaky", crashes_once)).await;

    browser.open(&format!("http://{}/ui/", proxy.address)).await?;
    browser.until_shown(".concerns", &["job shaky", "Crashed", "exited with code 4"]).await;

    browser.open(&format!("http://{}/ui/allocations", proxy.address)).await?;
    browser.press("ticker.app[0]").await?;
    let ticks = browser.until_shown("#output", &["<marquee>tick 1."]).await.matches("tick").count();
    let later = browser.until_shown("#output", &[&format!("tick {}.", ticks + 2)]).await;
    assert_eq!(later.matches("tick 1.").count(), 1);
    browser.until_shown("#tasks", &["MiB of 32 MiB"]).await;
    is_sound(&browser).await?;

    cluster
        .submit(script("chatty", "for n in $(seq 20); do seq 5000; sleep 0.2; done; echo quiet; sleep 999"))
        .await;
    browser.press("Allocations").await?;
    browser.press("chatty.app[0]").await?;
    assert!(browser.until_shown("#output", &["quiet"]).await.len() <= 300_000);

    browser.open(&format!("http://{}/ui/allocations?state=Failed", proxy.address)).await?;
    browser.press("failing.app[0]").await?;
    browser.until_shown("main", &["Exited 0 3", "last words", "The log ends here."]).await;
    is_sound(&browser).await
}
