//! The machine that a lab's control plane runs on, as other programs see it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use serde_json::json;
use tokio::net::TcpStream;

use crate::{Lab, real::wiring, site::Site};

/// What every real node and every pod can reach, unless it is cut off.
#[derive(Clone)]
pub struct Router(pub(crate) Arc<Site>);

impl Router {
    pub const ADDRESS: Ipv4Addr = wiring::ROUTER;

    pub async fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        self.0.network.connect(address).await
    }

    /// Cuts the processes that run with this Unix group from every node. They still reach the API server.
    pub async fn cut_group_from_nodes(&self, group: u32) {
        wiring::set_group_cut(&self.0, Some(group)).await.expect("cannot change the router's network");
    }

    pub async fn heal_group(&self) {
        wiring::set_group_cut(&self.0, None).await.expect("cannot change the router's network");
    }

    /// Hands each connection to this port of [`Self::ADDRESS`] to `serve`, for as long as the lab lives.
    pub fn serve<F>(&self, port: u16, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let _runtime = self.0.runtime.enter();
        let listener = self.0.network.listen((Self::ADDRESS, port).into())?;
        tokio::spawn(async move {
            loop {
                let stream = listener.accept().await;
                tokio::spawn(serve(stream));
            }
        });
        Ok(())
    }
}

impl Lab {
    #[track_caller]
    pub fn router(&self) -> Router {
        assert!(self.is_real(), "only real nodes have a router");
        Router(self.site.clone())
    }

    /// A kubeconfig for a program on the lab's network, with no gateway to slow or break it.
    pub fn direct_kubeconfig(&self, token: &str) -> Result<PathBuf> {
        let server = &self.control_plane.server;
        server.authority.kubeconfig(&self.site, server.address, json!({"token": token}))
    }
}
