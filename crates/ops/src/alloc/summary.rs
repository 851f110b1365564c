//! An allocation: a Job's pod, in Nomad's terms.

use std::fmt;

use drover_api::{NodePhase, labels};
use drover_core::{
    object::TemplateHash,
    time::Moment,
    world::{PodView, RestartView, Stage},
};
use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod},
    jiff::Timestamp,
};
use kube::ResourceExt;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alloc {
    /// The pod's name.
    pub name: String,
    pub namespace: String,
    /// `NOMAD_ALLOC_ID`.
    pub id: Option<String>,
    pub job: String,
    pub group: String,
    pub index: u16,
    pub attempt: u32,
    #[serde(skip)]
    pub template: TemplateHash,
    /// The Job's version that it runs. Only a view that has read the Job's versions knows this and `canary`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<bool>,
    /// It stands in for a pod whose node is unreachable.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub spare: bool,
    pub node: Option<String>,
    pub status: State,
    /// What is wrong with it.
    pub message: Option<String>,
    #[serde(skip)]
    pub last_crash: Option<Crash>,
    pub restarts: i32,
    pub created: Option<Timestamp>,
}

/// The end of a task's run that nobody asked for, and after which it was started again.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Crash {
    pub at: Timestamp,
    pub task: String,
    pub code: i32,
}

impl Crash {
    /// The status does not tell a crash from a restart in place, so a task that has had one of those is left out.
    fn of(container: &ContainerStatus, restarts: Option<&RestartView>) -> Option<Self> {
        let was_granted = restarts.is_some_and(|own| own.record.granted.contains_key(&container.name));
        let exit = container.last_state.as_ref()?.terminated.as_ref()?;
        let crash =
            Self { at: exit.finished_at.as_ref()?.0, task: container.name.clone(), code: exit.exit_code };
        (!was_granted && crash.code != 0).then_some(crash)
    }
}

/// In the order of how much there is to see in it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum State {
    Running,
    Unready,
    Pending,
    Stopping,
    Failed,
    Complete,
    /// Its node is Down, so its pod's status is only the last news.
    Lost,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Failed | Self::Complete)
    }
}

impl Alloc {
    /// It has ended badly, or it has not been stopped yet and is known to be failing.
    pub fn has_failed(&self) -> bool {
        self.status == State::Failed || (self.status == State::Unready && self.message.is_some())
    }

    /// `None` unless a Job owns the pod. A label does not make a pod Drover's.
    pub(crate) fn of(pod: &Pod) -> Option<Self> {
        let view = PodView::new(pod.clone(), Moment::default());
        let (owner, instance) = (view.owner?, view.instance?);
        let status = match view.stage {
            Stage::Succeeded => State::Complete,
            Stage::Failed => State::Failed,
            _ if view.meta.deleting => State::Stopping,
            Stage::Ready => State::Running,
            Stage::Unready => State::Unready,
            Stage::Assumed | Stage::Starting | Stage::Unschedulable => State::Pending,
        };
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let env = containers.flat_map(|container| container.env.iter().flatten());
        let statuses = pod
            .status
            .iter()
            .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses));
        Some(Self {
            name: pod.name_any(),
            namespace: pod.namespace().unwrap_or_default(),
            id: env
                .filter(|variable| variable.name == "NOMAD_ALLOC_ID")
                .find_map(|variable| variable.value.clone()),
            job: owner.job.name.to_string(),
            group: instance.group,
            index: instance.index,
            attempt: instance.attempt,
            template: instance.template,
            version: None,
            canary: None,
            spare: view.spare.is_some(),
            node: view.node.map(String::from),
            status,
            last_crash: statuses
                .clone()
                .flatten()
                .filter_map(|own| Crash::of(own, view.restarts.as_deref()))
                .max(),
            // Stopping a failed pod overwrites its containers' own account of the failure.
            message: pod
                .annotations()
                .get(labels::FAILURE)
                .cloned()
                .or(view.trouble)
                .or(view.last_exit)
                .filter(|_| !matches!(status, State::Running | State::Complete)),
            restarts: statuses
                .flatten()
                .map(|container| container.restart_count)
                .fold(0, i32::saturating_add),
            created: pod.creation_timestamp().map(|time| time.0),
        })
    }

    /// Takes the phase of its node into account.
    #[must_use]
    pub(crate) fn on(mut self, phase: Option<NodePhase>) -> Self {
        if let (Some(phase @ (NodePhase::Down | NodePhase::Suspect)), Some(node)) = (phase, &self.node)
            && !self.status.has_ended()
        {
            self.message = Some(format!("node {node} is {phase}"));
            if phase == NodePhase::Down {
                self.status = State::Lost;
            }
        }
        self
    }

    /// `NOMAD_ALLOC_NAME`, which all attempts of an instance share.
    pub fn instance(&self) -> String {
        format!("{}.{}[{}]", self.job, self.group, self.index)
    }

    pub(crate) fn order(&self) -> (String, String, String, u16, u32) {
        (self.namespace.clone(), self.job.clone(), self.group.clone(), self.index, self.attempt)
    }
}
