//! The rows of one kind, by name and by what they point at.

use std::collections::{BTreeMap, hash_map::Entry};

use foldhash::HashMap;

use crate::object::{Key, Meta, Namespace, NodeName, Owner};

/// Something that a row points at, and can be looked up by.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Link {
    Owner(Owner),
    Node(NodeName),
    Pod(Key),
    /// The instances with this index, of any group of any Job that has had this name.
    Instance(Key, u16),
    /// The nodes whose last failover still waits for an instance of the Job with this name.
    Displaced(Key),
    /// The parameterized Job that a dispatch names.
    Template(Key),
    /// A Job's name as a label holds it. The pods of its runs point at it until they end, and so does the Job if it
    /// limits its dispatches.
    Parent(Key),
    /// A name in the catalog.
    Service(Key),
    /// The Jobs, versions and users' registrations, of any namespace, that have a service of this name.
    Declares(String),
    /// What templates know a ConfigMap or a Secret by.
    Path(Key),
    /// All Jobs and versions whose files read Secrets.
    Secrets,
    /// The Jobs of a namespace whose running tasks follow the catalog.
    Followers(Namespace),
    /// The documents of a namespace that templates may read.
    Sources(Namespace),
    /// The disruption budgets of a namespace.
    Budgets(Namespace),
    /// All pods for which a scheduler is making room on some node.
    Nominated,
    /// All pods that we have asked for, and not yet seen.
    Assumed,
    /// All pods with a required anti-affinity.
    Repelling,
    /// All spares.
    Spare,
}

pub trait Row {
    fn meta(&self) -> &Meta;

    fn links(&self) -> Vec<Link> {
        Vec::new()
    }

    /// Carries over from the previous version of the same object how long it has been in its state.
    fn inherit(&mut self, _previous: &Self) {}
}

/// Where a row is kept. The indexes hold this, so that following one costs no lookup.
type Position = usize;

/// The hash maps are only looked into. All that is iterated is ordered by key, so plans are deterministic.
#[derive(Debug)]
pub struct Table<T> {
    /// Boxed, so that growing the list copies little.
    rows: Vec<Option<Box<T>>>,
    vacant: Vec<Position>,
    positions: HashMap<Key, Position>,
    ordered: BTreeMap<Key, Position>,
    /// Most links have one row, and a sorted list holds that in far less memory than a tree.
    index: HashMap<Link, Vec<Position>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (positions, ordered, index) = Default::default();
        Self { rows: Vec::new(), vacant: Vec::new(), positions, ordered, index }
    }
}

impl<T: Row> Table<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.at(self.positions.get(key)?)
    }

    /// For changes that leave the row's links as they are.
    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.rows[*self.positions.get(key)?].as_deref_mut()
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.ordered.values().filter_map(|position| self.at(position))
    }

    /// All rows, from `first` on and then around to it again.
    pub fn iter_from(&self, first: &Key) -> impl Iterator<Item = &T> + use<'_, T> {
        let around = self.ordered.range(first..).chain(self.ordered.range(..first));
        around.filter_map(|(_, position)| self.at(position))
    }

    pub fn nth_key(&self, number: usize) -> Option<&Key> {
        self.ordered.keys().nth(number)
    }

    pub fn linked(&self, link: Link) -> impl Iterator<Item = &T> {
        self.index.get(&link).into_iter().flatten().filter_map(|position| self.at(position))
    }

    pub fn count(&self, link: &Link) -> usize {
        self.index.get(link).map_or(0, Vec::len)
    }

    /// Stores `row`, or with `None` removes the one at `key`. Returns the row that was there.
    pub(super) fn set(&mut self, key: &Key, mut row: Option<T>) -> Option<T> {
        let position = self.positions.get(key).copied().unwrap_or_else(|| self.occupy(key));
        let previous = self.rows[position].take().map(|row| *row);
        if let (Some(row), Some(previous)) = (&mut row, &previous)
            && previous.meta().uid == row.meta().uid
        {
            row.inherit(previous);
        }
        let [before, after] = [&previous, &row].map(|row| row.as_ref().map(Row::links).unwrap_or_default());
        if before != after {
            for link in before {
                self.set_link(link, key, None);
            }
            for link in after {
                self.set_link(link, key, Some(position));
            }
        }
        if row.is_none() {
            self.positions.remove(key);
            self.ordered.remove(key);
            self.vacant.push(position);
        }
        self.rows[position] = row.map(Box::new);
        previous
    }

    fn at(&self, position: &Position) -> Option<&T> {
        self.rows[*position].as_deref()
    }

    fn occupy(&mut self, key: &Key) -> Position {
        let position = self.vacant.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.rows.len() - 1
        });
        self.positions.insert(key.clone(), position);
        self.ordered.insert(key.clone(), position);
        position
    }

    /// Adds or removes the link of the row that is being set, which is the one row that is not in its place.
    fn set_link(&mut self, link: Link, key: &Key, position: Option<Position>) {
        let mut entry = match self.index.entry(link) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => entry.insert_entry(Vec::with_capacity(1)),
        };
        let list = entry.get_mut();
        let key_at = |&other: &Position| self.rows[other].as_ref().map_or(key, |row| &row.meta().key);
        match (list.binary_search_by_key(&key, key_at), position) {
            (Err(place), Some(position)) => list.insert(place, position),
            (Ok(place), None) => _ = list.remove(place),
            _ => {}
        }
        if list.is_empty() {
            entry.remove();
        }
    }
}

/// What the cache needs of a table, whatever its rows are.
pub(super) trait Metas {
    fn meta(&self, key: &Key) -> Option<&Meta>;
    fn metas(&self) -> Vec<&Meta>;
}

impl<T: Row> Metas for Table<T> {
    fn meta(&self, key: &Key) -> Option<&Meta> {
        self.get(key).map(Row::meta)
    }

    fn metas(&self) -> Vec<&Meta> {
        self.iter().map(Row::meta).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Row for (Meta, Vec<u8>) {
        fn meta(&self) -> &Meta {
            &self.0
        }

        fn links(&self) -> Vec<Link> {
            self.1.iter().copied().map(link).collect()
        }
    }

    fn link(number: u8) -> Link {
        Link::Node(number.to_string().into())
    }

    proptest! {
        #[test]
        fn after_any_changes_every_index_agrees_with_the_rows(
            changes in prop::collection::vec((0..6u8, prop::option::of(prop::collection::vec(0..4u8, 0..3))), 0..40),
        ) {
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            for (name, links) in changes {
                let key = Key::global(&name.to_string());
                let row = links.map(|links| (Meta { key: key.clone(), ..Meta::default() }, links));
                prop_assert_eq!(table.set(&key, row.clone()), model.remove(&key));
                prop_assert_eq!(table.get(&key), row.as_ref());
                model.extend(row.map(|row| (key, row)));
                prop_assert!(table.iter().eq(model.values()) && table.len() == model.len());
                for number in 0..4 {
                    let linked = || model.values().filter(|row| row.1.contains(&number));
                    prop_assert!(table.linked(link(number)).eq(linked()));
                    prop_assert_eq!(table.count(&link(number)), linked().count());
                }
            }
            prop_assert!(table.rows.len() <= 6, "a vacant slot is used again");
        }
    }
}
