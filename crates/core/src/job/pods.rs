//! Plans what follows from each of a Job's pods by itself: its registrations, and its removal once it is no
//! longer part of an instance.
//!
//! A pod that has failed is *halted* where another would be deleted: its cause is recorded on it, and its
//! `activeDeadlineSeconds` makes the kubelet end it. Once it has stopped it is *kept* for its log.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{INSTANCE_EFFORT, Input, Pass, collect};
use crate::{
    catalog::derived,
    object::{Key, Kind, Owner, Target, set_member},
    reconcile::{GroupContext, JobContext, at_most_one::KUBELET_CATCH_UP},
    time::{Alarms, earliest},
    world::{JobView, Link, PodView, Versions},
    writes::{Action, Confirm, Guard, Lane, Offer, Outbox, Write},
};

/// How many are kept for each group: enough to compare a failure with those before it.
const MOST_KEPT: usize = 3;
/// Long enough for a holiday weekend, after which a pod that says Failed is only noise.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Context<'a> {
    pub input: &'a Input<'a>,
    pub owner: &'a Owner,
    /// `None` if it is gone.
    pub job: Option<&'a JobView>,
    pub versions: &'a Versions<'a>,
    /// `None` if it runs no pods, or cannot be read. Its pods are then left as they are.
    pub groups: Option<&'a [GroupContext<'a>]>,
}

#[derive(Debug, Default)]
pub struct PodPlanner {
    /// The pods to plan again, and what makes one so.
    changed: BTreeSet<Key>,
    alarms: Alarms<Key>,
    awaiting: BTreeSet<(Target, Key)>,
    /// Those with writes for which there was no capacity.
    backlog: BTreeMap<Lane, BTreeSet<Key>>,
    stopping: BTreeMap<Key, Guard>,
    /// Those whose registrations are not yet as they should be.
    busy: BTreeSet<Key>,
    /// The group of each pod that cannot be registered, and why, as of this version of the nodes.
    obstacles: BTreeMap<Key, (String, String)>,
    nodes_version: u64,
    kept: BTreeSet<Key>,
}

impl PodPlanner {
    pub fn note(&mut self, pods: impl IntoIterator<Item = Key>) {
        self.changed.extend(pods);
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Marks the pods whose wait is over. Returns them.
    pub fn wake(&mut self, input: &Input, outbox: &mut Outbox) -> Vec<Key> {
        let mut woken: Vec<_> = self
            .awaiting
            .extract_if(.., |(target, _)| !outbox.poll_in_flight(target))
            .map(|(_, key)| key)
            .collect();
        woken.extend(std::iter::from_fn(|| self.alarms.pop_due(input.now.moment)));
        if std::mem::replace(&mut self.nodes_version, input.world.room.nodes_changed_at) != self.nodes_version
        {
            woken.extend(self.obstacles.keys().cloned());
        }
        self.changed.extend(woken.iter().cloned());
        woken
    }

    pub fn set_stopping(&mut self, pod: &Key, guard: Option<Guard>) {
        let was_stopping = match guard {
            Some(guard) => self.stopping.insert(pod.clone(), guard).is_some(),
            None => self.stopping.remove(pod).is_some(),
        };
        if was_stopping != self.stopping.contains_key(pod) {
            self.changed.insert(pod.clone());
        }
    }

    pub fn forget_stops(&mut self) {
        self.stopping.clear();
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub fn obstacle(&self, group: &str) -> Option<String> {
        self.obstacles.values().find(|(own, _)| own == group).map(|(_, message)| message.clone())
    }

    /// These finish what earlier passes have begun, so they come before new pods.
    pub fn plan_backlog(&mut self, cx: &Context, outbox: &mut Outbox, pass: &mut Pass) {
        for lane in [Lane::Urgent, Lane::Bulk] {
            while outbox.free.has(lane)
                && let Some(key) = self.backlog.get_mut(&lane).and_then(BTreeSet::pop_first)
            {
                self.plan_pod(cx, key, outbox, pass);
            }
        }
    }

    /// Returns whether it got through all of them.
    pub fn plan_changed(&mut self, cx: &Context, outbox: &mut Outbox, pass: &mut Pass) -> bool {
        while pass.effort < cx.input.effort
            && let Some(key) = self.changed.pop_first()
        {
            self.plan_pod(cx, key, outbox, pass);
        }
        for (lane, pods) in self.backlog.iter().filter(|(_, pods)| !pods.is_empty()) {
            outbox.offered.lacking.insert(*lane);
            pass.backlog += pods.len();
        }
        pass.wake = earliest(pass.wake, self.alarms.next());
        pass.depends_on_nodes |= !self.obstacles.is_empty();
        pass.is_unfinished |= self.has_changes();
        !self.has_changes()
    }

    fn plan_pod(&mut self, cx: &Context, key: Key, outbox: &mut Outbox, pass: &mut Pass) {
        pass.effort += INSTANCE_EFFORT;
        let world = cx.input.world;
        let pod = world.pods.get(&key).filter(|pod| pod.owner.as_ref() == Some(cx.owner));
        let instance = pod.and_then(|pod| pod.instance.as_ref());
        let derived = match cx.job {
            Some(job) => {
                let group = cx
                    .groups
                    .into_iter()
                    .flatten()
                    .find(|group| instance.is_some_and(|instance| instance.group == group.name));
                let canary = group.filter(|group| group.canaries > 0).and_then(|group| group.target);
                let is_canary =
                    canary.zip(instance).is_some_and(|(canary, instance)| canary.hash == instance.template);
                let (versions, refusals, stopping) =
                    (cx.versions, cx.input.refusals, self.stopping.get(&key));
                derived::derive(&derived::Input {
                    world,
                    job,
                    versions,
                    refusals,
                    pod: &key,
                    stopping,
                    is_canary,
                })
            }
            None => {
                let owned = world
                    .registrations
                    .linked(Link::Pod(key.clone()))
                    .filter(|registration| registration.owner.as_ref() == Some(cx.owner));
                let actions = owned
                    .filter_map(|registration| {
                        collect(cx.owner, &registration.meta, Write::DeleteRegistration)
                    })
                    .collect();
                derived::Derived { actions, obstacle: None }
            }
        };
        set_member(&mut self.busy, &key, !derived.actions.is_empty());
        set_member(&mut self.kept, &key, pod.is_some_and(|pod| pod.is_kept() && !pod.meta.deleting));
        match instance.zip(derived.obstacle) {
            Some((instance, message)) => {
                self.obstacles.insert(key.clone(), (instance.group.clone(), message))
            }
            None => self.obstacles.remove(&key),
        };
        self.backlog.values_mut().for_each(|pods| _ = pods.remove(&key));
        for action in derived.actions.into_iter().chain(pod.and_then(|pod| removal(cx, pod))) {
            match outbox.offer(action) {
                Offer::InFlight(target) => _ = self.awaiting.insert((target, key.clone())),
                Offer::NoCapacity(lane) => _ = self.backlog.entry(lane).or_default().insert(key.clone()),
                Offer::Delayed => {}
            }
        }
        self.alarms.set(&key, cx.input.now.take_alarm());
    }

    /// Deletes the kept pods that are no longer wanted.
    pub fn collect_kept(&self, cx: &JobContext) -> Vec<Action> {
        let mut pods: Vec<_> = self.kept.iter().filter_map(|key| cx.world.pods.get(key)).collect();
        pods.sort_by_key(|pod| Reverse(pod.meta.version));
        let (mut actions, mut newer) = (Vec::new(), BTreeMap::<_, usize>::new());
        for (pod, instance) in pods.into_iter().filter_map(|pod| Some((pod, pod.instance.as_ref()?))) {
            let mut attempts = cx
                .status
                .groups
                .iter()
                .filter(|group| group.name == instance.group)
                .flat_map(|group| &group.attempts);
            let is_latest = !attempts.any(|entry| {
                entry.instances.contains(instance.index) && entry.next > instance.attempt.saturating_add(1)
            });
            let newer = newer.entry(&instance.group).or_default();
            let lifetime = if cx.refusals.is_over_object_count {
                Duration::ZERO
            } else if *newer < MOST_KEPT {
                cx.parsed.spec.retention.pods.map_or(KEPT_FOR, |given| given.0)
            } else if cx.parsed.spec.type_.is_batch() && is_latest {
                // The last pod of a batch instance stays for as long as one that succeeded.
                cx.parsed.pod_retention()
            } else {
                Duration::ZERO
            };
            *newer += 1;
            if cx.now.poll_deadline(pod.since + lifetime) {
                actions
                    .push(Action::new(Lane::Bulk, Write::DeletePod { pod: pod.meta.clone(), force: false }));
            }
        }
        actions
    }
}

/// The deletion of a pod that no instance accounts for, or that no kubelet is going to finish.
fn removal(cx: &Context, pod: &PodView) -> Option<Action> {
    let (input, down) = (cx.input, cx.input.world.down_node_of(pod));
    let delete = |pod| Write::DeletePod { pod, force: false };
    if let (Some(since), Some(node), false) = (pod.deleting_since, down, pod.forced) {
        // It keeps its host ports and volumes for the retention time, in case the node is only cut off. That is cut
        // short if it holds quota that the Job needs.
        let kept_until = since.max(node.since) + input.settings.terminating_retention;
        if input.refusals.is_over_quota || node.status.confirmed_dead || input.now.poll_deadline(kept_until) {
            let remove = Action::new(Lane::Urgent, Write::DeletePod { pod: pod.meta.clone(), force: true });
            return Some(remove.confirming([Confirm::Unchanged(Kind::Node, node.meta.clone())]));
        }
    }
    if cx.job.is_none() {
        return collect(cx.owner, &pod.meta, delete);
    }
    let is_due = match &pod.instance {
        _ if pod.meta.deleting || cx.groups.is_none() => false,
        // It is ours, but no longer says which instance it is, so that instance gets a new pod.
        None => true,
        // Only a deletion makes Kubernetes detach the volumes of a pod whose kubelet is silent.
        Some(instance) if pod.is_halted && !pod.is_kept() => {
            let grace =
                cx.versions.task_group(&instance.group, &instance.template).map(|own| own.grace_period());
            let wait = KUBELET_CATCH_UP.saturating_add(grace.unwrap_or_default());
            down.is_some() || pod.deleting_since.is_some_and(|since| input.now.poll_deadline(since + wait))
        }
        Some(_) => false,
    };
    is_due.then(|| Action::new(Lane::Bulk, delete(pod.meta.clone())))
}
