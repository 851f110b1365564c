//! The Job's conditions about its Kubernetes Services and its files, which other planners look after.
//!
//! They stand beside `Ready`: a name that is taken, or a file that cannot be rendered again, leaves what
//! runs as it is.

use drover_api::{JobStatus, WaitReason};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    condition::{self, Conditions},
    files,
    object::Kind,
    spec::TaskGroup,
    world::{
        Access, JobView, Link, Subject, World,
        problem::{Checked, Problems},
    },
    writes::Note,
};

const EXPOSED: &str = "Exposed";
const RENDERED: &str = "Rendered";

pub fn conditions(
    world: &World,
    problems: &Problems,
    job: &JobView,
    conditions: &Conditions,
) -> impl Iterator<Item = Condition> {
    let namespace = job.meta.key.namespace();
    let checked = |subject| problems.get(&subject).cloned();
    let services = job.parsed.iter().flat_map(|parsed| parsed.exposed());
    let exposed = services.map(|(_, service)| checked(Subject::Service(namespace.key(&service.name))));

    let owner = job.meta.as_owner();
    let stored =
        world.revisions.linked(Link::Owner(owner.clone())).filter_map(|revision| revision.parsed.as_ref());
    let may_have_files =
        stored.chain(&job.parsed).flat_map(|parsed| &parsed.groups).any(TaskGroup::has_files);
    let pods = world
        .pods_of(&owner)
        .take_while(|_| may_have_files)
        .filter(|pod| files::has_current_files(world, pod));
    let own =
        job.parsed.as_ref().ok().filter(|parsed| parsed.groups.iter().any(|group| !group.files.is_empty()));
    let access = own.map(|parsed| match world.secret_access(&namespace) {
        _ if !parsed.reads_secrets() => Some(Ok(())),
        access => Some(if access? == Access::Denied { Err(files::not_granted(&namespace)) } else { Ok(()) }),
    });
    let rendered = pods.map(|pod| checked(Subject::Files(pod.meta.key.clone()))).chain(access);

    let exposed = sum(conditions, EXPOSED, exposed.collect(), "each service has its Kubernetes Service");
    exposed.into_iter().chain(sum(
        conditions,
        RENDERED,
        rendered.collect(),
        "every file of every pod renders",
    ))
}

/// While something is not known, the condition stays as it was, so a new leader writes nothing. Only a
/// problem where there was none is told at once.
fn sum(
    conditions: &Conditions,
    type_: &str,
    checks: Vec<Option<Checked>>,
    all_is_well: &str,
) -> Option<Condition> {
    let previous = condition::find(conditions.previous, type_);
    let is_incomplete = checks.iter().any(Option::is_none);
    if is_incomplete && previous.is_some_and(|previous| previous.status == "False") {
        return previous.cloned();
    }
    if let Some(problem) = checks.iter().filter_map(|checked| checked.as_ref()?.as_ref().err()).min() {
        return Some(conditions.state(type_, false, &format!("{:?}", problem.reason), &problem.to_string()));
    }
    if is_incomplete {
        return previous.cloned();
    }
    (!checks.is_empty()).then(|| conditions.state(type_, true, type_, all_is_well))
}

pub fn announce(job: &JobView, before: &JobStatus, status: &JobStatus) -> Vec<Note> {
    let is_news = |new: &&Condition| {
        condition::find(&before.conditions, &new.type_).is_none_or(|old| old.reason != new.reason)
    };
    let conditions =
        [EXPOSED, RENDERED].into_iter().filter_map(|type_| condition::find(&status.conditions, type_));
    // A missing file is announced as a reason for waiting.
    let problems = conditions.filter(|condition| {
        condition.reason != condition.type_ && condition.reason != WaitReason::FileMissing.to_string()
    });
    problems
        .filter(is_news)
        .map(|condition| Note::warning(Kind::Job, &job.meta, &condition.reason, &condition.message))
        .collect()
}
