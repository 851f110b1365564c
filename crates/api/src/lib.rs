//! The three resources of `drover.dev/v1alpha1`, and the value types in their fields.
//!
//! Field docs here are what `kubectl explain` prints. Validation is declared beside each field and
//! enforced by the API server. The types are non-exhaustive, so that a release can add a field: make them
//! with `Default` or by deserializing.
//!
//! Items that are hidden from these docs serve Drover's other crates, and may change in any release.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod attribute;
#[doc(hidden)]
pub mod crd;
mod duration;
mod file;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod group;
mod host_paths;
mod job;
mod job_status;
pub mod labels;
mod launch;
mod node;
mod placement;
mod policy;
#[doc(hidden)]
pub mod quantity;
mod ranges;
mod registration;
#[doc(hidden)]
pub mod sidecar;
mod signal;
mod spec;
mod task;

pub use duration::{DurationError, GoDuration};
pub use file::{File, OnChange, Script};
pub use group::{Expose, Group, PodTemplate, Port, Protocol, Service, TemplateMetadata};
pub use job::{Job, JobSpec, JobType};
pub use job_status::{
    Attempts, Claim, Deployment, DeploymentState, GroupStatus, Home, Instances, JobResult, JobStatus,
    Outcomes, PastVersion, Preemption, Schedule, WaitReason, Waiting,
};
pub use launch::{Dispatch, Parameterized, PayloadRule, Periodic};
pub use node::{Displaced, Drain, Failover, HostVolume, Node, NodePhase, NodeSpec, NodeStatus};
pub use placement::{Affinity, Algorithm, Constraint, Operator, Spread, SpreadTarget};
pub use policy::{DelayFunction, Disconnect, Migrate, Reschedule, Restart, Retention, Update, UpdateOrder};
pub use ranges::{PortRanges, Ranges, RangesError};
pub use registration::{
    Health, PodRef, Provisional, ServiceEndpoint, ServiceRegistration, ServiceRegistrationSpec,
    ServiceRegistrationStatus,
};
pub use signal::{Signal, UnknownSignal};
pub use task::{
    Archive, Artifact, Check, Compression, Credential, Driver, Hook, HostVolumeRequest, OnNewToken, Task,
    Vault,
};

#[doc(hidden)]
pub use self::{
    attribute::{AttributeName, UnknownAttribute},
    host_paths::HostPaths,
    spec::{SpecError, env_label},
};

/// An RFC 1123 label: what Kubernetes accepts as a container name or one part of a DNS name.
const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";

/// The `observedGeneration` of an object that no controller has seen. GitOps tools read a missing
/// status as "done", and a generation that lags as "in progress".
const fn unobserved() -> i64 {
    -1
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A struct expression for this crate's types, which are non-exhaustive and so allow none in Drover's other
/// crates. The fields that are left out have their default, or the value that they have in `..base`.
#[doc(hidden)]
#[macro_export]
macro_rules! build {
    ($($type:ident)::+ { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $crate::build!($($type)::+ { $($field $(: $value)?,)* ..Default::default() })
    };
    ($($type:ident)::+ { $($field:ident $(: $value:expr)?,)* ..$base:expr }) => {{
        let mut built: $($type)::+ = $base;
        $(built.$field = $crate::build!(@value $field $($value)?);)*
        built
    }};
    (@value $field:ident $value:expr) => { $value };
    (@value $field:ident) => { $field };
}
