//! Remembers writes that failed, so that each is retried with a backoff of its own and stalls no other.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    object::{Target, TemplateHash, Version},
    time::{Moment, Now, doubled},
    writes::{Denial, Failure, PodAttempt, Refusal},
};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(3);
const FIRST_RETRY_IF_REFUSED: Duration = Duration::from_millis(500);
const SLOWEST_RETRY_IF_REFUSED: Duration = Duration::from_secs(30);
/// A write that nobody has wanted to retry for this long is forgotten.
const MEMORY: Duration = Duration::from_secs(35);
/// A deletion reaches the cache only by watch, and an update that a webhook undoes never does. This is how
/// long we wait before repeating either.
const ECHO: Duration = Duration::from_secs(2);

/// A write that has been sent.
#[derive(Clone, Debug)]
pub struct Sent {
    pub target: Target,
    /// The version of the target that it was planned from.
    pub version: Option<Version>,
    pub attempt: Option<PodAttempt>,
}

#[derive(Debug)]
struct Setback {
    count: u32,
    until: Moment,
    /// Set if the wait is only for the cache to move past this version.
    stale: Option<Option<Version>>,
    refusal: Option<(Option<PodAttempt>, Denial)>,
}

/// The setbacks of one subject. A refused pod is filed under its template as well as its name, since
/// another template may be tried under the same name.
#[derive(Debug, Default)]
pub struct Setbacks {
    entries: BTreeMap<(Target, Option<TemplateHash>), Setback>,
    generation: i64,
    /// How many writes in a row have got no answer, and when bulk writes may go on.
    unanswered: Option<(u32, Moment)>,
}

impl Setbacks {
    /// `cached` is the target's version after the reply.
    pub fn record(
        &mut self,
        sent: &Sent,
        cached: Option<Version>,
        result: &Result<(), Failure>,
        now: Moment,
    ) {
        let count = self.unanswered.map_or(0, |(count, _)| count.saturating_add(1));
        let resume = now + doubled(FIRST_RETRY, count, SLOWEST_RETRY);
        self.unanswered = matches!(result, Err(Failure::Unavailable(_))).then_some((count, resume));
        let plain = (sent.target.clone(), None);
        let Err(failure) = result else {
            let same_template = |it: &PodAttempt| {
                sent.attempt.as_ref().is_some_and(|ok| ok.group == it.group && ok.template == it.template)
            };
            self.entries.retain(|key, it| {
                *key != plain && !matches!(&it.refusal, Some((Some(it), _)) if same_template(it))
            });
            if cached.is_some() && cached == sent.version {
                self.entries.insert(
                    plain,
                    Setback { count: 0, until: now + ECHO, stale: Some(sent.version), refusal: None },
                );
            }
            return;
        };
        // A disruption budget refuses the old pod's eviction, and has nothing against the new pod.
        let is_over_budget = matches!(failure, Failure::Refused(denial) if denial.is_over_budget());
        let attempt = sent.attempt.clone().filter(|_| !is_over_budget);
        let refusal = if let Failure::Refused(denial) = failure {
            Some((attempt.clone(), denial.clone()))
        } else {
            None
        };
        let key = (sent.target.clone(), refusal.as_ref().and(attempt.as_ref()).map(|it| it.template.clone()));
        let count = self.entries.get(&key).map_or(0, |previous| previous.count);
        let pause = match refusal {
            Some(_) => doubled(FIRST_RETRY_IF_REFUSED, count, SLOWEST_RETRY_IF_REFUSED),
            None => doubled(FIRST_RETRY, count, SLOWEST_RETRY),
        };
        let stale = matches!(failure, Failure::Conflict).then_some(sent.version);
        self.entries
            .insert(key, Setback { count: count.saturating_add(1), until: now + pause, stale, refusal });
    }

    /// Forgets what is out of date, and returns the targets whose wait is over. A new spec deserves a
    /// fresh start.
    pub fn review(&mut self, generation: i64, now: &Now) -> Vec<Target> {
        let edited = std::mem::replace(&mut self.generation, generation) != generation;
        let is_over = |setback: &Setback| edited || now.poll_deadline(setback.until);
        let over = self.entries.iter().filter(|(key, setback)| key.1.is_none() && is_over(setback));
        let over = over.map(|((target, _), _)| target.clone()).collect();
        self.entries.retain(|_, setback| !edited && !now.poll_deadline(setback.until + MEMORY));
        over
    }

    /// Whether a write to `target`, now cached at `version`, has to wait. A refused pod is held back by
    /// the planner instead.
    pub fn holds_back(&self, target: &Target, version: Option<Version>, now: Moment) -> bool {
        let setback = self.entries.get(&(target.clone(), None));
        setback.is_some_and(|it| now < it.until && it.stale.is_none_or(|stale| stale == version))
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        let refusal = |((target, _), setback): (&(Target, _), &Setback)| {
            let (attempt, denial) = setback.refusal.clone()?;
            Some(Refusal { target: target.clone(), attempt, denial, until: setback.until })
        };
        self.entries.iter().filter_map(refusal).collect()
    }

    /// The objects whose creation keeps conflicting with one that the cache does not show. Every other try
    /// is a create again, since that one may have gone.
    pub fn hidden(&self) -> Vec<Target> {
        let is_hidden = |it: &Setback| it.stale == Some(None) && it.count >= 4 && it.count.is_multiple_of(2);
        self.entries.iter().filter(|(_, it)| is_hidden(it)).map(|((target, _), _)| target.clone()).collect()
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

    pub fn for_generation(generation: i64) -> Self {
        Self { generation, ..Self::default() }
    }
}
