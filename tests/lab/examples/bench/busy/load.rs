//! Whether a failover waits behind bulk work. Both kills of a run are at the same point of the heartbeat cycle.

use std::time::Duration;

use anyhow::{Result, ensure};
use drover_lab::{Lab, Node, secs};
use tokio::time::{Instant, sleep};

use super::{LIMIT, Workload, downs, until_quiet};
use crate::Bench;
use crate::api::{Api, DROVER_NODES, JOBS, Object, PODS, Watch};
use crate::drover::{Drover, is_dry_run};
use crate::faults::{FAST_LEASE, Heartbeat};
use crate::measures::{FALSE_DOWNS, LOAD, LOADED, QUIET};

const JOBS_IN_BULK: usize = 10;

pub async fn run(bench: &Bench, phase: f64) -> Result<()> {
    // With stock heartbeats the bulk could be over before the node is Down.
    let lab = Lab::simulated(bench.size(100)).lease_seconds(FAST_LEASE).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let _leader = drover.start_leader(&lab, "leader").await?;
    let api = Api::of(&lab);
    let mut nodes = api.watch(DROVER_NODES, "").await?;

    // An instance fills its node, so that the bulk adds nothing to what must be replaced.
    let mut pods = api.watch(PODS, "labelSelector=drover.dev/job%3Dvictim").await?;
    api.post(JOBS, &Workload { count: 1, millicores: 4000 }.service("victim")).await?;
    let (_, pod) = pods.until("the instance runs", LIMIT, |pod| pod.status.phase == "Running").await?;
    let first = lab.node(&pod.spec.node_name);
    until_quiet(&lab, secs(1)).await?;
    let (second, quiet) = fail_over(&lab, &mut pods, &first, &[], phase).await?;
    until_quiet(&lab, secs(1)).await?;

    let (total, mark) = (bench.size(5000), lab.mark());
    let bulk = Workload { count: total / JOBS_IN_BULK, millicores: 50 };
    let jobs: Vec<_> = (0..JOBS_IN_BULK).map(|number| bulk.service(&format!("bulk{number}"))).collect();
    let mut all_pods = api.watch(PODS, "").await?;
    api.post_all(JOBS, &jobs).await?;
    all_pods.count("the bulk is under way", LIMIT, total / 10, |_| true).await?;
    drop(all_pods);
    let (_, loaded) = fail_over(&lab, &mut pods, &second, &[first.name()], phase).await?;

    let created = lab
        .writes(mark)
        .iter()
        .filter(|write| write.resource == "pods" && write.verb == "create" && !is_dry_run(write))
        .count();
    println!("  {created} of {total} pods were created by then");
    // A failover that waited for the whole bulk counts, but not one that had none to compete with.
    ensure!(created < total || loaded > quiet + secs(2), "the bulk was over before the failover");
    bench.store.add(&LOAD, QUIET, quiet.as_secs_f64())?;
    bench.store.add(&LOAD, LOADED, loaded.as_secs_f64())?;
    let is_alive = |name: &&String| ![first.name(), second.name()].contains(&name.as_str());
    bench.store.add(&FALSE_DOWNS, LOADED, downs(&mut nodes)?.iter().filter(is_alive).count() as f64)
}

/// Kills the instance's node. Returns the node that next runs it, and how long that took.
async fn fail_over(
    lab: &Lab,
    pods: &mut Watch,
    victim: &Node,
    dead: &[&str],
    phase: f64,
) -> Result<(Node, Duration)> {
    let api = Api::of(lab);
    Heartbeat::until_phase(phase, async || Heartbeat::of_kubelet(&api, victim).await).await?;
    let start = Instant::now();
    victim.kill().await;
    let is_new = |pod: &Object| pod.spec.node_name != victim.name() && !dead.contains(&&*pod.spec.node_name);
    let (_, pod) = pods.until("a replacement exists", LIMIT, is_new).await?;
    let node = lab.node(&pod.spec.node_name);
    while !node.running().await.iter().any(|running| running.name == pod.metadata.name) {
        ensure!(start.elapsed() < LIMIT, "{} does not start", pod.metadata.name);
        sleep(Duration::from_millis(10)).await;
    }
    Ok((node, start.elapsed()))
}
