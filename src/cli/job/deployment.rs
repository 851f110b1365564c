//! `drover job promote` and `drover job revert`.

use drover_ops::{Session, job};

use super::wait::Wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Promote {
    #[arg(value_name = "JOB")]
    name: String,

    #[command(flatten)]
    wait: Wait,
}

#[derive(Debug, clap::Args)]
pub struct Revert {
    #[arg(value_name = "JOB")]
    name: String,

    /// As `drover job history` lists it. The spec's own version ends an earlier revert
    version: i64,

    #[command(flatten)]
    wait: Wait,
}

pub async fn promote(args: Promote, session: &Session) -> Result<Exit, Error> {
    let submitted = job::promote(session, &args.name, None).await?;
    output::announce(format!("{}: promoted", args.name));
    args.wait.follow(session, &[submitted]).await
}

pub async fn revert(args: Revert, session: &Session) -> Result<Exit, Error> {
    let submitted = job::revert(session, &args.name, args.version).await?;
    output::announce(format!("{}: version {} requested", args.name, args.version));
    args.wait.follow(session, &[submitted]).await
}
