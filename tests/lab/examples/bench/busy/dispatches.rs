//! Whether one tenant's new Job waits behind another tenant's many dispatches.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use drover_lab::Lab;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{LIMIT, Workload, until_ready};
use crate::Bench;
use crate::api::{Api, JOBS, OTHER_JOBS, OTHER_PODS, PODS};
use crate::drover::Drover;
use crate::measures::{DISPATCHES, NEW_JOB};

const ONE_POD: Workload = Workload { count: 1, millicores: 10 };

pub async fn run(bench: &Bench) -> Result<()> {
    let lab = Lab::simulated(bench.size(100)).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let _leader = drover.start_leader(&lab, "leader").await?;
    let api = Api::of(&lab);
    api.create_other_namespace().await?;

    let mut parent = ONE_POD.job("parent");
    parent["spec"]["type"] = json!("Batch");
    parent["spec"]["parameterized"] = json!({});
    api.post(JOBS, &parent).await?;
    until_ready(&api, "parent").await;

    let total = bench.size(2000);
    let (mut dispatched, mut others) = (api.watch(PODS, "").await?, api.watch(OTHER_PODS, "").await?);
    let dispatches: Vec<_> = (0..total).map(dispatch).collect();
    api.post_all(JOBS, &dispatches).await?;

    let mut served = HashSet::new();
    for run in 0..bench.runs(5) {
        served.extend(dispatched.drain()?.into_iter().map(|pod| pod.metadata.name));
        println!("  {} of {total} dispatches have no pod yet", total - served.len());
        if served.len() == total {
            ensure!(run > 0, "no dispatch was left to wait behind");
            break;
        }
        let (name, posted) = (format!("new{run}"), Instant::now());
        api.post(OTHER_JOBS, &ONE_POD.job(&name)).await?;
        let prefix = format!("{name}-");
        let (exists, _) =
            others.until("the pod exists", LIMIT, |pod| pod.metadata.name.starts_with(&prefix)).await?;
        bench.store.add(&NEW_JOB, DISPATCHES, (exists - posted).as_secs_f64())?;
    }
    Ok(())
}

fn dispatch(number: usize) -> Value {
    json!({
        "apiVersion": "drover.dev/v1alpha1",
        "kind": "Job",
        "metadata": {"name": format!("parent-{number}")},
        "spec": {"type": "Batch", "dispatch": {"job": "parent"}},
    })
}
