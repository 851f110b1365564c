//! A group's one budget: how many of its instances are unavailable, for whatever reason.
//!
//! Updates, restarts, new files and migrations all draw on it. Each compares it with its own `maxParallel`,
//! and judges health by its own times.

use std::ops::{AddAssign, SubAssign};

use crate::{
    reconcile::{
        InstanceView, Membership,
        availability::{Availability, Change},
    },
    spec::TaskGroup,
};

/// What one instance takes of the budget, or the sum of that over a group.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Budget {
    /// By [`Change`].
    replacing: [u16; 2],
    down: [u16; 2],
    pub canaries: u16,
    /// Those that are healthy on the target.
    pub updated: u16,
}

impl Budget {
    /// `starting` is the template of a pod that the instance has been granted. It counts as it will once that exists.
    pub fn of(instance: &InstanceView, target: &TaskGroup, starting: Option<&TaskGroup>) -> Self {
        let mut budget = Self::default();
        for change in [Change::Update, Change::Migration] {
            let availability = match starting {
                Some(template)
                    if change == Change::Update
                        && template.hash != target.hash
                        && instance.group.canaries == 0 =>
                {
                    // A pod of the old version is no step of the update.
                    let is_restart = instance.head().is_some_and(|head| head.is_stale());
                    let floor = if is_restart { Availability::Replacing } else { Availability::Down };
                    instance.availability(change, target).max(floor)
                }
                Some(_) => Availability::Replacing,
                None => instance.availability(change, target),
            };
            budget.replacing[change as usize] = (availability == Availability::Replacing).into();
            budget.down[change as usize] = (availability == Availability::Down).into();
        }
        let starts_canary =
            instance.group.canaries > 0 && starting.is_some_and(|template| template.hash == target.hash);
        budget.canaries = (starts_canary || instance.has_canary(target)).into();
        budget.updated = (instance.membership == Membership::Wanted && instance.is_updated(target)).into();
        budget
    }

    pub fn is_replacing(self, change: Change) -> bool {
        self.replacing[change as usize] > 0
    }

    /// Whether one more instance may be replaced. Replacing one that does not serve takes nothing away, so it
    /// waits only for those that are being replaced.
    pub fn has_room(self, change: Change, limit: usize, is_serving: bool) -> bool {
        let down = if is_serving { self.down[change as usize] } else { 0 };
        usize::from(self.replacing[change as usize]) + usize::from(down) < limit
    }

    /// Whether it leaves the others less than `before` did.
    pub fn exceeds(self, before: Self) -> bool {
        let is_more = |change: usize| {
            (self.replacing[change], self.down[change]) > (before.replacing[change], before.down[change])
        };
        is_more(0) || is_more(1) || self.canaries > before.canaries
    }

    fn combine(&mut self, other: Self, with: fn(u16, u16) -> u16) {
        let own =
            self.replacing.iter_mut().chain(&mut self.down).chain([&mut self.canaries, &mut self.updated]);
        for (count, theirs) in
            own.zip(other.replacing.into_iter().chain(other.down).chain([other.canaries, other.updated]))
        {
            *count = with(*count, theirs);
        }
    }
}

impl AddAssign for Budget {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u16::saturating_add);
    }
}

impl SubAssign for Budget {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u16::saturating_sub);
    }
}
