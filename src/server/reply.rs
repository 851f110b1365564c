//! Replies: their headers, their errors, and the memory that they may hold.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use drover_core::time::Moment;
use drover_ops::{alloc, job, session, variable};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::catalog::Freshness;

/// All replies that wait for their readers, together.
const BUDGET_BYTES: u32 = 128 << 20;

/// Why a request is not answered. As in Nomad, the client gets these words as plain text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    BadRequest(String),
    /// Nomad's clients know a refusal by these words.
    #[error("Permission denied")]
    Denied,
    #[error("{0}")]
    NotFound(&'static str),
    #[error("Permission denied: {0}")]
    Forbidden(String),
    #[error("Drover does not serve {0}")]
    NoRoute(String),
    #[error("Drover does not serve this route with this method")]
    Method,
    #[error("the body is over {} MiB", super::call::LARGEST_BODY >> 20)]
    TooLarge,
    /// Nomad gives a 500 for a job that it refuses.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("the query is too long")]
    TooLong,
    #[error("this replica has not read the catalog yet")]
    Unsynced,
    #[error("this replica is behind that index, and cannot reach the Kubernetes API")]
    Behind,
    #[error("the Kubernetes API cannot be asked about this token")]
    Unverified,
    #[error("too many requests are under way")]
    Busy,
    #[error("the reply cannot be encoded")]
    Encoding,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let text = self.to_string();
        match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, text).into_response(),
            Self::Denied | Self::Forbidden(_) => (StatusCode::FORBIDDEN, text).into_response(),
            Self::NotFound(_) | Self::NoRoute(_) => (StatusCode::NOT_FOUND, text).into_response(),
            Self::TooLong => (StatusCode::URI_TOO_LONG, text).into_response(),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, text).into_response(),
            Self::Encoding | Self::Failed(_) => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, text).into_response(),
            Self::Unsynced | Self::Behind | Self::Unverified | Self::Busy | Self::Unavailable(_) => {
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
        }
    }
}

impl From<session::Error> for ApiError {
    fn from(error: session::Error) -> Self {
        match &error {
            session::Error::Unauthorized(_) => Self::Denied,
            session::Error::NotFound(missing) if missing.noun == "job" => Self::NotFound("job not found"),
            session::Error::NotFound(_) => Self::NotFound("not found"),
            _ if error.is_forbidden() => Self::Forbidden(error.to_string()),
            _ if error.is_transient() => Self::Unavailable(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<job::Error> for ApiError {
    fn from(error: job::Error) -> Self {
        match error {
            job::Error::Session(error) | job::Error::NotFollowed(error) => error.into(),
            job::Error::IndexConflict { .. } => Self::Failed(error.to_string()),
            _ => Self::BadRequest(error.to_string()),
        }
    }
}

impl From<alloc::Error> for ApiError {
    fn from(error: alloc::Error) -> Self {
        match error {
            alloc::Error::Session(error) => error.into(),
            alloc::Error::Job(error) => error.into(),
            _ => Self::BadRequest(error.to_string()),
        }
    }
}

impl From<variable::Error> for ApiError {
    fn from(error: variable::Error) -> Self {
        if let variable::Error::Session(error) = error {
            error.into()
        } else {
            Self::BadRequest(error.to_string())
        }
    }
}

/// A 200 from the catalog. To Nomad's clients, a replica that has lost its watch looks like a server that has lost its leader.
pub fn json(body: Body, freshness: Freshness, now: Moment) -> Response {
    let mut response = current(body, freshness.index.0);
    if !freshness.is_live(now) {
        let silence = u64::try_from(now.since(freshness.heard).as_millis()).unwrap_or(u64::MAX);
        response.headers_mut().insert("x-nomad-knownleader", HeaderValue::from_static("false"));
        response.headers_mut().insert("x-nomad-lastcontact", silence.into());
    }
    response
}

/// A 200 with what is true now.
pub fn current(body: Body, index: u64) -> Response {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("x-nomad-index", index.into());
    headers.insert("x-nomad-knownleader", HeaderValue::from_static("true"));
    headers.insert("x-nomad-lastcontact", 0.into());
    response
}

pub fn with_next_token(mut response: Response, next: Option<String>) -> Result<Response, ApiError> {
    if let Some(next) = next {
        response.headers_mut().insert("x-nomad-nexttoken", next.try_into().map_err(|_| ApiError::Encoding)?);
    }
    Ok(response)
}

/// Accounts for encoded replies until they are sent, or their connection ends.
pub struct ReplyBudget(Arc<Semaphore>);

struct BudgetedBytes {
    data: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for BudgetedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Default for ReplyBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES as usize)))
    }
}

impl ReplyBudget {
    /// JSON with a newline at its end.
    pub fn encode(&self, value: &impl Serialize, is_pretty: bool) -> Result<Bytes, ApiError> {
        let data = if is_pretty { serde_json::to_vec_pretty(value) } else { serde_json::to_vec(value) };
        let mut data = data.map_err(|_| ApiError::Encoding)?;
        data.push(b'\n');
        self.hold(data)
    }

    pub fn hold(&self, data: Vec<u8>) -> Result<Bytes, ApiError> {
        let size = u32::try_from(data.capacity()).unwrap_or(u32::MAX).min(BUDGET_BYTES);
        let room = self.0.clone().try_acquire_many_owned(size).map_err(|_| ApiError::Busy)?;
        Ok(Bytes::from_owner(BudgetedBytes { data, _room: room }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_replies_are_bounded_and_give_their_room_back() {
        let (reply_budget, text) = (ReplyBudget(Arc::new(Semaphore::new(200))), "x".repeat(100));
        let unread = reply_budget.encode(&text, false).unwrap();
        assert_eq!(reply_budget.encode(&text, false), Err(ApiError::Busy));
        drop(unread);
        assert!(reply_budget.encode(&text, false).is_ok());
    }
}
