//! What must be true of events as they unfold. These checks remember what they have seen, so they need every
//! change in turn, and they look only at the Jobs that a change touches.

mod early_action;
mod max_parallel;
mod shutdown;
mod versions;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use drover_api::{Group, Job};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use self::{max_parallel::Replacements, shutdown::Withdrawals, versions::Spread};
use crate::{
    Cluster, DELETED_BY_HAND, Disturbance, Object, Snapshot, Violation, change,
    cluster::PodInfo,
    objects::{has_ended, is_leaving, is_spare, is_steady, name, owner, readiness, uid},
    room,
    snapshot::Change,
    state, template,
};

/// How long a controller that is in no trouble may take to learn of a change and act on it.
const REACTION: Duration = Duration::from_secs(1);
/// The controller's clock may run fast, so what it measures as 1 s may be only this long.
const SHORTEST_SECOND: f64 = 0.99;

/// The times of one check, from any fixed start.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// The changes since the last check happened between `earliest` and `now`.
    pub earliest: Duration,
    pub now: Duration,
    /// Until then the controller was in no trouble. Its writes may have been decided at any time since.
    pub informed: Duration,
}

impl Clock {
    /// Whether the controller must know of what others did at this time.
    fn has_heard_of(&self, time: Duration) -> bool {
        time + REACTION <= self.informed
    }
}

#[derive(Debug)]
pub struct History {
    /// How long a write may still arrive that was decided before the Job changed.
    late_writes: Duration,
    pub allowed: Disturbance,
    cluster: Cluster,
    unchecked: Vec<Change>,
    has_new_containers: bool,
    /// By the Job's UID and the group's name.
    groups: BTreeMap<String, BTreeMap<String, GroupHistory>>,
    withdrawals: Withdrawals,
    /// Each pod that a status has named as a victim, as `NAMESPACE/NAME`. Such a pod goes in nobody's turn.
    victims: BTreeSet<String>,
    /// By node, when it was last seen to be anything but steadily Ready.
    unsteady: BTreeMap<String, Duration>,
    /// By node, when it was last seen to have a drain with a deadline.
    deadlines: BTreeMap<String, Duration>,
    /// The last that was observed, and when its reading began.
    sample: (Snapshot, Duration),
}

#[derive(Debug, Default)]
struct GroupHistory {
    generation: Option<i64>,
    most_instances: u16,
    template: String,
    /// A pod keeps the delay of its own version, so this is the shortest that any version has had.
    shutdown_delay: Option<Duration>,
    replacements: Replacements,
    spread: Spread,
}

/// One group, across the changes since the last check.
struct GroupChange<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    group: &'a Group,
    /// The hash of the spec's template.
    template: &'a str,
    pods: Vec<&'a PodInfo>,
    created: Vec<&'a PodInfo>,
    /// The pods that Drover has stopped, as they were just before.
    stopped: Vec<&'a PodInfo>,
    unsteady: &'a BTreeMap<String, Duration>,
    deadlines: &'a BTreeMap<String, Duration>,
    clock: Clock,
    late_writes: Duration,
}

/// What the changes since the last check have touched.
#[derive(Default)]
struct Touched {
    jobs: BTreeSet<String>,
    has_nodes: bool,
    created: Vec<Arc<Pod>>,
    stopped: Vec<PodInfo>,
}

impl History {
    pub fn new(late_writes: Duration) -> Self {
        Self {
            late_writes,
            allowed: Disturbance::Any,
            cluster: Cluster::default(),
            unchecked: Vec::new(),
            has_new_containers: false,
            groups: BTreeMap::new(),
            withdrawals: Withdrawals::default(),
            victims: BTreeSet::new(),
            unsteady: BTreeMap::new(),
            deadlines: BTreeMap::new(),
            sample: Default::default(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn put(&mut self, object: Object, now: Duration) {
        let old = self.cluster.put(object.clone(), now);
        self.unchecked.push(Change { old, new: Some(object) });
    }

    pub fn remove(&mut self, object: &Object) {
        let old = self.cluster.remove(object);
        self.unchecked.push(Change { old, new: None });
    }

    pub fn container_started(&mut self, node: &str, pod: &str) {
        self.cluster.running.insert((pod.to_owned(), node.to_owned()));
        self.has_new_containers = true;
    }

    pub fn container_stopped(&mut self, node: &str, pod: &str) {
        self.cluster.running.remove(&(pod.to_owned(), node.to_owned()));
    }

    /// For a cluster that can only be sampled: records and checks all that has changed since the last sample.
    /// The snapshot was read between `began` and `now`, so it may lack any change since `began`.
    pub fn observe(&mut self, snapshot: Snapshot, began: Duration, now: Duration) -> Result<(), Violation> {
        for change in self.sample.0.changes_until(&snapshot) {
            match change {
                Change { new: Some(new), .. } => self.put(new, now),
                Change { old: Some(old), .. } => self.remove(&old),
                Change { .. } => {}
            }
        }
        self.cluster.set_running(&snapshot);
        let earliest = self.sample.1.saturating_sub(self.late_writes);
        self.sample = (snapshot, began);
        self.check(Clock { earliest, now, informed: earliest })
    }

    /// Checks what was recorded since the last check, also as [`state`](crate::state) and
    /// [`change`](crate::change) do.
    pub fn check(&mut self, clock: Clock) -> Result<(), Violation> {
        let mut touched = Touched::default();
        for change in std::mem::take(&mut self.unchecked) {
            change::is_allowed(&change)?;
            change::disturbs_at_most(self.allowed, &change)?;
            // Under other faults, the instance that a decision counted on may fail before the write arrives.
            if let Some(Object::Registration(new)) = &change.new
                && self.allowed == Disturbance::Provisional
                && early_action::is_withheld(new)
            {
                early_action::keeps_instances(&self.cluster, new)?;
            }
            self.withdrawals.note(&change, clock);
            self.note(&change, clock, &mut touched);
        }
        let cluster = &self.cluster;
        if std::mem::take(&mut self.has_new_containers) {
            cluster.jobs.values().try_for_each(|job| state::of_containers(cluster, job))?;
        }
        let created: Vec<_> =
            touched.created.iter().filter_map(|pod| cluster.pods.get(uid(&pod.metadata))).collect();
        for pod in &created {
            room::fits_its_node(cluster, pod, |other| other.created <= clock.informed)?;
        }

        for (job_uid, job) in &cluster.jobs {
            if !touched.has_nodes && !touched.jobs.contains(job_uid) {
                continue;
            }
            let pods = cluster.pods_of(job);
            let within_job =
                |violation: Violation| violation.within(format_args!("job {}", name(&job.metadata)));
            state::of_job(cluster, job, &pods).map_err(within_job)?;
            for group in &job.spec.groups {
                let memory = entry(entry(&mut self.groups, job_uid), &group.name);
                memory.follow_spec(job, group);
                let is_member = |pod: &&PodInfo| pod.job == *job_uid && pod.group == group.name;
                for spare in created.iter().copied().filter(is_member).filter(|pod| is_spare(&pod.pod)) {
                    early_action::may_have_spare(cluster, spare, memory.most_instances)
                        .map_err(within_job)?;
                }
                // A spare is no pod of its instance until it is kept.
                let is_own = |pod: &&PodInfo| is_member(pod) && !is_spare(&pod.pod);
                let mut change = GroupChange {
                    cluster,
                    job,
                    group,
                    template: &memory.template,
                    pods: pods.iter().copied().filter(is_own).collect(),
                    created: created.iter().copied().filter(is_own).collect(),
                    stopped: touched.stopped.iter().filter(is_member).collect(),
                    unsteady: &self.unsteady,
                    deadlines: &self.deadlines,
                    clock,
                    late_writes: self.late_writes,
                };
                self.withdrawals
                    .check(&change, memory.shutdown_delay.unwrap_or_default())
                    .map_err(within_job)?;
                let is_victim = |pod: &PodInfo| {
                    self.victims.contains(&format!(
                        "{}/{}",
                        pod.pod.namespace().unwrap_or_default(),
                        pod.name()
                    ))
                };
                change.stopped.retain(|pod| is_own(pod) && !is_victim(pod));
                if !job.spec.type_.is_batch() {
                    memory.replacements.check(&change).map_err(within_job)?;
                    memory.spread.check(&change).map_err(within_job)?;
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, change: &Change, clock: Clock, touched: &mut Touched) {
        let Some(subject) = change.old.as_ref().or(change.new.as_ref()) else { return };
        let metadata = subject.metadata();
        match subject {
            Object::Job(_) => {
                touched.jobs.insert(uid(metadata).to_owned());
                if let Some(Object::Job(job)) = &change.new {
                    let groups = job.status.iter().flat_map(|status| &status.groups);
                    self.victims.extend(
                        groups.flat_map(|group| &group.preemptions).flat_map(|own| own.victims.clone()),
                    );
                }
            }
            Object::Node(node) => {
                if node.spec.drain.as_ref().is_some_and(|drain| drain.deadline.is_some()) {
                    self.deadlines.insert(name(metadata).to_owned(), clock.now);
                }
                self.note_node(name(metadata), is_steady(node), clock, touched);
            }
            Object::Machine(machine) => {
                self.note_node(name(metadata), readiness(machine) == Some("True"), clock, touched);
            }
            Object::Pod(pod) => {
                let Some(job) = owner(metadata) else { return };
                touched.jobs.insert(job.uid.clone());
                let present = if let Some(Object::Pod(new)) = &change.new { Some(new) } else { None };
                let is_stopped =
                    !is_leaving(pod) && !has_ended(pod) && present.is_none_or(|new| is_leaving(new));
                if change.old.is_none() {
                    touched.created.push(pod.clone());
                } else if is_stopped && !present.unwrap_or(pod).labels().contains_key(DELETED_BY_HAND) {
                    touched.stopped.push(PodInfo::new(pod.clone(), clock.now));
                }
            }
            _ => {}
        }
    }

    fn note_node(&mut self, node: &str, was_steady: bool, clock: Clock, touched: &mut Touched) {
        touched.has_nodes = true;
        if !was_steady {
            self.unsteady.insert(node.to_owned(), clock.now);
        }
    }
}

impl GroupHistory {
    fn follow_spec(&mut self, job: &Job, group: &Group) {
        if std::mem::replace(&mut self.generation, job.metadata.generation) == job.metadata.generation {
            return;
        }
        self.most_instances = self.most_instances.max(job.spec.count_of(group));
        let template = template::hash(&job.spec, group);
        if template != self.template {
            self.replacements.follow_new_template();
            self.template = template;
        }
        let delay = group.shutdown_delay.map(|delay| delay.0).unwrap_or_default();
        self.shutdown_delay = Some(self.shutdown_delay.unwrap_or(delay).min(delay));
    }
}

impl GroupChange<'_> {
    fn runs_the_spec(&self, pod: &PodInfo) -> bool {
        pod.record.template == self.template
    }

    /// Since when the node has been steadily Ready, if it is.
    fn steady_since(&self, node: &str) -> Option<Duration> {
        self.cluster.is_steady(node).then(|| self.unsteady.get(node).copied().unwrap_or_default())
    }
}

/// Unlike the map's own method, this copies the key only if it is new.
fn entry<'m, T: Default>(map: &'m mut BTreeMap<String, T>, key: &str) -> &'m mut T {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), T::default());
    }
    map.get_mut(key).expect("it was just put there")
}
