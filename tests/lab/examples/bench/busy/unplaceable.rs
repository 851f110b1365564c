//! Whether one tenant's typo delays another tenant's failover.
//!
//! A Job of 10,000 is updated from `cpu: 100m` to `cpu: 100`, which fits nowhere. Other pods come and go,
//! and each of those frees room that the Job might want. Times count from the dead node's last heartbeat, so
//! that the moment of the kill does not matter.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use drover_lab::{Lab, Node, eventually, secs};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

use super::{LIMIT, Workload, until_quiet, until_ready};
use crate::Bench;
use crate::api::{Api, DROVER_NODES, JOBS, OTHER_JOBS, OTHER_PODS, Object, PODS, Watch};
use crate::drover::Drover;
use crate::faults::Heartbeat;
use crate::measures::{QUIET, TERMS_LOST, UNPLACEABLE, UNTIL_DOWN, UNTIL_REPLACED};

/// What has not happened this long after the last heartbeat is stored as having taken this long.
const PATIENCE: Duration = secs(100);

/// One of the pods that come and go exists for this long, and then the next.
const POD_LIFETIME: Duration = Duration::from_millis(200);

/// The second tenant's only instance.
struct Victim<'a> {
    bench: &'a Bench,
    lab: &'a Lab,
    pods: Watch,
    dead_nodes: Vec<String>,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let lab = Lab::simulated(bench.size(2000)).start().await?;
    println!("  the nodes have joined");
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let leader = drover.start_leader(&lab, "leader").await?;
    println!("  the leader is process {}", leader.process.pid());
    let api = Api::of(&lab);
    api.create_other_namespace().await?;
    let mut victim =
        Victim { bench, lab: &lab, pods: api.watch(OTHER_PODS, "").await?, dead_nodes: Vec::new() };
    api.post(OTHER_JOBS, &Workload { count: 1, millicores: 100 }.job("victim")).await?;
    api.post(JOBS, &Workload { count: bench.size(10_000), millicores: 100 }.job("large")).await?;
    until_ready(&api, "large").await;
    println!("  the large Job runs");

    for _ in 0..bench.runs(3) {
        until_quiet(&lab, secs(1)).await?;
        victim.fail_over(QUIET).await?;
    }

    let lost_before = leader.terms_lost(&lab).await?;
    let path = format!("{JOBS}/large");
    // A status that Drover writes meanwhile makes the update conflict.
    eventually("the Job is updated", LIMIT, async || {
        let mut job = api.get(&path).await?;
        job["spec"]["groups"][0]["template"]["spec"] = Workload { count: 0, millicores: 100_000 }.pod_spec();
        api.put(&path, &job).await
    })
    .await;
    let failovers = async {
        for _ in 0..bench.runs(3) {
            if !victim.fail_over(UNPLACEABLE).await? {
                break;
            }
        }
        anyhow::Ok(())
    };
    tokio::select! {
        result = failovers => result?,
        Err(error) = come_and_go(&api, &lab) => return Err(error),
    }
    bench.store.add(&TERMS_LOST, UNPLACEABLE, leader.terms_lost(&lab).await? - lost_before)?;

    eventually("the Job says that it fits nowhere", secs(30), async || {
        let status = api.get(&path).await?["status"].take();
        let mut reasons = status["groups"][0]["waiting"].as_array().into_iter().flatten();
        anyhow::ensure!(reasons.any(|waiting| waiting["reason"] == "Unplaceable"), "{status}");
        Ok(())
    })
    .await;
    Ok(())
}

impl Victim<'_> {
    /// Kills the instance's node, and takes the samples. Returns whether the instance was replaced.
    async fn fail_over(&mut self, subject: &'static str) -> Result<bool> {
        let api = Api::of(self.lab);
        let node = self.running_on().await?;
        let mut phases =
            api.watch(DROVER_NODES, &format!("fieldSelector=metadata.name%3D{}", node.name())).await?;
        node.kill().await;
        self.dead_nodes.push(node.name().to_owned());
        let last_heartbeat = Heartbeat::of_kubelet(&api, &node).await?.sent;

        let deadline = last_heartbeat + PATIENCE;
        let down = time_of(&mut phases, deadline, |node| node.status.phase == "Down").await?;
        let is_new = |pod: &Object| !self.dead_nodes.contains(&pod.spec.node_name);
        let replaced = time_of(&mut self.pods, deadline, is_new).await?;
        self.bench.store.add(&UNTIL_DOWN, subject, (down - last_heartbeat).as_secs_f64())?;
        self.bench.store.add(&UNTIL_REPLACED, subject, (replaced - last_heartbeat).as_secs_f64())?;
        Ok(replaced < deadline)
    }

    /// Waits until the instance runs on a node that is alive.
    async fn running_on(&mut self) -> Result<Node> {
        let runs =
            |pod: &Object| pod.status.phase == "Running" && !self.dead_nodes.contains(&pod.spec.node_name);
        let (_, pod) = self.pods.until("the instance runs", LIMIT, runs).await?;
        Ok(self.lab.node(&pod.spec.node_name))
    }
}

/// When the first wanted change was heard of, or else the deadline.
async fn time_of(
    watch: &mut Watch,
    deadline: Instant,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Instant> {
    match timeout_at(deadline, watch.until("the failover", LIMIT, is_wanted)).await {
        Ok(change) => Ok(change?.0),
        Err(_elapsed) => Ok(deadline),
    }
}

/// Creates and deletes pods that are not Drover's, on one node after another.
async fn come_and_go(api: &Api, lab: &Lab) -> Result<Infallible> {
    let nodes = lab.nodes();
    let mut spec = Workload { count: 1, millicores: 10 }.pod_spec();
    let mut number = 0;
    loop {
        spec["nodeName"] = nodes[number % nodes.len()].name().into();
        let name = format!("passing-{number}");
        api.post(PODS, &json!({"metadata": {"name": name}, "spec": spec})).await?;
        sleep(POD_LIFETIME).await;
        api.delete(&format!("{PODS}/{name}?gracePeriodSeconds=0")).await?;
        number += 1;
    }
}
