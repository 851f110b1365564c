//! Starts the next attempt of an instance, or says why it must wait.

use drover_api::{Claim, WaitReason, build, labels};
use k8s_openapi::api::core::v1::Pod;

use super::{
    Obstacle, Scheduler, Watch, account, admission,
    placement::{Placement, Request},
    pod, preemption, rivals,
};
use crate::{
    object::{Failures, Instance, Kind, NodeName, names},
    reconcile::{Attempt, InstanceView, JobContext, Retry, Wait, homes},
    spec::TaskGroup,
    writes::{Action, Confirm, Exchange, Guard, Lane, Note, PodAttempt, Write},
};

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The instance has no live pod.
    Fill,
    /// This pod is outdated, or must leave its node.
    Succeed(Attempt<'a>),
    /// kube-scheduler will not bind this pod.
    Relocate(Attempt<'a>),
    /// Only record where an at-most-one instance will run.
    Claim,
    /// Create the pod that this stored claim stands for.
    ClaimedPod(&'a Claim),
}

impl<'a> Scheduler<'_, 'a> {
    pub(super) fn launch(&mut self, template: &'a TaskGroup, purpose: Purpose, request: &Request) {
        let (instance, cx) = (self.instance, self.instance.cx);
        let is_failover = instance.stranded().is_some() && instance.head().is_none();
        let lane = if is_failover { Lane::Urgent } else { Lane::Bulk };
        let failure = match purpose {
            Purpose::Relocate(stuck) => stuck.retry(template, cx.now).map(|retry| (stuck, retry)),
            _ => instance.failure_of(template),
        };
        if self.wait_out_failure(failure.as_ref()) || self.wait_out_refusal(template, lane) {
            return;
        }
        if !is_failover && (self.wait_for_template(template) || self.wait_for_first_pod(template, request)) {
            self.scheduled.under_way = Some(template);
            return;
        }
        // A claim cannot be stored before then, and by then the node that is best now may be dead.
        if matches!(purpose, Purpose::Claim) && !cx.now.poll_deadline(self.exclusive_from) {
            self.scheduled.under_way = Some(template);
            return;
        }
        // One that still fits nowhere goes on saying so, and holds back no lower priority.
        if !self.capacity.has(lane) && (!self.was_unplaced || self.fits(template, request)) {
            self.scheduled.under_way = Some(template);
            return self.blocked_by(Obstacle::CapacityToCreate(lane));
        }
        let (failed, failures) = failure.map(|(failed, retry)| (failed, retry.failures)).unzip();
        let attempt =
            if let Purpose::ClaimedPod(claim) = purpose { claim.attempt } else { self.next_attempt() };
        let avoid = failures.as_ref().map(|failures| failures.nodes.clone()).unwrap_or_default();
        let Some(placement) = self.place(template, attempt, Request { avoid, ..request.clone() }) else {
            return;
        };
        self.placers.hold(instance, template, &placement, true);
        self.scheduled.under_way = Some(template);
        let confirms = match purpose {
            Purpose::Claim => {
                self.scheduled.new_claim = Some(build!(Claim {
                    instance: instance.id.index,
                    node: placement.node.to_string(),
                    attempt
                }));
                // Until the claim is stored, another node can still be chosen.
                return self.watch_node(template, &placement.node);
            }
            Purpose::ClaimedPod(claim) => {
                vec![Confirm::Claimed(cx.job.meta.clone(), instance.group.name.to_owned(), claim.clone())]
            }
            _ => self.unseen_past(attempt, template),
        };
        let (pod, about) = self.render(template, attempt, failures, &placement);
        let note = self.announcement(purpose, failed).map(|why| {
            let message = format!(
                "Created pod {} on node {}: {why}.",
                pod.metadata.name.as_deref().unwrap_or_default(),
                placement.node
            );
            Note::normal(Kind::Job, &cx.job.meta, "PodReplaced", &message)
        });
        let create = Action::new(lane, Write::CreatePod(pod)).confirming(confirms).noting(note);
        let is_exclusive = template.is_never_replaced() || rivals::keeps_data(cx, template);
        self.scheduled.actions.push(Action {
            attempt: Some(about),
            is_exclusive,
            account: account::of(cx, template),
            ..create
        });
        if instance.head().is_none() && self.needs_quota(template) {
            self.ask_spares_for_quota();
        }
    }

    /// What makes a stop depend on the API server accepting the pod that is to follow it. `None` if that
    /// pod would have nowhere to go.
    pub(super) fn guard_for_successor(&mut self, old: Attempt, new: &'a TaskGroup) -> Option<Guard> {
        if self.wait_out_refusal(new, Lane::Bulk) || self.wait_for_template(new) {
            return None;
        }
        let attempt = self.next_attempt();
        let placement = self.place(new, attempt, Request::instead_of(old.pod))?;
        // Room elsewhere is taken, so that two instances do not both stop for the same vacancy.
        self.placers.hold(self.instance, new, &placement, old.pod.node.as_ref() != Some(&placement.node));
        self.watch_node(new, &placement.node);
        let (pod, about) = self.render(new, attempt, None, &placement);
        let exchange =
            Exchange::new(&self.instance.template_of(old, new).spec.template.spec, &new.spec.template.spec);
        Some(Guard { confirm: vec![Confirm::Admissible(pod, exchange)], attempt: Some(about) })
    }

    /// If no node does, the instance waits for room.
    pub(super) fn fits(&mut self, template: &'a TaskGroup, request: &Request) -> bool {
        let request = self.directed(template, request.clone());
        self.choose(template, &request).is_some()
    }

    /// An instance that is asked to move goes where it is asked to. If it does not fit there, it stays where it is,
    /// unless it needs a new pod anyway.
    fn directed(&mut self, template: &'a TaskGroup, request: Request) -> Request {
        let Some(node) = self.instance.destination().filter(|_| request.only.is_none()) else {
            return request;
        };
        let there = Request { only: Some(node), ..request.clone() };
        let can_stay =
            |head: Attempt| head.is_rebalanced && head.is_ready() && head.runs(template) && !head.is_stale();
        let mut search = self.placers.search(self.instance.group, template);
        if self.instance.head().is_some_and(can_stay) || search.choose(&there).is_some() {
            there
        } else {
            request
        }
    }

    /// While its group has victims, an instance waits for the room that is held for it, or they could stop in vain.
    fn within_held_room(&self, template: &TaskGroup, request: &Request) -> Request {
        let InstanceView { group, id, record, .. } = self.instance;
        let mut all = group.status.iter().flat_map(|status| &status.preemptions);
        let held = group.preemption(id).filter(|own| {
            own.template == *template.hash
                && !record.has_seen(own.attempt)
                && all.any(|any| !any.victims.is_empty())
        });
        Request { only: request.only.clone().or(held.map(|own| own.node.as_str().into())), ..request.clone() }
    }

    /// Whether this instance's pod was refused by a quota that one pod less would satisfy.
    pub(super) fn needs_quota(&self, template: &TaskGroup) -> bool {
        let mut refusals = self.instance.cx.refusals.of_template(self.instance.group.name, &template.hash);
        refusals.any(|refusal| refusal.index() == Some(self.instance.id.index) && refusal.one_less_would_do())
    }

    /// Returns whether the instance waits for the delay that a failed pod has earned.
    pub(super) fn wait_out_failure(&mut self, failure: Option<&(Attempt, Retry)>) -> bool {
        let Some(wait) = failure.and_then(|(failed, retry)| retry.wait(*failed, self.instance.cx.now)) else {
            return false;
        };
        self.scheduled.waits.push(wait);
        true
    }

    /// A template that was refused is tried again with one pod, not with all. A failover waits only for
    /// its own refusal, since removing its original may be what lifts that. Returns whether the instance waits.
    pub(super) fn wait_out_refusal(&mut self, template: &TaskGroup, lane: Lane) -> bool {
        let (instance, cx) = (self.instance, self.instance.cx);
        if let Some(why) = own_refusal(cx, template) {
            self.scheduled.waits.push(Wait::new(WaitReason::PodRefused, why));
            return true;
        }
        let Some(wait) = instance.refusal(&template.hash) else { return false };
        self.scheduled.waits.push(wait);
        let refusals = cx.refusals.of_template(instance.group.name, &template.hash);
        let mut binding =
            refusals.filter(|refusal| lane == Lane::Bulk || refusal.index() == Some(instance.id.index));
        if binding.any(|refusal| !cx.now.poll_deadline(refusal.until)) {
            return true;
        }
        let is_on_trial = lane == Lane::Bulk && self.placers.is_pod_on_its_way(instance.group, template);
        if is_on_trial {
            self.blocked_by(Obstacle::Refusal(template.hash.clone()));
        }
        is_on_trial
    }

    /// A template's first pod waits until its version is stored, and until a dry run has shown what admission makes
    /// of it. Returns whether this pod waits.
    fn wait_for_template(&mut self, template: &TaskGroup) -> bool {
        let cx = self.instance.cx;
        let is_unknown = cx.admission(template).is_none();
        if !cx.world.answers_dry_runs || !(is_unknown || cx.awaits_version(template)) {
            return false;
        }
        if is_unknown {
            self.ask(template);
        }
        self.blocked_by(Obstacle::Admission(template.hash.clone()));
        if cx.status.observed_generation == cx.job.meta.generation
            && let Some(message) = self.instance.group.stored_wait(WaitReason::Unplaceable)
        {
            self.scheduled.waits.push(Wait::new(WaitReason::Unplaceable, message));
        }
        true
    }

    /// Admission may have changed since the last answer, and one real pod shows that before a whole scale-up
    /// is placed by it. Returns whether this pod must let another go first.
    fn wait_for_first_pod(&mut self, template: &'a TaskGroup, request: &Request) -> bool {
        // To wait is to take a turn. One that fits nowhere would take it from the very pod that it waits for.
        let waits = admission::is_in_doubt(self.instance.cx, template)
            && self.placers.is_pod_on_its_way(self.instance.group, template)
            && (!self.was_unplaced || self.fits(template, request));
        if waits {
            self.blocked_by(Obstacle::Admission(template.hash.clone()));
        }
        waits
    }

    fn ask(&mut self, template: &TaskGroup) {
        if self.placers.asked.insert((self.instance.group.id, template.hash.clone())) {
            self.scheduled.actions.extend(admission::dry_run(self.instance.cx, template));
        }
    }

    /// A name that some other pod holds is passed over, never taken from it.
    pub(super) fn next_attempt(&self) -> u32 {
        let instance = self.instance;
        let is_free = |attempt: &u32| {
            instance.cx.world.pods.get(&instance.group.pod_key(instance.id.index, *attempt)).is_none()
        };
        (instance.record.next_attempt..u32::MAX).find(is_free).unwrap_or(u32::MAX)
    }

    /// What to confirm of a past that our caches may not have caught up with: that the last pod is gone, if the
    /// Job's status is all that tells us of it, and for batch work that it was not finished and collected.
    fn unseen_past(&self, attempt: u32, template: &TaskGroup) -> Vec<Confirm> {
        let (group, index, job) = (self.instance.group, self.instance.id.index, &self.instance.cx.job.meta);
        let previous = attempt
            .checked_sub(1)
            .filter(|&previous| group.departure(index).is_none_or(|gone| gone.attempt < previous));
        let unseen = previous
            .map(|previous| group.pod_key(index, previous))
            .filter(|key| group.cx.world.pods.get(key).is_none());
        match unseen {
            Some(key) if template.type_.is_batch() => {
                // A pod that has ended may have succeeded.
                vec![Confirm::Absent(Kind::Pod, key), Confirm::Unchanged(Kind::Job, job.clone())]
            }
            Some(key) => vec![Confirm::PodGone(key, None)],
            None if template.type_.is_batch() => {
                vec![Confirm::Untried(job.clone(), group.name.to_owned(), index, attempt)]
            }
            None => Vec::new(),
        }
    }

    pub(super) fn port_seed(&self, attempt: u32) -> usize {
        let instance = self.instance;
        names::allocation(&instance.cx.owner.uid, instance.group.name, instance.id.index, attempt).number()
    }

    pub(super) fn choose(&mut self, template: &'a TaskGroup, request: &Request) -> Option<Placement<'a>> {
        let request = &self.within_held_room(template, request);
        let mut search = self.placers.search(self.instance.group, template);
        if let Some(placement) = search.choose(request) {
            return Some(placement);
        }
        // Its old pod leaves it room, or a place in a domain, that no other instance could have.
        let old =
            request.replacing.as_ref().and_then(|key| self.instance.cx.world.pods.get(key)?.node.as_ref());
        let is_particular = request.only.is_some()
            || old.is_some_and(|old| search.counts_neighbours() && search.has_room_anywhere(old, request));
        let hash = template.hash.clone();
        self.blocked_by(if is_particular { Obstacle::RoomOfItsOwn(hash) } else { Obstacle::Room(hash) });
        match request.only.as_ref().or(old) {
            Some(node) if is_particular => self.watch_node(template, node),
            Some(node) => self.watch(Watch::Node(node.clone())),
            None => {}
        }
        None
    }

    /// Whether a pod fits on one node depends on all nodes, if its neighbours count.
    fn watch_node(&mut self, template: &'a TaskGroup, node: &NodeName) {
        let counts_neighbours = self.placers.search(self.instance.group, template).counts_neighbours();
        self.watch(if counts_neighbours { Watch::AllNodes } else { Watch::Node(node.clone()) });
    }

    fn place(
        &mut self,
        template: &'a TaskGroup,
        attempt: u32,
        mut request: Request,
    ) -> Option<Placement<'a>> {
        let (instance, cx, group) = (self.instance, self.instance.cx, self.instance.group);
        let home = homes::of(instance, template);
        if home.zip(request.only.as_ref()).is_some_and(|(home, claimed)| home != claimed) {
            return None;
        }
        if let Some(missing) =
            template.volume_claims(&cx.owner.job).find(|key| cx.world.volume_claims.get(key).is_none())
        {
            let message = format!("the PersistentVolumeClaim {} does not exist", missing.name);
            self.scheduled.waits.push(Wait::new(WaitReason::WaitingForVolume, message));
            return None;
        }
        request.only = instance.id.node.as_ref().or(home).cloned().or(request.only);
        request.seed = self.port_seed(attempt);
        let request = self.directed(template, request);
        if let Some(placement) = self.choose(template, &request) {
            let Some(rival) = rivals::find(instance, template, &placement.node, request.replacing.as_ref())
            else {
                return Some(placement);
            };
            self.scheduled.waits.push(Wait::new(WaitReason::AtMostOne, rival));
            self.watch(Watch::AllNodes);
            return None;
        }
        if instance.head().is_none() {
            self.ask_spares_for_room(template, &self.within_held_room(template, &request));
        }
        if admission::is_recheck_due(group, template, self.placers, &request) {
            self.ask(template);
        }
        if home.is_some() && group.preemption(&instance.id).is_none() {
            let explanation = self.placers.search(group, template).explain(&request);
            self.scheduled.waits.extend(homes::wait(instance, template, &explanation.to_string()));
        }
        if home.is_none() || preemption::may_preempt(group, template) {
            self.scheduled.unplaced.get_or_insert((template.hash.clone(), request));
        }
        None
    }

    pub(super) fn render(
        &self,
        template: &TaskGroup,
        attempt: u32,
        failures: Option<Failures>,
        at: &Placement,
    ) -> (Box<Pod>, PodAttempt) {
        let (cx, group, index) =
            (self.instance.cx, self.instance.group.name.to_owned(), self.instance.id.index);
        let files = template.has_files();
        let (echo, ports) = (files && self.is_for_new_files(), at.ports.clone().into_iter().collect());
        let record =
            Instance { group, index, attempt, template: template.hash.clone(), ports, failures, files, echo };
        let mut pod = pod::render(cx, template, &record, at);
        if let Some(request) = cx.restart_request(&record.group) {
            pod.metadata
                .labels
                .get_or_insert_default()
                .insert(labels::RESTART.to_owned(), request.to_string());
        }
        (Box::new(pod), PodAttempt { group: record.group, index, template: record.template })
    }

    /// Whether the instance's next pod is started for new content.
    fn is_for_new_files(&self) -> bool {
        let instance = self.instance;
        instance.pods.iter().any(|pod| pod.pod.is_stale() && !pod.is_on_down_node())
            || (instance.pods.is_empty()
                && instance.group.departure(instance.id.index).is_some_and(|gone| gone.stale))
    }

    /// Why the pod is created, unless it is the instance's first.
    fn announcement(&self, purpose: Purpose, failed: Option<Attempt>) -> Option<String> {
        // A lost pod stays Terminating for long after it has been replaced.
        let is_latest = |lost: &Attempt| !self.instance.record.has_seen(lost.number().saturating_add(1));
        Some(match (failed, purpose, self.instance.stranded().filter(is_latest)) {
            (Some(failed), ..) => format!("{failed} failed ({})", failed.steady_cause()),
            (_, Purpose::Succeed(old), _) => format!("{old} {}", old.why_due()),
            (_, _, Some(lost)) => format!("{lost} is lost"),
            _ if self.instance.record.next_attempt > 0 => {
                format!("instance {} had no pod", self.instance.id.index)
            }
            _ => return None,
        })
    }
}

/// Why Drover itself makes no pod of the template.
fn own_refusal(cx: &JobContext, template: &TaskGroup) -> Option<String> {
    let settings = &cx.settings.tasks;
    if settings.image.is_none() && template.needs_own_image() {
        return Some("it needs drover-task, and the controller has no --task-image".to_owned());
    }
    if settings.services.vault.is_none() && template.uses_vault() {
        return Some(
            "it logs in to Vault, and Drover has no address for that: set the chart's vault.address"
                .to_owned(),
        );
    }
    None
}
