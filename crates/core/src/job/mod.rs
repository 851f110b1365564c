//! Plans one Job: its versions, its instances, its pods' registrations and its status.
//!
//! A [`JobPlanner`] keeps what it has worked out, and redoes only what a change touches. That is only a cache: a
//! new one, which knows nothing, comes to the same plan.

mod dispatch;
mod fingerprint;
mod group;
mod periodic;
mod pods;
mod roster;
mod running;
mod validation;
mod versions;

use std::{collections::BTreeMap, time::Duration};

use drover_api::{JobResult, JobStatus};

pub use self::{dispatch::check as check_dispatch, validation::dry_runs};
use self::{group::GroupPlanner, pods::PodPlanner, running::StatusTimer};
pub use crate::reconcile::{
    homes::{parse_release, release_entries},
    parse_revert,
};
use crate::{
    Settings,
    object::{Kind, Meta, Owner, Target},
    reconcile::{DeploymentView, JobContext, homes::Releases},
    schedule::placement::Placers,
    spec::ParsedSpec,
    status::job::{self as status, State, Summary},
    time::{Moment, Now, earliest},
    world::{JobChanges, JobView, Link, PodChange, Versions, World, problem::Problems},
    writes::{Action, Confirm, Lane, Outbox, Refusals, Write},
};

/// Long enough to read the log of a night's failure the next morning.
const FAILED_RETENTION: Duration = Duration::from_secs(24 * 3600);
const RETENTION: Duration = Duration::from_secs(4 * 3600);
/// What planning one instance or pod counts for, where a look at one node counts for 1.
pub const INSTANCE_EFFORT: usize = 8;

pub struct Input<'a> {
    pub world: &'a World,
    pub settings: &'a Settings,
    /// This Job's writes that the API server has refused.
    pub refusals: &'a Refusals<'a>,
    /// Objects that we cannot create, since they exist, and cannot see, since they lack our label.
    pub hidden: &'a [Target],
    pub problems: &'a Problems,
    /// When our last outage ended.
    pub hearing_since: Moment,
    pub now: &'a Now,
    /// How much work to do before other Jobs get their turn.
    pub effort: usize,
    /// Unless this is set, only failovers get new pods.
    pub may_place: bool,
    /// No Job of a higher priority is about to hold room by a preemption.
    pub may_fail_over: bool,
    /// How many Jobs wait for room. The more there are, the less often each says anew why.
    pub jobs_waiting_for_room: usize,
}

impl<'a> Input<'a> {
    /// For a Job that is planned by itself, and at one go.
    pub fn new(world: &'a World, settings: &'a Settings, refusals: &'a Refusals<'a>, now: &'a Now) -> Self {
        static NO_PROBLEMS: Problems = Problems::new();
        let (hidden, problems, hearing_since) = (&[], &NO_PROBLEMS, Moment::default());
        Self {
            world,
            settings,
            refusals,
            hidden,
            problems,
            hearing_since,
            now,
            effort: usize::MAX,
            may_place: true,
            may_fail_over: true,
            jobs_waiting_for_room: 0,
        }
    }

    /// `parsed` is the Job's own spec, or for a dispatch the one that it has pinned.
    pub(crate) fn context(
        &self,
        job: &'a JobView,
        status: &'a JobStatus,
        parsed: &'a ParsedSpec,
    ) -> JobContext<'a> {
        let &Self { world, settings, refusals, problems, now, .. } = self;
        let (owner, own) = (job.meta.as_owner(), job.parsed.as_deref().ok());
        let versions = Versions::new(world, &owner, own);
        let deployment = DeploymentView::new(job, status, parsed, &versions, self.hearing_since);
        let releases = Releases::parse(job, status);
        JobContext {
            world,
            settings,
            problems,
            refusals,
            now,
            job,
            owner,
            status,
            parsed,
            versions: versions.running(deployment.running),
            bad_request: deployment.bad_request.clone().or(releases.as_ref().err().cloned()),
            deployment,
            releases: releases.unwrap_or_default(),
            is_suspended: own.is_some_and(|own| own.spec.suspend),
        }
    }

    fn say(&self, job: &JobView, before: &JobStatus, status: JobStatus, summary: &Summary) -> Option<Action> {
        status::write(self.world, self.problems, self.now, job, before, status, summary)
    }
}

/// What a pass leaves to be done. Its writes are in the outbox.
#[derive(Debug, Default)]
pub struct Pass {
    pub wake: Option<Moment>,
    pub effort: usize,
    /// There is more to do at once.
    pub is_unfinished: bool,
    /// It has pods to place as soon as it may write them, so that no lower priority should take their room.
    pub has_pods_to_place: bool,
    /// The writes that begin a preemption are under way, and until they are through nothing holds its room.
    pub is_reserving: bool,
    pub waits_for_room: bool,
    /// A change to any node or volume may change its plan.
    pub depends_on_nodes: bool,
    /// About how many writes it has left to make.
    pub backlog: usize,
}

#[derive(Debug, Default)]
pub struct JobPlanner {
    /// Of all that every instance reads. When it changes, each is planned again.
    fingerprint: Option<u64>,
    is_rewritten: bool,
    changes: Vec<PodChange>,
    groups: BTreeMap<String, Box<GroupPlanner>>,
    pods: PodPlanner,
    placers: Placers,
    status: StatusTimer,
}

impl JobPlanner {
    pub fn note(&mut self, changes: JobChanges) {
        self.is_rewritten |= changes.is_rewritten;
        self.changes.extend(changes.pods);
        self.status.is_due = true;
    }

    /// Has the next pass work everything out again.
    pub fn forget(&mut self) {
        self.fingerprint = None;
    }

    pub fn plan(&mut self, input: &Input, owner: &Owner, outbox: &mut Outbox) -> Pass {
        let job = input.world.job(owner);
        let versions = Versions::new(input.world, owner, job.and_then(|job| job.parsed.as_deref().ok()));
        let actions = match job.map(|job| (job, own_work(input, job, &versions))) {
            Some((job, Work::Run(status, parsed))) => {
                return self.plan_running(input, &input.context(job, status, parsed), outbox);
            }
            Some((_, Work::Write(actions))) => actions,
            None => remains(input.world, owner),
        };
        for action in actions {
            outbox.offer(action);
        }
        // The catalog follows the pods whatever state their Job is in.
        let (wake, mut pass) = (input.now.take_alarm(), Pass::default());
        if self.renew(input.world, owner, fingerprint::of_job(input, job, &versions)) {
            (self.groups, self.placers) = Default::default();
            self.pods.forget_stops();
        }
        self.pods.note(self.changes.drain(..).map(|change| change.key));
        let pods = pods::Context { input, owner, job, versions: &versions, groups: None };
        self.pods.wake(input, outbox);
        self.pods.plan_backlog(&pods, outbox, &mut pass);
        self.pods.plan_changed(&pods, outbox, &mut pass);
        pass.wake = earliest(pass.wake, wake);
        pass
    }

    /// If the fingerprint is new, counts every pod as changed. Returns whether so.
    fn renew(&mut self, world: &World, owner: &Owner, fingerprint: u64) -> bool {
        if self.fingerprint.replace(fingerprint) == Some(fingerprint) {
            return false;
        }
        self.changes.extend(world.pods_of(owner).map(PodChange::of));
        self.pods.note(
            world
                .registrations
                .linked(Link::Owner(owner.clone()))
                .map(|registration| registration.pod_or_own_key()),
        );
        self.placers.forget_all();
        true
    }

    /// How its instances differ from those of another planner of the same Job, if they do.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let [own, theirs] = [self, other]
            .map(|planner| planner.groups.values().flat_map(|group| &group.reports).collect::<Vec<_>>());
        let unlike =
            own.iter().zip(&theirs).find(|(own, theirs)| own != theirs).map(|pair| format!("{pair:#?}"));
        unlike.or_else(|| {
            (own.len() != theirs.len()).then(|| format!("{} instances against {}", own.len(), theirs.len()))
        })
    }

    /// Whether it has put off its status, or the look at all of its instances that comes before.
    pub fn is_pausing(&self) -> bool {
        self.status.is_pausing
    }
}

/// The highest priority of the Job's groups. When room is short, Jobs are planned in this order.
pub fn priority(world: &World, owner: &Owner) -> i32 {
    let own =
        world.job(owner).and_then(|job| job.parsed.as_deref().ok()).filter(|own| !own.groups.is_empty());
    let pinned =
        || world.revisions.linked(Link::Owner(owner.clone())).find_map(|revision| revision.parsed.as_deref());
    own.or_else(pinned)
        .iter()
        .flat_map(|parsed| &parsed.groups)
        .map(|group| world.priority(group))
        .max()
        .unwrap_or(0)
}

enum Work<'a> {
    /// The Job runs pods of this spec.
    Run(&'a JobStatus, &'a ParsedSpec),
    /// It has none to run, or cannot be read.
    Write(Vec<Action>),
}

fn own_work<'a>(input: &Input, job: &'a JobView, versions: &Versions<'a>) -> Work<'a> {
    let Some(status) = job.status.as_ref().filter(|_| !job.meta.deleting) else {
        return Work::Write(Vec::new());
    };
    let say = |summary| Vec::from_iter(input.say(job, status, status.clone(), &summary));
    let own = match job.parsed.as_deref() {
        Ok(own) => own,
        Err(error) => return Work::Write(say(State::Stalled.because("InvalidSpec", error))),
    };
    let pinned =
        own.spec.dispatch.as_ref().and_then(|_| versions.readable().next()).map(|stored| stored.parsed);
    Work::Write(if is_expired(input, job, status, pinned.unwrap_or(own)) {
        vec![Action::new(Lane::Bulk, Write::DeleteJob(job.meta.clone()))]
    } else if let (None, Some(dispatch)) = (pinned, &own.spec.dispatch) {
        Vec::from_iter(dispatch::admit(input, job, status, &own.spec, dispatch))
    } else if let Some(actions) = dispatch::requeue(input, job, status, &own.spec) {
        actions
    } else if let Some(timetable) = &own.timetable {
        periodic::plan(input, job, status, own, timetable)
    } else if own.spec.parameterized.is_none() {
        return Work::Run(status, pinned.unwrap_or(own));
    } else if own.spec.suspend {
        say(State::Ready.because("Suspended", "dispatches wait"))
    } else {
        let mut validation = validation::validate(input, job, status, own);
        let ready = || State::Ready.because("AwaitingDispatch", "it runs when it is dispatched");
        validation.dry_runs.extend(say(validation.problem.unwrap_or_else(ready)));
        validation.dry_runs
    })
}

/// Whether the Job has been finished for its retention time.
///
/// Whatever applied a Job would apply it again, and it would run again. So by default only those go that
/// nothing applies: dispatches with generated names, and runs that have outlived their periodic Job.
fn is_expired(input: &Input, job: &JobView, status: &JobStatus, parsed: &ParsedSpec) -> bool {
    let Some(result) = status.result.filter(|_| status.observed_generation == job.meta.generation) else {
        return false;
    };
    // Until its parent has recorded it, a run's existence is all that keeps its time from being run again.
    let schedule =
        job.parent.as_ref().and_then(|parent| input.world.job(parent)?.status.as_ref()?.schedule.as_ref());
    let is_recorded =
        schedule.is_none_or(|schedule| job.scheduled_for <= schedule.last.as_ref().map(|last| last.0));
    let is_disposable = (job.scheduled_for.is_some() && job.parent.is_none())
        || (parsed.spec.dispatch.is_some() && job.has_generated_name);
    let default =
        if result == JobResult::Failed { FAILED_RETENTION } else { RETENTION }.max(parsed.pod_retention());
    let retention = parsed.spec.retention.job.map(|given| given.0).or(is_disposable.then_some(default));
    is_recorded && retention.is_some_and(|retention| input.now.poll_deadline(job.stage_since + retention))
}

/// Deletes the runs and versions of a Job that is gone. The garbage collector would get there too, but it takes
/// up to half a minute to learn of a new kind.
fn remains(world: &World, owner: &Owner) -> Vec<Action> {
    let link = || Link::Owner(owner.clone());
    let runs = world.jobs.linked(link()).filter_map(|run| collect(owner, &run.meta, Write::DeleteJob));
    runs.chain(
        world
            .revisions
            .linked(link())
            .filter_map(|revision| collect(owner, &revision.meta, Write::DeleteRevision)),
    )
    .collect()
}

fn collect(owner: &Owner, object: &Meta, delete: impl Fn(Meta) -> Write) -> Option<Action> {
    let gone = Confirm::Gone(Kind::Job, owner.job.clone(), owner.uid.clone());
    (!object.deleting && !object.uid.is_empty())
        .then(|| Action::new(Lane::Bulk, delete(object.clone())).confirming([gone]))
}
