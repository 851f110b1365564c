//! Times each pod's way from the catalog to its stop.

use std::{collections::BTreeMap, time::Duration};

use super::{Clock, GroupChange, SHORTEST_SECOND, entry};
use crate::{
    Object, Violation,
    objects::{owner, pod_phase, uid},
    snapshot::Change,
};

/// By the UID of a pod, and then by that of each registration that Drover has made for it.
#[derive(Debug, Default)]
pub struct Withdrawals(BTreeMap<String, BTreeMap<String, Lifetime>>);

#[derive(Debug, Default)]
struct Lifetime {
    created: Duration,
    withdrawn: Option<Duration>,
}

impl Withdrawals {
    pub fn note(&mut self, change: &Change, clock: Clock) {
        let registration = match (&change.old, &change.new) {
            (Some(Object::Registration(gone)), None) => gone,
            (None, Some(Object::Registration(new))) => new,
            _ => return,
        };
        let pod = registration.spec.pod_ref.as_ref().and_then(|pod| pod.uid.as_deref());
        let Some(pod) = pod.filter(|_| owner(&registration.metadata).is_some()) else { return };
        let lifetime = entry(entry(&mut self.0, pod), uid(&registration.metadata));
        if change.new.is_some() {
            lifetime.created = clock.now;
        } else {
            lifetime.withdrawn = Some(clock.earliest);
        }
    }

    /// A pod whose node is in doubt serves nobody, and a Job that is being deleted takes its pods with it.
    pub fn check(&self, change: &GroupChange, delay: Duration) -> Result<(), Violation> {
        let clock = change.clock;
        if delay.is_zero() || change.job.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        for pod in change.stopped.iter().filter(|pod| pod_phase(&pod.pod) == "Running") {
            if !change.steady_since(pod.node()).is_some_and(|since| clock.has_heard_of(since)) {
                continue;
            }
            let lifetimes = self.0.get(pod.uid()).into_iter().flat_map(BTreeMap::values);
            for lifetime in lifetimes.filter(|lifetime| clock.has_heard_of(lifetime.created)) {
                let waited = lifetime.withdrawn.map(|withdrawn| clock.now - withdrawn).unwrap_or_default();
                require!(
                    ShutdownDelay,
                    waited >= delay.mul_f64(SHORTEST_SECOND),
                    "{} is stopped after {waited:?} out of the catalog, not {delay:?}",
                    pod.name()
                );
            }
        }
        Ok(())
    }
}
