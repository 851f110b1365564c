//! The rows of one kind, by name and by what they point at.

use std::collections::{BTreeMap, BTreeSet};

use super::{Key, Meta, NodeName, Owner};

/// Something that a row points at, and can be looked up by.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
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
}

pub trait Row {
    fn meta(&self) -> &Meta;

    fn links(&self) -> Vec<Link> {
        Vec::new()
    }

    /// Carries over from the previous version of the same object how long it has been in its state.
    fn inherit(&mut self, _previous: &Self) {}
}

#[derive(Debug)]
pub struct Table<T> {
    rows: BTreeMap<Key, T>,
    index: BTreeMap<Link, BTreeSet<Key>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), index: BTreeMap::new() }
    }
}

impl<T: Row> Table<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.rows.get(key)
    }

    /// For changes that leave the row's links as they are.
    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.rows.get_mut(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.rows.values()
    }

    pub fn linked(&self, link: Link) -> impl Iterator<Item = &T> {
        self.index.get(&link).into_iter().flatten().filter_map(|key| self.rows.get(key))
    }

    /// Stores `row`, or with `None` removes the one at `key`. Returns the row that was there.
    pub(super) fn set(&mut self, key: &Key, row: Option<T>) -> Option<T> {
        let previous = self.rows.remove(key);
        for link in previous.iter().flat_map(Row::links) {
            let keys = self.index.entry(link.clone()).or_default();
            keys.remove(key);
            if keys.is_empty() {
                self.index.remove(&link);
            }
        }
        if let Some(mut row) = row {
            if let Some(previous) = previous.as_ref().filter(|previous| previous.meta().uid == row.meta().uid)
            {
                row.inherit(previous);
            }
            for link in row.links() {
                self.index.entry(link).or_default().insert(key.clone());
            }
            self.rows.insert(key.clone(), row);
        }
        previous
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
