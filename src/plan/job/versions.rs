//! A Job's versions, kept as ControllerRevisions: older pods are replaced and registered from them.

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};

use super::{Blueprint, Recipe};
use crate::{
    api::{GroupStatus, JobSpec, JobStatus, labels},
    plan::{
        action::{Action, Confirm, Lane, Note, Write},
        names::{self, Digest},
        world::{JobView, Key, Kind, Link, Meta, Owner, RevisionView, Target, TemplateHash, World},
    },
};

/// How many versions are kept, besides those that pods still run.
const HISTORY: usize = 6;

/// A version that can be run.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub name: &'a str,
    pub number: i64,
    pub recipe: &'a Recipe,
}

pub struct Versions<'a> {
    current: Option<&'a Recipe>,
    /// The newest first.
    stored: Vec<&'a RevisionView>,
}

impl<'a> Versions<'a> {
    pub fn new(world: &'a World, owner: &Owner, current: Option<&'a Recipe>) -> Self {
        let mut stored: Vec<_> = world.revisions.linked(Link::Owner(owner.clone())).collect();
        stored.sort_by_key(|revision| std::cmp::Reverse(revision.number));
        Self { current, stored }
    }

    /// The newest form of the group that has this template.
    pub fn blueprint(&self, group: &str, template: &TemplateHash) -> Option<&'a Blueprint> {
        let recipes =
            self.current.into_iter().chain(self.stored.iter().filter_map(|it| it.recipe.as_deref()));
        recipes.filter_map(|recipe| recipe.group(group)).find(|blueprint| blueprint.hash == *template)
    }

    pub fn named(&self, name: &str) -> Option<Stored<'a>> {
        self.readable().find(|stored| stored.name == name)
    }

    pub fn numbered(&self, number: i64) -> Option<Stored<'a>> {
        self.readable().find(|stored| stored.number == number)
    }

    /// The newest first.
    pub fn readable(&self) -> impl Iterator<Item = Stored<'a>> + '_ {
        self.stored.iter().filter_map(|it| {
            Some(Stored { name: &it.meta.key.name, number: it.number, recipe: it.recipe.as_deref()? })
        })
    }

    /// The name of the revision that holds `recipe`, or will.
    pub fn name(&self, job: &Meta, recipe: &Recipe) -> String {
        let fresh = || names::revision(&job.key, &job.uid, &Digest::of(&[&recipe.version]));
        self.holding(recipe).map_or_else(fresh, |it| it.meta.key.clone()).name.to_string()
    }

    /// Puts `recipe` first among the versions that pods are looked up in.
    pub fn running(mut self, recipe: &'a Recipe) -> Self {
        self.current = Some(recipe);
        self
    }

    fn holding(&self, recipe: &Recipe) -> Option<&'a RevisionView> {
        self.stored
            .iter()
            .copied()
            .find(|it| it.recipe.as_ref().is_some_and(|it| it.version == recipe.version))
    }

    /// The number that `recipe` has, or will have: going back to an older spec makes it the newest.
    pub fn number(&self, recipe: &Recipe) -> i64 {
        let own = self.holding(recipe);
        let others = self.stored.iter().filter(|it| own.is_none_or(|own| own.meta.key != it.meta.key));
        let next = others.map(|it| it.number).max().unwrap_or(0).saturating_add(1);
        own.map_or(next, |own| own.number.max(next))
    }

    /// Stores `recipe` as the newest version, and drops old ones that are not `in_use`.
    pub fn record(
        &self,
        job: &JobView,
        status: &JobStatus,
        recipe: &Recipe,
        in_use: &[(&str, &TemplateHash)],
        hidden: &[Target],
    ) -> Vec<Action> {
        let number = self.number(recipe);
        let write = match self.holding(recipe) {
            Some(stored) if stored.number == number => None,
            Some(stored) => {
                let renumbered = ControllerRevision { revision: number, ..(*stored.stored).clone() };
                Some(Write::ReplaceRevision(Box::new(renumbered)))
            }
            None => {
                let key = job.meta.key.sibling(&self.name(&job.meta, recipe));
                let new = revision(job, &key, &recipe.spec, number);
                let target = Target { kind: Kind::Revision, key };
                if hidden.contains(&target) {
                    let labels = new.metadata.labels.unwrap_or_default();
                    return vec![Action::new(
                        Lane::Bulk,
                        Write::Relabel(target, job.meta.uid.clone(), labels),
                    )];
                }
                Some(Write::CreateRevision(Box::new(new)))
            }
        };
        let unchanged = || [Confirm::JobUnchanged(job.meta.clone())];
        if let Some(write) = write {
            let note =
                Note::normal(Kind::Job, &job.meta, "NewVersion", &format!("The spec is version {number}."));
            return vec![Action::new(Lane::Urgent, write).confirming(unchanged()).noting([note])];
        }
        let needed = |revision: &RevisionView| {
            let mut groups = revision.recipe.iter().flat_map(|recipe| &recipe.groups);
            let is_stable = status.stable_revision.as_deref() == Some(&revision.meta.key.name);
            is_stable
                || self
                    .current
                    .zip(revision.recipe.as_deref())
                    .is_some_and(|(running, stored)| running.version == stored.version)
                || groups.any(|blueprint| {
                    let newest = self.blueprint(&blueprint.group.name, &blueprint.hash);
                    let is_stable =
                        |it: &&GroupStatus| it.stable_template.as_deref() == Some(&blueprint.hash);
                    let is_stable =
                        status.groups.iter().filter(is_stable).any(|it| it.name == blueprint.group.name);
                    (is_stable || in_use.contains(&(&blueprint.group.name, &blueprint.hash)))
                        && newest.is_some_and(|newest| std::ptr::eq(newest, blueprint))
                })
        };
        let expired = self.stored.iter().skip(HISTORY).filter(|it| !it.meta.deleting && !needed(it));
        expired
            .map(|it| Action::new(Lane::Bulk, Write::DeleteRevision(it.meta.clone())).confirming(unchanged()))
            .collect()
    }
}

pub fn revision(job: &JobView, key: &Key, spec: &JobSpec, number: i64) -> ControllerRevision {
    let mut metadata = key.to_metadata();
    metadata.labels = Some([(labels::JOB.to_owned(), names::job_label(&job.meta.key.name))].into());
    metadata.annotations = Some([(labels::CONFINED.to_owned(), "true".to_owned())].into());
    metadata.owner_references = Some(vec![job.meta.as_owner().to_reference()]);
    let data = serde_json::to_value(spec).ok().map(RawExtension);
    ControllerRevision { metadata, data, revision: number }
}
