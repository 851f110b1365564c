//! Counts the instances of a group that are unavailable whenever Drover begins to replace another.
//!
//! The count takes in only what the controller must have known and must have counted, so it never exceeds a
//! correct controller's own.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{GoDuration, Group, labels};
use kube_core::ResourceExt;

use super::{GroupChange, REACTION, SHORTEST_SECOND, entry};
use crate::{
    Violation,
    cluster::PodInfo,
    objects::{needs_restart, readiness, status_of},
};

/// How far apart the writes of one plan can arrive.
const WRITE_SKEW: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct Replacements {
    count: u16,
    limits: Limits,
    /// When the group last shrank or was suspended, which stops pods for another reason.
    shrunk: Option<Duration>,
    /// When one of its limits was last lowered.
    tightened: Duration,
    /// The instances that Drover has stopped in order to replace them, and that have not been ready since.
    taken_down: BTreeSet<String>,
    /// The wanted instances that have had a pod.
    instances: BTreeMap<String, Availability>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Limits {
    update: usize,
    migrate: usize,
}

#[derive(Debug, Default)]
struct Availability {
    /// Since when it has had a ready pod on a node that is steadily Ready.
    serving_since: Option<Duration>,
    /// Since when it has not served for long enough to count as healthy.
    unhealthy_since: Option<Duration>,
    /// Since when it has had no pod that could be serving.
    down_since: Option<Duration>,
    /// The status lists it as taken down, and has done so since a time when none of its pods was ready.
    was_down_when_listed: bool,
    replacement: Option<Replacement>,
}

#[derive(Debug)]
struct Replacement {
    /// The UID of the pod that is replaced.
    original: String,
    began: Duration,
    limit: usize,
    /// The controller must have known that it replaces a serving pod.
    is_certain: bool,
}

impl Replacements {
    /// What was under way may now be abandoned.
    pub fn follow_new_template(&mut self) {
        for replacement in self.instances.values_mut().filter_map(|instance| instance.replacement.as_mut()) {
            replacement.is_certain = false;
        }
    }

    pub fn check(&mut self, change: &GroupChange) -> Result<(), Violation> {
        let GroupChange { job, group, clock, .. } = *change;
        let count = if job.spec.suspend { 0 } else { job.spec.count_of(group) };
        if count < std::mem::replace(&mut self.count, count) || count == 0 {
            self.shrunk = Some(clock.now);
        }
        let earlier = std::mem::replace(&mut self.limits, Limits::of(group));
        if self.limits.update < earlier.update || self.limits.migrate < earlier.migrate {
            self.tightened = clock.now;
        }

        let mut by_instance = change.pods.clone();
        by_instance.sort_unstable_by_key(|pod| (pod.instance(job), pod.record.attempt));
        let pods_of = |instance: &str| {
            let start = by_instance.partition_point(|pod| pod.instance(job) < instance);
            let length = by_instance[start..].iter().take_while(|pod| pod.instance(job) == instance).count();
            &by_instance[start..start + length]
        };
        for pod in &change.created {
            entry(&mut self.instances, pod.instance(job));
        }
        self.instances.retain(|instance, _| change.is_wanted(instance, count));
        self.taken_down.retain(|instance| {
            change.is_wanted(instance, count) && !pods_of(instance).iter().any(|pod| change.may_serve(pod))
        });
        let is_listed = change.listed_as_taken_down();
        for (instance, availability) in &mut self.instances {
            availability.update(change, pods_of(instance));
            availability.was_down_when_listed = is_listed(instance)
                && (availability.was_down_when_listed || availability.down_since.is_some());
        }

        if self.shrunk.is_none_or(|shrunk| clock.now > shrunk + change.late_writes) {
            for old in &change.stopped {
                self.note_stop(change, old, pods_of(old.instance(job)))?;
            }
        }
        for pods in by_instance.chunk_by(|one, other| one.instance(job) == other.instance(job)) {
            let instance = pods[0].instance(job);
            let new = change.created.iter().find(|new| new.instance(job) == instance);
            if new.is_none() && !is_listed(instance) {
                continue;
            }
            let Some(original) = self.begin_replacement(change, pods, new.copied()) else { continue };
            if !clock.has_heard_of(self.tightened) {
                continue;
            }
            let mut unavailable = Vec::new();
            for (other, availability) in self.instances.iter().filter(|(other, _)| *other != instance) {
                if availability.must_count(change, other, pods_of(other), self.taken_down.contains(other)) {
                    unavailable.push(other);
                }
            }
            // Writes that were decided together arrive in any order, so another's higher limit may have come last.
            let mut limit = self.limits.for_replacing(change, original);
            let is_simultaneous = |time: Duration| clock.now < time + WRITE_SKEW;
            for other in &unavailable {
                if let Some(replacement) = &self.instances[*other].replacement
                    && (is_simultaneous(replacement.began)
                        || pods_of(other).iter().any(|pod| is_simultaneous(pod.created)))
                {
                    limit = limit.max(replacement.limit);
                }
            }
            require!(
                GroupBudget,
                unavailable.len() < limit,
                "{} is replaced while {unavailable:?} are mid-replacement or down, with a limit of {limit}",
                original.name()
            );
        }
        Ok(())
    }

    /// An instance that Drover took down counts against the limit until it is ready again.
    fn note_stop(&mut self, change: &GroupChange, old: &PodInfo, pods: &[&PodInfo]) -> Result<(), Violation> {
        let instance = old.instance(change.job);
        let drain = change.cluster.drain(old.node());
        // A pod that got ready only after its instance was taken down has not been in the catalog since.
        let was_down =
            self.instances.get(instance).is_some_and(|availability| availability.was_down_when_listed);
        let was_serving = old.is_ready() && !was_down && !change.cluster.is_down(old.node());
        // A controller that is in trouble may not know that a pod's node is no longer ready.
        let is_troubled = change.clock.informed < change.clock.now;
        let seems_to_serve =
            |pod: &PodInfo| change.may_serve(pod) || (is_troubled && pod.is_ready() && !pod.is_leaving);
        let has_another =
            pods.iter().any(|pod| pod.record.attempt > old.record.attempt || seems_to_serve(pod));
        let is_replaced =
            change.is_wanted(instance, self.count) && (drain.is_some() || change.is_outdated(old));
        if !was_serving || has_another || !is_replaced {
            return Ok(());
        }
        self.taken_down.insert(instance.to_owned());
        let limit = self.limits.update.max(self.limits.migrate);
        require!(
            MaxParallel,
            self.taken_down.len() <= limit || change.may_have_deadline(old.node()),
            "{} is stopped, and with it {:?} are down, past the limit of {limit}",
            old.name(),
            self.taken_down
        );
        Ok(())
    }

    /// A replacement begins with a `new` pod beside the old one, or with an entry in `takenDown`, since a pod may
    /// be stopped long after its turn came. Returns the old pod, if the controller must have known that it serves.
    fn begin_replacement<'p>(
        &mut self,
        change: &GroupChange,
        pods: &[&'p PodInfo],
        new: Option<&PodInfo>,
    ) -> Option<&'p PodInfo> {
        let is_older = |pod: &PodInfo| new.is_none_or(|new| pod.record.attempt < new.record.attempt);
        let original = *pods.iter().find(|pod| is_older(pod) && change.may_serve(pod))?;
        let availability = self.instances.get_mut(original.instance(change.job))?;
        // A pod between the two shows that the replacement began earlier, perhaps while the original's node was unwell.
        let is_between = |pod: &&PodInfo| {
            new.is_some()
                && is_older(pod)
                && pod.record.attempt > original.record.attempt
                && change.cluster.is_live(pod)
        };
        if availability.replacement.is_some() || pods.iter().any(is_between) {
            return None;
        }
        let (_, longest) = min_healthy_times(change.group);
        let has_served_long =
            change.serving_since(original).is_some_and(|since| change.clock.has_heard_of(since + longest));
        // A spare that has just been kept is the replacement, however long it has been ready.
        let is_just_kept = original.kept.is_some_and(|kept| !change.clock.has_heard_of(kept));
        let is_certain = has_served_long && !is_just_kept && !change.is_outside_the_budget(original, new);
        let original_uid = original.uid().to_owned();
        let (began, limit) = (change.clock.now, self.limits.for_replacing(change, original));
        availability.replacement = Some(Replacement { original: original_uid, began, limit, is_certain });
        is_certain.then_some(original)
    }
}

impl Limits {
    fn of(group: &Group) -> Self {
        let update = match group.update.max_parallel.unwrap_or(1) {
            0 => usize::MAX,
            limit => limit.into(),
        };
        Self { update, migrate: group.migrate.max_parallel.unwrap_or(1).into() }
    }

    /// The limit of the cause for which the pod is replaced, or the higher if it could be either.
    fn for_replacing(self, change: &GroupChange, pod: &PodInfo) -> usize {
        let is_draining = change.cluster.drain(pod.node()).is_some();
        let is_constrained = !change.group.constraints.is_empty() || !change.job.spec.constraints.is_empty();
        let is_reverted = change.job.status.as_ref().is_some_and(|status| status.running_version.is_some());
        let is_update = change.is_outdated(pod) || is_reverted;
        if is_update && !is_draining && !is_constrained {
            self.update
        } else if is_draining && !is_update {
            self.migrate
        } else {
            self.update.max(self.migrate)
        }
    }
}

impl Availability {
    fn update(&mut self, change: &GroupChange, pods: &[&PodInfo]) {
        let clock = change.clock;
        if pods.iter().any(|pod| change.serving_since(pod).is_some()) {
            self.serving_since.get_or_insert(clock.now);
        } else {
            let (_, longest) = min_healthy_times(change.group);
            let was_healthy =
                self.serving_since.take().is_some_and(|since| clock.has_heard_of(since + longest));
            if was_healthy || self.unhealthy_since.is_none() {
                self.unhealthy_since = Some(clock.earliest);
            }
        }
        let could_serve = |pod: &&PodInfo| pod.is_ready() && change.cluster.is_live(pod);
        if pods.iter().any(could_serve) {
            self.down_since = None;
        } else {
            self.down_since.get_or_insert(clock.now);
        }
        let is_over = |replacement: &mut Replacement| {
            !pods.iter().any(|pod| pod.uid() == replacement.original && !pod.is_leaving && !pod.has_ended)
        };
        if self.serving_since.is_some() {
            self.replacement.take_if(is_over);
        }
    }

    fn must_count(
        &self,
        change: &GroupChange,
        instance: &str,
        pods: &[&PodInfo],
        is_taken_down: bool,
    ) -> bool {
        let GroupChange { group, clock, .. } = *change;
        let deadline = or_seconds(group.update.healthy_deadline, 300)
            .min(or_seconds(group.migrate.healthy_deadline, 300));
        let is_recent = |since: Duration| clock.now + REACTION < since + deadline.mul_f64(SHORTEST_SECOND);
        if let Some(since) = self.down_since {
            // A System instance on a node that takes no pod is not wanted there for now.
            let is_wanted = !change.job.spec.type_.is_per_node()
                || change.cluster.is_open(instance)
                    && change.steady_since(instance).is_some_and(|since| clock.has_heard_of(since));
            return (is_taken_down && since <= clock.informed)
                || (is_wanted && clock.has_heard_of(since) && self.unhealthy_since.is_some_and(is_recent));
        }
        let Some(replacement) = self.replacement.as_ref().filter(|replacement| replacement.is_certain) else {
            return false;
        };
        let (shortest, _) = min_healthy_times(group);
        let is_starting = |pod: &&PodInfo| {
            (replacement.began..=clock.informed).contains(&pod.created)
                && change.cluster.is_live(pod)
                && pod.ready_since.is_none_or(|since| {
                    clock.now + (clock.now - clock.earliest) < since + shortest.mul_f64(SHORTEST_SECOND)
                })
        };
        replacement.began <= clock.informed
            && is_recent(replacement.began)
            && (replacement.began == clock.now || pods.iter().any(is_starting))
    }
}

impl GroupChange<'_> {
    fn is_wanted(&self, instance: &str, count: u16) -> bool {
        if !self.job.spec.type_.is_per_node() {
            return instance.parse().is_ok_and(|index: u16| index < count);
        }
        count > 0
            && self.cluster.machines.contains_key(instance)
            && self.cluster.nodes.get(instance).is_some_and(|node| node.spec.drain.is_none())
    }

    fn is_outdated(&self, pod: &PodInfo) -> bool {
        !self.runs_the_spec(pod) || needs_restart(&pod.pod, self.job, self.group)
    }

    /// It is ready, and its node does not say otherwise of itself.
    fn may_serve(&self, pod: &PodInfo) -> bool {
        pod.is_ready()
            && !pod.is_leaving
            && self.cluster.machines.get(pod.node()).is_none_or(|machine| readiness(machine) != Some("False"))
    }

    /// Since when the pod has been ready on a node that is steadily Ready.
    fn serving_since(&self, pod: &PodInfo) -> Option<Duration> {
        let ready_since = pod.ready_since.filter(|_| !pod.is_leaving)?;
        Some(ready_since.max(self.steady_since(pod.node())?))
    }

    fn listed_as_taken_down(&self) -> impl Fn(&str) -> bool {
        let listed = status_of(self.job, self.group).map(|status| &status.taken_down);
        move |instance| {
            listed.is_some_and(|listed| {
                listed.nodes.iter().any(|node| node == instance)
                    || (!listed.indexes.is_empty()
                        && instance.parse().is_ok_and(|index| listed.indexes.contains(index)))
            })
        }
    }

    /// Whether the node has a drain with a deadline, for all that the controller must know.
    fn may_have_deadline(&self, node: &str) -> bool {
        self.cluster.drain(node).is_some_and(|drain| drain.deadline.is_some())
            || self.deadlines.get(node).is_some_and(|&last| !self.clock.has_heard_of(last))
    }

    /// Canaries have a limit of their own, and neither a drain's deadline nor a person's request waits for a turn.
    fn is_outside_the_budget(&self, original: &PodInfo, new: Option<&PodInfo>) -> bool {
        let status = self
            .job
            .status
            .as_ref()
            .filter(|status| Some(status.observed_generation) == self.job.metadata.generation);
        let is_promoted = status
            .and_then(|status| status.deployment.as_ref())
            .is_some_and(|deployment| deployment.promoted);
        let may_be_canary = self.group.update.canary > 0
            && !is_promoted
            && new.is_some_and(|new| new.record.template != original.record.template);
        may_be_canary
            || (self.may_have_deadline(original.node()) && new.is_none())
            || original.pod.annotations().contains_key(labels::STOP)
    }
}

fn or_seconds(duration: Option<GoDuration>, default: u64) -> Duration {
    duration.map_or(Duration::from_secs(default), |duration| duration.0)
}

/// Those of `update` and `migrate`, the shorter first.
fn min_healthy_times(group: &Group) -> (Duration, Duration) {
    let update = or_seconds(group.update.min_healthy_time, 10);
    let migrate = or_seconds(group.migrate.min_healthy_time, 10);
    (update.min(migrate), update.max(migrate))
}
