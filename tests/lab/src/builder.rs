//! Chooses what a lab has, and brings it up.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
};

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::Semaphore;

use crate::{
    Lab, NodeSpec, Tools, control_plane::ControlPlane, lab::Fleet, outside, real, real_nodes_possible,
    simulated, site::Site,
};

/// A lab of real nodes keeps about one processor busy.
static REAL_LABS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));

/// A lab to be. Begin with [`Lab::simulated`] or [`Lab::real`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(crate) real: bool,
    pub(crate) isolated: bool,
    pub(crate) controller_manager: bool,
    pub(crate) scheduler: bool,
    pub(crate) kube_proxy: bool,
    pub(crate) frugal: bool,
    pub(crate) lease_seconds: u32,
    pub(crate) definitions: Option<PathBuf>,
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) controller_manager_flags: Vec<String>,
    pub(crate) scheduler_flags: Vec<String>,
    nodes: Vec<NodeSpec>,
}

impl Lab {
    /// A lab with simulated nodes `n1`, `n2` and so on. Any user can run it.
    pub fn simulated(nodes: usize) -> Builder {
        Builder::new(false, nodes)
    }

    /// A lab with real nodes `n1`, `n2` and so on, the controller manager and the scheduler. Needs root.
    pub fn real(nodes: usize) -> Builder {
        Builder::new(true, nodes)
    }
}

impl Builder {
    fn new(real: bool, nodes: usize) -> Self {
        Self {
            real,
            isolated: real,
            controller_manager: real,
            scheduler: real,
            kube_proxy: false,
            frugal: false,
            lease_seconds: 40,
            definitions: None,
            api_server_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
            scheduler_flags: Vec::new(),
            nodes: (1..=nodes).map(|number| NodeSpec::new(&format!("n{number}"))).collect(),
        }
    }

    /// Adds a node of your own design.
    pub fn node(mut self, spec: NodeSpec) -> Self {
        self.nodes.push(spec);
        self
    }

    /// The `nodeLeaseDurationSeconds` of nodes that do not choose their own. A stock kubelet has 40.
    pub fn lease_seconds(mut self, seconds: u32) -> Self {
        self.lease_seconds = seconds;
        self
    }

    /// Runs kube-controller-manager. Without it there is no garbage collection, no quota accounting,
    /// no aggregation of roles, and no reaction of Kubernetes' own to a silent node.
    pub fn controller_manager(mut self) -> Self {
        self.controller_manager = true;
        self
    }

    /// Runs kube-scheduler. Without it only pods with a `nodeName` run.
    pub fn scheduler(mut self) -> Self {
        self.scheduler = true;
        self
    }

    /// Runs kube-proxy on real nodes. Without it the only Service that answers is the API server's.
    pub fn kube_proxy(mut self) -> Self {
        self.kube_proxy = true;
        self
    }

    /// Gives simulated nodes a network namespace with no route out, as real ones always have. Needs root.
    pub fn isolated(mut self) -> Self {
        self.isolated = true;
        self
    }

    /// Installs the CustomResourceDefinitions in this directory, which holds one in each file.
    pub fn definitions(mut self, dir: impl Into<PathBuf>) -> Self {
        self.definitions = Some(dir.into());
        self
    }

    /// Saves processor time where labs outnumber cores. etcd and the API server get one core each and, in a
    /// lab with no other component, flag or network of its own, may be an earlier lab's, emptied.
    /// A lab of real nodes keeps all cores, since it has its share of the machine by taking turns.
    pub fn frugal(mut self) -> Self {
        self.frugal = !self.real;
        self
    }

    /// Passes one more flag to kube-apiserver.
    pub fn api_server_flag(mut self, flag: &str) -> Self {
        self.api_server_flags.push(flag.to_owned());
        self
    }

    /// Passes one more flag to kube-controller-manager. It outranks the lab's own, such as `--kube-api-qps=200`.
    pub fn controller_manager_flag(mut self, flag: &str) -> Self {
        self.controller_manager_flags.push(flag.to_owned());
        self
    }

    /// Passes one more flag to kube-scheduler. It outranks the lab's own.
    pub fn scheduler_flag(mut self, flag: &str) -> Self {
        self.scheduler_flags.push(flag.to_owned());
        self
    }

    /// Installs what is missing, starts the cluster, and waits until every node is ready for pods.
    pub async fn start(self) -> Result<Lab> {
        ensure!(self.real || !self.kube_proxy, "kube-proxy needs real nodes");
        if self.isolated {
            real_nodes_possible()?;
        }
        let provision = if self.real { Tools::provision_for_real_nodes } else { Tools::provision };
        let tools = tokio::task::spawn_blocking(provision).await??;

        let turn = if self.real { Some(REAL_LABS.acquire().await?) } else { None };

        // Hundreds of nodes need more sockets than the usual soft limit allows.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

        let (site, janitor) = Site::open(tools, self.isolated).await?;
        let site = Arc::new(site);
        let (control_plane, fleet) = self.assemble(&site).await.inspect_err(|_| janitor.print_logs())?;
        let lab = Lab { janitor, site, control_plane, fleet, nodes: Mutex::default(), _turn: turn };
        lab.join(self.nodes).await.inspect_err(|_| lab.print_logs())?;
        Ok(lab)
    }

    /// The environment of etcd and the API server.
    pub(crate) fn go_limits(&self) -> Option<(&'static str, &'static str)> {
        self.frugal.then_some(("GOMAXPROCS", "1"))
    }

    async fn assemble(&self, site: &Arc<Site>) -> Result<(ControlPlane, Fleet)> {
        if self.real {
            real::wiring::lay_out(site).await?;
        } else if self.isolated {
            outside::lay_out(site).await?;
        }
        let control_plane = ControlPlane::start(site.clone(), self).await?;
        let fleet = if self.real {
            Fleet::Real(real::Fleet::new(site, self).await?)
        } else {
            Fleet::Simulated(simulated::Fleet::start(site, &control_plane, self).await?)
        };
        Ok((control_plane, fleet))
    }
}
