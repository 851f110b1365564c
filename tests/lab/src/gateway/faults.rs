//! Which requests a gateway mistreats, and how.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use hyper::{Method, StatusCode, http::request::Parts};
use tokio::sync::watch;

/// A choice of requests, as in `Requests::writes().path("/pods").method("POST")`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Requests {
    method: Option<String>,
    fragments: Vec<String>,
    excluded: Vec<String>,
    watch: Option<bool>,
    writes_only: bool,
    limit: Option<usize>,
}

impl Requests {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn watches() -> Self {
        Self { watch: Some(true), ..Self::default() }
    }

    /// Gets and lists, but not watches.
    pub fn reads() -> Self {
        Self { watch: Some(false), ..Self::default() }.method("GET")
    }

    pub fn writes() -> Self {
        Self { writes_only: true, ..Self::default() }
    }

    /// Only those with this HTTP method.
    pub fn method(mut self, method: &str) -> Self {
        self.method = Some(method.to_uppercase());
        self
    }

    /// Only those whose path contains this text. Repeat it to ask for several.
    pub fn path(mut self, fragment: &str) -> Self {
        self.fragments.push(fragment.to_owned());
        self
    }

    /// Not those whose path contains this text.
    pub fn except_path(mut self, fragment: &str) -> Self {
        self.excluded.push(fragment.to_owned());
        self
    }

    /// Only the first so many. This does not limit a freeze or a delay.
    pub fn first(mut self, count: usize) -> Self {
        self.limit = Some(count);
        self
    }

    fn contains(&self, request: &Parts) -> bool {
        let path = request.uri.path();
        let mut query = request.uri.query().unwrap_or_default().split('&');
        let is_watch = query.any(|pair| matches!(pair, "watch=true" | "watch=1"));
        self.method.as_ref().is_none_or(|method| method == request.method.as_str())
            && self.fragments.iter().all(|fragment| path.contains(fragment))
            && !self.excluded.iter().any(|fragment| path.contains(fragment))
            && self.watch.is_none_or(|watch| watch == is_watch)
            && !(self.writes_only && request.method == Method::GET)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    Refuse(StatusCode),
    LoseReply,
    Hold,
    Freeze,
    Delay(Duration),
}

pub(super) struct Rule {
    requests: Requests,
    pub effect: Effect,
    hits: AtomicUsize,
}

impl Rule {
    /// Counts a request, unless the rule has had its fill.
    fn strike(&self) -> bool {
        let limit = self.requests.limit.unwrap_or(usize::MAX);
        self.hits
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |hits| (hits < limit).then_some(hits + 1))
            .is_ok()
    }
}

/// All that is wrong with a gateway now.
#[derive(Default)]
pub(super) struct Faults {
    pub black_hole: bool,
    /// A connection from an earlier era is dead.
    pub era: u64,
    rules: Vec<Arc<Rule>>,
}

impl Faults {
    pub fn clear(&mut self) {
        self.black_hole = false;
        self.rules.clear();
    }

    pub fn has(&self, rule: &Arc<Rule>) -> bool {
        self.rules.iter().any(|other| Arc::ptr_eq(other, rule))
    }

    /// The oldest rule that decides the fate of a request as it arrives.
    pub fn intercept(&self, request: &Parts) -> Option<Arc<Rule>> {
        let on_arrival = |rule: &&Arc<Rule>| !matches!(rule.effect, Effect::Freeze | Effect::Delay(_));
        self.matching(request).filter(on_arrival).find(|rule| rule.strike()).cloned()
    }

    /// Counts a piece of a reply against the rules that slow it down.
    pub fn count_piece(&self, request: &Parts) {
        for rule in
            self.matching(request).filter(|rule| matches!(rule.effect, Effect::Freeze | Effect::Delay(_)))
        {
            rule.hits.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// How late each piece of the reply is. `None` while it is frozen.
    pub fn lag(&self, request: &Parts) -> Option<Duration> {
        self.matching(request).try_fold(Duration::ZERO, |lag, rule| match rule.effect {
            Effect::Freeze => None,
            Effect::Delay(more) => Some(lag + more),
            _ => Some(lag),
        })
    }

    fn matching(&self, request: &Parts) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.iter().filter(|rule| rule.requests.contains(request))
    }
}

/// A fault of a gateway. It lasts until it is lifted or the gateway is healed; dropping this does nothing.
pub struct Fault {
    faults: watch::Sender<Faults>,
    rule: Arc<Rule>,
}

impl Fault {
    pub(super) fn inject(faults: &watch::Sender<Faults>, requests: Requests, effect: Effect) -> Self {
        let rule = Arc::new(Rule { requests, effect, hits: AtomicUsize::new(0) });
        faults.send_modify(|faults| faults.rules.push(rule.clone()));
        Self { faults: faults.clone(), rule }
    }

    /// How many requests it has struck; for a freeze or a delay, how many pieces of replies.
    pub fn hits(&self) -> usize {
        self.rule.hits.load(Ordering::SeqCst)
    }

    /// Ends the fault, and lets go of all that it kept back.
    pub fn lift(&self) {
        self.faults.send_modify(|faults| faults.rules.retain(|rule| !Arc::ptr_eq(rule, &self.rule)));
    }
}
