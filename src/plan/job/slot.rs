//! The pods of one instance, sorted by attempt and by what can be expected of them.

use std::time::Duration;

use crate::plan::{
    time::{Moment, Now, doubled},
    world::{Failures, Instance, NodeView, PodView, Stage, TemplateHash, World},
};

/// The first failure is retried at once, and each further one waits twice as long, up to the cap.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// How many of the nodes on which an instance failed are remembered.
const AVOIDED_NODES: usize = 5;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Standing {
    /// Running or about to, on a node that is not Down.
    Live,
    /// It would be live, but its node is Down.
    Lost,
    Ended,
    /// It is being deleted.
    Leaving,
}

#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub pod: &'a PodView,
    pub instance: &'a Instance,
    pub node: Option<&'a NodeView>,
    pub standing: Standing,
}

impl<'a> Attempt<'a> {
    pub fn new(world: &'a World, pod: &'a PodView, instance: &'a Instance) -> Self {
        let node = pod.node.as_ref().and_then(|name| world.node(name));
        let standing = if pod.meta.deleting {
            Standing::Leaving
        } else if pod.has_ended() {
            Standing::Ended
        } else if node.is_some_and(NodeView::is_down) {
            Standing::Lost
        } else {
            Standing::Live
        };
        Self { pod, instance, node, standing }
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

    pub fn is_on_down_node(&self) -> bool {
        self.node.is_some_and(NodeView::is_down)
    }

    /// Its node has just come back, and a rebooted kubelet renews its lease before it corrects its pods.
    pub fn is_unproven(&self) -> bool {
        self.node.is_some_and(|node| node.status.settling)
    }

    pub fn is_healthy(&self, for_at_least: Duration, now: &Now) -> bool {
        self.is_ready() && now.reached(self.pod.since + for_at_least)
    }

    /// The run of failures that ends with this pod's, and when the next attempt may start.
    pub fn as_failure(&self) -> (Failures, Moment) {
        let mut run = self.instance.failures.clone().filter(|_| !self.pod.was_steady).unwrap_or_default();
        let delay = run
            .count
            .checked_sub(1)
            .map_or(Duration::ZERO, |times| doubled(FIRST_BACKOFF, times, MAX_BACKOFF));
        run.count = run.count.saturating_add(1);
        run.nodes.retain(|node| Some(node) != self.pod.node.as_ref());
        run.nodes.extend(self.pod.node.clone());
        run.nodes.drain(..run.nodes.len().saturating_sub(AVOIDED_NODES));
        (run, self.pod.since + delay)
    }

    /// The pod and its node, for messages.
    pub fn describe(&self) -> String {
        format!("pod {} on node {}", self.pod.meta.key.name, self.pod.node.as_deref().unwrap_or("(none)"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Slot<'a> {
    pub index: u16,
    /// The oldest first.
    pub attempts: Vec<Attempt<'a>>,
}

impl<'a> Slot<'a> {
    pub fn all(&self, standing: Standing) -> impl DoubleEndedIterator<Item = Attempt<'a>> + '_ {
        self.attempts.iter().copied().filter(move |attempt| attempt.standing == standing)
    }

    /// The newest live pod.
    pub fn head(&self) -> Option<Attempt<'a>> {
        self.all(Standing::Live).next_back()
    }

    /// The newest pod, if it ended while running this template.
    pub fn failure_of(&self, template: &TemplateHash) -> Option<Attempt<'a>> {
        self.attempts.last().copied().filter(|last| last.standing == Standing::Ended && last.runs(template))
    }

    /// A pod that a live kubelet is still stopping.
    pub fn stopping(&self) -> Option<Attempt<'a>> {
        self.all(Standing::Leaving).find(|attempt| !attempt.is_on_down_node() && !attempt.pod.has_ended())
    }

    /// A pod that may still hold something on a Down node.
    pub fn stranded(&self) -> Option<Attempt<'a>> {
        self.attempts
            .iter()
            .rev()
            .copied()
            .find(|attempt| attempt.is_on_down_node() && !attempt.pod.has_ended())
    }
}
