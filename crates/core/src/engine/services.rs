//! Decides how often a Service is planned. Its plan reads all of its registrations, so a large one is not planned
//! for each change.

use std::{collections::BTreeSet, time::Duration};

use crate::{
    object::set_member,
    time::{Alarms, Moment, Now},
    world::Subject,
    writes::{Action, Outbox},
};

const PAUSE_PER_REGISTRATION: Duration = Duration::from_micros(40);
const FEWEST_REGISTRATIONS: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub struct ServicePacer {
    paused: Alarms<Subject>,
    /// The Services whose new endpoints have been put off, and to which nothing but more of those has happened since.
    only_growing: BTreeSet<Subject>,
}

impl ServicePacer {
    pub fn paused_until(&self, service: &Subject) -> Option<Moment> {
        self.paused.of(service)
    }

    pub fn end_pauses(&mut self, now: Moment) {
        while self.paused.pop_due(now).is_some() {}
    }

    pub fn pause(&mut self, service: &Subject, registrations: usize, now: Moment) {
        let pause = PAUSE_PER_REGISTRATION.saturating_mul(registrations.try_into().unwrap_or(u32::MAX));
        let until = now + pause.min(LONGEST_PAUSE);
        self.paused.set(service, (registrations >= FEWEST_REGISTRATIONS).then_some(until));
    }

    pub fn resume(&mut self, subject: &Subject) {
        self.paused.set(subject, None);
    }

    /// For a change that may call for more than new endpoints.
    pub fn note_change(&mut self, subject: &Subject) {
        self.only_growing.remove(subject);
    }

    /// Whether all that a plan would ask for would be put off again.
    pub fn poll_is_plan_in_vain(&self, service: &Subject, outbox: &Outbox, now: &Now) -> bool {
        self.only_growing.contains(service) && !now.poll_deadline(outbox.routine_from)
    }

    pub fn note_plan(&mut self, service: &Subject, actions: &[Action], outbox: &Outbox, now: Moment) {
        let is_routine = !actions.is_empty() && actions.iter().all(|action| action.is_routine);
        set_member(&mut self.only_growing, service, is_routine && now < outbox.routine_from);
    }
}
