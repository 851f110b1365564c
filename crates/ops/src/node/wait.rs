//! Follows a Node until a change to it has an outcome.

use std::{collections::BTreeSet, time::Duration};

use drover_api::Node;
use tokio::time::Instant;

use super::{
    drain::{self, DrainProgress},
    summary::is_observed,
};
use crate::{Session, session::Error};

const PERIOD: Duration = Duration::from_secs(1);
/// Longer than a change of leader takes.
const UNSEEN_LIMIT: Duration = Duration::from_secs(30);
/// Longer than an API server takes to restart.
const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Goal {
    Drained,
    Down,
}

#[derive(Debug)]
pub enum Progress {
    Draining(DrainProgress),
    /// An allocation has left the draining node.
    Left {
        namespace: String,
        name: String,
    },
    /// The node is Down as soon as its next heartbeat is overdue.
    AwaitingHeartbeat,
    Retrying(Error),
}

#[derive(Debug, PartialEq)]
pub enum NodeWaitEnd {
    Drained,
    ConfirmedDead,
    DrainCancelled,
    /// No Kubernetes node has the name. The text is the controller's.
    NotRegistered(String),
    /// The node renewed its lease, or someone cleared `forceDown`.
    ForceDownLapsed,
    Deleted,
    NoController,
    TimedOut,
}

/// What one read of the Node shows.
enum Poll {
    /// The status is not about the present spec yet.
    Unobserved,
    Waiting,
    Ended(NodeWaitEnd),
}

/// Waits for the outcome of a [`drain`](super::drain()) or a [`down`](super::down). A `timeout` of zero is none.
pub async fn wait(
    session: &Session,
    name: &str,
    goal: Goal,
    timeout: Duration,
    mut on_progress: impl FnMut(Progress),
) -> Result<NodeWaitEnd, Error> {
    let started = Instant::now();
    let mut unobserved_since = started;
    let mut outage_since = None;
    let mut allocs = BTreeSet::new();
    loop {
        let result = poll(session, name, goal, &mut allocs, &mut on_progress).await;
        if result.is_ok() {
            outage_since = None;
        }
        match result {
            Ok(Poll::Ended(ending)) => return Ok(ending),
            Ok(Poll::Waiting) => unobserved_since = Instant::now(),
            Ok(Poll::Unobserved) if unobserved_since.elapsed() >= UNSEEN_LIMIT => {
                return Ok(NodeWaitEnd::NoController);
            }
            Ok(Poll::Unobserved) => {}
            Err(error) => {
                unobserved_since = Instant::now();
                let outage = outage_since.get_or_insert_with(Instant::now).elapsed();
                if !error.is_transient() || outage >= OUTAGE_LIMIT {
                    return Err(error);
                }
                on_progress(Progress::Retrying(error));
            }
        }
        if !timeout.is_zero() && started.elapsed() >= timeout {
            return Ok(NodeWaitEnd::TimedOut);
        }
        tokio::time::sleep(PERIOD).await;
    }
}

/// `last_allocs` holds the namespace and name of each allocation that the last poll of a drain saw.
async fn poll(
    session: &Session,
    name: &str,
    goal: Goal,
    last_allocs: &mut BTreeSet<(String, String)>,
    on_progress: &mut impl FnMut(Progress),
) -> Result<Poll, Error> {
    let Some(node) = session.find::<Node>("", name).await? else {
        return Ok(Poll::Ended(NodeWaitEnd::Deleted));
    };
    if !is_observed(&node) {
        return Ok(Poll::Unobserved);
    }
    match goal {
        Goal::Down if !node.spec.force_down => return Ok(Poll::Ended(NodeWaitEnd::ForceDownLapsed)),
        Goal::Down if node.status.as_ref().is_some_and(|status| status.confirmed_dead) => {
            return Ok(Poll::Ended(NodeWaitEnd::ConfirmedDead));
        }
        Goal::Down => on_progress(Progress::AwaitingHeartbeat),
        Goal::Drained => {
            let (allocs, jobs) = drain::remaining(session, name).await?;
            let present = allocs.iter().map(|alloc| (alloc.namespace.clone(), alloc.name.clone())).collect();
            for (namespace, name) in last_allocs.difference(&present).cloned() {
                on_progress(Progress::Left { namespace, name });
            }
            *last_allocs = present;
            if let Some(ending) = drain::ending(&node) {
                return Ok(Poll::Ended(ending));
            }
            on_progress(Progress::Draining(drain::progress(&node, allocs, &jobs)));
        }
    }
    Ok(Poll::Waiting)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::fixtures::session_with;

    #[tokio::test]
    async fn a_timeout_of_zero_is_no_limit() {
        static HAS_WAITED: AtomicBool = AtomicBool::new(false);
        let session = session_with(|_| {
            if HAS_WAITED.load(Ordering::Relaxed) {
                "{metadata: {}, spec: {}}"
            } else {
                "{metadata: {}, spec: {forceDown: true}}"
            }
        })
        .await;
        let ending =
            wait(&session, "n1", Goal::Down, Duration::ZERO, |_| HAS_WAITED.store(true, Ordering::Relaxed));
        assert_eq!(ending.await.unwrap(), NodeWaitEnd::ForceDownLapsed);
    }
}
