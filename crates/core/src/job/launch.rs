//! Starts the next attempt of an instance, or says why it must wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use drover_api::{Claim, WaitReason, build, labels};
use k8s_openapi::api::core::v1::Pod;

use super::{
    Context,
    group::GroupPlanner,
    pod,
    retry::Retry,
    slot::{Attempt, Slot},
};
use crate::{
    object::{Failures, Instance, Key, Kind, TemplateHash, names},
    placement::{Explanation, Placement, Placer, Request},
    spec::TaskGroup,
    world::Stage,
    writes::{Action, Confirm, Exchange, Guard, Lane, Note, PodAttempt, Refusal, Write},
};

/// How long Kubernetes' quota controller gets to stop counting a pod that is gone. It usually takes milliseconds.
const QUOTA_LAG: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Launch {
    /// A write was planned, or will be as soon as there is capacity for it.
    UnderWay,
    /// It waits, and the reason has been noted.
    Blocked,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// The instance has no live pod.
    Fill,
    /// This pod is outdated, or must leave its node.
    Succeed(Attempt<'a>),
    /// kube-scheduler will not bind this pod.
    Relocate(Attempt<'a>),
    /// Only record where an at-most-one instance will run.
    Stake,
    /// Create the pod that this stored claim stands for.
    Redeem(&'a Claim),
}

/// What one plan has learnt so far about starting a group's pods.
#[derive(Default)]
pub struct Launcher<'a> {
    placers: BTreeMap<&'a TemplateHash, Placer<'a>>,
    /// Templates for which no node is left. Nothing frees room during a plan, so this holds to its end.
    full: BTreeMap<&'a TemplateHash, Explanation>,
    /// Refused templates that are already being tried again, with one pod.
    on_trial: BTreeSet<TemplateHash>,
    /// Templates of which a pod is known to be on its way.
    pub booked: BTreeSet<TemplateHash>,
    /// Templates for which a dry run is planned.
    pub asked: BTreeSet<TemplateHash>,
    /// Templates that fit nowhere, and for which it is decided whether to repeat the dry run.
    pub rechecked: BTreeSet<TemplateHash>,
}

impl<'a> Launcher<'a> {
    fn placer(&mut self, cx: &'a Context<'a>, task_group: &'a TaskGroup, count: u16) -> &mut Placer<'a> {
        let new =
            || Placer::new(cx.world, cx.settings, &cx.owner, (task_group, count), cx.admitted(task_group));
        self.placers.entry(&task_group.hash).or_insert_with(new)
    }
}

impl<'a> GroupPlanner<'a, '_> {
    pub fn launch(
        &mut self,
        slot: &Slot<'a>,
        task_group: &'a TaskGroup,
        purpose: Purpose,
        request: Request,
    ) -> Launch {
        let lane = if slot.stranded().is_some() && slot.head().is_none() { Lane::Urgent } else { Lane::Bulk };
        let failure = match purpose {
            Purpose::Relocate(stuck) => stuck.retry(task_group, self.cx.now).map(|retry| (stuck, retry)),
            _ => slot.failure_of(task_group, self.cx.now),
        };
        if failure.as_ref().is_some_and(|(failed, retry)| !self.is_due(*failed, retry)) {
            return Launch::Blocked;
        }
        let (failed, failures) = failure.map(|(failed, retry)| (failed, retry.failures)).unzip();
        if !self.is_admitted(slot.index, task_group, lane) {
            return Launch::Blocked;
        }
        if lane == Lane::Bulk
            && (self.ask_about_new_template(slot.index, task_group) || self.waits_for_first_pod(task_group))
        {
            return Launch::UnderWay;
        }
        if !self.draft.allowance.has(lane) {
            self.draft.truncated = true;
            return Launch::UnderWay;
        }
        let attempt =
            if let Purpose::Redeem(claim) = purpose { claim.attempt } else { self.next_attempt(slot.index) };
        let avoid = failures.as_ref().map_or(&[][..], |failures| &failures.nodes);
        let Some(placement) = self.place(slot, attempt, task_group, Request { avoid, ..request }) else {
            return Launch::Blocked;
        };
        self.book(task_group, &placement);
        self.draft.allowance.take(lane);
        if let Purpose::Stake = purpose {
            self.claims.insert(
                slot.index,
                build!(Claim { instance: slot.index, node: placement.node.to_string(), attempt }),
            );
            return Launch::UnderWay;
        }

        let (pod, about) = self.render(slot, attempt, task_group, failures, &placement);
        let note = self.announcement(slot, purpose, failed).map(|why| {
            let (name, node) = (pod.metadata.name.as_deref().unwrap_or_default(), &placement.node);
            Note::normal(
                Kind::Job,
                &self.cx.job.meta,
                "PodReplaced",
                &format!("Created pod {name} on node {node}: {why}."),
            )
        });
        let confirm = match purpose {
            Purpose::Redeem(claim) => {
                vec![Confirm::Claimed(self.cx.job.meta.clone(), self.name.to_owned(), claim.clone())]
            }
            _ => self.history(slot.index, attempt, task_group),
        };
        let create = Action::new(lane, Write::CreatePod(pod)).confirming(confirm).noting(note);
        self.draft.actions.push(Action { attempt: Some(about), ..create });
        Launch::UnderWay
    }

    /// What makes a stop depend on the API server accepting the pod that is to follow it. `None` if that
    /// pod would have nowhere to go.
    pub fn rehearse(&mut self, slot: &Slot, old: Attempt, task_group: &'a TaskGroup) -> Option<Guard> {
        let request = Request { replacing: Some(old.pod), goes_first: true, ..Request::default() };
        if !self.is_admitted(slot.index, task_group, Lane::Bulk)
            || self.ask_about_new_template(slot.index, task_group)
        {
            return None;
        }
        let attempt = self.next_attempt(slot.index);
        let placement = self.place(slot, attempt, task_group, request)?;
        // Room elsewhere is taken, so that two instances do not both stop for the same vacancy.
        if old.pod.node.as_ref() != Some(&placement.node) {
            self.book(task_group, &placement);
        }
        let (pod, about) = self.render(slot, attempt, task_group, None, &placement);
        let own = self.cx.versions.task_group(self.name, &old.instance.template).unwrap_or(task_group);
        let exchange = Exchange::new(&own.spec.template.spec, &task_group.spec.template.spec);
        Some(Guard { confirm: vec![Confirm::Admissible(pod, exchange)], attempt: Some(about) })
    }

    pub fn fits(&mut self, task_group: &'a TaskGroup, request: Request) -> bool {
        self.draft.needs_room = true;
        self.launcher.placer(self.cx, task_group, self.count).choose(&self.draft.ledger, request).is_ok()
    }

    pub fn placer(&mut self, task_group: &'a TaskGroup) -> &mut Placer<'a> {
        self.launcher.placer(self.cx, task_group, self.count)
    }

    pub fn pod_key(&self, index: u16, attempt: u32) -> Key {
        let owner = &self.cx.owner;
        names::pod(&owner.job, self.name, index, &names::allocation(&owner.uid, self.name, index, attempt))
    }

    /// Whether this instance's pod was refused by a quota that one pod less would satisfy.
    pub fn needs_quota(&self, index: u16, task_group: &TaskGroup) -> bool {
        self.refusals_of(&task_group.hash)
            .iter()
            .any(|it| it.index() == Some(index) && it.one_less_would_do())
    }

    /// Whether a quota has yet to notice that the instance's old pod has stopped.
    pub fn awaits_quota(&self, index: u16, template: &TemplateHash) -> bool {
        let cx = self.cx;
        if !self.taken_down.unavailable.contains(&index)
            || !self.refusals_of(template).first().is_some_and(|refusal| refusal.is_over_quota())
        {
            return false;
        }
        // The old pod's object outlasts its containers by a moment.
        let old = self
            .attempts
            .next(index)
            .checked_sub(1)
            .and_then(|last| cx.world.pods.get(&self.pod_key(index, last)));
        let stopped = old.map(|old| old.since).or(cx.departure(self.name, index).map(|gone| gone.at));
        stopped.is_some_and(|stopped| !cx.now.poll_deadline(stopped + QUOTA_LAG))
    }

    /// Says why the instance waits, if the API server has refused a pod of this template.
    pub fn show_refusal(&mut self, index: u16, template: &TemplateHash) {
        if self.awaits_quota(index, template) {
            self.waiting.add(WaitReason::Stopping, index, || "a quota still counts its old pod".to_owned());
        } else if let Some(refusal) = self.refusals_of(template).first() {
            self.waiting.add(WaitReason::PodRefused, index, || refusal.message().to_owned());
        }
    }

    /// The lowest index first.
    fn refusals_of(&self, template: &TemplateHash) -> Vec<&'a Refusal> {
        let concerns = |attempt: &PodAttempt| attempt.group == self.name && attempt.template == *template;
        let mut refusals: Vec<_> =
            self.cx.refusals.iter().filter(|it| it.attempt.as_ref().is_some_and(concerns)).collect();
        refusals.sort_by_key(|refusal| refusal.index());
        refusals
    }

    /// A template that was refused is tried again with one pod, not with all. A failover waits only for
    /// its own refusal, since removing its original may be what lifts that.
    fn is_admitted(&mut self, index: u16, task_group: &TaskGroup, lane: Lane) -> bool {
        let refusals = self.refusals_of(&task_group.hash);
        if refusals.is_empty() {
            return true;
        }
        self.show_refusal(index, &task_group.hash);
        let mut binding =
            refusals.iter().filter(|refusal| lane == Lane::Bulk || refusal.index() == Some(index));
        let in_flight = |it: &&Refusal| {
            self.cx.world.pods.get(&it.target.key).is_some_and(|it| it.stage == Stage::Assumed)
        };
        binding.all(|refusal| self.cx.now.poll_deadline(refusal.until) && !in_flight(refusal))
            && (lane == Lane::Urgent || self.launcher.on_trial.insert(task_group.hash.clone()))
    }

    /// Whether the failed pod may be replaced yet. If not, says so.
    pub fn is_due(&mut self, failed: Attempt, retry: &Retry) -> bool {
        if self.cx.now.poll_deadline(retry.due) {
            return true;
        }
        let reason = if retry.is_limited { WaitReason::RescheduleLimit } else { WaitReason::BackingOff };
        self.waiting.add(reason, failed.instance.index, || {
            format!(
                "{} is failure {} in a row: {}",
                failed.describe(),
                retry.failures.count,
                cause_of(failed)
            )
        });
        false
    }

    /// A name that some other pod holds is passed over, never taken from it.
    fn next_attempt(&self, index: u16) -> u32 {
        let is_free = |attempt: &u32| self.cx.world.pods.get(&self.pod_key(index, *attempt)).is_none();
        (self.attempts.next(index)..u32::MAX).find(is_free).unwrap_or(u32::MAX)
    }

    /// What to confirm of a past that our caches may not have caught up with: that the last pod is gone,
    /// and for batch work that it was not recorded as finished and collected.
    fn history(&self, index: u16, attempt: u32, task_group: &TaskGroup) -> Vec<Confirm> {
        let job = &self.cx.job.meta;
        let gone = self.unseen_predecessor(index, attempt).map(|key| Confirm::PodGone(key, None));
        let unfinished = match gone {
            Some(_) => Confirm::Unchanged(Kind::Job, job.clone()),
            None => Confirm::Untried(job.clone(), self.name.to_owned(), index, attempt),
        };
        gone.into_iter().chain(task_group.type_.is_batch().then_some(unfinished)).collect()
    }

    /// The pod before this one, if the Job's status is all that tells us of it. Our cache of pods may
    /// simply be behind that of Jobs.
    fn unseen_predecessor(&self, index: u16, attempt: u32) -> Option<Key> {
        let previous = attempt.checked_sub(1)?;
        let saw_it_go = self.cx.departure(self.name, index).is_some_and(|it| it.attempt >= previous);
        Some(self.pod_key(index, previous)).filter(|key| !saw_it_go && self.cx.world.pods.get(key).is_none())
    }

    fn place(
        &mut self,
        slot: &Slot,
        attempt: u32,
        task_group: &'a TaskGroup,
        request: Request,
    ) -> Option<Placement<'a>> {
        let (cx, index) = (self.cx, slot.index);
        let home = self.home_of(index, task_group);
        if home.is_some() && request.only.is_some_and(|claimed| Some(claimed) != home.as_ref()) {
            return None;
        }
        let request = Request { only: slot.node.as_ref().or(home.as_ref()).or(request.only), ..request };
        if let Some(missing) =
            task_group.volume_claims(&cx.owner.job).find(|it| cx.world.volume_claims.get(it).is_none())
        {
            self.draft.needs_room = true;
            let message = || format!("the PersistentVolumeClaim {} does not exist", missing.name);
            self.waiting.add(WaitReason::WaitingForVolume, index, message);
            return None;
        }
        let plain = request.only.is_none() && request.except.is_none() && request.replacing.is_none();
        let chosen = match self.launcher.full.get(&task_group.hash).filter(|_| plain) {
            Some(explanation) => Err(explanation.clone()),
            None => {
                let seed = names::allocation(&cx.owner.uid, self.name, index, attempt).number();
                let placer = self.launcher.placer(cx, task_group, self.count);
                placer.choose(&self.draft.ledger, Request { seed, ..request })
            }
        };
        if chosen.is_err() {
            self.recheck_admission(task_group, request);
        }
        match chosen {
            Ok(placement) => {
                let Some(rival) = self.rival(slot, task_group, &placement.node, request.replacing) else {
                    return Some(placement);
                };
                self.waiting.add(WaitReason::AtMostOne, index, || rival);
            }
            Err(explanation) if home.is_some() => {
                _ = self.waits_for_home(index, task_group, &explanation.to_string())
            }
            Err(explanation) => {
                self.waiting.add(WaitReason::Unplaceable, index, || explanation.to_string());
                if plain {
                    self.launcher.full.insert(&task_group.hash, explanation);
                }
            }
        }
        self.draft.needs_room = true;
        None
    }

    fn book(&mut self, task_group: &TaskGroup, placement: &Placement<'a>) {
        self.launcher.booked.insert(task_group.hash.clone());
        if let Some(placer) = self.launcher.placers.get_mut(&task_group.hash) {
            placer.book(&mut self.draft.ledger, placement);
        }
    }

    fn render(
        &self,
        slot: &Slot,
        attempt: u32,
        task_group: &TaskGroup,
        failures: Option<Failures>,
        at: &Placement,
    ) -> (Box<Pod>, PodAttempt) {
        let (group, index, template) = (self.name.to_owned(), slot.index, task_group.hash.clone());
        let files = !task_group.files.is_empty();
        let echo = files && self.is_echo(slot);
        let instance =
            Instance { group, index, attempt, template, ports: at.ports.clone(), failures, files, echo };
        let mut pod = pod::render(self.cx, task_group, &instance, at);
        if let Some(request) = self.cx.restart_request(self.name) {
            pod.metadata
                .labels
                .get_or_insert_default()
                .insert(labels::RESTART.to_owned(), request.to_string());
        }
        (Box::new(pod), PodAttempt { group: instance.group, index, template: instance.template })
    }

    /// Whether the instance's next pod is started for new content. So is a canary that has to start again
    /// because the pod beside it was.
    fn is_echo(&self, slot: &Slot) -> bool {
        let departure = self.cx.departure(self.name, slot.index).filter(|_| slot.attempts.is_empty());
        slot.attempts.iter().any(|it| it.pod.is_stale() && !it.is_on_down_node())
            || departure.is_some_and(|it| it.stale)
            || (self.cx.course.holds_canaries && slot.head().is_some_and(|head| head.instance.echo))
    }

    /// Why the pod is created, unless it is the instance's first.
    fn announcement(&self, slot: &Slot, purpose: Purpose, failed: Option<Attempt>) -> Option<String> {
        if let Some(failed) = failed {
            return Some(format!("{} failed ({})", failed.describe(), cause_of(failed)));
        }
        if let Purpose::Succeed(old) = purpose {
            let why = match (old.displaced, old.pod.is_stale()) {
                (true, _) => "must move",
                _ if old.must_restart => "is restarted on request",
                (_, true) => "has files that have changed",
                _ => "is outdated",
            };
            return Some(format!("{} {why}", old.describe()));
        }
        let lost = slot.stranded().map(|lost| format!("{} is lost", lost.describe()));
        lost.or_else(|| {
            (self.attempts.next(slot.index) > 0).then(|| format!("instance {} had no pod", slot.index))
        })
    }
}

/// The same for as long as a pod goes on crashing, so that each crash is not a write.
fn cause_of(failed: Attempt<'_>) -> &str {
    match failed.pod.ending {
        None if !failed.pod.crashes.is_empty() => "its containers have used up their restarts",
        _ => failed.pod.trouble.as_deref().unwrap_or("it ended"),
    }
}
