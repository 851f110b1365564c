//! A lab with Drover's definitions installed, and the questions that scenarios ask of it.

mod controller;
mod manifest;
pub mod user;

use std::{ops::Deref, sync::Arc, time::Duration};

use anyhow::{Context, Error, Result};
use drover::api::{Job, Node, NodePhase, ServiceRegistration, labels};
use drover_lab::{Builder, Lab, eventually, holds, secs};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PostParams},
};
use serde::de::DeserializeOwned;

pub use self::{controller::Controller, manifest::Manifest};
use crate::invariants::{self, Disturbance, DryRuns, Snapshot};

pub const DROVER: &str = env!("CARGO_BIN_EXE_drover");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The limit on waiting for what should take a few seconds. Scenarios assert order and outcome, and
/// share their machine with other scenarios.
pub const PATIENCE: Duration = secs(60);

pub struct Cluster(Lab);

impl Deref for Cluster {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}

impl Cluster {
    /// Starts the lab and installs `crds/`. No controller runs yet.
    pub async fn start(builder: Builder) -> Self {
        Self::bare(builder.definitions(format!("{ROOT}/crds"))).await
    }

    /// Starts the lab and adds nothing of Drover's to it.
    pub async fn bare(builder: Builder) -> Self {
        Self(builder.frugal().start().await.expect("the lab should start"))
    }

    /// Waits until the API server serves each of Drover's kinds, and kubectl can discover it.
    pub async fn until_established(&self) {
        self.until_served(&["jobs.drover.dev", "nodes.drover.dev", "serviceregistrations.drover.dev"]).await;
    }

    pub async fn run_kubectl(&self, args: &[&str]) -> String {
        self.kubectl(args).await.unwrap_or_else(|error| panic!("kubectl {args:?}: {error:#}"))
    }

    pub async fn submit(&self, manifests: impl ToString) {
        self.apply(&manifests.to_string()).await.unwrap_or_else(|error| panic!("kubectl apply: {error:#}"));
    }

    /// A Job in the `default` namespace.
    pub async fn job(&self, name: &str) -> Result<Job> {
        Ok(Api::namespaced(self.client(), "default").get(name).await?)
    }

    pub async fn condition(&self, job: &str, type_: &str) -> Result<Condition> {
        let job = self.job(job).await?;
        let status = job.status.filter(|status| Some(status.observed_generation) == job.metadata.generation);
        let conditions = status.context("the status is out of date")?.conditions;
        conditions.into_iter().find(|condition| condition.type_ == type_).context("no such condition")
    }

    /// Waits until the Job's `Ready` condition has this reason, and returns its message.
    pub async fn until_job_is(&self, job: &str, reason: &str) -> String {
        eventually(&format!("job {job} is {reason}"), PATIENCE, async || {
            let ready = self.condition(job, "Ready").await?;
            anyhow::ensure!(ready.reason == reason, "{}: {}", ready.reason, ready.message);
            Ok(ready.message)
        })
        .await
    }

    pub async fn phase(&self, node: &str) -> Option<NodePhase> {
        invariants::phase(&Api::<Node>::all(self.client()).get(node).await.ok()?)
    }

    pub async fn until_node_is(&self, node: &str, phase: NodePhase) {
        eventually(&format!("node {node} is {phase}"), PATIENCE, async || {
            self.phase(node).await == Some(phase)
        })
        .await;
    }

    /// The pods that carry the Job's label, in any state, but for those that are kept for their logs.
    pub async fn pods(&self, job: &str) -> Vec<Arc<Pod>> {
        self.all_pods(job).await.into_iter().filter(|pod| !invariants::is_kept(pod)).collect()
    }

    /// The Job's failed pods that have stopped, and are kept for their logs.
    pub async fn kept_pods(&self, job: &str) -> Vec<Arc<Pod>> {
        self.all_pods(job).await.into_iter().filter(|pod| invariants::is_kept(pod)).collect()
    }

    async fn all_pods(&self, job: &str) -> Vec<Arc<Pod>> {
        self.list(&format!("drover.dev/job={job}")).await.expect("pods should list")
    }

    /// The registrations of a service, in any state.
    pub async fn registrations(&self, service: &str) -> Vec<Arc<ServiceRegistration>> {
        let all = self.list::<ServiceRegistration>("").await.expect("registrations should list");
        all.into_iter().filter(|registration| registration.spec.service == service).collect()
    }

    /// Its `pods` are those with Drover's job label or the foreign label. The lists are not taken at one
    /// instant, so a check of a moving cluster belongs in `eventually`.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let is_watched = |pod: &Arc<Pod>| {
            [labels::JOB, invariants::FOREIGN].iter().any(|key| pod.labels().contains_key(*key))
        };
        let (pods, other_pods) = self.list("").await?.into_iter().partition(is_watched);
        Ok(Snapshot {
            pods,
            other_pods,
            revisions: self.list(labels::JOB).await?,
            jobs: self.list("").await?,
            nodes: self.list("").await?,
            machines: self.list("").await?,
            registrations: self.list("").await?,
            services: self.list("").await?,
            slices: self.list("").await?,
            running: self.running().await.into_iter().map(|pod| (pod.node, pod.name)).collect(),
        })
    }

    /// Waits until the cluster passes [`invariants::settled`], and prints what that could not judge.
    pub async fn settle(&self) -> Snapshot {
        eventually("the cluster settles", PATIENCE, async || {
            let now = self.snapshot().await?;
            invariants::state(&now)?;
            let dry_runs = self.dry_runs(&now).await?;
            let unknown = invariants::settled(&invariants::Cluster::of(&now), &dry_runs)?;
            if !unknown.is_empty() {
                println!("the cluster has settled, but for rules that were not judged: {unknown:?}");
            }
            anyhow::Ok(now)
        })
        .await
    }

    /// Asks what admission makes of the templates whose groups wait, or have one instance on each node.
    async fn dry_runs(&self, now: &Snapshot) -> Result<DryRuns> {
        let mut dry_runs = DryRuns::default();
        for job in &now.jobs {
            let mut groups = job.status.iter().flat_map(|status| &status.groups);
            if !job.spec.type_.is_per_node() && groups.all(|group| group.waiting.is_empty()) {
                continue;
            }
            let pods = Api::<Pod>::namespaced(self.client(), &job.namespace().unwrap_or_default());
            for group in &job.spec.groups {
                let mut pod = Pod { spec: Some(group.template.spec.clone()), ..Pod::default() };
                pod.metadata.name = Some("checker-dry-run-pod".to_owned());
                pod.metadata.labels = Some(group.template.metadata.labels.clone());
                pod.metadata.annotations = Some(group.template.metadata.annotations.clone());
                let admitted =
                    match pods.create(&PostParams { dry_run: true, field_manager: None }, &pod).await {
                        Ok(admitted) => admitted.spec,
                        Err(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => None,
                        Err(error) => return Err(error.into()),
                    };
                dry_runs.templates.insert((job.uid().unwrap_or_default(), group.name.clone()), admitted);
            }
        }
        Ok(dry_runs)
    }

    /// Checks for `duration` that no node goes Down and no pod or passing registration comes or goes.
    pub async fn stays_as(&self, before: &Snapshot, duration: Duration) {
        self.stays_within(Disturbance::None, before, duration).await;
    }

    pub async fn stays_within(&self, allowed: Disturbance, before: &Snapshot, duration: Duration) {
        holds("the work is undisturbed", duration, async || {
            let now = self.snapshot().await?;
            invariants::always(before, &now)
                .and(invariants::undisturbed(before, &now, allowed))
                .map_err(Error::msg)
        })
        .await;
    }

    async fn list<K>(&self, labels: &str) -> Result<Vec<Arc<K>>>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug,
    {
        let all = Api::<K>::all(self.client()).list(&ListParams::default().labels(labels)).await?;
        Ok(all.items.into_iter().map(Arc::new).collect())
    }
}
