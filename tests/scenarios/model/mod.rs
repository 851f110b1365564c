//! The job model, feature by feature.

mod launches;
mod refusals;
mod rules;
mod types;
