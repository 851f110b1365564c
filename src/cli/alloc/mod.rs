//! `drover alloc`: one pod of a Job, and the tasks in it.

mod exec;
pub mod find;
#[cfg(test)]
pub mod fixtures;
mod kubelet;
mod logs;
mod status;
mod stop;
mod terminal;
mod usage;
pub mod view;

use super::{Connect, Error, Exit};

const NAMING: &str = "A pod's name, the start of an allocation's id, JOB.GROUP[INDEX], or a Job's name";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the allocations, or show one with its tasks and what they use
    Status(status::Args),
    /// Print a task's log
    Logs(logs::Args),
    /// Run a command in a task
    Exec(exec::Args),
    /// Stop an allocation, so that a new one takes its place
    Stop(stop::Args),
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    match command {
        Command::Status(args) => status::run(args, connect).await,
        Command::Logs(args) => logs::run(args, &connect.open().await?).await,
        Command::Exec(args) => exec::run(args, &connect.open().await?).await,
        Command::Stop(args) => stop::run(args, &connect.open().await?).await,
    }
}
