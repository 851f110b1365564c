//! Keeps a view current. It runs the view's handler again whenever something may have changed, and sends the result if
//! it differs. So a live page and a loaded one cannot disagree, and the visitor's rights are judged alike.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::Request,
    http::{StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response, Sse, sse::Event},
};
use futures::stream;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout};

use super::{
    page::{Page, Reason},
    visit::Memory,
};
use crate::server::endpoints::Api;

/// Ages move on, and the browser hears that all is well.
const TICK: Duration = Duration::from_millis(750);
/// Between two renderings. The pause grows with their cost, so that pages leave the thread to the catalog.
const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A right that is taken away ends what an open page shows within this time.
const RIGHTS_KEPT: Duration = Duration::from_secs(5);
/// For so many of those times. A visitor with one namespace is refused in all the others.
const REFUSALS_KEPT: u64 = 12;

struct Follower {
    api: Arc<Api>,
    request: Parts,
    next: Next,
    memory: Arc<Memory>,
    reviewed: Instant,
    reviews: u64,
    /// The digest of what the browser shows.
    shown: Option<[u8; 32]>,
    /// What the last rendering had seen, and how long it took.
    last: Option<(Position, Duration)>,
}

/// How far the fleet and the catalog have come.
type Position = (Option<u64>, crate::catalog::Cursor);

pub fn follow(api: Arc<Api>, request: Request, next: Next) -> Response {
    let (mut request, memory) = (request.into_parts().0, Arc::new(Memory::default()));
    request.extensions.insert(memory.clone());
    let follower = Follower {
        api,
        request,
        next,
        memory,
        reviewed: Instant::now(),
        reviews: 0,
        shown: None,
        last: None,
    };
    let events = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower?;
        let (event, goes_on) = follower.next_event().await;
        Some((Ok::<_, Infallible>(event), goes_on.then_some(follower)))
    });
    // The second header is for an ingress, which would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(events)).into_response()
}

impl Follower {
    /// Also returns whether more will follow.
    async fn next_event(&mut self) -> (Event, bool) {
        if let Some((seen, cost)) = self.last {
            sleep((cost * 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            let _ = timeout(TICK, async {
                while self.position() == seen {
                    sleep(SHORTEST_PAUSE / 3).await;
                }
            })
            .await;
        }
        if self.reviewed.elapsed() >= RIGHTS_KEPT {
            self.reviews += 1;
            self.memory.rights.forget(self.reviews.is_multiple_of(REFUSALS_KEPT));
            self.reviewed = Instant::now();
        }
        let (position, start) = (self.position(), Instant::now());
        let mut response =
            self.next.clone().run(Request::from_parts(self.request.clone(), Body::empty())).await;
        self.last = Some((position, start.elapsed()));

        let event = |name, data: serde_json::Value| Event::default().event(name).data(data.to_string());
        let reason = response.extensions_mut().remove::<Reason>().map(|reason| reason.0);
        match response.extensions_mut().remove::<Page>() {
            Some(page) if page.status == StatusCode::SERVICE_UNAVAILABLE => {
                (event("stale", json!(reason)), true)
            }
            Some(page) if page.status != StatusCode::UNAUTHORIZED && page.is_live => {
                let digest = Some(Sha256::digest(&page.body.0).into());
                if std::mem::replace(&mut self.shown, digest) == digest {
                    return (event("same", json!(null)), true);
                }
                (event("view", json!({"title": page.title, "html": page.body.0})), true)
            }
            _ => (event("reload", json!(null)), false),
        }
    }

    fn position(&self) -> Position {
        (self.api.operations.mirror.latest(), self.api.catalog.borrow().cursor())
    }
}
