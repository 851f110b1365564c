//! Decides what the service catalog holds.

mod address;
mod derived;
mod entry;
mod interpolation;
mod manual;
pub mod rendezvous;
pub mod service;
mod slices;
#[cfg(test)]
mod tests;

pub use self::{
    address::GivenAddress,
    derived::{Overlay, derive},
    entry::Entry,
    manual::Orphans,
};
use super::{
    action::{Action, Lane, Write},
    world::{PodView, RegistrationView, Stage},
};
use crate::api::Health;

fn health_of(pod: &PodView) -> Health {
    if pod.stage == Stage::Ready && !pod.is_leaving() { Health::Passing } else { Health::Critical }
}

fn set_health(registration: &RegistrationView, health: Health) -> Option<Action> {
    // Taking an address out of service is what cannot wait.
    let lane = if health == Health::Critical { Lane::Urgent } else { Lane::Bulk };
    let write = || Action::new(lane, Write::SetHealth(registration.meta.clone(), health));
    (registration.health != Some(health)).then(write)
}
