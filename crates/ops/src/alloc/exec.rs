//! Runs a command in a task.
//!
//! It speaks Kubernetes' channel protocol itself. kube's own loop reads nothing while it sends, so a
//! command that writes as much as it reads could stall it.

use std::{convert::Infallible, future::pending};

use drover_api::sidecar::paths;
use futures::{Sink, SinkExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{api::AttachParams, client::Connection, core::Status};
use serde_json::json;
use tokio::sync::mpsc::{Receiver, Sender};

use super::{AllocPod, Error, Output, kubelet::Kubelet};
use crate::{
    Session,
    session::{self, requests},
};

/// The first byte of each message says which channel it is on.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

#[derive(Clone, Debug, Default)]
pub struct ExecOptions {
    /// It may be left out if the pod has one main task.
    pub task: Option<String>,
    pub command: Vec<String>,
    pub stdin: bool,
    pub tty: bool,
}

#[derive(Debug)]
pub enum Input {
    Stdin(Vec<u8>),
    Resize { columns: u16, rows: u16 },
}

/// A command that has been started.
pub struct Process<'a> {
    session: &'a Session,
    task: &'a str,
    kubelet: Kubelet<'a>,
    connection: Connection,
}

pub async fn exec<'a>(
    session: &'a Session,
    found: &'a AllocPod,
    options: ExecOptions,
) -> Result<Process<'a>, Error> {
    let task = found.task(options.task.as_deref())?;
    // The command is to have the task's user, root and variables, which only `drover-task` knows.
    let enter = [paths::PROGRAM, "enter"].into_iter().filter(|_| found.is_wrapped(task)).map(str::to_owned);
    start(session, found, task, ExecOptions { command: enter.chain(options.command).collect(), ..options })
        .await
}

pub(super) async fn start<'a>(
    session: &'a Session,
    found: &'a AllocPod,
    task: &'a str,
    options: ExecOptions,
) -> Result<Process<'a>, Error> {
    let (ExecOptions { command, stdin, tty, .. }, alloc) = (options, &found.alloc);
    if alloc.status.has_ended() {
        return Err(Error::Ended(alloc.name.clone()));
    }
    let kubelet = Kubelet::of(session, alloc).await?;
    let params = AttachParams::default().container(task).stdin(stdin).stderr(!tty).tty(tty);
    let request = requests::<Pod>(Some(&alloc.namespace))
        .exec(&alloc.name, &command, &params)
        .map_err(session::Error::from)?;
    let connection = kubelet.ask(session.call(|client| async move { client.connect(request).await })).await?;
    Ok(Process { session, task, kubelet, connection })
}

impl Process<'_> {
    /// Carries the command's streams until it ends, and returns its exit status. `input` is for a command
    /// that was started with `stdin`, and to close it is to end the command's standard input.
    pub async fn attach(self, input: Option<Receiver<Input>>, output: Sender<Output>) -> Result<i64, Error> {
        let Self { session, task, kubelet, connection } = self;
        let can_close = connection.supports_stream_close();
        let (sink, mut messages) = connection.into_stream().split();

        let receive = async {
            while let Some(Ok(message)) = messages.next().await {
                if !message.is_binary() {
                    continue;
                }
                let piece = match message.into_data().split_first() {
                    Some((&STDOUT, bytes)) => Output::Stdout(bytes.to_vec()),
                    Some((&STDERR, bytes)) => Output::Stderr(bytes.to_vec()),
                    Some((&STATUS, json)) if !json.is_empty() => {
                        return exit_status(serde_json::from_slice(json).map_err(session::Error::from)?);
                    }
                    _ => continue,
                };
                output.send(piece).await.map_err(|_| Error::OutputClosed)?;
            }
            Err(Error::Disconnected(kubelet.node.to_owned()))
        };
        let transmit = async {
            if let Some(input) = input {
                send(session, sink, input, can_close).await;
            }
            pending::<Infallible>().await
        };
        tokio::select! {
            result = receive => result,
            never = transmit => match never {},
            error = kubelet.lost(task) => Err(error),
        }
    }
}

/// A failure to send is left for the receiving half to explain: the command may simply have ended.
async fn send<M: From<Vec<u8>>>(
    session: &Session,
    mut sink: impl Sink<M> + Unpin,
    mut input: Receiver<Input>,
    can_close: bool,
) {
    while let Some(item) = input.recv().await {
        let (channel, bytes) = match item {
            Input::Stdin(bytes) => (STDIN, bytes),
            Input::Resize { columns, rows } => {
                (RESIZE, json!({"Width": columns, "Height": rows}).to_string().into_bytes())
            }
        };
        if sink.send([&[channel], &bytes[..]].concat().into()).await.is_err() {
            return;
        }
    }
    if can_close {
        let _ = sink.send(vec![CLOSE, STDIN].into()).await;
    } else {
        session.warn("this API server cannot tell the command that its input has ended".to_owned());
    }
}

fn exit_status(status: Status) -> Result<i64, Error> {
    if status.is_success() {
        return Ok(0);
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    let code = causes.find(|cause| cause.reason == "ExitCode").and_then(|cause| cause.message.parse().ok());
    code.ok_or_else(|| {
        Error::NotStarted(status.message.trim_start_matches("Internal error occurred: ").to_owned())
    })
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn the_exit_status_is_read_from_the_causes() {
        let exited = yaml("{status: Failure, details: {causes: [{reason: ExitCode, message: '7'}]}}");
        assert_eq!(exit_status(exited).unwrap(), 7);
        assert_eq!(exit_status(yaml("status: Success")).unwrap(), 0);
        assert!(exit_status(yaml("{status: Failure, message: no such file}")).is_err());
    }
}
