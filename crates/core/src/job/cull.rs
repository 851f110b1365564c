//! Decides which of an instance's pods are no longer needed.
//!
//! An instance has several pods after a failover, during an update or a migration, and after a late
//! write. One rule covers them all: a pod that may be serving goes only when another is known to be.

use super::{
    rollout::Rollout,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{time::Now, world::NodeView};

pub fn cull<'a>(slot: &Slot<'a>, rollout: &Rollout, now: &Now) -> Vec<(Attempt<'a>, Cause)> {
    let target = rollout.target;
    let mut culled = slot.head().map(|head| duplicates(slot, head, rollout, now)).unwrap_or_default();
    if let Some(limit) = target.spec.disconnect.lost_after {
        let expired = |lost: &Attempt| lost.node.is_some_and(|node| now.poll_deadline(node.since + limit.0));
        culled.extend(slot.all(Standing::Lost).filter(expired).map(|lost| (lost, Cause::GivenUp)));
    }

    // The last failure stays for people to look at, and to time the next attempt, until that is ready.
    let mut ended = slot.all(Standing::Ended).rev().peekable();
    let serving = slot.head().filter(Attempt::is_ready);
    let is_being_replaced = |head: Attempt| head.displaced || head.is_stale() || !head.runs(&target.hash);
    ended.next_if(|last| serving.is_none_or(|head| head.number() < last.number() && is_being_replaced(head)));
    culled.extend(ended.map(|ended| (ended, Cause::Collected)));
    culled
}

fn duplicates<'a>(
    slot: &Slot<'a>,
    head: Attempt<'a>,
    rollout: &Rollout,
    now: &Now,
) -> Vec<(Attempt<'a>, Cause)> {
    let target = rollout.target;
    let older = || slot.all(Standing::Live).filter(|it| it.number() < head.number());
    let same = |other: &Attempt| other.runs(&head.instance.template);
    let will_serve = |it: Attempt| it.is_ready() && !it.pod.is_asked_to_stop;

    // The original came back before its replacement was ready, or an update, a refresh or a drain was abandoned.
    let preferred = |older: Attempt| {
        let sound =
            will_serve(older) && !rollout.is_canary(older) && older.node.is_some_and(NodeView::is_settled);
        let merit = |it: Attempt| (!it.displaced, it.runs(&target.hash), !it.is_stale());
        sound && (merit(older) > merit(head) || (merit(older) == merit(head) && !head.is_ready()))
    };
    if older().any(preferred) {
        return vec![(head, Cause::Unneeded)];
    }

    let superseded: Vec<_> = if will_serve(head) && !head.is_unproven() {
        let proven = |other: &Attempt| match same(other) {
            true if other.is_stale() => head.is_healthy(target.policy.update.min_healthy_time, now),
            true => !other.displaced || head.is_healthy(target.policy.migrate.min_healthy_time, now),
            false => !rollout.is_canary(head) && head.is_healthy(target.policy.update.min_healthy_time, now),
        };
        older().filter(proven).chain(slot.all(Standing::Lost)).collect()
    } else {
        // Of other templates one pod stays, however it is doing: it is the version that last worked.
        let fallback = older().filter(|it| !same(it)).min_by_key(|it| (!it.is_ready(), it.number()));
        let spare = |it: &Attempt| fallback.is_none_or(|fallback| fallback.number() != it.number());
        older().filter(|it| spare(it) && !it.is_ready() && !it.is_unproven()).collect()
    };
    superseded.into_iter().map(|attempt| (attempt, Cause::Superseded)).collect()
}
