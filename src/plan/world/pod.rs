//! A pod, reduced to what decisions read.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition, PodSpec, PodStatus};
use serde::{Deserialize, Serialize};

use super::{Crashes, Link, Meta, Needs, NodeName, Owner, Row, TemplateHash};
use crate::{
    api::{Protocol, labels},
    plan::time::Moment,
};

/// The node field that pins a pod for kube-scheduler.
pub const NODE_NAME_FIELD: &str = "metadata.name";

/// A pod that has been ready for this long has recovered from its crashes.
pub const RECOVERY: Duration = Duration::from_secs(60);

/// Which attempt of which instance a pod is. Stored on the pod as JSON, so fields may only be added,
/// and only with a default.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Instance {
    pub group: String,
    pub index: u16,
    pub attempt: u32,
    pub template: TemplateHash,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ports: BTreeMap<String, AssignedPort>,
    /// Where the attempts just before this one failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Failures>,
}

/// An unbroken run of failed attempts.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Failures {
    pub count: u32,
    /// The last few nodes, the most recent last.
    pub nodes: Vec<NodeName>,
    /// How many of them were failures of the workload's own.
    #[serde(default)]
    pub crashes: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

/// The stretch of time over which `reschedule.attempts` is counted.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Window {
    /// In seconds since 1970.
    pub opened: i64,
    pub used: u32,
}

/// How a pod ended, if it did so before anyone deleted it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// Kubernetes refused it, evicted it or shut it down, whatever its containers then returned.
    Disrupted,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct AssignedPort {
    pub to: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<u16>,
    pub protocol: Protocol,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    /// We have asked for it, and not yet seen it.
    Assumed,
    Starting,
    /// kube-scheduler refuses to bind it.
    Unschedulable,
    /// Running, but its containers or readiness gates are not all ready.
    Unready,
    Ready,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug)]
pub struct PodView {
    pub meta: Meta,
    pub owner: Option<Owner>,
    pub instance: Option<Instance>,
    pub labels: BTreeMap<String, String>,
    /// The node that it is bound or pinned to.
    pub node: Option<NodeName>,
    pub bound: bool,
    pub needs: Needs,
    pub stage: Stage,
    /// When we first saw it at this stage.
    pub since: Moment,
    pub first_seen: Moment,
    /// The longest that it was ready before its present stage.
    pub longest_ready: Duration,
    pub crashes: Crashes,
    /// Crashes before this are behind it.
    pub recovered: Moment,
    pub ending: Option<Ending>,
    /// When its last registration went, or else when we first saw it.
    pub withdrawn: Moment,
    /// When we first saw it being deleted.
    pub deleting_since: Option<Moment>,
    /// It was deleted without a grace period, and only a finalizer holds it.
    pub forced: bool,
    /// What Kubernetes says is wrong with it.
    pub trouble: Option<String>,
    pub running: Vec<String>,
    pub address: Option<IpAddr>,
    pub host_address: Option<IpAddr>,
}

impl PodView {
    pub fn new(pod: Pod, now: Moment) -> Self {
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let meta = Meta::of(&pod.metadata);
        let owner = Owner::of(&pod.metadata);
        let record = pod.metadata.annotations.as_ref().and_then(|it| it.get(labels::INSTANCE));
        let bound = spec.node_name.as_deref().filter(|name| !name.is_empty());
        let stage = stage(&spec, &status);
        let running =
            containers(&status).filter(|it| it.state.as_ref().is_some_and(|it| it.running.is_some()));
        Self {
            instance: owner.as_ref().and(record).and_then(|json| serde_json::from_str(json).ok()),
            trouble: owner.as_ref().and_then(|_| trouble(stage, &status)),
            owner,
            labels: pod.metadata.labels.unwrap_or_default(),
            node: bound.or_else(|| pinned_node(&spec)).map(NodeName::from),
            bound: bound.is_some(),
            needs: Needs::of(&spec),
            stage,
            since: now,
            first_seen: now,
            longest_ready: Duration::ZERO,
            crashes: Crashes::observe(containers(&status).filter(|_| !meta.deleting), now),
            recovered: Moment::default(),
            ending: ending(stage, &status).filter(|_| !meta.deleting),
            withdrawn: now,
            deleting_since: meta.deleting.then_some(now),
            forced: pod.metadata.deletion_grace_period_seconds == Some(0),
            running: running.map(|it| it.name.clone()).collect(),
            address: status.pod_ip.as_deref().and_then(|it| it.parse().ok()),
            host_address: status.host_ip.as_deref().and_then(|it| it.parse().ok()),
            meta,
        }
    }

    pub fn assumed(pod: Pod, now: Moment) -> Self {
        Self { stage: Stage::Assumed, ..Self::new(pod, now) }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Succeeded | Stage::Failed)
    }

    /// Its kubelet has reported that nothing of it runs. The phase alone does not say so: Kubernetes
    /// marks the pods of a deleted node Failed without asking anyone.
    pub fn has_stopped(&self) -> bool {
        self.has_ended() && self.running.is_empty() && self.trouble.as_deref() != Some(COLLECTED)
    }

    /// The node whose room it takes.
    pub fn occupies(&self) -> Option<&NodeName> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

const COLLECTED: &str = "Kubernetes gave it up with its node";

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> + Clone {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, type_: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == type_)
}

/// Readiness leaves out the `Ready` condition, which Kubernetes clears on every pod of a silent node.
fn stage(spec: &PodSpec, status: &PodStatus) -> Stage {
    let holds = |type_: &str| condition(status, type_).is_some_and(|it| it.status == "True");
    let refused =
        condition(status, "PodScheduled").is_some_and(|it| it.reason.as_deref() == Some("Unschedulable"));
    let gates_open = spec.readiness_gates.iter().flatten().all(|gate| holds(&gate.condition_type));
    match status.phase.as_deref() {
        Some("Succeeded") => Stage::Succeeded,
        Some("Failed") => Stage::Failed,
        Some("Running") if holds("ContainersReady") && gates_open => Stage::Ready,
        Some("Running") => Stage::Unready,
        // A nominated pod is waiting for a preemption that is already under way.
        _ if refused && spec.node_name.is_none() && status.nominated_node_name.is_none() => {
            Stage::Unschedulable
        }
        _ => Stage::Starting,
    }
}

fn ending(stage: Stage, status: &PodStatus) -> Option<Ending> {
    let refused = status.reason.as_deref().is_some_and(|reason| !["", "DeadlineExceeded"].contains(&reason));
    let disrupted = refused || condition(status, "DisruptionTarget").is_some_and(|it| it.status == "True");
    match stage {
        Stage::Succeeded | Stage::Failed if disrupted => Some(Ending::Disrupted),
        Stage::Succeeded => Some(Ending::Succeeded),
        Stage::Failed => Some(Ending::Failed),
        _ => None,
    }
}

fn trouble(stage: Stage, status: &PodStatus) -> Option<String> {
    let state = |container: &ContainerStatus| container.state.clone().unwrap_or_default();
    match stage {
        Stage::Unschedulable => condition(status, "PodScheduled")?.message.clone(),
        Stage::Succeeded | Stage::Failed => {
            let cause = condition(status, "DisruptionTarget").and_then(|it| it.reason.as_deref());
            if cause == Some("DeletionByPodGC") {
                return Some(COLLECTED.to_owned());
            }
            let refusal = status.reason.as_ref().map(|reason| match &status.message {
                Some(message) => format!("{reason}: {message}"),
                None => reason.clone(),
            });
            let exits = containers(status).filter_map(|it| Some((&it.name, state(it).terminated?.exit_code)));
            let exit = exits.max_by_key(|(_, code)| *code != 0);
            refusal.or_else(|| exit.map(|(name, code)| format!("container {name} exited with code {code}")))
        }
        Stage::Starting | Stage::Unready => containers(status).find_map(|container| {
            let reason = state(container).waiting?.reason?;
            // The kubelet alternates between these two for as long as a pull fails.
            let reason = if reason == "ErrImagePull" { "ImagePullBackOff" } else { &reason };
            let routine = ["ContainerCreating", "PodInitializing"].contains(&reason);
            (!routine).then(|| format!("container {} is in {reason}", container.name))
        }),
        Stage::Assumed | Stage::Ready => None,
    }
}

/// The one node that a pod's affinity allows, in the form that Drover and DaemonSets write.
fn pinned_node(spec: &PodSpec) -> Option<&str> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let [term] = terms.as_slice() else { return None };
    let field =
        term.match_fields.iter().flatten().find(|it| it.key == NODE_NAME_FIELD && it.operator == "In")?;
    field.values.as_ref()?.first().map(String::as_str)
}

impl Row for PodView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        self.owner.clone().map(Link::Owner).into_iter().chain(self.node.clone().map(Link::Node)).collect()
    }

    fn inherit(&mut self, previous: &Self) {
        let now = self.first_seen;
        let was_ready = previous.stage == Stage::Ready;
        let lasted = if was_ready { now.since(previous.since) } else { Duration::ZERO };
        self.longest_ready = if self.stage == previous.stage {
            previous.longest_ready
        } else {
            previous.longest_ready.max(lasted)
        };
        self.recovered = if lasted >= RECOVERY { previous.since } else { previous.recovered };
        self.crashes = previous.crashes.followed_by(&self.crashes, now);
        (self.first_seen, self.withdrawn) = (previous.first_seen, previous.withdrawn);
        self.ending = previous.ending.or(self.ending);
        if self.stage == previous.stage {
            self.since = previous.since;
        }
        self.deleting_since = previous.deleting_since.or(self.deleting_since);
    }
}
