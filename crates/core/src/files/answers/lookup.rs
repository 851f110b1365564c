//! Works out the answer to one query, from the world as it is.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Health;
use drover_template::{Answer, Node, Query};

use super::View;
use crate::{
    catalog::Entry,
    files::sharing,
    object::{Key, Kind, Namespace, NodeName, names::Digest},
    world::{Access, Document, Link, NAMED_NAMESPACES, RegistrationView, Source, World},
};

pub(super) fn answer(world: &World, namespace: &Namespace, query: &Query, view: View) -> Answer {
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
        Query::Tree(prefix) => tree(world, namespace, prefix).unwrap_or_else(Answer::Unavailable),
        Query::Variables(prefix) => {
            let variables = sources(world, Kind::Secret, namespace).filter(|source| source.is_variable);
            let found = variables.filter(|source| source.path.starts_with(prefix) && !source.path.is_empty());
            Answer::Paths(found.map(|source| (source.path.clone(), source.shared_with.clone())).collect())
        }
        Query::SharedService { namespace: wanted, name } => {
            match sharing::service(world, namespace, wanted.as_deref(), name) {
                // The template has asked for its own instances already, and it is by that query that cycles are found.
                Ok(Some(service)) if service.namespace() != *namespace => {
                    entries(view, world.registrations.linked(Link::Service(service)))
                }
                Ok(_) => Answer::Entries(Vec::new()),
                Err(why) => Answer::Unavailable(why),
            }
        }
        Query::SharedVariable { namespace: owner, path } => {
            shared_variable(world, namespace, &Key::new(owner, path)).unwrap_or_else(Answer::Unavailable)
        }
        Query::Node(name) => Answer::Nodes(node(world, &name.as_str().into()).into_iter().collect()),
        Query::Nodes => Answer::Nodes(
            world.machines.iter().filter_map(|machine| node(world, &machine.meta.key.node_name())).collect(),
        ),
        Query::Env(_) => Answer::Absent,
        Query::Secret { .. } | Query::SecretList(_) | Query::File(_) | Query::Time => {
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

pub(super) fn node(world: &World, name: &NodeName) -> Option<Node> {
    let site = world.site(name)?;
    Some(Node {
        name: name.to_string(),
        // As the instances on it have it.
        id: Digest::of(&[name]).uuid(),
        address: site.machine.facts.address,
        datacenter: site.settings.datacenter.clone(),
        meta: site.settings.meta.clone(),
    })
}

/// Its `shared_with` holds the jobs of the reader's namespace that may read it, and is never empty.
fn shared_variable(world: &World, reader: &Namespace, path: &Key) -> Result<Answer, String> {
    let owner = path.namespace();
    match world.secret_access(&owner) {
        Some(Access::Denied) => {
            return Err(format!(
                "Drover has not been granted the Secrets of the namespace {owner}: add it to the chart's rbac.secretNamespaces"
            ));
        }
        None => {
            return Err(format!(
                "the variables of the namespace {owner} have not been read; a Job must spell out such a path, and may name {NAMED_NAMESPACES} namespaces"
            ));
        }
        Some(_) => {}
    }
    if let Ok(Answer::Variable { items, shared_with }) = variable(world, path) {
        let jobs = sharing::jobs_named(shared_with.iter().map(String::as_str), reader);
        let shared_with: Vec<_> = jobs.map(str::to_owned).collect();
        if !shared_with.is_empty() {
            return Ok(Answer::Variable { items, shared_with });
        }
    }
    Err(sharing::variable_refusal(path, reader))
}

fn sources<'a>(world: &'a World, kind: Kind, namespace: &'a Namespace) -> impl Iterator<Item = &'a Source> {
    let here = world.documents(kind).linked(Link::Sources(namespace.clone()));
    here.filter(|document| !document.meta.deleting).filter_map(Document::source)
}

/// The keys whose whole paths start with the prefix, by those paths.
fn tree(world: &World, namespace: &Namespace, prefix: &str) -> Result<Answer, String> {
    let all = sources(world, Kind::ConfigMap, namespace).chain(sources(world, Kind::Secret, namespace));
    let paths: BTreeSet<_> =
        all.filter(|source| !source.is_variable).map(|source| source.path.as_str()).collect();
    let (mut found, mut found_secret) = (BTreeMap::new(), BTreeSet::new());
    for path in paths {
        let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
        if !folder.starts_with(prefix) && !prefix.starts_with(&folder) {
            continue;
        }
        let Answer::Keys { items, secret } = keys(world, &namespace.key(path))? else { continue };
        for (name, value) in items {
            let whole = format!("{folder}{name}");
            if whole.starts_with(prefix) {
                if secret.contains(&name) {
                    found_secret.insert(whole.clone());
                }
                found.insert(whole, value);
            }
        }
    }
    Ok(Answer::Keys { items: found, secret: found_secret })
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
