//! Stories that are played on a simulated cluster, and the questions that they ask of it.

mod checker;
mod data;
mod files;
mod incidents;
mod load;
mod not_ready;
mod restarts;
mod rollouts;
mod services;

use drover_api::{Job, NodePhase};
use drover_core::object::Key;

use crate::Sim;

impl Sim {
    fn phase(&self, host: usize) -> Option<NodePhase> {
        drover_invariants::phase(self.node(host)?)
    }

    /// One of the Job's conditions as `reason: message`, or nothing.
    fn condition(&self, job: &str, type_: &str) -> String {
        let job = self.store.get::<Job>(&Key::new("default", job)).unwrap();
        let mut conditions = job.status.iter().flat_map(|status| &status.conditions);
        let found = conditions.find(|condition| condition.type_ == type_);
        found.map(|condition| format!("{}: {}", condition.reason, condition.message)).unwrap_or_default()
    }
}
