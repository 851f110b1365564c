//! Follows Jobs that have been changed, until each has an outcome.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use drover_api::{GoDuration, Job, JobStatus};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};

use super::{
    Error,
    goal::{self, Elapsed, Goal, JobWaitEnd, WaitResult},
};
use crate::{Session, leader, session};

const POLL: Duration = Duration::from_millis(300);
/// How long the API server may be out of reach, which covers its restart.
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);
/// How often to ask whether a quiet status is quiet for want of a leader. Two answers this far apart cannot
/// both fall within one change of leader.
const LEADER_CHECK_PERIOD: Duration = Duration::from_secs(15);

/// A Job as an operation has stored it, and what the operation wants of it.
#[derive(Clone, Debug)]
pub struct Submitted {
    pub job: Job,
    pub(super) goal: Goal,
}

#[derive(Debug)]
pub struct Awaited {
    /// The Job as it was last seen.
    pub job: Job,
    pub result: WaitResult,
}

impl Awaited {
    /// Whether a pod's log may explain the outcome.
    pub fn has_failed_pods(&self) -> bool {
        let Some(status) = &self.job.status else { return false };
        let deployment_failed =
            status.deployment.as_ref().is_some_and(|deployment| deployment.failure.is_some());
        self.result.ending == JobWaitEnd::Failed && (status.failed > 0 || deployment_failed)
    }
}

/// Waits for each Job's outcome. A `timeout` of zero is none. After each round of reads, `on_progress` is
/// given the Jobs whose status is about the change.
pub async fn wait(
    session: &Session,
    submitted: &[Submitted],
    timeout: Duration,
    mut on_progress: impl FnMut(&[&Job]),
) -> Result<Vec<Awaited>, Error> {
    let mut waiters: Vec<_> = submitted.iter().map(Waiter::new).collect();
    let (started, mut last_reply) = (Instant::now(), Instant::now());
    loop {
        for waiter in &mut waiters {
            if waiter.result.is_some() {
                continue;
            }
            match waiter.poll(session).await {
                Ok(()) => last_reply = Instant::now(),
                // What could not be seen is not held against the controller.
                Err(error) if error.is_transient() && last_reply.elapsed() < LONGEST_OUTAGE => {
                    waiter.changed = Instant::now()
                }
                Err(error) => return Err(Error::NotFollowed(error)),
            }
        }
        let answered =
            waiters.iter().filter(|waiter| goal::is_answered(waiter.written, waiter.goal, &waiter.seen));
        on_progress(&answered.map(|waiter| &waiter.seen).collect::<Vec<_>>());
        let is_late = !timeout.is_zero() && started.elapsed() >= timeout;
        if is_late || waiters.iter().all(|waiter| waiter.result.is_some()) {
            break;
        }
        tokio::time::sleep(POLL).await;
    }
    let late =
        || JobWaitEnd::TimedOut.because(format!("not done after {}; the work goes on", GoDuration(timeout)));
    let outcomes = waiters
        .into_iter()
        .map(|waiter| Awaited { job: waiter.seen, result: waiter.result.unwrap_or_else(late) });
    Ok(outcomes.collect())
}

/// One Job that is waited for.
struct Waiter<'a> {
    written: &'a Job,
    goal: Goal,
    seen: Job,
    changed: Instant,
    progressed: Instant,
    counts: BTreeSet<[u32; 5]>,
    /// How often a leader has been looked for since the status changed, and how often in a row in vain.
    leader_checks: u32,
    absences: u32,
    result: Option<WaitResult>,
}

impl<'a> Waiter<'a> {
    fn new(submitted: &'a Submitted) -> Self {
        let (written, goal) = (&submitted.job, submitted.goal);
        let (seen, now) = (written.clone(), Instant::now());
        Self {
            written,
            goal,
            seen,
            changed: now,
            progressed: now,
            counts: BTreeSet::new(),
            leader_checks: 0,
            absences: 0,
            result: None,
        }
    }

    async fn poll(&mut self, session: &Session) -> Result<(), session::Error> {
        let namespace = self.written.namespace().unwrap_or_default();
        let found: Option<Job> = session.find(&namespace, &self.written.name_any()).await?;
        if let Some(job) = &found {
            if goal::has_moved(self.seen.status.as_ref(), job.status.as_ref()) {
                (self.changed, self.leader_checks, self.absences) = (Instant::now(), 0, 0);
            }
            if let Some(status) = &job.status
                && self.counts.insert(counts(status))
            {
                self.progressed = Instant::now();
            }
            self.seen = job.clone();
        }
        let elapsed = Elapsed { quiet: self.changed.elapsed(), stuck: self.progressed.elapsed() };
        self.result = goal::check(self.written, self.goal, found.as_ref(), elapsed);
        if self.result.as_ref().is_some_and(|result| result.ending == JobWaitEnd::Blocked)
            && self.is_making_room(session).await
        {
            (self.result, self.changed) = (None, Instant::now());
        }
        if self.result.is_none() && elapsed.quiet >= LEADER_CHECK_PERIOD * (self.leader_checks + 1) {
            let is_absent = leader::find(session, leader::DEFAULT_LEASE_NAME)
                .await
                .is_ok_and(|leader| leader.is_absent());
            self.leader_checks += 1;
            self.absences = if is_absent { self.absences + 1 } else { 0 };
            if self.absences > 1 {
                let message = "no controller leads any more; the work goes on when one does";
                self.result = Some(JobWaitEnd::NoController.because(message));
            }
        }
        Ok(())
    }

    /// Whether one of its pods is within its grace period, and so is about to give back its ports and quota.
    async fn is_making_room(&self, session: &Session) -> bool {
        let Some(selector) = self.seen.status.as_ref().and_then(|status| status.selector.as_ref()) else {
            return false;
        };
        let (namespace, filter) = (self.seen.namespace(), ListParams::default().labels(selector));
        let pods = session.list::<Pod>(namespace.as_deref(), &filter).await;
        let mut deadlines = pods.iter().flatten().filter_map(|pod| pod.metadata.deletion_timestamp.as_ref());
        deadlines.any(|deadline| deadline.0 > session.now())
    }
}

fn counts(status: &JobStatus) -> [u32; 5] {
    let restarting = status.groups.iter().map(|group| group.restarting).sum();
    [status.replicas, status.ready, status.updated, status.completed + status.failed, restarting]
}
