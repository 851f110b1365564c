//! Stops an allocation. The controller does the stopping, since only it can take a pod out of the catalog.

use drover_api::labels;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    Alloc, AllocPod, Error, Selector, State,
    find::{Choice, select},
};
use crate::{
    Session,
    session::{self, requests},
};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum StopResult {
    /// Nothing was done: deleting the pod would only lose its log.
    AlreadyEnded,
    AlreadyGone,
    /// The controller has been asked to stop it.
    Requested,
    Deleted,
    /// The pod is deleted, but it stops only when its node is back.
    DeletedOnDownNode,
}

/// Refuses a selector that fits several allocations. `no_shutdown_delay` deletes the pod at once.
pub async fn stop(
    session: &Session,
    selector: &Selector,
    no_shutdown_delay: bool,
) -> Result<(Alloc, StopResult), Error> {
    let AllocPod { alloc, pod } = select(session, selector, Choice::Only).await?.found;
    let uid = pod.metadata.uid;
    let result = if alloc.status.has_ended() {
        Ok(StopResult::AlreadyEnded)
    } else if alloc.status == State::Lost {
        // A pod on a Down node has left the catalog already.
        delete(session, &alloc, uid).await.map(|()| StopResult::DeletedOnDownNode)
    } else if no_shutdown_delay {
        delete(session, &alloc, uid).await.map(|()| StopResult::Deleted)
    } else {
        let request = json!({"metadata": {"uid": uid, "annotations": {labels::STOP: "true"}}});
        session.patch::<Pod>(&alloc.namespace, &alloc.name, &request).await.map(|_| StopResult::Requested)
    };
    match result {
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok((alloc, StopResult::AlreadyGone)),
        result => Ok((alloc, result?)),
    }
}

async fn delete(session: &Session, alloc: &Alloc, uid: Option<String>) -> Result<(), session::Error> {
    let preconditions = Some(Preconditions { uid, resource_version: None });
    let params = DeleteParams { preconditions, ..DeleteParams::default() };
    let request = requests::<Pod>(Some(&alloc.namespace)).delete(&alloc.name, &params)?;
    session.send::<IgnoredAny>(request).await.map(drop)
}
