//! The truth about one simulated node: its power, its network and its containers.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use k8s_openapi::{api::core::v1::Pod, jiff::SignedDuration};
use tokio::{
    sync::{Notify, RwLock, watch},
    time::{Instant, timeout},
};

use super::{port::PortState, workload::Workload};
use crate::{NodeSpec, RunningPod, listener::Listener, node::Cut, secs};

/// After a boot, a real kubelet renews its Lease about this long before it corrects its pods' status.
const BOOT_LAG: Duration = Duration::from_millis(500);

const REQUEST_LIMIT: Duration = secs(10);

pub(crate) struct Machine {
    pub spec: NodeSpec,
    /// Where the kubelet listens.
    pub address: SocketAddr,
    pub(super) lease_seconds: u32,
    pub(super) listener: Listener,
    pub(super) port: watch::Sender<PortState>,
    pub(super) client: kube::Client,
    /// Wakes the kubelet.
    pub(super) changed: Notify,
    /// Wakes the heartbeat.
    pub(super) reconnected: Notify,
    state: Mutex<State>,
    /// Shared by the requests in flight, so that a fault can wait for them to land.
    wire: RwLock<()>,
}

#[derive(Default)]
pub(crate) struct State {
    pub clock_offset: SignedDuration,
    pub(super) dead: bool,
    pub(super) cut: Cut,
    pub(super) runtime_stopped: bool,
    pub(super) boots: u32,
    /// The kubelet leaves pods alone until then.
    pub(super) booting_until: Option<Instant>,
    /// The pods that the API server has for this node, by UID.
    pub(super) bound: BTreeMap<String, Pod>,
    /// The pods that the node has taken on, by UID.
    pub(super) workloads: BTreeMap<String, Workload>,
}

impl State {
    pub(super) fn is_connected(&self) -> bool {
        !self.dead && matches!(self.cut, Cut::Nothing | Cut::Probes)
    }
}

impl Machine {
    /// What its pods report as `hostIP`. Probes need a loopback address, which a catalog must refuse.
    pub fn host_address(&self) -> IpAddr {
        let IpAddr::V4(probed) = self.address.ip() else { return self.address.ip() };
        let [_, _, high, low] = probed.octets();
        [198, 19, high, low].into()
    }

    pub(super) fn new(spec: NodeSpec, lease_seconds: u32, listener: Listener, client: kube::Client) -> Self {
        Self {
            spec,
            address: listener.address,
            lease_seconds,
            listener,
            port: watch::Sender::default(),
            client,
            changed: Notify::new(),
            reconnected: Notify::new(),
            state: Mutex::default(),
            wire: RwLock::default(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Changes the state, and has the kubelet look at it.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_one();
        result
    }

    /// Makes a request of the API server, if the node can reach it.
    pub(super) async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let _wire = self.wire.read().await;
        anyhow::ensure!(self.state().is_connected(), "the node is cut off");
        Ok(timeout(REQUEST_LIMIT, request).await??)
    }

    pub async fn power_off(&self) {
        self.rewire(|state| {
            state.dead = true;
            state.workloads.values_mut().for_each(Workload::lose_power);
        });
        drop(self.wire.write().await);
    }

    pub fn power_on(&self) {
        self.rewire(|state| {
            state.dead = false;
            state.boots += 1;
            state.booting_until = Some(Instant::now() + BOOT_LAG);
        });
    }

    pub async fn set_cut(&self, cut: Cut) {
        self.rewire(|state| state.cut = cut);
        drop(self.wire.write().await);
    }

    pub fn set_runtime(&self, is_up: bool) {
        self.update(|state| state.runtime_stopped = !is_up);
        self.reconnected.notify_one();
    }

    pub fn running(&self) -> Vec<RunningPod> {
        let state = self.state();
        let pods = state.workloads.iter().map(|(uid, workload)| RunningPod {
            node: self.spec.name.clone(),
            namespace: workload.namespace.clone(),
            name: workload.name.clone(),
            uid: uid.clone(),
            containers: workload
                .containers
                .iter()
                .filter(|c| c.is_running())
                .map(|c| c.name.clone())
                .collect(),
        });
        pods.filter(|pod| !pod.containers.is_empty()).collect()
    }

    fn rewire(&self, change: impl FnOnce(&mut State)) {
        self.update(|state| {
            let was_connected = state.is_connected();
            change(state);
            let deaf = state.dead || matches!(state.cut, Cut::Probes | Cut::Everything);
            self.listener.set_deaf(deaf).expect("cannot change a node's network");
            self.port.send_replace(PortState { is_silent: deaf, boots: state.boots });
            if state.is_connected() && !was_connected {
                self.reconnected.notify_one();
            }
        });
    }
}
