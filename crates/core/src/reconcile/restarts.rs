//! Restarts a pod's tasks in place, so that it keeps its node, its ports and its directories.
//!
//! The scheduler grants the turn, and stores it on the pod. From there the steps follow by themselves: the pod leaves
//! the catalog, its files are written, its kubelet is told, and the turn ends once it is healthy again.

use std::{collections::BTreeSet, time::Duration};

use drover_api::{OnChange, sidecar::Restarts};

use super::{Attempt, GroupContext, InstanceView, PodState};
use crate::{
    object::{FileMarks, Kind},
    spec::{TaskGroup, sidecar::runs_once},
    world::{RestartPhase, Stage},
    writes::{Action, Lane, Note, Resize, Write},
};

/// The time that a kubelet and the sidecar get to bring a file into the pod, before the task restarts to read it.
const DELIVERY_TIME: Duration = Duration::from_secs(1);
/// A kubelet that has not restarted a container this long after its grace period is not going to. The sidecar
/// tries by itself before then.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a pod with new files needs.
pub enum Remedy {
    Replacement,
    Restart(Restarts),
    /// It has its turn already, or a container that is to restart has not started yet.
    Patience,
}

pub fn remedy(pod: Attempt, own: &TaskGroup) -> Remedy {
    let Some(view) = pod.pod.restarts.as_deref().filter(|_| !pod.must_move && !pod.must_restart) else {
        return Remedy::Replacement;
    };
    let (spec, mut names) = (&own.spec.template.spec, BTreeSet::new());
    for mark in &pod.pod.marks.stale {
        if let Some(task) = FileMarks::task_of(mark) {
            names.insert(task);
            continue;
        }
        let file = own.files.iter().find(|file| file.file.name == *mark);
        let Some(file) = file.filter(|file| file.on_change == OnChange::RestartTask) else {
            return Remedy::Replacement;
        };
        let running = file.containers(spec).filter(|container| !runs_once(&own.spec, container));
        names.extend(running.map(|container| container.name.as_str()));
    }
    let Some(states) = names.iter().map(|name| view.containers.get(*name)).collect::<Option<Vec<_>>>() else {
        return Remedy::Replacement;
    };
    if view.phase() == Some(RestartPhase::Stopping) || states.iter().any(|state| !state.has_started) {
        return Remedy::Patience;
    }
    names.retain(|name| view.containers.get(*name).is_some_and(|state| !state.has_finished));
    let record = view.with_turn(names, pod.is_ready());
    if record.turns == view.record.turns { Remedy::Patience } else { Remedy::Restart(record) }
}

/// The write that gives the pod its turn.
pub fn grant(instance: &InstanceView, pod: Attempt, record: Restarts) -> Action {
    let tasks = Vec::from_iter(record.current.keys().map(String::as_str)).join(", ");
    let message = format!("Restarting {tasks} in {pod}: its files or its secrets have changed.");
    let note = Note::normal(Kind::Job, &instance.cx.job.meta, "TaskRestarted", &message);
    Action::new(Lane::Bulk, Write::MarkRestarts(pod.pod.meta.clone(), record)).noting([note])
}

/// Whether the pod's restart has not come about, as on a node that cannot resize pods. It is then replaced.
pub(super) fn has_failed(group: &GroupContext, pod: Attempt) -> bool {
    let (Some(view), Some(own)) = (&pod.pod.restarts, group.template(&pod.instance.template)) else {
        return false;
    };
    let limit = own.policy.shutdown_delay + own.grace_period() + PATIENCE;
    view.phase().is_some_and(|phase| phase < RestartPhase::Starting)
        && group.cx.now.poll_deadline(pod.node.map_or(view.since, |node| node.since.max(view.since)) + limit)
}

/// The next step of each restart that is under way.
pub fn advance(instance: &InstanceView) -> Vec<Action> {
    instance.all(PodState::Live).filter_map(|pod| next_step(instance, pod)).collect()
}

fn next_step(instance: &InstanceView, attempt: Attempt) -> Option<Action> {
    let (pod, now) = (attempt.pod, instance.cx.now);
    let view = pod.restarts.as_deref()?;
    let phase = view.phase()?;
    let own = instance.group.template(&attempt.instance.template).or(instance.group.target)?;
    let pace = own.policy.update;
    let write = match phase {
        RestartPhase::Preparing => {
            let is_due = pod.marks.stale.is_empty()
                && now.poll_deadline(view.since + instance.cx.shutdown_delay(own))
                && now.poll_deadline(pod.marked.max(view.since) + DELIVERY_TIME);
            let waiting = view.containers.iter().filter(|(name, _)| view.phase_of(name) == Some(phase));
            let resizes = waiting.map(|(name, state)| Resize {
                container: name.clone(),
                is_init: state.is_init,
                memory: state.now.memory.saturating_sub(1),
                with_limit: state.has_equal_limit,
            });
            is_due.then(|| Write::ResizePod(pod.meta.clone(), resizes.collect()))?
        }
        RestartPhase::Stopping => return None,
        RestartPhase::Starting => {
            let mut record = view.record.clone();
            if attempt.is_healthy(pace.min_healthy_time, now) {
                (record.current, record.is_expected_back) = Default::default();
            } else if pod.stage != Stage::Ready && now.poll_deadline(view.since + pace.healthy_deadline) {
                record.is_expected_back = false;
            }
            (record != view.record).then(|| Write::MarkRestarts(pod.meta.clone(), record))?
        }
    };
    Some(Action::new(Lane::Bulk, write))
}
