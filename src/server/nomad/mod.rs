//! The routes of Nomad's API beyond the catalog. Each reads its request, calls an operation or looks at the fleet, and
//! answers with one of the [`views`].

mod allocations;
mod deployments;
pub mod events;
mod exec;
pub mod ids;
pub mod jobs;
mod logs;
mod nodes;
mod search;
mod steering;
mod submitting;
mod variables;
mod views;

use std::sync::Arc;

use axum::routing::{MethodRouter, get};

use super::endpoints::Api;

/// Go's clients write with PUT, and others with POST.
macro_rules! write {
    ($handler:path) => {
        axum::routing::put($handler).post($handler)
    };
}

/// Each path with its handlers, and the name under which it is counted.
pub fn routes() -> Vec<(&'static str, &'static str, MethodRouter<Arc<Api>>)> {
    vec![
        ("jobs", "/v1/jobs", write!(submitting::register).get(jobs::list)),
        ("jobs", "/v1/jobs/parse", write!(submitting::parse)),
        ("jobs", "/v1/validate/job", write!(submitting::validate)),
        ("job", "/v1/job/{id}", write!(submitting::update).get(jobs::read).delete(steering::stop)),
        ("job", "/v1/job/{id}/plan", write!(submitting::plan)),
        ("job", "/v1/job/{id}/summary", get(jobs::summary)),
        ("job", "/v1/job/{id}/versions", get(jobs::versions)),
        ("job", "/v1/job/{id}/submission", get(jobs::submission)),
        ("job", "/v1/job/{id}/allocations", get(jobs::allocations)),
        ("job", "/v1/job/{id}/evaluations", get(jobs::evaluations)),
        ("job", "/v1/job/{id}/deployments", get(jobs::deployments)),
        ("job", "/v1/job/{id}/deployment", get(jobs::latest_deployment)),
        ("job", "/v1/job/{id}/scale", write!(steering::scale).get(jobs::scale_status)),
        ("job", "/v1/job/{id}/evaluate", write!(steering::evaluate)),
        ("job", "/v1/job/{id}/revert", write!(steering::revert)),
        ("job", "/v1/job/{id}/dispatch", write!(steering::dispatch)),
        ("job", "/v1/job/{id}/periodic/force", write!(steering::force)),
        ("deployment", "/v1/deployments", get(deployments::list)),
        ("deployment", "/v1/deployment/{id}", get(deployments::read)),
        ("deployment", "/v1/deployment/allocations/{id}", get(deployments::allocations)),
        ("deployment", "/v1/deployment/promote/{id}", write!(deployments::promote)),
        ("deployment", "/v1/deployment/fail/{id}", write!(deployments::fail)),
        ("deployment", "/v1/deployment/pause/{id}", write!(deployments::pause)),
        ("evaluation", "/v1/evaluations", get(deployments::evaluations)),
        ("evaluation", "/v1/evaluation/{id}", get(deployments::evaluation)),
        ("evaluation", "/v1/evaluation/{id}/allocations", get(deployments::evaluation_allocations)),
        ("allocation", "/v1/allocations", get(allocations::list)),
        ("allocation", "/v1/allocation/{id}", get(allocations::read)),
        ("allocation", "/v1/allocation/{id}/stop", write!(allocations::stop)),
        ("allocation", "/v1/client/allocation/{id}/restart", write!(allocations::restart)),
        ("allocation", "/v1/client/allocation/{id}/signal", write!(allocations::signal)),
        ("exec", "/v1/client/allocation/{id}/exec", get(exec::open)),
        ("logs", "/v1/client/fs/logs/{id}", get(logs::open)),
        ("node", "/v1/nodes", get(nodes::list)),
        ("node", "/v1/node/{id}", get(nodes::read)),
        ("node", "/v1/node/{id}/allocations", get(nodes::allocations)),
        ("node", "/v1/node/{id}/drain", write!(nodes::drain)),
        ("node", "/v1/node/{id}/eligibility", write!(nodes::eligibility)),
        ("variable", "/v1/vars", get(variables::list)),
        ("variable", "/v1/var/{*path}", write!(variables::put).get(variables::read).delete(variables::purge)),
        ("namespace", "/v1/namespaces", get(search::namespaces)),
        ("search", "/v1/search", write!(search::search)),
    ]
}
