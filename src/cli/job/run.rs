//! `drover job run`: stores the Jobs in some files, and waits for the outcome.

use drover_ops::job::{self, Applied, RunOptions};

use super::{files::Files, wait::Wait};
use crate::cli::{Connect, Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: RunFlags,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    files: Files,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct RunFlags {
    /// Keep the counts that the Job's groups have now, whatever the file says
    #[arg(long)]
    preserve_counts: bool,
    /// Go on only if the Job has this index, which `job plan` prints; 0 means that it must be new
    #[arg(long, value_name = "INDEX")]
    check_index: Option<u64>,
}

impl From<RunFlags> for RunOptions {
    fn from(flags: RunFlags) -> Self {
        Self { preserve_counts: flags.preserve_counts, check_index: flags.check_index }
    }
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let (manifests, session) = args.files.open(connect).await?;
    let submitted = job::run(&session, manifests, args.flags.into(), announce).await?;
    args.wait.follow(&session, &submitted).await
}

fn announce(name: &str, applied: Applied) {
    let change = match applied {
        Applied::Created => "created",
        Applied::Updated => "updated",
        Applied::Unchanged => "unchanged",
        Applied::Finished => "unchanged, and finished: to run it again, first use `drover job stop --purge`",
    };
    output::announce(format!("{name}: {change}"));
}
