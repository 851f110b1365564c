//! Asks the controller for a run of a periodic Job, outside its schedule.

use std::time::Duration;

use drover_api::{Job, labels};
use drover_core::object::{Key, names};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Error, Objection, Submitted, goal::Goal, raw::RawJob};
use crate::Session;

const POLL: Duration = Duration::from_millis(200);
/// Covers a change of leader.
const POLLS: u32 = 100;

/// Returns the run, once the controller has made it.
pub async fn force(session: &Session, name: &str) -> Result<Submitted, Error> {
    let mut time = Timestamp::UNIX_EPOCH;
    let ask = |job: &Job, wanted: &mut RawJob| {
        time = launch_time(job, session.now())?;
        wanted.annotate(labels::LAUNCH, Some(time.to_string()));
        Ok(())
    };
    let parent = RawJob::edit(session, name, ask).await?;
    let run = names::run(&Key::of(&parent.metadata), time);
    for _ in 0..POLLS {
        if let Some(job) = session.find(session.namespace(), &run.name).await? {
            return Ok(Submitted { job, goal: Goal::Finish });
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::rejected(name, Objection::NotLaunched))
}

/// A run is named for its second, so each needs a later one than the last.
fn launch_time(job: &Job, now: Timestamp) -> Result<Timestamp, Objection> {
    if job.spec.periodic.is_none() {
        return Err(Objection::NotPeriodic);
    }
    if job.spec.suspend {
        return Err(Objection::Stopped);
    }
    let last = job.status.as_ref().and_then(|status| Some(status.schedule.as_ref()?.last.as_ref()?.0));
    let asked = job.annotations().get(labels::LAUNCH).and_then(|time| time.parse().ok());
    let after = last.max(asked).and_then(|time| time.checked_add(SignedDuration::from_secs(1)).ok());
    let earliest = after.max(job.creation_timestamp().map(|time| time.0)).map_or(now, |time| time.max(now));
    Ok(Timestamp::from_second(earliest.as_second()).unwrap_or(now))
}
