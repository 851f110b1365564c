//! Batch Jobs that stand for other Jobs: periodic ones, parameterized ones, and their dispatches.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

pub(super) const CRON: &str = r"^\s*(@[a-z]+|\S+(\s+\S+){4,6})\s*$";
pub(super) const META_KEY: &str = "^[A-Za-z0-9_][-.A-Za-z0-9_]*$";

/// Runs a copy of the Job on a schedule.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Periodic {
    /// Cron lines; the earliest next time wins. Five fields are minute to weekday, a sixth is the year,
    /// and seven start with the second. `@hourly`, `@daily` and the like work too.
    #[schemars(length(min = 1, max = 16), inner(length(max = 256), pattern(CRON)))]
    pub crons: Vec<String>,

    /// An IANA time zone, such as `Europe/Oslo`. Defaults to UTC, which is also what `Local` means.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,

    /// Skip a run while an earlier one has not finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prohibit_overlap: bool,

    /// How many completed runs are kept. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_history: Option<u8>,

    /// How many failed runs are kept. Defaults to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_history: Option<u8>,
}

/// Makes the Job a template that runs only when it is dispatched.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.metaRequired) || !has(self.metaOptional) || !sets.intersects(self.metaRequired, self.metaOptional)",
        "message": "a key cannot be both required and optional",
        "fieldPath": ".metaOptional",
    },
    {
        "rule": "!has(self.payloadPath) || self.?payload.orValue('') != 'Forbidden'",
        "message": "a forbidden payload has no path",
        "fieldPath": ".payloadPath",
    },
]))]
#[non_exhaustive]
pub struct Parameterized {
    /// Whether a dispatch carries a payload. Defaults to `Optional`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub payload: PayloadRule,

    /// The file in each container that holds the payload. Defaults to `/local/payload`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern("^(/[^/:]+)+$"))]
    pub payload_path: Option<String>,

    /// Meta keys that a dispatch must set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), pattern(META_KEY)))]
    pub meta_required: Vec<String>,

    /// Meta keys that a dispatch may set. `spec.meta` gives their defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), pattern(META_KEY)))]
    pub meta_optional: Vec<String>,

    /// How many dispatches may run at once. The others wait, and start in the order in which they were created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_running: Option<u16>,
}

/// Whether a dispatch carries a payload.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum PayloadRule {
    #[default]
    Optional,
    Required,
    Forbidden,
}

/// One run of a parameterized Job.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Dispatch {
    /// The parameterized Job, in this namespace. The run uses its spec as it is when the run is accepted.
    #[schemars(length(min = 1, max = 253))]
    pub job: String,

    /// Values for its meta keys, which pods read as `NOMAD_META_<key>`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub meta: BTreeMap<String, String>,

    /// Text that pods find in a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16_384))]
    pub payload: Option<String>,

    /// Of the dispatches of one Job that share a key, one runs; the others finish as `Duplicate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub idempotency_key: Option<String>,
}
