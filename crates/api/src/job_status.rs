//! A Job's status: what runs, what waits and why, and the few facts that pods cannot tell.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ranges, is_default, unobserved};

/// What Drover last observed of a Job.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobStatus {
    /// The generation of the spec that this status describes; -1 until Drover has seen the Job.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// The number of the ControllerRevision that holds the current spec. Scaling makes no new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,

    /// After a revert, the version that runs in place of `version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_version: Option<i64>,

    /// The name of the ControllerRevision of the last version that was healthy on every instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_revision: Option<String>,

    /// How the rollout of `version` stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<Deployment>,

    /// The versions before `version`, the newest first, each with how its rollout ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastVersion>,

    /// How a batch Job ended: `Complete`, `Failed`, or for a dispatch `Duplicate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<JobResult>,

    /// When a periodic Job runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,

    /// For a periodic or parameterized Job: its runs may read only its own variables under `nomad/jobs/`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confined: bool,

    /// While a Job with a deadline runs: when its time began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,

    /// While a dispatch waits to be accepted: its place in the line. The lowest goes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ticket: Option<u64>,

    /// Instances wanted, over all groups.
    #[serde(default)]
    pub desired: u32,

    /// Instances that have a pod on a node that is not Down.
    #[serde(default)]
    pub replicas: u32,

    /// Instances that have a ready pod on a node that is not Down.
    #[serde(default)]
    pub ready: u32,

    /// Instances that run the current template and no other.
    #[serde(default)]
    pub updated: u32,

    /// Batch instances that have succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed: u32,

    /// Batch instances that have failed for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,

    /// A label selector for the Job's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// The state of each group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,

    /// `Ready`: all that is wanted runs and is registered. `Reconciling`: Drover is working towards that.
    /// `Stalled`: it cannot get there until someone changes the Job or the cluster's policy.
    /// Batch Jobs also have `Complete` and `Failed`. `Exposed`: its services have their Kubernetes Services.
    /// `Rendered`: its pods' files are rendered from what is true now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What Drover last observed of one group.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GroupStatus {
    /// The group's name.
    pub name: String,

    /// Instances wanted.
    pub desired: u32,

    /// Instances that have a pod on a node that is not Down.
    pub replicas: u32,

    /// Instances that have a ready pod on a node that is not Down.
    pub ready: u32,

    /// Instances that run the current template and no other.
    pub updated: u32,

    /// Batch instances that have succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed: u32,

    /// Batch instances that have failed for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: u32,

    /// Instances that still have a pod from before the group's entry in `spec.restartRequests`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarting: u32,

    /// Pods that stand in for instances whose hosts do not answer. No other count includes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spares: u32,

    /// Which batch instances have finished, so that none runs again once its pod is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcomes: Option<Outcomes>,

    /// The hash of the last template that was ready on every instance. Failovers keep using it while a
    /// newer one is rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_template: Option<String>,

    /// The next attempt of each instance, so that no pod name is used twice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempts>,

    /// With `disconnect.replace: false`, the one node on which each instance may be running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,

    /// For instances that write to their node's disk, the node that holds their data. They run nowhere else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub homes: Vec<Home>,

    /// Instances that Drover stops for an update, a restart or a migration. Each counts against
    /// `maxParallel` until it is healthy again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taken_down: Instances,

    /// The instances whose new pods made the deployment fail. It goes on if they all become healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_on: Instances,

    /// Why instances are waiting, one entry for each reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Waiting>,

    /// The room that is being made for instances that fit nowhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preemptions: Vec<Preemption>,
}

/// Room on one node that is held for an instance, while pods of lower priority leave it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Preemption {
    /// The instance's index.
    pub instance: u16,
    /// The attempt that the room is for.
    pub attempt: u32,
    /// The hash of the template that it will run.
    pub template: String,
    /// The node.
    pub node: String,
    /// The pods that are stopped for it, each as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<String>,
}

/// The rollout of one version.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Deployment {
    /// The name of the version's ControllerRevision.
    pub revision: String,
    /// `Running`, `AwaitingPromotion`, `Successful`, `Failed` or `Reverted`.
    pub state: DeploymentState,
    /// Its canaries have been promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub promoted: bool,
    /// It replaces no more instances, and has no deadline, until the annotation `drover.dev/pause` is removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,

    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// A version that a later one has followed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PastVersion {
    /// The number that it had. A spec that is run again gets a new one, and shares the revision.
    pub version: i64,
    /// How its rollout stood when the next version came.
    #[serde(flatten)]
    pub deployment: Deployment,
}

/// How a rollout stands.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum DeploymentState {
    #[default]
    Running,
    AwaitingPromotion,
    Successful,
    Failed,
    Reverted,
}

/// How a batch Job ended.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum JobResult {
    Complete,
    Failed,
    Duplicate,
}

/// When a periodic Job runs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The last scheduled time that was run or skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<Time>,
    /// The next scheduled time. There is none while the Job is suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Time>,
}

/// The instances of a batch group that have finished.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcomes {
    /// The hash of the template that they ran. A new template is new work, and runs again.
    pub template: String,
    /// The indexes that succeeded, as ranges.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed: Ranges,
    /// The indexes that failed for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Ranges,
    /// For a SysBatch Job, the nodes on which it succeeded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub completed_on: Vec<String>,
    /// For a SysBatch Job, the nodes on which it failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<String>,
    /// Why the last of the failed instances failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<String>,
}

/// Instances that have made the same number of attempts.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Attempts {
    /// Their indexes, as ranges.
    pub instances: Ranges,
    /// The number of their next attempt.
    pub next: u32,
}

/// An at-most-one instance's hold on a node.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Claim {
    /// The instance's index.
    pub instance: u16,
    /// The node on which it may be running.
    pub node: String,
    /// The attempt that may be running there.
    pub attempt: u32,
}

/// Some of a group's instances.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Instances {
    /// Their indexes, as ranges.
    #[serde(default, skip_serializing_if = "is_default")]
    pub indexes: Ranges,
    /// For a System Job, their nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
}

/// The instances whose data is on one node.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Home {
    /// The node's name.
    pub node: String,
    /// Their indexes, as ranges.
    pub instances: Ranges,
}

/// Instances that wait for the same reason.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The reason, as it also appears in conditions and Events.
    #[schemars(with = "String")]
    pub reason: WaitReason,
    /// The details, for the first of them.
    pub message: String,
}

/// Why an instance is not running as wanted, the most pressing first.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub enum WaitReason {
    /// The API server refused the pod.
    PodRefused,
    /// A registration cannot be written.
    RegistrationRefused,
    /// The instance may still be running, and must not run twice.
    AtMostOne,
    /// No node can take the instance.
    Unplaceable,
    /// A volume is missing, or still held by another node.
    WaitingForVolume,
    /// The instance can go on only when its node is back.
    WaitingForNode,
    /// kube-scheduler will not bind the pod to the node that Drover chose.
    Unschedulable,
    /// A PodDisruptionBudget keeps the pod on a draining node.
    DisruptionBudget,
    /// The instance has used up its reschedule attempts for now.
    RescheduleLimit,
    /// The last pod failed, and the next is delayed.
    BackingOff,
    /// A file that the pod needs in order to start cannot be rendered or stored.
    FileMissing,
    /// A container cannot start, or keeps stopping.
    ContainerFailing,
    /// A minute after the pod was made, none of its containers runs.
    SlowStart,
    /// Pods of lower priority are being stopped to make room.
    Preempting,
    /// The previous pod must stop before the next can start.
    Stopping,
    /// A reason that only a later release knows.
    #[serde(other)]
    #[default]
    Other,
}

impl WaitReason {
    /// Whether the instance gets no further until something changes, as opposed to being on its way.
    #[doc(hidden)]
    pub fn is_obstacle(self) -> bool {
        !matches!(
            self,
            Self::BackingOff | Self::ContainerFailing | Self::SlowStart | Self::Preempting | Self::Stopping
        )
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
