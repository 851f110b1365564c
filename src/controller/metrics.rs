//! The Prometheus metrics. Labels have a fixed set of values: none holds an object's name.

use prometheus::{
    GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, core::Collector,
};
use tokio::runtime::Handle;

use super::engine::Engine;
use crate::{
    api::NodePhase,
    catalog,
    cluster::writer::Failure,
    plan::{action::Write, liveness::ProbeResult, time::Moment, world::Kind},
};

pub struct Metrics {
    pub registry: Registry,
    pub leader: IntGauge,
    pub terms: IntCounter,
    pub dropped_events: IntCounter,
    pub catalog: catalog::Metrics,
    /// Those whose tasks are counted.
    pub runtimes: Vec<Handle>,
    writes: IntCounterVec,
    probes: IntCounterVec,
    nodes: IntGaugeVec,
    brake: IntGauge,
    missing_instances: IntGauge,
    queue: IntGauge,
    cache_age: GaugeVec,
    tasks: IntGauge,
}

fn add<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("drover".to_owned()), None)?;
        let gauge = |name: &str, help: &str| add(&registry, IntGauge::new(name, help));
        let counter = |name: &str, help: &str| add(&registry, IntCounter::new(name, help));
        let counters = |name: &str, help: &str, labels| {
            add(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let cache_age = Opts::new("cache_age_seconds", "Time since the cache was last known to be current.");
        Ok(Self {
            leader: gauge("leader", "1 while this replica leads.")?,
            terms: counter("leader_terms_total", "Times that this replica has become the leader.")?,
            dropped_events: counter("events_dropped_total", "Events that could not be published.")?,
            writes: counters("writes_total", "Writes to the API server.", &["resource", "verb", "result"])?,
            probes: counters("probes_total", "Connections to kubelet ports.", &["result"])?,
            nodes: add(&registry, IntGaugeVec::new(Opts::new("nodes", "Nodes in each phase."), &["phase"]))?,
            brake: gauge("brake", "1 while so many nodes are silent that Drover suspects the network.")?,
            missing_instances: gauge(
                "instances_missing",
                "Wanted instances that have no pod on a live node.",
            )?,
            queue: gauge("queue_depth", "Jobs, nodes and registrations that wait for capacity to write.")?,
            cache_age: add(&registry, GaugeVec::new(cache_age, &["resource"]))?,
            tasks: gauge("tasks", "Asynchronous tasks that are alive.")?,
            catalog: catalog::Metrics::new(&registry)?,
            runtimes: vec![Handle::current()],
            registry,
        })
    }

    pub fn wrote(&self, write: &Write, result: &Result<(), Failure>) {
        let result = match result {
            Ok(()) => "ok",
            Err(Failure::Unconfirmed) => "unconfirmed",
            Err(Failure::Conflict) => "conflict",
            Err(Failure::Refused(_)) => "refused",
            Err(Failure::Fenced) => "fenced",
            Err(Failure::Deposed) => "deposed",
            Err(Failure::Unavailable(_)) => "unavailable",
        };
        self.writes.with_label_values(&[write.target().kind.resource(), write.verb(), result]).inc();
    }

    pub fn probed(&self, result: ProbeResult) {
        let result = match result {
            ProbeResult::Answered => "answered",
            ProbeResult::Silent => "silent",
            ProbeResult::Inconclusive => "inconclusive",
        };
        self.probes.with_label_values(&[result]).inc();
    }

    pub fn sample(&self, engine: &Engine, now: Moment) {
        let whole = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let world = engine.cache().world();
        for phase in [NodePhase::Ready, NodePhase::Suspect, NodePhase::Down] {
            let count = world.nodes.iter().filter(|node| node.status.phase == Some(phase)).count();
            self.nodes.with_label_values(&[phase.to_string()]).set(whole(count));
        }
        for kind in Kind::ALL {
            let age = now.since(engine.cache().current_at(kind).unwrap_or_default());
            self.cache_age.with_label_values(&[kind.resource()]).set(age.as_secs_f64());
        }
        let groups = world.jobs.iter().flat_map(|job| &job.status).flat_map(|status| &status.groups);
        self.missing_instances.set(
            groups
                .map(|it| i64::from(it.desired.saturating_sub(it.replicas + it.completed + it.failed)))
                .sum(),
        );
        self.brake.set(engine.monitor().is_braked().into());
        self.queue.set(whole(engine.queue_length()));
        self.tasks.set(whole(self.runtimes.iter().map(|it| it.metrics().num_alive_tasks()).sum()));
    }
}
