//! Who owns an object. Only an owner reference says so, never a name or a label alone.

use drover_api::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube_core::Resource;

use super::{Key, Uid};

/// The Job that controls an object. A Job made again under the same name is another owner.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Owner {
    pub uid: Uid,
    pub job: Key,
}

impl Owner {
    pub fn of(metadata: &ObjectMeta) -> Option<Self> {
        controller::<Job>(metadata).map(|(job, uid)| Self { uid, job })
    }

    pub fn to_reference(&self) -> OwnerReference {
        reference::<Job>(&self.job, &self.uid)
    }
}

/// A controller reference. It has no `blockOwnerDeletion`, so that a pod on a dead node cannot hold up
/// its Job's deletion.
pub fn reference<K: Resource<DynamicType = ()>>(key: &Key, uid: &Uid) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into_owned(),
        kind: K::kind(&()).into_owned(),
        name: key.name.to_string(),
        uid: uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}

pub fn refers_to<K: Resource<DynamicType = ()>>(reference: &OwnerReference) -> bool {
    let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
    reference.kind == K::kind(&()) && group == K::group(&())
}

/// The object's controller, if that is of this kind.
pub fn controller<K: Resource<DynamicType = ()>>(metadata: &ObjectMeta) -> Option<(Key, Uid)> {
    let controller =
        metadata.owner_references.iter().flatten().find(|reference| reference.controller == Some(true))?;
    refers_to::<K>(controller)
        .then(|| (Key::of(metadata).sibling(&controller.name), controller.uid.as_str().into()))
}
