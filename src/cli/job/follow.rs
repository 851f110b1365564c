//! Shows how Jobs are getting on, until each has a verdict.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use drover_api::{GoDuration, GroupStatus, Job, JobStatus};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};

use super::{
    names,
    verdict::{self, Elapsed, Ending, Goal, Verdict, condition},
};
use crate::cli::{
    Error, Exit, Session,
    output::{Line, Page, Progress, Tone},
    status::leader,
};

const POLL: Duration = Duration::from_millis(300);
/// How long the API server may be out of reach, which covers its restart.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);
/// How often to ask whether a quiet status is quiet for want of a leader. Two answers this far apart cannot
/// both fall within one change of leader.
const ROLL_CALL: Duration = Duration::from_secs(15);
/// Any other name is found through the Events that its holder signs.
const LEASE_NAME: &str = "drover";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Wait {
    /// Return once the change is stored, without waiting for its outcome
    #[arg(short, long)]
    pub detach: bool,

    /// How long to wait for the outcome; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "30m", conflicts_with = "detach")]
    timeout: GoDuration,
}

/// One Job that is waited for.
struct Vigil {
    written: Job,
    goal: Goal,
    seen: Job,
    changed: Instant,
    progressed: Instant,
    counts: BTreeSet<[u32; 5]>,
    /// How often a leader has been looked for since the status changed, and how often in a row in vain.
    roll_calls: u32,
    absences: u32,
    verdict: Option<Verdict>,
}

impl Wait {
    /// Exits with the worst of the Jobs' outcomes.
    pub async fn follow(self, session: &Session, awaited: Vec<(Job, Goal)>) -> Result<Exit, Error> {
        if self.detach {
            return Ok(Exit::Success);
        }
        let mut vigils: Vec<_> = awaited.into_iter().map(|(job, goal)| Vigil::new(job, goal)).collect();
        let (started, mut heard, mut progress) = (Instant::now(), Instant::now(), Progress::start());
        loop {
            for vigil in vigils.iter_mut().filter(|it| it.verdict.is_none()) {
                match vigil.look(session).await {
                    Ok(()) => heard = Instant::now(),
                    // What could not be seen is not held against the controller.
                    Err(error) if error.is_transient() && heard.elapsed() < LONGEST_OUTAGE => {
                        vigil.changed = Instant::now()
                    }
                    Err(error) => {
                        return Err(Error::new(format!(
                            "the change is stored, but cannot be followed: {error}"
                        )));
                    }
                }
            }
            let mut frame = Page::default();
            for vigil in vigils.iter().filter(|it| verdict::is_answered(&it.written, it.goal, &it.seen)) {
                frame.append(draw(&vigil.seen));
            }
            progress.show(frame);
            let is_late = !self.timeout.0.is_zero() && started.elapsed() >= self.timeout.0;
            if is_late || vigils.iter().all(|it| it.verdict.is_some()) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }

        let (mut outcome, mut worst) = (Page::default(), Ending::Done);
        for Vigil { seen, verdict, .. } in vigils {
            let late =
                || Ending::TimedOut.because(format!("not done after {}; the work goes on", self.timeout));
            let Verdict { ending, message } = verdict.unwrap_or_else(late);
            let tone = match ending {
                Ending::Done => Tone::Good,
                Ending::Failed => Tone::Bad,
                _ => Tone::Warn,
            };
            outcome.line(Line::toned(tone, format!("{}: {message}", names::shown(&seen))));
            if ending == Ending::Failed && has_failed_work(&seen) {
                let command = names::command("alloc logs --failed", &seen);
                outcome.line(format!("If a pod has failed, `{command}` prints its log."));
            }
            worst = worst.max(ending);
        }
        progress.finish(outcome);
        Ok(worst.into())
    }
}

impl Vigil {
    fn new(written: Job, goal: Goal) -> Self {
        let (seen, now) = (written.clone(), Instant::now());
        Self {
            written,
            goal,
            seen,
            changed: now,
            progressed: now,
            counts: BTreeSet::new(),
            roll_calls: 0,
            absences: 0,
            verdict: None,
        }
    }

    async fn look(&mut self, session: &Session) -> Result<(), Error> {
        let namespace = self.written.namespace().unwrap_or_default();
        let found: Option<Job> = session.find(&namespace, &self.written.name_any()).await?;
        if let Some(job) = &found {
            if job.status != self.seen.status {
                (self.changed, self.roll_calls, self.absences) = (Instant::now(), 0, 0);
            }
            if job.status.as_ref().is_some_and(|status| self.counts.insert(counts(status))) {
                self.progressed = Instant::now();
            }
            self.seen = job.clone();
        }
        let elapsed = Elapsed { quiet: self.changed.elapsed(), stuck: self.progressed.elapsed() };
        self.verdict = verdict::judge(&self.written, self.goal, found.as_ref(), elapsed);
        if self.verdict.as_ref().is_some_and(|it| it.ending == Ending::Blocked)
            && self.is_making_room(session).await
        {
            (self.verdict, self.changed) = (None, Instant::now());
        }
        if self.verdict.is_none() && elapsed.quiet >= ROLL_CALL * (self.roll_calls + 1) {
            let is_absent = leader::find(session, LEASE_NAME).await.is_ok_and(|it| it.is_absent());
            self.roll_calls += 1;
            self.absences = if is_absent { self.absences + 1 } else { 0 };
            let message = "no controller leads any more; the work goes on when one does";
            self.verdict = (self.absences > 1).then(|| Ending::NoController.because(message));
        }
        Ok(())
    }

    /// Whether one of its pods is within its grace period, and so is about to give back its ports and quota.
    async fn is_making_room(&self, session: &Session) -> bool {
        let Some(selector) = self.seen.status.as_ref().and_then(|it| it.selector.as_ref()) else {
            return false;
        };
        let (namespace, filter) = (self.seen.namespace(), ListParams::default().labels(selector));
        let pods = session.list::<Pod>(namespace.as_deref(), &filter).await;
        let mut deadlines = pods.iter().flatten().filter_map(|pod| pod.metadata.deletion_timestamp.as_ref());
        deadlines.any(|deadline| deadline.0 > session.now())
    }
}

fn has_failed_work(job: &Job) -> bool {
    let Some(status) = &job.status else { return false };
    status.failed > 0 || status.deployment.as_ref().is_some_and(|deployment| deployment.failure.is_some())
}

fn counts(status: &JobStatus) -> [u32; 5] {
    let restarting = status.groups.iter().map(|group| group.restarting).sum();
    [status.replicas, status.ready, status.updated, status.completed + status.failed, restarting]
}

/// Each line names its Job and group, since a pipe gets the lines one by one.
fn draw(job: &Job) -> Page {
    let (name, mut page) = (names::shown(job), Page::default());
    let Some(status) = &job.status else { return page };
    let version =
        status.running_version.or(status.version).map(|it| format!(", version {it}")).unwrap_or_default();
    for group in &status.groups {
        page.line(format!("{name}{version}, group {}: {}", group.name, tally(job, group)));
        for waiting in &group.waiting {
            let reason = Line::toned(Tone::Warn, waiting.reason);
            let head = Line::from(format!("{name}{version}, group {}: ", group.name));
            page.line(head.and(reason).and(format!(": {}", waiting.message)));
        }
    }
    let asides = ["Exposed", "Rendered"].into_iter().filter_map(|type_| condition(job, type_));
    for problem in asides.filter(|it| it.status == "False") {
        page.line(
            Line::from(format!("{name}: "))
                .and(Line::toned(Tone::Warn, &problem.reason))
                .and(format!(": {}", problem.message)),
        );
    }
    page
}

fn tally(job: &Job, group: &GroupStatus) -> String {
    let GroupStatus { desired, replicas, ready, updated, completed, failed, restarting, .. } = *group;
    let mut text = if job.spec.type_.is_batch() {
        format!("{completed} of {desired} completed, {failed} failed, {ready} running")
    } else {
        format!("{ready} of {desired} ready, {updated} up to date")
    };
    for (count, what) in [(replicas.saturating_sub(desired), "to stop"), (restarting, "to restart")] {
        if count > 0 {
            text += &format!(", {count} {what}");
        }
    }
    text
}
