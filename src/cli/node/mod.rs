//! `drover node`: look at the nodes, drain them, and declare them dead.

mod down;
mod drain;
mod eligibility;
pub mod status;
mod wait;

use super::{Connect, Error, Exit};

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
