//! Volume claims and volumes: where a pod's data is, and whether two pods can have it at once.

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim};

use super::Row;
use crate::object::{Key, Meta};

#[derive(Clone, Debug)]
pub struct VolumeClaim {
    pub meta: Meta,
    pub volume: Option<Key>,
    /// Pods on different nodes may use it at the same time.
    pub shared: bool,
}

impl VolumeClaim {
    pub fn new(claim: PersistentVolumeClaim) -> Self {
        let spec = claim.spec.unwrap_or_default();
        let modes = spec.access_modes.unwrap_or_default();
        Self {
            meta: Meta::of(&claim.metadata),
            volume: spec.volume_name.as_deref().filter(|name| !name.is_empty()).map(Key::global),
            shared: modes.iter().any(|mode| mode == "ReadWriteMany")
                || modes.iter().all(|mode| mode == "ReadOnlyMany"),
        }
    }
}

impl Row for VolumeClaim {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub meta: Meta,
    pub reachable_from: Option<NodeSelector>,
}

impl Volume {
    pub fn new(volume: PersistentVolume) -> Self {
        let reachable_from = volume.spec.and_then(|spec| spec.node_affinity?.required);
        Self { meta: Meta::of(&volume.metadata), reachable_from }
    }
}

impl Row for Volume {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}
