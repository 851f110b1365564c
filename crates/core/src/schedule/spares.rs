//! Starts spares, and has them yield to instances that have no pod at all.
//!
//! A spare takes no turn and none of the budget. One that cannot be had is no reason for waiting: the instance then
//! fails over when its node is Down, like any other.

use std::{collections::BTreeSet, time::Duration};

use drover_api::labels;

use super::{
    Obstacle, Scheduler, Watch,
    placement::{Request, WithoutSpares},
};
use crate::{
    object::{Kind, Target},
    reconcile::Attempt,
    spec::TaskGroup,
    world::{Link, PodView, Spare, Stage},
    writes::{Action, Lane, Note, Write},
};

/// A spare has the name that the instance's next pod will have, which must not inherit a long backoff from it.
const PAUSE_IF_REFUSED: Duration = Duration::from_secs(30);

impl<'a> Scheduler<'_, 'a> {
    pub(super) fn start_spare(&mut self, original: Attempt<'a>) {
        let (instance, cx, attempt) = (self.instance, self.instance.cx, self.next_attempt());
        let key = instance.group.pod_key(instance.id.index, attempt);
        let refusal = cx.refusals.of(&Target { kind: Kind::Pod, key: key.clone() });
        if refusal.is_some_and(|refusal| !cx.now.poll_deadline(refusal.until + PAUSE_IF_REFUSED)) {
            return;
        }
        if !self.capacity.has(Lane::Urgent) {
            return self.blocked_by(Obstacle::CapacityToCreate(Lane::Urgent));
        }
        // It goes where the original's replacement would, since it may become that.
        let template = instance.template_of(original, self.target);
        // It takes no room that a preemption is making, whatever its priority.
        let avoid = cx.world.preemptions.nodes().cloned().collect();
        let request = Request { seed: self.port_seed(attempt), avoid, ..Request::instead_of(original.pod) };
        let Some(placement) = self.choose(template, &request) else { return };
        if request.avoid.contains(&placement.node) {
            return self.watch(Watch::AllNodes);
        }
        self.placers.hold(instance, template, &placement, true);
        let (mut pod, _) = self.render(template, attempt, None, &placement);
        let label = Spare::StandingIn.label().to_owned();
        pod.metadata.labels.get_or_insert_default().insert(labels::SPARE.to_owned(), label);
        let message = format!(
            "Created the spare pod {} on node {}: {original} is unreachable.",
            key.name, placement.node
        );
        let note = Note::normal(Kind::Job, &cx.job.meta, "SpareStarted", &message);
        self.scheduled.actions.push(Action::new(Lane::Urgent, Write::CreatePod(pod)).noting([note]));
    }

    /// For a pod that fits nowhere. It asks one spare at a time, and none if those that are going leave it enough.
    pub(super) fn ask_spares_for_room(&mut self, template: &'a TaskGroup, request: &Request) {
        let spares = || self.instance.cx.world.pods.linked(Link::Spare);
        let mut nodes: BTreeSet<_> = spares().filter_map(PodView::occupies).collect();
        nodes.retain(|&node| request.only.as_ref().is_none_or(|only| only == node));
        if nodes.is_empty() {
            return;
        }
        self.placers.effort += nodes.len();
        let mut search = self.placers.search(self.instance.group, template);
        let mut first_with_room = |without| {
            let mut nodes = nodes.iter().copied();
            nodes.find(|&node| {
                search.choose(&Request { only: Some(node.clone()), without, ..request.clone() }).is_some()
            })
        };
        if first_with_room(Some(WithoutSpares::Spent)).is_none()
            && let Some(node) = first_with_room(Some(WithoutSpares::All))
        {
            self.ask_to_yield(spares().filter(|spare| spare.occupies() == Some(node)));
        }
    }

    /// For a pod that is tried again under a quota which one pod less would satisfy.
    pub(super) fn ask_spares_for_quota(&mut self) {
        let cx = self.instance.cx;
        let is_counted =
            |spare: &&PodView| spare.meta.key.namespace == cx.owner.job.namespace && !spare.has_ended();
        let spares = || cx.world.pods.linked(Link::Spare).filter(is_counted);
        let is_going = |spare: &PodView| spare.is_spent_spare() && cx.world.down_node_of(spare).is_none();
        if !spares().any(is_going) {
            self.ask_to_yield(spares());
        }
    }

    fn ask_to_yield(&mut self, mut spares: impl Iterator<Item = &'a PodView>) {
        if let Some(spare) = spares.find(|spare| !spare.is_spent_spare() && spare.stage != Stage::Assumed) {
            let write = Write::MarkSpare(spare.meta.clone(), Some(Spare::Yielding));
            self.scheduled.actions.push(Action::new(Lane::Urgent, write));
        }
    }
}
