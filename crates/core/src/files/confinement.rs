//! Decides which Nomad variables under `nomad/jobs/` a file may read: those of its own job, group and
//! task, and those that are shared with its job.
//!
//! This guards against accidents. Whoever may write a Job can mount any Secret of its namespace.

use std::sync::Arc;

use drover_api::{JobStatus, labels};
use drover_template::{Answer, Query};
use k8s_openapi::api::core::v1::Container;

use super::{Reader, sharing};
use crate::{
    object::Key,
    spec::{FileTemplate, ParsedSpec},
    world::{JobView, Link, RevisionView, World},
};

const JOBS: &str = "nomad/jobs/";

/// As much of the answer as the pod's file may see.
pub(super) fn confine(
    world: &World,
    reader: Reader,
    template: &FileTemplate,
    query: &Query,
    answer: Arc<Answer>,
) -> Arc<Answer> {
    let refusal = |path, shared_with| refusal(world, reader, template, path, shared_with);
    let confined = match (query, &*answer) {
        (Query::Variable(path), Answer::Variable { shared_with, .. }) => {
            refusal(path, shared_with).map(Answer::Unavailable)
        }
        (Query::Variable(path), _) => refusal(path, &[]).map(Answer::Unavailable),
        (Query::Variables(_), Answer::Paths(paths)) => {
            let readable = paths.iter().filter(|(path, shared_with)| refusal(path, shared_with).is_none());
            Some(Answer::Paths(readable.map(|(path, _)| (path.clone(), Vec::new())).collect()))
        }
        (Query::SharedVariable { namespace, path }, Answer::Variable { shared_with, .. })
            if !is_shared(shared_with, nomad_name(world, reader.job)) =>
        {
            let own = reader.pod.meta.key.namespace();
            Some(Answer::Unavailable(sharing::variable_refusal(&Key::new(namespace, path), &own)))
        }
        _ => None,
    };
    confined.map_or(answer, Arc::new)
}

/// Why the pod's file may not read the variable at `path` of its own namespace.
fn refusal(
    world: &World,
    reader: Reader,
    template: &FileTemplate,
    path: &str,
    shared_with: &[String],
) -> Option<String> {
    let within_jobs = path.strip_prefix(JOBS)?;
    let job = nomad_name(world, reader.job);
    if is_own(within_jobs, job, reader, template)
        || is_shared(shared_with, job)
        || !is_confined(world, reader)
    {
        return None;
    }
    Some(format!(
        "the variable at {path:?} belongs to another job, group or task: keep it at {JOBS}{job}, or share it \
         by annotating its Secret with {}={job}",
        labels::SHARED_WITH
    ))
}

fn is_shared(shared_with: &[String], job: &str) -> bool {
    shared_with.iter().any(|name| name == job || name == "*")
}

/// A job's name may itself hold slashes, so the path is not simply split.
fn is_own(within_jobs: &str, job: &str, reader: Reader, template: &FileTemplate) -> bool {
    let Some(rest) = within_jobs.strip_prefix(job) else { return false };
    let Some(rest) = rest.strip_prefix('/') else { return rest.is_empty() };
    let (group, task) = match rest.split_once('/') {
        Some((group, task)) => (group, Some(task)),
        None => (rest, None),
    };
    template.containers(&reader.task_group.spec.template.spec).any(|container| {
        is_named(container, "NOMAD_GROUP_NAME", &reader.instance.group, group)
            && task.is_none_or(|task| is_named(container, "NOMAD_TASK_NAME", &container.name, task))
    })
}

/// Whether a group or container with this Kubernetes name is the one that Nomad calls `wanted`. The
/// container may state Nomad's name in `variable`. Otherwise `web-api` stands for `Web_API` too.
fn is_named(container: &Container, variable: &str, name: &str, wanted: &str) -> bool {
    let stated = container.env.iter().flatten().find(|entry| entry.name == variable);
    if let Some(stated) = stated.and_then(|entry| entry.value.as_deref()) {
        return stated == wanted;
    }
    let respelt = wanted.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    !wanted.contains('/') && respelt.trim_matches('-') == name
}

/// The name of the periodic or parameterized Job that this is a run of, and that Job if it still exists.
fn parent<'a>(world: &'a World, job: &'a JobView) -> Option<(&'a str, Option<&'a JobView>)> {
    if let Some(dispatch) = job.parsed.as_ref().ok().and_then(|parsed| parsed.spec.dispatch.as_ref()) {
        return Some((&dispatch.job, world.jobs.get(&job.meta.key.sibling(&dispatch.job))));
    }
    job.parent.as_ref().map(|owner| (&*owner.job.name, world.job(owner)))
}

/// The name that the Job's variables are kept under.
fn nomad_name<'a>(world: &'a World, job: &'a JobView) -> &'a str {
    let (name, named) = parent(world, job).unwrap_or((&job.meta.key.name, Some(job)));
    // A stored version stands in for a spec that is invalid, and for a parent that has been deleted.
    let stored = || revisions(world, job).max_by_key(|revision| revision.number)?.parsed.as_deref();
    let parsed = named.and_then(|named| named.parsed.as_deref().ok()).or_else(stored);
    parsed.and_then(|parsed| parsed.spec.nomad_name.as_deref()).unwrap_or(name)
}

fn revisions<'a>(world: &'a World, job: &JobView) -> impl Iterator<Item = &'a RevisionView> {
    world.revisions.linked(Link::Owner(job.meta.as_owner()))
}

/// False for a pod of a version that was stored by a release which let any Job read any variable.
fn is_confined(world: &World, reader: Reader) -> bool {
    let Reader { job, instance, .. } = reader;
    if let Some((_, Some(parent))) = parent(world, job)
        && parent.status.as_ref().is_some_and(|status| !confines_runs(parent, status))
    {
        return false;
    }
    // A pod is of the newest version that has its template. The spec is the newest, stored yet or not.
    let has_template = |parsed: &ParsedSpec| {
        parsed.group(&instance.group).is_some_and(|group| group.hash == instance.template)
    };
    let current = job.parsed.as_deref().ok().filter(|parsed| has_template(parsed));
    let is_candidate = |revision: &&RevisionView| match (revision.parsed.as_deref(), current) {
        (Some(stored), Some(current)) => stored.version == current.version,
        (Some(stored), None) => has_template(stored),
        (None, _) => false,
    };
    let version = revisions(world, job).filter(is_candidate).max_by_key(|revision| revision.number);
    version.is_none_or(|revision| {
        revision.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(labels::CONFINED))
    })
}

/// The next value of `status.confined`. Periodic and parameterized Jobs store no versions, so their runs are
/// confined from the first change to the spec that a release with confinement sees.
pub fn confines_runs(job: &JobView, status: &JobStatus) -> bool {
    let has_runs = |parsed: &ParsedSpec| parsed.timetable.is_some() || parsed.spec.parameterized.is_some();
    let is_changed = status.observed_generation != job.meta.generation;
    status.confined || (is_changed && job.parsed.as_deref().is_ok_and(has_runs))
}
