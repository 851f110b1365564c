//! Stores the Jobs that some files give.

use drover_api::Job;

use super::{
    Error, Manifest, Objection, Submitted, deployment, display_name,
    merge::{RunOptions, merge, modify_index},
    raw::{Mode, RawJob},
    stop, stored_names,
    submission::{LARGEST_SUBMISSION, Submission},
};
use crate::Session;

/// What running its file has done to a Job.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Applied {
    Created,
    Updated,
    Unchanged,
    /// It is unchanged, and a batch Job that has finished, so it does not run again.
    Finished,
}

/// Creates or updates each Job, in the namespace that its manifest has been given. `on_applied` is told of
/// each by name as it is stored, since a later one may still fail.
pub async fn run(
    session: &Session,
    mut manifests: Vec<Manifest>,
    options: RunOptions,
    mut on_applied: impl FnMut(&str, Applied),
) -> Result<Vec<Submitted>, Error> {
    stored_names::assign(session, &mut manifests).await?;
    // A Job that would be refused must not leave the others half applied.
    if manifests.len() > 1 {
        for manifest in &manifests {
            apply(session, manifest, options, Mode::DryRun).await?;
        }
    }
    let mut submitted = Vec::new();
    for manifest in &manifests {
        let (before, after) = apply(session, manifest, options, Mode::Write).await?;
        let job = after.job()?;
        let applied = match before {
            None => Applied::Created,
            Some(before) if differ(&before, &after) => Applied::Updated,
            Some(_) if job.status.as_ref().is_some_and(|status| status.result.is_some()) => Applied::Finished,
            Some(_) => Applied::Unchanged,
        };
        on_applied(&display_name(&job), applied);
        submitted.push(Submitted { goal: deployment::goal(&job), job });
    }
    Ok(submitted)
}

/// Runs one job as Nomad's API does: a batch job that had finished and was stopped runs again.
pub async fn resubmit(session: &Session, manifest: Manifest, options: RunOptions) -> Result<Job, Error> {
    let id = display_name(&manifest.job);
    if manifest.job.spec.type_.is_batch()
        && !manifest.job.spec.suspend
        && options.check_index.is_none()
        && let Some(Submitted { job: old, .. }) = stop::find_stopped(session, &id).await?
        && old.status.as_ref().is_some_and(|status| status.completed + status.failed > 0)
    {
        // Nothing is deleted for a job that would be refused.
        let mut trial = vec![manifest.clone()];
        stored_names::assign(session, &mut trial).await?;
        for manifest in &trial {
            apply(session, manifest, options, Mode::DryRun).await?;
        }
        stop::purge(session, &old, |_| {}).await?;
    }
    let stored = run(session, vec![manifest], options, |_, _| {}).await?.pop();
    stored.map(|stored| stored.job).ok_or_else(|| Error::rejected(&id, Objection::Contended))
}

/// Returns the Job before, if there was one, and after.
pub async fn apply(
    session: &Session,
    manifest: &Manifest,
    options: RunOptions,
    mode: Mode,
) -> Result<(Option<RawJob>, RawJob), Error> {
    let (namespace, name) = (manifest.namespace(), manifest.job.metadata.name.as_deref().unwrap_or_default());
    let is_too_large = |own: &Submission| own.encode(&manifest.job.spec).len() > LARGEST_SUBMISSION;
    if manifest.submission.as_ref().is_some_and(is_too_large) {
        return Err(Error::SubmissionTooLarge(display_name(&manifest.job)));
    }
    let check = |found: Option<u64>| match options.check_index {
        Some(expected) if expected != found.unwrap_or(0) => Err(Error::IndexConflict { expected, found }),
        _ => Ok(()),
    };
    if RawJob::find(session, namespace, name).await?.is_none() {
        check(None)?;
        match RawJob::create(session, &merge(manifest, None, options), mode).await {
            Err(error) if error.code() == Some(409) && !name.is_empty() => {}
            result => return Ok((None, result?)),
        }
    }
    let edit = |live: &RawJob| {
        if options.check_index.is_some() {
            check(Some(modify_index(&live.job()?)))?;
        }
        Ok(merge(manifest, Some(live), options))
    };
    let (before, after) = RawJob::change(session, namespace, name, mode, edit).await?;
    Ok((Some(before), after))
}

fn differ(before: &RawJob, after: &RawJob) -> bool {
    let parts = ["/spec", "/metadata/labels", "/metadata/annotations"];
    parts.iter().any(|part| before.0.pointer(part) != after.0.pointer(part))
}
