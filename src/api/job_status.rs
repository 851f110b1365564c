//! A Job's status: what runs, what waits and why, and the few facts that pods cannot tell.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ranges, unobserved};

/// What Drover last observed of a Job.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    /// The generation of the spec that this status describes; -1 until Drover has seen the Job.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,

    /// The number of the ControllerRevision that holds the current spec. Scaling makes no new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,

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

    /// A label selector for the Job's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// The state of each group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,

    /// `Ready`: all that is wanted runs and is registered. `Reconciling`: Drover is working towards that.
    /// `Stalled`: it cannot get there until someone changes the Job or the cluster's policy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// What Drover last observed of one group.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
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

    /// Why instances are waiting, one entry for each reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Waiting>,
}

/// Instances that have made the same number of attempts.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Attempts {
    /// Their indexes, as ranges.
    pub instances: Ranges,
    /// The number of their next attempt.
    pub next: u32,
}

/// An at-most-one instance's hold on a node.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Claim {
    /// The instance's index.
    pub instance: u16,
    /// The node on which it may be running.
    pub node: String,
    /// The attempt that may be running there.
    pub attempt: u32,
}

/// Instances that wait for the same reason.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Waiting {
    /// The reason, as it also appears in conditions and Events.
    #[schemars(with = "String")]
    pub reason: WaitReason,
    /// The details, for the first of them.
    pub message: String,
}

/// Why an instance is not running as wanted, the most pressing first.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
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
    /// The pod must stop before it is replaced, and its node is not in touch.
    WaitingForNode,
    /// kube-scheduler will not bind the pod to the node that Drover chose.
    Unschedulable,
    /// The last pod failed, and the next is delayed.
    BackingOff,
    /// A container cannot start, or keeps stopping.
    ContainerFailing,
    /// The previous pod must stop before the next can start.
    Stopping,
    /// A reason that only a later release knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
