//! Suspends Jobs, and deletes suspended ones.

use drover_api::Job;
use drover_core::object::Owner;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Preconditions},
};
use serde::de::IgnoredAny;

use super::{
    Error, Objection, Submitted, deployment, display_name,
    goal::Goal,
    names,
    raw::{Mode, RawJob, TRIES},
};
use crate::{Session, session};

/// Suspends each Job, and tells `on_stopping` its name. A typo in one name stops none.
pub async fn stop(
    session: &Session,
    job_names: &[String],
    mut on_stopping: impl FnMut(&str),
) -> Result<Vec<Submitted>, Error> {
    for name in job_names {
        names::get_exactly(session, name).await?;
    }
    let mut submitted = Vec::new();
    for name in job_names {
        let suspend = |_: &Job, wanted: &mut RawJob| {
            wanted.0["spec"]["suspend"] = true.into();
            Ok(())
        };
        submitted.push(Submitted { job: RawJob::edit(session, name, suspend).await?, goal: Goal::Stop });
        on_stopping(name);
    }
    Ok(submitted)
}

/// The Job with this Nomad ID, if it has been stopped. Its pods may still be stopping.
pub async fn find_stopped(session: &Session, id: &str) -> Result<Option<Submitted>, Error> {
    let job = names::find(session, id).await?.filter(|job| display_name(job) == id && job.spec.suspend);
    Ok(job.map(|job| Submitted { job, goal: Goal::Stop }))
}

/// Lets a stopped Job run again.
pub async fn start(session: &Session, name: &str) -> Result<Submitted, Error> {
    let resume = |_: &Job, wanted: &mut RawJob| {
        wanted.0["spec"].as_object_mut().map(|spec| spec.remove("suspend"));
        Ok(())
    };
    let job = RawJob::edit(session, name, resume).await?;
    Ok(Submitted { goal: deployment::goal(&job), job })
}

/// Deletes a Job that [`stop`] has stopped, unless someone has started it again. A deletion alone would
/// not wait `shutdownDelay`. `on_spared` is told the name of each periodic run that is left to finish.
pub async fn purge(session: &Session, stopped: &Job, mut on_spared: impl FnMut(&str)) -> Result<(), Error> {
    let (namespace, name) = (session.namespace(), stopped.name_any());
    for _ in 0..TRIES {
        let live = session.find::<Job>(namespace, &name).await?.filter(|job| job.uid() == stopped.uid());
        let Some(live) = live else { return Ok(()) };
        if !live.spec.suspend {
            return Err(Error::rejected(&name, Objection::StartedAgain));
        }
        spare_runs(session, &live, &mut on_spared).await?;
        warn_of_dispatches(session, &live).await?;
        let preconditions =
            Some(Preconditions { uid: live.uid(), resource_version: live.resource_version() });
        let params = DeleteParams { preconditions, ..DeleteParams::background() };
        let request =
            session::requests::<Job>(Some(namespace)).delete(&name, &params).map_err(session::Error::from)?;
        match session.send::<IgnoredAny>(request).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            result => return Ok(result.map(drop)?),
        }
    }
    Err(Error::rejected(&name, Objection::Contended))
}

/// Takes a periodic Job's unfinished runs out of its ownership, or Kubernetes would delete them with it.
/// A dispatch has no owner to begin with.
async fn spare_runs(session: &Session, parent: &Job, on_spared: &mut impl FnMut(&str)) -> Result<(), Error> {
    if parent.spec.periodic.is_none() {
        return Ok(());
    }
    let uid = parent.uid().unwrap_or_default();
    let disown = |run: &RawJob| {
        let mut wanted = run.clone();
        if let Some(owners) = wanted.0["metadata"]["ownerReferences"].as_array_mut() {
            owners.retain(|owner| owner["uid"] != uid);
        }
        Ok(wanted)
    };
    for run in session.list::<Job>(Some(session.namespace()), &ListParams::default()).await? {
        let is_own = Owner::of(&run.metadata).is_some_and(|owner| *owner.uid == uid);
        let has_finished = run.status.as_ref().is_some_and(|status| status.result.is_some());
        if is_own && !has_finished && run.metadata.deletion_timestamp.is_none() {
            let name = run.name_any();
            RawJob::change(session, session.namespace(), &name, Mode::Write, disown).await?;
            on_spared(&name);
        }
    }
    Ok(())
}

/// They are Jobs of their own, and may be someone else's work, so they are not deleted.
async fn warn_of_dispatches(session: &Session, parent: &Job) -> Result<(), Error> {
    if parent.spec.parameterized.is_none() {
        return Ok(());
    }
    let (namespace, selector) = (session.namespace(), format!("spec.dispatch.job={}", parent.name_any()));
    let all = session.list::<Job>(Some(namespace), &ListParams::default().fields(&selector)).await?;
    let has_begun =
        |job: &Job| job.status.as_ref().is_some_and(|own| own.result.is_some() || !own.groups.is_empty());
    let waiting = Vec::from_iter(all.iter().filter(|job| !has_begun(job)).map(Job::name_any));
    if !waiting.is_empty() {
        let names = waiting.join(" ");
        session.warn(format!(
            "unless you purge them too, these dispatches will run once there is such a job again: {names}"
        ));
    }
    Ok(())
}
