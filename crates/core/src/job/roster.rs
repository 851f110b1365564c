//! Works out which instances a group has: numbered up to its count, or one for each node that suits it.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::JobType;

use super::{
    group::GroupPlanner,
    slot::{Attempt, Slot, Standing},
    stop::Cause,
};
use crate::{
    object::NodeName,
    placement::Welcome,
    spec::{TaskGroup, rules::Counts},
    world::{Stage, drain},
};

#[derive(Default)]
pub struct Roster<'a> {
    pub wanted: Vec<Slot<'a>>,
    /// Their pods are stopped.
    pub surplus: Vec<Slot<'a>>,
    /// On nodes that take no new pod just now. Their pods are left as they are.
    pub idle: Vec<Slot<'a>>,
    /// Batch instances that have finished.
    pub finished: Vec<Slot<'a>>,
}

impl<'a> Roster<'a> {
    pub fn all(&self) -> impl Iterator<Item = &Slot<'a>> {
        self.wanted.iter().chain(&self.surplus).chain(&self.idle).chain(&self.finished)
    }
}

impl<'a> GroupPlanner<'a, '_> {
    pub fn roster(&mut self, mut pods: Vec<Attempt<'a>>, target: Option<&'a TaskGroup>) -> Roster<'a> {
        pods.sort_by_key(|attempt| (attempt.instance.index, attempt.number()));
        for attempt in pods.iter().filter(|attempt| attempt.pod.stage != Stage::Assumed) {
            self.attempts.saw(attempt.instance.index, attempt.number());
        }
        let mut departed = Vec::new();
        for (&index, departure) in self.cx.job.departures.get(self.name).into_iter().flatten() {
            self.attempts.saw(index, departure.attempt);
            let is_latest = self.attempts.next(index) == departure.attempt.saturating_add(1);
            let remains = departure.remains.as_deref().filter(|_| is_latest);
            departed.extend(
                remains.and_then(|pod| Some(Attempt::new(self.cx.world, pod, pod.instance.as_ref()?))),
            );
        }
        match target.filter(|target| target.type_.is_per_node()) {
            Some(target) => self.per_node(pods, &departed, target),
            None => self.numbered(pods, &departed, target),
        }
    }

    fn numbered(
        &self,
        mut pods: Vec<Attempt<'a>>,
        departed: &[Attempt<'a>],
        target: Option<&TaskGroup>,
    ) -> Roster<'a> {
        if let Some(target) = target.filter(|target| !target.type_.is_batch()) {
            self.mark_displaced(&mut pods, target);
        }
        let empty = |index| Slot { index, ..Slot::default() };
        let mut slots: BTreeMap<_, _> =
            (0..self.count).chain(self.claims.keys().copied()).map(|it| (it, empty(it))).collect();
        for attempt in pods {
            slots
                .entry(attempt.instance.index)
                .or_insert_with(|| empty(attempt.instance.index))
                .attempts
                .push(attempt);
        }
        for &gone in departed {
            let slot = slots.get_mut(&gone.instance.index);
            if let Some(slot) =
                slot.filter(|slot| slot.attempts.last().is_none_or(|it| it.number() < gone.number()))
            {
                slot.departed = Some(gone);
            }
        }
        let (wanted, surplus) = slots.into_values().partition(|slot| slot.index < self.count);
        Roster { wanted, surplus, ..Roster::default() }
    }

    /// Of pods that break a distinctness rule together, the higher indexes move.
    fn mark_displaced(&self, pods: &mut [Attempt<'a>], target: &TaskGroup) {
        let mut counts = vec![Counts::new(); target.rules.distinct.len()];
        for attempt in
            pods.iter_mut().filter(|it| it.standing == Standing::Live && it.instance.index < self.count)
        {
            if !target.rules.has_constraints() && attempt.runs(&target.hash) && !attempt.is_on_draining_node()
            {
                continue;
            }
            let Some(site) = attempt.pod.node.as_ref().and_then(|node| self.cx.world.site(node)) else {
                continue;
            };
            // An outdated pod answers to its own version's rules, as a replacement of that version would.
            if !attempt.runs(&target.hash) {
                let own = self.cx.versions.task_group(self.name, &attempt.instance.template);
                attempt.displaced =
                    attempt.is_on_draining_node() || own.is_some_and(|own| !own.rules.admits(site));
                continue;
            }
            let values: Vec<_> = target.rules.distinct.iter().map(|rule| rule.attribute.of(site)).collect();
            let is_crowded =
                (target.rules.distinct.iter().zip(&values).zip(&counts)).any(|((rule, value), counts)| {
                    value
                        .as_ref()
                        .is_none_or(|value| counts.get(value).is_some_and(|&count| count >= rule.limit))
                });
            attempt.displaced = is_crowded || attempt.is_on_draining_node() || !target.rules.admits(site);
            if !attempt.displaced {
                for (value, counts) in values.into_iter().flatten().zip(&mut counts) {
                    *counts.entry(value).or_default() += 1;
                }
            }
        }
    }

    /// A node's instance has the index of its pods, or else the lowest that no pod has.
    fn per_node(
        &mut self,
        pods: Vec<Attempt<'a>>,
        departed: &[Attempt<'a>],
        target: &'a TaskGroup,
    ) -> Roster<'a> {
        let cx = self.cx;
        self.draft.needs_room = true;
        self.ask_about_nodes(target, &pods);
        let used: BTreeSet<_> = pods.iter().map(|attempt| attempt.instance.index).collect();
        let mut free = (0..u16::MAX).filter(|index| !used.contains(index));
        let mut by_node: BTreeMap<NodeName, Vec<_>> =
            self.placer(target).open_nodes().map(|it| (it, Vec::new())).collect();
        for attempt in pods {
            by_node.entry(attempt.pod.node.clone().unwrap_or_default()).or_default().push(attempt);
        }
        let gone: BTreeMap<_, _> =
            departed.iter().filter_map(|&it| Some((it.pod.node.as_ref()?, it))).collect();
        by_node.extend(
            gone.keys()
                .filter(|it| !by_node.contains_key(it))
                .map(|&it| (it.clone(), Vec::new()))
                .collect::<Vec<_>>(),
        );
        for node in &self.taken_down.stored.nodes {
            by_node.entry(node.as_str().into()).or_default();
        }

        let mut roster = Roster::default();
        for (node, pods) in by_node {
            // Two leaders can give one node two indexes. The better pod's stays.
            let best = pods
                .iter()
                .min_by_key(|it| (it.standing != Standing::Live, !it.is_ready(), it.instance.index));
            let Some(index) = best.map(|best| best.instance.index).or_else(|| free.next()) else { continue };
            let (attempts, twins): (Vec<_>, Vec<_>) =
                pods.into_iter().partition(|it| it.instance.index == index);
            twins.into_iter().for_each(|twin| self.retire(twin, Cause::Superseded));
            let departed = gone.get(&node).copied().filter(|_| attempts.is_empty());
            let is_evacuated =
                target.type_ == JobType::System && drain::is_time_for_system_jobs(cx.world, &node);
            let list = match self.placer(target).welcome(&node) {
                _ if cx.suspended || is_evacuated => &mut roster.surplus,
                Welcome::Unsuited => &mut roster.surplus,
                Welcome::Open if !self.has_finished(target) => &mut roster.wanted,
                Welcome::Open | Welcome::Closed => &mut roster.idle,
            };
            list.push(Slot { index, node: Some(node), attempts, departed });
        }
        roster
    }
}
