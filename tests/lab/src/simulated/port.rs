//! A simulated kubelet's port. Like a real one, it completes TLS with any client, speaks HTTP/2, and answers PINGs.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Result;
use hyper::{Response, StatusCode};
use tokio::{net::TcpStream, sync::watch, time::timeout};
use tokio_rustls::TlsAcceptor;

use super::Machine;
use crate::{pki::Credential, secs};

/// A real kubelet sends GOAWAY after this long without a request. A PING is not a request.
const IDLE_LIMIT: Duration = secs(90);

/// What a node's open connections follow.
#[derive(Clone, Copy, Default)]
pub(super) struct PortState {
    /// Nothing is answered, and nothing is closed.
    pub is_silent: bool,
    /// A connection does not outlive the boot in which it was accepted.
    pub boots: u32,
}

pub(super) fn acceptor(credential: &Credential) -> Result<TlsAcceptor> {
    let mut config = credential.server_config()?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

pub(super) async fn serve(machine: Arc<Machine>, tls: TlsAcceptor) {
    loop {
        let stream = machine.listener.accept().await;
        tokio::spawn(carry(stream, tls.clone(), machine.port.subscribe()));
    }
}

/// Silence is a time in which the conversation is not polled. What arrives meanwhile is answered afterwards,
/// as it would be once TCP had sent it again.
async fn carry(stream: TcpStream, tls: TlsAcceptor, mut port: watch::Receiver<PortState>) {
    let boot = port.borrow().boots;
    let mut conversation = pin!(converse(stream, tls));
    loop {
        let PortState { is_silent, boots } = *port.borrow_and_update();
        if boots != boot && !is_silent {
            return;
        }
        tokio::select! {
            biased;
            changed = port.changed() => if changed.is_err() { return },
            _ = &mut conversation, if !is_silent => return,
        }
    }
}

/// A bare TCP probe ends this in the handshake. `h2` answers PINGs while it waits for a request.
async fn converse(stream: TcpStream, tls: TlsAcceptor) -> Result<()> {
    let mut connection = h2::server::handshake(tls.accept(stream).await?).await?;
    loop {
        match timeout(IDLE_LIMIT, connection.accept()).await {
            Ok(Some(request)) => {
                let (_, mut reply) = request?;
                reply.send_response(Response::builder().status(StatusCode::UNAUTHORIZED).body(())?, true)?;
            }
            Ok(None) => return Ok(()),
            Err(_idle) => connection.graceful_shutdown(),
        }
    }
}
