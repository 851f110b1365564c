//! How objects are named and told apart.
//!
//! A name is one shared pointer, so it is cheap to copy, and two copies are equal without a look at their text.

use std::{fmt, ops::Deref};

use arcstr::ArcStr;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::Owner;

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
        #[serde(from = "String", into = "String")]
        pub struct $name(ArcStr);

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_id! {
    /// An object's `metadata.uid`.
    Uid
}
text_id! {
    /// The name shared by a Kubernetes node, its lease and its Drover Node.
    NodeName
}
text_id! {
    /// A namespace's name.
    Namespace
}
text_id! {
    /// A hash of all in a group that cannot change without replacing its pods.
    TemplateHash
}

/// The kinds that Drover watches.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Kind {
    Job,
    Node,
    Registration,
    /// A Kubernetes node, as opposed to a Drover Node.
    Machine,
    /// A kubelet's lease.
    Lease,
    Pod,
    Revision,
    VolumeClaim,
    Volume,
    Priority,
    /// A Kubernetes Service, as opposed to a name in the catalog.
    Service,
    Slice,
    ConfigMap,
    Secret,
    /// A PodDisruptionBudget.
    Budget,
}

impl Kind {
    /// Those that are always watched in the whole cluster. Secrets are watched only where a Job needs them, and
    /// budgets only for preemption.
    pub const ALL: [Self; 13] = [
        Self::Job,
        Self::Node,
        Self::Registration,
        Self::Machine,
        Self::Lease,
        Self::Pod,
        Self::Revision,
        Self::VolumeClaim,
        Self::Volume,
        Self::Priority,
        Self::Service,
        Self::Slice,
        Self::ConfigMap,
    ];

    /// The name that kubectl knows it by.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Job => "jobs.drover.dev",
            Self::Node => "nodes.drover.dev",
            Self::Registration => "serviceregistrations.drover.dev",
            Self::Machine => "nodes",
            Self::Lease => "leases",
            Self::Pod => "pods",
            Self::Revision => "controllerrevisions",
            Self::VolumeClaim => "persistentvolumeclaims",
            Self::Volume => "persistentvolumes",
            Self::Priority => "priorityclasses",
            Self::Budget => "poddisruptionbudgets",
            Self::Service => "services",
            Self::Slice => "endpointslices",
            Self::ConfigMap => "configmaps",
            Self::Secret => "secrets",
        }
    }
}

/// A namespace and a name. Nodes, their leases and volumes have no namespace here.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key {
    pub name: ArcStr,
    pub namespace: Option<ArcStr>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.into()), name: name.into() }
    }

    pub fn global(name: &str) -> Self {
        Self { namespace: None, name: name.into() }
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        let name = metadata.name.as_deref().unwrap_or_default();
        metadata
            .namespace
            .as_deref()
            .map_or_else(|| Self::global(name), |namespace| Self::new(namespace, name))
    }

    /// Another name in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    /// Empty for an object that has none.
    pub fn namespace(&self) -> Namespace {
        Namespace(self.namespace.clone().unwrap_or_default())
    }

    pub fn node_name(&self) -> NodeName {
        NodeName(self.name.clone())
    }

    pub fn to_metadata(&self) -> ObjectMeta {
        let namespace = self.namespace.as_deref().map(str::to_owned);
        ObjectMeta { name: Some(self.name.to_string()), namespace, ..ObjectMeta::default() }
    }
}

impl Namespace {
    pub fn key(&self, name: &str) -> Key {
        Key { namespace: Some(self.0.clone()), name: name.into() }
    }
}

impl NodeName {
    pub fn key(&self) -> Key {
        Key { namespace: None, name: self.0.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// One object of one kind.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Target {
    pub kind: Kind,
    pub key: Key,
}

/// A resourceVersion. kube-apiserver's are integers that order the changes to one kind.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Version(pub u64);

impl Version {
    pub fn parse(text: Option<&str>) -> Self {
        Self(text.and_then(|text| text.parse().ok()).unwrap_or_default())
    }
}

/// An object's identity, at the version that was observed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub key: Key,
    pub uid: Uid,
    pub version: Version,
    pub generation: i64,
    pub deleting: bool,
}

impl Meta {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self {
            key: Key::of(metadata),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            version: Version::parse(metadata.resource_version.as_deref()),
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
        }
    }

    /// Metadata for an update that fails unless the object is still as observed.
    pub fn to_precondition(&self) -> ObjectMeta {
        ObjectMeta {
            uid: Some(self.uid.to_string()),
            resource_version: Some(self.version.0.to_string()),
            ..self.key.to_metadata()
        }
    }

    pub fn as_owner(&self) -> Owner {
        Owner { job: self.key.clone(), uid: self.uid.clone() }
    }
}
