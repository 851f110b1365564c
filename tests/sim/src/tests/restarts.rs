//! A restart that a person has asked for, while the controller suffers.

use std::collections::BTreeSet;

use drover_api::labels;
use drover_core::object::Kind;
use drover_testkit::secs;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use crate::{Sim, workloads::workload};

const COUNT: u16 = 3;

impl Sim {
    fn restarted(&self) -> usize {
        self.store.all::<Pod>().iter().filter(|pod| pod.labels().contains_key(labels::RESTART)).count()
    }
}

/// Pods that overlap, that share a host port, that are one to a node, and that are at most one.
#[test]
fn a_restart_replaces_each_pod_once_through_crashes_and_a_change_of_leader() {
    let names = ["web", "edge", "agent", "solo"];
    for (name, seed) in names.into_iter().flat_map(|name| (0..4).map(move |seed| (name, seed))) {
        let count = usize::from(COUNT);
        let mut sim = Sim::new(seed, count, secs(40));
        sim.fence = true;
        sim.store.create(workload(name, COUNT)).unwrap();
        sim.converge();

        sim.edit_job(name, |job| job.spec.restart_requests = [("app".to_owned(), 1)].into());
        sim.until_true("it is under way", secs(300), |sim| sim.restarted() > 0);
        assert!(sim.restarted() < count, "{name}, seed {seed}: nothing is left for the next leader");
        let leader = sim.leaders()[0];
        sim.crash(leader);
        sim.crash_after_write = 0.3;
        // Long enough for the standby to take over.
        sim.run(secs(20));
        sim.start_replica(leader);
        sim.until_true("each instance has a new pod", secs(900), |sim| sim.restarted() >= count);
        sim.converge();
        sim.run(secs(60));

        let pods = sim.store.log.iter().filter(|change| change.object.kind() == Kind::Pod);
        let ever: BTreeSet<_> = pods.map(|change| &change.object.metadata().uid).collect();
        let counts = (ever.len(), sim.store.all::<Pod>().len(), sim.restarted());
        assert_eq!(counts, (2 * count, count, count), "{name}, seed {seed}");
    }
}
