//! Does inside a pod what Nomad's client does for a task, with no rights at the API server.
//!
//! It runs in three places. As the pod's [`sidecar`] it downloads artifacts, writes files and speaks to Vault. In a
//! task's own [`container`] it starts the task, or waits beside it to signal it and run its scripts. And it is the
//! idle container that carries a [`check`].

#![cfg(target_os = "linux")]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod check;
mod container;
mod expand;
mod http;
mod order;
mod sidecar;
mod task_directory;
mod uptime;

use std::{ffi::OsString, process::ExitCode};

use anyhow::{Context, Result, bail};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};

use self::task_directory::TaskDirectory;

pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let command = arguments.next().unwrap_or_default();
    match run(&command.to_string_lossy(), arguments.collect()) {
        Ok(code) => code,
        Err(error) => {
            // The controller shows the last line of a sidecar that has failed.
            eprintln!("drover-task: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let only = || arguments.first().and_then(|word| word.to_str()).context("an argument is missing");
    match command {
        "run" => return container::run(arguments),
        "enter" => match container::enter(arguments)? {},
        "attend" => container::attend()?,
        "listen" => container::listen(serde_json::from_str(only()?)?)?,
        "signal" => container::signal(only()?.parse()?)?,
        "stop" => container::stop()?,
        "prepare" => sidecar::run()?,
        "await-files" => {
            let tasks = arguments.iter().map(|task| TaskDirectory::of(&task.to_string_lossy()));
            container::await_files(&tasks.collect::<Vec<_>>())?;
        }
        "ready" => sidecar::ready()?,
        "check" => check::run(serde_json::from_str(only()?)?)?,
        "idle" => until_terminated()?,
        _ => bail!("this program is not for people: Drover runs it in the pods that need it"),
    }
    Ok(ExitCode::SUCCESS)
}

/// A container's first process ignores the signals that it has no handler for.
fn until_terminated() -> Result<()> {
    Signals::new([SIGTERM, SIGINT])?.forever().next();
    Ok(())
}
