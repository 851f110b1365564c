//! What a planner can ask for. The writer carries these out and chooses nothing.

use std::collections::BTreeMap;

use drover_api::{
    Job, JobStatus, Node, NodeStatus, ServiceRegistration, ServiceRegistrationStatus, sidecar::Restarts,
};
use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    core::v1::{Pod, Service, ServiceAccount},
    discovery::v1::EndpointSlice,
};

use super::{Confirm, FileObject};
use crate::{
    object::{FileMarks, Key, Kind, Meta, Owner, Target, TemplateHash, Uid},
    world::Spare,
};

/// One write, and what must still be true when it is sent.
#[derive(Clone, Debug)]
pub struct Action {
    pub write: Write,
    pub confirm: Vec<Confirm>,
    /// What its pod's service account needs first.
    pub account: Option<Box<Account>>,
    pub lane: Lane,
    /// Events to publish once the write has succeeded.
    pub notes: Vec<Note>,
    /// The pod that a refusal of this action is about.
    pub attempt: Option<PodAttempt>,
    /// It only reports progress: no later step waits for it, so it can give way to those that make some.
    pub is_routine: bool,
    /// It could do harm beside another leader's writes, so it waits until no earlier term can still be running.
    pub is_exclusive: bool,
}

/// Every write is harmless when late or repeated: creates have deterministic names, and the rest carry
/// the UID and resourceVersion in their [`Meta`].
#[derive(Clone, Debug)]
pub enum Write {
    CreatePod(Box<Pod>),
    /// A create that stores nothing. The reply shows what admission makes of the pod.
    DryRunPod(Box<Pod>),
    DeletePod {
        pod: Meta,
        force: bool,
    },
    /// A deletion that PodDisruptionBudgets can refuse.
    EvictPod(Meta),
    /// Notes on a pod why it has failed, with the answer to its last failed probe, which only its Events have.
    /// To halt it is to have its kubelet end it and keep its log.
    RecordFailure {
        pod: Meta,
        cause: String,
        halt: bool,
    },
    CreateJob(Box<Job>),
    DeleteJob(Meta),
    CreateRevision(Box<ControllerRevision>),
    ReplaceRevision(Box<ControllerRevision>),
    DeleteRevision(Meta),
    SetJobStatus(Meta, Box<JobStatus>),
    CreateNode(Box<Node>),
    SetNodeStatus(Meta, Box<NodeStatus>),
    ClearForceDown(Meta),
    DeleteNode(Meta),
    CreateRegistration(Box<ServiceRegistration>),
    ReplaceRegistration(Box<ServiceRegistration>),
    SetHealth(Meta, ServiceRegistrationStatus),
    DeleteRegistration(Meta),
    CreateService(Box<Service>),
    ReplaceService(Box<Service>),
    DeleteService(Meta),
    CreateSlice(Box<EndpointSlice>),
    ReplaceSlice(Box<EndpointSlice>),
    DeleteSlice(Meta),
    CreateFile(Box<FileObject>),
    ReplaceFile(Box<FileObject>),
    DeleteFile(Kind, Meta),
    /// Gives an object back its labels, which we watch it by, provided that its owner has this UID.
    Relabel(Target, Uid, BTreeMap<String, String>),
    MarkPod(Meta, FileMarks),
    /// Changes a spare's label. With `None` it becomes an ordinary pod.
    MarkSpare(Meta, Option<Spare>),
    MarkRestarts(Meta, Restarts),
    /// Has the kubelet restart these containers.
    ResizePod(Meta, Vec<Resize>),
}

/// A container's new request for memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub container: String,
    pub is_init: bool,
    /// In bytes.
    pub memory: u64,
    /// It is the limit too.
    pub with_limit: bool,
}

/// Urgent writes have capacity of their own, so a failover never queues behind a large job.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Lane {
    Urgent,
    Bulk,
}

/// Which instance a pod is for, and which template it is made from.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PodAttempt {
    pub group: String,
    pub index: u16,
    pub template: TemplateHash,
}

/// What each step of stopping a pod depends on.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub confirm: Vec<Confirm>,
    pub attempt: Option<PodAttempt>,
}

impl Guard {
    pub fn protect(self, action: Action) -> Action {
        Action { attempt: self.attempt, ..action.confirming(self.confirm) }
    }
}

/// An Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub kind: Kind,
    pub about: Meta,
    pub severity: Severity,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Severity {
    Normal,
    Warning,
}

impl Note {
    pub fn normal(kind: Kind, about: &Meta, reason: &str, message: &str) -> Self {
        let (reason, message) = (reason.to_owned(), crate::condition::bounded(message));
        Self { kind, about: about.clone(), severity: Severity::Normal, reason, message }
    }

    pub fn warning(kind: Kind, about: &Meta, reason: &str, message: &str) -> Self {
        Self { severity: Severity::Warning, ..Self::normal(kind, about, reason, message) }
    }
}

#[derive(Clone, Debug)]
pub enum Account {
    /// It is created if it is missing, and the pod is refused if it is someone else's.
    Own(Box<ServiceAccount>),
    /// The pod names the account that has this Job's name, and is refused if that is the Job's.
    NotOf(Owner),
}

impl Action {
    pub fn new(lane: Lane, write: Write) -> Self {
        let is_exclusive = matches!(write, Write::DeletePod { force: true, .. });
        Self {
            write,
            confirm: Vec::new(),
            account: None,
            lane,
            notes: Vec::new(),
            attempt: None,
            is_routine: false,
            is_exclusive,
        }
    }

    pub fn confirming(mut self, confirm: impl IntoIterator<Item = Confirm>) -> Self {
        self.confirm.extend(confirm);
        self
    }

    pub fn noting(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }
}

impl Write {
    /// The object that is written.
    pub fn target(&self) -> Target {
        let (kind, key) = match self {
            Self::CreatePod(pod) | Self::DryRunPod(pod) => (Kind::Pod, Key::of(&pod.metadata)),
            Self::DeletePod { pod, .. } | Self::RecordFailure { pod, .. } => (Kind::Pod, pod.key.clone()),
            Self::CreateRevision(object) | Self::ReplaceRevision(object) => {
                (Kind::Revision, Key::of(&object.metadata))
            }
            Self::EvictPod(pod)
            | Self::MarkPod(pod, _)
            | Self::MarkSpare(pod, _)
            | Self::MarkRestarts(pod, _)
            | Self::ResizePod(pod, _) => (Kind::Pod, pod.key.clone()),
            Self::CreateService(object) | Self::ReplaceService(object) => {
                (Kind::Service, Key::of(&object.metadata))
            }
            Self::DeleteService(meta) => (Kind::Service, meta.key.clone()),
            Self::CreateSlice(object) | Self::ReplaceSlice(object) => {
                (Kind::Slice, Key::of(&object.metadata))
            }
            Self::DeleteSlice(meta) => (Kind::Slice, meta.key.clone()),
            Self::CreateFile(object) | Self::ReplaceFile(object) => (object.kind, Key::of(&object.metadata)),
            Self::DeleteFile(kind, meta) => (*kind, meta.key.clone()),
            Self::Relabel(target, ..) => return target.clone(),
            Self::CreateJob(job) => (Kind::Job, Key::of(&job.metadata)),
            Self::DeleteJob(meta) => (Kind::Job, meta.key.clone()),
            Self::DeleteRevision(meta) => (Kind::Revision, meta.key.clone()),
            Self::SetJobStatus(meta, _) => (Kind::Job, meta.key.clone()),
            Self::CreateNode(node) => (Kind::Node, Key::of(&node.metadata)),
            Self::SetNodeStatus(meta, _) | Self::ClearForceDown(meta) | Self::DeleteNode(meta) => {
                (Kind::Node, meta.key.clone())
            }
            Self::CreateRegistration(object) | Self::ReplaceRegistration(object) => {
                (Kind::Registration, Key::of(&object.metadata))
            }
            Self::SetHealth(meta, _) | Self::DeleteRegistration(meta) => {
                (Kind::Registration, meta.key.clone())
            }
        };
        Target { kind, key }
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::DryRunPod(_) => "dry-run",
            Self::CreatePod(_)
            | Self::CreateJob(_)
            | Self::CreateRevision(_)
            | Self::CreateNode(_)
            | Self::CreateRegistration(_)
            | Self::CreateService(_)
            | Self::CreateSlice(_)
            | Self::CreateFile(_) => "create",
            Self::ReplaceRevision(_)
            | Self::ClearForceDown(_)
            | Self::ReplaceRegistration(_)
            | Self::ReplaceService(_)
            | Self::ReplaceSlice(_)
            | Self::ReplaceFile(_)
            | Self::Relabel(..)
            | Self::RecordFailure { .. }
            | Self::MarkPod(..)
            | Self::MarkSpare(..)
            | Self::MarkRestarts(..)
            | Self::ResizePod(..) => "update",
            Self::SetJobStatus(..) | Self::SetNodeStatus(..) | Self::SetHealth(..) => "status",
            Self::DeletePod { .. }
            | Self::EvictPod(_)
            | Self::DeleteJob(_)
            | Self::DeleteRevision(_)
            | Self::DeleteNode(_)
            | Self::DeleteRegistration(_)
            | Self::DeleteService(_)
            | Self::DeleteSlice(_)
            | Self::DeleteFile(..) => "delete",
        }
    }
}
