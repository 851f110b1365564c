//! What the fleet keeps of each object: enough to answer for it, and far less than the API server sends.

use std::{collections::BTreeMap, sync::Arc};

use drover_api::{Job, JobSpec, Node, labels, quantity::Amount, sidecar};
use drover_core::{
    object::{CPU, Key, Kind, MEMORY, Machine, Meta, Needs, Owner, Resources, Version},
    spec::{ParsedSpec, file::containers},
    time::Moment,
    world::{RestartPhase, RestartView},
};
use drover_jobspec::NomadJob;
use k8s_openapi::{
    api::{
        apps::v1::ControllerRevision,
        core::v1::{self as core, Container, Pod},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use kube::ResourceExt;
use serde::Deserialize;

use crate::{
    alloc::{Alloc, Detail, Task},
    job::{LAST_APPLIED, Submission},
};

/// An object as a watch has sent it.
pub struct Record {
    pub meta: Meta,
    /// `None` for what is of no interest, or cannot be read.
    pub(super) content: Option<Content>,
}

pub(super) enum Content {
    Job(Box<Job>),
    Revision(Owner, RevisionRecord),
    Alloc(Box<AllocRecord>),
    /// A pod that is no Job's, and takes room on this node.
    Foreign(String, Room),
    Node(Box<Node>),
    Machine(Box<Machine>),
}

/// What a node offers, or what pods take of that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room {
    pub cpu: Amount,
    pub memory: Amount,
}

impl Room {
    pub fn of(resources: &Resources) -> Self {
        Self { cpu: resources.get(CPU), memory: resources.get(MEMORY) }
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { cpu: self.cpu.plus(other.cpu), memory: self.memory.plus(other.memory) };
    }

    fn taken_by(pod: &Pod) -> Self {
        pod.spec.as_ref().map(|spec| Self::of(&Needs::of(spec).resources)).unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct JobRecord {
    pub key: Key,
    pub job: Job,
    /// The job that it was submitted as, without its groups.
    pub outline: Option<Arc<NomadJob>>,
    /// When we last saw its spec or its status move, and when its counts were last better than before.
    pub moved: Moment,
    pub progressed: Moment,
    /// Whether all has run as this generation of its spec asks, at some time.
    pub has_settled: bool,
}

#[derive(Debug)]
pub struct RevisionRecord {
    pub name: String,
    pub number: i64,
    pub created: Option<Timestamp>,
    pub parsed: Arc<ParsedSpec>,
}

#[derive(Clone, Debug)]
pub struct AllocRecord {
    pub owner: Owner,
    pub detail: Detail,
    /// What Nomad calls its group, and each of its containers.
    pub group_name: String,
    pub task_names: BTreeMap<String, String>,
    pub room: Room,
    pub is_asked_to_stop: bool,
    pub restart_phase: Option<RestartPhase>,
    /// When its pod was deleted. It is remembered for a while, since Nomad's clients wait to see it end.
    pub gone: Option<Moment>,
}

impl Record {
    pub fn decode(kind: Kind, json: &str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Named {
            metadata: ObjectMeta,
        }
        fn read<'a, T: Deserialize<'a> + kube::Resource>(
            json: &'a str,
            keep: impl FnOnce(T) -> Option<Content>,
        ) -> Result<Record, serde_json::Error> {
            match serde_json::from_str::<T>(json) {
                Ok(object) => Ok(Record { meta: Meta::of(object.meta()), content: keep(object) }),
                Err(_) => Ok(Record {
                    meta: Meta::of(&serde_json::from_str::<Named>(json)?.metadata),
                    content: None,
                }),
            }
        }
        match kind {
            Kind::Job => read(json, |mut job: Job| {
                job.metadata.managed_fields = None;
                job.annotations_mut().remove(LAST_APPLIED);
                Some(Content::Job(Box::new(job)))
            }),
            Kind::Revision => read(json, revision),
            Kind::Pod => read(json, pod),
            Kind::Node => read(json, |mut node: Node| {
                node.metadata.managed_fields = None;
                Some(Content::Node(Box::new(node)))
            }),
            _ => read(json, |machine: core::Node| Some(Content::Machine(Box::new(Machine::new(machine))))),
        }
    }

    pub fn version(&self) -> Version {
        self.meta.version
    }
}

fn pod(pod: Pod) -> Option<Content> {
    if let Some((alloc, owner)) = Alloc::of(&pod).zip(Owner::of(&pod.metadata)) {
        return Some(Content::Alloc(Box::new(AllocRecord::of(alloc, owner, pod))));
    }
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let node =
        pod.spec.as_ref()?.node_name.clone().filter(|_| !matches!(phase, Some("Succeeded" | "Failed")))?;
    Some(Content::Foreign(node, Room::taken_by(&pod)))
}

fn revision(revision: ControllerRevision) -> Option<Content> {
    let spec = JobSpec::deserialize(&revision.data.as_ref()?.0).ok()?;
    let record = RevisionRecord {
        name: revision.name_any(),
        number: revision.revision,
        created: revision.creation_timestamp().map(|time| time.0),
        parsed: Arc::new(ParsedSpec::new(spec).ok()?),
    };
    Some(Content::Revision(Owner::of(&revision.metadata)?, record))
}

impl JobRecord {
    pub fn submission(&self) -> Option<Submission> {
        Submission::of(&self.job)
    }

    /// The periodic or parameterized Job that this is a run of.
    pub fn parent(&self) -> Option<Key> {
        let dispatched = self.job.spec.dispatch.as_ref().map(|dispatch| self.key.sibling(&dispatch.job));
        dispatched.or_else(|| Some(self.key.sibling(self.job.labels().get(labels::PARENT)?)))
    }
}

impl AllocRecord {
    fn of(alloc: Alloc, owner: Owner, pod: Pod) -> Self {
        let all = || pod.spec.iter().flat_map(containers);
        let task_name = |container: &Container| (container.name.clone(), task_name(container).to_owned());
        let group_name =
            all().find_map(|own| variable(own, "NOMAD_GROUP_NAME")).unwrap_or(&alloc.group).to_owned();
        let task_names = all().map(task_name).collect();
        Self {
            owner,
            group_name,
            task_names,
            room: Room::taken_by(&pod),
            is_asked_to_stop: pod.annotations().contains_key(labels::STOP),
            restart_phase: RestartView::of(&pod, Moment::default()).and_then(|view| view.phase()),
            gone: None,
            detail: Detail::without_usage(alloc, pod),
        }
    }

    /// The node on which it takes room.
    pub fn occupies(&self) -> Option<&str> {
        self.detail
            .alloc
            .node
            .as_deref()
            .filter(|_| self.gone.is_none() && !self.detail.alloc.status.has_ended())
    }

    /// Without Drover's own containers.
    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.detail.tasks.iter().filter(|task| !sidecar::is_own_container(&task.name))
    }

    pub fn id(&self) -> &str {
        self.detail.alloc.id.as_deref().unwrap_or_default()
    }
}

/// An imported container states the names that Kubernetes cannot spell.
fn variable<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    container.env.iter().flatten().find(|variable| variable.name == name)?.value.as_deref()
}

pub fn task_name(container: &Container) -> &str {
    variable(container, "NOMAD_TASK_NAME").unwrap_or(&container.name)
}

pub fn group_name(group: &drover_api::Group) -> &str {
    group
        .template
        .spec
        .containers
        .iter()
        .find_map(|own| variable(own, "NOMAD_GROUP_NAME"))
        .unwrap_or(&group.name)
}
