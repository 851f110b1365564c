//! `drover job dispatch`: creates one run of a parameterized Job.

use std::path::PathBuf;

use drover_ops::{
    Session,
    job::{self, DispatchOptions},
};
use kube::ResourceExt;

use super::wait::Wait;
use crate::cli::{Error, Exit, input, output};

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
    // A payload reaches its task byte for byte, so it is only checked, and not decoded.
    let payload = payload.map(String::from_utf8).transpose();
    let payload =
        payload.map_err(|_| Error::new("the payload must be UTF-8 text: encode it, with base64 say"))?;
    let options = DispatchOptions {
        meta: args.meta.into_iter().collect(),
        payload,
        idempotency_key: args.idempotency_key,
    };
    let submitted = job::dispatch(session, &args.name, options).await?;
    output::announce(format!("{}: dispatched", submitted.job.name_any()));
    args.wait.follow(session, &[submitted]).await
}
