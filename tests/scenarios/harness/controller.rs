//! One `drover controller` process, with its own breakable way to the API server.

use std::{net::SocketAddr, ops::Deref};

use drover_lab::{Gateway, Process, eventually};

use super::{Cluster, DROVER, PATIENCE};

pub struct Controller {
    process: Process,
    pub gateway: Gateway,
    pub address: SocketAddr,
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Cluster {
    /// Starts a replica with these extra flags, and waits until it is ready. It stops when dropped.
    pub async fn controller(&self, name: &str, flags: &[&str]) -> Controller {
        self.controller_through(self.gateway(name).await, name, flags).await
    }

    pub async fn controller_through(&self, gateway: Gateway, name: &str, flags: &[&str]) -> Controller {
        let address = self.free_address();
        let listen = address.to_string();
        let args = [&["controller", "--identity", name, "--listen", &listen], flags].concat();
        let process = self.run(name, DROVER, &gateway, &args);
        let is_ready = async || self.get(address, "/readyz").await.is_ok_and(|page| page.status == 200);
        eventually(&format!("controller {name} is ready"), PATIENCE, is_ready).await;
        Controller { process, gateway, address }
    }

    /// Starts the cluster's only replica, and waits until it leads and every node has a phase.
    pub async fn leader(&self, name: &str, flags: &[&str]) -> Controller {
        let controller = self.controller(name, flags).await;
        self.until_leading(&controller).await;
        for node in self.nodes() {
            eventually("every node is judged", PATIENCE, async || self.phase(node.name()).await).await;
        }
        controller
    }

    pub async fn until_leading(&self, controller: &Controller) {
        let leads = async || self.metric(controller, "drover_leader").await == Some(1.0);
        eventually("the controller leads", PATIENCE, leads).await;
    }

    /// The sum of the series whose name and labels start with `series`; `None` if it cannot be scraped.
    pub async fn metric(&self, controller: &Controller, series: &str) -> Option<f64> {
        let page = self.get(controller.address, "/metrics").await.ok()?;
        let lines = page.body.lines().filter_map(|line| line.strip_prefix(series));
        let lines = lines.filter(|rest| !rest.starts_with(|c: char| c == '_' || c.is_alphanumeric()));
        lines.map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}
