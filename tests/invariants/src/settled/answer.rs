//! Answers that may be unknown, since the checker does not model every rule of Kubernetes or of Drover.

/// What the checker could not judge.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Unknown {
    /// What admission makes of the template, which no dry run has shown.
    Admission,
    /// Whether an eviction would be allowed, which no dry run has shown.
    Eviction,
    /// A constraint with an attribute or an operator that the checker does not implement.
    Constraint,
    /// Node affinity, pod affinity, anti-affinity, topology spread or a scheduler's nomination.
    Scheduling,
    /// Whether the controller's range has a free port, or whether two addresses may share a number.
    HostPort,
    /// Where a claim's volume is, and who holds it.
    Volume,
    /// Whether a pod's files can be rendered.
    File,
    /// Whether a registration can be written.
    Registration,
    /// Whether a reschedule limit or a wait for a vanished pod has run out, which takes the history.
    Timer,
    /// The spec that should run, for an invalid Job, a dispatch, or a revert whose version is not stored.
    Spec,
    /// A reason for waiting that the checker has no rule for.
    WaitReason,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Answer {
    No,
    Unknown(Unknown),
    Yes,
}

impl From<bool> for Answer {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl std::ops::Not for Answer {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown(_) => self,
            Self::Yes => Self::No,
        }
    }
}

impl Answer {
    /// Yes, unless a rule applies that the checker cannot judge.
    pub fn unknown_if(applies: bool, unknown: Unknown) -> Self {
        if applies { Self::Unknown(unknown) } else { Self::Yes }
    }

    pub fn and(self, other: impl Into<Self>) -> Self {
        self.min(other.into())
    }

    pub fn or(self, other: impl Into<Self>) -> Self {
        self.max(other.into())
    }
}
