//! Answers templates' queries about the catalog, nodes, ConfigMaps and Secrets, and remembers who asked.
//!
//! Many pods ask the same thing, so each answer is worked out once, and kept until it changes.

mod lookup;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drover_template::{Answer, Query};

use self::lookup::{answer, node};
use crate::{
    object::{Key, Namespace, NodeName},
    world::{Subject, Touched, World},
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
pub struct Answers {
    cached: BTreeMap<Namespace, BTreeMap<(Query, View), CachedAnswer>>,
    /// Those that a change outside their namespace can make wrong. Few files ask any.
    wide: BTreeSet<(Namespace, (Query, View))>,
}

impl Answers {
    pub fn get(&mut self, world: &World, pod: &Key, query: &Query, view: View) -> Arc<Answer> {
        let namespace = pod.namespace();
        let new = || CachedAnswer {
            answer: Arc::new(answer(world, &namespace, query, view)),
            readers: BTreeSet::new(),
        };
        if is_wide(query) {
            self.wide.insert((namespace.clone(), (query.clone(), view)));
        }
        let cached = self
            .cached
            .entry(namespace.clone())
            .or_default()
            .entry((query.clone(), view))
            .or_insert_with(new);
        cached.readers.insert(pod.clone());
        cached.answer.clone()
    }

    /// Drops the answers that these changes have made wrong, and returns their readers.
    pub fn review(&mut self, world: &World, touched: &Touched) -> BTreeSet<Key> {
        let mut suspects = BTreeSet::new();
        for subject in &touched.subjects {
            if let Subject::Service(name) = subject
                && self.cached.contains_key(&name.namespace())
            {
                for view in [View::Current, View::Committed] {
                    suspects.insert((name.namespace(), (Query::Service(name.name.to_string()), view)));
                    suspects.insert((name.namespace(), (Query::Services, view)));
                }
            }
        }
        for (namespace, answers) in
            touched.sources.iter().filter_map(|namespace| self.cached.get_key_value(namespace))
        {
            let sources = answers.keys().filter(|(query, _)| {
                matches!(query, Query::Variable(_) | Query::Variables(_) | Query::Keys(_) | Query::Tree(_))
            });
            suspects.extend(sources.map(|asked| (namespace.clone(), asked.clone())));
        }
        let is_suspect = |(namespace, asked): &&(Namespace, (Query, View))| {
            let cached = self.cached.get(namespace).and_then(|answers| answers.get(asked));
            cached.is_some_and(|cached| may_have_changed(world, touched, &asked.0, &cached.answer))
        };
        suspects.extend(self.wide.iter().filter(is_suspect).cloned());
        let mut readers = BTreeSet::new();
        for (namespace, asked) in suspects {
            let Some(answers) = self.cached.get_mut(&namespace) else { continue };
            let (query, view) = &asked;
            if answers
                .get(&asked)
                .is_some_and(|cached| *cached.answer != answer(world, &namespace, query, *view))
            {
                readers.extend(answers.remove(&asked).into_iter().flat_map(|cached| cached.readers));
                self.wide.remove(&(namespace, asked));
            }
        }
        readers
    }
}

fn is_wide(query: &Query) -> bool {
    matches!(
        query,
        Query::Node(_) | Query::Nodes | Query::SharedService { .. } | Query::SharedVariable { .. }
    )
}

/// For a wide query.
fn may_have_changed(world: &World, touched: &Touched, query: &Query, answer: &Answer) -> bool {
    match (query, answer) {
        // Each renewal of a lease touches its node, so the whole list is not made anew for that.
        (Query::Nodes, Answer::Nodes(nodes)) => touched.nodes.iter().any(|name| {
            let position = nodes.binary_search_by(|node| node.name.as_str().cmp(name));
            position.ok().and_then(|position| nodes.get(position)) != node(world, name).as_ref()
        }),
        (Query::Node(name), _) => touched.nodes.contains(&NodeName::from(name.as_str())),
        (Query::SharedVariable { namespace, .. }, _) => {
            touched.sources.contains(&Namespace::from(namespace.as_str()))
        }
        (Query::SharedService { name, .. }, _) => {
            let is_named =
                |subject: &Subject| matches!(subject, Subject::Service(key) if *key.name == **name);
            touched.jobs.values().any(|job| job.is_rewritten) || touched.subjects.iter().any(is_named)
        }
        _ => false,
    }
}
