//! Replies: their headers, their errors, and the memory that they may hold.

use std::{convert::Infallible, sync::Arc};

use drover_core::time::Moment;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    Response, StatusCode,
    body::Bytes,
    header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER},
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::catalog::shelf::Stamp;

/// All replies that wait for their readers, together.
const OUTBOX_BYTES: u32 = 128 << 20;

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Why a request is not answered. As in Nomad, the client gets these words as plain text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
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

impl Problem {
    pub fn into_response(self) -> Response<Body> {
        let mut response = Response::new(Full::from(self.to_string()).boxed_unsync());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        *response.status_mut() = match self {
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Denied => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::TooLong => StatusCode::URI_TOO_LONG,
            Self::Encoding => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Method => {
                headers.insert(ALLOW, HeaderValue::from_static("GET"));
                StatusCode::METHOD_NOT_ALLOWED
            }
            Self::Unsynced | Self::Behind | Self::Unverified | Self::Busy => {
                headers.insert(RETRY_AFTER, 1.into());
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        response
    }
}

/// A 200. To Nomad's clients, a replica that has lost its watch looks like a server that has lost its leader.
pub fn json(body: Body, stamp: Stamp, now: Moment) -> Response<Body> {
    let is_live = stamp.is_live(now);
    let silence = if is_live { 0 } else { now.since(stamp.heard).as_millis() };
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert("x-nomad-index", stamp.index.0.into());
    headers.insert("x-nomad-knownleader", HeaderValue::from_static(if is_live { "true" } else { "false" }));
    headers.insert("x-nomad-lastcontact", u64::try_from(silence).unwrap_or(u64::MAX).into());
    response
}

/// Accounts for encoded replies until they are sent, or their connection ends.
pub struct Outbox(Arc<Semaphore>);

struct Parcel {
    data: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Parcel {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl Default for Outbox {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(OUTBOX_BYTES as usize)))
    }
}

impl Outbox {
    /// JSON with a newline at its end.
    pub fn encode(&self, value: &impl Serialize, is_pretty: bool) -> Result<Bytes, Problem> {
        let data = if is_pretty { serde_json::to_vec_pretty(value) } else { serde_json::to_vec(value) };
        let mut data = data.map_err(|_| Problem::Encoding)?;
        data.push(b'\n');
        let size = u32::try_from(data.capacity()).unwrap_or(u32::MAX).min(OUTBOX_BYTES);
        let room = self.0.clone().try_acquire_many_owned(size).map_err(|_| Problem::Busy)?;
        Ok(Bytes::from_owner(Parcel { data, _room: room }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_replies_are_bounded_and_give_their_room_back() {
        let (outbox, text) = (Outbox(Arc::new(Semaphore::new(200))), "x".repeat(100));
        let unread = outbox.encode(&text, false).unwrap();
        assert_eq!(outbox.encode(&text, false), Err(Problem::Busy));
        drop(unread);
        assert!(outbox.encode(&text, false).is_ok());
    }
}
