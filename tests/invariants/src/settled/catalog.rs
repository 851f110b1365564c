//! What must be true of the registrations that Drover makes.

use std::collections::BTreeSet;

use crate::{
    Cluster, Violation,
    objects::{container_statuses, is_passing, is_running, name, owner, pod_phase},
};

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Entry<'a> {
    service: &'a str,
    pod: &'a str,
    pod_uid: &'a str,
    is_passing: bool,
}

pub fn equals_what_runs(cluster: &Cluster) -> Result<(), Violation> {
    let mut expected = BTreeSet::new();
    for pod in cluster.pods.values().filter(|pod| cluster.is_live(pod) && pod_phase(&pod.pod) == "Running") {
        let runs = |wanted: &String| {
            container_statuses(&pod.pod).any(|container| container.name == *wanted && is_running(container))
        };
        for service in cluster.group_of(pod).iter().flat_map(|group| &group.services) {
            if service.container.as_ref().is_none_or(runs) {
                let is_passing = pod.is_ready();
                expected.insert(Entry {
                    service: &service.name,
                    pod: pod.name(),
                    pod_uid: pod.uid(),
                    is_passing,
                });
            }
        }
        if pod.is_ready() && !pod.job.is_empty() {
            let runs = cluster.running.contains(&(pod.name().to_owned(), pod.node().to_owned()));
            require!(Catalog, runs, "{} is said to be ready, and does not run", pod.name());
        }
    }
    let mut actual = BTreeSet::new();
    for registration in cluster.registrations.values().filter(|entry| owner(&entry.metadata).is_some()) {
        let pod = registration.spec.pod_ref.as_ref();
        let entry = Entry {
            service: &registration.spec.service,
            pod: pod.map_or("", |pod| &pod.name),
            pod_uid: pod.and_then(|pod| pod.uid.as_deref()).unwrap_or_default(),
            is_passing: is_passing(registration),
        };
        require!(Catalog, actual.insert(entry), "{} is a duplicate", name(&registration.metadata));
    }
    require!(
        Catalog,
        expected == actual,
        "it lacks {:?} and wrongly has {:?}",
        &expected - &actual,
        &actual - &expected
    );
    Ok(())
}
