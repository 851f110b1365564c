//! Decides what the service catalog holds.

mod address;
pub mod derived;
mod entry;
mod interpolation;
mod manual;
pub mod service;
mod slices;

use drover_api::Health;

pub use self::{entry::Entry, manual::Orphans};
use crate::{
    world::{PodView, RegistrationView, Stage},
    writes::{Action, Lane, Write},
};

fn health_of(pod: &PodView) -> Health {
    if pod.stage == Stage::Ready && !pod.is_leaving() { Health::Passing } else { Health::Critical }
}

fn set_health(registration: &RegistrationView, health: Health) -> Option<Action> {
    // Taking an address out of service is what cannot wait.
    let lane = if health == Health::Critical { Lane::Urgent } else { Lane::Bulk };
    let write = || Action::new(lane, Write::SetHealth(registration.meta.clone(), health));
    (registration.health != Some(health)).then(write)
}
