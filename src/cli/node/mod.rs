//! `drover node`: Drover's verdict on each node, and an operator's word on it.

mod down;
mod drain;
mod eligibility;
mod status;
pub mod view;
mod wait;

use drover_api::Node;
use serde_json::{Value, json};

use super::{Connect, Error, Exit, Session};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the nodes, or show one with its resources and allocations
    Status(status::Args),
    /// Move Drover's work off a node, and wait until it has left
    Drain(drain::Args),
    /// Say whether a node takes new work
    Eligibility(eligibility::Args),
    /// Vouch that a silent node is dead, so that all of its work is replaced
    Down(down::Args),
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    let session = connect.open_anywhere().await?;
    match command {
        Command::Status(args) => status::run(args, &session).await,
        Command::Drain(args) => drain::run(args, &session).await,
        Command::Eligibility(args) => eligibility::run(args, &session).await,
        Command::Down(args) => down::run(args, &session).await,
    }
}

/// Merges into the spec of a Node that exists: a misspelt name must not make one.
async fn edit(session: &Session, name: &str, spec: Value) -> Result<Node, Error> {
    let node: Node = session.get("", name).await?;
    session.patch("", name, &json!({"metadata": {"uid": node.metadata.uid}, "spec": spec})).await
}
