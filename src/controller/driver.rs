//! The main loop: feeds the engine what happens, and starts what it asks for.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use drover_core::{
    election::{Leadership, Term},
    engine::Engine,
    files::Done,
    liveness::{Probe, ProbeResult},
    object::Kind,
    observe::cache::Update,
    time::Moment,
    writes::{Action, Failure, Note, Outcome},
};
use tokio::{
    sync::{Notify, mpsc, watch},
    task::{JoinError, JoinSet},
    time::MissedTickBehavior,
};

use super::{http::Pulse, metrics::Metrics, secrets::SecretWatches};
use crate::{
    catalog::Directory,
    cluster::{clock::Clock, probe::knock, writer::Writer},
};

/// Updates taken in before planning, so that a burst is planned once. Also the size of their queue.
pub const BATCH: usize = 512;
/// While writes wait for capacity, Events go one at a time instead.
const MAX_EVENTS_IN_FLIGHT: usize = 32;
const MAX_EVENTS_QUEUED: usize = 1024;
const PULSE_PERIOD: Duration = Duration::from_secs(1);
const RESYNC_PERIOD: Duration = Duration::from_secs(120);
/// A new leader is fenced until the API server's policy sees the Lease. Longer than this is a fault.
const FENCE_PATIENCE: Duration = Duration::from_secs(5);

/// The tasks of one term. Dropping it cancels them.
#[derive(Default)]
struct Scope {
    term: Option<Term>,
    began: Moment,
    writes: JoinSet<(Action, Outcome)>,
    renders: JoinSet<Done>,
    events: JoinSet<Result<(), Failure>>,
    notes: VecDeque<Note>,
}

pub struct Driver {
    pub engine: Engine,
    pub clock: Clock,
    pub writer: Writer,
    pub metrics: Metrics,
    pub updates: mpsc::Receiver<Update>,
    pub relist: BTreeMap<Kind, Arc<Notify>>,
    pub secrets: SecretWatches,
    pub leadership: watch::Receiver<Leadership>,
    pub fit_until: watch::Sender<Option<Moment>>,
    pub pulse: watch::Sender<Pulse>,
    pub directory: watch::Sender<Directory>,
}

impl Driver {
    /// Returns only if a task has panicked.
    pub async fn run(mut self) -> Result<std::convert::Infallible, JoinError> {
        let (mut scope, mut probes) = (Scope::default(), JoinSet::new());
        let [mut pulse, mut resync] = [PULSE_PERIOD, RESYNC_PERIOD].map(|period| {
            let mut interval = tokio::time::interval(period);
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
            interval
        });
        let mut updates = Vec::new();
        loop {
            let wake = self.step(&mut scope, &mut probes);
            tokio::select! {
                _ = self.updates.recv_many(&mut updates, BATCH) => {}
                Some(done) = scope.writes.join_next() => self.finished(done?, &mut scope),
                Some(done) = probes.join_next() => self.probed(&done?),
                Some(done) = scope.renders.join_next() => self.engine.rendered(done?),
                error = self.secrets.failure() => return Err(error),
                Some(done) = scope.events.join_next() => self.published(done?),
                Ok(()) = self.leadership.changed() => {}
                () = self.clock.sleep_until(wake) => {}
                _ = resync.tick() => self.engine.resync(),
                _ = pulse.tick() => self.metrics.sample(&self.engine, self.clock.moment()),
            }
            // Whatever woke us, plan from all that is known by now.
            updates.extend(std::iter::from_fn(|| self.updates.try_recv().ok()).take(BATCH));
            // Without the Nomad API and the Consul mirror, nobody reads the directory.
            if !self.directory.is_closed() {
                self.directory.send_if_modified(|it| it.observe(&updates, self.clock.moment()));
            }
            for update in updates.drain(..) {
                self.engine.observe(update, self.clock.moment());
            }
            while let Some(done) = scope.writes.try_join_next() {
                self.finished(done?, &mut scope);
            }
            while let Some(done) = probes.try_join_next() {
                self.probed(&done?);
            }
        }
    }

    fn step(&mut self, scope: &mut Scope, probes: &mut JoinSet<(Probe, ProbeResult)>) -> Option<Moment> {
        let (leadership, now) = (*self.leadership.borrow_and_update(), self.clock.now());
        let was_braked = self.engine.monitor().is_braked();
        let step = self.engine.step(&leadership, &now);
        self.fit_until.send_replace(self.engine.cache().fresh_until());
        self.pulse.send_replace(Pulse { at: Some(now.moment), synced: self.engine.cache().is_synced() });
        match (was_braked, self.engine.monitor().is_braked()) {
            (false, true) => tracing::warn!("most nodes are silent or not ready: the brake is on"),
            (true, false) => tracing::info!("the brake is off"),
            _ => {}
        }

        if step.term != scope.term {
            *scope = Scope { term: step.term, began: now.moment, ..Scope::default() };
            self.metrics.leader.set(step.term.is_some().into());
            self.metrics.terms.inc_by(step.term.is_some().into());
            tracing::info!(
                identity = &*self.writer.identity,
                "{}",
                if step.term.is_some() { "leading" } else { "standing by" }
            );
        }
        for action in step.writes {
            let writer = self.writer.clone();
            scope.writes.spawn(async move {
                let outcome = writer.perform(&action).await;
                (action, outcome)
            });
        }
        let most = if self.engine.queue_length() == 0 { MAX_EVENTS_IN_FLIGHT } else { 1 };
        while scope.events.len() < most
            && let Some(note) = scope.notes.pop_front()
        {
            let writer = self.writer.clone();
            scope.events.spawn(async move { writer.publish(&note).await });
        }
        for task in step.renders {
            scope.renders.spawn_blocking(|| task.run());
        }
        if let Some(namespaces) = step.secrets {
            self.secrets.keep_to(namespaces);
        }
        for probe in step.probes {
            probes.spawn(async move {
                let result = knock(&probe).await;
                (probe, result)
            });
        }
        for (kind, relist) in self.relist.iter().filter(|(kind, _)| step.relist.contains(kind)) {
            tracing::warn!(resource = kind.resource(), "the watch is behind, so the cache is listed again");
            relist.notify_one();
        }
        step.wake
    }

    fn finished(&mut self, (action, outcome): (Action, Outcome), scope: &mut Scope) {
        let (target, verb) = (action.write.target(), action.write.verb());
        let (resource, object) = (target.kind.resource(), tracing::field::display(&target.key));
        self.metrics.wrote(&self.engine, &action, &outcome.result);
        match &outcome.result {
            Ok(()) => {
                tracing::debug!(verb, resource, object, "wrote");
                action.notes.into_iter().for_each(|note| self.announce(note, scope));
            }
            Err(error @ Failure::Fenced) if self.clock.moment().since(scope.began) > FENCE_PATIENCE => {
                tracing::warn!(verb, resource, object, %error, "a write was fenced: --identity must be this pod's name");
            }
            Err(error @ (Failure::Refused(_) | Failure::Unavailable(_))) => {
                tracing::warn!(verb, resource, object, %error, "a write failed");
            }
            Err(error) => tracing::debug!(verb, resource, object, %error, "a write was dropped"),
        }
        self.engine.finished(&target, outcome, self.clock.moment());
    }

    fn announce(&self, note: Note, scope: &mut Scope) {
        tracing::info!(resource = note.kind.resource(), object = %note.about.key, reason = note.reason, "{}", note.message);
        if scope.notes.len() < MAX_EVENTS_QUEUED {
            scope.notes.push_back(note);
        } else {
            self.metrics.dropped_events.inc();
        }
    }

    fn published(&self, result: Result<(), Failure>) {
        if let Err(error) = result {
            tracing::debug!(%error, "an Event was dropped");
            self.metrics.dropped_events.inc();
        }
    }

    fn probed(&mut self, (probe, result): &(Probe, ProbeResult)) {
        tracing::debug!(node = %probe.node, address = %probe.address, ?result, "probed");
        self.metrics.probed(*result);
        self.engine.probed(probe, *result, self.clock.moment());
    }
}
