//! What no shared watch holds, and so is asked of the API server as the visitor. A view never waits long for it: a
//! dead node's kubelet must not hold up the page that shows its death.

use std::{sync::Arc, time::Duration};

use maud::{Markup, html};
use tokio::{
    sync::Mutex,
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::page::Problem;

/// How long a view waits for an answer that it has no earlier one for.
const PATIENCE: Duration = Duration::from_millis(300);

pub struct Polled<T, const SECONDS: u64 = 2>(Mutex<State<T>>);

struct State<T> {
    asked: Option<(u64, Instant)>,
    pending: Option<JoinHandle<Result<T, Problem>>>,
    latest: Answer<T>,
}

/// `None` until the first has come.
pub struct Answer<T>(Option<Arc<Result<T, Problem>>>);

impl<T, const SECONDS: u64> Default for Polled<T, SECONDS> {
    fn default() -> Self {
        Self(Mutex::new(State { asked: None, pending: None, latest: Answer(None) }))
    }
}

impl<T: Send + 'static, const SECONDS: u64> Polled<T, SECONDS> {
    /// The latest answer. It asks again after `SECONDS`, or as soon as `index` is another.
    pub async fn get(
        &self,
        index: u64,
        ask: impl Future<Output = Result<T, Problem>> + Send + 'static,
    ) -> Answer<T> {
        let state = &mut *self.0.lock().await;
        let is_known = state.asked.is_some_and(|(known, _)| known == index);
        let is_fresh = is_known && state.asked.is_some_and(|(_, time)| time.elapsed().as_secs() < SECONDS);
        let mut patience = Duration::ZERO;
        if state.pending.is_none() && !is_fresh {
            (state.asked, state.pending) = (Some((index, Instant::now())), Some(tokio::spawn(ask)));
            patience = if is_known { Duration::ZERO } else { PATIENCE };
        }
        if let Some(pending) = &mut state.pending
            && let Ok(joined) = timeout(patience, pending).await
        {
            (state.pending, state.latest) = (None, Answer(joined.ok().map(Arc::new)));
        }
        Answer(state.latest.0.clone())
    }
}

impl<T> Answer<T> {
    pub fn value(&self) -> Option<&T> {
        self.0.as_deref()?.as_ref().ok()
    }

    pub fn show(&self, view: impl FnOnce(&T) -> Markup) -> Markup {
        match self.0.as_deref() {
            Some(Ok(value)) => view(value),
            Some(Err(problem)) => html! { p.note { (problem.reason()) } },
            None => html! { p.note aria-busy="true" { "Loading…" } },
        }
    }
}
