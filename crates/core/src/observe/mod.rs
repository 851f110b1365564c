//! Turns what watches and replies say into the [world](crate::world), and knows how far that can be trusted.

pub mod cache;
pub mod decode;

use std::time::Duration;

/// Each watch is asked to end after this long, and its end is a sign of life.
pub const WATCH_SPAN: Duration = Duration::from_secs(5);
/// A watch that has not ended this long after its span is dead.
pub const WATCH_SLACK: Duration = Duration::from_secs(2);
/// The longest that a working watch goes without a sign of life.
pub const LONGEST_QUIET: Duration = WATCH_SPAN.saturating_add(WATCH_SLACK);
