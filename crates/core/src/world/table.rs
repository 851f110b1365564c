//! The rows of one kind, by name and by what they point at.

use std::collections::{BTreeMap, HashMap};

use crate::object::{Key, Meta, NodeName, Owner};

/// Something that a row points at, and can be looked up by.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Link {
    Owner(Owner),
    Node(NodeName),
    Pod(Key),
    /// The parameterized Job that a dispatch names.
    Template(Key),
    /// A name in the catalog.
    Service(Key),
    /// What templates know a ConfigMap or a Secret by.
    Path(Key),
    /// All Jobs and versions whose files read Secrets.
    Secrets,
    /// All pods for which a scheduler is making room on some node.
    Nominated,
    /// All pods with a required anti-affinity.
    Repelling,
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
type Slot = usize;

/// The hash maps are only looked into. All that is iterated is ordered by key, so plans are deterministic.
#[derive(Debug)]
pub struct Table<T> {
    rows: Vec<Option<T>>,
    vacant: Vec<Slot>,
    slots: HashMap<Key, Slot>,
    ordered: BTreeMap<Key, Slot>,
    index: HashMap<Link, BTreeMap<Key, Slot>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        let (slots, ordered, index) = Default::default();
        Self { rows: Vec::new(), vacant: Vec::new(), slots, ordered, index }
    }
}

impl<T: Row> Table<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.at(self.slots.get(key)?)
    }

    /// For changes that leave the row's links as they are.
    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.rows[*self.slots.get(key)?].as_mut()
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.ordered.values().filter_map(|slot| self.at(slot))
    }

    pub fn linked(&self, link: Link) -> impl Iterator<Item = &T> {
        self.index.get(&link).into_iter().flat_map(BTreeMap::values).filter_map(|slot| self.at(slot))
    }

    pub fn count(&self, link: &Link) -> usize {
        self.index.get(link).map_or(0, BTreeMap::len)
    }

    /// Stores `row`, or with `None` removes the one at `key`. Returns the row that was there.
    pub(super) fn set(&mut self, key: &Key, mut row: Option<T>) -> Option<T> {
        let slot = self.slots.get(key).copied().unwrap_or_else(|| self.occupy(key));
        let previous = self.rows[slot].take();
        if let (Some(row), Some(previous)) = (&mut row, &previous)
            && previous.meta().uid == row.meta().uid
        {
            row.inherit(previous);
        }
        let [before, after] = [&previous, &row].map(|row| row.as_ref().map(Row::links).unwrap_or_default());
        if before != after {
            before.iter().for_each(|link| self.unlink(link, key));
            for link in after {
                self.index.entry(link).or_default().insert(key.clone(), slot);
            }
        }
        if row.is_none() {
            self.slots.remove(key);
            self.ordered.remove(key);
            self.vacant.push(slot);
        }
        self.rows[slot] = row;
        previous
    }

    fn at(&self, slot: &Slot) -> Option<&T> {
        self.rows[*slot].as_ref()
    }

    fn occupy(&mut self, key: &Key) -> Slot {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.rows.len() - 1
        });
        self.slots.insert(key.clone(), slot);
        self.ordered.insert(key.clone(), slot);
        slot
    }

    fn unlink(&mut self, link: &Link, key: &Key) {
        let Some(keys) = self.index.get_mut(link) else { return };
        keys.remove(key);
        if keys.is_empty() {
            self.index.remove(link);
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
