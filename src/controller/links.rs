//! Keeps a standing connection to each kubelet, its *link*, and reports when one begins or ceases to answer.
//!
//! A link is TLS and HTTP/2 with nothing but PINGs on it, which a kubelet answers with no credentials and no line in
//! its log. It chooses nothing: what a quiet link means is up to the engine.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use drover_core::{
    liveness::{LinkOrder, LinkReport},
    object::NodeName,
    time::{Moment, doubled},
};
use h2::{Ping, PingPong};
use tokio::{
    net::TcpStream,
    sync::mpsc,
    task::{AbortHandle, JoinError, JoinSet},
    time::{sleep, timeout},
};

use super::kubelet_tls::KubeletTls;
use crate::clock::Clock;

/// The time between two PINGs grows with the cluster, so that up to 1,000 nodes there are 500 a second at most.
const MILLISECONDS_PER_NODE: u64 = 2;
const SHORTEST_PERIOD_MS: u64 = 250;
const LONGEST_PERIOD_MS: u64 = 2000;
/// How late an answer may be, beyond twice the time of the last one, before the link is reported as quiet.
const PATIENCE: Duration = Duration::from_millis(150);
/// A kubelet closes an idle connection every 90 s, and opening the next is no sign of trouble.
const PATIENCE_TO_OPEN: Duration = Duration::from_secs(1);
/// At a start, this is time enough for over 1,000 links to take their turns. The other hosts are probed meanwhile.
const PATIENCE_FOR_TURN: Duration = Duration::from_secs(5);
/// After this much longer, a new connection is likely to get through sooner than a retransmission would.
const GIVE_UP_AFTER: Duration = Duration::from_secs(2);
/// A kubelet that accepts a connection and is slow to shake hands is busy, and another try would only add to its work.
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A failed handshake is a line in the kubelet's log.
const LONGEST_PAUSE_IF_REJECTED: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("cannot connect: {0}")]
    Connect(std::io::Error),
    #[error("no answer")]
    Timeout,
    #[error("the TLS handshake failed: {0}")]
    Tls(std::io::Error),
    #[error("HTTP/2 failed: {0}")]
    Http(#[from] h2::Error),
    #[error("it was closed before its first answer")]
    Closed,
}

pub struct Links {
    shared: Arc<Shared>,
    open: BTreeMap<NodeName, AbortHandle>,
    tasks: JoinSet<()>,
    reports: mpsc::UnboundedReceiver<LinkReport>,
}

struct Shared {
    clock: Clock,
    tls: KubeletTls,
    period_ms: AtomicU64,
    /// Only changes are sent, a few each second for each link at most.
    reports: mpsc::UnboundedSender<LinkReport>,
}

impl Links {
    pub fn new(clock: Clock, tls: KubeletTls) -> Self {
        let (sender, reports) = mpsc::unbounded_channel();
        let shared = Shared { clock, tls, period_ms: SHORTEST_PERIOD_MS.into(), reports: sender };
        Self { shared: Arc::new(shared), open: BTreeMap::new(), tasks: JoinSet::new(), reports }
    }

    pub fn apply(&mut self, order: LinkOrder) {
        if let Some(task) = self.open.remove(&order.node) {
            task.abort();
        }
        if let Some(address) = order.address {
            let link = Link {
                shared: self.shared.clone(),
                node: order.node.clone(),
                address,
                is_up: None,
                last_answer: None,
            };
            self.open.insert(order.node, self.tasks.spawn(link.keep()));
        }
        let period =
            (self.open.len() as u64 * MILLISECONDS_PER_NODE).clamp(SHORTEST_PERIOD_MS, LONGEST_PERIOD_MS);
        self.shared.period_ms.store(period, Ordering::Relaxed);
    }

    /// Fails if a link's task has panicked.
    pub async fn next_report(&mut self) -> Result<LinkReport, JoinError> {
        loop {
            tokio::select! {
                Some(report) = self.reports.recv() => return Ok(report),
                Some(ended) = self.tasks.join_next() => match ended {
                    Err(error) if error.is_panic() => return Err(error),
                    _ => {}
                },
            }
        }
    }

    pub fn try_next_report(&mut self) -> Option<LinkReport> {
        self.reports.try_recv().ok()
    }
}

impl Shared {
    fn part_of_a_period(&self) -> Duration {
        Duration::from_millis(RandomState::new().hash_one(()) % self.period_ms.load(Ordering::Relaxed))
    }

    /// All links send at the same moments. That wakes the process less often, and a partition shows in all at once.
    async fn until_next_ping(&self) {
        let period = self.period_ms.load(Ordering::Relaxed);
        let now = u64::try_from(self.clock.moment().0.as_millis()).unwrap_or_default();
        self.clock.sleep_until(Some(Moment(Duration::from_millis((now / period + 1) * period)))).await;
    }
}

struct Link {
    shared: Arc<Shared>,
    node: NodeName,
    address: SocketAddr,
    /// What was last reported.
    is_up: Option<bool>,
    last_answer: Option<Moment>,
}

impl Link {
    async fn keep(mut self) {
        let (mut failures, mut rejections) = (0, 0);
        loop {
            let answered_before = self.last_answer;
            let failure = self.hold_one_connection().await.err().unwrap_or(Failure::Closed);
            if self.last_answer != answered_before {
                (failures, rejections) = (0, 0);
                // Links that were opened together are closed together, and must not stay in step.
                sleep(FIRST_PAUSE + self.shared.part_of_a_period()).await;
                continue;
            }
            tracing::debug!(node = %self.node, address = %self.address, %failure, "the link is down");
            self.report(false);
            let pause = if matches!(failure, Failure::Connect(_) | Failure::Timeout) {
                failures += 1;
                doubled(FIRST_PAUSE, failures, LONGEST_PAUSE)
            } else {
                rejections += 1;
                doubled(FIRST_PAUSE, rejections, LONGEST_PAUSE_IF_REJECTED)
            };
            sleep(pause).await;
        }
    }

    async fn hold_one_connection(&mut self) -> Result<(), Failure> {
        let (address, tls) = (self.address, self.shared.tls.clone());
        let stream =
            self.wait_for(PATIENCE_TO_OPEN, TcpStream::connect(address)).await?.map_err(Failure::Connect)?;
        stream.set_nodelay(true).map_err(Failure::Connect)?;
        // Only now, so that dead hosts take no turns.
        self.report_if_late(PATIENCE_FOR_TURN, tls.turn()).await;
        let open = async move {
            let stream = tls.handshake(stream, address, "h2").await.map_err(Failure::Tls)?;
            Ok::<_, Failure>(h2::client::handshake(stream).await?)
        };
        // Boxed, so that an open link does not keep the memory of its handshake.
        let open = self.report_if_late(PATIENCE_TO_OPEN, Box::pin(open));
        let (_keeps_it_open, mut connection) =
            timeout(LONGEST_HANDSHAKE, open).await.map_err(|_| Failure::Timeout)??;
        let pings = connection.ping_pong().ok_or(Failure::Closed)?;
        tokio::select! {
            // After a stall of this process, an answer that has arrived is read before its timer is looked at.
            biased;
            closed = &mut connection => Ok(closed?),
            failed = self.ping(pings) => failed,
        }
    }

    async fn ping(&mut self, mut pings: PingPong) -> Result<(), Failure> {
        let mut patience = PATIENCE_TO_OPEN;
        loop {
            let sent = self.shared.clock.moment();
            self.wait_for(patience, pings.ping(Ping::opaque())).await??;
            let now = self.shared.clock.moment();
            patience = (PATIENCE + 2 * now.since(sent)).min(PATIENCE_TO_OPEN);
            self.last_answer = Some(now);
            self.report(true);
            self.shared.until_next_ping().await;
        }
    }

    /// Reports the link as quiet if this takes longer than `patience`, and goes on waiting for a while.
    async fn wait_for<T>(
        &mut self,
        patience: Duration,
        answer: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        timeout(patience + GIVE_UP_AFTER, self.report_if_late(patience, answer))
            .await
            .map_err(|_| Failure::Timeout)
    }

    async fn report_if_late<T>(&mut self, patience: Duration, answer: impl Future<Output = T>) -> T {
        let mut answer = pin!(answer);
        if let Ok(answer) = timeout(patience, &mut answer).await {
            return answer;
        }
        self.report(false);
        answer.await
    }

    fn report(&mut self, is_up: bool) {
        if self.is_up.replace(is_up) != Some(is_up) {
            let Self { address, last_answer, .. } = *self;
            // It fails only while the process stops.
            let _ =
                self.shared.reports.send(LinkReport { node: self.node.clone(), address, is_up, last_answer });
        }
    }
}
