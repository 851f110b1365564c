//! Faults that pass, and must end nothing.
//!
//! Every node has two single instances: one gets spares, and the other must never run twice. Each fault meets new
//! replicas, since one that has been misled by a node's link trusts it less, and would hide a false alarm.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use drover_lab::{Image, Lab, Node, eventually, secs};
use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::beacons::Beacons;
use super::task::Task;
use super::{AFTERMATH, BLACK_HOLE, Heartbeat, LIMIT, NODES, SETTLING};
use crate::api::{Api, JOBS, PODS};
use crate::drover::{self, Drover, Replica};
use crate::measures::{self, BLIP_HARM, BLIP_SPARES};
use crate::{Bench, Section};

/// One cut for each node: its seconds, and how far from one heartbeat to the next it begins. A cut that begins
/// late loses a heartbeat, which TCP sends again only well after the cut is over.
const CUTS: [(u64, f64); NODES as usize] = [(2, 0.9), (4, 0.7), (6, 0.5), (8, 0.3), (9, 0.15), (9, 0.95)];

/// How long the load, the loss and a replica's cut last. It is longer than a lease's TTL.
const SPELL: Duration = secs(20);

/// New replicas get this long to make their links.
const WARM_UP: Duration = secs(3);

/// The Unix group by which the router tells the leader's packets from the standby's.
const LEADERS_GROUP: u32 = 64_000;

#[derive(Clone, Copy)]
enum Fault {
    Cuts,
    BlackHole,
    KubeletRestart,
    FullLoad,
    PacketLoss,
    ReplicaCut,
}

struct Cluster {
    /// Empty until the first fault, and after one that did harm.
    tasks: Vec<Task>,
    /// Makes the names of replicas, Jobs and pods unique.
    round: usize,
    beacons: Beacons,
    drover: Drover,
    api: Api,
    lab: Lab,
}

pub fn run(bench: &Bench) {
    let mut faults = Vec::new();
    if bench.wants(Section::Cuts) {
        faults.push(Fault::Cuts);
    }
    if bench.wants(Section::Blips) {
        use Fault::{BlackHole, FullLoad, KubeletRestart, PacketLoss, ReplicaCut};
        faults.extend([KubeletRestart, FullLoad, PacketLoss, ReplicaCut, BlackHole]);
    }
    if faults.is_empty() {
        return;
    }
    let Some(mut cluster) = bench.attempt("blips: starting", Cluster::start(bench)) else { return };
    for _ in 0..bench.runs(3) {
        for &fault in &faults {
            bench.attempt(fault.subject(), cluster.suffer(bench, fault));
        }
    }
    bench.print_results(&[BLIP_HARM, BLIP_SPARES]);
}

impl Fault {
    fn subject(self) -> &'static str {
        match self {
            Self::Cuts => measures::CUTS,
            Self::BlackHole => measures::BLACK_HOLE,
            Self::KubeletRestart => measures::KUBELET_RESTART,
            Self::FullLoad => measures::FULL_LOAD,
            Self::PacketLoss => measures::PACKET_LOSS,
            Self::ReplicaCut => measures::REPLICA_CUT,
        }
    }
}

impl Cluster {
    async fn start(bench: &Bench) -> Result<Self> {
        let lab = Lab::real(NODES.into()).start().await?;
        let drover = Drover::install(&lab, &bench.options.drover).await?;
        let beacons = Beacons::listen(&lab.router())?;
        Ok(Self { tasks: Vec::new(), round: 0, beacons, drover, api: Api::of(&lab), lab })
    }

    async fn suffer(&mut self, bench: &Bench, fault: Fault) -> Result<()> {
        self.round += 1;
        let replicas = self.start_replicas().await?;
        if self.tasks.is_empty() {
            self.populate().await?;
        }
        let mut spares = self.api.watch(PODS, "labelSelector=drover.dev/spare").await?;
        self.inflict(fault).await?;
        self.until_whole().await;
        sleep(AFTERMATH).await;

        let spares: BTreeSet<_> = spares.drain()?.into_iter().map(|pod| pod.metadata.name).collect();
        let harmed = self.tasks.iter().filter(|task| self.is_harmed(task)).count();
        bench.store.add(&BLIP_HARM, fault.subject(), harmed as f64)?;
        bench.store.add(&BLIP_SPARES, fault.subject(), spares.len() as f64)?;
        if harmed > 0 {
            for task in std::mem::take(&mut self.tasks) {
                self.api.delete(&format!("{JOBS}/{}", task.job)).await?;
            }
        }
        for replica in replicas.iter().rev() {
            replica.process.terminate().await;
        }
        Ok(())
    }

    /// The leader comes first.
    async fn start_replicas(&self) -> Result<[Replica; 2]> {
        let Self { drover, lab, round, .. } = self;
        let join_group = |command: &mut Command| _ = command.gid(LEADERS_GROUP);
        let leader = drover.start_with(lab, &format!("leader-{round}"), join_group).await?;
        leader.until_leading(lab).await;
        let standby = drover.start(lab, &format!("standby-{round}")).await?;
        self.until_whole().await;
        sleep(WARM_UP).await;
        Ok([leader, standby])
    }

    async fn populate(&mut self) -> Result<()> {
        let mut tasks = Vec::new();
        for home in self.lab.nodes() {
            let name = format!("{}-{}", home.name(), self.round);
            tasks.push(Task::new(&name, &home).with_spares());
            tasks.push(Task::new(&format!("{name}-alone"), &home));
        }
        for task in &tasks {
            self.api.post(JOBS, &task.drover_job()).await?;
        }
        for task in &tasks {
            self.beacons.until_at_home(task).await?;
        }
        sleep(SETTLING).await;
        self.tasks = tasks;
        Ok(())
    }

    /// Returns once the fault is over, and every node that it touched has sent a heartbeat since.
    async fn inflict(&self, fault: Fault) -> Result<()> {
        let nodes = self.lab.nodes();
        match fault {
            Fault::Cuts => {
                for (node, (seconds, phase)) in nodes.iter().zip(CUTS) {
                    self.until_phase(node, phase).await?;
                    node.cut().await;
                    sleep(secs(seconds)).await;
                    node.heal().await;
                    self.until_heard(std::slice::from_ref(node)).await;
                }
            }
            Fault::BlackHole => {
                join_all(nodes.iter().map(Node::cut)).await;
                sleep(BLACK_HOLE).await;
                join_all(nodes.iter().map(Node::heal)).await;
                self.until_heard(&nodes).await;
            }
            Fault::KubeletRestart => {
                // Just before a heartbeat is due, so that the silence is the longest.
                self.until_phase(&nodes[0], 0.95).await?;
                nodes[0].restart_kubelet().await;
                self.until_heard(&nodes[..1]).await;
            }
            Fault::FullLoad => self.burn(&nodes[0]).await?,
            Fault::PacketLoss => {
                join_all(nodes.iter().map(|node| node.lose_packets(5))).await;
                sleep(SPELL).await;
                join_all(nodes.iter().map(Node::heal)).await;
            }
            Fault::ReplicaCut => {
                self.lab.router().cut_group_from_nodes(LEADERS_GROUP).await;
                sleep(SPELL).await;
                self.lab.router().heal_group().await;
            }
        }
        Ok(())
    }

    /// Runs a pod that has asked for most of the node's processors, and has four busy loops for each.
    async fn burn(&self, node: &Node) -> Result<()> {
        let cores = thread::available_parallelism()?.get();
        let busy_loop = format!("timeout {} sh -c 'while :; do :; done' & ", SPELL.as_secs());
        let container = json!({
            "name": "burn",
            "image": Image::BUSYBOX,
            "command": ["sh", "-c", busy_loop.repeat(4 * cores) + "wait"],
            "resources": {"requests": {"cpu": format!("{}m", 900 * cores)}},
        });
        let name = format!("burn-{}", self.round);
        let spec = json!({"nodeName": node.name(), "restartPolicy": "Never", "containers": [container]});
        let mut pod = self.api.watch(PODS, &format!("fieldSelector=metadata.name%3D{name}")).await?;
        self.api.post(PODS, &json!({"metadata": {"name": name}, "spec": spec})).await?;
        pod.until("the load is over", LIMIT, |pod| pod.status.phase == "Succeeded").await.map(drop)
    }

    /// Its original has ended, or it has had a second copy that it did not ask for.
    fn is_harmed(&self, task: &Task) -> bool {
        let lives = self.beacons.lives(&task.job);
        lives[0].ended.is_some() || (lives.len() > 1 && !task.wants_spares)
    }

    async fn until_phase(&self, node: &Node, phase: f64) -> Result<()> {
        Heartbeat::until_phase(phase, async || Heartbeat::of_kubelet(&self.api, node).await).await
    }

    async fn until_heard(&self, nodes: &[Node]) {
        let since = Instant::now();
        for node in nodes {
            let is_heard =
                async || Heartbeat::of_kubelet(&self.api, node).await.is_ok_and(|beat| beat.sent > since);
            eventually(&format!("{} sends a heartbeat", node.name()), LIMIT, is_heard).await;
        }
    }

    async fn until_whole(&self) {
        eventually("every node takes work", LIMIT, async || {
            drover::takes_work(&self.api, NODES.into()).await
        })
        .await;
    }
}
