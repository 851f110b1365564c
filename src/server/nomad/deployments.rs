//! Deployments and evaluations. Their IDs say whose they are, so no request needs to name a namespace.

use std::collections::BTreeSet;

use axum::{body::Body, extract::Path, response::Response};
use drover_core::object::{Key, Kind};
use drover_ops::{
    fleet::{Fleet, JobRecord, Scope},
    job,
};
use serde::Serialize;

use super::{
    ids::{Subject, ViewId, nomad_version},
    jobs::WITH_PODS,
    steering::Written,
    views::{
        allocation::{Extras, OfJob},
        deployment::{self, Deployment},
        evaluation::{self, Evaluation},
    },
};
use crate::server::{
    call::Call,
    params::{BLOCKING, LISTING},
    reply::ApiError,
};

const NO_DEPLOYMENT: ApiError = ApiError::NotFound("deployment not found");
const NO_EVALUATION: ApiError = ApiError::NotFound("eval not found");

fn deployment_id(text: &str) -> Result<ViewId, ApiError> {
    text.parse().ok().filter(|id: &ViewId| id.subject == Subject::Deployment).ok_or(NO_DEPLOYMENT)
}

fn evaluation_id(text: &str) -> Result<ViewId, ApiError> {
    text.parse().ok().filter(|id: &ViewId| id.subject != Subject::Deployment).ok_or(NO_EVALUATION)
}

async fn job_of(call: &Call, id: &ViewId) -> Result<Option<Key>, ApiError> {
    call.locate(&[Kind::Job], |fleet| Ok(id.job(fleet).map(|record| record.key.clone()))).await
}

/// Answers with a view of the job that an ID is of, or with what `gone` gives.
async fn about<T: Serialize>(
    call: &Call,
    kinds: &[Kind],
    id: &ViewId,
    gone: impl Fn() -> Result<T, ApiError>,
    view: impl FnOnce(&Fleet, &JobRecord) -> Result<T, ApiError>,
) -> Result<Response, ApiError> {
    let Some(key) = job_of(call, id).await? else { return call.reply(&gone()?, 1) };
    call.read(kinds, Scope::Job(key), |fleet, _| {
        id.job(fleet).map_or_else(gone, |record| view(fleet, record))
    })
    .await
}

pub async fn list(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[LISTING])?;
    let all = |fleet: &Fleet| {
        fleet.jobs(call.params.namespace.as_deref()).flat_map(|job| deployment::all(fleet, job)).collect()
    };
    call.list(WITH_PODS, call.scope(), all).await
}

pub async fn read(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    call.authenticate().await?;
    let id = deployment_id(&id)?;
    let view =
        |fleet: &Fleet, job: &JobRecord| deployment::numbered(fleet, job, id.number).ok_or(NO_DEPLOYMENT);
    about(&call, WITH_PODS, &id, || Err(NO_DEPLOYMENT), view).await
}

pub async fn allocations(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let id = deployment_id(&id)?;
    let view = |fleet: &Fleet, job: &JobRecord| {
        let mut stubs = OfJob::new(fleet, job).stubs(Extras::USUAL);
        stubs.retain(|stub| stub.job_version == nomad_version(id.number));
        Ok(stubs)
    };
    about(&call, WITH_PODS, &id, || Ok(Vec::new()), view).await
}

/// The Job's name and the deployment, for a caller who may see it. The session moves to its namespace.
async fn target(call: &mut Call, id: &ViewId) -> Result<(String, Deployment), ApiError> {
    let key = job_of(call, id).await?.ok_or(NO_DEPLOYMENT)?;
    let (fleet, _) = call.look(WITH_PODS, &Scope::Job(key.clone())).await?;
    call.session.set_namespace(&key.namespace());
    let fleet = fleet.borrow();
    let record = id.job(&fleet).ok_or(NO_DEPLOYMENT)?;
    Ok((
        job::display_name(&record.job),
        deployment::numbered(&fleet, record, id.number).ok_or(NO_DEPLOYMENT)?,
    ))
}

pub async fn promote(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (is_all, groups): (bool, BTreeSet<String>) = (fields.take("All")?, fields.take("Groups")?);
    fields.finish(&["DeploymentID", "PromotedAt"])?;
    let id = deployment_id(&id)?;
    let (name, deployment) = target(&mut call, &id).await?;
    let mut with_canaries = deployment.task_groups.iter().filter(|(_, state)| state.desired_canaries > 0);
    if let Some((other, _)) = with_canaries.find(|(group, _)| !is_all && !groups.contains(*group)) {
        return Err(ApiError::BadRequest(format!(
            "Groups leaves out {other}, and Drover promotes all groups together"
        )));
    }
    let job = job::promote(&call.session, &name, Some(id.number)).await?.job;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

pub async fn fail(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    call.fields(body).await?.finish(&["DeploymentID"])?;
    let id = deployment_id(&id)?;
    let (name, _) = target(&mut call, &id).await?;
    let job = job::fail(&call.session, &name, Some(id.number)).await?.job;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

pub async fn pause(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let is_paused = fields.take("Pause")?;
    fields.finish(&["DeploymentID"])?;
    let id = deployment_id(&id)?;
    let (name, _) = target(&mut call, &id).await?;
    let job = job::pause(&call.session, &name, Some(id.number), is_paused).await?.job;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

pub async fn evaluations(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[LISTING, &["job", "status"]])?;
    let admits = |name, value: &str| call.params.text(name).is_none_or(|wanted| wanted == value);
    let all = |fleet: &Fleet| {
        let jobs =
            fleet.jobs(call.params.namespace.as_deref()).filter(|job| admits("job", &fleet.nomad_id(job)));
        let all = jobs.flat_map(|job| evaluation::all(fleet, job, call.api.clock.moment()));
        all.filter(|evaluation| admits("status", evaluation.status)).collect()
    };
    call.list(&[Kind::Job], call.scope(), all).await
}

/// `related` asks for the evaluations before and after it, and it has none.
pub async fn evaluation(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING, &["related"]])?;
    call.authenticate().await?;
    let id = evaluation_id(&id)?;
    // Any other must not pass for complete, as on a replica that has yet to see its job.
    let gone =
        || if id.subject == Subject::Stop { Ok(Evaluation::without_job(&id)) } else { Err(NO_EVALUATION) };
    about(&call, &[Kind::Job], &id, gone, |fleet, job| {
        Ok(Evaluation::of(fleet, job, &id, call.api.clock.moment()))
    })
    .await
}

/// Those that run what it has asked for.
pub async fn evaluation_allocations(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let id = evaluation_id(&id)?;
    let view = |fleet: &Fleet, record: &JobRecord| {
        let version = record.job.status.as_ref().and_then(|status| status.version).map(nomad_version);
        let is_observed =
            record.job.status.as_ref().is_some_and(|status| status.observed_generation >= id.number);
        let mut stubs = OfJob::new(fleet, record).stubs(Extras::USUAL);
        stubs.retain(|stub| {
            id.subject == Subject::Run && is_observed && Some(stub.job_version) == version && stub.is_wanted()
        });
        Ok(stubs)
    };
    about(&call, WITH_PODS, &id, || Ok(Vec::new()), view).await
}
