//! Sends a signal to a task, by running a command in its container.

use drover_api::{Hook, Signal, sidecar::paths};
use tokio::sync::mpsc;

use super::{
    Alloc, Error, Output, Selector,
    exec::{ExecOptions, start},
    find::{Choice, select},
};
use crate::Session;

/// Returns the task's name. That may be left out if the allocation has one main task.
pub async fn signal(
    session: &Session,
    selector: &Selector,
    task: Option<&str>,
    signal: Signal,
) -> Result<(Alloc, String), Error> {
    let found = select(session, selector, Choice::Only).await?.found;
    let task = found.task(task)?;
    if found.hook(task) == Some(Hook::Poststop) {
        return Err(Error::Hook(task.to_owned()));
    }
    let mut mounts =
        found.container(task).into_iter().flat_map(|container| container.volume_mounts.iter().flatten());
    let spec = found.pod.spec.as_ref();
    let is_first_process =
        spec.is_some_and(|spec| spec.host_pid != Some(true) && spec.share_process_namespace != Some(true));
    let failure = |why: &str| Error::NotSignalled { task: task.to_owned(), why: why.to_owned() };
    let has_program = mounts.any(|mount| mount.mount_path == paths::BIN);
    let command = if has_program && (is_first_process || found.is_wrapped(task)) {
        vec![paths::PROGRAM.to_owned(), "signal".to_owned(), signal.to_string()]
    } else if !is_first_process {
        return Err(failure("its pod shares its processes, so nothing tells which is the task's"));
    } else if !signal.can_be_caught() {
        return Err(failure("the kernel withholds that signal from a container's first process"));
    } else {
        vec!["/bin/sh".to_owned(), "-c".to_owned(), format!("kill -{} 1", signal.number())]
    };

    let process = start(session, &found, task, ExecOptions { command, ..ExecOptions::default() }).await?;
    let (sender, mut receiver) = mpsc::channel(1);
    let collect = async {
        let mut said = Vec::new();
        while let Some(Output::Stdout(bytes) | Output::Stderr(bytes)) = receiver.recv().await {
            said.extend(bytes);
        }
        said
    };
    match tokio::join!(process.attach(None, sender), collect) {
        // A signal that ends the task ends its container, and so may end the command that has sent it.
        (Ok(0 | KILLED), _) => Ok((found.alloc.clone(), task.to_owned())),
        (Ok(_), said) => Err(failure(String::from_utf8_lossy(&said).trim())),
        (Err(Error::NotStarted(_)), _) if !has_program => {
            Err(failure("its image has no /bin/sh: list it in the group's `tasks`, and it needs none"))
        }
        (Err(error), _) => Err(error),
    }
}

const KILLED: i64 = 137;
