//! Decides which of an instance's pods are no longer needed.
//!
//! An instance has several pods after a failover, during an update, and after a late write. One rule
//! covers them all: a pod that may be serving goes only when another is known to be.

use super::{
    Blueprint,
    slot::{Attempt, Slot, Standing},
};
use crate::plan::{time::Now, world::NodeView};

/// Why a pod is deleted.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Cause {
    /// Its index is past the count, or its group is gone.
    Unwanted,
    /// A newer pod has taken over.
    Superseded,
    /// The pod that it was to replace is fine.
    Unneeded,
    /// It has ended, and is no longer the latest news.
    Collected,
    /// Its node has been Down for `lostAfter`.
    GivenUp,
    /// It is updated by stopping it first.
    Outdated,
    /// Its replacement cannot start while it exists.
    InTheWay,
    /// An operator has vouched that its node is dead.
    Dead,
}

impl Cause {
    /// What to tell the Job's owner, unless it is routine.
    pub fn explanation(self) -> Option<&'static str> {
        match self {
            Self::Unwanted | Self::Collected => None,
            Self::Superseded => Some("a newer pod has taken over"),
            Self::Unneeded => Some("the pod that it was to replace is ready"),
            Self::GivenUp => Some("its node has been Down for longer than lostAfter"),
            Self::Outdated => Some("its replacement cannot run beside it"),
            Self::InTheWay => Some("it blocks a replacement"),
            Self::Dead => Some("its node is confirmed dead"),
        }
    }
}

pub fn cull<'a>(slot: &Slot<'a>, target: &Blueprint, now: &Now) -> Vec<(Attempt<'a>, Cause)> {
    let mut culled = slot.head().map(|head| duplicates(slot, head, target, now)).unwrap_or_default();
    if let Some(limit) = target.group.disconnect.lost_after {
        let expired = |lost: &Attempt| lost.node.is_some_and(|node| now.reached(node.since + limit.0));
        culled.extend(slot.all(Standing::Lost).filter(expired).map(|lost| (lost, Cause::GivenUp)));
    }

    // The last failure stays for people to look at, and to time the next attempt, until that is ready.
    let mut ended = slot.all(Standing::Ended).rev().peekable();
    let serving = slot.head().filter(Attempt::is_ready);
    ended
        .next_if(|last| serving.is_none_or(|head| head.number() < last.number() && !head.runs(&target.hash)));
    culled.extend(ended.map(|ended| (ended, Cause::Collected)));
    culled
}

fn duplicates<'a>(
    slot: &Slot<'a>,
    head: Attempt<'a>,
    target: &Blueprint,
    now: &Now,
) -> Vec<(Attempt<'a>, Cause)> {
    let older = || slot.all(Standing::Live).filter(|it| it.number() < head.number());
    let same = |other: &Attempt| other.runs(&head.instance.template);

    // The original came back before its replacement was ready, or an update was abandoned.
    let preferred = |older: Attempt| {
        let sound = older.is_ready() && older.node.is_some_and(NodeView::is_settled);
        match (older.runs(&target.hash), head.runs(&target.hash)) {
            (true, false) => sound,
            (false, true) => false,
            _ => sound && !head.is_ready(),
        }
    };
    if older().any(preferred) {
        return vec![(head, Cause::Unneeded)];
    }

    let superseded: Vec<_> = if head.is_ready() && !head.is_unproven() {
        let proven = |other: &Attempt| same(other) || head.is_healthy(target.min_healthy_time(), now);
        older().filter(proven).chain(slot.all(Standing::Lost)).collect()
    } else {
        // Of other templates one pod stays, however it is doing: it is the version that last worked.
        let fallback = older().filter(|it| !same(it)).min_by_key(|it| (!it.is_ready(), it.number()));
        let spare = |it: &Attempt| fallback.is_none_or(|fallback| fallback.number() != it.number());
        older().filter(|it| spare(it) && !it.is_ready() && !it.is_unproven()).collect()
    };
    superseded.into_iter().map(|attempt| (attempt, Cause::Superseded)).collect()
}
