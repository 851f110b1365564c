//! The nodes and Jobs that the benchmark plans for.

use drover_api::{NodePhase, NodeStatus, build};
use drover_core::{
    object::Machine,
    time::Moment,
    world::{JobView, NodeView, Object},
};
use drover_testkit as testkit;
use drover_testkit::yaml;
use serde::{Deserialize, Serialize};

/// How many instances each Job has.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Sizes {
    /// From 100 to 1,000, until there are this many in all.
    Mixed(usize),
    Equal {
        jobs: usize,
        each: u16,
    },
}

impl Sizes {
    pub fn counts(self) -> Vec<u16> {
        match self {
            Self::Equal { jobs, each } => vec![each; jobs],
            Self::Mixed(mut left) => {
                let mut rng = fastrand::Rng::with_seed(0);
                let next = || {
                    let count = rng.usize(100..=1000).min(left);
                    left -= count;
                    u16::try_from(count).ok().filter(|&count| count > 0)
                };
                std::iter::from_fn(next).collect()
            }
        }
    }
}

/// As long as the API server's.
pub fn uid(number: u64) -> String {
    format!("{:016x}-0000-0000-000000000", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// A Ready node with 16 CPUs and 64 GiB, in one of three datacenters. One in ten has no SSD.
pub fn node(number: usize) -> [Object; 2] {
    let name = format!("node-{number:05}");
    let machine = testkit::machine(&name, "{status: {allocatable: {cpu: '16', memory: 64Gi}}}");
    let disk = if number % 10 == 9 { "hdd" } else { "ssd" };
    let spec =
        yaml(&format!("{{datacenter: dc{}, meta: {{rack: r{}, disk: {disk}}}}}", number % 3, number / 40));
    let status = build!(NodeStatus { phase: Some(NodePhase::Ready), ..NodeStatus::default() });
    let node = NodeView::new(&machine.metadata, Ok(spec), status, Moment::default());
    [Object::Node(node), Object::Machine(Machine::new(machine))]
}

/// A Service Job with a port and a service, whose instances ask for 100m to 500m and 128 to 896 MiB. Of
/// ten Jobs, two have a constraint, two a dynamic host port, one a spread and one `distinct_hosts`.
pub fn job(number: usize, count: u16) -> JobView {
    let rule = match number % 10 {
        1 | 6 => "ports: [{name: http, to: 8080, dynamic: true}],",
        3 | 8 => "constraints: [{attribute: meta.disk, value: ssd}],",
        2 => "spreads: [{attribute: node.datacenter}],",
        9 if count <= 1000 => "constraints: [{operator: distinct_hosts}],",
        _ => "",
    };
    let requests = format!("{{cpu: {}m, memory: {}Mi}}", 100 + number % 9 * 50, 128 + number % 7 * 128);
    let container = format!("{{name: main, image: 'example/web:1', resources: {{requests: {requests}}}}}");
    let group = format!("{{{rule} template: {{spec: {{containers: [{container}]}}}}}}");
    let mut job = testkit::job(&format!("job-{number:03}"), count, &group);
    job.metadata.uid = Some(uid(!(number as u64)));
    JobView::new(&job.metadata, Ok(job.spec), job.status, Moment::default())
}
