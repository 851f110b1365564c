//! Decides how long a watch waits after a failure.
//!
//! The pause grows with the time for which the watch has been failing in the same way. So a short fault
//! costs little, and an API server that comes back is not kept waiting for the outage before.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use drover_core::time::Moment;
use drover_ops::cluster::connection::Error;

pub const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// No failover happens until the watches are back, and an attempt that reaches no server burdens none.
const LONGEST_IF_UNANSWERED: Duration = Duration::from_secs(2);
const LONGEST_IF_ANSWERED: Duration = Duration::from_secs(8);
/// The most that the API server's own flow control asks for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(32);

#[derive(Clone, Copy, PartialEq)]
enum FailureKind {
    Unanswered,
    Refused,
    /// The watch's position is too old. That is routine, and the cure is a list.
    Expired,
}

#[derive(Default)]
pub struct Backoff {
    /// How the last attempts have failed, and since when.
    streak: Option<(FailureKind, Moment)>,
}

impl Backoff {
    /// The least time to wait after this failure.
    pub fn pause(&mut self, error: &Error, now: Moment) -> Duration {
        let failure = match error.code() {
            None => FailureKind::Unanswered,
            Some(410) => FailureKind::Expired,
            Some(_) => FailureKind::Refused,
        };
        let since = match self.streak {
            Some((previous, since)) if previous == failure => since,
            _ => now,
        };
        self.streak = Some((failure, since));
        // To wait for as long again as it has lasted is to double the pause.
        let lasted = now.since(since);
        let pause = match failure {
            FailureKind::Unanswered => (lasted / 20).clamp(SHORTEST_PAUSE, LONGEST_IF_UNANSWERED),
            FailureKind::Refused => lasted.clamp(SHORTEST_PAUSE, LONGEST_IF_ANSWERED),
            FailureKind::Expired => lasted.clamp(SHORTEST_PAUSE / 5, LONGEST_IF_ANSWERED),
        };
        pause.max(error.retry_after().min(LONGEST_RETRY_AFTER))
    }
}

/// Adds up to a fifth, so that watches which failed together do not come back together.
pub fn with_jitter(pause: Duration) -> Duration {
    let percent = RandomState::new().hash_one(()) % 21;
    pause + pause * percent as u32 / 100
}

#[cfg(test)]
mod tests {
    use drover_testkit::{millis, secs, yaml};

    use super::*;

    fn answer(code: u16, retry_after: u32) -> Error {
        Error::Api(yaml(&format!("{{code: {code}, details: {{retryAfterSeconds: {retry_after}}}}}")))
    }

    #[test]
    fn refusals_double_the_pause_up_to_a_bound() {
        let (mut backoff, mut now, mut pauses) = (Backoff::default(), Moment::default(), Vec::new());
        for _ in 0..7 {
            let pause = backoff.pause(&answer(503, 0), now);
            pauses.push(pause.as_millis());
            now = now + pause;
        }
        assert_eq!(pauses, [500, 500, 1000, 2000, 4000, 8000, 8000]);
    }

    #[test]
    fn an_outage_is_probed_often_and_not_held_against_the_server_that_comes_back() {
        let mut backoff = Backoff::default();
        let pauses = [0, 10, 20, 3600].map(|second| backoff.pause(&Error::Timeout, Moment(secs(second))));
        assert_eq!(pauses, [500, 500, 1000, 2000].map(millis));
        assert_eq!(backoff.pause(&answer(403, 0), Moment(secs(3602))), millis(500));
        assert_eq!(backoff.pause(&answer(410, 0), Moment(secs(3603))), millis(100));
    }

    #[test]
    fn retry_after_is_honoured_up_to_a_bound() {
        let pause = |seconds| Backoff::default().pause(&answer(429, seconds), Moment::default());
        assert_eq!([pause(20), pause(86_400)], [secs(20), secs(32)]);
    }
}
