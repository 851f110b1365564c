//! What the sidecar, or a check, asks of the listener in a task's container. Each order has a connection of its own.

use std::{io, net::Shutdown, os::unix::net::UnixStream, time::Duration};

use anyhow::{Result, anyhow};
use drover_api::Signal;
use serde::{Deserialize, Serialize};

use crate::{task_directory::TaskDirectory, uptime::Uptime};

/// A listener answers at once, unless its container is frozen or starved.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Deserialize, Serialize)]
pub enum Order {
    /// Only answer.
    Identify,
    Signal(Signal),
    Run {
        command: Vec<String>,
        timeout: Duration,
    },
    /// End the task, which the kubelet then restarts.
    Stop,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Reply {
    pub run: Run,
    pub failure: Option<String>,
}

/// Tells one run of a task from the next.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Run {
    pub pid: u32,
    /// It has read nothing before this.
    pub started: Uptime,
}

impl Order {
    /// `None` if the task is not running.
    pub fn send(&self, task: &TaskDirectory) -> Result<Option<Run>> {
        let stream = match UnixStream::connect(task.socket()) {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) =>
            {
                return Ok(None);
            }
            other => other?,
        };
        let own_time = if let Self::Run { timeout, .. } = self { *timeout } else { Duration::ZERO };
        stream.set_read_timeout(Some(own_time + PATIENCE))?;
        serde_json::to_writer(&stream, self)?;
        stream.shutdown(Shutdown::Write)?;
        let reply: Reply = serde_json::from_reader(io::BufReader::new(&stream))?;
        reply.failure.map_or(Ok(Some(reply.run)), |failure| Err(anyhow!(failure)))
    }
}
