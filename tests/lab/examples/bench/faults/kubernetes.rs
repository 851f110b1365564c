//! Real kubelets, with their work in Drover's Jobs or in Deployments.

use anyhow::{Result, ensure};
use drover_lab::{Builder, Image, Lab, Node, Process, Router};
use serde_json::json;

use super::{Cluster, Contender, FAST_LEASE, Heartbeat, NODES};
use crate::Bench;
use crate::api::{Api, DEPLOYMENTS, JOBS};
use crate::drover::{self, Drover, Replica};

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
    /// Empty if the work is in Deployments.
    replicas: Vec<Replica>,
    is_tuned: bool,
    api: Api,
    lab: Lab,
}

impl Kubernetes {
    fn collection(&self) -> &'static str {
        if self.replicas.is_empty() { DEPLOYMENTS } else { JOBS }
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
        let lab = builder.start().await?;
        let mut replicas = Vec::new();
        if matches!(contender, Contender::Drover | Contender::DroverFast) {
            let drover = Drover::install(&lab, &bench.options.drover).await?;
            replicas.push(drover.start_leader(&lab, "leader").await?);
            replicas.push(drover.start(&lab, "standby").await?);
        }
        Ok(Self { replicas, is_tuned, api: Api::of(&lab), lab })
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

    async fn submit(&self, job: &str, script: &str, home: &Node) -> Result<()> {
        let mut pod = json!({
            // As process 1, the shell ignores SIGTERM.
            "terminationGracePeriodSeconds": 1,
            "containers": [{
                "name": "task",
                "image": Image::BUSYBOX,
                "command": ["busybox", "sh", "-c", script],
                "resources": {"requests": {"cpu": "20m", "memory": "16Mi"}},
            }],
        });
        let object = if self.replicas.is_empty() {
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
            json!({
                "apiVersion": "drover.dev/v1alpha1",
                "kind": "Job",
                "metadata": {"name": job},
                "spec": {
                    "affinities": [{"attribute": "node.unique.name", "value": home.name(), "weight": 100}],
                    "groups": [{"name": "app", "template": {"spec": pod}}],
                },
            })
        };
        self.api.post(self.collection(), &object).await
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
        if self.replicas.is_empty() { Ok(()) } else { drover::takes_work(&self.api, NODES.into()).await }
    }

    async fn cordon(&self, node: &Node, closed: bool) -> Result<()> {
        self.lab.kubectl(&[if closed { "cordon" } else { "uncordon" }, node.name()]).await.map(drop)
    }
}
