//! What a scenario sees of a node, simulated or real: its design, its faults and what runs on it.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use k8s_openapi::{api::core::v1::Taint, jiff::SignedDuration};

use crate::{Result, real, simulated};

/// The design of a node.
#[derive(Clone, Debug)]
#[must_use]
pub struct NodeSpec {
    pub(crate) name: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) allocatable: BTreeMap<String, String>,
    pub(crate) lease_seconds: Option<u32>,
}

impl NodeSpec {
    /// If simulated, the node has 4 CPUs, 8 GiB of memory and room for 110 pods.
    pub fn new(name: &str) -> Self {
        let allocatable = [("cpu", "4"), ("memory", "8Gi"), ("ephemeral-storage", "100Gi"), ("pods", "110")];
        Self {
            name: name.to_owned(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
            allocatable: allocatable.map(|(name, amount)| (name.to_owned(), amount.to_owned())).into(),
            lease_seconds: None,
        }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints.push(Taint {
            key: key.into(),
            value: Some(value.into()),
            effect: effect.into(),
            time_added: None,
        });
        self
    }

    /// Sets one resource of a simulated node, as in `("cpu", "500m")`. A real node has the machine's.
    pub fn allocatable(mut self, resource: &str, quantity: &str) -> Self {
        self.allocatable.insert(resource.to_owned(), quantity.to_owned());
        self
    }

    /// The duration of the node's Lease, which it renews four times as often.
    pub fn lease_seconds(mut self, seconds: u32) -> Self {
        self.lease_seconds = Some(seconds);
        self
    }
}

/// A pod with at least one running container, as its node knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunningPod {
    pub node: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The names of the containers that run, sorted.
    pub containers: Vec<String>,
}

/// What of a node's traffic is dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Cut {
    #[default]
    Nothing,
    ApiServer,
    Probes,
    Everything,
    /// This many packets in a hundred, at random, in each direction.
    Percent(u8),
}

/// A node of a lab. Each cut replaces the one before it, and lasts through a kill or a restart.
#[derive(Clone)]
pub struct Node(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Simulated(Arc<simulated::Machine>),
    Real(Arc<real::Machine>),
}

impl Node {
    pub fn name(&self) -> &str {
        match &self.0 {
            Kind::Simulated(machine) => &machine.spec.name,
            Kind::Real(machine) => &machine.spec.name,
        }
    }

    pub fn address(&self) -> IpAddr {
        self.kubelet_address().ip()
    }

    /// The address at which its host ports are registered.
    pub fn host_address(&self) -> IpAddr {
        match &self.0 {
            Kind::Simulated(machine) => machine.host_address(),
            Kind::Real(_) => self.address(),
        }
    }

    pub fn kubelet_address(&self) -> SocketAddr {
        match &self.0 {
            Kind::Simulated(machine) => machine.address,
            Kind::Real(machine) => machine.kubelet_address(),
        }
    }

    /// Pulls the plug: the containers end, the Lease stops, and connections get no answer.
    pub async fn kill(&self) {
        match &self.0 {
            Kind::Simulated(machine) => machine.power_off().await,
            Kind::Real(machine) => machine.power_off().await.expect("cannot kill a node"),
        }
    }

    /// Boots the node, after killing it if it is alive. It renews its Lease, and then starts afresh
    /// the pods that are still bound to it. This waits for neither.
    pub async fn restart(&self) {
        self.kill().await;
        match &self.0 {
            Kind::Simulated(machine) => machine.power_on(),
            Kind::Real(machine) => machine.power_on().await.expect("cannot boot a node"),
        }
    }

    /// Drops all of the node's traffic. Its containers run on.
    pub async fn cut(&self) {
        self.set_cut(Cut::Everything).await;
    }

    /// Drops the traffic between the API server and the node, with its pods. Its kubelet port answers.
    pub async fn cut_from_api_server(&self) {
        self.set_cut(Cut::ApiServer).await;
    }

    /// Drops connections to the kubelet's port, as a firewall would. The node keeps renewing.
    pub async fn cut_from_probes(&self) {
        self.set_cut(Cut::Probes).await;
    }

    /// Drops 1 to 100 percent of a real node's packets, at random, in each direction. It counts as a cut.
    pub async fn lose_packets(&self, percent: u8) {
        assert!(matches!(self.0, Kind::Real(_)), "only a real node loses packets");
        self.set_cut(Cut::Percent(percent)).await;
    }

    /// Ends any cut. A dead node stays dead.
    pub async fn heal(&self) {
        self.set_cut(Cut::Nothing).await;
    }

    /// Stops the container runtime. The node renews its Lease and says that it is not ready, which takes
    /// a real kubelet 30 to 40 s. Its containers run on, and their status is no longer reported.
    pub async fn stop_runtime(&self) {
        self.set_runtime(false).await;
    }

    pub async fn start_runtime(&self) {
        self.set_runtime(true).await;
    }

    /// Stops a real node's kubelet, which starts again a second later. Its containers run on.
    pub async fn restart_kubelet(&self) {
        let Kind::Real(machine) = &self.0 else { panic!("only a real node has a kubelet to restart") };
        machine.restart_kubelet().await.expect("cannot signal a node's kubelet");
    }

    /// All that a real node's kubelet and its other programs have printed.
    #[track_caller]
    pub fn log(&self) -> String {
        let Kind::Real(machine) = &self.0 else { panic!("only a real node has a log") };
        machine.log().expect("cannot read a node's log")
    }

    /// Makes a simulated node's Lease carry times this many seconds ahead of the truth, or behind it.
    #[track_caller]
    pub fn set_clock_offset(&self, seconds: i64) {
        let Kind::Simulated(machine) = &self.0 else { panic!("a real node has the machine's clock") };
        machine.update(|state| state.clock_offset = SignedDuration::from_secs(seconds));
    }

    /// What truly runs on the node now, whatever the API server says. Sorted.
    pub async fn running(&self) -> Vec<RunningPod> {
        let mut pods = match &self.0 {
            Kind::Simulated(machine) => machine.running(),
            Kind::Real(machine) => machine.running().await.expect("cannot list a node's containers"),
        };
        pods.iter_mut().for_each(|pod| pod.containers.sort());
        pods.sort();
        pods
    }

    /// Runs a command on a real node, even one that is cut off, and returns what it printed.
    pub async fn exec(&self, program: &str, args: &[&str]) -> Result<String> {
        let Kind::Real(machine) = &self.0 else { panic!("only a real node runs commands") };
        machine.exec(program, args).await
    }

    async fn set_runtime(&self, is_up: bool) {
        match &self.0 {
            Kind::Simulated(machine) => machine.set_runtime(is_up),
            Kind::Real(machine) => machine.set_runtime(is_up).await.expect("cannot signal a node's runtime"),
        }
    }

    async fn set_cut(&self, cut: Cut) {
        match &self.0 {
            Kind::Simulated(machine) => machine.set_cut(cut).await,
            Kind::Real(machine) => machine.set_cut(cut).await.expect("cannot change a node's network"),
        }
    }
}
