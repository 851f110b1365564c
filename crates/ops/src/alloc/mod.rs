//! Allocations: the pods of Jobs, and the tasks in them.
//!
//! [`find`] turns a name into the allocation that [`status`], [`logs`] and [`exec`] take.

mod exec;
mod find;
mod kubelet;
mod logs;
mod restart;
mod signal;
mod status;
mod stop;
mod summary;
mod usage;

use drover_api::GoDuration;

pub(crate) use self::find::unready_nodes;
pub use self::{
    exec::{ExecOptions, Input, Process, exec},
    find::{AllocPod, Filter, Match, Selector, find, list},
    logs::{Log, LogOptions, logs},
    restart::restart,
    signal::signal,
    status::{Detail, Port, Role, Task, status},
    stop::{StopResult, stop},
    summary::{Alloc, Crash, State},
    usage::Amounts,
};
use crate::session;

/// What a task has written. A log has both streams as `Stdout`.
#[derive(Debug)]
pub enum Output {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error(transparent)]
    Job(#[from] crate::job::Error),
    #[error("pod {0} does not belong to a Drover Job")]
    NotDrovers(String),
    #[error("job {job} has no allocations; see `{command}`")]
    NoAllocations { job: String, command: String },
    #[error("\"{0}\" has no failed allocation")]
    NoneFailed(String),
    #[error("\"{name}\" fits {} allocations; name one: {}", .matches.len(), examples(.matches))]
    Ambiguous { name: String, matches: Vec<String> },
    #[error("allocation {alloc} has no task \"{name}\"; it has {}", .tasks.join(", "))]
    NoTask { alloc: String, name: String, tasks: Vec<String> },
    #[error("allocation {alloc} has several tasks; choose one with --task: {}", .tasks.join(", "))]
    SeveralTasks { alloc: String, tasks: Vec<String> },
    #[error("allocation {0} has ended, so nothing can run in it")]
    Ended(String),
    #[error("that task of allocation {0} is not running")]
    NotRunning(String),
    #[error("allocation {0} is restarting already")]
    Restarting(String),
    #[error(
        "task {task} of allocation {alloc} cannot restart in place: that takes a request for memory, and a resizePolicy \
         of RestartContainer for it; `drover alloc stop` replaces the allocation"
    )]
    CannotRestart { alloc: String, task: String },
    #[error("task {0} is a hook, which runs once and at its own time")]
    Hook(String),
    #[error("cannot signal task {task}: {why}")]
    NotSignalled { task: String, why: String },
    #[error("allocation {0} has no node yet")]
    Unplaced(String),
    #[error("node {node} is Down, so allocation {alloc} cannot be reached")]
    NodeDown { node: String, alloc: String },
    #[error("node {node} did not answer within {limit}, and may be dead")]
    NodeSilent { node: String, limit: GoDuration },
    #[error("the API server cannot get an answer from node {node}: {cause}")]
    NodeUnreachable { node: String, cause: session::Error },
    #[error("the log from node {node} broke off: {cause}")]
    LogBroken { node: String, cause: std::io::Error },
    #[error("the connection to node {0} closed before the command ended")]
    Disconnected(String),
    #[error("cannot run the command: {0}")]
    NotStarted(String),
    #[error("no one is reading the task's output")]
    OutputClosed,
    #[error("metrics.k8s.io gave no figures, and you may not get nodes/proxy")]
    UsageForbidden,
    #[error("node {node} gave no figures: {cause}")]
    UsageRefused { node: String, cause: session::Error },
    #[error("the node has not measured it yet")]
    Unmeasured,
}

fn examples(names: &[String]) -> String {
    const SHOWN: usize = 3;
    if names.len() > SHOWN { format!("{}, ...", names[..SHOWN].join(", ")) } else { names.join(", ") }
}
