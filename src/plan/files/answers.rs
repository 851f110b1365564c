//! Answers templates' queries about the catalog, ConfigMaps and Secrets, and remembers who asked.
//!
//! Many pods ask the same thing, so each answer is worked out once, and kept until it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::plan::{
    catalog::Entry,
    template::{Answer, Query},
    world::{Key, Kind, Link, Namespace, RegistrationView, Role, Subject, Touched, World},
};

#[derive(Debug)]
struct Topic {
    answer: Arc<Answer>,
    /// The pods that have been given it.
    readers: BTreeSet<Key>,
}

#[derive(Debug, Default)]
pub struct Answers(BTreeMap<Namespace, BTreeMap<Query, Topic>>);

impl Answers {
    pub fn get(&mut self, world: &World, pod: &Key, query: &Query) -> Arc<Answer> {
        let namespace = pod.namespace();
        let new = || Topic { answer: Arc::new(answer(world, &namespace, query)), readers: BTreeSet::new() };
        let topic = self.0.entry(namespace.clone()).or_default().entry(query.clone()).or_insert_with(new);
        topic.readers.insert(pod.clone());
        topic.answer.clone()
    }

    /// Drops the answers that these changes have made wrong, and returns their readers.
    pub fn review(&mut self, world: &World, touched: &Touched) -> BTreeSet<Key> {
        let mut suspects = BTreeSet::new();
        for subject in touched.subjects.iter().filter(|_| !self.0.is_empty()) {
            if let Subject::Service(name) = subject {
                suspects.extend(
                    [Query::Service(name.name.to_string()), Query::Services].map(|it| (name.namespace(), it)),
                );
            }
        }
        for (namespace, topics) in touched.sources.iter().filter_map(|it| self.0.get_key_value(it)) {
            let sources = topics.keys().filter(|it| matches!(it, Query::Secret(_) | Query::Config(_)));
            suspects.extend(sources.map(|query| (namespace.clone(), query.clone())));
        }
        let mut readers = BTreeSet::new();
        for (namespace, query) in suspects {
            let Some(topics) = self.0.get_mut(&namespace) else { continue };
            if topics.get(&query).is_some_and(|topic| *topic.answer != answer(world, &namespace, &query)) {
                readers.extend(topics.remove(&query).into_iter().flat_map(|topic| topic.readers));
            }
        }
        readers
    }
}

fn answer(world: &World, namespace: &Namespace, query: &Query) -> Answer {
    match query {
        Query::Service(name) => entries(world.registrations.linked(Link::Service(namespace.key(name)))),
        Query::Services => entries(
            world.registrations.iter().filter(|it| it.meta.key.namespace.as_deref() == Some(namespace)),
        ),
        Query::Config(path) => items(world, Kind::ConfigMap, namespace.key(path)),
        Query::Secret(path) => items(world, Kind::Secret, namespace.key(path)),
        Query::Env(_) => Answer::Absent,
    }
}

/// Within a namespace, the order of names is that of IDs.
fn entries<'a>(registrations: impl Iterator<Item = &'a RegistrationView>) -> Answer {
    Answer::Entries(registrations.filter_map(Entry::of).collect())
}

fn items(world: &World, kind: Kind, path: Key) -> Answer {
    let sources: Vec<_> =
        world.documents(kind).linked(Link::Path(path)).filter(|it| !it.meta.deleting).collect();
    match sources[..] {
        [] => Answer::Absent,
        [only] => {
            if let Role::Source { items, .. } = &only.role {
                Answer::Items(items.0.clone())
            } else {
                Answer::Absent
            }
        }
        [first, second, ..] => Answer::Unavailable(format!(
            "the {} {} and {} have the same path",
            kind.resource(),
            first.meta.key.name,
            second.meta.key.name
        )),
    }
}
