//! Remembers the times that a node was unreachable and came back, so that a link which flaps makes no stream of spares.

use std::time::Duration;

use crate::time::{Moment, doubled};

/// After its second blip, a node is judged by its lease alone for this long. Each further one doubles that.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A blip is forgotten after this long without another.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub struct Blips {
    count: u32,
    last: Moment,
    /// The Node has said that its link is not used. That is said once, so two leaders have nothing to fight over.
    pub is_announced: bool,
}

impl Blips {
    pub fn record(&mut self, now: Moment) {
        let earlier = if now.since(self.last) < MEMORY { self.count } else { 0 };
        *self = Self { count: earlier.saturating_add(1), last: now, is_announced: false };
    }

    /// When the node may next be called unreachable.
    pub fn pause_ends(&self) -> Moment {
        let pause = self.count.checked_sub(2).map(|times| doubled(FIRST_PAUSE, times, LONGEST_PAUSE));
        self.last + pause.unwrap_or_default()
    }
}
