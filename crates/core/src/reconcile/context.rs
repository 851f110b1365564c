//! What all instances of a Job, and of one of its groups, are planned from.

use std::time::Duration;

use drover_api::{GroupStatus, JobStatus, JobType, Preemption, UpdateOrder, WaitReason};

use super::{Attempt, DeploymentView, InstanceId, homes::Releases};
use crate::{
    Settings,
    object::{Key, Kind, NodeName, Owner, TemplateHash, names},
    spec::{ParsedSpec, TaskGroup},
    time::{Moment, Now},
    world::{
        Admission, AdmittedPod, Departure, GroupId, JobView, Link, PodView, Versions, World,
        problem::Problems,
    },
    writes::Refusals,
};

/// The time that a change to the catalog takes to reach a proxy's file, and the proxy to reload, with room to spare.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(3);

/// For a Job whose spec and status can be read.
pub struct JobContext<'a> {
    pub world: &'a World,
    pub settings: &'a Settings,
    pub problems: &'a Problems,
    pub refusals: &'a Refusals<'a>,
    pub now: &'a Now,
    pub job: &'a JobView,
    pub owner: Owner,
    pub status: &'a JobStatus,
    /// The spec. After a revert, the deployment has another version to run.
    pub parsed: &'a ParsedSpec,
    pub versions: Versions<'a>,
    pub deployment: DeploymentView<'a>,
    pub releases: Releases<'a>,
    pub is_suspended: bool,
    /// What is wrong with the Job's annotations.
    pub bad_request: Option<String>,
}

impl<'a> JobContext<'a> {
    /// From the Job's own spec, whichever version runs.
    pub fn restart_request(&self, group: &str) -> Option<u64> {
        self.job.parsed.as_ref().ok()?.spec.restart_requests.get(group).copied()
    }

    /// The node that a person has asked this pod's instance to move to.
    pub fn destination(&self, pod: &Key) -> Option<NodeName> {
        Some(self.job.parsed.as_ref().ok()?.spec.moves.get(&*pod.name)?.as_str().into())
    }

    /// How long a pod runs on after it has left the catalog.
    pub fn shutdown_delay(&self, template: &TaskGroup) -> Duration {
        let has_followers = self.world.jobs.count(&Link::Followers(self.owner.job.namespace())) > 0;
        let is_followed =
            !template.spec.services.is_empty() && (has_followers || self.job.shared_with.is_some());
        template.policy.shutdown_delay.max(if is_followed { TIME_TO_FOLLOW } else { Duration::ZERO })
    }

    /// Whether it is safe for a new pod of an instance to run beside the old one, as a canary must.
    pub fn may_overlap(&self, template: &TaskGroup) -> bool {
        template.type_ == JobType::Service
            && !template.is_at_most_one(self.settings)
            && self.world.single_writer_claim(template, &self.owner.job).is_none()
    }

    /// Whether a replacement starts before the old pod stops. Pods that share a writable host path may fight
    /// over a lock or a socket there.
    pub fn starts_first(&self, template: &TaskGroup) -> bool {
        template.spec.update.order == UpdateOrder::StartFirst
            && !template.host_paths.has_writable
            && self.may_overlap(template)
    }

    /// Whether no stored version has the template yet. If the spec changed again now, nothing would tell how to
    /// register its pods, render their files or stop them. A version that the API server refuses holds nothing back.
    pub fn awaits_version(&self, template: &TaskGroup) -> bool {
        let mut stored =
            self.versions.readable().filter_map(|version| version.parsed.group(&template.spec.name));
        !stored.any(|stored| stored.hash == template.hash)
            && self.refusals.others().all(|refusal| refusal.target.kind != Kind::Revision)
    }

    pub fn admission(&self, template: &TaskGroup) -> Option<&'a Admission> {
        self.world.admission(&self.owner, &template.spec.name, &template.hash)
    }

    /// What the template's pods are expected to be once admitted. Until a reply has shown that, as under a
    /// full quota, the best guide is an earlier template that asked for the same.
    pub fn admitted(&self, template: &TaskGroup) -> Option<&'a AdmittedPod> {
        if let Some(pod) = self.admission(template).and_then(|known| known.pod.as_ref()) {
            return Some(pod);
        }
        let group = &template.spec.name;
        let alike = self.world.admissions(&self.owner, group).filter(|(hash, known)| {
            known.pod.is_some()
                && self.versions.task_group(group, hash).is_some_and(|other| asks_the_same(other, template))
        });
        alike.max_by_key(|(_, known)| known.checked)?.1.pod.as_ref()
    }
}

fn asks_the_same(one: &TaskGroup, other: &TaskGroup) -> bool {
    let (a, b) = (&one.spec.template.spec, &other.spec.template.spec);
    one.needs == other.needs
        && a.runtime_class_name == b.runtime_class_name
        && a.priority_class_name == b.priority_class_name
        && a.node_selector == b.node_selector
        && a.tolerations == b.tolerations
        && a.affinity == b.affinity
        && a.topology_spread_constraints == b.topology_spread_constraints
}

pub struct GroupContext<'a> {
    pub cx: &'a JobContext<'a>,
    pub name: &'a str,
    pub id: GroupId,
    pub status: Option<&'a GroupStatus>,
    /// What its instances are to run. `None` for a group that has left the spec.
    pub target: Option<&'a TaskGroup>,
    /// The count in the spec, even while the Job is suspended. Zero for a System or SysBatch Job.
    pub count: u16,
    /// The last template that proved itself.
    pub stable: Option<TemplateHash>,
    /// That template, if it is not the target and its version is still stored.
    pub fallback: Option<&'a TaskGroup>,
    /// While this is above zero, only so many canaries may run the target, and they replace nothing.
    pub canaries: usize,
}

impl<'a> GroupContext<'a> {
    pub fn new(cx: &'a JobContext<'a>, name: &'a str) -> Self {
        let status = cx.status.groups.iter().find(|group| group.name == name);
        let mut group = Self {
            cx,
            name,
            id: GroupId::new(&cx.owner, name),
            status,
            target: None,
            count: 0,
            stable: None,
            fallback: None,
            canaries: 0,
        };
        let Some(target) = cx.deployment.running.group(name) else { return group };
        group.target = Some(target);
        // A revert brings back a version's pods, not the count that it had then.
        group.count = cx.parsed.group(name).unwrap_or(target).count;
        group.stable = status.and_then(|status| status.stable_template.as_deref()).map(TemplateHash::from);
        // A version that comes while the group has no instances replaces nothing, so it is like a first one.
        if cx.deployment.is_new && target.count == 0 && !target.type_.is_per_node() {
            group.stable = group.stable.filter(|hash| *hash == target.hash);
        }
        let older = group.stable.as_ref().filter(|hash| **hash != target.hash);
        group.fallback = older.and_then(|hash| cx.versions.task_group(name, hash));
        if cx.deployment.holds_canaries && group.fallback.is_some() {
            group.canaries = target.spec.update.canary.min(group.wanted()).into();
        }
        group
    }

    /// How many numbered instances are to run.
    pub fn wanted(&self) -> u16 {
        if self.cx.is_suspended { 0 } else { self.count }
    }

    /// Whether its instances may be moved for no better reason than balance.
    pub fn is_movable(&self) -> bool {
        self.target.is_some_and(|target| self.cx.may_overlap(target))
    }

    /// The target, if the group has one instance on each node that suits it.
    pub fn per_node_target(&self) -> Option<&'a TaskGroup> {
        self.target.filter(|target| target.type_.is_per_node())
    }

    /// The newest form of the group that has this template.
    pub fn template(&self, hash: &TemplateHash) -> Option<&'a TaskGroup> {
        self.cx.versions.task_group(self.name, hash)
    }

    pub fn is_canary(&self, pod: Attempt) -> bool {
        self.canaries > 0 && self.target.is_some_and(|target| pod.runs(target))
    }

    pub fn owns(&self, pod: &PodView) -> bool {
        pod.owner.as_ref() == Some(&self.cx.owner)
            && pod.instance.as_ref().is_some_and(|instance| instance.group == self.name)
    }

    pub fn departure(&self, index: u16) -> Option<&'a Departure> {
        self.cx.job.departures.get(self.name)?.get(&index)
    }

    /// The stored preemption that holds room for the instance.
    pub fn preemption(&self, id: &InstanceId) -> Option<&'a Preemption> {
        id.preemption_among(&self.status?.preemptions)
    }

    pub fn pod_key(&self, index: u16, attempt: u32) -> Key {
        names::pod(&self.cx.owner, self.name, index, attempt)
    }

    /// Whether the deployment is Failed, and on some of this group's instances.
    pub fn has_failed_instances(&self) -> bool {
        self.cx.deployment.has_failed
            && self.status.is_some_and(|status| status.failed_on != Default::default())
    }

    /// A SysBatch Job that has finished does not start again for a node that joins later.
    pub fn has_finished(&self, target: &TaskGroup) -> bool {
        let outcomes = self.status.and_then(|status| status.outcomes.as_ref());
        self.cx.status.result.is_some() && outcomes.is_some_and(|outcomes| outcomes.template == *target.hash)
    }

    /// When the deadlines of its rollout count from, while it has any. The clock restarts when the status shows
    /// that a group has instances again.
    pub fn watched_since(&self) -> Option<Moment> {
        let is_proven = self.target.is_some_and(|target| self.stable.as_ref() == Some(&target.hash));
        self.cx
            .deployment
            .watched_since
            .filter(|_| !is_proven && self.status.is_some_and(|status| status.desired > 0))
    }

    /// What the status says of the first instance that waits for this reason. A new leader goes by that until it
    /// has found out for itself.
    pub fn stored_wait(&self, reason: WaitReason) -> Option<&'a str> {
        let waiting = self.status?.waiting.iter().find(|waiting| waiting.reason == reason)?;
        Some(waiting.message.split_once(": ")?.1)
    }
}
