//! Plans one Job: its versions, its pods, its registrations and its status.
//!
//! An *instance* is one index of one group. An *attempt* is one pod of an instance.

mod at_most_one;
mod attempts;
mod cull;
mod env;
mod failover;
mod group;
mod launch;
mod pod;
mod recipe;
mod report;
mod rollout;
mod slot;
mod sweep;
#[cfg(test)]
mod tests;
mod versions;
mod waiting;

use std::collections::BTreeMap;

use self::slot::Attempt;
pub use self::{
    recipe::{Blueprint, Recipe},
    versions::Versions,
};
use super::{
    Plan, Settings,
    action::{Action, Confirm, Lane, Refusal, Write},
    catalog,
    placement::Ledger,
    time::Now,
    world::{Departure, JobView, Link, Owner, TemplateHash, World},
};
use crate::api::{JobStatus, WaitReason, Waiting};

pub struct Input<'a> {
    pub world: &'a World,
    pub settings: &'a Settings,
    /// This Job's writes that the API server has refused.
    pub refusals: &'a [Refusal],
    pub allowance: Allowance,
    pub now: &'a Now,
}

/// How many pods one plan may create. There is no point in placing more than can be written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    pub urgent: usize,
    pub bulk: usize,
}

impl Allowance {
    pub fn has(self, lane: Lane) -> bool {
        (if lane == Lane::Urgent { self.urgent } else { self.bulk }) > 0
    }

    pub fn take(&mut self, lane: Lane) {
        let left = if lane == Lane::Urgent { &mut self.urgent } else { &mut self.bulk };
        *left = left.saturating_sub(1);
    }
}

/// What every group of a sound Job is planned from.
struct Context<'a> {
    world: &'a World,
    settings: &'a Settings,
    refusals: &'a [Refusal],
    now: &'a Now,
    job: &'a JobView,
    owner: Owner,
    recipe: &'a Recipe,
    status: &'a JobStatus,
    versions: &'a Versions<'a>,
}

impl Context<'_> {
    fn departure(&self, group: &str, index: u16) -> Option<&Departure> {
        self.job.departures.get(group)?.get(&index)
    }
}

/// The plan so far.
#[derive(Default)]
struct Draft {
    actions: Vec<Action>,
    /// What must hold for the new status to be written.
    status_confirms: Vec<Confirm>,
    ledger: Ledger,
    allowance: Allowance,
    needs_room: bool,
    truncated: bool,
}

pub fn plan(input: &Input, owner: &Owner) -> Plan {
    let mut draft = Draft { allowance: input.allowance, ..Draft::default() };
    match input.world.job(owner) {
        None => draft.actions = sweep::remains(input, owner),
        Some(job) => plan_job(input, job, &mut draft),
    }
    draft.actions.extend(sweep::stuck(input, owner));
    let Draft { actions, needs_room, truncated, .. } = draft;
    Plan { actions, wake: input.now.take_alarm(), needs_room, truncated }
}

fn plan_job(input: &Input, job: &JobView, draft: &mut Draft) {
    let &Input { world, settings, refusals, now, .. } = input;
    let owner = job.meta.as_owner();
    let versions = Versions::new(world, &owner, job.recipe.as_deref().ok());
    // The catalog follows the pods whatever state their Job is in.
    let catalog = catalog::derive(world, job, &versions, refusals);
    draft.actions = catalog.actions;
    let Some(status) = job.status.as_ref().filter(|_| !job.meta.deleting) else { return };
    let recipe = match &job.recipe {
        Ok(recipe) => recipe,
        Err(error) => return draft.actions.extend(report::invalid(job, status, error, now)),
    };

    let cx = Context { world, settings, refusals, now, job, owner, recipe, status, versions: &versions };
    let mut pods = sort_pods(&cx, draft);
    let in_use: Vec<_> =
        pods.values().flatten().map(|it| (it.instance.group.as_str(), &it.instance.template)).collect();
    let mut groups = Vec::new();
    for blueprint in &recipe.groups {
        let name = blueprint.group.name.as_str();
        groups.extend(group::plan(&cx, draft, name, pods.remove(name).unwrap_or_default()));
    }
    groups.extend(pods.into_iter().filter_map(|(name, pods)| group::plan(&cx, draft, name, pods)));
    for (name, message) in catalog.obstacles {
        draft.needs_room = true;
        if let Some(group) = groups.iter_mut().find(|group| group.name == name) {
            group.waiting.push(Waiting { reason: WaitReason::RegistrationRefused, message });
        }
    }

    let stable: Vec<_> = (status.groups.iter())
        .filter_map(|group| {
            Some((group.name.as_str(), TemplateHash::from(group.stable_template.as_deref()?)))
        })
        .collect();
    let in_use: Vec<_> = in_use.into_iter().chain(stable.iter().map(|(name, hash)| (*name, hash))).collect();
    let report =
        report::progress(job, status, versions.number(recipe), groups, !draft.actions.is_empty(), now);
    draft.actions.extend(report.map(|report| report.confirming(std::mem::take(&mut draft.status_confirms))));
    draft.actions.extend(versions.record(job, recipe, &in_use));
}

/// The Job's pods by group, with an entry for every group in its status.
fn sort_pods<'a>(cx: &Context<'a>, draft: &mut Draft) -> BTreeMap<&'a str, Vec<Attempt<'a>>> {
    let mut groups: BTreeMap<_, Vec<_>> =
        cx.status.groups.iter().map(|it| (it.name.as_str(), Vec::new())).collect();
    for pod in cx.world.pods.linked(Link::Owner(cx.owner.clone())) {
        match &pod.instance {
            Some(instance) => {
                groups.entry(&instance.group).or_default().push(Attempt::new(cx.world, pod, instance))
            }
            None if pod.meta.deleting => {}
            // It is ours, but no longer says which instance it is, so that instance gets a new pod.
            None => draft
                .actions
                .push(Action::new(Lane::Bulk, Write::DeletePod { pod: pod.meta.clone(), force: false })),
        }
    }
    groups
}
