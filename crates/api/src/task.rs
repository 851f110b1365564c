//! What Nomad's client does for a task, and a kubelet does not do for a container.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Probe;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DNS_LABEL, GoDuration, Signal, is_default};

/// More about one of the template's containers. The program `drover-task` carries it out from inside the pod.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// The name of a container or an init container.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Run the container's `command` from the node, with no image. `Exec` sees the node's system directories,
    /// read-only, and runs as nobody by default. `RawExec` is the node itself, runs as root by default, and needs a
    /// Node with `rawExec: true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<Driver>,
    /// The user to run as, and after a colon the group, by their names in the image or on the node. The container
    /// starts as root in order to become that user.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub user: Option<String>,
    /// `Poststart` runs once the main containers have started: a container once, and a sidecar from then on.
    /// `Poststop` runs once they have ended, within the pod's grace period if the pod is being stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<Hook>,
    /// The signal that asks the task to stop. Defaults to the image's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kill_signal: Option<Signal>,
    /// Kill the task this long after that signal, if that is before the pod's grace period ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kill_timeout: Option<GoDuration>,
    /// What to download before the pod's tasks start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub artifacts: Vec<Artifact>,
    /// Log in to Vault as the Job's own service account. The `secret` function of the task's files needs this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vault: Option<Vault>,
}

/// How a task runs the node's programs.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Driver {
    Exec,
    RawExec,
}

/// When a task runs, in relation to the main ones.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Hook {
    Poststart,
    Poststop,
}

/// A download over HTTP or HTTPS. Its texts may name the container's variables and its `credentials` as `$(NAME)`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.git) || !(has(self.checksum) || has(self.compression) || has(self.archive))",
    "message": "a Git repository has no checksum, and is no archive",
    "fieldPath": ".git",
}]))]
#[non_exhaustive]
pub struct Artifact {
    /// The address.
    #[schemars(length(min = 1, max = 4096))]
    pub url: String,
    /// The file that it becomes, or the directory that an archive is unpacked into. It must be in an `emptyDir`.
    #[schemars(length(max = 512), pattern("^/"))]
    pub path: String,
    /// The address is that of a Git repository. Take the files of this branch, tag or commit, or of `HEAD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub git: Option<String>,

    /// Headers to send.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "super::crd::meta_schema")]
    pub headers: BTreeMap<String, String>,
    /// Variables that only the download gets, from Secrets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub credentials: Vec<Credential>,
    /// The download's digest, such as `sha256:` and 64 hexadecimal digits. `md5`, `sha1` and `sha512` work too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub checksum: Option<String>,
    /// How the download is compressed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// What kind of archive it is, under any compression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Archive>,
    /// Unpack only this directory of the archive. A `*` stands for any part of a name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub subdirectory: Option<String>,
    /// The archive holds one file, which becomes `path` itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_file: bool,
    /// Permission bits that each of its files gets besides its own, such as 0555 for a program.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 0o777))]
    pub add_mode: Option<u16>,
    /// Accept any certificate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub insecure: bool,
}

/// An item of a Secret, as a variable.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Credential {
    /// The variable's name.
    #[schemars(length(min = 1, max = 128))]
    pub variable: String,
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253))]
    pub secret: String,
    /// The item's key.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Archive {
    Tar,
    Zip,
}

/// A task's login to Vault.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.signal) == (self.?onChange.orValue('') == 'Signal')",
    "message": "onChange: Signal and signal go together",
    "fieldPath": ".signal",
}]))]
#[non_exhaustive]
pub struct Vault {
    /// The role to log in with. Defaults to that of Vault's auth method.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub role: Option<String>,
    /// Vault's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub namespace: Option<String>,
    /// Give the task its token as `VAULT_TOKEN`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: bool,
    /// Write the token to this file, which must be in an `emptyDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern("^(/[^/]+)+$"))]
    pub token_path: Option<String>,
    /// What follows when the token cannot be renewed, and there is a new one: `RestartTask`, the default, `Signal`
    /// or `Update`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_change: OnNewToken,
    /// The signal for `onChange: Signal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// Let the token expire, for a task that needs Vault only to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_token_expiration: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum OnNewToken {
    #[default]
    RestartTask,
    Signal,
    Update,
}

/// A check that counts for one service of the pod, and not for the others.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.container) == has(self.probe.exec)",
        "message": "an exec probe, and no other, names the container that it runs in",
        "fieldPath": ".container",
    },
    {
        "rule": "has(self.probe.httpGet) || !(has(self.method) || has(self.body))",
        "message": "a method and a body belong to an httpGet probe",
        "fieldPath": ".probe",
    },
]))]
#[non_exhaustive]
pub struct Check {
    /// A readiness probe: see `kubectl explain pod.spec.containers.readinessProbe`. It may name any port of the group,
    /// and a `grpc` probe's port 0 stands for the service's.
    #[schemars(schema_with = "super::crd::probe_schema")]
    pub probe: Probe,
    /// The container in which an `exec` probe runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub container: Option<String>,
    /// The method of an `httpGet` probe, in place of GET.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub method: Option<String>,
    /// The body of its request.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16_384))]
    pub body: Option<String>,
}

/// A directory that Nodes declare, as a volume of the pod.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HostVolumeRequest {
    /// The name that the containers' `volumeMounts` know it by.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Its key in a Node's `hostVolumes`.
    #[schemars(length(min = 1, max = 128))]
    pub source: String,
    /// It holds the same data on every node that has it, so an instance that writes to it may move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: bool,
}
