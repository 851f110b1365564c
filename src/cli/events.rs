//! The latest Events of one object.

use k8s_openapi::{api::core::v1 as core, jiff::Timestamp};
use kube::{Resource, api::ListParams};
use serde::Serialize;

use super::{
    Error, Session,
    output::{Line, Table, Tone, age},
};

const SHOWN: usize = 10;

#[derive(Debug, Serialize)]
pub struct Event {
    time: Option<Timestamp>,
    warning: bool,
    reason: String,
    message: String,
}

/// The oldest comes first. A user who may not read Events gets none, and a warning.
pub async fn about(session: &Session, object: &impl Resource) -> Result<Vec<Event>, Error> {
    let meta = object.meta();
    let filter = format!("involvedObject.uid={}", meta.uid.as_deref().unwrap_or_default());
    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let namespace = meta.namespace.as_deref().unwrap_or("default");
    let all = session.list(Some(namespace), &ListParams::default().fields(&filter)).await;
    Ok(latest(session.optional("Events", all)?.unwrap_or_default()))
}

fn latest(all: Vec<core::Event>) -> Vec<Event> {
    let read = |it: core::Event| {
        let repeated = it.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        Event {
            time: repeated.or(it.last_timestamp.map(|time| time.0)).or(it.event_time.map(|time| time.0)),
            warning: it.type_.as_deref() == Some("Warning"),
            reason: it.reason.unwrap_or_default(),
            message: it.message.unwrap_or_default().trim_end().to_owned(),
        }
    };
    let mut events: Vec<_> = all.into_iter().map(read).collect();
    events.sort_by_key(|it| it.time);
    events.split_off(events.len().saturating_sub(SHOWN))
}

pub fn table(events: &[Event], now: Timestamp) -> Table {
    let mut table = Table::new(["AGE", "REASON", "MESSAGE"]);
    for event in events {
        table.row([
            Line::or_dash(event.time.map(|time| age(now, time))),
            Line::toned(if event.warning { Tone::Warn } else { Tone::Plain }, &event.reason),
            Line::plain(&event.message),
        ]);
    }
    table
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::cli::output::Page;

    #[test]
    fn events_of_either_api_are_ordered_by_when_they_last_happened() {
        let events = latest(yaml(
            "- {metadata: {}, involvedObject: {}, reason: Old, message: a, lastTimestamp: '1970-01-01T00:00:50Z'}
- {metadata: {}, involvedObject: {}, reason: New, message: b, eventTime: '1970-01-01T00:00:20.000000Z'}",
        ));
        let page = Page::from(table(&events, Timestamp::from_second(60).unwrap()));
        assert_eq!(page.to_string(), "AGE   REASON   MESSAGE\n40s   New      b\n10s   Old      a\n");
    }
}
