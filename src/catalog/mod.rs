//! The registrations and Jobs, exactly as they were at some resourceVersion. The Nomad API and the Consul mirror
//! both read this copy, and neither can hold up the main loop.
//!
//! It takes in the watches and nothing else. The engine's cache also learns from replies, out of order,
//! so it holds states that never were and that no index could name.

#[cfg(test)]
pub mod fixtures;
mod job;
mod table;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use drover_core::{
    catalog::Entry,
    object::{Key, Kind, Version},
    observe::cache::Update,
    time::Moment,
    world::{JobView, Object, RegistrationView},
};

pub use self::{
    job::JobOutline,
    table::{Freshness, IndexedTable, Item, QueryScope},
};

/// How far an event stream may fall behind: some 15 s of the most that an API server can write.
const JOURNAL_LENGTH: usize = 4096;

/// One instance of a service.
#[derive(Debug)]
pub struct VersionedEntry {
    pub id: String,
    pub entry: Entry,
    /// The first version that this replica saw. Kubernetes does not keep the true one.
    pub created: Version,
    pub modified: Version,
}

impl VersionedEntry {
    pub fn namespace(&self) -> &str {
        namespace_of(&self.entry.key)
    }
}

/// The instances of one service, by ID.
pub type ServiceEntries = BTreeMap<String, Arc<VersionedEntry>>;

#[derive(Clone, Debug)]
pub struct Change {
    pub index: Version,
    pub before: Option<Arc<VersionedEntry>>,
    pub after: Option<Arc<VersionedEntry>>,
}

/// A place in this replica's journal. Unlike an index, it only goes up, even if etcd is restored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor(usize);

#[derive(Debug, Default)]
pub struct Catalog {
    services: IndexedTable<ServiceEntries>,
    jobs: IndexedTable<JobOutline>,
    instances: BTreeMap<Key, Arc<VersionedEntry>>,
    journal: VecDeque<Change>,
    /// How many changes have left the journal.
    forgotten: usize,
    /// The journal holds every change after this version.
    horizon: Version,
}

impl Catalog {
    pub fn services(&self) -> &IndexedTable<ServiceEntries> {
        &self.services
    }

    pub fn jobs(&self) -> &IndexedTable<JobOutline> {
        &self.jobs
    }

    /// Takes in updates in the order of their watches. Returns whether any index has moved.
    pub fn observe(&mut self, updates: &[Update], now: Moment) -> bool {
        let mut has_moved = false;
        for update in updates {
            has_moved |= self.apply(update, now);
        }
        has_moved
    }

    /// The end of the journal.
    pub fn cursor(&self) -> Cursor {
        Cursor(self.forgotten + self.journal.len())
    }

    /// `None` if some of the changes have been forgotten.
    pub fn changes_after(&self, cursor: Cursor) -> Option<Vec<Change>> {
        Some(self.journal.iter().skip(cursor.0.checked_sub(self.forgotten)?).cloned().collect())
    }

    /// The changes at or after an index, and whether those are all that there were.
    pub fn changes_from(&self, index: Version) -> (Vec<Change>, bool) {
        let known = self.journal.iter().filter(|change| change.index >= index);
        (known.cloned().collect(), index > self.horizon)
    }

    fn apply(&mut self, update: &Update, now: Moment) -> bool {
        let version = update.version();
        match update {
            Update::Listed(Kind::Registration, version, objects) => {
                self.relist_registrations(*version, objects, now);
                true
            }
            Update::Listed(Kind::Job, version, objects) => {
                self.jobs.restart(*version, now);
                for object in objects {
                    if let Object::Job(job) = object {
                        self.set_job(job, Some(JobOutline::of(job)), *version);
                    }
                }
                true
            }
            Update::Changed(object) | Update::Deleted(object) => {
                let exists = matches!(update, Update::Changed(_));
                match object {
                    Object::Registration(registration) => {
                        self.services.advance(version, now);
                        self.set_registration(registration, Entry::of(registration).filter(|_| exists))
                    }
                    Object::Job(job) => {
                        self.jobs.advance(version, now);
                        self.set_job(job, exists.then(|| JobOutline::of(job)), job.meta.version)
                    }
                    _ => false,
                }
            }
            Update::Progress(Kind::Registration, _) => {
                self.services.advance(version, now);
                false
            }
            Update::Progress(Kind::Job, _) => {
                self.jobs.advance(version, now);
                false
            }
            Update::Listed(..) | Update::Progress(..) | Update::Secrets(..) => false,
        }
    }

    fn set_job(&mut self, job: &JobView, outline: Option<JobOutline>, version: Version) -> bool {
        let (namespace, name) = (namespace_of(&job.meta.key), &*job.meta.key.name);
        let is_news = self.jobs.get(namespace, name) != outline.as_ref();
        if is_news {
            self.jobs.update(namespace, name, version, |_| outline.map(Arc::new));
        }
        is_news
    }

    fn set_registration(&mut self, registration: &RegistrationView, entry: Option<Entry>) -> bool {
        let (key, index) = (&registration.meta.key, registration.meta.version);
        if self.instances.get(key).map(|known| &known.entry) == entry.as_ref() {
            return false;
        }
        let before = self.instances.remove(key);
        if let Some(gone) = &before {
            self.services.update(gone.namespace(), &gone.entry.service, index, |instances| {
                let mut instances = instances?;
                Arc::make_mut(&mut instances).remove(&gone.id);
                // An instance that only changes comes straight back, and must not count as the removal of its service.
                let returns = entry.as_ref().is_some_and(|entry| entry.service == gone.entry.service);
                (returns || !instances.is_empty()).then_some(instances)
            });
        }
        let after = entry.map(|entry| self.add(entry, before.as_deref(), index, index));
        self.record(Change { index, before, after });
        true
    }

    fn relist_registrations(&mut self, index: Version, objects: &[Object], now: Moment) {
        // A first list is nobody's news: no stream is open before it.
        let is_first = self.horizon == Version::default();
        let mut previous = std::mem::take(&mut self.instances);
        self.services.restart(index, now);
        for object in objects {
            let Object::Registration(registration) = object else { continue };
            let Some(entry) = Entry::of(registration) else { continue };
            let before = previous.remove(&entry.key);
            let after = self.add(entry, before.as_deref(), registration.meta.version, index);
            if !is_first && before.as_ref().is_none_or(|before| before.entry != after.entry) {
                self.record(Change { index, before, after: Some(after) });
            }
        }
        for gone in previous.into_values() {
            self.record(Change { index, before: Some(gone), after: None });
        }
        // After a restore of etcd, the versions of older changes will be used again.
        for change in &mut self.journal {
            change.index = change.index.min(index);
        }
        self.horizon = index;
    }

    fn add(
        &mut self,
        entry: Entry,
        before: Option<&VersionedEntry>,
        modified: Version,
        index: Version,
    ) -> Arc<VersionedEntry> {
        let created = before.map_or(modified, |before| before.created.min(modified));
        let instance = Arc::new(VersionedEntry { id: entry.id(), entry, created, modified });
        self.services.update(instance.namespace(), &instance.entry.service, index, |instances| {
            let mut instances = instances.unwrap_or_default();
            Arc::make_mut(&mut instances).insert(instance.id.clone(), instance.clone());
            Some(instances)
        });
        self.instances.insert(instance.entry.key.clone(), instance.clone());
        instance
    }

    fn record(&mut self, change: Change) {
        if self.journal.len() == JOURNAL_LENGTH
            && let Some(oldest) = self.journal.pop_front()
        {
            self.forgotten += 1;
            self.horizon = self.horizon.max(oldest.index);
        }
        self.journal.push_back(change);
    }
}

fn namespace_of(key: &Key) -> &str {
    key.namespace.as_deref().unwrap_or_default()
}
