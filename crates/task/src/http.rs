//! The one way in which this program makes an HTTP client.

use std::{sync::Arc, time::Duration};

use ureq::{
    Agent,
    tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Trust<'a> {
    /// The public authorities, and those in this PEM text.
    Authorities(Option<&'a str>),
    Anyone,
}

/// It takes any status for an answer, and gives up on a server that sends nothing for as long as `patience`.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is the one provider that Drover links"
)]
pub fn agent(trust: Trust, patience: Duration) -> Agent {
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let tls = match trust {
        Trust::Anyone => tls.disable_verification(true).root_certs(RootCerts::new_with_certs(&[])),
        Trust::Authorities(pem) => {
            let public =
                webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|der| Certificate::from_der(der));
            let own = parse_pem(pem.unwrap_or_default().as_bytes()).filter_map(|item| match item {
                Ok(PemItem::Certificate(certificate)) => Some(certificate),
                _ => None,
            });
            tls.root_certs(RootCerts::new_with_certs(&public.chain(own).collect::<Vec<_>>()))
        }
    };
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .user_agent("drover-task")
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT.min(patience)))
        .timeout_per_read(Some(patience))
        .timeout_per_write(Some(patience))
        // An idle connection holds its buffers, and requests are minutes apart.
        .max_idle_connections(0)
        .build()
        .into()
}
