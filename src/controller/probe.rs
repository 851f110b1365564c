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
use tokio_rustls::TlsConnector;

const TIME_TO_CLOSE: Duration = Duration::from_secs(2);

pub async fn connect(probe: &Probe, tls: TlsConnector) -> ProbeResult {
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
async fn close_quietly(stream: TcpStream, address: SocketAddr, tls: TlsConnector) -> io::Result<()> {
    let mut stream = tls.connect(address.ip().into(), stream).await?;
    stream.shutdown().await?;
    stream.read_u8().await.map(drop)
}
