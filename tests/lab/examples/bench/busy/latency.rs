//! How soon a quiet Drover answers a new Job, and a pod that has become ready.

use std::time::Duration;

use anyhow::Result;
use drover_lab::{Lab, secs};
use tokio::time::Instant;

use super::{Workload, until_quiet};
use crate::Bench;
use crate::api::{Api, JOBS, Object, PODS, REGISTRATIONS};
use crate::drover::Drover;
use crate::measures::{LATENCY, TO_POD, TO_REGISTRATION};

const LIMIT: Duration = secs(30);

pub async fn run(bench: &Bench) -> Result<()> {
    let lab = Lab::simulated(10).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let _leader = drover.start_leader(&lab, "leader").await?;
    let api = Api::of(&lab);
    let (mut pods, mut registrations) = (api.watch(PODS, "").await?, api.watch(REGISTRATIONS, "").await?);
    for run in 0..bench.runs(31) {
        until_quiet(&lab, Duration::from_millis(300)).await?;
        let name = format!("job{run}");
        let prefix = format!("{name}-");
        let applied = Instant::now();
        api.post(JOBS, &Workload { count: 1, millicores: 1 }.service(&name)).await?;
        let (exists, pod) =
            pods.until("the pod exists", LIMIT, |pod| pod.metadata.name.starts_with(&prefix)).await?;
        // A simulated pod is ready in the same write that makes it Running.
        let is_ready =
            |seen: &Object| seen.metadata.name == pod.metadata.name && seen.status.phase == "Running";
        let (ready, _) = pods.until("the pod is ready", LIMIT, is_ready).await?;
        let passing = registrations.until("it is registered", LIMIT, |registration| {
            registration.metadata.name.starts_with(&prefix) && registration.status.health == "Passing"
        });
        let (registered, _) = passing.await?;
        bench.store.add(&LATENCY, TO_POD, (exists - applied).as_secs_f64() * 1000.0)?;
        bench.store.add(&LATENCY, TO_REGISTRATION, (registered - ready).as_secs_f64() * 1000.0)?;
    }
    Ok(())
}
