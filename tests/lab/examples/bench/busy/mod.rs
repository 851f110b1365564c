//! The sections that need the whole machine: a real API server, and many simulated nodes.

mod dispatches;
mod latency;
mod load;
mod mass_death;
mod nomad_api;
mod page;
mod rate;
mod scale;
mod unplaceable;
mod watching;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use drover_lab::{Lab, eventually, secs};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::{Api, JOBS, Watch};
use crate::measures::{
    ALL_DOWN, BRAKE_CHANGES, FALSE_DOWNS, FILL_MEMORY, FILL_PROCESSOR, FILL_TIME, HANDOVER, LATENCY, LOAD,
    NEW_JOB, PAGE_CHANGE, PAGE_LOAD, PEAK_MEMORY, RATE, READS, REST, TERMS_LOST, UNTIL_DOWN, UNTIL_REPLACED,
    WATCH_MEMORY, WATCH_PROCESSOR, WRITES,
};
use crate::{Bench, Section};

/// No step takes this long unless something is broken.
const LIMIT: Duration = secs(900);

pub fn run(bench: &Bench) {
    if bench.wants(Section::MassDeath) {
        for _ in 0..bench.runs(3) {
            bench.attempt("mass death", mass_death::run(bench));
        }
        bench.print_results(&[ALL_DOWN, BRAKE_CHANGES]);
    }
    if bench.wants(Section::Watching) {
        bench.attempt("watching", watching::run(bench));
        bench.print_results(&[WATCH_PROCESSOR, WATCH_MEMORY]);
    }
    if bench.wants(Section::Latency) {
        bench.attempt("latency", latency::run(bench));
        bench.print_results(&[LATENCY]);
    }
    if bench.wants(Section::Rate) {
        bench.attempt("rate", rate::of_drover(bench));
        bench.print_results(&[RATE]);
    }
    if bench.wants(Section::DeploymentRate) {
        bench.attempt("rate of tuned Deployments", rate::of_tuned_deployments(bench));
        bench.attempt("rate of a stock Deployment", rate::of_stock_deployment(bench));
    }
    if bench.wants(Section::Load) {
        for phase in crate::faults::phases(bench.runs(5)) {
            bench.attempt("load", load::run(bench, phase));
        }
        bench.print_results(&[LOAD]);
    }
    if bench.wants(Section::Dispatches) {
        bench.attempt("dispatches", dispatches::run(bench));
        bench.print_results(&[NEW_JOB]);
    }
    if bench.wants(Section::NomadApi) {
        bench.attempt("Nomad's API", nomad_api::run(bench));
        bench.print_results(&[READS]);
    }
    if bench.wants(Section::Page) {
        bench.attempt("the web page", page::run(bench));
        bench.print_results(&[PAGE_LOAD, PAGE_CHANGE]);
    }
    if bench.wants(Section::Unplaceable) {
        bench.attempt("unplaceable", unplaceable::run(bench));
        bench.print_results(&[UNTIL_DOWN, UNTIL_REPLACED, TERMS_LOST]);
    }
    if [Section::Scale, Section::Writes, Section::Rest].into_iter().any(|section| bench.wants(section)) {
        for run in 0..bench.runs(3) {
            if bench.wants(Section::Scale) {
                bench.attempt("small cluster", scale::run_small(bench));
            }
            bench.attempt("large cluster", scale::run_large(bench, run == 0));
        }
        bench.print_results(&[WRITES]);
    }
    if bench.wants(Section::Scale) {
        bench.print_results(&[FILL_TIME, FILL_PROCESSOR, FILL_MEMORY]);
    }
    if bench.wants(Section::Rest) {
        bench.print_results(&[REST, PEAK_MEMORY, HANDOVER, FALSE_DOWNS]);
    }
}

/// Instances of one template.
#[derive(Clone, Copy)]
struct Workload {
    count: usize,
    /// What each asks for, of a node's 4,000.
    millicores: usize,
}

impl Workload {
    /// Eleven fill a node, so ten for each node use most of a cluster.
    fn large(count: usize) -> Self {
        Self { count, millicores: 350 }
    }

    fn pod_spec(self) -> Value {
        let requests = json!({"cpu": format!("{}m", self.millicores), "memory": "64Mi"});
        json!({"containers": [{"name": "main", "image": "example.test/app:1", "resources": {"requests": requests}}]})
    }

    fn job(self, name: &str) -> Value {
        json!({
            "apiVersion": "drover.dev/v1alpha1",
            "kind": "Job",
            "metadata": {"name": name},
            "spec": {"count": self.count, "groups": [{"name": "app", "template": {"spec": self.pod_spec()}}]},
        })
    }

    /// A Job whose every pod is registered.
    fn service(self, name: &str) -> Value {
        let mut job = self.job(name);
        job["spec"]["groups"][0]["ports"] = json!([{"name": "http", "to": 8080}]);
        job["spec"]["groups"][0]["services"] = json!([{"name": name, "port": "http"}]);
        job
    }

    fn deployment(self, name: &str) -> Value {
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": self.pod_spec()});
        let selector = json!({"matchLabels": {"app": name}});
        json!({"metadata": {"name": name}, "spec": {"replicas": self.count, "selector": selector, "template": template}})
    }
}

/// Waits until a Job of the namespace `default` says that it is Ready.
async fn until_ready(api: &Api, job: &str) {
    eventually("the Job is Ready", LIMIT, async || {
        let status = api.get(&format!("{JOBS}/{job}")).await?["status"].take();
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        ensure!(
            conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True"),
            "{status}"
        );
        Ok(())
    })
    .await;
}

/// Waits for a spell in which nothing but leases is written.
async fn until_quiet(lab: &Lab, spell: Duration) -> Result<()> {
    let deadline = Instant::now() + LIMIT;
    loop {
        let mark = lab.mark();
        sleep(spell).await;
        let writes = lab.writes(mark);
        let Some(write) = writes.iter().find(|write| write.resource != "leases") else {
            return Ok(());
        };
        ensure!(Instant::now() < deadline, "the cluster does not come to rest: {write:?}");
    }
}

/// The nodes that a watch of Drover's has shown as Down.
fn downs(nodes: &mut Watch) -> Result<BTreeSet<String>> {
    let changes = nodes.drain()?.into_iter();
    Ok(changes.filter(|node| node.status.phase == "Down").map(|node| node.metadata.name).collect())
}
