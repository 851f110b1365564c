//! A Job's versions, kept as ControllerRevisions: older pods are replaced and registered from them.

use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};

use super::{Blueprint, Recipe};
use crate::{
    api::labels,
    plan::{
        action::{Action, Confirm, Lane, Note, Write},
        names::{self, Digest},
        world::{JobView, Kind, Link, Owner, RevisionView, TemplateHash, World},
    },
};

/// How many versions are kept, besides those that pods still run.
const HISTORY: usize = 6;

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

    fn holding(&self, recipe: &Recipe) -> Option<&'a RevisionView> {
        self.stored
            .iter()
            .copied()
            .find(|it| it.recipe.as_ref().is_some_and(|it| it.versioned == recipe.versioned))
    }

    /// The number that `recipe` has, or will have: going back to an older spec makes it the newest.
    pub fn number(&self, recipe: &Recipe) -> i64 {
        let own = self.holding(recipe);
        let others = self.stored.iter().filter(|it| own.is_none_or(|own| own.meta.key != it.meta.key));
        let next = others.map(|it| it.number).max().unwrap_or(0).saturating_add(1);
        own.map_or(next, |own| own.number.max(next))
    }

    /// Stores `recipe` as the newest version, and drops old ones that are not `in_use`.
    pub fn record(&self, job: &JobView, recipe: &Recipe, in_use: &[(&str, &TemplateHash)]) -> Vec<Action> {
        let number = self.number(recipe);
        let write = match self.holding(recipe) {
            Some(stored) if stored.number == number => None,
            Some(stored) => {
                let renumbered = ControllerRevision { revision: number, ..(*stored.stored).clone() };
                Some(Write::ReplaceRevision(Box::new(renumbered)))
            }
            None => Some(Write::CreateRevision(Box::new(revision(job, recipe, number)))),
        };
        let unchanged = || [Confirm::JobUnchanged(job.meta.clone())];
        if let Some(write) = write {
            let note =
                Note::normal(Kind::Job, &job.meta, "NewVersion", &format!("The spec is version {number}."));
            return vec![Action::new(Lane::Urgent, write).confirming(unchanged()).noting([note])];
        }
        let needed = |revision: &RevisionView| {
            let mut groups = revision.recipe.iter().flat_map(|recipe| &recipe.groups);
            groups.any(|blueprint| {
                let newest = self.blueprint(&blueprint.group.name, &blueprint.hash);
                in_use.contains(&(&blueprint.group.name, &blueprint.hash))
                    && newest.is_some_and(|newest| std::ptr::eq(newest, blueprint))
            })
        };
        let expired = self.stored.iter().skip(HISTORY).filter(|it| !it.meta.deleting && !needed(it));
        expired
            .map(|it| Action::new(Lane::Bulk, Write::DeleteRevision(it.meta.clone())).confirming(unchanged()))
            .collect()
    }
}

fn revision(job: &JobView, recipe: &Recipe, number: i64) -> ControllerRevision {
    let mut metadata =
        names::revision(&job.meta.key, &job.meta.uid, &Digest::of_json(&recipe.versioned)).to_metadata();
    metadata.labels = Some([(labels::JOB.to_owned(), names::job_label(&job.meta.key.name))].into());
    metadata.owner_references = Some(vec![job.meta.as_owner().to_reference()]);
    let data = serde_json::to_value(&recipe.versioned).ok().map(RawExtension);
    ControllerRevision { metadata, data, revision: number }
}
