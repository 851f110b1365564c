//! A running lab: its API server, its nodes and the programs on its network.

use std::{
    ffi::OsStr,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use crate::{
    Gateway, Image, Node, NodeSpec, Page, Process, RunningPod, SimulatedPod, Tools,
    control_plane::ControlPlane,
    node::Kind,
    real, secs, simulated,
    site::{Janitor, Site},
};

const HTTP_LIMIT: Duration = secs(3);

/// How many nodes register at once.
const JOIN_CONCURRENCY: usize = 16;

/// A running cluster. Dropping it removes all of it, but for an API server that a frugal lab
/// passes on. Dropping it in a panic first saves the logs.
pub struct Lab {
    // First, so that it is dropped while the logs still end with the failure.
    pub(crate) janitor: Janitor,
    pub(crate) site: Arc<Site>,
    pub(crate) control_plane: ControlPlane,
    pub(crate) fleet: Fleet,
    pub(crate) nodes: Mutex<Vec<Node>>,
    pub(crate) _turn: Option<tokio::sync::SemaphorePermit<'static>>,
}

pub(crate) enum Fleet {
    Simulated(simulated::Fleet),
    Real(real::Fleet),
}

impl Lab {
    /// An administrator's client, which no fault touches but the API server's stopping.
    pub fn client(&self) -> kube::Client {
        self.control_plane.client.clone()
    }

    /// An administrator's kubeconfig, good on the host for as long as the lab lives.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    /// A directory that goes with the lab. A scenario may keep files in it.
    pub fn dir(&self) -> &Path {
        &self.site.dir
    }

    /// An administrator's, for a program on the lab's network that needs what no gateway carries, such as `exec`.
    pub fn inner_kubeconfig(&self, user: &str) -> Result<PathBuf> {
        self.control_plane.kubeconfig_for(user, Some(crate::pki::MASTERS))
    }

    pub fn tools(&self) -> &Tools {
        &self.site.tools
    }

    pub fn is_real(&self) -> bool {
        matches!(self.fleet, Fleet::Real(_))
    }

    /// Prints the end of each log.
    pub fn print_logs(&self) {
        self.janitor.print_logs();
    }

    /// Where programs on the lab's network find the API server.
    pub fn api_server_url(&self) -> String {
        format!("https://{}", self.control_plane.server.address)
    }

    /// Stores an object as a restored backup would: with its own UID and status, and past validation.
    pub async fn restore(&self, object: &serde_json::Value) -> Result<()> {
        let text = |pointer| object.pointer(pointer).and_then(serde_json::Value::as_str);
        let kind = text("/kind").context("it has no kind")?.to_lowercase();
        let folder =
            match (text("/apiVersion").and_then(|version| version.strip_prefix("drover.dev/")), &*kind) {
                (Some(_), _) => format!("drover.dev/{kind}s"),
                (None, "service") => "services/specs".to_owned(),
                (None, _) => format!("{kind}s"),
            };
        let key = [Some(&*folder), text("/metadata/namespace"), text("/metadata/name")];
        self.control_plane.server.etcd.put(&Vec::from_iter(key.into_iter().flatten()).join("/"), object).await
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&self) {
        self.control_plane.server.stop();
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn start_api_server(&self) {
        self.control_plane.server.run().await.expect("cannot start the API server");
    }

    /// Waits until the API server serves these definitions, each named `PLURAL.GROUP`.
    pub async fn until_served(&self, definitions: &[&str]) {
        self.control_plane.server.until_served(definitions).await.expect("a definition is not served");
    }

    /// Every node, dead or alive, in the order of joining.
    pub fn nodes(&self) -> Vec<Node> {
        self.nodes.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Node {
        let node = self.nodes().into_iter().find(|node| node.name() == name);
        node.unwrap_or_else(|| panic!("the lab has no node {name}"))
    }

    /// Adds a node, and waits until it is ready.
    pub async fn add_node(&self, spec: NodeSpec) -> Node {
        let name = spec.name.clone();
        self.join(vec![spec]).await.expect("cannot add a node");
        self.node(&name)
    }

    pub(crate) async fn join(&self, specs: Vec<NodeSpec>) -> Result<()> {
        let joining = stream::iter(specs).map(|spec| async move {
            anyhow::Ok(Node(match &self.fleet {
                Fleet::Simulated(fleet) => Kind::Simulated(fleet.add(spec).await?),
                Fleet::Real(fleet) => Kind::Real(fleet.add(&self.control_plane, spec).await?),
            }))
        });
        let joined: Vec<_> = joining.buffered(JOIN_CONCURRENCY).try_collect().await?;
        self.nodes.lock().unwrap().extend(joined);
        Ok(())
    }

    /// What truly runs on all nodes now, whatever the API server says.
    pub async fn running(&self) -> Vec<RunningPod> {
        let mut pods = Vec::new();
        for node in self.nodes() {
            pods.extend(node.running().await);
        }
        pods
    }

    /// The controls of a pod that a simulated node has started. If two nodes have one of this name,
    /// they are the newer pod's.
    #[track_caller]
    pub fn pod(&self, namespace: &str, name: &str) -> SimulatedPod {
        let Fleet::Simulated(fleet) = &self.fleet else { panic!("only simulated pods have controls") };
        fleet.pod(namespace, name).unwrap_or_else(|| panic!("no node has started pod {namespace}/{name}"))
    }

    /// Puts an image on every real node, present and future. Simulated nodes need none.
    pub async fn import(&self, image: Image) {
        if let Fleet::Real(fleet) = &self.fleet {
            fleet.import(image).await.expect("cannot import an image");
        }
    }

    /// Runs a program on the lab's network, with a gateway's kubeconfig in `KUBECONFIG`. `name` names its log.
    pub fn run(&self, name: &str, program: impl AsRef<OsStr>, gateway: &Gateway, args: &[&str]) -> Process {
        let mut command = self.command(program);
        command.args(args).env("KUBECONFIG", gateway.kubeconfig());
        self.spawn(name, command)
    }

    /// A command that will run on the lab's network, with no kubeconfig, and end with the lab.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.site.command(program);
        // Left unset, it would stand for the user's own cluster.
        command
            .env("KUBECONFIG", self.dir().join("no-kubeconfig"))
            .env("KUBECACHEDIR", self.dir().join("cache"));
        command
    }

    /// Starts what [`Self::command`] made. `name` names its log.
    pub fn spawn(&self, name: &str, command: Command) -> Process {
        self.site.spawn(name, command).expect("cannot start a process")
    }

    /// A loopback address and port on the lab's network, for a program to listen on.
    pub fn free_address(&self) -> SocketAddr {
        self.site.network.free_address().expect("cannot find a free port")
    }

    /// Fetches `http://ADDRESS/PATH` from a process, a real pod or a real node. Gives up after 3 s.
    pub async fn get(&self, address: impl ToString, path: &str) -> Result<Page> {
        let address = address.to_string();
        let fetch = async { timeout(HTTP_LIMIT, self.site.network.get(address.parse()?, path)).await? };
        fetch.await.with_context(|| format!("GET http://{address}{path}"))
    }

    /// Whether a TCP connection to an address on the lab's network is accepted within a second.
    /// `None` is silence; `Some(false)` is a refusal or another error.
    pub async fn accepts(&self, address: SocketAddr) -> Option<bool> {
        timeout(secs(1), self.site.network.connect(address)).await.ok().map(|result| result.is_ok())
    }
}
