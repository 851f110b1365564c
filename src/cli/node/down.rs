//! `drover node down`.

use drover_api::GoDuration;
use drover_ops::{
    Session,
    node::{self, Goal},
};

use super::wait;
use crate::cli::{
    Error, Exit,
    output::{self, Page},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's name
    node: String,

    /// Take your word back
    #[arg(long, conflicts_with_all = ["detach", "timeout"])]
    disable: bool,

    /// Do not wait for the outcome
    #[arg(long, conflicts_with = "timeout")]
    detach: bool,

    /// Stop waiting after this long; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: GoDuration,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let name = &args.node;
    if args.disable {
        node::cancel_down(session, name).await?;
        output::print(format!(
            "Node {name} is no longer forced down. If it is Down, it stays so until it is heard."
        ))?;
        return Ok(Exit::Success);
    }
    node::down(session, name).await?;
    output::announce(Page::from_iter([
        format!("Set forceDown on node {name}."),
        "It is Down as soon as a heartbeat is overdue, and its at-most-one instances start elsewhere."
            .to_owned(),
        "This lapses at its next heartbeat: Drover then clears forceDown, and the node is Ready.".to_owned(),
    ]));
    if args.detach {
        return Ok(Exit::Success);
    }
    wait::follow(session, name, Goal::Down, args.timeout.0).await
}
