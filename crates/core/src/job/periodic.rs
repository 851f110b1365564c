//! Launches a periodic Job's runs, each a Job of its own.
//!
//! A run's name is its scheduled time, so however many leaders try, one is created. The next time is
//! stored and moves on only when that run exists, and a run is collected only after that.

use drover_api::{Job, JobResult, JobSpec, JobStatus, Periodic, Schedule, WaitReason, build, labels};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{Input, validation};
use crate::{
    object::{Key, Kind, names},
    spec::{ParsedSpec, cron::Timetable},
    status::job::State,
    world::{JobView, Link, World},
    writes::{Action, Confirm, Denial, Lane, Note, Write},
};

pub fn plan(
    input: &Input,
    job: &JobView,
    before: &JobStatus,
    parsed: &ParsedSpec,
    timetable: &Timetable,
) -> Vec<Action> {
    let (now, Some(periodic)) = (input.now, &parsed.spec.periodic) else { return Vec::new() };
    let runs: Vec<_> = input.world.jobs.linked(Link::Owner(job.meta.as_owner())).collect();
    let stored = before.schedule.clone().unwrap_or_default();
    let (mut last, mut next) = (stored.last.map(|time| time.0), stored.next.map(|time| time.0));
    let mut actions = expired(&runs, periodic, last);
    let validation = validation::validate(input, job, before, parsed);
    actions.extend(validation.dry_runs);
    let mut may_launch = validation.problem.is_none();
    for run in runs.iter().filter(|run| run.scheduled_for <= last && is_obsolete(input.world, run, parsed)) {
        let message = format!(
            "Deleted Job {}: its pods were refused, and the template has changed since.",
            run.meta.key.name
        );
        let note = Note::normal(Kind::Job, &job.meta, "RunDeleted", &message);
        actions.push(Action::new(Lane::Bulk, Write::DeleteJob(run.meta.clone())).noting([note]));
        // The next run waits until this one has gone, so that it is not skipped as an overlap.
        may_launch = false;
    }

    // A new or edited schedule starts from now, unless a run is owed that it would have made too.
    if before.observed_generation != job.meta.generation || next.is_none() {
        let is_owed = |next: &Timestamp| *next <= now.wall && timetable.last_up_to(*next) == Some(*next);
        let from = last.map_or(now.wall, |last| last.max(now.wall));
        next = next.filter(is_owed).or_else(|| timetable.first_after(from));
    }
    next = next.filter(|_| !parsed.spec.suspend);

    let mut skipped = None;
    // A run keeps its template, so one that is refused would never finish, and would hold back later runs.
    // It stays owed instead.
    if let Some(due) = next.filter(|&due| may_launch && now.poll_wall_time(due)) {
        // Of the times that were missed, only the latest is made up for.
        let made = runs.iter().filter_map(|run| run.scheduled_for).filter(|&time| time >= due).max();
        let time = made.or_else(|| timetable.last_up_to(now.wall)).unwrap_or(due).max(due);
        let run = new_run(job, &parsed.spec, time);
        // By name and not by owner, since a run in progress outlives a purge of its parent.
        let is_running = |run: &JobView| {
            let is_ours =
                run.scheduled_for.is_some_and(|time| names::run(&job.meta.key, time) == run.meta.key);
            is_ours && run.result().is_none() && !run.meta.deleting && !is_stopped(input.world, run)
        };
        if made.is_none() {
            let has_pods = input.world.runs_with_pods(&job.meta.key).next().is_some();
            if periodic.prohibit_overlap && (has_pods || input.world.jobs.iter().any(is_running)) {
                skipped = Some("the run before it has not finished");
            } else if input.world.jobs.get(&Key::of(&run.metadata)).is_some() {
                skipped = Some("another Job has its name");
            }
        }
        if made.is_some() || skipped.is_some() {
            (last, next) = (Some(time), timetable.first_after(time));
            if let Some(next) = next {
                // For the alarm.
                now.poll_wall_time(next);
            }
        } else {
            actions.push(launch(job, run, time));
        }
    }

    let asked =
        job.launch.clone().and_then(Result::ok).filter(|&time| Some(time) > last && !parsed.spec.suspend);
    // A run that is due goes first, since `last` would pass it.
    if let Some(time) =
        asked.filter(|&time| may_launch && next.is_none_or(|next| time < next) && now.poll_wall_time(time))
    {
        if input.world.jobs.get(&names::run(&job.meta.key, time)).is_some() {
            last = Some(time);
        } else {
            actions.push(launch(job, new_run(job, &parsed.spec, time), time));
        }
    }

    let summary = match (
        input
            .refusals
            .others()
            .find(|refusal| refusal.target.kind == Kind::Job && refusal.target.key != job.meta.key),
        next,
    ) {
        (Some(refusal), _) => State::Stalled.because("RunRefused", refusal.message()),
        _ if matches!(job.launch, Some(Err(_))) => State::Stalled.because(
            "InvalidRequest",
            format!("the {} annotation must be a time such as 2030-01-31T04:30:00Z", labels::LAUNCH),
        ),
        (None, _) if parsed.spec.suspend => State::Ready.because("Suspended", "no run is scheduled"),
        (None, Some(next)) => validation
            .problem
            .unwrap_or_else(|| State::Ready.because("Scheduled", format!("the next run is at {next}"))),
        (None, None) => State::Stalled.because("InvalidSpec", "spec.periodic.crons: no future time matches"),
    };
    let note = skipped.zip(last).map(|(why, time)| {
        Note::warning(Kind::Job, &job.meta, "RunSkipped", &format!("Skipped {time}: {why}."))
    });
    let status = build!(JobStatus {
        schedule: Some(build!(Schedule { last: last.map(Time), next: next.map(Time) })),
        ..JobStatus::default()
    });
    actions.extend(input.say(job, before, status, &summary).map(|write| write.noting(note)));
    actions
}

fn launch(parent: &JobView, run: Job, time: Timestamp) -> Action {
    let message = format!("Created Job {} for {time}.", run.metadata.name.as_deref().unwrap_or_default());
    let note = Note::normal(Kind::Job, &parent.meta, "RunLaunched", &message);
    let create = Action::new(Lane::Urgent, Write::CreateJob(Box::new(run)));
    create.confirming([Confirm::Unchanged(Kind::Job, parent.meta.clone())]).noting([note])
}

/// A run that never started because its templates are refused, and whose parent has others by now. It
/// would never get a result. One that only waits for room in a quota is sound.
fn is_obsolete(world: &World, run: &JobView, parent: &ParsedSpec) -> bool {
    let (Ok(parsed), Some(status)) = (&run.parsed, &run.status) else { return false };
    let mut waiting = status.groups.iter().flat_map(|group| &group.waiting);
    let is_refused = waiting.any(|wait| {
        wait.reason == WaitReason::PodRefused && !Denial::from_message(&wait.message).is_over_quota()
    });
    let has_started = status.groups.iter().any(|group| !group.attempts.is_empty())
        || world.pods.count(&Link::Owner(run.meta.as_owner())) > 0;
    let is_outdated = parsed
        .groups
        .iter()
        .any(|own| parent.group(&own.spec.name).is_none_or(|current| current.hash != own.hash));
    is_refused && !has_started && is_outdated && !run.meta.deleting
}

/// A run that a person has stopped gets no result. It is over once its pods are.
fn is_stopped(world: &World, run: &JobView) -> bool {
    let is_suspended = run.parsed.as_ref().is_ok_and(|parsed| parsed.spec.suspend);
    is_suspended && world.pods.linked(Link::Owner(run.meta.as_owner())).all(|pod| pod.has_ended())
}

fn new_run(parent: &JobView, spec: &JobSpec, time: Timestamp) -> Job {
    let mut metadata = names::run(&parent.meta.key, time).to_metadata();
    metadata.labels = Some([(labels::PARENT.to_owned(), names::job_label(&parent.meta.key.name))].into());
    metadata.annotations = Some([(labels::SCHEDULED_FOR.to_owned(), time.to_string())].into());
    metadata.owner_references = Some(vec![parent.meta.as_owner().to_reference()]);
    // A run can outlive its parent, and must still be let read the variables that are kept under this name.
    let nomad_name = Some(spec.nomad_name.clone().unwrap_or_else(|| parent.meta.key.name.to_string()));
    Job { metadata, spec: build!(JobSpec { periodic: None, nomad_name, ..spec.clone() }), status: None }
}

/// The finished runs past the history limits.
fn expired(runs: &[&JobView], periodic: &Periodic, recorded: Option<Timestamp>) -> Vec<Action> {
    let limits = [
        (JobResult::Complete, periodic.completed_history.unwrap_or(3)),
        (JobResult::Failed, periodic.failed_history.unwrap_or(1)),
    ];
    let mut actions = Vec::new();
    for (result, limit) in limits {
        let mut finished: Vec<_> =
            runs.iter().filter(|run| run.result() == Some(result) && !run.meta.deleting).collect();
        finished.sort_by_key(|run| std::cmp::Reverse(run.scheduled_for));
        let old = finished.into_iter().skip(limit.into()).filter(|run| run.scheduled_for <= recorded);
        actions.extend(old.map(|run| Action::new(Lane::Bulk, Write::DeleteJob(run.meta.clone()))));
    }
    actions
}
