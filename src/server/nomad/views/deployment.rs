//! The rollout of one version as Nomad's deployment.

use std::collections::BTreeMap;

use drover_api::{DeploymentState, Group, JobSpec, build};
use drover_core::spec::Policy;
use drover_ops::{
    alloc::State,
    fleet::{Fleet, JobRecord, group_name},
    job::{modify_index, problems},
};
use serde::Serialize;

use super::{Indexes, job, nanoseconds};
use crate::server::{
    call::Listed,
    nomad::ids::{ViewId, nomad_version},
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Deployment {
    #[serde(rename = "ID")]
    pub id: String,
    namespace: String,
    #[serde(rename = "JobID")]
    job_id: String,
    pub job_version: i64,
    job_modify_index: u64,
    job_spec_modify_index: u64,
    job_create_index: u64,
    pub task_groups: BTreeMap<String, GroupState>,
    pub status: &'static str,
    status_description: String,
    #[serde(flatten)]
    indexes: Indexes,
    create_time: i64,
    modify_time: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct GroupState {
    auto_revert: bool,
    auto_promote: bool,
    progress_deadline: u128,
    promoted: bool,
    pub desired_canaries: u16,
    placed_canaries: Vec<String>,
    desired_total: u32,
    placed_allocs: u32,
    healthy_allocs: u32,
    unhealthy_allocs: u32,
}

/// The newest first. A batch job has none.
pub fn all(fleet: &Fleet, record: &JobRecord) -> Vec<Deployment> {
    let Some(status) = record.job.status.as_ref().filter(|_| !record.job.spec.type_.is_batch()) else {
        return Vec::new();
    };
    let past = status.history.iter().map(|past| (past.version, &past.deployment));
    let rollouts = status.version.zip(status.deployment.as_ref()).into_iter().chain(past);
    rollouts.map(|(version, rollout)| Deployment::of(fleet, record, version, rollout)).collect()
}

pub fn numbered(fleet: &Fleet, record: &JobRecord, version: i64) -> Option<Deployment> {
    let status = record.job.status.as_ref()?;
    let past = || status.history.iter().find(|past| past.version == version).map(|past| &past.deployment);
    let rollout = status.deployment.as_ref().filter(|_| status.version == Some(version)).or_else(past)?;
    Some(Deployment::of(fleet, record, version, rollout))
}

impl Deployment {
    fn of(fleet: &Fleet, record: &JobRecord, version: i64, rollout: &drover_api::Deployment) -> Self {
        let job = &record.job;
        let is_current = job.status.as_ref().is_some_and(|status| status.version == Some(version));
        let stored = fleet.revisions_of(record).find(|revision| revision.name == rollout.revision);
        let spec = stored.filter(|_| !is_current).map_or(&job.spec, |revision| &revision.parsed.spec);
        let failure = rollout.failure.as_deref().unwrap_or_default();
        let running_version =
            job.status.as_ref().and_then(|status| status.running_version).filter(|_| is_current);
        // A new count, or a start, makes no deployment here, so it opens the last one again.
        let is_open_again = is_current
            && !record.has_settled
            && !job.spec.suspend
            && rollout.state == DeploymentState::Successful;
        let reopened = build!(drover_api::Deployment { state: DeploymentState::Running, ..rollout.clone() });
        let rollout = if is_open_again { &reopened } else { rollout };
        let (status, description) = match rollout.state {
            DeploymentState::Successful => ("successful", "Deployment completed successfully".to_owned()),
            DeploymentState::Failed => ("failed", format!("Failed: {failure}")),
            DeploymentState::Reverted => {
                let to = running_version.map(|number| format!(" to job version {}", nomad_version(number)));
                ("failed", format!("Failed: {failure} - rolling back{}", to.unwrap_or_default()))
            }
            _ if !is_current || running_version.is_some() => {
                ("cancelled", "Cancelled due to newer version of job".to_owned())
            }
            _ if job.spec.suspend => ("cancelled", "Cancelled because job is stopped".to_owned()),
            _ if rollout.paused => ("paused", "Deployment is paused".to_owned()),
            DeploymentState::AwaitingPromotion => {
                ("running", "Deployment is running but requires manual promotion".to_owned())
            }
            _ => {
                let waits = problems(job)
                    .into_iter()
                    .next()
                    .map(|problem| format!(", and waits: {}", problem.message));
                ("running", format!("Deployment is running{}", waits.unwrap_or_default()))
            }
        };
        let state = |group: &Group| {
            (group_name(group).to_owned(), GroupState::of(fleet, record, spec, group, version, rollout))
        };
        let (time, indexes) =
            (nanoseconds(job::submitted(fleet, record, Some(version))), job::indexes(fleet, record));
        Self {
            id: ViewId::deployment(job, version).to_string(),
            namespace: record.key.namespace().to_string(),
            job_id: fleet.nomad_id(record),
            job_version: nomad_version(version),
            job_modify_index: modify_index(job),
            job_spec_modify_index: modify_index(job),
            job_create_index: indexes.create_index,
            task_groups: spec.groups.iter().map(state).collect(),
            status,
            status_description: description,
            indexes: Indexes { create_index: indexes.create_index.saturating_add_signed(version), ..indexes },
            create_time: time,
            modify_time: time,
        }
    }
}

impl GroupState {
    fn of(
        fleet: &Fleet,
        record: &JobRecord,
        spec: &JobSpec,
        group: &Group,
        version: i64,
        rollout: &drover_api::Deployment,
    ) -> Self {
        let counts =
            record.job.status.iter().flat_map(|status| &status.groups).find(|own| own.name == group.name);
        let desired_total = match counts {
            Some(counts) if spec.type_.is_per_node() => counts.desired,
            _ => spec.count_of(group).into(),
        };
        let is_successful = rollout.state == DeploymentState::Successful;
        let pods =
            fleet.allocs_of(record).filter(|own| !is_successful && own.detail.alloc.group == group.name);
        let own: Vec<_> = pods
            .map(|pod| fleet.summary(record, pod))
            .filter(|alloc| alloc.version == Some(version))
            .collect();
        let count = |is_counted: fn(&drover_ops::alloc::Alloc) -> bool| {
            u32::try_from(own.iter().filter(|alloc| is_counted(alloc)).count()).unwrap_or(u32::MAX)
        };
        let canaries = own.iter().filter(|alloc| alloc.canary == Some(true));
        let placed_canaries: Vec<_> = canaries.filter_map(|alloc| alloc.id.clone()).collect();
        // Nomad's tools promote as soon as the canaries count as healthy, and that takes more than being ready.
        let are_on_trial = !placed_canaries.is_empty() && rollout.state == DeploymentState::Running;
        let has_canaries = rollout.promoted || !placed_canaries.is_empty();
        Self {
            auto_revert: group.update.auto_revert,
            auto_promote: group.update.auto_promote,
            progress_deadline: Policy::new(spec.type_, group).progress_deadline.as_nanos(),
            promoted: rollout.promoted && group.update.canary > 0,
            desired_canaries: if has_canaries { group.update.canary } else { 0 },
            placed_canaries,
            desired_total,
            placed_allocs: if is_successful { desired_total } else { count(|_| true) },
            healthy_allocs: match (is_successful, are_on_trial) {
                (true, _) => desired_total,
                (_, true) => 0,
                _ => count(|alloc| alloc.status == State::Running),
            },
            unhealthy_allocs: count(drover_ops::alloc::Alloc::has_failed),
        }
    }
}

impl Listed for Deployment {
    fn id(&self) -> &str {
        &self.id
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.namespace)
    }
}
