//! Carries the planner's writes out on a private world, and plays the kubelets and the clock.

use std::time::Duration;

use drover_api::{DeploymentState, JobStatus, Preemption};

use super::{Input, Preview, Victim, journal::Journal, stand_in};
use crate::{
    job::{self, JobPlanner},
    object::{Key, Kind, Meta, Owner, Target},
    time::{Moment, Now},
    world::{JobView, Link, Object, PodView, RevisionView, Stage, World, victim_key},
    writes::{Action, Capacity, Confirm, Outbox, Refusals, Write},
};

/// Each plan looks at every node and at each of the Job's pods, and a rollout takes a few plans for each
/// instance. This many looks follow about a thousand instances, one at a time.
const EFFORT: usize = 5_000_000;

pub struct Model<'a> {
    input: &'a Input<'a>,
    world: World,
    owner: Owner,
    now: Moment,
    journal: Journal,
    preview: Preview,
}

impl<'a> Model<'a> {
    pub fn new(input: &'a Input<'a>, job: JobView) -> Self {
        let (world, owner, now) = (World::default(), job.meta.as_owner(), Moment::default());
        let mut this =
            Self { input, world, owner, now, journal: Journal::default(), preview: Preview::default() };
        for object in input.objects {
            match object {
                // What follows from an unreachable node is soon over, and is no part of the rollout.
                Object::Pod(pod) if pod.spare.is_some() => {}
                Object::Node(node) if input.sees_nodes => {
                    let mut node = node.clone();
                    node.status.unreachable = false;
                    this.put(Object::Node(node));
                }
                // Without an address a pod has no registration, which spares each plan deriving it.
                Object::Pod(pod) => {
                    // A stand-in suits every pod, whatever admission adds to it.
                    let admitted = pod.admitted.clone().filter(|_| input.sees_nodes);
                    this.put(Object::Pod(PodView {
                        address: None,
                        host_address: None,
                        admitted,
                        ..pod.clone()
                    }))
                }
                Object::Registration(_) => {}
                Object::Machine(_) | Object::Node(_) if !input.sees_nodes => {}
                _ => this.put(object.clone()),
            }
        }
        if !input.sees_nodes {
            for node in stand_in::nodes(&job, this.pods()) {
                this.put(node);
            }
        }
        this.put(Object::Job(job));
        for (sent, reply) in input.dry_runs.iter().filter(|_| input.sees_nodes) {
            this.world.record_dry_run(sent, reply, now);
        }
        let leaving: Vec<_> =
            this.pods().filter(|pod| pod.meta.deleting).map(|pod| pod.meta.key.clone()).collect();
        leaving.iter().for_each(|key| this.stop(key, false));
        this
    }

    /// Returns the Job's last status too.
    pub fn run(mut self) -> (Preview, JobStatus) {
        let (pause, nodes) = (self.longest_pause(), self.world.machines.iter().count());
        let mut effort = 0;
        // What is ready now has been so for a while.
        self.now = self.now + pause;
        let mut has_waited = true;
        while effort < EFFORT {
            effort += 1 + nodes + self.pods().count();
            let mut has_moved = false;
            for action in self.plan() {
                has_moved |= self.perform(action);
            }
            if has_moved {
                has_waited = false;
            } else if !has_waited {
                (self.now, has_waited) = (self.now + pause, true);
            } else if !self.promote() {
                break;
            }
        }
        let is_kept =
            |pod: &&PodView| !self.journal.is_new(&pod.meta.key) && !pod.meta.deleting && !pod.has_ended();
        let (kept, status) =
            (self.pods().filter(is_kept).count(), self.status().cloned().unwrap_or_default());
        (
            Preview { steps: self.journal.into_steps(), kept, truncated: effort >= EFFORT, ..self.preview },
            status,
        )
    }

    pub fn dry_runs(&self) -> Vec<Action> {
        let Some(job) = self.world.job(&self.owner) else { return Vec::new() };
        self.with_input(|input| job::dry_runs(input, job))
    }

    fn plan(&self) -> Vec<Action> {
        self.with_input(|input| {
            let mut outbox = Outbox::new(input.world, input.now, Capacity::UNLIMITED);
            JobPlanner::default().plan(input, &self.owner, &mut outbox);
            outbox.offered.actions
        })
    }

    fn with_input(&self, plan: impl FnOnce(&job::Input) -> Vec<Action>) -> Vec<Action> {
        let (refusals, now) = (Refusals::new(self.input.refusals), Now::new(self.now, self.input.wall));
        // So no deadline passes: a blocked rollout is shown as blocked, and not as reverted.
        plan(&job::Input {
            hearing_since: self.now,
            ..job::Input::new(&self.world, self.input.settings, &refusals, &now)
        })
    }

    /// Returns whether the write matters to the next plan.
    fn perform(&mut self, Action { write, attempt, confirm, .. }: Action) -> bool {
        for confirm in confirm {
            if let (Confirm::Admissible(_, exchange), Some(attempt)) = (confirm, &attempt)
                && !self.preview.samples.contains_key(&attempt.group)
            {
                self.preview.exchanges.insert(attempt.group.clone(), exchange);
            }
        }
        match write {
            Write::CreatePod(mut pod) => {
                if let Some(attempt) = attempt {
                    self.preview
                        .samples
                        .entry(attempt.group.clone())
                        .or_insert_with(|| (attempt, (*pod).clone()));
                }
                pod.metadata.uid.clone_from(&pod.metadata.name);
                let pod = PodView { stage: Stage::Ready, bound: true, ..PodView::new(*pod, self.now) };
                self.journal.created(&pod);
                self.put(Object::Pod(pod));
            }
            Write::DeletePod { pod, force } => self.stop(&pod.key, force),
            Write::EvictPod(pod) | Write::RecordFailure { pod, halt: true, .. } => self.stop(&pod.key, false),
            Write::CreateRevision(revision) | Write::ReplaceRevision(revision) => {
                self.put(Object::Revision(RevisionView::new(*revision)));
            }
            Write::SetJobStatus(_, status) => {
                let is_promoted = |status: &JobStatus| {
                    status
                        .deployment
                        .as_ref()
                        .filter(|deployment| deployment.promoted)
                        .map(|deployment| deployment.revision.clone())
                };
                if is_promoted(&status).is_some()
                    && is_promoted(&status) != self.status().and_then(is_promoted)
                {
                    self.mark_canaries();
                }
                for group in &status.groups {
                    group.preemptions.iter().for_each(|preemption| self.preempt(&group.name, preemption));
                }
                self.edit(|job| job.status = Some(*status));
            }
            _ => return false,
        }
        true
    }

    fn preempt(&mut self, group: &str, Preemption { instance, node, victims, .. }: &Preemption) {
        for (pod, key) in victims.iter().filter_map(|text| Some((text, victim_key(text)?))) {
            if self.world.pods.get(&key).is_some() {
                let (pod, node, group) = (pod.clone(), node.clone(), group.to_owned());
                self.preview.preempted.push(Victim { pod, node, group, index: *instance });
                self.world.remove(&Target { kind: Kind::Pod, key }, self.now);
            }
        }
    }

    fn stop(&mut self, key: &Key, force: bool) {
        let Some(pod) = self.world.pods.get(key).cloned() else { return };
        if !pod.meta.deleting && !pod.has_ended() {
            self.journal.stopped(&pod);
        }
        // A dead node's kubelet confirms nothing, and its pod keeps its host ports.
        let is_silent = self.world.down_node_of(&pod).is_some();
        let stage = if is_silent { pod.stage } else { Stage::Succeeded };
        let meta = Meta { deleting: true, ..pod.meta.clone() };
        let pod = Object::Pod(PodView { meta, stage, running: Box::default(), ..pod });
        let target = pod.target();
        self.put(pod);
        if force || !is_silent {
            self.world.remove(&target, self.now);
        }
    }

    /// Gives the word that a person would, if the rollout is waiting for it.
    fn promote(&mut self) -> bool {
        let is_waiting = |status: &&JobStatus| {
            let state = status.deployment.as_ref().map(|deployment| deployment.state);
            state == Some(DeploymentState::AwaitingPromotion) && status.running_version.is_none()
        };
        let version = self.status().filter(is_waiting).and_then(|status| status.version);
        let is_suspended = self.input.job.spec.suspend;
        let Some(version) = version.filter(|_| !self.preview.needs_promotion && !is_suspended) else {
            return false;
        };
        self.preview.needs_promotion = true;
        self.edit(|job| job.promote = Some(version.to_string()));
        true
    }

    /// Before the promotion, a group with canaries runs its new template in no other pod.
    fn mark_canaries(&mut self) {
        let Some(Ok(parsed)) = self.world.job(&self.owner).map(|job| &job.parsed) else { return };
        for pod in self.world.pods.linked(Link::Owner(self.owner.clone())) {
            let Some(instance) = &pod.instance else { continue };
            let is_twin = |other: &PodView| {
                let other = other.instance.as_ref().filter(|theirs| theirs.template != instance.template);
                other.is_some_and(|theirs| theirs.group == instance.group && theirs.index == instance.index)
            };
            let target = parsed.group(&instance.group).filter(|group| group.hash == instance.template);
            if target.is_some_and(|group| group.spec.update.canary > 0)
                && self.world.pods.linked(Link::Owner(self.owner.clone())).any(is_twin)
            {
                self.journal.mark_canary(&pod.meta.key);
            }
        }
    }

    /// The longest that the planner waits between two steps of a rollout that goes well.
    fn longest_pause(&self) -> Duration {
        let own = self.world.job(&self.owner).and_then(|job| job.parsed.as_ref().ok());
        let stored = self.world.revisions.linked(Link::Owner(self.owner.clone()));
        let parsed_specs = own.into_iter().chain(stored.filter_map(|revision| revision.parsed.as_ref()));
        let policies = parsed_specs.flat_map(|parsed| &parsed.groups).map(|group| group.policy);
        let pauses = policies.flat_map(|policy| {
            [policy.update.min_healthy_time, policy.migrate.min_healthy_time, policy.shutdown_delay]
        });
        pauses.max().unwrap_or_default()
    }

    fn pods(&self) -> impl Iterator<Item = &PodView> {
        self.world.pods.linked(Link::Owner(self.owner.clone()))
    }

    fn status(&self) -> Option<&JobStatus> {
        self.world.job(&self.owner)?.status.as_ref()
    }

    fn edit(&mut self, change: impl FnOnce(&mut JobView)) {
        if let Some(mut job) = self.world.job(&self.owner).cloned() {
            change(&mut job);
            self.put(Object::Job(job));
        }
    }

    fn put(&mut self, mut object: Object) {
        if !self.input.sees_nodes {
            stand_in::lift_placement_rules(&mut object);
        }
        self.world.put(object, self.now);
    }
}
