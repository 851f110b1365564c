//! Changes a job that is stored: stops, scales, reverts and launches it.

use std::{collections::BTreeMap, time::Duration};

use axum::{body::Body, extract::Path, response::Response};
use base64::{Engine, engine::general_purpose::STANDARD};
use drover_api::Job;
use drover_core::object::{Key, Kind};
use drover_ops::{
    fleet::group_name,
    job::{self, DispatchOptions, ScalingNote},
    session,
};
use serde::Serialize;

use super::{
    ids::{Subject, ViewId, drover_version},
    jobs::stored_name,
};
use crate::server::{call::Call, reply::ApiError};

/// How long a request waits for a job's pods to stop in good order.
pub const STOPPING: Duration = Duration::from_secs(120);

/// The reply to a change.
#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Written {
    #[serde(rename = "EvalID")]
    pub eval_id: String,
    pub job_modify_index: u64,
    pub warnings: String,
    #[serde(rename = "DispatchedJobID", skip_serializing_if = "Option::is_none")]
    pub dispatched: Option<String>,
}

impl Written {
    /// A job that only launches others gives its client nothing to wait for.
    pub fn of(job: &Job, subject: Subject) -> Self {
        let runs_itself = job.spec.periodic.is_none() && job.spec.parameterized.is_none();
        let eval_id = if runs_itself { ViewId::evaluation(job, subject).to_string() } else { String::new() };
        Self { eval_id, job_modify_index: job::modify_index(job), ..Self::default() }
    }

    pub async fn reply(self, call: &Call, job: &Job) -> Result<Response, ApiError> {
        let version = job.metadata.resource_version.as_deref();
        call.mirror().catch_up(Kind::Job, version).await;
        call.reply(&self, drover_core::object::Version::parse(version).0)
    }
}

pub async fn stop(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    // There is one region, so `global` asks for nothing more.
    call.params.only(&[&["purge", "global"]])?;
    let (is_purge, name) = (call.params.flag("purge")?, stored_name(&call, &id).await?);
    let stopped = match job::stop(&call.session, &[name], |_| {}).await {
        // As in Nomad, a job that does not exist is as good as stopped.
        Err(job::Error::Session(session::Error::NotFound(_)) | job::Error::KubernetesName { .. }) => {
            return call.reply(&Written::default(), 0);
        }
        result => result?,
    };
    let job = stopped.first().ok_or(ApiError::Encoding)?.job.clone();
    let written = Written::of(&job, Subject::Stop);
    if !is_purge {
        return written.reply(&call, &job).await;
    }
    // A client that hangs up has still asked for it.
    let purge = tokio::spawn(async move {
        job::wait(&call.session, &stopped, STOPPING, |_| {}).await?;
        job::purge(&call.session, &job, |_| {}).await?;
        let (key, mut fleet) = (Key::of(&job.metadata), call.mirror().current(&[Kind::Job]).await?);
        let is_gone = |fleet: &drover_ops::fleet::Fleet| {
            fleet.job(&key).is_none_or(|now| now.job.metadata.uid != job.metadata.uid)
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), fleet.wait_for(is_gone)).await;
        call.reply(&written, 0)
    });
    purge.await.map_err(|_| ApiError::Encoding)?
}

pub async fn scale(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (count, target): (Option<u16>, BTreeMap<String, String>) =
        (fields.take("Count")?, fields.take("Target")?);
    let note = ScalingNote { message: fields.take_note("Message")?, meta: fields.take_note("Meta")? };
    fields.finish(&["PolicyOverride"])?;
    let count = count.ok_or_else(|| {
        ApiError::BadRequest("Count is needed, since only a scaling that sets one is kept".to_owned())
    })?;
    let name = stored_name(&call, &id).await?;
    let groups = job::get(&call.session, &name).await?.spec.groups;
    let named = target.get("Group").map(String::as_str);
    let group = named.map(|named| {
        groups.iter().find(|group| group_name(group) == named).map_or(named, |group| &group.name)
    });
    let job = job::scale(&call.session, &name, group, count, Some(note)).await?.job;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

/// The controller evaluates every job at every change, so this only gives the client something to wait for.
pub async fn evaluate(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    call.fields(body).await?.finish(&["JobID"])?;
    let job = job::get(&call.session, &stored_name(&call, &id).await?).await?;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

pub async fn revert(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (to, from): (i64, Option<i64>) = (fields.take("JobVersion")?, fields.take("EnforcePriorVersion")?);
    fields.finish(&["JobID"])?;
    let name = stored_name(&call, &id).await?;
    let restored = job::restore(&call.session, &name, drover_version(to), from.map(drover_version)).await;
    // The operation's own words have Drover's numbers.
    let job = match restored {
        Err(job::Error::Rejected { reason: job::Objection::AlreadyRuns(_), .. }) => {
            Err("can't revert to current version".to_owned())
        }
        Err(
            job::Error::Rejected { reason: job::Objection::NoVersion(_), .. }
            | job::Error::VersionCollected { .. },
        ) => Err(format!("job {id:?} has no stored version {to}")),
        result => Ok(result?.job),
    };
    let job = job.map_err(ApiError::BadRequest)?;
    Written::of(&job, Subject::Run).reply(&call, &job).await
}

pub async fn dispatch(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[&["idempotency_token"]])?;
    let mut fields = call.fields(body).await?;
    let (meta, payload): (_, String) = (fields.take("Meta")?, fields.take("Payload")?);
    fields.finish(&["JobID"])?;
    let payload = STANDARD.decode(payload).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let payload = payload
        .ok_or_else(|| ApiError::BadRequest("the payload must be UTF-8 text, in Base64".to_owned()))?;
    let idempotency_key = call.params.text("idempotency_token").map(str::to_owned);
    let name = stored_name(&call, &id).await?;

    if let Some(earlier) = job::dispatched_with(&call.session, &name, idempotency_key.as_deref()).await? {
        return launched(&call, &earlier, Written::default()).await;
    }
    let options =
        DispatchOptions { meta, payload: Some(payload).filter(|text| !text.is_empty()), idempotency_key };
    let run = job::dispatch(&call.session, &name, options).await?.job;
    launched(&call, &run, Written::of(&run, Subject::Run)).await
}

async fn launched(call: &Call, run: &Job, written: Written) -> Result<Response, ApiError> {
    call.mirror().catch_up(Kind::Job, run.metadata.resource_version.as_deref()).await;
    let fleet = call.mirror().current(&[Kind::Job]).await?;
    let dispatched =
        fleet.borrow().job(&Key::of(&run.metadata)).map(|record| fleet.borrow().nomad_id(record));
    Written { dispatched, ..written }.reply(call, run).await
}

pub async fn force(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let run = job::force(&call.session, &stored_name(&call, &id).await?).await?.job;
    Written::of(&run, Subject::Run).reply(&call, &run).await
}
