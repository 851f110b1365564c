//! Keeps groups whose files name their own or each other's services from restarting for ever.
//!
//! A replaced pod has a new address, which changes the files of those who read its services. If that leads
//! back to its own group, there may be no content that stays true. So a pod that was itself started for
//! new content, an *echo*, is not replaced again for what other echoes of its cycle did to the catalog.
//! Anything else still counts, and each such cause replaces a pod at most once.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Health;
use drover_template::{Answer, Query};

use super::sheet::{Content, Rendering};
use crate::{
    object::{Namespace, Owner, TemplateHash, names::Digest},
    spec::TaskGroup,
    world::{Link, Origin, RegistrationView, World},
};

/// One template of one group.
pub type Member = (Owner, String, TemplateHash);

#[derive(Debug, Default)]
struct Ties {
    provides: BTreeSet<String>,
    /// The queries of the catalog whose answers can restart it.
    reads: BTreeSet<Query>,
}

/// Who reads whom. It outlasts pods, since a group that is being restarted may have none for a moment.
#[derive(Debug, Default)]
pub struct Web(BTreeMap<Namespace, BTreeMap<Member, Ties>>);

impl Web {
    pub fn note<'a>(
        &mut self,
        member: &Member,
        task_group: &TaskGroup,
        asked: impl Iterator<Item = &'a Query>,
    ) {
        let ties = self.0.entry(member.0.job.namespace()).or_default().entry(member.clone()).or_default();
        ties.provides = task_group.spec.services.iter().map(|it| it.name.clone()).collect();
        ties.reads.extend(asked.filter(|it| matches!(it, Query::Service(_) | Query::Services)).cloned());
    }

    pub fn prune(&mut self, world: &World) {
        self.0.values_mut().for_each(|members| members.retain(|member, _| is_lasting(world, member)));
        self.0.retain(|_, members| !members.is_empty());
    }

    /// The services that a restart of this group changes, itself or through the restarts that follow.
    pub fn wake_of(&self, world: &World, member: &Member) -> Wake {
        let members = self.0.get(&member.0.job.namespace());
        let own = members.and_then(|it| it.get(member)).map(|ties| ties.provides.clone());
        let mut wake = Wake(own.unwrap_or_default());
        let mut others: Vec<_> =
            members.into_iter().flatten().filter(|(it, _)| is_lasting(world, it)).collect();
        while let Some(position) =
            others.iter().position(|(_, ties)| ties.reads.iter().any(|it| wake.reaches(it)))
        {
            wake.0.extend(others.swap_remove(position).1.provides.iter().cloned());
        }
        wake
    }
}

/// Whether the group's next pod could have this template.
fn is_lasting(world: &World, (owner, group, template): &Member) -> bool {
    let Some(job) = world.job(owner) else { return false };
    let mut groups = job.status.iter().flat_map(|status| &status.groups);
    groups.any(|it| it.name == *group && it.stable_template.as_deref() == Some(template))
        || job.parsed.as_ref().is_ok_and(|parsed| {
            parsed.spec.dispatch.is_some() || parsed.group(group).is_some_and(|it| it.hash == *template)
        })
}

pub struct Wake(BTreeSet<String>);

impl Wake {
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

    /// Whether all that has changed since `origin` is the doing of echoes in this wake.
    pub fn explains(
        &self,
        world: &World,
        namespace: &Namespace,
        origin: &Origin,
        rendering: &Rendering,
    ) -> bool {
        let is_news = |it: &RegistrationView| {
            let instance = it.pod().and_then(|pod| world.pods.get(&pod)?.instance.as_ref());
            it.meta.version > origin.catalog
                && it.health == Some(Health::Passing)
                && !instance.is_some_and(|it| it.echo)
        };
        let has_news =
            |name: &String| world.registrations.linked(Link::Service(namespace.key(name))).any(is_news);
        let is_explained = |(query, answer): (&Query, &Answer)| match query {
            Query::Service(name) if self.reaches(query) => !has_news(name),
            // A query that was not asked then is asked now because of another's answer, which is judged itself.
            _ => {
                let (query, answer) = self.fingerprint(query, answer);
                origin.answers.get(&query).is_none_or(|then| *then == answer)
            }
        };
        rendering.facts.keys().any(|query| self.reaches(query))
            && rendering.facts.iter().all(|(query, answer)| is_explained((query, answer)))
    }

    fn fingerprint(&self, query: &Query, answer: &Answer) -> (String, String) {
        let (function, argument) = match query {
            Query::Env(name) => ("env", name.as_str()),
            Query::Service(name) => ("service", name.as_str()),
            Query::Services => ("services", ""),
            Query::Variable(path) => ("secret", path.as_str()),
            Query::Keys(path) => ("config", path.as_str()),
        };
        let digest = match answer {
            Answer::Text(text) | Answer::Unavailable(text) => Digest::of(&[text]),
            Answer::Variable { items, .. } | Answer::Keys { items, .. } => Digest::of_json(items),
            Answer::Absent => Digest::of(&[]),
            Answer::Entries(entries) if *query == Query::Services => {
                let outside = entries.iter().filter(|it| it.is_passing && !self.0.contains(&it.service));
                Digest::of_json(&outside.map(|it| (&it.service, &it.tags)).collect::<BTreeSet<_>>())
            }
            Answer::Entries(entries) => {
                let seen =
                    entries.iter().map(|it| (&it.id, it.address, it.port, &it.tags, &it.meta, it.is_passing));
                Digest::of_json(&seen.collect::<Vec<_>>())
            }
        };
        (Digest::of(&[function, argument]).hex(4), digest.hex(4))
    }
}
