//! Plans a Job that has pods of its own: its groups, then its catalog, then its status.

use std::collections::BTreeMap;

use drover_api::{GroupStatus, JobResult, JobStatus, WaitReason, Waiting, build, labels};

use super::{
    Context, Draft, Input,
    deployment::{self, Course},
    failed_pods, group,
    homes::Releases,
    report::{self, Activity, State},
    slot::Attempt,
};
use crate::{
    catalog,
    spec::{ParsedSpec, TaskGroup},
    world::{JobView, Link, Versions},
    writes::{Action, Lane, Write},
};

pub(super) fn plan<'a>(
    input: &Input<'a>,
    job: &'a JobView,
    before: &'a JobStatus,
    (parsed, suspended): (&'a ParsedSpec, bool),
    versions: Versions<'a>,
    draft: &mut Draft,
) {
    let (world, refusals) = (input.world, input.refusals);
    let course = &Course::new(job, before, parsed, &versions, input.hearing_since);
    let versions = &versions.running(course.parsed);
    let releases = Releases::parse(job, before);
    let bad_request = course.bad_request.clone().or(releases.as_ref().err().cloned());
    let releases = releases.unwrap_or_default();
    let cx = Context { suspended, releases, ..Context::new(input, job, before, parsed, course, versions) };

    let pods = sort_pods(&cx, draft);
    let in_use: Vec<_> =
        pods.values().flatten().map(|it| (it.instance.group.as_str(), &it.instance.template)).collect();
    let mut groups = plan_groups(&cx, draft, pods);
    let catalog = catalog::derive(world, job, versions, &draft.catalog, refusals);
    draft.actions.splice(..0, catalog.actions);
    for (name, message) in catalog.obstacles {
        draft.needs_room = true;
        if let Some(group) = groups.iter_mut().find(|group| group.name == name) {
            group.waiting.push(build!(Waiting { reason: WaitReason::RegistrationRefused, message }));
        }
    }

    let mut status = report::totals(groups);
    (status.version, status.running_version) = (Some(versions.number(parsed)), course.running_version);
    (status.deployment, status.stable_revision) = course.conclude(before, &draft.progress, suspended);
    status.history = deployment::history(before, &versions.name(&job.meta, parsed), versions);
    let result = if status.failed == 0 { JobResult::Complete } else { JobResult::Failed };
    status.result = (status.completed + status.failed > 0 && !draft.has_work_left).then_some(result);
    let activity = Activity {
        suspended,
        is_migrating: draft.is_migrating,
        is_refreshing: draft.is_refreshing,
        remark: draft.remark.take(),
        busy: draft.busy || !draft.actions.is_empty(),
    };
    let summary = match bad_request {
        Some(problem) => State::Stalled.because("InvalidRequest", problem),
        None => report::summarize(&status, &activity),
    };
    let is_routine = !draft.awaits_record && report::only_counts_starts(before, &status, &summary);
    let report = report::write(input, job, before, status, &summary).map(|it| Action { is_routine, ..it });
    let report = report.filter(|_| !draft.awaits_instances);
    // Status goes first, since the steps after this plan's wait for what it records.
    draft.actions.splice(..0, report.map(|it| it.confirming(std::mem::take(&mut draft.status_confirms))));
    draft.actions.extend(versions.record(job, before, parsed, &in_use, input.hidden));
    draft.actions.extend(failed_pods::collect(&cx));
}

/// Plans the groups in order of priority, and reports them in the order of the spec.
fn plan_groups<'a>(
    cx: &'a Context<'a>,
    draft: &mut Draft,
    mut pods: BTreeMap<&'a str, Vec<Attempt<'a>>>,
) -> Vec<GroupStatus> {
    let mut order: Vec<_> = cx.course.parsed.groups.iter().enumerate().collect();
    order.sort_by_key(|(_, task_group)| std::cmp::Reverse(cx.world.priority(task_group)));
    let mut planned = BTreeMap::new();
    for (position, TaskGroup { spec: group, .. }) in order {
        planned.insert(
            position,
            group::plan(cx, draft, &group.name, pods.remove(group.name.as_str()).unwrap_or_default()),
        );
    }
    let removed = pods.into_iter().map(|(name, pods)| group::plan(cx, draft, name, pods));
    planned.into_values().chain(removed).flatten().collect()
}

/// The Job's pods by group, with an entry for every group in its status.
fn sort_pods<'a>(cx: &Context<'a>, draft: &mut Draft) -> BTreeMap<&'a str, Vec<Attempt<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> =
        cx.status.groups.iter().map(|it| (it.name.as_str(), Vec::new())).collect();
    for pod in cx.world.pods.linked(Link::Owner(cx.owner.clone())) {
        match &pod.instance {
            Some(_) if pod.is_kept() => {}
            Some(instance) => {
                // Requests are ordered, so a leader whose cache is behind does not undo a later one.
                let served = || pod.labels.get(labels::RESTART)?.parse().ok();
                let must_restart = cx.restart_request(&instance.group).is_some_and(|it| served() < Some(it));
                let attempt = Attempt { must_restart, ..Attempt::new(cx.world, pod, instance) };
                groups.entry(&instance.group).or_default().push(attempt);
            }
            None if pod.meta.deleting => {}
            // It is ours, but no longer says which instance it is, so that instance gets a new pod.
            None => draft
                .actions
                .push(Action::new(Lane::Bulk, Write::DeletePod { pod: pod.meta.clone(), force: false })),
        }
    }
    groups
}
