//! Stays as a task's parent: passes signals on, kills it when its time is up, and runs it at the moment of its hook.

use std::{
    ffi::OsString,
    process::{Command, ExitCode},
    thread::{self, sleep},
};

use anyhow::{Context, Result};
use drover_api::{
    Hook, Signal,
    sidecar::{RestartPolicy, paths},
};
use rustix::process::{Pid, WaitOptions, kill_process, wait};
use signal_hook::{
    consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH},
    iterator::Signals,
};

use super::{POLL, announce, await_own_files, pid_of, progress, send};
use crate::{order::Run, task_directory::Settings, uptime::uptime};

/// An image's `STOPSIGNAL` is one of these. Any other signal is sent to the task itself.
const STOP_SIGNALS: [i32; 5] = [SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGWINCH];
/// A shell's way to say that a process died of a signal.
const SIGNALLED: i32 = 128;

pub fn run(settings: &Settings, command: Vec<OsString>) -> Result<ExitCode> {
    let (launch, hook) = (&settings.launch, settings.task.hook);
    let mut signals = Signals::new(STOP_SIGNALS.into_iter().chain([SIGHUP, SIGUSR2, SIGCONT, SIGCHLD]))?;
    let mut is_told_to_stop = || signals.pending().any(|signal| STOP_SIGNALS.contains(&signal));
    if hook == Some(Hook::Poststart) {
        while !progress::have_started(launch) {
            if is_told_to_stop() {
                return Ok(ExitCode::SUCCESS);
            }
            sleep(POLL);
        }
    } else if hook == Some(Hook::Poststop) {
        match launch.restart_policy {
            RestartPolicy::Always => until_told_to_stop(&mut signals),
            _ => {
                while !is_told_to_stop() && !progress::have_finished(launch) {
                    sleep(POLL);
                }
            }
        }
        while progress::is_any_running(launch) {
            sleep(POLL);
        }
        // The pod may be told to stop a second time, and that is what this task is for.
        signals.pending().for_each(drop);
    }

    await_own_files(settings)?;
    let started = uptime();
    let child =
        Command::new(paths::PROGRAM).arg("enter").args(command).spawn().context("cannot start the task")?;
    let task = pid_of(child.id())?;
    announce(settings, Run { pid: child.id(), started })?;
    let (code, was_stopped) = until_it_ends(settings, task, &mut signals);
    progress::note_end(&settings.task.name, code == 0 && !was_stopped)?;
    // The kubelet would run it again.
    if hook == Some(Hook::Poststart)
        && launch.restart_policy == RestartPolicy::Always
        && code == 0
        && !was_stopped
    {
        until_told_to_stop(&mut signals);
    }
    Ok(u8::try_from(code).unwrap_or(u8::MAX).into())
}

fn until_told_to_stop(signals: &mut Signals) {
    signals.forever().find(|signal| STOP_SIGNALS.contains(signal));
}

/// Returns the task's exit code, and whether it was told to stop.
fn until_it_ends(settings: &Settings, task: Pid, signals: &mut Signals) -> (i32, bool) {
    let mut was_stopped = false;
    loop {
        // As a container's first process, it inherits the task's orphans too.
        while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
            if ended == task {
                let signalled = || status.terminating_signal().map(|signal| SIGNALLED + signal);
                return (status.exit_status().or_else(signalled).unwrap_or(1), was_stopped);
            }
        }
        for number in signals.wait().filter(|&number| number != SIGCHLD) {
            let is_stop = STOP_SIGNALS.contains(&number);
            // A task that has just ended takes no signal, and its end is seen above.
            match settings.task.kill_signal.filter(|_| is_stop) {
                Some(signal) => drop(send(signal, task)),
                None => drop(
                    rustix::process::Signal::from_named_raw(number).map(|signal| kill_process(task, signal)),
                ),
            }
            if let Some(timeout) = settings.task.kill_timeout.filter(|_| is_stop && !was_stopped) {
                thread::spawn(move || {
                    sleep(timeout.0);
                    send(Signal::KILL, task)
                });
            }
            was_stopped |= is_stop;
        }
    }
}
