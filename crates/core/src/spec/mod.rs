//! A Job's spec, parsed and checked beyond what its schema can say. Nothing here looks at the cluster.

mod address;
pub mod cron;
pub mod file;
pub mod host_paths {
    pub use drover_api::HostPaths;
}
mod parsed;
pub mod policy;
pub mod rules;
pub mod sidecar;

pub use drover_api::{SpecError, env_label};

pub use self::{
    address::GivenAddress,
    file::{CONTENT, FileTemplate},
    parsed::{ParsedSpec, TaskGroup},
    policy::Policy,
};
