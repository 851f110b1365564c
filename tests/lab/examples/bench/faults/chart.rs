//! Drover as its users run it: from its chart, in pods on the nodes that die.
//!
//! Of three nodes, one hosts the leader, one the standby, and one no replica. Every sample has a new cluster,
//! since a node that has been Down takes no work for a while.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_lab::story::Story;
use drover_lab::{Lab, Node, eventually, secs};
use futures::future::join_all;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::beacons::Beacons;
use super::task::Task;
use super::{Heartbeat, LIMIT, SETTLING, phases};
use crate::api::{Api, JOBS, REGISTRATIONS};
use crate::measures::{
    IN_PODS, LEADER_SURVIVES, LEADERS_NODE, MAJORITY_RUNNING, MAJORITY_WITHDRAWN, NODE_ALONE, POD_START,
    STANDBY_SURVIVES, STANDBY_THEN_LEADER,
};
use crate::{Bench, Section, drover, poll};

const NODES: usize = 3;

/// From the death of the standby's node until that of the leader's.
const INTERVAL: Duration = secs(30);

struct Installation {
    leader: Node,
    standby: Node,
    worker: Node,
    beacons: Beacons,
    api: Api,
    story: Story,
}

pub fn run(bench: &Bench) {
    if bench.wants(Section::InPods) {
        for phase in phases(bench.runs(3)) {
            bench.attempt(NODE_ALONE, node_alone(bench, phase));
            bench.attempt(LEADERS_NODE, leaders_node(bench, phase));
            bench.attempt(STANDBY_THEN_LEADER, standby_then_leader(bench));
        }
        bench.print_results(&[IN_PODS]);
    }
    if bench.wants(Section::TwoOfThree) {
        for phase in phases(bench.runs(3)) {
            for subject in [LEADER_SURVIVES, STANDBY_SURVIVES] {
                bench.attempt(subject, two_of_three(bench, subject, phase));
            }
        }
        bench.print_results(&[MAJORITY_WITHDRAWN, MAJORITY_RUNNING]);
    }
}

async fn node_alone(bench: &Bench, phase: f64) -> Result<()> {
    let cluster = Installation::start(bench).await?;
    let task = cluster.settle_task_on(&cluster.worker).await?;
    cluster.until_phase(&task.home, phase).await?;
    bench.store.add(&IN_PODS, NODE_ALONE, cluster.fail_over(&task).await?)
}

async fn leaders_node(bench: &Bench, phase: f64) -> Result<()> {
    let cluster = Installation::start(bench).await?;
    let task = cluster.settle_task_on(&cluster.leader).await?;
    cluster.until_phase(&task.home, phase).await?;
    cluster.check_leader().await?;
    bench.store.add(&IN_PODS, LEADERS_NODE, cluster.fail_over(&task).await?)
}

/// The standby's node dies just after a heartbeat, which leaves the least time to replace the standby.
async fn standby_then_leader(bench: &Bench) -> Result<()> {
    let cluster = Installation::start(bench).await?;
    let task = cluster.settle_task_on(&cluster.leader).await?;
    cluster.until_phase(&cluster.standby, 0.0).await?;
    let first_death = Instant::now();
    cluster.standby.kill().await;
    sleep_until(first_death + INTERVAL).await;
    cluster.check_leader().await?;
    bench.store.add(&IN_PODS, STANDBY_THEN_LEADER, cluster.fail_over(&task).await?)
}

/// A service has an instance on each node, and gets its spares without asking.
async fn two_of_three(bench: &Bench, subject: &'static str, phase: f64) -> Result<()> {
    let cluster = Installation::start(bench).await?;
    let Installation { leader, standby, worker, beacons, api, .. } = &cluster;
    let (survivor, victims) =
        if subject == LEADER_SURVIVES { (leader, [standby, worker]) } else { (standby, [leader, worker]) };

    let mut job = Task::new("web", survivor).serving("web").drover_job();
    job["spec"]["count"] = NODES.into();
    job["spec"]["affinities"] = Value::Null;
    let submitted = Instant::now();
    api.post(JOBS, &job).await?;
    poll::time_of("every instance runs", LIMIT, async || beacons.lives("web").len() == NODES).await?;
    let lives = beacons.lives("web");
    for measure in [&MAJORITY_WITHDRAWN, &MAJORITY_RUNNING] {
        bench.store.add(measure, POD_START, (lives[0].began - submitted).as_secs_f64())?;
    }
    sleep(SETTLING).await;
    for node in [leader, standby, worker] {
        ensure!(
            cluster.passing_on(node).await? == 1,
            "{} does not have one instance: {lives:?}",
            node.name()
        );
    }

    cluster.until_phase(worker, phase).await?;
    cluster.check_leader().await?;
    let killed = Instant::now();
    let withdrawal = poll::time_of("the dead instances are withdrawn", LIMIT, async || {
        for victim in victims {
            ensure!(cluster.passing_on(victim).await? == 0, "{} has a passing instance", victim.name());
        }
        Ok(())
    });
    let recovery = poll::time_of("every instance runs again", LIMIT, async || {
        beacons.lives("web").iter().filter(|life| life.is_on(survivor) && life.ended.is_none()).count()
            >= NODES
    });
    let (_, withdrawn, running) = tokio::join!(join_all(victims.map(Node::kill)), withdrawal, recovery);
    bench.store.add(&MAJORITY_WITHDRAWN, subject, (withdrawn? - killed).as_secs_f64())?;
    bench.store.add(&MAJORITY_RUNNING, subject, (running? - killed).as_secs_f64())
}

impl Installation {
    async fn start(bench: &Bench) -> Result<Self> {
        let story = Story::begin(Lab::real(NODES), &bench.options.drover).await?;
        let (lab, api) = (&story.lab, Api::of(&story.lab));
        eventually("every node takes work", LIMIT, async || drover::takes_work(&api, NODES).await).await;
        let leader = lab.node(&lab.release().leader().await?.node);
        let replicas = lab.release().replicas().await?;
        let standby = replicas.iter().find(|replica| replica.node != leader.name());
        let standby = lab.node(&standby.context("no other node has a replica")?.node);
        let worker =
            lab.nodes().into_iter().find(|node| ![leader.name(), standby.name()].contains(&node.name()));
        let worker = worker.context("every node has a replica")?;
        Ok(Self { leader, standby, worker, beacons: Beacons::listen(&lab.router())?, api, story })
    }

    async fn settle_task_on(&self, home: &Node) -> Result<Task> {
        // A node's first pod is slow to start, as it sets up the node's pod network.
        let first = Task::new("first", &self.worker);
        self.api.post(JOBS, &first.drover_job()).await?;
        self.beacons.until_at_home(&first).await?;
        self.api.delete(&format!("{JOBS}/{}", first.job)).await?;

        let task = Task::new("app", home).with_spares();
        self.api.post(JOBS, &task.drover_job()).await?;
        self.beacons.until_at_home(&task).await?;
        sleep(SETTLING).await;
        Ok(task)
    }

    async fn until_phase(&self, node: &Node, phase: f64) -> Result<()> {
        Heartbeat::until_phase(phase, async || Heartbeat::of_kubelet(&self.api, node).await).await
    }

    async fn check_leader(&self) -> Result<()> {
        let node = self.story.lab.release().leader().await?.node;
        ensure!(node == self.leader.name(), "the lead has moved to {node} before its time");
        Ok(())
    }

    /// Kills the task's node, and returns the seconds until the task runs elsewhere.
    async fn fail_over(&self, task: &Task) -> Result<f64> {
        self.beacons.check_untouched(task)?;
        let killed = Instant::now();
        task.home.kill().await;
        Ok((self.beacons.until_elsewhere(task).await - killed).as_secs_f64())
    }

    async fn passing_on(&self, node: &Node) -> Result<usize> {
        let list = self.api.get(REGISTRATIONS).await?;
        let passes_there = |registration: &&Value| {
            registration["spec"]["nodeName"] == node.name() && registration["status"]["health"] == "Passing"
        };
        Ok(list["items"].as_array().into_iter().flatten().filter(passes_there).count())
    }
}
