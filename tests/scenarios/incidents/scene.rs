//! A cluster, with the steps and questions that fault scenarios share.

use std::{
    env,
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use drover::api::{Job, Node, NodePhase, NodeStatus, WaitReason};
use drover_lab::{Builder, Mark, NodeSpec, RunningPod, Write, eventually};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    harness::{Cluster, Controller, Manifest, PATIENCE, user::tries_template},
    invariants::{Disturbance, FOREIGN, Snapshot},
};

/// The first value in an ordinary run, and the second when `DROVER_SOAK` is set.
pub fn short_or_full<T>(short: T, full: T) -> T {
    if env::var_os("DROVER_SOAK").is_some() { full } else { short }
}

pub struct Scene(Cluster);

impl Deref for Scene {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl Scene {
    pub async fn start(builder: Builder) -> Self {
        Self(Cluster::start(builder).await)
    }

    /// The only replica, leading and able to tell a dead node from one behind a firewall.
    pub async fn lone_leader(&self, flags: &[&str]) -> Controller {
        let leader = self.leader("a", flags).await;
        self.until_probed_by(&leader).await;
        leader
    }

    /// A further replica, which knows the nodes as well as the leader does.
    pub async fn replica(&self, name: &str, flags: &[&str]) -> Controller {
        let replica = self.controller(name, flags).await;
        self.until_probed_by(&replica).await;
        replica
    }

    /// Adds nodes once the work is placed, so that a scenario knows where all of it is.
    pub async fn add_empty_nodes(&self, leader: &Controller, specs: impl IntoIterator<Item = NodeSpec>) {
        for spec in specs {
            let node = self.add_node(spec).await;
            self.until_node_is(node.name(), NodePhase::Ready).await;
        }
        self.until_probed_by(leader).await;
    }

    async fn until_probed_by(&self, replica: &Controller) {
        eventually("every node has answered a link or a probe", PATIENCE, async || {
            let answers = self.metric(replica, r#"drover_probes_total{result="answered"}"#).await;
            let links = self.metric(replica, "drover_links_up").await;
            [answers, links].into_iter().any(|count| count >= Some(self.nodes().len() as f64))
        })
        .await;
    }

    pub async fn leads(&self, replica: &Controller) -> bool {
        self.metric(replica, "drover_leader").await == Some(1.0)
    }

    /// The identity in the leader Lease.
    pub async fn lease_holder(&self) -> Option<String> {
        let lease = Api::<Lease>::namespaced(self.client(), "default").get("drover").await.ok()?;
        lease.spec?.holder_identity.filter(|holder| !holder.is_empty())
    }

    /// Submits Jobs, and waits until all Jobs are ready.
    pub async fn deploy(&self, manifests: impl IntoIterator<Item = Manifest>) {
        for manifest in manifests {
            self.submit(manifest).await;
        }
        self.until_all_ready(PATIENCE).await;
    }

    /// Stricter than settling, which lets an instance wait if it says why.
    pub async fn until_all_ready(&self, limit: Duration) {
        eventually("every Job is ready", limit, async || {
            for job in self.jobs().await? {
                let status = job.status.as_ref().context("a Job has no status")?;
                let is_ready = status
                    .conditions
                    .iter()
                    .any(|condition| condition.type_ == "Ready" && condition.status == "True");
                let is_current = Some(status.observed_generation) == job.metadata.generation;
                ensure!(is_ready && is_current, "{:?}: {status:?}", job.metadata.name);
            }
            Ok(())
        })
        .await;
        self.settle().await;
    }

    /// Waits until a Job, in any namespace, gives this reason for waiting.
    pub async fn until_waiting(&self, job: &str, reason: WaitReason) {
        eventually(&format!("job {job} waits with {reason}"), PATIENCE, async || {
            let jobs = self.jobs().await?;
            let job =
                jobs.iter().find(|stored| stored.metadata.name.as_deref() == Some(job)).context("no Job")?;
            let groups = job.status.iter().flat_map(|status| &status.groups);
            let waiting: Vec<_> = groups.flat_map(|group| &group.waiting).collect();
            ensure!(waiting.iter().any(|wait| wait.reason == reason), "{waiting:?}");
            Ok(())
        })
        .await;
    }

    async fn jobs(&self) -> Result<Vec<Job>> {
        Ok(Api::all(self.client()).list(&Default::default()).await?.items)
    }

    /// As [`Cluster::stays_as`], at a pace that suits a long outage. A pod or a registration that went
    /// between two looks would show in the next, since it cannot return with the same UID.
    pub async fn remains(&self, before: &Snapshot, duration: Duration) {
        self.remains_within(Disturbance::None, before, duration).await;
    }

    pub async fn remains_within(&self, allowed: Disturbance, before: &Snapshot, duration: Duration) {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            sleep(left.min(Duration::from_secs(1))).await;
            self.stays_within(allowed, before, Duration::ZERO).await;
        }
    }

    pub async fn scale(&self, job: &str, count: u16) {
        let jobs = Api::<Job>::namespaced(self.client(), "default");
        let patch = Patch::Merge(json!({"spec": {"count": count}}));
        jobs.patch(job, &PatchParams::default(), &patch).await.expect("the Job should scale");
    }

    pub async fn force_down(&self, node: &str) {
        self.run_kubectl(&["patch", "dnode", node, "--type=merge", "-p", r#"{"spec":{"forceDown":true}}"#])
            .await;
    }

    pub async fn taint_out_of_service(&self, node: &str) {
        self.run_kubectl(&[
            "taint",
            "node",
            node,
            "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute",
        ])
        .await;
    }

    /// A static registration that Drover must leave alone, with the labels of one of its own.
    pub async fn register_foreign(&self, name: &str, service: &str) {
        let labels = json!({FOREIGN: "true", "drover.dev/job": service, "drover.dev/service": service});
        self.submit(json!({
            "apiVersion": "drover.dev/v1alpha1",
            "kind": "ServiceRegistration",
            "metadata": {"name": name, "labels": labels},
            "spec": {"service": service, "address": "192.0.2.7", "port": 80},
        }))
        .await;
    }

    pub async fn drover_node(&self, name: &str) -> Result<Node> {
        Ok(Api::all(self.client()).get(name).await?)
    }

    pub async fn node_status(&self, name: &str) -> NodeStatus {
        self.drover_node(name).await.expect("the Node should exist").status.unwrap_or_default()
    }

    pub async fn until_nodes_are_ready(&self) {
        for node in self.nodes() {
            self.until_node_is(node.name(), NodePhase::Ready).await;
        }
    }

    pub async fn only_pod(&self, job: &str) -> Arc<Pod> {
        let mut pods = self.pods(job).await;
        assert_eq!(pods.len(), 1, "job {job} should have one pod");
        pods.remove(0)
    }

    /// What the nodes truly run of a Job, whatever the API server says.
    pub async fn copies(&self, job: &str) -> Vec<RunningPod> {
        let prefix = format!("{job}-app-");
        self.running().await.into_iter().filter(|pod| pod.name.starts_with(&prefix)).collect()
    }

    pub async fn until_runs_off(&self, job: &str, node: &str, limit: Duration) {
        let has_moved = async || self.copies(job).await.iter().any(|pod| pod.node != node);
        eventually(&format!("job {job} runs on another node than {node}"), limit, has_moved).await;
    }

    /// A replica's writes, without those of the election.
    pub fn acts_of(&self, replica: &Controller, since: Mark) -> Vec<Write> {
        let writes = self.writes_by(replica.gateway.user(), since);
        writes.into_iter().filter(|write| write.resource != "leases").collect()
    }

    /// A replica's writes to pods and registrations, whether or not they succeeded.
    pub fn acts_on_work(&self, replica: &Controller, since: Mark) -> Vec<Write> {
        let is_work = |write: &Write| {
            matches!(&*write.resource, "pods" | "serviceregistrations") && !tries_template(write)
        };
        self.acts_of(replica, since).into_iter().filter(is_work).collect()
    }

    /// Waits for a stretch of time in which these replicas write nothing but the leader Lease.
    pub async fn until_silent(&self, replicas: &[&Controller], stretch: Duration) {
        let (mut mark, mut began, mut last) = (self.mark(), Instant::now(), Vec::new());
        eventually("Drover falls silent", PATIENCE + stretch, async || {
            let next = self.mark();
            let acts: Vec<_> = replicas.iter().flat_map(|replica| self.acts_of(replica, mark)).collect();
            if !acts.is_empty() {
                (mark, began, last) = (next, Instant::now(), acts);
            }
            ensure!(began.elapsed() >= stretch, "{last:#?}");
            Ok(())
        })
        .await;
    }
}
