//! Turns this process into one of the task's.

use std::{
    convert::Infallible,
    env,
    ffi::OsString,
    fs::{self, Permissions},
    os::unix::{
        fs::{PermissionsExt, chroot},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result, anyhow};
use drover_api::{Driver, sidecar::paths};
use rustix::{
    process::{Gid, Uid},
    thread::{set_thread_gid, set_thread_groups, set_thread_uid},
};

use super::users::Account;
use crate::{
    expand::{self, Variables},
    task_directory::{Settings, TaskDirectory},
};

const EXECUTABLE: u32 = 0o555;

/// For `RawExec`, the container's working directory is only a path. It means the same path under the node's root.
pub fn become_task(settings: &Settings, command: Vec<OsString>) -> Result<Infallible> {
    let rendered = TaskDirectory::own().variables()?;
    if settings.task.driver == Some(Driver::RawExec) {
        let directory = env::current_dir()?;
        chroot(paths::NODE).context("cannot move into the node's root")?;
        env::set_current_dir(&directory).with_context(|| format!("cannot enter {}", directory.display()))?;
    }
    let mut words = command.into_iter().map(|word| filled(word, &rendered));
    let program = words.next().context("there is no command")?;
    let own = settings.task.driver.and_then(|_| own_program(&program));
    let mut process = Command::new(own.unwrap_or(program.clone().into()));
    process.args(words).envs(env::vars_os().map(|(name, value)| (name, filled(value, &rendered))));
    if let Some(user) = &settings.task.user {
        let account = Account::find(user)?;
        // The runtime has set it for root, unless the job has.
        if env::var_os("HOME").is_none_or(|home| home == "/root" || home == "/") {
            process.env("HOME", &account.home);
        }
        switch_to(&account).with_context(|| format!("cannot become the user {user}"))?;
    }
    let error = process.envs(rendered).exec();
    Err(anyhow!(error).context(format!("cannot run {}", program.display())))
}

fn filled(word: OsString, variables: &Variables) -> OsString {
    word.to_str().map(|text| expand::remaining(text, variables).into()).unwrap_or(word)
}

/// As in Nomad, what is in the task's own directories comes before the node's programs, and is made executable.
fn own_program(name: &OsString) -> Option<PathBuf> {
    let own = ["NOMAD_TASK_DIR", "NOMAD_ALLOC_DIR"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let directories: Vec<_> =
        own.chain(env::current_dir().ok().filter(|start| start.parent().is_some())).collect();
    let mut paths = directories.iter().map(|directory| (directory, directory.join(name)));
    let (_, path) = paths.find(|(directory, path)| path.starts_with(directory) && path.is_file())?;
    let mode = path.metadata().ok()?.permissions().mode();
    if mode & EXECUTABLE != EXECUTABLE {
        // If that is refused and it matters, the start fails and says so.
        let _ = fs::set_permissions(&path, Permissions::from_mode(mode | EXECUTABLE));
    }
    Some(path)
}

/// This process has one thread, so what that does holds for all of it.
fn switch_to(account: &Account) -> Result<()> {
    set_thread_groups(&account.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    set_thread_gid(Gid::from_raw(account.gid))?;
    Ok(set_thread_uid(Uid::from_raw(account.uid))?)
}
