//! A pod, reduced to what decisions read.

use std::{net::IpAddr, sync::Arc, time::Duration};

use drover_api::labels;
use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm, PodSpec, PodStatus};

use super::{
    AdmittedPod, Crashes, Link, RestartPhase, RestartView, Row,
    pod_status::{
        COLLECTED, containers, ending, failing_checks, has_started, is_about_to_end, last_exit, stage,
        trouble,
    },
};
use crate::{
    object::{FileMarks, Instance, Key, Labels, Meta, Needs, NodeName, Owner},
    time::Moment,
};

/// The node field that pins a pod for kube-scheduler.
pub const NODE_NAME_FIELD: &str = "metadata.name";

/// A pod that has been ready for this long has recovered from its crashes.
pub const RECOVERY: Duration = Duration::from_secs(60);

/// The `activeDeadlineSeconds` that halts a pod: the least that the API server takes.
pub const HALTING_DEADLINE: i64 = 1;

/// How a pod ended, if it did so before anyone deleted it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// Kubernetes refused it, evicted it or shut it down, whatever its containers then returned.
    Disrupted,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Stage {
    /// We have asked for it, and not yet seen it.
    Assumed,
    Starting,
    /// kube-scheduler refuses to bind it.
    Unschedulable,
    /// Running, but its containers or readiness gates are not all ready.
    Unready,
    Ready,
    Succeeded,
    Failed,
}

/// The values of the label [`labels::SPARE`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Spare {
    StandingIn,
    /// Other work has asked for its room.
    Yielding,
}

impl Spare {
    pub fn label(self) -> &'static str {
        if self == Self::Yielding { "yielding" } else { "true" }
    }
}

#[derive(Clone, Debug)]
pub struct PodView {
    pub meta: Meta,
    pub owner: Option<Owner>,
    pub instance: Option<Instance>,
    pub marks: FileMarks,
    /// When we first saw those marks.
    pub marked: Moment,
    pub restarts: Option<Box<RestartView>>,
    pub is_asked_to_stop: bool,
    pub spare: Option<Spare>,
    pub labels: Labels,
    /// The node that it is bound or pinned to.
    pub node: Option<NodeName>,
    pub bound: bool,
    /// The node on which a scheduler is making room for it, while it is neither bound nor pinned.
    pub nominated: Option<NodeName>,
    pub priority: i32,
    /// The pods that must not come near it.
    pub anti_affinity: Vec<PodAffinityTerm>,
    /// Shared with the other pods of its template that need the same.
    pub needs: Arc<Needs>,
    /// What admission made of one of our pods. The world takes this, and keeps one for each template.
    pub admitted: Option<Box<AdmittedPod>>,
    pub stage: Stage,
    /// When we first saw it at this stage.
    pub since: Moment,
    pub first_seen: Moment,
    /// When we first saw it running.
    pub running_since: Option<Moment>,
    /// The longest that it was ready before its present stage.
    pub longest_ready: Duration,
    pub crashes: Crashes,
    /// Crashes before this are behind it.
    pub recovered: Moment,
    pub ending: Option<Ending>,
    /// When its last registration went, or else when we first saw it.
    pub withdrawn: Moment,
    /// When we first saw it leaving.
    pub deleting_since: Option<Moment>,
    /// It was deleted without a grace period, and only a finalizer holds it.
    pub forced: bool,
    /// What Kubernetes says is wrong with it.
    pub trouble: Option<String>,
    /// How one of its containers last failed.
    pub last_exit: Option<String>,
    /// Why it has failed, as Drover recorded it.
    pub failure: Option<String>,
    /// Drover has told its kubelet to end it, rather than delete it, so that its log stays.
    pub is_halted: bool,
    /// One of its containers runs, or has run.
    pub has_started: bool,
    pub running: Box<[String]>,
    /// If only these keep it from being ready, the containers of the checks that fail.
    pub failing_checks: Box<[String]>,
    pub address: Option<IpAddr>,
    pub host_address: Option<IpAddr>,
}

impl PodView {
    pub fn new(pod: Pod, now: Moment) -> Self {
        let view = Self::read(&pod, now);
        Self {
            admitted: view.instance.as_ref().map(|instance| Box::new(AdmittedPod::new(&pod, instance))),
            ..view
        }
    }

    pub fn assumed(pod: &Pod, now: Moment) -> Self {
        Self { stage: Stage::Assumed, ..Self::read(pod, now) }
    }

    fn read(pod: &Pod, now: Moment) -> Self {
        let (spec, status) = &(PodSpec::default(), PodStatus::default());
        let (spec, status) = (pod.spec.as_ref().unwrap_or(spec), pod.status.as_ref().unwrap_or(status));
        let meta = Meta::of(&pod.metadata);
        let owner = Owner::of(&pod.metadata);
        let annotation = |name| pod.metadata.annotations.as_ref()?.get(name);
        let record = owner.as_ref().and(annotation(labels::INSTANCE));
        let mut instance = record.and_then(|json| serde_json::from_str::<Instance>(json).ok());
        instance.iter_mut().for_each(|instance| instance.ports.shrink_to_fit());
        let bound = spec.node_name.as_deref().filter(|name| !name.is_empty());
        let node = bound.or_else(|| pinned_node(spec)).map(NodeName::from);
        let nominated = status.nominated_node_name.as_deref().filter(|_| node.is_none() && !meta.deleting);
        let restarts = instance.as_ref().and_then(|_| RestartView::of(pod, now));
        // A kubelet often restarts a container without ever reporting it as not ready.
        let is_restarting = restarts
            .as_ref()
            .and_then(RestartView::phase)
            .is_some_and(|phase| phase < RestartPhase::Starting);
        let stage = match stage(spec, status) {
            Stage::Ready if is_restarting => Stage::Unready,
            reported => reported,
        };
        let is_about_to_end = is_about_to_end(spec, status);
        let crashes_of = |container: &_| Crashes::of(container, restarts.as_ref());
        let running = containers(status)
            .filter(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()));
        let failure = owner.as_ref().and(annotation(labels::FAILURE)).cloned();
        let is_halted = failure.is_some() && spec.active_deadline_seconds == Some(HALTING_DEADLINE);
        let is_leaving = meta.deleting || is_halted;
        let labels = Labels::new(pod.metadata.labels.as_ref());
        let is_labelled =
            |spare: &Spare| instance.is_some() && labels.get(labels::SPARE) == Some(spare.label());
        Self {
            failure,
            is_halted,
            has_started: has_started(status),
            spare: [Spare::StandingIn, Spare::Yielding].into_iter().find(is_labelled),
            instance,
            marks: FileMarks::of(&pod.metadata),
            marked: now,
            is_asked_to_stop: annotation(labels::STOP).is_some_and(|value| value == "true"),
            trouble: owner.as_ref().and_then(|_| trouble(stage, status)),
            last_exit: owner.as_ref().and_then(|_| last_exit(status, crashes_of)),
            owner,
            labels,
            node,
            bound: bound.is_some(),
            nominated: nominated.map(NodeName::from),
            priority: spec.priority.unwrap_or_default(),
            anti_affinity: required_anti_affinity(spec).cloned().unwrap_or_default(),
            admitted: None,
            needs: Arc::new(Needs::of(spec)),
            stage,
            since: now,
            first_seen: now,
            running_since: matches!(stage, Stage::Unready | Stage::Ready).then_some(now),
            longest_ready: Duration::ZERO,
            crashes: Crashes::observe(
                containers(status).filter(|_| !is_leaving && !is_about_to_end),
                restarts.as_ref(),
                now,
            ),
            failing_checks: if stage == Stage::Unready && !is_restarting {
                failing_checks(spec, status)
            } else {
                Box::default()
            },
            restarts: restarts.map(Box::new),
            recovered: Moment::default(),
            ending: ending(stage, status).filter(|_| !is_leaving),
            withdrawn: now,
            deleting_since: is_leaving.then_some(now),
            forced: pod.metadata.deletion_grace_period_seconds == Some(0),
            running: running.map(|container| container.name.clone()).collect(),
            address: status.pod_ip.as_deref().and_then(|address| address.parse().ok()),
            host_address: status.host_ip.as_deref().and_then(|address| address.parse().ok()),
            meta,
        }
    }

    /// Whether it is to be replaced because its files have changed.
    pub fn is_stale(&self) -> bool {
        !self.marks.stale.is_empty() && self.instance.as_ref().is_some_and(|instance| instance.files)
    }

    pub fn restart_phase(&self) -> Option<RestartPhase> {
        self.restarts.as_ref()?.phase()
    }

    /// It is being deleted or halted, so how it ends says nothing of its workload.
    pub fn is_leaving(&self) -> bool {
        self.meta.deleting || self.is_halted
    }

    /// It is a spare that will stand in for nothing any more.
    pub fn is_spent_spare(&self) -> bool {
        self.spare.is_some_and(|spare| spare == Spare::Yielding || self.is_leaving() || self.has_ended())
    }

    /// It has failed and stopped, and only its log is still wanted. To its instance, it is gone.
    pub fn is_kept(&self) -> bool {
        self.is_halted && self.has_stopped()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Succeeded | Stage::Failed)
    }

    /// Its kubelet has reported that nothing of it runs. The phase alone does not say so: Kubernetes
    /// marks the pods of a deleted node Failed without asking anyone.
    pub fn has_stopped(&self) -> bool {
        self.has_ended() && self.running.is_empty() && self.trouble.as_deref() != Some(COLLECTED)
    }

    /// The Job in whose limit of runs at once it counts, by the name in its label.
    pub fn running_under(&self) -> Option<Key> {
        let name = self.labels.get(labels::PARENT).filter(|_| self.owner.is_some() && !self.has_ended())?;
        Some(self.meta.key.sibling(name))
    }

    /// The node whose room it takes.
    pub fn occupies(&self) -> Option<&NodeName> {
        self.node.as_ref().filter(|_| !self.has_ended())
    }
}

/// The one node that a pod's affinity allows, in the form that Drover and DaemonSets write.
fn pinned_node(spec: &PodSpec) -> Option<&str> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let terms = &affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms;
    let [term] = terms.as_slice() else { return None };
    let field = term
        .match_fields
        .iter()
        .flatten()
        .find(|field| field.key == NODE_NAME_FIELD && field.operator == "In")?;
    field.values.as_ref()?.first().map(String::as_str)
}

fn required_anti_affinity(spec: &PodSpec) -> Option<&Vec<PodAffinityTerm>> {
    spec.affinity
        .as_ref()?
        .pod_anti_affinity
        .as_ref()?
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}

impl Row for PodView {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        let place = self.node.clone().map(Link::Node).or(self.nominated.as_ref().map(|_| Link::Nominated));
        let mut links: Vec<_> = self.owner.clone().map(Link::Owner).into_iter().chain(place).collect();
        match (&self.owner, &self.instance) {
            (Some(owner), Some(instance)) => links.push(Link::Instance(owner.job.clone(), instance.index)),
            // A pod that has outlived its Job is known by its labels.
            _ => {
                let index = self.labels.get(labels::INDEX).and_then(|index| index.parse().ok());
                let job = self.labels.get(labels::JOB).map(|name| self.meta.key.sibling(name));
                links.extend(job.zip(index).map(|(job, index)| Link::Instance(job, index)));
            }
        }
        links.extend(self.running_under().map(Link::Parent));
        if self.stage == Stage::Assumed {
            links.push(Link::Assumed);
        }
        if self.spare.is_some() {
            links.push(Link::Spare);
        }
        if !self.anti_affinity.is_empty() {
            links.push(Link::Repelling);
        }
        links
    }

    fn inherit(&mut self, previous: &Self) {
        let now = self.first_seen;
        // The indexes hold this copy of the name.
        self.meta.key = previous.meta.key.clone();
        let was_ready = previous.stage == Stage::Ready;
        let lasted = if was_ready { now.since(previous.since) } else { Duration::ZERO };
        self.longest_ready = if self.stage == previous.stage {
            previous.longest_ready
        } else {
            previous.longest_ready.max(lasted)
        };
        self.recovered = if lasted >= RECOVERY { previous.since } else { previous.recovered };
        self.crashes = previous.crashes.followed_by(&self.crashes, now);
        (self.first_seen, self.withdrawn) = (previous.first_seen, previous.withdrawn);
        self.ending = previous.ending.or(self.ending);
        self.running_since = previous.running_since.or(self.running_since);
        if self.stage == previous.stage {
            self.since = previous.since;
        }
        if self.marks == previous.marks {
            self.marked = previous.marked;
        }
        if let (Some(restarts), Some(before)) = (&mut self.restarts, &previous.restarts)
            && (restarts.record.turns, restarts.phase()) == (before.record.turns, before.phase())
        {
            restarts.since = before.since;
        }
        self.deleting_since = previous.deleting_since.or(self.deleting_since);
    }
}
