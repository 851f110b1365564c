//! Moves a Job's deployment on from how far its groups have come, and keeps the history of its versions.

use drover_api::{Deployment, DeploymentState, JobResult, JobStatus, PastVersion, build};

use crate::{reconcile::JobContext, world::Versions};

/// How many past versions the status lists. Each may quote a failure, so this bounds its size.
const LONGEST_HISTORY: usize = 10;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Canaries {
    NotNeeded,
    Pending,
    /// Healthy, and the group has `autoPromote`.
    Promotable,
    /// Healthy, and waiting for a person.
    AwaitingPromotion,
}

/// How far one group has come.
#[derive(Clone, Debug)]
pub struct Progress {
    pub is_complete: bool,
    /// Pods have shown the template to work. A group with no instances is complete without that.
    pub is_proven: bool,
    pub canaries: Canaries,
    pub failure: Option<String>,
    /// On how many of its instances the deployment has failed, and how many of those are healthy now.
    pub failed_on: usize,
    pub recovered: usize,
    pub reverts: bool,
}

/// Fills in what the status says of versions. A version is reverted to at most once: the one that comes back has no
/// deployment of its own to fail.
pub fn conclude(cx: &JobContext, groups: &[Progress], status: &mut JobStatus) {
    let view = &cx.deployment;
    status.version = Some(cx.versions.number(cx.parsed));
    status.running_version = view.running_version;
    status.history = history(cx.status, &cx.versions.name(&cx.job.meta, cx.parsed), &cx.versions);
    status.deployment.clone_from(&view.current);
    let is_frozen = cx.is_suspended || view.is_overridden || view.running_version.is_some();
    let is_successful = |deployment: &Deployment| deployment.state == DeploymentState::Successful;
    if let Some(deployment) =
        status.deployment.as_mut().filter(|deployment| !is_frozen && !is_successful(deployment))
    {
        advance(cx, deployment, groups);
        let is_open =
            matches!(deployment.state, DeploymentState::Running | DeploymentState::AwaitingPromotion);
        deployment.paused = is_open && view.is_pause_asked;
    }
    let is_sound = view.is_overridden || status.deployment.as_ref().is_some_and(is_successful);
    let is_proven =
        groups.iter().all(|group| group.is_complete) && groups.iter().any(|group| group.is_proven);
    let is_stable = is_sound && is_proven && !cx.is_suspended;
    status.stable_revision =
        if is_stable { Some(view.running_revision.clone()) } else { cx.status.stable_revision.clone() };
}

fn advance(cx: &JobContext, deployment: &mut Deployment, groups: &[Progress]) {
    let any = |canaries| groups.iter().any(|group| group.canaries == canaries);
    let failed_state = |reverts: bool| {
        if reverts && cx.deployment.can_revert { DeploymentState::Reverted } else { DeploymentState::Failed }
    };
    if cx.deployment.is_failure_asked {
        if !cx.deployment.has_failed {
            deployment.state = failed_state(groups.iter().any(|group| group.reverts));
            deployment.failure = Some("it was marked as failed".to_owned());
        }
    } else if groups.iter().all(|group| group.is_complete) {
        // It may have failed by being slow, and got there all the same.
        (deployment.state, deployment.failure) = (DeploymentState::Successful, None);
    } else if cx.deployment.has_failed {
        if groups.iter().any(|group| group.failed_on > 0)
            && groups.iter().all(|group| group.recovered == group.failed_on)
        {
            (deployment.state, deployment.failure) = (DeploymentState::Running, None);
        }
    } else if let Some(failed) = groups.iter().find(|group| group.failure.is_some()) {
        deployment.state = failed_state(failed.reverts);
        deployment.failure.clone_from(&failed.failure);
    } else if !any(Canaries::Pending) && (any(Canaries::Promotable) || any(Canaries::AwaitingPromotion)) {
        deployment.promoted = cx.deployment.is_promotion_asked || !any(Canaries::AwaitingPromotion);
        deployment.state =
            if deployment.promoted { DeploymentState::Running } else { DeploymentState::AwaitingPromotion };
        deployment.failure = None;
    } else if deployment.state == DeploymentState::AwaitingPromotion {
        deployment.state = DeploymentState::Running;
    }
}

/// The history, with the version that the status was about if `current`, a revision's name, has followed it.
fn history(before: &JobStatus, current: &str, versions: &Versions) -> Vec<PastVersion> {
    let mut history = before.history.clone();
    let Some(version) = before.version else { return history };
    // Batch work has a result where others have a deployment.
    let of_batch = || {
        let state = match before.result {
            None => DeploymentState::Running,
            Some(JobResult::Failed) => DeploymentState::Failed,
            Some(_) => DeploymentState::Successful,
        };
        let failed = before.groups.iter().filter(|group| group.failed > 0);
        let failure = failed.filter_map(|group| group.outcomes.as_ref()?.last_failure.clone()).next();
        Some(build!(Deployment { revision: versions.numbered(version)?.name.to_owned(), state, failure }))
    };
    if let Some(deployment) = before.deployment.clone().or_else(of_batch)
        && deployment.revision != current
    {
        history.insert(0, build!(PastVersion { version, deployment }));
        history.truncate(LONGEST_HISTORY);
    }
    history
}
