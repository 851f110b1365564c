//! Decides which version of a Job runs, and how the rollout of its newest one stands.
//!
//! A decision takes effect only once it is stored in the Job's status, so a promotion or a revert
//! outlives the leader that made it. Reverting never touches the spec.

use drover_api::{Deployment, DeploymentState, Instances, JobResult, JobStatus, PastVersion, build, labels};

use crate::{
    spec::ParsedSpec,
    time::Moment,
    world::{JobView, Stored, Versions},
};

/// How many past versions the status lists. Each may quote a failure, so this bounds its size.
const LONGEST_HISTORY: usize = 10;

/// What the stored state means for this plan.
pub struct Course<'a> {
    /// The version to run.
    pub parsed: &'a ParsedSpec,
    /// Its number, if it is not the spec's.
    pub running_version: Option<i64>,
    /// This plan is the first for the spec's version.
    pub is_new: bool,
    pub holds_canaries: bool,
    pub has_failed: bool,
    /// It has failed although none of its pods has, for want of room say. It goes on trying one instance.
    pub is_only_late: bool,
    /// The earlier versions that have failed, and are still stored.
    pub failed_before: Vec<&'a ParsedSpec>,
    /// When deadlines count from, while there are any.
    pub watched_since: Option<Moment>,
    /// What is wrong with the Job's annotations.
    pub bad_request: Option<String>,
    /// `None` for batch Jobs, which have no deployments.
    deployment: Option<Deployment>,
    /// A person asked for `parsed`, so the deployment is left as it is.
    is_overridden: bool,
    /// The revision that holds `parsed`.
    revision: String,
    has_word: bool,
    can_revert: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Canaries {
    NotNeeded,
    Pending,
    /// Healthy, and the group has `autoPromote`.
    Promotable,
    /// Healthy, and waiting for a person.
    AwaitingWord,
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

impl<'a> Course<'a> {
    /// `hearing_since` keeps an outage of our own from counting against a deadline.
    pub fn new(
        job: &JobView,
        status: &JobStatus,
        parsed: &'a ParsedSpec,
        versions: &Versions<'a>,
        hearing_since: Moment,
    ) -> Self {
        let (revision, number) = (versions.name(&job.meta, parsed), versions.number(parsed));
        let stored = status.deployment.as_ref().filter(|it| it.revision == revision);
        let fresh = || {
            build!(Deployment {
                revision: revision.clone(),
                state: DeploymentState::Running,
                promoted: false,
                failure: None,
            })
        };
        let deployment = (!parsed.spec.type_.is_batch()).then(|| stored.cloned().unwrap_or_else(fresh));
        let state = deployment.as_ref().map(|it| it.state);
        let stable = status
            .stable_revision
            .as_deref()
            .filter(|name| *name != revision)
            .and_then(|it| versions.named(it));

        let requested = job
            .revert
            .as_deref()
            .map(|text| requested(text, number, status, versions))
            .transpose()
            .map(Option::flatten);
        let word = job.promote.as_deref().map(|text| {
            // A number from the future would one day promote canaries that nobody has looked at.
            let version = text.trim().parse::<i64>().ok().filter(|version| *version <= number);
            version.ok_or_else(|| {
                format!("the {} annotation must be a version number, {number} at most", labels::PROMOTE)
            })
        });
        let bad_request =
            requested.as_ref().err().or(word.as_ref().and_then(|it| it.as_ref().err())).cloned();
        let requested = requested.ok().flatten();
        let other = requested.or(stable.filter(|_| state == Some(DeploymentState::Reverted)));
        let is_open = other.is_none() && state.is_some_and(|state| state != DeploymentState::Successful);
        let has_failed =
            is_open && matches!(state, Some(DeploymentState::Failed | DeploymentState::Reverted));
        let earlier = status
            .history
            .iter()
            .map(|past| &past.deployment)
            .chain(status.deployment.iter().filter(|_| stored.is_none()));
        let is_watched = stored.is_some_and(|it| it.state == DeploymentState::Running);
        Self {
            parsed: other.map_or(parsed, |it| it.parsed),
            running_version: other.map(|it| it.number),
            is_new: is_open && stored.is_none(),
            holds_canaries: is_open && deployment.as_ref().is_some_and(|it| !it.promoted),
            has_failed,
            is_only_late: has_failed
                && status.groups.iter().all(|group| group.failed_on == Instances::default()),
            failed_before: earlier
                .filter(|earlier| earlier.failure.is_some())
                .filter_map(|earlier| Some(versions.named(&earlier.revision)?.parsed))
                .collect(),
            watched_since: (is_open && is_watched && !parsed.spec.suspend)
                .then(|| job.stage_since.max(hearing_since)),
            bad_request,
            deployment,
            is_overridden: requested.is_some(),
            revision: other.map_or(revision, |it| it.name.to_owned()),
            has_word: word == Some(Ok(number)),
            can_revert: stable.is_some(),
        }
    }

    /// The deployment and the stable revision to store. A version is reverted to at most once: the
    /// version that comes back has no deployment of its own to fail.
    pub fn conclude(
        &self,
        before: &JobStatus,
        groups: &[Progress],
        suspended: bool,
    ) -> (Option<Deployment>, Option<String>) {
        let mut deployment = self.deployment.clone();
        let is_frozen = suspended || self.is_overridden || self.running_version.is_some();
        if let Some(deployment) =
            deployment.as_mut().filter(|it| !is_frozen && it.state != DeploymentState::Successful)
        {
            self.advance(deployment, groups);
        }
        let is_sound = self.is_overridden
            || deployment.as_ref().is_some_and(|it| it.state == DeploymentState::Successful);
        let is_proven = groups.iter().all(|it| it.is_complete) && groups.iter().any(|it| it.is_proven);
        let is_stable = is_sound && is_proven && !suspended;
        (deployment, if is_stable { Some(self.revision.clone()) } else { before.stable_revision.clone() })
    }

    fn advance(&self, deployment: &mut Deployment, groups: &[Progress]) {
        let any = |canaries| groups.iter().any(|group| group.canaries == canaries);
        let canaries_are_healthy =
            !any(Canaries::Pending) && (any(Canaries::Promotable) || any(Canaries::AwaitingWord));
        if groups.iter().all(|group| group.is_complete) {
            // It may have failed by being slow, and got there all the same.
            (deployment.state, deployment.failure) = (DeploymentState::Successful, None);
        } else if self.has_failed {
            let has_recovered = groups.iter().any(|group| group.failed_on > 0)
                && groups.iter().all(|group| group.recovered == group.failed_on);
            if has_recovered {
                (deployment.state, deployment.failure) = (DeploymentState::Running, None);
            }
        } else if let Some((group, failure)) = groups.iter().find_map(|it| Some((it, it.failure.clone()?))) {
            let reverts = group.reverts && self.can_revert;
            deployment.state = if reverts { DeploymentState::Reverted } else { DeploymentState::Failed };
            deployment.failure = Some(failure);
        } else if canaries_are_healthy {
            deployment.promoted = self.has_word || !any(Canaries::AwaitingWord);
            deployment.state = if deployment.promoted {
                DeploymentState::Running
            } else {
                DeploymentState::AwaitingPromotion
            };
            deployment.failure = None;
        } else if deployment.state == DeploymentState::AwaitingPromotion {
            deployment.state = DeploymentState::Running;
        }
    }
}

/// The two numbers of the revert annotation.
pub fn parse_revert(text: &str) -> Option<(i64, i64)> {
    let (from, to) = text.split_once(':')?;
    from.trim().parse().ok().zip(to.trim().parse().ok())
}

/// The version that `from:to` asks for, if the spec is still version `from`.
fn requested<'a>(
    text: &str,
    current: i64,
    status: &JobStatus,
    versions: &Versions<'a>,
) -> Result<Option<Stored<'a>>, String> {
    let name = labels::REVERT;
    match parse_revert(text)
        .ok_or_else(|| format!("the {name} annotation must be <current version>:<version to run>"))?
    {
        (from, _) if from > current => {
            Err(format!("the {name} annotation starts with {from}, and the spec is version {current}"))
        }
        (from, to) if from != current || to == current => Ok(None),
        (_, to) => {
            // A revision that was run again has a later number now.
            let past = status.history.iter().find(|past| past.version == to);
            let stored = versions.numbered(to).or_else(|| versions.named(&past?.deployment.revision));
            let stored = stored
                .ok_or_else(|| format!("the {name} annotation asks for version {to}, which is not stored"))?;
            Ok((stored.number != current).then_some(Stored { number: to, ..stored }))
        }
    }
}

/// The history, with the version that the status was about if `current`, a revision's name, has followed it.
pub fn history(before: &JobStatus, current: &str, versions: &Versions) -> Vec<PastVersion> {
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
        Some(build!(Deployment {
            revision: versions.numbered(version)?.name.to_owned(),
            state,
            promoted: false,
            failure,
        }))
    };
    if let Some(deployment) = before.deployment.clone().or_else(of_batch)
        && deployment.revision != current
    {
        history.insert(0, build!(PastVersion { version, deployment }));
        history.truncate(LONGEST_HISTORY);
    }
    history
}
