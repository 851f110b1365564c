//! Foresees a whole rollout, by running the Job planner on a copy of the world until it comes to rest.
//!
//! The copy is kind: each new pod is healthy, each stopped pod goes, canaries are promoted, and no other
//! Job moves. So what is blocked at the end is blocked even if all else goes well.

mod journal;
mod model;
mod rebalance;
mod stand_in;

use std::collections::BTreeMap;

use drover_api::{Job, JobSpec, JobType, WaitReason, build};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use serde::Serialize;

use self::model::Model;
pub use self::{
    journal::{Change, Step},
    rebalance::{Move, rebalance},
};
use crate::{
    Settings, condition,
    world::{DryRunReply, JobView, Object},
    writes::{Exchange, PodAttempt, Refusal, Write},
};

pub struct Input<'a> {
    /// The cluster as it is, with or without the Job.
    pub objects: &'a [Object],
    /// Whether the objects include the nodes. If not, the steps name no node for a new pod.
    pub sees_nodes: bool,
    /// The Job as it would be stored.
    pub job: &'a Job,
    pub settings: &'a Settings,
    /// The pods that the API server is known to refuse.
    pub refusals: &'a [Refusal],
    /// The [`templates`] that the API server has admitted, each with its reply.
    pub dry_runs: &'a [(Pod, DryRunReply)],
    pub wall: Timestamp,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// In the order in which they would begin.
    pub steps: Vec<Step>,
    /// Running pods that are left alone.
    pub kept: usize,
    pub blocked: Vec<Blocked>,
    /// The pods of other Jobs that would be stopped to make room.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempted: Vec<Victim>,
    /// The batch groups whose other instances would start as the first ones finish and give back their room.
    pub queued: Vec<String>,
    /// The Job's `Ready` condition at the end.
    pub reason: String,
    pub message: String,
    /// The Job would end `Stalled`.
    pub stalled: bool,
    /// The rollout would wait for a person to promote its canaries.
    pub needs_promotion: bool,
    /// The Job is periodic or parameterized, and the steps are those of one run.
    pub is_one_run: bool,
    /// The rollout is too long to follow to its end.
    pub truncated: bool,
    /// The first new pod of each group, for the API server to judge.
    #[serde(skip)]
    pub samples: BTreeMap<String, (PodAttempt, Pod)>,
    /// By group, the pod that stops before that first one starts, and gives back its share of a quota.
    #[serde(skip)]
    pub exchanges: BTreeMap<String, Exchange>,
}

#[derive(Debug, Serialize)]
pub struct Blocked {
    pub group: String,
    pub reason: WaitReason,
    pub message: String,
}

#[derive(Debug, Serialize)]
pub struct Victim {
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub node: String,
    /// The instance that takes its room.
    pub group: String,
    pub index: u16,
}

impl std::fmt::Display for Victim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { pod, node, group, index } = self;
        write!(
            f,
            "pod {pod} on node {node} would be stopped: {group}[{index}] has a higher priority, and fits nowhere else"
        )
    }
}

/// A pod of each group, whose dry run shows what admission makes of the template.
pub fn templates(input: &Input) -> Vec<(PodAttempt, Pod)> {
    let mut templates = Vec::new();
    for action in Model::new(input, view(input.job)).dry_runs() {
        if let (Some(attempt), Write::DryRunPod(pod)) = (action.attempt, action.write) {
            templates.push((attempt, *pod));
        }
    }
    templates
}

pub fn preview(input: &Input) -> Preview {
    let (job, spec) = (input.job, &input.job.spec);
    let own = simulate(input, job);
    if own.stalled || spec.suspend || (spec.periodic.is_none() && spec.parameterized.is_none()) {
        return own;
    }
    let spec = build!(JobSpec { periodic: None, parameterized: None, ..spec.clone() });
    let run = simulate(input, &Job { metadata: job.metadata.clone(), spec, status: None });
    Preview { reason: own.reason, message: own.message, is_one_run: true, ..run }
}

fn view(job: &Job) -> JobView {
    let status = job.status.clone().unwrap_or_default();
    JobView::new(&job.metadata, Ok(job.spec.clone()), Some(status), Default::default())
}

fn simulate(input: &Input, job: &Job) -> Preview {
    let (mut preview, status) = Model::new(input, view(job)).run();
    if !input.sees_nodes {
        for step in &mut preview.steps {
            step.to = None;
        }
    }
    if let Some(ready) = condition::find(&status.conditions, "Ready") {
        (preview.reason, preview.message) = (ready.reason.clone(), ready.message.clone());
    }
    preview.stalled =
        condition::find(&status.conditions, "Stalled").is_some_and(|condition| condition.status == "True");
    for group in status.groups.into_iter().filter(|_| !preview.truncated) {
        for waiting in group.waiting.into_iter().filter(|waiting| waiting.reason.is_obstacle()) {
            let (reason, message) = (waiting.reason, waiting.message);
            if job.spec.type_ == JobType::Batch && reason == WaitReason::Unplaceable && group.replicas > 0 {
                preview.queued.push(group.name.clone());
            } else {
                preview.blocked.push(Blocked { group: group.name.clone(), reason, message });
            }
        }
    }
    preview
}
