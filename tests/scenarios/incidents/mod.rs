//! Incidents reported against Nomad, Consul and Kubernetes, each staged to show that it cannot happen here.
//!
//! Long outages are shortened, and still cross the limits that matter. With `DROVER_SOAK` set they run at
//! full length on stock timers. Measured times are printed, for `--nocapture` to show.

mod at_most_one;
mod blips;
mod connections;
mod disconnects;
mod flapping_services;
mod needless_restarts;
mod over_creation;
pub mod scene;
mod two_leaders;
mod zombie_nodes;
mod zombie_services;
