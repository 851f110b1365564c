//! The Job resource: what a user wants to run.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Group, JobStatus, is_default};

/// What to run: one or more groups of identical instances.
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "drover.dev",
    version = "v1alpha1",
    kind = "Job",
    doc = "A Job runs groups of pods, and replaces them when they or their nodes fail.",
    namespaced,
    shortname = "djob",
    category = "drover",
    status = "JobStatus",
    derive = "PartialEq",
    selectable = ".spec.type",
    scale(
        spec_replicas_path = ".spec.count",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desired"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.ready"),
    printcolumn(name = "Updated", type_ = "integer", json_path = ".status.updated"),
    printcolumn(name = "Version", type_ = "integer", json_path = ".status.version"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.count) || (size(self.groups) == 1 && !has(self.groups[0].count))",
        "message": "spec.count, which `kubectl scale` sets, needs a single group that has no count of its own",
        "fieldPath": ".count",
    },
    {
        "rule": "!has(self.count) || self.count <= 256 || self.groups[0].?disconnect.?replace.orValue(true)",
        "message": "a group with disconnect.replace: false can have at most 256 instances",
        "fieldPath": ".count",
    },
]))]
pub struct JobSpec {
    /// How the instances are run. `Service` keeps `count` of them running.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "Service"))]
    pub type_: JobType,

    /// The number of instances, for a Job with a single group that has no `count` of its own.
    /// This is the field that `kubectl scale` sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub count: Option<u16>,

    /// The groups. Each instance of a group is one pod.
    #[schemars(length(min = 1, max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub groups: Vec<Group>,
}

impl JobSpec {
    /// The number of instances wanted of `group`.
    pub fn count_of(&self, group: &Group) -> u16 {
        group.count.or(self.count).unwrap_or(1)
    }
}

/// How a Job's instances are run.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum JobType {
    /// Keep `count` instances running.
    #[default]
    Service,
}
