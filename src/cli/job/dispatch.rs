//! `drover job dispatch`: creates one run of a parameterized Job.

use std::path::PathBuf;

use drover_api::{Dispatch, Job, JobSpec, build};
use drover_core::job::check_dispatch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde_json::json;

use super::{
    follow::Wait,
    names,
    stored::{Mode, Stored},
    verdict::Goal,
};
use crate::cli::{Error, Exit, Session, input, output};

/// The API server keeps 58 characters of a prefix, and the suffix should be among them.
const LONGEST_STEM: usize = 48;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// A file with the payload, which must be text; `-` is standard input
    #[arg(value_name = "PAYLOAD")]
    payload: Option<PathBuf>,

    /// A value for one of the Job's meta keys; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    meta: Vec<(String, String)>,

    /// Of the dispatches that share this key, only one runs
    #[arg(long, visible_alias = "idempotency-token", value_name = "KEY")]
    idempotency_key: Option<String>,

    #[command(flatten)]
    wait: Wait,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("must be KEY=VALUE")
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let payload = args.payload.as_deref().map(input::read).transpose()?;
    let payload = payload.map(String::from_utf8).transpose();
    let payload =
        payload.map_err(|_| Error::new("the payload must be UTF-8 text: encode it, with base64 say"))?;
    let parent = names::get(session, &args.name).await?;
    let meta = args.meta.into_iter().collect();
    let dispatch =
        build!(Dispatch { job: parent.name_any(), meta, payload, idempotency_key: args.idempotency_key });
    let wanted = Stored(json!(new_run(&parent, dispatch).map_err(Error::new)?));
    let job = Stored::create(session, &wanted, Mode::Write).await?.job()?;
    let _ = output::print(format!("{}: dispatched", job.name_any()));
    args.wait.follow(session, vec![(job, Goal::Finish)]).await
}

/// A dispatch that the controller would only stall is refused here, so that it leaves nothing behind.
fn new_run(parent: &Job, dispatch: Dispatch) -> Result<Job, String> {
    let name = names::shown(parent);
    let parameters = parent.spec.parameterized.as_ref().ok_or(format!("job {name} is not parameterized"))?;
    if parent.spec.suspend {
        return Err(format!("job {name} is stopped: run its file first"));
    }
    check_dispatch(parameters, &dispatch)
        .map_err(|(_, problem)| format!("cannot dispatch job {name}: {problem}"))?;
    let stem = dispatch.job[..dispatch.job.floor_char_boundary(LONGEST_STEM)].trim_end_matches('.');
    let generate_name = Some(format!("{stem}-dispatch-"));
    let metadata = ObjectMeta { generate_name, namespace: parent.namespace(), ..ObjectMeta::default() };
    let spec = build!(JobSpec { type_: parent.spec.type_, dispatch: Some(dispatch), ..JobSpec::default() });
    Ok(Job { metadata, spec, status: None })
}
