//! A client that keeps asking a Service for its page, from a real node and so through that node's kube-proxy.

use std::{
    net::SocketAddr,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Service;
use kube::Api;
use tokio::{
    sync::oneshot,
    task::{JoinHandle, JoinSet},
    time::{Instant, MissedTickBehavior, interval, timeout},
};

use crate::{Lab, Node, network::Network, node::Kind, secs, wait::retry};

/// A request begins this often, whether or not the last one has ended.
const PERIOD: Duration = Duration::from_millis(20);

/// A request that takes longer has failed.
const REQUEST_LIMIT: Duration = secs(2);

/// For two minutes, a node sends a new connection where it sent an unanswered one from the same port. So the
/// requests take these ports in turn. The kubelet's are below them, and Drover's host ports above.
const SOURCE_PORTS: Range<usize> = 10300..20000;
static PORTS_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// Requests that flow until this is stopped or dropped.
pub struct Traffic {
    pub service: SocketAddr,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Tally>,
}

/// What became of the requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub sent: usize,
    pub failed: usize,
    /// When the last request to fail was sent.
    pub last_failure: Option<Instant>,
}

impl Lab {
    /// Waits until a Service of the namespace `default` answers at its cluster IP, and then keeps requests
    /// flowing to it, each on a connection of its own. The lab needs [`crate::Builder::kube_proxy`].
    pub async fn send_requests(&self, from: &Node, service: &str) -> Result<Traffic> {
        let Kind::Real(machine) = &from.0 else { bail!("only a real node sends requests") };
        let network = Arc::new(machine.network().await?);
        let service = retry("the Service answers", secs(60), async || {
            let address = self.cluster_address(service).await?;
            request(&network, address).await.map(|()| address)
        })
        .await?;
        let (stop, stopped) = oneshot::channel();
        Ok(Traffic { service, stop, task: self.site.runtime.spawn(flow(network, service, stopped)) })
    }

    async fn cluster_address(&self, service: &str) -> Result<SocketAddr> {
        let spec = Api::<Service>::default_namespaced(self.client()).get(service).await?.spec;
        let spec = spec.context("the Service has no spec")?;
        let port = spec.ports.iter().flatten().next().context("the Service has no port")?.port;
        Ok(SocketAddr::new(spec.cluster_ip.context("the Service has no address")?.parse()?, port.try_into()?))
    }
}

impl Traffic {
    /// Sends no more, and waits for the requests that are under way.
    pub async fn stop(self) -> Result<Tally> {
        drop(self.stop);
        Ok(self.task.await?)
    }
}

async fn flow(network: Arc<Network>, service: SocketAddr, mut stopped: oneshot::Receiver<()>) -> Tally {
    let mut ticks = interval(PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut requests = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stopped => break,
            _ = ticks.tick() => {}
        }
        let network = network.clone();
        requests.spawn(async move { (Instant::now(), request(&network, service).await) });
    }
    let mut tally = Tally::default();
    for (sent, outcome) in requests.join_all().await {
        tally.sent += 1;
        if outcome.is_err() {
            tally.failed += 1;
            tally.last_failure = tally.last_failure.max(Some(sent));
        }
    }
    tally
}

async fn request(network: &Network, service: SocketAddr) -> Result<()> {
    let port = SOURCE_PORTS.start + PORTS_TAKEN.fetch_add(1, Ordering::Relaxed) % SOURCE_PORTS.len();
    let page = timeout(REQUEST_LIMIT, network.get_from_port(port.try_into()?, service, "/")).await??;
    ensure!(page.status == 200, "{service} answered {}", page.status);
    Ok(())
}
