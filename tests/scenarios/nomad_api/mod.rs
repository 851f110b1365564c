//! Nomad's own tools against Drover, on networks that they cannot leave.

mod clients;
mod commands;
mod pipeline;
mod rights;

use std::{ffi::OsStr, net::SocketAddr, process::Command};

use drover_lab::{Process, eventually};

use crate::harness::{Cluster, DROVER, PATIENCE, ROOT};

/// `drover proxy`, with an administrator's credentials.
pub struct Proxy {
    pub address: SocketAddr,
    _process: Process,
}

impl Cluster {
    pub async fn proxy(&self) -> Proxy {
        let (mut command, address) = (self.command(DROVER), self.free_address());
        command
            .args(["proxy", &format!("--listen={address}")])
            .env("KUBECONFIG", self.inner_kubeconfig("proxy").unwrap());
        let process = self.spawn("proxy", command);
        let is_up = async || self.accepts(address).await == Some(true);
        eventually("the proxy listens", PATIENCE, is_up).await;
        Proxy { address, _process: process }
    }

    /// A program that starts among the fixtures, and takes this address for Nomad's.
    pub fn client_of(&self, address: SocketAddr, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.current_dir(format!("{ROOT}/tests/scenarios/nomad_api/fixtures"));
        command
            .env("NOMAD_ADDR", format!("http://{address}"))
            .env("HOME", self.dir())
            .env("TMPDIR", self.dir());
        command
    }
}
