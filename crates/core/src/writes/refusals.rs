//! One subject's refused writes, sorted for looking up.

use std::collections::BTreeMap;

use super::Refusal;
use crate::object::{Target, TemplateHash};

#[derive(Default)]
pub struct Refusals<'a> {
    /// Those that are about a new pod, the lowest index first.
    pub of_pods: Vec<&'a Refusal>,
    others: BTreeMap<&'a Target, &'a Refusal>,
    pub is_over_quota: bool,
    pub is_over_object_count: bool,
}

impl<'a> Refusals<'a> {
    pub fn new(all: &'a [Refusal]) -> Self {
        let mut refusals = Self::default();
        for refusal in all {
            match refusal.attempt {
                Some(_) => refusals.of_pods.push(refusal),
                None => _ = refusals.others.insert(&refusal.target, refusal),
            }
            refusals.is_over_quota |= refusal.is_over_quota();
            refusals.is_over_object_count |= refusal.is_over_object_count();
        }
        refusals.of_pods.sort_by_key(|refusal| refusal.index());
        refusals
    }

    /// The refusal of a write to this object, unless that was for the sake of a new pod.
    pub fn of(&self, target: &Target) -> Option<&'a Refusal> {
        self.others.get(target).copied()
    }

    pub fn others(&self) -> impl Iterator<Item = &'a Refusal> {
        self.others.values().copied()
    }

    pub fn of_template(&self, group: &str, template: &TemplateHash) -> impl Iterator<Item = &'a Refusal> {
        self.of_pods.iter().copied().filter(move |refusal| {
            refusal.attempt.as_ref().is_some_and(|pod| pod.group == group && pod.template == *template)
        })
    }
}
