//! Reads jobs, and what belongs to one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    extract::{Path, State},
    response::Response,
};
use drover_core::object::{Key, Kind};
use drover_jobspec::NomadJob;
use drover_ops::{
    fleet::{Fleet, JobRecord, Scope},
    job::{self, Scaling, Source},
};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::time::sleep;

use super::{
    ids::{drover_version, nomad_version},
    views::{
        self,
        allocation::{Extras, OfJob},
        deployment, evaluation,
        job::{JobStub, JobSummary, StoredState},
        plan::JobDiff,
    },
};
use crate::server::{
    access::Token,
    call::{Call, Readable},
    endpoints::{self, Api},
    params::{BLOCKING, LISTING, Params},
    reply::ApiError,
};

/// What it takes to see a job's allocations.
pub const WITH_PODS: &[Kind] = &[Kind::Job, Kind::Pod];
const NOT_FOUND: ApiError = ApiError::NotFound("job not found");

/// The two routes that the catalog has too. A caller who may not read Jobs, and any caller in an outage, gets the catalog's.
async fn beyond_the_catalog(api: &Arc<Api>, token: Option<&Token>, params: &Params) -> Option<Call> {
    let call = Call::new(api, token, params.clone()).ok().filter(|_| !api.is_cut_off())?;
    let cut_off = async {
        while !api.is_cut_off() {
            sleep(Duration::from_millis(250)).await;
        }
    };
    let scope = call.scope();
    // The catalog's decision is the one that lasts through an outage, so it is kept fresh too.
    let reviews = async {
        tokio::join!(
            call.readable(&[Kind::Job], &scope),
            api.authorizer.admit(token.cloned(), Kind::Job, params)
        )
        .0
    };
    let readable = tokio::select! {
        readable = reviews => readable.ok()?,
        () = cut_off => return None,
    };
    Some(call).filter(|_| !matches!(readable, Readable::Only(namespaces) if namespaces.is_empty()))
}

pub async fn list(
    State(api): State<Arc<Api>>,
    params: Params,
    token: Option<Token>,
) -> Result<Response, ApiError> {
    let Some(call) = beyond_the_catalog(&api, token.as_ref(), &params).await else {
        return endpoints::jobs(&api, params, token).await;
    };
    params.only(&[LISTING, &["meta"]])?;
    let with_meta = params.flag("meta")?;
    call.list(&[Kind::Job], call.scope(), |fleet| {
        let named = fleet
            .jobs(params.namespace.as_deref())
            .filter(|job| fleet.nomad_id(job).starts_with(&params.prefix));
        named.map(|record| JobStub::of(fleet, record, with_meta)).collect()
    })
    .await
}

pub async fn read(
    State(api): State<Arc<Api>>,
    Path(id): Path<String>,
    params: Params,
    token: Option<Token>,
) -> Result<Response, ApiError> {
    let Some(call) = beyond_the_catalog(&api, token.as_ref(), &params).await else {
        return endpoints::job(&api, &id, params, token).await;
    };
    params.only(&[BLOCKING])?;
    about(&call, &[Kind::Job], &id, |fleet, job| Ok(views::job::current(fleet, job.ok_or(NOT_FOUND)?))).await
}

/// Answers with a view of one job, which may not exist.
async fn about<T: Serialize>(
    call: &Call,
    kinds: &[Kind],
    id: &str,
    view: impl FnOnce(&Fleet, Option<&JobRecord>) -> Result<T, ApiError>,
) -> Result<Response, ApiError> {
    let (namespace, key) = (call.namespace()?, find(call, id).await?);
    let scope = key.map_or_else(|| call.scope(), Scope::Job);
    call.read(kinds, scope, |fleet, _| view(fleet, fleet.job_named(&namespace, id).map(|job| &**job))).await
}

async fn find(call: &Call, id: &str) -> Result<Option<Key>, ApiError> {
    let namespace = call.namespace()?;
    call.locate(&[Kind::Job], |fleet| Ok(fleet.job_named(&namespace, id).map(|job| job.key.clone()))).await
}

/// The name that operations take for the job, if the caller may know that there is one.
pub async fn stored_name(call: &Call, id: &str) -> Result<String, ApiError> {
    // Only a run's ID is unknown to the operations.
    if !id.contains('/') {
        call.namespace()?;
        return Ok(id.to_owned());
    }
    call.readable(&[Kind::Job], &call.scope()).await?;
    Ok(find(call, id).await?.map_or_else(|| id.to_owned(), |key| key.name.to_string()))
}

pub async fn summary(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    about(&call, &[Kind::Job], &id, |fleet, job| Ok(JobSummary::of(fleet, job.ok_or(NOT_FOUND)?))).await
}

/// `all` asks for those of an earlier job of the same ID too, and those are not kept.
pub async fn allocations(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING, &["all"]])?;
    let stubs = |fleet: &Fleet, job: &JobRecord| OfJob::new(fleet, job).stubs(Extras::USUAL);
    about(&call, WITH_PODS, &id, |fleet, job| Ok(job.map(|job| stubs(fleet, job)).unwrap_or_default())).await
}

pub async fn evaluations(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let all = |fleet: &Fleet, job: &JobRecord| evaluation::all(fleet, job, call.api.clock.moment());
    about(&call, &[Kind::Job], &id, |fleet, job| Ok(job.map(|job| all(fleet, job)).unwrap_or_default())).await
}

pub async fn deployments(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING, &["all"]])?;
    about(&call, WITH_PODS, &id, |fleet, job| {
        Ok(job.map(|job| deployment::all(fleet, job)).unwrap_or_default())
    })
    .await
}

pub async fn latest_deployment(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    about(&call, WITH_PODS, &id, |fleet, job| {
        Ok(job.and_then(|job| deployment::all(fleet, job).into_iter().next()))
    })
    .await
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Versions {
    versions: Vec<NomadJob>,
    diffs: Option<Vec<JobDiff>>,
}

pub async fn versions(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING, &["diffs"]])?;
    let with_diffs = call.params.flag("diffs")?;
    call.readable(&[Kind::Job], &call.scope()).await?;
    let scope = Scope::Job(find(&call, &id).await?.ok_or(ApiError::NotFound("job versions not found"))?);
    let (fleet, _) = call.look(&[Kind::Job], &scope).await?;
    let mut stored = job::history(&call.session, &stored_name(&call, &id).await?, None).await?;
    stored.retain(|version| version.stored_spec.is_some());

    let fleet = fleet.borrow();
    let record = fleet.job_named(call.session.namespace(), &id).ok_or(NOT_FOUND)?;
    // The newest is the Job itself, which has the counts of today, and which a periodic Job is the only one of.
    let mut versions = vec![views::job::current(&fleet, record)];
    for version in stored.iter().filter(|version| version.superseded) {
        let mut state = StoredState::of(&fleet, record);
        state.version = nomad_version(version.version);
        state.stable = version.deployment == Some(drover_api::DeploymentState::Successful);
        state.submit_time = views::nanoseconds(version.created);
        let spec = version.stored_spec.as_ref();
        versions.extend(spec.map(|spec| views::job::whole(spec, version.submission.clone(), state)));
    }
    let in_nomad = |name: &str| views::job::nomad_group(&record.job.spec, name).to_owned();
    let diff =
        |version: &job::Version| JobDiff::of(&id, version.changes.as_deref().unwrap_or_default(), in_nomad);
    let diffs = with_diffs.then(|| stored.iter().take(versions.len() - 1).map(diff).collect());
    call.reply(&Versions { versions, diffs }, fleet.index(&scope))
}

pub async fn submission(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[&["version"]])?;
    let wanted = drover_version(call.params.number("version")?.unwrap_or_default());
    let name = stored_name(&call, &id).await?;
    let job = job::get(&call.session, &name).await?;
    let source: Option<Source> =
        if job.status.as_ref().and_then(|status| status.version).unwrap_or(1) == wanted {
            job::Submission::of(&job).and_then(|submission| submission.source)
        } else {
            let versions = job::history(&call.session, &name, None).await?;
            versions
                .into_iter()
                .find(|version| version.version == wanted)
                .and_then(|version| version.submission?.source)
        };
    call.reply(&source.ok_or(ApiError::NotFound("job source not found"))?, job::modify_index(&job))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ScaleStatus {
    #[serde(rename = "JobID")]
    job_id: String,
    namespace: String,
    job_modify_index: u64,
    job_stopped: bool,
    task_groups: BTreeMap<String, GroupScale>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct GroupScale {
    desired: u32,
    placed: u32,
    running: u32,
    healthy: u32,
    unhealthy: u32,
    events: Vec<ScalingEvent>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct ScalingEvent {
    count: u16,
    previous_count: u16,
    message: String,
    meta: Map<String, Value>,
    time: i64,
}

impl From<Scaling> for ScalingEvent {
    fn from(Scaling { from, to, time, note, .. }: Scaling) -> Self {
        let time = views::nanoseconds(Some(time.0));
        Self { count: to, previous_count: from, message: note.message, meta: note.meta, time }
    }
}

pub async fn scale_status(call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    about(&call, &[Kind::Job], &id, |fleet, record| {
        let record = record.ok_or(NOT_FOUND)?;
        let (job, spec) = (&record.job, fleet.spec_of(record));
        let scale = |group: &drover_api::Group| {
            let counts =
                job.status.iter().flat_map(|status| &status.groups).find(|counts| counts.name == group.name);
            let (placed, ready) = counts.map_or((0, 0), |counts| (counts.replicas, counts.ready));
            let desired = spec.count_of(group).into();
            let scaling = Scaling::last_of(job).filter(|scaling| scaling.group == group.name);
            let scale = GroupScale {
                events: Vec::from_iter(scaling.map(ScalingEvent::from)),
                desired,
                placed,
                running: placed,
                healthy: ready,
                unhealthy: placed.saturating_sub(ready),
            };
            (drover_ops::fleet::group_name(group).to_owned(), scale)
        };
        Ok(ScaleStatus {
            job_id: id.clone(),
            namespace: record.key.namespace().to_string(),
            job_modify_index: job::modify_index(job),
            job_stopped: job.spec.suspend,
            task_groups: spec.groups.iter().map(scale).collect(),
        })
    })
    .await
}
