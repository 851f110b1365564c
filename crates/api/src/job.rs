//! The Job resource: what a user wants to run.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Affinity, Algorithm, Constraint, Dispatch, Group, JobStatus, Parameterized, Periodic, Retention, Spread,
    group::SINGLE_WRITER_MESSAGE, is_default,
};
use crate::GoDuration;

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
    selectable = ".spec.dispatch.job",
    selectable = ".status.result",
    selectable = ".spec.nomadName",
    validation = Rule::new(
        "!oldSelf.spec.?nomadName.hasValue() || self.spec.?nomadName.orValue(self.metadata.name) == oldSelf.spec.nomadName"
    )
    .message("this Job stands for a Nomad job of another name: give yours a metadata.name of its own")
    .field_path(".spec.nomadName"),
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
        "rule": "!has(self.count) || (has(self.groups) && size(self.groups) == 1 && !has(self.groups[0].count))",
        "message": "spec.count, which `kubectl scale` sets, needs a single group that has no count of its own",
        "fieldPath": ".count",
    },
    {
        "rule": "!has(self.count) || self.count <= 256 || !has(self.groups) \
                 || self.groups[0].?disconnect.?replace.orValue(true)",
        "message": "a group with disconnect.replace: false can have at most 256 instances",
        "fieldPath": ".count",
    },
    {
        "rule": "self.?count.orValue(1) <= 1 || !has(self.groups) || !self.groups[0].?singleWriter.orValue(false)",
        "message": SINGLE_WRITER_MESSAGE,
        "fieldPath": ".count",
    },
    {
        "rule": "self.type == oldSelf.type",
        "message": "a Job's type cannot be changed",
        "fieldPath": ".type",
    },
    {
        "rule": "has(self.groups) != has(self.dispatch)",
        "message": "a Job needs groups, unless it is a dispatch, which has none",
        "fieldPath": ".groups",
    },
    {
        "rule": "has(self.dispatch) == has(oldSelf.dispatch) && has(self.periodic) == has(oldSelf.periodic) \
                 && has(self.parameterized) == has(oldSelf.parameterized)",
        "message": "periodic, parameterized and dispatch cannot be added to a Job or removed from it",
        "fieldPath": ".type",
    },
    {
        "rule": "[has(self.periodic), has(self.parameterized), has(self.dispatch)].filter(x, x).size() <= 1",
        "message": "only one of periodic, parameterized and dispatch can be set",
        "fieldPath": ".periodic",
    },
    {
        "rule": "self.type in ['Batch', 'SysBatch'] \
                 || !(has(self.periodic) || has(self.parameterized) || has(self.dispatch) || has(self.retention))",
        "message": "periodic, parameterized, dispatch and retention need type Batch or SysBatch",
        "fieldPath": ".type",
    },
    {
        "rule": "!has(self.dispatch) || !(has(self.constraints) || has(self.affinities) || has(self.spreads) \
                 || has(self.algorithm) || has(self.meta) || has(self.retention) || has(self.deadline))",
        "message": "a dispatch takes all but suspend from the Job that it names",
        "fieldPath": ".dispatch",
    },
    {
        "rule": "!(self.type in ['System', 'SysBatch']) \
                 || !(has(self.count) || has(self.affinities) || has(self.spreads) || has(self.algorithm))",
        "message": "System and SysBatch Jobs run on every node, so they take no count, affinities, spreads or algorithm",
        "fieldPath": ".type",
    },
    {
        "rule": "!(self.type in ['System', 'SysBatch']) || !has(self.groups) || self.groups.all(g, !(has(g.count) \
                 || has(g.affinities) || has(g.spreads) || has(g.reschedule) || has(g.migrate) || has(g.disconnect) \
                 || g.?update.?canary.orValue(0) > 0 || (self.type == 'System' && has(g.restart))))",
        "message": "the groups of System and SysBatch Jobs stay on their nodes, so they take no count, affinities, \
                    spreads, reschedule, migrate, disconnect or update.canary; a System group, no restart",
        "fieldPath": ".groups",
    },
    {
        "rule": "!(self.type in ['Batch', 'SysBatch']) || !has(self.groups) || self.groups.all(g, !has(g.update) \
                 && !has(g.migrate) && g.template.spec.?restartPolicy.orValue('') != 'Always')",
        "message": "the groups of Batch and SysBatch Jobs run to their end, so they take no update, migrate or restartPolicy: Always",
        "fieldPath": ".groups",
    },
    {
        "rule": "!self.?retention.?pods.hasValue() || !has(self.retention.job) \
                 || duration(self.retention.pods) <= duration(self.retention.job)",
        "message": "pods go with their Job, so they cannot be kept for longer than it is",
        "fieldPath": ".retention.pods",
    },
    {
        "rule": "!has(self.deadline) || (self.type == 'Batch' && duration(self.deadline) >= duration('1s'))",
        "message": "a deadline needs type Batch, and is at least 1s",
        "fieldPath": ".deadline",
    },
    {
        "rule": "!has(self.moves) || self.type == 'Service'",
        "message": "only the instances of a Service Job can be moved",
        "fieldPath": ".moves",
    },
]))]
#[non_exhaustive]
pub struct JobSpec {
    /// How the instances are run. `Service` keeps `count` of them running, and `Batch` runs each to its
    /// end once. `System` and `SysBatch` do the same with one instance on every eligible node.
    #[serde(default, rename = "type", skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "Service"))]
    pub type_: JobType,

    /// The ID of the Nomad job that this Job was imported from, which commands find it by. Once set, it
    /// cannot be changed, so two jobs whose IDs make the same Kubernetes name never overwrite each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub nomad_name: Option<String>,

    /// The number of instances, for a Job with a single group that has no `count` of its own.
    /// This is the field that `kubectl scale` sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 10_000))]
    pub count: Option<u16>,

    /// Stop all instances and start no runs, but keep the Job and its record of finished work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,

    /// By group, a number that only goes up, such as the Unix time. Pods that were created under a lower
    /// one are replaced at the pace of `update`, with no new version. `drover job restart` sets it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 32))]
    pub restart_requests: BTreeMap<String, u64>,

    /// By the name of a pod, the node that its instance is to move to. Instances move at the pace of `migrate`, with
    /// no new version. `drover job rebalance` sets it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 1000))]
    pub moves: BTreeMap<String, String>,

    /// Tests that a node must pass, for every group. An instance on a node that stops passing is moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub constraints: Vec<Constraint>,

    /// Tests that make a node more or less attractive, for every group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub affinities: Vec<Affinity>,

    /// Attributes to share the instances out over, for every group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub spreads: Vec<Spread>,

    /// `BinPack`, the default, prefers the fullest node that fits. `Spread` prefers the emptiest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub algorithm: Algorithm,

    /// Keys and values that pods read as `NOMAD_META_<key>`. Changing them replaces the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub meta: BTreeMap<String, String>,

    /// Run a copy of this Job on a schedule, instead of running it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub periodic: Option<Periodic>,

    /// Run this Job only when it is dispatched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameterized: Option<Parameterized>,

    /// Make this Job one run of a parameterized Job, of the same type.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "cannot be changed"}]))]
    pub dispatch: Option<Dispatch>,

    /// How long one run of a Batch Job may take, waiting for room and retries included. The instances that have not
    /// finished by then are stopped, and have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<GoDuration>,

    /// How long a finished batch Job and its pods are kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retention: Retention,

    /// The groups. Each instance of a group is one pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub groups: Vec<Group>,
}

impl JobSpec {
    /// The number of instances wanted of `group`.
    pub fn count_of(&self, group: &Group) -> u16 {
        group.count.or(self.count).unwrap_or(1)
    }

    /// The part of the spec that makes a version: naming, scaling, suspending, restarting and moving make none.
    #[doc(hidden)]
    pub fn versioned(&self) -> Self {
        let mut spec = Self {
            nomad_name: None,
            count: None,
            suspend: false,
            restart_requests: BTreeMap::new(),
            moves: BTreeMap::new(),
            ..self.clone()
        };
        for group in &mut spec.groups {
            group.count = None;
        }
        spec
    }
}

/// How a Job's instances are run.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum JobType {
    #[default]
    Service,
    System,
    Batch,
    SysBatch,
}

impl JobType {
    /// Whether its instances run to an end.
    pub fn is_batch(self) -> bool {
        matches!(self, Self::Batch | Self::SysBatch)
    }

    /// Whether it has one instance on each node.
    pub fn is_per_node(self) -> bool {
        matches!(self, Self::System | Self::SysBatch)
    }
}
