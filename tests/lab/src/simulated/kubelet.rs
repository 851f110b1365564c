//! Keeps a simulated node's containers in step with the API server, and the reverse.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use tokio::time::{Instant, sleep_until};

use super::{Machine, RETRY, admission::Failure, machine::State, status, workload::Workload};
use crate::secs;

/// Something to tell the API server about a pod.
enum Errand {
    Report(Pod),
    Remove(Pod),
}

pub(super) async fn run(machine: Arc<Machine>) {
    loop {
        let (errands, mut next) = step(&machine);
        for errand in errands {
            if perform(&machine, errand).await.is_err() {
                next = next.into_iter().chain([Instant::now() + RETRY]).min();
            }
        }
        tokio::select! {
            () = machine.changed.notified() => {}
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
        }
    }
}

/// Returns the errands to run, and when to look again even if nothing changes.
fn step(machine: &Machine) -> (Vec<Errand>, Option<Instant>) {
    let state = &mut *machine.state();
    if state.dead || state.runtime_stopped {
        return (Vec::new(), None);
    }
    if let Some(end) = state.booting_until.filter(|&end| end > Instant::now()) {
        return (Vec::new(), Some(end));
    }
    if state.is_connected() {
        take_orders(machine, state);
    }
    let next = state.workloads.values_mut().filter_map(Workload::advance).min();
    if !state.is_connected() {
        return (Vec::new(), next);
    }
    let errands = state.bound.iter().filter_map(|(uid, pod)| errand(machine, pod, state.workloads.get(uid)?));
    (errands.collect(), next)
}

/// Starts the pods that are new, and stops those that are deleted.
fn take_orders(machine: &Machine, State { bound, workloads, .. }: &mut State) {
    workloads.retain(|uid, _| bound.contains_key(uid));
    let mut pods: Vec<_> = bound.iter().collect();
    // Deletions first, since they make room; then the oldest, which wins what there is.
    pods.sort_by_key(|(_, pod)| {
        (pod.metadata.deletion_timestamp.is_none(), &pod.metadata.creation_timestamp)
    });
    for (uid, pod) in pods {
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        if !workloads.contains_key(uid) {
            let mut workload = Workload::new(pod, address_for(machine, pod));
            if !is_deleted && !is_terminal(pod) {
                let active = workloads.values().filter(|other| !other.is_terminal());
                let claims: Vec<_> = active.map(|other| &other.claim).collect();
                workload.failure = workload.claim.refusal(&claims, &machine.spec.allocatable);
                if workload.failure.is_some() { workload.finish(0) } else { workload.start() }
            }
            workloads.insert(uid.clone(), workload);
        }
        let Some(workload) = workloads.get_mut(uid) else { continue };
        workload.confirm();
        if is_terminal(pod) {
            workload.finish(0);
        } else if is_deleted {
            workload.terminate(secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs()));
        } else if let Some(spec) = pod.spec.as_ref().filter(|spec| spec.active_deadline_seconds == Some(1)) {
            let message = "Pod was active on the node longer than the specified deadline".to_owned();
            workload.failure = Some(Failure { reason: "DeadlineExceeded".to_owned(), message });
            workload.terminate(secs(spec.termination_grace_period_seconds.unwrap_or(0).unsigned_abs()));
        }
    }
}

fn errand(machine: &Machine, pod: &Pod, workload: &Workload) -> Option<Errand> {
    if is_terminal(pod) {
        // With no grace left, only a finalizer keeps the pod.
        let awaits_us = pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0);
        return awaits_us.then(|| Errand::Remove(pod.clone()));
    }
    if workload.overwritten == pod.metadata.resource_version {
        return None;
    }
    let status = Some(status::report(pod, workload, machine.host_address()));
    (status != pod.status).then(|| Errand::Report(Pod { status, ..pod.clone() }))
}

async fn perform(machine: &Machine, errand: Errand) -> Result<()> {
    let (Errand::Report(pod) | Errand::Remove(pod)) = &errand;
    let pods = Api::<Pod>::namespaced(machine.client.clone(), &pod.namespace().unwrap_or_default());
    match &errand {
        Errand::Report(pod) => {
            let written =
                machine.send(pods.replace_status(&pod.name_any(), &PostParams::default(), pod)).await?;
            if written.resource_version() != pod.resource_version()
                && let Some(workload) = machine.state().workloads.get_mut(&pod.uid().unwrap_or_default())
            {
                workload.overwritten = pod.resource_version();
            }
        }
        Errand::Remove(pod) => {
            let this_one = Preconditions { uid: pod.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(this_one);
            machine.send(pods.delete_opt(&pod.name_any(), &params)).await?;
        }
    }
    Ok(())
}

fn is_terminal(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
}

/// Pods take addresses from 198.18.0.0/16, which is set aside for tests. Nothing answers there.
/// Loopback would not do, since an EndpointSlice refuses it.
fn address_for(machine: &Machine, pod: &Pod) -> IpAddr {
    static ISSUED: AtomicU32 = AtomicU32::new(1);
    if pod.spec.as_ref().is_some_and(|spec| spec.host_network == Some(true)) {
        return machine.host_address();
    }
    let offset = ISSUED.fetch_add(1, Ordering::Relaxed) % (1 << 16);
    Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + offset).into()
}
