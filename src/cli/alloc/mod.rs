//! `drover alloc`: one pod of a Job, and the tasks in it.

mod exec;
mod logs;
pub mod status;
mod stop;
mod task;
mod terminal;

use drover_ops::{
    Session,
    alloc::{self, AllocPod, Filter, Match, Selector},
};

use super::{Connect, Error, Exit, output};

const NAMING: &str = "A pod's name, the start of an allocation's id, JOB.GROUP[INDEX], or a Job's name";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the allocations, or show one with its tasks and what they use
    Status(status::Args),
    /// Print a task's log
    Logs(logs::Args),
    /// Run a command in a task
    Exec(exec::Args),
    /// Restart an allocation's tasks, keeping its node, its ports and its directories
    Restart(task::Target),
    /// Send a signal to a task
    Signal(task::SignalArgs),
    /// Stop an allocation, so that a new one takes its place
    Stop(stop::Args),
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    match command {
        Command::Status(args) => status::run(args, connect).await,
        Command::Logs(args) => logs::run(args, &connect.open().await?).await,
        Command::Exec(args) => exec::run(args, &connect.open().await?).await,
        Command::Restart(target) => task::restart(target, &connect.open().await?).await,
        Command::Signal(args) => task::signal(args, &connect.open().await?).await,
        Command::Stop(args) => stop::run(args, &connect.open().await?).await,
    }
}

#[derive(Debug, Default, clap::Args)]
pub struct FilterFlags {
    /// Read the name only as a Job's
    #[arg(long, requires = "alloc")]
    job: bool,

    /// Consider only this group's allocations
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,

    /// Consider only failed allocations, and of several take the last
    #[arg(long)]
    failed: bool,
}

impl FilterFlags {
    fn filter(self) -> Filter {
        Filter { group: self.group, failed: self.failed }
    }

    fn selector(self, name: String) -> Selector {
        Selector { name, job_only: self.job, filter: self.filter() }
    }
}

/// Finds the allocation, and says which it is if the name fits several.
async fn find(session: &Session, selector: Selector, task: Option<&str>) -> Result<AllocPod, Error> {
    let Match { found, among, hides_failure } = alloc::find(session, &selector, task).await?;
    if among > 1 {
        let name = selector.name;
        let hint = if hides_failure { " With --failed, the last that failed is used." } else { "" };
        output::note(format!("Using {}, one of the {among} allocations of {name}.{hint}", found.alloc.name));
    }
    Ok(found)
}
