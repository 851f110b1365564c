//! What its links to 1,000 nodes cost each replica: the difference from replicas that keep none.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_lab::{Lab, eventually, secs};
use tokio::time::{Instant, sleep};

use super::{LIMIT, until_quiet};
use crate::Bench;
use crate::api::Api;
use crate::drover::{Drover, LINK_LIFETIME, Replica, takes_work};
use crate::measures::{LEADER, LEADER_UNLINKED, STANDBY, STANDBY_UNLINKED, WATCH_MEMORY, WATCH_PROCESSOR};
use crate::usage::Usage;

/// Without links, nothing recurs less often than the heartbeats.
const UNLINKED_WINDOW: Duration = secs(30);

pub async fn run(bench: &Bench) -> Result<()> {
    let size = bench.size(1000);
    let lab = Lab::simulated(size).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    // A leader of its own creates the Nodes, so that the memory for that counts on neither side.
    drover.start_leader(&lab, "first").await?.process.terminate().await;

    for run in 0..bench.runs(3) {
        let replicas = start_pair(&lab, &drover, run, false).await?;
        measure(bench, replicas, [LEADER_UNLINKED, STANDBY_UNLINKED], UNLINKED_WINDOW).await?;

        let replicas = start_pair(&lab, &drover, run, true).await?;
        for replica in &replicas {
            eventually("a replica has a link to every node", secs(60), async || {
                let sockets = replica.process.usage().sockets;
                ensure!(sockets >= size, "{} has {sockets} sockets", replica.name);
                Ok(())
            })
            .await;
        }
        measure(bench, replicas, [LEADER, STANDBY], LINK_LIFETIME).await?;
    }
    Ok(())
}

/// Starts a leader and a standby, and waits until they are at rest.
async fn start_pair(lab: &Lab, drover: &Drover, run: usize, has_links: bool) -> Result<[Replica; 2]> {
    let set_links = |command: &mut Command| _ = command.arg(format!("--node-links={has_links}"));
    let suffix = format!("{}-{run}", if has_links { "linked" } else { "unlinked" });
    let leader = drover.start_with(lab, &format!("leader-{suffix}"), set_links).await?;
    leader.until_leading(lab).await;
    let standby = drover.start_with(lab, &format!("standby-{suffix}"), set_links).await?;
    let api = Api::of(lab);
    eventually("every node takes work", LIMIT, async || takes_work(&api, lab.nodes().len()).await).await;
    until_quiet(lab, secs(3)).await?;
    Ok([leader, standby])
}

/// Takes the samples, and stops the replicas.
async fn measure(
    bench: &Bench,
    replicas: [Replica; 2],
    subjects: [&'static str; 2],
    window: Duration,
) -> Result<()> {
    let usages = || anyhow::Ok([Usage::of(&replicas[0].process)?, Usage::of(&replicas[1].process)?]);
    let (before, start) = (usages()?, Instant::now());
    sleep(secs(bench.size(window.as_secs().try_into()?).try_into()?)).await;
    let (after, seconds) = (usages()?, start.elapsed().as_secs_f64());
    for (index, subject) in subjects.into_iter().enumerate() {
        let used = after[index].processor_seconds - before[index].processor_seconds;
        bench.store.add(&WATCH_PROCESSOR, subject, 100.0 * used / seconds)?;
        bench.store.add(&WATCH_MEMORY, subject, after[index].memory)?;
    }
    for replica in replicas.iter().rev() {
        replica.process.terminate().await;
    }
    Ok(())
}
