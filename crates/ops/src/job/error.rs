//! Why an operation on a Job has failed.

use crate::session;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error("job {name} {reason}")]
    Rejected { name: String, reason: Objection },
    #[error("several Jobs have the Nomad name \"{name}\": {}; name one of those", .jobs.join(", "))]
    Ambiguous { name: String, jobs: Vec<String> },
    #[error("\"{name}\" is only the Kubernetes name of job {own}: if you mean that job, call it {own}")]
    KubernetesName { name: String, own: String },
    #[error(
        "job {id} would replace the Job {name}, which has other groups and no Nomad name: \
         set that Job's spec.nomadName, to \"{id}\" if they are one job and otherwise to the name of its own job"
    )]
    WouldReplace { id: String, name: String },
    /// A volume or a service cannot keep the name under which it is stored.
    #[error("job {id}: {cause}")]
    NameClash { id: String, cause: String },
    #[error("version {version} of job {name} is no longer stored: run its file")]
    VersionCollected { name: String, version: i64 },
    #[error("cannot dispatch job {name}: {cause}")]
    InvalidDispatch { name: String, cause: String },
    /// Nomad's clients know it by these words.
    #[error("Enforcing job modify index {expected}: {}", match .found {
        None => "job does not exist".to_owned(),
        Some(_) if *.expected == 0 => "job already exists".to_owned(),
        Some(index) => format!("job exists with conflicting job modify index: {index}"),
    })]
    IndexConflict { expected: u64, found: Option<u64> },
    #[error(
        "job {0} is too large to keep with its source: move large templates to artifacts, or use `drover job run`"
    )]
    SubmissionTooLarge(String),
    #[error("the change is stored, but cannot be followed: {0}")]
    NotFollowed(session::Error),
}

/// Why a Job, as it stands, does not allow what is asked. Each text follows the Job's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("is given twice")]
    GivenTwice,
    #[error("is being deleted")]
    Deleting,
    #[error("keeps being changed by someone else")]
    Contended,
    #[error("is stopped: run its file first")]
    Stopped,
    #[error("has been started again, and is not purged")]
    StartedAgain,
    #[error("has a spec that no controller has seen yet")]
    Unobserved,
    #[error("has no versions")]
    NoVersions,
    #[error("has no version {0}")]
    NoVersion(i64),
    #[error("has no version {version}; it has {}", Vec::from_iter(.stored.iter().map(i64::to_string)).join(", "))]
    NoVersionToRevertTo { version: i64, stored: Vec<i64> },
    #[error("was reverted because version {0} failed: change its spec to try again")]
    VersionFailed(i64),
    #[error("already runs version {0}")]
    AlreadyRuns(i64),
    /// `ready` is the reason and the message of its `Ready` condition.
    #[error(
        "has no healthy canaries that await promotion{}",
        .ready.as_ref().map(|ready| format!(" ({ready})")).unwrap_or_default()
    )]
    NoCanaries { ready: Option<String> },
    #[error("runs on every node that suits it, so it has no count")]
    PerNode,
    #[error("is a dispatch, and has the counts of job {parent}")]
    IsDispatch { parent: String },
    #[error("is not periodic")]
    NotPeriodic,
    #[error("has been asked for a run, which no controller has made yet; `drover job status` may say why")]
    NotLaunched,
    #[error("has no deployment under way")]
    NoDeployment,
    #[error("has gone on to version {0}")]
    OtherVersion(i64),
    #[error("is not parameterized")]
    NotParameterized,
    #[error("has several groups: name one of {}", .0.join(", "))]
    SeveralGroups(Vec<String>),
    #[error("has no group \"{group}\"; it has {}", .known.join(", "))]
    NoGroup { group: String, known: Vec<String> },
    #[error("has no running allocation to restart")]
    NothingToRestart,
    #[error("is no Service, and only those are rebalanced")]
    NotAService,
    #[error(
        "is not at rest, so its balance would not last ({0}); if it waits for an earlier move, `--cancel` calls that off"
    )]
    NotAtRest(String),
    #[error("cannot be rebalanced by you: that takes the right to list nodes, and pods in all namespaces")]
    ClusterHidden,
    #[error("is too large to rebalance: its instances times the cluster's nodes may be at most {0}")]
    TooLargeToRebalance(usize),
    #[error("has no instance with data on a node")]
    NoHomes,
    #[error(
        "has no data on a node for instance {index} of group {group}; `drover job status` lists the homes"
    )]
    NoHome { group: String, index: u16 },
    #[error("has data on nodes in several groups: choose with --group from {}", .0.join(", "))]
    HomesInSeveralGroups(Vec<String>),
}

impl Error {
    pub(super) fn rejected(name: &str, reason: Objection) -> Self {
        Self::Rejected { name: name.to_owned(), reason }
    }
}
