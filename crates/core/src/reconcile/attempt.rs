//! One pod of an instance, and what can be expected of it.

use std::{fmt, time::Duration};

use drover_api::NodePhase;

use crate::{
    object::Instance,
    spec::TaskGroup,
    time::Now,
    world::{NodeView, PodView, Stage, World},
};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum PodState {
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
    pub state: PodState,
    /// Its node is draining, or no longer meets the constraints.
    pub must_move: bool,
    /// It is from before its group's restart request, or could not be restarted in place.
    pub must_restart: bool,
    /// It must move only because a person has asked for that.
    pub is_rebalanced: bool,
    pub is_preempted: bool,
}

impl<'a> Attempt<'a> {
    /// `None` for a pod that does not say which instance it is of.
    pub fn new(world: &'a World, pod: &'a PodView) -> Option<Self> {
        let node = pod.node.as_ref().and_then(|name| world.node(name));
        let state = if pod.is_leaving() {
            PodState::Leaving
        } else if pod.has_ended() {
            PodState::Ended
        } else if node.is_some_and(NodeView::is_down) {
            PodState::Lost
        } else {
            PodState::Live
        };
        Some(Self {
            pod,
            instance: pod.instance.as_ref()?,
            node,
            state,
            must_move: false,
            must_restart: false,
            is_rebalanced: false,
            is_preempted: world.preemptor_of(pod).is_some(),
        })
    }

    pub fn number(&self) -> u32 {
        self.instance.attempt
    }

    pub fn runs(&self, template: &TaskGroup) -> bool {
        self.instance.template == template.hash
    }

    /// Whether the API server has it. One that we have only asked for may never exist.
    pub fn exists(&self) -> bool {
        self.pod.stage != Stage::Assumed
    }

    pub fn is_ready(&self) -> bool {
        self.pod.stage == Stage::Ready
    }

    /// It is to be replaced by a pod of the same template: its files have changed, or a person has asked.
    pub fn is_stale(&self) -> bool {
        self.pod.is_stale() || self.must_restart
    }

    /// It goes at once, though it may be well.
    pub fn is_told_to_stop(&self) -> bool {
        self.pod.is_asked_to_stop || self.is_preempted
    }

    /// For a pod that is being replaced although it works. The words follow its name.
    pub fn why_due(&self) -> &'static str {
        if self.is_rebalanced {
            "is moved on request"
        } else if self.must_move {
            "must move"
        } else if self.must_restart {
            "is restarted on request"
        } else if self.pod.is_stale() {
            "has files that have changed"
        } else {
            "is outdated"
        }
    }

    pub fn is_on_down_node(&self) -> bool {
        self.node.is_some_and(NodeView::is_down)
    }

    /// Its node is silent or says that it is not ready, so the pod's own status may be out of date.
    pub fn is_on_unwell_node(&self) -> bool {
        self.node.is_some_and(|node| node.status.phase != Some(NodePhase::Ready))
    }

    pub fn is_on_unreachable_node(&self) -> bool {
        self.node.is_some_and(|node| node.status.unreachable)
    }

    pub fn is_on_draining_node(&self) -> bool {
        self.node.is_some_and(|node| node.drain().is_some())
    }

    /// Its node has just come back, and a rebooted kubelet renews its lease before it corrects its pods.
    pub fn is_on_settling_node(&self) -> bool {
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
}

impl fmt::Display for Attempt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pod {} on node {}", self.pod.meta.key.name, self.pod.node.as_deref().unwrap_or("(none)"))
    }
}
