//! Consul's catalog over HTTP. Every call has a deadline and a limit on its reply.

use std::{path::PathBuf, sync::Arc, time::Duration};

use drover_ops::cluster::connection::root_cause;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, StatusCode, Uri, body::Bytes, header::HeaderValue};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, pki_types::ServerName, sign::SingleCertAndKey};

use super::{
    diff::Write,
    wire::{Check, Deregistration, Node, Registration, StoredNode},
};
use crate::pem::{self, KeyPairFiles};

const DEADLINE: Duration = Duration::from_secs(10);
/// Room for some 100,000 entries.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_MESSAGE_CHARS: usize = 200;
/// Consul answers 500 both to a bad entry and when its servers are in trouble. Only the words differ.
const OUTAGE_MESSAGES: [&str; 9] = [
    "No cluster leader",
    "No known Consul servers",
    "not the leader",
    "leadership lost",
    "Not ready to serve",
    "rate limit exceeded",
    "rpc error getting client",
    "i/o timeout",
    "rpc error making call: EOF",
];

/// Where Consul is, and the files that let us in.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    pub url: Uri,
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub key_pair: Option<KeyPairFiles>,
    /// The name in Consul's certificate, if not the URL's host.
    pub server_name: Option<ServerName<'static>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Files(#[from] pem::Error),
    #[error("{0} does not hold a token")]
    Token(PathBuf),
    #[error("Consul answered {0}: {1}")]
    Refused(StatusCode, String),
    /// Says nothing about the request.
    #[error("Consul is unavailable, and answered {0}: {1}")]
    Unavailable(StatusCode, String),
    #[error("no answer from Consul in time")]
    Timeout,
    #[error("{0}")]
    Transport(String),
    #[error("malformed JSON: {0}")]
    Json(#[from] serde_json::Error),
}

impl Error {
    fn of_reply(status: StatusCode, message: String) -> Self {
        let is_general = match status.as_u16() {
            408 | 429 | 502..=504 => true,
            500 => OUTAGE_MESSAGES.iter().any(|words| message.contains(words)),
            _ => false,
        };
        if is_general { Self::Unavailable(status, message) } else { Self::Refused(status, message) }
    }
}

pub struct Client {
    http: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    base: String,
    token: Option<HeaderValue>,
}

impl Client {
    /// Reads the files as they are now.
    pub fn new(options: &ClientOptions) -> Result<Self, Error> {
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls(options)?).https_or_http();
        if let Some(name) = options.server_name.clone() {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let token = options.token_file.as_ref().map(|path| {
            let token = HeaderValue::from_bytes(pem::read(path)?.trim_ascii()).ok();
            let mut token =
                token.filter(|token| !token.is_empty()).ok_or_else(|| Error::Token(path.clone()))?;
            token.set_sensitive(true);
            Ok::<_, Error>(token)
        });
        Ok(Self {
            http: legacy::Client::builder(TokioExecutor::new()).build(connector.enable_http1().build()),
            base: options.url.to_string().trim_end_matches('/').to_owned(),
            token: token.transpose()?,
        })
    }

    /// The reads are consistent: a stale one would hide a change, or have it written twice.
    pub async fn read(&self, node: &Node) -> Result<StoredNode, Error> {
        let get = |part| self.call(Method::GET, format!("{part}/node/{}?consistent", node.node), Vec::new());
        let stored: Option<StoredNode> = serde_json::from_slice(&get("catalog").await?)?;
        let checks: Option<Vec<Check>> = serde_json::from_slice(&get("health").await?)?;
        let checks = checks.into_iter().flatten().map(|check| (check.id.clone(), check)).collect();
        Ok(StoredNode { checks, ..stored.unwrap_or_default() })
    }

    pub async fn write(&self, node: &Node, write: &Write) -> Result<(), Error> {
        let Node { node, address, meta, .. } = node;
        let body = match write {
            Write::Register { service, check } => serde_json::to_vec(&Registration {
                node,
                address,
                node_meta: meta,
                skip_node_update: true,
                service,
                check,
            }),
            Write::Deregister(service_id) => serde_json::to_vec(&Deregistration { node, service_id }),
        };
        self.call(Method::PUT, format!("catalog/{}", write.verb()), body?).await.map(drop)
    }

    async fn call(&self, method: Method, path: String, body: Vec<u8>) -> Result<Bytes, Error> {
        let mut request = Request::builder().method(method).uri(format!("{}/v1/{path}", self.base));
        if let Some(token) = &self.token {
            request = request.header("x-consul-token", token);
        }
        let request = request.body(body.into()).map_err(|error| Error::Transport(error.to_string()))?;
        let exchange = async {
            let response =
                self.http.request(request).await.map_err(|error| Error::Transport(root_cause(&error)))?;
            let status = response.status();
            let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
            let body = body.map_err(|error| Error::Transport(error.to_string()))?.to_bytes();
            if status.is_success() {
                return Ok(body);
            }
            let message =
                String::from_utf8_lossy(body.trim_ascii()).chars().take(MAX_MESSAGE_CHARS).collect();
            Err(Error::of_reply(status, message))
        };
        tokio::time::timeout(DEADLINE, exchange).await.unwrap_or(Err(Error::Timeout))
    }
}

fn tls(options: &ClientOptions) -> Result<ClientConfig, pem::Error> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &options.ca_file {
        for certificate in pem::certificates(path)? {
            roots.add(certificate).map_err(|error| pem::Error::Unusable(path.clone(), error))?;
        }
    }
    let config =
        ClientConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions()?;
    let config = config.with_root_certificates(roots);
    Ok(match &options.key_pair {
        Some(files) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(files.load()?))),
        None => config.with_no_client_auth(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_with_consul_is_not_the_refusal_of_an_entry() {
        for (status, message, is_refusal) in [
            (429, "", false),
            (502, "", false),
            (503, "", false),
            (504, "", false),
            (500, "rpc error making call: No cluster leader", false),
            (500, "Invalid service address", true),
            (403, "rpc error making call: Permission denied", true),
            (400, "", true),
        ] {
            let error = Error::of_reply(StatusCode::from_u16(status).unwrap(), message.to_owned());
            assert_eq!(matches!(error, Error::Refused(..)), is_refusal, "{error}");
        }
    }
}
