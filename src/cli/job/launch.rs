//! `drover job start` and `drover job periodic force`.

use drover_ops::{Session, job};
use kube::ResourceExt;

use super::wait::Wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    #[command(flatten)]
    wait: Wait,
}

#[derive(Debug, clap::Subcommand)]
pub enum Periodic {
    /// Start one run now, whatever the schedule says
    #[command(after_help = super::wait::EXIT_CODES)]
    Force(Args),
}

pub async fn start(args: Args, session: &Session) -> Result<Exit, Error> {
    let submitted = job::start(session, &args.name).await?;
    output::announce(format!("{}: starting", args.name));
    args.wait.follow(session, &[submitted]).await
}

pub async fn force(args: Args, session: &Session) -> Result<Exit, Error> {
    let submitted = job::force(session, &args.name).await?;
    output::announce(format!("{}: launched {}", args.name, submitted.job.name_any()));
    args.wait.follow(session, &[submitted]).await
}
