//! `drover alloc stop`. The controller does the stopping, since only it can take a pod out of the catalog.

use drover_api::labels;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Preconditions};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{
    NAMING,
    find::{self, Choice, Found, Narrowing},
    view::State,
};
use crate::cli::{Error, Exit, Session, output, session::requests};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,
    #[command(flatten)]
    narrowing: Narrowing,

    /// Delete the pod at once, which needs no controller
    #[arg(long)]
    no_shutdown_delay: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let Found { alloc, pod } = find::one(session, &args.alloc, &args.narrowing, Choice::Only).await?;
    let (name, node) = (&alloc.name, alloc.node.as_deref().unwrap_or_default());
    if alloc.status.has_ended() {
        // Deleting it would only lose its log.
        return output::print(format!("Allocation {name} has already ended.")).map(|()| Exit::Success);
    }
    // A pod on a Down node has left the catalog already.
    let at_once = args.no_shutdown_delay || alloc.status == State::Lost;
    let result = if at_once {
        let preconditions = Some(Preconditions { uid: pod.metadata.uid, resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        session
            .send::<IgnoredAny>(requests::<Pod>(Some(&alloc.namespace)).delete(name, &params)?)
            .await
            .map(drop)
    } else {
        let request = json!({"metadata": {"uid": pod.metadata.uid, "annotations": {labels::STOP: "true"}}});
        session.patch::<Pod>(&alloc.namespace, name, &request).await.map(drop)
    };
    match result {
        Err(error) if matches!(error.code(), Some(404 | 409)) => {
            output::print(format!("Allocation {name} is already gone."))?;
        }
        Err(error) => return Err(error),
        Ok(()) if alloc.status == State::Lost => output::print(format!(
            "Allocation {name} stops when node {node} is back. If the node is dead, say so with \
             `drover node down {node}`."
        ))?,
        Ok(()) => output::print(format!(
            "{} allocation {name}. Drover replaces it for as long as job {} wants it.",
            if at_once { "Stopping" } else { "Asked the controller to stop" },
            alloc.job
        ))?,
    }
    Ok(Exit::Success)
}
