//! `drover job inspect`: a Job as it is stored.

use drover_ops::{
    Session,
    job::{self, Submission},
};
use kube::ResourceExt;

use crate::cli::{
    Error, Exit,
    output::{self, Format},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Show this version, and not the current one
    #[arg(long, value_name = "NUMBER")]
    version: Option<i64>,

    /// Print the file that was submitted through Nomad's API
    #[arg(long, conflicts_with = "output")]
    hcl: bool,

    /// The form of the manifest
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let stored = job::get(session, &args.name).await?;
    let (mut spec, mut submission) = (stored.spec.clone(), Submission::of(&stored));
    if let Some(number) = args.version {
        let version = job::history(session, &args.name, Some(number)).await?.pop();
        (spec, submission) = version
            .and_then(|version| Some((version.stored_spec?, version.submission)))
            .ok_or(job::Error::VersionCollected { name: args.name.clone(), version: number })?;
    }
    let mut manifest = drover_api::Job { metadata: Default::default(), spec, status: None };
    (manifest.metadata.name, manifest.metadata.namespace) = (Some(stored.name_any()), stored.namespace());
    let text = match (args.hcl, args.output) {
        (true, _) => submission.and_then(|submission| Some(submission.source?.source)).ok_or_else(|| {
            Error::new(format!(
                "job {} has no source: only one that came through Nomad's API keeps it",
                args.name
            ))
        })?,
        (false, Format::Yaml) => drover_jobspec::manifest(&manifest)?,
        (false, Format::Json) => Format::Json.encode(&manifest)?,
    };
    output::write(text.as_bytes()).map(|()| Exit::Success)
}
