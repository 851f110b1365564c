//! What must be true of each change to one object.

use drover_api::{GroupStatus, Job, NodePhase};

use crate::{
    FOREIGN, Object, Snapshot, Violation, data,
    objects::{is_passing, is_spare, name, phase},
    snapshot::Change,
};

/// The most that the faults under way may do to the work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    None,
    /// Spares come and go and registrations are withheld, but no node goes Down and no other pod comes or goes.
    Provisional,
    Any,
}

/// What holds across any change, whatever faults are under way.
pub fn change(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
    before.changes_until(after).iter().try_for_each(is_allowed)
}

/// What holds when only the control plane is in trouble: nothing happens to the work.
pub fn undisturbed(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
    before.changes_until(after).iter().try_for_each(|change| disturbs_at_most(Disturbance::None, change))
}

pub fn is_allowed(change: &Change) -> Result<(), Violation> {
    if let (Some(Object::Job(old)), Some(Object::Job(new))) = (&change.old, &change.new) {
        nothing_recorded_is_forgotten(old, new)?;
        data::homes_are_kept(old, new)?;
    }
    let Some(old) = change.old.as_ref().map(Object::metadata) else { return Ok(()) };
    if old.labels.as_ref().is_some_and(|labels| labels.contains_key(FOREIGN)) {
        let is_untouched = change.new.as_ref().map(Object::metadata).is_some_and(|new| {
            new.generation == old.generation
                && new.deletion_timestamp.is_none()
                && new.labels.as_ref().is_some_and(|labels| labels.contains_key(FOREIGN))
        });
        require!(ForeignUntouched, is_untouched, "{} was changed or deleted", name(old));
    }
    Ok(())
}

pub fn disturbs_at_most(allowed: Disturbance, change: &Change) -> Result<(), Violation> {
    if allowed == Disturbance::Any {
        return Ok(());
    }
    let Some(subject) = change.new.as_ref().or(change.old.as_ref()) else { return Ok(()) };
    let subject = name(subject.metadata());
    let is_down = |object: &Option<Object>| matches!(object, Some(Object::Node(node)) if phase(node) == Some(NodePhase::Down));
    require!(Undisturbed, is_down(&change.old) || !is_down(&change.new), "node {subject} went Down");
    if allowed == Disturbance::Provisional {
        let is_original = |object: &Option<Object>| matches!(object, Some(Object::Pod(pod)) if pod.metadata.deletion_timestamp.is_none() && !is_spare(pod));
        let is_untouched = is_original(&change.old) == is_original(&change.new);
        require!(BlipEndsNothing, is_untouched, "the pod {subject} came or went, and is no spare");
        return Ok(());
    }
    let is_work = |object: &Option<Object>| match object {
        Some(Object::Pod(pod)) => pod.metadata.deletion_timestamp.is_none(),
        Some(Object::Registration(entry)) => entry.metadata.deletion_timestamp.is_none() && is_passing(entry),
        _ => false,
    };
    require!(
        Undisturbed,
        is_work(&change.old) == is_work(&change.new),
        "the pod or passing registration {subject} came or went"
    );
    Ok(())
}

fn nothing_recorded_is_forgotten(old: &Job, new: &Job) -> Result<(), Violation> {
    for old in old.status.iter().flat_map(|status| &status.groups) {
        let mut groups = new.status.iter().flat_map(|status| &status.groups);
        let Some(new) = groups.find(|new| new.name == old.name) else { continue };
        finished_work_stays_finished(old, new)?;
        for earlier in &old.attempts {
            for index in earlier.instances.iter() {
                let is_kept = new
                    .attempts
                    .iter()
                    .any(|later| later.instances.contains(index) && later.next >= earlier.next);
                require!(
                    AttemptsOnlyRise,
                    is_kept,
                    "those of {}[{index}] fell from {}",
                    old.name,
                    earlier.next
                );
            }
        }
    }
    Ok(())
}

fn finished_work_stays_finished(old: &GroupStatus, new: &GroupStatus) -> Result<(), Violation> {
    let (Some(old), Some(new)) = (&old.outcomes, &new.outcomes) else { return Ok(()) };
    let is_kept = old.completed.iter().all(|index| new.completed.contains(index))
        && old.failed.iter().all(|index| new.failed.contains(index))
        && old.completed_on.iter().all(|node| new.completed_on.contains(node));
    require!(FinishedStaysFinished, is_kept || old.template != new.template, "{old:?} became {new:?}");
    Ok(())
}
