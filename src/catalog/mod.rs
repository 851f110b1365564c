//! The catalog, for consumers outside Kubernetes' own API: Nomad's read API and the Consul mirror.
//!
//! Both read one [`Directory`], which only the watches fill. Neither can hold up the main loop.

pub mod consul;
mod directory;
#[cfg(test)]
mod fixtures;
mod job;
mod metrics;
pub mod nomad;
pub mod pem;
mod shelf;

pub use self::{directory::Directory, metrics::Metrics};
