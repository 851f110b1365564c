//! `drover alloc exec`.
//!
//! It speaks Kubernetes' channel protocol itself. kube's own loop reads nothing while it sends, so a
//! command that writes as much as it reads could stall it.

use std::{
    convert::Infallible,
    future::pending,
    io::{self, IsTerminal},
};

use futures::{Sink, SinkExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{api::AttachParams, core::Status};
use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{
    NAMING,
    find::{self, Choice, Narrowing},
    kubelet::Kubelet,
    terminal::{self, RawMode},
};
use crate::cli::{Error, Exit, Session, output, session::requests};

/// The first byte of each message says which channel it is on.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

/// As a shell reports a process that SIGTERM ended.
const TERMINATED: u8 = 128 + 15;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,

    /// The task, if there is more than one main task
    #[arg(long, value_name = "TASK")]
    task: Option<String>,

    #[command(flatten)]
    narrowing: Narrowing,

    /// Pass standard input on [default: true]
    #[arg(short = 'i', long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    stdin: Option<bool>,

    /// Give the command a terminal [default: if standard input and output are one]
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    tty: Option<bool>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let stdin = args.stdin.unwrap_or(true);
    let is_typed = stdin && io::stdin().is_terminal();
    let tty = args.tty.unwrap_or(is_typed && io::stdout().is_terminal());
    if tty && !is_typed {
        return Err(Error::new("--tty needs a terminal on standard input"));
    }
    let found = find::one(session, &args.alloc, &args.narrowing, Choice::Best(args.task.as_deref())).await?;
    let (task, alloc) = (found.task(args.task.as_deref())?, &found.alloc);
    if alloc.status.has_ended() {
        return Err(Error::new(format!("allocation {} has ended, so nothing can run in it", alloc.name)));
    }
    let kubelet = Kubelet::of(session, alloc).await?;
    let params = AttachParams::default().container(task).stdin(stdin).stderr(!tty).tty(tty);
    let request = requests::<Pod>(Some(&alloc.namespace)).exec(&alloc.name, &args.command, &params)?;
    let connection = kubelet.ask(session.call(|client| async move { client.connect(request).await })).await?;
    let can_close = connection.supports_stream_close();
    let (sink, mut messages) = connection.into_stream().split();

    let receive = async {
        while let Some(Ok(message)) = messages.next().await {
            if !message.is_binary() {
                continue;
            }
            match message.into_data().split_first() {
                Some((&STDOUT, bytes)) => terminal::to_stdout(bytes.to_vec()).await?,
                Some((&STDERR, bytes)) => terminal::to_stderr(bytes.to_vec()).await,
                Some((&STATUS, json)) if !json.is_empty() => return outcome(serde_json::from_slice(json)?),
                _ => {}
            }
        }
        Err(Error::new(format!("the connection to node {} closed before the command ended", kubelet.node)))
    };
    let listen = |kind| signal(kind).map_err(|error| Error::new(format!("cannot handle signals: {error}")));
    let (resized, mut terminated) = (listen(SignalKind::window_change())?, listen(SignalKind::terminate())?);
    let _raw = tty.then(RawMode::enter).transpose()?;
    tokio::select! {
        result = receive => result,
        Err(error) = send(sink, stdin, tty.then_some(resized), can_close) => Err(error),
        error = kubelet.lost(task) => Err(error),
        // Returning, and not dying, gives the user their terminal back.
        _ = terminated.recv() => Ok(Exit::Code(TERMINATED)),
    }
}

/// A failure to send is left for the receiving half to explain: the command may simply have ended.
async fn send<M: From<Vec<u8>>>(
    mut sink: impl Sink<M> + Unpin,
    stdin: bool,
    mut resized: Option<Signal>,
    can_close: bool,
) -> Result<Infallible, Error> {
    let mut post = async |channel, bytes: &[u8]| sink.send([&[channel], bytes].concat().into()).await.is_ok();
    let (mut input, mut size) = (stdin.then(terminal::stdin), None);
    while let Some(pieces) = &mut input {
        if let Some((width, height)) = resized.as_ref().and_then(|_| terminal::size())
            && size.replace((width, height)) != Some((width, height))
        {
            post(RESIZE, json!({"Width": width, "Height": height}).to_string().as_bytes()).await;
        }
        let piece = tokio::select! {
            piece = pieces.recv() => piece,
            Some(()) = async { resized.as_mut()?.recv().await } => continue,
        };
        let is_open = match piece {
            Some(Ok(bytes)) => post(STDIN, &bytes).await,
            Some(Err(error)) => return Err(Error::new(format!("cannot read standard input: {error}"))),
            None if can_close => {
                post(CLOSE, &[STDIN]).await;
                false
            }
            None => {
                output::warn("this API server cannot tell the command that its input has ended");
                false
            }
        };
        input = input.filter(|_| is_open);
    }
    pending().await
}

fn outcome(status: Status) -> Result<Exit, Error> {
    if status.is_success() {
        return Ok(Exit::Success);
    }
    let mut causes = status.details.iter().flat_map(|it| &it.causes);
    match causes.find(|it| it.reason == "ExitCode").and_then(|it| it.message.parse::<i64>().ok()) {
        Some(code) => Ok(Exit::Code(code.try_into().unwrap_or(u8::MAX))),
        None => {
            let cause = status.message.trim_start_matches("Internal error occurred: ");
            Err(Error::new(format!("cannot run the command: {cause}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn the_commands_exit_code_becomes_ours() {
        let exited = |code| {
            outcome(yaml(&format!(
                "{{status: Failure, details: {{causes: [{{reason: ExitCode, message: '{code}'}}]}}}}"
            )))
        };
        assert_eq!(outcome(yaml("status: Success")).unwrap(), Exit::Success);
        assert_eq!(exited(7).unwrap(), Exit::Code(7));
        assert_eq!(exited(256).unwrap(), Exit::Code(255));
        assert!(outcome(yaml("{status: Failure, message: no such file}")).is_err());
    }
}
