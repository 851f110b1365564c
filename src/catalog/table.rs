//! Named things by namespace, each with the index that a blocking query waits on.
//!
//! An index is a resourceVersion, so it means the same on every replica. It keeps one promise: *nothing
//! in the scope changed after the index, up to the table's position*. An index that is too high only wakes
//! a client for nothing, so wherever the table does not know, or has forgotten, it takes the higher one.

use std::{collections::BTreeMap, sync::Arc};

use drover_core::{object::Version, observe::LONGEST_QUIET, time::Moment};

/// What a query is about. `None` stands for all.
#[derive(Clone, Copy, Debug)]
pub struct QueryScope<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

/// How current a scope is.
#[derive(Clone, Copy, Debug)]
pub struct Freshness {
    pub index: Version,
    /// The watch has delivered everything up to here.
    pub position: Version,
    pub heard: Moment,
}

impl Freshness {
    /// Whether the watch works, as far as can be told.
    pub fn is_live(&self, now: Moment) -> bool {
        now.since(self.heard) <= LONGEST_QUIET
    }
}

/// One thing in a table. It stays as it is while the table moves on.
#[derive(Debug)]
pub struct Item<T> {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub index: Version,
    pub value: Arc<T>,
}

#[derive(Debug)]
pub struct IndexedTable<T> {
    /// Of the whole table. `None` until it has been listed.
    freshness: Option<Freshness>,
    /// The index of every namespace that is not here.
    absent_index: Version,
    namespaces: BTreeMap<Arc<str>, Namespace<T>>,
}

#[derive(Debug)]
struct Namespace<T> {
    index: Version,
    /// The index of every name that is not here, so that nothing need be kept of those that have gone.
    absent_index: Version,
    items: BTreeMap<Arc<str>, (Version, Arc<T>)>,
}

impl<T> Default for IndexedTable<T> {
    fn default() -> Self {
        Self { freshness: None, absent_index: Version::default(), namespaces: BTreeMap::new() }
    }
}

impl<T> IndexedTable<T> {
    /// Empties the table for a list, whose items must all be put at the list's version: what looks
    /// unchanged may have changed and changed back, and a client may have seen that on another replica.
    pub fn restart(&mut self, version: Version, now: Moment) {
        let freshness = Freshness { index: version, position: version, heard: now };
        *self = Self { freshness: Some(freshness), absent_index: version, namespaces: BTreeMap::new() };
    }

    /// Notes that the watch has spoken.
    pub fn advance(&mut self, version: Option<Version>, now: Moment) {
        if let Some(freshness) = &mut self.freshness {
            freshness.position = freshness.position.max(version.unwrap_or_default());
            freshness.heard = now;
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        Some(&self.namespaces.get(namespace)?.items.get(name)?.1)
    }

    /// Replaces what is under a name. `None` stands for nothing, both before and after.
    pub fn update(
        &mut self,
        namespace: &str,
        name: &str,
        version: Version,
        change: impl FnOnce(Option<Arc<T>>) -> Option<Arc<T>>,
    ) {
        let empty = Namespace { index: version, absent_index: self.absent_index, items: BTreeMap::new() };
        let here = self.namespaces.entry(namespace.into()).or_insert(empty);
        here.index = version;
        match change(here.items.remove(name).map(|(_, value)| value)) {
            Some(value) => {
                here.items.insert(name.into(), (version, value));
            }
            None => here.absent_index = version,
        }
        if here.items.is_empty() {
            self.namespaces.remove(namespace);
            self.absent_index = version;
        }
        if let Some(freshness) = &mut self.freshness {
            freshness.index = version;
        }
    }

    /// `None` until the table has been listed.
    pub fn freshness(&self, scope: QueryScope) -> Option<Freshness> {
        let whole = self.freshness?;
        let index = match (scope.namespace.map(|namespace| self.namespaces.get(namespace)), scope.name) {
            (None, _) => whole.index,
            (Some(None), _) => self.absent_index,
            (Some(Some(here)), None) => here.index,
            (Some(Some(here)), Some(name)) => {
                here.items.get(name).map_or(here.absent_index, |(index, _)| *index)
            }
        };
        Some(Freshness { index, ..whole })
    }

    /// By namespace and name. Nothing is copied, so a reader's lock is short.
    pub fn items(&self, scope: QueryScope) -> Vec<Item<T>> {
        let mut items = Vec::new();
        for (namespace, here) in one_or_all(&self.namespaces, scope.namespace) {
            items.extend(one_or_all(&here.items, scope.name).map(|(name, (index, value))| Item {
                namespace: namespace.clone(),
                name: name.clone(),
                index: *index,
                value: value.clone(),
            }));
        }
        items
    }
}

fn one_or_all<'a, V>(
    map: &'a BTreeMap<Arc<str>, V>,
    key: Option<&str>,
) -> impl Iterator<Item = (&'a Arc<str>, &'a V)> + use<'a, V> {
    use std::ops::Bound::{Included, Unbounded};
    let bound = key.map_or(Unbounded, Included);
    map.range::<str, _>((bound, bound))
}
