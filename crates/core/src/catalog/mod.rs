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
    world::{PodView, RegistrationView, Stage, World},
    writes::{Action, Lane, Write},
};

fn health_of(pod: &PodView) -> Health {
    if pod.stage == Stage::Ready && !pod.is_leaving() { Health::Passing } else { Health::Critical }
}

/// `health` is what it would have if no node were unreachable.
fn set_health(world: &World, registration: &RegistrationView, health: Health) -> Option<Action> {
    let is_withheld = health == Health::Passing && world.withholds(registration);
    let pod =
        registration.pod().filter(|_| registration.owner.is_some()).and_then(|key| world.pods.get(&key));
    let is_spare = pod.is_some_and(|pod| pod.spare.is_some());
    let status = build!(ServiceRegistrationStatus {
        health: Some(if is_withheld { Health::Critical } else { health }),
        provisional: if is_spare {
            Some(Provisional::Spare)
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
