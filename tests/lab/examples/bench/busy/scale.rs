//! What a large cluster costs Drover: to fill, at rest, and to take over. A tenth of it shows how that grows.

use std::time::Duration;

use anyhow::Result;
use drover_lab::{Lab, Mark, Write, secs};
use tokio::time::{Instant, sleep};

use super::{LIMIT, Workload, downs, until_quiet};
use crate::api::{Api, DROVER_NODES, JOBS, Object, REGISTRATIONS, Watch};
use crate::drover::{Drover, Replica, is_dry_run, print_writes};
use crate::measures::{
    ALL_WRITES, FALSE_DOWNS, FILL_MEMORY, FILL_PROCESSOR, FILL_TIME, HANDOVER, HEALTH_WRITES, JOB_WRITES,
    LARGE, NODE_WRITES, OTHER_WRITES, PEAK_MEMORY, POD_WRITES, REGISTRATION_WRITES, REST, SLICE_WRITES,
    SMALL, WRITES,
};
use crate::usage::Usage;
use crate::{Bench, Section};

const PODS_PER_NODE: usize = 10;
const PODS_PER_JOB: usize = 100;

/// A deployment ends 10 s after its last pod is healthy, with a write.
const DEPLOYMENT_END: Duration = secs(10);

/// Together they span the 2 minutes in which Drover plans everything once more.
const REST_WINDOWS: usize = 3;
const REST_WINDOW_SECONDS: usize = 40;

/// A new leader plans everything at once. This allows for what it would put off.
const NEW_TERM: Duration = secs(15);

struct Filled {
    drover: Drover,
    leader: Replica,
    nodes: Watch,
    lab: Lab,
}

pub async fn run_small(bench: &Bench) -> Result<()> {
    fill(bench, SMALL, bench.size(100)).await.map(drop)
}

pub async fn run_large(bench: &Bench, is_first_run: bool) -> Result<()> {
    let mut filled = fill(bench, LARGE, bench.size(1000)).await?;
    sleep(DEPLOYMENT_END).await;
    until_quiet(&filled.lab, secs(3)).await?;
    count_writes(bench, &filled)?;
    if bench.wants(Section::Rest) {
        rest_and_hand_over(bench, &mut filled, if is_first_run { REST_WINDOWS } else { 0 }).await?;
    }
    Ok(())
}

fn count_writes(bench: &Bench, filled: &Filled) -> Result<()> {
    let writes = filled.leader.writes(&filled.lab, Mark::default());
    print_writes(&writes);
    let pods = filled.lab.nodes().len() * PODS_PER_NODE;
    for &subject in WRITES.subjects {
        let counted = writes.iter().filter(|write| subject == ALL_WRITES || subject == subject_of(write));
        bench.store.add(&WRITES, subject, counted.count() as f64 / pods as f64)?;
    }
    Ok(())
}

fn subject_of(write: &Write) -> &'static str {
    match (write.resource.as_str(), write.subresource.as_str()) {
        ("pods", "") if write.verb == "create" && !is_dry_run(write) => POD_WRITES,
        ("serviceregistrations", "") if write.verb == "create" => REGISTRATION_WRITES,
        ("serviceregistrations", "status") => HEALTH_WRITES,
        ("endpointslices", _) => SLICE_WRITES,
        ("nodes", _) => NODE_WRITES,
        ("jobs", "status") => JOB_WRITES,
        _ => OTHER_WRITES,
    }
}

async fn rest_and_hand_over(bench: &Bench, filled: &mut Filled, windows: usize) -> Result<()> {
    let Filled { drover, leader, nodes, lab } = filled;
    for _ in 0..windows {
        let (before, start) = (Usage::of(&leader.process)?, Instant::now());
        sleep(secs(bench.size(REST_WINDOW_SECONDS) as u64)).await;
        let used = Usage::of(&leader.process)?.processor_seconds - before.processor_seconds;
        bench.store.add(&REST, LARGE, 100.0 * used / start.elapsed().as_secs_f64())?;
    }

    let mark = lab.mark();
    let successor = drover.start(lab, "successor").await?;
    let peak = Usage::of(&leader.process)?.peak_memory;
    leader.process.terminate().await;
    successor.until_leading(lab).await;
    sleep(NEW_TERM).await;
    let writes = successor.writes(lab, mark);
    print_writes(&writes);
    bench.store.add(&HANDOVER, LARGE, writes.len() as f64)?;
    bench.store.add(&PEAK_MEMORY, LARGE, peak.max(Usage::of(&successor.process)?.peak_memory))?;
    bench.store.add(&FALSE_DOWNS, LARGE, downs(nodes)?.len() as f64)
}

/// Measures from Drover's start on an empty cluster until every pod's registration is passing.
async fn fill(bench: &Bench, subject: &'static str, size: usize) -> Result<Filled> {
    // A shrunken cluster must still hold a whole number of Jobs.
    let size = size.next_multiple_of(PODS_PER_JOB / PODS_PER_NODE);
    let lab = Lab::simulated(size).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let api = Api::of(&lab);
    let (nodes, mut registrations) =
        (api.watch(DROVER_NODES, "").await?, api.watch(REGISTRATIONS, "").await?);
    let (pods, workload) = (size * PODS_PER_NODE, Workload::large(PODS_PER_JOB));
    let jobs: Vec<_> =
        (0..pods / PODS_PER_JOB).map(|number| workload.service(&format!("job{number}"))).collect();

    let start = Instant::now();
    let leader = drover.start_leader(&lab, "leader").await?;
    println!("  the leader is process {}", leader.process.pid());
    api.post_all(JOBS, &jobs).await?;
    let is_passing = |registration: &Object| registration.status.health == "Passing";
    let end = registrations.count("all are registered", LIMIT, pods, is_passing).await?;
    // The two sizes are compared, so neither's figures are replaced without the other's.
    if bench.wants(Section::Scale) {
        let usage = Usage::of(&leader.process)?;
        bench.store.add(&FILL_TIME, subject, (end - start).as_secs_f64())?;
        bench.store.add(&FILL_PROCESSOR, subject, usage.processor_seconds)?;
        bench.store.add(&FILL_MEMORY, subject, usage.peak_memory)?;
    }
    Ok(Filled { drover, leader, nodes, lab })
}
