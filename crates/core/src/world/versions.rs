//! A Job's stored versions, from which older pods are replaced and registered.

use super::{Link, RevisionView, World};
use crate::{
    object::{
        Meta, Owner, TemplateHash,
        names::{self, Digest},
    },
    spec::{ParsedSpec, TaskGroup},
};

/// A version that can be run.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub name: &'a str,
    pub number: i64,
    pub parsed: &'a ParsedSpec,
}

pub struct Versions<'a> {
    pub current: Option<&'a ParsedSpec>,
    /// The newest first.
    pub stored: Vec<&'a RevisionView>,
}

impl<'a> Versions<'a> {
    pub fn new(world: &'a World, owner: &Owner, current: Option<&'a ParsedSpec>) -> Self {
        let mut stored: Vec<_> = world.revisions.linked(Link::Owner(owner.clone())).collect();
        stored.sort_by_key(|revision| std::cmp::Reverse(revision.number));
        Self { current, stored }
    }

    /// The newest form of the group that has this template.
    pub fn task_group(&self, group: &str, template: &TemplateHash) -> Option<&'a TaskGroup> {
        let parsed_specs = self
            .current
            .into_iter()
            .chain(self.stored.iter().filter_map(|revision| revision.parsed.as_deref()));
        parsed_specs.filter_map(|parsed| parsed.group(group)).find(|task_group| task_group.hash == *template)
    }

    pub fn named(&self, name: &str) -> Option<Stored<'a>> {
        self.readable().find(|stored| stored.name == name)
    }

    pub fn numbered(&self, number: i64) -> Option<Stored<'a>> {
        self.readable().find(|stored| stored.number == number)
    }

    /// The newest first.
    pub fn readable(&self) -> impl Iterator<Item = Stored<'a>> + '_ {
        self.stored.iter().filter_map(|revision| {
            Some(Stored {
                name: &revision.meta.key.name,
                number: revision.number,
                parsed: revision.parsed.as_deref()?,
            })
        })
    }

    /// The name of the revision that holds `parsed`, or will.
    pub fn name(&self, job: &Meta, parsed: &ParsedSpec) -> String {
        let fresh = || names::revision(&job.key, &job.uid, &Digest::of(&[&parsed.version]));
        self.holding(parsed).map_or_else(fresh, |revision| revision.meta.key.clone()).name.to_string()
    }

    /// Puts `parsed` first among the versions that pods are looked up in.
    pub fn running(mut self, parsed: &'a ParsedSpec) -> Self {
        self.current = Some(parsed);
        self
    }

    pub fn holding(&self, parsed: &ParsedSpec) -> Option<&'a RevisionView> {
        self.stored
            .iter()
            .copied()
            .find(|revision| revision.parsed.as_ref().is_some_and(|stored| stored.version == parsed.version))
    }

    /// The number that `parsed` has, or will have: going back to an older spec makes it the newest.
    pub fn number(&self, parsed: &ParsedSpec) -> i64 {
        let own = self.holding(parsed);
        let others = self.stored.iter().filter(|other| own.is_none_or(|own| own.meta.key != other.meta.key));
        let next = others.map(|other| other.number).max().unwrap_or(0).saturating_add(1);
        own.map_or(next, |own| own.number.max(next))
    }
}
