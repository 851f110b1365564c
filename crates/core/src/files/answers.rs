//! Answers templates' queries about the catalog, ConfigMaps and Secrets, and remembers who asked.
//!
//! Many pods ask the same thing, so each answer is worked out once, and kept until it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drover_api::Health;
use drover_template::{Answer, Query};

use crate::{
    catalog::Entry,
    object::{Key, Kind, Namespace},
    world::{Document, Link, RegistrationView, Subject, Touched, World},
};

/// Which state of the catalog a file is rendered from.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum View {
    Current,
    /// As if no node were unreachable: without spares, and with nothing withheld. A restart cannot be undone, so a
    /// file that causes one waits for the node to be Down.
    Committed,
}

#[derive(Debug)]
struct CachedAnswer {
    answer: Arc<Answer>,
    /// The pods that have been given it.
    readers: BTreeSet<Key>,
}

#[derive(Debug, Default)]
pub struct Answers(BTreeMap<Namespace, BTreeMap<(Query, View), CachedAnswer>>);

impl Answers {
    pub fn get(&mut self, world: &World, pod: &Key, query: &Query, view: View) -> Arc<Answer> {
        let namespace = pod.namespace();
        let new = || CachedAnswer {
            answer: Arc::new(answer(world, &namespace, query, view)),
            readers: BTreeSet::new(),
        };
        let cached =
            self.0.entry(namespace.clone()).or_default().entry((query.clone(), view)).or_insert_with(new);
        cached.readers.insert(pod.clone());
        cached.answer.clone()
    }

    /// Drops the answers that these changes have made wrong, and returns their readers.
    pub fn review(&mut self, world: &World, touched: &Touched) -> BTreeSet<Key> {
        let mut suspects = BTreeSet::new();
        for subject in &touched.subjects {
            if let Subject::Service(name) = subject
                && self.0.contains_key(&name.namespace())
            {
                for view in [View::Current, View::Committed] {
                    suspects.insert((name.namespace(), (Query::Service(name.name.to_string()), view)));
                    suspects.insert((name.namespace(), (Query::Services, view)));
                }
            }
        }
        for (namespace, answers) in
            touched.sources.iter().filter_map(|namespace| self.0.get_key_value(namespace))
        {
            let sources =
                answers.keys().filter(|(query, _)| matches!(query, Query::Variable(_) | Query::Keys(_)));
            suspects.extend(sources.map(|asked| (namespace.clone(), asked.clone())));
        }
        let mut readers = BTreeSet::new();
        for (namespace, asked) in suspects {
            let Some(answers) = self.0.get_mut(&namespace) else { continue };
            let (query, view) = &asked;
            if answers
                .get(&asked)
                .is_some_and(|cached| *cached.answer != answer(world, &namespace, query, *view))
            {
                readers.extend(answers.remove(&asked).into_iter().flat_map(|cached| cached.readers));
            }
        }
        readers
    }
}

fn answer(world: &World, namespace: &Namespace, query: &Query, view: View) -> Answer {
    match query {
        Query::Service(name) => entries(view, world.registrations.linked(Link::Service(namespace.key(name)))),
        Query::Services => entries(
            view,
            world
                .registrations
                .iter()
                .filter(|registration| registration.meta.key.namespace.as_deref() == Some(namespace)),
        ),
        Query::Keys(path) => keys(world, &namespace.key(path)).unwrap_or_else(Answer::Unavailable),
        Query::Variable(path) => variable(world, &namespace.key(path)).unwrap_or_else(Answer::Unavailable),
        Query::Env(_) => Answer::Absent,
        Query::Secret { .. } | Query::SecretList(_) | Query::File(_) => {
            Answer::Unavailable("only the pod can look this up".to_owned())
        }
    }
}

/// Within a namespace, the order of names is that of IDs.
fn entries<'a>(view: View, registrations: impl Iterator<Item = &'a RegistrationView>) -> Answer {
    let entry = |registration: &RegistrationView| match view {
        View::Current => Entry::of(registration),
        View::Committed => {
            let is_passing = registration.committed_health()? == Health::Passing;
            Some(Entry { is_passing, ..Entry::of(registration)? })
        }
    };
    Answer::Entries(registrations.filter_map(entry).map(Entry::into_instance).collect())
}

fn variable(world: &World, path: &Key) -> Result<Answer, String> {
    let found = only_document(world, Kind::Secret, path, Holding::Variable)?.and_then(Document::source);
    Ok(found.map_or(Answer::Absent, |source| Answer::Variable {
        items: source.items.0.clone(),
        shared_with: source.shared_with.clone(),
    }))
}

/// A ConfigMap and a Secret may share a path. The Secret's items win, so a key can be moved there in two steps.
fn keys(world: &World, path: &Key) -> Result<Answer, String> {
    let plain = only_document(world, Kind::ConfigMap, path, Holding::Keys)?.and_then(Document::source);
    let hidden = only_document(world, Kind::Secret, path, Holding::Keys)?.and_then(Document::source);
    if plain.is_none() && hidden.is_none() {
        return Ok(Answer::Absent);
    }
    Ok(Answer::Keys {
        items: plain.into_iter().chain(hidden).flat_map(|source| source.items.0.clone()).collect(),
        secret: hidden.into_iter().flat_map(|source| source.items.0.keys().cloned()).collect(),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Keys,
    Variable,
}

fn only_document<'a>(
    world: &'a World,
    kind: Kind,
    path: &Key,
    holding: Holding,
) -> Result<Option<&'a Document>, String> {
    let is_wanted = |document: &&Document| {
        let source = document.source().filter(|_| !document.meta.deleting);
        source.is_some_and(|source| source.is_variable == (holding == Holding::Variable))
    };
    let mut found = world.documents(kind).linked(Link::Path(path.clone())).filter(is_wanted);
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => Err(format!(
            "the {} {} and {} have the same path",
            kind.resource(),
            first.meta.key.name,
            second.meta.key.name
        )),
        (only, _) => Ok(only),
    }
}
