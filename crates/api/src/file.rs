//! A group's rendered files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, GoDuration, Signal, is_default};

/// A file that Drover renders for each pod, from the catalog and from labelled Secrets and ConfigMaps.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.path) || self.?env.orValue(false) || self.?hosts.orValue(false)",
        "message": "a file needs a path, or env: true",
        "fieldPath": ".path",
    },
    {
        "rule": "[has(self.path), self.?env.orValue(false), self.?hosts.orValue(false)].filter(x, x).size() <= 1",
        "message": "a file is mounted at a path or read as env, not both, and hosts takes neither",
        "fieldPath": ".env",
    },
    {
        "rule": "!self.?env.orValue(false) || (!has(self.mode) && self.?onChange.orValue('') != 'Update')",
        "message": "variables have no mode, and cannot be updated in a running container",
        "fieldPath": ".env",
    },
    {
        "rule": "has(self.path) || !self.?writable.orValue(false)",
        "message": "only a file with a path can be writable",
        "fieldPath": ".writable",
    },
    {
        "rule": "self.?writable.orValue(false) \
            || !(has(self.uid) || has(self.gid) || self.?onChange.orValue('') in ['Signal', 'Script'])",
        "message": "an owner, a signal and a script need writable: true",
        "fieldPath": ".writable",
    },
    {
        "rule": "has(self.signal) == (self.?onChange.orValue('') == 'Signal') \
            && has(self.script) == (self.?onChange.orValue('') == 'Script')",
        "message": "onChange: Signal goes with signal, and onChange: Script with script",
        "fieldPath": ".onChange",
    },
    {
        "rule": "!has(self.templatePath) || self.template == ''",
        "message": "with a templatePath, template must be empty",
        "fieldPath": ".template",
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

    /// Add its lines to the containers' `/etc/hosts`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: bool,
    /// Make it an ordinary file, which `drover-task` writes and the task may change. If its path is in an `emptyDir`,
    /// it is a file of that volume. By default it is a read-only mount.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writable: bool,
    /// The containers that get it; by default, all. The template's `env` function reads the first one's variables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 63)))]
    pub containers: Vec<String>,

    /// What follows when its content changes. `Restart`, the default: the pods are replaced, within the
    /// group's update limits. `RestartTask`: within the same limits, its containers restart in their pods. `Update`:
    /// the file changes in the running pod, and unless it is writable, its directory becomes a read-only volume of
    /// rendered files. `Signal` and `Script`: it changes, and then the task is told. `Ignore`: a running container
    /// keeps what it started with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_change: OnChange,

    /// The signal for `onChange: Signal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// The command for `onChange: Script`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
    /// How long new content must stay the same before it takes effect; content that keeps changing takes
    /// effect after four times as long. Defaults to 5s if it restarts something, to 250ms for any other writable file,
    /// and otherwise to 1s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debounce: Option<GoDuration>,

    /// Its permission bits, as for a volume. Defaults to 0644.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 0o777))]
    pub mode: Option<u16>,

    /// The user that owns it. Defaults to the `runAsUser` of its first container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    /// The group that owns it. Defaults to that container's `runAsGroup`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gid: Option<u32>,
    /// With `false`, an item that a variable or a secret lacks prints as it does in Nomad, and fails nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_on_missing_key: Option<bool>,
    /// Let `service` find a name as Consul does: in any case, and in another namespace if its own has no such service.
    #[serde(default, skip_serializing_if = "is_default")]
    pub consul_lookups: bool,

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
    /// Read the template from this file of the first container, which an artifact or an init container has made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern("^(/[^/]+)+$"))]
    pub template_path: Option<String>,
}

/// A command that runs in the task's container, as its user.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Script {
    /// The program and its arguments, which may name the container's variables as `$(NAME)`.
    #[schemars(length(min = 1, max = 64), inner(length(max = 16_384)))]
    pub command: Vec<String>,
    /// It is killed after this long. Defaults to 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<GoDuration>,
    /// If it fails, stop the task, which counts as a crash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fail_on_error: bool,
}

/// What follows when a file's content changes.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum OnChange {
    #[default]
    Restart,
    Update,
    Ignore,
    RestartTask,
    Signal,
    Script,
}
