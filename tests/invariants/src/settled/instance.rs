//! One instance's pods, and how they fall short of what is wanted.

use crate::{Invariant, cluster::PodInfo};

pub struct Instance<'a> {
    /// Its index, or for a System or SysBatch Job its node.
    pub name: String,
    /// All of its pods, the oldest first.
    pub pods: Vec<&'a PodInfo>,
    /// Those that have not ended, are not leaving and are not on a Down node.
    pub live: Vec<&'a PodInfo>,
    pub problem: Option<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    /// It should have no live pod, and has one.
    Unwanted,
    /// It has no live pod.
    Missing,
    /// Its newest pod is not ready.
    Unready,
    /// Its newest pod is ready, and an older one has not left.
    Overlapping,
    /// Its pod is of another template, or must be restarted.
    Outdated,
    /// Its pod must leave its node.
    Displaced,
}

impl Problem {
    /// What is broken if nothing explains it.
    pub fn invariant(self) -> Invariant {
        match self {
            Self::Missing | Self::Unready => Invariant::WantedInstancesRun,
            Self::Unwanted | Self::Overlapping => Invariant::NoSurplusPods,
            Self::Outdated => Invariant::PodsAreCurrent,
            Self::Displaced => Invariant::Placement,
        }
    }
}

impl<'a> Instance<'a> {
    pub fn newest_live(&self) -> Option<&'a PodInfo> {
        self.live.last().copied()
    }

    /// It serves, and has only to be replaced, which it may be waiting its turn for.
    pub fn is_due(&self) -> bool {
        matches!(self.problem, Some(Problem::Outdated | Problem::Displaced))
    }

    pub fn describe(&self) -> String {
        let pods: Vec<_> = self.live.iter().map(|pod| format!("{} on {}", pod.name(), pod.node())).collect();
        format!("instance {}, with the live pods {pods:?},", self.name)
    }
}
