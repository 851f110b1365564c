//! Decides, from a Job's status and the time that has passed, whether an operation can stop waiting.

use std::time::Duration;

use drover_api::{DeploymentState, GoDuration, Instances, Job, JobStatus, WaitReason};
use drover_core::spec::Policy;
use kube::ResourceExt;

use super::{condition, history, suggested_command};

/// A standby takes over from a dead leader in 13 s.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(20);
/// Many obstacles pass at once: a node is being judged, or kube-scheduler is binding a volume.
const OBSTACLE_PATIENCE: Duration = Duration::from_secs(10);

/// What an operation has asked of a Job.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Goal {
    /// That this version runs, or with `None` that the spec's does.
    Run(Option<i64>),
    /// That whichever version runs has the pods that the spec asks for.
    Settle,
    /// The same, and that a batch Job comes to its end, as it must for `Run` too.
    Finish,
    Promote,
    Stop,
}

/// How a wait ends, the worst last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum JobWaitEnd {
    Done,
    AwaitingPromotion,
    TimedOut,
    Blocked,
    NoController,
    Failed,
}

#[derive(Debug)]
pub struct WaitResult {
    pub ending: JobWaitEnd,
    pub message: String,
}

impl JobWaitEnd {
    pub(super) fn because(self, message: impl Into<String>) -> WaitResult {
        WaitResult { ending: self, message: message.into() }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Elapsed {
    /// Since the status last [moved](has_moved).
    pub quiet: Duration,
    /// Since its counts were last ones that had not been seen. A crash loop changes them without progress.
    pub stuck: Duration,
}

/// Whether the status is about what the operation wrote. An annotation changes no generation.
pub fn is_answered(written: &Job, goal: Goal, seen: &Job) -> bool {
    let (Some(status), Some(ready)) = (&seen.status, condition(seen, "Ready")) else { return false };
    let state = status.deployment.as_ref().map(|deployment| deployment.state);
    let is_acted_on = match goal {
        Goal::Run(None) if state == Some(DeploymentState::Reverted) => true,
        Goal::Run(version) => {
            let present = |number| history::current_number(status, number);
            status.running_version.map(present) == version.map(present)
        }
        Goal::Promote => state != Some(DeploymentState::AwaitingPromotion),
        Goal::Settle | Goal::Finish | Goal::Stop => true,
    };
    Some(status.observed_generation) >= written.metadata.generation
        && (is_acted_on || ready.reason.starts_with("Invalid"))
}

/// `seen` is the Job that now has the name of the one that was `written`. `None` is to keep waiting.
pub fn check(written: &Job, goal: Goal, seen: Option<&Job>, elapsed: Elapsed) -> Option<WaitResult> {
    let Some(seen) =
        seen.filter(|job| job.uid() == written.uid() && job.metadata.deletion_timestamp.is_none())
    else {
        let ending = if goal == Goal::Stop { JobWaitEnd::Done } else { JobWaitEnd::Failed };
        return Some(ending.because("it has been deleted"));
    };
    if seen.spec.suspend != written.spec.suspend
        || (goal != Goal::Stop && seen.spec.versioned() != written.spec.versioned())
    {
        return Some(JobWaitEnd::Failed.because("superseded: someone else has changed its spec"));
    }
    if !is_answered(written, goal, seen) {
        let message = "no controller has answered; the change is stored, and takes effect when one runs";
        if elapsed.quiet < CONTROLLER_PATIENCE {
            return None;
        }
        return Some(JobWaitEnd::NoController.because(message));
    }
    let is_proven = elapsed.quiet >= proving_time(written, seen);
    outcome(goal, seen, elapsed).filter(|result| result.ending != JobWaitEnd::Done || is_proven)
}

/// What the controller's answer comes to.
fn outcome(goal: Goal, seen: &Job, elapsed: Elapsed) -> Option<WaitResult> {
    let (status, ready) = (seen.status.as_ref()?, condition(seen, "Ready")?);
    let (reason, message) = (ready.reason.as_str(), &ready.message);
    let end = |ending: JobWaitEnd| Some(ending.because(format!("{reason}: {message}")));
    match reason {
        "InvalidSpec" => end(JobWaitEnd::Failed),
        _ if goal == Goal::Stop && status.replicas == 0 => Some(JobWaitEnd::Done.because("stopped")),
        _ if goal == Goal::Stop => None,
        // It may be about the annotation that the operation has just replaced.
        "InvalidRequest" if elapsed.quiet < OBSTACLE_PATIENCE => None,
        "InvalidRequest" => end(JobWaitEnd::Failed),
        // A batch Job is Ready while its pods run.
        "Running" if seen.spec.type_.is_batch() && status.desired > 0 && goal != Goal::Settle => None,
        _ if ready.status == "True" => end(JobWaitEnd::Done),
        // A Job stays so until its spec changes, however well the version that runs instead is doing.
        "Reverted" if goal != Goal::Run(None) && goal != Goal::Promote => match status.running_version {
            Some(version) if is_settled(status) => Some(JobWaitEnd::Done.because(format!(
                "{} of {} instances ready, on version {version}",
                status.ready, status.desired
            ))),
            _ => obstacle(seen, status, elapsed),
        },
        // New instances get the stable version. A restart, though, waits behind the pod that has failed.
        "DeploymentFailed" if goal == Goal::Settle && status.ready > 0 && !is_restarting(status) => {
            let down: usize = status.groups.iter().map(|group| group.taken_down.indexes.iter().count()).sum();
            if status.replicas <= status.desired && (status.ready as usize) + down >= status.desired as usize
            {
                Some(
                    JobWaitEnd::Done.because(format!(
                        "{} of {} instances ready; {message}",
                        status.ready, status.desired
                    )),
                )
            } else {
                obstacle(seen, status, elapsed)
            }
        }
        "DeploymentFailed"
            if goal == Goal::Settle && is_restarting(status) && !has_failed_instances(status) =>
        {
            obstacle(seen, status, elapsed)
        }
        "AwaitingPromotion" if goal == Goal::Settle && is_restarting(status) => {
            obstacle(seen, status, elapsed)
        }
        "Reverted" | "DeploymentFailed" => {
            match status.deployment.as_ref().and_then(|deployment| deployment.failure.as_ref()) {
                Some(cause) if !message.contains(cause) => {
                    Some(JobWaitEnd::Failed.because(format!("{reason}: {message}: {cause}")))
                }
                _ => end(JobWaitEnd::Failed),
            }
        }
        "Failed" | "RunRefused" => end(JobWaitEnd::Failed),
        "AwaitingPromotion" => Some(JobWaitEnd::AwaitingPromotion.because(promotion_hint(seen))),
        "Paused" => None,
        "Dispatching" if elapsed.quiet < OBSTACLE_PATIENCE => None,
        "Dispatching" => end(JobWaitEnd::Blocked),
        _ => obstacle(seen, status, elapsed),
    }
}

/// How a wait for the Job to have the pods of its present spec would end, for one who has no record of asking.
pub fn check_settled(job: &Job, elapsed: Elapsed) -> Option<WaitResult> {
    check(job, Goal::Settle, Some(job), elapsed)
}

pub fn promotion_hint(job: &Job) -> String {
    format!("the canaries are healthy: go on with `{}`", suggested_command("job promote", job))
}

/// How long the instances that a scaling or a start has added must stay ready. No deployment waits for those.
fn proving_time(written: &Job, seen: &Job) -> Duration {
    let (Some(before), Some(after)) = (&written.status, &seen.status) else { return Duration::ZERO };
    if before.version != after.version || seen.spec.type_.is_batch() {
        return Duration::ZERO;
    }
    let desired = |status: &JobStatus, name: &str| {
        status.groups.iter().find(|group| group.name == name).map_or(0, |group| group.desired)
    };
    let groups = seen.spec.groups.iter();
    let grown = groups.filter(|group| desired(before, &group.name) < desired(after, &group.name));
    grown.map(|group| Policy::new(seen.spec.type_, group).update.min_healthy_time).max().unwrap_or_default()
}

fn is_restarting(status: &JobStatus) -> bool {
    status.groups.iter().any(|group| group.restarting > 0)
}

fn has_failed_instances(status: &JobStatus) -> bool {
    status.groups.iter().any(|group| group.failed_on != Instances::default())
}

/// Whether more has changed than words. What nodes have free is in those, and changes with every other Job.
pub fn has_moved(before: Option<&JobStatus>, after: Option<&JobStatus>) -> bool {
    let without_words = |status: &JobStatus| {
        let mut status = status.clone();
        status.groups.iter_mut().flat_map(|group| &mut group.waiting).for_each(|wait| wait.message.clear());
        status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        status
    };
    before.map(without_words) != after.map(without_words)
}

fn is_settled(status: &JobStatus) -> bool {
    [status.replicas, status.ready, status.updated] == [status.desired; 3] && !is_restarting(status)
}

/// Why there is no use in waiting for a Job that is still `Reconciling`.
fn obstacle(job: &Job, status: &JobStatus, elapsed: Elapsed) -> Option<WaitResult> {
    let longest = |time: fn(Policy) -> Duration| {
        job.spec.groups.iter().map(|group| time(Policy::new(job.spec.type_, group))).max().unwrap_or_default()
    };
    let waits =
        status.groups.iter().flat_map(|group| group.waiting.iter().map(move |wait| (&group.name, wait)));
    let blocked =
        waits.clone().filter(|(_, wait)| wait.reason.is_obstacle()).min_by_key(|(_, wait)| wait.reason);
    // The status is quiet too while another instance's new pod proves itself.
    let is_replacing = status.updated < status.replicas || is_restarting(status);
    let proving = if is_replacing {
        longest(|policy| policy.update.min_healthy_time + policy.shutdown_delay)
    } else {
        Duration::ZERO
    };
    if let Some((group, wait)) = blocked {
        let message = format!("blocked: {}: group {group}: {}", wait.reason, wait.message);
        // Batch instances that run will make room for those that wait.
        let is_queued = job.spec.type_.is_batch() && status.replicas > 0;
        if is_queued || elapsed.quiet < OBSTACLE_PATIENCE + proving {
            return None;
        }
        return Some(JobWaitEnd::Blocked.because(message));
    }

    // The controller times a deployment, and nothing times a batch Job. Scaling, restarts and reverts are left.
    let is_timed = status.running_version.is_none()
        && status.deployment.as_ref().is_some_and(|deployment| deployment.state == DeploymentState::Running);
    let limit = longest(|policy| policy.update.healthy_deadline + policy.shutdown_delay);
    // A grace period may be longer than the limit, and the new pod's time has not begun.
    let is_making_way = waits.clone().any(|(_, wait)| wait.reason == WaitReason::Stopping);
    if is_timed || is_making_way || job.spec.type_.is_batch() || elapsed.stuck < limit {
        return None;
    }
    let cause =
        waits.map(|(group, wait)| format!("; group {group}: {}", wait.message)).next().unwrap_or_default();
    Some(
        JobWaitEnd::Failed
            .because(format!("no instance has become healthy for {}{cause}", GoDuration(limit))),
    )
}

#[cfg(test)]
mod tests {
    use drover_api::labels;
    use drover_core::object::Key;
    use drover_sim::{Scene, host::Report};
    use drover_testkit::{job, secs, yaml};

    use super::*;

    fn version(image: &str, count: u16, group: &str) -> Job {
        let mut job = job("web", count, group);
        job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned());
        job
    }

    fn running(group: &str) -> Scene {
        let mut scene = Scene::new(1);
        scene.apply(version("v1", 1, group));
        scene.start_all();
        scene.wait(secs(10));
        scene
    }

    fn web(scene: &Scene) -> Job {
        (**scene.store.get::<Job>(&Key::new("default", "web")).unwrap()).clone()
    }

    fn annotate(scene: &mut Scene, name: &str, value: &str) {
        scene.store.edit(&Key::new("default", "web"), |job: &mut Job| {
            job.annotations_mut().insert(name.to_owned(), value.to_owned());
        });
    }

    fn ending(scene: &Scene, goal: Goal, seconds: u64) -> Option<JobWaitEnd> {
        let (job, elapsed) = (web(scene), Elapsed { quiet: secs(seconds), stuck: secs(seconds) });
        check(&job, goal, Some(&job), elapsed).map(|result| result.ending)
    }

    const RUN: Goal = Goal::Run(None);

    #[test]
    fn a_status_from_before_the_change_says_nothing_of_it() {
        let mut scene = running("{}");
        assert_eq!(ending(&scene, RUN, 0), Some(JobWaitEnd::Done));
        scene.store.edit_spec(&Key::new("default", "web"), |job: &mut Job| job.spec.count = Some(2));
        assert_eq!(
            (ending(&scene, RUN, 19), ending(&scene, RUN, 20)),
            (None, Some(JobWaitEnd::NoController))
        );
    }

    #[test]
    fn scaling_after_a_failed_deployment_waits_for_the_new_instances() {
        let mut scene = running("{}");
        scene.apply(version("v2", 1, "{}"));
        scene.report(1, Report::Unready);
        scene.wait(secs(300));
        scene.apply(version("v2", 3, "{}"));
        assert_eq!(
            (ending(&scene, Goal::Settle, 1), ending(&scene, RUN, 1)),
            (None, Some(JobWaitEnd::Failed))
        );
        scene.start_all();
        assert_eq!(ending(&scene, Goal::Settle, 1), Some(JobWaitEnd::Done));
    }

    #[test]
    fn a_job_that_is_replaced_or_deleted_meanwhile_has_not_succeeded() {
        let mut scene = running("{}");
        let (written, elapsed) = (web(&scene), Elapsed { quiet: secs(10), stuck: secs(10) });
        let after = |seen: Option<&Job>| check(&written, RUN, seen, elapsed).unwrap().ending;
        scene.apply(version("v1", 2, "{}"));
        scene.start_all();
        assert_eq!(after(Some(&web(&scene))), JobWaitEnd::Done, "an autoscaler supersedes nothing");
        scene.apply(version("v2", 2, "{}"));
        assert_eq!((after(Some(&web(&scene))), after(None)), (JobWaitEnd::Failed, JobWaitEnd::Failed));
    }

    #[test]
    fn instances_that_a_scaling_adds_must_stay_ready_and_those_that_it_takes_away_need_not() {
        let mut scene = running("{}");
        for (count, at_first) in [(2, None), (1, Some(JobWaitEnd::Done))] {
            scene.store.edit_spec(&Key::new("default", "web"), |job: &mut Job| job.spec.count = Some(count));
            let written = web(&scene);
            scene.settle();
            scene.start_all();
            scene.finish_deletions();
            let after = |seconds| {
                let elapsed = Elapsed { quiet: secs(seconds), stuck: secs(seconds) };
                check(&written, Goal::Settle, Some(&web(&scene)), elapsed).map(|result| result.ending)
            };
            assert_eq!((after(9), after(10)), (at_first, Some(JobWaitEnd::Done)));
        }
    }

    #[test]
    fn an_obstacle_must_last_to_count() {
        let mut scene = Scene::new(0);
        scene.apply(version("v1", 1, "{}"));
        assert_eq!((ending(&scene, RUN, 9), ending(&scene, RUN, 10)), (None, Some(JobWaitEnd::Blocked)));
    }

    #[test]
    fn canaries_end_a_run_and_do_not_end_their_promotion() {
        let group = "{update: {canary: 1}}";
        let mut scene = running(group);
        scene.apply(version("v2", 1, group));
        scene.start_all();
        assert_eq!(ending(&scene, RUN, 0), None);
        scene.wait(secs(10));
        annotate(&mut scene, labels::PROMOTE, "2");
        assert_eq!(
            (ending(&scene, RUN, 0), ending(&scene, Goal::Promote, 0)),
            (Some(JobWaitEnd::AwaitingPromotion), None)
        );
        scene.settle();
        assert_eq!(ending(&scene, Goal::Promote, 0), Some(JobWaitEnd::Done));
    }

    #[test]
    fn a_revert_fails_the_run_and_not_a_later_scaling() {
        let group = "{update: {autoRevert: true}}";
        let mut scene = running(group);
        scene.apply(version("v2", 1, group));
        scene.report(1, Report::Unready);
        assert_eq!(ending(&scene, RUN, 3600), None, "the deadline is the controller's to call");
        scene.wait(secs(300));
        assert_eq!(ending(&scene, RUN, 0), Some(JobWaitEnd::Failed));

        scene.apply(version("v2", 2, group));
        assert_eq!(
            (ending(&scene, Goal::Settle, 299), ending(&scene, Goal::Settle, 300)),
            (None, Some(JobWaitEnd::Failed))
        );
        scene.start_all();
        assert_eq!(ending(&scene, Goal::Settle, 0), Some(JobWaitEnd::Done));
    }

    #[test]
    fn a_revert_by_hand_is_done_when_the_older_version_runs() {
        let mut scene = running("{}");
        scene.apply(version("v2", 1, "{}"));
        scene.start_all();
        scene.wait(secs(10));
        annotate(&mut scene, labels::REVERT, "2:1");
        assert_eq!(ending(&scene, Goal::Run(Some(1)), 0), None);
        scene.settle();
        assert_eq!(ending(&scene, Goal::Run(Some(1)), 0), None);
        scene.start_all();
        scene.wait(secs(10));
        assert_eq!(
            (ending(&scene, Goal::Run(Some(1)), 0), ending(&scene, RUN, 0)),
            (Some(JobWaitEnd::Done), None)
        );
    }

    #[test]
    fn a_restart_has_not_failed_while_the_old_pod_is_stopping() {
        let group = "{ports: [{name: http, static: 80}]}";
        let (mut scene, mut restarted) = (running(group), version("v1", 1, group));
        restarted.spec.restart_requests = yaml("app: 1");
        scene.apply(restarted);
        assert_eq!(ending(&scene, Goal::Settle, 600), None);
        scene.finish_deletions();
        assert_eq!(ending(&scene, Goal::Settle, 600), Some(JobWaitEnd::Failed));
    }

    #[test]
    fn a_restart_is_followed_to_its_end_beside_canaries_and_after_an_update_that_fitted_nowhere() {
        for (group, cpu) in [("{update: {canary: 1}}", "1m"), ("{}", "900")] {
            let (mut scene, mut updated) = (running(group), version("v2", 1, group));
            updated.spec.groups[0].template.spec.containers[0].resources =
                yaml(&format!("requests: {{cpu: '{cpu}'}}"));
            scene.apply(updated.clone());
            scene.start_all();
            scene.wait(secs(600));
            assert!(ending(&scene, RUN, 0).is_some(), "{}", scene.summary("web"));
            updated.spec.restart_requests = yaml("app: 1");
            scene.apply(updated);
            assert_eq!(ending(&scene, Goal::Settle, 1), None, "{}", scene.summary("web"));
        }
    }

    #[test]
    fn a_job_has_not_moved_when_only_the_room_that_it_lacks_has() {
        let (mut scene, mut huge) = (Scene::new(1), version("v1", 1, "{}"));
        huge.spec.groups[0].template.spec.containers[0].resources = yaml("requests: {cpu: '900'}");
        scene.apply(huge);
        let before = scene.status("web");
        scene.add_node("n2", "{}", "{}");
        scene.settle();
        assert_ne!(scene.status("web"), before);
        assert!(!has_moved(Some(&before), Some(&scene.status("web"))));
        scene.apply(version("v2", 1, "{}"));
        assert!(has_moved(Some(&before), Some(&scene.status("web"))));
    }

    #[test]
    fn a_batch_job_ends_with_its_result_however_long_it_queues() {
        for (report, expected) in
            [(Report::Succeeded, JobWaitEnd::Done), (Report::Failed, JobWaitEnd::Failed)]
        {
            let (mut scene, mut batch) = (
                Scene::new(1),
                job("web", 2, "{ports: [{name: http, static: 80}], reschedule: {attempts: 0}}"),
            );
            batch.spec.type_ = yaml("Batch");
            scene.apply(batch);
            scene.start_all();
            assert_eq!(ending(&scene, RUN, 86_400), None);
            scene.report(0, report);
            scene.start_all();
            assert_eq!(
                (ending(&scene, RUN, 0), ending(&scene, Goal::Settle, 0)),
                (None, Some(JobWaitEnd::Done))
            );
            scene.report(1, report);
            assert_eq!(ending(&scene, RUN, 0), Some(expected));
        }
    }
}
