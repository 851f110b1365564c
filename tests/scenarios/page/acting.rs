//! What the page does: a job's whole life, launches, and a drain.

use anyhow::Result;
use drover_lab::{Browser, Lab, Tools, eventually};

use super::is_sound;
use crate::harness::{Cluster, Manifest, PATIENCE, ROOT, user::uids};

const SHOP: &str = include_str!("shop.nomad.hcl");

/// Presses an action's button, reads what it would do, and agrees.
async fn confirm(browser: &Browser<'_>, action: &str, warning: &str) -> Result<()> {
    browser.press(action).await?;
    browser.until_shown("#question", &[warning]).await;
    is_sound(browser).await?;
    browser.press(action).await?;
    browser.until_shown(".facts", &[]).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn a_job_is_pasted_planned_run_updated_and_stopped() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(4).isolated()).await;
    let (_leader, proxy, browser) =
        (cluster.leader("a", &[]).await, cluster.proxy().await, cluster.browser().await?);
    browser.open(&format!("http://{}/ui/jobs", proxy.address)).await?;
    browser.until_shown("#list", &["There are no jobs", "Paste a job file"]).await;

    browser.press("Run a job").await?;
    browser.fill("#source", &SHOP.replace("count = 2", "cuont = 2")).await?;
    browser.press("Plan").await?;
    browser.until_shown("#findings", &["Line 11", "Refused", "cuont"]).await;
    browser.press("Line 11").await?;
    assert_eq!(
        browser.evaluate("source.value.slice(source.selectionStart, source.selectionEnd).trim()").await?,
        "cuont = 2"
    );
    browser.fill("#source", SHOP).await?;
    browser.press("Plan").await?;
    browser.until_shown("#plan", &["This creates my_shop", "2 to create"]).await;
    is_sound(&browser).await?;
    browser.press("Services").await?;
    browser.back().await?;
    assert_eq!(browser.evaluate("source.value").await?, SHOP);
    browser.fill("#source", &format!("{SHOP}# One more line.\n")).await?;
    browser.press("Run").await?;
    browser.until_shown("#refusal", &["Nothing was run", "changed the text"]).await;
    assert!(cluster.job("my-shop").await.is_err());
    browser.press("Run").await?;
    browser.until_shown("main", &["my_shop Running", "front_end 2 of 2 ready", "<marquee>till"]).await;
    is_sound(&browser).await?;

    // The same file through Nomad's own command is the same Job, and its addresses lead here.
    let (first, nomad) = (cluster.until_rolled_out("my-shop").await, Tools::consumer("nomad").await?);
    let nomad = async |line: &str| {
        let mut command = cluster.client_of(proxy.address, &nomad);
        command.args(line.split(' '));
        cluster.output(command).await
    };
    nomad(&format!("job run -var=tag=1 {ROOT}/tests/scenarios/page/shop.nomad.hcl")).await?;
    assert_eq!(uids(&cluster.until_rolled_out("my-shop").await), uids(&first));
    let alloc = nomad("job allocs -t {{(index\t.\t0).ID}} my_shop").await?;
    let node = nomad("node status -t {{(index\t.\t0).ID}}").await?;
    for (id, shown) in [(alloc.trim(), "my_shop.front_end["), (node.trim(), "n"), ("my_shop", "my_shop")] {
        let printed = nomad(&format!("ui -show-url {id}")).await?;
        browser.open(printed.split_whitespace().last().unwrap()).await?;
        assert!(browser.text("h1").await?.starts_with(shown), "{printed}");
        is_sound(&browser).await?;
    }

    browser.press("Edit").await?;
    browser.fill("[name='flag.tag']", "2").await?;
    browser.press("Plan").await?;
    browser
        .until_shown(
            "#plan",
            &["This updates", "shop:1", "shop:2", "2 to replace", "waits for you to promote"],
        )
        .await;
    browser.press("Run").await?;
    browser.until_shown("#rollout", &["Version 2", "Awaiting promotion", "1 of 1 canary ready"]).await;
    confirm(&browser, "Promote", "This replaces 2 allocations").await?;
    browser.press("Versions").await?;
    browser.until_shown("[id='version:2']", &["Successful", "running", "shop:1", "shop:2"]).await;
    is_sound(&browser).await?;
    confirm(&browser, "Revert", "This replaces 2 allocations").await?;
    browser.until_shown("#rollout", &["Version 3", "Awaiting promotion"]).await;
    browser.press("Fail").await?;
    browser.until_shown("#question", &["goes no further", "stops no allocation"]).await;
    browser.press("Cancel").await?;
    confirm(&browser, "Promote", "This replaces 2 allocations").await?;
    cluster.until_rolled_out("my-shop").await;
    browser.press("Source").await?;
    browser.until_shown("main", &["job \"my_shop\" {", "# One more line."]).await;
    is_sound(&browser).await?;

    browser.press("Status").await?;
    for (count, warning) in [("3", "This stops no allocation"), ("1", "This stops 2 allocations")] {
        browser.fill("[name=count]", count).await?;
        confirm(&browser, "Scale", warning).await?;
        browser.until_shown("#groups", &[&format!("{count} of {count} ready")]).await;
    }
    let before = uids(&cluster.until_rolled_out("my-shop").await);
    confirm(&browser, "Restart", "This replaces 1 allocation").await?;
    assert!(uids(&cluster.until_rolled_out("my-shop").await).is_disjoint(&before));
    browser.press("Stop").await?;
    browser.press("Cancel").await?;
    assert!(!cluster.job("my-shop").await?.spec.suspend);
    confirm(&browser, "Stop", "This stops 1 allocation").await?;
    browser.until_shown("#groups", &["0 of 0 ready"]).await;
    confirm(&browser, "Start", "as it did before").await?;
    browser.until_shown("#groups", &["1 of 1 ready"]).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn runs_are_launched_a_manifest_is_edited_and_a_node_is_drained() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(2).isolated()).await;
    let (_leader, proxy, browser) =
        (cluster.leader("a", &[]).await, cluster.proxy().await, cluster.browser().await?);
    let open = async |path: &str| browser.open(&format!("http://{}/ui/{path}", proxy.address)).await;
    let batch = |name| Manifest::service(name, 1).group("{services: null, update: null}");
    cluster.submit(batch("nightly").job("spec: {type: Batch, periodic: {crons: ['0 3 29 2 *']}}")).await;
    cluster
        .submit(batch("invoice").job("spec: {type: Batch, parameterized: {metaRequired: [customer]}}"))
        .await;
    cluster.submit(Manifest::service("web", 2).job("metadata: {labels: {team: blue}}")).await;
    let pods = cluster.until_rolled_out("web").await;

    for runs in 1..=2 {
        open("jobs/nightly").await?;
        confirm(&browser, "Run now", "one run").await?;
        browser.until_shown("h1", &["nightly/periodic-"]).await;
        open("jobs/invoice@default/dispatch").await?;
        browser.fill("[name='meta.customer']", "a & b").await?;
        browser.fill("[name=payload]", "\none\ntwo").await?;
        browser.press("Dispatch").await?;
        browser.until_shown("main", &["invoice/dispatch-", "customer=a & b"]).await;
        browser.press("invoice").await?;
        assert_eq!(browser.until_shown("#runs", &[]).await.matches("invoice/dispatch-").count(), runs);
    }
    let payloads = cluster.ctl("get djob -o jsonpath={..dispatch.payload}").await;
    assert_eq!(payloads, "\none\ntwo \none\ntwo");

    open("jobs/run?job=web@default").await?;
    browser.press("Plan").await?;
    browser.until_shown("#plan", &["This changes nothing in web", "2 left alone"]).await;
    cluster.edit("djob/web", "spec: {meta: {by: another}}").await;
    browser.press("Run").await?;
    browser.until_shown("#refusal", &["someone has changed the job"]).await;
    cluster.edit("djob/web", "spec: {meta: null}").await;

    let node = pods[0].spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap();
    cluster.run_foreign_pod("squatter", &node, "resources: {requests: {cpu: '1'}}").await;
    open(&format!("clients/{node}")).await?;
    browser.until_shown("#room", &["1.", "of 4", "web", "Other pods"]).await;
    browser.press("Drain").await?;
    browser.fill("[name=deadline]", "soon").await?;
    browser.press("Drain").await?;
    browser.until_shown("#refusal", &["The deadline must be a duration"]).await;
    browser.fill("[name=deadline]", " 2s ").await?;
    browser.press("Drain").await?;
    browser.until_shown("main", &["Drained", "has left the node"]).await;
    browser.press("End the drain").await?;
    let has_ended =
        async || browser.text("header.title").await.is_ok_and(|text| text == format!("{node} Ready Drain"));
    eventually("the node takes work again", PATIENCE, has_ended).await;
    is_sound(&browser).await
}
