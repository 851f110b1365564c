//! Waiting on conditions, with failures that say what was last seen.

use std::{fmt::Display, panic::Location, time::Duration};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep, timeout, timeout_at};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(600);

/// How long one check of [`holds`] may take before it counts as failed.
const CHECK_LIMIT: Duration = secs(30);

/// A number of seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What a check returns: a `bool`, an `Option`, or a `Result` whose error tells what was seen instead.
pub trait CheckResult {
    type Value;

    fn into_result(self) -> Result<Self::Value, String>;
}

impl CheckResult for bool {
    type Value = ();

    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> CheckResult for Option<T> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".to_owned())
    }
}

impl<T, E: Display> CheckResult for Result<T, E> {
    type Value = T;

    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

/// Repeats a check until it passes, and returns its value. Panics if that takes longer than `limit`.
#[track_caller]
pub fn eventually<O: CheckResult>(
    what: &str,
    limit: Duration,
    check: impl AsyncFnMut() -> O,
) -> impl Future<Output = O::Value> {
    let caller = Location::caller();
    async move { retry(what, limit, check).await.unwrap_or_else(|error| panic!("{caller}: {error}")) }
}

/// Repeats a check for all of `duration`. Panics the first time that it fails.
#[track_caller]
pub fn holds<O: CheckResult>(
    what: &str,
    duration: Duration,
    mut check: impl AsyncFnMut() -> O,
) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let start = Instant::now();
        loop {
            let began = Instant::now();
            let outcome = timeout(CHECK_LIMIT, check()).await;
            if let Err(seen) = outcome.map_or_else(|_| Err("no answer".to_owned()), CheckResult::into_result)
            {
                panic!(
                    "{caller}: \"{what}\" held for only {:.1?} of {duration:?}; saw: {seen}",
                    start.elapsed()
                );
            }
            if start.elapsed() >= duration {
                return;
            }
            rest_after(began).await;
        }
    }
}

/// As [`eventually`], with an error in place of the panic.
pub(crate) async fn retry<O: CheckResult>(
    what: &str,
    limit: Duration,
    mut check: impl AsyncFnMut() -> O,
) -> Result<O::Value> {
    let deadline = Instant::now() + limit;
    let mut seen = "no answer".to_owned();
    loop {
        let began = Instant::now();
        let Ok(outcome) = timeout_at(deadline, check()).await else { break };
        match outcome.into_result() {
            Ok(value) => return Ok(value),
            Err(text) => seen = text,
        }
        if Instant::now() >= deadline {
            break;
        }
        rest_after(began).await;
    }
    bail!("waited {limit:?} in vain for \"{what}\"; last saw: {seen}")
}

/// A costly check is repeated less often, or waiting would take the processor from what it waits for.
async fn rest_after(check_began: Instant) {
    sleep((check_began.elapsed() * 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
}
