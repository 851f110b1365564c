//! Checks the pods that the engine creates, from those pods alone and not from the engine's own sums.

use drover_api::labels;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::fleet::{self, NODE_MEBIBYTES, NODE_MILLICORES, NODE_PODS, Rule, Workload, ZONES};

pub struct Placements {
    workloads: Vec<Workload>,
    nodes: Vec<Load>,
    /// By Job and index, whether the instance has a pod on a node that is alive.
    has_pod: Vec<Vec<bool>>,
    missing: usize,
}

/// What is on one node.
#[derive(Clone, Default)]
struct Load {
    is_dead: bool,
    millicores: usize,
    mebibytes: usize,
    host_ports: Vec<i32>,
    instances: Vec<Instance>,
}

#[derive(Clone, Copy)]
struct Instance {
    job: u16,
    index: u16,
}

impl Placements {
    pub fn new(nodes: usize, workloads: Vec<Workload>) -> Self {
        let has_pod: Vec<_> = workloads.iter().map(|workload| vec![false; workload.count.into()]).collect();
        let missing = has_pod.iter().map(Vec::len).sum();
        Self { workloads, nodes: vec![Load::default(); nodes], has_pod, missing }
    }

    pub fn is_complete(&self) -> bool {
        self.missing == 0
    }

    pub fn pods_on(&self, node: usize) -> usize {
        self.nodes[node].instances.len()
    }

    /// Panics unless the pod's instance needs one, and its node may take it.
    pub fn add(&mut self, pod: &Pod) {
        let name = pod.name_any();
        let (job, node) = (fleet::number_in(&pod.labels()[labels::JOB]), node_of(pod));
        let index: u16 = pod.labels()[labels::INDEX].parse().unwrap();
        let (workload, load) = (self.workloads[job], &mut self.nodes[node]);

        let has_pod = &mut self.has_pod[job][usize::from(index)];
        assert!(!*has_pod, "{name} is the second pod of its instance");
        *has_pod = true;
        self.missing -= 1;

        assert!(!load.is_dead, "{name} is on a dead node");
        assert!(workload.rule != Rule::NeedsSsd || fleet::has_ssd(node), "{name} has no SSD");
        load.instances.push(Instance { job: job as u16, index });
        load.millicores += workload.millicores();
        load.mebibytes += workload.mebibytes();
        let has_room = load.millicores <= NODE_MILLICORES && load.mebibytes <= NODE_MEBIBYTES;
        assert!(has_room && load.instances.len() <= NODE_PODS, "{name} overfills its node");

        let ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|container| &container.ports);
        for host_port in ports.flatten().filter_map(|port| port.host_port) {
            assert!(!load.host_ports.contains(&host_port), "{name} shares a host port");
            load.host_ports.push(host_port);
        }
    }

    pub fn lose(&mut self, node: usize) {
        let lost = std::mem::replace(&mut self.nodes[node], Load { is_dead: true, ..Load::default() });
        self.missing += lost.instances.len();
        for Instance { job, index } in lost.instances {
            self.has_pod[usize::from(job)][usize::from(index)] = false;
        }
    }

    /// Panics unless each Job that asks for it is spread evenly. None of those has more pods than there are hosts.
    pub fn check_spread(&self) {
        for workload in &self.workloads {
            let domains = match workload.rule {
                Rule::TopologyByZone => ZONES,
                Rule::DistinctHosts | Rule::SpreadByHost | Rule::TopologyByHost | Rule::AntiAffinity => {
                    self.nodes.len()
                }
                Rule::Plain | Rule::DynamicPort | Rule::NeedsSsd | Rule::SpreadByDatacenter => continue,
            };
            let mut counts = vec![0; domains];
            for (node, load) in self.nodes.iter().enumerate() {
                let own =
                    load.instances.iter().filter(|instance| usize::from(instance.job) == workload.number);
                counts[node % domains] += own.count();
            }
            let skew = counts.iter().max().unwrap() - counts.iter().min().unwrap();
            assert!(skew <= 1, "Job {} has a skew of {skew}", workload.number);
        }
    }
}

/// The number of the node that a pod is bound to, or pinned to for kube-scheduler.
pub fn node_of(pod: &Pod) -> usize {
    let spec = pod.spec.as_ref().expect("a pod has no spec");
    let pinned = || {
        let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
        let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
        required.node_selector_terms.first()?.match_fields.as_ref()?.first()?.values.as_ref()?.first()
    };
    fleet::number_in(spec.node_name.as_ref().or_else(pinned).expect("a pod has no node"))
}
