//! Replies: their headers, their errors, and the memory that they may hold.

use std::sync::Arc;

use axum::{
    body::{Body, Bytes},
    http::{
        HeaderValue, StatusCode,
        header::{ALLOW, CONTENT_TYPE, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};
use drover_core::time::Moment;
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
    #[error("this API only reads")]
    Method,
    #[error("the query is too long")]
    TooLong,
    #[error("this replica has not read the catalog yet")]
    Unsynced,
    #[error("this replica is behind that index, and cannot reach the Kubernetes API")]
    Behind,
    #[error("the Kubernetes API cannot be asked about this token")]
    Unverified,
    #[error("too many replies are waiting to be read")]
    Busy,
    #[error("the reply cannot be encoded")]
    Encoding,
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let text = self.to_string();
        match self {
            Self::BadRequest(_) => (StatusCode::BAD_REQUEST, text).into_response(),
            Self::Denied => (StatusCode::FORBIDDEN, text).into_response(),
            Self::NotFound(_) => (StatusCode::NOT_FOUND, text).into_response(),
            Self::TooLong => (StatusCode::URI_TOO_LONG, text).into_response(),
            Self::Encoding => (StatusCode::INTERNAL_SERVER_ERROR, text).into_response(),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "GET")], text).into_response(),
            Self::Unsynced | Self::Behind | Self::Unverified | Self::Busy => {
                (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, "1")], text).into_response()
            }
        }
    }
}

/// A 200. To Nomad's clients, a replica that has lost its watch looks like a server that has lost its leader.
pub fn json(body: Body, freshness: Freshness, now: Moment) -> Response {
    let is_live = freshness.is_live(now);
    let silence = if is_live { 0 } else { now.since(freshness.heard).as_millis() };
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("x-nomad-index", freshness.index.0.into());
    headers.insert("x-nomad-knownleader", HeaderValue::from_static(if is_live { "true" } else { "false" }));
    headers.insert("x-nomad-lastcontact", u64::try_from(silence).unwrap_or(u64::MAX).into());
    response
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
