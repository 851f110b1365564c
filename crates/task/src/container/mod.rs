//! What runs in a task's own container: in front of its command, beside it, or from one of the kubelet's hooks.

mod listener;
mod process;
mod progress;
mod supervisor;
mod users;

use std::{
    convert::Infallible,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use drover_api::{Hook, Signal, sidecar::paths};
use rustix::process::{Pid, kill_process, test_kill_process};
use signal_hook::{consts::SIGTERM, iterator::Signals};

pub use self::listener::listen;
use crate::{
    order::Run,
    task_directory::{ImageCommand, Settings, TaskDirectory},
    uptime::{container_start, uptime},
};

/// How often a wait looks again.
const POLL: Duration = Duration::from_millis(50);

/// Starts the task. `arguments` are the container's command and arguments, or only the latter.
pub fn run(arguments: Vec<OsString>) -> Result<ExitCode> {
    let settings = TaskDirectory::own().settings()?;
    let command = whole_command(settings.image.as_ref(), arguments);
    ensure!(!command.is_empty(), "neither the image nor the container names a command");
    if settings.launch.is_supervised {
        return supervisor::run(&settings, command);
    }
    if settings.task.hook == Some(Hook::Poststart) {
        while !progress::have_started(&settings.launch) {
            sleep(POLL);
        }
    }
    await_own_files(&settings)?;
    announce(&settings, Run { pid: std::process::id(), started: uptime() })?;
    match process::become_task(&settings, command)? {}
}

/// Asks the sidecar for these tasks' files, and waits until they are written.
pub fn await_files(tasks: &[TaskDirectory]) -> Result<()> {
    for task in tasks {
        fs::write(task.request_mark(), "").context("cannot ask for the task's files")?;
    }
    // As a container's first process, it could not otherwise be stopped.
    let mut signals = Signals::new([SIGTERM])?;
    while !tasks.iter().all(|task| task.files_mark().exists()) {
        ensure!(signals.pending().next().is_none(), "it was stopped while it waited for its files");
        sleep(POLL);
    }
    Ok(())
}

fn await_own_files(settings: &Settings) -> Result<()> {
    let asks = settings.launch.asks_for_files && settings.task.hook.is_some();
    if asks { await_files(&[TaskDirectory::own()]) } else { Ok(()) }
}

/// Runs a command as the task runs: as its user, with its variables, and under its root.
pub fn enter(command: Vec<OsString>) -> Result<Infallible> {
    process::become_task(&TaskDirectory::own().settings()?, command)
}

/// For a `postStart` hook, which must return. The process that it leaves behind lives as long as the container.
pub fn attend() -> Result<()> {
    announce(&TaskDirectory::own().settings()?, Run { pid: 1, started: container_start()? })
}

/// For a `preStop` hook. Once it returns, the kubelet sends the image's own signal.
pub fn stop() -> Result<()> {
    let (settings, task) = (TaskDirectory::own().settings()?, task_pid()?);
    send(settings.task.kill_signal.unwrap_or(Signal::TERM), task)?;
    while test_kill_process(task).is_ok() {
        sleep(POLL);
    }
    Ok(())
}

pub fn signal(signal: Signal) -> Result<()> {
    let task = task_pid()?;
    ensure!(signal.can_be_caught() || task != Pid::INIT, "{signal} cannot reach a container's first process");
    send(signal, task)
}

/// As Kubernetes has it: arguments take the place of the image's `Cmd`.
fn whole_command(image: Option<&ImageCommand>, arguments: Vec<OsString>) -> Vec<OsString> {
    let Some(ImageCommand { entrypoint, cmd }) = image else { return arguments };
    let defaults = cmd.iter().flatten().filter(|_| arguments.is_empty());
    let from_image: Vec<_> = entrypoint.iter().flatten().chain(defaults).map(OsString::from).collect();
    [from_image, arguments].concat()
}

/// Says which process the task is, and starts its listener.
fn announce(settings: &Settings, run: Run) -> Result<()> {
    fs::write(TaskDirectory::own().pid_file(), run.pid.to_string())
        .context("cannot note the task's process")?;
    if settings.launch.has_listener {
        let mut listener = Command::new(paths::PROGRAM);
        // A hook lasts for as long as its output is open.
        listener.args(["listen", &serde_json::to_string(&run)?]);
        listener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        listener.process_group(0).spawn().context("cannot start the task's listener")?;
    }
    Ok(())
}

fn task_pid() -> Result<Pid> {
    let Ok(number) = fs::read_to_string(TaskDirectory::own().pid_file()) else { return Ok(Pid::INIT) };
    pid_of(number.parse()?)
}

fn pid_of(number: u32) -> Result<Pid> {
    Pid::from_raw(number.try_into()?).context("0 is no process")
}

fn send(signal: Signal, task: Pid) -> Result<()> {
    let number =
        rustix::process::Signal::from_named_raw(signal.number()).context("this system lacks that signal")?;
    kill_process(task, number).with_context(|| format!("cannot send {signal}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_replace_the_images_cmd_and_never_its_entrypoint() {
        let image = ImageCommand { entrypoint: Some(vec!["pantry".into()]), cmd: Some(vec!["serve".into()]) };
        assert_eq!(whole_command(Some(&image), vec![]), ["pantry", "serve"]);
        assert_eq!(whole_command(Some(&image), vec!["shelf".into()]), ["pantry", "shelf"]);
        assert_eq!(whole_command(None, vec!["sh".into()]), ["sh"]);
    }
}
