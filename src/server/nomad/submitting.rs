//! Parses, validates, plans and registers jobs. What arrives here may read none of the server's files or variables.

use axum::{body::Body, extract::Path, response::Response};
use drover_core::object::Kind;
use drover_jobspec::{File, Input, NomadJob, Variables};
use drover_ops::job::{self, PlanOptions, RunOptions, Source, Submission, Translated};
use serde::Serialize;
use serde_json::Value;

use super::{
    ids::Subject,
    steering::Written,
    views::{self, job::DESCRIBED, plan::PlanReply},
};
use crate::server::{
    call::{Call, Fields, is_unset},
    reply::ApiError,
};

pub async fn parse(call: Call, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (text, variables): (String, String) = (fields.take("JobHCL")?, fields.take("Variables")?);
    let is_canonical: bool = fields.take("Canonicalize")?;
    fields.finish(&[])?;
    call.compute(async move |call| {
        let files = Some(file("variables", variables.into())).filter(|file| !file.bytes.is_empty());
        let variables = Variables { files: files.into_iter().collect(), ..Variables::default() };
        let input = Input { file: file("input.hcl", text.into()), directories: Vec::new(), variables };
        let job = drover_jobspec::parse(&input).map_err(|findings| {
            ApiError::BadRequest(
                Vec::from_iter(findings.iter().map(|finding| finding.render(false))).join("\n\n"),
            )
        })?;
        call.reply(&if is_canonical { canonical(&job, &call) } else { job }, 0)
    })
    .await
}

fn file(name: &str, bytes: Vec<u8>) -> File {
    File { name: name.to_owned(), bytes }
}

fn canonical(job: &NomadJob, call: &Call) -> NomadJob {
    let mut job = job.canonical();
    if job.get("Namespace").is_null() {
        job.0.insert("Namespace".to_owned(), call.session.namespace().into());
    }
    job
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Validation {
    driver_config_validated: bool,
    validation_errors: Option<Vec<String>>,
    error: String,
    warnings: String,
}

pub async fn validate(mut call: Call, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let job = take_job(&mut call, &mut fields, None)?;
    fields.finish(&[])?;
    call.compute(async move |call| {
        let (errors, warnings) = match job::translate(&job, call.session.namespace()) {
            Ok(imported) => (None, imported.warnings),
            Err(errors) => (Some(errors), Vec::new()),
        };
        let error = errors.as_deref().map(|errors| listed(errors, "error")).unwrap_or_default();
        let warnings = listed(&warnings, "warning");
        call.reply(
            &Validation { driver_config_validated: true, validation_errors: errors, error, warnings },
            0,
        )
    })
    .await
}

pub async fn plan(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let job = take_job(&mut call, &mut fields, Some(&id))?;
    // The differences cost nothing more, and there are no policies to override.
    fields.finish(&["Diff", "PolicyOverride"])?;
    call.compute(async move |call| {
        let Translated { manifest, mut warnings } =
            job::translate(&job, call.session.namespace()).map_err(invalid)?;
        let options = PlanOptions { run: RunOptions::default(), ..call.api.operations.plan.clone() };
        let plan =
            job::plan(&call.session, vec![manifest], options).await?.pop().ok_or(ApiError::Encoding)?;
        warnings.extend(call.session.warnings().into_iter().chain(plan.caveats.iter().cloned()));
        warnings.extend(plan.rollout.iter().flat_map(|rollout| &rollout.preempted).map(ToString::to_string));
        call.reply(&PlanReply::of(&id, &plan, listed(&warnings, "warning")), plan.check_index)
    })
    .await
}

pub async fn register(call: Call, body: Body) -> Result<Response, ApiError> {
    store(call, None, body).await
}

pub async fn update(call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    store(call, Some(&id), body).await
}

async fn store(mut call: Call, id: Option<&str>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let job = take_job(&mut call, &mut fields, id)?;
    let source: Option<Source> = fields.take("Submission")?;
    let (is_enforced, index): (bool, u64) = (fields.take("EnforceIndex")?, fields.take("JobModifyIndex")?);
    let options = RunOptions {
        preserve_counts: fields.take("PreserveCounts")?,
        check_index: is_enforced.then_some(index),
    };
    fields.finish(&["PolicyOverride"])?;
    // After `stop -detach`, none of the old pods may carry on.
    if job.get("Stop") != true
        && let Some(id) = job.get("ID").as_str()
        && let Some(stopped) = job::find_stopped(&call.session, id).await?
    {
        call.step_aside(&mut fields)?;
        job::wait(&call.session, &[stopped], super::steering::STOPPING, |_| {}).await?;
    }
    if is_described(&job) {
        return steer_described(&call, &job, options).await;
    }
    let (call, job, imported) = call
        .compute(async move |call| {
            let imported = job::translate(&job, call.session.namespace()).map_err(invalid)?;
            Ok((call, job, imported))
        })
        .await?;
    let Translated { mut manifest, mut warnings } = imported;
    manifest.submission =
        Some(Submission { job: job.canonical(), source: source.filter(|source| !source.source.is_empty()) });
    let stored = job::resubmit(&call.session, manifest, options).await?;
    warnings.extend(call.session.warnings());
    Written { warnings: listed(&warnings, "warning"), ..Written::of(&stored, Subject::Run) }
        .reply(&call, &stored)
        .await
}

/// As in Nomad, the query's namespace outranks the body's, and that the job's own.
fn take_job(call: &mut Call, fields: &mut Fields, id: Option<&str>) -> Result<NomadJob, ApiError> {
    let job = fields
        .take::<Option<NomadJob>>("Job")?
        .ok_or_else(|| ApiError::BadRequest("Job must be specified".to_owned()))?;
    if id.is_some_and(|id| job.get("ID") != id) {
        return Err(ApiError::BadRequest("the job's ID is not the one in the address".to_owned()));
    }
    let in_body: String = fields.take("Namespace")?;
    match [Some(&*in_body), job.get("Namespace").as_str()].into_iter().flatten().find(|name| !name.is_empty())
    {
        Some(name) if !call.names_namespace => call.move_to(name)?,
        _ => call.params.refuse_all_namespaces()?,
    }
    Ok(job)
}

/// As Nomad lists them.
fn listed(items: &[String], noun: &str) -> String {
    if items.is_empty() {
        return String::new();
    }
    let lines: String = items.iter().map(|item| format!("\n* {item}")).collect();
    format!("{} {noun}{}:\n{lines}", items.len(), if items.len() == 1 { "" } else { "s" })
}

fn invalid(errors: Vec<String>) -> ApiError {
    ApiError::Failed(listed(&errors, "error"))
}

fn is_described(job: &NomadJob) -> bool {
    let groups = job.get("TaskGroups").as_array().into_iter().flatten();
    groups
        .flat_map(|group| group["Tasks"].as_array().into_iter().flatten())
        .any(|task| task["Driver"] == DESCRIBED)
}

/// A client has sent back a job that was only described, as `nomad job start` does. All that it can change is `Stop`.
async fn steer_described(call: &Call, sent: &NomadJob, options: RunOptions) -> Result<Response, ApiError> {
    let (namespace, id) = (call.session.namespace(), sent.get("ID").as_str().unwrap_or_default());
    let scope = drover_ops::fleet::Scope::Namespace(namespace.to_owned());
    let (fleet, _) = call.look(&[Kind::Job], &scope).await?;
    let shown = |fleet: &drover_ops::fleet::Fleet| {
        let record = fleet.job_named(namespace, id)?;
        Some((
            record.key.name.to_string(),
            job::modify_index(&record.job),
            views::job::current(fleet, record),
        ))
    };
    let (name, index, shown) = shown(&fleet.borrow()).ok_or(ApiError::NotFound("job not found"))?;
    if let Some(expected) = options.check_index.filter(|&expected| expected != index) {
        return Err(job::Error::IndexConflict { expected, found: Some(index) }.into());
    }
    if settings(sent) != settings(&shown) {
        let why = "this Job was not submitted through this API, so what is shown of it is too little to run it from: change its own file";
        return Err(ApiError::BadRequest(why.to_owned()));
    }
    let stored = match sent.get("Stop") {
        Value::Bool(true) => {
            job::stop(&call.session, &[id.to_owned()], |_| {}).await?.pop().ok_or(ApiError::Encoding)?
        }
        _ => job::start(&call.session, &name).await?,
    };
    Written::of(&stored.job, Subject::Run).reply(call, &stored.job).await
}

/// What a job sets, without the zeros that a client adds as it reads and writes one.
fn settings(job: &NomadJob) -> Value {
    fn pruned(value: Value) -> Value {
        match value {
            Value::Array(items) => items.into_iter().map(pruned).collect(),
            Value::Object(entries) => entries
                .into_iter()
                .filter(|(_, value)| !is_unset(value))
                .map(|(key, value)| (key, pruned(value)))
                .collect(),
            other => other,
        }
    }
    let mut job = job.canonical().0;
    job.remove("Stop");
    pruned(job.into())
}
