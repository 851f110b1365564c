//! Reads a task's log.

use std::{pin::pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use tokio::sync::mpsc::Sender;

use super::{AllocPod, Error, Output, kubelet::Kubelet};
use crate::{
    Session,
    session::{self, requests},
};

/// A task that never ends its line must not fill our memory.
const LONGEST_PIECE: u64 = 64 << 10;

#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// It may be left out if the pod has one main task.
    pub task: Option<String>,
    pub follow: bool,
    /// The number of last lines to start with.
    pub tail: Option<u32>,
    pub since: Option<Duration>,
    /// Reads the log of the task's run before its last restart.
    pub previous: bool,
    pub timestamps: bool,
    /// Gives the log line by line. Otherwise its bytes come as they arrive.
    pub by_line: bool,
}

/// A log that is ready to be read.
pub struct Log<'a> {
    session: &'a Session,
    found: &'a AllocPod,
    task: &'a str,
    kubelet: Kubelet<'a>,
    options: LogOptions,
}

/// Fails at once if the allocation has no such task, or its node is Down.
pub async fn logs<'a>(
    session: &'a Session,
    found: &'a AllocPod,
    options: LogOptions,
) -> Result<Log<'a>, Error> {
    let task = found.task(options.task.as_deref())?;
    let kubelet = Kubelet::of(session, &found.alloc).await?;
    Ok(Log { session, found, task, kubelet, options })
}

impl Log<'_> {
    /// Sends the log until it ends or its node is lost.
    pub async fn read(self, output: Sender<Output>) -> Result<(), Error> {
        let Self { session, found, task, kubelet, options } = self;
        let seconds = |since: Duration| i64::from(u32::try_from(since.as_secs()).unwrap_or(u32::MAX).max(1));
        let params = LogParams {
            container: Some(task.to_owned()),
            follow: options.follow,
            previous: options.previous,
            since_seconds: options.since.map(seconds),
            tail_lines: options.tail.map(i64::from),
            timestamps: options.timestamps,
            ..LogParams::default()
        };
        let request = requests::<Pod>(Some(&found.alloc.namespace))
            .logs(&found.alloc.name, &params)
            .map_err(session::Error::from)?;
        let log =
            kubelet.ask(session.call(|client| async move { client.request_stream(request).await })).await?;
        tokio::select! {
            result = copy(log, options.by_line, output, kubelet.node) => result,
            error = kubelet.lost(task) => Err(error),
        }
    }
}

async fn copy(
    log: impl AsyncBufRead,
    by_line: bool,
    output: Sender<Output>,
    node: &str,
) -> Result<(), Error> {
    let mut log = pin!(log);
    loop {
        let mut piece = Vec::new();
        let read = if by_line {
            (&mut log).take(LONGEST_PIECE).read_until(b'\n', &mut piece).await
        } else {
            piece.resize(LONGEST_PIECE as usize, 0);
            log.read(&mut piece).await
        };
        piece.truncate(read.map_err(|cause| Error::LogBroken { node: node.to_owned(), cause })?);
        if piece.is_empty() {
            return Ok(());
        }
        output.send(Output::Stdout(piece)).await.map_err(|_| Error::OutputClosed)?;
    }
}
