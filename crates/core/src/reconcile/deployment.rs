//! Reads from a Job's status and annotations which version is to run, and how its deployment stands.
//!
//! A decision takes effect only once it is stored in the status, so a promotion or a revert outlives the
//! leader that made it. Reverting never touches the spec.

use drover_api::{Deployment, DeploymentState, Instances, JobStatus, build, labels};

use crate::{
    spec::ParsedSpec,
    time::Moment,
    world::{JobView, Stored, Versions},
};

pub struct DeploymentView<'a> {
    /// The version to run, the revision that holds it, and its number if it is not the spec's.
    pub running: &'a ParsedSpec,
    pub running_revision: String,
    pub running_version: Option<i64>,
    /// The deployment of the spec's version. Batch Jobs have none.
    pub current: Option<Deployment>,
    /// That version has no stored deployment yet.
    pub is_new: bool,
    pub holds_canaries: bool,
    pub has_failed: bool,
    /// It has failed although none of its pods has, for want of room say. It goes on trying one instance.
    pub is_only_late: bool,
    /// The earlier versions that have failed, and are still stored.
    pub failed_before: Vec<&'a ParsedSpec>,
    /// When deadlines count from, while there are any.
    pub watched_since: Option<Moment>,
    /// A person asked for the running version, so the deployment is left as it is.
    pub is_overridden: bool,
    pub is_promotion_asked: bool,
    pub is_pause_asked: bool,
    pub is_failure_asked: bool,
    pub is_paused: bool,
    pub can_revert: bool,
    /// What is wrong with the annotations.
    pub bad_request: Option<String>,
}

impl<'a> DeploymentView<'a> {
    /// `hearing_since` keeps an outage of our own from counting against a deadline.
    pub fn new(
        job: &JobView,
        status: &JobStatus,
        parsed: &'a ParsedSpec,
        versions: &Versions<'a>,
        hearing_since: Moment,
    ) -> Self {
        let (revision, number) = (versions.name(&job.meta, parsed), versions.number(parsed));
        let stored = status.deployment.as_ref().filter(|stored| stored.revision == revision);
        let fresh = || build!(Deployment { revision: revision.clone(), state: DeploymentState::Running });
        let current = (!parsed.spec.type_.is_batch()).then(|| stored.cloned().unwrap_or_else(fresh));
        let state = current.as_ref().map(|deployment| deployment.state);
        let stable = status
            .stable_revision
            .as_deref()
            .filter(|name| *name != revision)
            .and_then(|name| versions.named(name));

        let requested = requested_version(job, number, status, versions);
        let asked = [(labels::PROMOTE, &job.promote), (labels::PAUSE, &job.pause), (labels::FAIL, &job.fail)]
            .map(|(name, text)| names_version(name, text.as_deref(), number));
        let bad_request =
            requested.as_ref().err().or(asked.iter().find_map(|one| one.as_ref().err())).cloned();
        let [is_promotion_asked, is_pause_asked, is_failure_asked] = asked.map(|one| one == Ok(true));
        let requested = requested.ok().flatten();
        let other = requested.or(stable.filter(|_| state == Some(DeploymentState::Reverted)));
        let is_open = other.is_none() && state.is_some_and(|state| state != DeploymentState::Successful);
        let has_failed =
            is_open && matches!(state, Some(DeploymentState::Failed | DeploymentState::Reverted));
        let is_paused = is_open && stored.is_some_and(|stored| stored.paused);
        let is_watched = is_open
            && !is_paused
            && !parsed.spec.suspend
            && stored.is_some_and(|stored| stored.state == DeploymentState::Running);
        let past = status.history.iter().map(|past| &past.deployment);
        let failed = past
            .chain(status.deployment.iter().filter(|_| stored.is_none()))
            .filter(|earlier| earlier.failure.is_some());
        Self {
            running: other.map_or(parsed, |other| other.parsed),
            running_revision: other.map_or(revision, |other| other.name.to_owned()),
            running_version: other.map(|other| other.number),
            is_new: is_open && stored.is_none(),
            holds_canaries: is_open && current.as_ref().is_some_and(|deployment| !deployment.promoted),
            current,
            has_failed,
            is_only_late: has_failed
                && !is_failure_asked
                && status.groups.iter().all(|group| group.failed_on == Instances::default()),
            failed_before: failed
                .filter_map(|earlier| Some(versions.named(&earlier.revision)?.parsed))
                .collect(),
            watched_since: is_watched.then(|| job.stage_since.max(hearing_since)),
            is_overridden: requested.is_some(),
            is_promotion_asked,
            is_pause_asked,
            is_failure_asked,
            is_paused,
            can_revert: stable.is_some(),
            bad_request,
        }
    }
}

/// Whether an annotation that holds a version's number holds the current one's.
fn names_version(annotation: &str, text: Option<&str>, current: i64) -> Result<bool, String> {
    match text.map(|text| text.trim().parse::<i64>()) {
        None => Ok(false),
        // A number from the future would one day act on a deployment that nobody has looked at.
        Some(Ok(version)) if version <= current => Ok(version == current),
        Some(_) => Err(format!("the {annotation} annotation must be a version number, {current} at most")),
    }
}

/// The two numbers of the revert annotation.
pub fn parse_revert(text: &str) -> Option<(i64, i64)> {
    let (from, to) = text.split_once(':')?;
    from.trim().parse().ok().zip(to.trim().parse().ok())
}

/// The version that the annotation `from:to` asks for, if the spec is still version `from`.
fn requested_version<'a>(
    job: &JobView,
    current: i64,
    status: &JobStatus,
    versions: &Versions<'a>,
) -> Result<Option<Stored<'a>>, String> {
    let (name, Some(text)) = (labels::REVERT, &job.revert) else { return Ok(None) };
    let (from, to) = parse_revert(text)
        .ok_or_else(|| format!("the {name} annotation must be <current version>:<version to run>"))?;
    if from > current {
        return Err(format!("the {name} annotation starts with {from}, and the spec is version {current}"));
    }
    if from != current || to == current {
        return Ok(None);
    }
    // A revision that was run again has a later number now.
    let past = status.history.iter().find(|past| past.version == to);
    let stored = versions.numbered(to).or_else(|| versions.named(&past?.deployment.revision));
    let stored =
        stored.ok_or_else(|| format!("the {name} annotation asks for version {to}, which is not stored"))?;
    Ok((stored.number != current).then_some(Stored { number: to, ..stored }))
}
