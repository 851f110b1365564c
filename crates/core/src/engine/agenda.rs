//! What is due to be planned. Nothing here is the only record of work: a new leader starts with everything.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{time::Moment, world::Subject};

#[derive(Debug, Default)]
pub struct Agenda {
    due: BTreeSet<Subject>,
    alarms: BTreeMap<Subject, Moment>,
    by_time: BTreeSet<(Moment, Subject)>,
    /// Subjects to plan again when room or nodes change.
    wanting_room: BTreeSet<Subject>,
    /// Subjects with more to write than there was capacity for, in the order in which they get a turn.
    queued: VecDeque<Subject>,
    is_queued: BTreeSet<Subject>,
}

impl Agenda {
    pub fn add(&mut self, subjects: impl IntoIterator<Item = Subject>) {
        self.due.extend(subjects);
    }

    pub fn room_changed(&mut self) {
        self.due.extend(self.wanting_room.iter().cloned());
    }

    /// Takes all that is due at `now`, in planning order.
    pub fn take_due(&mut self, now: Moment) -> BTreeSet<Subject> {
        while self.next_alarm().is_some_and(|at| at <= now)
            && let Some((_, subject)) = self.by_time.pop_first()
        {
            self.alarms.remove(&subject);
            self.due.insert(subject);
        }
        std::mem::take(&mut self.due)
    }

    /// Records what a subject's latest plan waits for.
    pub fn planned(&mut self, subject: &Subject, alarm: Option<Moment>, wants_room: bool) {
        if let Some(previous) = self.alarms.remove(subject) {
            self.by_time.remove(&(previous, subject.clone()));
        }
        if let Some(at) = alarm {
            self.alarms.insert(subject.clone(), at);
            self.by_time.insert((at, subject.clone()));
        }
        if wants_room {
            self.wanting_room.insert(subject.clone());
        } else {
            self.wanting_room.remove(subject);
        }
    }

    pub fn enqueue(&mut self, subject: &Subject) {
        if self.is_queued.insert(subject.clone()) {
            self.queued.push_back(subject.clone());
        }
    }

    pub fn take_queue(&mut self) -> Vec<Subject> {
        self.is_queued.clear();
        std::mem::take(&mut self.queued).into()
    }

    /// Returns subjects that did not get their turn to the front of the queue.
    pub fn put_back(&mut self, subjects: Vec<Subject>) {
        for subject in subjects.into_iter().rev().filter(|it| self.is_queued.insert(it.clone())) {
            self.queued.push_front(subject);
        }
    }

    pub fn queue_length(&self) -> usize {
        self.queued.len()
    }

    fn next_alarm(&self) -> Option<Moment> {
        self.by_time.first().map(|(at, _)| *at)
    }

    /// When there is next something to plan.
    pub fn next_due(&self) -> Option<Moment> {
        if self.due.is_empty() { self.next_alarm() } else { Some(Moment::default()) }
    }
}
