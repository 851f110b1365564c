//! Decides what the service catalog holds.

mod address;
pub mod derived;
mod entry;
mod interpolation;
mod manual;
pub mod service;
mod slices;

use drover_api::{Health, Provisional, ServiceRegistrationStatus, build};

pub use self::{entry::Entry, manual::Orphans};
use crate::{
    spec::sidecar::check_prefix,
    world::{PodView, RegistrationView, Stage, World},
    writes::{Action, Lane, Write},
};

fn health_of(pod: &PodView) -> Health {
    if pod.stage == Stage::Ready && !pod.is_leaving() { Health::Passing } else { Health::Critical }
}

/// The health of one of a Job's services, for which the checks of the pod's other services do not count.
fn health_of_service(pod: &PodView, service: &str) -> Health {
    if pod.failing_checks.is_empty() || pod.is_leaving() {
        return health_of(pod);
    }
    let own = check_prefix(service);
    if pod.failing_checks.iter().any(|name| name.starts_with(&own)) {
        Health::Critical
    } else {
        Health::Passing
    }
}

/// `health` is what it would have if no node were unreachable.
fn set_health(world: &World, registration: &RegistrationView, health: Health) -> Option<Action> {
    let is_withheld = health == Health::Passing && world.withholds(registration);
    let pod =
        registration.pod().filter(|_| registration.owner.is_some()).and_then(|key| world.pods.get(&key));
    let is_spare = pod.is_some_and(|pod| pod.spare.is_some());
    let restarts = pod.and_then(|pod| pod.restarts.as_ref());
    let is_expected_back =
        restarts.is_some_and(|restarts| restarts.phase().is_some() && restarts.record.is_expected_back);
    let status = build!(ServiceRegistrationStatus {
        health: Some(if is_withheld { Health::Critical } else { health }),
        provisional: if is_spare {
            Some(Provisional::Spare)
        } else if health == Health::Critical && is_expected_back {
            Some(Provisional::Restarting)
        } else {
            is_withheld.then_some(Provisional::Withheld)
        },
    });
    if (registration.health, registration.provisional) == (status.health, status.provisional) {
        return None;
    }
    // Taking an address out of service cannot wait, and neither can a failover or its undoing.
    let is_urgent = status.health == Some(Health::Critical) || is_spare || registration.is_withheld();
    let lane = if is_urgent { Lane::Urgent } else { Lane::Bulk };
    Some(Action::new(lane, Write::SetHealth(registration.meta.clone(), status)))
}
