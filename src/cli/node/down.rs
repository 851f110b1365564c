//! `drover node down`.

use drover_api::{GoDuration, Node};
use kube::ResourceExt;
use serde_json::json;

use super::wait::{self, Step};
use crate::cli::{
    Error, Exit, Session,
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
    super::edit(session, name, json!({"forceDown": (!args.disable).then_some(true)})).await?;
    if args.disable {
        output::print(format!(
            "Node {name} is no longer forced down. If it is Down, it stays so until it is heard."
        ))?;
        return Ok(Exit::Success);
    }
    // The exit code has to tell the outcome, even if no one reads on.
    let _ = output::print(Page::from_iter([
        format!("Set forceDown on node {name}."),
        "It is Down as soon as a heartbeat is overdue, and its at-most-one instances start elsewhere."
            .to_owned(),
        "This lapses at its next heartbeat: Drover then clears forceDown, and the node is Ready.".to_owned(),
    ]));
    if args.detach {
        return Ok(Exit::Success);
    }
    wait::follow(session, name, args.timeout.0, async |node, _| Ok(judge(node))).await
}

fn judge(node: &Node) -> Step {
    let name = node.name_any();
    if !node.spec.force_down {
        Step::Failed(format!(
            "forceDown has lapsed: node {name} renewed its lease, or someone cleared the field."
        ))
    } else if node.status.as_ref().is_some_and(|it| it.confirmed_dead) {
        Step::Succeeded(format!("Node {name} is Down, and confirmed dead."))
    } else {
        Step::Waiting(
            format!("Waiting for the next heartbeat of node {name}, or for it to be overdue.").into(),
        )
    }
}
