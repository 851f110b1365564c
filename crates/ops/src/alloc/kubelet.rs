//! Calls that the API server passes on to a node. It waits long for a dead one, so we do not wait for it.

use std::time::Duration;

use drover_api::{GoDuration, Node, NodePhase};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use super::{Alloc, Error};
use crate::{
    Session,
    session::{self, permitted, requests},
};

const WATCH_PERIOD: Duration = Duration::from_secs(2);
/// A Ready phase is believed for this many periods: with no controller, it would never change.
const PERIODS_BETWEEN_PROBES: u32 = 15;
/// One lost answer must not end someone's shell.
const MISSES: u32 = 2;

/// The kubelet of one allocation's node.
pub struct Kubelet<'a> {
    session: &'a Session,
    alloc: &'a Alloc,
    pub node: &'a str,
}

impl<'a> Kubelet<'a> {
    /// Fails at once if the node is known to be Down.
    pub async fn of(session: &'a Session, alloc: &'a Alloc) -> Result<Self, Error> {
        let node = alloc.node.as_deref().ok_or_else(|| Error::Unplaced(alloc.name.clone()))?;
        let kubelet = Self { session, alloc, node };
        kubelet.is_ready().await?;
        Ok(kubelet)
    }

    /// The node gets half of the deadline, so that its silence is told from the API server's.
    pub async fn ask<T>(&self, call: impl Future<Output = Result<T, session::Error>>) -> Result<T, Error> {
        let (node, limit) = (self.node.to_owned(), GoDuration(self.session.deadline() / 2));
        match tokio::time::timeout(limit.0, call).await {
            Err(_) => Err(Error::NodeSilent { node, limit }),
            Ok(Err(cause)) if cause.code().is_some_and(|code| code >= 500) => {
                Err(Error::NodeUnreachable { node, cause })
            }
            Ok(result) => Ok(result?),
        }
    }

    /// Ends when a stream from the task can no longer be expected to. A quiet task and a dead node look
    /// the same on the stream itself.
    pub async fn lost(&self, task: &str) -> Error {
        let (mut trusted, mut misses) = (0, 0);
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            let answer = match self.is_ready().await {
                Err(down @ Error::NodeDown { .. }) => return down,
                Ok(true) if trusted < PERIODS_BETWEEN_PROBES && misses == 0 => {
                    trusted += 1;
                    Ok(())
                }
                Ok(_) => {
                    trusted = 0;
                    self.ask(self.probe(task)).await
                }
                Err(error) => Err(error),
            };
            match answer {
                Err(error) if is_unanswered(&error) => {
                    misses += 1;
                    if misses == MISSES {
                        return error;
                    }
                }
                _ => misses = 0,
            }
        }
    }

    /// An empty piece of the log, which any user of logs may ask of the node.
    async fn probe(&self, task: &str) -> Result<(), session::Error> {
        let params =
            LogParams { container: Some(task.to_owned()), tail_lines: Some(0), ..LogParams::default() };
        let request = requests::<Pod>(Some(&self.alloc.namespace)).logs(&self.alloc.name, &params)?;
        self.session.call(|client| async move { client.request_text(request).await }).await.map(drop)
    }

    /// False if it is Suspect, or the user may not know.
    async fn is_ready(&self) -> Result<bool, Error> {
        let node = permitted(self.session.find::<Node>("", self.node).await)?.flatten();
        match node.and_then(|node| node.status?.phase) {
            Some(NodePhase::Down) => {
                Err(Error::NodeDown { node: self.node.to_owned(), alloc: self.alloc.name.clone() })
            }
            phase => Ok(phase == Some(NodePhase::Ready)),
        }
    }
}

fn is_unanswered(error: &Error) -> bool {
    match error {
        Error::NodeSilent { .. } | Error::NodeUnreachable { .. } => true,
        Error::Session(error) => error.is_transient(),
        _ => false,
    }
}
