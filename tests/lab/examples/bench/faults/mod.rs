//! The sections that mostly wait: failovers, faults that pass and idle memory, on real nodes.
//!
//! Every contender gets the same nodes, the same task and the same faults, and is judged by what the
//! task's own process reports. Its control plane runs on the router, where no node's death touches it,
//! except in [`chart`].

mod beacons;
mod blips;
mod chart;
mod heartbeat;
mod kubelet_log;
mod kubernetes;
mod nomad;
mod sidecar;
mod task;
mod trials;

use std::thread;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use drover_lab::{Node, Process, Router, secs};
use tokio::sync::RwLock;
use tokio::time::Instant;

pub use self::heartbeat::{Heartbeat, phases};
use self::kubernetes::Kubernetes;
pub use self::kubernetes::Limits;
use self::nomad::Nomad;
use self::task::Task;
use self::trials::Trials;
use crate::{Bench, Section, measures};

/// Three can be dead at once before Kubernetes takes it for a partition, and stops evicting.
const NODES: u8 = 6;

/// A kubelet renews every quarter of this.
pub const FAST_LEASE: u32 = 8;

const LIMIT: Duration = secs(180);

/// Drover and Nomad call a new instance healthy after 10 s.
const SETTLING: Duration = secs(12);

const BLACK_HOLE: Duration = secs(20);

/// How long a restart is still waited for once every node is back.
const AFTERMATH: Duration = secs(10);

/// Held alone for what keeps the processors busy, and shared by the failovers that are short enough to feel it.
static FLOOR: RwLock<()> = RwLock::const_new(());

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Contender {
    Drover,
    DroverFast,
    Nomad,
    NomadFast,
    Deployment,
    DeploymentTuned,
    DeploymentFast,
}

/// The lanes wait side by side, each with one cluster at a time.
const LANES: [&[Contender]; 3] = [
    &[Contender::Deployment, Contender::DeploymentTuned],
    &[Contender::Drover, Contender::DroverFast, Contender::DeploymentFast],
    &[Contender::Nomad, Contender::NomadFast],
];

/// An orchestrator on [`NODES`] nodes.
trait Cluster: Sized {
    async fn start(bench: &Bench, contender: Contender) -> Result<Self>;

    fn nodes(&self) -> Vec<Node>;

    fn router(&self) -> Router;

    /// The processes whose memory is compared.
    fn servers(&self) -> Vec<&Process>;

    async fn submit(&self, task: &Task) -> Result<()>;

    /// Fails unless the job's instance has been given a node.
    async fn is_placed(&self, job: &str) -> Result<()>;

    /// Runs a failover of the task, and also returns when its service's clients stopped being sent to the dead
    /// node. `client` is a node that stays alive.
    async fn time_outage<T>(
        &self,
        task: &Task,
        client: &Node,
        failover: impl Future<Output = Result<T>>,
    ) -> Result<(T, Instant)>;

    /// Kills the leader's process, and returns when it did.
    async fn kill_leader(&mut self) -> Result<Instant>;

    /// Starts a process in place of the one that was killed, and waits until it could take over.
    async fn replace_killed_leader(&mut self) -> Result<()>;

    async fn remove(&self, job: &str) -> Result<()>;

    async fn heartbeat(&self, node: &Node) -> Result<Heartbeat>;

    /// Fails unless the control plane would give work to every node.
    async fn is_whole(&self) -> Result<()>;

    /// Keeps new work off a node, or lets it on again.
    async fn cordon(&self, node: &Node, closed: bool) -> Result<()>;
}

impl Contender {
    fn subject(self) -> &'static str {
        match self {
            Self::Drover => measures::DROVER,
            Self::DroverFast => measures::DROVER_FAST,
            Self::Nomad => measures::NOMAD,
            Self::NomadFast => measures::NOMAD_FAST,
            Self::Deployment => measures::DEPLOYMENT,
            Self::DeploymentTuned => measures::DEPLOYMENT_TUNED,
            Self::DeploymentFast => measures::DEPLOYMENT_FAST,
        }
    }

    fn is_drover(self) -> bool {
        matches!(self, Self::Drover | Self::DroverFast)
    }

    fn is_fast(self) -> bool {
        matches!(self, Self::DroverFast | Self::NomadFast | Self::DeploymentFast)
    }

    fn is_in(self, section: Section, bench: &Bench) -> bool {
        let chosen = &bench.options.contenders;
        bench.wants(section)
            && (chosen.is_empty() || chosen.contains(&self))
            && (!matches!(section, Section::Memory | Section::Leader)
                || matches!(self, Self::Drover | Self::Nomad))
    }
}

pub fn run(bench: &Bench) {
    compare(bench);
    chart::run(bench);
    blips::run(bench);
    if bench.wants(Section::KubeletLog) {
        bench.attempt("the kubelet's log", kubelet_log::run(bench));
        bench.print_results(&[measures::KUBELET_LINES]);
    }
    if bench.wants(Section::Sidecar) {
        bench.attempt("the sidecar", sidecar::run(bench));
        bench.print_results(&[measures::SIDECAR_START, measures::SIDECAR_MEMORY]);
    }
}

/// The sections in which Drover has peers.
fn compare(bench: &Bench) {
    // Drawn once, so that all are killed at the same points.
    let phases = &phases(bench.runs(NODES.into()));
    let lane = move |contenders: &[Contender]| {
        for &contender in contenders {
            match contender {
                Contender::Nomad | Contender::NomadFast => measure::<Nomad>(bench, contender, phases),
                _ => measure::<Kubernetes>(bench, contender, phases),
            }
        }
    };
    // The lab allows one cluster of real nodes for each core.
    if thread::available_parallelism().is_ok_and(|cores| cores.get() >= 2) {
        thread::scope(|scope| LANES.map(|contenders| scope.spawn(move || lane(contenders))).map(drop));
    } else {
        lane(&LANES.concat());
    }
    if bench.wants(Section::Leader) {
        bench.print_results(&[measures::NEW_LEADER]);
    }
    if bench.wants(Section::Failover) {
        bench.print_results(&[measures::FAILOVER, measures::NO_SPARE, measures::OUTAGE]);
    }
}

fn measure<C: Cluster>(bench: &Bench, contender: Contender, phases: &[f64]) {
    let sections = [Section::Memory, Section::BlackHole, Section::Leader, Section::Failover];
    let [memory, black_hole, leader, failover] = sections.map(|section| contender.is_in(section, bench));
    if !(memory || black_hole || leader || failover) {
        return;
    }
    let label = |step| format!("{}: {step}", contender.subject());
    let Some(mut trials) = bench.attempt(&label("starting"), Trials::<C>::open(bench, contender)) else {
        return;
    };
    if memory {
        bench.attempt(&label("memory"), trials.idle_memory());
    }
    if black_hole {
        bench.attempt(&label("black hole"), trials.black_holes());
    }
    if leader {
        bench.attempt(&label("leader"), trials.leader_deaths());
    }
    if failover {
        bench.attempt(&label("failover"), trials.failovers(phases));
    }
    let _floor = FLOOR.blocking_write();
    drop(trials);
}
