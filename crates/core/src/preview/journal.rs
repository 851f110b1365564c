//! Sums the creates and deletes of a preview up as one step for each instance.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    object::{Key, NodeName},
    world::PodView,
};

/// What becomes of one instance.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub change: Change,
    pub group: String,
    pub index: u16,
    /// The pod that stops, and its node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<NodeName>,
    /// The node of the new pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<NodeName>,
    /// The old pod stops before the new one starts.
    pub stops_first: bool,
    /// The new pod starts before the promotion.
    pub canary: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Create,
    Replace,
    Stop,
}

#[derive(Default)]
pub struct Journal {
    /// `None` for a pod that came and went within the rehearsal.
    steps: Vec<Option<Step>>,
    /// By group and index, the step that still lacks its other half.
    open: BTreeMap<(String, u16), usize>,
    /// The step of each pod that the rehearsal made.
    made: BTreeMap<Key, usize>,
}

impl Journal {
    pub fn created(&mut self, pod: &PodView) {
        if let Some((position, step)) = self.step(pod, Change::Create) {
            (step.to, step.stops_first) = (pod.node.clone(), step.change == Change::Replace);
            self.made.insert(pod.meta.key.clone(), position);
        }
    }

    pub fn stopped(&mut self, pod: &PodView) {
        if let Some(position) = self.made.remove(&pod.meta.key) {
            let Some(step) = self.steps[position].take() else { return };
            if step.change == Change::Replace {
                self.open.insert((step.group.clone(), step.index), position);
                self.steps[position] =
                    Some(Step { change: Change::Stop, to: None, stops_first: false, canary: false, ..step });
            }
        } else if let Some((_, step)) = self.step(pod, Change::Stop) {
            (step.pod, step.from) = (Some(pod.meta.key.name.to_string()), pod.node.clone());
        }
    }

    pub fn mark_canary(&mut self, pod: &Key) {
        if let Some(step) = self.made.get(pod).and_then(|&position| self.steps[position].as_mut()) {
            step.canary = true;
        }
    }

    pub fn is_new(&self, pod: &Key) -> bool {
        self.made.contains_key(pod)
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps.into_iter().flatten().collect()
    }

    /// Completes the instance's open step if that did the opposite, and otherwise opens one.
    fn step(&mut self, pod: &PodView, change: Change) -> Option<(usize, &mut Step)> {
        let instance = pod.instance.as_ref()?;
        let (group, index) = (instance.group.clone(), instance.index);
        let is_opposite =
            |&position: &usize| self.steps[position].as_ref().is_some_and(|step| step.change != change);
        if let Some(position) = self.open.remove(&(group.clone(), index)).filter(is_opposite) {
            let step = self.steps[position].as_mut()?;
            step.change = Change::Replace;
            return Some((position, step));
        }
        let position = self.steps.len();
        self.open.insert((group.clone(), index), position);
        let step =
            Step { change, group, index, pod: None, from: None, to: None, stops_first: false, canary: false };
        self.steps.push(Some(step));
        Some((position, self.steps[position].as_mut()?))
    }
}
