//! Decides when to ask the API server, in a dry run, what it would make of a template's pods.
//!
//! A template is asked about once, before its first pod is placed. After that each new pod brings the
//! answer up to date, so a dry run is repeated only for an instance that the last answer leaves with no node.

use std::time::Duration;

use drover_api::{JobStatus, NodeSpec, WaitReason};
use k8s_openapi::api::core::v1 as core;

use super::{
    Context, Input,
    deployment::Course,
    group::GroupPlanner,
    pod,
    report::{State, Summary},
    slot::Attempt,
};
use crate::{
    condition,
    object::{Instance, Machine, names},
    placement::{self, Placement, Placer, Request, Welcome},
    spec::{ParsedSpec, TaskGroup},
    world::{Admission, AdmittedPod, JobView, Link, Stage, Versions},
    writes::{Action, Lane, PodAttempt, Refusal, Write},
};

/// How long an answer may keep an instance off every node. A refused pod is tried again as often.
const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// How long the other pods of a template wait for the first, whose reply says what they will need.
const FIRST_POD_PATIENCE: Duration = Duration::from_secs(3);
/// A dry run stands for no instance, so its refusal holds back no failover.
const NO_INSTANCE: u16 = u16::MAX;
/// The reason of a periodic or parameterized Job until the API server has judged its templates.
const VALIDATING: &str = "Validating";

impl Context<'_> {
    fn admission(&self, task_group: &TaskGroup) -> Option<&Admission> {
        self.world.admission(&self.owner, &task_group.spec.name, &task_group.hash)
    }

    /// What the template's pods are expected to be once admitted. Until a reply has shown that, as under a
    /// full quota, the best guide is an earlier template that asked for the same.
    pub(super) fn admitted(&self, task_group: &TaskGroup) -> Option<&AdmittedPod> {
        if let Some(pod) = self.admission(task_group).and_then(|known| known.pod.as_ref()) {
            return Some(pod);
        }
        let group = &task_group.spec.name;
        let alike = self.world.admissions(&self.owner, group).filter(|(hash, known)| {
            let other = self.versions.task_group(group, hash);
            known.pod.is_some() && other.is_some_and(|other| asks_the_same(other, task_group))
        });
        alike.max_by_key(|(_, known)| known.checked)?.1.pod.as_ref()
    }

    fn dry_run_refusal(&self, task_group: &TaskGroup) -> Option<&Refusal> {
        let attempt = dry_run_attempt(task_group);
        self.refusals.iter().find(|refusal| refusal.attempt.as_ref() == Some(&attempt))
    }

    /// `None` while the last dry run's refusal is too recent for another.
    fn dry_run(&self, task_group: &TaskGroup) -> Option<Action> {
        if self.dry_run_refusal(task_group).is_some_and(|refusal| !self.now.poll_deadline(refusal.until)) {
            return None;
        }
        let write = Write::DryRunPod(Box::new(self.sample_pod(task_group)));
        Some(Action { attempt: Some(dry_run_attempt(task_group)), ..Action::new(Lane::Bulk, write) })
    }

    /// A pod of the template that is complete but for its node.
    fn sample_pod(&self, task_group: &TaskGroup) -> core::Pod {
        let (machine, settings) = (&Machine::new(core::Node::default()), &NodeSpec::default());
        let ports = placement::sample_ports(task_group, self.settings);
        let instance = Instance {
            group: task_group.spec.name.clone(),
            template: task_group.hash.clone(),
            ports: ports.clone(),
            ..Instance::default()
        };
        let nowhere = Placement { node: machine.meta.key.node_name(), machine, settings, ports };
        let mut pod = pod::render(self, task_group, &instance, &nowhere);
        pod.metadata.name = Some(names::dry_run(&self.owner, &instance.group, &instance.template));
        if let Some(spec) = &mut pod.spec {
            spec.node_name.clone_from(&task_group.spec.template.spec.node_name);
            spec.affinity.clone_from(&task_group.spec.template.spec.affinity);
        }
        pod
    }
}

fn dry_run_attempt(task_group: &TaskGroup) -> PodAttempt {
    PodAttempt { group: task_group.spec.name.clone(), index: NO_INSTANCE, template: task_group.hash.clone() }
}

fn asks_the_same(one: &TaskGroup, other: &TaskGroup) -> bool {
    let (a, b) = (&one.spec.template.spec, &other.spec.template.spec);
    one.needs == other.needs
        && a.runtime_class_name == b.runtime_class_name
        && a.priority_class_name == b.priority_class_name
        && a.node_selector == b.node_selector
        && a.tolerations == b.tolerations
        && a.affinity == b.affinity
        && a.topology_spread_constraints == b.topology_spread_constraints
}

impl<'a> GroupPlanner<'a, '_> {
    /// Asks about a template of which nothing is known, and returns whether its pods must wait for the
    /// answer. Meanwhile the plan counts as truncated, so that no lower priority takes their room.
    pub fn ask_about_new_template(&mut self, index: u16, task_group: &TaskGroup) -> bool {
        if !self.cx.world.answers_dry_runs || self.cx.admission(task_group).is_some() {
            return false;
        }
        self.send_dry_run(task_group);
        self.draft.truncated = true;
        // A new leader takes the last one's word until it has an answer of its own.
        if self.cx.status.observed_generation == self.cx.job.meta.generation
            && let Some(message) = self.stored_message(WaitReason::Unplaceable)
        {
            self.waiting.add(WaitReason::Unplaceable, index, || message.to_owned());
        }
        true
    }

    /// Whether this pod must let another of its template go first. Admission may have changed since the last
    /// answer, and one real pod shows that before a whole scale-up is placed by it.
    pub fn waits_for_first_pod(&mut self, task_group: &TaskGroup) -> bool {
        let cx = self.cx;
        let Some(known) = cx.admission(task_group).filter(|_| cx.world.answers_dry_runs) else {
            return false;
        };
        let in_doubt_since = if known.pod.is_some() { known.edited } else { Some(known.checked) };
        if in_doubt_since.is_none_or(|since| cx.now.poll_deadline(since + FIRST_POD_PATIENCE)) {
            return false;
        }
        let is_first_on_its_way = self.launcher.booked.contains(&task_group.hash)
            || cx.world.pods.linked(Link::Owner(cx.owner.clone())).any(|pod| {
                let is_ours =
                    |instance: &Instance| instance.group == self.name && instance.template == task_group.hash;
                pod.stage == Stage::Assumed && pod.instance.as_ref().is_some_and(is_ours)
            });
        if is_first_on_its_way {
            self.launcher.booked.insert(task_group.hash.clone());
            self.draft.truncated = true;
        }
        is_first_on_its_way
    }

    /// For an instance that fits nowhere, and so makes no pod that could correct the last answer. Asks
    /// again after an edit of the Job, and from time to time if that answer is all that is in the way.
    pub fn recheck_admission(&mut self, task_group: &'a TaskGroup, request: Request) {
        let cx = self.cx;
        if !self.launcher.rechecked.insert(task_group.hash.clone()) {
            return;
        }
        let fits_as_written = || {
            let mut placer = Placer::new(cx.world, cx.settings, &cx.owner, (task_group, self.count), None);
            placer.choose(&self.draft.ledger, request).is_ok()
        };
        let is_due = cx.admission(task_group).is_none_or(|known| {
            known.edited.is_some()
                || (cx.now.poll_deadline(known.checked + RECHECK_AFTER)
                    && (known.pod.is_none() || fits_as_written()))
        });
        if is_due {
            self.send_dry_run(task_group);
        }
    }

    /// Admission's tolerations and selectors decide which nodes have an instance of a System or SysBatch
    /// Job, so such a Job asks even if its template alone would give it none.
    pub fn ask_about_nodes(&mut self, task_group: &'a TaskGroup, pods: &[Attempt]) {
        let cx = self.cx;
        if !cx.world.answers_dry_runs || cx.suspended || self.has_finished(task_group) {
            return;
        }
        if cx.admission(task_group).is_some() {
            if !pods.iter().any(|pod| pod.runs(&task_group.hash))
                && self.placer(task_group).open_nodes().next().is_none()
            {
                self.recheck_admission(task_group, Request::default());
            }
            return;
        }
        let placer = self.placer(task_group);
        let mut nodes = cx.world.machines.iter().map(|machine| machine.meta.key.node_name());
        if nodes.all(|node| placer.welcome(&node) == Welcome::Unsuited) {
            return;
        }
        self.send_dry_run(task_group);
        match cx.dry_run_refusal(task_group) {
            Some(refusal) => self.waiting.add(WaitReason::PodRefused, 0, || refusal.message().to_owned()),
            None => self.draft.awaits_instances = true,
        }
    }

    fn send_dry_run(&mut self, task_group: &TaskGroup) {
        if self.cx.world.answers_dry_runs && self.launcher.asked.insert(task_group.hash.clone()) {
            self.draft.actions.extend(self.cx.dry_run(task_group));
        }
    }
}

/// What the API server thinks of the templates of a Job that has no pods of its own to show that.
#[derive(Default)]
pub struct Validation {
    pub dry_runs: Vec<Action>,
    /// What to say of the Job, unless every template is known to be valid.
    pub problem: Option<Summary>,
}

/// For a periodic or parameterized Job. The verdict is kept in its status, so a new leader asks nothing.
pub fn validate(input: &Input, job: &JobView, status: &JobStatus, parsed: &ParsedSpec) -> Validation {
    if parsed.spec.suspend {
        return Validation::default();
    }
    with_context(input, job, status, parsed, validate_templates)
}

/// The dry run of each of the Job's templates, for a caller that makes them before it plans.
pub fn dry_runs(input: &Input, job: &JobView) -> Vec<Action> {
    let (Ok(parsed), Some(status)) = (&job.parsed, &job.status) else { return Vec::new() };
    with_context(input, job, status, parsed, |cx| {
        parsed.groups.iter().filter_map(|task_group| cx.dry_run(task_group)).collect()
    })
}

/// Making a pod takes a context, even if no group is planned.
fn with_context<T>(
    input: &Input,
    job: &JobView,
    status: &JobStatus,
    parsed: &ParsedSpec,
    work: impl FnOnce(&Context) -> T,
) -> T {
    let versions = &Versions::new(input.world, &job.meta.as_owner(), Some(parsed));
    let course = &Course::new(job, status, parsed, versions, input.hearing_since);
    let cx = Context::new(input, job, status, parsed, course, versions);
    work(&cx)
}

fn validate_templates(cx: &Context) -> Validation {
    let &Context { world, now, job, parsed, status, .. } = cx;
    let mut validation = Validation::default();
    let refused = WaitReason::PodRefused.to_string();
    let is_current = status.observed_generation == job.meta.generation;
    let stored = condition::find(&status.conditions, "Ready");
    let was_refused = stored.filter(|ready| ready.reason == refused);
    let was_valid =
        is_current && was_refused.is_none() && stored.is_some_and(|ready| ready.reason != VALIDATING);
    // A policy can come after the template. It then shows first in a run.
    let runs = world.jobs.linked(Link::Owner(cx.owner.clone()));
    let has_refused_run = runs.chain(world.jobs.linked(Link::Template(job.meta.key.clone()))).any(|run| {
        let ready = run.status.as_ref().and_then(|status| condition::find(&status.conditions, "Ready"));
        ready.is_some_and(|ready| ready.reason == refused)
    });

    let mut is_undecided = false;
    for task_group in &parsed.groups {
        let refusal = cx.dry_run_refusal(task_group);
        let known = cx.admission(task_group).filter(|known| !known.was_lost);
        let is_valid = !world.answers_dry_runs
            || was_valid
            || known.is_some_and(|known| known.edited.is_none() || was_refused.is_none());
        let is_suspect =
            has_refused_run && known.is_none_or(|known| now.poll_deadline(known.checked + RECHECK_AFTER));
        if world.answers_dry_runs && (refusal.is_some() || !is_valid || is_suspect) {
            validation.dry_runs.extend(cx.dry_run(task_group));
        }
        is_undecided |= !is_valid;
        if let Some(refusal) = refusal {
            let message = format!("group {}: {}", task_group.spec.name, refusal.message());
            validation.problem.get_or_insert(State::Stalled.because(&refused, message));
        }
    }
    if is_undecided && validation.problem.is_none() {
        validation.problem = Some(match was_refused.filter(|_| is_current) {
            Some(ready) => State::Stalled.because(&refused, &ready.message),
            None => {
                State::Reconciling.because(VALIDATING, "the API server is checking its pods in a dry run")
            }
        });
    }
    validation
}
