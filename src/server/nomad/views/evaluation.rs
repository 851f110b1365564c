//! How far a change to a Job has come, as Nomad's evaluation.
//!
//! A client's wait ends well as soon as its evaluation is over, unless that names a deployment or failed allocations.
//! So one stays pending for as long as neither a deployment nor a failure can speak for the change.

use std::collections::BTreeMap;

use drover_api::{DeploymentState, JobStatus, labels};
use drover_core::{spec::Policy, time::Moment};
use drover_ops::{
    fleet::{Fleet, JobRecord},
    job::{Elapsed, JobWaitEnd, check_settled, modify_index},
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::{Indexes, job, nanoseconds};
use crate::server::{
    call::Listed,
    nomad::ids::{Subject, ViewId},
};

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Evaluation {
    #[serde(rename = "ID")]
    id: String,
    namespace: String,
    priority: u8,
    type_: &'static str,
    triggered_by: &'static str,
    #[serde(rename = "JobID")]
    job_id: String,
    job_modify_index: u64,
    #[serde(rename = "DeploymentID")]
    deployment_id: String,
    pub status: &'static str,
    #[serde(rename = "FailedTGAllocs")]
    failures: Option<BTreeMap<String, Failure>>,
    #[serde(flatten)]
    indexes: Option<Indexes>,
    create_time: i64,
    modify_time: i64,
}

/// Nomad's clients print each of these "constraints" with its count, and have no other place for words.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Failure {
    nodes_evaluated: usize,
    constraint_filtered: BTreeMap<String, usize>,
}

impl Failure {
    pub fn new(message: String, nodes: usize) -> Self {
        Self { nodes_evaluated: nodes.max(1), constraint_filtered: [(message, nodes)].into() }
    }
}

enum Progress {
    Pending,
    Complete,
    /// The deployment of this version tells the rest.
    Deployment(i64),
    Failed(String),
}

/// Those that a Job is listed with. One that launches others has none.
pub fn all(fleet: &Fleet, record: &JobRecord, now: Moment) -> Vec<Evaluation> {
    let spec = &record.job.spec;
    let mut subjects = Vec::new();
    if spec.periodic.is_none() && spec.parameterized.is_none() {
        subjects.extend(obstacles(fleet, record).map(|_| Subject::Blocked));
        subjects.push(if spec.suspend { Subject::Stop } else { Subject::Run });
    }
    subjects
        .into_iter()
        .map(|subject| Evaluation::of(fleet, record, &ViewId::evaluation(&record.job, subject), now))
        .collect()
}

impl Evaluation {
    pub fn of(fleet: &Fleet, record: &JobRecord, id: &ViewId, now: Moment) -> Self {
        let job = &record.job;
        let progress = match id.subject {
            Subject::Run => progress(fleet, record, id, now),
            // A run that followed at once would keep the pods that have not stopped yet.
            Subject::Stop if job.spec.suspend && check_settled(job, elapsed(record, now)).is_none() => {
                Progress::Pending
            }
            _ => Progress::Complete,
        };
        let obstacles = || obstacles(fleet, record).filter(|_| id.subject != Subject::Stop);
        let (deployment, failures) = match &progress {
            Progress::Pending => (None, None),
            Progress::Complete => (None, obstacles().filter(|_| id.subject == Subject::Blocked)),
            Progress::Deployment(version) => (Some(ViewId::deployment(job, *version)), obstacles()),
            Progress::Failed(why) => {
                let group = fleet
                    .spec_of(record)
                    .groups
                    .first()
                    .map(drover_ops::fleet::group_name)
                    .unwrap_or_default();
                (
                    None,
                    obstacles().or_else(|| Some([(group.to_owned(), Failure::new(why.clone(), 0))].into())),
                )
            }
        };
        let time =
            nanoseconds(job::submitted(fleet, record, job.status.as_ref().and_then(|status| status.version)));
        Self {
            namespace: record.key.namespace().to_string(),
            type_: job::type_name(job.spec.type_),
            job_id: fleet.nomad_id(record),
            job_modify_index: modify_index(job),
            deployment_id: deployment.map(|id| id.to_string()).unwrap_or_default(),
            status: match progress {
                Progress::Pending => "pending",
                Progress::Failed(_) => "failed",
                _ if id.subject == Subject::Blocked && failures.is_some() => "blocked",
                _ => "complete",
            },
            failures,
            indexes: Some(job::indexes(fleet, record)),
            create_time: time,
            modify_time: time,
            ..Self::without_job(id)
        }
    }

    /// That of a purge.
    pub fn without_job(id: &ViewId) -> Self {
        let triggered_by = match id.subject {
            Subject::Stop => "job-deregister",
            Subject::Blocked => "queued-allocs",
            Subject::Run | Subject::Deployment => "job-register",
        };
        Self { id: id.to_string(), priority: 50, triggered_by, status: "complete", ..Self::default() }
    }
}

fn progress(fleet: &Fleet, record: &JobRecord, id: &ViewId, now: Moment) -> Progress {
    let job = &record.job;
    let status =
        job.status.as_ref().filter(|status| Some(status.observed_generation) == job.metadata.generation);
    let Some(status) = status.filter(|status| status.observed_generation >= id.number) else {
        return Progress::Pending;
    };
    if !id.is_of(&job.spec) {
        let own = fleet.revisions_of(record).find(|revision| id.is_of(&revision.parsed.spec));
        return match own.filter(|_| !job.spec.type_.is_batch()) {
            Some(revision) => Progress::Deployment(revision.number),
            None => Progress::Failed("someone else has changed the job since".to_owned()),
        };
    }
    let rollout = status.version.zip(status.deployment.as_ref());
    match rollout {
        _ if job.spec.suspend && status.observed_generation > id.number => {
            return Progress::Failed("someone has stopped the job since".to_owned());
        }
        _ if job.spec.suspend => return Progress::Complete,
        // A system job that does not fit might never miss a deadline.
        Some((_, rollout)) if rollout.state == DeploymentState::Running && job.spec.type_.is_per_node() => {}
        Some((version, rollout)) if rollout.state != DeploymentState::Successful => {
            return Progress::Deployment(version);
        }
        // A revert has been ended, which makes no generation, and the controller has yet to see that.
        _ if status.running_version.is_some() && !job.annotations().contains_key(labels::REVERT) => {
            return Progress::Pending;
        }
        None if is_placed(status) && job.spec.type_.is_batch() => return Progress::Complete,
        _ => {}
    }
    // A new count, or a start, makes no deployment here.
    match check_settled(job, elapsed(record, now)) {
        Some(result) if result.ending == JobWaitEnd::Done && !has_stayed_ready(record, now) => {
            Progress::Pending
        }
        Some(result) if result.ending == JobWaitEnd::Done => {
            rollout.map_or(Progress::Complete, |(version, _)| Progress::Deployment(version))
        }
        Some(result) => Progress::Failed(result.message),
        None => Progress::Pending,
    }
}

fn elapsed(record: &JobRecord, now: Moment) -> Elapsed {
    Elapsed { quiet: now.since(record.moved), stuck: now.since(record.progressed) }
}

/// For `minHealthyTime`, which outside a deployment nothing else waits for. The Job may be older than our watch.
fn has_stayed_ready(record: &JobRecord, now: Moment) -> bool {
    let (spec, conditions) =
        (&record.job.spec, record.job.status.iter().flat_map(|status| &status.conditions));
    let times = spec
        .groups
        .iter()
        .filter(|_| !spec.type_.is_batch())
        .map(|group| Policy::new(spec.type_, group).update.min_healthy_time);
    let mut ages = conditions
        .filter(|condition| condition.type_ == "Ready")
        .map(|ready| Timestamp::now().duration_since(ready.last_transition_time.0));
    let age = ages.next().and_then(|age| age.try_into().ok()).unwrap_or_default();
    now.since(record.moved).max(age) >= times.max().unwrap_or_default()
}

/// As in Nomad, that is all that a batch job's evaluation waits for.
fn is_placed(status: &JobStatus) -> bool {
    status.result.is_some()
        || (status.desired > 0 && status.replicas + status.completed + status.failed >= status.desired)
}

/// By group, why instances get no further.
fn obstacles(fleet: &Fleet, record: &JobRecord) -> Option<BTreeMap<String, Failure>> {
    let groups = record.job.status.iter().flat_map(|status| &status.groups);
    let obstacles = groups.filter_map(|group| {
        let wait = group.waiting.iter().find(|wait| wait.reason.is_obstacle())?;
        let failure = Failure::new(format!("{}: {}", wait.reason, wait.message), fleet.nodes().count());
        Some((job::nomad_group(fleet.spec_of(record), &group.name).to_owned(), failure))
    });
    Some(obstacles.collect()).filter(|all: &BTreeMap<_, _>| !all.is_empty())
}

impl Listed for Evaluation {
    fn id(&self) -> &str {
        &self.id
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.namespace)
    }
}
