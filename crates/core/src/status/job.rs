//! Sums a plan up as the Job's status, and announces what has changed in it.

use drover_api::{DeploymentState, GroupStatus, JobResult, JobStatus, WaitReason, build, labels};

use super::{dependents, deployment::Progress, preemptions};
use crate::{
    condition::{self, Conditions},
    files,
    object::{Kind, names},
    time::Now,
    world::{JobView, World, problem::Problems},
    writes::{Action, Confirm, Lane, Note, Write},
};

const STARTING: &str = "Starting";

/// The one thing to say of a Job.
pub struct Summary {
    pub state: State,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Ready,
    Reconciling,
    Stalled,
}

impl State {
    pub fn because(self, reason: &str, message: impl Into<String>) -> Summary {
        Summary { state: self, reason: reason.to_owned(), message: message.into() }
    }
}

/// What the groups' statuses do not show.
#[derive(Default)]
pub struct Activity {
    pub progress: Vec<Progress>,
    pub is_migrating: bool,
    pub is_refreshing: bool,
    /// Some instance has found room to preempt, which the stored status may not hold yet.
    pub begins_preemption: bool,
    /// Why a System Job has no instance, which is no fault.
    pub remark: Option<String>,
    /// Writes to pods or registrations are outstanding.
    pub is_busy: bool,
    /// Some batch instance has not finished.
    pub has_work_left: bool,
    /// A pod cannot be stopped until the status has recorded it.
    pub awaits_record: bool,
    /// Which nodes have an instance depends on a dry run that is under way, so there is no status to write yet.
    pub awaits_instances: bool,
    /// The status says why no node fits, which any pod can change.
    pub is_explaining: bool,
    /// What must hold for the status to be written, and the other writes that summing up has called for.
    pub confirms: Vec<Confirm>,
    pub actions: Vec<Action>,
}

/// A status with the groups' sums.
pub fn totals(groups: Vec<GroupStatus>) -> JobStatus {
    let sum = |field: fn(&GroupStatus) -> u32| groups.iter().map(field).sum();
    build!(JobStatus {
        desired: sum(|group| group.desired),
        replicas: sum(|group| group.replicas),
        ready: sum(|group| group.ready),
        updated: sum(|group| group.updated),
        completed: sum(|group| group.completed),
        failed: sum(|group| group.failed),
        groups,
        ..JobStatus::default()
    })
}

pub fn summarize(status: &JobStatus, activity: &Activity, is_suspended: bool) -> Summary {
    let JobStatus { desired, replicas, ready, updated, completed, failed, .. } = *status;
    let waiting =
        status.groups.iter().flat_map(|group| group.waiting.iter().map(move |waiting| (group, waiting)));
    let waiting = waiting
        .min_by_key(|(_, waiting)| waiting.reason)
        .map(|(group, waiting)| (waiting.reason, format!("group {}: {}", group.name, waiting.message)));
    let version = status.version.unwrap_or_default();
    let deployment = status.deployment.as_ref().filter(|_| !is_suspended);
    let state = deployment
        .map(|deployment| deployment.state)
        .filter(|&state| status.running_version.is_none() || state == DeploymentState::Reverted);

    if let Some(state @ (DeploymentState::Failed | DeploymentState::Reverted)) = state {
        let failure = deployment.and_then(|deployment| deployment.failure.as_deref()).unwrap_or_default();
        let instead = status
            .running_version
            .map(|running| format!("; version {running} runs instead"))
            .unwrap_or_default();
        let besides = waiting.map(|(_, message)| format!("; {message}")).unwrap_or_default();
        let reason = if state == DeploymentState::Failed { "DeploymentFailed" } else { "Reverted" };
        return State::Stalled
            .because(reason, format!("version {version} failed: {failure}{instead}{besides}"));
    }
    if let Some((reason, message)) = waiting {
        let refused = matches!(reason, WaitReason::PodRefused | WaitReason::RegistrationRefused);
        return if refused { State::Stalled } else { State::Reconciling }
            .because(&reason.to_string(), message);
    }
    let counts = match (completed + failed, status.running_version) {
        (1.., _) => format!("{completed} of {desired} instances completed, {failed} failed, {ready} running"),
        (0, Some(running)) => {
            format!("{ready} of {desired} instances ready, {updated} reverted to version {running}")
        }
        (0, None) => format!("{ready} of {desired} instances ready, {updated} up to date"),
    };
    let failure = status
        .groups
        .iter()
        .filter(|group| group.failed > 0)
        .find_map(|group| group.outcomes.as_ref()?.last_failure.as_ref());
    let counts =
        failure.into_iter().chain(&activity.remark).fold(counts, |text, more| format!("{text}; {more}"));
    let restarting: u32 = status.groups.iter().map(|group| group.restarting).sum();
    let counts = if restarting == 0 { counts } else { format!("{counts}; {restarting} still to restart") };
    let spares: u32 = status.groups.iter().map(|group| group.spares).sum();
    let counts = if spares == 0 { counts } else { format!("{counts}; {spares} with a spare") };
    let unfinished = desired.saturating_sub(completed + failed);
    let reason = match (status.result, state) {
        (Some(JobResult::Failed), _) => return State::Stalled.because("Failed", counts),
        (Some(_), _) => return State::Ready.because("Complete", counts),
        (_, Some(DeploymentState::Running)) if deployment.is_some_and(|deployment| deployment.paused) => {
            "Paused"
        }
        (_, Some(DeploymentState::AwaitingPromotion)) => {
            let message =
                format!("the canaries are healthy: annotate the Job with {}={version}", labels::PROMOTE);
            return State::Reconciling.because("AwaitingPromotion", message);
        }
        _ if replicas > unfinished => "ScalingDown",
        _ if updated < replicas => "Updating",
        _ if restarting > 0 => "Restarting",
        _ if ready < unfinished => STARTING,
        _ if activity.is_migrating => "Migrating",
        (_, Some(DeploymentState::Running)) if status.history.is_empty() => STARTING,
        (_, Some(DeploymentState::Running)) => "Updating",
        _ if activity.is_refreshing => "RefreshingFiles",
        _ if activity.is_busy => "Converging",
        _ => return State::Ready.because(if is_suspended { "Suspended" } else { "Running" }, counts),
    };
    State::Reconciling.because(reason, counts)
}

/// Whether the new status merely follows pods that are starting, and stores no decision.
pub fn only_counts_starts(before: &JobStatus, status: &JobStatus, summary: &Summary) -> bool {
    let is_undecided = |group: &GroupStatus| {
        let blank = &GroupStatus::default();
        let old = before.groups.iter().find(|stored| stored.name == group.name).unwrap_or(blank);
        old.claims.is_empty()
            && group.claims.is_empty()
            && (&old.outcomes, &old.stable_template) == (&group.outcomes, &group.stable_template)
            && (&old.homes, &old.taken_down, &old.preemptions)
                == (&group.homes, &group.taken_down, &group.preemptions)
    };
    summary.reason == STARTING
        && condition::find(&before.conditions, "Ready").is_none_or(|ready| ready.reason == STARTING)
        && (before.deployment.is_none() || before.deployment == status.deployment)
        && (&before.stable_revision, &before.started) == (&status.stable_revision, &status.started)
        && status.groups.iter().all(is_undecided)
}

/// The write that makes the Job's status say this, unless it does already.
pub fn write(
    world: &World,
    problems: &Problems,
    now: &Now,
    job: &JobView,
    before: &JobStatus,
    mut status: JobStatus,
    summary: &Summary,
) -> Option<Action> {
    let conditions = Conditions { previous: &before.conditions, generation: job.meta.generation, now };
    status.observed_generation = job.meta.generation;
    status.confined = files::confines_runs(job, before);
    status.selector = Some(format!("{}={}", labels::JOB, names::job_label(&job.meta.key.name)));
    let states = [("Ready", State::Ready), ("Reconciling", State::Reconciling), ("Stalled", State::Stalled)];
    let states = states.map(|(type_, state)| (type_, summary.state == state));
    let results =
        status.result.map(|result| (if result == JobResult::Failed { "Failed" } else { "Complete" }, true));
    let state = |(type_, holds)| conditions.state(type_, holds, &summary.reason, &summary.message);
    status.conditions = states.into_iter().chain(results).map(state).collect();
    status.conditions.extend(dependents::conditions(world, problems, job, &conditions));
    if status == *before {
        return None;
    }
    let mut notes = announce(job, before, &status, summary);
    notes.extend(dependents::announce(job, before, &status));
    Some(Action::new(Lane::Urgent, Write::SetJobStatus(job.meta.clone(), Box::new(status))).noting(notes))
}

fn announce(job: &JobView, before: &JobStatus, status: &JobStatus, summary: &Summary) -> Vec<Note> {
    let mut notes = Vec::new();
    for group in &status.groups {
        let earlier = before
            .groups
            .iter()
            .filter(|stored| stored.name == group.name)
            .flat_map(|stored| &stored.waiting);
        let known: Vec<_> = earlier
            .map(|waiting| waiting.reason)
            .chain([WaitReason::Stopping, WaitReason::Preempting])
            .collect();
        let stored = before.groups.iter().filter(|stored| stored.name == group.name);
        let named =
            Vec::from_iter(stored.flat_map(|stored| &stored.preemptions).flat_map(|stored| &stored.victims));
        for new in
            group.preemptions.iter().filter(|new| new.victims.iter().any(|victim| !named.contains(&victim)))
        {
            let message =
                format!("group {}: instance {}: {}", group.name, new.instance, preemptions::describe(new));
            notes.push(Note::warning(Kind::Job, &job.meta, "Preempting", &message));
        }
        notes.extend(group.waiting.iter().filter(|waiting| !known.contains(&waiting.reason)).map(
            |waiting| {
                let message = format!("group {}: {}", group.name, waiting.message);
                Note::warning(Kind::Job, &job.meta, &waiting.reason.to_string(), &message)
            },
        ));
    }
    let is_news =
        condition::find(&before.conditions, "Ready").is_none_or(|ready| ready.reason != summary.reason);
    if is_news && notes.iter().all(|note| note.reason != summary.reason) {
        let note = if summary.state == State::Stalled { Note::warning } else { Note::normal };
        let is_milestone = summary.state != State::Reconciling || summary.reason == "AwaitingPromotion";
        if is_milestone {
            notes.push(note(Kind::Job, &job.meta, &summary.reason, &summary.message));
        }
    }
    if let (Some(old), Some(new)) = (&before.deployment, &status.deployment)
        && old.revision == new.revision
    {
        let version = status.version.unwrap_or_default();
        let note =
            |reason, what| Note::normal(Kind::Job, &job.meta, reason, &format!("Version {version} {what}."));
        if new.promoted && !old.promoted {
            notes.push(note("Promoted", "is promoted"));
        }
        if new.state == DeploymentState::Successful && old.state != new.state {
            notes.push(note("DeploymentSuccessful", "is rolled out"));
        }
    }
    notes
}
