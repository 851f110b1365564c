//! The metrics of the Nomad API and the Consul mirror. No label holds anything that a client chose.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry};

#[derive(Clone)]
pub struct Metrics {
    pub(super) connections: IntGauge,
    pub(super) turned_away: IntCounter,
    pub(super) blocked: IntGauge,
    pub(super) requests: IntCounterVec,
    pub(super) reviews: IntCounterVec,
    pub(super) consul_failing: IntGauge,
    pub(super) consul_pending: IntGauge,
    pub(super) consul_writes: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name: &str, help: &str| {
            let gauge = IntGauge::new(name, help)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let counters = |name: &str, help: &str, labels: &[&str]| {
            let counters = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counters.clone())).map(|()| counters)
        };
        let turned_away =
            IntCounter::new("nomad_api_turned_away_total", "Connections closed for lack of room.")?;
        registry.register(Box::new(turned_away.clone()))?;
        Ok(Self {
            turned_away,
            connections: gauge("nomad_api_connections", "Open connections to the Nomad API.")?,
            blocked: gauge("nomad_api_blocked_queries", "Queries that wait for a change.")?,
            requests: counters(
                "nomad_api_requests_total",
                "Answers of the Nomad API.",
                &["endpoint", "code"],
            )?,
            reviews: counters("nomad_api_reviews_total", "Token and access reviews.", &["result"])?,
            consul_failing: gauge(
                "consul_failing",
                "1 while the leader cannot use Consul, or it refuses every write.",
            )?,
            consul_pending: gauge("consul_pending", "Writes that Consul still lacked after the last pass.")?,
            consul_writes: counters("consul_writes_total", "Writes to Consul.", &["verb", "result"])?,
        })
    }
}

/// Adds one to a gauge for as long as it lives, so that a cancelled task counts itself out.
pub(super) struct Counted(IntGauge);

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
