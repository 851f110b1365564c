//! `drover alloc logs`.

use std::{
    io::{self, IsTerminal},
    pin::pin,
};

use drover_api::GoDuration;
use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use super::{
    NAMING,
    find::{self, Choice, Narrowing},
    kubelet::Kubelet,
    terminal,
};
use crate::cli::{
    Error, Exit, Session,
    output::{self, Line},
    session::requests,
};

/// A task that never ends its line must not fill our memory.
const LONGEST_PIECE: u64 = 64 << 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,

    /// The task, if there is more than one main task
    #[arg(value_name = "TASK", conflicts_with = "task")]
    named_task: Option<String>,

    /// The same as [TASK]
    #[arg(long, value_name = "TASK")]
    task: Option<String>,

    #[command(flatten)]
    narrowing: Narrowing,

    /// Go on printing as the task writes
    #[arg(short, long)]
    follow: bool,

    /// Start with the last so many lines
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,

    /// Start this long ago
    #[arg(long, value_name = "DURATION")]
    since: Option<GoDuration>,

    /// Print the log of the task's run before its last restart
    #[arg(short, long)]
    previous: bool,

    /// Put the time before each line
    #[arg(long)]
    timestamps: bool,

    /// Let control characters, such as colours, through to a terminal
    #[arg(long)]
    raw: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let task = args.task.as_deref().or(args.named_task.as_deref());
    let found = find::one(session, &args.alloc, &args.narrowing, Choice::Best(task)).await?;
    let (task, kubelet) = (found.task(task)?, Kubelet::of(session, &found.alloc).await?);
    if let Some(cause) = found.alloc.message.as_ref().filter(|_| found.alloc.status.has_ended()) {
        output::note(format!("Allocation {} failed: {cause}", found.alloc.name));
    }
    let params = LogParams {
        container: Some(task.to_owned()),
        follow: args.follow,
        previous: args.previous,
        since_seconds: args
            .since
            .map(|it| i64::from(u32::try_from(it.0.as_secs()).unwrap_or(u32::MAX).max(1))),
        tail_lines: args.tail.map(i64::from),
        timestamps: args.timestamps,
        ..LogParams::default()
    };
    let request = requests::<Pod>(Some(&found.alloc.namespace)).logs(&found.alloc.name, &params)?;
    let log = kubelet.ask(session.call(|client| async move { client.request_stream(request).await })).await?;
    tokio::select! {
        result = copy(log, !args.raw && io::stdout().is_terminal(), kubelet.node) => result.map(|()| Exit::Success),
        error = kubelet.lost(task) => Err(error),
    }
}

/// A file or a pipe gets the task's own bytes.
async fn copy(log: impl AsyncBufRead, escape: bool, node: &str) -> Result<(), Error> {
    let mut log = pin!(log);
    loop {
        let mut piece = Vec::new();
        let read = if escape {
            (&mut log).take(LONGEST_PIECE).read_until(b'\n', &mut piece).await
        } else {
            piece.resize(LONGEST_PIECE as usize, 0);
            log.read(&mut piece).await
        };
        piece.truncate(
            read.map_err(|error| Error::new(format!("the log from node {node} broke off: {error}")))?,
        );
        if piece.is_empty() {
            return Ok(());
        }
        terminal::to_stdout(if escape { escaped(&piece).into_bytes() } else { piece }).await?;
    }
}

/// Tabs and the line's end are layout, and stay.
fn escaped(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let (text, end) = match text.strip_suffix('\n') {
        Some(text) => (text.strip_suffix('\r').unwrap_or(text), "\n"),
        None => (&*text, ""),
    };
    text.split('\t').map(|it| Line::plain(it).to_string()).collect::<Vec<_>>().join("\t") + end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_cannot_drive_the_terminal() {
        assert_eq!(escaped(b"a\tb\x1b]0;x\x07\rc\xff\r\n"), "a\tb\\u{1b}]0;x\\u{7}\\rc\u{fffd}\n");
    }
}
