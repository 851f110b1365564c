//! Turns what watches and replies say into the [world](crate::world), and knows how far that can be trusted.

pub mod cache;
pub mod decode;

use std::time::Duration;

/// The longest that a working watch goes without a sign of life.
pub const LONGEST_QUIET: Duration = Duration::from_secs(7);
