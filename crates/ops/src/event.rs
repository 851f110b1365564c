//! The latest Events of one object.

use k8s_openapi::{api::core::v1 as core, jiff::Timestamp};
use kube::{Resource, api::ListParams};
use serde::Serialize;

use crate::{Session, session::Error};

const SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub time: Option<Timestamp>,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

/// The oldest comes first. A user who may not read Events gets none, and a warning.
pub(crate) async fn about(session: &Session, object: &impl Resource) -> Result<Vec<Event>, Error> {
    Ok(session.optional("Events", list(session, object).await)?.unwrap_or_default())
}

/// The oldest comes first.
pub async fn list(session: &Session, object: &impl Resource) -> Result<Vec<Event>, Error> {
    let meta = object.meta();
    let filter = format!("involvedObject.uid={}", meta.uid.as_deref().unwrap_or_default());
    // Kubernetes keeps the Events of cluster-scoped objects in `default`.
    let namespace = meta.namespace.as_deref().unwrap_or("default");
    Ok(latest(session.list(Some(namespace), &ListParams::default().fields(&filter)).await?))
}

fn latest(all: Vec<core::Event>) -> Vec<Event> {
    let read = |event: core::Event| {
        let repeated = event.series.and_then(|series| series.last_observed_time).map(|time| time.0);
        Event {
            time: repeated
                .or(event.last_timestamp.map(|time| time.0))
                .or(event.event_time.map(|time| time.0)),
            warning: event.type_.as_deref() == Some("Warning"),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default().trim_end().to_owned(),
        }
    };
    let mut events: Vec<_> = all.into_iter().map(read).collect();
    events.sort_by_key(|event| event.time);
    events.split_off(events.len().saturating_sub(SHOWN))
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn events_of_either_api_are_ordered_by_when_they_last_happened() {
        let events = latest(yaml(
            "- {metadata: {}, involvedObject: {}, reason: Old, message: a, lastTimestamp: '1970-01-01T00:00:50Z'}
- {metadata: {}, involvedObject: {}, reason: New, message: b, eventTime: '1970-01-01T00:00:20.000000Z'}",
        ));
        let seen: Vec<_> =
            events.iter().map(|event| (&*event.reason, event.time.unwrap().as_second())).collect();
        assert_eq!(seen, [("New", 20), ("Old", 50)]);
    }
}
