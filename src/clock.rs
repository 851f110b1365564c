//! The process's clocks, in the planners' terms.

use drover_core::time::{Moment, Now};
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn moment(self) -> Moment {
        Moment(self.0.elapsed())
    }

    pub fn now(self) -> Now {
        Now::new(self.moment(), Timestamp::now())
    }

    /// Never returns for `None`, or for a moment too far off to represent.
    pub async fn sleep_until(self, moment: Option<Moment>) {
        match moment.and_then(|moment| self.0.checked_add(moment.0)) {
            Some(instant) => tokio::time::sleep_until(instant).await,
            None => std::future::pending().await,
        }
    }
}
