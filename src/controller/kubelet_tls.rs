//! The TLS of links and probes. It takes any certificate: most kubelets sign their own, and nothing is sent. Whoever
//! could pose as a kubelet here could as well answer the bare connections that are the evidence.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::TcpStream,
    sync::Mutex,
    time::{Interval, MissedTickBehavior, interval},
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
        client::{
            Resumption,
            danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        },
        pki_types::{CertificateDer, ServerName, UnixTime},
    },
};

use crate::pem;

/// Handshakes take turns. Thousands at once would make links late, and each late link calls for more handshakes.
const BETWEEN_HANDSHAKES: Duration = Duration::from_millis(4);

#[derive(Clone)]
pub struct KubeletTls {
    connector: TlsConnector,
    turns: Arc<Mutex<Interval>>,
}

impl KubeletTls {
    pub fn new() -> Result<Self, Error> {
        let mut config = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyCertificate))
            .with_no_client_auth();
        config.resumption = Resumption::disabled();
        let mut turns = interval(BETWEEN_HANDSHAKES);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { connector: Arc::new(config).into(), turns: Arc::new(turns.into()) })
    }

    /// Waits until the caller may start a handshake. The first to ask goes first.
    pub async fn turn(&self) {
        self.turns.lock().await.tick().await;
    }

    pub async fn handshake(
        &self,
        stream: TcpStream,
        address: SocketAddr,
        protocol: &str,
    ) -> io::Result<TlsStream<TcpStream>> {
        self.connector.with_alpn(vec![protocol.into()]).connect(address.ip().into(), stream).await
    }
}

#[derive(Debug)]
struct AnyCertificate;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        pem::provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test]
    async fn handshakes_that_are_asked_for_at_once_take_turns() {
        let start = Instant::now();
        let tls = KubeletTls::new().unwrap();
        join_all((0..=50).map(async |_| tls.clone().turn().await)).await;
        assert!(start.elapsed() >= BETWEEN_HANDSHAKES * 50);
    }
}
