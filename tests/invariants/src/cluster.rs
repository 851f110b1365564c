//! The cluster with indexes, kept current one change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use drover_api::{Group, Job, Node, NodePhase, ServiceRegistration, labels};
use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    core::v1::{self as core, Pod, Service},
    discovery::v1::EndpointSlice,
};
use kube_core::ResourceExt;
use serde::Deserialize;

use crate::{
    Object, Snapshot,
    objects::{
        has_ended, is_leaving, is_ready, is_spare, is_steady, label, name, node_of, owner, phase,
        pinned_node, readiness, uid,
    },
    room::Demand,
};

/// Nodes of both kinds are keyed by name, and all else by UID.
#[derive(Debug, Default)]
pub struct Cluster {
    pub(crate) jobs: BTreeMap<String, Arc<Job>>,
    pub(crate) revisions: BTreeMap<String, Arc<ControllerRevision>>,
    pub(crate) nodes: BTreeMap<String, Arc<Node>>,
    pub(crate) machines: BTreeMap<String, Arc<core::Node>>,
    pub(crate) pods: BTreeMap<String, PodInfo>,
    pub(crate) registrations: BTreeMap<String, Arc<ServiceRegistration>>,
    pub(crate) services: BTreeMap<String, Arc<Service>>,
    pub(crate) slices: BTreeMap<String, Arc<EndpointSlice>>,
    /// The name and the node of every pod that has a running container.
    pub(crate) running: BTreeSet<(String, String)>,
}

/// A pod, and what the checks would otherwise read off it again and again.
#[derive(Debug)]
pub struct PodInfo {
    pub pod: Arc<Pod>,
    /// The UID of its Job. It is empty for a pod that is not Drover's.
    pub job: String,
    pub group: String,
    pub index: String,
    pub record: Record,
    pub demand: Demand,
    pub created: Duration,
    pub ready_since: Option<Duration>,
    /// When it stopped being a spare.
    pub kept: Option<Duration>,
    pub has_ended: bool,
    pub is_leaving: bool,
}

/// What a pod's annotation says of it.
#[derive(Debug, Default, Deserialize)]
pub struct Record {
    pub attempt: u32,
    pub template: String,
}

impl PodInfo {
    pub fn new(pod: Arc<Pod>, now: Duration) -> Self {
        let record = pod.annotations().get(labels::INSTANCE);
        Self {
            job: owner(&pod.metadata).map(|owner| owner.uid.clone()).unwrap_or_default(),
            group: label(&pod, labels::GROUP).to_owned(),
            index: label(&pod, labels::INDEX).to_owned(),
            record: record.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            demand: pod.spec.as_ref().map(Demand::of).unwrap_or_default(),
            created: now,
            ready_since: is_ready(&pod).then_some(now),
            kept: None,
            has_ended: has_ended(&pod),
            is_leaving: is_leaving(&pod),
            pod,
        }
    }

    /// Returns the pod as it was.
    fn update(&mut self, pod: Arc<Pod>, now: Duration) -> Arc<Pod> {
        if owner(&pod.metadata).is_none() {
            self.job.clear();
        }
        self.ready_since = is_ready(&pod).then(|| self.ready_since.unwrap_or(now));
        if is_spare(&self.pod) && !is_spare(&pod) {
            self.kept = Some(now);
        }
        self.has_ended = has_ended(&pod);
        self.is_leaving = is_leaving(&pod);
        std::mem::replace(&mut self.pod, pod)
    }

    pub fn name(&self) -> &str {
        name(&self.pod.metadata)
    }

    pub fn uid(&self) -> &str {
        uid(&self.pod.metadata)
    }

    /// The node that it is bound or pinned to, or nothing.
    pub fn node(&self) -> &str {
        match node_of(&self.pod) {
            "" => pinned_node(&self.pod).unwrap_or_default(),
            bound => bound,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    /// Its index, or for a System or SysBatch Job its node.
    pub fn instance(&self, job: &Job) -> &str {
        if job.spec.type_.is_per_node() { self.node() } else { &self.index }
    }
}

impl Cluster {
    pub fn of(snapshot: &Snapshot) -> Self {
        let mut cluster = Self::default();
        let others = snapshot.other_pods.iter().cloned().map(Object::Pod);
        for object in snapshot.objects().into_iter().chain(others) {
            cluster.put(object, Duration::ZERO);
        }
        cluster.set_running(snapshot);
        cluster
    }

    pub(crate) fn set_running(&mut self, snapshot: &Snapshot) {
        self.running = snapshot.running.iter().map(|(node, pod)| (pod.clone(), node.clone())).collect();
    }

    /// Returns the object as it was.
    pub(crate) fn put(&mut self, object: Object, now: Duration) -> Option<Object> {
        let key = key_of(&object).to_owned();
        match object {
            Object::Job(job) => self.jobs.insert(key, job).map(Object::Job),
            Object::Revision(revision) => self.revisions.insert(key, revision).map(Object::Revision),
            Object::Node(node) => self.nodes.insert(key, node).map(Object::Node),
            Object::Machine(machine) => self.machines.insert(key, machine).map(Object::Machine),
            Object::Pod(pod) => match self.pods.get_mut(&key) {
                Some(known) => Some(Object::Pod(known.update(pod, now))),
                None => {
                    self.pods.insert(key, PodInfo::new(pod, now));
                    None
                }
            },
            Object::Registration(new) => self.registrations.insert(key, new).map(Object::Registration),
            Object::Service(service) => self.services.insert(key, service).map(Object::Service),
            Object::Slice(slice) => self.slices.insert(key, slice).map(Object::Slice),
        }
    }

    /// Returns the object as it was.
    pub(crate) fn remove(&mut self, object: &Object) -> Option<Object> {
        let key = key_of(object);
        match object {
            Object::Job(_) => self.jobs.remove(key).map(Object::Job),
            Object::Revision(_) => self.revisions.remove(key).map(Object::Revision),
            Object::Node(_) => self.nodes.remove(key).map(Object::Node),
            Object::Machine(_) => self.machines.remove(key).map(Object::Machine),
            Object::Pod(_) => self.pods.remove(key).map(|info| Object::Pod(info.pod)),
            Object::Registration(_) => self.registrations.remove(key).map(Object::Registration),
            Object::Service(_) => self.services.remove(key).map(Object::Service),
            Object::Slice(_) => self.slices.remove(key).map(Object::Slice),
        }
    }

    pub(crate) fn is_down(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| phase(node) == Some(NodePhase::Down))
    }

    /// The node is Ready to both Drover and Kubernetes, and not settling.
    pub(crate) fn is_steady(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| is_steady(node))
            && self.machines.get(node).is_some_and(|machine| readiness(machine) == Some("True"))
    }

    /// The node takes new work.
    pub(crate) fn is_open(&self, node: &str) -> bool {
        let is_eligible =
            |node: &Arc<Node>| node.spec.eligible && node.spec.drain.is_none() && !node.spec.force_down;
        let is_cordoned = self.machines.get(node).and_then(|machine| machine.spec.as_ref()?.unschedulable);
        self.is_steady(node) && self.nodes.get(node).is_some_and(is_eligible) && is_cordoned != Some(true)
    }

    pub(crate) fn drain(&self, node: &str) -> Option<&drover_api::Drain> {
        self.nodes.get(node)?.spec.drain.as_ref()
    }

    /// Not ended, not leaving, and not on a Down node.
    pub(crate) fn is_live(&self, pod: &PodInfo) -> bool {
        !pod.has_ended && !pod.is_leaving && !self.is_down(pod.node())
    }

    pub(crate) fn pods_of(&self, job: &Job) -> Vec<&PodInfo> {
        let job = uid(&job.metadata);
        self.pods.values().filter(|pod| pod.job == job).collect()
    }

    /// The pods that take room on the node.
    pub(crate) fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a PodInfo> {
        self.pods.values().filter(move |pod| !pod.has_ended && pod.node() == node)
    }

    pub(crate) fn group_of(&self, pod: &PodInfo) -> Option<&Group> {
        self.jobs.get(&pod.job)?.spec.groups.iter().find(|group| group.name == pod.group)
    }

    /// The index and the node of each running pod of the group. They go by name, since a pod may run on after
    /// its object, or its Job, is gone.
    pub(crate) fn running_instances(&self, job: &Job, group: &Group) -> Vec<(&str, &str)> {
        let prefix = format!("{}-{}-", name(&job.metadata), group.name);
        let mut instances = Vec::new();
        for (pod, node) in self.running.range((prefix.clone(), String::new())..) {
            let Some(rest) = pod.strip_prefix(&prefix) else { break };
            if let Some((index, _)) = rest.split_once('-') {
                instances.push((index, node.as_str()));
            }
        }
        instances
    }
}

fn key_of(object: &Object) -> &str {
    match object {
        Object::Node(_) | Object::Machine(_) => name(object.metadata()),
        _ => uid(object.metadata()),
    }
}
