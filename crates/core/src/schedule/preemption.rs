//! Chooses the pods of lower priority that an instance which fits nowhere would take the room of.
//!
//! It stops nothing. The choice is stored in the Job's status, and each victim's own Job then stops it in good order.
//! A victim always has a lower priority than its preemptor, so no chain of preemptions can come back to its start.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::placement::{Placement, Placers, Request, Search, reservations};
use crate::{
    object::{CPU, Key, MEMORY, NodeName},
    reconcile::{Attempt, GroupContext, PodState},
    spec::TaskGroup,
    world::{Link, PodView, Stage},
};

/// The best node is taken from the first so many on which it could be done, as in kube-scheduler.
const SAMPLE: usize = 100;

/// A place, once these pods have stopped.
pub struct Choice<'a> {
    pub placement: Placement<'a>,
    pub victims: Vec<Key>,
    /// The lower the better: the victims beyond a disruption budget, their highest priority, and their number.
    cost: (usize, Option<i32>, usize),
}

#[derive(Clone)]
struct Candidate<'a> {
    pod: &'a PodView,
    priority: i32,
    is_over_budget: bool,
}

/// Makes the choices of one group, each on top of the ones before.
#[derive(Clone)]
pub struct Chooser<'a> {
    group: &'a GroupContext<'a>,
    taken: BTreeSet<Key>,
}

/// Whether pods of the template may preempt, and any pod could have a lower priority.
pub fn may_preempt(group: &GroupContext, template: &TaskGroup) -> bool {
    let (cx, world) = (group.cx, group.cx.world);
    let lowest = || world.priorities.iter().map(|class| class.value).fold(0, i32::min);
    cx.settings.preemption
        && world.priority_class(template).is_none_or(|class| class.may_preempt)
        && template.spec.template.spec.preemption_policy.as_deref() != Some("Never")
        && world.admitted_priority(template, cx.admitted(template)) > lowest()
}

impl<'a> Chooser<'a> {
    pub fn new(group: &'a GroupContext<'a>) -> Self {
        Self { group, taken: BTreeSet::new() }
    }

    /// The room of these victims is part of the next choices.
    pub fn take(&mut self, choice: &Choice) {
        self.taken.extend(choice.victims.iter().cloned());
    }

    /// Whether an earlier choice still works, and which of its victims it still needs.
    pub fn confirm(
        &self,
        placers: &mut Placers,
        template: &'a TaskGroup,
        request: &Request,
        node: &NodeName,
        victims: &[Key],
    ) -> Option<Choice<'a>> {
        request.only.as_ref().is_none_or(|only| only == node).then_some(())?;
        self.on_node(&mut placers.search(self.group, template), template, request, node, Some(victims))
    }

    pub fn choose(
        &self,
        placers: &mut Placers,
        template: &'a TaskGroup,
        request: &Request,
    ) -> Option<Choice<'a>> {
        let nodes = self.group.cx.world.machines.iter().map(|machine| machine.meta.key.node_name());
        let nodes = nodes.filter(|node| request.only.as_ref().is_none_or(|only| only == node));
        let (mut search, mut looked_at) = (placers.search(self.group, template), 0);
        let choices = nodes
            .inspect(|_| looked_at += 1)
            .filter_map(|node| self.on_node(&mut search, template, request, &node, None));
        let best = choices
            .take(SAMPLE)
            .min_by_key(|choice| (choice.cost, request.avoid.contains(&choice.placement.node)));
        placers.effort += looked_at * 8;
        best
    }

    /// Takes all candidates away, and then sees which of them can stay.
    fn on_node(
        &self,
        search: &mut Search<'_, 'a>,
        template: &'a TaskGroup,
        request: &Request,
        node: &NodeName,
        among: Option<&[Key]>,
    ) -> Option<Choice<'a>> {
        let (world, mut without_pods, mut candidates) = (self.group.cx.world, Vec::new(), Vec::new());
        let own_priority = world.admitted_priority(template, self.group.cx.admitted(template));
        request.except.as_ref().is_none_or(|except| except != node).then_some(())?;
        // It counts on no victim of a preemption that gives way to it, or the two would never settle.
        let ahead = Vec::from_iter(reservations::ahead_of(self.group, || own_priority, node));
        for pod in world
            .pods_on(node)
            .filter(|pod| !pod.has_ended() && Some(&pod.meta.key) != request.replacing.as_ref())
        {
            let is_taken = self.taken.contains(&pod.meta.key)
                || ahead.iter().any(|other| other.victims.contains(&pod.meta.key));
            if is_taken || pod.is_spent_spare() || self.leaves_its_room(pod, own_priority) {
                without_pods.push(pod.meta.key.clone());
            } else if among.is_none_or(|among| among.contains(&pod.meta.key))
                && let Some(priority) =
                    self.priority_as_victim(pod, own_priority).filter(|_| !search.depends_on(pod))
            {
                candidates.push(Candidate { pod, priority, is_over_budget: false });
            }
        }
        without_pods.extend(candidates.iter().map(|candidate| candidate.pod.meta.key.clone()));
        let request = Request { only: Some(node.clone()), without_pods, ..request.clone() };
        // To keep the small ones is to need fewer, and either resource may be the one that is short.
        let by_size = |resource| self.give_back(search, request.clone(), candidates.clone(), resource);
        [MEMORY, CPU].into_iter().map_while(by_size).min_by_key(|choice| choice.cost)
    }

    /// Gives back as many of the candidates as it can, those first that matter most. So no victim is needless.
    fn give_back(
        &self,
        search: &mut Search<'_, 'a>,
        mut request: Request,
        mut candidates: Vec<Candidate>,
        resource: &str,
    ) -> Option<Choice<'a>> {
        let mut placement = search.choose(&request)?;
        let size = |pod: &PodView| pod.needs.resources.get(resource);
        candidates.sort_by_key(|own| (Reverse(own.priority), own.pod.stage != Stage::Ready, size(own.pod)));
        let mut spent = BTreeMap::new();
        candidates
            .iter_mut()
            .rev()
            .for_each(|own| own.is_over_budget = self.spend_budgets(own.pod, &mut spent));
        candidates.sort_by_key(|own| !own.is_over_budget);
        candidates.retain(|Candidate { pod, .. }| {
            request.without_pods.retain(|key| *key != pod.meta.key);
            let Some(with_it) = search.choose(&request) else {
                request.without_pods.push(pod.meta.key.clone());
                return true;
            };
            placement = with_it;
            false
        });
        let mut spent = BTreeMap::new();
        let over_budget =
            candidates.iter().filter(|victim| self.spend_budgets(victim.pod, &mut spent)).count();
        let cost = (over_budget, candidates.iter().map(|victim| victim.priority).max(), candidates.len());
        Some(Choice {
            placement,
            victims: candidates.iter().map(|victim| victim.pod.meta.key.clone()).collect(),
            cost,
        })
    }

    /// Whether it is stopping, and no successor that goes first will want its room back. Nothing is known of what
    /// follows a pod that is not Drover's.
    fn leaves_its_room(&self, pod: &PodView, preemptor: i32) -> bool {
        let world = self.group.cx.world;
        let Some((owner, instance)) =
            pod.owner.as_ref().zip(pod.instance.as_ref()).filter(|_| pod.is_leaving())
        else {
            return false;
        };
        let mut groups = world
            .job(owner)
            .and_then(|job| job.status.as_ref())
            .into_iter()
            .flat_map(|status| &status.groups);
        let is_wanted =
            groups.any(|group| group.name == instance.group && u32::from(instance.index) < group.desired);
        !is_wanted || self.group.owns(pod) || world.priority_as_victim(pod).is_some_and(|its| its < preemptor)
    }

    /// `None` if it may not be preempted at that priority. A spare always may, and goes first.
    fn priority_as_victim(&self, pod: &PodView, preemptor: i32) -> Option<i32> {
        let (cx, world) = (self.group.cx, self.group.cx.world);
        let attempt =
            Attempt::new(world, pod).filter(|own| own.state == PodState::Live && !self.group.owns(pod))?;
        let owner = pod.owner.as_ref()?;
        // Only a Job that is planned can stop its pod.
        let spec = world
            .job(owner)
            .filter(|job| job.status.is_some() && !job.meta.deleting)?
            .parsed
            .as_ref()
            .ok()?;
        if pod.spare.is_some() {
            return Some(i32::MIN);
        }
        let own = world.template(owner, &attempt.instance.group, &attempt.instance.template)?;
        let priority = world.priority_as_victim(pod)?;
        let is_protected = |template: &TaskGroup| {
            template.is_at_most_one(cx.settings)
                || template.local_data(cx.settings).is_some()
                || world.single_writer_claim(template, &owner.job).is_some()
                || attempt.has_no_attempt_left(template, cx.now)
        };
        let mut templates = [own].into_iter().chain(spec.group(&attempt.instance.group));
        (priority < preemptor && !templates.any(is_protected)).then_some(priority)
    }

    /// Counts the pod against its disruption budgets, and returns whether that exceeds one. Kubernetes has not yet
    /// counted the victims that still run.
    fn spend_budgets(&self, pod: &PodView, spent: &mut BTreeMap<Key, usize>) -> bool {
        let (world, mut is_over) = (self.group.cx.world, false);
        let budgets = world.budgets.linked(Link::Budgets(pod.meta.key.namespace()));
        for budget in
            budgets.filter(|budget| pod.stage == Stage::Ready && pod.spare.is_none() && budget.covers(pod))
        {
            let count = spent.entry(budget.meta.key.clone()).or_insert_with(|| {
                let others = world.preemptions.all().filter(|other| other.group_id() != self.group.id);
                let victims = others.flat_map(|other| &other.victims).chain(&self.taken);
                victims
                    .filter_map(|key| world.pods.get(key))
                    .filter(|own| !own.is_leaving() && budget.covers(own))
                    .count()
            });
            *count += 1;
            is_over |= *count > budget.allowed;
        }
        is_over
    }
}
