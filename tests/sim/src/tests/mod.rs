//! Stories that are played on a simulated cluster, and the questions that they ask of it.

mod checker;
mod data;
mod early_action;
mod files;
mod incidents;
mod load;
mod not_ready;
mod restarts;
mod rollouts;
mod services;
mod takeover;

use std::{sync::Arc, time::Duration};

use drover_api::{Job, NodePhase, ServiceRegistration};
use drover_core::object::Key;
use drover_invariants as invariants;
use drover_testkit::job;
use k8s_openapi::api::core::v1::Pod;

use crate::Sim;

const STOCK: Duration = Duration::from_secs(40);

/// Plays `story` on settled clusters that run `count` instances of one Job.
fn on_clusters(hosts: usize, lease: Duration, count: u16, group: &str, story: impl Fn(&mut Sim)) {
    for seed in 0..8 {
        let mut sim = Sim::new(seed, hosts, lease);
        sim.store.create(job("web", count, group)).unwrap();
        sim.converge();
        let offset = sim.up_to(lease / 4);
        sim.run(offset);
        story(&mut sim);
    }
}

impl Sim {
    pub(crate) fn first_pod(&self) -> (Arc<Pod>, usize) {
        let pod = self.store.all::<Pod>().remove(0);
        let host = self.host_of(&pod).unwrap();
        (pod, host)
    }

    fn keeps(&self, pod: &Pod) -> bool {
        let current = self.store.get::<Pod>(&Key::of(&pod.metadata));
        current.is_some_and(|stored| {
            stored.metadata.uid == pod.metadata.uid && stored.metadata.deletion_timestamp.is_none()
        })
    }

    #[track_caller]
    fn until_phase(&mut self, host: usize, phase: NodePhase, limit: Duration) -> Duration {
        self.until_true(&format!("n{host} is {phase}"), limit, |sim| sim.phase(host) == Some(phase))
    }

    fn passing(&self) -> usize {
        self.store
            .all::<ServiceRegistration>()
            .iter()
            .filter(|registration| invariants::is_passing(registration))
            .count()
    }

    fn slow_starts(&mut self, time: Duration) {
        self.hosts.iter_mut().for_each(|host| host.start_time = Some(time));
    }

    fn phase(&self, host: usize) -> Option<NodePhase> {
        invariants::phase(self.node(host)?)
    }

    /// One of the Job's conditions as `reason: message`, or nothing.
    fn condition(&self, job: &str, type_: &str) -> String {
        let job = self.store.get::<Job>(&Key::new("default", job)).unwrap();
        let mut conditions = job.status.iter().flat_map(|status| &status.conditions);
        let found = conditions.find(|condition| condition.type_ == type_);
        found.map(|condition| format!("{}: {}", condition.reason, condition.message)).unwrap_or_default()
    }
}
