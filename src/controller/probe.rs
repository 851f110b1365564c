//! Asks a host for a sign of life by connecting to its kubelet's port. Nothing is sent.

use std::io::ErrorKind;

use drover_core::liveness::{Probe, ProbeResult};
use tokio::net::TcpStream;

pub async fn connect(probe: &Probe) -> ProbeResult {
    match tokio::time::timeout(probe.timeout, TcpStream::connect(probe.address)).await {
        Ok(Ok(_)) => ProbeResult::Answered,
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
