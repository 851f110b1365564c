//! Finds what an ID is the start of, and lists the namespaces.

use std::collections::BTreeMap;

use axum::{body::Body, response::Response};
use drover_core::object::Kind;
use drover_ops::{
    fleet::{Fleet, JobRecord, Scope},
    namespace,
};
use kube::ResourceExt;
use serde::Serialize;

use super::{
    ids::node_id,
    jobs::WITH_PODS,
    views::{deployment, evaluation},
};
use crate::server::{
    call::{Call, Listed},
    params::PAGING,
    reply::ApiError,
};

/// For each kind, as in Nomad.
const MOST_MATCHES: usize = 20;
const CONTEXTS: [&str; 5] = ["jobs", "allocs", "deployment", "evals", "nodes"];

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Found {
    matches: BTreeMap<&'static str, Vec<String>>,
    truncations: BTreeMap<&'static str, bool>,
}

pub async fn search(call: Call, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (prefix, context): (String, String) = (fields.take("Prefix")?, fields.take("Context")?);
    fields.finish(&["AllowStale"])?;
    let contexts: Vec<_> = CONTEXTS.into_iter().filter(|own| context == "all" || context == *own).collect();
    if contexts.is_empty() {
        return Err(ApiError::BadRequest(format!("Context must be all, or one of {}", CONTEXTS.join(", "))));
    }
    let sees_nodes = call.may_list(&[Kind::Node], None).await?;
    if sees_nodes {
        call.mirror().current(&[Kind::Node]).await?;
    }
    call.read(WITH_PODS, call.scope(), |fleet, readable| {
        let jobs =
            || fleet.jobs(call.params.namespace.as_deref()).filter(|job| readable.has(&job.key.namespace()));
        let mut found = Found::default();
        for context in contexts {
            let mut ids: Vec<_> = match context {
                "nodes" => {
                    fleet.nodes().filter(|_| sees_nodes).map(|node| node_id(&node.name_any())).collect()
                }
                _ => jobs().flat_map(|job| ids_of(&call, fleet, job, context)).collect(),
            };
            ids.retain(|id| id.starts_with(&prefix));
            ids.sort();
            found.truncations.insert(context, ids.len() > MOST_MATCHES);
            ids.truncate(MOST_MATCHES);
            found.matches.insert(context, ids);
        }
        Ok(found)
    })
    .await
}

fn ids_of(call: &Call, fleet: &Fleet, job: &JobRecord, context: &str) -> Vec<String> {
    match context {
        "jobs" => vec![fleet.nomad_id(job)],
        "allocs" => fleet.allocs_of(job).map(|alloc| alloc.id().to_owned()).collect(),
        "deployment" => deployment::all(fleet, job).into_iter().map(|deployment| deployment.id).collect(),
        _ => evaluation::all(fleet, job, call.api.clock.moment())
            .iter()
            .map(|own| own.id().to_owned())
            .collect(),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Namespace {
    name: String,
    description: &'static str,
}

impl Listed for Namespace {
    fn id(&self) -> &str {
        &self.name
    }

    fn namespace(&self) -> Option<&str> {
        None
    }
}

/// A caller who may not list namespaces gets those that have jobs which it may read.
pub async fn namespaces(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[PAGING])?;
    let names = match namespace::list(&call.session).await? {
        Some(names) => names,
        None => {
            let (fleet, readable) = call.look(&[Kind::Job], &Scope::Everywhere).await?;
            Vec::from_iter(fleet.borrow().namespaces().into_iter().filter(|name| readable.has(name)))
        }
    };
    call.page(names.into_iter().map(|name| Namespace { name, description: "" }).collect(), None, 1)
}
