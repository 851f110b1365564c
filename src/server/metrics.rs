//! The metrics of the Nomad API. No label holds anything that a client chose.

use prometheus::{
    IntCounter, IntCounterVec, IntGauge, Registry, register_int_counter_vec_with_registry,
    register_int_counter_with_registry, register_int_gauge_with_registry,
};

#[derive(Clone)]
pub struct Metrics {
    pub(super) connections: IntGauge,
    pub(super) turned_away: IntCounter,
    pub(super) blocked: IntGauge,
    pub(super) requests: IntCounterVec,
    pub(super) reviews: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name, help| register_int_gauge_with_registry!(name, help, registry);
        let counter = |name, help| register_int_counter_with_registry!(name, help, registry);
        let counters = |name, help, labels: &[&str]| {
            register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        Ok(Self {
            connections: gauge("nomad_api_connections", "Open connections to the Nomad API.")?,
            turned_away: counter("nomad_api_turned_away_total", "Connections closed for lack of room.")?,
            blocked: gauge("nomad_api_blocked_queries", "Queries that wait for a change.")?,
            requests: counters(
                "nomad_api_requests_total",
                "Answers of the Nomad API.",
                &["endpoint", "code"],
            )?,
            reviews: counters("nomad_api_reviews_total", "Token and access reviews.", &["result"])?,
        })
    }
}

/// Adds one to a gauge for as long as it lives, so that a cancelled task counts itself out.
pub(super) struct GaugeGuard(IntGauge);

impl GaugeGuard {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
