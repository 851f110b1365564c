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
    liveness::{LinkReport, Probe, ProbeResult},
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

use super::{
    health::LoopStatus, kubelet_tls::KubeletTls, links::Links, metrics::Metrics, probe, reports::PodReport,
    secrets::SecretWatches, writer::Writer,
};
use crate::{catalog::Catalog, clock::Clock};

/// Updates taken in before planning, so that a burst is planned once. Also the size of their queue.
pub const BATCH: usize = 512;
/// While writes wait for capacity, Events wait this long, and then go one at a time.
const LONGEST_EVENT_DELAY: Duration = Duration::from_secs(10);
const MAX_EVENTS_IN_FLIGHT: usize = 32;
const MAX_EVENTS_QUEUED: usize = 1024;
const SAMPLE_PERIOD: Duration = Duration::from_secs(1);
const RESYNC_PERIOD: Duration = Duration::from_secs(120);
/// A new leader is fenced until the API server's policy sees the Lease. Longer than this is a fault.
const FENCE_GRACE: Duration = Duration::from_secs(5);

/// The tasks of one term. Dropping it cancels them.
#[derive(Default)]
struct TermTasks {
    term: Option<Term>,
    began: Moment,
    writes: JoinSet<FinishedWrite>,
    renders: JoinSet<Done>,
    events: JoinSet<Result<(), Failure>>,
    notes: VecDeque<(Moment, Note)>,
}

struct FinishedWrite {
    action: Action,
    outcome: Outcome,
}

struct FinishedProbe {
    probe: Probe,
    result: ProbeResult,
}

pub struct Driver {
    pub engine: Engine,
    pub clock: Clock,
    pub writer: Writer,
    pub metrics: Metrics,
    pub updates: mpsc::Receiver<Update>,
    pub reports: mpsc::Receiver<PodReport>,
    pub relist: BTreeMap<Kind, Arc<Notify>>,
    pub secrets: SecretWatches,
    pub links: Links,
    pub kubelet_tls: KubeletTls,
    pub leadership: watch::Receiver<Leadership>,
    pub fit_until: watch::Sender<Option<Moment>>,
    pub loop_status: watch::Sender<LoopStatus>,
    pub catalog: watch::Sender<Catalog>,
}

impl Driver {
    /// Returns only if a task has panicked.
    pub async fn run(mut self) -> Result<std::convert::Infallible, JoinError> {
        let mut tasks = TermTasks::default();
        let mut probes = JoinSet::new();
        let [mut sample, mut resync] = [SAMPLE_PERIOD, RESYNC_PERIOD].map(|period| {
            let mut interval = tokio::time::interval(period);
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
            interval
        });
        let mut updates = Vec::new();
        loop {
            let wake = self.step(&mut tasks, &mut probes);
            tokio::select! {
                _ = self.updates.recv_many(&mut updates, BATCH) => {}
                Some(done) = tasks.writes.join_next() => self.finished(done?, &mut tasks),
                Some(done) = probes.join_next() => self.probed(done?),
                report = self.links.next_report() => self.linked(&report?),
                Some(done) = tasks.renders.join_next() => self.engine.rendered(done?),
                Some(PodReport { pod, uid, report, taken }) = self.reports.recv() => {
                    // The sidecar may have stopped waiting.
                    let _ = taken.send(self.engine.reported(pod, &uid, report));
                }
                error = self.secrets.failure() => return Err(error),
                Some(done) = tasks.events.join_next() => self.published(done?),
                Ok(()) = self.leadership.changed() => {}
                () = self.clock.sleep_until(wake) => {}
                _ = resync.tick() => self.engine.resync(),
                _ = sample.tick() => self.metrics.sample(&self.engine, self.clock.moment()),
            }
            // Whatever woke us, plan from all that is known by now.
            updates.extend(std::iter::from_fn(|| self.updates.try_recv().ok()).take(BATCH));
            // Without the Nomad API and the Consul mirror, nobody reads the catalog.
            if !self.catalog.is_closed() {
                self.catalog.send_if_modified(|catalog| catalog.observe(&updates, self.clock.moment()));
            }
            for update in updates.drain(..) {
                self.engine.observe(update, self.clock.moment());
            }
            while let Some(done) = tasks.writes.try_join_next() {
                self.finished(done?, &mut tasks);
            }
            while let Some(done) = probes.try_join_next() {
                self.probed(done?);
            }
            while let Some(report) = self.links.try_next_report() {
                self.linked(&report);
            }
        }
    }

    fn step(&mut self, tasks: &mut TermTasks, probes: &mut JoinSet<FinishedProbe>) -> Option<Moment> {
        let leadership = *self.leadership.borrow_and_update();
        let now = self.clock.now();
        let was_braked = self.engine.monitor().is_braked();
        let step = self.engine.step(&leadership, &now);
        self.fit_until.send_replace(self.engine.cache().fresh_until());
        self.loop_status
            .send_replace(LoopStatus { at: Some(now.moment), synced: self.engine.cache().is_synced() });
        let is_braked = self.engine.monitor().is_braked();
        if is_braked && !was_braked {
            tracing::warn!("most nodes are silent or not ready: the brake is on");
        } else if was_braked && !is_braked {
            tracing::info!("the brake is off");
        }

        if step.term != tasks.term {
            *tasks = TermTasks { term: step.term, began: now.moment, ..TermTasks::default() };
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
            tasks.writes.spawn(async move {
                let outcome = writer.perform(&action).await;
                FinishedWrite { action, outcome }
            });
        }
        let is_overdue =
            tasks.notes.front().is_some_and(|(queued, _)| now.moment.since(*queued) >= LONGEST_EVENT_DELAY);
        let most = if self.engine.queue_length() == 0 { MAX_EVENTS_IN_FLIGHT } else { is_overdue.into() };
        while tasks.events.len() < most
            && let Some((_, note)) = tasks.notes.pop_front()
        {
            let writer = self.writer.clone();
            tasks.events.spawn(async move { writer.publish(&note).await });
        }
        for task in step.renders {
            tasks.renders.spawn_blocking(|| task.run());
        }
        if let Some(namespaces) = step.secrets {
            self.secrets.watch_only(namespaces);
        }
        for order in step.links {
            self.links.apply(order);
        }
        for probe in step.probes {
            let tls = self.kubelet_tls.clone();
            probes.spawn(async move {
                let result = probe::connect(&probe, tls).await;
                FinishedProbe { probe, result }
            });
        }
        for (kind, relist) in self.relist.iter().filter(|(kind, _)| step.relist.contains(kind)) {
            tracing::warn!(resource = kind.resource(), "the watch is behind, so the cache is listed again");
            relist.notify_one();
        }
        step.wake
    }

    fn finished(&mut self, write: FinishedWrite, tasks: &mut TermTasks) {
        let FinishedWrite { action, outcome } = write;
        let (target, verb) = (action.write.target(), action.write.verb());
        let (resource, object) = (target.kind.resource(), tracing::field::display(&target.key));
        self.metrics.wrote(&self.engine, &action, &outcome.result);
        match &outcome.result {
            Ok(()) => {
                tracing::debug!(verb, resource, object, "wrote");
                for note in action.notes {
                    self.queue_event(note, tasks);
                }
            }
            Err(error @ Failure::Fenced) if self.clock.moment().since(tasks.began) > FENCE_GRACE => {
                tracing::warn!(verb, resource, object, %error, "a write was fenced: --identity must be this pod's name");
            }
            Err(error @ (Failure::Refused(_) | Failure::Unavailable(_))) => {
                tracing::warn!(verb, resource, object, %error, "a write failed");
            }
            Err(error) => tracing::debug!(verb, resource, object, %error, "a write was dropped"),
        }
        self.engine.finished(&target, outcome, self.clock.moment());
    }

    fn queue_event(&self, note: Note, tasks: &mut TermTasks) {
        tracing::info!(resource = note.kind.resource(), object = %note.about.key, reason = note.reason, "{}", note.message);
        if tasks.notes.len() < MAX_EVENTS_QUEUED {
            tasks.notes.push_back((self.clock.moment(), note));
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

    fn linked(&mut self, report: &LinkReport) {
        tracing::debug!(node = %report.node, is_up = report.is_up, "a link changed");
        self.engine.linked(report, self.clock.moment());
    }

    fn probed(&mut self, finished: FinishedProbe) {
        let FinishedProbe { probe, result } = finished;
        tracing::debug!(node = %probe.node, address = %probe.address, ?result, "probed");
        self.metrics.probed(result);
        self.engine.probed(&probe, result, self.clock.moment());
    }
}
