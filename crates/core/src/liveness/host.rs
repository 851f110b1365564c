//! What probes have shown of one host, and when to probe it next.

use std::time::Duration;

use super::{ProbeResult, timing::FAILURES_UNTIL_DEAD};
use crate::time::{Moment, doubled};

/// A probe may be a line in the kubelet's log, so a healthy host with no link is left alone this long.
const ROUTINE_PERIOD: Duration = Duration::from_secs(600);
/// The pace for a silent host whose state is already clear.
const SILENT_PERIOD: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Host {
    /// It is known to accept probes, so a failure means something.
    pub trusted: bool,
    /// When a trusted host last renewed its lease while failing probes: the fault was on our side.
    pub distrusted_since: Option<Moment>,
    failing: Option<Failing>,
    /// Probes that failed in a row.
    misses: u32,
    /// It has been probed under suspicion since its last renewal.
    was_suspected: bool,
    last_sent: Option<Moment>,
    pub last_result: Option<LastResult>,
    /// Results of probes sent before this say nothing of the present silence.
    valid_from: Moment,
    /// When the first probe since the last answer was sent.
    unanswered_from: Option<Moment>,
    /// The network mended while it was failing, so a probe sent from here on must fail too.
    recheck_from: Option<Moment>,
}

/// The probes that failed since the last answer or renewal.
#[derive(Clone, Copy, Debug)]
struct Failing {
    count: u32,
    first_sent: Moment,
}

/// The latest probe that came to a result.
#[derive(Clone, Copy, Debug)]
pub struct LastResult {
    pub sent: Moment,
    pub answered: bool,
}

impl Host {
    pub fn sent(&mut self, now: Moment, is_urgent: bool) {
        self.was_suspected |= is_urgent;
        self.last_sent = Some(now);
        self.unanswered_from.get_or_insert(now);
    }

    /// Whether an answer to the probe sent at this time follows one that got none.
    pub fn is_recovery(&self, sent: Moment) -> bool {
        self.unanswered_from.is_some_and(|first| first < sent)
    }

    /// Another host has just come back, so this one's failures may have had the same cause. It is probed
    /// once more, and only once, so that a flapping neighbour cannot keep a dead node up.
    pub fn require_recheck(&mut self, from: Moment) {
        if self.failing.is_some() {
            self.recheck_from.get_or_insert(from);
        }
    }

    pub fn record(&mut self, sent: Moment, result: ProbeResult) {
        let answered = match result {
            ProbeResult::Inconclusive => return,
            ProbeResult::Answered => true,
            ProbeResult::Silent => false,
        };
        let superseded = self.last_result.is_some_and(|last| last.answered && last.sent > sent);
        if superseded {
            return;
        }
        // Probes differ in their timeouts, so an older one can fail last.
        let latest = self.last_result.filter(|_| !answered).map_or(sent, |last| last.sent.max(sent));
        self.last_result = Some(LastResult { sent: latest, answered });
        if answered {
            self.trusted = true;
            self.distrusted_since = None;
            self.failing = None;
            self.misses = 0;
            self.unanswered_from = None;
            self.recheck_from = None;
        } else {
            self.misses = self.misses.saturating_add(1);
            if sent >= self.valid_from {
                let failing = self.failing.get_or_insert(Failing { count: 0, first_sent: sent });
                failing.count = failing.count.saturating_add(1);
            }
        }
    }

    /// The lease was renewed. A failure before that was no sign of death, so the host must earn our trust
    /// again; without a renewal after it, a failed probe may simply be the first sign of a real death.
    ///
    /// What a host missed in an outage is no reason to put off its next probe: until it is trusted, it
    /// cannot speak for the network in the next one.
    pub fn renewed(&mut self, now: Moment) {
        let loses_trust = self.trusted && self.failing.is_some();
        if loses_trust || (self.was_suspected && !self.trusted) {
            self.misses = 0;
            self.last_sent = None;
        }
        if loses_trust {
            self.trusted = false;
            self.distrusted_since = Some(now);
        }
        self.was_suspected = false;
        self.forget_failures(now);
    }

    /// Whether a renewal would leave its trust and its next probe as they are.
    pub fn is_steady(&self) -> bool {
        !self.was_suspected && self.failing_since().is_none()
    }

    pub fn forget_failures(&mut self, now: Moment) {
        self.failing = None;
        self.recheck_from = None;
        self.valid_from = now;
    }

    /// When the first of the current run of failed probes was sent, if failures mean anything here.
    pub fn failing_since(&self) -> Option<Moment> {
        self.failing.filter(|_| self.trusted).map(|failing| failing.first_sent)
    }

    pub fn is_dead(&self) -> bool {
        let is_rechecked = self.recheck_from <= self.last_result.map(|last| last.sent);
        self.trusted
            && is_rechecked
            && self.failing.is_some_and(|failing| failing.count >= FAILURES_UNTIL_DEAD)
    }

    /// Whether its probes have failed without a break for this long.
    pub fn has_failed_for(&self, time: Duration) -> bool {
        self.failing_since().zip(self.last_result).is_some_and(|(since, last)| last.sent >= since + time)
    }

    pub fn has_answered_since(&self, time: Moment) -> bool {
        self.last_result.is_some_and(|last| last.answered && last.sent >= time)
    }

    pub fn next_routine_probe(&self) -> Moment {
        self.after(if self.trusted {
            ROUTINE_PERIOD
        } else {
            doubled(Duration::from_secs(1), self.misses, ROUTINE_PERIOD)
        })
    }

    /// The next probe of a host that is under suspicion. `from` is when the suspicion began, and a probe that
    /// is sent at `decisive` settles it.
    pub fn next_urgent_probe(&self, spacing: Duration, from: Moment, decisive: Option<Moment>) -> Moment {
        if self.last_sent.is_none_or(|sent| sent < from) {
            return from;
        }
        let answered =
            self.last_result.is_some_and(|last| last.answered && Some(last.sent) == self.last_sent);
        let clear = answered || self.is_dead() || (!self.trusted && self.misses >= FAILURES_UNTIL_DEAD);
        let next = self.after(if clear { SILENT_PERIOD } else { spacing });
        decisive.filter(|&at| Some(at) > self.last_sent).map_or(next, |at| at.min(next))
    }

    fn after(&self, pause: Duration) -> Moment {
        self.last_sent.map_or(Moment::default(), |sent| sent + pause)
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::secs;

    use super::*;

    #[test]
    fn only_routine_misses_put_off_the_probe_of_a_host_that_renews() {
        for (is_urgent, next) in [(true, 0), (false, 5 + 32)] {
            let mut host = Host::default();
            for second in 1..=5 {
                host.sent(Moment(secs(second)), is_urgent);
                host.record(Moment(secs(second)), ProbeResult::Silent);
            }
            host.renewed(Moment(secs(6)));
            assert_eq!(host.next_routine_probe(), Moment(secs(next)));
        }
    }
}
