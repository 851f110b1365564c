//! What must be true of a cluster that Drover runs. The simulation and the live scenarios share these
//! checks. They read plain API objects and use none of the planner's code, so they cannot share its bugs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drover_api::{Group, GroupStatus, Health, Job, Node, NodePhase, ServiceRegistration, labels};
use k8s_openapi::{
    api::{
        core::v1::{self as core, Pod, Service},
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube_core::ResourceExt;

/// Tests put this label on objects that Drover must leave alone.
pub const FOREIGN: &str = "test.drover.dev/foreign";

/// The cluster at one moment: what the API server stores, and what is really so.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub jobs: Vec<Arc<Job>>,
    pub nodes: Vec<Arc<Node>>,
    /// The Kubernetes nodes.
    pub machines: Vec<Arc<core::Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub registrations: Vec<Arc<ServiceRegistration>>,
    pub services: Vec<Arc<Service>>,
    pub slices: Vec<Arc<EndpointSlice>>,
    /// The node and the name of every pod that has a running container.
    pub running: Vec<(String, String)>,
}

pub type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+));
        }
    };
}

mod data;
mod jobs;
pub mod rollouts;
mod services;

/// What holds across any change, whatever faults are under way.
pub fn always(before: &Snapshot, after: &Snapshot) -> Verdict {
    nothing_recorded_is_forgotten(before, after)?;
    foreign_objects_are_untouched(before, after)?;
    no_attempt_has_two_pods(after)?;
    jobs::a_key_is_dispatched_once(after)?;
    data::instances_stay_with_their_data(before, after)?;
    data::no_directory_has_two_writers(after)?;
    at_most_one_runs_on_one_node(after)
}

/// What holds when only the control plane is in trouble: nothing happens to the work.
pub fn undisturbed(before: &Snapshot, after: &Snapshot) -> Verdict {
    for node in after.nodes.iter().filter(|node| phase(node) == Some(NodePhase::Down)) {
        require!(before.is_down(&node.name_any()), "node {} went Down", node.name_any());
    }
    let pods = |it: &Snapshot| staying(it.pods.iter().map(|pod| &pod.metadata));
    require!(pods(before) == pods(after), "pods changed from {:?} to {:?}", pods(before), pods(after));
    let passing =
        |it: &Snapshot| staying(it.registrations.iter().filter(|it| is_passing(it)).map(|it| &it.metadata));
    require!(
        passing(before) == passing(after),
        "registrations changed from {:?} to {:?}",
        passing(before),
        passing(after)
    );
    Ok(())
}

/// What holds once faults have stopped and Drover has had time to act.
pub fn settled(now: &Snapshot) -> Verdict {
    for job in &now.jobs {
        jobs::runs_what_is_wanted(now, job).map_err(|error| format!("job {}: {error}", job.name_any()))?;
    }
    for pod in now.pods.iter().filter(|pod| now.is_live(pod) && owner(&pod.metadata).is_some()) {
        require!(now.job_of(&pod.metadata).is_some(), "pod {} outlives its Job", pod.name_any());
    }
    few_failed_pods_are_kept(now)?;
    data::every_writer_has_a_home(now)?;
    host_ports_are_exclusive(now)?;
    catalog_equals_what_runs(now)?;
    services::follow_the_catalog(now)
}

impl Snapshot {
    pub fn is_down(&self, node: &str) -> bool {
        self.nodes
            .iter()
            .any(|it| it.metadata.name.as_deref() == Some(node) && phase(it) == Some(NodePhase::Down))
    }

    /// Not ended, not leaving, and not on a Down node.
    pub fn is_live(&self, pod: &Pod) -> bool {
        let ended = matches!(pod_phase(pod), "Succeeded" | "Failed");
        !ended && !is_leaving(pod) && !self.is_down(node_of(pod))
    }

    fn pods_of<'a>(&'a self, job: &'a Job, group: &'a Group) -> impl Iterator<Item = &'a Pod> + Clone {
        self.pods.iter().map(Arc::as_ref).filter(move |pod| {
            owner(&pod.metadata).map(|owner| &owner.uid) == job.metadata.uid.as_ref()
                && label(pod, labels::GROUP) == group.name
        })
    }

    fn groups(&self) -> impl Iterator<Item = (&Job, &Group)> {
        self.jobs.iter().flat_map(|job| job.spec.groups.iter().map(move |group| (job.as_ref(), group)))
    }

    fn job_of(&self, metadata: &ObjectMeta) -> Option<&Job> {
        let uid = &owner(metadata)?.uid;
        self.jobs.iter().map(Arc::as_ref).find(|job| job.metadata.uid.as_ref() == Some(uid))
    }

    fn group_of(&self, pod: &Pod) -> Option<&Group> {
        self.job_of(&pod.metadata)?.spec.groups.iter().find(|group| group.name == label(pod, labels::GROUP))
    }
}

pub fn phase(node: &Node) -> Option<NodePhase> {
    node.status.as_ref()?.phase
}

pub fn node_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

pub fn is_ready(pod: &Pod) -> bool {
    let conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let holds = |type_: &str| conditions.clone().any(|it| it.type_ == type_ && it.status == "True");
    let mut gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    pod_phase(pod) == "Running" && holds("ContainersReady") && gates.all(|gate| holds(&gate.condition_type))
}

/// Drover has had the kubelet end it, to keep its log.
pub fn is_halted(pod: &Pod) -> bool {
    pod.annotations().contains_key(labels::FAILURE)
        && pod.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds.is_some())
}

/// It was halted, and has ended.
pub fn is_kept(pod: &Pod) -> bool {
    is_halted(pod) && matches!(pod_phase(pod), "Succeeded" | "Failed")
}

fn is_leaving(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some() || is_halted(pod)
}

fn status_of<'a>(job: &'a Job, group: &Group) -> Option<&'a GroupStatus> {
    job.status.as_ref()?.groups.iter().find(|status| status.name == group.name)
}

pub fn is_passing(registration: &ServiceRegistration) -> bool {
    registration.status.as_ref().and_then(|status| status.health) == Some(Health::Passing)
}

fn pod_phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

fn label<'a>(pod: &'a Pod, key: &str) -> &'a str {
    pod.labels().get(key).map_or("", String::as_str)
}

fn owner(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|it| it.api_version.starts_with("drover.dev/"))
}

fn staying<'a>(all: impl Iterator<Item = &'a ObjectMeta>) -> BTreeSet<(String, String)> {
    let identity =
        |it: &ObjectMeta| (it.name.clone().unwrap_or_default(), it.uid.clone().unwrap_or_default());
    all.filter(|it| it.deletion_timestamp.is_none()).map(identity).collect()
}

fn nothing_recorded_is_forgotten(before: &Snapshot, after: &Snapshot) -> Verdict {
    for old in &before.jobs {
        let Some(new) =
            after.jobs.iter().find(|new| new.metadata.uid == old.metadata.uid && !Arc::ptr_eq(old, new))
        else {
            continue;
        };
        for old in old.status.iter().flat_map(|status| &status.groups) {
            let mut groups = new.status.iter().flat_map(|status| &status.groups);
            let Some(new) = groups.find(|new| new.name == old.name) else { continue };
            jobs::finished_work_stays_finished(old, new)?;
            for (index, next) in
                old.attempts.iter().flat_map(|it| it.instances.iter().map(|index| (index, it.next)))
            {
                let kept = new.attempts.iter().any(|it| it.instances.contains(index) && it.next >= next);
                require!(kept, "the attempts of {}[{index}] went down from {next}", old.name);
            }
        }
    }
    Ok(())
}

fn foreign_objects_are_untouched(before: &Snapshot, after: &Snapshot) -> Verdict {
    fn foreign(it: &Snapshot) -> impl Iterator<Item = &ObjectMeta> {
        let all = it.pods.iter().map(|it| &it.metadata).chain(it.registrations.iter().map(|it| &it.metadata));
        let all = all
            .chain(it.services.iter().map(|it| &it.metadata))
            .chain(it.slices.iter().map(|it| &it.metadata));
        all.filter(|it| it.labels.as_ref().is_some_and(|labels| labels.contains_key(FOREIGN)))
    }
    for old in foreign(before) {
        let same = |new: &ObjectMeta| {
            new.uid == old.uid && new.generation == old.generation && new.deletion_timestamp.is_none()
        };
        require!(foreign(after).any(same), "the foreign object {:?} was changed or deleted", old.name);
    }
    Ok(())
}

fn no_attempt_has_two_pods(now: &Snapshot) -> Verdict {
    let mut seen = BTreeMap::new();
    for pod in &now.pods {
        let (Some(owner), Some(record)) =
            (owner(&pod.metadata), pod.annotations().get("drover.dev/instance"))
        else {
            continue;
        };
        // The record starts with the group, the index and the attempt.
        let attempt = record.split(",\"template\"").next();
        let other = seen.insert((&owner.uid, attempt), &pod.metadata.name);
        require!(other.is_none(), "pods {other:?} and {} are the same attempt", pod.name_any());
    }
    Ok(())
}

fn at_most_one_runs_on_one_node(now: &Snapshot) -> Verdict {
    for job in &now.jobs {
        for group in job.spec.groups.iter().filter(|group| group.disconnect.replace == Some(false)) {
            // By name, since a pod may run on after its object is gone.
            let prefix = format!("{}-{}-", job.name_any(), group.name);
            let mut homes = BTreeMap::new();
            for (node, name) in &now.running {
                let Some((index, _)) = name.strip_prefix(&prefix).and_then(|rest| rest.split_once('-'))
                else {
                    continue;
                };
                let other = homes.insert(index, node).filter(|other| *other != node);
                require!(other.is_none(), "{prefix}{index} runs on both {node} and {other:?}");
            }
        }
    }
    Ok(())
}

fn few_failed_pods_are_kept(now: &Snapshot) -> Verdict {
    for (job, group) in now.groups().filter(|(job, _)| !job.spec.type_.is_batch()) {
        let kept = now.pods_of(job, group).filter(|pod| is_kept(pod)).count();
        require!(kept <= 3, "job {} keeps {kept} failed pods of {}", job.name_any(), group.name);
    }
    Ok(())
}

fn host_ports_are_exclusive(now: &Snapshot) -> Verdict {
    let mut taken = BTreeMap::new();
    for pod in now.pods.iter().filter(|pod| now.is_live(pod) && !node_of(pod).is_empty()) {
        let ports =
            pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.ports.iter().flatten());
        for (number, protocol) in
            ports.filter_map(|port| Some((port.host_port?, port.protocol.as_deref().unwrap_or("TCP"))))
        {
            let other = taken.insert((node_of(pod), number, protocol), pod.name_any());
            require!(other.is_none(), "{other:?} and {} share host port {number}", pod.name_any());
        }
    }
    Ok(())
}

fn catalog_equals_what_runs(now: &Snapshot) -> Verdict {
    let mut expected = BTreeSet::new();
    for pod in now.pods.iter().filter(|pod| now.is_live(pod) && pod_phase(pod) == "Running") {
        let statuses =
            pod.status.iter().flat_map(|it| it.container_statuses.iter().chain(&it.init_container_statuses));
        let running =
            statuses.flatten().filter(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()));
        for service in now.group_of(pod).iter().flat_map(|group| &group.services) {
            if service.container.as_ref().is_none_or(|name| running.clone().any(|it| it.name == *name)) {
                expected.insert((service.name.clone(), pod.name_any(), pod.uid(), is_ready(pod)));
            }
        }
        let truly = now.running.iter().any(|(node, name)| node == node_of(pod) && *name == pod.name_any());
        require!(
            truly || !is_ready(pod) || owner(&pod.metadata).is_none(),
            "{} is said to be ready, and does not run",
            pod.name_any()
        );
    }
    let mut actual = BTreeSet::new();
    for it in now.registrations.iter().filter(|it| owner(&it.metadata).is_some()) {
        let pod = it.spec.pod_ref.clone().ok_or_else(|| format!("{} names no pod", it.name_any()))?;
        require!(
            actual.insert((it.spec.service.clone(), pod.name, pod.uid, is_passing(it))),
            "{} is a duplicate",
            it.name_any()
        );
    }
    require!(
        expected == actual,
        "the catalog lacks {:?} and wrongly has {:?}",
        &expected - &actual,
        &actual - &expected
    );
    Ok(())
}
