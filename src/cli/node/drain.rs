//! `drover node drain`.

use drover_api::GoDuration;
use drover_ops::{
    Session,
    node::{self, DrainOptions, Goal},
};

use super::wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's name
    node: String,

    /// Start the drain, or follow the one under way [default]
    #[arg(long)]
    enable: bool,

    /// End the drain, so that the node takes work again
    #[arg(long, conflicts_with_all = ["enable", "deadline", "force", "ignore_system", "detach", "timeout"])]
    disable: bool,

    /// Stop what is still there after this long [default: 1h]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<GoDuration>,

    /// Stop everything at once: a deadline of 0
    #[arg(long, conflicts_with = "deadline")]
    force: bool,

    /// Leave the instances of System and SysBatch Jobs running
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_system: Option<bool>,

    /// Do not wait for the outcome
    #[arg(long, conflicts_with = "timeout")]
    detach: bool,

    /// Stop waiting after this long; 0 is no limit [default: 10m more than the deadline]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<GoDuration>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let name = &args.node;
    if args.disable {
        let node = node::cancel_drain(session, name).await?;
        let still = if node.spec.eligible { " It takes new work." } else { " It is still ineligible." };
        return output::print(format!("Node {name} is not draining.{still}")).map(|()| Exit::Success);
    }
    let deadline = if args.force { Some(GoDuration::default()) } else { args.deadline };
    let options = DrainOptions { deadline, ignore_system_jobs: args.ignore_system, meta: None };
    let draining = node::drain(session, name, options).await?;
    output::announce(format!("Draining node {name}, with a deadline of {}.", draining.deadline));
    if args.detach {
        return Ok(Exit::Success);
    }
    let timeout = args.timeout.map_or(draining.longest_wait(), |timeout| timeout.0);
    wait::follow(session, name, Goal::Drained, timeout).await
}
