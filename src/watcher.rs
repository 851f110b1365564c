//! Lists and then watches one kind, for ever.
//!
//! Each watch is asked to end after a few seconds and is resumed where it stopped. That is cheap, and it
//! turns silence into evidence: a watch that neither speaks nor ends in time is dead. kube's own watcher
//! takes five minutes to notice, and does not say when it has.

use std::{io, pin::pin, sync::Arc, time::Duration};

use drover_core::{
    object::{Kind, Namespace, Version},
    observe::{WATCH_SLACK, WATCH_SPAN, cache::Update, decode::decode},
    time::Moment,
    world::Object,
};
use drover_ops::cluster::{
    News,
    connection::{self, Connection, Error},
    resource,
};
use futures::{AsyncBufReadExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::{Request, body::Bytes};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{Notify, mpsc};

use crate::{
    backoff::{Backoff, SHORTEST_PAUSE, with_jitter},
    clock::Clock,
};

/// The first watch after a failure is short, so that its end soon shows that we hear again.
const TRIAL_SPAN: Duration = Duration::from_secs(1);

const PAGE_SIZE: u32 = 500;
const PAGE_DEADLINE: Duration = Duration::from_secs(15);
const GONE: u16 = 410;
const FORBIDDEN: u16 = 403;
/// An API server that is starting refuses everyone for a moment, so one refusal is not the last word.
const REFUSALS_TO_BELIEVE: u32 = 4;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow, default)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    type_: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// What a watcher sends, and so what it keeps of each object.
pub trait Message: Sized {
    type Object;

    fn decode(kind: Kind, json: &str, now: Moment) -> Result<Self::Object, serde_json::Error>;

    fn version(object: &Self::Object) -> Version;

    fn of(kind: Kind, namespace: Option<&Namespace>, news: News<Self::Object>) -> Option<Self>;
}

impl Message for Update {
    type Object = Object;

    fn decode(kind: Kind, json: &str, now: Moment) -> Result<Object, serde_json::Error> {
        decode(kind, json, now)
    }

    fn version(object: &Object) -> Version {
        object.identity().1.version
    }

    fn of(kind: Kind, namespace: Option<&Namespace>, news: News<Object>) -> Option<Self> {
        let update = match news {
            News::Listed(version, objects) => Some(Self::Listed(kind, version, objects)),
            News::Changed(object) => Some(Self::Changed(object)),
            News::Deleted(object) => Some(Self::Deleted(object)),
            News::Progress(version) => Some(Self::Progress(kind, version)),
            News::Refused => None,
        };
        match namespace.filter(|_| kind == Kind::Secret) {
            Some(namespace) => Some(Self::Secrets(namespace.clone(), update.map(Box::new))),
            None => update,
        }
    }
}

pub struct Watcher<M = Update> {
    pub kind: Kind,
    /// `None` for all. Secrets are watched one namespace at a time.
    pub namespace: Option<Namespace>,
    pub connection: Arc<Connection>,
    pub clock: Clock,
    pub updates: mpsc::Sender<M>,
    /// Asks for a fresh list, when the watch seems to work but is known to be behind.
    pub relist: Arc<Notify>,
}

impl<M: Message> Watcher<M> {
    pub async fn run(self) {
        let mut position = None;
        let mut failing = false;
        let mut refusals = 0u32;
        let mut backoff = Backoff::default();
        loop {
            let is_listing = position.is_none();
            let result = match &mut position {
                None => self.list().await.map(|version| position = Some(version)),
                Some(version) => tokio::select! {
                    result = self.follow(version, failing) => result,
                    () = self.relist.notified() => {
                        position = None;
                        continue;
                    }
                },
            };
            let resource = self.kind.resource();
            let is_refused = result.as_ref().is_err_and(|error| error.code() == Some(FORBIDDEN));
            refusals = if is_refused { refusals.saturating_add(1) } else { 0 };
            if self.namespace.is_some() && refusals >= REFUSALS_TO_BELIEVE {
                position = None;
                self.send(News::Refused).await;
            }
            let Err(error) = result else {
                if failing {
                    failing = false;
                    tracing::info!(resource, "the watch works again");
                }
                // Lists that succeed between watches that fail are what burdens a server most.
                if !is_listing {
                    backoff = Backoff::default();
                }
                continue;
            };
            if error.code() == Some(GONE) {
                position = None;
            } else if !failing {
                failing = true;
                match &self.namespace {
                    // No grant is the default, and a Job that needs one says so itself.
                    Some(namespace) if is_refused && self.kind == Kind::Secret => {
                        tracing::info!(%namespace, "Secrets are not granted")
                    }
                    _ => tracing::warn!(resource, %error, "the watch has failed, and will be retried"),
                }
            }
            tokio::time::sleep(with_jitter(backoff.pause(&error, self.clock.moment()))).await;
        }
    }

    /// The version at which the list was taken.
    async fn list(&self) -> Result<Version, Error> {
        let label_selector = resource::label_selector(self.kind);
        let mut params = ListParams { label_selector, ..ListParams::default().limit(PAGE_SIZE) };
        let mut objects = Vec::new();
        loop {
            let request = resource::requests(self.kind, self.namespace.as_deref()).list(&params)?;
            let json = fetch(&self.connection, request, PAGE_DEADLINE).await?;
            let page: Page = serde_json::from_slice(&json)?;
            for item in page.items {
                objects.push(M::decode(self.kind, item.get(), self.clock.moment())?);
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                let version = Version::parse(page.metadata.resource_version.as_deref());
                self.send(News::Listed(version, objects)).await;
                return Ok(version);
            }
        }
    }

    /// An outage may have been a restore of etcd. A watch from a version that the server has not reached
    /// again would end on time and never say anything, so that is ruled out first.
    async fn follow(&self, position: &mut Version, after_failure: bool) -> Result<(), Error> {
        let namespace = self.namespace.as_deref();
        if after_failure
            && try_list(&self.connection, self.kind, namespace, TRIAL_SPAN + WATCH_SLACK).await? < *position
        {
            *position = self.list().await?;
        }
        self.watch(position, if after_failure { TRIAL_SPAN } else { WATCH_SPAN }).await
    }

    async fn watch(&self, position: &mut Version, span: Duration) -> Result<(), Error> {
        let timeout = u32::try_from(span.as_secs()).ok();
        let params = WatchParams {
            label_selector: resource::label_selector(self.kind),
            timeout,
            ..WatchParams::default()
        };
        let request = resource::requests(self.kind, self.namespace.as_deref())
            .watch(&params, &position.0.to_string())?;
        let started = self.clock.moment();
        let events = async |client: kube::Client| {
            let chunks = connection::send(&client, request).await?.into_data_stream();
            let mut lines = pin!(chunks.map_err(io::Error::other).into_async_read().lines());
            while let Some(line) =
                lines.try_next().await.map_err(|error| Error::Transport(error.to_string()))?
            {
                let news = self.interpret(serde_json::from_str(&line)?)?;
                let reached = match &news {
                    News::Changed(object) | News::Deleted(object) => M::version(object),
                    News::Progress(Some(version)) => *version,
                    _ => *position,
                };
                self.send(news).await;
                *position = reached;
            }
            Ok(())
        };
        self.connection.call(span + WATCH_SLACK, events).await?;
        // A server that is shutting down ends watches at once, which shows nothing.
        if self.clock.moment().since(started) < span / 2 {
            tokio::time::sleep(SHORTEST_PAUSE).await;
        } else {
            self.send(News::Progress(None)).await;
        }
        Ok(())
    }

    fn interpret(&self, event: Event) -> Result<News<M::Object>, Error> {
        #[derive(Deserialize)]
        struct Bookmark {
            metadata: ListMeta,
        }
        let json = event.object.get();
        Ok(match event.type_ {
            EventType::Added | EventType::Modified => {
                News::Changed(M::decode(self.kind, json, self.clock.moment())?)
            }
            EventType::Deleted => News::Deleted(M::decode(self.kind, json, self.clock.moment())?),
            EventType::Bookmark => {
                let version = serde_json::from_str::<Bookmark>(json)?.metadata.resource_version;
                News::Progress(Some(Version::parse(version.as_deref())))
            }
            EventType::Error => return Err(Error::Api(serde_json::from_str(json)?)),
        })
    }

    async fn send(&self, news: News<M::Object>) {
        if let Some(message) = M::of(self.kind, self.namespace.as_ref(), news) {
            // The receiver goes only when the process stops, and then this task is stopped too.
            let _ = self.updates.send(message).await;
        }
    }
}

/// Checks that the kind exists and that we may list it. Returns the server's current version.
pub async fn try_list(
    connection: &Connection,
    kind: Kind,
    namespace: Option<&str>,
    deadline: Duration,
) -> Result<Version, Error> {
    // With the selector, the one object that comes back is never a Secret that is not meant for us.
    let label_selector = resource::label_selector(kind).filter(|_| kind == Kind::Secret);
    let params = ListParams { label_selector, ..ListParams::default().limit(1) };
    let request = resource::requests(kind, namespace).list(&params)?;
    let json = fetch(connection, request, deadline).await?;
    Ok(Version::parse(serde_json::from_slice::<Page>(&json)?.metadata.resource_version.as_deref()))
}

async fn fetch(
    connection: &Connection,
    request: Request<Vec<u8>>,
    deadline: Duration,
) -> Result<Bytes, Error> {
    let whole = async |client| Ok(connection::send(&client, request).await?.collect().await?.to_bytes());
    connection.call(deadline, whole).await
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use axum::{Router, extract::RawQuery, http::StatusCode, response::IntoResponse};
    use drover_testkit::secs;
    use tokio::{net::TcpListener, time::timeout};

    use super::*;

    #[tokio::test]
    async fn lists_and_watches_stay_away_for_as_long_as_a_retry_after_header_asks() {
        for refused in ["limit=500", "watch=true"] {
            let (arrived, mut arrivals) = mpsc::unbounded_channel();
            let answer = async move |RawQuery(query): RawQuery| {
                if !query.unwrap_or_default().contains(refused) {
                    return r#"{"metadata": {"resourceVersion": "1"}}"#.into_response();
                }
                arrived.send(Instant::now()).unwrap();
                (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "1")], "Too many requests").into_response()
            };
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });

            let connection = Arc::new(Connection::new(kube::Config::new(url.parse().unwrap())).unwrap());
            let (updates, _unread) = mpsc::channel(8);
            let (clock, relist) = (Clock::start(), Arc::default());
            let watcher =
                Watcher::<Update> { kind: Kind::Pod, namespace: None, connection, clock, updates, relist };
            let watcher = tokio::spawn(watcher.run());
            let mut next = async || timeout(secs(30), arrivals.recv()).await.unwrap().unwrap();
            let (first, second) = (next().await, next().await);
            assert!(second - first >= secs(1), "{refused} came again after {:?}", second - first);
            watcher.abort();
        }
    }
}
