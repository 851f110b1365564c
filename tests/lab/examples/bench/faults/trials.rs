//! What is done to every contender. Each trial begins with instances that have settled.

use std::time::Duration;

use anyhow::Result;
use drover_lab::{Node, eventually, secs};
use futures::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::beacons::Beacons;
use super::task::Task;
use super::{AFTERMATH, BLACK_HOLE, Cluster, Contender, FLOOR, Heartbeat, LIMIT, NODES, SETTLING, phases};
use crate::measures::{
    FAILOVER, IDLE_ANONYMOUS, IDLE_MEMORY, Measure, NEW_LEADER, NO_SPARE, OUTAGE, POD_START, RESTARTS,
};
use crate::usage::Usage;
use crate::{Bench, poll};

/// A stock controller manager taints one node in 10 s, and notices a death up to 15 s sooner or later.
const STAGGER: Duration = secs(25);

pub struct Trials<'a, C> {
    bench: &'a Bench,
    contender: Contender,
    cluster: C,
    beacons: Beacons,
    /// The tasks whose jobs exist.
    tasks: Vec<Task>,
    generation: usize,
    /// Every node has its instance, and no fault has touched one.
    pristine: bool,
}

impl<'a, C: Cluster> Trials<'a, C> {
    pub async fn open(bench: &'a Bench, contender: Contender) -> Result<Self> {
        let _floor = FLOOR.write().await;
        let cluster = C::start(bench, contender).await?;
        let beacons = Beacons::listen(&cluster.router())?;
        Ok(Self { bench, contender, cluster, beacons, tasks: Vec::new(), generation: 0, pristine: false })
    }

    pub async fn idle_memory(&mut self) -> Result<()> {
        self.populate().await?;
        for _ in 0..self.bench.runs(3) {
            sleep(secs(10)).await;
            for server in self.cluster.servers() {
                let usage = Usage::of(server)?;
                self.bench.store.add(&IDLE_MEMORY, self.contender.subject(), usage.memory)?;
                self.bench.store.add(&IDLE_ANONYMOUS, self.contender.subject(), usage.anonymous_memory)?;
            }
        }
        Ok(())
    }

    /// Drops every packet between the nodes and the control plane, whose parts still hear each other.
    pub async fn black_holes(&mut self) -> Result<()> {
        let nodes = self.cluster.nodes();
        for _ in 0..self.bench.runs(3) {
            self.populate().await?;
            self.pristine = false;
            join_all(nodes.iter().map(Node::cut)).await;
            sleep(BLACK_HOLE).await;
            join_all(nodes.iter().map(Node::heal)).await;
            let healed = Instant::now();
            for node in &nodes {
                self.until_heard(node, healed).await;
            }
            eventually("every node is back", LIMIT, async || self.cluster.is_whole().await).await;
            sleep(AFTERMATH).await;
            let restarted =
                self.tasks.iter().filter(|task| self.beacons.check_untouched(task).is_err()).count();
            self.bench.store.add(&RESTARTS, self.contender.subject(), restarted as f64)?;
            self.pristine = restarted == 0;
        }
        Ok(())
    }

    pub async fn failovers(&mut self, shared_phases: &[f64]) -> Result<()> {
        match self.contender {
            Contender::Deployment => self.overlapping_failovers(STAGGER).await,
            Contender::DeploymentTuned => self.overlapping_failovers(Duration::ZERO).await,
            _ => self.single_failovers(shared_phases).await,
        }
    }

    /// The new Job is submitted at once, and again for as long as that fails.
    pub async fn leader_deaths(&mut self) -> Result<()> {
        let home = self.cluster.nodes().remove(0);
        for run in 0..self.bench.runs(3) {
            // A leader dies in the middle of its term, and not while it still waits out the last one's.
            sleep(SETTLING).await;
            let task = Task::new(&format!("new-{run}"), &home);
            let _floor = FLOOR.write().await;
            let killed = self.cluster.kill_leader().await?;
            poll::time_of("a Job is taken", LIMIT, async || self.cluster.submit(&task).await).await?;
            let placed =
                poll::time_of("it is placed", LIMIT, async || self.cluster.is_placed(&task.job).await)
                    .await?;
            self.bench.store.add(&NEW_LEADER, self.contender.subject(), (placed - killed).as_secs_f64())?;
            self.cluster.remove(&task.job).await?;
            self.cluster.replace_killed_leader().await?;
        }
        Ok(())
    }

    /// Kills one node at a time, and has it back before the next. Only the victim and the node after it have work.
    async fn single_failovers(&mut self, phases: &[f64]) -> Result<()> {
        // A node's first pod is slow to start, as it sets up the node's pod network.
        self.start_on_every_node().await?;
        self.remove_tasks().await?;
        let nodes = self.cluster.nodes();
        let mut dead = None;
        for (number, &phase) in phases.iter().enumerate() {
            let (victim, client) = (&nodes[number % nodes.len()], &nodes[(number + 1) % nodes.len()]);
            let floor = FLOOR.write().await;
            let (task, alone) = self.prepare(&format!("victim-{number}"), victim, client).await?;
            let settled = Instant::now() + SETTLING;
            if let Some(node) = dead.replace(victim) {
                self.revive(node).await;
            }
            drop(floor);
            sleep_until(settled).await;

            let _floor = FLOOR.read().await;
            let failover = self.fail_over(&task, alone.as_ref(), phase);
            if self.contender == Contender::DeploymentFast {
                failover.await?;
            } else {
                let (killed, end) = self.cluster.time_outage(&task, client, failover).await?;
                self.bench.store.add(&OUTAGE, self.contender.subject(), (end - killed).as_secs_f64())?;
            }
            self.remove_tasks().await?;
        }
        Ok(())
    }

    /// Starts the victim's task. Drover also gets one that has no spare, which is returned second, and a second
    /// instance of the service for the requests to go to.
    async fn prepare(&mut self, name: &str, victim: &Node, client: &Node) -> Result<(Task, Option<Task>)> {
        let task = Task::new(name, victim).with_spares().serving(name);
        let start = self.start(&task).await?;
        if self.contender == Contender::Drover {
            self.bench.store.add(&NO_SPARE, POD_START, start.as_secs_f64())?;
        }
        if !self.contender.is_drover() {
            return Ok((task, None));
        }
        let alone = Task::new(&format!("{name}-alone"), victim);
        self.start(&alone).await?;
        self.start(&Task::new(&format!("{name}-peer"), client).serving(name)).await?;
        Ok((task, Some(alone)))
    }

    /// Returns the time from the task's submission until it ran.
    async fn start(&mut self, task: &Task) -> Result<Duration> {
        let submitted = Instant::now();
        self.cluster.submit(task).await?;
        self.tasks.push(task.clone());
        Ok(self.beacons.until_at_home(task).await? - submitted)
    }

    /// Takes the samples of one kill, and returns its time.
    async fn fail_over(&self, task: &Task, alone: Option<&Task>, phase: f64) -> Result<Instant> {
        let killed = self.kill(task, phase).await?;
        self.time_replacement(&FAILOVER, task, killed).await?;
        if let Some(alone) = alone {
            self.time_replacement(&NO_SPARE, alone, killed).await?;
        }
        Ok(killed)
    }

    /// Where a failover takes a minute or six, half of the nodes are killed before the first is over.
    async fn overlapping_failovers(&mut self, stagger: Duration) -> Result<()> {
        let phases = phases(self.bench.runs(3));
        let mut dead = Vec::<(Task, Instant)>::new();
        for round in phases.chunks(usize::from(NODES) / 2) {
            for (task, _) in std::mem::take(&mut dead) {
                let _floor = FLOOR.write().await;
                self.revive(&task.home).await;
                self.cluster.cordon(&task.home, false).await?;
            }
            self.populate().await?;
            self.pristine = false;
            for &phase in round {
                let task = self.tasks.remove(0);
                // Or a replacement could go to a node whose death is not yet known.
                self.cluster.cordon(&task.home, true).await?;
                let killed = self.kill(&task, phase).await?;
                dead.push((task, killed));
                sleep(stagger).await;
            }
            for (task, killed) in &dead {
                self.time_replacement(&FAILOVER, task, *killed).await?;
                // So that no later victim has two instances to replace.
                self.cluster.remove(&task.job).await?;
            }
        }
        Ok(())
    }

    async fn kill(&self, task: &Task, phase: f64) -> Result<Instant> {
        Heartbeat::until_phase(phase, async || self.cluster.heartbeat(&task.home).await).await?;
        self.beacons.check_untouched(task)?;
        let killed = Instant::now();
        task.home.kill().await;
        Ok(killed)
    }

    async fn time_replacement(&self, measure: &Measure, task: &Task, killed: Instant) -> Result<()> {
        let time = self.beacons.until_elsewhere(task).await - killed;
        self.bench.store.add(measure, self.contender.subject(), time.as_secs_f64())
    }

    async fn revive(&self, node: &Node) {
        let booted = Instant::now();
        node.restart().await;
        self.until_heard(node, booted).await;
        // It is still busy clearing up after its last life.
        sleep(secs(2)).await;
    }

    async fn until_heard(&self, node: &Node, since: Instant) {
        let is_heard = async || self.cluster.heartbeat(node).await.is_ok_and(|beat| beat.sent > since);
        eventually(&format!("{} sends a heartbeat", node.name()), LIMIT, is_heard).await;
    }

    async fn populate(&mut self) -> Result<()> {
        if !self.pristine {
            self.start_on_every_node().await?;
            sleep(SETTLING).await;
            self.pristine = true;
        }
        Ok(())
    }

    async fn start_on_every_node(&mut self) -> Result<()> {
        eventually("every node takes work", LIMIT, async || self.cluster.is_whole().await).await;
        let _floor = FLOOR.write().await;
        self.remove_tasks().await?;
        self.generation += 1;
        for home in self.cluster.nodes() {
            let task = Task::new(&format!("{}-{}", home.name(), self.generation), &home);
            self.cluster.submit(&task).await?;
            self.tasks.push(task);
        }
        for task in &self.tasks {
            self.beacons.until_at_home(task).await?;
        }
        Ok(())
    }

    async fn remove_tasks(&mut self) -> Result<()> {
        self.pristine = false;
        for task in std::mem::take(&mut self.tasks) {
            self.cluster.remove(&task.job).await?;
        }
        Ok(())
    }
}
