//! The ConfigMap or Secret that holds one pod's copy of one file.

use std::collections::BTreeMap;

use drover_api::labels;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Pod, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Serialize, Serializer};

use crate::{
    object::{Kind, Target, owner},
    world::{Items, PodView, RENDERED, Stamp},
};

#[derive(Clone, Debug)]
pub struct FileObject {
    pub kind: Kind,
    pub metadata: ObjectMeta,
    items: Items,
}

impl FileObject {
    /// `stored` is the metadata of the object that this replaces.
    pub fn new(
        target: &Target,
        stored: Option<&ObjectMeta>,
        pod: &PodView,
        stamp: &Stamp,
        items: &Items,
    ) -> Self {
        let mut metadata = stored.cloned().unwrap_or_else(|| ObjectMeta {
            owner_references: Some(vec![owner::reference::<Pod>(&pod.meta.key, &pod.meta.uid)]),
            ..target.key.to_metadata()
        });
        metadata.labels.get_or_insert_default().extend(Self::labels(pod));
        let stamp = serde_json::to_string(stamp).unwrap_or_default();
        metadata.annotations.get_or_insert_default().insert(labels::STAMP.to_owned(), stamp);
        Self { kind: target.kind, metadata, items: items.clone() }
    }

    pub fn labels(pod: &PodView) -> BTreeMap<String, String> {
        let shared =
            [labels::JOB, labels::GROUP].into_iter().filter_map(|key| Some((key, pod.labels.get(key)?)));
        shared
            .chain([(labels::FILES, RENDERED)])
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    pub fn to_config_map(&self) -> ConfigMap {
        ConfigMap {
            metadata: self.metadata.clone(),
            data: Some(self.items.0.clone()),
            ..ConfigMap::default()
        }
    }

    pub fn to_secret(&self) -> Secret {
        let data =
            self.items.0.iter().map(|(key, value)| (key.clone(), ByteString(value.clone().into_bytes())));
        Secret { metadata: self.metadata.clone(), data: Some(data.collect()), ..Secret::default() }
    }
}

impl Serialize for FileObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.kind {
            Kind::Secret => self.to_secret().serialize(serializer),
            _ => self.to_config_map().serialize(serializer),
        }
    }
}
