//! How fast 1,000 instances are placed: from the first request until the last pod has a node.
//!
//! Whoever places them, the cluster's kubelets, controller manager and scheduler run.

use anyhow::{Context, Result};
use drover_lab::{Lab, Release, eventually, secs};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{LIMIT, Workload, until_quiet};
use crate::Bench;
use crate::api::{Api, DEPLOYMENTS, JOBS, PODS};
use crate::drover::{Drover, print_writes};
use crate::faults::Limits;
use crate::measures::{DIRECT, MANY_JOBS, MANY_TUNED, ONE_JOB, ONE_STOCK, ONE_TUNED, RATE};

const PODS_PER_SMALL_JOB: usize = 10;

struct Cluster<'a> {
    bench: &'a Bench,
    lab: Lab,
    api: Api,
    pods: usize,
}

pub async fn of_drover(bench: &Bench) -> Result<()> {
    let cluster = Cluster::start(bench, Limits::Lifted).await?;
    let drover = Drover::install(&cluster.lab, &bench.options.drover).await?;
    for run in 0..bench.runs(3) {
        let leader = drover.start_leader(&cluster.lab, &format!("leader{run}")).await?;
        let pod = cluster.time(ONE_JOB, JOBS, &cluster.one(run, Workload::job)).await?;
        cluster.time(MANY_JOBS, JOBS, &cluster.many(run, Workload::job)).await?;
        // Or its watch of all pods would weigh on the direct posts.
        leader.process.terminate().await;
        cluster.time(DIRECT, PODS, &cluster.copies(pod)).await?;
    }
    Ok(())
}

pub async fn of_tuned_deployments(bench: &Bench) -> Result<()> {
    let cluster = Cluster::start(bench, Limits::Lifted).await?;
    for run in 0..bench.runs(3) {
        cluster.time(ONE_TUNED, DEPLOYMENTS, &cluster.one(run, Workload::deployment)).await?;
        cluster.time(MANY_TUNED, DEPLOYMENTS, &cluster.many(run, Workload::deployment)).await?;
    }
    Ok(())
}

pub async fn of_stock_deployment(bench: &Bench) -> Result<()> {
    let cluster = Cluster::start(bench, Limits::AsShipped).await?;
    for run in 0..bench.runs(3) {
        cluster.time(ONE_STOCK, DEPLOYMENTS, &cluster.one(run, Workload::deployment)).await?;
    }
    Ok(())
}

impl<'a> Cluster<'a> {
    async fn start(bench: &'a Bench, limits: Limits) -> Result<Self> {
        let builder = Lab::simulated(bench.size(100)).controller_manager().scheduler();
        // Only clearing up between samples uses these workers.
        let lab = limits.apply(builder).api_server_flag("--delete-collection-workers=16").start().await?;
        Ok(Self { bench, api: Api::of(&lab), lab, pods: bench.size(1000) })
    }

    /// One object that asks for all the pods.
    fn one(&self, run: usize, object: fn(Workload, &str) -> Value) -> Vec<Value> {
        vec![object(Workload::large(self.pods), &format!("one{run}"))]
    }

    /// Small objects that together ask for all the pods.
    fn many(&self, run: usize, object: fn(Workload, &str) -> Value) -> Vec<Value> {
        let small = |number| object(Workload::large(PODS_PER_SMALL_JOB), &format!("many{run}-{number}"));
        (0..self.pods.div_ceil(PODS_PER_SMALL_JOB)).map(small).collect()
    }

    /// Takes a sample and empties the cluster. Returns one of the pods.
    async fn time(&self, subject: &'static str, collection: &str, objects: &[Value]) -> Result<Value> {
        until_quiet(&self.lab, secs(1)).await?;
        let mut pods = self.api.watch(PODS, "").await?;
        let (start, mark) = (Instant::now(), self.lab.mark());
        self.api.post_all(collection, objects).await?;
        let end =
            pods.count("all are placed", LIMIT, self.pods, |pod| !pod.spec.node_name.is_empty()).await?;
        let mut writes = self.lab.writes_by(Release::USER, mark);
        writes.retain(|write| write.resource != "leases");
        self.bench.store.add(&RATE, subject, self.pods as f64 / (end - start).as_secs_f64())?;
        print_writes(&writes);
        drop(pods);

        let pod = self.first_pod().await?.context("the pods are gone")?;
        if collection != PODS {
            self.api.delete(collection).await?;
        }
        self.api.delete("/apis/apps/v1/namespaces/default/replicasets").await?;
        eventually("the pods are gone", LIMIT, async || {
            self.api.delete(&format!("{PODS}?gracePeriodSeconds=0")).await?;
            anyhow::ensure!(self.first_pod().await?.is_none(), "some are left");
            Ok(())
        })
        .await;
        Ok(pod)
    }

    async fn first_pod(&self) -> Result<Option<Value>> {
        Ok(self.api.get(&format!("{PODS}?limit=1")).await?["items"].get(0).cloned())
    }

    /// The pods that Drover posted, but for their owner, dealt out over the nodes.
    fn copies(&self, mut pod: Value) -> Vec<Value> {
        // Admission added the token's volume, and will do so again.
        pod["spec"]["volumes"].take();
        pod["spec"]["containers"][0]["volumeMounts"].take();
        let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
        let nodes = self.lab.nodes();
        let copies = nodes.iter().cycle().take(self.pods).enumerate().map(|(number, node)| {
            let mut spec = pod["spec"].clone();
            spec["nodeName"] = node.name().into();
            let metadata =
                json!({"name": format!("direct-{number}"), "labels": labels, "annotations": annotations});
            json!({"metadata": metadata, "spec": spec})
        });
        copies.collect()
    }
}
