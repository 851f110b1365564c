//! Sums up what is known of a Job's instances as its status, and announces what has changed in it.

mod deadlines;
mod dependents;
pub mod deployment;
pub mod group;
mod instance;
pub mod job;
mod preemptions;

pub use self::instance::{InstanceReport, Outstanding};
