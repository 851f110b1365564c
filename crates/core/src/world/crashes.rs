//! When a pod's containers have crashed, on our own clock. The kubelet only counts restarts, and its
//! timestamps are on a clock that may be wrong.

use std::time::Duration;

use k8s_openapi::api::core::v1::ContainerStatus;

use super::RestartView;
use crate::time::Moment;

/// Enough for the first and the last run of crashes under the highest `restart.attempts`.
const REMEMBERED: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Crashes {
    /// Of the container that has crashed most.
    count: usize,
    times: Vec<Moment>,
}

impl Crashes {
    /// A pod that is first seen crashing is taken to have just had all of its crashes, and any other to
    /// have had them long ago.
    pub fn observe<'a>(
        containers: impl Iterator<Item = &'a ContainerStatus> + Clone,
        restarts: Option<&RestartView>,
        now: Moment,
    ) -> Self {
        let count = containers.clone().map(|container| Self::of(container, restarts)).max().unwrap_or(0);
        let recent = if containers.into_iter().any(is_down) { count.min(REMEMBERED) } else { 0 };
        Self { count, times: vec![now; recent] }
    }

    /// How often the container has ended, other than for a restart that it was granted.
    pub fn of(container: &ContainerStatus, restarts: Option<&RestartView>) -> usize {
        let granted = restarts.and_then(|restarts| restarts.record.granted.get(&container.name));
        let ends = usize::try_from(container.restart_count).unwrap_or(0) + usize::from(is_down(container));
        ends.saturating_sub(granted.and_then(|&count| count.try_into().ok()).unwrap_or(0))
    }

    /// These crashes, and those that `later` adds to them.
    pub fn followed_by(&self, later: &Self, now: Moment) -> Self {
        let mut times = self.times.clone();
        times.extend(std::iter::repeat_n(now, later.count.saturating_sub(self.count).min(REMEMBERED)));
        if times.len() > REMEMBERED {
            times.drain(REMEMBERED / 2..times.len() - REMEMBERED / 2);
        }
        Self { count: self.count.max(later.count), times }
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// The first crash, from `from` on, that came after `restarts` others within `interval`.
    pub fn exceeded(&self, restarts: usize, interval: Duration, from: Moment) -> Option<Moment> {
        let runs = self.times.iter().zip(self.times.iter().skip(restarts));
        runs.into_iter()
            .find(|&(&first, &last)| last >= from && last.since(first) <= interval)
            .map(|(_, &last)| last)
    }
}

fn is_down(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| {
        state.terminated.as_ref().is_some_and(|exit| exit.exit_code != 0)
            || state
                .waiting
                .as_ref()
                .is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"))
    })
}
