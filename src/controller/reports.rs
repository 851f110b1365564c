//! Takes the reports of pods' sidecars, and hands each to the engine once the API server has said whose it is.
//!
//! A report only says what its pod needs. The reply holds nothing: answers reach a pod through its kubelet.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    routing::post,
};
use drover_api::sidecar::{REPORT_AUDIENCE, REPORT_PATH};
use drover_core::{
    election::Leadership,
    files::Report,
    object::{Key, Uid},
};
use drover_ops::cluster::connection::Connection;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::{Api, api::PostParams};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, mpsc, oneshot, watch},
    time::timeout,
};

use crate::clock::Clock;

/// Reports that are taken at one time. A sidecar tries again.
pub const IN_FLIGHT: usize = 32;
/// What it asks for is stored in an annotation, and those of one object may take 256 KiB together.
const LARGEST_REPORT: usize = 128 << 10;
const DEADLINE: Duration = Duration::from_secs(3);

pub struct PodReport {
    pub pod: Key,
    pub uid: Uid,
    pub report: Report,
    /// Whether the engine has taken it.
    pub taken: oneshot::Sender<bool>,
}

pub struct Reception {
    pub reviews: Connection,
    pub leadership: watch::Receiver<Leadership>,
    pub clock: Clock,
    pub engine: mpsc::Sender<PodReport>,
    pub places: Semaphore,
}

pub async fn serve(listener: TcpListener, reception: Reception) {
    let routes = Router::new().route(REPORT_PATH, post(receive)).with_state(Arc::new(reception));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the server for tasks' reports has stopped");
    }
}

async fn receive(
    State(reception): State<Arc<Reception>>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), StatusCode> {
    const LATER: StatusCode = StatusCode::SERVICE_UNAVAILABLE;
    reception.leadership.borrow().term_at(reception.clock.moment()).ok_or(LATER)?;
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let token = token.ok_or(StatusCode::UNAUTHORIZED)?;
    // The body is read before a place is taken, so that a slow sender holds none.
    let json =
        timeout(DEADLINE, to_bytes(body, LARGEST_REPORT)).await.map_err(|_| StatusCode::REQUEST_TIMEOUT)?;
    let json = json.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
    let _place = reception.places.try_acquire().map_err(|_| LATER)?;

    let spec =
        TokenReviewSpec { token: Some(token.to_owned()), audiences: Some(vec![REPORT_AUDIENCE.to_owned()]) };
    let review = TokenReview { spec, ..TokenReview::default() };
    let create = |client| async move { Ok(Api::all(client).create(&PostParams::default(), &review).await?) };
    let review: TokenReview = reception.reviews.call(DEADLINE, create).await.map_err(|error| {
        tracing::warn!(%error, "cannot review the token of a task's report");
        LATER
    })?;
    let user =
        review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
    let (pod, uid) = user.as_ref().and_then(pod_of).ok_or(StatusCode::UNAUTHORIZED)?;

    let report = serde_json::from_slice(&json).map_err(|_| StatusCode::BAD_REQUEST)?;
    let (taken, was_taken) = oneshot::channel();
    reception.engine.send(PodReport { pod, uid, report, taken }).await.map_err(|_| LATER)?;
    if was_taken.await == Ok(true) { Ok(()) } else { Err(LATER) }
}

/// The pod that a service account's token is bound to.
fn pod_of(user: &UserInfo) -> Option<(Key, Uid)> {
    let (namespace, _) = user.username.as_deref()?.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    let extra = |key: &str| user.extra.as_ref()?.get(&format!("authentication.kubernetes.io/{key}"))?.first();
    Some((Key::new(namespace, extra("pod-name")?), extra("pod-uid")?.as_str().into()))
}
