//! Shows how Jobs are getting on, until each has an outcome.

use drover_api::{GoDuration, GroupStatus, Job};
use drover_ops::{
    Session,
    job::{self, JobWaitEnd, Submitted, WaitResult, display_name, suggested_command},
};

use crate::cli::{
    Error, Exit,
    output::{Line, Page, Progress, Tone},
};

pub const EXIT_CODES: &str = "\
Exit codes:
  0  done: healthy, complete or stopped    4  --timeout passed; the work goes on
  1  an error, such as a refused file      5  blocked, for want of room or the like
  2  a mistake in the arguments            6  the canaries await promotion
  3  failed or reverted                    7  no controller has answered";

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Wait {
    /// Return once the change is stored, without waiting for its outcome
    #[arg(short, long)]
    pub detach: bool,

    /// How long to wait for the outcome; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "30m", conflicts_with = "detach")]
    timeout: GoDuration,
}

impl Wait {
    /// Exits with the worst of the Jobs' outcomes.
    pub async fn follow(self, session: &Session, submitted: &[Submitted]) -> Result<Exit, Error> {
        if self.detach {
            return Ok(Exit::Success);
        }
        let mut progress = Progress::start();
        let outcomes = job::wait(session, submitted, self.timeout.0, |jobs| {
            let mut frame = Page::default();
            for job in jobs {
                frame.append(draw(job));
            }
            progress.show(frame);
        })
        .await?;

        let (mut page, mut worst) = (Page::default(), JobWaitEnd::Done);
        for outcome in &outcomes {
            let WaitResult { ending, message } = &outcome.result;
            let tone = match ending {
                JobWaitEnd::Done => Tone::Good,
                JobWaitEnd::Failed => Tone::Bad,
                _ => Tone::Warn,
            };
            page.line(Line::toned(tone, format!("{}: {message}", display_name(&outcome.job))));
            if outcome.has_failed_pods() {
                let command = suggested_command("alloc logs --failed", &outcome.job);
                page.line(format!("If a pod has failed, `{command}` prints its log."));
            }
            worst = worst.max(*ending);
        }
        progress.finish(page);
        Ok(worst.into())
    }
}

impl From<JobWaitEnd> for Exit {
    fn from(ending: JobWaitEnd) -> Self {
        match ending {
            JobWaitEnd::Done => Self::Success,
            JobWaitEnd::Failed => Self::Failed,
            JobWaitEnd::TimedOut => Self::Unfinished,
            JobWaitEnd::Blocked => Self::Blocked,
            JobWaitEnd::AwaitingPromotion => Self::AwaitingPromotion,
            JobWaitEnd::NoController => Self::NoController,
        }
    }
}

/// Each line names its Job and group, since a pipe gets the lines one by one.
fn draw(job: &Job) -> Page {
    let (name, mut page) = (display_name(job), Page::default());
    let Some(status) = &job.status else { return page };
    let version = status
        .running_version
        .or(status.version)
        .map(|number| format!(", version {number}"))
        .unwrap_or_default();
    if let Some(ready) = status.conditions.iter().find(|own| own.type_ == "Ready" && own.reason == "Queued") {
        page.line(format!("{name}: {}: {}", ready.reason, ready.message));
    }
    for group in &status.groups {
        page.line(format!("{name}{version}, group {}: {}", group.name, counts(job, group)));
        for waiting in &group.waiting {
            let reason = Line::toned(Tone::Warn, waiting.reason);
            let head = Line::from(format!("{name}{version}, group {}: ", group.name));
            page.line(head.and(reason).and(format!(": {}", waiting.message)));
        }
    }
    for problem in job::problems(job).iter().filter(|problem| problem.group.is_none()) {
        page.line(
            Line::from(format!("{name}: "))
                .and(Line::toned(Tone::Warn, &problem.reason))
                .and(format!(": {}", problem.message)),
        );
    }
    page
}

fn counts(job: &Job, group: &GroupStatus) -> String {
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
