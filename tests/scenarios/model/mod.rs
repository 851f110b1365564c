//! The job model, feature by feature.

mod deployments;
mod drains;
mod launches;
mod refusals;
mod rescheduling;
mod rules;
mod traffic;
mod types;
