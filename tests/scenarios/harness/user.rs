//! What a user does at a terminal, and looks at afterwards.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use drover::api::{Job, Node, NodePhase, labels};
use drover_lab::{Mark, Write, eventually, holds, secs};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, ResourceExt, api::ListParams, core::DeserializeGuard};

use super::{Cluster, Controller, PATIENCE};
use crate::invariants::{FOREIGN, is_kept, node_of};

/// The reasons that a Job leaves by itself within seconds.
const TRANSIENT_REASONS: &[&str] = &[
    "BackingOff",
    "Converging",
    "Migrating",
    "RefreshingFiles",
    "Restarting",
    "ScalingDown",
    "Starting",
    "Stopping",
    "Updating",
    "Validating",
];

impl Cluster {
    /// Runs kubectl on a line whose arguments hold no spaces.
    pub async fn ctl(&self, line: &str) -> String {
        self.run_kubectl(&line.split_whitespace().collect::<Vec<_>>()).await
    }

    /// The table that `kubectl get` prints, with single spaces between the cells.
    pub async fn table(&self, line: &str) -> Vec<String> {
        let text = self.ctl(&format!("get {line}")).await;
        text.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    /// Merges JSON into an object given as `KIND/NAME`.
    pub async fn edit(&self, object: &str, patch: &str) {
        self.run_kubectl(&["patch", object, "--type=merge", "--patch", patch]).await;
    }

    /// Applies a Node's spec, given as YAML on one line, and waits until Drover has seen it.
    pub async fn configure_node(&self, name: &str, spec: &str) {
        let head = "apiVersion: drover.dev/v1alpha1\nkind: Node";
        self.submit(format!("{head}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}")).await;
        eventually("the Node's spec is observed", PATIENCE, async || {
            let node = Api::<Node>::all(self.client()).get(name).await.ok()?;
            (Some(node.status?.observed_generation) == node.metadata.generation).then_some(())
        })
        .await;
    }

    /// Runs a pod that is not Drover's. `container` is more YAML for its container, on one line.
    pub async fn run_foreign_pod(&self, name: &str, node: &str, container: &str) {
        self.submit(format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, labels: {{{FOREIGN}: 'true'}}}}\n\
             spec: {{nodeName: {node}, containers: [{{name: main, image: example.test/other:1, {container}}}]}}"
        ))
        .await;
        self.ctl(&format!("wait --for=condition=Ready pod/{name} --timeout=60s")).await;
    }

    /// Waits until the Job is Ready and has just the pods that it wants. Returns them by group and index.
    pub async fn until_rolled_out(&self, job: &str) -> Vec<Arc<Pod>> {
        eventually(&format!("job {job} is rolled out"), self.patience(), async || {
            let ready = self.condition(job, "Ready").await?;
            ensure!(ready.status == "True", "{}: {}", ready.reason, ready.message);
            let status = self.job(job).await?.status.unwrap_or_default();
            let selector = ListParams::default().labels(&status.selector.unwrap_or_default());
            let mut pods = Api::<Pod>::default_namespaced(self.client()).list(&selector).await?.items;
            pods.retain(|pod| !is_kept(pod));
            ensure!(pods.len() == status.desired as usize, "it has {} pods", pods.len());
            pods.sort_by_key(|pod| {
                (pod.labels()[labels::GROUP].clone(), pod.labels()[labels::INDEX].parse::<u16>().ok())
            });
            Ok(pods.into_iter().map(Arc::new).collect())
        })
        .await
    }

    /// Waits until the Job's `Ready` condition has this reason, and a message with all of these in it.
    pub async fn until_job_says(&self, job: &str, reason: &str, fragments: &[&str]) {
        eventually(&format!("job {job} is {reason} and says {fragments:?}"), self.patience(), async || {
            let ready = self.condition(job, "Ready").await?;
            let says_all = fragments.iter().all(|fragment| ready.message.contains(fragment));
            ensure!(ready.reason == reason && says_all, "{}: {}", ready.reason, ready.message);
            Ok(())
        })
        .await;
    }

    /// Waits for an Event about the object of this name, and returns its type.
    pub async fn until_event(&self, name: &str, reason: &str) -> String {
        let fields = ListParams::default().fields(&format!("involvedObject.name={name},reason={reason}"));
        eventually(&format!("{name} has the Event {reason}"), PATIENCE, async || {
            Api::<Event>::all(self.client()).list(&fields).await.ok()?.items.pop()?.type_
        })
        .await
    }

    /// The verbs of the controller's successful writes to pods, in order. The dry run before a stop is among them.
    pub fn pod_verbs(&self, controller: &Controller, since: Mark) -> Vec<String> {
        let writes = self.writes_by(controller.gateway.user(), since).into_iter();
        writes
            .filter(|write| write.resource == "pods" && write.succeeded() && !tries_template(write))
            .map(|write| write.verb)
            .collect()
    }

    /// The limit on waiting for a rollout. Real nodes share the processors, and start pods far more slowly.
    pub fn patience(&self) -> Duration {
        if self.is_real() { 3 * PATIENCE } else { PATIENCE }
    }

    /// Waits until no timer is about to cause a write, and then checks as [`Self::stays_silent`] does.
    pub async fn falls_silent(&self, controller: &Controller, seconds: u64) {
        eventually("no timer is left", PATIENCE, async || self.has_no_timer_left().await).await;
        self.stays_silent(controller, seconds).await;
    }

    /// Fails while a Job or a Node is in a state that ends by itself. An object that does not decode has no timer.
    async fn has_no_timer_left(&self) -> Result<()> {
        let jobs = Api::<DeserializeGuard<Job>>::all(self.client()).list(&ListParams::default()).await?;
        for job in jobs.into_iter().filter_map(|job| job.0.ok()) {
            let name = job.name_any();
            let status = job.status.unwrap_or_default();
            ensure!(
                Some(status.observed_generation) == job.metadata.generation,
                "job {name} is not observed"
            );
            for condition in &status.conditions {
                ensure!(
                    !TRANSIENT_REASONS.contains(&&*condition.reason),
                    "job {name} is {}",
                    condition.reason
                );
            }
            // A Job is Ready before this is cleared, which takes `minHealthyTime`.
            for group in &status.groups {
                ensure!(group.taken_down == Default::default(), "job {name} has {:?}", group.taken_down);
            }
        }
        let nodes = Api::<DeserializeGuard<Node>>::all(self.client()).list(&ListParams::default()).await?;
        for node in nodes.into_iter().filter_map(|node| node.0.ok()) {
            let name = node.name_any();
            let status = node.status.unwrap_or_default();
            ensure!(!status.settling && status.phase != Some(NodePhase::Suspect), "node {name}: {status:?}");
        }
        Ok(())
    }

    /// Waits until the controller has written nothing but its Lease for two seconds, and checks that
    /// this lasts for `seconds` more. Call it directly only where the next timer is minutes away.
    pub async fn stays_silent(&self, controller: &Controller, seconds: u64) {
        let writes = |since| {
            let all = self.writes_by(controller.gateway.user(), since).into_iter();
            all.filter(|write| write.resource != "leases").collect::<Vec<_>>()
        };
        let mark = eventually("the writes end", PATIENCE, async || {
            let mark = self.mark();
            tokio::time::sleep(secs(2)).await;
            // Without a renewal, the controller or the API server may only have been short of processor time.
            let has_renewed = !self.writes_by(controller.gateway.user(), mark).is_empty();
            (has_renewed && writes(mark).is_empty()).then_some(mark)
        })
        .await;
        holds("only the Lease is written", secs(seconds), async || {
            let writes = writes(mark);
            ensure!(writes.is_empty(), "{writes:#?}");
            Ok(())
        })
        .await;
    }
}

/// Whether this is the dry run that shows Drover what admission makes of a template.
pub fn tries_template(write: &Write) -> bool {
    write.uri.contains("dryRun=All") && write.name.contains("-dry-run-")
}

pub fn uids(pods: &[Arc<Pod>]) -> BTreeSet<String> {
    pods.iter().filter_map(|pod| pod.uid()).collect()
}

/// The node of each pod, sorted.
pub fn homes(pods: &[Arc<Pod>]) -> Vec<&str> {
    let mut nodes: Vec<_> = pods.iter().map(|pod| node_of(pod)).collect();
    nodes.sort_unstable();
    nodes
}
