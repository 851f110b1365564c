//! Remembers the API server's decisions: a bounded number, for a bounded time, and asks once for many.
//!
//! A review is a task of its own, so its outcome is kept even if every caller has given up.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use drover_core::time::Moment;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::timeout,
};

use super::reply::ApiError;

/// How long a review that got no answer is not asked again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long a decision that is within its grace is held back for its renewal.
pub const RENEWAL_WAIT: Duration = Duration::from_millis(500);
/// How long a failure is taken for an outage. Later, a revocation is again worth waiting for.
const OUTAGE_MEMORY: Duration = Duration::from_secs(10);
/// Of renewals, and again of first reviews.
const MAX_PENDING: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// How long a decision stands without being asked for again.
    pub ttl: Duration,
    /// How much longer it stands while the API server cannot be asked.
    pub grace: Duration,
}

/// What was granted, or `None` for a refusal.
pub type Decision<V> = Option<V>;

pub struct ReviewCache<K, V> {
    lifetimes: Lifetimes,
    capacity: usize,
    slots: Mutex<BTreeMap<K, Arc<Mutex<State<V>>>>>,
    first_reviews: Arc<Semaphore>,
    renewals: Arc<Semaphore>,
}

struct State<V> {
    decision: Option<Decision<V>>,
    /// When the decision was asked for, or else when the slot was made.
    since: Moment,
    failed: Option<Moment>,
    pending: Option<PendingReview<V>>,
}

#[derive(Clone)]
struct PendingReview<V> {
    asked: Moment,
    /// Closed when the task has ended.
    answer: watch::Receiver<Option<Decision<V>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Clone + Ord, V: Clone + Send + Sync + 'static> ReviewCache<K, V> {
    pub fn new(lifetimes: Lifetimes, capacity: usize) -> Self {
        let room = || Arc::new(Semaphore::new(MAX_PENDING));
        Self { lifetimes, capacity, slots: Mutex::default(), first_reviews: room(), renewals: room() }
    }

    /// `ask` is told whether it would renew a grant. It must end, and gives `None` if it gets no answer.
    /// A caller that could have an old decision does not wait for a new one beyond `deadline`.
    pub async fn get<F>(
        &self,
        key: K,
        deadline: Moment,
        now: impl Fn() -> Moment + Clone + Send + 'static,
        ask: impl FnOnce(bool) -> F,
    ) -> Result<Decision<V>, ApiError>
    where
        F: Future<Output = Option<Decision<V>>> + Send + 'static,
    {
        let start = now();
        let slot = self.slot(key, start);
        let (mut pending, wait) = {
            let mut state = lock(&slot);
            let known = self.fallback(&state, start);
            let failed = state.failed;
            let has_failed_within = |span| failed.is_some_and(|at| start.since(at) < span);
            let is_fresh = known.is_ok() && start.since(state.since) < self.lifetimes.ttl;
            if is_fresh || has_failed_within(RETRY_PAUSE) {
                return known;
            }
            let is_outage = has_failed_within(OUTAGE_MEMORY);
            let pending = match state.pending.clone().filter(|review| review.answer.has_changed().is_ok()) {
                // Once an outage is known, nobody queues behind the next attempt.
                Some(_) if is_outage => return known,
                Some(open) => open,
                None => {
                    let is_renewal = matches!(known, Ok(Some(_)));
                    let room = if is_renewal { &self.renewals } else { &self.first_reviews };
                    let Ok(permit) = room.clone().try_acquire_owned() else { return known };
                    let pending = spawn_review(slot.clone(), permit, now.clone(), ask(is_renewal));
                    state.pending.insert(pending).clone()
                }
            };
            let wait = match known {
                Ok(_) if is_outage => return known,
                Ok(_) => deadline.min(pending.asked + RENEWAL_WAIT).since(start),
                Err(_) => Duration::MAX,
            };
            (pending, wait)
        };
        drop(timeout(wait, pending.answer.changed()).await);
        let answer = pending.answer.borrow().clone();
        answer.map_or_else(|| self.fallback(&lock(&slot), now()), Ok)
    }

    fn fallback(&self, state: &State<V>, now: Moment) -> Result<Decision<V>, ApiError> {
        let limit = self.lifetimes.ttl.saturating_add(self.lifetimes.grace);
        state.decision.clone().filter(|_| now.since(state.since) < limit).ok_or(ApiError::Unverified)
    }

    /// Grants are evicted last, so that a flood of bad tokens cannot push out what an outage will need.
    fn slot(&self, key: K, now: Moment) -> Arc<Mutex<State<V>>> {
        let mut slots = lock(&self.slots);
        if slots.len() >= self.capacity && !slots.contains_key(&key) {
            let keep_rank = |slot: &Mutex<State<V>>| {
                let state = lock(slot);
                (matches!(self.fallback(&state, now), Ok(Some(_))), state.since)
            };
            let least = slots.iter().min_by_key(|(_, slot)| keep_rank(slot)).map(|(key, _)| key.clone());
            if let Some(key) = least {
                slots.remove(&key);
            }
        }
        let state = State { decision: None, since: now, failed: None, pending: None };
        slots.entry(key).or_insert_with(|| Arc::new(Mutex::new(state))).clone()
    }
}

fn spawn_review<V: Clone + Send + Sync + 'static>(
    slot: Arc<Mutex<State<V>>>,
    permit: OwnedSemaphorePermit,
    now: impl Fn() -> Moment + Send + 'static,
    asking: impl Future<Output = Option<Decision<V>>> + Send + 'static,
) -> PendingReview<V> {
    let asked = now();
    let (sender, answer) = watch::channel(None);
    tokio::spawn(async move {
        let _permit = permit;
        let answer = asking.await;
        let mut state = lock(&slot);
        state.pending = None;
        match answer.clone() {
            None => state.failed = Some(now()),
            decision => *state = State { decision, since: asked, failed: None, pending: None },
        }
        sender.send_replace(answer);
    });
    PendingReview { asked, answer }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use drover_testkit::secs;
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    const GRANT: Option<Decision<()>> = Some(Some(()));
    const REFUSAL: Option<Decision<()>> = Some(None);
    const OUTAGE: Option<Decision<()>> = None;

    fn cache() -> ReviewCache<u32, ()> {
        ReviewCache::new(Lifetimes { ttl: secs(30), grace: secs(100) }, 4)
    }

    /// Whether the key is let in at this time, if the API server would now say `answer`.
    async fn admits(
        cache: &ReviewCache<u32, ()>,
        key: u32,
        time: u64,
        answer: Option<Decision<()>>,
    ) -> Option<bool> {
        admits_after(cache, key, time, async move { answer }).await
    }

    async fn admits_after(
        cache: &ReviewCache<u32, ()>,
        key: u32,
        time: u64,
        answer: impl Future<Output = Option<Decision<()>>> + Send + 'static,
    ) -> Option<bool> {
        let now = Moment(secs(time));
        cache
            .get(key, now + RENEWAL_WAIT, move || now, |_| answer)
            .await
            .ok()
            .map(|decision| decision.is_some())
    }

    #[tokio::test]
    async fn a_revocation_takes_effect_after_the_ttl_and_an_outage_does_not_undo_it() {
        let cache = cache();
        assert_eq!(admits(&cache, 1, 0, GRANT).await, Some(true));
        assert_eq!(admits(&cache, 1, 29, REFUSAL).await, Some(true));
        assert_eq!(admits(&cache, 1, 30, REFUSAL).await, Some(false));
        assert_eq!(admits(&cache, 1, 61, OUTAGE).await, Some(false));
    }

    #[tokio::test]
    async fn in_an_outage_a_grant_lasts_for_the_grace_and_a_stranger_gets_no_decision() {
        let cache = cache();
        admits(&cache, 1, 0, GRANT).await;
        assert_eq!(admits(&cache, 2, 1, OUTAGE).await, None);
        assert_eq!(admits(&cache, 1, 129, OUTAGE).await, Some(true));
        assert_eq!(admits(&cache, 1, 130, OUTAGE).await, None);
        assert_eq!(admits(&cache, 1, 131, GRANT).await, Some(true));
    }

    #[tokio::test]
    async fn a_flood_of_bad_keys_neither_grows_the_cache_nor_evicts_a_grant() {
        let cache = cache();
        admits(&cache, 0, 0, GRANT).await;
        for key in 1..100 {
            admits(&cache, key, 1, REFUSAL).await;
        }
        assert_eq!(lock(&cache.slots).len(), 4);
        assert_eq!(admits(&cache, 0, 40, OUTAGE).await, Some(true));
    }

    #[tokio::test]
    async fn many_callers_share_one_review() {
        for answer in [GRANT, OUTAGE] {
            let (cache, asked) = (cache(), Cell::new(0));
            let ask = |_| {
                asked.set(asked.get() + 1);
                tokio::task::yield_now().map(move |()| answer)
            };
            futures::future::join_all((0..20).map(|_| cache.get(1, Moment::default(), Moment::default, ask)))
                .await;
            assert_eq!(asked.get(), 1);
        }
    }

    #[tokio::test]
    async fn a_renewal_that_hangs_is_waited_for_briefly_and_once() {
        let cache = cache();
        admits(&cache, 1, 0, GRANT).await;
        assert_eq!(
            timeout(secs(20), admits_after(&cache, 1, 30, std::future::pending())).await,
            Ok(Some(true))
        );
        assert_eq!(timeout(RENEWAL_WAIT / 2, admits(&cache, 1, 31, REFUSAL)).await, Ok(Some(true)));
    }

    #[tokio::test]
    async fn an_outcome_is_kept_though_its_caller_has_gone() {
        for (outcome, is_admitted) in [(OUTAGE, true), (REFUSAL, false)] {
            let (cache, (sender, receiver)) = (cache(), oneshot::channel());
            admits(&cache, 1, 0, GRANT).await;
            assert_eq!(admits_after(&cache, 1, 30, receiver.map(Result::unwrap)).now_or_never(), None);
            sender.send(outcome).unwrap();
            while cache.renewals.available_permits() < MAX_PENDING {
                tokio::task::yield_now().await;
            }
            let next = admits_after(&cache, 1, 35, std::future::pending());
            assert_eq!(next.now_or_never(), Some(Some(is_admitted)));
        }
    }

    #[tokio::test]
    async fn abandoned_reviews_are_bounded_and_leave_room_for_renewals() {
        let cache = cache();
        admits(&cache, 0, 0, GRANT).await;
        for key in (1..).take(MAX_PENDING) {
            admits_after(&cache, key, 1, std::future::pending()).now_or_never();
        }
        assert_eq!(admits(&cache, u32::MAX, 1, GRANT).await, None);
        assert_eq!(admits(&cache, 0, 30, REFUSAL).await, Some(false));
    }
}
