//! The list of invariants, and the error that names one.

use std::fmt;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Invariant {
    /// No attempt of an instance has two pods.
    OnePodPerAttempt,
    /// Of the dispatches of one Job that share a key, only one has pods.
    DispatchedOnce,
    /// An instance with `disconnect.replace: false` runs on one node at most.
    AtMostOne,
    /// No two pods of an instance write its data at once.
    OneWriter,
    /// No pod runs away from its instance's home.
    StaysWithData,

    /// An instance's next attempt never goes down.
    AttemptsOnlyRise,
    /// A batch instance that was seen to finish stays finished, for as long as its template is the same.
    FinishedStaysFinished,
    /// A home changes only for an instance that is released.
    HomeIsKept,
    /// Drover changes and deletes only what it owns.
    ForeignUntouched,
    /// No node goes Down, and no pod or passing registration comes or goes.
    Undisturbed,

    /// A node that is only unreachable ends no pod but a spare, and so restarts no consumer of its services either.
    BlipEndsNothing,
    /// A service's last passing instance is not withheld, nor more than half of them for several nodes on no lease's word.
    ServiceKeepsInstances,
    /// An instance that must be alone gets no spare.
    SpareIsAllowed,
    /// No spare is left, and no registration is provisional, once no node is unreachable.
    NoSpareLeft,
    /// Drover keeps no more than `maxParallel` instances stopped for replacement.
    MaxParallel,
    /// A serving instance is replaced only while fewer than `maxParallel` are mid-replacement or down.
    GroupBudget,
    /// A version that has failed reaches no further instance, and one that is not promoted only its canaries.
    HeldVersion,
    /// A pod is out of the catalog for `shutdownDelay` before Drover stops it.
    ShutdownDelay,
    /// Drover gives a node no more than it has room for.
    Room,
    /// No two pods of a node share a host port.
    HostPorts,

    /// A Job's status is of its present spec, and its counts are those of the pods.
    StatusIsTrue,
    /// Each instance that is wanted runs, or has a reason not to.
    WantedInstancesRun,
    /// Nothing runs that is not wanted.
    NoSurplusPods,
    /// Each pod has its group's template, and is from after the last restart request and file change.
    PodsAreCurrent,
    /// No instance stays on a node that drains, or that its constraints rule out.
    Placement,
    /// Each reason for waiting holds for as many instances as the status says.
    WaitingIsTrue,
    /// A group keeps three failed pods at most.
    FewFailedPods,
    /// The node of each instance that writes to its disk is recorded.
    HomeIsRecorded,
    /// The catalog holds what runs, and nothing else.
    Catalog,
    /// Kubernetes Services route to the passing registrations, and nowhere else.
    Services,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl Violation {
    pub(crate) fn within(self, subject: impl fmt::Display) -> Self {
        Self { detail: format!("{subject}: {}", self.detail), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken: {}", self.invariant, self.detail)
    }
}

impl std::error::Error for Violation {}
