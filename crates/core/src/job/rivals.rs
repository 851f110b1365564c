//! Holds back a pod while another of the same instance may still be writing what it would write.
//!
//! Claims see to that for the at-most-one instances of one Job. Here an instance is known by its names instead,
//! which also covers a Job that was deleted and made again, System Jobs and ReadWriteOnce volumes.

use drover_api::labels;

use super::{at_most_one::KUBELET_CATCH_UP, group::GroupPlanner, slot::Slot};
use crate::{
    object::{NodeName, names},
    spec::TaskGroup,
    world::PodView,
};

impl<'a> GroupPlanner<'a, '_> {
    /// Why the instance cannot start on `node` yet. The pod that it is `replacing` will be stopped first.
    pub fn rival(
        &self,
        slot: &Slot,
        task_group: &TaskGroup,
        node: &NodeName,
        replacing: Option<&PodView>,
    ) -> Option<String> {
        let cx = self.cx;
        // ReadWriteOnce keeps a volume to one node, and lets any number of pods write it there.
        let keeps_data = task_group.local_data(cx.settings).is_some()
            || cx.world.single_writer_claim(task_group, &cx.owner.job).is_some();
        if !keeps_data && !task_group.is_never_replaced() {
            return None;
        }
        let index = slot.index.to_string();
        for &pod in self.namesakes.get_or_init(|| self.find_namesakes()) {
            let is_same_instance = slot.node.is_some() || pod.labels.get(labels::INDEX) == Some(&index);
            if !is_same_instance || replacing.is_some_and(|old| old.meta.key == pod.meta.key) {
                continue;
            }
            let shares_disk = keeps_data && pod.node.as_ref() == Some(node);
            // Deleting a Job lets go of data on a node that is Down, but is no word that the node is dead.
            let may_be_running = match cx.world.down_node_of(pod) {
                Some(down) => task_group.is_never_replaced() && !down.status.confirmed_dead,
                None => true,
            };
            let is_predecessor = slot.node.is_none() && pod.owner.as_ref() != Some(&cx.owner);
            if shares_disk || (is_predecessor && may_be_running) {
                let node = pod.node.as_deref().unwrap_or_default();
                return Some(format!(
                    "pod {} of the same instance has not stopped on node {node}",
                    pod.meta.key.name
                ));
            }
        }
        let is_unconfirmed =
            !task_group.is_at_most_one(cx.settings) && self.may_still_be_stopping(slot, task_group, node);
        is_unconfirmed
            .then(|| format!("its last pod was removed by force, and may still be stopping on node {node}"))
    }

    /// The pods, of any owner, that have this Job's and this group's names and have not ended.
    fn find_namesakes(&self) -> Vec<&'a PodView> {
        let job = &self.cx.owner.job;
        let job_label = names::job_label(&job.name);
        let is_namesake = |pod: &&PodView| {
            pod.meta.key.namespace == job.namespace
                && pod.labels.get(labels::JOB) == Some(&job_label)
                && pod.labels.get(labels::GROUP).is_some_and(|group| group == self.name)
                && !pod.has_ended()
        };
        self.cx.world.pods.iter().filter(is_namesake).collect()
    }

    fn may_still_be_stopping(&self, slot: &Slot, task_group: &TaskGroup, node: &NodeName) -> bool {
        let cx = self.cx;
        let back_since = cx.world.node(node).map(|node| node.since).unwrap_or_default();
        let wait = KUBELET_CATCH_UP.saturating_add(task_group.grace_period());
        let mut departures = cx.job.departures.get(self.name).into_iter().flatten();
        departures.any(|(&index, gone)| {
            !gone.stopped
                && (slot.node.is_some() || index == slot.index)
                && gone.node.as_ref() == Some(node)
                && !cx.now.poll_deadline(gone.at.max(back_since) + wait)
        })
    }
}
