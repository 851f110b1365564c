//! Steers a deployment. All but [`restore`] write an annotation, and leave the spec alone.

use drover_api::{DeploymentState, Job, JobSpec, JobStatus, build, labels};
use drover_core::job::parse_revert;
use kube::ResourceExt;
use serde_json::json;

use super::{Error, Objection, Submitted, condition, goal::Goal, history, names, raw::RawJob};
use crate::Session;

/// Promotes the healthy canaries of all groups, so that the update goes on. With a `version`, only that one's.
pub async fn promote(session: &Session, name: &str, version: Option<i64>) -> Result<Submitted, Error> {
    let promote = |job: &Job, wanted: &mut RawJob| {
        expect(job, version)?;
        wanted.annotate(labels::PROMOTE, Some(promotion(job)?.to_string()));
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, promote).await?, goal: Goal::Promote })
}

/// Holds the deployment where it is, or lets it go on.
pub async fn pause(
    session: &Session,
    name: &str,
    version: Option<i64>,
    is_paused: bool,
) -> Result<Submitted, Error> {
    let pause = |job: &Job, wanted: &mut RawJob| {
        let version = under_way(job, version)?;
        wanted.annotate(labels::PAUSE, is_paused.then(|| version.to_string()));
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, pause).await?, goal: Goal::Run(None) })
}

/// Ends the deployment as failed, which reverts it if it has `autoRevert`.
pub async fn fail(session: &Session, name: &str, version: Option<i64>) -> Result<Submitted, Error> {
    let fail = |job: &Job, wanted: &mut RawJob| {
        wanted.annotate(labels::FAIL, Some(under_way(job, version)?.to_string()));
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, fail).await?, goal: Goal::Run(None) })
}

/// Makes a stored version the spec again, as Nomad's revert does. It gets a new number and a deployment.
pub async fn restore(session: &Session, name: &str, to: i64, from: Option<i64>) -> Result<Submitted, Error> {
    let version = history::history(session, name, Some(to)).await?.into_iter().next();
    let (spec, submission) = version
        .and_then(|version| Some((version.stored_spec?, version.submission)))
        .ok_or_else(|| Error::VersionCollected { name: name.to_owned(), version: to })?;
    let restore = |job: &Job, wanted: &mut RawJob| {
        if expect(job, from)? == to && !job.spec.suspend {
            return Err(Objection::AlreadyRuns(to));
        }
        // A version is stored with the counts that it first had, and the Job may have been scaled since.
        let JobSpec { nomad_name, restart_requests, count, .. } = job.spec.clone();
        let mut restored = build!(JobSpec {
            nomad_name,
            restart_requests,
            count: count.or(spec.count),
            suspend: false,
            moves: Default::default(),
            ..spec.clone()
        });
        for group in &mut restored.groups {
            let live = job.spec.groups.iter().find(|live| live.name == group.name);
            group.count = live.map_or(group.count, |live| live.count);
        }
        wanted.0["spec"] = json!(restored);
        wanted.annotate(labels::REVERT, None);
        wanted.annotate(labels::SUBMISSION, submission.as_ref().map(|submission| submission.encode(&spec)));
        Ok(())
    };
    Ok(Submitted { job: RawJob::edit(session, name, restore).await?, goal: Goal::Run(None) })
}

/// The spec's version, which must be the `expected` one if there is one.
fn expect(job: &Job, expected: Option<i64>) -> Result<i64, Objection> {
    let (_, version) = current(job)?;
    if expected.is_some_and(|expected| expected != version) {
        Err(Objection::OtherVersion(version))
    } else {
        Ok(version)
    }
}

fn under_way(job: &Job, expected: Option<i64>) -> Result<i64, Objection> {
    let state = current(job)?.0.deployment.as_ref().map(|deployment| deployment.state);
    let is_open = matches!(state, Some(DeploymentState::Running | DeploymentState::AwaitingPromotion));
    if is_open && !job.spec.suspend { expect(job, expected) } else { Err(Objection::NoDeployment) }
}

/// Runs a stored version in place of the spec's. The spec's own version ends an earlier revert.
pub async fn revert(session: &Session, name: &str, to: i64) -> Result<Submitted, Error> {
    let job = names::get(session, name).await?;
    let mut stored = Vec::new();
    for version in history::versions(session, &job).await? {
        if version.spec.is_some() {
            stored.push(version.version);
        } else if version.version == to {
            return Err(Error::VersionCollected { name: name.to_owned(), version: to });
        }
    }
    let revert = |job: &Job, wanted: &mut RawJob| {
        wanted.annotate(labels::REVERT, reversion(job, to, &stored)?);
        Ok(())
    };
    let job = RawJob::edit(session, name, revert).await?;
    Ok(Submitted { goal: goal(&job), job })
}

/// What a Job that has just been written asks to run. Its revert annotation changes no generation, so only
/// the running version shows that a controller has read it.
pub fn goal(job: &Job) -> Goal {
    match (job.annotations().get(labels::REVERT), current(job)) {
        (None, _) => Goal::Run(None),
        (Some(text), Ok((status, version))) => match parse_revert(text) {
            Some((from, to)) if from == version && history::current_number(status, to) != from => {
                Goal::Run(Some(to))
            }
            _ => Goal::Run(None),
        },
        // Whoever reads the new spec reads the annotation too.
        (Some(_), Err(_)) => Goal::Finish,
    }
}

/// The status and the version that it names, if those are the spec's.
fn current(job: &Job) -> Result<(&JobStatus, i64), Objection> {
    let status =
        job.status.as_ref().filter(|status| Some(status.observed_generation) == job.metadata.generation);
    let status = status.ok_or(Objection::Unobserved)?;
    Ok((status, status.version.ok_or(Objection::NoVersions)?))
}

/// The version to promote. An early word would promote canaries that nobody has looked at.
fn promotion(job: &Job) -> Result<i64, Objection> {
    let (status, version) = current(job)?;
    let state = status.deployment.as_ref().map(|deployment| deployment.state);
    if state == Some(DeploymentState::AwaitingPromotion)
        && status.running_version.is_none()
        && !job.spec.suspend
    {
        return Ok(version);
    }
    Err(Objection::NoCanaries {
        ready: condition(job, "Ready").map(|ready| format!("{}: {}", ready.reason, ready.message)),
    })
}

/// The annotation that makes version `to` run; `None` if that takes none.
fn reversion(job: &Job, to: i64, stored: &[i64]) -> Result<Option<String>, Objection> {
    let (status, from) = current(job)?;
    let state = status.deployment.as_ref().map(|deployment| deployment.state);
    if !stored.contains(&to) {
        return Err(Objection::NoVersionToRevertTo { version: to, stored: stored.to_vec() });
    }
    let to = history::current_number(status, to);
    if job.spec.suspend {
        Err(Objection::Stopped)
    } else if to != from {
        Ok(Some(format!("{from}:{to}")))
    } else if state == Some(DeploymentState::Reverted) {
        Err(Objection::VersionFailed(to))
    } else if status.running_version.is_none() {
        Err(Objection::AlreadyRuns(to))
    } else {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::{job, yaml};

    use super::*;

    fn web(state: &str, more: &str) -> Job {
        let status = format!(
            "{{{more} observedGeneration: 1, version: 3, deployment: {{revision: r, state: {state}}}}}"
        );
        Job { status: Some(yaml(&status)), ..job("web", 1, "{}") }
    }

    #[test]
    fn only_the_healthy_canaries_of_the_present_spec_are_promoted() {
        assert_eq!(promotion(&web("AwaitingPromotion", "")), Ok(3));
        assert!(promotion(&web("Running", "")).is_err());
        assert!(promotion(&web("AwaitingPromotion", "runningVersion: 2,")).is_err());
        let mut edited = web("AwaitingPromotion", "");
        edited.metadata.generation = Some(2);
        assert_eq!(promotion(&edited), Err(Objection::Unobserved));
    }

    #[test]
    fn a_file_that_only_adds_a_revert_is_not_done_until_that_version_runs() {
        let asked = |text: &str, generation| {
            let mut job = web("Successful", "");
            job.annotations_mut().insert(labels::REVERT.to_owned(), text.to_owned());
            job.metadata.generation = Some(generation);
            goal(&job)
        };
        assert_eq!(
            [asked("3:2", 1), asked("2:1", 1), asked("3:2", 2)],
            [Goal::Run(Some(2)), Goal::Run(None), Goal::Finish]
        );
    }

    #[test]
    fn a_revert_names_a_stored_version_and_the_specs_own_ends_it() {
        let revert = |state, more, to| reversion(&web(state, more), to, &[3, 2]);
        assert_eq!(revert("Successful", "", 2), Ok(Some("3:2".to_owned())));
        assert_eq!(revert("Successful", "", 1).unwrap_err().to_string(), "has no version 1; it has 3, 2");
        assert_eq!(revert("Successful", "", 3).unwrap_err().to_string(), "already runs version 3");
        assert_eq!(revert("Successful", "runningVersion: 2,", 3), Ok(None));
        assert!(revert("Reverted", "runningVersion: 2,", 3).is_err());
    }

    #[test]
    fn a_number_whose_spec_was_run_again_stands_for_that_spec() {
        let past =
            |number, revision| format!("{{version: {number}, revision: {revision}, state: Successful}}");
        let history = format!("history: [{}, {}, {}],", past(2, "q"), past(1, "q"), past(0, "r"));
        let revert = |to| reversion(&web("Successful", &history), to, &[3, 2, 1, 0]);
        assert_eq!(revert(1), Ok(Some("3:2".to_owned())));
        assert_eq!(revert(0).unwrap_err().to_string(), "already runs version 3");
    }
}
