//! Starts and ends a drain, and tells what one is waiting for.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{GoDuration, Job, Node, NodePhase, WaitReason, labels};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::{edit, summary::condition, wait::NodeWaitEnd};
use crate::{
    Session,
    alloc::{Alloc, State},
    session::Error,
};

/// The controller's, for a drain that names none.
const DEFAULT_DEADLINE: GoDuration = GoDuration(Duration::from_secs(3600));
/// Pods that are stopped at the deadline still have their grace periods.
const AFTER_DEADLINE: Duration = Duration::from_secs(600);
/// Each costs a request in each round.
const JOBS_EXPLAINED: usize = 10;

/// What is `None` stays as it is, so that joining a drain that is under way does not move its deadline.
#[derive(Clone, Debug, Default)]
pub struct DrainOptions {
    pub deadline: Option<GoDuration>,
    pub ignore_system_jobs: Option<bool>,
    pub meta: Option<DrainMeta>,
}

/// What a client of Nomad's API says as it starts or ends a drain.
pub type DrainMeta = BTreeMap<String, String>;

/// The last that was said of this node.
pub fn drain_meta(node: &Node) -> Option<DrainMeta> {
    serde_json::from_str(node.annotations().get(labels::DRAIN_META)?).ok()
}

#[derive(Clone, Debug)]
pub struct Draining {
    pub node: Node,
    pub deadline: GoDuration,
}

impl Draining {
    /// How long a drain can take if nothing is wrong.
    pub fn longest_wait(&self) -> Duration {
        self.deadline.0 + AFTER_DEADLINE
    }
}

#[derive(Debug)]
pub struct DrainProgress {
    /// The message of the node's `Drained` condition.
    pub message: Option<String>,
    /// The pods of a Down node cannot stop.
    pub node_is_down: bool,
    pub remaining: Vec<RemainingAlloc>,
}

#[derive(Debug)]
pub struct RemainingAlloc {
    pub namespace: String,
    pub name: String,
    pub step: DrainStep,
}

/// Why an allocation is still on a draining node.
#[derive(Debug, PartialEq)]
pub enum DrainStep {
    Stopping,
    /// A batch instance is left to finish.
    Finishing,
    /// A system job's instance leaves after the others.
    LeavesLast,
    Blocked {
        reason: WaitReason,
        message: String,
    },
    Queued,
}

/// Starts a drain, or changes the one that is under way. [`wait`](super::wait()) follows it.
pub async fn drain(session: &Session, name: &str, options: DrainOptions) -> Result<Draining, Error> {
    let mut drain = json!({});
    if let Some(deadline) = options.deadline {
        drain["deadline"] = json!(deadline);
    }
    if let Some(ignore) = options.ignore_system_jobs {
        drain["ignoreSystemJobs"] = json!(ignore);
    }
    let node = edit_drain(session, name, json!({"drain": drain}), options.meta).await?;
    Ok(Draining {
        deadline: node.spec.drain.as_ref().and_then(|drain| drain.deadline).unwrap_or(DEFAULT_DEADLINE),
        node,
    })
}

/// Ends a drain, so that the node takes work again if it is eligible.
pub async fn cancel_drain(session: &Session, name: &str) -> Result<Node, Error> {
    edit(session, name, json!({"drain": null})).await
}

/// The same, and says in that one write whether it is.
pub async fn end_drain(
    session: &Session,
    name: &str,
    eligible: bool,
    meta: Option<DrainMeta>,
) -> Result<Node, Error> {
    edit_drain(session, name, json!({"drain": null, "eligible": eligible}), meta).await
}

async fn edit_drain(
    session: &Session,
    name: &str,
    spec: Value,
    meta: Option<DrainMeta>,
) -> Result<Node, Error> {
    let node: Node = session.get("", name).await?;
    // A new drain does not inherit the meta of the last, and there is nothing to say of one that never was.
    let sets_meta = if node.spec.drain.is_some() { meta.is_some() } else { !spec["drain"].is_null() };
    let mut patch = json!({"metadata": {"uid": node.metadata.uid}, "spec": spec});
    if sets_meta {
        patch["metadata"]["annotations"] =
            json!({labels::DRAIN_META: json!(meta.unwrap_or_default()).to_string()});
    }
    session.patch("", name, &patch).await
}

/// By namespace and name.
type Jobs = BTreeMap<(String, String), Job>;

/// Without the right to read these, a drain is followed by the Node's own count.
pub(super) async fn remaining(session: &Session, node: &str) -> Result<(Vec<Alloc>, Jobs), Error> {
    let filter = ListParams::default().labels(labels::JOB).fields(&format!("spec.nodeName={node}"));
    let pods = session.list::<Pod>(None, &filter).await;
    let pods = session.optional("the pods of all namespaces, so allocations are not shown", pods)?;
    let allocs: Vec<_> =
        pods.iter().flatten().filter_map(Alloc::of).filter(|alloc| !alloc.status.has_ended()).collect();
    let keys: BTreeSet<_> = allocs.iter().map(|alloc| (alloc.namespace.clone(), alloc.job.clone())).collect();
    let mut jobs = Jobs::new();
    for key in keys.into_iter().take(JOBS_EXPLAINED) {
        if let Ok(Some(job)) = session.find(&key.0, &key.1).await {
            jobs.insert(key, job);
        }
    }
    Ok((allocs, jobs))
}

/// How the drain has ended, if it has.
pub(super) fn ending(node: &Node) -> Option<NodeWaitEnd> {
    if node.spec.drain.is_none() {
        return Some(NodeWaitEnd::DrainCancelled);
    }
    match condition(node, "Drained")? {
        drained if drained.status == "True" => Some(NodeWaitEnd::Drained),
        drained if drained.reason == "NotRegistered" => {
            Some(NodeWaitEnd::NotRegistered(drained.message.clone()))
        }
        _ => None,
    }
}

pub(super) fn progress(node: &Node, allocs: Vec<Alloc>, jobs: &Jobs) -> DrainProgress {
    let ignores_system_jobs = node.spec.drain.as_ref().is_some_and(|drain| drain.ignore_system_jobs);
    let mut remaining = Vec::new();
    for alloc in allocs {
        let job = jobs.get(&(alloc.namespace.clone(), alloc.job.clone()));
        if !(ignores_system_jobs && job.is_some_and(|job| job.spec.type_.is_per_node())) {
            remaining.push(RemainingAlloc {
                step: step(&alloc, job),
                namespace: alloc.namespace,
                name: alloc.name,
            });
        }
    }
    DrainProgress {
        message: condition(node, "Drained").map(|drained| drained.message.clone()),
        node_is_down: node.status.as_ref().and_then(|status| status.phase) == Some(NodePhase::Down),
        remaining,
    }
}

fn step(alloc: &Alloc, job: Option<&Job>) -> DrainStep {
    if alloc.status == State::Stopping {
        return DrainStep::Stopping;
    }
    let Some(job) = job else { return DrainStep::Queued };
    if job.spec.type_.is_batch() {
        return DrainStep::Finishing;
    }
    if job.spec.type_.is_per_node() {
        return DrainStep::LeavesLast;
    }
    let groups = job.status.iter().flat_map(|status| &status.groups);
    let waits = groups.filter(|group| group.name == alloc.group).flat_map(|group| &group.waiting);
    match waits.filter(|wait| wait.reason != WaitReason::Stopping).min_by_key(|wait| wait.reason) {
        Some(wait) => DrainStep::Blocked { reason: wait.reason, message: wait.message.clone() },
        None => DrainStep::Queued,
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::fixtures::{self, pod};

    fn draining(spec: &str, status: &str, reason: &str) -> Node {
        fixtures::node(
            spec,
            "phase: Ready",
            &format!("type: Drained, status: '{status}', reason: {reason}, message: m"),
        )
    }

    #[test]
    fn only_an_empty_node_is_a_success() {
        let end = |spec, status, reason| ending(&draining(spec, status, reason));
        assert_eq!(end("drain: {}", "True", "Drained"), Some(NodeWaitEnd::Drained));
        assert_eq!(end("drain: {}", "False", "Draining"), None);
        assert_eq!(
            end("drain: {}", "False", "NotRegistered"),
            Some(NodeWaitEnd::NotRegistered("m".to_owned()))
        );
        assert_eq!(end("", "True", "Drained"), Some(NodeWaitEnd::DrainCancelled));
    }

    #[test]
    fn each_allocation_says_what_it_waits_for() {
        let group = "name: app, desired: 1, replicas: 1, ready: 1, updated: 1";
        let stuck =
            format!("{{groups: [{{{group}, waiting: [{{reason: Unplaceable, message: no room}}]}}]}}");
        let jobs = [("web", "Service", &*stuck), ("sum", "Batch", "{}"), ("agent", "System", "{}")];
        let allocs = jobs.map(|(name, ..)| Alloc::of(&pod(name, 0, "id", "n1", "Running")).unwrap());
        let jobs = jobs.map(|(name, type_, status)| {
            let job =
                yaml(&format!("{{metadata: {{}}, spec: {{type: {type_}, groups: []}}, status: {status}}}"));
            (("shop".to_owned(), name.to_owned()), job)
        });
        let node = draining("drain: {ignoreSystemJobs: true}", "False", "Draining");
        let remaining = progress(&node, allocs.into(), &jobs.into()).remaining;
        let steps: Vec<_> = remaining.iter().map(|alloc| (&*alloc.name, &alloc.step)).collect();
        let blocked = DrainStep::Blocked { reason: WaitReason::Unplaceable, message: "no room".to_owned() };
        assert_eq!(steps, [("web-0", &blocked), ("sum-0", &DrainStep::Finishing)]);
    }
}
