//! The time limits of one node, all derived from how often its kubelet renews its lease.

use std::time::Duration;

/// What a kubelet uses unless told otherwise, and so what we assume of a node that has no lease.
const STOCK_LEASE: Duration = Duration::from_secs(40);
/// Less than this would be inside the noise of a busy API server.
const MIN_TTL: Duration = Duration::from_secs(3);
/// Kubernetes' own grace period. Without a probe we know no more than it does.
pub const MIN_UNPROBED_LIMIT: Duration = Duration::from_secs(50);

/// One lost packet must not kill a node's work.
pub const FAILURES_UNTIL_DEAD: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    lease: Duration,
}

impl Timing {
    pub fn new(lease: Option<Duration>) -> Self {
        Self { lease: lease.unwrap_or(STOCK_LEASE) }
    }

    fn period(self) -> Duration {
        self.lease / 4
    }

    /// A kubelet adds up to 4% of jitter to its period; the rest allows for the request.
    pub fn overdue(self) -> Duration {
        self.period() + self.period() / 8
    }

    pub fn ttl(self) -> Duration {
        (self.period() + self.period() / 2).max(MIN_TTL)
    }

    /// How long a node that cannot be probed may be silent.
    pub fn unprobed_limit(self) -> Duration {
        self.lease.max(MIN_UNPROBED_LIMIT)
    }

    /// How long a linked host must have failed its probes to be Down. A shorter cut may end before the kubelet next
    /// tries to renew. It is a period, less the time that the link takes to notice.
    pub fn longest_blip(self) -> Duration {
        self.period() * 19 / 20
    }

    /// Probes overlap, and are paced so that enough have failed by the TTL: probing adds no delay.
    pub fn probe_pace(self) -> ProbePace {
        let window = self.ttl() - self.overdue();
        ProbePace {
            spacing: (window / 5).min(Duration::from_secs(1)),
            timeout: (window / 2).min(Duration::from_millis(1500)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ProbePace {
    pub spacing: Duration,
    pub timeout: Duration,
}

impl ProbePace {
    /// For a host whose link has fallen quiet. It may be hasty, since all that follows from it can be undone.
    pub const QUICK: Self = Self { spacing: Duration::from_millis(75), timeout: Duration::from_millis(300) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enough_probes_fail_before_the_ttl_at_any_lease_duration() {
        for seconds in 1..=600 {
            let timing = Timing::new(Some(Duration::from_secs(seconds)));
            let found_dead = timing.overdue()
                + timing.probe_pace().spacing * (FAILURES_UNTIL_DEAD - 1)
                + timing.probe_pace().timeout;
            assert!(found_dead < timing.ttl(), "{seconds}s");
        }
    }
}
