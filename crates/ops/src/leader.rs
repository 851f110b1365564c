//! Finds the leader's Lease, wherever Drover was installed.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Event},
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::{Session, heartbeat::Heartbeat, session::Error};

/// The controller's default. A Lease of another name is found through the Events that its holder signs.
pub const DEFAULT_LEASE_NAME: &str = "drover";
/// For a user who may not list Leases, and may still be allowed to read this one.
const USUAL_NAMESPACES: [&str; 4] = ["drover-system", "drover", "kube-system", "default"];
/// The times that are compared are cut to the second.
const ROUNDING_SECONDS: i64 = 2;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leader {
    pub state: State,
    pub holder: Option<String>,
    /// `NAMESPACE/NAME`.
    pub lease: Option<String>,
    pub last_renewal: Option<Heartbeat>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum State {
    Leading,
    Expired,
    Released,
    Missing,
    Forbidden,
}

pub async fn find(session: &Session, name: &str) -> Result<Leader, Error> {
    let filter = ListParams::default().fields("metadata.namespace!=kube-node-lease");
    let (leases, otherwise) = match session.list::<Lease>(None, &filter).await {
        Ok(all) => (ours(session, all, name).await, State::Missing),
        Err(error) if error.is_forbidden() => {
            let mut found = Vec::new();
            for namespace in BTreeSet::from_iter(USUAL_NAMESPACES.into_iter().chain([session.namespace()])) {
                found.extend(session.find::<Lease>(namespace, name).await.ok().flatten());
            }
            (found, State::Forbidden)
        }
        Err(error) => return Err(error),
    };
    let none = Leader { state: otherwise, holder: None, lease: None, last_renewal: None };
    Ok(Leader::of(&leases, session.now()).unwrap_or(none))
}

/// A Lease of another name is known by its holder, who signs Drover's Events.
async fn ours(session: &Session, mut all: Vec<Lease>, name: &str) -> Vec<Lease> {
    let named: Vec<_> = all.iter().filter(|lease| lease.name_any() == name).cloned().collect();
    if Leader::of(&named, session.now()).is_some_and(|leader| leader.state == State::Leading) {
        return named;
    }
    let filter = ListParams::default().fields("reportingComponent=drover.dev/controller");
    let events = session.list::<Event>(None, &filter).await.unwrap_or_default();
    let signers: BTreeSet<_> = events.into_iter().filter_map(|event| event.reporting_instance).collect();
    all.retain(|lease| {
        lease.name_any() == name || holder(lease).is_some_and(|holder| signers.contains(holder))
    });
    all
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|identity| !identity.is_empty())
}

impl Leader {
    /// An earlier install may have left its Lease behind, so the one renewed last counts.
    fn of(leases: &[Lease], now: Timestamp) -> Option<Self> {
        let lease =
            leases.iter().max_by_key(|lease| Heartbeat::of(lease, now).map(|renewal| renewal.time))?;
        let last_renewal = Heartbeat::of(lease, now);
        let term =
            i64::from(lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default());
        let state = match holder(lease) {
            None => State::Released,
            Some(_) if last_renewal.is_some_and(|renewal| renewal.age_seconds <= term + ROUNDING_SECONDS) => {
                State::Leading
            }
            Some(_) => State::Expired,
        };
        let name = format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any());
        Some(Self { state, holder: holder(lease).map(str::to_owned), lease: Some(name), last_renewal })
    }

    /// Nothing keeps the statuses true.
    pub fn is_absent(&self) -> bool {
        matches!(self.state, State::Expired | State::Released)
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn lease(namespace: &str, holder: &str, second: u8) -> Lease {
        yaml(&format!(
            "metadata: {{namespace: {namespace}, name: drover}}
spec: {{holderIdentity: '{holder}', leaseDurationSeconds: 10, renewTime: '1970-01-01T00:00:{second}.000000Z'}}"
        ))
    }

    #[test]
    fn the_lease_that_was_renewed_last_says_who_leads_and_whether_anyone_does() {
        let now = Timestamp::from_second(60).unwrap();
        let leader = |leases: &[Lease]| Leader::of(leases, now).unwrap();
        let newest = leader(&[lease("new", "b", 58), lease("old", "a", 10)]);
        assert_eq!((newest.state, newest.holder.as_deref()), (State::Leading, Some("b")));
        assert_eq!(newest.lease.as_deref(), Some("new/drover"));
        assert_eq!(leader(&[lease("old", "a", 10)]).state, State::Expired);
        assert_eq!(leader(&[lease("new", "", 58)]).state, State::Released);
    }
}
