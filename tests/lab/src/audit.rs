//! Who wrote what, as the API server's audit log has it.

use std::{
    fmt,
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::Lab;

const WRITE_VERBS: &[&str] = &["create", "update", "patch", "delete", "deletecollection"];

/// Every write but the cluster's own heartbeats, which would drown the rest, and service accounts' reads.
pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "None", "users": [crate::simulated::USER], "namespaces": ["kube-node-lease"]},
            {"level": "Metadata", "verbs": WRITE_VERBS},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    })
}

/// A place in the audit log. The default is the lab's beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

/// One write request, whether or not it succeeded. A field that does not apply is empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Write {
    pub user: String,
    /// The pod that the user's service account token is bound to.
    pub user_pod: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    pub group: String,
    /// The plural, such as `pods`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The path and the query.
    pub uri: String,
    pub code: u16,
    /// When the API server received the request.
    pub time: Timestamp,
}

impl Write {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    fn parse(line: &[u8]) -> Result<Self> {
        let event: Value = serde_json::from_slice(line)?;
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        Ok(Self {
            user: text("/user/username"),
            user_pod: text("/user/extra/authentication.kubernetes.io~1pod-name/0"),
            verb: text("/verb"),
            group: text("/objectRef/apiGroup"),
            resource: text("/objectRef/resource"),
            subresource: text("/objectRef/subresource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            uri: text("/requestURI"),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0).try_into()?,
            time: text("/requestReceivedTimestamp").parse()?,
        })
    }
}

/// One line a write, since a failed assertion prints lists of them.
impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { time, user, verb, resource, subresource, namespace, name, code, .. } = self;
        let slash = if subresource.is_empty() { "" } else { "/" };
        write!(f, "{time:.3} {user}: {verb} {resource}{slash}{subresource} {namespace}/{name} -> {code}")
    }
}

/// An API server's audit log, as its present lab sees it.
pub(crate) struct Log {
    path: PathBuf,
    /// What comes before this offset is not that lab's.
    beginning: AtomicU64,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, beginning: AtomicU64::new(0) }
    }

    /// Hides all that it holds now.
    pub fn begin_anew(&self) {
        self.beginning.store(self.end().0, Ordering::Relaxed);
    }

    pub fn writes(&self, since: Mark) -> Result<Vec<Write>> {
        Ok(self
            .requests(since)?
            .into_iter()
            .filter(|request| WRITE_VERBS.contains(&&*request.verb))
            .collect())
    }

    fn end(&self) -> Mark {
        Mark(fs::metadata(&self.path).map_or(0, |file| file.len()))
    }

    fn requests(&self, since: Mark) -> Result<Vec<Write>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(since.0.max(self.beginning.load(Ordering::Relaxed))))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A line that is still being written does not parse.
        Ok(bytes.split(|&byte| byte == b'\n').filter_map(|line| Write::parse(line).ok()).collect())
    }
}

impl Lab {
    /// The present end of the audit log.
    pub fn mark(&self) -> Mark {
        self.control_plane.server.audit.end()
    }

    /// Everyone's writes since a mark, in the order that they finished.
    pub fn writes(&self, since: Mark) -> Vec<Write> {
        self.control_plane.server.audit.writes(since).expect("cannot read the audit log")
    }

    /// Each request of a service account's, read or write, that has ever been answered with 403.
    pub fn forbidden_to(&self, user: &str) -> Vec<String> {
        let requests =
            self.control_plane.server.audit.requests(Mark::default()).expect("cannot read the audit log");
        let forbidden = requests.iter().filter(|request| request.user == user && request.code == 403);
        forbidden.map(|request| format!("{request:?}")).collect()
    }

    /// One user's writes since a mark. A service account is `system:serviceaccount:NAMESPACE:NAME`.
    pub fn writes_by(&self, user: &str, since: Mark) -> Vec<Write> {
        self.writes(since).into_iter().filter(|write| write.user == user).collect()
    }
}
