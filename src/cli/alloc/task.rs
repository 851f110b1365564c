//! `drover alloc restart` and `drover alloc signal`.

use drover_api::Signal;
use drover_ops::{Session, alloc};

use super::{FilterFlags, NAMING};
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Target {
    #[arg(help = NAMING)]
    alloc: String,
    /// The same as --task
    #[arg(id = "TASK", conflicts_with = "task")]
    trailing_task: Option<String>,
    /// The task [default: for a restart, all that run; for a signal, the only main one]
    #[arg(long, value_name = "TASK")]
    task: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(Debug, clap::Args)]
pub struct SignalArgs {
    /// The signal, such as SIGHUP
    #[arg(short, long, value_name = "SIGNAL")]
    signal: Signal,
    #[command(flatten)]
    target: Target,
}

pub async fn restart(target: Target, session: &Session) -> Result<Exit, Error> {
    let (selector, task) = (target.filter.selector(target.alloc), target.task.or(target.trailing_task));
    let (alloc, tasks) = alloc::restart(session, &selector, task.as_deref()).await?;
    output::print(format!(
        "Asked the controller to restart {} in allocation {}.",
        tasks.join(", "),
        alloc.name
    ))?;
    Ok(Exit::Success)
}

pub async fn signal(SignalArgs { signal, target }: SignalArgs, session: &Session) -> Result<Exit, Error> {
    let (selector, task) = (target.filter.selector(target.alloc), target.task.or(target.trailing_task));
    let (alloc, task) = alloc::signal(session, &selector, task.as_deref(), signal).await?;
    output::print(format!("Sent {signal} to {task} in allocation {}.", alloc.name))?;
    Ok(Exit::Success)
}
