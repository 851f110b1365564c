//! A group's policies: how its instances are updated, restarted, rescheduled, migrated and given up.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GoDuration, is_default};

/// How a change of template is rolled out.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "duration(self.?minHealthyTime.orValue('10s')) < duration(self.?healthyDeadline.orValue('5m'))",
        "message": "healthyDeadline (5m by default) must be longer than minHealthyTime (10s by default)",
        "fieldPath": ".healthyDeadline",
    },
    {
        "rule": "duration(self.?progressDeadline.orValue('10m')) == duration('0s') \
                 || duration(self.?healthyDeadline.orValue('5m')) < duration(self.?progressDeadline.orValue('10m'))",
        "message": "progressDeadline (10m by default) must be 0, or longer than healthyDeadline (5m by default)",
        "fieldPath": ".progressDeadline",
    },
    {
        "rule": "!self.?autoPromote.orValue(false) || self.?canary.orValue(0) > 0",
        "message": "autoPromote needs canaries",
        "fieldPath": ".autoPromote",
    },
]))]
#[non_exhaustive]
pub struct Update {
    /// Which comes first when a running pod is replaced by an update, a restart or a migration. `StartFirst`,
    /// the default, starts the new pod beside the old one where that is safe. `StopFirst` waits for the old
    /// one to stop, as Nomad does. Canaries run beside the old pods either way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: UpdateOrder,

    /// How many instances are replaced at a time; 0 means all at once. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_parallel: Option<u16>,

    /// How long a new pod must stay ready to count as healthy. Defaults to 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_healthy_time: Option<GoDuration>,

    /// The deployment fails if a new pod is not healthy after this long. Defaults to 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_deadline: Option<GoDuration>,

    /// The deployment fails if no pod becomes healthy for this long; with 0, when a new pod first fails.
    /// Defaults to 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<GoDuration>,

    /// How many new pods run beside the old ones, with nothing replaced, until the version is promoted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub canary: u16,

    /// Promote as soon as the canaries are healthy. Otherwise, annotate the Job with
    /// `drover.dev/promote=<version>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_promote: bool,

    /// If the deployment fails, run the last stable version again. The spec is not changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub auto_revert: bool,
}

/// Which comes first when a running pod is replaced.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum UpdateOrder {
    #[default]
    StartFirst,
    StopFirst,
}

/// How often the kubelet may restart a container in place before its pod counts as failed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Restart {
    /// Restarts allowed within `interval`. Defaults to 2, or 3 for batch Jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 16))]
    pub attempts: Option<u8>,

    /// Defaults to 30m, or 24h for batch Jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "duration(self) >= duration('5s')", "message": "must be at least 5s"}]))]
    pub interval: Option<GoDuration>,
}

/// When a failed pod is replaced by a new one, on another node if there is one.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.unlimited) || (self.unlimited ? !has(self.attempts) && !has(self.interval) : has(self.attempts))",
        "message": "unlimited: true takes no attempts or interval, and unlimited: false needs attempts",
        "fieldPath": ".unlimited",
    },
    {
        "rule": "!has(self.interval) || has(self.attempts)",
        "message": "an interval needs attempts",
        "fieldPath": ".interval",
    },
    {
        "rule": "!has(self.maxDelay) || !has(self.delay) || duration(self.delay) <= duration(self.maxDelay)",
        "message": "maxDelay is shorter than delay",
        "fieldPath": ".maxDelay",
    },
]))]
#[non_exhaustive]
pub struct Reschedule {
    /// Replacements allowed within `interval`. A Service has no limit by default; a Batch Job has 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u16>,

    /// Defaults to 24h.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "duration(self) >= duration('15s')", "message": "must be at least 15s"}]))]
    pub interval: Option<GoDuration>,

    /// Replace without limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlimited: Option<bool>,

    /// The wait before the first replacement. Defaults to 30s, or 5s for a Batch Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "duration(self) >= duration('5s')", "message": "must be at least 5s"}]))]
    pub delay: Option<GoDuration>,

    /// How the wait grows with each failure in a row. Defaults to `Exponential`, or `Constant` for a
    /// Batch Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_function: Option<DelayFunction>,

    /// The most that the wait grows to. Defaults to 1h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_delay: Option<GoDuration>,
}

/// How a delay grows.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum DelayFunction {
    Constant,
    Exponential,
    Fibonacci,
}

/// The pace at which instances leave nodes that are draining or no longer meet the constraints.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "duration(self.?minHealthyTime.orValue('10s')) < duration(self.?healthyDeadline.orValue('5m'))",
    "message": "healthyDeadline (5m by default) must be longer than minHealthyTime (10s by default)",
    "fieldPath": ".healthyDeadline",
}]))]
#[non_exhaustive]
pub struct Migrate {
    /// How many of the group's instances may be moving or unhealthy at a time. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_parallel: Option<u16>,

    /// How long a replacement must stay ready before its original stops. Defaults to 10s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_healthy_time: Option<GoDuration>,

    /// An instance that is still not healthy after this long no longer holds up the others, unless
    /// Drover took it down. Defaults to 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_deadline: Option<GoDuration>,
}

/// How long finished work is kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Retention {
    /// The Job is deleted this long after it finishes. By default it is kept, so that applying it again runs
    /// nothing. The runs of a periodic Job are kept by its history limits, and a dispatch with a generated
    /// name for 4h, or 24h if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<GoDuration>,

    /// A finished instance's pod, and with it its log, is deleted after this long. Defaults to 4h; by
    /// default the last three failed pods of each group are kept for a week.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<GoDuration>,
}

/// What happens to an instance whose node is unreachable or Down.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?replace.orValue(true) || !has(self.lostAfter)",
    "message": "lostAfter cannot be combined with replace: false, since time does not prove that a pod has stopped",
    "fieldPath": ".lostAfter",
}, {
    "rule": "self.?replace.orValue(true) || !self.?spares.orValue(false)",
    "message": "spares cannot be combined with replace: false, since a spare is a second copy",
    "fieldPath": ".spares",
}]))]
#[non_exhaustive]
pub struct Disconnect {
    /// `true`, the default, starts a replacement at once, so a node that is only cut off may run a copy
    /// beside it. `false` means at most one: the instance waits until its pod is known to have stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace: Option<bool>,

    /// Give up on the original once its node has been Down for this long, even if no replacement is
    /// ready. By default it is kept until one is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_after: Option<GoDuration>,

    /// Start a second copy, a spare, about a second after an instance's host stops answering. The default is `true`
    /// for a Service group of two or more that names neither `NOMAD_ALLOC_INDEX` nor `NOMAD_ALLOC_NAME`. A group with a
    /// single-writer volume or a writable host path never gets one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spares: Option<bool>,
}
