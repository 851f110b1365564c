//! `drover alloc stop`.

use drover_ops::{
    Session,
    alloc::{self, Alloc, StopResult},
};

use super::{FilterFlags, NAMING};
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,
    #[command(flatten)]
    filter: FilterFlags,

    /// Delete the pod at once, which needs no controller
    #[arg(long)]
    no_shutdown_delay: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let selector = args.filter.selector(args.alloc);
    let (Alloc { name, job, node, .. }, result) =
        alloc::stop(session, &selector, args.no_shutdown_delay).await?;
    let node = node.unwrap_or_default();
    let replacement = format!("Drover replaces it for as long as job {job} wants it.");
    output::print(match result {
        StopResult::AlreadyEnded => format!("Allocation {name} has already ended."),
        StopResult::AlreadyGone => format!("Allocation {name} is already gone."),
        StopResult::Requested => format!("Asked the controller to stop allocation {name}. {replacement}"),
        StopResult::Deleted => format!("Stopping allocation {name}. {replacement}"),
        StopResult::DeletedOnDownNode => format!(
            "Allocation {name} stops when node {node} is back. If the node is dead, say so with \
             `drover node down {node}`."
        ),
    })?;
    Ok(Exit::Success)
}
