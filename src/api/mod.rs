//! The three resources of `drover.dev/v1alpha1`, and the value types in their fields.
//!
//! Field docs here are what `kubectl explain` prints. Validation is declared beside each field and
//! enforced by the API server.

#![expect(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

pub(crate) mod crd;
mod duration;
mod group;
mod job;
mod job_status;
pub mod labels;
mod node;
pub(crate) mod quantity;
mod ranges;
mod registration;

pub use duration::{DurationError, GoDuration};
pub use group::{Disconnect, Group, PodTemplate, Port, Protocol, Service, TemplateMetadata, Update};
pub use job::{Job, JobSpec, JobType};
pub use job_status::{Attempts, Claim, GroupStatus, JobStatus, WaitReason, Waiting};
pub use node::{Node, NodePhase, NodeSpec, NodeStatus};
pub use ranges::{PortRanges, Ranges, RangesError};
pub use registration::{
    Health, PodRef, ServiceRegistration, ServiceRegistrationSpec, ServiceRegistrationStatus,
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
