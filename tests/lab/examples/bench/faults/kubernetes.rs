//! Real kubelets, with their work in Drover's Jobs or in Deployments.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_lab::{Builder, Lab, Node, Process, Router, secs};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::task::Task;
use super::{Cluster, Contender, FAST_LEASE, Heartbeat, NODES};
use crate::Bench;
use crate::api::{Api, DEPLOYMENTS, JOBS, PODS};
use crate::drover::{self, Drover, Replica};

/// Requests flow for this long after a failover, to show that they have stopped failing.
const CLEAN_SPELL: Duration = secs(2);

/// The rate limits of the controller manager and the scheduler.
#[derive(Clone, Copy)]
pub enum Limits {
    AsShipped,
    Lifted,
}

impl Limits {
    pub fn apply(self, builder: Builder) -> Builder {
        let (manager, scheduler): (&[&str], &[&str]) = match self {
            // The lab's own are higher.
            Self::AsShipped => (&["--kube-api-qps=20"], &["--kube-api-qps=50"]),
            Self::Lifted => (
                &[
                    "--kube-api-qps=10000",
                    "--kube-api-burst=10000",
                    "--concurrent-deployment-syncs=32",
                    "--concurrent-replicaset-syncs=32",
                    "--node-eviction-rate=1000",
                ],
                &["--kube-api-qps=10000", "--kube-api-burst=10000"],
            ),
        };
        let builder = manager.iter().fold(builder, |builder, flag| builder.controller_manager_flag(flag));
        scheduler.iter().fold(builder, |builder, flag| builder.scheduler_flag(flag))
    }
}

pub struct Kubernetes {
    /// `None` if the work is in Deployments.
    drover: Option<Drover>,
    /// The leader comes first.
    replicas: Vec<Replica>,
    /// How many replicas have been started in place of killed ones.
    replacements: usize,
    is_tuned: bool,
    api: Api,
    lab: Lab,
}

impl Kubernetes {
    fn collection(&self) -> &'static str {
        if self.drover.is_none() { DEPLOYMENTS } else { JOBS }
    }
}

impl Cluster for Kubernetes {
    async fn start(bench: &Bench, contender: Contender) -> Result<Self> {
        let is_tuned = matches!(contender, Contender::DeploymentTuned | Contender::DeploymentFast);
        let mut builder =
            if is_tuned { Limits::Lifted } else { Limits::AsShipped }.apply(Lab::real(NODES.into()));
        if contender.is_fast() {
            builder = builder.lease_seconds(FAST_LEASE);
        }
        if contender == Contender::DeploymentFast {
            // As long a silence as Drover allows.
            builder = builder
                .controller_manager_flag("--node-monitor-grace-period=3s")
                .controller_manager_flag("--node-monitor-period=250ms");
        }
        if contender.is_drover() {
            builder = builder.kube_proxy();
        }
        let lab = builder.start().await?;
        let (mut drover, mut replicas) = (None, Vec::new());
        if contender.is_drover() {
            let drover = drover.insert(Drover::install(&lab, &bench.options.drover).await?);
            replicas.push(drover.start_leader(&lab, "leader").await?);
            replicas.push(drover.start(&lab, "standby").await?);
        }
        Ok(Self { drover, replicas, replacements: 0, is_tuned, api: Api::of(&lab), lab })
    }

    fn nodes(&self) -> Vec<Node> {
        self.lab.nodes()
    }

    fn router(&self) -> Router {
        self.lab.router()
    }

    fn servers(&self) -> Vec<&Process> {
        self.replicas.iter().map(|replica| &replica.process).collect()
    }

    async fn submit(&self, task: &Task) -> Result<()> {
        let object = if self.drover.is_none() {
            let (Task { job, home, .. }, mut pod) = (task, task.pod_spec());
            let at_home = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [home.name()]});
            let preferences = json!([{"weight": 100, "preference": {"matchExpressions": [at_home]}}]);
            pod["affinity"] =
                json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}});
            if self.is_tuned {
                let never = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0});
                pod["tolerations"] =
                    ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"].map(never).into();
            }
            let template = json!({"metadata": {"labels": {"app": job}}, "spec": pod});
            json!({"metadata": {"name": job}, "spec": {"selector": {"matchLabels": {"app": job}}, "template": template}})
        } else {
            task.drover_job()
        };
        self.api.post(self.collection(), &object).await
    }

    async fn is_placed(&self, job: &str) -> Result<()> {
        let pods = self.api.get(&format!("{PODS}?labelSelector=drover.dev/job%3D{job}")).await?;
        ensure!(pods["items"][0]["spec"]["nodeName"].is_string(), "no pod has a node");
        Ok(())
    }

    /// Requests flow to the Service's cluster IP until the failover is over and the node is Down.
    async fn time_outage<T>(
        &self,
        task: &Task,
        client: &Node,
        failover: impl Future<Output = Result<T>>,
    ) -> Result<(T, Instant)> {
        let traffic = self.lab.send_requests(client, task.service.as_ref().context("no service")?).await?;
        let outcome = failover.await?;
        let end = Instant::now();
        sleep(CLEAN_SPELL).await;
        let tally = traffic.stop().await?;
        println!("  {} of {} requests failed", tally.failed, tally.sent);
        let last_failure = tally.last_failure.context("no request went to the dead node")?;
        ensure!(last_failure < end + CLEAN_SPELL / 2, "requests still fail after the failover");
        Ok((outcome, last_failure))
    }

    async fn kill_leader(&mut self) -> Result<Instant> {
        let leader = self.replicas.remove(0);
        leader.until_leading(&self.lab).await;
        let killed = Instant::now();
        leader.process.kill();
        Ok(killed)
    }

    async fn replace_killed_leader(&mut self) -> Result<()> {
        let drover = self.drover.as_ref().context("Drover is not installed")?;
        self.replacements += 1;
        self.replicas.push(drover.start(&self.lab, &format!("standby-{}", self.replacements)).await?);
        Ok(())
    }

    async fn remove(&self, job: &str) -> Result<()> {
        self.api.delete(&format!("{}/{job}", self.collection())).await
    }

    async fn heartbeat(&self, node: &Node) -> Result<Heartbeat> {
        Heartbeat::of_kubelet(&self.api, node).await
    }

    async fn is_whole(&self) -> Result<()> {
        for node in self.api.get("/api/v1/nodes").await?["items"].as_array().into_iter().flatten() {
            let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
            let is_ready =
                conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
            ensure!(
                is_ready && node["spec"]["taints"].is_null(),
                "{} takes no work",
                node["metadata"]["name"]
            );
        }
        if self.drover.is_none() { Ok(()) } else { drover::takes_work(&self.api, NODES.into()).await }
    }

    async fn cordon(&self, node: &Node, closed: bool) -> Result<()> {
        self.lab.kubectl(&[if closed { "cordon" } else { "uncordon" }, node.name()]).await.map(drop)
    }
}
