//! Deterministic simulation: the real engine and the real election, under virtual time.
//!
//! The API server, the nodes and the network are models, and all chance comes from one seed. The shared
//! invariants are checked after every change to the store.

mod convergence;
mod faults;
mod full_cluster;
pub mod host;
mod launches;
mod links;
mod network;
#[cfg(test)]
mod planning;
mod repairs;
mod replica;
mod scene;
pub mod seeds;
mod simulation;
pub mod store;
#[cfg(test)]
mod tests;
mod workloads;

use drover_core::{Binding, Settings};
use drover_testkit::secs;

pub use self::scene::Scene;
use self::simulation::Sim;

pub fn settings() -> Settings {
    Settings {
        tasks: drover_core::TaskSettings::stand_in(),
        shared_paths: Vec::new(),
        binding: Binding::Direct,
        node_links: true,
        preemption: false,
        replica: None,
        max_silence: secs(90),
        terminating_retention: secs(3600),
        dynamic_ports: "20000-29999".parse().unwrap(),
    }
}
