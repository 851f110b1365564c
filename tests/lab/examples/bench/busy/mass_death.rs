//! Whether many dead hosts delay the verdict on each other. The dead are the first by name, and just under half.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use drover_lab::{Lab, Node, secs};
use futures::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{LIMIT, until_quiet};
use crate::Bench;
use crate::api::{Api, DROVER_NODES, Object};
use crate::drover::{Drover, Replica};
use crate::measures::{ALL_DOWN, BRAKE_CHANGES, DROVER, STATUS_WRITES};

/// The pause between two readings of the brake's gauge.
const BRAKE_PERIOD: Duration = Duration::from_millis(100);

pub async fn run(bench: &Bench) -> Result<()> {
    let lab = Lab::simulated(bench.size(2000)).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let leader = drover.start_leader(&lab, "leader").await?;
    // Long enough for every node to have renewed under this leader.
    until_quiet(&lab, secs(10)).await?;

    let mut victims = lab.nodes();
    victims.sort_by(|one, other| one.name().cmp(other.name()));
    victims.truncate(bench.size(900));
    let dead: BTreeSet<_> = victims.iter().map(Node::name).collect();
    let api = Api::of(&lab);
    let mut nodes = api.watch(DROVER_NODES, "").await?;

    let killed = Instant::now();
    join_all(victims.iter().map(Node::kill)).await;
    let is_down = |node: &Object| node.status.phase == "Down" && dead.contains(&*node.metadata.name);
    let mut changes = 0;
    let all_down = tokio::select! {
        time = nodes.count("the dead are Down", LIMIT, dead.len(), is_down) => time?,
        Err(error) = count_brake_changes(&lab, &leader, &mut changes) => return Err(error),
    };
    bench.store.add(&ALL_DOWN, DROVER, (all_down - killed).as_secs_f64())?;
    bench.store.add(&BRAKE_CHANGES, DROVER, changes.into())?;

    drop((leader, nodes));
    bench.store.add(&ALL_DOWN, STATUS_WRITES, time_status_writes(&api, &dead).await?.as_secs_f64())
}

async fn count_brake_changes(lab: &Lab, leader: &Replica, changes: &mut u32) -> Result<Infallible> {
    let mut was_on = false;
    loop {
        let is_on = leader.metric(lab, "drover_brake").await? > 0.0;
        *changes += u32::from(is_on != was_on);
        was_on = is_on;
        sleep(BRAKE_PERIOD).await;
    }
}

/// How long the API server takes to store one new status for each of these Nodes.
async fn time_status_writes(api: &Api, names: &BTreeSet<&str>) -> Result<Duration> {
    let mut writes = Vec::new();
    for mut node in serde_json::from_value::<Vec<Value>>(api.get(DROVER_NODES).await?["items"].take())? {
        if let Some(name) = names.get(node["metadata"]["name"].as_str().unwrap_or_default()) {
            node["status"]["phase"] = "Suspect".into();
            writes.push((format!("{DROVER_NODES}/{name}/status"), node));
        }
    }
    let start = Instant::now();
    api.put_all(&writes).await?;
    Ok(start.elapsed())
}
