//! A simulated kubelet's port answers HTTP/2 PINGs as a real one does, and is silent while its node is.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use drover_lab::{Lab, Node, Result, secs};
use h2::{Ping, PingPong, client::SendRequest};
use hyper::body::Bytes;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore,
        pki_types::{CertificateDer, pem::PemObject},
    },
};

const SILENCE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = secs(10);

#[tokio::test]
async fn an_open_connection_is_answered_only_while_its_node_can_be_reached() -> Result<()> {
    let lab = Lab::simulated(1).start().await?;
    let node = lab.node("n1");
    assert_eq!(lab.accepts(node.kubelet_address()).await, Some(true));
    let (_requests, mut pings) = connect(&lab, &node).await?;
    timeout(PATIENCE, pings.ping(Ping::opaque())).await??;

    node.cut_from_api_server().await;
    timeout(PATIENCE, pings.ping(Ping::opaque())).await??;

    node.cut().await;
    after_silence(&mut pings, node.heal()).await?;
    node.cut_from_probes().await;
    after_silence(&mut pings, node.heal()).await?;

    node.kill().await;
    assert!(after_silence(&mut pings, node.restart()).await.is_err(), "a connection outlived a reboot");
    let (_requests, mut pings) = connect(&lab, &node).await?;
    timeout(PATIENCE, pings.ping(Ping::opaque())).await??;
    Ok(())
}

/// Sends a PING, sees that nothing comes of it before the repair, and returns what does afterwards.
async fn after_silence(pings: &mut PingPong, repair: impl Future<Output = ()>) -> Result<(), h2::Error> {
    let mut ping = pin!(pings.ping(Ping::opaque()));
    assert!(timeout(SILENCE, &mut ping).await.is_err(), "the node is not silent");
    repair.await;
    timeout(PATIENCE, ping).await.expect("the node is still silent").map(drop)
}

/// The connection lasts for as long as the handle for its requests.
async fn connect(lab: &Lab, node: &Node) -> Result<(SendRequest<Bytes>, PingPong)> {
    let authority = kube::config::Kubeconfig::read_from(lab.kubeconfig())?.clusters.remove(0).cluster;
    let authority = authority.and_then(|cluster| cluster.certificate_authority).context("no authority")?;
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority)?)?;
    #[allow(deprecated, reason = "takes the provider that kube does; naming ring's is deprecated too")]
    let mut config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];

    let stream = TcpStream::connect(node.kubelet_address()).await?;
    let stream = TlsConnector::from(Arc::new(config)).connect("kubelet".try_into()?, stream).await?;
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let (requests, mut connection) = h2::client::handshake(stream).await?;
    let pings = connection.ping_pong().context("a connection has no PINGs")?;
    tokio::spawn(connection);
    Ok((requests, pings))
}
