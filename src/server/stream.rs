//! The event stream. It is the body of its reply and has no task or queue of its own: a client that
//! reads slowly only falls behind in the catalog's journal.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::HeaderValue,
    response::Response,
};
use drover_core::object::{Kind, Version};
use futures::{StreamExt, stream};
use tokio::{sync::watch, time::Instant};

use super::{
    access::{AccessRequest, Token},
    blocking,
    call::Call,
    endpoints::Api,
    nomad::events::{self, TOPICS},
    params::Params,
    reply::{self, ApiError},
    wire::{self, EventType},
};
use crate::catalog::{Catalog, Change, Cursor, Freshness, Item, QueryScope, ServiceEntries, VersionedEntry};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const HEARTBEAT: Bytes = Bytes::from_static(b"{}\n");
const EVERYTHING: QueryScope = QueryScope { namespace: None, name: None };

/// Which instances a client follows. One that leaves this set, as by failing its checks, is deregistered.
#[derive(Debug)]
struct StreamFilter {
    namespace: Option<String>,
    /// IDs, Jobs and services. `*` stands for all.
    keys: Vec<String>,
    only_passing: bool,
}

#[derive(Debug)]
struct StreamEvent {
    type_: EventType,
    instance: Arc<VersionedEntry>,
    index: Version,
}

/// What the first line of a stream is made from. It is only handles, since the main loop waits while they are taken.
struct Backlog {
    freshness: Freshness,
    changes: Vec<Change>,
    /// Only if the changes are not all that the client lacks.
    services: Option<Vec<Item<ServiceEntries>>>,
}

impl Backlog {
    /// For a client that has seen what came before the index `from`.
    fn of(catalog: &Catalog, namespace: Option<&str>, from: Version) -> Option<Self> {
        let freshness = catalog.services().freshness(EVERYTHING)?;
        let (changes, is_complete) =
            if from.0 == 0 { (Vec::new(), false) } else { catalog.changes_from(from) };
        let can_resume = is_complete && from.0.saturating_sub(1) <= freshness.position.0;
        let services = (!can_resume).then(|| catalog.services().items(QueryScope { namespace, name: None }));
        Some(Self { freshness, changes, services })
    }
}

/// The first line of a stream.
#[derive(Debug)]
struct FirstLine {
    freshness: Freshness,
    events: Vec<StreamEvent>,
    /// The journal does not reach back to the client's index, so every instance is registered afresh.
    is_snapshot: bool,
}

impl StreamFilter {
    fn of(params: &Params) -> Result<Self, ApiError> {
        let own = topics(params)?.into_iter().filter(|(topic, _)| topic == "Service" || topic == "*");
        let keys = own.map(|(_, key)| key).collect();
        Ok(Self { namespace: params.namespace.clone(), keys, only_passing: params.only_passing })
    }

    fn covers(&self, instance: &VersionedEntry) -> bool {
        let entry = &instance.entry;
        let names = |key: &String| {
            key == "*" || *key == instance.id || *key == entry.service || Some(key) == entry.job.as_ref()
        };
        (entry.is_passing || !self.only_passing)
            && self.namespace.as_ref().is_none_or(|namespace| namespace == instance.namespace())
            && (self.keys.is_empty() || self.keys.iter().any(names))
    }

    fn events(&self, changes: Vec<Change>) -> Vec<StreamEvent> {
        let mut events = Vec::new();
        for Change { index, before, after } in changes {
            if let Some(instance) = after.filter(|after| self.covers(after)) {
                events.push(StreamEvent { type_: EventType::ServiceRegistration, instance, index });
            } else if let Some(instance) = before.filter(|before| self.covers(before)) {
                events.push(StreamEvent { type_: EventType::ServiceDeregistration, instance, index });
            }
        }
        events
    }

    fn first_line(&self, backlog: Backlog) -> FirstLine {
        let Backlog { freshness, changes, services } = backlog;
        let missed = self.events(changes);
        let Some(services) = services else {
            return FirstLine { freshness, events: missed, is_snapshot: false };
        };
        let present = services
            .iter()
            .flat_map(|service| service.value.values())
            .filter(|instance| self.covers(instance));
        let present = present.map(|instance| StreamEvent {
            type_: EventType::ServiceRegistration,
            instance: instance.clone(),
            index: freshness.index,
        });
        let gone = missed.into_iter().filter(|event| event.type_ == EventType::ServiceDeregistration);
        let latest: BTreeMap<_, _> =
            gone.chain(present).map(|event| (event.instance.id.clone(), event)).collect();
        FirstLine { freshness, events: latest.into_values().collect(), is_snapshot: true }
    }
}

struct Subscription {
    api: Arc<Api>,
    access: AccessRequest,
    filter: StreamFilter,
    catalog: watch::Receiver<Catalog>,
    cursor: Cursor,
}

/// Each topic with its key. None stands for all.
fn topics(params: &Params) -> Result<Vec<(String, String)>, ApiError> {
    let all = ["*".to_owned()];
    let read = |text: &String| match text.split_once(':').unwrap_or((text, "*")) {
        (topic, key) if ["*", "Service"].iter().chain(&TOPICS).any(|known| *known == topic) => {
            Ok((topic.to_owned(), key.to_owned()))
        }
        (topic, _) => Err(ApiError::BadRequest(format!(
            "there is no topic {topic}, only Service, {}",
            TOPICS.join(", ")
        ))),
    };
    if params.topics.is_empty() { &all[..] } else { &params.topics }.iter().map(read).collect()
}

/// The topic `*` is all that the caller may read.
pub async fn open(
    State(api): State<Arc<Api>>,
    params: Params,
    token: Option<Token>,
) -> Result<Response, ApiError> {
    params.refuse_filter()?;
    params.refuse_choose()?;
    let mut others = topics(&params)?;
    let has_services = others.iter().any(|(topic, _)| topic == "Service" || topic == "*");
    others.retain(|(topic, _)| topic != "Service");
    let is_needed = others.iter().any(|(topic, _)| topic != "*");
    if others.is_empty() || (!is_needed && api.is_cut_off()) {
        return of_services(api, params, token).await;
    }
    if is_needed {
        params.only(&[&["index", "topic", "passing"]])?;
    }
    let lines = match async { events::lines(Call::new(&api, token.as_ref(), params.clone())?, others).await }
        .await
    {
        Err(error) if !is_needed && error != ApiError::Busy => return of_services(api, params, token).await,
        lines => lines?.map(Ok),
    };
    if !has_services {
        return Ok(reply::current(Body::from_stream(lines), params.index.0));
    }
    let (head, body) = of_services(api, params, token).await?.into_parts();
    // The end of either is the end of both, or the client would miss events and not know it.
    let ended = |lines: stream::BoxStream<'static, _>| lines.map(Some).chain(stream::iter([None]));
    let both = stream::select(ended(body.into_data_stream().boxed()), ended(lines.boxed()));
    Ok(Response::from_parts(head, Body::from_stream(both.scan((), |(), line| std::future::ready(line)))))
}

async fn of_services(api: Arc<Api>, params: Params, token: Option<Token>) -> Result<Response, ApiError> {
    let access = api.authorizer.admit(token, Kind::Registration, &params).await?;
    let filter = StreamFilter::of(&params)?;
    let mut catalog = api.catalog.clone();
    // Not a wait for a change: it ends as soon as this replica has reached what the client has seen.
    let seen = Version(params.index.0.saturating_sub(1));
    let position = |catalog: &Catalog| {
        let freshness = catalog.services().freshness(EVERYTHING)?;
        Some(Freshness { index: Version(freshness.position.0.saturating_add(1)), ..freshness })
    };
    blocking::wait(catalog.clone(), api.clock, seen, blocking::CATCH_UP, position).await?;

    let (backlog, cursor) = {
        let catalog = catalog.borrow_and_update();
        (Backlog::of(&catalog, params.namespace.as_deref(), params.index), catalog.cursor())
    };
    let first_line = filter.first_line(backlog.ok_or(ApiError::Unsynced)?);
    let now = api.clock.moment();
    let subscription = Subscription { api, access, filter, catalog, cursor };
    let events = subscription.readable(first_line.events).await?;
    // An empty snapshot is news too, for a client that takes any line as its cue to list again.
    let is_news = first_line.is_snapshot || !events.is_empty();
    let first = if is_news { subscription.line(first_line.freshness.index, &events)? } else { HEARTBEAT };

    let rest = stream::unfold(subscription, async |mut subscription| {
        Some((subscription.next_line().await?, subscription))
    });
    let lines = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
    let mut response = reply::json(Body::from_stream(lines), first_line.freshness, now);
    if first_line.is_snapshot {
        response.headers_mut().insert("x-drover-snapshot", HeaderValue::from_static("true"));
    }
    Ok(response)
}

impl Subscription {
    /// `None` ends the stream: its client may no longer read, or would have a gap.
    async fn next_line(&mut self) -> Option<Bytes> {
        let heartbeat = Instant::now() + HEARTBEAT_PERIOD;
        loop {
            let Ok(changed) = tokio::time::timeout_at(heartbeat, self.catalog.changed()).await else {
                return self.api.authorizer.check(&self.access).await.ok().map(|()| HEARTBEAT);
            };
            changed.ok()?;
            let changes = {
                let catalog = self.catalog.borrow_and_update();
                catalog.changes_after(std::mem::replace(&mut self.cursor, catalog.cursor()))?
            };
            let events = self.readable(self.filter.events(changes)).await.ok()?;
            if let Some(last) = events.last() {
                return self.line(last.index, &events).ok();
            }
        }
    }

    async fn readable(&self, mut events: Vec<StreamEvent>) -> Result<Vec<StreamEvent>, ApiError> {
        let namespaces = events.iter().map(|event| event.instance.namespace().to_owned()).collect();
        let readable = self.api.authorizer.readable(&self.access, namespaces).await?;
        events.retain(|event| readable.contains(event.instance.namespace()));
        Ok(events)
    }

    fn line(&self, index: Version, events: &[StreamEvent]) -> Result<Bytes, ApiError> {
        let events = events.iter().map(|event| wire::Event::new(event.type_, &event.instance, event.index.0));
        self.api.reply_budget.encode(&wire::Events { index: index.0, events: events.collect() }, false)
    }
}

#[cfg(test)]
mod tests {
    use drover_api::Health;
    use drover_core::world::RegistrationView;

    use super::*;
    use crate::catalog::fixtures::{catalog, changed, deleted, listed, registration};

    /// Whether the stream opens with a snapshot, and its events as `+id` and `-id`.
    fn first_line(query: &str) -> (bool, String) {
        let mut catalog = catalog(&[
            listed(10, [registration("a/w1", "web", 3), registration("a/w2", "web", 4)]),
            changed(registration("a/d1", "db", 11)),
            changed(registration("b/w3", "web", 12)),
            deleted(registration("a/w1", "web", 13)),
            changed(RegistrationView { health: Some(Health::Critical), ..registration("a/d1", "db", 14) }),
        ]);
        let params = Params::parse(query).unwrap();
        let backlog = Backlog::of(&catalog, params.namespace.as_deref(), params.index).unwrap();
        // The catalog is free to move on before the opening is made.
        catalog.observe(&[changed(registration("a/late", "web", 15))], Default::default());
        let first_line = StreamFilter::of(&params).unwrap().first_line(backlog);
        let sign =
            |event: &StreamEvent| if event.type_ == EventType::ServiceRegistration { '+' } else { '-' };
        let events: Vec<_> =
            first_line.events.iter().map(|event| format!("{}{}", sign(event), event.instance.id)).collect();
        (first_line.is_snapshot, events.join(" "))
    }

    #[test]
    fn a_stream_resumes_at_its_index_and_failing_checks_deregister() {
        assert_eq!(first_line("namespace=a&index=11"), (false, "+a.d1 -a.w1 -a.d1".into()));
        assert_eq!(first_line("namespace=a&index=14&passing=false"), (false, "+a.d1".into()));
        assert_eq!(first_line("namespace=*&index=11&topic=Service:web"), (false, "+b.w3 -a.w1".into()));
        assert_eq!(first_line("namespace=a&index=15"), (false, String::new()));
    }

    #[test]
    fn an_index_that_the_journal_does_not_cover_gets_the_whole_state() {
        assert_eq!(first_line("namespace=a&index=0"), (true, "+a.w2".into()));
        assert_eq!(first_line("namespace=a&index=10"), (true, "-a.d1 -a.w1 +a.w2".into()));
        assert_eq!(first_line("namespace=a&index=999"), (true, "+a.w2".into()));
    }

    #[test]
    fn an_unknown_topic_is_refused() {
        assert!(StreamFilter::of(&Params::parse("topic=Service&topic=Volume:*").unwrap()).is_err());
    }
}
