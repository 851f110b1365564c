//! The machines and the network of a real lab without Kubernetes, for another orchestrator to run on.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::{Machine, real_nodes_possible, wiring};
use crate::{
    Node, NodeSpec, Process, Router, Tools,
    node::Kind,
    site::{Janitor, Site},
};

/// A router with no route out, and hosts that are killed and cut as real nodes are. Dropping it removes all of it.
pub struct Hosts {
    _janitor: Janitor,
    site: Arc<Site>,
}

impl Hosts {
    /// Starts the router. Needs root.
    pub async fn start() -> Result<Self> {
        real_nodes_possible()?;
        let tools = tokio::task::spawn_blocking(Tools::provision_for_real_nodes).await??;
        let (site, janitor) = Site::open(tools, true).await?;
        wiring::lay_out(&site).await?;
        Ok(Self { _janitor: janitor, site: Arc::new(site) })
    }

    /// Boots all the hosts, `n1`, `n2` and so on. Each runs a shell script, which finds `NODE_NAME` and
    /// `NODE_ADDRESS` in its environment, and a `/var/lib` of its own.
    pub async fn boot(&self, count: u8, script: &str) -> Result<Vec<Node>> {
        ensure!(count <= wiring::MAX_NODES, "a lab has at most {} hosts", wiring::MAX_NODES);
        try_join_all((1..=count).map(|number| async move {
            self.write(&format!("node{number}/init.sh"), include_str!("init.sh"))?;
            self.write(&format!("node{number}/program.sh"), script)?;
            let (spec, dir) =
                (NodeSpec::new(&format!("n{number}")), self.dir().join(format!("node{number}")));
            let machine = Machine::new(self.site.clone(), spec, number, dir);
            machine.power_on().await?;
            Ok(Node(Kind::Real(Arc::new(machine))))
        }))
        .await
    }

    pub fn router(&self) -> Router {
        Router(self.site.clone())
    }

    /// A directory that goes with the hosts, and that all of them see.
    pub fn dir(&self) -> &Path {
        &self.site.dir
    }

    /// Writes a file below [`Self::dir`], and returns its full path.
    pub fn write(&self, path: &str, contents: &str) -> Result<PathBuf> {
        self.site.write(path, contents)
    }

    /// A command that will run on the router, and end with the hosts.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.site.command(program)
    }

    /// Starts what [`Self::command`] made. `name` names its log.
    pub fn spawn(&self, name: &str, command: Command) -> Result<Process> {
        self.site.spawn(name, command)
    }
}
