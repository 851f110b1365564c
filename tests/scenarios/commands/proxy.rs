//! An HTTP and SOCKS5 proxy that leads to one API server, whatever it is asked for.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use kube::config::Kubeconfig;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::harness::Cluster;

pub struct Proxy {
    pub address: SocketAddr,
    /// Flags that name the API server by an address which leads to this host, and is not exempt as loopback.
    pub server_flags: String,
    tunnels: Arc<AtomicUsize>,
}

impl Proxy {
    pub async fn start(cluster: &Cluster) -> Self {
        let entry = Kubeconfig::read_from(cluster.kubeconfig()).unwrap().clusters.remove(0).cluster.unwrap();
        let server: SocketAddr = entry.server.unwrap().trim_start_matches("https://").parse().unwrap();
        let name = entry.tls_server_name.unwrap_or_else(|| server.ip().to_string());
        let server_flags = format!("--server https://0.0.0.0:{} --tls-server-name {name}", server.port());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), server_flags, tunnels: Arc::default() };
        let tunnels = proxy.tunnels.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tunnels.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(tunnel(client, server));
            }
        });
        proxy
    }

    /// Whether anyone has connected since this was last asked.
    pub fn was_used(&self) -> bool {
        self.tunnels.swap(0, Ordering::Relaxed) > 0
    }
}

async fn tunnel(mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
    const SOCKS5: u8 = 5;
    if client.read_u8().await? == SOCKS5 {
        let methods = client.read_u8().await?;
        client.read_exact(&mut vec![0; methods.into()]).await?;
        client.write_all(&[SOCKS5, 0]).await?;
        // A request for an IPv4 address, and its grant.
        client.read_exact(&mut [0; 10]).await?;
        client.write_all(&[SOCKS5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    } else {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await.map(drop)
}
