//! How long each view of the web page takes in Chromium on a large cluster, and how soon an open one shows a change.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use drover_lab::{Lab, eventually, secs};

use super::{LIMIT, Workload, until_quiet, until_ready};
use crate::Bench;
use crate::api::{Api, JOBS};
use crate::drover::Drover;
use crate::measures::{GET_PODS, PAGE_CHANGE, PAGE_LOAD, VIEWS};

/// The milliseconds from the start of the navigation until the loaded page has been drawn.
const DRAWN: &str =
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";
/// Notes when the view first shows a new Job, once that is drawn.
const WATCH: &str = "void (window.shown = new Promise(done => new MutationObserver(() =>
    view.textContent.includes('a-newcomer') && requestAnimationFrame(() => done(Date.now()))
).observe(view, {childList: true, subtree: true})))";

pub async fn run(bench: &Bench) -> Result<()> {
    let jobs = bench.size(1000);
    let lab = Lab::simulated(bench.size(1000)).isolated().start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let _leader = drover.start_leader(&lab, "leader").await?;
    let (api, workload) = (Api::of(&lab), Workload::large(10));
    api.post_all(JOBS, &Vec::from_iter((0..jobs).map(|number| workload.job(&format!("job{number}")))))
        .await?;
    until_ready(&api, &format!("job{}", jobs - 1)).await;
    until_quiet(&lab, secs(12)).await?;

    let (mut proxy, kubeconfig) = (lab.command(&bench.options.drover), lab.inner_kubeconfig("viewer")?);
    proxy.arg("proxy").env("KUBECONFIG", &kubeconfig);
    let (_proxy, browser) = (lab.spawn("proxy", proxy), lab.browser().await?);
    let open = async |path: &str| browser.open(&format!("http://127.0.0.1:4646{path}")).await;
    // The first request starts the proxy's watches.
    let alloc = eventually("the proxy answers", LIMIT, async || {
        open("/ui/allocations").await?;
        let link = browser.evaluate("document.querySelector('td a').pathname").await?;
        link.as_str().map(str::to_owned).context("no allocation is listed")
    })
    .await;

    for _ in 0..bench.runs(5) {
        for (subject, path) in VIEWS {
            open(&path.replace("/ui/allocations/ID", &alloc)).await?;
            let drawn = browser.evaluate(DRAWN).await?.as_f64().context("no time")?;
            let status =
                browser.evaluate("performance.getEntriesByType('navigation')[0].responseStatus").await?;
            ensure!(status == 200, "{path} has the status {status}");
            bench.store.add(&PAGE_LOAD, subject, drawn / 1000.0)?;
        }
        open("/ui/jobs").await?;
        browser.until_shown("#pulse", &["Live"]).await;
        browser.evaluate(WATCH).await?;
        let start = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        api.post_all(JOBS, &[Workload::large(0).job("a-newcomer")]).await?;
        let shown = browser.evaluate("shown").await?.as_f64().context("no time")?;
        bench.store.add(&PAGE_CHANGE, VIEWS[1].0, shown / 1000.0 - start)?;
        lab.kubectl(&["delete", "djob/a-newcomer"]).await?;

        let start = SystemTime::now();
        lab.kubectl(&["get", "pods"]).await?;
        bench.store.add(&PAGE_LOAD, GET_PODS, start.elapsed()?.as_secs_f64())?;
    }
    Ok(())
}
