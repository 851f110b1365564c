//! One trial: every Job is created at once on an empty cluster, and the engine runs until they are placed.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    cluster::Cluster,
    fleet::{Rule, Sizes, Workload},
};

/// How many nodes are lost, one at a time, in a trial whose pods start.
const LOSSES: usize = 5;

#[derive(Clone, Copy)]
pub struct Trial {
    pub name: &'static str,
    pub nodes: usize,
    pub sizes: Sizes,
    /// The rule of every Job, unless each has its [usual](Rule::usual) one.
    pub rule: Option<Rule>,
    /// The pods start, and the trial goes on until all are registered. Then it loses some nodes.
    pub starts_pods: bool,
}

#[derive(Deserialize, Serialize)]
pub struct Figures {
    pub pods: usize,
    /// The seconds in `Engine::step` until each instance has a pod or, if the pods start, until rest.
    pub stepping: f64,
    /// The seconds that the engine took to take in news meanwhile.
    pub observing: f64,
    /// The writes meanwhile, by resource and verb.
    pub writes: BTreeMap<String, usize>,
    pub losses: Vec<Loss>,
    /// How far the process's peak resident memory rose, in MiB.
    pub memory: f64,
}

#[derive(Deserialize, Serialize)]
pub struct Loss {
    pub pods: usize,
    /// In `Engine::step`, from when the Node is stored as Down until the last replacement is handed out.
    pub milliseconds: f64,
}

impl Trial {
    pub fn divided_by(self, divisor: u16) -> Self {
        Self { nodes: self.nodes.div_ceil(divisor.into()), sizes: self.sizes.divided_by(divisor), ..self }
    }

    /// Panics unless the plans do what is asked of them.
    pub fn run(self) -> Figures {
        let memory_before = peak_memory();
        let mut workloads = Vec::new();
        for (number, count) in self.sizes.counts().into_iter().enumerate() {
            let rule = self.rule.unwrap_or(Rule::usual(number, count, self.nodes));
            workloads.push(Workload { number, count, rule });
        }
        let pods = workloads.iter().map(|workload| usize::from(workload.count)).sum();

        let mut cluster = Cluster::new(self.nodes, &workloads, self.starts_pods);
        cluster.run_until("each instance has a pod", |cluster| cluster.placements.is_complete());
        cluster.placements.check_spread();
        if self.starts_pods {
            settle(&mut cluster, pods);
        }
        let spent = cluster.spent;
        let writes = cluster.writes.iter();
        let writes =
            writes.map(|((kind, verb), count)| (format!("{} {verb}", kind.resource()), *count)).collect();

        let losses = if self.starts_pods { lose_nodes(&mut cluster, pods) } else { Vec::new() };
        Figures {
            pods,
            stepping: spent.stepping.as_secs_f64(),
            observing: spent.observing.as_secs_f64(),
            writes,
            losses,
            memory: peak_memory() - memory_before,
        }
    }
}

/// Runs until rest, and panics unless every instance is then ready, registered and in an EndpointSlice.
fn settle(cluster: &mut Cluster, pods: usize) {
    cluster.run_until_rest();
    for job in cluster.api_server.jobs() {
        let status = job.status.unwrap_or_default();
        assert_eq!(Some(status.ready), job.spec.count.map(u32::from), "{:?}: {status:?}", job.metadata.name);
    }
    assert_eq!(cluster.api_server.registered, pods, "not every pod is registered");
    assert_eq!(cluster.api_server.endpoints(), pods, "not every pod is in an EndpointSlice");
}

fn lose_nodes(cluster: &mut Cluster, all_pods: usize) -> Vec<Loss> {
    let mut in_use = cluster.api_server.mortal_nodes.clone();
    in_use.retain(|&node| cluster.placements.pods_on(node) > 0);
    assert!(!in_use.is_empty(), "no node that can be lost has a pod");
    let mut losses = Vec::new();
    for &node in in_use.iter().step_by(in_use.len().div_ceil(LOSSES)) {
        let pods = cluster.placements.pods_on(node);
        cluster.kill(node);
        cluster.run_until("the node is Down", |cluster| cluster.api_server.down_nodes.contains(&node));
        losses.push(Loss { pods, milliseconds: replace_lost_pods(cluster).as_secs_f64() * 1000.0 });
        settle(cluster, all_pods);
    }
    losses
}

/// It is kept out of line, so that a profile can tell this time from the rest.
#[inline(never)]
fn replace_lost_pods(cluster: &mut Cluster) -> Duration {
    cluster.spent.stepping = Duration::ZERO;
    cluster.run_until("its pods are replaced", |cluster| cluster.placements.is_complete());
    cluster.spent.stepping
}

fn peak_memory() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("memory is read from Linux's /proc");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}
