//! How a task with a hook learns that the main tasks have started, or ended.
//!
//! A running task's listener holds a lock on a file of its name, which the kernel lets go however the container ends.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use drover_api::sidecar::{Launch, RestartPolicy, paths};

fn mark(task: &str, what: &str) -> PathBuf {
    Path::new(paths::PROGRESS).join(format!("{task}.{what}"))
}

/// The task counts as running for as long as the file stays open.
pub fn hold_running(task: &str) -> io::Result<File> {
    let file = File::create(mark(task, "running"))?;
    file.lock()?;
    note(task, "started")?;
    Ok(file)
}

/// A task may end before its listener has started.
pub fn note_end(task: &str, has_succeeded: bool) -> io::Result<()> {
    note(task, "started")?;
    if has_succeeded { note(task, "succeeded") } else { Ok(()) }
}

fn note(task: &str, what: &str) -> io::Result<()> {
    fs::write(mark(task, what), "")
}

fn is_running(task: &str) -> bool {
    File::open(mark(task, "running")).is_ok_and(|file| file.try_lock_shared().is_err())
}

pub fn have_started(launch: &Launch) -> bool {
    launch.main_tasks.iter().all(|task| mark(task, "started").exists())
}

pub fn is_any_running(launch: &Launch) -> bool {
    launch.main_tasks.iter().any(|task| is_running(task))
}

/// Whether they have ended, and the kubelet will start none of them again.
pub fn have_finished(launch: &Launch) -> bool {
    launch.main_tasks.iter().all(|task| match launch.restart_policy {
        RestartPolicy::Always => false,
        RestartPolicy::OnFailure => mark(task, "succeeded").exists(),
        RestartPolicy::Never => mark(task, "started").exists() && !is_running(task),
    })
}
