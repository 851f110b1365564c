//! The nodes and Jobs that the benchmark plans for. Each is known by its number, which ends its name.

use drover_api::Job;
use drover_testkit::{self as testkit, yaml};
use serde_json::{Value, json};

pub const NODE_MILLICORES: usize = 16_000;
pub const NODE_MEBIBYTES: usize = 65_536;
pub const NODE_PODS: usize = 110;
/// Each datacenter is also a zone.
pub const ZONES: usize = 3;

const HOST_LABEL: &str = "kubernetes.io/hostname";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// How many instances each Job has.
#[derive(Clone, Copy)]
pub enum Sizes {
    /// From 100 to 1,000, until there are this many in all.
    Mixed(usize),
    Equal {
        jobs: u16,
        each: u16,
    },
}

/// What a Job asks of its nodes, besides room.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Plain,
    DynamicPort,
    NeedsSsd,
    DistinctHosts,
    SpreadByDatacenter,
    SpreadByHost,
    TopologyByZone,
    TopologyByHost,
    AntiAffinity,
}

/// One Service Job, with a port and a service.
#[derive(Clone, Copy)]
pub struct Workload {
    pub number: usize,
    pub count: u16,
    pub rule: Rule,
}

impl Sizes {
    pub fn counts(self) -> Vec<u16> {
        match self {
            Self::Equal { jobs, each } => vec![each; jobs.into()],
            Self::Mixed(mut left) => {
                let mut rng = fastrand::Rng::with_seed(0);
                let mut counts = Vec::new();
                while left > 0 {
                    let count = rng.usize(100..=1000).min(left);
                    left -= count;
                    counts.push(count as u16);
                }
                counts
            }
        }
    }

    pub fn divided_by(self, divisor: u16) -> Self {
        match self {
            Self::Mixed(total) => Self::Mixed(total.div_ceil(divisor.into())),
            Self::Equal { jobs, each } if jobs > each => Self::Equal { jobs: jobs.div_ceil(divisor), each },
            Self::Equal { jobs, each } => Self::Equal { jobs, each: each.div_ceil(divisor) },
        }
    }
}

impl Rule {
    /// Of ten Jobs, two have a dynamic host port, two a constraint, one a spread, and one `distinct_hosts`
    /// if the cluster has several nodes for each of its instances.
    pub fn usual(number: usize, count: u16, nodes: usize) -> Self {
        match number % 10 {
            1 | 6 => Self::DynamicPort,
            3 | 8 => Self::NeedsSsd,
            2 => Self::SpreadByDatacenter,
            9 if usize::from(count) * 5 <= nodes => Self::DistinctHosts,
            _ => Self::Plain,
        }
    }
}

impl Workload {
    pub fn millicores(self) -> usize {
        100 + self.number % 9 * 50
    }

    pub fn mebibytes(self) -> usize {
        128 + self.number % 7 * 128
    }

    pub fn job(self) -> Job {
        let name = format!("job-{:04}", self.number);
        let requests =
            json!({"cpu": format!("{}m", self.millicores()), "memory": format!("{}Mi", self.mebibytes())});
        let container =
            json!({"name": "main", "image": "example/web:1", "resources": {"requests": requests}});
        let mut group =
            json!({"template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}});
        let own_pods = json!({"matchLabels": {"app": name}});
        let even_over = |label: &str| {
            json!([{
                "topologyKey": label,
                "maxSkew": 1,
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": own_pods,
            }])
        };
        let pod = &mut group["template"]["spec"];
        match self.rule {
            Rule::Plain => {}
            Rule::DynamicPort => group["ports"] = yaml("[{name: http, to: 8080, dynamic: true}]"),
            Rule::NeedsSsd => group["constraints"] = yaml("[{attribute: meta.disk, value: ssd}]"),
            Rule::DistinctHosts => group["constraints"] = yaml("[{operator: distinct_hosts}]"),
            Rule::SpreadByDatacenter => group["spreads"] = yaml("[{attribute: node.datacenter}]"),
            Rule::SpreadByHost => group["spreads"] = yaml("[{attribute: node.unique.name}]"),
            Rule::TopologyByZone => pod["topologySpreadConstraints"] = even_over(ZONE_LABEL),
            Rule::TopologyByHost => pod["topologySpreadConstraints"] = even_over(HOST_LABEL),
            Rule::AntiAffinity => {
                pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                    json!([{"topologyKey": HOST_LABEL, "labelSelector": own_pods}]);
            }
        }
        let mut job = testkit::job(&name, self.count, &group.to_string());
        job.metadata.uid = None;
        job
    }
}

pub fn number_in(name: &str) -> usize {
    name.rsplit('-').next().and_then(|digits| digits.parse().ok()).expect("a name has no number")
}

pub fn node_name(number: usize) -> String {
    format!("node-{number:05}")
}

/// One node in ten has no SSD.
pub fn has_ssd(node: usize) -> bool {
    node % 10 != 9
}

/// The Kubernetes node.
pub fn machine(number: usize) -> Value {
    let patch = json!({
        "metadata": {"labels": {ZONE_LABEL: format!("dc{}", number % ZONES)}},
        "status": {"allocatable": {
            "cpu": format!("{NODE_MILLICORES}m"),
            "memory": format!("{NODE_MEBIBYTES}Mi"),
            "pods": NODE_PODS.to_string(),
        }},
    });
    json!(testkit::machine(&node_name(number), &patch.to_string()))
}

/// Drover's Node, which has yet to be given a status.
pub fn node(number: usize) -> Value {
    let disk = if has_ssd(number) { "ssd" } else { "hdd" };
    let meta = json!({"rack": format!("r{}", number / 40), "disk": disk});
    let spec = json!({"datacenter": format!("dc{}", number % ZONES), "meta": meta});
    json!({"metadata": {"name": node_name(number)}, "spec": spec})
}
