//! Nomad's variables. Each is a labelled Secret, which templates read with `nomadVar`.

use std::collections::BTreeMap;

use drover_api::labels;
use drover_core::object::{Version, names::Digest};
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, PostParams, Preconditions},
};
use serde::{Serialize, de::IgnoredAny};

use crate::{
    NotFound, Session,
    session::{self, FIELD_MANAGER, requests},
};

const SOURCE: &str = "source";
const LONGEST_PATH: usize = 128;
/// How often a write that names no index is tried again, because another came first.
const TRIES: usize = 5;

#[derive(Serialize)]
pub struct Variable {
    pub namespace: String,
    pub path: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub items: BTreeMap<String, String>,
    /// Its Secret's resourceVersion.
    pub index: u64,
    pub created: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error("a variable's path has 1 to {LONGEST_PATH} letters, digits, and any of - _ ~ /")]
    InvalidPath,
    #[error("a variable needs at least one item")]
    Empty,
    /// The variable's index is not the expected one. Zero stands for a variable that does not exist.
    #[error("variable {path} has the index {index}, which is not the one that was given")]
    Conflict { path: String, index: u64 },
    #[error("the Secrets {} all have the path {path}: delete all but one", .secrets.join(", "))]
    Ambiguous { path: String, secrets: Vec<String> },
}

impl Variable {
    fn of(secret: &Secret) -> Self {
        let text = |(key, value): (&String, &ByteString)| {
            Some((key.clone(), String::from_utf8(value.0.clone()).ok()?))
        };
        Self {
            namespace: secret.namespace().unwrap_or_default(),
            path: path_of(secret),
            items: secret.data.iter().flatten().filter_map(text).collect(),
            index: index_of(Some(secret)),
            created: secret.creation_timestamp().map(|time| time.0),
        }
    }
}

/// Those of a namespace, or with `None` of all, whose paths start with the prefix.
pub async fn list(session: &Session, namespace: Option<&str>, prefix: &str) -> Result<Vec<Variable>, Error> {
    let mut all: Vec<_> = secrets(session, namespace).await?.iter().map(Variable::of).collect();
    all.retain(|variable| variable.path.starts_with(prefix));
    all.sort_by(|one, other| (&one.namespace, &one.path).cmp(&(&other.namespace, &other.path)));
    Ok(all)
}

pub async fn get(session: &Session, path: &str) -> Result<Variable, Error> {
    let missing = || NotFound::new("variable", path, Some(session.namespace()), [""; 0]);
    Ok(Variable::of(&find(session, path).await?.ok_or_else(|| session::Error::from(missing()))?))
}

/// Replaces all of its items. With an `expected` index, only if it has that one; zero means that it must be new.
pub async fn put(
    session: &Session,
    path: &str,
    items: &BTreeMap<String, String>,
    expected: Option<u64>,
) -> Result<Variable, Error> {
    if items.is_empty() {
        return Err(Error::Empty);
    }
    let requests = requests::<Secret>(Some(session.namespace()));
    let params = PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.to_owned()) };
    let data = items.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into())));
    let mut tries = 1..TRIES;
    loop {
        let old = checked(session, path, expected).await?;
        let secret =
            Secret { data: Some(data.clone().collect()), ..old.clone().unwrap_or_else(|| new_secret(path)) };
        let json = serde_json::to_vec(&secret).map_err(session::Error::from)?;
        let request = match old {
            Some(old) => requests.replace(&old.name_any(), &params, json),
            None => requests.create(&params, json),
        };
        match session.send(request.map_err(session::Error::from)?).await {
            Err(error) if error.code() == Some(409) && tries.next().is_some() => {}
            result => return Ok(Variable::of(&result?)),
        }
    }
}

/// A variable that does not exist is no error.
pub async fn purge(session: &Session, path: &str, expected: Option<u64>) -> Result<(), Error> {
    let Some(secret) = checked(session, path, expected).await? else { return Ok(()) };
    let resource_version = secret.resource_version().filter(|_| expected.is_some());
    let params = DeleteParams::default().preconditions(Preconditions { uid: secret.uid(), resource_version });
    let request = requests::<Secret>(Some(session.namespace())).delete(&secret.name_any(), &params);
    match session.send::<IgnoredAny>(request.map_err(session::Error::from)?).await {
        Err(error) if error.code() == Some(404) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

async fn secrets(session: &Session, namespace: Option<&str>) -> Result<Vec<Secret>, Error> {
    Ok(session.list(namespace, &ListParams::default().labels(&format!("{}={SOURCE}", labels::FILES))).await?)
}

async fn find(session: &Session, path: &str) -> Result<Option<Secret>, Error> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_~/".contains(c);
    if !(1..=LONGEST_PATH).contains(&path.len()) || !path.chars().all(is_allowed) {
        return Err(Error::InvalidPath);
    }
    let mut found = secrets(session, Some(session.namespace())).await?;
    found.retain(|secret| path_of(secret) == path.trim_matches('/'));
    if found.len() > 1 {
        return Err(Error::Ambiguous {
            path: path.to_owned(),
            secrets: found.iter().map(Secret::name_any).collect(),
        });
    }
    Ok(found.pop())
}

async fn checked(session: &Session, path: &str, expected: Option<u64>) -> Result<Option<Secret>, Error> {
    let secret = find(session, path).await?;
    let index = index_of(secret.as_ref());
    if expected.is_some_and(|expected| expected != index) {
        return Err(Error::Conflict { path: path.to_owned(), index });
    }
    Ok(secret)
}

/// Its name follows from its path, so that of two who create it at once, one fails.
fn new_secret(path: &str) -> Secret {
    let path = path.trim_matches('/');
    let readable = path.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let mut secret = Secret::default();
    secret.metadata.name = Some(format!("var-{readable}-{}", Digest::of(&[path]).hex(4)));
    secret.labels_mut().insert(labels::FILES.to_owned(), SOURCE.to_owned());
    secret.annotations_mut().insert(labels::PATH.to_owned(), path.to_owned());
    secret
}

fn path_of(secret: &Secret) -> String {
    secret
        .annotations()
        .get(labels::PATH)
        .map_or_else(|| secret.name_any(), |path| path.trim_matches('/').to_owned())
}

fn index_of(secret: Option<&Secret>) -> u64 {
    Version::parse(secret.and_then(|secret| secret.metadata.resource_version.as_deref())).0
}
