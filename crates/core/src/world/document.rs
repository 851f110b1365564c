//! The ConfigMaps and Secrets that are labelled for files: what templates read, and what they produce.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use drover_api::labels;
use drover_template::Query;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};

use super::{Link, Row};
use crate::{
    object::{Key, Kind, Meta, Uid, Version, names::Digest, owner},
    time::Moment,
};

/// The values of [`labels::FILES`].
const SOURCE: &str = "source";
const KEYS: &str = "keys";
pub const RENDERED: &str = "rendered";

/// Text by key. It may be secret, so it is never printed.
#[derive(Clone, Default, PartialEq)]
pub struct Items(pub BTreeMap<String, String>);

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Items")
    }
}

impl Items {
    pub fn digest(&self) -> String {
        let parts = self.0.iter().flat_map(|(key, value)| [key.as_str(), value]);
        Digest::of(&parts.collect::<Vec<_>>()).hex(12)
    }
}

/// Whether Drover may use the Secrets of a namespace.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Access {
    Granted,
    Denied,
}

#[derive(Clone, Debug)]
pub struct Document {
    pub meta: Meta,
    pub role: Role,
    pub is_immutable: bool,
}

#[derive(Clone, Debug)]
pub enum Role {
    Source(Arc<Source>),
    File(Box<StoredFile>),
    Neither,
}

/// What templates read.
#[derive(Debug)]
pub struct Source {
    pub path: String,
    pub items: Items,
    /// It is a Nomad variable. Any other source holds Consul keys.
    pub is_variable: bool,
    /// The entries of [`labels::SHARED_WITH`].
    pub shared_with: Vec<String>,
}

/// One pod's copy of one file.
#[derive(Clone, Debug)]
pub struct StoredFile {
    pub pod: Key,
    pub pod_uid: Uid,
    /// Of what it holds. If that is not the stamp's, someone else has changed it.
    pub digest: String,
    pub stamp: Option<Stamp>,
    /// As stored, so that an update keeps what others have added.
    pub metadata: ObjectMeta,
    /// When we first saw this version of it.
    pub since: Moment,
}

/// What a stored file was rendered from. Stored as JSON, so fields may only be added, and only with a default.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Stamp {
    /// The digest of the content that Drover wrote.
    pub written: String,
    /// How many times the kubelet has had to be told of it.
    pub updates: u32,
    /// For a file whose change replaces the pod: what the pod started with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// For a file that the pod renders: what it asks of the cluster.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub queries: BTreeSet<Query>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Origin {
    /// The digest of the content.
    pub content: String,
    /// The newest change to any registration.
    pub catalog: Version,
    /// Fingerprints of the template's queries, and of their answers.
    pub answers: BTreeMap<String, String>,
}

impl Document {
    pub fn of_config_map(object: ConfigMap, now: Moment) -> Self {
        Self::new(
            Kind::ConfigMap,
            object.metadata,
            object.immutable,
            Items(object.data.unwrap_or_default()),
            now,
        )
    }

    /// Templates are text, so an item that is not is left out.
    pub fn of_secret(object: Secret, now: Moment) -> Self {
        let items = object.data.into_iter().flatten();
        let items = items.filter_map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?)));
        Self::new(Kind::Secret, object.metadata, object.immutable, Items(items.collect()), now)
    }

    fn new(kind: Kind, mut metadata: ObjectMeta, immutable: Option<bool>, items: Items, now: Moment) -> Self {
        let meta = Meta::of(&metadata);
        metadata.managed_fields = None;
        let annotation = |name| metadata.annotations.as_ref()?.get(name);
        let label = metadata.labels.as_ref().and_then(|all| all.get(labels::FILES)).map(String::as_str);
        let stamp = annotation(labels::STAMP).and_then(|json| serde_json::from_str(json).ok());
        let pod = owner::controller::<Pod>(&metadata).filter(|_| label == Some(RENDERED) || stamp.is_some());
        let role = match pod {
            Some((pod, pod_uid)) => {
                let digest = items.digest();
                Role::File(Box::new(StoredFile { pod, pod_uid, digest, stamp, metadata, since: now }))
            }
            None if matches!(label, Some(SOURCE | KEYS)) => {
                let path = annotation(labels::PATH).map_or(&*meta.key.name, |path| path.trim_matches('/'));
                let shared_with =
                    annotation(labels::SHARED_WITH).into_iter().flat_map(|list| list.split(','));
                Role::Source(Arc::new(Source {
                    path: path.to_owned(),
                    items,
                    is_variable: kind == Kind::Secret && label == Some(SOURCE),
                    shared_with: shared_with.map(|name| name.trim().to_owned()).collect(),
                }))
            }
            None => Role::Neither,
        };
        Self { meta, role, is_immutable: immutable == Some(true) }
    }

    pub fn source(&self) -> Option<&Source> {
        if let Role::Source(source) = &self.role { Some(source) } else { None }
    }

    pub fn file(&self) -> Option<&StoredFile> {
        if let Role::File(file) = &self.role { Some(file) } else { None }
    }
}

impl Row for Document {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        match &self.role {
            Role::Source(source) => {
                vec![
                    Link::Path(self.meta.key.sibling(&source.path)),
                    Link::Sources(self.meta.key.namespace()),
                ]
            }
            Role::File(file) => vec![Link::Pod(file.pod.clone())],
            Role::Neither => Vec::new(),
        }
    }
}
