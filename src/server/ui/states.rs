//! How states look. Each has a word and a sign beside its colour.

use drover_api::{DeploymentState, Job, JobResult, NodePhase, WaitReason};
use drover_ops::{
    alloc::{self, Alloc},
    job,
    node::{Scheduling, Summary},
};
use maud::{Markup, html};

/// The most pressing first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Tone {
    Bad,
    Warn,
    Busy,
    Good,
    Idle,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Busy => "busy",
            Self::Good => "good",
            Self::Idle => "idle",
        }
    }
}

pub fn badge(tone: Tone, word: &str) -> Markup {
    html! { span.badge.(tone.class()) { (word) } }
}

/// The classes that Jobs are counted and filtered by.
pub const JOB_STATES: [(&str, Tone); 4] =
    [("Ready", Tone::Good), ("Reconciling", Tone::Busy), ("Stalled", Tone::Bad), ("Stopped", Tone::Idle)];

pub fn job_state(job: &Job, summary: &job::Summary) -> &'static str {
    match summary.state {
        job::State::Ready if job.spec.suspend => "Stopped",
        job::State::Ready => "Ready",
        job::State::Stalled => "Stalled",
        job::State::Reconciling | job::State::Unknown => "Reconciling",
    }
}

pub fn job_tone(job: &Job, summary: &job::Summary) -> Tone {
    let mut groups = job.status.iter().flat_map(|status| &status.groups);
    let is_troubled = groups.any(|group| {
        group.spares > 0 || group.waiting.iter().any(|wait| wait.reason < WaitReason::Preempting)
    });
    match summary.state {
        job::State::Stalled => Tone::Bad,
        _ if summary.result == Some(JobResult::Failed) => Tone::Bad,
        _ if is_troubled || summary.reason == "AwaitingPromotion" => Tone::Warn,
        job::State::Reconciling | job::State::Unknown => Tone::Busy,
        job::State::Ready if job.spec.suspend => Tone::Idle,
        job::State::Ready if !job::problems(job).is_empty() => Tone::Warn,
        job::State::Ready => Tone::Good,
    }
}

/// The summary's own words for a promotion are a command line.
pub fn job_message(summary: &job::Summary) -> &str {
    if summary.reason == "AwaitingPromotion" {
        "Its canaries are healthy, and wait to be promoted."
    } else {
        &summary.message
    }
}

pub fn job_badge(job: &Job, summary: &job::Summary) -> Markup {
    let word = match &*summary.reason {
        "Suspended" => "Stopped".to_owned(),
        // That is said of one old pod, and not of the job.
        "Stopping" if !job.spec.suspend => "Replacing".to_owned(),
        reason => in_words(reason),
    };
    badge(job_tone(job, summary), &word)
}

/// `AwaitingPromotion` as `Awaiting promotion`.
pub fn in_words(reason: &str) -> String {
    let mut words = String::new();
    for letter in reason.chars() {
        if letter.is_ascii_uppercase() && words.ends_with(|last: char| last.is_ascii_lowercase()) {
            words.extend([' ', letter.to_ascii_lowercase()]);
        } else {
            words.push(letter);
        }
    }
    words
}

pub fn deployment_badge(state: DeploymentState) -> Markup {
    match state {
        DeploymentState::Running => badge(Tone::Busy, "Rolling out"),
        DeploymentState::AwaitingPromotion => badge(Tone::Warn, "Awaiting promotion"),
        DeploymentState::Successful => badge(Tone::Good, "Successful"),
        DeploymentState::Failed => badge(Tone::Bad, "Failed"),
        DeploymentState::Reverted => badge(Tone::Bad, "Reverted"),
        _ => badge(Tone::Idle, "Unknown"),
    }
}

pub fn alloc_tone(alloc: &Alloc) -> Tone {
    match alloc.status {
        alloc::State::Failed | alloc::State::Lost => Tone::Bad,
        alloc::State::Complete | alloc::State::Stopping => Tone::Idle,
        _ if alloc.message.is_some() => Tone::Warn,
        alloc::State::Running => Tone::Good,
        alloc::State::Pending | alloc::State::Unready => Tone::Busy,
    }
}

pub fn alloc_badge(alloc: &Alloc) -> Markup {
    html! {
        (badge(alloc_tone(alloc), &alloc.status.to_string()))
        @if alloc.canary == Some(true) { " " span.tag { "canary" } }
        @if alloc.spare { " " span.tag { "spare" } }
    }
}

/// Its phase, or if that is Ready, what keeps work from it.
pub fn node_state(node: &Summary) -> (Tone, &'static str) {
    match (node.phase, node.scheduling) {
        (Some(NodePhase::Down), _) => (Tone::Bad, "Down"),
        (Some(NodePhase::Suspect), _) => (Tone::Warn, "Suspect"),
        (None, _) => (Tone::Idle, "Unknown"),
        (_, Scheduling::Draining) => (Tone::Busy, "Draining"),
        (_, Scheduling::Drained) => (Tone::Idle, "Drained"),
        (_, Scheduling::Ineligible | Scheduling::Cordoned) => (Tone::Idle, "Ineligible"),
        (_, Scheduling::Eligible) => (Tone::Good, "Ready"),
    }
}

pub const NODE_STATES: [(&str, Tone); 7] = [
    ("Ready", Tone::Good),
    ("Suspect", Tone::Warn),
    ("Down", Tone::Bad),
    ("Draining", Tone::Busy),
    ("Drained", Tone::Idle),
    ("Ineligible", Tone::Idle),
    ("Unknown", Tone::Idle),
];

pub fn node_badge(node: &Summary) -> Markup {
    let (tone, word) = node_state(node);
    badge(tone, word)
}

pub const SERVICE_STATES: [(&str, Tone); 3] =
    [("Passing", Tone::Good), ("Degraded", Tone::Warn), ("Critical", Tone::Bad)];

pub fn service_state(passing: usize, total: usize) -> (Tone, &'static str) {
    match passing {
        0 => (Tone::Bad, "Critical"),
        _ if passing < total => (Tone::Warn, "Degraded"),
        _ => (Tone::Good, "Passing"),
    }
}
