//! A Job's spec, parsed and checked beyond what its schema can say. Nothing here looks at the cluster.

mod address;
pub mod cron;
pub mod file;
pub mod host_paths;
mod parsed;
pub mod policy;
pub mod rules;

pub use self::{
    address::GivenAddress,
    file::{CONTENT, FileTemplate},
    parsed::{ParsedSpec, SpecError, TaskGroup},
    policy::Policy,
};

/// A port's name or a meta key, as it appears in variable names.
pub fn env_label(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}
