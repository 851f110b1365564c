//! The Jobs at a glance, or one with all that explains it.

use std::collections::BTreeMap;

use drover_api::{
    Deployment, DeploymentState, GroupStatus, Job, JobResult, JobType, Parameterized, Periodic, Schedule,
};
use drover_core::{object::Owner, spec::ParsedSpec};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    Error, condition,
    goal::promotion_hint,
    history::{self, Version},
    names,
};
use crate::{
    Session,
    alloc::{Alloc, unready_nodes},
    event::{self, Event},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nomad_name: Option<String>,
    pub namespace: String,
    #[serde(rename = "type")]
    pub type_: JobType,
    pub state: State,
    pub reason: String,
    pub message: String,
    pub version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_version: Option<i64>,
    pub desired: u32,
    pub ready: u32,
    pub completed: u32,
    pub failed: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<JobResult>,
    pub created: Option<Timestamp>,
}

/// The condition that is True, if the status is about the present spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    Ready,
    Reconciling,
    Stalled,
    Unknown,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub summary: Summary,
    pub meta: BTreeMap<String, String>,
    pub deployment: Option<Deployment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub periodic: Option<Periodic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parameterized: Option<Parameterized>,
    /// The periodic or parameterized Job that this is a run of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub groups: Vec<GroupStatus>,
    pub problems: Vec<Problem>,
    pub allocations: Vec<Alloc>,
    pub runs: Vec<Summary>,
    pub events: Vec<Event>,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub group: Option<String>,
    pub reason: String,
    pub message: String,
}

/// The Jobs of a namespace, or with `None` of all.
pub async fn list(session: &Session, namespace: Option<&str>) -> Result<Vec<Summary>, Error> {
    Ok(session.list::<Job>(namespace, &ListParams::default()).await?.iter().map(Summary::of).collect())
}

pub async fn status(session: &Session, name: &str) -> Result<Detail, Error> {
    let job = &names::get(session, name).await?;
    let (namespace, status) = (Some(session.namespace()), job.status.clone().unwrap_or_default());
    let is_own = |metadata: &ObjectMeta| {
        Owner::of(metadata).is_some_and(|owner| Some(&*owner.uid) == job.uid().as_deref())
    };
    let (mut allocations, mut runs) = (Vec::new(), Vec::new());
    if job.spec.periodic.is_some() || job.spec.parameterized.is_some() {
        let is_dispatch =
            |run: &Job| run.spec.dispatch.as_ref().is_some_and(|dispatch| dispatch.job == job.name_any());
        let all = session.list::<Job>(namespace, &ListParams::default()).await?;
        runs.extend(all.iter().filter(|run| is_own(&run.metadata) || is_dispatch(run)).map(Summary::of));
        runs.sort_by_key(|run| run.created);
    } else if let Some(selector) = &status.selector {
        let pods = session.list::<Pod>(namespace, &ListParams::default().labels(selector)).await;
        let pods = session.optional("pods", pods)?.unwrap_or_default();
        let unready = unready_nodes(session).await?;
        for alloc in pods.iter().filter(|pod| is_own(&pod.metadata)).filter_map(Alloc::of) {
            let phase = alloc.node.as_ref().and_then(|node| unready.get(node)).copied();
            allocations.push(alloc.on(phase));
        }
        allocations.sort_by_cached_key(Alloc::order);
        let versions = session.optional("the Job's versions", history::versions(session, job).await)?;
        mark_versions(&mut allocations, job, versions.unwrap_or_default());
    }
    let dispatched = job.spec.dispatch.as_ref();
    Ok(Detail {
        summary: Summary::of(job),
        meta: dispatched.map_or(&job.spec.meta, |dispatch| &dispatch.meta).clone(),
        deployment: status.deployment,
        periodic: job.spec.periodic.clone(),
        schedule: status.schedule,
        parameterized: job.spec.parameterized.clone(),
        parent: dispatched
            .map(|dispatch| dispatch.job.clone())
            .or_else(|| Some(Owner::of(&job.metadata)?.job.name.to_string())),
        groups: status.groups,
        problems: problems(job),
        allocations,
        runs,
        events: event::about(session, job).await?,
    })
}

fn mark_versions(allocations: &mut [Alloc], job: &Job, versions: Vec<Version>) {
    let parse = |Version { version, spec, .. }| Some((version, ParsedSpec::new(spec?).ok()?));
    let parsed: Vec<_> = versions.into_iter().filter_map(parse).collect();
    for alloc in allocations {
        mark_version(alloc, job, parsed.iter().map(|(number, spec)| (*number, spec)));
    }
}

/// A pod records only its template. Of the versions that share that, it counts for the one that runs, or
/// else for the newest.
pub fn mark_version<'a>(alloc: &mut Alloc, job: &Job, versions: impl Iterator<Item = (i64, &'a ParsedSpec)>) {
    let Some(status) = &job.status else { return };
    let running = status.running_version.or(status.version);
    let groups = versions.filter_map(|(number, parsed)| Some((number, parsed.group(&alloc.group)?)));
    let sharing = groups.filter(|(_, group)| group.hash == alloc.template);
    let Some((number, task_group)) = sharing.max_by_key(|&(number, _)| (Some(number) == running, number))
    else {
        return;
    };
    let is_unpromoted = status
        .deployment
        .as_ref()
        .is_some_and(|deployment| !deployment.promoted && deployment.state != DeploymentState::Successful);
    let group = status.groups.iter().find(|group| group.name == alloc.group);
    let stable = group.and_then(|group| group.stable_template.as_deref());
    alloc.version = Some(number);
    alloc.canary = Some(
        is_unpromoted
            && status.version == Some(number)
            && task_group.spec.update.canary > 0
            && stable.is_some_and(|stable| stable != &*alloc.template),
    );
}

impl Summary {
    pub fn of(job: &Job) -> Self {
        let status = job.status.clone().unwrap_or_default();
        let states =
            [("Ready", State::Ready), ("Stalled", State::Stalled), ("Reconciling", State::Reconciling)];
        let is_observed = Some(status.observed_generation) == job.metadata.generation;
        let held = states.into_iter().find_map(|(type_, state)| {
            Some((state, condition(job, type_).filter(|found| is_observed && found.status == "True")?))
        });
        let (state, reason, message) = match held {
            _ if job.metadata.deletion_timestamp.is_some() => {
                (State::Reconciling, "Deleting", "it is being deleted".to_owned())
            }
            Some((state, held)) if held.reason == "AwaitingPromotion" => {
                (state, &*held.reason, promotion_hint(job))
            }
            Some((state, held)) => (state, &*held.reason, held.message.clone()),
            None => (State::Unknown, "Pending", "no controller has seen this spec yet".to_owned()),
        };
        Self {
            name: job.name_any(),
            nomad_name: names::nomad_name(job).map(str::to_owned),
            namespace: job.namespace().unwrap_or_default(),
            type_: job.spec.type_,
            state,
            reason: reason.to_owned(),
            message,
            version: status.version,
            running_version: status.running_version,
            desired: status.desired,
            ready: status.ready,
            completed: status.completed,
            failed: status.failed,
            result: status.result,
            created: job.creation_timestamp().map(|time| time.0),
        }
    }

    /// The name that commands take for this Job and no other.
    pub fn display_name(&self) -> &str {
        self.nomad_name.as_ref().unwrap_or(&self.name)
    }
}

/// Every reason for a wait or a failure, where the conditions give only the most pressing.
pub fn problems(job: &Job) -> Vec<Problem> {
    let mut problems = Vec::new();
    for group in job.status.iter().flat_map(|status| &status.groups) {
        let mut add = |reason: String, message: &String| {
            problems.push(Problem { group: Some(group.name.clone()), reason, message: message.clone() });
        };
        for wait in &group.waiting {
            add(wait.reason.to_string(), &wait.message);
        }
        let failure = group.outcomes.as_ref().and_then(|outcomes| outcomes.last_failure.as_ref());
        if let Some(failure) = failure
            && group.failed > 0
        {
            add("Failed".to_owned(), failure);
        }
    }
    let conditions = ["Exposed", "Rendered"].into_iter().filter_map(|type_| condition(job, type_));
    for unmet in conditions.filter(|unmet| unmet.status == "False") {
        problems.push(Problem { group: None, reason: unmet.reason.clone(), message: unmet.message.clone() });
    }
    problems
}
