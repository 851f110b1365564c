//! `drover job scale`: sets one group's count.

use drover_ops::{Session, job};

use super::wait::Wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// May be left out if the Job has only one
    group: Option<String>,

    #[arg(value_parser = clap::value_parser!(u16).range(..=10_000), allow_negative_numbers = true)]
    count: u16,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let submitted = job::scale(session, &args.name, args.group.as_deref(), args.count, None).await?;
    output::announce(format!("{}: count set to {}", args.name, args.count));
    args.wait.follow(session, &[submitted]).await
}
