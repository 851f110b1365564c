//! Takes the reports of pods' sidecars, and hands each to the engine once the API server has said whose it is.
//!
//! A report only says what its pod needs. The reply holds nothing: answers reach a pod through its kubelet.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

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
    time::Moment,
};
use drover_ops::cluster::connection::Connection;
use drover_template::MOST_QUERIES;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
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
const MOST_CONNECTIONS: usize = 256;
/// One address may connect this often, after a burst that lets a starting pod learn of its queries one by one.
const INTERVAL: Duration = Duration::from_millis(500);
const BURST: u32 = 8;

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
    let clock = reception.clock;
    let routes = Router::new().route(REPORT_PATH, post(receive)).with_state(Arc::new(reception));
    let (connections, mut pace) = (Arc::new(Semaphore::new(MOST_CONNECTIONS)), Pace::default());
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            tokio::time::sleep(INTERVAL).await;
            continue;
        };
        let place = connections.clone().try_acquire_owned().ok();
        let Some(place) = place.filter(|_| pace.admits(peer.ip(), clock.moment())) else { continue };
        let service = TowerToHyperService::new(routes.clone());
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { (timeout(3 * DEADLINE, connection).await, place) });
    }
}

/// Any pod can connect, and each report costs a review. So every address gets only its share.
#[derive(Default)]
struct Pace {
    /// When each address will have paid off its recent connections.
    free_at: BTreeMap<IpAddr, Moment>,
}

impl Pace {
    fn admits(&mut self, peer: IpAddr, now: Moment) -> bool {
        self.free_at.retain(|_, free_at| *free_at > now);
        let free_at = self.free_at.entry(peer).or_insert(now);
        let has_room = *free_at < now + BURST * INTERVAL;
        if has_room {
            *free_at = *free_at + INTERVAL;
        }
        has_room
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

    let report: Report = serde_json::from_slice(&json).map_err(|_| StatusCode::BAD_REQUEST)?;
    if report.queries.values().flatten().count() > MOST_QUERIES {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_floods_gets_its_share_and_costs_no_other_anything() {
        let (mut pace, start) = (Pace::default(), Moment::default());
        let (flooder, other) = ([10, 0, 0, 1].into(), [10, 0, 0, 2].into());
        let mut admitted = |now| (0..100).filter(|_| pace.admits(flooder, now)).count();
        assert_eq!([admitted(start), admitted(start + 2 * INTERVAL)], [8, 2]);
        assert!(pace.admits(other, start + 2 * INTERVAL));
    }
}
