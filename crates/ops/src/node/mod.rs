//! The nodes: their state, drains, eligibility, and declaring one dead.

mod drain;
mod status;
mod summary;
mod wait;

use drover_api::Node;
use serde_json::{Value, json};

pub(crate) use self::summary::summarize;
pub use self::{
    drain::{
        DrainMeta, DrainOptions, DrainProgress, DrainStep, Draining, RemainingAlloc, cancel_drain, drain,
        drain_meta, end_drain,
    },
    status::{Detail, Resource, status},
    summary::{LinkState, Scheduling, Summary, list},
    wait::{Goal, NodeWaitEnd, Progress, wait},
};
use crate::{Session, session::Error};

/// Says whether the node takes new work. Nothing moves.
pub async fn set_eligible(session: &Session, name: &str, eligible: bool) -> Result<Node, Error> {
    edit(session, name, json!({"eligible": eligible})).await
}

/// Declares a silent node dead. [`wait`] for [`Goal::Down`] tells whether the controller agrees.
pub async fn down(session: &Session, name: &str) -> Result<Node, Error> {
    edit(session, name, json!({"forceDown": true})).await
}

/// Takes back a [`down`].
pub async fn cancel_down(session: &Session, name: &str) -> Result<Node, Error> {
    edit(session, name, json!({"forceDown": null})).await
}

/// Merges into the spec of a Node that exists: a misspelt name must not make one.
async fn edit(session: &Session, name: &str, spec: Value) -> Result<Node, Error> {
    let node: Node = session.get("", name).await?;
    session.patch("", name, &json!({"metadata": {"uid": node.metadata.uid}, "spec": spec})).await
}
