//! Stores the Jobs that some files give.

use super::{
    Error, Manifest, Submitted, deployment, display_name,
    merge::{RunOptions, merge},
    raw::{Mode, RawJob},
    stored_names,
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

/// Returns the Job before, if there was one, and after.
pub async fn apply(
    session: &Session,
    manifest: &Manifest,
    options: RunOptions,
    mode: Mode,
) -> Result<(Option<RawJob>, RawJob), Error> {
    let (namespace, name) = (manifest.namespace(), manifest.job.metadata.name.as_deref().unwrap_or_default());
    if RawJob::find(session, namespace, name).await?.is_none() {
        match RawJob::create(session, &merge(manifest, None, options), mode).await {
            Err(error) if error.code() == Some(409) && !name.is_empty() => {}
            result => return Ok((None, result?)),
        }
    }
    let edit = |live: &RawJob| Ok(merge(manifest, Some(live), options));
    let (before, after) = RawJob::change(session, namespace, name, mode, edit).await?;
    Ok((Some(before), after))
}

fn differ(before: &RawJob, after: &RawJob) -> bool {
    let parts = ["/spec", "/metadata/labels", "/metadata/annotations"];
    parts.iter().any(|part| before.0.pointer(part) != after.0.pointer(part))
}
