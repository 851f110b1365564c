//! Remembers the API server's verdicts: a bounded number, for a bounded time, and asks once for many.
//!
//! A question is a task of its own, so its outcome is kept even if every caller has given up.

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

use super::reply::Problem;

/// How long a question that got no answer is not asked again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long a verdict that is within its grace is held back for its renewal.
pub const RENEWAL_WAIT: Duration = Duration::from_millis(500);
/// How long a failure is taken for an outage. Later, a revocation is again worth waiting for.
const OUTAGE_MEMORY: Duration = Duration::from_secs(10);
/// Of renewals, and again of other questions.
const MAX_QUESTIONS: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// How long a verdict stands without being asked for again.
    pub ttl: Duration,
    /// How much longer it stands while the API server cannot be asked.
    pub grace: Duration,
}

/// What was granted, or `None` for a refusal.
pub type Verdict<V> = Option<V>;

pub struct Memo<K, V> {
    lifetimes: Lifetimes,
    capacity: usize,
    slots: Mutex<BTreeMap<K, Arc<Mutex<State<V>>>>>,
    newcomers: Arc<Semaphore>,
    renewals: Arc<Semaphore>,
}

struct State<V> {
    verdict: Option<Verdict<V>>,
    /// When the verdict was asked for, or else when the slot was made.
    since: Moment,
    failed: Option<Moment>,
    question: Option<Question<V>>,
}

#[derive(Clone)]
struct Question<V> {
    asked: Moment,
    /// Closed when the task has ended.
    answer: watch::Receiver<Option<Verdict<V>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Clone + Ord, V: Clone + Send + Sync + 'static> Memo<K, V> {
    pub fn new(lifetimes: Lifetimes, capacity: usize) -> Self {
        let room = || Arc::new(Semaphore::new(MAX_QUESTIONS));
        Self { lifetimes, capacity, slots: Mutex::default(), newcomers: room(), renewals: room() }
    }

    /// `ask` is told whether it would renew a grant. It must end, and gives `None` if it gets no answer.
    /// A caller that could have an old verdict does not wait for a new one beyond `latest`.
    pub async fn get<F>(
        &self,
        key: K,
        latest: Moment,
        now: impl Fn() -> Moment + Clone + Send + 'static,
        ask: impl FnOnce(bool) -> F,
    ) -> Result<Verdict<V>, Problem>
    where
        F: Future<Output = Option<Verdict<V>>> + Send + 'static,
    {
        let start = now();
        let slot = self.slot(key, start);
        let (mut question, wait) = {
            let mut state = lock(&slot);
            let known = self.fallback(&state, start);
            let failed = state.failed;
            let has_failed_within = |span| failed.is_some_and(|at| start.since(at) < span);
            let is_fresh = known.is_ok() && start.since(state.since) < self.lifetimes.ttl;
            if is_fresh || has_failed_within(RETRY_PAUSE) {
                return known;
            }
            let is_out = has_failed_within(OUTAGE_MEMORY);
            let question = match state.question.clone().filter(|it| it.answer.has_changed().is_ok()) {
                // Once an outage is known, nobody queues behind the next attempt.
                Some(_) if is_out => return known,
                Some(open) => open,
                None => {
                    let is_renewal = matches!(known, Ok(Some(_)));
                    let room = if is_renewal { &self.renewals } else { &self.newcomers };
                    let Ok(seat) = room.clone().try_acquire_owned() else { return known };
                    let question = pose(slot.clone(), seat, now.clone(), ask(is_renewal));
                    state.question.insert(question).clone()
                }
            };
            let wait = match known {
                Ok(_) if is_out => return known,
                Ok(_) => latest.min(question.asked + RENEWAL_WAIT).since(start),
                Err(_) => Duration::MAX,
            };
            (question, wait)
        };
        drop(timeout(wait, question.answer.changed()).await);
        let answer = question.answer.borrow().clone();
        answer.map_or_else(|| self.fallback(&lock(&slot), now()), Ok)
    }

    fn fallback(&self, state: &State<V>, now: Moment) -> Result<Verdict<V>, Problem> {
        let limit = self.lifetimes.ttl.saturating_add(self.lifetimes.grace);
        state.verdict.clone().filter(|_| now.since(state.since) < limit).ok_or(Problem::Unverified)
    }

    /// Grants are evicted last, so that a flood of bad tokens cannot push out what an outage will need.
    fn slot(&self, key: K, now: Moment) -> Arc<Mutex<State<V>>> {
        let mut slots = lock(&self.slots);
        if slots.len() >= self.capacity && !slots.contains_key(&key) {
            let worth = |slot: &Mutex<State<V>>| {
                let state = lock(slot);
                (matches!(self.fallback(&state, now), Ok(Some(_))), state.since)
            };
            let least = slots.iter().min_by_key(|(_, slot)| worth(slot)).map(|(key, _)| key.clone());
            least.and_then(|key| slots.remove(&key));
        }
        let state = State { verdict: None, since: now, failed: None, question: None };
        slots.entry(key).or_insert_with(|| Arc::new(Mutex::new(state))).clone()
    }
}

fn pose<V: Clone + Send + Sync + 'static>(
    slot: Arc<Mutex<State<V>>>,
    seat: OwnedSemaphorePermit,
    now: impl Fn() -> Moment + Send + 'static,
    asking: impl Future<Output = Option<Verdict<V>>> + Send + 'static,
) -> Question<V> {
    let (asked, (tell, answer)) = (now(), watch::channel(None));
    tokio::spawn(async move {
        let (_seat, answer) = (seat, asking.await);
        let mut state = lock(&slot);
        state.question = None;
        match answer.clone() {
            None => state.failed = Some(now()),
            verdict => *state = State { verdict, since: asked, failed: None, question: None },
        }
        tell.send_replace(answer);
    });
    Question { asked, answer }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use drover_testkit::secs;
    use futures::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    const GRANT: Option<Verdict<()>> = Some(Some(()));
    const REFUSAL: Option<Verdict<()>> = Some(None);
    const OUTAGE: Option<Verdict<()>> = None;

    fn memo() -> Memo<u32, ()> {
        Memo::new(Lifetimes { ttl: secs(30), grace: secs(100) }, 4)
    }

    /// Whether the key is let in at this time, if the API server would now say `answer`.
    async fn admits(memo: &Memo<u32, ()>, key: u32, time: u64, answer: Option<Verdict<()>>) -> Option<bool> {
        admits_after(memo, key, time, async move { answer }).await
    }

    async fn admits_after(
        memo: &Memo<u32, ()>,
        key: u32,
        time: u64,
        answer: impl Future<Output = Option<Verdict<()>>> + Send + 'static,
    ) -> Option<bool> {
        let now = Moment(secs(time));
        memo.get(key, now + RENEWAL_WAIT, move || now, |_| answer).await.ok().map(|it| it.is_some())
    }

    #[tokio::test]
    async fn a_revocation_takes_effect_after_the_ttl_and_an_outage_does_not_undo_it() {
        let memo = memo();
        assert_eq!(admits(&memo, 1, 0, GRANT).await, Some(true));
        assert_eq!(admits(&memo, 1, 29, REFUSAL).await, Some(true));
        assert_eq!(admits(&memo, 1, 30, REFUSAL).await, Some(false));
        assert_eq!(admits(&memo, 1, 61, OUTAGE).await, Some(false));
    }

    #[tokio::test]
    async fn in_an_outage_a_grant_lasts_for_the_grace_and_a_stranger_gets_no_verdict() {
        let memo = memo();
        admits(&memo, 1, 0, GRANT).await;
        assert_eq!(admits(&memo, 2, 1, OUTAGE).await, None);
        assert_eq!(admits(&memo, 1, 129, OUTAGE).await, Some(true));
        assert_eq!(admits(&memo, 1, 130, OUTAGE).await, None);
        assert_eq!(admits(&memo, 1, 131, GRANT).await, Some(true));
    }

    #[tokio::test]
    async fn a_flood_of_bad_keys_neither_grows_the_memo_nor_evicts_a_grant() {
        let memo = memo();
        admits(&memo, 0, 0, GRANT).await;
        for key in 1..100 {
            admits(&memo, key, 1, REFUSAL).await;
        }
        assert_eq!(lock(&memo.slots).len(), 4);
        assert_eq!(admits(&memo, 0, 40, OUTAGE).await, Some(true));
    }

    #[tokio::test]
    async fn many_callers_share_one_question() {
        for answer in [GRANT, OUTAGE] {
            let (memo, asked) = (memo(), Cell::new(0));
            let ask = |_| {
                asked.set(asked.get() + 1);
                tokio::task::yield_now().map(move |()| answer)
            };
            futures::future::join_all((0..20).map(|_| memo.get(1, Moment::default(), Moment::default, ask)))
                .await;
            assert_eq!(asked.get(), 1);
        }
    }

    #[tokio::test]
    async fn a_renewal_that_hangs_is_waited_for_briefly_and_once() {
        let memo = memo();
        admits(&memo, 1, 0, GRANT).await;
        assert_eq!(
            timeout(secs(20), admits_after(&memo, 1, 30, std::future::pending())).await,
            Ok(Some(true))
        );
        assert_eq!(timeout(RENEWAL_WAIT / 2, admits(&memo, 1, 31, REFUSAL)).await, Ok(Some(true)));
    }

    #[tokio::test]
    async fn an_outcome_is_kept_though_its_caller_has_gone() {
        for (outcome, is_admitted) in [(OUTAGE, true), (REFUSAL, false)] {
            let (memo, (tell, told)) = (memo(), oneshot::channel());
            admits(&memo, 1, 0, GRANT).await;
            assert_eq!(admits_after(&memo, 1, 30, told.map(Result::unwrap)).now_or_never(), None);
            tell.send(outcome).unwrap();
            while memo.renewals.available_permits() < MAX_QUESTIONS {
                tokio::task::yield_now().await;
            }
            let next = admits_after(&memo, 1, 35, std::future::pending());
            assert_eq!(next.now_or_never(), Some(Some(is_admitted)));
        }
    }

    #[tokio::test]
    async fn abandoned_questions_are_bounded_and_leave_room_for_renewals() {
        let memo = memo();
        admits(&memo, 0, 0, GRANT).await;
        for key in (1..).take(MAX_QUESTIONS) {
            admits_after(&memo, key, 1, std::future::pending()).now_or_never();
        }
        assert_eq!(admits(&memo, u32::MAX, 1, GRANT).await, None);
        assert_eq!(admits(&memo, 0, 30, REFUSAL).await, Some(false));
    }
}
