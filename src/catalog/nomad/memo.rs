//! Remembers the API server's verdicts: a bounded number, for a bounded time, and asks once for many.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::reply::Problem;
use crate::plan::time::Moment;

/// How long a question that got no answer is not asked again.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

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
    slots: Mutex<BTreeMap<K, Arc<Slot<V>>>>,
}

struct Slot<V> {
    /// Held by whoever is asking.
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State<V>>,
}

struct State<V> {
    verdict: Option<Verdict<V>>,
    /// When the verdict was asked for, or else when the slot was made.
    since: Moment,
    failed: Option<Moment>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<K: Clone + Ord, V: Clone> Memo<K, V> {
    pub fn new(lifetimes: Lifetimes, capacity: usize) -> Self {
        Self { lifetimes, capacity, slots: Mutex::default() }
    }

    /// `ask` is told whether it would renew a grant, and gives `None` if it gets no answer.
    pub async fn get<F>(
        &self,
        key: K,
        now: impl Fn() -> Moment,
        ask: impl FnOnce(bool) -> F,
    ) -> Result<Verdict<V>, Problem>
    where
        F: Future<Output = Option<Verdict<V>>>,
    {
        let slot = self.slot(key, now());
        let is_being_asked = slot.turn.try_lock().is_err();
        if let Some(known) = self.recall(&slot, is_being_asked, now()) {
            return known;
        }
        let _turn = slot.turn.lock().await;
        let asked = now();
        if let Some(known) = self.recall(&slot, false, asked) {
            return known;
        }
        let is_renewal = self.is_grant(&slot, asked);
        let answer = ask(is_renewal).await;
        let mut state = lock(&slot.state);
        let Some(verdict) = answer else {
            state.failed = Some(now());
            return self.fallback(&state, now());
        };
        *state = State { verdict: Some(verdict.clone()), since: asked, failed: None };
        Ok(verdict)
    }

    /// `None` if it is time to ask. Once an outage is known, nobody queues behind the next attempt.
    fn recall(
        &self,
        slot: &Slot<V>,
        is_being_asked: bool,
        now: Moment,
    ) -> Option<Result<Verdict<V>, Problem>> {
        let state = lock(&slot.state);
        let is_fresh = state.verdict.is_some() && now.since(state.since) < self.lifetimes.ttl;
        let is_out = state.failed.is_some_and(|at| is_being_asked || now.since(at) < RETRY_PAUSE);
        (is_fresh || is_out).then(|| self.fallback(&state, now))
    }

    fn fallback(&self, state: &State<V>, now: Moment) -> Result<Verdict<V>, Problem> {
        let limit = self.lifetimes.ttl.saturating_add(self.lifetimes.grace);
        state.verdict.clone().filter(|_| now.since(state.since) < limit).ok_or(Problem::Unverified)
    }

    fn is_grant(&self, slot: &Slot<V>, now: Moment) -> bool {
        matches!(self.fallback(&lock(&slot.state), now), Ok(Some(_)))
    }

    /// Grants are evicted last, so that a flood of bad tokens cannot push out what an outage will need.
    fn slot(&self, key: K, now: Moment) -> Arc<Slot<V>> {
        let mut slots = lock(&self.slots);
        if slots.len() >= self.capacity && !slots.contains_key(&key) {
            let worth = |slot: &Slot<V>| {
                let is_grant = self.is_grant(slot, now);
                (is_grant, lock(&slot.state).since)
            };
            let least = slots.iter().min_by_key(|(_, slot)| worth(slot)).map(|(key, _)| key.clone());
            least.and_then(|key| slots.remove(&key));
        }
        let state = Mutex::new(State { verdict: None, since: now, failed: None });
        slots.entry(key).or_insert_with(|| Arc::new(Slot { turn: Default::default(), state })).clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::testkit::secs;

    const GRANT: Option<Verdict<()>> = Some(Some(()));
    const REFUSAL: Option<Verdict<()>> = Some(None);
    const OUTAGE: Option<Verdict<()>> = None;

    fn memo() -> Memo<u32, ()> {
        Memo::new(Lifetimes { ttl: secs(30), grace: secs(100) }, 4)
    }

    /// Whether the key is let in at this time, if the API server would now say `answer`.
    async fn admits(memo: &Memo<u32, ()>, key: u32, time: u64, answer: Option<Verdict<()>>) -> Option<bool> {
        memo.get(key, || Moment(secs(time)), async |_| answer).await.ok().map(|it| it.is_some())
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
            let ask = async |_| {
                asked.set(asked.get() + 1);
                tokio::task::yield_now().await;
                answer
            };
            futures::future::join_all((0..20).map(|_| memo.get(1, Moment::default, ask))).await;
            assert_eq!(asked.get(), 1);
        }
    }
}
