//! What probes have shown of one host, and when to probe it next.

use std::time::Duration;

use super::{
    ProbeResult,
    timing::{FAILURES_TO_CONVICT, Timing},
};
use crate::time::{Moment, doubled};

/// Each probe is a line in the kubelet's log, so a healthy host is left alone this long.
const ROUTINE: Duration = Duration::from_secs(600);
/// The pace for a silent host whose state is already clear.
const WATCHFUL: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Host {
    /// It is known to accept probes, so a failure means something.
    pub trusted: bool,
    /// When a trusted host last renewed its lease while failing probes: the fault was on our side.
    pub doubted: Option<Moment>,
    /// The probes that failed since the last answer or renewal, and when the first was sent.
    failing: Option<(u32, Moment)>,
    /// Probes that failed in a row.
    misses: u32,
    /// It has been probed under suspicion since its last renewal.
    was_suspected: bool,
    last_sent: Option<Moment>,
    /// The latest probe that came to a result: when it was sent, and whether it was answered.
    pub last_result: Option<(Moment, bool)>,
    /// Results of probes sent before this say nothing of the present silence.
    valid_from: Moment,
    /// When the first probe since the last answer was sent.
    unanswered_from: Option<Moment>,
    /// The network mended while it was failing, so a probe sent from here on must fail too.
    retrial: Option<Moment>,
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

    /// Another host has just come back, so this one's failures may have had the same cause. It is heard
    /// once more, and only once, so that a flapping neighbour cannot keep a dead node up.
    pub fn grant_retrial(&mut self, from: Moment) {
        self.retrial = self.retrial.or(self.failing.map(|_| from));
    }

    pub fn record(&mut self, sent: Moment, result: ProbeResult) {
        let answered = match result {
            ProbeResult::Inconclusive => return,
            ProbeResult::Answered => true,
            ProbeResult::Silent => false,
        };
        let superseded = self.last_result.is_some_and(|(latest, answered)| answered && latest > sent);
        if superseded {
            return;
        }
        self.last_result = Some((sent, answered));
        if answered {
            (self.trusted, self.doubted, self.failing, self.misses) = (true, None, None, 0);
            (self.unanswered_from, self.retrial) = (None, None);
        } else {
            self.misses = self.misses.saturating_add(1);
            if sent >= self.valid_from {
                let (count, since) = self.failing.unwrap_or((0, sent));
                self.failing = Some((count.saturating_add(1), since));
            }
        }
    }

    /// The lease was renewed. A failure before that was no sign of death, so the host must earn our trust
    /// again; without a renewal after it, a failed probe may simply be the first sign of a real death.
    ///
    /// What a host missed in an outage is no reason to put off its next probe: until it is trusted, it
    /// cannot speak for the network in the next one.
    pub fn renewed(&mut self, now: Moment) {
        if std::mem::take(&mut self.was_suspected) && !self.trusted {
            (self.misses, self.last_sent) = (0, None);
        }
        if self.trusted && self.failing.is_some() {
            (self.trusted, self.doubted, self.misses, self.last_sent) = (false, Some(now), 0, None);
        }
        self.forget_failures(now);
    }

    /// Whether a renewal would leave its trust and its next probe as they are.
    pub fn is_untroubled(&self) -> bool {
        !self.was_suspected && self.failing_since().is_none()
    }

    pub fn forget_failures(&mut self, now: Moment) {
        (self.failing, self.retrial, self.valid_from) = (None, None, now);
    }

    /// When the first of the current run of failed probes was sent, if failures mean anything here.
    pub fn failing_since(&self) -> Option<Moment> {
        self.failing.filter(|_| self.trusted).map(|(_, since)| since)
    }

    pub fn is_dead(&self) -> bool {
        let is_retried = self.retrial <= self.last_result.map(|(sent, _)| sent);
        self.trusted && is_retried && self.failing.is_some_and(|(count, _)| count >= FAILURES_TO_CONVICT)
    }

    pub fn next_routine_probe(&self) -> Moment {
        self.after(if self.trusted { ROUTINE } else { doubled(Duration::from_secs(1), self.misses, ROUTINE) })
    }

    /// The next probe of a host that is under suspicion. `from` is when the suspicion began.
    pub fn next_urgent_probe(&self, timing: Timing, from: Moment) -> Moment {
        if self.last_sent.is_none_or(|sent| sent < from) {
            return from;
        }
        let answered =
            self.last_result.is_some_and(|(sent, answered)| answered && Some(sent) == self.last_sent);
        let clear = answered || self.is_dead() || (!self.trusted && self.misses >= FAILURES_TO_CONVICT);
        self.after(if clear { WATCHFUL } else { timing.probe_spacing() })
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
