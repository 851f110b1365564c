//! What a scenario needs to run programs that are neither Kubernetes nor Drover: a network that they
//! cannot leave, connections into it, certificates, and something to answer at simulated pods' addresses.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::{body::Bytes, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{io::copy_bidirectional, net::TcpStream};

use crate::{
    Lab,
    listener::Listener,
    network::Namespace,
    site::{Site, output},
};

/// Gives an isolated lab of simulated nodes its loopback, and makes their pods' addresses its own.
pub(crate) async fn lay_out(site: &Site) -> Result<()> {
    assert!(site.network.is_isolated(), "the host's network is not ours to change");
    let mut command = site.command(site.tools.path("ip"));
    command.args(["-batch", "-"]);
    output(command, "link set lo up\nroute add local 198.18.0.0/15 dev lo\n").await.map(drop)
}

impl Lab {
    /// Runs what [`Self::command`] made to its end. Returns what it printed, or an error that quotes its complaint.
    pub async fn output(&self, command: Command) -> Result<String> {
        output(command, "").await
    }

    /// Connects to an address on the lab's network.
    pub async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        self.site.network.connect(address).await
    }

    /// An address on the host's loopback that leads to this one on the lab's network, for another lab's programs.
    pub fn publish(&self, address: SocketAddr) -> SocketAddr {
        forward_from_host(&self.site, address).expect("cannot publish an address")
    }

    /// The certificate of the lab's authority.
    pub fn authority(&self) -> &Path {
        &self.control_plane.server.authority.certificate
    }

    /// The files of a new certificate and its key, good for a client and for a server with this name.
    pub fn certificate(&self, name: &str) -> (PathBuf, PathBuf) {
        let issued = self.control_plane.server.authority.issue(&self.site, name, None, &[name.to_owned()]);
        issued.map(|pair| (pair.certificate, pair.key)).expect("cannot issue a certificate")
    }

    /// Answers HTTP on this port of every simulated pod's address, alive or not, with the address that was
    /// dialled. Only in an isolated lab.
    pub fn answer_for_pods(&self, port: u16) {
        assert!(self.site.network.is_isolated(), "this would listen on all of the host's addresses");
        let _runtime = self.site.runtime.enter();
        let listener = self.site.network.listen((Ipv4Addr::UNSPECIFIED, port).into()).expect("cannot listen");
        tokio::spawn(async move {
            loop {
                let stream = listener.accept().await;
                let Ok(dialled) = stream.local_addr() else { continue };
                let answer = service_fn(move |_| async move {
                    anyhow::Ok(hyper::Response::new(Full::<Bytes>::from(dialled.ip().to_string())))
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
            }
        });
    }
}

/// Opens a port on the host's loopback that leads to an address on the lab's network.
pub(crate) fn forward_from_host(site: &Arc<Site>, target: SocketAddr) -> Result<SocketAddr> {
    let _runtime = site.runtime.enter();
    let listener = Listener::bind(&Namespace::default(), (Ipv4Addr::LOCALHOST, 0).into())
        .context("cannot listen on loopback")?;
    let (address, site) = (listener.address, site.clone());
    tokio::spawn(async move {
        loop {
            let (mut outer, site) = (listener.accept().await, site.clone());
            tokio::spawn(async move {
                if let Ok(mut inner) = site.network.connect(target).await {
                    let _ = copy_bidirectional(&mut outer, &mut inner).await;
                }
            });
        }
    });
    Ok(address)
}
