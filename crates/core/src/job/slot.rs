//! The pods of one instance, sorted by attempt and by what can be expected of them.

use std::time::Duration;

use drover_api::NodePhase;

use super::retry::Retry;
use crate::{
    object::{Instance, NodeName, TemplateHash},
    spec::TaskGroup,
    time::Now,
    world::{NodeView, PodView, Stage, World},
};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    /// Running or about to, on a node that is not Down.
    Live,
    /// It would be live, but its node is Down.
    Lost,
    Ended,
    /// It is being deleted, or halted.
    Leaving,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub pod: &'a PodView,
    pub instance: &'a Instance,
    pub node: Option<&'a NodeView>,
    pub standing: Standing,
    /// It must leave its node, which is draining or no longer meets the constraints.
    pub displaced: bool,
    /// It is from before its group's restart request.
    pub must_restart: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(world: &'a World, pod: &'a PodView, instance: &'a Instance) -> Self {
        let node = pod.node.as_ref().and_then(|name| world.node(name));
        let standing = if pod.is_leaving() {
            Standing::Leaving
        } else if pod.has_ended() {
            Standing::Ended
        } else if node.is_some_and(NodeView::is_down) {
            Standing::Lost
        } else {
            Standing::Live
        };
        Self { pod, instance, node, standing, displaced: false, must_restart: false }
    }

    pub fn number(&self) -> u32 {
        self.instance.attempt
    }

    pub fn runs(&self, template: &TemplateHash) -> bool {
        self.instance.template == *template
    }

    pub fn is_ready(&self) -> bool {
        self.pod.stage == Stage::Ready
    }

    /// It is to be replaced by a pod of the same template: its files have changed, or a person has asked.
    pub fn is_stale(&self) -> bool {
        self.pod.is_stale() || self.must_restart
    }

    pub fn is_on_down_node(&self) -> bool {
        self.node.is_some_and(NodeView::is_down)
    }

    /// Its node is silent or says that it is not ready, so the pod's own status may be out of date.
    pub fn is_on_unwell_node(&self) -> bool {
        self.node.is_some_and(|node| node.status.phase != Some(NodePhase::Ready))
    }

    pub fn is_on_draining_node(&self) -> bool {
        self.node.is_some_and(|node| node.drain().is_some())
    }

    /// Its node has just come back, and a rebooted kubelet renews its lease before it corrects its pods.
    pub fn is_unproven(&self) -> bool {
        self.node.is_some_and(|node| node.status.settling)
    }

    /// By the pod's own status.
    pub fn has_been_ready(&self, for_at_least: Duration, now: &Now) -> bool {
        self.is_ready() && now.poll_deadline(self.pod.since + for_at_least)
    }

    /// It has been ready for so long, and its node bears that out.
    pub fn is_healthy(&self, for_at_least: Duration, now: &Now) -> bool {
        !self.is_on_unwell_node() && self.has_been_ready(for_at_least, now)
    }

    /// Why it does not work, as far as its status and Drover's record of it tell.
    pub fn cause_of_failure(&self) -> &'a str {
        let pod = self.pod;
        match pod.failure.as_deref().or(pod.last_exit.as_deref()).or(pod.trouble.as_deref()) {
            Some(cause) => cause,
            None if pod.has_ended() => "it ended",
            None if self.is_on_unwell_node() => "its node is not ready",
            None if pod.running.is_empty() => "none of its containers runs",
            None => "it runs, and is not ready",
        }
    }

    /// The pod and its node, for messages.
    pub fn describe(&self) -> String {
        format!("pod {} on node {}", self.pod.meta.key.name, self.pod.node.as_deref().unwrap_or("(none)"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Slot<'a> {
    pub index: u16,
    /// The node that the instance of a System or SysBatch Job stands for.
    pub node: Option<NodeName>,
    /// The oldest first.
    pub attempts: Vec<Attempt<'a>>,
    /// The last pod to go, if it crashed or succeeded and none has come since.
    pub departed: Option<Attempt<'a>>,
}

impl<'a> Slot<'a> {
    pub fn all(&self, standing: Standing) -> impl DoubleEndedIterator<Item = Attempt<'a>> + '_ {
        self.attempts.iter().copied().filter(move |attempt| attempt.standing == standing)
    }

    /// The newest live pod.
    pub fn head(&self) -> Option<Attempt<'a>> {
        self.all(Standing::Live).next_back()
    }

    /// Whether any of its pods is: the newest may be a canary that fails beside one that serves.
    pub fn is_healthy(&self, for_at_least: Duration, now: &Now) -> bool {
        self.all(Standing::Live).any(|attempt| attempt.is_healthy(for_at_least, now))
    }

    /// The newest pod and what follows from it, if it ran this template, has failed and no longer runs.
    pub fn failure_of(&self, task_group: &TaskGroup, now: &Now) -> Option<(Attempt<'a>, Retry)> {
        let last = self.departed.or(self.attempts.last().copied()).filter(|last| {
            last.runs(&task_group.hash) && matches!(last.standing, Standing::Ended | Standing::Leaving)
        })?;
        Some((last, last.retry(task_group, now)?))
    }

    /// A pod that a live kubelet is still stopping.
    pub fn stopping(&self) -> Option<Attempt<'a>> {
        self.all(Standing::Leaving).find(|attempt| !attempt.is_on_down_node() && !attempt.pod.has_ended())
    }

    /// A pod that may still hold something on a Down node.
    pub fn stranded(&self) -> Option<Attempt<'a>> {
        self.attempts.iter().rev().copied().find(|it| it.is_on_down_node() && !it.pod.has_ended())
    }
}
