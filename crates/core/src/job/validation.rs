//! Finds out what the API server thinks of the templates of a Job that has no pods of its own to show that.

use drover_api::{JobStatus, WaitReason};

use super::Input;
use crate::{
    condition,
    schedule::admission::{RECHECK_AFTER, dry_run, dry_run_refusal},
    spec::ParsedSpec,
    status::job::{State, Summary},
    world::{AdmissionNews, JobView, Link},
    writes::Action,
};

/// The reason of a periodic or parameterized Job until the API server has judged its templates.
const VALIDATING: &str = "Validating";

#[derive(Default)]
pub struct Validation {
    pub dry_runs: Vec<Action>,
    /// What to say of the Job, unless every template is known to be valid.
    pub problem: Option<Summary>,
}

/// The dry run of each of the Job's templates, for a caller that makes them before it plans.
pub fn dry_runs(input: &Input, job: &JobView) -> Vec<Action> {
    let (Ok(parsed), Some(status)) = (&job.parsed, &job.status) else { return Vec::new() };
    let cx = input.context(job, status, parsed);
    parsed.groups.iter().filter_map(|template| dry_run(&cx, template)).collect()
}

/// For a periodic or parameterized Job. The answer is kept in its status, so a new leader asks nothing.
pub fn validate(input: &Input, job: &JobView, status: &JobStatus, parsed: &ParsedSpec) -> Validation {
    let (mut validation, &Input { world, now, .. }) = (Validation::default(), input);
    if parsed.spec.suspend {
        return validation;
    }
    let cx = &input.context(job, status, parsed);
    let refused = WaitReason::PodRefused.to_string();
    let is_current = status.observed_generation == job.meta.generation;
    let stored = condition::find(&status.conditions, "Ready");
    let was_refused = stored.filter(|ready| ready.reason == refused);
    let was_valid =
        is_current && was_refused.is_none() && stored.is_some_and(|ready| ready.reason != VALIDATING);
    // A policy can come after the template. It then shows first in a run.
    let runs = world.jobs.linked(Link::Owner(cx.owner.clone()));
    let has_refused_run = runs.chain(world.jobs.linked(Link::Template(job.meta.key.clone()))).any(|run| {
        let ready = run.status.as_ref().and_then(|status| condition::find(&status.conditions, "Ready"));
        ready.is_some_and(|ready| ready.reason == refused)
    });

    let mut is_undecided = false;
    for task_group in &parsed.groups {
        let refusal = dry_run_refusal(cx, task_group);
        let known = cx.admission(task_group).filter(|known| known.news != AdmissionNews::DryRunLost);
        let is_valid = !world.answers_dry_runs
            || was_valid
            || known.is_some_and(|known| known.edited.is_none() || was_refused.is_none());
        let is_suspect =
            has_refused_run && known.is_none_or(|known| now.poll_deadline(known.checked + RECHECK_AFTER));
        if world.answers_dry_runs && (refusal.is_some() || !is_valid || is_suspect) {
            validation.dry_runs.extend(dry_run(cx, task_group));
        }
        is_undecided |= !is_valid;
        if let Some(refusal) = refusal {
            let message = format!("group {}: {}", task_group.spec.name, refusal.message());
            validation.problem.get_or_insert(State::Stalled.because(&refused, message));
        }
    }
    if is_undecided && validation.problem.is_none() {
        validation.problem = Some(match was_refused.filter(|_| is_current) {
            Some(ready) => State::Stalled.because(&refused, &ready.message),
            None => {
                State::Reconciling.because(VALIDATING, "the API server is checking its pods in a dry run")
            }
        });
    }
    validation
}
