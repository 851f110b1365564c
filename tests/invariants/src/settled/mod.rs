//! What must be true once faults have stopped and Drover has had time to act.

mod answer;
mod catalog;
mod fit;
mod group;
mod instance;
mod services;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Job, JobSpec};
use k8s_openapi::api::{apps::v1::ControllerRevision, core::v1::PodSpec};
use serde::Deserialize;

pub use self::answer::Unknown;
use self::group::GroupCheck;
use crate::{
    Cluster, Violation,
    cluster::PodInfo,
    data,
    objects::{is_kept, is_spare, name, node_of, owner, uid},
    room,
};

/// What the API server has answered to the test's own dry runs. What was not asked is unknown.
#[derive(Debug, Default)]
pub struct DryRuns {
    /// By the Job's UID and the group's name: the template as it is admitted, or `None` if it is refused.
    pub templates: BTreeMap<(String, String), Option<PodSpec>>,
    /// By the pod's UID: whether it may be evicted.
    pub evictions: BTreeMap<String, bool>,
}

/// Everything that is wanted runs, or waits for a reason that the cluster bears out. Returns the rules that
/// mattered and could not be judged.
pub fn settled(cluster: &Cluster, dry_runs: &DryRuns) -> Result<BTreeSet<Unknown>, Violation> {
    nothing_is_provisional(cluster)?;
    let mut unknown = BTreeSet::new();
    for job in cluster.jobs.values() {
        let within_job = |violation: Violation| violation.within(format_args!("job {}", name(&job.metadata)));
        let pods = cluster.pods_of(job);
        unknown.extend(runs_what_is_wanted(cluster, job, &pods, dry_runs).map_err(within_job)?);
        keeps_its_records(cluster, job, &pods).map_err(within_job)?;
    }
    for pod in cluster.pods.values().filter(|pod| !pod.job.is_empty() && cluster.is_live(pod)) {
        require!(NoSurplusPods, cluster.jobs.contains_key(&pod.job), "pod {} outlives its Job", pod.name());
        // A pod that is not bound takes no room until a scheduler has found it some.
        let is_bound = |pod: &PodInfo| !node_of(&pod.pod).is_empty();
        if is_bound(pod) {
            room::fits_its_node(cluster, pod, |other| cluster.is_live(other) && is_bound(other))?;
        }
    }
    catalog::equals_what_runs(cluster)?;
    services::follow_the_catalog(cluster)?;
    Ok(unknown)
}

/// A spare that is being deleted on a Down node may stay for as long as any other pod there.
fn nothing_is_provisional(cluster: &Cluster) -> Result<(), Violation> {
    for pod in cluster.pods.values().filter(|pod| is_spare(&pod.pod) && !pod.job.is_empty()) {
        require!(NoSpareLeft, pod.is_leaving && cluster.is_down(pod.node()), "{} is a spare", pod.name());
    }
    for registration in cluster.registrations.values() {
        let provisional = registration.status.as_ref().and_then(|status| status.provisional);
        require!(NoSpareLeft, provisional.is_none(), "{} is {provisional:?}", name(&registration.metadata));
    }
    Ok(())
}

fn runs_what_is_wanted(
    cluster: &Cluster,
    job: &Job,
    pods: &[&PodInfo],
    dry_runs: &DryRuns,
) -> Result<BTreeSet<Unknown>, Violation> {
    let status = job.status.clone().unwrap_or_default();
    require!(
        StatusIsTrue,
        Some(status.observed_generation) == job.metadata.generation,
        "its status is out of date"
    );
    let mut live = pods.iter().filter(|pod| cluster.is_live(pod));
    let is_template = job.spec.periodic.is_some() || job.spec.parameterized.is_some();
    if is_template || job.spec.suspend || status.result.is_some() {
        require!(
            NoSurplusPods,
            live.clone().count() == 0,
            "it should have no pods, and has {}",
            live.count()
        );
        return Ok(BTreeSet::new());
    }
    let running = match status.running_version {
        Some(number) => stored_spec(cluster, job, |revision| revision.revision == number),
        None => Some(job.spec.clone()),
    };
    let is_invalid = status.conditions.iter().any(|condition| condition.reason == "InvalidSpec");
    let Some(spec) = running.filter(|_| !is_invalid && job.spec.dispatch.is_none()) else {
        return Ok([Unknown::Spec].into());
    };
    let stray = live.find(|pod| spec.groups.iter().all(|group| group.name != pod.group));
    require!(NoSurplusPods, stray.is_none(), "pod {:?} is of no group", stray.map(|pod| pod.name()));

    let mut unknown = BTreeSet::new();
    for group in &spec.groups {
        let check = GroupCheck::new(cluster, job, &spec, group, dry_runs)?;
        let within_group = |violation: Violation| violation.within(format_args!("group {}", group.name));
        unknown.extend(check.run(pods).map_err(within_group)?);
    }
    Ok(unknown)
}

fn stored_spec(cluster: &Cluster, job: &Job, is_it: impl Fn(&ControllerRevision) -> bool) -> Option<JobSpec> {
    let revision = cluster.revisions.values().find(|revision| {
        owner(&revision.metadata).is_some_and(|owner| owner.uid == uid(&job.metadata)) && is_it(revision)
    })?;
    JobSpec::deserialize(&revision.data.as_ref()?.0).ok()
}

fn keeps_its_records(cluster: &Cluster, job: &Job, pods: &[&PodInfo]) -> Result<(), Violation> {
    for group in &job.spec.groups {
        let pods = pods.iter().filter(|pod| pod.group == group.name);
        let kept = pods.clone().filter(|pod| is_kept(&pod.pod)).count();
        require!(
            FewFailedPods,
            kept <= 3 || job.spec.type_.is_batch(),
            "{} keeps {kept} failed pods",
            group.name
        );
        if data::keeps_data(group) && !job.spec.type_.is_per_node() {
            for pod in pods.filter(|pod| cluster.is_live(pod) && pod.is_ready()) {
                data::has_a_home(job, group, pod)?;
            }
        }
    }
    Ok(())
}
