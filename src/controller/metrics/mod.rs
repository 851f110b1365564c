//! The Prometheus metrics. Labels have a fixed set of values: none holds an object's name.

mod counts;
mod failover;

use drover_core::{
    engine::Engine,
    liveness::{ProbeResult, Verdict},
    object::Kind,
    time::Moment,
    writes::{Action, Confirm, Failure, Write},
};
use drover_ops::cluster::metrics::RequestMetrics;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    core::Collector,
};
use tokio::runtime::Handle;

use self::failover::Failovers;
use crate::{consul, server};

/// In seconds. They are closest where a failover ends with a spare and without: near 2 s and near 16 s.
const FAILOVER_BUCKETS: [f64; 19] =
    [1.5, 2., 2.5, 3., 4., 5., 7.5, 10., 15., 17.5, 20., 25., 30., 45., 60., 90., 120., 300., 900.];

pub struct Metrics {
    pub registry: Registry,
    pub leader: IntGauge,
    pub terms: IntCounter,
    pub dropped_events: IntCounter,
    pub server: server::Metrics,
    pub consul: consul::Metrics,
    /// Those whose tasks are counted.
    pub runtimes: Vec<Handle>,
    requests: IntCounterVec,
    errors: IntCounterVec,
    writes: IntCounterVec,
    collected: Collected,
    /// By the reason of the Event that tells of it.
    spares: [(&'static str, IntCounter); 3],
    links_down: IntGauge,
    failovers: Failovers,
    failover_time: Histogram,
    heartbeat_age: GaugeVec,
    blocked_instances: IntGaugeVec,
    probes: IntCounterVec,
    nodes: IntGaugeVec,
    brake: IntGauge,
    missing_instances: IntGauge,
    queue: IntGauge,
    cache_age: GaugeVec,
    tasks: IntGauge,
}

/// Deleted registrations, by why they went.
struct Collected {
    node_down: IntCounter,
    pod_stopped: IntCounter,
    orphan: IntCounter,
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
        let gauges =
            |name: &str, help: &str, label| add(&registry, IntGaugeVec::new(Opts::new(name, help), &[label]));
        let ages =
            |name: &str, help: &str, label| add(&registry, GaugeVec::new(Opts::new(name, help), &[label]));
        let collected =
            counters("registrations_collected_total", "Registrations that Drover has deleted.", &["reason"])?;
        let [node_down, pod_stopped, orphan] =
            ["node_down", "pod_stopped", "orphan"].map(|reason| collected.with_label_values(&[reason]));
        let spares = counters("spares_total", "Spares that were started, kept or dropped.", &["outcome"])?;
        let spares = [("SpareStarted", "started"), ("SpareKept", "kept"), ("SpareDropped", "dropped")]
            .map(|(reason, outcome)| (reason, spares.with_label_values(&[outcome])));
        let failover_time = HistogramOpts::new(
            "failover_duration_seconds",
            "Time from a Down node's last sign of life until an instance that was ready there is ready elsewhere.",
        );
        Ok(Self {
            leader: gauge("leader", "1 while this replica leads.")?,
            terms: counter("leader_terms_total", "Times that this replica has become the leader.")?,
            dropped_events: counter("events_dropped_total", "Events that could not be published.")?,
            writes: counters("writes_total", "Writes to the API server.", &["resource", "verb", "result"])?,
            requests: counters(
                "api_requests_total",
                "Requests to the API server that have ended.",
                &["purpose"],
            )?,
            errors: counters(
                "api_errors_total",
                "Requests to the API server that have failed.",
                &["purpose", "cause"],
            )?,
            collected: Collected { node_down, pod_stopped, orphan },
            spares,
            links_down: gauge(
                "links_down",
                "Nodes that are not Down, and whose death only their lease would show.",
            )?,
            failovers: Failovers::default(),
            failover_time: add(
                &registry,
                Histogram::with_opts(failover_time.buckets(FAILOVER_BUCKETS.into())),
            )?,
            probes: counters("probes_total", "Connections to kubelet ports.", &["result"])?,
            nodes: gauges("nodes", "Nodes in each phase.", "phase")?,
            heartbeat_age: ages(
                "heartbeat_age_seconds",
                "The longest that a node in this phase has gone without a heartbeat.",
                "phase",
            )?,
            blocked_instances: gauges(
                "instances_blocked",
                "Instances that get no further until something changes.",
                "reason",
            )?,
            brake: gauge("brake", "1 while so many nodes are silent or not ready that their work stays.")?,
            missing_instances: gauge(
                "instances_missing",
                "Wanted instances that have no pod on a live node.",
            )?,
            queue: gauge("queue_depth", "Jobs, nodes and registrations that wait for capacity to write.")?,
            cache_age: ages(
                "cache_age_seconds",
                "Time since the cache was last known to be current.",
                "resource",
            )?,
            tasks: gauge("tasks", "Asynchronous tasks that are alive.")?,
            server: server::Metrics::new(&registry)?,
            consul: consul::Metrics::new(&registry)?,
            runtimes: vec![Handle::current()],
            registry,
        })
    }

    /// The counters for the connection that has this purpose.
    pub fn for_connection(&self, purpose: &'static str) -> RequestMetrics {
        RequestMetrics::new(purpose, &self.requests, &self.errors)
    }

    /// To be called before the engine acts on the outcome.
    pub fn wrote(&mut self, engine: &Engine, action: &Action, result: &Result<(), Failure>) {
        if result.is_ok() {
            self.succeeded(engine, action);
        }
        let write = &action.write;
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

    fn succeeded(&mut self, engine: &Engine, action: &Action) {
        let world = engine.cache().world();
        let announces = |reason: &str| action.notes.iter().any(|note| note.reason == reason);
        let is_down_node = |confirm: &Confirm| match confirm {
            Confirm::Unchanged(Kind::Node, meta) => {
                world.nodes.get(&meta.key).is_some_and(|node| node.is_down())
            }
            _ => false,
        };
        for (reason, counter) in &self.spares {
            counter.inc_by(announces(reason).into());
        }
        match &action.write {
            Write::SetNodeStatus(node, _) if announces("NodeDown") => {
                let name = node.key.node_name();
                // A node that is not ready still renews its lease, so it has no last answer to time from.
                if let Some(liveness) =
                    engine.monitor().node(&name).filter(|liveness| liveness.verdict != Verdict::Alive)
                {
                    self.failovers.begin(world, &name, liveness.last_sign_of_life());
                }
            }
            Write::DeleteRegistration(_) if announces("OrphanCollected") => self.collected.orphan.inc(),
            Write::DeleteRegistration(_) if action.confirm.iter().any(is_down_node) => {
                self.collected.node_down.inc()
            }
            Write::DeleteRegistration(_) => self.collected.pod_stopped.inc(),
            _ => {}
        }
    }

    pub fn probed(&self, result: ProbeResult) {
        let result = match result {
            ProbeResult::Answered => "answered",
            ProbeResult::Silent => "silent",
            ProbeResult::Inconclusive => "inconclusive",
        };
        self.probes.with_label_values(&[result]).inc();
    }

    pub fn sample(&mut self, engine: &Engine, now: Moment) {
        let whole = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        let world = engine.cache().world();
        for (phase, nodes) in counts::nodes(world, engine.monitor(), now) {
            self.nodes.with_label_values(&[phase.to_string()]).set(whole(nodes.count));
            self.heartbeat_age.with_label_values(&[phase.to_string()]).set(nodes.silence.as_secs_f64());
        }
        for kind in Kind::ALL {
            let age = now.since(engine.cache().current_at(kind).unwrap_or_default());
            self.cache_age.with_label_values(&[kind.resource()]).set(age.as_secs_f64());
        }
        let instances = counts::instances(world);
        self.missing_instances.set(instances.missing);
        for (reason, count) in instances.blocked {
            self.blocked_instances.with_label_values(&[reason.to_string()]).set(count);
        }
        for time in self.failovers.take_ended(world, now) {
            self.failover_time.observe(time.as_secs_f64());
        }
        self.links_down
            .set(whole(world.nodes.iter().filter(|node| node.status.link_down && !node.is_down()).count()));
        self.brake.set(engine.monitor().is_braked().into());
        self.queue.set(whole(engine.queue_length()));
        self.tasks.set(whole(self.runtimes.iter().map(|runtime| runtime.metrics().num_alive_tasks()).sum()));
    }
}
