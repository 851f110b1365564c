//! Calls that the API server passes on to a node. It waits long for a dead one, so we do not wait for it.

use std::time::Duration;

use drover_api::{GoDuration, Node, NodePhase};
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;

use super::view::Alloc;
use crate::cli::{Error, Session, session::requests};

const WATCH_PERIOD: Duration = Duration::from_secs(2);
/// A Ready phase is believed for this many periods: with no controller, it would never change.
const PERIODS_ON_TRUST: u32 = 15;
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
        let node = alloc.node.as_deref();
        let node = node.ok_or_else(|| Error::new(format!("allocation {} has no node yet", alloc.name)))?;
        let kubelet = Self { session, alloc, node };
        kubelet.is_ready().await?;
        Ok(kubelet)
    }

    /// The node gets half of the deadline, so that its silence is told from the API server's.
    pub async fn ask<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let (node, limit) = (self.node, GoDuration(self.session.deadline() / 2));
        match tokio::time::timeout(limit.0, call).await {
            Err(_) => Err(Error::Node(format!("node {node} did not answer within {limit}, and may be dead"))),
            Ok(Err(error)) if error.code().is_some_and(|code| code >= 500) => {
                Err(Error::Node(format!("the API server cannot get an answer from node {node}: {error}")))
            }
            Ok(result) => result,
        }
    }

    /// Ends when a stream from the task can no longer be expected to. A quiet task and a dead node look
    /// the same on the stream itself.
    pub async fn lost(&self, task: &str) -> Error {
        let (mut trusted, mut misses) = (0, 0);
        loop {
            tokio::time::sleep(WATCH_PERIOD).await;
            let answer = match self.is_ready().await {
                Err(down @ Error::Node(_)) => return down,
                Ok(true) if trusted < PERIODS_ON_TRUST && misses == 0 => {
                    trusted += 1;
                    Ok(())
                }
                Ok(_) => {
                    trusted = 0;
                    self.ask(self.knock(task)).await
                }
                Err(error) => Err(error),
            };
            match answer {
                Err(error) if matches!(error, Error::Node(_)) || error.is_transient() => {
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
    async fn knock(&self, task: &str) -> Result<(), Error> {
        let params =
            LogParams { container: Some(task.to_owned()), tail_lines: Some(0), ..LogParams::default() };
        let request = requests::<Pod>(Some(&self.alloc.namespace)).logs(&self.alloc.name, &params)?;
        self.session.call(|client| async move { client.request_text(request).await }).await.map(drop)
    }

    /// False if it is Suspect, or the user may not know.
    async fn is_ready(&self) -> Result<bool, Error> {
        let node = match self.session.find::<Node>("", self.node).await {
            Err(error) if error.code() == Some(403) => None,
            result => result?,
        };
        match node.and_then(|it| it.status?.phase) {
            Some(NodePhase::Down) => Err(Error::Node(format!(
                "node {} is Down, so allocation {} cannot be reached",
                self.node, self.alloc.name
            ))),
            phase => Ok(phase == Some(NodePhase::Ready)),
        }
    }
}
