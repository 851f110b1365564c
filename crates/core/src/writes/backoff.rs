//! Remembers writes that failed, so that each is retried with a backoff of its own and stalls no other.

use std::{collections::BTreeMap, time::Duration};

use super::{Denial, DenialCause, Failure, InFlight, PodAttempt, Refusal};
use crate::{
    object::{Target, TemplateHash, Version},
    time::{Moment, Now, doubled},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(3);
const FIRST_RETRY_IF_REFUSED: Duration = Duration::from_millis(500);
const SLOWEST_RETRY_IF_REFUSED: Duration = Duration::from_secs(30);
/// A failed write that nobody has wanted to retry for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(35);
/// A deletion reaches the cache only by watch, and an update that a webhook undoes never does. This is how
/// long we wait before repeating either.
const ECHO: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Backoff {
    failures: u32,
    until: Moment,
    /// Set if the wait is only for the cache to move past this version.
    stale: Option<Option<Version>>,
    refusal: Option<(Option<PodAttempt>, Denial)>,
}

/// The backoffs of one subject. A refused pod is filed under its template as well as its name, since
/// another template may be tried under the same name.
#[derive(Debug, Default)]
pub struct Backoffs {
    entries: BTreeMap<(Target, Option<TemplateHash>), Backoff>,
    generation: i64,
    /// How many writes in a row have got no answer, and when bulk writes may go on.
    unanswered: Option<(u32, Moment)>,
}

impl Backoffs {
    /// `cached` is the target's version after the reply.
    pub fn record(
        &mut self,
        target: &Target,
        sent: &InFlight,
        cached: Option<Version>,
        result: &Result<(), Failure>,
        now: Moment,
    ) {
        if self.is_empty() {
            self.generation = sent.generation;
        }
        let count = self.unanswered.map_or(0, |(count, _)| count.saturating_add(1));
        let resume = now + doubled(FIRST_RETRY, count, SLOWEST_RETRY);
        self.unanswered = matches!(result, Err(Failure::Unavailable(_))).then_some((count, resume));
        let Err(failure) = result else { return self.record_success(target, sent, cached, now) };
        let refusal = match failure {
            // A disruption budget refuses the old pod's eviction, and has nothing against the new pod.
            Failure::Refused(denial) if denial.cause == DenialCause::DisruptionBudget => {
                Some((None, denial.clone()))
            }
            Failure::Refused(denial) => Some((sent.attempt.clone(), denial.clone())),
            _ => None,
        };
        let template = refusal.as_ref().and_then(|(attempt, _)| Some(attempt.as_ref()?.template.clone()));
        let key = (target.clone(), template);
        let failures = self.entries.get(&key).map_or(0, |previous| previous.failures);
        let pause = match refusal {
            Some(_) => doubled(FIRST_RETRY_IF_REFUSED, failures, SLOWEST_RETRY_IF_REFUSED),
            None => doubled(FIRST_RETRY, failures, SLOWEST_RETRY),
        };
        let stale = matches!(failure, Failure::Conflict).then_some(sent.version);
        self.entries.insert(
            key,
            Backoff { failures: failures.saturating_add(1), until: now + pause, stale, refusal },
        );
    }

    fn record_success(&mut self, target: &Target, sent: &InFlight, cached: Option<Version>, now: Moment) {
        let key = (target.clone(), None);
        self.entries.remove(&key);
        if let Some(accepted) = &sent.attempt {
            self.entries.retain(|_, backoff| match &backoff.refusal {
                Some((Some(refused), _)) => {
                    refused.group != accepted.group || refused.template != accepted.template
                }
                _ => true,
            });
        }
        if cached.is_some() && cached == sent.version {
            self.entries.insert(
                key,
                Backoff { failures: 0, until: now + ECHO, stale: Some(sent.version), refusal: None },
            );
        }
    }

    /// Forgets what is out of date, and returns the targets whose wait is over. A new spec deserves a
    /// fresh start.
    pub fn expire(&mut self, generation: i64, now: &Now) -> Vec<Target> {
        let is_edited = std::mem::replace(&mut self.generation, generation) != generation;
        let mut over = Vec::new();
        self.entries.retain(|(target, template), backoff| {
            if template.is_none() && backoff.failures > 0 && (is_edited || now.poll_deadline(backoff.until)) {
                over.push(target.clone());
            }
            let memory = if backoff.failures == 0 { Duration::ZERO } else { MEMORY };
            !is_edited && !now.poll_deadline(backoff.until + memory)
        });
        over
    }

    /// Until when a write to `target`, now cached at `version`, has to wait. A refused pod or eviction is held
    /// back by its planner instead, so that other writes to the same object go on.
    pub fn delay_of(&self, target: &Target, version: Option<Version>) -> Option<Moment> {
        let backoff = self.entries.get(&(target.clone(), None))?;
        let is_eviction = backoff.refusal.as_ref().is_some_and(|(_, denial)| denial.is_over_budget());
        (!is_eviction && backoff.stale.is_none_or(|stale| stale == version)).then_some(backoff.until)
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let mut refusals = Vec::new();
        for ((target, _), backoff) in &self.entries {
            if let Some((attempt, denial)) = backoff.refusal.clone() {
                refusals.push(Refusal { target: target.clone(), attempt, denial, until: backoff.until });
            }
        }
        refusals
    }

    /// The objects whose creation keeps conflicting with one that the cache does not show. Every other try
    /// is a create again, since that one may have gone.
    pub fn hidden(&self) -> Vec<Target> {
        let hidden = self.entries.iter().filter(|(_, backoff)| {
            backoff.stale == Some(None) && backoff.failures >= 4 && backoff.failures.is_multiple_of(2)
        });
        hidden.map(|((target, _), _)| target.clone()).collect()
    }

    pub fn has_unanswered(&self) -> bool {
        self.unanswered.is_some()
    }

    /// Many objects that each back off would together still be a flood, so the subject backs off too.
    pub fn is_resting(&self, now: &Now) -> bool {
        self.unanswered.is_some_and(|(_, resume)| !now.poll_deadline(resume))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.entries.keys().map(|(target, _)| target)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}
