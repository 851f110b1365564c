//! Waits beside a task, and carries out the sidecar's orders. The pod's containers do not share their processes, so
//! only something in the task's own container can signal it, or run a script where it runs.

use std::{
    fs::{self, Permissions},
    io::{self, BufReader, Read},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
        process::CommandExt,
    },
    process::{Command, Stdio},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use drover_api::{Signal, sidecar::paths};
use rustix::process::{Pid, kill_process_group};

use super::{POLL, pid_of, progress, send};
use crate::{
    expand,
    order::{Order, Reply, Run},
    task_directory::{Settings, TaskDirectory},
};

/// Of a failed script's output.
const MOST_QUOTED: u64 = 1024;

pub fn listen(run: Run) -> Result<()> {
    let (directory, task) = (TaskDirectory::own(), pid_of(run.pid)?);
    let settings = directory.settings()?;
    let _running = progress::hold_running(&settings.task.name)?;
    // That of the task's last run is still there.
    let _ = fs::remove_file(directory.socket());
    let socket = UnixListener::bind(directory.socket())?;
    fs::set_permissions(directory.socket(), Permissions::from_mode(0o666))?;
    thread::scope(|scope| {
        for stream in socket.incoming().flatten() {
            let settings = &settings;
            scope.spawn(move || answer(&stream, settings, task, run));
        }
    });
    Ok(())
}

fn answer(stream: &UnixStream, settings: &Settings, task: Pid, run: Run) -> Result<()> {
    let outcome = match serde_json::from_reader(BufReader::new(stream))? {
        Order::Identify => Ok(()),
        Order::Signal(signal) => send(signal, task),
        Order::Stop => send(settings.task.kill_signal.unwrap_or(Signal::TERM), task),
        Order::Run { command, timeout } => run_script(&command, timeout),
    };
    Ok(serde_json::to_writer(
        stream,
        &Reply { run, failure: outcome.err().map(|error| format!("{error:#}")) },
    )?)
}

fn run_script(command: &[String], timeout: Duration) -> Result<()> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let variables = variables.collect();
    let (mut output, writer) = io::pipe()?;
    let mut child = Command::new(paths::PROGRAM)
        .arg("enter")
        .args(command.iter().map(|word| expand::whole(word, &variables)))
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()
        .context("cannot start the script")?;
    // All of it is read, or a talkative script would block.
    let quoted = thread::spawn(move || {
        let mut start = Vec::new();
        let _ = (&mut output).take(MOST_QUOTED).read_to_end(&mut start);
        let _ = io::copy(&mut output, &mut io::sink());
        String::from_utf8_lossy(&start).into_owned()
    });
    let deadline = Instant::now() + timeout;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if Instant::now() >= deadline {
            kill_process_group(pid_of(child.id())?, rustix::process::Signal::KILL)?;
            child.wait()?;
            bail!("the script did not end within {timeout:?}");
        }
        sleep(POLL);
    };
    // Something that the script has started may keep its output open.
    let said = if quoted.is_finished() { quoted.join().unwrap_or_default() } else { String::new() };
    ensure!(status.success(), "the script ended with {status}: {}", said.trim());
    Ok(())
}
