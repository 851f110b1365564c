//! `drover job restart`: asks the controller to replace a Job's pods. It goes on if the command is left.

use drover_ops::{Session, job};

use super::wait::Wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Restart only this group; may be repeated
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,

    /// Call off a restart that is under way, and keep the pods that it has not replaced
    #[arg(long)]
    cancel: bool,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let (submitted, change) = if args.cancel {
        (job::cancel_restart(session, &args.name, &args.groups).await?, "called off")
    } else {
        (job::restart(session, &args.name, &args.groups).await?, "requested")
    };
    output::announce(format!("{}: restart {change}", args.name));
    args.wait.follow(session, &[submitted]).await
}
