//! A group's rendered files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, GoDuration, is_default};

/// A file that Drover renders for each pod, from the catalog and from labelled Secrets and ConfigMaps.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.path) || self.?env.orValue(false)",
        "message": "a file needs a path, or env: true",
        "fieldPath": ".path",
    },
    {
        "rule": "!(has(self.path) && self.?env.orValue(false))",
        "message": "a file is mounted at a path or read as env, not both",
        "fieldPath": ".env",
    },
    {
        "rule": "has(self.path) || (!has(self.mode) && self.?onChange.orValue('') != 'Update')",
        "message": "variables have no mode, and cannot be updated in a running container",
        "fieldPath": ".env",
    },
]))]
#[non_exhaustive]
pub struct File {
    /// The file's name, unique in the group.
    #[schemars(length(max = 40), pattern(DNS_LABEL))]
    pub name: String,

    /// The absolute path at which containers find it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern("^(/[^/]+)+$"))]
    pub path: Option<String>,

    /// Read its `KEY=value` lines as environment variables. A container's own `env` takes precedence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: bool,

    /// The containers that get it; by default, all. The template's `env` function reads the first one's variables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 63)))]
    pub containers: Vec<String>,

    /// What follows when its content changes. `Restart`, the default: the pods are replaced, within the
    /// group's update limits. `Update`: the file changes in the running pod, and its directory becomes a
    /// read-only volume of rendered files. `Ignore`: a running container keeps what it started with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_change: OnChange,

    /// How long new content must stay the same before it takes effect; content that keeps changing takes
    /// effect after four times as long. Defaults to 5s with `Restart`, and otherwise to 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debounce: Option<GoDuration>,

    /// Its permission bits, as for a volume. Defaults to 0644.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 0o777))]
    pub mode: Option<u16>,

    /// What opens an action in the template. Defaults to `{{`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub left_delimiter: Option<String>,

    /// What closes an action in the template. Defaults to `}}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub right_delimiter: Option<String>,

    /// The content, in Nomad's template language.
    #[schemars(length(max = 262_144))]
    pub template: String,
}

/// What follows when a file's content changes.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum OnChange {
    #[default]
    Restart,
    Update,
    Ignore,
}
