//! The event stream. It is the body of its reply and has no task or queue of its own: a client that
//! reads slowly only falls behind in the directory's journal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use drover_core::object::Version;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Response,
    body::{Bytes, Frame},
    header::HeaderValue,
};
use tokio::{sync::watch, time::Instant};

use super::{
    access::Pass,
    endpoints::Api,
    params::Params,
    reply::{self, Body, Problem},
    wait,
    wire::{self, EventType},
};
use crate::catalog::{
    Directory,
    directory::{Change, Cursor, Instance, Instances},
    shelf::{Item, Scope, Stamp},
};

const HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const HEARTBEAT: Bytes = Bytes::from_static(b"{}\n");
const EVERYTHING: Scope = Scope { namespace: None, name: None };

/// Which instances a client follows. One that leaves this set, as by failing its checks, is deregistered.
#[derive(Debug)]
struct Interest {
    namespace: Option<String>,
    /// IDs, Jobs and services. `*` stands for all.
    keys: Vec<String>,
    only_passing: bool,
}

#[derive(Debug)]
struct Notice {
    type_: EventType,
    instance: Arc<Instance>,
    index: Version,
}

/// What an opening is made from. It is only handles, since the main loop waits while they are taken.
struct Excerpt {
    stamp: Stamp,
    changes: Vec<Change>,
    /// Only if the changes are not all that the client lacks.
    services: Option<Vec<Item<Instances>>>,
}

impl Excerpt {
    /// For a client that has seen what came before the index `from`.
    fn of(directory: &Directory, namespace: Option<&str>, from: Version) -> Option<Self> {
        let stamp = directory.services().stamp(EVERYTHING)?;
        let (changes, is_complete) =
            if from.0 == 0 { (Vec::new(), false) } else { directory.changes_from(from) };
        let can_resume = is_complete && from.0.saturating_sub(1) <= stamp.position.0;
        let services = (!can_resume).then(|| directory.services().items(Scope { namespace, name: None }));
        Some(Self { stamp, changes, services })
    }
}

/// The first line of a stream.
#[derive(Debug)]
struct Opening {
    stamp: Stamp,
    notices: Vec<Notice>,
    /// The journal does not reach back to the client's index, so every instance is registered afresh.
    is_snapshot: bool,
}

impl Interest {
    fn of(params: &Params) -> Result<Self, Problem> {
        let key = |topic: &String| match topic.split_once(':').unwrap_or((topic, "*")) {
            ("Service" | "*", key) => Ok(key.to_owned()),
            _ => Err(Problem::BadRequest("the only topic is Service".to_owned())),
        };
        let keys = params.topics.iter().map(key).collect::<Result<_, _>>()?;
        Ok(Self { namespace: params.namespace.clone(), keys, only_passing: params.only_passing })
    }

    fn covers(&self, instance: &Instance) -> bool {
        let entry = &instance.entry;
        let names = |key: &String| {
            key == "*" || *key == instance.id || *key == entry.service || Some(key) == entry.job.as_ref()
        };
        (entry.is_passing || !self.only_passing)
            && self.namespace.as_ref().is_none_or(|it| it == instance.namespace())
            && (self.keys.is_empty() || self.keys.iter().any(names))
    }

    fn notices(&self, changes: Vec<Change>) -> Vec<Notice> {
        let notice = |Change { index, before, after }| {
            let as_ = |type_, instance: Option<Arc<Instance>>| {
                instance.filter(|it| self.covers(it)).map(|instance| Notice { type_, instance, index })
            };
            as_(EventType::ServiceRegistration, after)
                .or_else(|| as_(EventType::ServiceDeregistration, before))
        };
        changes.into_iter().filter_map(notice).collect()
    }

    fn opening(&self, Excerpt { stamp, changes, services }: Excerpt) -> Opening {
        let missed = self.notices(changes);
        let Some(services) = services else { return Opening { stamp, notices: missed, is_snapshot: false } };
        let present = services.iter().flat_map(|it| it.value.values()).filter(|it| self.covers(it));
        let present = present.map(|instance| Notice {
            type_: EventType::ServiceRegistration,
            instance: instance.clone(),
            index: stamp.index,
        });
        let gone = missed.into_iter().filter(|it| it.type_ == EventType::ServiceDeregistration);
        let latest: BTreeMap<_, _> = gone.chain(present).map(|it| (it.instance.id.clone(), it)).collect();
        Opening { stamp, notices: latest.into_values().collect(), is_snapshot: true }
    }
}

struct Subscription {
    api: Arc<Api>,
    pass: Pass,
    interest: Interest,
    directory: watch::Receiver<Directory>,
    cursor: Cursor,
}

pub async fn open(api: Arc<Api>, pass: Pass, params: &Params) -> Result<Response<Body>, Problem> {
    let (interest, mut directory) = (Interest::of(params)?, api.directory.clone());
    // Not a wait for a change: it ends as soon as this replica has reached what the client has seen.
    let seen = Version(params.index.0.saturating_sub(1));
    let position = |it: &Directory| {
        it.services()
            .stamp(EVERYTHING)
            .map(|it| Stamp { index: Version(it.position.0.saturating_add(1)), ..it })
    };
    wait::for_change(directory.clone(), api.clock, (seen, wait::CATCH_UP), position).await?;

    let (excerpt, cursor) = {
        let directory = directory.borrow_and_update();
        (Excerpt::of(&directory, params.namespace.as_deref(), params.index), directory.cursor())
    };
    let opening = interest.opening(excerpt.ok_or(Problem::Unsynced)?);
    let now = api.clock.moment();
    let subscription = Subscription { api, pass, interest, directory, cursor };
    let notices = subscription.readable(opening.notices).await?;
    // An empty snapshot is news too, for a client that takes any line as its cue to list again.
    let is_news = opening.is_snapshot || !notices.is_empty();
    let first = if is_news { subscription.line(opening.stamp.index, &notices)? } else { HEARTBEAT };

    let rest = stream::unfold(subscription, async |mut it| Some((it.next_line().await?, it)));
    let lines = stream::iter([first]).chain(rest).map(|line| Ok(Frame::data(line)));
    let mut response = reply::json(StreamBody::new(lines).boxed_unsync(), opening.stamp, now);
    if opening.is_snapshot {
        response.headers_mut().insert("x-drover-snapshot", HeaderValue::from_static("true"));
    }
    Ok(response)
}

impl Subscription {
    /// `None` ends the stream: its client may no longer read, or would have a gap.
    async fn next_line(&mut self) -> Option<Bytes> {
        let heartbeat = Instant::now() + HEARTBEAT_PERIOD;
        loop {
            let Ok(changed) = tokio::time::timeout_at(heartbeat, self.directory.changed()).await else {
                return self.api.gate.check(&self.pass).await.ok().map(|()| HEARTBEAT);
            };
            changed.ok()?;
            let changes = {
                let directory = self.directory.borrow_and_update();
                directory.changes_after(std::mem::replace(&mut self.cursor, directory.cursor()))?
            };
            let notices = self.readable(self.interest.notices(changes)).await.ok()?;
            if let Some(last) = notices.last() {
                return self.line(last.index, &notices).ok();
            }
        }
    }

    async fn readable(&self, mut notices: Vec<Notice>) -> Result<Vec<Notice>, Problem> {
        let namespaces = notices.iter().map(|it| it.instance.namespace().to_owned()).collect();
        let readable = self.api.gate.readable(&self.pass, namespaces).await?;
        notices.retain(|it| readable.contains(it.instance.namespace()));
        Ok(notices)
    }

    fn line(&self, index: Version, notices: &[Notice]) -> Result<Bytes, Problem> {
        let events = notices.iter().map(|it| wire::Event::new(it.type_, &it.instance, it.index.0)).collect();
        self.api.outbox.encode(&wire::Events { index: index.0, events }, false)
    }
}

#[cfg(test)]
mod tests {
    use drover_api::Health;
    use drover_core::world::RegistrationView;

    use super::*;
    use crate::catalog::fixtures::{changed, deleted, directory, listed, registration};

    /// Whether the stream opens with a snapshot, and its events as `+id` and `-id`.
    fn opening(query: &str) -> (bool, String) {
        let mut directory = directory(&[
            listed(10, [registration("a/w1", "web", 3), registration("a/w2", "web", 4)]),
            changed(registration("a/d1", "db", 11)),
            changed(registration("b/w3", "web", 12)),
            deleted(registration("a/w1", "web", 13)),
            changed(RegistrationView { health: Some(Health::Critical), ..registration("a/d1", "db", 14) }),
        ]);
        let params = Params::parse(query).unwrap();
        let excerpt = Excerpt::of(&directory, params.namespace.as_deref(), params.index).unwrap();
        // The directory is free to move on before the opening is made.
        directory.observe(&[changed(registration("a/late", "web", 15))], Default::default());
        let opening = Interest::of(&params).unwrap().opening(excerpt);
        let sign = |it: &Notice| if it.type_ == EventType::ServiceRegistration { '+' } else { '-' };
        let events: Vec<_> =
            opening.notices.iter().map(|it| format!("{}{}", sign(it), it.instance.id)).collect();
        (opening.is_snapshot, events.join(" "))
    }

    #[test]
    fn a_stream_resumes_at_its_index_and_failing_checks_deregister() {
        assert_eq!(opening("namespace=a&index=11"), (false, "+a.d1 -a.w1 -a.d1".into()));
        assert_eq!(opening("namespace=a&index=14&passing=false"), (false, "+a.d1".into()));
        assert_eq!(opening("namespace=*&index=11&topic=Service:web"), (false, "+b.w3 -a.w1".into()));
        assert_eq!(opening("namespace=a&index=15"), (false, String::new()));
    }

    #[test]
    fn an_index_that_the_journal_does_not_cover_gets_the_whole_state() {
        assert_eq!(opening("namespace=a&index=0"), (true, "+a.w2".into()));
        assert_eq!(opening("namespace=a&index=10"), (true, "-a.d1 -a.w1 +a.w2".into()));
        assert_eq!(opening("namespace=a&index=999"), (true, "+a.w2".into()));
    }

    #[test]
    fn other_topics_are_refused() {
        assert!(Interest::of(&Params::parse("topic=Service&topic=Job:*").unwrap()).is_err());
    }
}
