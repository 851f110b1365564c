//! Sums a plan up as the Job's status, and announces what has changed in it.

use crate::{
    api::{GroupStatus, JobStatus, WaitReason, labels},
    plan::{
        action::{Action, Lane, Note, Write},
        condition::{self, Conditions},
        names,
        time::Now,
        world::{JobView, Kind},
    },
};

/// The one thing to say of a Job.
struct Summary {
    reason: String,
    message: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    Reconciling,
    Stalled,
}

/// `busy` says that writes to pods or registrations are still outstanding.
pub fn progress(
    job: &JobView,
    before: &JobStatus,
    version: i64,
    groups: Vec<GroupStatus>,
    busy: bool,
    now: &Now,
) -> Option<Action> {
    let sum = |field: fn(&GroupStatus) -> u32| groups.iter().map(field).sum();
    let status = JobStatus {
        version: Some(version),
        desired: sum(|group| group.desired),
        replicas: sum(|group| group.replicas),
        ready: sum(|group| group.ready),
        updated: sum(|group| group.updated),
        groups,
        ..JobStatus::default()
    };
    let summary = summarize(&status, busy);
    write(job, before, status, &summary, now)
}

/// Everything else is kept as it was: the attempts and claims still hold.
pub fn invalid(job: &JobView, before: &JobStatus, error: &str, now: &Now) -> Option<Action> {
    let summary =
        Summary { reason: "InvalidSpec".to_owned(), message: error.to_owned(), state: State::Stalled };
    write(job, before, before.clone(), &summary, now)
}

fn summarize(status: &JobStatus, busy: bool) -> Summary {
    let waiting =
        status.groups.iter().flat_map(|group| group.waiting.iter().map(move |waiting| (group, waiting)));
    if let Some((group, waiting)) = waiting.min_by_key(|(_, waiting)| waiting.reason) {
        let refused = matches!(waiting.reason, WaitReason::PodRefused | WaitReason::RegistrationRefused);
        return Summary {
            reason: waiting.reason.to_string(),
            message: format!("group {}: {}", group.name, waiting.message),
            state: if refused { State::Stalled } else { State::Reconciling },
        };
    }
    let JobStatus { desired, replicas, ready, updated, .. } = *status;
    let (reason, state) = match () {
        () if replicas > desired => ("ScalingDown", State::Reconciling),
        () if updated < replicas => ("Updating", State::Reconciling),
        () if ready < desired => ("Starting", State::Reconciling),
        () if busy => ("Converging", State::Reconciling),
        () => ("Running", State::Ready),
    };
    let message = format!("{ready} of {desired} instances ready, {updated} up to date");
    Summary { reason: reason.to_owned(), message, state }
}

fn write(
    job: &JobView,
    before: &JobStatus,
    mut status: JobStatus,
    summary: &Summary,
    now: &Now,
) -> Option<Action> {
    let conditions = Conditions { previous: &before.conditions, generation: job.meta.generation, now };
    status.observed_generation = job.meta.generation;
    status.selector = Some(format!("{}={}", labels::JOB, names::job_label(&job.meta.key.name)));
    status.conditions =
        [("Ready", State::Ready), ("Reconciling", State::Reconciling), ("Stalled", State::Stalled)]
            .map(|(type_, state)| {
                conditions.state(type_, summary.state == state, &summary.reason, &summary.message)
            })
            .into();
    if status == *before {
        return None;
    }

    let mut notes = Vec::new();
    for group in &status.groups {
        let earlier = before.groups.iter().filter(|it| it.name == group.name).flat_map(|it| &it.waiting);
        let known: Vec<_> = earlier.map(|waiting| waiting.reason).chain([WaitReason::Stopping]).collect();
        notes.extend(group.waiting.iter().filter(|it| !known.contains(&it.reason)).map(|waiting| {
            let message = format!("group {}: {}", group.name, waiting.message);
            Note::warning(Kind::Job, &job.meta, &waiting.reason.to_string(), &message)
        }));
    }
    let is_news =
        condition::find(&before.conditions, "Ready").is_none_or(|ready| ready.reason != summary.reason);
    match summary.state {
        State::Ready if is_news => {
            notes.push(Note::normal(Kind::Job, &job.meta, &summary.reason, &summary.message))
        }
        State::Stalled if is_news && notes.is_empty() => {
            notes.push(Note::warning(Kind::Job, &job.meta, &summary.reason, &summary.message));
        }
        _ => {}
    }
    Some(Action::new(Lane::Urgent, Write::SetJobStatus(job.meta.clone(), Box::new(status))).noting(notes))
}
