//! Stops a pod: takes it out of the catalog, waits `shutdownDelay`, and deletes it, or halts it if it has failed.
//!
//! No step is marked on the pod. Each plan that wants it stopped takes the next step that the world
//! allows, so a plan that no longer does simply registers it again.

use drover_api::WaitReason;

use super::{Attempt, InstanceView, JobContext, PodState, Wait};
use crate::{
    object::{Kind, Target},
    world::{Ending, Link, PodView, RECOVERY, RegistrationView, Reservation, Spare, Stage},
    writes::{Action, Confirm, Guard, Lane, Note, Write},
};

const OUT_OF_TIME: &str = "its run has reached its deadline";

/// Why a pod is stopped.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Cause {
    /// Its instance is not wanted.
    Unwanted,
    /// A newer pod has taken over.
    Superseded,
    /// The pod that it was to replace is fine.
    Unneeded,
    /// It has ended, and is no longer the latest news.
    Collected,
    /// Its batch instance has finished without it.
    Finished,
    /// Its run has reached its deadline.
    OutOfTime,
    /// An instance of higher priority needs its room.
    Preempted,
    /// Its node has been Down for `lostAfter`.
    GivenUp,
    /// It is replaced by stopping it first.
    MakesWay,
    /// Its version is no longer wanted, and its node has not been ready since it came.
    Abandoned,
    /// Its containers have used up their restarts.
    CrashLoop,
    /// Its node's drain has run out of time.
    Deadline,
    /// A person has annotated it.
    Requested,
    /// A person has let its instance leave its data.
    Released,
    /// Its replacement cannot start while it exists.
    InTheWay,
    /// An operator has vouched that its node is dead.
    Dead,
    /// It is a spare, and is not needed or cannot stay.
    SpareDropped,
}

impl Cause {
    /// What to tell the Job's owner, unless it is routine.
    fn explanation(self, pod: Attempt) -> Option<String> {
        Some(String::from(match self {
            Self::Unwanted | Self::Collected => return None,
            Self::Superseded => "a newer pod has taken over",
            Self::Unneeded => "the pod that it was to replace is ready",
            Self::Finished => "its instance has finished",
            Self::OutOfTime => OUT_OF_TIME,
            Self::Preempted => "an instance of higher priority needs its room",
            Self::GivenUp => "its node has been Down for longer than lostAfter",
            Self::MakesWay => {
                return Some(format!("it {}, and stops before its replacement starts", pod.why_due()));
            }
            Self::Abandoned => "its version is given up, and its node is not ready",
            Self::CrashLoop => "its containers have used up their restarts",
            Self::Deadline => "its node's drain has reached its deadline",
            Self::Requested => "it is stopped on request",
            Self::Released => "its instance is released from the data on that node",
            Self::InTheWay => "it blocks a replacement",
            Self::Dead => "its node is confirmed dead",
            Self::SpareDropped if pod.pod.spare == Some(Spare::Yielding) => {
                "it is a spare, and other work needs its room"
            }
            Self::SpareDropped if pod.is_preempted => "it is a spare, and other work needs its room",
            Self::SpareDropped if pod.pod.is_asked_to_stop => "it is a spare, and is stopped on request",
            Self::SpareDropped if pod.pod.has_ended() => "it is a spare, and has ended",
            Self::SpareDropped if pod.is_on_unwell_node() => "it is a spare, and its own node is in trouble",
            Self::SpareDropped => "it is a spare, and is no longer needed",
        }))
    }
}

#[derive(Clone)]
pub struct Stop<'a> {
    pub pod: Attempt<'a>,
    pub cause: Cause,
    /// Its object is removed without waiting for a kubelet that will not answer.
    pub is_forced: bool,
    /// Neither its registrations nor the pod go unless this holds.
    pub guard: Guard,
}

impl<'a> Stop<'a> {
    pub fn new(pod: Attempt<'a>, cause: Cause) -> Self {
        Self { pod, cause, is_forced: false, guard: Guard::default() }
    }

    /// It goes at once, in nobody's turn.
    pub fn is_overdue(&self) -> bool {
        matches!(self.cause, Cause::Deadline | Cause::Requested | Cause::Released | Cause::Preempted)
    }

    pub fn by_force(pod: Attempt<'a>, cause: Cause) -> Self {
        Self { is_forced: true, ..Self::new(pod, cause) }
    }
}

/// How far a stop has come.
pub enum Progress {
    /// Only the kubelet has anything left to do.
    Done,
    /// The pod's attempt and home must be stored first: once the pod is gone, nothing else remembers them.
    AwaitsRecord,
    /// A disruption budget has refused its eviction. It serves on until that is tried again.
    Refused(Wait),
    /// The pod is to be out of the catalog. Its deletion follows once it has been so for long enough.
    Withdrawing { guard: Guard, deletion: Option<Box<Action>>, wait: Option<Wait> },
}

pub fn advance(instance: &InstanceView, stop: Stop) -> Progress {
    let Stop { pod: attempt, cause, is_forced, mut guard } = stop;
    let (cx, pod) = (instance.cx, attempt.pod);
    let is_recorded = cause == Cause::SpareDropped || instance.stored.has_seen(attempt.number());
    if !attempt.exists() || !is_recorded || instance.record.home != instance.stored.home {
        return Progress::AwaitsRecord;
    }
    if pod.forced || (!is_forced && attempt.state == PodState::Leaving) {
        return Progress::Done;
    }
    let mut deletion = deletion(cx, attempt, cause, is_forced);
    let mut wait = None;
    let is_voluntary =
        matches!(cause, Cause::Superseded | Cause::MakesWay | Cause::Unwanted) && !cx.is_suspended;
    if is_voluntary && attempt.is_ready() && attempt.state == PodState::Live && attempt.is_on_draining_node()
    {
        // Only an eviction answers to PodDisruptionBudgets.
        deletion.write = Write::EvictPod(pod.meta.clone());
        deletion.confirm.push(Confirm::Unchanged(Kind::Pod, pod.meta.clone()));
        guard.confirm.push(Confirm::Evictable(pod.meta.clone()));
        let withdrawals = registrations(cx, pod)
            .map(|registration| Target { kind: Kind::Registration, key: registration.meta.key.clone() });
        let refusals =
            withdrawals.chain([deletion.write.target()]).filter_map(|target| cx.refusals.of(&target));
        let latest = refusals.filter(|refusal| refusal.is_over_budget()).max_by_key(|refusal| refusal.until);
        if let Some(refusal) = latest {
            let refused =
                Wait::new(WaitReason::DisruptionBudget, format!("{attempt}: {}", refusal.message()));
            if !cx.now.poll_deadline(refusal.until) {
                return Progress::Refused(refused);
            }
            wait = Some(refused);
        }
    }
    let own = instance.group.template(&attempt.instance.template).or(instance.group.target);
    let delay = own.map(|own| cx.shutdown_delay(own));
    let withdrawn = pod.withdrawn.max(cx.world.catalog_listed.unwrap_or_default());
    let lingers = attempt.state == PodState::Live
        && matches!(pod.stage, Stage::Ready | Stage::Unready)
        && (registrations(cx, pod).next().is_some()
            || !cx.now.poll_deadline(withdrawn + delay.unwrap_or_default()));
    let deletion = (!lingers).then(|| Box::new(guard.clone().protect(deletion)));
    Progress::Withdrawing { guard, deletion, wait }
}

/// Those that the Job has made for the pod, and that are in the catalog.
pub(super) fn registrations<'a>(
    cx: &JobContext<'a>,
    pod: &'a PodView,
) -> impl Iterator<Item = &'a RegistrationView> {
    cx.world.registrations.linked(Link::Pod(pod.meta.key.clone())).filter(|registration| {
        let uid = registration.spec.as_ref().and_then(|spec| spec.pod_ref.as_ref()?.uid.as_deref());
        registration.owner == pod.owner && !registration.meta.deleting && uid == Some(&pod.meta.uid)
    })
}

fn deletion(cx: &JobContext, attempt: Attempt, cause: Cause, force: bool) -> Action {
    let (job, pod) = (&cx.job.meta, attempt.pod.meta.clone());
    let (write, verb) = if !force && attempt.pod.spare.is_none() && is_worth_keeping(cx, attempt, cause) {
        let own = || attempt.pod.last_exit.as_deref().unwrap_or(attempt.cause_of_failure());
        let cause = if cause == Cause::OutOfTime { OUT_OF_TIME } else { own() }.to_owned();
        (Write::RecordFailure { pod, cause, halt: true }, "Stopped")
    } else {
        (Write::DeletePod { pod, force }, "Deleted")
    };
    let preemptor = cx.world.preemptor_of(attempt.pod).filter(|_| cause == Cause::Preempted);
    let note = cause.explanation(attempt).map(|why| match preemptor {
        Some(Reservation { owner, group, index, .. }) => {
            let message = format!("{verb} {attempt}: {why}, which is {group}[{index}] of job {}.", owner.job);
            Note::warning(Kind::Job, job, "Preempted", &message)
        }
        None => {
            let reason = if cause == Cause::SpareDropped { "SpareDropped" } else { "PodDeleted" };
            Note::normal(Kind::Job, job, reason, &format!("{verb} {attempt}: {why}."))
        }
    });
    let down = attempt.node.filter(|node| node.is_down());
    Action::new(if down.is_some() { Lane::Urgent } else { Lane::Bulk }, write)
        .confirming((cause != Cause::Collected).then(|| Confirm::JobUnchanged(job.clone())))
        .confirming(down.map(|node| Confirm::Unchanged(Kind::Node, node.meta.clone())))
        .confirming(
            preemptor
                .and_then(|by| cx.world.job(&by.owner))
                .map(|by| Confirm::Unchanged(Kind::Job, by.meta.clone())),
        )
        .noting(note)
}

/// Whether the pod has a log that may explain a failure, and can be halted.
fn is_worth_keeping(cx: &JobContext, attempt: Attempt, cause: Cause) -> bool {
    let pod = attempt.pod;
    let has_failed = match (attempt.state, pod.ending) {
        (PodState::Ended, Some(Ending::Failed)) => true,
        (PodState::Ended, Some(Ending::Succeeded)) => !cx.parsed.spec.type_.is_batch(),
        (PodState::Live, _) if cause == Cause::OutOfTime => pod.has_started,
        (PodState::Live, _) if attempt.is_ready() => {
            !pod.crashes.is_empty() && !attempt.has_been_ready(RECOVERY, cx.now)
        }
        (PodState::Live, _) => !pod.crashes.is_empty() || pod.last_exit.is_some() || pod.failure.is_some(),
        _ => false,
    };
    has_failed && !attempt.is_on_down_node() && may_be_changed(cx, pod)
}

/// A policy may forbid changing a pod, and must not keep it from being stopped.
pub fn may_be_changed(cx: &JobContext, pod: &PodView) -> bool {
    cx.refusals.of(&Target { kind: Kind::Pod, key: pod.meta.key.clone() }).is_none()
}
