//! Lets a scenario decide what befalls one simulated pod.

use std::sync::Arc;

use super::{
    Machine,
    admission::Failure,
    workload::{Container, Workload},
};

/// The controls of a pod on a simulated node.
///
/// They act on the node at once, even if it is cut off. The API server hears when the node can tell it.
pub struct SimulatedPod {
    machine: Arc<Machine>,
    uid: String,
}

impl SimulatedPod {
    pub(super) fn newest<'a>(
        machines: impl Iterator<Item = &'a Arc<Machine>>,
        namespace: &str,
        name: &str,
    ) -> Option<Self> {
        let found = machines.filter_map(|machine| {
            let state = machine.state();
            let (uid, workload) =
                state.workloads.iter().find(|(_, w)| w.namespace == namespace && w.name == name)?;
            Some((workload.admitted, Self { machine: machine.clone(), uid: uid.clone() }))
        });
        found.max_by_key(|(admitted, _)| *admitted).map(|(_, pod)| pod)
    }

    /// Makes every container pass its readiness probe, or fail it.
    pub fn set_ready(&self, ready: bool) {
        self.change(|pod| pod.containers.iter_mut().for_each(|container| container.passes_probe = ready));
    }

    /// Ends the pod for good, whatever its restart policy: Succeeded for code 0, otherwise Failed.
    pub fn finish(&self, code: i32) {
        self.change(|pod| pod.finish(code));
    }

    /// Fails the pod, as a kubelet that is short of memory does.
    pub fn evict(&self) {
        let failure = Failure { reason: "Evicted".into(), message: "The node was low on memory".into() };
        self.change(|pod| {
            pod.failure = Some(failure);
            pod.finish(137);
        });
    }

    /// Makes every container exit with code 1, now and soon after each restart.
    pub fn crash_loop(&self) {
        self.change(|pod| {
            for container in &mut pod.containers {
                container.exits_with = Some(1);
                container.exit(1);
            }
        });
    }

    /// Ends one container, and keeps it down until [`Self::start_container`].
    pub fn stop_container(&self, name: &str, code: i32) {
        self.change_container(name, |container| {
            container.held_down = true;
            container.exit(code);
        });
    }

    /// Lets a stopped container restart, if the restart policy has it so.
    pub fn start_container(&self, name: &str) {
        self.change_container(name, |container| container.held_down = false);
    }

    fn change_container(&self, name: &str, change: impl FnOnce(&mut Container)) {
        let found =
            self.change(|pod| pod.containers.iter_mut().find(|container| container.name == name).map(change));
        assert!(found.is_some(), "the pod has no container {name}");
    }

    fn change<T>(&self, change: impl FnOnce(&mut Workload) -> T) -> T {
        self.machine.update(|state| state.workloads.get_mut(&self.uid).map(change)).expect("the pod is gone")
    }
}
