//! One pass over a Job that has pods of its own: reconcile what has changed, schedule it, bring the catalog up to
//! date, and sum it all up in the status.

use std::{cmp::Reverse, collections::BTreeSet, time::Duration};

use drover_api::{JobResult, JobStatus, WaitReason, Waiting, build};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{Input, JobPlanner, Pass, fingerprint, group::Shared, pods, versions};
use crate::{
    reconcile::{GroupContext, JobContext},
    status::{
        deployment,
        group::GroupSummary,
        job::{self as status, Activity, State},
    },
    time::{Moment, earliest},
    world::{PodChange, PodView},
    writes::{Action, Offer, Outbox},
};

/// A status takes a look at every instance. Pausing this long for each keeps that to a small part of a core.
const PAUSE_PER_OBJECT: Duration = Duration::from_micros(40);
/// Below this, a status costs less than the request that calls for it.
const FEWEST_OBJECTS: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The longest that the reasons why no node fits may be out of date.
const SLOWEST_EXPLANATION: Duration = Duration::from_secs(60);

/// Says when to do the work that reads all of a Job's instances: the survey before they are planned, and the
/// status after. No new pod waits for it, unless its instance is at-most-one or per node.
#[derive(Debug, Default)]
pub struct StatusTimer {
    pub is_due: bool,
    pub is_pausing: bool,
    has_surveyed: bool,
    /// The last pass did not get through all that was due. Waking more could keep it from ever doing so.
    is_behind: bool,
    alarm: Option<Moment>,
    /// When the last survey or status was made, and when the last status.
    last: Moment,
    reported: Moment,
    pause: Duration,
    /// The versions of the world's room at the last survey, and at the last status that said why no node fits.
    surveyed_room: u64,
    explained_room: Option<u64>,
}

impl JobPlanner {
    pub(super) fn plan_running(&mut self, input: &Input, cx: &JobContext, outbox: &mut Outbox) -> Pass {
        // Pods are replaced and registered from their stored version, so that goes first.
        if let Some(action) = versions::store(cx, input.hidden) {
            outbox.offer(action);
        }
        let mut pass = Pass { wake: input.now.take_alarm(), ..Pass::default() };
        let names = self.group_names(cx);
        let groups: Vec<_> = names.iter().map(|name| GroupContext::new(cx, name)).collect();
        self.mark_changes(input, cx, &groups, outbox);
        self.survey(input, &groups, &mut pass);

        let pods = pods::Context {
            input,
            owner: &cx.owner,
            job: Some(cx.job),
            versions: &cx.versions,
            groups: Some(&groups),
        };
        self.pods.plan_backlog(&pods, outbox, &mut pass);
        let mut by_priority: Vec<_> = groups.iter().collect();
        by_priority.sort_by_key(|group| Reverse(group.target.map(|target| cx.world.priority(target))));
        let mut is_complete = true;
        for group in by_priority {
            let Some(planner) = self.groups.get_mut(group.name) else { continue };
            let mut shared = Shared {
                input,
                placers: &mut self.placers,
                pods: &mut self.pods,
                outbox,
                pass: &mut pass,
                has_changed: false,
            };
            is_complete = is_complete && planner.plan(group, &mut shared);
            self.status.is_due |= shared.has_changed;
            planner.describe_waiting(group, &mut pass);
        }
        // Which pods leave the catalog is known only once their instances are planned.
        if is_complete {
            is_complete = self.pods.plan_changed(&pods, outbox, &mut pass);
        }
        pass.is_unfinished |= !is_complete;
        if is_complete && self.status.is_due {
            self.report(input, cx, &groups, outbox, &mut pass);
        }
        self.status.is_behind = !is_complete;
        if is_complete && self.has_news_for_watchers(input) {
            self.put_off_survey(&mut pass);
        }
        pass.effort += std::mem::take(&mut self.placers.effort);
        pass.wake = earliest(pass.wake, self.status.alarm);
        pass
    }

    /// Those of the spec in its order, and then those that have left it.
    fn group_names(&self, cx: &JobContext) -> Vec<String> {
        let mut names: Vec<_> =
            cx.deployment.running.groups.iter().map(|group| group.spec.name.clone()).collect();
        let changed = self.changes.iter().filter_map(|change| Some(&change.instance.as_ref()?.0));
        let mut others: BTreeSet<_> = self
            .groups
            .keys()
            .chain(cx.status.groups.iter().map(|group| &group.name))
            .chain(changed)
            .collect();
        if self.fingerprint.is_none() || self.groups.is_empty() {
            others.extend(cx.world.pods_of(&cx.owner).filter_map(|pod| Some(&pod.instance.as_ref()?.group)));
        }
        let removed = others.into_iter().filter(|name| cx.deployment.running.group(name).is_none());
        names.extend(removed.cloned());
        names
    }

    fn mark_changes(&mut self, input: &Input, cx: &JobContext, groups: &[GroupContext], outbox: &mut Outbox) {
        let is_new = self.renew(cx.world, &cx.owner, fingerprint::of_running_job(input, cx, groups));
        if is_new {
            self.status = StatusTimer { is_due: true, pause: self.status.pause, ..StatusTimer::default() };
        }
        // An answer about a pod's registration can say why its instance has to wait.
        let answered = self.pods.wake(input, outbox);
        self.changes.extend(answered.into_iter().map(|key| PodChange::named(cx.world, key)));
        self.placers.asked.clear();
        for group in groups {
            let planner = self.groups.entry(group.name.to_owned()).or_default();
            if is_new || self.is_rewritten {
                planner.read_status(group, is_new);
            }
            if planner.mark_changes(group, &self.changes, outbox) {
                // A pod that the roster does not know must not be taken for one too many.
                (self.status.pause, self.status.has_surveyed) = (Duration::ZERO, false);
            }
            self.status.is_due |= planner.has_changes();
        }
        self.is_rewritten = false;
        self.pods.note(self.changes.drain(..).map(|change| change.key));
        self.status.is_due |=
            self.pods.has_changes() || self.status.alarm.take_if(|at| *at <= input.now.moment).is_some();
    }

    fn has_news_for_watchers(&self, input: &Input) -> bool {
        input.world.room.version > self.status.surveyed_room
            && self.groups.values().any(|group| group.has_watchers())
    }

    /// Works out what no instance can tell by itself, unless that was done a moment ago.
    fn survey(&mut self, input: &Input, groups: &[GroupContext], pass: &mut Pass) {
        let has_news_for_watchers = self.has_news_for_watchers(input);
        let (timer, room, now) = (&mut self.status, &input.world.room, input.now);
        timer.is_due |= room.nodes_changed_at > timer.surveyed_room
            && groups.iter().any(|group| group.per_node_target().is_some());
        let delay = timer
            .pause
            .saturating_mul(input.jobs_waiting_for_room.try_into().unwrap_or(u32::MAX))
            .min(SLOWEST_EXPLANATION);
        let is_outdated = timer.explained_room.is_some_and(|version| version < room.version);
        timer.is_due |= is_outdated && now.poll_deadline(timer.reported + delay);
        let is_wanted = (timer.is_due && !timer.has_surveyed) || (has_news_for_watchers && !timer.is_behind);
        let is_paused = is_wanted && !now.poll_deadline(timer.last + timer.pause);
        timer.is_pausing = is_paused || (is_outdated && !timer.is_due);
        pass.wake = earliest(pass.wake, now.take_alarm());
        if !is_wanted || is_paused {
            return;
        }
        for group in groups {
            if let Some(planner) = self.groups.get_mut(group.name) {
                pass.effort += planner.survey(group, &mut self.placers, timer.surveyed_room);
            }
        }
        (timer.surveyed_room, timer.last, timer.has_surveyed) = (room.version, now.moment, timer.is_due);
    }

    fn put_off_survey(&mut self, pass: &mut Pass) {
        self.status.is_pausing = true;
        pass.wake = earliest(pass.wake, Some(self.status.last + self.status.pause));
    }

    fn report(
        &mut self,
        input: &Input,
        cx: &JobContext,
        groups: &[GroupContext],
        outbox: &mut Outbox,
        pass: &mut Pass,
    ) {
        if !self.status.has_surveyed {
            // Scheduling has changed something since the pass began.
            return self.put_off_survey(pass);
        }
        let mut activity = Activity { is_busy: self.pods.is_busy(), ..Activity::default() };
        let (mut statuses, mut objects) = (Vec::new(), 0);
        for group in groups {
            let Some(planner) = self.groups.get(group.name) else { continue };
            objects += planner.reports.len();
            let summary = GroupSummary { group, reports: &planner.reports, stored: &planner.stored };
            match summary.status(&mut self.placers, &mut activity) {
                Some(mut status) => {
                    let obstacle = self.pods.obstacle(group.name);
                    status.waiting.extend(
                        obstacle.map(|message| {
                            build!(Waiting { reason: WaitReason::RegistrationRefused, message })
                        }),
                    );
                    statuses.push(status);
                }
                None if group.status.is_none() => _ = self.groups.remove(group.name),
                None => {}
            }
        }
        activity.is_busy |= !activity.actions.is_empty();
        let mut actions = Vec::from_iter(status_write(input, cx, statuses, &mut activity));
        actions.append(&mut activity.actions);
        actions.extend(versions::collect(cx));
        actions.extend(self.pods.collect_kept(cx));

        pass.effort += objects / 8;
        if activity.is_explaining || groups.iter().any(|group| group.per_node_target().is_some()) {
            objects += cx.world.machines.len();
        }
        let pause =
            PAUSE_PER_OBJECT.saturating_mul(objects.try_into().unwrap_or(u32::MAX)).min(LONGEST_PAUSE);
        // Until its writes are through, each pass asks for them again.
        let is_due = !actions.is_empty();
        for action in actions {
            pass.is_reserving |=
                matches!(outbox.offer(action), Offer::InFlight(_)) && activity.begins_preemption;
        }
        self.status = StatusTimer {
            is_due,
            is_pausing: false,
            has_surveyed: false,
            alarm: input.now.take_alarm(),
            is_behind: false,
            last: input.now.moment,
            reported: input.now.moment,
            pause: if objects < FEWEST_OBJECTS { Duration::ZERO } else { pause },
            surveyed_room: self.status.surveyed_room,
            explained_room: activity.is_explaining.then_some(cx.world.room.version),
        };
    }
}

/// When the time began that a deadline counts. It begins again with new work, and when a stopped Job is started.
fn started(cx: &JobContext, status: &JobStatus) -> Option<Time> {
    cx.parsed.spec.deadline.filter(|_| status.result.is_none() && status.desired > 0 && !cx.is_suspended)?;
    let work = |status: &JobStatus| {
        Vec::from_iter(
            status.groups.iter().flat_map(|group| &group.outcomes).map(|outcomes| outcomes.template.clone()),
        )
    };
    // A status holds whole seconds, and no run is to get less than its deadline.
    let now = || Timestamp::from_second(cx.now.wall.as_second().saturating_add(1)).ok().map(Time);
    cx.status.started.clone().filter(|_| work(status) == work(cx.status)).or_else(now)
}

fn status_write(
    input: &Input,
    cx: &JobContext,
    groups: Vec<drover_api::GroupStatus>,
    activity: &mut Activity,
) -> Option<Action> {
    let mut status = status::totals(groups);
    deployment::conclude(cx, &activity.progress, &mut status);
    let is_over = status.completed + status.failed > 0 && !activity.has_work_left;
    // The result lets the next run start, so it waits for the pods that a deadline has cut short.
    let still_runs = |pod: &PodView| !pod.has_ended() && cx.world.down_node_of(pod).is_none();
    if is_over && cx.status.started.is_some() && cx.world.pods_of(&cx.owner).any(still_runs) {
        activity.is_busy = true;
    } else if is_over {
        status.result = Some(if status.failed == 0 { JobResult::Complete } else { JobResult::Failed });
    }
    status.started = started(cx, &status);
    let summary = match &cx.bad_request {
        Some(problem) => State::Stalled.because("InvalidRequest", problem),
        None => status::summarize(&status, activity, cx.is_suspended),
    };
    let is_routine = !activity.awaits_record && status::only_counts_starts(cx.status, &status, &summary);
    let claims =
        |status: &JobStatus| Vec::from_iter(status.groups.iter().flat_map(|group| group.claims.clone()));
    let is_exclusive = claims(&status) != claims(cx.status);
    let write = input.say(cx.job, cx.status, status, &summary).filter(|_| !activity.awaits_instances)?;
    Some(Action { is_routine, is_exclusive, ..write.confirming(std::mem::take(&mut activity.confirms)) })
}
