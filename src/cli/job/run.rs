//! `drover job run`: stores the Jobs in some files, and waits for the outcome.

use drover_api::Job;

use super::{
    deployment,
    follow::Wait,
    manifest::Manifest,
    merge::{self, merge},
    names,
    source::Files,
    stored::{Mode, Stored},
};
use crate::cli::{Connect, Error, Exit, Session, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: merge::Options,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    files: Files,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let (manifests, session) = args.files.open(connect).await?;
    // So that a Job that would be refused does not leave the others half applied.
    for manifest in manifests.iter().filter(|_| manifests.len() > 1) {
        apply(&session, manifest, args.options, Mode::DryRun).await?;
    }
    let mut awaited = Vec::new();
    for manifest in &manifests {
        let (before, after) = apply(&session, manifest, args.options, Mode::Write).await?;
        let job = after.job()?;
        // A reader that has left is no reason to leave the other Jobs out.
        let _ = output::print(format!("{}: {}", names::shown(&job), describe(before.as_ref(), &after, &job)));
        let goal = deployment::goal(&job);
        awaited.push((job, goal));
    }
    args.wait.follow(&session, awaited).await
}

/// Returns the Job before, if there was one, and after.
pub async fn apply(
    session: &Session,
    manifest: &Manifest,
    options: merge::Options,
    mode: Mode,
) -> Result<(Option<Stored>, Stored), Error> {
    let (namespace, name) = (manifest.namespace(), manifest.job.metadata.name.as_deref().unwrap_or_default());
    if Stored::find(session, namespace, name).await?.is_none() {
        match Stored::create(session, &merge(manifest, None, options), mode).await {
            Err(error) if error.code() == Some(409) && !name.is_empty() => {}
            result => return Ok((None, result?)),
        }
    }
    let edit = |live: &Stored| Ok(merge(manifest, Some(live), options));
    let (before, after) = Stored::change(session, (namespace, name), mode, edit).await?;
    Ok((Some(before), after))
}

fn describe(before: Option<&Stored>, after: &Stored, job: &Job) -> &'static str {
    let is_same = |before: &Stored| {
        ["/spec", "/metadata/labels", "/metadata/annotations"]
            .iter()
            .all(|it| before.0.pointer(it) == after.0.pointer(it))
    };
    match before {
        None => "created",
        Some(before) if !is_same(before) => "updated",
        Some(_) if job.status.as_ref().is_some_and(|it| it.result.is_some()) => {
            "unchanged, and finished: to run it again, first use `drover job stop --purge`"
        }
        Some(_) => "unchanged",
    }
}
