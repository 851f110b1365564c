//! Asks a host for a sign of life by connecting to its kubelet's port. Only the connection counts.

use std::{
    io::{self, ErrorKind},
    net::SocketAddr,
    time::Duration,
};

use drover_core::liveness::{Probe, ProbeResult};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::kubelet_tls::KubeletTls;

/// When many hosts are probed at once, most connections are closed with no handshake.
const PATIENCE_FOR_TURN: Duration = Duration::from_millis(100);
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

pub async fn connect(probe: &Probe, tls: KubeletTls) -> ProbeResult {
    match timeout(probe.timeout, TcpStream::connect(probe.address)).await {
        Ok(Ok(stream)) => {
            tokio::spawn(timeout(TIME_TO_CLOSE, close_quietly(stream, probe.address, tls)));
            ProbeResult::Answered
        }
        Err(_) => ProbeResult::Silent,
        Ok(Err(error)) => match error.kind() {
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => ProbeResult::Answered,
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => {
                ProbeResult::Silent
            }
            _ => ProbeResult::Inconclusive,
        },
    }
}

/// A kubelet logs each connection that ends before its TLS handshake does.
async fn close_quietly(stream: TcpStream, address: SocketAddr, tls: KubeletTls) -> io::Result<()> {
    timeout(PATIENCE_FOR_TURN, tls.turn()).await?;
    let mut stream = tls.handshake(stream, address, "http/1.1").await?;
    stream.shutdown().await?;
    stream.read_u8().await.map(drop)
}
