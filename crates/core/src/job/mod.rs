//! Plans one Job: its versions, its pods, its registrations and its status.
//!
//! An *instance* is one index of one group. An *attempt* is one pod of an instance.

mod admission;
mod aside;
mod at_most_one;
mod attempts;
mod batch;
mod cull;
mod deadlines;
mod deployment;
mod dispatch;
mod failed_pods;
mod failover;
mod group;
mod homes;
mod instances;
mod launch;
mod periodic;
mod pod;
mod replace;
mod report;
mod retry;
mod rivals;
mod rollout;
mod roster;
mod run;
mod slot;
mod stop;
mod sweep;
mod taken_down;
mod versions;
mod waiting;

use std::{cell::OnceCell, collections::BTreeSet};

use drover_api::JobStatus;

pub use self::{
    admission::dry_runs,
    deployment::parse_revert,
    dispatch::check as check_dispatch,
    homes::{entries as release_entries, parse_entry as parse_release},
};
use self::{
    deployment::{Course, Progress},
    homes::Releases,
    report::State,
};
pub use crate::spec::{ParsedSpec, SpecError, TaskGroup, policy::Policy};
use crate::{
    Settings,
    catalog::{self, Overlay},
    object::{Owner, Target, Uid},
    placement::Ledger,
    time::{Moment, Now},
    world::{Departure, JobView, Link, Versions, World, finding::Findings},
    writes::{Action, Confirm, Lane, Plan, Refusal, Write},
};

pub struct Input<'a> {
    pub world: &'a World,
    pub settings: &'a Settings,
    /// This Job's writes that the API server has refused.
    pub refusals: &'a [Refusal],
    /// Objects that we cannot create, since they exist, and cannot see, since they lack our label.
    pub hidden: &'a [Target],
    pub findings: &'a Findings,
    pub allowance: Allowance,
    /// When our last outage ended.
    pub hearing_since: Moment,
    pub now: &'a Now,
}

/// How many pods one plan may create. There is no point in placing more than can be written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub urgent: usize,
    pub bulk: usize,
}

impl Allowance {
    pub fn has(self, lane: Lane) -> bool {
        (if lane == Lane::Urgent { self.urgent } else { self.bulk }) > 0
    }

    pub fn take(&mut self, lane: Lane) {
        let left = if lane == Lane::Urgent { &mut self.urgent } else { &mut self.bulk };
        *left = left.saturating_sub(1);
    }
}

/// What every group of a sound Job is planned from.
struct Context<'a> {
    world: &'a World,
    settings: &'a Settings,
    refusals: &'a [Refusal],
    findings: &'a Findings,
    now: &'a Now,
    job: &'a JobView,
    owner: Owner,
    /// The spec. After a revert, the course has another version to run.
    parsed: &'a ParsedSpec,
    course: &'a Course<'a>,
    suspended: bool,
    /// The UIDs of the pods that are in the catalog. Only a plan that stops a pod asks.
    registered: OnceCell<BTreeSet<Uid>>,
    status: &'a JobStatus,
    versions: &'a Versions<'a>,
    releases: Releases<'a>,
}

impl<'a> Context<'a> {
    /// For a Job that is not suspended, and has no releases.
    fn new(
        input: &Input<'a>,
        job: &'a JobView,
        status: &'a JobStatus,
        parsed: &'a ParsedSpec,
        course: &'a Course<'a>,
        versions: &'a Versions<'a>,
    ) -> Self {
        let &Input { world, settings, refusals, findings, now, .. } = input;
        Self {
            world,
            settings,
            refusals,
            findings,
            now,
            job,
            owner: job.meta.as_owner(),
            parsed,
            course,
            suspended: false,
            registered: OnceCell::new(),
            status,
            versions,
            releases: Releases::default(),
        }
    }

    fn departure(&self, group: &str, index: u16) -> Option<&Departure> {
        self.job.departures.get(group)?.get(&index)
    }

    fn is_registered(&self, pod: &Uid) -> bool {
        let all = || {
            let own = self.world.registrations.linked(Link::Owner(self.owner.clone()));
            let specs = own.filter(|it| !it.meta.deleting).filter_map(|it| it.spec.as_ref());
            specs.filter_map(|spec| spec.pod_ref.as_ref()?.uid.as_deref()).map(Uid::from).collect()
        };
        self.registered.get_or_init(all).contains(pod)
    }

    /// From the Job's own spec, whichever version runs.
    fn restart_request(&self, group: &str) -> Option<u64> {
        self.job.parsed.as_ref().ok()?.spec.restart_requests.get(group).copied()
    }
}

/// The plan so far.
#[derive(Default)]
struct Draft {
    actions: Vec<Action>,
    /// What must hold for the new status to be written.
    status_confirms: Vec<Confirm>,
    ledger: Ledger,
    allowance: Allowance,
    catalog: Overlay,
    progress: Vec<Progress>,
    /// A pod is on its way to being stopped.
    busy: bool,
    /// A pod cannot be stopped until the status has recorded its attempt.
    awaits_record: bool,
    is_migrating: bool,
    /// Pods are being replaced for their files.
    is_refreshing: bool,
    remark: Option<String>,
    /// Some batch instance has not finished.
    has_work_left: bool,
    /// Which nodes have an instance depends on a dry run that is under way, so there is no status to write yet.
    awaits_instances: bool,
    needs_room: bool,
    truncated: bool,
}

pub fn plan(input: &Input, owner: &Owner) -> Plan {
    let mut draft = Draft { allowance: input.allowance, ..Draft::default() };
    match input.world.job(owner) {
        None => draft.actions = sweep::remains(input, owner),
        Some(job) => plan_job(input, job, &mut draft),
    }
    draft.actions.extend(sweep::stuck(input, owner));
    let Draft { actions, needs_room, truncated, .. } = draft;
    Plan { actions, wake: input.now.take_alarm(), needs_room, truncated, finding: None }
}

/// The highest priority of the Job's groups. When room is short, Jobs are planned in this order.
pub fn priority(world: &World, owner: &Owner) -> i32 {
    let own = world.job(owner).and_then(|job| job.parsed.as_deref().ok()).filter(|it| !it.groups.is_empty());
    let pinned = || world.revisions.linked(Link::Owner(owner.clone())).find_map(|it| it.parsed.as_deref());
    own.or_else(pinned)
        .iter()
        .flat_map(|parsed| &parsed.groups)
        .map(|it| world.priority(it))
        .max()
        .unwrap_or(0)
}

fn plan_job(input: &Input, job: &JobView, draft: &mut Draft) {
    let (world, now) = (input.world, input.now);
    let versions = Versions::new(world, &job.meta.as_owner(), job.parsed.as_deref().ok());
    let say = |status: &JobStatus, summary| report::write(input, job, status, status.clone(), &summary);
    let mut actions = Vec::new();
    match (job.status.as_ref().filter(|_| !job.meta.deleting), job.parsed.as_deref()) {
        (None, _) => {}
        (Some(status), Err(error)) => {
            actions.extend(say(status, State::Stalled.because("InvalidSpec", error)))
        }
        (Some(status), Ok(own)) => {
            let pinned = versions.readable().next().map(|stored| stored.parsed);
            let parsed = if own.spec.dispatch.is_some() { pinned } else { Some(own) };
            draft.actions.extend(expiry(world, job, parsed.unwrap_or(own), now));
            match (parsed, &own.spec.dispatch, &own.timetable) {
                _ if !draft.actions.is_empty() => return,
                (None, Some(dispatch), _) => {
                    actions.extend(dispatch::admit(input, job, status, &own.spec, dispatch))
                }
                (_, _, Some(timetable)) => actions = periodic::plan(input, job, status, own, timetable),
                (Some(parsed), ..) if own.spec.parameterized.is_none() => {
                    return run::plan(input, job, status, (parsed, own.spec.suspend), versions, draft);
                }
                _ if own.spec.suspend => {
                    actions.extend(say(status, State::Ready.because("Suspended", "dispatches wait")))
                }
                _ => {
                    let validation = admission::validate(input, job, status, own);
                    let ready = || State::Ready.because("AwaitingDispatch", "it runs when it is dispatched");
                    actions = validation.dry_runs;
                    actions.extend(say(status, validation.problem.unwrap_or_else(ready)));
                }
            }
        }
    }
    // The catalog follows the pods whatever state their Job is in.
    draft.actions = catalog::derive(world, job, &versions, &draft.catalog, input.refusals).actions;
    draft.actions.extend(actions);
}

/// Deletes a Job that has been finished for its retention time.
fn expiry(world: &World, job: &JobView, parsed: &ParsedSpec, now: &Now) -> Option<Action> {
    let status = job.status.as_ref()?;
    // Until its parent has recorded it, a run's existence is all that keeps its time from being run again.
    let schedule =
        job.parent.as_ref().and_then(|parent| world.job(parent)?.status.as_ref()?.schedule.as_ref());
    let is_recorded =
        schedule.is_none_or(|schedule| job.scheduled_for <= schedule.last.as_ref().map(|last| last.0));
    let is_finished =
        is_recorded && status.result.is_some() && status.observed_generation == job.meta.generation;
    let retention = parsed.retention(job).filter(|_| is_finished)?;
    now.poll_deadline(job.stage_since + retention)
        .then(|| Action::new(Lane::Bulk, Write::DeleteJob(job.meta.clone())))
}

const DEFAULT_RETENTION_SECONDS: u64 = 4 * 3600;
/// Long enough to read the log of a night's failure the next morning.
const FAILED_RETENTION_SECONDS: u64 = 24 * 3600;

impl ParsedSpec {
    /// How long the Job is kept once it has finished; `None` if time does not end it.
    ///
    /// Whatever applied a Job would apply it again, and it would run again. So by default only those go that
    /// nothing applies: dispatches with generated names, and runs that have outlived their periodic Job.
    pub fn retention(&self, job: &JobView) -> Option<std::time::Duration> {
        if let Some(given) = self.spec.retention.job {
            return Some(given.0);
        }
        let is_orphaned_run = job.scheduled_for.is_some() && job.parent.is_none();
        let is_unnamed_dispatch = self.spec.dispatch.is_some() && job.has_generated_name;
        let has_failed = job.result() == Some(drover_api::JobResult::Failed);
        let seconds = if has_failed { FAILED_RETENTION_SECONDS } else { DEFAULT_RETENTION_SECONDS };
        (is_orphaned_run || is_unnamed_dispatch)
            .then(|| std::time::Duration::from_secs(seconds).max(self.pod_retention()))
    }
}

impl TaskGroup {
    /// Whether it is safe for a new pod of an instance to run beside the old one, as a canary must.
    fn may_overlap(&self, cx: &Context) -> bool {
        self.type_ == drover_api::JobType::Service
            && !self.is_at_most_one(cx.settings)
            && cx.world.single_writer_claim(self, &cx.owner.job).is_none()
    }

    /// Whether a replacement starts before the old pod stops. Pods that share a writable host path may fight
    /// over a lock or a socket there.
    fn starts_first(&self, cx: &Context) -> bool {
        self.spec.update.order == drover_api::UpdateOrder::StartFirst
            && !self.host_paths.has_writable
            && self.may_overlap(cx)
    }
}
