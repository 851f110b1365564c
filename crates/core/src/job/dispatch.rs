//! Accepts a dispatch, or says why not.
//!
//! Accepting is one create: a ControllerRevision, owned by the dispatch, that pins the parameterized Job's
//! spec with the dispatch's values. With an idempotency key its name comes from that key, so of the
//! dispatches that share one, the API server lets exactly one be accepted.

use std::time::Duration;

use drover_api::{Dispatch, JobResult, JobSpec, JobStatus, Parameterized, PayloadRule, build};

use super::{Input, versions};
use crate::{
    condition,
    object::{
        Key, Kind,
        names::{self, Digest},
    },
    spec::ParsedSpec,
    status::job::{State, Summary},
    world::JobView,
    writes::{Action, Confirm, Lane, Write},
};

/// How often to look whether a deleted dispatch has let go of its key.
const KEY_POLL: Duration = Duration::from_secs(1);

/// For a dispatch that has no revision.
pub fn admit(
    input: &Input,
    job: &JobView,
    before: &JobStatus,
    own: &JobSpec,
    dispatch: &Dispatch,
) -> Option<Action> {
    let (world, now) = (input.world, input.now);
    let say = |summary: Summary, result: Option<JobResult>| {
        // Each write moves its resourceVersion, so the first must keep its place.
        let ticket = result.is_none().then(|| job.ticket());
        input.say(job, before, build!(JobStatus { result, ticket, ..before.clone() }), &summary)
    };
    if before.result.is_some() {
        let ready = condition::find(&before.conditions, "Ready")?;
        let state = if ready.status == "True" { State::Ready } else { State::Stalled };
        return say(state.because(&ready.reason, &ready.message), before.result);
    }
    let (parent, spec) = match resolve(input, job, own, dispatch) {
        Ok(resolved) => resolved,
        Err(summary) => return say(summary, None),
    };
    let key = revision_key(job, parent, dispatch);
    if let Some(taken) = world.revisions.get(&key) {
        let Some(first) = taken.owner.as_ref().and_then(|owner| world.job(owner)) else {
            now.poll_deadline(now.moment + KEY_POLL);
            return say(
                State::Reconciling.because("Dispatching", "a deleted dispatch still holds the key"),
                None,
            );
        };
        let message = format!("Job {} has the same idempotency key", first.meta.key.name);
        return say(State::Ready.because("Duplicate", message), Some(JobResult::Duplicate));
    }
    if own.suspend && parent.max_running().is_some() {
        return say(State::Ready.because("Suspended", "it keeps its place in the line"), None);
    } else if let Some(queued) = wait_for_turn(input, job, dispatch) {
        return say(queued, None);
    }
    let create = Write::CreateRevision(Box::new(versions::revision(job, &key, &spec, 1)));
    Some(Action::new(Lane::Bulk, create).confirming([Confirm::Unchanged(Kind::Job, job.meta.clone())]))
}

/// For a dispatch that was stopped and has been started again: its status, if it has to wait.
pub fn requeue(input: &Input, job: &JobView, before: &JobStatus, own: &JobSpec) -> Option<Vec<Action>> {
    let dispatch = own.dispatch.as_ref().filter(|_| !own.suspend && job.is_out_of_turn())?;
    let queued = wait_for_turn(input, job, dispatch)?;
    let status = build!(JobStatus { ticket: Some(job.ticket()), ..before.clone() });
    Some(Vec::from_iter(input.say(job, before, status, &queued)))
}

fn wait_for_turn(input: &Input, job: &JobView, dispatch: &Dispatch) -> Option<Summary> {
    let parent = input.world.jobs.get(&job.meta.key.sibling(&dispatch.job))?;
    let (limit, template) = (parent.max_running()?, &parent.parsed.as_ref().ok()?.spec);
    // The others' statuses may still be about an earlier spec of the parent.
    let is_valid = |other: &JobView| {
        let Ok(ParsedSpec { spec, .. }) = other.parsed.as_deref() else { return false };
        spec.dispatch.as_ref().is_some_and(|dispatch| check_against(template, spec, dispatch).is_ok())
    };
    let message = || format!("Job {} runs {limit} at a time, and earlier dispatches go first", dispatch.job);
    (input.world.dispatches_ahead_of(job, &parent.meta.key, limit, is_valid) >= limit)
        .then(|| State::Reconciling.because("Queued", message()))
}

fn revision_key(job: &JobView, parent: &JobView, dispatch: &Dispatch) -> Key {
    match &dispatch.idempotency_key {
        Some(key) => names::revision(&parent.meta.key, &parent.meta.uid, &Digest::of(&["dispatch", key])),
        None => names::revision(&job.meta.key, &job.meta.uid, &Digest::of(&["dispatch"])),
    }
}

fn resolve<'a>(
    input: &Input<'a>,
    job: &JobView,
    own: &JobSpec,
    dispatch: &Dispatch,
) -> Result<(&'a JobView, JobSpec), Summary> {
    let name = &dispatch.job;
    let invalid = |field: &str, problem: String| {
        State::Stalled.because("InvalidSpec", format!("spec.{field}: {problem}"))
    };
    let parent = input.world.jobs.get(&job.meta.key.sibling(name));
    let parent = parent.ok_or_else(|| invalid("dispatch.job", format!("there is no Job {name}")))?;
    let parsed: &ParsedSpec = parent
        .parsed
        .as_deref()
        .map_err(|error| invalid("dispatch.job", format!("Job {name} is invalid: {error}")))?;
    let template = &parsed.spec;
    check_against(template, own, dispatch).map_err(|(field, problem)| invalid(field, problem))?;
    if template.suspend {
        return Err(State::Reconciling.because("Dispatching", format!("Job {name} is suspended")));
    }
    let mut spec = build!(JobSpec { dispatch: Some(dispatch.clone()), ..template.clone() });
    spec.meta.extend(dispatch.meta.clone());
    Ok((parent, spec))
}

fn check_against(
    template: &JobSpec,
    own: &JobSpec,
    dispatch: &Dispatch,
) -> Result<(), (&'static str, String)> {
    let name = &dispatch.job;
    let Some(parameters) = &template.parameterized else {
        return Err(("dispatch.job", format!("Job {name} is not parameterized")));
    };
    if template.type_ != own.type_ {
        return Err(("type", format!("must be {:?}, as Job {name} is", template.type_)));
    }
    check(parameters, dispatch)
}

/// The field of the dispatch that breaks the rules of the Job that it names, and how.
pub fn check(parameters: &Parameterized, dispatch: &Dispatch) -> Result<(), (&'static str, String)> {
    let is_known =
        |key: &String| parameters.meta_required.contains(key) || parameters.meta_optional.contains(key);
    if let Some(key) = parameters.meta_required.iter().find(|key| !dispatch.meta.contains_key(*key)) {
        return Err(("dispatch.meta", format!("the key {key} is required")));
    }
    if let Some(key) = dispatch.meta.keys().find(|key| !is_known(key)) {
        return Err(("dispatch.meta", format!("the key {key} is neither required nor optional")));
    }
    match (parameters.payload, &dispatch.payload) {
        (PayloadRule::Required, None) => Err(("dispatch.payload", "a payload is required".to_owned())),
        (PayloadRule::Forbidden, Some(_)) => Err(("dispatch.payload", "a payload is forbidden".to_owned())),
        _ => Ok(()),
    }
}
