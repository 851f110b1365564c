//! A client on which every request has a deadline, and which does not trust its sockets after a timeout.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{Request, header::RETRY_AFTER};
use kube::{
    Client, Config,
    client::{AuthError, Body},
    core::Status,
};

use super::metrics::RequestMetrics;

/// A connection that is not made in this long is better started again: the kernel's own retries back off.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server answered with an error.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    #[error("no answer from the API server in time")]
    Timeout,
    #[error("{0}")]
    Transport(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(status) = self { Some(status.code) } else { None }
    }

    /// How long the API server has asked us to stay away; zero if it has not.
    pub fn retry_after(&self) -> Duration {
        let Self::Api(status) = self else { return Duration::ZERO };
        Duration::from_secs(status.details.as_ref().map_or(0, |details| details.retry_after_seconds.into()))
    }
}

/// Sends a request, and returns the body of a successful reply. kube's own methods drop the headers of a
/// refusal, and the API server's flow control gives its `Retry-After` nowhere else.
pub async fn send(client: &Client, request: Request<Vec<u8>>) -> Result<Body, Error> {
    let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let text = body.collect().await?.to_bytes();
    let plain = || Status::failure(String::from_utf8_lossy(&text).trim(), "");
    let mut status: Status = serde_json::from_slice(&text).unwrap_or_else(|_| plain());
    status.code = head.status.as_u16();
    if status.details.is_none()
        && let Some(seconds) =
            head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok())
    {
        status.details = serde_json::from_value(serde_json::json!({ "retryAfterSeconds": seconds })).ok();
    }
    Err(Error::Api(Box::new(status)))
}

/// The outer layers of a transport error only say which library it passed through.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let mut cause = error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string()
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Api(status),
            // The plugin has said why on standard error, and kube's account is a dump of the process's output.
            kube::Error::Auth(AuthError::AuthExecRun { .. }) => {
                Self::Transport("the plugin gave none".to_owned())
            }
            _ => Self::Transport(root_cause(&error)),
        }
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Transport(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Transport(format!("malformed JSON: {error}"))
    }
}

pub struct Connection {
    config: Config,
    client: Mutex<Arc<Client>>,
    metrics: Option<RequestMetrics>,
}

impl Connection {
    pub fn new(mut config: Config) -> Result<Self, Error> {
        // Retries are the planners' business: a call that retries itself outlives its leader's term.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let client = Mutex::new(Arc::new(Client::try_from(config.clone())?));
        Ok(Self { config, client, metrics: None })
    }

    pub fn with_metrics(self, metrics: RequestMetrics) -> Self {
        Self { metrics: Some(metrics), ..self }
    }

    pub async fn call<T, F>(&self, deadline: Duration, request: impl FnOnce(Client) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let client = self.client.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let result =
            tokio::time::timeout(deadline, request(Client::clone(&client))).await.unwrap_or_else(|_| {
                self.replace(&client);
                Err(Error::Timeout)
            });
        if let Some(metrics) = &self.metrics {
            metrics.count(result.as_ref().err());
        }
        result
    }

    /// When packets are dropped without a reset, every pooled socket is as dead as the one that timed
    /// out, and each would cost another deadline.
    fn replace(&self, stale: &Arc<Client>) {
        let mut current = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&current, stale)
            && let Ok(fresh) = Client::try_from(self.config.clone())
        {
            *current = Arc::new(fresh);
        }
    }
}
