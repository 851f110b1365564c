//! `/healthz`, `/readyz` and `/metrics`.

use std::time::Duration;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use drover_core::time::Moment;
use prometheus::{Registry, TextEncoder};
use tokio::{net::TcpListener, sync::watch};

use crate::clock::Clock;

/// Only the kubelet and Prometheus connect.
pub const BACKLOG: u32 = 128;
/// The main loop turns at least once a second; one that has not for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// What the main loop reports at each turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoopStatus {
    /// `None` until the loop has started.
    pub at: Option<Moment>,
    /// Every kind has been listed once. An outage later does not undo this, since a restart would only
    /// throw away what the replica knows.
    pub synced: bool,
}

pub async fn serve(
    listener: TcpListener,
    registry: Registry,
    loop_status: watch::Receiver<LoopStatus>,
    clock: Clock,
) {
    let answer = |ok: bool, otherwise| {
        if ok { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
    };
    let (alive, ready) = (loop_status.clone(), loop_status);
    let is_alive = move || alive.borrow().at.is_none_or(|at| clock.moment().since(at) < STUCK_AFTER);
    let metrics = move || TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default();
    let routes = Router::new()
        .route("/healthz", get(async move || answer(is_alive(), "the main loop is stuck\n")))
        .route("/readyz", get(async move || answer(ready.borrow().synced, "the caches have not synced\n")))
        .route("/metrics", get(async move || ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics())));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the HTTP server has stopped");
    }
}
