//! How far a pod has come with a restart in place.
//!
//! Kubernetes has no call that restarts a container. But a kubelet restarts one whose memory is resized, if its
//! `resizePolicy` says so, and does it at once, where after an exit it waits ever longer. So a restart is a resize by
//! one byte, downwards, which fits any node and any quota.

use std::collections::BTreeMap;

use drover_api::{
    labels,
    quantity::Amount,
    sidecar::{BeforeRestart, Restarts},
};
use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod},
    apimachinery::pkg::api::resource::Quantity,
};

use super::pod_status::{containers, has_run};
use crate::{object::MEMORY, time::Moment};

pub const RESTART_ON_RESIZE: &str = "RestartContainer";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum RestartPhase {
    /// It has its turn. It leaves the catalog, and gets its new files.
    Preparing,
    /// The kubelet has been told.
    Stopping,
    /// The containers have restarted, and have yet to prove healthy.
    Starting,
}

#[derive(Clone, Debug)]
pub struct RestartView {
    pub record: Restarts,
    /// The containers that can be restarted in place.
    pub containers: BTreeMap<String, Restartable>,
    /// When we first saw its present turn and phase.
    pub since: Moment,
}

#[derive(Clone, Copy, Debug)]
pub struct Restartable {
    pub now: BeforeRestart,
    /// The limit equals the request, and must go on doing so, or the pod would leave its class of service.
    pub has_equal_limit: bool,
    pub is_init: bool,
    pub has_started: bool,
    /// It has succeeded, and the kubelet will not start it again.
    pub has_finished: bool,
}

impl RestartView {
    /// `None` for a pod with no container that can be restarted in place.
    pub fn of(pod: &Pod, now: Moment) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let main = spec.containers.iter().map(|container| (container, false));
        let init = spec.init_containers.iter().flatten().map(|container| (container, true));
        let mut restartable = BTreeMap::new();
        for (container, is_init) in main.chain(init) {
            let Some((memory, has_equal_limit)) = resizable_memory(container) else { continue };
            let status = pod.status.iter().flat_map(containers).find(|status| status.name == container.name);
            let exit = |status: &ContainerStatus| Some(status.state.as_ref()?.terminated.as_ref()?.exit_code);
            let ends = !is_init && spec.restart_policy.as_deref() == Some("OnFailure");
            let state = Restartable {
                now: BeforeRestart { restart_count: status.map_or(0, |status| status.restart_count), memory },
                has_equal_limit,
                is_init,
                has_started: status.is_some_and(has_run),
                has_finished: ends && status.and_then(exit) == Some(0),
            };
            restartable.insert(container.name.clone(), state);
        }
        if restartable.is_empty() {
            return None;
        }
        let json = pod.metadata.annotations.as_ref().and_then(|all| all.get(labels::RESTARTS));
        let record = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        Some(Self { record, containers: restartable, since: now })
    }

    /// `None` while it has no turn.
    pub fn phase(&self) -> Option<RestartPhase> {
        self.record.current.keys().filter_map(|name| self.phase_of(name)).min()
    }

    pub fn phase_of(&self, container: &str) -> Option<RestartPhase> {
        let (before, state) = (self.record.current.get(container)?, self.containers.get(container)?);
        Some(if state.now.memory == before.memory {
            RestartPhase::Preparing
        } else if state.now.restart_count <= before.restart_count && !state.has_finished {
            RestartPhase::Stopping
        } else {
            RestartPhase::Starting
        })
    }

    /// The record with a turn for these containers. One that is still being prepared takes them in.
    pub fn with_turn<'a>(&self, names: impl IntoIterator<Item = &'a str>, is_ready: bool) -> Restarts {
        let mut record = self.record.clone();
        if self.phase() != Some(RestartPhase::Preparing) {
            record.current.clear();
            record.is_expected_back = is_ready;
        }
        let before = record.current.len();
        for name in names {
            let Some(state) = self.containers.get(name).filter(|_| !record.current.contains_key(name)) else {
                continue;
            };
            record.current.insert(name.to_owned(), state.now);
            let granted = record.granted.entry(name.to_owned()).or_default();
            *granted = granted.saturating_add(1);
        }
        record.turns = record.turns.saturating_add((record.current.len() > before).into());
        record
    }
}

/// Its request in bytes, and whether its limit is the same.
fn resizable_memory(container: &Container) -> Option<(u64, bool)> {
    let mut policies = container.resize_policy.iter().flatten();
    policies.find(|policy| policy.resource_name == MEMORY && policy.restart_policy == RESTART_ON_RESIZE)?;
    let memory = |amounts: &Option<BTreeMap<String, Quantity>>| {
        amounts.as_ref()?.get(MEMORY)?.0.parse::<Amount>().ok()
    };
    let resources = container.resources.as_ref()?;
    let (request, limit) = (memory(&resources.requests), memory(&resources.limits));
    let request = request.or(limit)?;
    Some((request.whole_units(), limit == Some(request))).filter(|(bytes, _)| *bytes > 1)
}
