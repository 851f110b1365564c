//! What must be true of updates, restarts and migrations as they unfold. These checks remember what they have
//! seen, so they need every snapshot in turn, and they trust none of Drover's own counts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{DeploymentState, Group, Job, Node, labels};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;
use serde::Deserialize;

use super::{Snapshot, Verdict, is_leaving, is_ready, label, node_of, status_of};

/// Tests put this label on a pod before they delete it themselves.
pub const DELETED_BY_HAND: &str = "test.drover.dev/deleted-by-hand";

#[derive(Debug)]
pub struct Rollouts {
    /// How long a write may still arrive that was decided before the Job changed.
    late_writes: Duration,
    /// By the Job's UID and the group's name.
    groups: BTreeMap<(String, String), Memory>,
}

#[derive(Debug, Default)]
struct Memory {
    /// The instances that Drover has stopped in order to replace them, and that have not been ready since.
    taken_down: BTreeSet<String>,
    count: u16,
    /// When the group last shrank or was suspended, which stops pods for another reason.
    shrunk: Option<Duration>,
    version: Version,
}

/// What has been seen of the spec's version.
#[derive(Debug, Default)]
struct Version {
    revision: String,
    /// The instances that have had a pod of it.
    reached: BTreeSet<String>,
    has_been_ready: bool,
    /// Why it must not spread, and since when.
    hold: Option<(Hold, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hold {
    Failed,
    NotPromoted,
}

/// One group, across one change.
struct Step<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
    job: &'a Job,
    group: &'a Group,
    now: Duration,
    late_writes: Duration,
}

impl Rollouts {
    pub fn new(late_writes: Duration) -> Self {
        Self { late_writes, groups: BTreeMap::new() }
    }

    /// `now` is the time of `after`, from any fixed start.
    pub fn check(&mut self, before: &Snapshot, after: &Snapshot, now: Duration) -> Verdict {
        for (job, group) in after.groups().filter(|(job, _)| !job.spec.type_.is_batch()) {
            let memory = self.groups.entry((job.uid().unwrap_or_default(), group.name.clone())).or_default();
            let step = Step { before, after, job, group, now, late_writes: self.late_writes };
            let verdict =
                step.keeps_to_max_parallel(memory).and(step.spreads_no_held_version(&mut memory.version));
            verdict.map_err(|error| format!("job {}: {error}", job.name_any()))?;
        }
        Ok(())
    }
}

impl Step<'_> {
    /// An instance that Drover took down counts against the limit until it is ready again.
    fn keeps_to_max_parallel(&self, memory: &mut Memory) -> Verdict {
        let (job, group) = (self.job, self.group);
        let count = if job.spec.suspend { 0 } else { job.spec.count_of(group) };
        if count < std::mem::replace(&mut memory.count, count) || count == 0 {
            memory.shrunk = Some(self.now);
        }
        let pods = self.after.pods_of(job, group);
        memory.taken_down.retain(|instance| {
            self.is_wanted(instance, count)
                && !pods.clone().any(|pod| self.instance(pod) == instance && self.serves(pod))
        });
        if memory.shrunk.is_some_and(|shrunk| self.now <= shrunk + self.late_writes) {
            return Ok(());
        }
        let limit = match group.update.max_parallel.unwrap_or(1) {
            0 => usize::MAX,
            limit => limit.max(group.migrate.max_parallel.unwrap_or(1)).into(),
        };
        for old in self.before.pods_of(job, group).filter(|pod| self.before.is_live(pod) && is_ready(pod)) {
            let instance = self.instance(old);
            let present = pods.clone().find(|pod| pod.metadata.uid == old.metadata.uid);
            let is_stopped = present.is_none_or(is_leaving)
                && !present.unwrap_or(old).labels().contains_key(DELETED_BY_HAND);
            if !is_stopped || !self.is_wanted(instance, count) || self.after.is_down(node_of(old)) {
                continue;
            }
            let has_another = pods.clone().any(|pod| {
                self.instance(pod) == instance
                    && (record(pod).attempt > record(old).attempt || self.serves(pod))
            });
            let drain = self.node(node_of(old)).and_then(|node| node.spec.drain.as_ref());
            if has_another || (drain.is_none() && !self.is_outdated(old)) {
                continue;
            }
            memory.taken_down.insert(instance.to_owned());
            require!(
                memory.taken_down.len() <= limit || drain.is_some_and(|drain| drain.deadline.is_some()),
                "{} is stopped, and with it {:?} are down, past the limit of {limit}",
                old.name_any(),
                memory.taken_down
            );
        }
        Ok(())
    }

    /// A version that has failed reaches no further instance, and one that is not promoted only its canaries.
    fn spreads_no_held_version(&self, version: &mut Version) -> Verdict {
        let (job, group) = (self.job, self.group);
        let Some(status) =
            job.status.as_ref().filter(|status| Some(status.observed_generation) == job.metadata.generation)
        else {
            return Ok(());
        };
        let stable = status_of(job, group).and_then(|status| status.stable_template.as_ref());
        let Some((deployment, stable)) = status.deployment.as_ref().zip(stable) else { return Ok(()) };
        if version.revision != deployment.revision {
            *version = Version { revision: deployment.revision.clone(), ..Version::default() };
        }
        let hold = match deployment.state {
            DeploymentState::Failed | DeploymentState::Reverted => Some(Hold::Failed),
            DeploymentState::Successful => None,
            _ => (group.update.canary > 0 && !deployment.promoted).then_some(Hold::NotPromoted),
        };
        let earlier = version.hold.map(|(hold, _)| hold);
        let pods = self.after.pods_of(job, group).filter(|pod| self.runs_the_spec(pod));
        version.has_been_ready |= pods.clone().any(is_ready);
        require!(
            earlier != Some(Hold::Failed) || hold == earlier || version.has_been_ready,
            "its failed deployment is now {:?}, although no new pod has been ready",
            deployment.state
        );
        if hold != earlier {
            version.hold = hold.map(|hold| (hold, self.now));
        }
        let binding =
            version.hold.filter(|(_, since)| self.now > *since + self.late_writes).map(|(hold, _)| hold);
        let is_untried = deployment
            .failure
            .as_ref()
            .is_some_and(|failure| failure.contains("no pod became healthy") && !failure.contains("; pod"));
        let live_and_unready = pods.clone().filter(|pod| self.after.is_live(pod) && !is_ready(pod)).count();
        for pod in pods.clone().filter(|pod| version.reached.insert(self.instance(pod).to_owned())) {
            let is_allowed = match binding {
                // One that has failed with no pod to show for it, for want of room say, is tried one at a time.
                Some(Hold::Failed) => is_untried && live_and_unready <= group.update.canary.max(1).into(),
                Some(Hold::NotPromoted) => {
                    pods.clone().filter(|pod| self.after.is_live(pod)).count() <= group.update.canary.into()
                }
                None => true,
            };
            require!(
                is_allowed || record(pod).template == *stable,
                "{} spreads a version that is {binding:?}",
                pod.name_any()
            );
        }
        Ok(())
    }

    /// Its index, or for a System Job its node.
    fn instance<'p>(&self, pod: &'p Pod) -> &'p str {
        if self.job.spec.type_.is_per_node() { node_of(pod) } else { label(pod, labels::INDEX) }
    }

    fn is_wanted(&self, instance: &str, count: u16) -> bool {
        if !self.job.spec.type_.is_per_node() {
            return instance.parse().is_ok_and(|index: u16| index < count);
        }
        let is_in_cluster =
            self.after.machines.iter().any(|machine| machine.metadata.name.as_deref() == Some(instance));
        count > 0 && is_in_cluster && self.node(instance).is_some_and(|node| node.spec.drain.is_none())
    }

    fn node(&self, name: &str) -> Option<&Node> {
        self.after.nodes.iter().map(AsRef::as_ref).find(|node| node.metadata.name.as_deref() == Some(name))
    }

    /// It is ready, and its node does not say otherwise of itself.
    fn serves(&self, pod: &Pod) -> bool {
        let machine =
            self.after.machines.iter().find(|machine| machine.metadata.name.as_deref() == Some(node_of(pod)));
        let conditions = machine.and_then(|machine| machine.status.as_ref()?.conditions.as_ref());
        let is_broken = conditions
            .into_iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "False");
        is_ready(pod) && !is_leaving(pod) && !is_broken
    }

    /// Tests tell versions apart by the first container's image and arguments.
    fn runs_the_spec(&self, pod: &Pod) -> bool {
        let (own, wanted) =
            (pod.spec.as_ref().map(|spec| &spec.containers[0]), &self.group.template.spec.containers[0]);
        own.is_some_and(|own| (&own.image, &own.args) == (&wanted.image, &wanted.args))
    }

    fn is_outdated(&self, pod: &Pod) -> bool {
        let request = self.job.spec.restart_requests.get(&self.group.name);
        !self.runs_the_spec(pod)
            || request.is_some_and(|request| label(pod, labels::RESTART) != request.to_string())
    }
}

/// What a pod's annotation says of it.
#[derive(Default, Deserialize)]
struct Record {
    attempt: u32,
    template: String,
}

fn record(pod: &Pod) -> Record {
    let json = pod.annotations().get("drover.dev/instance");
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}
