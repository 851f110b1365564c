//! Restarts an allocation's tasks in place. This only gives the pod its turn, and the controller does the rest.

use drover_api::{labels, sidecar};
use drover_core::{
    time::Moment,
    world::{RestartPhase, RestartView},
};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::{
    Alloc, AllocPod, Error, Selector, State,
    find::{Choice, select},
};
use crate::{Session, session};

/// The kubelet and the controller write to a pod too, and may come between reading it and marking it.
const RETRIES: usize = 8;

/// Restarts one task, or all main ones and their sidecars. Returns those that it has asked for.
pub async fn restart(
    session: &Session,
    selector: &Selector,
    task: Option<&str>,
) -> Result<(Alloc, Vec<String>), Error> {
    let mut retries = 0..RETRIES;
    loop {
        match give_turn(session, selector, task).await {
            Err(Error::Session(error)) if error.code() == Some(409) && retries.next().is_some() => {}
            result => return result,
        }
    }
}

async fn give_turn(
    session: &Session,
    selector: &Selector,
    task: Option<&str>,
) -> Result<(Alloc, Vec<String>), Error> {
    let found = select(session, selector, Choice::Only).await?.found;
    let named = task.map(|name| found.task(Some(name))).transpose()?;
    if let Some(hook) = named.filter(|name| found.hook(name).is_some()) {
        return Err(Error::Hook(hook.to_owned()));
    }
    let AllocPod { alloc, pod } = &found;
    if alloc.status.has_ended() || alloc.status == State::Lost {
        return Err(Error::Ended(alloc.name.clone()));
    }
    let statuses = pod
        .status
        .iter()
        .flat_map(|status| status.container_statuses.iter().chain(&status.init_container_statuses));
    let running = statuses
        .flatten()
        .filter(|status| status.state.as_ref().is_some_and(|state| state.running.is_some()));
    let running: Vec<_> =
        running.map(|status| status.name.as_str()).filter(|name| !sidecar::is_own_container(name)).collect();
    let view = RestartView::of(pod, Moment::default());
    let can_restart = |name: &&str| view.as_ref().is_some_and(|view| view.containers.contains_key(*name));
    let tasks: Vec<_> = running
        .iter()
        .copied()
        .filter(|name| named.map_or(can_restart(name), |named| named == *name))
        .collect();
    let (alloc_name, task_name) =
        (alloc.name.clone(), named.or(running.first().copied()).unwrap_or_default().to_owned());
    if running.is_empty() || (named.is_some() && tasks.is_empty()) {
        return Err(Error::NotRunning(alloc_name));
    }
    let Some(view) = view.as_ref().filter(|_| !tasks.is_empty() && tasks.iter().all(can_restart)) else {
        return Err(Error::CannotRestart { alloc: alloc_name, task: task_name });
    };
    if view.phase() == Some(RestartPhase::Stopping) {
        return Err(Error::Restarting(alloc_name));
    }
    let mut statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let record = view.with_turn(tasks.iter().copied(), statuses.all(|status| status.ready));
    let annotations =
        json!({labels::RESTARTS: serde_json::to_string(&record).map_err(session::Error::from)?});
    // The record is made from the pod as it was read.
    let request =
        json!({"metadata": {"resourceVersion": pod.metadata.resource_version, "annotations": annotations}});
    session.patch::<Pod>(&alloc.namespace, &alloc.name, &request).await?;
    Ok((alloc.clone(), tasks.into_iter().map(str::to_owned).collect()))
}
