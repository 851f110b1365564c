//! Keeps groups whose files name their own or each other's services from restarting for ever.
//!
//! A replaced pod has a new address, which changes the files of those who read its services. If that leads
//! back to its own group, there may be no content that stays true. So a pod that was itself started for
//! new content, an *echo*, is not replaced again for what other echoes of its cycle did to the catalog.
//! Anything else still counts, and each such cause replaces a pod at most once.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Health;
use drover_template::{Answer, Query};

use super::render::{Content, Rendering};
use crate::{
    object::{Namespace, Owner, TemplateHash, names::Digest},
    spec::TaskGroup,
    world::{Link, Origin, RegistrationView, World},
};

/// One template of one group.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct GroupTemplate {
    pub owner: Owner,
    pub group: String,
    pub hash: TemplateHash,
}

#[derive(Debug, Default)]
struct Dependencies {
    provides: BTreeSet<String>,
    /// The queries of the catalog whose answers can restart it.
    reads: BTreeSet<Query>,
}

/// Who reads whom. It outlasts pods, since a group that is being restarted may have none for a moment.
#[derive(Debug, Default)]
pub struct DependencyGraph(BTreeMap<Namespace, BTreeMap<GroupTemplate, Dependencies>>);

impl DependencyGraph {
    pub fn note<'a>(
        &mut self,
        group_template: &GroupTemplate,
        task_group: &TaskGroup,
        asked: impl Iterator<Item = &'a Query>,
    ) {
        let dependencies = self
            .0
            .entry(group_template.owner.job.namespace())
            .or_default()
            .entry(group_template.clone())
            .or_default();
        dependencies.provides = task_group.spec.services.iter().map(|service| service.name.clone()).collect();
        dependencies
            .reads
            .extend(asked.filter(|query| matches!(query, Query::Service(_) | Query::Services)).cloned());
    }

    pub fn prune(&mut self, world: &World) {
        self.0
            .values_mut()
            .for_each(|groups| groups.retain(|group_template, _| is_in_use(world, group_template)));
        self.0.retain(|_, groups| !groups.is_empty());
    }

    /// The services that a restart of this group changes, itself or through the restarts that follow.
    pub fn affected_by(&self, world: &World, group_template: &GroupTemplate) -> AffectedServices {
        let groups = self.0.get(&group_template.owner.job.namespace());
        let own = groups
            .and_then(|groups| groups.get(group_template))
            .map(|dependencies| dependencies.provides.clone());
        let mut affected = AffectedServices(own.unwrap_or_default());
        let mut others: Vec<_> =
            groups.into_iter().flatten().filter(|(other, _)| is_in_use(world, other)).collect();
        while let Some(position) = others
            .iter()
            .position(|(_, dependencies)| dependencies.reads.iter().any(|query| affected.reaches(query)))
        {
            affected.0.extend(others.swap_remove(position).1.provides.iter().cloned());
        }
        affected
    }
}

/// Whether the group's next pod could have this template.
fn is_in_use(world: &World, group_template: &GroupTemplate) -> bool {
    let GroupTemplate { owner, group, hash } = group_template;
    let Some(job) = world.job(owner) else { return false };
    let mut groups = job.status.iter().flat_map(|status| &status.groups);
    groups.any(|stored| stored.name == *group && stored.stable_template.as_deref() == Some(hash))
        || job.parsed.as_ref().is_ok_and(|parsed| {
            parsed.spec.dispatch.is_some() || parsed.group(group).is_some_and(|current| current.hash == *hash)
        })
}

/// The names of the services that change when one group restarts.
pub struct AffectedServices(BTreeSet<String>);

impl AffectedServices {
    fn reaches(&self, query: &Query) -> bool {
        match query {
            Query::Service(name) => self.0.contains(name),
            Query::Services => !self.0.is_empty(),
            _ => false,
        }
    }

    /// What to remember of the content that a pod starts with.
    pub fn origin(&self, rendering: &Rendering, content: &Content) -> Origin {
        let answers = rendering.facts.iter().map(|(query, answer)| self.fingerprint(query, answer));
        Origin { content: content.digest.clone(), catalog: rendering.catalog, answers: answers.collect() }
    }

    /// Whether all that has changed since `origin` is the doing of echoes that provide these services.
    pub fn explains(
        &self,
        world: &World,
        namespace: &Namespace,
        origin: &Origin,
        rendering: &Rendering,
    ) -> bool {
        let is_outside_change = |registration: &RegistrationView| {
            let instance = registration.pod().and_then(|pod| world.pods.get(&pod)?.instance.as_ref());
            registration.committed_version > origin.catalog
                && registration.committed_health() == Some(Health::Passing)
                && !instance.is_some_and(|instance| instance.echo)
        };
        let has_outside_change = |name: &String| {
            world.registrations.linked(Link::Service(namespace.key(name))).any(is_outside_change)
        };
        let is_explained = |query: &Query, answer: &Answer| match query {
            Query::Service(name) if self.reaches(query) => !has_outside_change(name),
            // A query that was not asked then is asked now because of another's answer, which is judged itself.
            _ => {
                let (query, answer) = self.fingerprint(query, answer);
                origin.answers.get(&query).is_none_or(|then| *then == answer)
            }
        };
        rendering.facts.keys().any(|query| self.reaches(query))
            && rendering.facts.iter().all(|(query, answer)| is_explained(query, answer))
    }

    fn fingerprint(&self, query: &Query, answer: &Answer) -> (String, String) {
        let whole;
        let (function, argument) = match query {
            Query::Env(name) => ("env", name.as_str()),
            Query::Service(name) => ("service", name.as_str()),
            Query::Services => ("services", ""),
            Query::Variable(path) => ("secret", path.as_str()),
            Query::Keys(path) => ("config", path.as_str()),
            Query::Tree(prefix) => ("tree", prefix.as_str()),
            Query::Variables(prefix) => ("variables", prefix.as_str()),
            Query::Node(name) => ("node", name.as_str()),
            Query::Nodes => ("nodes", ""),
            Query::SharedService { .. } | Query::SharedVariable { .. } => {
                whole = Digest::of_json(query).hex(8);
                ("shared", whole.as_str())
            }
            Query::Secret { .. } | Query::SecretList(_) | Query::File(_) | Query::Time => ("pod", ""),
        };
        let digest = match answer {
            Answer::Text(text) | Answer::Unavailable(text) => Digest::of(&[text]),
            Answer::Variable { items, .. } | Answer::Keys { items, .. } => Digest::of_json(items),
            Answer::Json(reply) => Digest::of_json(reply),
            Answer::Nodes(nodes) => Digest::of_json(nodes),
            Answer::Paths(paths) => Digest::of_json(paths),
            Answer::Absent => Digest::of(&[]),
            Answer::Entries(entries) if *query == Query::Services => {
                let outside =
                    entries.iter().filter(|entry| entry.is_passing && !self.0.contains(&entry.service));
                Digest::of_json(&outside.map(|entry| (&entry.service, &entry.tags)).collect::<BTreeSet<_>>())
            }
            Answer::Entries(entries) => {
                let seen = entries.iter().map(|entry| {
                    (&entry.id, entry.address, entry.port, &entry.tags, &entry.meta, entry.is_passing)
                });
                Digest::of_json(&seen.collect::<Vec<_>>())
            }
        };
        (Digest::of(&[function, argument]).hex(4), digest.hex(4))
    }
}
