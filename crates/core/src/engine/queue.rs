//! The one queue in which all subjects wait to be planned, or for capacity to write.
//!
//! Nodes go first, then failovers, then the rest by priority. Among equals, namespaces take turns, so that no
//! tenant's backlog delays another's work by more than one turn.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{object::Namespace, world::Subject};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Urgency {
    Node,
    Failover(Reverse<i32>),
    Priority(Reverse<i32>),
}

/// Within a namespace, the subject with the least left to do goes first, and of equals the first to come. So work
/// that has been begun is finished, and a small Job never waits for a large one.
type Place = (usize, u64);

#[derive(Debug, Default)]
pub struct Queue {
    /// Each namespace that has subjects of an urgency, by when it last had its turn.
    turns: BTreeMap<(Urgency, u64), Namespace>,
    lines: BTreeMap<(Urgency, Namespace), Line>,
    places: BTreeMap<Subject, (Urgency, Place)>,
    tickets: u64,
}

#[derive(Debug)]
struct Line {
    turn: u64,
    subjects: BTreeSet<(Place, Subject)>,
}

impl Queue {
    /// A subject that is in the queue already keeps the time of its arrival.
    pub fn push(&mut self, subject: &Subject, urgency: Urgency, backlog: usize) {
        self.tickets += 1;
        let before = self.places.get(subject).copied();
        let place = (backlog, before.map_or(self.tickets, |(_, (_, arrival))| arrival));
        if before == Some((urgency, place)) {
            return;
        }
        let line = self.lines.entry((urgency, subject.namespace())).or_insert_with(|| {
            self.turns.insert((urgency, self.tickets), subject.namespace());
            Line { turn: self.tickets, subjects: BTreeSet::new() }
        });
        line.subjects.insert((place, subject.clone()));
        self.remove(subject);
        self.places.insert(subject.clone(), (urgency, place));
    }

    pub fn remove(&mut self, subject: &Subject) {
        let Some((urgency, place)) = self.places.remove(subject) else { return };
        let key = (urgency, subject.namespace());
        let Some(line) = self.lines.get_mut(&key) else { return };
        line.subjects.remove(&(place, subject.clone()));
        if line.subjects.is_empty() {
            self.turns.remove(&(urgency, line.turn));
            self.lines.remove(&key);
        }
    }

    pub fn pop(&mut self) -> Option<Subject> {
        let ((urgency, _), namespace) = self.turns.pop_first()?;
        self.tickets += 1;
        self.turns.insert((urgency, self.tickets), namespace.clone());
        let line = self.lines.get_mut(&(urgency, namespace))?;
        line.turn = self.tickets;
        let subject = line.subjects.first()?.1.clone();
        self.remove(&subject);
        Some(subject)
    }

    pub fn next_urgency(&self) -> Option<Urgency> {
        self.turns.keys().next().map(|(urgency, _)| *urgency)
    }

    pub fn contains(&self, subject: &Subject) -> bool {
        self.places.contains_key(subject)
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Key;

    const USUAL: Urgency = Urgency::Priority(Reverse(0));

    fn order(pushes: &[(&str, Urgency, usize)]) -> String {
        let mut queue = Queue::default();
        for &(name, urgency, backlog) in pushes {
            queue.push(&Subject::Service(Key::new(&name[..1], name)), urgency, backlog);
        }
        let name =
            |subject| if let Subject::Service(key) = subject { key.name.to_string() } else { String::new() };
        std::iter::from_fn(|| queue.pop()).map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn namespaces_take_turns_after_failovers_and_higher_priorities() {
        let usual = ["a1", "a2", "a3", "b1", "b2", "c1"].map(|name| (name, USUAL, 0));
        assert_eq!(order(&usual), "a1 b1 c1 a2 b2 a3");
        let urgent = [("a4", Urgency::Priority(Reverse(5)), 0), ("b2", Urgency::Failover(Reverse(0)), 0)];
        assert_eq!(order(&[&usual[..], &urgent].concat()), "b2 a4 a1 b1 c1 a2 a3");
    }

    #[test]
    fn within_a_namespace_the_smallest_backlog_goes_first_and_a_second_push_costs_no_turn() {
        assert_eq!(order(&[("a1", USUAL, 900), ("a2", USUAL, 3), ("a3", USUAL, 3)]), "a2 a3 a1");
        assert_eq!(order(&[("a1", USUAL, 9), ("b1", USUAL, 1), ("a1", USUAL, 8)]), "a1 b1");
    }
}
