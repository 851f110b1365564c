//! The preemptions in the Jobs' statuses, by the node whose room they hold and by the pods that they stop.

use std::collections::BTreeMap;

use super::{AdmittedPod, GroupId, JobView, PodChange, PodView, World};
use crate::{
    object::{Key, NodeName, Owner, TemplateHash},
    spec::TaskGroup,
};

/// Room that is held for one instance.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub owner: Owner,
    pub group: String,
    pub index: u16,
    pub attempt: u32,
    pub template: TemplateHash,
    pub node: NodeName,
    /// None while the Job has been edited since, and so may no longer need them to stop.
    pub victims: Vec<Key>,
}

#[derive(Debug, Default)]
pub struct Preemptions {
    by_node: BTreeMap<NodeName, Vec<Reservation>>,
}

/// From the form that a status has.
pub fn victim_key(text: &str) -> Option<Key> {
    text.split_once('/').map(|(namespace, name)| Key::new(namespace, name))
}

impl Reservation {
    fn all_of(job: &JobView) -> Vec<Self> {
        let Some(status) = job.status.as_ref().filter(|_| job.parsed.is_ok() && !job.meta.deleting) else {
            return Vec::new();
        };
        let is_current = status.observed_generation == job.meta.generation;
        let mut all = Vec::new();
        for group in &status.groups {
            all.extend(
                group.preemptions.iter().map(|stored| Self {
                    owner: job.meta.as_owner(),
                    group: group.name.clone(),
                    index: stored.instance,
                    attempt: stored.attempt,
                    template: stored.template.as_str().into(),
                    node: stored.node.as_str().into(),
                    victims: stored
                        .victims
                        .iter()
                        .filter(|_| is_current)
                        .filter_map(|text| victim_key(text))
                        .collect(),
                }),
            );
        }
        all
    }

    pub fn group_id(&self) -> GroupId {
        GroupId::new(&self.owner, &self.group)
    }
}

impl Preemptions {
    pub fn on(&self, node: &NodeName) -> &[Reservation] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Reservation> {
        self.by_node.values().flatten()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.by_node.keys()
    }
}

impl World {
    /// What the pod is stopped for, if it is a victim. The name is not enough, since a later pod takes a spare's.
    pub fn preemptor_of(&self, pod: &PodView) -> Option<&Reservation> {
        self.preemptions.on(pod.node.as_ref()?).iter().find(|own| {
            let is_lower =
                || self.priority_as_victim(pod).is_some_and(|its| Some(its) < self.priority_held_at(own));
            own.victims.contains(&pod.meta.key) && (pod.spare.is_some() || is_lower())
        })
    }

    /// A pod keeps the value that its class once had, and has none before admission.
    pub fn priority_as_victim(&self, pod: &PodView) -> Option<i32> {
        let instance = pod.instance.as_ref()?;
        let present =
            self.priority(self.template(pod.owner.as_ref()?, &instance.group, &instance.template)?);
        Some(if pod.priority == 0 { present } else { pod.priority.max(present) })
    }

    /// The priority of the pod that the room is for.
    pub fn priority_held_at(&self, Reservation { owner, group, template, .. }: &Reservation) -> Option<i32> {
        let admitted = self.admission(owner, group, template).and_then(|known| known.pod.as_ref());
        Some(self.admitted_priority(self.template(owner, group, template)?, admitted))
    }

    /// The priority that the template's pods will have.
    pub fn admitted_priority(&self, template: &TaskGroup, admitted: Option<&AdmittedPod>) -> i32 {
        admitted.and_then(|pod| pod.spec.priority).unwrap_or_else(|| self.priority(template))
    }

    /// Follows a change to the Job with this name.
    pub(super) fn review_preemptions(&mut self, key: &Key, previous: Option<&JobView>) {
        let [before, after] =
            [previous, self.jobs.get(key)].map(|job| job.map(Reservation::all_of).unwrap_or_default());
        if before == after {
            return;
        }
        let by_node = &mut self.preemptions.by_node;
        for reservation in &before {
            by_node.entry(reservation.node.clone()).or_default().retain(|other| other.owner.job != *key);
        }
        by_node.retain(|_, reservations| !reservations.is_empty());
        for reservation in &after {
            by_node.entry(reservation.node.clone()).or_default().push(reservation.clone());
        }
        for reservation in before.iter().chain(&after) {
            let Reservation { owner, group, index, attempt, node, .. } = reservation;
            self.room.change(node);
            self.touched.job(owner).pods.push(PodChange::of_attempt(owner, group, *index, *attempt, node));
            reservation
                .victims
                .iter()
                .filter_map(|victim| self.pods.get(victim))
                .for_each(|pod| self.touched.pod(pod));
        }
        self.touched.is_room_freed = true;
    }
}
