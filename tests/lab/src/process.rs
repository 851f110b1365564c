//! A running program: its signals, its log and what it uses.

use std::{
    fs,
    path::PathBuf,
    process::{Child, ExitStatus},
    sync::Mutex,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::wait::{eventually, secs};

/// A program that the lab started. Dropping it kills the program.
#[must_use = "dropping a process kills it"]
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
}

/// What a process holds at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub threads: usize,
    pub sockets: usize,
    pub rss_bytes: usize,
}

impl Process {
    pub(crate) fn new(child: Child, log: PathBuf) -> Self {
        Self { child: Mutex::new(child), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("cannot ask after a process")
    }

    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// All that processes of this name have printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Sends SIGTERM, and waits for the process to end. Panics if it takes more than 30 s.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait(secs(30)).await
    }

    /// Waits for the process to end. Panics if it takes longer than `limit`.
    pub async fn wait(&self, limit: Duration) -> ExitStatus {
        eventually("the process ends", limit, async || self.exit_status()).await
    }

    /// Freezes the process, with its sockets open.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Panics if the process has ended.
    pub fn usage(&self) -> Usage {
        assert!(self.is_running(), "the process has ended");
        let dir = PathBuf::from(format!("/proc/{}", self.pid()));
        let status = fs::read_to_string(dir.join("status")).expect("cannot read a process's status");
        let number = |key| {
            let value = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
            value.and_then(|value| value.parse::<usize>().ok()).unwrap_or(0)
        };
        let files = fs::read_dir(dir.join("fd")).expect("cannot list a process's files").flatten();
        let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
        let sockets = targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count();
        Usage { threads: number("Threads:"), sockets, rss_bytes: number("VmRSS:") * 1024 }
    }

    fn signal(&self, signal: Signal) {
        // Only a child that has not been reaped is sure to still own its id.
        let mut child = self.child.lock().unwrap();
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.child.is_poisoned() {
            self.kill();
        }
    }
}
