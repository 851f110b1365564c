//! Reads allocations, and stops, restarts and signals one.

use std::{collections::BTreeMap, time::Duration};

use axum::{body::Body, extract::Path, response::Response};
use drover_api::Signal;
use drover_core::{
    object::{Key, Kind},
    world::RestartPhase,
};
use drover_ops::{
    alloc::{self, Selector},
    fleet::{AllocRecord, Fleet, JobRecord, Scope},
};
use tokio::time::timeout;

use super::{
    ids::Subject,
    jobs::WITH_PODS,
    steering::Written,
    views::allocation::{Extras, OfJob},
};
use crate::server::{
    call::Call,
    params::{BLOCKING, LISTING},
    reply::ApiError,
};

const NOT_FOUND: ApiError = ApiError::NotFound("alloc not found");
/// A restart takes the group's `shutdownDelay` and grace period.
const RESTARTING: Duration = Duration::from_secs(600);

pub async fn list(call: Call) -> Result<Response, ApiError> {
    call.params.only(&[LISTING, &["resources", "task_states"]])?;
    let task_states = !call.params.has("task_states") || call.params.flag("task_states")?;
    let (extras, prefix) =
        (Extras { task_states, resources: call.params.flag("resources")? }, &call.params.prefix);
    call.list(WITH_PODS, call.scope(), |fleet| {
        let jobs = fleet.jobs(call.params.namespace.as_deref());
        let jobs = jobs.filter(|job| fleet.allocs_of(job).any(|alloc| alloc.id().starts_with(prefix)));
        jobs.flat_map(|job| OfJob::new(fleet, job).stubs(extras)).collect()
    })
    .await
}

/// An allocation, as far as the operations need to know it.
pub struct Target {
    job: Key,
    pub selector: Selector,
    /// By their names in Nomad.
    containers: BTreeMap<String, String>,
    id: String,
}

impl Target {
    /// Moves the session to the allocation's namespace, where the API server checks the caller's rights.
    pub async fn find(call: &mut Call, id: &str) -> Result<Self, ApiError> {
        let find = |fleet: &Fleet| {
            let (job, alloc) = fleet.allocs(None).find(|(_, alloc)| alloc.id() == id).ok_or(NOT_FOUND)?;
            Ok(Self {
                job: job.key.clone(),
                selector: Selector { name: alloc.detail.alloc.name.clone(), ..Selector::default() },
                containers: alloc
                    .task_names
                    .iter()
                    .map(|(own, in_nomad)| (in_nomad.clone(), own.clone()))
                    .collect(),
                id: id.to_owned(),
            })
        };
        let target = call.locate(WITH_PODS, find).await?;
        call.session.set_namespace(&target.job.namespace());
        Ok(target)
    }

    /// `None` for no name at all.
    pub fn container(&self, task: &str) -> Option<String> {
        Some(self.containers.get(task).map_or(task, String::as_str).to_owned())
            .filter(|name| !name.is_empty())
    }

    fn within<'a>(&self, fleet: &'a Fleet) -> Option<(&'a JobRecord, &'a AllocRecord)> {
        let job = fleet.job(&self.job)?;
        Some((job, fleet.allocs_of(job).find(|alloc| alloc.id() == self.id)?))
    }
}

pub async fn read(mut call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[BLOCKING])?;
    let target = Target::find(&mut call, &id).await?;
    call.read(WITH_PODS, Scope::Job(target.job.clone()), |fleet, _| {
        let (job, alloc) = target.within(fleet).ok_or(NOT_FOUND)?;
        Ok(OfJob::new(fleet, job).whole(alloc))
    })
    .await
}

/// Every stopped allocation is replaced, so `reschedule` asks for nothing more.
pub async fn stop(mut call: Call, Path(id): Path<String>) -> Result<Response, ApiError> {
    call.params.only(&[&["no_shutdown_delay", "reschedule"]])?;
    let target = Target::find(&mut call, &id).await?;
    alloc::stop(&call.session, &target.selector, call.params.flag("no_shutdown_delay")?).await?;
    let fleet = call.mirror().current(&[Kind::Job]).await?;
    let written = fleet.borrow().job(&target.job).map(|record| Written::of(&record.job, Subject::Stop));
    call.reply(&written.unwrap_or_default(), 0)
}

/// It answers once the tasks have restarted, since `nomad job restart` takes that for its cue to go on to the next.
pub async fn restart(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let task: String = fields.take("TaskName")?;
    fields.finish(&[])?;
    // Others must not wait for its turn until the restart is over.
    drop(fields);
    let target = Target::find(&mut call, &id).await?;
    let (before, _) =
        alloc::restart(&call.session, &target.selector, target.container(&task).as_deref()).await?;
    let is_over = |fleet: &Fleet| {
        target.within(fleet).is_none_or(|(_, now)| {
            let has_restarted = now.detail.alloc.restarts > before.restarts;
            now.gone.is_some()
                || (has_restarted && now.restart_phase.is_none_or(|phase| phase == RestartPhase::Starting))
        })
    };
    let mut fleet = call.mirror().current(WITH_PODS).await?;
    if !timeout(RESTARTING, fleet.wait_for(is_over)).await.is_ok_and(|seen| seen.is_ok()) {
        return Err(ApiError::Failed("the restart has been asked for, and has not happened yet".to_owned()));
    }
    call.reply(&Written::default(), 0)
}

pub async fn signal(mut call: Call, Path(id): Path<String>, body: Body) -> Result<Response, ApiError> {
    call.params.only(&[])?;
    let mut fields = call.fields(body).await?;
    let (task, signal): (String, String) = (fields.take("Task")?, fields.take("Signal")?);
    fields.finish(&[])?;
    let signal = if signal.is_empty() { Ok(Signal::KILL) } else { signal.parse() };
    let signal = signal.map_err(|error| ApiError::BadRequest(format!("{error}")))?;
    let target = Target::find(&mut call, &id).await?;
    // As in Nomad, no name stands for every task that runs.
    let running = |fleet: &Fleet| {
        Some(Vec::from_iter(
            target.within(fleet)?.1.tasks().filter(|task| task.is_running()).map(|task| task.name.clone()),
        ))
    };
    let running =
        running(&call.mirror().current(WITH_PODS).await?.borrow()).filter(|tasks| !tasks.is_empty());
    let tasks = target.container(&task).map(|task| vec![task]).or(running);
    for task in
        tasks.ok_or_else(|| ApiError::BadRequest("no task of the allocation is running".to_owned()))?
    {
        alloc::signal(&call.session, &target.selector, Some(&task), signal).await?;
    }
    call.reply(&Written::default(), 0)
}
