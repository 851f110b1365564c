//! Reads nodes, and drains one or sets its eligibility.

use std::{sync::Arc, time::Duration};

use axum::{body::Body, extract::Path, response::Response};
use drover_api::{GoDuration, Node};
use drover_core::object::{Kind, Version};
use drover_ops::{
    fleet::{Fleet, Scope},
    node::{self, DrainOptions},
};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{
    ids::node_id,
    jobs::WITH_PODS,
    views::{
        allocation::OfJob,
        node::{ClientNode, is_draining},
    },
};
use crate::server::{
    call::Call,
    params::{BLOCKING, LISTING},
    reply::ApiError,
};

const NODES: &[Kind] = &[Kind::Node];
/// Stands for Nomad's drain without a deadline.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

fn with_id<'a>(fleet: &'a Fleet, id: &str) -> Result<&'a Arc<Node>, ApiError> {
    fleet.nodes().find(|node| node_id(&node.name_any()) == id).ok_or(ApiError::NotFound("node not found"))
}

async fn find(call: &Call, id: &str) -> Result<Arc<Node>, ApiError> {
    call.readable(NODES, &Scope::Nodes).await?;
    with_id(&call.mirror().current(NODES).await?.borrow(), id).cloned()
}

/// What `resources` and `os` ask for is always there.
pub async fn list(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[LISTING, &["resources", "os"]])?;
    let with_machines = call.may_list(&[Kind::Machine], None).await?;
    call.list(NODES, Scope::Nodes, |fleet| {
        fleet.nodes().map(|node| ClientNode::of(fleet, node, with_machines)).collect()
    })
    .await
}

pub async fn read(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let scope = Scope::Node(find(&call, &id).await?.name_any());
    let with_machine = call.may_list(&[Kind::Machine], None).await?;
    call.read(NODES, scope, |fleet, _| Ok(ClientNode::of(fleet, with_id(fleet, &id)?, with_machine))).await
}

pub async fn allocations(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let name = find(&call, &id).await?.name_any();
    call.read(WITH_PODS, Scope::Node(name.clone()), |fleet, readable| {
        let here = fleet.allocs(None).filter(|(_, own)| own.detail.alloc.node.as_ref() == Some(&name));
        let seen = here.filter(|(_, own)| readable.has(&own.detail.alloc.namespace));
        Ok(Vec::from_iter(seen.map(|(job, alloc)| OfJob::new(fleet, job).whole(alloc))))
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct DrainSpec {
    /// In nanoseconds. Below zero is at once, and zero is never.
    deadline: i64,
    ignore_system_jobs: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Changed {
    node_modify_index: u64,
}

pub async fn drain(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (spec, is_eligible): (Option<DrainSpec>, bool) =
        (fields.take("DrainSpec")?, fields.take("MarkEligible")?);
    let meta = fields.take_note::<Option<node::DrainMeta>>("Meta")?;
    fields.finish(&["NodeID"])?;
    let node = find(&call, &id).await?;
    let (name, was_closed) = (node.name_any(), node.spec.drain.is_some() || !node.spec.eligible);
    let node = match spec {
        Some(DrainSpec { deadline, ignore_system_jobs }) => {
            let deadline = if deadline == 0 {
                A_YEAR
            } else {
                Duration::from_millis(deadline.max(0).unsigned_abs() / 1_000_000)
            };
            let options = DrainOptions {
                deadline: Some(GoDuration(deadline)),
                ignore_system_jobs: Some(ignore_system_jobs),
                meta,
            };
            node::drain(&call.session, &name, options).await?.node
        }
        None => node::end_drain(&call.session, &name, is_eligible || !was_closed, meta).await?,
    };
    changed(&call, &node).await
}

pub async fn eligibility(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let wanted: String = fields.take("Eligibility")?;
    fields.finish(&["NodeID"])?;
    let node = find(&call, &id).await?;
    let node = match wanted.as_str() {
        "eligible" if is_draining(&node) => {
            return Err(ApiError::BadRequest(
                "a node cannot be made eligible while it is draining".to_owned(),
            ));
        }
        "eligible" => node::end_drain(&call.session, &node.name_any(), true, None).await?,
        "ineligible" => node::set_eligible(&call.session, &node.name_any(), false).await?,
        _ => return Err(ApiError::BadRequest("Eligibility must be eligible or ineligible".to_owned())),
    };
    changed(&call, &node).await
}

async fn changed(call: &Call, node: &Node) -> Result<Response, ApiError> {
    let written = node.metadata.resource_version.as_deref();
    call.mirror().catch_up(Kind::Node, written).await;
    // A client waits for the first change after this index, and a write that changed nothing has none to come.
    let index = Version::parse(written).0.saturating_sub(1);
    call.reply(&Changed { node_modify_index: index }, index)
}
