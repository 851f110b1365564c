//! The metrics of the Consul mirror.

use prometheus::{
    IntCounterVec, IntGauge, Registry, register_int_counter_vec_with_registry,
    register_int_gauge_with_registry,
};

#[derive(Clone)]
pub struct Metrics {
    pub(super) failing: IntGauge,
    pub(super) pending: IntGauge,
    pub(super) writes: IntCounterVec,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name, help| register_int_gauge_with_registry!(name, help, registry);
        let counters =
            |name, help, labels| register_int_counter_vec_with_registry!(name, help, labels, registry);
        Ok(Self {
            failing: gauge(
                "consul_failing",
                "1 while the leader cannot use Consul, or it refuses every write.",
            )?,
            pending: gauge("consul_pending", "Writes that Consul still lacked after the last pass.")?,
            writes: counters("consul_writes_total", "Writes to Consul.", &["verb", "result"])?,
        })
    }
}
